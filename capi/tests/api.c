// Uses the whole C API, as a host would. Its arguments are script.cs, and a path that it may write to.

#include <ilrun.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(condition) check(condition, #condition, __LINE__)
#define OK(call) succeeded(call, __LINE__)
#define FAILS(call, kind, text) failed(call, ILRUN_ERROR_##kind, text, __LINE__)
#define VALUES(...) (ilrun_value[]){__VA_ARGS__}, sizeof((ilrun_value[]){__VA_ARGS__}) / sizeof(ilrun_value)
#define NONE NULL, 0
#define CALLBACK(name)                                                                                        \
    static ilrun_error *name(void *data, const ilrun_instance *caller, const ilrun_value *arguments, size_t count, \
                             ilrun_reply *reply)

static ilrun_engine *engine;
static ilrun_api *api;
static ilrun_value library;
// What start() and call() gave last.
static ilrun_instance *instance;
static ilrun_assembly *assembly;
static ilrun_value result;
static int finalized;

static void check(bool holds, const char *text, int line) {
    if (holds) return;
    fprintf(stderr, "api.c:%d: %s\n", line, text);
    exit(EXIT_FAILURE);
}

static void succeeded(ilrun_error *error, int line) { check(!error, error ? error->message : "", line); }

static void failed(ilrun_error *error, ilrun_error_kind kind, const char *text, int line) {
    check(error && error->kind == kind && strstr(error->message, text), error ? error->message : "no error", line);
    ilrun_error_free(error);
}

static bool is_int(ilrun_value value, int64_t integer) { return value.kind == ILRUN_INT && value.of.integer == integer; }

static bool is_text(ilrun_value value, const char *text) {
    return value.kind == ILRUN_STRING && value.length == strlen(text) && !strcmp(value.of.string, text);
}

static bool is_bytes(ilrun_value value, const void *bytes, size_t length) {
    return value.kind == ILRUN_BYTES && value.length == length && !memcmp(value.of.bytes, bytes, length);
}

static void stop(void) {
    ilrun_instance_free(instance);
    ilrun_assembly_free(assembly);
    ilrun_value_free(&result);
    instance = NULL, assembly = NULL;
}

static void start_with(ilrun_options *options) {
    stop();
    ilrun_options_api(options, api);
    OK(ilrun_instance_new(engine, options, &instance));
    OK(ilrun_load_bytes(instance, library.of.bytes, library.length, &assembly));
    ilrun_options_free(options);
}

static void start(ilrun_tier tier) {
    ilrun_options *options = ilrun_options_new();
    OK(ilrun_options_tier(options, tier));
    ilrun_options_max_heap(options, 32 << 20);
    start_with(options);
}

static ilrun_error *call_once(ilrun_function *function, const ilrun_value *arguments, size_t count) {
    ilrun_value next;
    ilrun_error *error = ilrun_call(instance, function, arguments, count, &next);
    ilrun_function_free(function);
    ilrun_value_free(&result);
    result = next;
    return error;
}

static ilrun_error *call(const char *name, const ilrun_value *arguments, size_t count) {
    ilrun_function *function;
    ilrun_error *error = ilrun_find_function(instance, "Script", name, &function);
    return error ? error : call_once(function, arguments, count);
}

static ilrun_error *call_method(const char *class_name, const char *name, const ilrun_value *arguments, size_t count) {
    ilrun_function *method;
    OK(ilrun_find_method(instance, class_name, name, &method));
    return call_once(method, arguments, count);
}

static void finalize(void *data) { finalized++, free(data); }

CALLBACK(refuse) { return ilrun_throw("System.FormatException", "refused"); }

CALLBACK(open_counter) {
    int *counter = malloc(sizeof *counter);
    *counter = 7;
    ilrun_object *object = ilrun_object_from_sized_data(counter, 1 << 20, finalize);
    ilrun_error *error = ilrun_return(reply, ilrun_reference(object));
    ilrun_object_free(object);
    return error;
}

CALLBACK(read_counter) { return ilrun_return(reply, ilrun_int(*(int *)ilrun_object_data(arguments[0].of.object))); }

CALLBACK(watch_counter) { return ilrun_set_user_value(caller, arguments[0].of.object, "watcher", arguments[1]); }

CALLBACK(call_back_in) {
    ilrun_value value;
    ilrun_error *error = ilrun_call(caller, data, arguments, count, &value);
    return error ? error : ilrun_return(reply, value);
}

