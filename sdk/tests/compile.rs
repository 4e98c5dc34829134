//! Compiling C# files with the real SDK, which is installed if need be. `dotnet` runs the results.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::thread;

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
    assert!(builds[0].assembly.is_file(), "a program that may be running stays in place");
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
