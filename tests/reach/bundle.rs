//! `ilrun bundle`.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, File};
use std::path::Path;
use std::process::{Command, Stdio};

use ilrun_sdk::Dialect;

use crate::support::{Run, Sandbox, compile, sdk};
use crate::{in_repository, made, program};

/// Writes the folder `out`.
fn bundle(sandbox: &Sandbox, program: &Path, options: &[&str]) -> Run {
    Run::of(sandbox.ilrun().arg("bundle").arg(program).args(["-o", "out"]).args(options))
}

/// A bundle's executable, where no .NET can be found.
fn launcher(sandbox: &Sandbox, name: impl AsRef<Path>) -> Command {
    let mut command = Command::new(sandbox.path("out").join(name));
    command.env_clear().envs([("LANG", "C.UTF-8"), ("TZ", "UTC"), ("PATH", "/usr/bin:/bin")]);
    command.current_dir(sandbox.path("")).stdin(Stdio::null());
    command
}

fn assemblies(folder: &Path) -> BTreeMap<OsString, Vec<u8>> {
    let files = fs::read_dir(folder).unwrap().map(|file| file.unwrap().path());
    let files = files.filter(|file| file.extension() == Some("dll".as_ref()));
    files.map(|file| (file.file_name().unwrap().to_owned(), fs::read(&file).unwrap())).collect()
}

#[test]
fn hello_is_small_repeatable_and_valid() {
    let (sandbox, hello) = (Sandbox::new(), program("hello"));
    let stderr = bundle(&sandbox, &hello, &[]).exits(0).stderr;
    assert!(stderr.contains("ICU") && !stderr.contains("OpenSSL") && !stderr.contains("warning"), "{stderr}");
    let first = assemblies(&sandbox.path("out"));
    let size: usize = first.values().map(Vec::len).sum();
    assert!(size < 6 << 20, "{size} bytes");

    bundle(&sandbox, &hello, &[]).exits(0);
    assert!(assemblies(&sandbox.path("out")) == first, "the second bundle differs");
    Run::of(&mut launcher(&sandbox, "hello")).exits(0).prints("Hello, world!\n");
    let mut reader = Command::new(sdk().root().join("dotnet"));
    Run::of(reader.arg(program("reader")).arg(sandbox.path("out"))).exits(0).prints(&format!("{}\n", first.len()));
}

#[test]
fn annotated_reflection_needs_no_descriptor() {
    let (sandbox, annotated) = (Sandbox::new(), program("annotated"));
    let stderr = bundle(&sandbox, &annotated, &[]).exits(0).stderr;
    assert!(!stderr.contains("warning"), "{stderr}");
    let expected = Run::of(Command::new(sdk().root().join("dotnet")).arg(&annotated)).exits(0).stdout;
    Run::of(&mut launcher(&sandbox, "annotated")).exits(0).prints(&expected);
}

#[test]
fn a_removed_method_says_how_to_preserve_it() {
    let (sandbox, plugin) = (Sandbox::new(), program("plugin"));
    let stderr = bundle(&sandbox, &plugin, &[]).exits(0).stderr;
    assert!(stderr.contains("warning: Host.Main: gives System.Type.GetType a name that is not constant"), "{stderr}");
    assert!(stderr.contains("gives System.Type.GetType a name that no type has exactly"), "{stderr}");
    let stdout = Run::of(launcher(&sandbox, "plugin").arg("Chosen")).exits(0).stdout;
    assert!(stdout.contains("Chosen.Run()") && stdout.contains("--preserve"), "{stdout}");

    let advice = &stdout[stdout.find("<linker>").unwrap()..];
    fs::write(sandbox.path("keep.xml"), format!("\u{feff}<?xml version=\"1.0\"?>\r\n{advice}")).unwrap();
    bundle(&sandbox, &plugin, &["--preserve", "keep.xml"]).exits(0);
    Run::of(launcher(&sandbox, "plugin").args(["Chosen", "--", "--help"])).exits(0).prints("Chosen|--|--help\nran\n");
    Run::of(launcher(&sandbox, "plugin").args(["--", "--version"])).exits(0).prints("--|--version\n\n");
}