static void values_cross(void) {
    OK(call("Add(int, int)", VALUES(ilrun_int(-40), ilrun_int(-2))));
    CHECK(is_int(result, -42));
    OK(call("Add(double, double)", VALUES(ilrun_float(0.5), ilrun_int(2))));
    CHECK(result.kind == ILRUN_FLOAT && result.of.real == 2.5);
    OK(call("Not", VALUES(ilrun_bool(false))));
    CHECK(result.kind == ILRUN_BOOL && result.of.boolean);
    OK(call("Same", VALUES(ilrun_string("Zoë, in 16 bytes"))));
    CHECK(is_text(result, "Zoë, in 16 bytes"));
    OK(call("Same", VALUES(ilrun_string(NULL))));
    CHECK(result.kind == ILRUN_NULL);
    OK(call("Swap", VALUES(ilrun_bytes((float[]){1, 2}, 8))));
    CHECK(is_bytes(result, (float[]){2, 1}, 8));
    OK(call("Reverse", VALUES(ilrun_bytes((int32_t[]){1, 2, 3}, 12))));
    CHECK(is_bytes(result, (int32_t[]){3, 2, 1}, 12));
    OK(call("Twice", VALUES(ilrun_array(VALUES(ilrun_string("a"), ilrun_string(""))))));
    CHECK(result.kind == ILRUN_ARRAY && result.length == 4 && is_text(result.of.items[2], "a"));
    OK(call("Twos", NONE));
    CHECK(is_bytes(result, (bool[]){false, true}, 2));
}

static void mistakes_are_errors(void) {
    ilrun_value cycle = {.kind = ILRUN_ARRAY, .length = 1, .of.items = &cycle};
    FAILS(call("Twice", &cycle, 1), MISMATCH, "nest");
    FAILS(call("Add", NONE), MISMATCH, "ambiguous");
    FAILS(call("Nothing", NONE), NOT_FOUND, "no method Nothing");
    FAILS(call(NULL, NONE), MISMATCH, "`name` is NULL");
    FAILS(call("Not", NONE), MISMATCH, "takes 1 arguments");
    FAILS(call("Not", NULL, 1), MISMATCH, "`arguments` is NULL");
    FAILS(call("Not", VALUES(ilrun_int(1))), MISMATCH, "1 is no value of type bool");
    FAILS(call("Not", VALUES({.kind = 99})), MISMATCH, "no kind of value");
    FAILS(call("Times", VALUES(ilrun_int(INT64_MAX))), MISMATCH, "no value of type int");
    FAILS(call("Same", VALUES(ilrun_string("\xff"))), MISMATCH, "not UTF-8");
    FAILS(call("Swap", VALUES(ilrun_bytes("abc", 3))), MISMATCH, "3 bytes");
    FAILS(call_method("Actor", "Act", NONE), MISMATCH, "first argument");
    FAILS(ilrun_call(instance, NULL, NONE, NULL), MISMATCH, "`function` is NULL");
    FAILS(ilrun_load(instance, "nowhere.dll", NULL), LOAD, "nowhere.dll");
    FAILS(ilrun_load_bytes(instance, "MZ", 2, NULL), LOAD, "");
    FAILS(ilrun_api_function(api, "Host", "Bare", refuse, NULL, NULL), MISMATCH, "write it as");
}

static void functions_are_warmed(void) {
    ilrun_function *add;
    OK(ilrun_find_function(instance, "Script", "Add(int, int)", &add));
    OK(ilrun_warm(instance, add, true));
    OK(call_once(add, VALUES(ilrun_int(40), ilrun_int(2))));
    CHECK(is_int(result, 42));
    FAILS(ilrun_warm(instance, NULL, false), MISMATCH, "`function` is NULL");
}

static void objects_are_made_and_used(void) {
    ilrun_function *constructor;
    OK(ilrun_find_function(instance, "Player", ".ctor", &constructor));
    OK(call_once(constructor, VALUES(ilrun_string("Ada"))));
    ilrun_object *player = ilrun_object_clone(result.of.object);
    OK(call_method("Player", "set_Health", VALUES(ilrun_reference(player), ilrun_int(9))));
    OK(ilrun_collect(instance, true));
    OK(call_method("Player", "get_Health", VALUES(ilrun_reference(player))));
    CHECK(is_int(result, 9) && ilrun_heap_bytes(instance) > 0 && !ilrun_object_data(player));
    OK(call_method("Actor", "Act", VALUES(ilrun_reference(player))));
    CHECK(is_text(result, "Ada runs"));

    ilrun_value name, actors, plugins;
    OK(ilrun_object_class(player, &name));
    OK(ilrun_assembly_classes(assembly, "Actor", NULL, &actors));
    OK(ilrun_assembly_classes(assembly, NULL, "Plugin", &plugins));
    CHECK(is_text(name, "Player") && actors.length == 2 && plugins.length == 1 && is_text(plugins.of.items[0], "Player"));
    ilrun_value_free(&name), ilrun_value_free(&actors), ilrun_value_free(&plugins);

    start(ILRUN_TIER_INTERP);
    FAILS(call_method("Actor", "Act", VALUES(ilrun_reference(player))), WRONG_INSTANCE, "another instance");
    FAILS(ilrun_object_class(player, NULL), DROPPED, "dropped");
    ilrun_object_free(player);
}

