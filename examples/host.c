// Embeds ilrun from C: calls a script, is called back, survives a throw and a hang, and starts over.
//
//     cargo build --release -p ilrun-capi
//     cc examples/host.c -I capi/include -L target/release -lilrun -Wl,-rpath,target/release -o host && ./host

#include <ilrun.h>
#include <stdio.h>
#include <stdlib.h>

static const char SOURCE[] =
    "public static class Script {"
    "    public static int Update(int frame) {"
    "        if (frame == 1) throw new InvalidOperationException(\"a bad frame\");"
    "        while (frame == 3) { }"
    "        var bell = Bell.Make();"
    "        bell.OnRing(() => Game.Log(bell + \" rings in frame \" + frame));"
    "        bell.Ring();"
    "        return frame * frame;"
    "    }"
    "}";

typedef struct {
    ilrun_instance *instance;
    ilrun_function *update;
} Script;

static void must(ilrun_error *error) {
    if (error) {
        fprintf(stderr, "%s\n", error->message);
        exit(EXIT_FAILURE);
    }
}

static ilrun_error *log_line(void *file, const ilrun_instance *instance, const ilrun_value *arguments, size_t count,
                             ilrun_reply *reply) {
    (void)instance, (void)count, (void)reply;
    if (arguments[0].kind == ILRUN_NULL) return ilrun_throw("System.ArgumentNullException", "there is no text");
    fprintf(file, "the script says: %s\n", arguments[0].of.string);
    return NULL;
}

static ilrun_error *make_bell(void *data, const ilrun_instance *instance, const ilrun_value *arguments, size_t count,
                              ilrun_reply *reply) {
    (void)data, (void)instance, (void)arguments, (void)count;
    enum { SOUND_SIZE = 1 << 20 };
    ilrun_object *bell = ilrun_object_from_sized_data(malloc(SOUND_SIZE), SOUND_SIZE, free);
    ilrun_error *error = ilrun_return(reply, ilrun_reference(bell));
    ilrun_object_free(bell);
    return error;
}

// The handler captures its bell. As a user value it is collected with the bell, which a handle would keep alive.
static ilrun_error *on_ring(void *data, const ilrun_instance *instance, const ilrun_value *arguments, size_t count,
                            ilrun_reply *reply) {
    (void)data, (void)count, (void)reply;
    return ilrun_set_user_value(instance, arguments[0].of.object, "on ring", arguments[1]);
}

static ilrun_error *ring(void *data, const ilrun_instance *instance, const ilrun_value *arguments, size_t count,
                         ilrun_reply *reply) {
    (void)data, (void)count, (void)reply;
    ilrun_value handler;
    ilrun_function *function;
    ilrun_error *error = ilrun_user_value(instance, arguments[0].of.object, "on ring", &handler);
    if (error || handler.kind == ILRUN_NULL) return error;
    error = ilrun_function_from_delegate(instance, handler.of.object, &function);
    if (!error) error = ilrun_call(instance, function, NULL, 0, NULL);
    ilrun_function_free(function);
    ilrun_value_free(&handler);
    return error;
}

static Script load(const ilrun_engine *engine, const ilrun_options *options, ilrun_value library) {
    Script script;
    must(ilrun_instance_new(engine, options, &script.instance));
    must(ilrun_load_bytes(script.instance, library.of.bytes, library.length, NULL));
    must(ilrun_find_function(script.instance, "Script", "Update", &script.update));
    ilrun_set_timeout(script.instance, 2000000);
    return script;
}

static void unload(Script script) {
    ilrun_function_free(script.update);
    ilrun_instance_free(script.instance);
}

int main(void) {
    ilrun_api *api = ilrun_api_new();
    must(ilrun_api_function(api, "Game", "static void Log(string text)", log_line, stdout, NULL));
    must(ilrun_api_function(api, "Bell", "static Bell Make()", make_bell, NULL, NULL));
    must(ilrun_api_function(api, "Bell", "void OnRing(System.Action handler)", on_ring, NULL, NULL));
    must(ilrun_api_function(api, "Bell", "void Ring()", ring, NULL, NULL));
    ilrun_options *options = ilrun_options_new();
    ilrun_options_api(options, api);

    ilrun_engine *engine;
    ilrun_value library;
    must(ilrun_engine_new(NULL, &engine));
    must(ilrun_compile(engine, "script", SOURCE, api, &library));

    Script script = load(engine, options, library);
    for (int frame = 0; frame < 5; frame++) {
        ilrun_value argument = ilrun_int(frame), result;
        ilrun_error *error = ilrun_call(script.instance, script.update, &argument, 1, &result);
        if (!error) {
            printf("frame %d gives %d\n", frame, (int)result.of.integer);
            continue;
        }
        printf("frame %d fails: %s\n", frame, error->message);
        if (error->is_fatal) {
            unload(script);
            script = load(engine, options, library);
        }
        ilrun_error_free(error);
    }

    unload(script);
    ilrun_value_free(&library);
    ilrun_engine_free(engine);
    ilrun_options_free(options);
    ilrun_api_free(api);
    return EXIT_SUCCESS;
}
