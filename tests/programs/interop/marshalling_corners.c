#include <stdlib.h>
#include <string.h>

long identity(long value) { return value; }

const char *constant(void) { return "0123456789abcdef"; }

void invoke(void (*callback)(const char *)) { callback(constant()); }

int prefix(const int *text) { return text[-1]; }

void grow(int **items, int *count) {
    *items = realloc(*items, sizeof(int) * ++*count);
    (*items)[*count - 1] = 9;
}

void count_to(int **items, long last) {
    *items = malloc(64);
    for (int i = 0; i <= last; i++) (*items)[i] = i;
}

int sum_after(void (*resize)(int **, int *)) {
    int *items, count = 3, sum = 0;
    count_to(&items, 2);
    resize(&items, &count);
    while (count--) sum += items[count];
    free(items);
    return sum;
}

int greet(int status, char **result) {
    if (status >= 0) *result = strdup("hello");
    return status;
}

int answer(int status, long *result) {
    *result = 42;
    return status;
}
