//! Runs programs that nobody wrote for ilrun, the SDK's own tools, and applications laid out as the SDK does it.

#[allow(dead_code, reason = "each test binary uses a part of it")]
mod support;

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use serde_json::json;
use support::building::{CSC, framework, in_sdk, references};
use support::{Run, Sandbox, sdk};

impl Sandbox {
    fn run(&self, program: impl AsRef<OsStr>) -> Run {
        Run::of(self.ilrun().arg(program))
    }

    fn write_deps(&self, owner: &str, library: serde_json::Value) {
        let deps = json!({"runtimeTarget": {"name": "net10"}, "targets": {"net10": {"Library/1.0.0": library}}});
        self.write(format!("{owner}.deps.json"), deps.to_string());
    }
}

fn writes_the_same_bytes_as_on_dotnet(compiler: &str, file: &str, code: &str, options: &[&str], prints: &str) {
    let sandbox = Sandbox::new();
    sandbox.write(file, code);
    let options =
        [&["-nologo", "-noconfig", "-nostdlib", "-deterministic", "-optimize+", "-out:app.exe", file], options]
            .concat();
    sandbox.compile_on_dotnet(compiler, &options);
    fs::rename(sandbox.path("app.exe"), sandbox.path("expected")).unwrap();
    Run::of(sandbox.ilrun().arg(in_sdk(compiler)).args(references()).args(options)).exits(0).prints("");
    assert!(fs::read(sandbox.path("app.exe")).unwrap() == fs::read(sandbox.path("expected")).unwrap());
    sandbox.run("app.exe").exits(0).prints(prints);
}

#[test]
fn the_csharp_compiler() {
    let code = r#"using System.Linq;
        System.Console.WriteLine($"{Enumerable.Range(1, 4).Select(n => new Square(n)).Last()}");
        record Square(int Side) { public int Area => Side * Side; }"#;
    writes_the_same_bytes_as_on_dotnet(CSC, "app.cs", code, &[], "Square { Side = 4, Area = 16 }\n");
}

#[test]
fn the_visual_basic_compiler() {
    let code = "Module App\nSub Main()\nSystem.Console.WriteLine(\"six sevens: \" & 6 * 7)\nEnd Sub\nEnd Module\n";
    let runtime = format!("-vbruntime:{}/Microsoft.VisualBasic.Core.dll", framework().display());
    let options = [&runtime, "-nosdkpath", "-define:_MYTYPE=\\\"Empty\\\""];
    writes_the_same_bytes_as_on_dotnet("Roslyn/bincore/vbc.dll", "app.vb", code, &options, "six sevens: 42\n");
}

#[test]
fn the_fsharp_compiler_and_what_it_writes() {
    let sandbox = Sandbox::new();
    let code = "let rec even n = if n = 0 then true else odd (n - 1)\n\
        and odd n = if n = 0 then false else even (n - 1)\n\
        printfn \"%b %A\" (even 1000001) [ for n in 1..3 -> Some(n * n) ]\n";
    sandbox.write("app.fs", code);
    fs::copy(in_sdk("FSharp/FSharp.Core.dll"), sandbox.path("FSharp.Core.dll")).unwrap();
    let options = ["--nologo", "--targetprofile:netcore", "--nocopyfsharpcore", "--tailcalls+", "-o:app.dll", "app.fs"];
    Run::of(sandbox.ilrun().arg(in_sdk("FSharp/fsc.dll")).args(options)).exits(0);
    sandbox.run("app.dll").exits(0).prints("false [Some 1; Some 4; Some 9]\n");
}

#[test]
#[ignore = "slow: F# Interactive compiles each submission"]
fn fsharp_interactive_runs_submissions_that_refer_to_each_other() {
    let sandbox = Sandbox::new();
    sandbox.write("script.fsx", "type Pair = { Left: int };;\nlet pair = { Left = 3 };;\nprintfn \"%A\" pair");
    Run::of(sandbox.ilrun().arg(in_sdk("FSharp/fsi.dll")).arg("script.fsx")).exits(0).prints("{ Left = 3 }\n");
}

#[test]
fn msbuild_tells_its_version() {
    let expected = Run::of(sdk().dotnet().arg(in_sdk("MSBuild.dll")).arg("-version")).exits(0);
    Run::of(Sandbox::new().ilrun().arg(in_sdk("MSBuild.dll")).arg("-version")).exits(0).prints(&expected.stdout);
}

