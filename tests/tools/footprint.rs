//! The memory that methods take, as `--stats` shows it.

use ilrun_sdk::Dialect;

use crate::{Run, Sandbox, beside, compile};

fn run_hot(tier: &str) -> Sandbox {
    let (sandbox, program) = (Sandbox::new(), compile(&beside("hot.cs"), Dialect::Plain));
    Run::of(sandbox.ilrun().args(["--tier", tier, "--no-preload", "--stats-json", "stats.json"]).arg(program)).exits(8);
    sandbox
}

#[test]
fn ir_stays_packed_in_both_tiers() {
    let (interpreted, compiled) = (run_hot("interp"), run_hot("jit"));
    for name in ["type_bytes", "method_bytes", "bytecode_bytes", "profile_bytes"] {
        assert!(interpreted.stat(name) > 0, "{name}");
    }
    for run in [interpreted, compiled] {
        assert!(run.stat("packed_ir_bytes") > 0);
        assert_eq!((run.stat("gc_collections"), run.stat("unpacked_ir_bytes")), (0, 0));
    }
}
