// Preloaded, this tells qemu of changes to code. Before 8.1 it passes over the instructions that flush a cache, and sees
// only writes at the address where code runs. ilrun writes through another, and then has all cores synchronised.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <linux/membarrier.h>
#include <stdarg.h>
#include <sys/mman.h>
#include <sys/syscall.h>

// No test has more code, and qemu takes time for each page.
enum { CODE_SIZE = 8 << 20, SYSCALL_ARGUMENTS = 6 };
static void *_Atomic code;

void *mmap64(void *address, size_t size, int protection, int flags, int file, off_t offset) {
    void *mapped = mmap(address, size, protection, flags, file, offset);
    if (protection & PROT_EXEC && flags & MAP_SHARED && size >= CODE_SIZE) code = mapped;
    return mapped;
}

long syscall(long number, ...) {
    static long (*_Atomic next)(long, ...);
    if (!next) next = dlsym(RTLD_NEXT, "syscall");
    long a[SYSCALL_ARGUMENTS];
    va_list list;
    va_start(list, number);
    for (int i = 0; i < SYSCALL_ARGUMENTS; i++) a[i] = va_arg(list, long);
    va_end(list);
    if (number == SYS_membarrier && (int)a[0] == MEMBARRIER_CMD_PRIVATE_EXPEDITED_SYNC_CORE && code) {
        // qemu drops what it has translated from pages that become writable.
        mprotect(code, CODE_SIZE, PROT_READ | PROT_WRITE | PROT_EXEC);
        mprotect(code, CODE_SIZE, PROT_READ | PROT_EXEC);
    }
    return next(number, a[0], a[1], a[2], a[3], a[4], a[5]);
}