#[test]
fn newtonsoft_json_makes_a_round_trip() {
    let sandbox = Sandbox::new();
    fs::copy(in_sdk("Newtonsoft.Json.dll"), sandbox.path("Newtonsoft.Json.dll")).unwrap();
    let code = r#"using Newtonsoft.Json;
        var order = JsonConvert.DeserializeObject<Order>("{'id': 7, 'Prices': [1.5, 2], 'Day': 'Friday'}");
        System.Console.WriteLine(JsonConvert.SerializeObject(order));
        class Order {
            [JsonProperty("id")] public int Number;
            public decimal[] Prices { get; set; }
            public System.DayOfWeek Day;
        }"#;
    sandbox.build("app.dll", code, &["-r:Newtonsoft.Json.dll"]);
    sandbox.run("app.dll").exits(0).prints("{\"id\":7,\"Day\":5,\"Prices\":[1.5,2.0]}\n");
}

fn library_saying(text: &str) -> String {
    format!(r#"public static class Library {{ public static string Say() => "{text}"; }}"#)
}

#[test]
fn assets_for_this_system_are_chosen() {
    let sandbox = Sandbox::new();
    let system = if cfg!(target_arch = "aarch64") { "linux-arm64" } else { "linux-x64" };
    let native = &format!("runtimes/{system}/native/libHelper.so");
    sandbox.write(native, fs::read(framework().join("libSystem.Native.so")).unwrap());
    sandbox.build("Library.dll", &library_saying("portable"), &[]);
    sandbox.build("runtimes/unix/lib/Library.dll", &library_saying("unix"), &[]);
    let code = r#"System.Console.WriteLine($"{Library.Say()} {Id() == System.Environment.ProcessId}");
        [System.Runtime.InteropServices.DllImport("Helper", EntryPoint = "SystemNative_GetPid")]
        static extern int Id();"#;
    sandbox.build("app.dll", code, &["-r:Library.dll"]);
    sandbox.write_deps(
        "app",
        json!({"runtime": {"lib/Library.dll": {}}, "runtimeTargets": {
            "runtimes/unix/lib/Library.dll": {"rid": "unix", "assetType": "runtime"},
            native: {"rid": system, "assetType": "native"},
        }}),
    );
    sandbox.run("app.dll").exits(0).prints("unix True\n");
}

#[test]
fn a_further_framework_is_used_or_missed_by_name() {
    let sandbox = Sandbox::new();
    let (base, library) = ("shared/Microsoft.NETCore.App/10.0.0", "shared/Extra.App/10.0.3/Library.dll");
    sandbox.build(library, &library_saying("shared"), &[]);
    sandbox.build("app.dll", "System.Console.WriteLine(Library.Say());", &[&format!("-r:{library}")]);
    let config = json!({"runtimeOptions": {"framework": {"name": "Extra.App", "version": "9.0.0"}}});
    sandbox.write("app.runtimeconfig.json", config.to_string());
    fs::create_dir(sandbox.path(Path::new(base).parent().unwrap())).unwrap();
    std::os::unix::fs::symlink(framework(), sandbox.path(base)).unwrap();

    let run = || Run::of(sandbox.ilrun().args(["--framework", base, "app.dll"]));
    let refusal = run().exits(125).stderr;
    assert!(refusal.contains("needs the framework Extra.App"), "{refusal}");
    sandbox.write("shared/Extra.App/10.0.3/Extra.App.deps.json", "{}");
    run().exits(0).prints("shared\n");
}

#[test]
fn satellite_assemblies_are_found_by_culture() {
    let sandbox = Sandbox::new();
    for (culture, greeting) in [("de", "Hallo"), ("fr", "Bonjour")] {
        sandbox.write("greeting", greeting);
        let code = format!(r#"[assembly: System.Reflection.AssemblyCulture("{culture}")]"#);
        sandbox.build(&format!("{culture}/app.resources.dll"), &code, &["-resource:greeting"]);
    }
    let code = r#"foreach (var culture in new[] { "fr", "de", "it" }) {
            try {
                var satellite = typeof(Program).Assembly.GetSatelliteAssembly(new(culture));
                var reader = new System.IO.StreamReader(satellite.GetManifestResourceStream("greeting"));
                System.Console.WriteLine(reader.ReadToEnd());
            } catch (System.IO.FileNotFoundException) { System.Console.WriteLine($"no {culture}"); }
        }"#;
    sandbox.build("app.dll", code, &[]);
    let switches =
        json!({"System.Globalization.Invariant": true, "System.Globalization.PredefinedCulturesOnly": false});
    sandbox.write("app.runtimeconfig.json", json!({"runtimeOptions": {"configProperties": switches}}).to_string());
    sandbox.run("app.dll").exits(0).prints("Bonjour\nHallo\nno it\n");
}

#[test]
fn a_plugin_gets_its_own_copy_of_a_dependency() {
    let sandbox = Sandbox::new();
    sandbox.build("Library.dll", &library_saying("host"), &[]);
    sandbox.build("plugin/unix/Library.dll", &library_saying("plugin"), &[]);
    let plugin = "public class Plugin { public override string ToString() => Library.Say(); }";
    sandbox.build("plugin/Plugin.dll", plugin, &["-r:Library.dll"]);
    let assets = json!({"unix/Library.dll": {"rid": "unix", "assetType": "runtime"}});
    sandbox.write_deps("plugin/Plugin", json!({"runtimeTargets": assets}));
    let code = r#"using System; using System.Reflection; using System.Runtime.Loader;
        string path = System.IO.Path.GetFullPath("plugin/Plugin.dll");
        var context = new Context(new(path));
        Console.WriteLine($"{context.LoadFromAssemblyPath(path).CreateInstance("Plugin")} {Library.Say()}");
        context.Unload();
        try { new AssemblyDependencyResolver("absent.dll"); }
        catch (InvalidOperationException e) { Console.WriteLine(e.Message.Contains("absent.dll")); }
        class Context(AssemblyDependencyResolver resolver) : AssemblyLoadContext(isCollectible: true) {
            protected override Assembly Load(AssemblyName name) =>
                resolver.ResolveAssemblyToPath(name) is string path ? LoadFromAssemblyPath(path) : null;
        }"#;
    sandbox.build("app.dll", code, &["-r:Library.dll"]);
    sandbox.run("app.dll").exits(0).prints("plugin host\nTrue\n");
}

#[test]
fn a_library_runs_its_initializer_on_first_use_and_brings_its_own_symbols() {
    let sandbox = Sandbox::new();
    let library = r#"public static class Library {
            [System.Runtime.CompilerServices.ModuleInitializer]
            internal static void Start() => System.Console.Write("started, ");
            public static void Fail() => throw new System.Exception();
        }"#;
    sandbox.build("Library.dll", library, &["-debug:embedded"]);
    let code = r#"System.Console.Write("main, ");
        try { Use(); }
        catch (System.Exception e) { System.Console.WriteLine(new System.Diagnostics.StackTrace(e, true).GetFrame(0).GetFileLineNumber()); }
        static void Use() => Library.Fail();"#;
    sandbox.build("app.dll", code, &["-r:Library.dll"]);
    sandbox.run("app.dll").exits(0).prints("main, started, 4\n");
}