static void scripts_call_back(void) {
    OK(call("Refused", NONE));
    CHECK(is_text(result, "refused"));

    ilrun_function *triple;
    OK(call("Times", VALUES(ilrun_int(3))));
    OK(ilrun_function_from_delegate(instance, result.of.object, &triple));
    ilrun_object *step = ilrun_object_from_callback(call_back_in, triple, NULL);
    OK(call("Steps", VALUES(ilrun_reference(step), ilrun_int(2))));
    CHECK(is_int(result, 18));
    ilrun_object_free(step), ilrun_function_free(triple);

    finalized = 0;
    OK(call("Open", NONE));
    CHECK(is_int(result, 7));
    stop();
    CHECK(finalized == 1);
}

static void host_objects_are_collected_with_their_callbacks(void) {
    finalized = 0;
    OK(call("Watched", NONE));
    ilrun_object *kept = ilrun_object_clone(result.of.object);
    OK(call("OpenWatched", VALUES(ilrun_int(1000))));
    // Nothing but their stated size has asked for a collection.
    CHECK(finalized > 900);
    OK(ilrun_collect(instance, true));
    CHECK(finalized > 995 && finalized <= 1000);

    ilrun_value value;
    ilrun_function *watcher;
    OK(ilrun_user_value(instance, kept, "watcher", &value));
    OK(ilrun_function_from_delegate(instance, value.of.object, &watcher));
    OK(call_once(watcher, NONE));
    CHECK(is_int(result, 9));
    FAILS(ilrun_set_user_value(instance, value.of.object, "n", ilrun_int(1)), MISMATCH, "does not wrap a pointer");
    ilrun_value_free(&value);

    OK(ilrun_set_size(instance, kept, 4));
    OK(ilrun_set_user_value(instance, kept, "n", ilrun_int(5)));
    OK(ilrun_user_value(instance, kept, "n", &value));
    CHECK(is_int(value, 5));
    OK(ilrun_set_user_value(instance, kept, "n", ilrun_reference(kept)));
    OK(ilrun_user_value(instance, kept, "n", &value));
    CHECK(ilrun_object_data(value.of.object) == ilrun_object_data(kept));
    ilrun_value_free(&value);
    OK(ilrun_set_user_value(instance, kept, "n", ilrun_string(NULL)));
    OK(ilrun_user_value(instance, kept, "n", &value));
    CHECK(value.kind == ILRUN_NULL);
    ilrun_object_free(kept);
    stop();
    CHECK(finalized == 1001);
}

static void faults_are_values(ilrun_tier tier) {
    start(tier);
    ilrun_error *error = call("Throw", NONE);
    CHECK(!error->is_fatal && !strcmp(error->exception_type, "System.InvalidOperationException"));
    CHECK(!strcmp(error->exception_message, "sold out") && strstr(error->exception_trace, "Script.Throw"));
    FAILS(error, EXCEPTION, "sold out");
    FAILS(call("Hoard", NONE), EXCEPTION, "OutOfMemoryException");
    OK(ilrun_fault(instance));
    error = call("Exit", NONE);
    CHECK(error->is_fatal && error->exit_status == 3 && !error->exception_type);
    FAILS(error, EXIT, "status 3");

    start(tier);
    FAILS(call("Recurse", NONE), STACK_OVERFLOW, "Script.Recurse");
    start(tier);
    ilrun_set_timeout(instance, 100000);
    FAILS(call("Spin", NONE), TIMEOUT, "time limit");
    start(tier);
    ilrun_interrupter *interrupter = ilrun_interrupter_new(instance);
    ilrun_interrupt(interrupter);
    FAILS(ilrun_fault(instance), INTERRUPTED, "interrupted");
    ilrun_interrupter_free(interrupter);
}

static void tasks_end(void) {
    start(ILRUN_TIER_TIERED);
    ilrun_value value;
    OK(call("Later", NONE));
    OK(ilrun_task_wait(instance, result.of.object, &value));
    CHECK(is_int(value, 42));

    OK(ilrun_capture_continuations(instance));
    OK(call("Frames", NONE));
    for (int frame = 0; frame < 3; frame++) {
        bool has_ended;
        OK(ilrun_task_poll(instance, result.of.object, &has_ended, &value));
        CHECK(has_ended == (frame == 2) && value.kind == ILRUN_NULL);
        OK(ilrun_run_continuations(instance));
    }
}

static ptrdiff_t read_line(void *data, void *buffer, size_t size) { return memcpy(buffer, "hi\n", 3), 3; }

static ptrdiff_t append(void *data, const void *buffer, size_t size) { return strncat(data, buffer, size), size; }

