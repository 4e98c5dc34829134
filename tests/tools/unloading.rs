//! `--explain-unloading`, and the freeing of what has unloaded.

use super::*;

#[test]
fn each_context_that_stays_is_explained_by_its_shortest_chain() {
    let dll = compile(&beside("held_plug_ins.cs"), Dialect::Plain);
    for tier in ["interp", "jit"] {
        let run = Sandbox::new().run(&format!("--explain-unloading --tier {tier} {}", dll.display()));
        let chains: Vec<Vec<&str>> = (run.stderr.split("The context ").skip(1))
            .map(|report| report.lines().map(|line| line.trim_start_matches([' ', '-', '>'])).collect())
            .collect();
        let (code, instance) = ("the loaded code of held_plug_ins", "Plugin, whose type belongs to");
        let expected: [&[&str]; 7] = [
            &["'event'", "the static field Host.Saved", "System.Action, field _methodBase", code],
            &["'table'", "Host.registry", "Registry, field Entries", "Entry[], element [2].Value", instance, code],
            &["'handle'", "kept in Bridge, field Handle._handle", "System.RuntimeType", code],
            &["'thread static'", "thread 1", "the static field Host.current", instance, code],
            &["'itself'", "the static field Host.last"],
            &["'running'", "Plugin.Work(System.Object), which is running on thread 2 'worker'", code],
            &["'local'", "a local variable of Host.Keep(System.Object), on thread 3 'keeper'", instance, code],
        ];
        assert_eq!(chains.len(), expected.len(), "{}", run.stderr);
        for (chain, parts) in chains.iter().zip(expected) {
            assert_eq!(chain[parts.len()..], ["System.Runtime.Loader.AssemblyLoadContext"], "{}", run.stderr);
            chain.iter().zip(parts).for_each(|(line, part)| has(line, &[part]));
        }
    }
}

#[test]
fn what_has_unloaded_is_freed_even_under_a_trace() {
    let source = beside("../programs/loader/plug_ins_stay_while_they_are_used.cs");
    let (sandbox, dll) = (Sandbox::new(), compile(&source, Dialect::Plain));
    let words = format!("--explain-unloading --tier jit --trace trace.json --stats-json stats.json {}", dll.display());
    assert_eq!(sandbox.run(&words).stderr, "Every context that was told to unload has.\n");
    assert_eq!(["collectibles_made", "collectibles_freed"].map(|name| sandbox.stat(name)), [19, 19]);
    assert!(sandbox.stat("code_bytes_freed") > 0);
}
