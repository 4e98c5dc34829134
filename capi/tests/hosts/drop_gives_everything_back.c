// Whatever a script has left behind, or is blocked in, freeing its instance leaves the process as it was. What the script
// gave to the host or to the C library stays valid. The argument is the script.
#define _GNU_SOURCE
#include <dirent.h>
#include <fcntl.h>
#include <ilrun.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

static const char *const LEAKS[] = {
    "BlockedSockets", "BlockedPipes", "BlockedOnTheHosts", "Watcher", "Child", "Timers", "Directories", "Views",
    "Memory",         "Compression",  "Cryptography",      "Tls",     "Churn", "BrokenPipes", "DestroyStructure",
};

static ilrun_engine *engine;
static ilrun_options *options;
static ilrun_value library;
static char folder[] = "/tmp/ilrun-test-XXXXXX";
static char *kept;

static void must(ilrun_error *error) {
    if (error) fprintf(stderr, "%s\n", error->message), exit(EXIT_FAILURE);
}

static int entries(const char *path) {
    int count = 0;
    DIR *listing = opendir(path);
    while (readdir(listing)) count++;
    closedir(listing);
    return count;
}

static int views(void) {
    int count = 0;
    char line[512];
    FILE *maps = fopen("/proc/self/maps", "r");
    while (fgets(line, sizeof line, maps)) count += strstr(line, folder) || strstr(line, "memfd:");
    fclose(maps);
    return count;
}

typedef struct { long threads, descriptors, views, bytes; } Usage;

static Usage usage(void) {
    struct mallinfo2 heap = mallinfo2();
    return (Usage){entries("/proc/self/task"), entries("/proc/self/fd"), views(), (long)(heap.uordblks + heap.hblkhd)};
}

// Calls one function in an instance of its own.
static ilrun_value run(const char *name) {
    ilrun_instance *instance;
    ilrun_function *function;
    ilrun_value result;
    must(ilrun_instance_new(engine, options, &instance));
    must(ilrun_load_bytes(instance, library.of.bytes, library.length, NULL));
    must(ilrun_find_function(instance, "S", name, &function));
    must(ilrun_call(instance, function, NULL, 0, &result));
    ilrun_function_free(function), ilrun_instance_free(instance);
    return result;
}

static void check(const char *name) {
    // Less than this is the process's own: caches of the C library, ICU and OpenSSL.
    const long slack = 1 << 20;
    Usage before = usage(), after;
    ilrun_value result = run(name);
    for (int wait = 0; wait < 1000; wait++, usleep(10000)) {
        after = usage();
        if (after.threads <= before.threads && after.descriptors <= before.descriptors) break;
    }
    printf("%s: %s; left %ld threads, %ld descriptors, %ld views, %s\n", name, result.of.string,
           after.threads - before.threads, after.descriptors - before.descriptors, after.views - before.views,
           after.bytes - before.bytes < slack ? "no memory" : "memory");
    ilrun_value_free(&result);
}

static ilrun_error *keep(void *data, const ilrun_instance *instance, const ilrun_value *arguments, size_t count,
                         ilrun_reply *reply) {
    (void)data, (void)instance, (void)count, (void)reply;
    kept = (char *)(intptr_t)arguments[0].of.integer;
    return NULL;
}

static ilrun_error *join(void *data, const ilrun_instance *instance, const ilrun_value *arguments, size_t count,
                         ilrun_reply *reply) {
    (void)data, (void)instance, (void)count, (void)reply;
    pthread_join((pthread_t)arguments[0].of.integer, (void **)&kept);
    return NULL;
}

static void lend(const char *name, long value) {
    char number[24];
    snprintf(number, sizeof number, "%ld", value);
    setenv(name, number, 1);
}

int main(int count, char **arguments) {
    static char source[1 << 16];
    FILE *file = count == 2 ? fopen(arguments[1], "r") : NULL;
    if (!file || !fread(source, 1, sizeof source - 1, file) || fclose(file)) return EXIT_FAILURE;
    int pipes[2][2], sockets[2];
    if (!mkdtemp(folder) || chdir(folder) || mkfifo("fifo", 0600) || pipe(pipes[0]) || pipe(pipes[1]) ||
        socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) || dup2(pipes[0][0], STDIN_FILENO) < 0)
        return EXIT_FAILURE;
    lend("PIPE", pipes[1][1]), lend("SOCKET", sockets[0]), lend("VARIABLE", (long)&kept);
    signal(SIGPIPE, SIG_DFL);
    // Freed memory is overwritten, so that a use of it shows.
    mallopt(M_PERTURB, 'x');

    ilrun_api *api = ilrun_api_new();
    must(ilrun_api_function(api, "Host", "static void Keep(nint text)", keep, NULL, NULL));
    must(ilrun_api_function(api, "Host", "static void Join(nint thread)", join, NULL, NULL));
    ilrun_options_api(options = ilrun_options_new(), api);
    // Otherwise the engine keeps what each instance has compiled, which would count as left behind.
    ilrun_options_cache(options, ILRUN_CACHE_OFF);
    must(ilrun_engine_new(NULL, &engine));
    must(ilrun_compile(engine, "leaks", source, api, &library));
    run("LoadLibraries");
    for (size_t i = 0; i < sizeof LEAKS / sizeof *LEAKS; i++) check(LEAKS[i]);

    char byte = 0;
    printf("the host's socket works: %d\n", write(sockets[1], "!", 1) == 1 && read(sockets[0], &byte, 1) == 1 && byte == '!');
    printf("a descriptor that was given away is open: %d\n", fcntl((int)run("GiveDescriptor").of.integer, F_GETFD) >= 0);
    char *returned = (char *)(intptr_t)run("GiveMemory").of.integer;
    printf("%s, %s, %s\n", returned, kept, getenv("GIVEN"));
    free(returned), free(kept);
    const char *indirect[] = {"GiveInArray", "GiveByPointer", "GiveFromCallback"};
    for (size_t i = 0; i < sizeof indirect / sizeof *indirect; i++) run(indirect[i]), puts(kept), free(kept);
    puts(*(char **)(intptr_t)run("GiveInBlock").of.integer);

    sigset_t blocked;
    sigprocmask(SIG_BLOCK, NULL, &blocked);
    printf("SIGPIPE is as it was: %d\n", signal(SIGPIPE, SIG_DFL) == SIG_DFL && !sigismember(&blocked, SIGPIPE));
    unlink("fifo"), unlink("data"), rmdir(folder);
    return EXIT_SUCCESS;
}