/// The one version's folder in a pack of the SDK.
fn pack(name_start: &str) -> PathBuf {
    let entries = |folder: PathBuf| fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let is_wanted = |pack: &PathBuf| pack.file_name().unwrap().to_string_lossy().starts_with(name_start);
    let versions = entries(entries(sdk().root().join("packs")).find(is_wanted).unwrap());
    versions.filter(|version| version.file_name().unwrap().to_string_lossy().starts_with("10.")).max().unwrap()
}

#[test]
fn an_apphost_or_a_single_file_runs_and_other_executables_are_named() {
    let sandbox = Sandbox::new();
    sandbox.build("lib/app.dll", "System.Console.WriteLine(args[0]);", &[]);
    fs::copy(in_sdk("Microsoft.NET.HostModel.dll"), sandbox.path("Microsoft.NET.HostModel.dll")).unwrap();
    sandbox.build("app.dll", include_str!("applications/package.cs"), &["-r:Microsoft.NET.HostModel.dll"]);
    let runtimes = fs::read_dir(pack("Microsoft.NETCore.App.Host.").join("runtimes")).unwrap();
    let blank = runtimes.last().unwrap().unwrap().path().join("native/apphost");
    fs::create_dir(sandbox.path("bin")).unwrap();
    Run::of(sandbox.ilrun().arg("app.dll").arg(&blank)).exits(0);

    std::os::unix::fs::symlink("bin/launcher", sandbox.path("link")).unwrap();
    for apphost in ["bin/launcher", "link", "single/launcher", "single/launcher"] {
        Run::of(sandbox.ilrun().args([apphost, "launched"])).exits(0).prints("launched\n");
    }
    let single = fs::read(sandbox.path("single/launcher")).unwrap();
    let name = single.len() - "app.dll".len();
    for (damaged, cause) in [
        (single[..single.len() - 1].to_vec(), "it is cut short"),
        (single[..single.len() - 2000].to_vec(), "it is cut short"),
        ([&single[..name], b"../.dll"].concat(), "\"../.dll\" is not a path within the application"),
        ([&single[..name], b"lib.dll"].concat(), "it does not hold app.dll"),
        ([&single[..name - 12], &[0x7F], &single[name - 11..]].concat(), "\"app.dll\" lies outside the file"),
    ] {
        sandbox.write("broken", damaged);
        let refusal = sandbox.run("broken").exits(125).stderr;
        assert!(refusal.contains(&format!("broken: this single-file application is damaged: {cause}")), "{refusal}");
    }
    let assembly = single.windows(4).rposition(|bytes| bytes == b"BSJB").unwrap();
    sandbox.write("broken", [&single[..assembly], b"....", &single[assembly + 4..]].concat());
    let refusal = sandbox.run("broken").exits(125).stderr;
    assert!(refusal.contains("broken: cannot run") && refusal.contains("app.dll: "), "{refusal}");
    sandbox.write("ahead-of-time", b"\x7FELF\0.text\0__managedcode\0");
    for (file, kind) in [
        (Path::new("ahead-of-time"), "a NativeAOT executable"),
        (&blank, "an apphost that names no assembly"),
        (Path::new("/bin/sh"), "a native executable"),
    ] {
        let refusal = sandbox.run(file).exits(125).stderr;
        assert!(refusal.contains(&format!("{}: this is {kind}", file.display())), "{refusal}");
    }
}

