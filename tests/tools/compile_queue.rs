//! What becomes of a request for compilation: waited for, refused for a limit, or met by a fault.

use std::process::Command;
use std::sync::Arc;
use std::{env, thread};

use ilrun::{Engine, Event, Instance, Options, Tier};
use ilrun_jit::MethodFilter;
use ilrun_sdk::Dialect;
use serde_json::json;

use crate::{Run, Sandbox, beside, compile, has, items};

const STATUS: i32 = 8;

fn run_hot(options: &str) -> (Sandbox, Run) {
    let (sandbox, program) = (Sandbox::new(), compile(&beside("hot.cs"), Dialect::Plain));
    let options = format!("{options} --stats-json stats.json --trace trace.json --trace-only jit");
    let run = Run::of(sandbox.ilrun().args(options.split_whitespace()).arg(program)).exits(STATUS);
    (sandbox, run)
}

#[test]
fn a_deterministic_run_enters_even_a_short_loop_compiled() {
    // The loop has one iteration left when it gets hot, which is far too little for a compiler that is not waited for.
    let (sandbox, _) = run_hot("--deterministic --osr-threshold 13");
    let trace = sandbox.json("trace.json");
    let names: String = items(&trace["traceEvents"]).iter().map(|event| event["name"].to_string()).collect();
    has(&names, &["compile Hot.Count(System.Int32) loop", "enter Hot.Count(System.Int32) loop"]);
}

#[test]
fn a_refusal_for_size_is_counted_apart_from_faults_and_in_silence() {
    let (sandbox, run) = run_hot("--tier jit");
    assert_eq!((sandbox.stat("jit_refusals"), sandbox.stat("jit_failures"), &*run.stderr), (1, 0, ""));
    let trace = sandbox.json("trace.json");
    let refusal =
        items(&trace["traceEvents"]).iter().find(|event| event["name"] == "refuse Hot.WithLargeFrame(System.Int32)");
    assert_eq!(refusal.unwrap()["args"], json!({ "reason": "it is too large to compile well" }));
}

/// Embeds a compiler that panics when it thinks of inlining `Step`.
fn host_with_broken_compiler() {
    let mut options = Options::new().tier(Tier::Jit).preload(false);
    let filter = |method: ilrun_vm::Method| {
        assert!(method.name() != "Step" || thread::current().name() != Some("ilrun compiler"), "a seeded fault");
        false
    };
    ilrun::internal::tiering_settings(&mut options).compiler.kept_interpreted = Some(MethodFilter(Arc::new(filter)));
    let instance = Instance::new(&Engine::new().unwrap(), options).unwrap();
    let (program, events) = (instance.load(compile(&beside("hot.cs"), Dialect::Plain)).unwrap(), instance.events());

    assert_eq!(program.run_main(&[]).unwrap(), STATUS);
    assert!(instance.stats().counts().iter().any(|&(name, count)| name == "jit_failures" && count > 0));
    assert!(
        events
            .try_iter()
            .any(|event| matches!(event, Event::NotCompiled { reason, .. } if reason.contains("a seeded fault")))
    );
}

#[test]
fn a_fault_in_the_compiler_ends_a_checked_build_and_is_counted_by_a_released_one() {
    const IS_HOST: &str = "ILRUN_TEST_IS_HOST";
    if env::var_os(IS_HOST).is_some() {
        return host_with_broken_compiler();
    }
    let mut host = Command::new(env::current_exe().unwrap());
    let run = Run::of(host.env(IS_HOST, "1").arg("a_fault_in_the_compiler"));
    if cfg!(debug_assertions) {
        has(&run.exits(70).stderr, &["internal error while compiling Hot.Count(System.Int32)", "a seeded fault"]);
    } else {
        has(&run.exits(0).stdout, &["1 passed"]);
    }
}
