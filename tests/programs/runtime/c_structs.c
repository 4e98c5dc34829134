// For each struct, one function that passes it on in the company of few other arguments, and one in a crowd that leaves
// just one register of each kind.

#include <stdint.h>

#define RELAY(Name, ...)                                                                                              \
    typedef struct { __VA_ARGS__ } Name;                                                                              \
    Name few_##Name(Name (*next)(float, Name, int8_t, Name), Name a, int8_t small, Name b, float single) {            \
        return next(single * 2, b, small - 1, a);                                                                     \
    }                                                                                                                 \
    Name crowd_##Name(Name (*next)(CROWD, int64_t, Name, double, int64_t, Name), CROWD, Name a, double x, int64_t n, \
                      Name b) {                                                                                       \
        return next(i5, i4, i3, i2, i1, i0, d6, d5, d4, d3, d2, d1, d0, n + 1, b, x * 2, n, a);                       \
    }

#define CROWD                                                                                                        \
    int64_t i0, int64_t i1, int64_t i2, int64_t i3, int64_t i4, int64_t i5, double d0, double d1, double d2,         \
        double d3, double d4, double d5, double d6

RELAY(OneFloat, float a;)
RELAY(ThreeFloats, float a, b, c;)
RELAY(FourFloats, float a[2], b, c;)
RELAY(FiveFloats, float a, b, c, d, e;)
RELAY(TwoDoubles, double a, b;)
RELAY(FourDoubles, TwoDoubles a, b;)
RELAY(FloatAndDouble, float a; double b;)
RELAY(IntAndFloats, int32_t a; float b, c;)
RELAY(ThreeBytes, uint8_t a, b, c;)
RELAY(TwoLongs, int64_t a, b;)
RELAY(ThreeLongs, int64_t a, b, c;)
