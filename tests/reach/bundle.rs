//! `ilrun bundle`.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, File};
use std::path::Path;
use std::process::Command;

use ilrun::{Engine, ErrorKind, Instance, Options};
use ilrun_sdk::Dialect;

use crate::support::program::Program;
use crate::support::{Run, Sandbox, compile, sdk};
use crate::{bundle, framework_of, in_repository, launcher, made, program};

fn is_proven(stderr: &str) -> bool {
    !stderr.contains("warning") && !stderr.contains("nothing is trimmed")
}

/// Bundles a file of `programs`, which must print what it does on dotnet. Gives what `bundle` said.
fn behaves_as_on_dotnet(name: &str, options: &[&str]) -> String {
    let (sandbox, assembly) = (Sandbox::new(), program(name));
    let stderr = bundle(&sandbox, &assembly, options).exits(0).stderr;
    let expected = Run::of(Command::new(sdk().root().join("dotnet")).arg(&assembly)).exits(0).stdout;
    Run::of(&mut launcher(&sandbox, name)).exits(0).prints(&expected);
    stderr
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
    assert!(stderr.contains("ICU") && !stderr.contains("OpenSSL") && is_proven(&stderr), "{stderr}");
    let first = assemblies(&framework_of(&sandbox));
    let size: usize =
        first.values().map(Vec::len).sum::<usize>() + fs::read(sandbox.path("out/hello.dll")).unwrap().len();
    assert!(size < 6 << 20, "{size} bytes");

    bundle(&sandbox, &hello, &[]).exits(0);
    assert!(assemblies(&framework_of(&sandbox)) == first, "the second bundle differs");
    Run::of(&mut launcher(&sandbox, "hello")).exits(0).prints("Hello, world!\n");
    let mut reader = Command::new(sdk().root().join("dotnet"));
    Run::of(reader.arg(program("reader")).arg(framework_of(&sandbox))).exits(0).prints(&format!("{}\n", first.len()));
}

#[test]
fn annotated_reflection_needs_no_descriptor() {
    let stderr = behaves_as_on_dotnet("annotated", &["--trim"]);
    assert!(is_proven(&stderr), "{stderr}");
}

#[test]
fn reflection_that_cannot_be_followed_keeps_everything() {
    let stderr = behaves_as_on_dotnet("reflective", &[]);
    assert!(stderr.contains("nothing is trimmed") && !stderr.contains("warning"), "{stderr}");
}

#[test]
fn event_sources_work_in_a_trimmed_framework() {
    let stderr = behaves_as_on_dotnet("listener", &[]);
    assert!(is_proven(&stderr), "{stderr}");
}

#[test]
fn a_removed_method_ends_the_process_and_says_how_to_preserve_it() {
    let (sandbox, plugin) = (Sandbox::new(), program("plugin"));
    let stderr = bundle(&sandbox, &plugin, &["--trim"]).exits(0).stderr;
    assert!(stderr.contains("warning: Host.Main: gives System.Type.GetType a name that is not constant"), "{stderr}");
    assert!(stderr.contains("gives System.Type.GetType a name that no type has exactly"), "{stderr}");
    let Run { stdout, stderr, .. } = Run::of(launcher(&sandbox, "plugin").arg("Chosen")).exits(134);
    assert!(
        stdout == "Chosen\n" && stderr.contains("Chosen.Run()") && stderr.contains("--preserve"),
        "{stdout}{stderr}"
    );

    let advice = stderr[stderr.find("<linker>").unwrap()..].lines().next().unwrap();
    fs::write(sandbox.path("keep.xml"), format!("\u{feff}<?xml version=\"1.0\"?>\r\n{advice}")).unwrap();
    bundle(&sandbox, &plugin, &["--trim", "--preserve", "keep.xml"]).exits(0);
    Run::of(launcher(&sandbox, "plugin").args(["Chosen", "--", "--help"])).exits(0).prints("Chosen|--|--help\nran\n");
    Run::of(launcher(&sandbox, "plugin").args(["--", "--version"])).exits(0).prints("--|--version\n\n");
}

#[test]
fn substitutions_apply_only_when_asked_for() {
    let sandbox = Sandbox::new();
    fs::write(sandbox.path("made.dll"), made::assembly()).unwrap();
    fs::write(sandbox.path("made.runtimeconfig.json"), made::PLAIN_CONFIG).unwrap();
    bundle(&sandbox, Path::new("made.dll"), &["--trim"]).exits(0);
    Run::of(&mut launcher(&sandbox, "made")).exits(5);
    bundle(&sandbox, Path::new("made.dll"), &[]).exits(0);
    assert!(Run::of(&mut launcher(&sandbox, "made")).exits(134).stderr.contains("FileNotFoundException"));
}

#[test]
fn a_library_bundle_runs_a_script_that_came_later() {
    let sandbox = Sandbox::new();
    bundle(&sandbox, Path::new("System.Console"), &["--library"]).exits(0);
    assert!(!sandbox.path("out/System.Linq.dll").exists());
    Run::of(sandbox.ilrun().args(["--framework", "out"]).arg(program("hello"))).exits(0).prints("Hello, world!\n");

    let instance = Instance::new(&Engine::with_framework(sandbox.path("out")), Options::new()).unwrap();
    let fault = instance.load(program("removed")).unwrap().run_main(&[]).unwrap_err();
    assert!(fault.kind() == ErrorKind::FailFast && fault.to_string().contains("ISOWeek.GetWeeksInYear"), "{fault}");
}

#[test]
#[ignore = "slow"]
fn every_program_passes_as_a_bundle() {
    let entries = |folder: &Path| fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let sources: Vec<_> = (entries(&in_repository("tests/programs")).filter(|path| path.is_dir()))
        .flat_map(|path| entries(&path))
        .filter(|file| file.extension() == Some("cs".as_ref()))
        // That one needs its process to be a host, and a bundle's is the program.
        .filter(|file| !file.ends_with("process/relaunch_with_exec.cs"))
        .collect();
    let next = std::sync::Mutex::new(sources.iter());
    let work = || {
        let taken = std::iter::from_fn(|| next.lock().unwrap().next());
        taken.filter(|source| std::panic::catch_unwind(|| check_as_a_bundle(source)).is_err()).collect::<Vec<_>>()
    };
    let failed =
        std::thread::scope(|scope| [(); 2].map(|()| scope.spawn(work)).map(|half| half.join().unwrap()).concat());
    assert!(failed.is_empty(), "{failed:#?}");
}

fn check_as_a_bundle(source: &Path) {
    let (sandbox, assembly) = (Sandbox::new(), compile(source, Dialect::Plain));
    let Program { args, status, stdout, .. } = Program::of_test(source.to_owned());
    let name = assembly.file_stem().unwrap().to_str().unwrap();
    bundle(&sandbox, &assembly, &[]).exits(0);
    sandbox.build_c_half(source);
    let mut command = launcher(&sandbox, name);
    if let Ok(input) = File::open(source.with_extension("stdin")) {
        command.stdin(input);
    }
    Run::of(command.args(args.split_whitespace())).exits(status).prints(&stdout);
}

#[test]
fn a_class_loads_without_an_assembly_that_only_its_unused_members_mention() {
    let sandbox = Sandbox::new();
    bundle(&sandbox, &program("unused_constraint"), &[]).exits(0);
    assert!(!framework_of(&sandbox).join("System.Net.Http.dll").exists());
    Run::of(&mut launcher(&sandbox, "unused_constraint")).exits(0).prints("Program\n");
}
