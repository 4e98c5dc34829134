// A host that edits a mod, limits its calls, and passes it collections, references, spans and tasks.

#include <ilrun.h>
#include <stdio.h>
#include <stdlib.h>

static const char *SOURCE =
    "public enum Side { Red, Blue }\n"
    "public static class Mod {\n"
    "    [System.ComponentModel.DefaultValue(3)] public static int Count;\n"
    "    public static int Step() => Count += Rate.Value;\n"
    "    public static void Spin() { while (true) { } }\n"
    "    public static Dictionary<string, int> Tally(List<string> words, (int, string) extra, Side side) =>\n"
    "        new() { [words[1] + extra.Item2 + side] = extra.Item1 };\n"
    "    public static bool Halve(int n, out int half, int by = 2) { half = n / by; return true; }\n"
    "    public static async Task<int> Ask() { int[] all = [1, 2]; Host.Fill(all); return all[1] + Host.Speed + await Host.Later(); }\n"
    "}";

static ilrun_instance *instance;
static ilrun_promise *promise;

static void ok(ilrun_error *error) {
    if (error) puts(error->message), exit(EXIT_FAILURE);
}

static void show(ilrun_value value) {
    if (value.kind == ILRUN_INT) printf(" %d", (int)value.of.integer);
    if (value.kind == ILRUN_BOOL) printf(" %s", value.of.boolean ? "yes" : "no");
    if (value.kind == ILRUN_STRING) printf(" %s", value.of.string);
    if (value.kind == ILRUN_OBJECT) printf(" object");
    for (size_t i = 0; value.kind == ILRUN_ARRAY && i < value.length; i++) show(value.of.items[i]);
}

static void line(const char *label, ilrun_value value) {
    printf("%s:", label), show(value), puts("");
    ilrun_value_free(&value);
}

static ilrun_value call(const char *name, const ilrun_value *arguments, size_t count) {
    ilrun_function *function;
    ilrun_value result;
    ok(ilrun_find_function(instance, "Mod", name, &function));
    ilrun_error *error = ilrun_call(instance, function, arguments, count, &result);
    if (error) printf("budget %d, fatal %d: %s\n", error->kind == ILRUN_ERROR_BUDGET, error->is_fatal, error->message);
    ilrun_error_free(error), ilrun_function_free(function);
    return result;
}

static ilrun_error *serve(void *data, const ilrun_instance *caller, const ilrun_value *arguments, size_t count, ilrun_reply *reply) {
    (void)caller;
    if (data) return ilrun_return_later(reply, data);
    if (count == 1) ((int *)arguments[0].of.bytes)[1] = 100;
    return ilrun_return(reply, ilrun_int(20));
}

static ilrun_value compile(const ilrun_engine *engine, ilrun_build *build, const char *rate) {
    ilrun_value library;
    ok(ilrun_build_file(build, "rate.cs", rate));
    ok(ilrun_build_compile(engine, build, &library));
    return library;
}

int main(void) {
    ilrun_engine *engine;
    ilrun_build *build;
    ilrun_assembly *mod;
    ilrun_value result, items;
    ilrun_api *api = ilrun_api_new();
    ok(ilrun_api_function(api, "Host", "static int Speed { get }", serve, NULL, NULL));
    ok(ilrun_api_function(api, "Host", "static void Fill(System.Span<int> numbers)", serve, NULL, NULL));
    ok(ilrun_api_function(api, "Host", "static Task<int> Later()", serve, &promise, NULL));
    ilrun_options *options = ilrun_options_new();
    ilrun_options_api(options, api), ilrun_options_budget(options, 60000000);
    ok(ilrun_engine_new(NULL, &engine));
    ok(ilrun_instance_new(engine, options, &instance));
    ok(ilrun_build_new("mod", api, &build));
    ok(ilrun_build_options(build, ILRUN_PROFILE_RELEASE, false, "A;B"));
    ok(ilrun_build_file(build, "mod.cs", SOURCE));

    ilrun_value first = compile(engine, build, "class Rate { public static int Value => 1; }");
    ok(ilrun_load_mod(instance, first.of.bytes, first.length, &mod));
    line("step", call("Step", NULL, 0));
    ilrun_value second = compile(engine, build, "#if B\nclass Rate { public static int Value => 10; }\n#endif");
    ok(ilrun_reload(mod, second.of.bytes, second.length, &result));
    line("changed", result);
    line("step", call("Step", NULL, 0));
    ok(ilrun_eval(instance, "Mod.Count * 2", &result));
    line("evaluated", result);

    ilrun_value words[] = {ilrun_string("a"), ilrun_string("b")}, extra[] = {ilrun_int(5), ilrun_string("c")};
    result = call("Tally", (ilrun_value[]){ilrun_array(words, 2), ilrun_array(extra, 2), ilrun_string("Blue")}, 3);
    ok(ilrun_object_items(instance, result.of.object, &items));
    line("tally", items), ilrun_value_free(&result);
    line("halved", call("Halve(int)", (ilrun_value[]){ilrun_int(8)}, 1));
    ok(ilrun_class_fields(instance, "Mod", &result));
    line("fields", result);

    ilrun_value task = call("Ask", NULL, 0);
    ok(ilrun_promise_end(promise, NULL, ilrun_int(3)));
    ok(ilrun_task_wait(instance, task.of.object, &result));
    line("asked", result);

    ok(ilrun_set_budget(instance, 100000));
    call("Spin", NULL, 0);
    ok(ilrun_set_budget(instance, 0));
    line("step", call("Step", NULL, 0));
    ok(ilrun_unload(mod));

    ilrun_value_free(&task), ilrun_value_free(&first), ilrun_value_free(&second);
    ilrun_assembly_free(mod), ilrun_instance_free(instance), ilrun_build_free(build);
    ilrun_options_free(options), ilrun_api_free(api), ilrun_engine_free(engine);
    return EXIT_SUCCESS;
}