static void the_host_is_in_charge(void) {
    char printed[16] = "";
    ilrun_options *options = ilrun_options_new();
    FAILS(ilrun_options_tier(options, 9), MISMATCH, "no tier");
    OK(ilrun_options_base_directory(options, "/game"));
    OK(ilrun_options_property(options, "mood", "calm"));
    ilrun_options_console(options, read_line, append, append, printed, NULL);
    ilrun_options_own_signals(options, false);
    ilrun_options_thresholds(options, 5, 100);
    start_with(options);
    OK(call("Talk", NONE));
    CHECK(is_text(result, "/game/calm") && !strcmp(printed, "hi!"));

    ilrun_events *events = ilrun_events_new(instance);
    for (int i = 0; i < 10; i++) OK(call("Not", VALUES(ilrun_bool(true))));
    ilrun_wait_for_compiler(instance);
    OK(ilrun_collect(instance, false));
    bool is_unfinished = true;
    OK(ilrun_collect_for(instance, 10000000, &is_unfinished));
    CHECK(!is_unfinished);
    ilrun_value held;
    OK(ilrun_explain_unloading(instance, &held));
    CHECK(held.length == 0);
    ilrun_value_free(&held);
    int compiled = 0, collected = 0;
    for (const ilrun_event *event; (event = ilrun_events_next(events));) {
        compiled += event->kind == ILRUN_EVENT_COMPILED && strstr(event->name, "Script.Not") && event->bytes > 0;
        collected += event->kind == ILRUN_EVENT_COLLECTED;
    }
    CHECK(compiled == 1 && collected > 0);
    ilrun_events_free(events);
    stop();
}

static void a_file_loads(const char *path) {
    FILE *file = fopen(path, "w");
    CHECK(file && fwrite(library.of.bytes, library.length, 1, file) && !fclose(file));
    int32_t status;
    OK(ilrun_instance_new(engine, NULL, &instance));
    OK(ilrun_load(instance, path, &assembly));
    OK(call("Not", VALUES(ilrun_bool(true))));
    FAILS(ilrun_assembly_run_main(assembly, (ilrun_text[]){"a", "b"}, 2, &status), LOAD, "no entry point");
    stop();
}

static void compile(const char *path) {
    static char source[1 << 16];
    FILE *file = fopen(path, "r");
    CHECK(file && fread(source, 1, sizeof source - 1, file) && !fclose(file));

    api = ilrun_api_new();
    OK(ilrun_api_source(api, "public struct Vec2 { public float X, Y; }"));
    OK(ilrun_api_function(api, "Host", "static void Refuse()", refuse, NULL, NULL));
    OK(ilrun_api_function(api, "Counter", "static Counter Open()", open_counter, NULL, NULL));
    OK(ilrun_api_function(api, "Counter", "int Read()", read_counter, NULL, NULL));
    OK(ilrun_api_function(api, "Counter", "void Watch(System.Func<int> watcher)", watch_counter, NULL, NULL));
    OK(ilrun_api_declarations(api, &result));
    CHECK(strstr(result.of.string, "public extern int Read();"));
    OK(ilrun_engine_new(NULL, &engine));
    FAILS(ilrun_compile(engine, "broken", "class {", NULL, &library), COMPILE, "broken.cs(1,7): error CS1001");
    OK(ilrun_compile(engine, "script", source, api, &library));
}

static void tools_are_let_in(void) {
    const char *socket = "/tmp/ilrun-c-tests.socket";
    ilrun_options *options = ilrun_options_new();
    ilrun_instance *watched, *second;
    ilrun_options_diagnostics_port(options, true);
    OK(ilrun_options_debug_socket(options, socket));
    OK(ilrun_instance_new(engine, options, &watched));
    FAILS(ilrun_instance_new(engine, options, &second), SYSTEM, "cannot listen for a debugger");
    CHECK(!ilrun_wait_for_debugger(watched, 1));
    OK(ilrun_compile_for_debugging(engine, "empty", "class Empty { }", NULL, &result));
    ilrun_value_free(&result), ilrun_instance_free(watched), ilrun_options_free(options);
    CHECK(remove(socket) != 0);
}

int main(int count, char **arguments) {
    CHECK(count == 3);
    compile(arguments[1]);
    for (ilrun_tier tier = ILRUN_TIER_INTERP; tier <= ILRUN_TIER_JIT; tier++) {
        start(tier);
        functions_are_warmed();
        values_cross();
        mistakes_are_errors();
        scripts_call_back();
        start(tier);
        host_objects_are_collected_with_their_callbacks();
        start(tier);
        objects_are_made_and_used();
        faults_are_values(tier);
    }
    tasks_end();
    the_host_is_in_charge();
    a_file_loads(arguments[2]);
    tools_are_let_in();
    ilrun_value_free(&library), ilrun_api_free(api), ilrun_engine_free(engine);
    puts("the C API works");
    return EXIT_SUCCESS;
}
