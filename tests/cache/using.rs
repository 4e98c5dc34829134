//! When the cache is used, and by whom.

use std::fs;
use std::process::Command;

use crate::support::{Run, Sandbox};
use crate::{EAGER, expected, in_mode, state, traced};

const STATS: &str = "--stats-json=stats.json";

#[test]
fn a_second_run_recalls_by_default_and_loads_the_same_assemblies_in_the_same_order() {
    // Which thread prepares a method differs from one first run to the next.
    for _ in 0..8 {
        let sandbox = Sandbox::new();
        let cold = sandbox.run_state(&[STATS]);
        assert!(sandbox.stat("cache_bytes") == 0 && sandbox.stat("cache_bytes_written") > 0);
        let methods = sandbox.stat("methods_interpreted");
        for _ in 0..2 {
            assert_eq!(sandbox.run_state(&[STATS]).stderr, cold.stderr);
            assert!(sandbox.stat("cache_methods_used") > methods * 3 / 4);
        }
        assert!(sandbox.stat("cache_bytecode_used") > methods * 3 / 4);
    }
}

#[test]
fn stored_code_replaces_compiling_and_a_run_with_nothing_new_writes_nothing() {
    let sandbox = Sandbox::new();
    let cold = sandbox.run_state(&EAGER);
    let compiled = sandbox.stat("methods_compiled");
    assert_eq!(sandbox.run_state(&traced()).stderr, cold.stderr);
    assert!(sandbox.stat("cache_code_used") > compiled * 3 / 4);
    assert!(sandbox.cache_events().contains("recall Program.Truth("));

    // A number that may be a secret is folded in every run, and that alone is no reason to write.
    let is_settled = |_| sandbox.run_state(&EAGER).status.success() && sandbox.stat("cache_bytes_written") == 0;
    assert!((0..6).any(is_settled));
}

#[test]
fn what_was_only_warm_is_compiled_in_the_next_run() {
    let sandbox = Sandbox::new();
    let app = "class App { static int Step(int n) { for (int k = 0; k < 4; k++) n += n >> k; return n; }
        static void Main() { for (int i = 0; i < 900; i++) Step(i); } }";
    sandbox.build("app.dll", app, &["-optimize+"]);
    let events = [(); 3].map(|()| {
        Run::of(sandbox.ilrun().args(["--deterministic", "--cache", "--trace=trace.json", "app.dll"])).exits(0);
        let trace = fs::read_to_string(sandbox.path("trace.json")).unwrap();
        ["compile App.Step(", "recall App.Step("].map(|event| trace.contains(event))
    });
    assert_eq!(events, [[false, false], [true, false], [false, true]]);
}

#[test]
fn icu_waits_for_its_first_call_where_earlier_runs_made_none() {
    let sandbox = Sandbox::new();
    let app = r#"System.Console.WriteLine(System.IO.File.ReadAllText("/proc/self/maps").Contains("libicuuc"));
        if (args.Length > 0) System.Console.WriteLine(1.5.ToString(new System.Globalization.CultureInfo("de-DE")));"#;
    sandbox.build("app.dll", app, &[]);
    let run = |args: &[&str]| Run::of(sandbox.ilrun().env("LANG", "C").env_remove("LC_ALL").args(args));
    run(&["app.dll"]).exits(0).prints("True\n");
    run(&["app.dll"]).exits(0).prints("False\n");

    sandbox.write("without_icu.c", include_str!("../applications/without_icu.c"));
    Run::of(Command::new("cc").current_dir(sandbox.path("")).args(["-shared", "-fPIC", "without_icu.c"])).exits(0);
    let copy = Sandbox::new();
    Run::of(Command::new("cp").arg("-a").arg(sandbox.cache()).arg(copy.path("code"))).exits(0);
    let mut without = sandbox.ilrun();
    without.env("LANG", "C").env("LD_PRELOAD", sandbox.path("a.out")).env("ILRUN_CACHE_DIR", copy.path("code"));
    let failure = Run::of(without.args(["app.dll", "format"])).exits(134).prints("False\n").stderr;
    assert!(failure.contains("ICU") && failure.contains("System.Globalization.Invariant"), "{failure}");

    run(&["app.dll", "format"]).exits(0).prints("False\n1,5\n");
    run(&["app.dll"]).exits(0).prints("True\n");
}

#[test]
fn it_can_be_switched_off_and_some_options_start_cold() {
    let sandbox = Sandbox::new();
    let is_untouched = || sandbox.stat("cache_bytes") + sandbox.stat("cache_bytes_written") == 0;
    for is_filled in [false, true] {
        for option in ["--no-cache", "--deterministic", "--interpret=Program.Truth"] {
            sandbox.run_state(&[STATS, option]);
            assert!(is_untouched(), "{option}");
        }
        Run::of(sandbox.state(&[STATS], "").env("ILRUN_NO_CACHE", "1")).exits(0);
        assert!(is_untouched() && sandbox.cache().exists() == is_filled);
        sandbox.run_state(&[STATS]);
    }
}

#[test]
fn a_new_program_starts_from_what_another_made_of_the_class_library() {
    let sandbox = Sandbox::new();
    sandbox.run_state(&EAGER);
    sandbox.build("app.dll", r#"for (int i = 0; i < 3; i++) System.Console.WriteLine("line " + (long)i);"#, &[]);
    let sizes = [(); 2].map(|()| {
        Run::of(sandbox.ilrun().args(EAGER).arg("app.dll")).exits(0).prints("line 0\nline 1\nline 2\n");
        assert!(sandbox.stat("cache_methods_used") > 100 && sandbox.stat("cache_code_used") > 0);
        sandbox.stat("cache_bytes")
    });
    assert!(sizes[1] < sizes[0], "its own archive has only what it needs: {sizes:?}");
}

#[test]
#[ignore = "slow"]
fn a_trained_bundle_is_warm_at_its_first_start_wherever_it_is_copied() {
    let sandbox = Sandbox::new();
    let bundle = |options: &[&str]| {
        Run::of(in_mode(sandbox.ilrun().arg("bundle").arg(state()).args(["-o", "out"]).args(options), "")).exits(0)
    };
    bundle(&["--train", "--", "unused"]);
    assert!(sandbox.cache_files().is_empty());
    Run::of(Command::new("cp").args(["-r", "out", "copy"]).current_dir(sandbox.path(""))).exits(0);

    // A launcher takes no options, so it runs under a name that is not a bundle's.
    let manifest: serde_json::Value =
        serde_json::from_slice(&fs::read(sandbox.path("copy/ilrun-bundle.json")).unwrap()).unwrap();
    let [framework, program] =
        ["framework", "program"].map(|name| sandbox.path("copy").join(manifest[name].as_str().unwrap()));
    let mut ilrun = sandbox.ilrun();
    Run::of(in_mode(ilrun.arg(STATS).arg("--framework").arg(framework).arg(program), "type"))
        .exits(0)
        .prints(&expected("type"));
    assert!(sandbox.stat("cache_methods_used") > 300 && sandbox.stat("cache_code_used") > 0);

    bundle(&[]);
    assert!(!sandbox.path("out/ilrun-bundle.cache").exists(), "an archive outlasted its bundle");
}
