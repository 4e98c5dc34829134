//! `ilrun verify` on sound assemblies, and how it is used.

use std::fs;
use std::path::{Path, PathBuf};

use ilrun_sdk::Locator;

use crate::support::{Run, Sandbox, sdk};
use crate::{assert_has, run, sample};

fn framework() -> PathBuf {
    Locator { dotnet_root: Some(sdk().root().into()), ..Locator::default() }.framework().unwrap().dir().into()
}

fn assemblies_in(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let files = fs::read_dir(folder).unwrap().map(|file| file.unwrap().path());
    files.filter(|path| path.extension() == Some("dll".as_ref()))
}

/// The number that starts the only line.
#[track_caller]
fn passes(options: &[&str], files: impl IntoIterator<Item = PathBuf>) -> usize {
    let report = Run::of(Sandbox::new().ilrun().arg("verify").args(options).args(files)).exits(0).stdout;
    assert!(report.lines().count() == 1 && report.ends_with(" 0 faults\n"), "{report}");
    report.split(' ').next().unwrap().parse().unwrap()
}

#[test]
fn the_framework_passes() {
    assert!(passes(&[], assemblies_in(&framework())) > 100_000);
}

#[test]
#[ignore = "slow"]
fn the_compilers_pass() {
    let folder = sdk().root().join("sdk").join(sdk().version().to_string());
    assert!(
        passes(&[], ["Roslyn/bincore", "FSharp"].iter().flat_map(|name| assemblies_in(&folder.join(name)))) > 150_000
    );
}

#[test]
fn methods_compile_for_this_machine_and_for_each_target() {
    let count = passes(&["--compile"], [sample()]);
    assert!((5..passes(&[], [sample()])).contains(&count), "all but the generic ones should compile, not {count}");
    for target in ["x86_64-unknown-linux-gnu", "aarch64-unknown-linux-gnu"] {
        assert_eq!(passes(&["--compile", "--target", target], [sample()]), count);
    }
}

#[test]
#[ignore = "slow"]
fn some_libraries_compile_for_aarch64() {
    let libraries = ["System.Runtime.Numerics.dll", "System.Text.Json.dll"].map(|name| framework().join(name));
    assert!(passes(&["--compile", "--target", "aarch64-unknown-linux-gnu"], libraries) > 2000);
}

#[test]
fn a_file_that_is_no_assembly_is_a_fault_and_misuse_gives_125() {
    let sandbox = Sandbox::new();
    fs::write(sandbox.path("notes.dll"), "notes").unwrap();
    fs::copy(sample(), sandbox.path("sample.dll")).unwrap();
    let report = run(&sandbox, &["verify", "notes.dll", "sample.dll"]).exits(1).stdout;
    assert!(report.starts_with("notes.dll: ") && report.ends_with(" methods checked, 1 fault\n"), "{report}");
    assert_has(&report, "not a PE file");
    for (args, part) in [
        (&["verify"][..], "FILE"),
        (&["verify", "absent.dll"], "absent.dll: No such file"),
        (&["verify", "."], "not a regular file"),
        (&["verify", "--compile", "--target", "vax", "sample.dll"], "aarch64-unknown-linux-gnu"),
        (&["verify", "--target", "x86_64-unknown-linux-gnu", "sample.dll"], "--compile"),
    ] {
        assert_has(&run(&sandbox, args).exits(125).prints("").stderr, part);
    }
}