#[test]
fn a_self_contained_folder_is_its_own_framework_unless_it_is_older() {
    let sandbox = Sandbox::new();
    let code = r#"System.IO.Directory.SetCurrentDirectory("/");
        foreach (var type in new[] { typeof(object), typeof(System.Linq.Enumerable) })
            System.Console.WriteLine(type.Assembly.Location.StartsWith(System.AppContext.BaseDirectory));"#;
    sandbox.build("app.dll", code, &[]);
    for file in fs::read_dir(framework()).unwrap().map(Result::unwrap) {
        std::os::unix::fs::symlink(file.path(), sandbox.path(file.file_name())).unwrap();
    }
    for (version, prints) in [("10.0.0", "True\nTrue\n"), ("8.0.0", "False\nFalse\n")] {
        let included = json!([{"name": "Microsoft.NETCore.App", "version": version}]);
        sandbox
            .write("app.runtimeconfig.json", json!({"runtimeOptions": {"includedFrameworks": included}}).to_string());
        sandbox.run("app.dll").exits(0).prints(prints);
    }
}

#[test]
fn a_library_may_be_the_one_that_listens_to_events() {
    let sandbox = Sandbox::new();
    let library = r#"using System.Diagnostics.Tracing;
        public static class Library { public static void Listen() => new Listener(); }
        class Listener : EventListener {
            protected override void OnEventSourceCreated(EventSource source) {
                if (source.Name == "System.Runtime") System.Console.WriteLine("heard");
            }
        }"#;
    sandbox.build("Library.dll", library, &[]);
    sandbox.build("app.dll", "Library.Listen();", &["-r:Library.dll"]);
    sandbox.run("app.dll").exits(0).prints("heard\n");
}

