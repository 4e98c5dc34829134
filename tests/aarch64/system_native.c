// Stands in for libSystem.Native.so, of which an x64 framework has no build for AArch64.
// It has what the tests call: the standard streams, memory, clocks, randomness, threads and errors.

#define _GNU_SOURCE
#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <time.h>
#include <unistd.h>

intptr_t SystemNative_Dup(intptr_t descriptor) { return dup(descriptor); }
int32_t SystemNative_Close(intptr_t descriptor) { return close(descriptor); }
int32_t SystemNative_IsATty(intptr_t descriptor) { return isatty(descriptor); }
int32_t SystemNative_Read(intptr_t descriptor, void *buffer, int32_t size) { return read(descriptor, buffer, size); }
int32_t SystemNative_Write(intptr_t descriptor, void *buffer, int32_t size) { return write(descriptor, buffer, size); }

// The tests have no terminal and send no signal, so there is nothing to set up.
int32_t SystemNative_InitializeTerminalAndSignalHandling(void) { return 1; }
void SystemNative_UninitializeTerminal(void) {}
void SystemNative_SetTerminalInvalidationHandler(void (*)(void)) {}

void *SystemNative_Malloc(size_t size) { return malloc(size); }
void *SystemNative_Calloc(size_t count, size_t size) { return calloc(count, size); }
void *SystemNative_Realloc(void *memory, size_t size) { return realloc(memory, size); }
void SystemNative_Free(void *memory) { free(memory); }

char *SystemNative_GetEnv(const char *name) { return getenv(name); }
int32_t SystemNative_GetPid(void) { return getpid(); }
int32_t SystemNative_GetErrNo(void) { return errno; }
void SystemNative_SetErrNo(int32_t error) { errno = error; }
char *SystemNative_StrErrorR(int32_t error, char *buffer, int32_t size) { return strerror_r(error, buffer, size); }

static int64_t nanoseconds(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

int64_t SystemNative_GetTimestamp(void) { return nanoseconds(CLOCK_MONOTONIC); }
int64_t SystemNative_GetLowResolutionTimestamp(void) { return nanoseconds(CLOCK_MONOTONIC) / 1000000; }
int64_t SystemNative_GetSystemTimeAsTicks(void) { return nanoseconds(CLOCK_REALTIME) / 100; }

int32_t SystemNative_GetCryptographicallySecureRandomBytes(uint8_t *buffer, int32_t size) {
    return getrandom(buffer, size, 0) == size ? 0 : -1;
}

void SystemNative_GetNonCryptographicallySecureRandomBytes(uint8_t *buffer, int32_t size) {
    if (SystemNative_GetCryptographicallySecureRandomBytes(buffer, size) != 0) abort();
}

int32_t SystemNative_SchedGetCpu(void) { return sched_getcpu(); }
uint32_t SystemNative_TryGetUInt32OSThreadId(void) { return gettid(); }

typedef struct {
    pthread_mutex_t mutex;
    pthread_cond_t condition;
} Monitor;

Monitor *SystemNative_LowLevelMonitor_Create(void) {
    Monitor *monitor = malloc(sizeof *monitor);
    if (monitor) *monitor = (Monitor){PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER};
    return monitor;
}

void SystemNative_LowLevelMonitor_Destroy(Monitor *monitor) { free(monitor); }
void SystemNative_LowLevelMonitor_Acquire(Monitor *monitor) { pthread_mutex_lock(&monitor->mutex); }
void SystemNative_LowLevelMonitor_Release(Monitor *monitor) { pthread_mutex_unlock(&monitor->mutex); }
void SystemNative_LowLevelMonitor_Wait(Monitor *monitor) { pthread_cond_wait(&monitor->condition, &monitor->mutex); }

int32_t SystemNative_LowLevelMonitor_TimedWait(Monitor *monitor, int32_t milliseconds) {
    int64_t end = nanoseconds(CLOCK_MONOTONIC) + milliseconds * INT64_C(1000000);
    struct timespec deadline = {end / 1000000000, end % 1000000000};
    return pthread_cond_clockwait(&monitor->condition, &monitor->mutex, CLOCK_MONOTONIC, &deadline) == 0;
}

void SystemNative_LowLevelMonitor_Signal_Release(Monitor *monitor) {
    pthread_cond_signal(&monitor->condition);
    pthread_mutex_unlock(&monitor->mutex);
}
