//! Compiling C# files with the real SDK, which is installed if need be. `dotnet` runs the results.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, SystemTime};

use ilrun_sdk::{Compiled, Dialect, Error, Locator, RuntimeConfig, Sdk, is_source};
use tempfile::TempDir;

/// A folder of sources, with a cache of its own and no package source.
struct Workbench {
    dir: TempDir,
    sdk: Sdk,
}

impl Workbench {
    fn new() -> Self {
        let sdk = Locator::from_env().set_up().unwrap_or_else(|error| panic!("{error}"));
        let bench = Self { dir: TempDir::new().unwrap(), sdk };
        bench.write("nuget.config", "<configuration><packageSources><clear/></packageSources></configuration>");
        bench
    }

    fn write(&self, name: impl AsRef<Path>, text: &str) -> PathBuf {
        let file = self.dir.path().join(name);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(&file, text).unwrap();
        file
    }

    fn compile(&self, source: &Path, dialect: Dialect) -> Result<Compiled, Error> {
        self.sdk.compile(source, dialect, &self.dir.path().join("the cache"))
    }

    fn output_of(&self, source: &Path, dialect: Dialect) -> String {
        let output = self.sdk.dotnet().arg(self.compile(source, dialect).unwrap().assembly).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    fn errors_of(&self, source: &Path, dialect: Dialect) -> String {
        match self.compile(source, dialect) {
            Err(Error::Compile { diagnostics, .. }) => diagnostics,
            other => panic!("expected compile errors, got {other:?}"),
        }
    }
}

#[test]
fn a_script_has_a_shebang_implicit_usings_generators_and_its_own_path() {
    let bench = Workbench::new();
    let source = bench.write(
        "a, b=c; d/tool",
        r#"#!/usr/bin/env ilrun
        using System.Text.RegularExpressions;
        #if NET10_0_OR_GREATER && DEBUG
        Console.WriteLine(Patterns.Digits().Matches("1 a 22").Sum(match => match.Length));
        #endif
        Console.WriteLine(Here());
        Console.WriteLine(AppContext.GetData("EntryPointFilePath"));
        static string Here([System.Runtime.CompilerServices.CallerFilePath] string path = "") => path;
        static partial class Patterns { [GeneratedRegex(@"\d+")] public static partial Regex Digits(); }
        "#,
    );
    assert!(is_source(&source));
    assert_eq!(bench.output_of(&source, Dialect::Script), format!("3\n{0}\n{0}\n", source.display()));
}

#[test]
fn the_compiler_runs_once_for_each_content() {
    let bench = Workbench::new();
    let source = bench.write("app.cs", "string text = null; Console.Write(1);");
    let builds = thread::scope(|scope| {
        [(); 4].map(|()| scope.spawn(|| bench.compile(&source, Dialect::Script).unwrap())).map(|t| t.join().unwrap())
    });
    assert_eq!(builds.iter().filter(|build| build.warnings.contains("warning CS8600")).count(), 1);
    assert!(builds.iter().all(|build| build.assembly == builds[0].assembly));

    bench.write("app.cs", "Console.Write(2);");
    assert_eq!(bench.output_of(&source, Dialect::Script), "2");
    assert!(builds[0].assembly.is_file(), "a program that is in use stays in place");
}

fn files_under(dir: &Path) -> Vec<PathBuf> {
    let paths = walkdir::WalkDir::new(dir).into_iter().map(|entry| entry.unwrap().into_path());
    paths.filter(|path| path.is_file()).collect()
}

#[test]
fn an_edit_spares_the_running_build_and_pruning_spares_saved_files() {
    let bench = Workbench::new();
    let cache = bench.write("the cache/from an older release", "").with_file_name("");
    fs::set_permissions(&cache, fs::Permissions::from_mode(0o755)).unwrap();
    let start = |text| bench.compile(&bench.write("app.cs", text), Dialect::Script).unwrap().install().unwrap();
    let first = start("return 1;");
    let (base, code) = (first.base_directory(), fs::read(&first.assembly).unwrap());
    assert_eq!(first.assembly, base.join("app.dll"));
    assert_eq!(fs::metadata(&cache).unwrap().permissions().mode() & 0o777, 0o700);
    let saved = bench.write(base.join("notes.txt"), "kept");

    let second = start("return 2;");
    assert_eq!(second.base_directory(), base);
    assert_eq!(fs::read(&first.assembly).unwrap(), code);
    assert_ne!(fs::read(&second.assembly).unwrap(), code);
    drop((first, second));

    start("return 3;");
    let copies = || files_under(&cache).iter().filter(|file| file.ends_with("app.dll")).count();
    assert_eq!(copies(), 2, "the last build, and its copy in the base directory");

    let long_ago = SystemTime::now() - Duration::from_hours(31 * 24);
    fs::File::open(base.parent().unwrap()).unwrap().set_modified(long_ago).unwrap();
    bench.compile(&bench.write("other.cs", "return 0;"), Dialect::Script).unwrap();
    assert_eq!((copies(), files_under(&base)), (0, vec![saved]));
}

#[test]
fn a_release_build_has_no_debug_code_and_no_path() {
    let bench = Workbench::new();
    let program =
        "#if RELEASE && !DEBUG\nConsole.Write(new System.Diagnostics.StackFrame(0, true).GetFileName());\n#endif\n;";
    for directive in ["", "#:property Nullable=disable\n"] {
        let source = bench.write("author, a=b/app.cs", &format!("{directive}{program}"));
        assert_eq!(bench.output_of(&source, Dialect::Release), "./app.cs");
        let private = bench.dir.path().file_name().unwrap().to_str().unwrap();
        for file in files_under(bench.compile(&source, Dialect::Release).unwrap().assembly.parent().unwrap()) {
            let text = String::from_utf8_lossy(&fs::read(&file).unwrap()).into_owned();
            assert!(!text.contains(private) && !text.contains("author,"), "{file:?} {directive}");
        }
    }
}

#[test]
fn build_files_apply_and_what_they_add_is_watched() {
    let bench = Workbench::new();
    let items = r#"<Compile Include="../lib/**/*.cs"/><EmbeddedResource Include="rate.txt" LogicalName="rate"/>"#;
    bench.write("Directory.Build.targets", &format!("<Project><ItemGroup>{items}</ItemGroup></Project>"));
    let rate = bench.write("app/rate.txt", "19");
    let source = bench.write(
        "app/app.cs",
        r#"string warned = null;
        Console.Write(new StreamReader(typeof(Program).Assembly.GetManifestResourceStream("rate")!).ReadToEnd());
        Console.Write(Type.GetType("Added") + warned);"#,
    );
    assert_eq!(bench.output_of(&source, Dialect::Script), "19");
    assert_eq!(bench.compile(&source, Dialect::Script).unwrap().warnings, "", "it is not built again");

    bench.write("lib/deep/Added.cs", "class Added;");
    fs::write(&rate, "21").unwrap();
    fs::File::open(rate).unwrap().set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(1)).unwrap();
    assert_eq!(bench.output_of(&source, Dialect::Script), "21Added");
}

