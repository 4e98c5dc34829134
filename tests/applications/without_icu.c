// Preloaded, this makes a machine look as if it had no ICU.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <string.h>

void *dlopen(const char *path, int flags) {
    void *(*next)(const char *, int) = dlsym(RTLD_NEXT, "dlopen");
    return next(path && strstr(path, "libicu") ? "/absent" : path, flags);
}
