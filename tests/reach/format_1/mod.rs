//! Bundles of format 1 still run on today's runtime, and can be bundled over.
//!
//! They hold Microsoft's assemblies, so the tests write one afresh, from the roots and the settings of that time.

use std::fs;
use std::path::Path;
use std::thread::sleep;
use std::time::Duration;

use ilrun_reach::{Files, Marker, Trust};
use serde_json::json;

use crate::marker::search;
use crate::support::{Run, Sandbox};
use crate::{bundle, in_repository, launcher, program};

const EVENT_SOURCES: &str = "System.Diagnostics.Tracing.EventSource.IsSupported";

/// Writes the folder `out`, with today's ilrun as its executable.
fn write(sandbox: &Sandbox, program: &Path, database: &str) {
    let (files, framework) = (Files::default(), search().framework);
    let trust = Trust::Authors(vec![(EVENT_SOURCES.to_owned(), "false".to_owned())]);
    let mut marker = Marker::new(&files, search(), trust).unwrap();
    marker.start_at_entry_point(program).unwrap();
    marker.preserve(&in_repository("tests/reach/format_1/roots.xml")).unwrap();
    marker.finish().unwrap();

    let (out, name, report) = (sandbox.path("out"), program.file_stem().unwrap().display(), marker.report().unwrap());
    fs::create_dir(&out).unwrap();
    for assembly in report.assemblies {
        fs::write(out.join(format!("{}.dll", assembly.name)), marker.trimmed(assembly.id).unwrap()).unwrap();
    }
    for library in report.imports.iter().map(|import| format!("{}.so", import.name)) {
        if library.starts_with("libSystem.") {
            fs::copy(framework.join(&library), out.join(&library)).unwrap();
        }
    }
    fs::copy(sandbox.ilrun().get_program(), out.join(name.to_string())).unwrap();
    let config = json!({"runtimeOptions": {"configProperties": {EVENT_SOURCES: "false", "Database": database}}});
    fs::write(out.join(format!("{name}.runtimeconfig.json")), config.to_string()).unwrap();
    let listed =
        Vec::from_iter(fs::read_dir(&out).unwrap().map(|file| file.unwrap().file_name().into_string().unwrap()));
    let manifest = json!({"format": 1, "ilrun": "0.1.0", "program": format!("{name}.dll"), "files": listed});
    fs::write(out.join("ilrun-bundle.json"), manifest.to_string()).unwrap();
    // So that an edit has a later time than the manifest, on a clock that moves in steps.
    sleep(Duration::from_millis(20));
}

#[test]
fn it_runs() {
    let sandbox = Sandbox::new();
    write(&sandbox, &program("tour"), "");
    Run::of(&mut launcher(&sandbox, "tour")).exits(42);
}

#[test]
fn bundling_over_it_loses_nothing() {
    let sandbox = Sandbox::new();
    let app = crate::folder::application(&sandbox, "scratch");
    write(&sandbox, &app, "scratch");
    bundle(&sandbox, &app, &[]).exits(0);
    assert!(!sandbox.path("out/System.Console.dll").exists());
    assert!(!fs::read_to_string(sandbox.path("out/reads.runtimeconfig.json")).unwrap().contains(EVENT_SOURCES));

    // In a copy of a bundle, only the contents tell of an edit.
    fs::remove_dir_all(sandbox.path("out")).unwrap();
    write(&sandbox, &app, "production");
    assert!(bundle(&sandbox, &app, &[]).exits(125).stderr.contains("  reads.runtimeconfig.json\n"));

    let config = sandbox.path("out/reads.runtimeconfig.json");
    fs::write(&config, fs::read_to_string(&config).unwrap().replace("production", "edited")).unwrap();
    fs::write(sandbox.path("out/added"), "mine").unwrap();
    fs::write(sandbox.path("out/reads.dll"), "patched").unwrap();
    assert!(bundle(&sandbox, &app, &[]).exits(125).stderr.contains(":\n  reads.dll\nNothing"));
    fs::remove_file(sandbox.path("out/reads.dll")).unwrap();
    bundle(&sandbox, &app, &[]).exits(0);
    Run::of(launcher(&sandbox, "reads").arg("added")).exits(0).prints("mine\nedited\n");
}