#[test]
fn substitutions_are_written_and_their_dead_code_is_cut() {
    let sandbox = Sandbox::new();
    fs::write(sandbox.path("made.dll"), made::assembly()).unwrap();
    fs::write(sandbox.path("made.runtimeconfig.json"), made::PLAIN_CONFIG).unwrap();
    bundle(&sandbox, Path::new("made.dll"), &[]).exits(0);
    Run::of(&mut launcher(&sandbox, "made")).exits(5);
}

#[test]
fn nothing_of_the_users_is_overwritten_and_a_failure_leaves_nothing() {
    let (sandbox, hello) = (Sandbox::new(), program("hello"));
    fs::create_dir(sandbox.path("out")).unwrap();
    fs::write(sandbox.path("out/notes"), "mine").unwrap();
    assert!(bundle(&sandbox, &hello, &[]).exits(125).stderr.contains("is not a bundle"));
    fs::write(sandbox.path("out/ilrun-bundle.json"), r#"{"format": 1, "files": []}"#).unwrap();
    assert!(bundle(&sandbox, &hello, &[]).exits(125).stderr.contains("notes is not part of this bundle"));
    assert_eq!(fs::read_to_string(sandbox.path("out/notes")).unwrap(), "mine");

    fs::remove_dir_all(sandbox.path("out")).unwrap();
    bundle(&sandbox, &hello, &["--keep", "Absent"]).exits(125);
    assert_eq!(fs::read_dir(sandbox.path("")).unwrap().count(), 0);
}

#[test]
fn a_library_bundle_runs_a_script_that_came_later() {
    let sandbox = Sandbox::new();
    bundle(&sandbox, Path::new("System.Console"), &["--library"]).exits(0);
    assert!(!sandbox.path("out/System.Linq.dll").exists());
    Run::of(sandbox.ilrun().args(["--framework", "out"]).arg(program("hello"))).exits(0).prints("Hello, world!\n");
}

#[test]
#[ignore = "slow"]
fn every_program_passes_as_a_bundle() {
    let entries = |folder: &Path| fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let failed: Vec<_> = (entries(&in_repository("tests/programs")).filter(|path| path.is_dir()))
        .flat_map(|path| entries(&path))
        .filter(|file| file.extension() == Some("cs".as_ref()))
        .filter(|source| std::panic::catch_unwind(|| check_as_a_bundle(source)).is_err())
        .collect();
    assert!(failed.is_empty(), "{failed:#?}");
}

/// A program that gets a warning may keep itself whole, and whatever its `// keep:` comment names.
fn check_as_a_bundle(source: &Path) {
    let (sandbox, assembly, text) =
        (Sandbox::new(), compile(source, Dialect::Plain), fs::read_to_string(source).unwrap());
    let header = |prefix| text.lines().find_map(|line| line.strip_prefix(prefix)).unwrap_or_default();
    let name = assembly.file_stem().unwrap().to_str().unwrap();
    if bundle(&sandbox, &assembly, &[]).exits(0).stderr.contains("warning") {
        let kept = header("// keep: ").split_whitespace().chain([name]);
        let list: String = kept.map(|name| format!("<assembly fullname=\"{name}\"/>")).collect();
        fs::write(sandbox.path("keep.xml"), format!("<linker>{list}</linker>")).unwrap();
        bundle(&sandbox, &assembly, &["--preserve", "keep.xml"]).exits(0);
    }
    sandbox.build_c_half(source);
    let mut command = launcher(&sandbox, name);
    if let Ok(input) = File::open(source.with_extension("stdin")) {
        command.stdin(input);
    }
    let run = Run::of(command.args(header("// args: ").split_whitespace()));
    run.exits(header("// exit: ").trim().parse().unwrap_or(0))
        .prints(&fs::read_to_string(source.with_extension("expected")).unwrap());
}
