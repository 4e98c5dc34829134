#include <errno.h>

int *where(void) { return &errno; }

int peek(void) { return errno; }

void poke(int *place, int value) { *place = value; }

int around(int before, void (*callback)(void)) {
    errno = before;
    callback();
    return errno;
}

int restoring(void (*callback)(void)) {
    int saved = errno;
    callback();
    return errno = saved;
}
