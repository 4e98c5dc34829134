//! The command line, from the outside: what `docs/command-line.md` promises.

#[allow(dead_code, reason = "each test binary uses a part of it")]
mod support;

use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;

use ilrun_sdk::{Dialect, Locator};
use support::{Run, Sandbox, compile, sdk};

const TIERS: [&str; 3] = ["interp", "jit", "tiered"];
const NO_PACKAGE_SOURCES: &str = "<configuration><packageSources><clear/></packageSources></configuration>";

/// Builds a program from a path that stays the same between runs, so that the cache has it next time.
fn build(name: &str, code: &str) -> PathBuf {
    let dir = Path::new(env!("CARGO_TARGET_TMPDIR"));
    let source = dir.join(name).with_extension("cs");
    // Tests that share a program write it at the same time.
    let draft = tempfile::NamedTempFile::new_in(dir).unwrap();
    fs::write(&draft, code).unwrap();
    draft.persist(&source).unwrap();
    compile(&source, Dialect::Script)
}

fn hello() -> PathBuf {
    build("hello", r#"Console.WriteLine("hello");"#)
}

fn framework() -> PathBuf {
    Locator { dotnet_root: Some(sdk().root().into()), ..Locator::default() }.framework().unwrap().dir().into()
}

impl Sandbox {
    /// Puts a copy of the hello program here.
    fn with_hello(name: impl AsRef<Path>) -> Self {
        let sandbox = Self::new();
        sandbox.write(name, fs::read(hello()).unwrap());
        sandbox
    }

    #[track_caller]
    fn run(&self, args: &[&str]) -> Run {
        Run::of(self.ilrun().args(args))
    }

    /// `ilrun` on a machine whose only .NET and only tools are in this sandbox.
    fn isolated_ilrun(&self) -> Command {
        let mut ilrun = self.ilrun();
        ilrun.env("DOTNET_ROOT", self.path("dotnet")).env("PATH", self.path("bin")).env("ILRUN_DOTNET_PLACES", "");
        ilrun
    }
}

impl Run {
    /// Requires each of `parts` on standard error, in this order.
    #[track_caller]
    fn reports(self, parts: &[&str]) -> Self {
        let mut rest = self.stderr.as_str();
        for part in parts {
            let Some((_, after)) = rest.split_once(part) else {
                panic!("no {part:?} in its place in:\n{}", self.stderr)
            };
            rest = after;
        }
        self
    }

    #[track_caller]
    fn cannot_run(self, parts: &[&str]) -> Self {
        self.exits(125).prints("").reports(parts)
    }
}

#[track_caller]
fn run(options: &[&str], program: &Path) -> Run {
    Run::of(Sandbox::new().ilrun().args(options).arg(program))
}

mod usage {
    use super::*;

    #[test]
    fn help_and_version() {
        let help = Sandbox::new().run(&["--help"]).exits(0).stdout;
        let docs = include_str!("../docs/command-line.md");
        let options: Vec<_> = help.split([' ', '\n', ',']).filter(|word| word.starts_with("--")).collect();
        assert!(options.contains(&"--osr-threshold"), "{help}");
        for option in options {
            assert!(docs.contains(&format!("`{option}")), "{option} is not documented");
        }
        let version = concat!("ilrun ", env!("CARGO_PKG_VERSION"), " (for .NET 10)\n");
        Sandbox::new().run(&["--version"]).exits(0).prints(version);
    }

    #[test]
    fn misuse_gives_125() {
        let sandbox = Sandbox::new();
        sandbox.run(&[]).cannot_run(&["Usage:"]);
        sandbox.run(&["--stats"]).cannot_run(&["PROGRAM"]);
        sandbox.run(&["--fast", "app.dll"]).cannot_run(&["--fast"]);
        sandbox.run(&["--tier", "aot", "app.dll"]).cannot_run(&["aot", "tiered, interp, jit"]);
        sandbox.run(&["--tier-threshold", "many", "app.dll"]).cannot_run(&["many", "--tier-threshold"]);
    }

    #[test]
    fn what_follows_the_program_belongs_to_it() {
        let echo = build("echo", r#"foreach (var arg in args) Console.WriteLine("[" + arg + "]");"#);
        let sandbox = Sandbox::new();
        let cases: [&[&str]; 4] =
            [&[], &["--help"], &["--", "x"], &["--tier", "jit", "-V", "", "a b", "--", "naïve 🦀"]];
        for args in cases {
            let expected: String = args.iter().map(|arg| format!("[{arg}]\n")).collect();
            Run::of(sandbox.ilrun().arg(&echo).args(args)).exits(0).prints(&expected);
        }
        Run::of(sandbox.ilrun().arg(&echo).arg(OsStr::from_bytes(b"a\xffb"))).exits(0).prints("[a\u{fffd}b]\n");
    }

    #[test]
    fn a_program_may_have_any_path() {
        for name in [&b"app.exe"[..], b"-app.dll", b"two words/caf\xe9/app.dll"].map(OsStr::from_bytes) {
            Run::of(Sandbox::with_hello(name).ilrun().arg("--").arg(name)).exits(0).prints("hello\n");
        }
    }
}

mod cannot_run {
    use super::*;

    #[test]
    fn no_such_file() {
        let sandbox = Sandbox::new();
        sandbox.run(&["gone.dll"]).cannot_run(&["gone.dll", "no such file"]);
        sandbox.run(&["gone.cs"]).cannot_run(&["gone.cs", "no such file"]);
        sandbox.run(&["."]).cannot_run(&["folder"]);
    }

    #[test]
    fn not_an_assembly() {
        let sandbox = Sandbox::new();
        let native = fs::read(framework().join("libSystem.Native.so")).unwrap();
        for contents in [b"", "not a program\n".repeat(100).as_bytes(), &native] {
            sandbox.write("app.dll", contents);
            sandbox.run(&["app.dll"]).cannot_run(&["app.dll"]);
        }
    }

    #[test]
    fn truncated() {
        let sandbox = Sandbox::new();
        let whole = fs::read(hello()).unwrap();
        for length in [2, 64, 200, 600, whole.len() / 3] {
            sandbox.write("app.dll", &whole[..length]);
            sandbox.run(&["app.dll"]).cannot_run(&["app.dll", "truncated"]);
        }
    }

    #[test]
    fn no_entry_point() {
        run(&[], &framework().join("System.Linq.dll")).cannot_run(&["System.Linq.dll", "entry point"]);
    }

    #[test]
    fn built_for_a_newer_dotnet() {
        let sandbox = Sandbox::with_hello("app.dll");
        let framework = r#"{"name": "Microsoft.NETCore.App", "version": "11.0.0"}"#;
        sandbox.write("app.runtimeconfig.json", format!(r#"{{"runtimeOptions": {{"framework": {framework}}}}}"#));
        sandbox.run(&["app.dll"]).cannot_run(&["app.runtimeconfig.json", ".NET 11.0.0", "net10.0"]);
    }

    #[test]
    fn malformed_runtime_configuration() {
        let sandbox = Sandbox::with_hello("app.dll");
        sandbox.write("app.runtimeconfig.json", "{\n\"runtimeOptions\": ");
        sandbox.run(&["app.dll"]).cannot_run(&["app.runtimeconfig.json", "line 2"]);
    }

    #[test]
    fn no_framework_or_only_other_versions() {
        let sandbox = Sandbox::with_hello("app.dll");
        Run::of(sandbox.isolated_ilrun().arg("app.dll")).cannot_run(&["app.dll", "cannot find .NET 10", "--setup"]);
        for version in ["8.0.11", "11.0.0"] {
            sandbox.write(format!("dotnet/shared/Microsoft.NETCore.App/{version}/System.Private.CoreLib.dll"), "");
        }
        Run::of(sandbox.isolated_ilrun().arg("app.dll")).cannot_run(&["app.dll", "8.0.11", "11.0.0", "--setup"]);
    }

    #[test]
    fn a_folder_that_is_no_framework() {
        let sandbox = Sandbox::with_hello("app.dll");
        sandbox.run(&["--framework", "fx", "app.dll"]).cannot_run(&["fx", "System.Private.CoreLib.dll"]);
        sandbox.write("fx/System.Private.CoreLib.dll", "not an assembly");
        sandbox.run(&["--framework", "fx", "app.dll"]).cannot_run(&["fx/System.Private.CoreLib.dll"]);
    }

    #[test]
    fn no_sdk_for_a_source_file() {
        let sandbox = Sandbox::new();
        sandbox.write("app.cs", "return 0;");
        Run::of(sandbox.isolated_ilrun().arg("--framework").arg(framework()).arg("app.cs"))
            .cannot_run(&["app.cs", "SDK", "--setup"]);
    }

    #[test]
    fn nowhere_to_write_statistics() {
        run(&["--stats-json", "gone/stats.json"], &hello()).cannot_run(&["gone/stats.json", "cannot write"]);
    }
}

mod endings {
    use super::*;

    #[test]
    fn every_shape_of_entry_point() {
        let shapes = [
            ("void", "static void Main() { Environment.ExitCode = 7; }"),
            ("void_args", "static void Main(string[] args) { Environment.ExitCode = args.Length + 5; }"),
            ("int", "static int Main() { Environment.ExitCode = 1; return 7; }"),
            ("int_args", "static int Main(string[] args) => args.Length + 5;"),
            ("task", "static async Task Main() { Environment.ExitCode = await Task.FromResult(7); }"),
            (
                "task_args",
                "static async Task Main(string[] a) { Environment.ExitCode = await Task.FromResult(a.Length + 5); }",
            ),
            ("task_int", "static async Task<int> Main() => await Task.FromResult(7);"),
            ("task_int_args", "static async Task<int> Main(string[] args) => await Task.FromResult(args.Length + 5);"),
            (
                "nested_struct",
                "struct Inner { static readonly int n; static Inner() { n = 7; } static int Main() => n; }",
            ),
        ];
        let programs = shapes.map(|(name, main)| build(&format!("main_{name}"), &format!("class P {{ {main} }}")));
        let top_level = build("main_top_level", "return args.Length + 5;");
        for program in programs.iter().chain([&top_level]) {
            for tier in TIERS {
                println!("{} in {tier}", program.display());
                Run::of(Sandbox::new().ilrun().args(["--tier", tier]).arg(program).args(["a", "b"])).exits(7);
            }
        }
    }

    #[test]
    fn an_entry_point_may_return_unsigned() {
        // ECMA-335 allows it and C# does not, so the signature's blob is patched from `int32 ()` to `uint32 ()`.
        let mut image = fs::read(build("main_unsigned", "class P { static int Main() => 7; }")).unwrap();
        let find = |bytes: &[u8], wanted: &[u8]| bytes.windows(wanted.len()).position(|at| at == wanted).unwrap();
        let root = find(&image, b"BSJB");
        let stream_header = find(&image, b"#Blob") - 8;
        let blobs = root + u32::from_le_bytes(*image[stream_header..].first_chunk().unwrap()) as usize;
        let signature = blobs + find(&image[blobs..], &[3, 0, 0, 8]);
        image[signature + 3] = 9;

        let sandbox = Sandbox::new();
        sandbox.write("app.dll", image);
        for tier in TIERS {
            sandbox.run(&["--tier", tier, "app.dll"]).exits(7);
        }
    }

    #[test]
    fn a_module_initializer_runs_before_main() {
        let code = r#"
            Console.WriteLine("main");
            class Module {
                [System.Runtime.CompilerServices.ModuleInitializer]
                internal static void Start() => Console.WriteLine("module");
            }"#;
        for tier in TIERS {
            run(&["--tier", tier], &build("module_initializer", code)).exits(0).prints("module\nmain\n");
        }
    }

    #[test]
    fn exit_ends_the_program_at_once() {
        let code = r#"try { Environment.Exit(9); } finally { Console.WriteLine("finally"); }"#;
        for tier in TIERS {
            run(&["--tier", tier, "--stats"], &build("exit", code)).exits(9).prints("").reports(&["assemblies_loaded"]);
        }
    }

    #[test]
    fn an_unhandled_exception_prints_its_type_message_and_trace() {
        let code = r#"
            class Shop {
                static void Main() { Console.WriteLine("open"); Sell(3); Console.WriteLine("closed"); }
                static int Sell(int count) => Reserve(count) + 1;
                static int Reserve(int count) => count > 2 ? throw new InvalidOperationException("sold out") : count;
            }"#;
        for tier in TIERS {
            run(&["--tier", tier, "--stats"], &build("unhandled", code)).exits(134).prints("open\n").reports(&[
                "Unhandled exception. System.InvalidOperationException: sold out",
                "at Shop.Reserve(Int32 count)",
                "at Shop.Sell(Int32 count)",
                "at Shop.Main()",
                "assemblies_loaded",
            ]);
        }
    }

    #[test]
    fn fail_fast_prints_its_message() {
        run(&[], &build("fail_fast", r#"Environment.FailFast("no way on");"#)).exits(134).reports(&["no way on"]);
    }

    #[test]
    fn runaway_recursion_is_reported_with_the_repeating_frames() {
        let code = r#"
            class Rally {
                static long strokes;
                static void Ping() { Pong(); strokes++; }
                static void Pong() { Ping(); strokes--; }
                static void Main() { try { Ping(); } catch { Console.WriteLine("caught"); } }
            }"#;
        for tier in TIERS {
            let run = run(&["--tier", tier], &build("recursion", code)).exits(134).prints("");
            let run = run.reports(&["Stack overflow", "Rally.Ping", "Rally.Main"]).reports(&["Rally.Pong"]);
            assert!(run.stderr.lines().count() < 50, "the repeats are not folded in {tier}");
        }
    }
}

mod limits {
    use super::*;

    #[test]
    fn a_timeout_gives_124_and_the_statistics() {
        let code = r#"
            new Thread(() => Thread.Sleep(-1)).Start();
            while (true) try { while (true) { } } catch { } finally { Console.WriteLine("finally"); }"#;
        let program = build("endless", code);
        for tier in TIERS {
            let sandbox = Sandbox::new();
            let options = ["--tier", tier, "--timeout", "0.3", "--stats-json", "stats.json"];
            Run::of(sandbox.ilrun().args(options).arg(&program)).exits(124).prints("").reports(&["--timeout"]);
            assert!(sandbox.stat("assemblies_loaded") > 0);
        }
        run(&["--timeout", "1000"], &hello()).exits(0).prints("hello\n");
    }

    #[test]
    fn a_timeout_ends_a_program_that_waits_for_input() {
        let (input, _kept_open) = std::io::pipe().unwrap();
        let program = build("listener", "Console.ReadLine();");
        Run::of(Sandbox::new().ilrun().stdin(input).args(["--timeout", "0.5"]).arg(program)).exits(124);
    }

    #[test]
    fn a_program_past_its_heap_gets_an_exception() {
        let code = r#"
            var hoard = new List<byte[]>();
            try { while (true) hoard.Add(new byte[1 << 20]); }
            catch (OutOfMemoryException) { var held = hoard.Count; hoard.Clear(); Console.WriteLine(held is > 48 and < 64); }"#;
        for tier in TIERS {
            run(&["--tier", tier, "--max-heap", "64M"], &build("hoarder", code)).exits(0).prints("True\n");
        }
    }

    #[test]
    fn a_limit_must_make_sense() {
        for option in ["--max-heap=64Q", "--max-heap=1K", "--max-heap=99999999999T", "--timeout=0", "--timeout=nan"] {
            run(&[option], &hello()).cannot_run(&["give a"]);
        }
    }
}

mod statistics {
    use super::*;

    const COUNTS: [&str; 8] = [
        "methods_interpreted",
        "methods_compiled",
        "osr_entries",
        "jit_failures",
        "jit_refusals",
        "assemblies_loaded",
        "gc_collections",
        "gc_young_collections",
    ];

    /// Runs a loop that allocates a little over 64 bytes in each iteration.
    fn churn(options: &[&str], iterations: u32) -> Sandbox {
        churn_with(&[], options, iterations)
    }

    fn churn_with(variables: &[(&str, &str)], options: &[&str], iterations: u32) -> Sandbox {
        let code = r#"
            var kept = new byte[16][];
            for (int i = 0, end = int.Parse(args[0]); i < end; i++) kept[i % 16] = new byte[64];
            return kept[0].Length;"#;
        let sandbox = Sandbox::new();
        let mut ilrun = sandbox.ilrun();
        ilrun.args(options).args(["--stats-json", "stats.json"]).arg(build("churn", code)).arg(iterations.to_string());
        Run::of(ilrun.envs(variables.iter().copied())).exits(64);
        sandbox
    }

    #[test]
    fn the_table_and_the_json_agree() {
        let sandbox = Sandbox::new();
        let run = Run::of(sandbox.ilrun().args(["--stats", "--stats-json", "stats.json"]).arg(hello()));
        let table = run.exits(0).prints("hello\n").stderr;
        for name in COUNTS {
            let count = sandbox.stat(name).to_string();
            assert!(table.lines().any(|row| row.split_whitespace().eq([name, &count])), "{name} {count} in {table}");
        }
        assert!(sandbox.stat("assemblies_loaded") >= 3, "the program, CoreLib and System.Console");
    }

    #[test]
    fn ilrun_is_silent_unless_asked() {
        assert_eq!(run(&[], &hello()).exits(0).stderr, "");
    }

    #[test]
    fn each_tier_does_only_its_own_work() {
        let interp = churn(&["--tier", "interp"], 100_000);
        assert!(interp.stat("methods_interpreted") > 0);
        assert_eq!((interp.stat("methods_compiled"), interp.stat("osr_entries")), (0, 0));

        let jit = churn(&["--tier", "jit"], 100_000);
        assert!(jit.stat("methods_compiled") > 0);
        assert_eq!((jit.stat("methods_interpreted"), jit.stat("jit_failures")), (0, 0));
    }

    #[test]
    fn thresholds_decide_what_is_compiled() {
        let hot = churn(&["--osr-threshold", "100"], 50_000_000);
        assert!(hot.stat("methods_interpreted") > 0 && hot.stat("osr_entries") > 0);

        let never = churn(&["--tier-threshold", "1000000000", "--osr-threshold", "1000000000"], 1_000_000);
        assert_eq!((never.stat("methods_compiled"), never.stat("osr_entries")), (0, 0));
    }

    #[test]
    fn instantiations_share_code_until_one_is_hot() {
        let code = r#"
            static int Count<T>(int turns) { int sum = 0; for (int i = 0; i < turns; i++) sum += Depth<T>(); return sum; }
            [System.Runtime.CompilerServices.MethodImpl(8)] static int Depth<T>() => typeof(T).IsArray ? 1 : 0;
            return Count<string>(1) + Count<Uri>(1) + Count<int[]>(1) + Count<Type>(1) + Count<Random>(3_000_000);"#;
        let counts = |options: &[&str]| {
            let sandbox = Sandbox::new();
            let mut ilrun = sandbox.ilrun();
            ilrun.args(options).args(["--deterministic", "--stats-json", "stats.json"]).arg(build("share", code));
            Run::of(&mut ilrun).exits(1);
            ["methods_shared", "methods_specialized"].map(|name| sandbox.stat(name) > 0)
        };
        assert_eq!([counts(&[]), counts(&["--no-opt", "share"])], [[true; 2], [false; 2]]);
    }

    #[test]
    fn gc_stress_collects_every_64_kib() {
        let stressed = churn_with(&[("DOTNET_gcConcurrent", "0")], &["--gc-stress"], 100 * 1024);
        let (all, young) = (stressed.stat("gc_collections"), stressed.stat("gc_young_collections"));
        assert!(all >= 100 && young > 0 && all - young >= all / 32, "{young} young collections of {all}");
    }
}

mod source_files {
    use super::*;

    #[test]
    fn a_script_runs_by_its_shebang() {
        let sandbox = Sandbox::new();
        let script = sandbox.write("sum", "#!/usr/bin/env ilrun\nConsole.WriteLine(args.Sum(int.Parse));");
        // The command line that the kernel makes of a shebang.
        Run::of(sandbox.ilrun().arg(script).args(["40", "2"])).exits(0).prints("42\n");
    }

    #[test]
    fn a_compile_error_shows_as_the_compiler_gives_it() {
        let sandbox = Sandbox::new();
        sandbox.write("app.cs", "#!/usr/bin/env ilrun\nint n = \"one\";");
        sandbox.run(&["app.cs"]).cannot_run(&["/app.cs(2,9): error CS0029: Cannot implicitly convert", "ilrun: "]);
    }

    #[test]
    fn a_file_is_compiled_again_only_when_it_changes() {
        let sandbox = Sandbox::new();
        sandbox.write("app.cs", "string text = null; return 1;");
        sandbox.run(&["app.cs"]).exits(1).prints("").reports(&["warning CS8600"]);
        assert_eq!(sandbox.run(&["app.cs"]).exits(1).stderr, "");
        sandbox.write("app.cs", "return 2;");
        sandbox.run(&["app.cs"]).exits(2);
    }

    #[test]
    fn source_generators_run() {
        let sandbox = Sandbox::new();
        let code = r#"
            using System.Text.RegularExpressions;
            Console.WriteLine(Patterns.Number().Match("route 66").Value);
            static partial class Patterns { [GeneratedRegex("[0-9]+")] public static partial Regex Number(); }"#;
        sandbox.write("app.cs", code);
        sandbox.run(&["app.cs"]).exits(0).prints("66\n");
    }

    #[test]
    fn directives_are_followed() {
        let sandbox = Sandbox::new();
        sandbox.write("nuget.config", NO_PACKAGE_SOURCES);
        sandbox.write("app.cs", "#:property AllowUnsafeBlocks=true\nunsafe { return sizeof(int*); }");
        sandbox.run(&["app.cs"]).exits(8).prints("");
    }

    #[test]
    fn the_example_draws_its_picture() {
        let example = compile(&Path::new(env!("CARGO_MANIFEST_DIR")).join("examples/mandelbrot.cs"), Dialect::Script);
        let picture = |output: &str| output.lines().filter_map(|row| Some(row.split_once('|')?.0.into())).collect();
        let ours = Run::of(Sandbox::new().ilrun().arg(&example).arg("100")).exits(0);
        let expected: Vec<String> = picture(&Run::of(sdk().dotnet().arg(&example).arg("100")).exits(0).stdout);
        assert!(expected.len() > 10);
        assert_eq!(picture(&ours.stdout), expected);
    }
}

mod deployment {
    use super::*;

    fn dotnet(sandbox: &Sandbox, args: &[&str]) {
        sandbox.write("nuget.config", NO_PACKAGE_SOURCES);
        Run::of(sdk().dotnet().current_dir(sandbox.path("")).args(args)).exits(0);
    }

    #[test]
    fn the_output_of_dotnet_new_console_runs() {
        let sandbox = Sandbox::new();
        dotnet(&sandbox, &["new", "console", "--name", "app", "--framework", "net10.0", "--no-update-check"]);
        for configuration in ["Debug", "Release"] {
            dotnet(&sandbox, &["build", "app", "--configuration", configuration]);
            let program = format!("app/bin/{configuration}/net10.0/app.dll");
            for tier in TIERS {
                sandbox.run(&["--tier", tier, &program]).exits(0).prints("Hello, World!\n");
            }
        }
    }

    #[test]
    fn a_missing_dependency_throws_on_entry_to_the_method_that_needs_it() {
        let sandbox = Sandbox::new();
        let target = "<PropertyGroup><TargetFramework>net10.0</TargetFramework></PropertyGroup>";
        sandbox.write("Extras/Extras.csproj", format!("<Project Sdk=\"Microsoft.NET.Sdk\">{target}</Project>"));
        sandbox.write("Extras/Extras.cs", "public class Extras { public static string Word() => \"found\"; }");
        let code = r#"
            #:project Extras
            #:property PublishAot=false
            Console.WriteLine("main");
            try { Use(); } catch (FileNotFoundException e) { Console.WriteLine("no " + e.FileName![..6]); }
            Use();
            static void Use() { Console.WriteLine("entered"); Console.WriteLine(Extras.Word()); }"#;
        sandbox.write("app.cs", code);
        dotnet(&sandbox, &["build", "app.cs", "--configuration", "Release", "--output", "out"]);
        sandbox.run(&["out/app.dll"]).exits(0).prints("main\nentered\nfound\nentered\nfound\n");

        fs::remove_file(sandbox.path("out/Extras.dll")).unwrap();
        for tier in TIERS {
            let run = sandbox.run(&["--tier", tier, "out/app.dll"]).exits(134).prints("main\nno Extras\n");
            run.reports(&["System.IO.FileNotFoundException", "Could not load file or assembly 'Extras,"]);
        }
    }

    #[test]
    fn an_older_target_rolls_forward_and_its_properties_arrive() {
        let sandbox = Sandbox::new();
        let code = r#"
            AppContext.TryGetSwitch("On", out bool on);
            Console.WriteLine(AppContext.GetData("Size") + " " + on);"#;
        fs::copy(build("properties", code), sandbox.path("app.dll")).unwrap();
        let config = r#"{"runtimeOptions": { // from an older SDK
            "framework": {"name": "Microsoft.NETCore.App", "version": "6.0.0"},
            "configProperties": {"Size": 12, "On": true}}}"#;
        sandbox.write("app.runtimeconfig.json", format!("\u{feff}{}", config.replace('\n', "\r\n")));
        sandbox.run(&["app.dll"]).exits(0).prints("12 True\n");
    }

    #[test]
    fn coreclr_its_jit_and_its_host_are_not_needed() {
        let sandbox = Sandbox::with_hello("app.dll");
        fs::create_dir(sandbox.path("a copy")).unwrap();
        for file in fs::read_dir(framework()).unwrap().map(Result::unwrap) {
            if !["libcoreclr.so", "libclrjit.so", "libhostpolicy.so"].iter().any(|name| file.file_name() == *name) {
                fs::copy(file.path(), sandbox.path("a copy").join(file.file_name())).unwrap();
            }
        }
        for tier in TIERS {
            let args = ["--framework", "a copy", "--tier", tier, "app.dll"];
            Run::of(sandbox.isolated_ilrun().args(args)).exits(0).prints("hello\n");
        }
    }

    /// A CoreLib marks its own processor in its header, and that processor's intrinsics call themselves. Swapping the two
    /// namespaces gives the x64 one the marks of an arm64 one.
    #[test]
    fn a_class_library_that_was_built_for_arm64_is_accepted() {
        const ARM64_LINUX: u16 = 0xAA64 ^ 0x7B79;
        const CORELIB: &str = "System.Private.CoreLib.dll";
        let mut corelib = fs::read(framework().join(CORELIB)).unwrap();
        let coff = u32::from_le_bytes(*corelib[0x3C..].first_chunk().unwrap()) as usize + 4;
        corelib[coff..coff + 2].copy_from_slice(&ARM64_LINUX.to_le_bytes());
        let names = [b"\0System.Runtime.Intrinsics.Arm\0", b"\0System.Runtime.Intrinsics.X86\0"];
        let places = names.map(|name| corelib.windows(name.len()).position(|bytes| bytes == name).unwrap());
        for (place, name) in places.into_iter().zip(names.into_iter().rev()) {
            corelib[place..place + name.len()].copy_from_slice(name);
        }
        let sandbox = Sandbox::new();
        sandbox.write(Path::new("arm64").join(CORELIB), corelib);
        for file in fs::read_dir(framework()).unwrap().map(Result::unwrap).filter(|file| file.file_name() != CORELIB) {
            symlink(file.path(), sandbox.path("arm64").join(file.file_name())).unwrap();
        }
        let code = r#"using System.Runtime.Intrinsics.Arm;
            Console.WriteLine($"{Aes.IsSupported} {typeof(Aes).GetProperty("IsSupported")!.GetValue(null)}");
            try { Aes.Encrypt(default, default); } catch (Exception error) { Console.WriteLine(error.GetType().Name); }"#;
        for tier in TIERS {
            Run::of(sandbox.ilrun().args(["--framework", "arm64", "--tier", tier]).arg(build("arm", code)))
                .exits(0)
                .prints("False False\nPlatformNotSupportedException\n");
        }
    }

    #[test]
    fn only_setup_installs_and_then_the_program_runs() {
        let sandbox = Sandbox::with_hello("app.dll");
        // This installer links the real SDK into the prefix, which is its last argument but one.
        symlink(sdk().root(), sandbox.path("real")).unwrap();
        let script = "#!/bin/sh\nPATH=/usr/bin:/bin\nshift $(($# - 2))\necho downloading\n\
                      mkdir -p \"$1/lib\" && ln -s \"$PWD/real\" \"$1/lib/dotnet\"\n";
        fs::set_permissions(sandbox.write("bin/micromamba", script), Permissions::from_mode(0o755)).unwrap();

        Run::of(sandbox.isolated_ilrun().arg("app.dll")).cannot_run(&["--setup"]);
        Run::of(sandbox.isolated_ilrun().args(["--setup", "typo.dll"])).cannot_run(&["no such file"]);
        assert!(!sandbox.path(".cache").exists());

        let first = Run::of(sandbox.isolated_ilrun().args(["--setup", "app.dll"]));
        first.exits(0).prints("hello\n").reports(&["installing the .NET 10 SDK", "downloading"]);
        let again = Run::of(sandbox.isolated_ilrun().args(["--setup", "app.dll"]));
        assert_eq!(again.exits(0).prints("hello\n").stderr, "");
        Run::of(sandbox.isolated_ilrun().arg("--setup")).exits(0).prints("").reports(&[".cache/ilrun/dotnet"]);
    }
}
