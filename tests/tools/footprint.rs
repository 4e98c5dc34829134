//! The memory that methods take, as `--stats` shows it.

use ilrun_sdk::Dialect;

use crate::{Run, Sandbox, beside, compile};

fn run_hot(tier: &str) -> Sandbox {
    let (sandbox, program) = (Sandbox::new(), compile(&beside("hot.cs"), Dialect::Plain));
    Run::of(sandbox.ilrun().args(["--tier", tier, "--no-preload", "--stats-json", "stats.json"]).arg(program)).exits(8);
    sandbox
}

#[test]
fn only_the_ir_that_is_compiled_stays_unpacked() {
    let (interpreted, compiled) = (run_hot("interp"), run_hot("jit"));
    for name in ["type_bytes", "method_bytes", "packed_ir_bytes", "bytecode_bytes", "profile_bytes"] {
        assert!(interpreted.stat(name) > 0, "{name}");
    }
    assert_eq!((interpreted.stat("gc_collections"), interpreted.stat("unpacked_ir_bytes")), (0, 0));
    assert!(compiled.stat("unpacked_ir_bytes") > 4 * compiled.stat("packed_ir_bytes"));
}
