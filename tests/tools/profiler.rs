//! `--perf-map`, and the code memory that it and `--debug` use.

use std::fs;
use std::process::Command;

use crate::{Run, Sandbox, has};

/// Reads and removes the map of the process whose number a run of `shapes.dll maps` or `spin` printed.
fn take_map(run: &Run) -> String {
    let path = format!("/tmp/perf-{}.map", run.stdout.lines().nth(1).unwrap());
    let map = fs::read_to_string(&path).unwrap();
    fs::remove_file(path).unwrap();
    map
}

#[test]
fn named_code_is_private_and_no_memory_is_writable_and_executable() {
    let run = Sandbox::with_shapes().run("--perf-map --deterministic shapes.dll maps").exits(0);
    let map = take_map(&run);
    let hex = |digits| usize::from_str_radix(digits, 16).unwrap();
    let line = map.lines().find(|line| line.ends_with(" Shapes.Total()")).unwrap();
    let entry = hex(line.split(' ').next().unwrap());

    let mappings = run.stdout.lines().skip(2).map(|line| {
        let (range, rest) = line.split_once(' ').unwrap();
        let (start, end) = range.split_once('-').unwrap();
        (hex(start)..hex(end), &rest[..4])
    });
    assert!(mappings.clone().all(|(_, access)| !access.contains("wx")), "{}", run.stdout);
    assert_eq!(mappings.clone().find(|(range, _)| range.contains(&entry)).unwrap().1, "r-xp");
}

#[test]
#[ignore = "needs perf"]
fn perf_names_the_hottest_method_and_its_caller() {
    let sandbox = Sandbox::with_shapes();
    let mut record = sandbox.ilrun_under("perf", "record -g -e cpu-clock:u --no-buildid-cache --");
    let run = Run::of(record.args(["--perf-map", "--deterministic", "shapes.dll", "spin"])).exits(0);
    let mut report = Command::new("perf");
    report.args(["report", "--stdio", "--quiet", "--no-children", "--sort=symbol", "--call-graph=callee"]);
    let report = Run::of(report.current_dir(sandbox.path("")));
    take_map(&run);
    let report = report.exits(0).stdout;
    let hottest = report.trim_start().split("\n\n").next().unwrap();
    has(hottest.lines().next().unwrap(), &["Shapes.Collatz()"]);
    has(hottest, &["Shapes.Collatz()", "Shapes.Spin() loop at IL_"]);
}
