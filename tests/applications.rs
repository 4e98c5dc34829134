//! Runs programs that nobody wrote for ilrun, the SDK's own tools, and applications laid out as the SDK does it.

#[allow(dead_code, reason = "each test binary uses a part of it")]
mod support;

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::json;
use support::{Run, Sandbox, sdk};

const CSC: &str = "Roslyn/bincore/csc.dll";

fn in_sdk(path: &str) -> PathBuf {
    sdk().root().join("sdk").join(sdk().version().to_string()).join(path)
}

fn framework() -> PathBuf {
    ilrun_sdk::Locator::from_env().framework().unwrap().dir().to_owned()
}

/// Compiler options that refer to the parts of the framework that these programs use.
fn references() -> Vec<String> {
    let names = [
        "System.Private.CoreLib",
        "System.Runtime",
        "System.Console",
        "System.Linq",
        "netstandard",
        "Microsoft.VisualBasic.Core",
    ];
    names.map(|name| format!("-r:{}/{name}.dll", framework().display())).into()
}

impl Sandbox {
    fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), contents).unwrap();
    }

    fn run(&self, program: impl AsRef<OsStr>) -> Run {
        Run::of(self.ilrun().arg(program))
    }

    fn compile_on_dotnet(&self, compiler: &str, options: &[&str]) {
        let mut dotnet = sdk().dotnet();
        Run::of(dotnet.current_dir(self.path("")).arg(in_sdk(compiler)).args(references()).args(options)).exits(0);
    }

    /// Compiles C# to `output`: a program if its name is `app.dll`, else a library.
    fn build(&self, output: &str, code: &str, options: &[&str]) {
        self.write("source.cs", code);
        self.write(output, "");
        let kind = if output.ends_with("app.dll") { "-t:exe" } else { "-t:library" };
        self.compile_on_dotnet(CSC, &[&["-nostdlib", kind, &format!("-out:{output}"), "source.cs"], options].concat());
    }

    fn write_deps(&self, owner: &str, library: serde_json::Value) {
        let deps = json!({"runtimeTarget": {"name": "net10"}, "targets": {"net10": {"Library/1.0.0": library}}});
        self.write(&format!("{owner}.deps.json"), deps.to_string());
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
    let native = "runtimes/linux/native/libHelper.so";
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
            native: {"rid": "linux", "assetType": "native"},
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