#[test]
fn dialects_differ_and_errors_name_the_original_file() {
    let bench = Workbench::new();
    let source = bench.write("app.cs", "int n = 7;\nunsafe { System.Console.Write(*&n); }");
    assert_eq!(bench.output_of(&source, Dialect::Plain), "7");
    let errors = bench.errors_of(&source, Dialect::Script);
    assert!(errors.starts_with(&format!("{}(2,1): error CS0227", source.display())), "{errors}");
}

#[test]
fn any_file_name_will_do() {
    let bench = Workbench::new();
    let source = bench.write(OsStr::from_bytes(b"caf\xe9 \"x\"/-@v1.2,*\xff.cs"), "Console.Write(5);");
    assert_eq!(bench.output_of(&source, Dialect::Script), "5");
    fs::write(&source, "#:property A=B\nreturn 0;").unwrap();
    assert!(matches!(bench.compile(&source, Dialect::Script), Err(Error::PathNotUnicode(_))));
}

#[test]
fn directives_build_without_a_package_source() {
    let bench = Workbench::new();
    let directives = "#:property AllowUnsafeBlocks=true\n#:property AssemblyName=other\n\
                      #:property InvariantGlobalization=true\n";
    let source =
        bench.write("app.cs", &format!("{directives}string s = null; unsafe {{ Console.Write(sizeof(int*)); }}"));
    let first = bench.compile(&source, Dialect::Script).unwrap();
    assert!(first.assembly.ends_with("other.dll") && first.warnings.contains("warning CS8600"), "{first:?}");
    assert_eq!(bench.compile(&source, Dialect::Script).unwrap().warnings, "");
    assert_eq!(bench.output_of(&source, Dialect::Script), "8");
    let properties = RuntimeConfig::of(&first.assembly).unwrap().properties;
    assert!(properties.contains(&("System.Globalization.Invariant".into(), "true".into())), "{properties:?}");

    bench.write("app.cs", &format!("{directives}Missing();"));
    let errors = bench.errors_of(&source, Dialect::Script);
    assert_eq!(errors.matches("app.cs(4,1): error CS0103").count(), 1, "{errors}");
}

#[test]
fn a_change_in_a_referenced_project_is_seen() {
    let bench = Workbench::new();
    let target = "<PropertyGroup><TargetFramework>net10.0</TargetFramework></PropertyGroup>";
    bench.write("lib/lib.csproj", &format!("<Project Sdk=\"Microsoft.NET.Sdk\">{target}</Project>"));
    let source = bench.write("app.cs", "#:project lib\nConsole.Write(Lib.Answer);");
    for answer in ["1", "2"] {
        bench.write("lib/Lib.cs", &format!("public class Lib {{ public static int Answer => {answer}; }}"));
        assert_eq!(bench.output_of(&source, Dialect::Script), answer);
    }
}
