//! Every method that a program without reflection executes has been marked.

use std::collections::HashMap;
use std::fs;
use std::path::Path;

use ilrun_metadata::{Image, MethodBody, Token};
use ilrun_sdk::Dialect;
use serde_json::Value;

use crate::support::{Run, Sandbox, compile};
use crate::{bundle, framework_of, in_repository, program};

/// Runs a program on the whole framework, and looks for each method that ran in its bundle. Gives their number.
fn check(program: &Path, status: i32) -> usize {
    let sandbox = Sandbox::new();
    let stderr = bundle(&sandbox, program, &["--trim"]).exits(0).stderr;
    assert!(!stderr.contains("warning"), "{stderr}");
    let options = ["--tier", "interp", "--trace", "trace.json", "--trace-only", "interp"];
    Run::of(sandbox.ilrun().args(options).arg(program)).exits(status);

    let trace: Value = serde_json::from_slice(&fs::read(sandbox.path("trace.json")).unwrap()).unwrap();
    let mut executed = HashMap::<_, Vec<_>>::new();
    for event in trace["traceEvents"].as_array().unwrap() {
        if let (Some(assembly), Some(token)) = (event["args"]["assembly"].as_str(), event["args"]["token"].as_u64()) {
            executed.entry(assembly).or_default().push((Token(token as u32), &event["name"]));
        }
    }
    for (assembly, methods) in &executed {
        let places = [sandbox.path("out"), framework_of(&sandbox)].map(|folder| folder.join(format!("{assembly}.dll")));
        let bytes = places.iter().find_map(|file| fs::read(file).ok()).unwrap_or_else(|| panic!("no {assembly}"));
        let image = Image::parse(&bytes).unwrap();
        let is_removed = |token: Token| {
            image.method_body(image.method_def(token.row()).unwrap().rva).is_ok_and(|body| body == MethodBody::REMOVED)
        };
        let unmarked: Vec<_> = methods.iter().filter(|(token, _)| is_removed(*token)).map(|(_, name)| name).collect();
        assert!(unmarked.is_empty(), "these ran in {}, but were not marked: {unmarked:#?}", program.display());
    }
    executed.values().map(Vec::len).sum()
}

#[test]
fn every_executed_method_was_marked() {
    let executed = check(&program("tour"), 42);
    assert!(executed > 1000, "only {executed} methods ran");
}

#[test]
#[ignore = "slow"]
fn so_it_is_for_larger_programs() {
    for name in
        ["language/generics", "language/exceptions", "library/collections_and_linq", "library/regex", "runtime/tasks"]
    {
        check(&compile(&in_repository(&format!("tests/programs/{name}.cs")), Dialect::Plain), 0);
    }
}