#[test]
fn a_startup_hook_runs_before_main() {
    let sandbox = Sandbox::new();
    sandbox.build(
        "Hook.dll",
        r#"class StartupHook { static void Initialize() => System.Console.Write("hook, "); }"#,
        &[],
    );
    sandbox.build("app.dll", r#"System.Console.WriteLine("main");"#, &[]);
    Run::of(sandbox.ilrun().env("DOTNET_STARTUP_HOOKS", sandbox.path("Hook.dll")).arg("app.dll"))
        .exits(0)
        .prints("hook, main\n");
}

#[test]
fn the_environment_limits_processors_and_the_heap_and_may_lack_icu() {
    let sandbox = Sandbox::new();
    let code = r#"using System;
        var kept = new System.Collections.Generic.List<byte[]>();
        try { while (kept.Count < 1000) kept.Add(new byte[100_000]); }
        catch (OutOfMemoryException) { kept.Clear(); }
        var culture = new System.Globalization.CultureInfo("de-DE");
        Console.WriteLine($"{Environment.ProcessorCount} {GC.GetGCMemoryInfo().TotalAvailableMemoryBytes >> 20} {kept.Count}");"#;
    sandbox.build("app.dll", code, &[]);
    let limited = || {
        let mut ilrun = sandbox.ilrun();
        ilrun.arg("app.dll").envs([("DOTNET_PROCESSOR_COUNT", "7"), ("DOTNET_GCHeapHardLimit", "2000000")]);
        ilrun
    };
    Run::of(&mut limited()).exits(0).prints("7 32 0\n");

    sandbox.write("without_icu.c", include_str!("applications/without_icu.c"));
    Run::of(Command::new("cc").current_dir(sandbox.path("")).args(["-shared", "-fPIC", "without_icu.c"])).exits(0);
    let failure = Run::of(limited().env("LD_PRELOAD", sandbox.path("a.out"))).exits(134).stderr;
    assert!(failure.contains("ICU") && failure.contains("System.Globalization.Invariant"), "{failure}");
}

/// An installation that has ASP.NET Core: the SDK's, or else one from conda-forge with its own, older, runtime.
/// Tests run side by side, and only one may install it.
static WEB_INSTALLATION: LazyLock<PathBuf> = LazyLock::new(|| {
    let has_it = |root: &Path| root.join("shared/Microsoft.AspNetCore.App").is_dir();
    let cache = ilrun_sdk::Locator::from_env().cache().unwrap().to_owned();
    let (prefix, root) = (cache.join("aspnetcore"), cache.join("aspnetcore/lib/dotnet"));
    if has_it(sdk().root()) {
        return sdk().root().to_owned();
    }
    if !has_it(&root) {
        let staging = tempfile::tempdir_in(&cache).unwrap();
        let mut create = Command::new("micromamba");
        create.args(["create", "--yes", "--override-channels", "--channel", "conda-forge", "dotnet-aspnetcore=10.0.0"]);
        Run::of(create.arg("--prefix").arg(staging.path().join("new"))).exits(0);
        fs::rename(staging.path().join("new"), prefix).unwrap();
    }
    root
});

/// A sandbox with this code built into `web.dll`.
fn with_web_application(code: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("web.cs", code);
    let mut csc = sdk().dotnet();
    csc.current_dir(sandbox.path("")).arg(in_sdk(CSC)).args(["-nostdlib", "-out:web.dll", "web.cs"]);
    for name in ["Microsoft.NETCore.App.Ref", "Microsoft.AspNetCore.App.Ref"] {
        let files = fs::read_dir(pack(name).join("ref/net10.0")).unwrap().map(|entry| entry.unwrap().path());
        csc.args(files.filter(|file| file.extension().unwrap() == "dll").map(|file| format!("-r:{}", file.display())));
    }
    Run::of(&mut csc).exits(0);
    let web = json!({"name": "Microsoft.AspNetCore.App", "version": "10.0.0"});
    sandbox.write("web.runtimeconfig.json", json!({"runtimeOptions": {"frameworks": [web]}}).to_string());
    sandbox
}

#[test]
#[ignore = "slow: installs ASP.NET Core"]
fn a_server_holds_thousands_of_connections_under_the_usual_limit_on_files() {
    let sandbox = with_web_application(include_str!("applications/crowd.cs"));
    let mut shell = Command::new("sh");
    shell.current_dir(sandbox.path("")).env("DOTNET_ROOT", &*WEB_INSTALLATION);
    shell.args(["-c", r#"ulimit -S -n 1024 && exec "$0" web.dll 5000"#]).arg(sandbox.ilrun().get_program());
    Run::of(&mut shell).exits(0).prints("5000\n");
}

#[test]
#[ignore = "slow: installs ASP.NET Core"]
fn a_web_api_serves_json_with_and_without_tls_and_stops_on_sigterm() {
    let sandbox = with_web_application(include_str!("applications/web.cs"));
    let order = r#"{"item":"pear","count":3}"#;
    Run::of(sandbox.ilrun().env("DOTNET_ROOT", &*WEB_INSTALLATION).arg("web.dll"))
        .exits(0)
        .prints(&format!("http 1.1 {order}\nhttps 2.0 {order}\nstopped\n"));
}

#[test]
#[ignore = "slow: compiles a hundred thousand expressions"]
fn compiling_expressions_for_ever_takes_bounded_memory() {
    let sandbox = Sandbox::new();
    sandbox.write("churn.cs", include_str!("applications/churn.cs"));
    let program = support::compile(&sandbox.path("churn.cs"), ilrun_sdk::Dialect::Plain);
    for (tier, rounds) in [("tiered", "100000"), ("jit", "30000")] {
        Run::of(sandbox.ilrun().args(["--tier", tier]).arg(&program).arg(rounds)).exits(0).prints("bounded\n");
    }
}
