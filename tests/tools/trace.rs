//! `--trace`, and the options that change tiering.

use std::io::{BufRead, BufReader};
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::{ODD_METHOD, ODD_TYPE, Run, Sandbox, has, items};

const SUM: &str = "400320000\n";

struct Trace(Vec<Value>);

impl Trace {
    fn read(sandbox: &Sandbox) -> Trace {
        let trace = sandbox.json("trace.json");
        assert_eq!(trace["otherData"]["format_version"], 1);
        Trace(items(&trace["traceEvents"]).to_vec())
    }

    fn of_shapes(options: &str) -> Trace {
        let sandbox = Sandbox::with_shapes();
        sandbox.run(&format!("--deterministic --trace trace.json {options} shapes.dll")).exits(0).prints(SUM);
        Trace::read(&sandbox)
    }

    fn find(&self, name: &str) -> Option<&Value> {
        self.0.iter().find(|event| event["name"] == name)
    }

    #[track_caller]
    fn details(&self, name: &str) -> &Value {
        &self.find(name).unwrap_or_else(|| panic!("no event {name}"))["args"]
    }

    fn names(&self) -> String {
        self.0.iter().map(|event| format!("{}\n", event["name"].as_str().unwrap())).collect()
    }
}

#[test]
fn it_tells_the_life_of_a_method() {
    let trace = Trace::of_shapes("--tier-threshold 100 --optimize-threshold 0");
    let life = ["load", "interpret", "queue", "compile"].map(|kind| format!("{kind} Shapes.Total()\n"));
    has(&trace.names(), &life.each_ref().map(String::as_str));
    assert_eq!(trace.details("queue Shapes.Total()"), &json!({ "counter": "calls", "count": 100 }));
    let code = trace.details("compile Shapes.Total()");
    assert!(code["code_bytes"].as_u64() > Some(0));
    assert_eq!(code["inlined"], json!(["Square.Area()", "Disc.Area()"]));
    let refusal = json!({ "callee": "Shapes.Rounded(System.Double)", "reason": "it asks not to be" });
    assert!(items(&code["not_inlined"]).contains(&refusal), "{code}");
    assert_eq!(trace.details("load Shapes.Main(System.String[])")["spliced"], json!(["Shapes.Twice(System.Int32)"]));

    let hot_loop = ["queue", "compile", "enter"].map(|kind| format!("{kind} Shapes.Main(System.String[]) loop at IL_"));
    has(&trace.names(), &hot_loop.each_ref().map(String::as_str));
    has(&trace.names(), &["assembly System.Private.CoreLib\n", "assembly System.Console\n"]);
    for span in ["load Shapes.Total()", "compile Shapes.Total()", "collect full"] {
        assert!(trace.find(span).unwrap()["dur"].as_f64() > Some(0.0), "{span}");
    }
}

#[test]
fn odd_names_stay_text() {
    Trace::of_shapes("").details(&format!("compile {ODD_TYPE}.{ODD_METHOD}()"));
}

#[test]
fn it_can_be_limited_to_some_kinds() {
    let trace = Trace::of_shapes("--trace-only gc,assembly");
    let mut kinds: Vec<_> = trace.0.iter().filter_map(|event| event["cat"].as_str()).collect();
    kinds.sort_unstable();
    kinds.dedup();
    assert_eq!(kinds, ["assembly", "gc"]);
}

#[test]
fn it_is_complete_after_exit_and_after_an_unhandled_exception() {
    for (ending, status) in [("exit", 3), ("throw", 134)] {
        let sandbox = Sandbox::with_shapes();
        sandbox.run(&format!("--trace trace.json shapes.dll {ending}")).exits(status);
        Trace::read(&sandbox).details("collect full");
    }
}

#[test]
fn it_is_complete_after_ctrl_c() {
    let sandbox = Sandbox::with_shapes();
    // A shell ignores the signal in what it starts in the background, and so might have for these tests.
    let mut command = sandbox.ilrun_under("env", "--default-signal=INT");
    command.args(["--timeout=120", "--trace-only=gc", "--trace=trace.json", "shapes.dll", "wait"]);
    let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
    BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
    Run::of(Command::new("sh").arg("-c").arg(format!("kill -INT {}", child.id()))).exits(0);
    assert_eq!(child.wait().unwrap().signal(), Some(2));
    Trace::read(&sandbox).details("collect full");
}

#[test]
fn a_bad_path_costs_no_run() {
    let run = Sandbox::with_shapes().run("--trace absent/trace.json shapes.dll").exits(125).prints("");
    has(&run.stderr, &["absent/trace.json: cannot write the trace"]);
}

#[test]
fn deterministic_runs_have_the_same_events() {
    let sandbox = Sandbox::with_shapes();
    let [first, second] = [(); 2].map(|()| {
        let options = "--deterministic --tier-threshold 300 --osr-threshold 300 --trace-only interp,jit";
        let run = sandbox.run(&format!("{options} --trace trace.json shapes.dll hash")).exits(0);
        let events = Trace::read(&sandbox).0;
        (run.stdout, events.iter().map(|event| format!("{} {}", event["name"], event["args"])).collect::<Vec<_>>())
    });
    assert!(first.1.iter().filter(|event| event.starts_with("\"compile ")).count() > 10);
    assert_eq!(first, second);
}

/// What each optimisation does to a graph is for the compiler's golden tests. These are the ones that a trace shows.
#[test]
fn optimisations_that_are_switched_off_leave_their_calls() {
    let without = |name| Trace::of_shapes(&format!("--no-opt {name}"));
    for name in ["inline", "guess"] {
        assert_eq!(without(name).details("compile Shapes.Total()")["inlined"], json!([]), "{name}");
    }
    let trace = without("splice");
    assert_eq!(trace.details("load Shapes.Main(System.String[])")["spliced"], json!([]));
    trace.details("interpret Shapes.Twice(System.Int32)");
}

#[test]
fn every_optimisation_can_be_switched_off_by_its_released_name() {
    let trace = Trace::of_shapes("--no-opt splice,inline,guess,promote,number,hoist,peel,select,rotate,barriers");
    assert_eq!(trace.details("compile Shapes.Total()")["inlined"], json!([]));
}

#[test]
fn a_method_that_is_kept_interpreted_is_not_compiled_inlined_or_spliced() {
    let trace = Trace::of_shapes("--interpret Square.* --interpret Shapes.Twice --optimize-threshold 0");
    for method in ["Square.Area()", "Shapes.Twice(System.Int32)"] {
        assert_eq!(trace.details(&format!("refuse {method}"))["reason"], "it is kept interpreted");
        assert!(trace.find(&format!("compile {method}")).is_none());
    }
    assert_eq!(trace.details("compile Shapes.Total()")["inlined"], json!(["Disc.Area()"]));
}

#[test]
fn a_slip_in_the_name_to_keep_interpreted_is_reported() {
    let run = Sandbox::with_shapes().run("--interpret Shapes.Totl shapes.dll").exits(0).prints(SUM);
    has(&run.stderr, &["--interpret had no effect", "Shapes.Total"]);
}
