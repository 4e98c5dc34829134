//! The versions of a method: first code, optimised code, and what follows a failed guess.

use ilrun_sdk::Dialect;

use crate::{Run, Sandbox, beside, compile, items};

const FIRST: &str = if cfg!(target_arch = "x86_64") { "baseline" } else { "quick" };

/// Runs one program of `versions.cs`, which must print what it does when it is only interpreted.
fn run(options: &str, program: &str) -> Sandbox {
    run_with_races(&format!("{options} --deterministic"), program)
}

fn run_with_races(options: &str, program: &str) -> Sandbox {
    let (sandbox, dll) = (Sandbox::new(), compile(&beside("versions.cs"), Dialect::Plain));
    let expected = Run::of(sandbox.ilrun().args(["--tier", "interp"]).arg(&dll).arg(program)).exits(0).stdout;
    let options = format!("{options} --stats-json stats.json --trace trace.json --trace-only jit");
    Run::of(sandbox.ilrun().args(options.split_whitespace()).arg(dll).arg(program)).exits(0).prints(&expected);
    sandbox
}

/// What happened to the methods whose names begin so, with the level of each compilation and what it inlined.
fn history(sandbox: &Sandbox, method: &str) -> Vec<String> {
    let trace = sandbox.json("trace.json");
    let describe = |event: &serde_json::Value| {
        let (kind, _) = event["name"].as_str()?.split_once(' ').filter(|(_, subject)| subject.starts_with(method))?;
        let args = &event["args"];
        Some(match kind {
            "queue" => format!("queue for {}", args["counter"].as_str()?),
            "compile" => {
                let name =
                    |callee: &serde_json::Value| format!(" {}", callee.as_str().unwrap().split('(').next().unwrap());
                args["level"].as_str()?.to_owned() + &items(&args["inlined"]).iter().map(name).collect::<String>()
            }
            _ => kind.to_owned(),
        })
    };
    items(&trace["traceEvents"]).iter().filter_map(describe).collect()
}

#[test]
fn a_warm_method_gets_first_code_and_a_hot_one_is_then_optimised() {
    assert_eq!(history(&run("--tier-threshold 1000", "warm"), "Versions.Warm("), ["queue for calls", FIRST]);
    let hot = run("", "hot");
    assert_eq!(
        history(&hot, "Versions.Warm("),
        ["queue for calls", FIRST, "queue for samples", "optimized Versions.Mix"]
    );
    // Where there is baseline code, `Mix` has had that too.
    assert_eq!((hot.stat("methods_optimized"), hot.stat("recompilations")), (1 + u64::from(FIRST == "baseline"), 0));
}

#[test]
fn without_baseline_code_a_method_with_nothing_to_inline_is_compiled_once() {
    let hot = run("--no-opt baseline", "hot");
    assert_eq!(history(&hot, "Versions.Mix("), ["queue for calls", "optimized"]);
    assert_eq!(history(&hot, "Versions.Warm(")[..2], ["queue for calls", "quick"]);
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_long_call_leaves_baseline_code_for_its_optimised_loop() {
    let sandbox = run("--tier-threshold 100 --gc-stress", "long");
    let history = history(&sandbox, "Versions.Walk(");
    assert_eq!(history[..2], ["queue for calls", "baseline"]);
    assert!(history.iter().any(|event| event == "queue for iterations"), "{history:?}");
    assert!(sandbox.stat("osr_entries") > 0);
}

#[test]
#[cfg(target_arch = "x86_64")]
fn the_threshold_falls_as_more_is_compiled_unless_it_is_given() {
    assert_eq!(history(&run("", "many"), "Versions.Warm("), ["queue for calls", "baseline"]);
    assert_eq!(history(&run("--tier-threshold 1000", "many"), "Versions.Warm("), [""; 0]);
}

#[test]
fn a_method_that_enters_hot_loops_gets_no_baseline_code_from_the_other_core() {
    for options in ["", "--no-opt baseline"] {
        let history = history(&run_with_races(options, "entries"), "Versions.Rounds(");
        assert!(history.contains(&"queue for iterations".to_owned()), "{history:?}");
        assert!(!history.iter().any(|event| event.starts_with("baseline")), "{history:?}");
    }
}

#[test]
fn a_threshold_of_zero_leaves_first_code_out() {
    let history = history(&run("--optimize-threshold 0", "hot"), "Versions.Warm(");
    assert_eq!(history, ["queue for calls", "optimized Versions.Mix"]);
}

#[test]
fn a_failed_guess_is_made_again_and_direct_callers_follow() {
    // Only a caller that has followed can send the interpreter the calls that end the profiling.
    let history = history(&run("", "guess"), "Versions.Measure(");
    let expected = ["optimized Square.Area", "reprofile", "queue for misses", "optimized Strip.Area"];
    assert_eq!(history[3..], expected, "{history:?}");
}

#[test]
fn a_cold_path_that_turns_hot_gets_its_calls_inlined() {
    let history = history(&run("", "cold"), "Versions.Clamp(");
    let expected = ["optimized", "reprofile", "queue for misses", "optimized Versions.Mix"];
    assert_eq!(history[history.len() - 4..], expected, "{history:?}");
}

#[test]
fn a_method_with_phases_ends_with_code_for_all_of_them() {
    let history = history(&run("", "phases"), "Versions.Step(");
    let inlined = history.last().unwrap();
    assert!(["Mix", "Stir", "Fold", "Turn"].iter().all(|callee| inlined.contains(callee)), "{history:?}");
}

#[test]
fn a_loop_that_never_ends_leaves_its_outdated_code() {
    let history = history(&run("", "loop"), "Versions.Endless(");
    assert_eq!(history.last().unwrap(), "optimized Strip.Area", "{history:?}");
}

#[test]
fn replaced_code_stays_while_it_has_frames() {
    let sandbox = run("--tier-threshold 50 --osr-threshold 1000000 --tier-stress --gc-stress", "frames");
    assert_eq!(history(&sandbox, "Versions.Nest(")[..3], ["queue for calls", FIRST, "queue for samples"]);
}

#[test]
fn replaced_code_is_freed() {
    assert!(run("--tier-stress", "guess").stat("code_bytes_freed") > 0);
}

#[test]
fn a_deterministic_run_repeats_every_version() {
    let [first, second] = [(); 2].map(|()| history(&run("--tier-threshold 20 --tier-stress", "guess"), ""));
    assert!(first.iter().any(|event| event == "reprofile"));
    assert_eq!(first, second);
}
