#include <errno.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <unistd.h>

typedef struct { int8_t a; int16_t b; int32_t c; } Small;
typedef struct { uint8_t r, g, b; } Colour;
typedef struct { float x, y; } Point;
typedef struct { float x, y, z; } Vector;
typedef struct { double real, imaginary; } Complex;
typedef struct { float weight; int32_t count; double mean; } Mixed;
typedef struct { double first; int64_t second; } FloatFirst;
typedef struct { int64_t low, high; } Wide;
typedef union { float number; int32_t bits; int8_t low; } Union;
typedef struct __attribute__((packed)) { int8_t tag; int64_t value; } Packed;
typedef struct { int64_t words[3]; } Large;

int64_t many(int8_t a, float b, uint16_t c, double d, int32_t e, int64_t f, uint8_t g, int16_t h) {
    return a + (int64_t)b * 3 + c * 5 + (int64_t)d * 7 + e * 11 + f * 13 + g * 17 + h * 19;
}
int64_t seven(int64_t a, int64_t b, int64_t c, int64_t d, int64_t e, int64_t f, int64_t g) {
    return a + 2 * b + 3 * c + 4 * d + 5 * e + 6 * f + 7 * g;
}
// Imported with narrower results, whose upper bits are then junk.
int64_t same(int64_t word) { return word; }
float halve(float number) { return number / 2; }

Small small(Small it) { return (Small){-it.a, it.b + it.a, it.c + it.b}; }
Colour colour(Colour it) { return (Colour){it.g, it.b, it.r}; }
Point point(Point it, float by) { return (Point){it.y * by, it.x}; }
Vector vector(Vector it) { return (Vector){it.y, it.z, it.x + 1}; }
Complex square(Complex it) { return (Complex){it.real * it.real - it.imaginary * it.imaginary, 2 * it.real * it.imaginary}; }
Mixed mixed(int32_t more, Mixed it) { return (Mixed){it.weight + 1, it.count + more, it.mean + it.weight}; }
FloatFirst float_first(FloatFirst it) { return (FloatFirst){it.second, it.first}; }
Wide wide(int32_t more, Wide it) { return (Wide){it.high + more, it.low}; }
Union negate(Union it) { return (Union){.number = -it.number}; }
Packed packed(Packed it) { return (Packed){it.tag + 1, it.value * 3}; }
Large large(Large it) { return (Large){{it.words[2], it.words[0], it.words[1]}}; }

int32_t first(const int32_t *items) { return items ? items[0] : -1; }
int32_t fail_with(int32_t code) { return errno = code; }
int32_t last_error(void) { return errno; }
int32_t *error_place(void) { return &errno; }
Complex fail_with_complex(int32_t code) { return errno = code, (Complex){code, -code}; }
Wide fail_with_wide(int32_t code) { return errno = code, (Wide){code, -code}; }

// The items must outlast the callback, and the pause.
int32_t sum_after(const int32_t *items, int32_t count, int32_t (*callback)(int32_t), int32_t pause) {
    int32_t sum = callback ? callback(count) : 0;
    if (pause) usleep(pause);
    while (count--) sum += items[count];
    return sum;
}
