//! Preloading.

use std::fs;

use crate::program;
use crate::support::{Run, Sandbox};

#[test]
fn preloading_cannot_be_observed() {
    const EXPECTED: &str = "ready False\nwaking\nload event\nstatic constructor\n<1; 2>\nTrue\n";
    let has_spare_core = std::thread::available_parallelism().unwrap().get() > 1;
    for (options, preloads) in [(&[][..], has_spare_core), (&["--no-preload"], false)] {
        let (sandbox, mut ilrun) = (Sandbox::new(), Vec::from(["--stats-json", "stats.json", "--trace", "trace.json"]));
        ilrun.extend(options);
        Run::of(sandbox.ilrun().args(ilrun).arg(program("watcher"))).exits(0).prints(EXPECTED);
        let [preloaded, used, missed] =
            ["preloaded", "preloads_used", "preloads_missed"].map(|name| sandbox.stat(name));
        assert_eq!((preloaded > 0, used > 0), (preloads, preloads));
        assert!(used <= preloaded && (!preloads || used + missed == sandbox.stat("methods_interpreted")));
        let trace = fs::read_to_string(sandbox.path("trace.json")).unwrap();
        assert_eq!(trace.contains("preload Watcher.Ready()"), preloads);
    }
}

#[test]
fn compiling_ahead_loads_no_assembly() {
    // A trace has the compiler's thread name the callees too.
    for options in [&["--tier", "jit"][..], &["--deterministic", "--trace", "trace.json"]] {
        let sandbox = Sandbox::new();
        Run::of(sandbox.ilrun().args(options).arg(program("cold_callee"))).exits(0).prints("1500000 False\n0 True\n");
    }
}
