//! Variables and expressions.

use serde_json::{Value, json};

use super::Editor;

#[test]
fn variables_are_shown_as_the_source_has_them() {
    let mut editor = Editor::at("values", "values", json!({ "runtimeArgs": ["--gc-stress"] }));
    let locals = editor.locals();
    let mut listing = editor.listing(&locals);
    listing.sort();
    let expected = r#"access = Read | Write; add = {System.Func<int, int>}; ages = Count = 2; boxed = 42; captured = 10; grid = {int[2, 3]}; letter = 10 '\n'; many = {int[2500]}; maybe = null; names = Count = 2; number = 7; pet = Rex has 8 half legs; point = {Point { X = 1, Y = 2 }}; price = 2.25; real = 1.5; set = Count = 1; small = 1; span = {System.Span<int>[3]}; sum = 0; text = "seven"; this = {Tour}"#;
    assert_eq!(listing.join("; "), expected);

    let variables = editor.children(&locals);
    let named = |name: &str| variables.iter().find(|it| it["name"] == name).unwrap();
    assert_eq!(
        [&named("boxed")["type"], &named("pet")["type"], &named("maybe")["type"]],
        ["object {long}", "Animal {Dog}", "int?"]
    );
    for (name, children) in [
        ("this", "field = 5"),
        ("pet", r#"legs = 4; Name = "Rex"; Legs = 4; Raw view = "#),
        ("point", "X = 1; Y = 2"),
        ("names", r#"[0] = "a"; [1] = "b\"c"; Raw view = "#),
        ("ages", r#"["x"] = 1; ["y"] = 2; Raw view = "#),
        ("set", "[0] = 9; Raw view = "),
        ("span", "[0] = 4; [1] = 5; [2] = 6"),
        ("grid", "[0, 0] = 0; [0, 1] = 0; [0, 2] = 0; [1, 0] = 0; [1, 1] = 0; [1, 2] = 0"),
    ] {
        assert_eq!(editor.listing(named(name)).join("; "), children);
    }
    let of_names = editor.children(named("names"));
    assert!(
        of_names[1]["evaluateName"] == "names[1]" && editor.listing(&of_names[2]).contains(&"_size = 2".to_owned())
    );
    let page = json!({ "variablesReference": named("many")["variablesReference"], "filter": "indexed", "start": 2498, "count": 100 });
    assert_eq!(
        editor.ask("variables", page)["variables"].as_array().map(|page| (page.len(), &page[1]["value"])),
        Some((2, &json!("2499")))
    );
    let more = editor.children(named("many")).pop().unwrap();
    assert_eq!(editor.listing(&more)[0], "[1000] = 1000");

    editor.set_breakpoints(&[("captured", json!({}))]);
    editor.resume("continue").stopped("breakpoint");
    let locals = editor.locals();
    assert_eq!(editor.listing(&locals), ["this = {Tour}", "captured = 10", "number = 7", "amount = 1"]);
    assert_eq!(editor.frame()["name"], "lambda in Tour.Values");
}

#[test]
fn what_is_set_is_what_the_program_goes_on_with() {
    let mut editor = Editor::at("values", "values", json!({ "runtimeArgs": ["--gc-stress"] }));
    let set = |editor: &mut Editor, parent: &str, name: &str, value: &str| {
        let parent: Value = if parent.is_empty() { editor.locals() } else { editor.try_evaluate(parent).unwrap() };
        let arguments = json!({ "variablesReference": parent["variablesReference"], "name": name, "value": value });
        editor.try_ask("setVariable", arguments).map(|it| it["value"].as_str().unwrap().to_owned())
    };
    for (parent, name, value, shown) in [
        ("", "number", "number * 100", "700"),
        ("", "text", "text + 1", "\"seven1\""),
        ("", "small", "-3", "-3"),
        ("", "maybe", "8", "8"),
        ("point", "Y", "20", "20"),
        ("pet", "Name", "\"Max\"", "\"Max\""),
        ("names", "[0]", "\"z\"", "\"z\""),
        ("ages", "[\"y\"]", "22", "22"),
        ("span", "[1]", "55", "55"),
    ] {
        assert_eq!(set(&mut editor, parent, name, value).as_deref(), Ok(shown));
    }
    assert_eq!(set(&mut editor, "", "pet", "text").unwrap_err(), "string cannot be converted to Animal");
    assert_eq!(set(&mut editor, "", "small", "300").unwrap_err(), "int cannot be converted to sbyte");
    editor.set_breakpoints(&[("bump", json!({}))]);
    editor.resume("continue").stopped("breakpoint");
    assert_eq!(set(&mut editor, "", "number", "number + 1000").as_deref(), Ok("1716"));
    editor.resume("continue").exits(3);
    assert_eq!(editor.output("stdout"), "700 seven1 Point { X = 1, Y = 20 } -3 8 Max z 22 55 1717\n");
}

#[test]
fn expressions_mean_what_they_do_in_csharp() {
    let mut editor = Editor::at("values", "values", json!({}));
    let mut wrong = Vec::new();
    for line in include_str!("expressions.txt").lines() {
        let (expression, expected) = line.split_once("  →  ").unwrap();
        let found = editor.evaluate(expression);
        wrong.extend((found != expected).then(|| format!("{expression}  →  {found}")));
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    let frame = editor.frame()["id"].take();
    assert!(
        editor
            .try_ask("evaluate", json!({ "expression": "names.Clear()", "frameId": frame, "context": "hover" }))
            .is_err()
    );
}

#[test]
fn an_evaluation_that_does_not_end_is_ended_and_the_program_goes_on() {
    let mut editor = Editor::at("values", "values", json!({ "evaluationTimeout": 1 }));
    for expression in ["Forever()", "Sleeper()"] {
        assert_eq!(editor.evaluate(expression), "!the evaluation timed out");
    }
    assert_eq!(editor.evaluate("Monitor.IsEntered(gate)"), "false");
    editor.resume("continue").exits(3);
}
