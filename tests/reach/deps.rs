//! `ilrun deps`.

use std::fs;
use std::path::Path;

use serde_json::Value;

use crate::support::{Run, Sandbox};
use crate::{made, program};

fn deps(sandbox: &Sandbox, program: &Path, options: &[&str]) -> Run {
    Run::of(sandbox.ilrun().arg("deps").arg(program).args(options))
}

fn json(run: Run) -> Value {
    serde_json::from_str(&run.exits(0).stdout).unwrap()
}

fn names(list: &Value) -> Vec<&str> {
    list.as_array().unwrap().iter().map(|entry| entry["name"].as_str().unwrap()).collect()
}

#[test]
fn it_lists_what_is_reached_and_no_more() {
    let report = json(deps(&Sandbox::new(), &program("tour"), &["--json"]));
    let assemblies = names(&report["assemblies"]);
    assert!(assemblies.contains(&"System.Linq") && assemblies.contains(&"System.Runtime"), "{assemblies:?}");
    assert!(!assemblies.contains(&"System.Text.RegularExpressions"), "only unreachable code names it");
    let methods = &report["assemblies"][assemblies.iter().position(|&name| name == "System.Linq").unwrap()]["methods"];
    assert!((1..methods["total"].as_u64().unwrap() / 2).contains(&methods["reached"].as_u64().unwrap()), "{methods}");
    let libraries = names(&report["native_libraries"]);
    assert!(libraries.contains(&"libc") && libraries.contains(&"libSystem.Native"), "{libraries:?}");
    assert_eq!((names(&report["missing"]), &report["warnings"]), (vec![], &Value::Array(vec![])));
}

#[test]
fn an_override_needs_both_its_slot_and_its_type() {
    let (sandbox, tour) = (Sandbox::new(), program("tour"));
    let chain = json(deps(&sandbox, &tour, &["--why", "Dog::Speak", "--json"]));
    assert_eq!(names(&chain["chain"]), ["Tour.Main()", "Dog..ctor()", "Dog", "Dog.Speak()"]);
    for unreached in ["Dog.Sleep", "Cat.Speak"] {
        assert!(deps(&sandbox, &tour, &["--why", unreached]).exits(1).stderr.contains(unreached));
    }
}

#[test]
fn what_is_missing_is_named_unless_a_substitution_cuts_it_off() {
    let (sandbox, made) = (Sandbox::new(), Path::new("made.dll"));
    fs::write(sandbox.path(made), made::assembly()).unwrap();
    let text = deps(&sandbox, made, &[]).exits(0).stdout;
    assert!(text.contains("assembly Absent, needed by Made.Program.Main()"), "{text}");
    assert!(text.contains("library libabsent, needed by made"), "{text}");

    fs::write(sandbox.path("made.runtimeconfig.json"), made::PLAIN_CONFIG).unwrap();
    let report = json(deps(&sandbox, made, &["--trim", "--json"]));
    assert!(names(&report["missing"]).is_empty(), "{}", report["missing"]);
    let own = report["assemblies"].as_array().unwrap().iter().find(|assembly| assembly["name"] == "made").unwrap();
    assert_eq!(own["methods"], serde_json::json!({"reached": 3, "total": 5}), "Main, IsFancy and Listed");
}

#[test]
fn bad_input_is_refused_with_its_name() {
    let (sandbox, made) = (Sandbox::new(), made::assembly());
    fs::write(sandbox.path("made.dll"), &made).unwrap();
    fs::write(sandbox.path("cut.dll"), &made[..made.len() / 2]).unwrap();
    for (file, cause) in [("cut.dll", "cut.dll: truncated"), ("none.dll", "none.dll: no such file")] {
        let stderr = deps(&sandbox, Path::new(file), &[]).exits(125).stderr;
        assert!(stderr.contains(cause), "{stderr}");
    }
    for xml in ["", "<linker>", "<other/>", "<linker><a></b></linker>", &"<linker>".repeat(100_000)] {
        fs::write(sandbox.path("bad.xml"), xml).unwrap();
        let stderr = deps(&sandbox, Path::new("made.dll"), &["--preserve", "bad.xml"]).exits(125).stderr;
        assert!(stderr.contains("bad.xml: not valid linker XML"), "{stderr}");
    }
}
