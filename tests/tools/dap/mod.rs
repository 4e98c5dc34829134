//! `ilrun dap`, driven as an editor would.

mod editor;
mod hosts;
mod values;

use std::path::Path;
use std::time::{Duration, Instant};

use ilrun_sdk::Dialect;
use serde_json::{Value, json};

use crate::{compile, has, items};
use editor::Editor;

#[test]
fn steps_go_in_over_and_out_and_keep_to_the_users_code() {
    for tier in ["tiered", "jit"] {
        let mut editor = Editor::at("steps", "first", json!({ "runtimeArgs": ["--tier", tier] }));
        editor.walks(&[("stepIn", "twice"), ("next", "doubling")]);
        let names: Vec<_> = editor.frames().iter().map(|frame| frame["name"].clone()).collect();
        assert_eq!(names[..3], ["Tour.Twice(int)", "Tour.Steps()", "Program.Main"]);
        editor.walks(&[("stepOut", "first"), ("next", "second"), ("stepIn", "twice"), ("stepOut", "second")]);
        editor.walks(&[("next", "each"), ("stepIn", "lambda"), ("stepOut", "each"), ("next", "end")]);
        assert_eq!(editor.output("stdout"), "4\n");
        editor.resume("continue").exits(3);
    }
}

#[test]
fn a_step_can_go_into_all_code_that_has_source() {
    Editor::at("steps", "second", json!({ "justMyCode": false })).walks(&[("stepIn", "plumbing")]);
}

/// Another call of the same method is running all the while.
fn steps_through_await(mut editor: Editor, steps: &[(&str, &str)]) {
    editor.walks(steps);
    editor.set_breakpoints(&[("hoisted", json!({ "condition": "seed == 8" }))]);
    assert_eq!(editor.resume("continue").stopped("breakpoint"), "hoisted");
    assert_eq!(editor.evaluate("i"), "5");
    editor.set_breakpoints(&[]);
    editor.walks(&[("stepOut", "after")]);
    editor.resume("continue").exits(3);
    assert_eq!(editor.output("stdout"), "13\n");
}

#[test]
fn steps_follow_one_call_of_an_async_method() {
    let mut editor = Editor::at("await", "await", json!({}));
    editor.walks(&[("stepIn", "inner"), ("next", "delay"), ("next", "for (int i = 0; i < 1; i++) seed++;")]);
    let locals = editor.locals();
    assert_eq!(editor.listing(&locals), ["seed = 1", "i = 0"]);
    steps_through_await(editor, &[("stepOut", "again")]);
}

#[test]
fn an_optimised_assembly_is_debugged_too() {
    let mut editor = Editor::new();
    let program = compile(&editor.source, Dialect::Script);
    editor.ask("launch", json!({ "program": program, "args": ["await"], "runtimeArgs": ["--gc-stress"] }));
    editor.set_breakpoints(&[("await", json!({}))]);
    editor.begin();
    editor.stopped("breakpoint");
    steps_through_await(editor, &[("next", "again")]);
}

#[test]
fn a_breakpoint_moves_to_the_next_statement_and_entry_is_a_stop() {
    let mut editor = Editor::launch("steps", json!({ "stopOnEntry": true }));
    let set = editor.set_breakpoints(&[
        ("comment", json!({})),
        ("lambda", json!({})),
        ("first", json!({ "condition": "(" })),
    ]);
    assert_eq!((&set[0]["verified"], &set[0]["line"]), (&json!(true), &json!(editor.line("second"))));
    assert_eq!((&set[2]["verified"], &set[2]["message"]), (&json!(false), &json!("the expression ends too soon")));
    let elsewhere = editor
        .ask("setBreakpoints", json!({ "source": { "path": "/else/debuggee.cs" }, "breakpoints": [{ "line": 4 }] }));
    assert_eq!(elsewhere["breakpoints"][0]["verified"], false);
    editor.begin();
    assert_eq!(editor.stopped("entry"), "entry");
    assert_eq!(editor.resume("continue").stopped("breakpoint"), "second");
    assert_eq!(editor.resume("continue").stopped("breakpoint"), "lambda");
}

#[test]
fn conditions_hit_counts_and_log_points_decide_what_a_breakpoint_does() {
    let mut editor = Editor::launch("loop", json!({}));
    let log = json!({ "logMessage": "{{i}} is {i}, {\"then\"} {Twice(i):x2} {absent}", "hitCondition": "% 4" });
    editor.set_breakpoints(&[("body", json!({ "condition": "i % 2 == 1", "hitCondition": "3" })), ("body", log)]);
    editor.begin();
    editor.stopped("breakpoint");
    assert_eq!(editor.evaluate("i"), "5");
    assert_eq!(editor.output("console"), "{i} is 3, then 06 <the name absent does not exist here>\n");
    editor.set_breakpoints(&[("body", json!({ "condition": "i" }))]);
    editor.resume("continue").stopped("breakpoint");
    has(&editor.output("console"), &["condition failed: a bool is needed, and this is int"]);
}

#[test]
fn exceptions_stop_by_where_they_are_going_and_by_their_type() {
    let stops = |filters: Value, places: &[&str]| {
        let mut editor = Editor::launch("throw", json!({}));
        editor.ask("setExceptionBreakpoints", filters);
        editor.begin();
        for (index, place) in places.iter().enumerate() {
            if index > 0 {
                editor.resume("continue");
            }
            assert_eq!(editor.stopped("exception"), *place);
        }
        editor
    };
    stops(json!({ "filters": ["all"] }), &["caught"]).walks(&[("next", "handler")]);
    stops(json!({ "filters": ["user-unhandled"] }), &["lost"]);
    stops(
        json!({ "filters": [], "filterOptions": [{ "filterId": "all", "condition": "!FormatException" }] }),
        &["lost"],
    );

    let mut editor = stops(json!({ "filters": ["unhandled"] }), &["fatal"]);
    let about = editor.ask("exceptionInfo", json!({ "threadId": editor.thread }));
    assert_eq!(
        [&about["exceptionId"], &about["description"], &about["breakMode"]],
        ["System.InvalidOperationException", "outer", "unhandled"]
    );
    assert_eq!(about["details"]["innerException"][0]["message"], "inner");
    assert_eq!(editor.evaluate("$exception"), "{System.InvalidOperationException: outer}");
    editor.resume("continue").exits(134);
}

#[test]
fn a_pause_holds_a_busy_thread_and_shows_a_blocked_one() {
    let mut editor = Editor::launch("threads", json!({}));
    editor.begin();
    editor.line_of_output();
    let threads = editor.ask("threads", Value::Null)["threads"].take();
    editor.ask("pause", json!({ "threadId": threads[0]["id"] }));
    editor.stopped("pause");
    let (turns, busy) = (editor.evaluate("turns"), editor.thread.clone());
    editor.thread = items(&threads).iter().find(|thread| thread["name"] == "sleeper").unwrap()["id"].clone();
    assert_eq!(editor.frames()[0]["name"], "System.Threading.Thread.Sleep(int)");
    assert_eq!([editor.place(), editor.evaluate("nap += 1"), editor.evaluate("nap")], ["sleep", "100", "100"]);
    editor.thread = busy;
    assert_eq!(editor.evaluate("turns"), turns);
    editor.evaluate("isDone = true");
    editor.resume("continue").exits(3);
}

#[test]
fn the_program_gets_its_surroundings_and_its_output_comes_as_events() {
    let mut editor = Editor::new();
    std::fs::create_dir(editor.sandbox.path("inner"))
        .and_then(|()| std::fs::write(editor.sandbox.path("inner/here"), ""))
        .unwrap();
    editor.ask(
        "launch",
        json!({ "program": editor.source, "args": ["output", "a b"], "cwd": "inner", "env": { "GREETING": "hi" } }),
    );
    editor.begin();
    assert_eq!(editor.stopped("pause"), "break");
    assert_eq!([editor.output("stdout"), editor.output("console")], ["a b hi True -1\n", "attached: True\n"]);
    assert!(editor.output("stderr") == "é".repeat(100_000));

    let mut editor = Editor::launch_without_debugging("output");
    editor.exits(3);
    assert_eq!(editor.output("stdout"), "an argument  False -1\n");
}

impl Editor {
    fn launch_without_debugging(part: &str) -> Editor {
        let mut editor = Editor::new();
        editor.ask("launch", json!({ "program": editor.source, "args": [part, "an argument"], "noDebug": true }));
        editor
    }
}

#[test]
fn bad_messages_get_errors() {
    let mut editor = Editor::new();
    for text in [
        "Content-Length: 3\r\n\r\n{{{",
        "Content-Length: 2\r\n\r\n[]",
        "Length: 2\r\n\r\n",
        "Content-Length: 99999999999\r\n\r\n",
    ] {
        editor.write(text);
        assert_eq!(editor.response()["success"], false, "{text}");
    }
    let refuses =
        |editor: &mut Editor, command, arguments, said| has(&editor.try_ask(command, arguments).unwrap_err(), &[said]);
    refuses(&mut editor, "threads", Value::Null, "needs a program");
    refuses(&mut editor, "launch", json!(7), "lacks program");
    refuses(&mut editor, "launch", json!({ "program": "absent.cs" }), "absent.cs: no such file");
    refuses(&mut editor, "attach", json!({ "socket": "absent" }), "cannot attach to absent");
    std::fs::write(editor.sandbox.path("bad.dll"), "text").unwrap();
    refuses(
        &mut editor,
        "launch",
        json!({ "program": "bad.dll", "runtimeArgs": ["--tier=odd"] }),
        "did not start: error: invalid value 'odd'",
    );

    let editor = &mut Editor::at("steps", "first", json!({}));
    let old = editor.locals();
    editor.walks(&[("next", "second")]);
    refuses(editor, "variables", old, "nothing has the number");
    refuses(editor, "stackTrace", json!({ "threadId": 1 }), "there is no thread 1");
    refuses(editor, "next", json!({ "threadId": "one" }), "threadId cannot be \"one\"");
    refuses(editor, "stepBack", json!({}), "does not support");
    refuses(editor, "launch", json!({}), "has had its program");
    editor.resume("continue").exits(3);
}

#[test]
fn no_process_outlasts_the_editor_or_the_adapter() {
    let endings: [fn(&mut Editor); 3] = [
        |editor| drop(editor.adapter.stdin.take()),
        |editor| editor.adapter.kill().unwrap(),
        |editor| _ = editor.ask("disconnect", json!({})),
    ];
    for end in endings {
        let mut editor = Editor::launch("child", json!({}));
        editor.begin();
        let processes = format!("{} {}", editor.line_of_output(), editor.adapter.id());
        // A zombie has no executable.
        let lives = |id| Path::new("/proc").join(id).join("exe").exists();
        assert!(processes.split_whitespace().all(lives));
        end(&mut editor);
        let start = Instant::now();
        while processes.split_whitespace().any(lives) {
            assert!(start.elapsed() < Duration::from_secs(60), "one of {processes} is left");
            std::thread::sleep(Duration::from_millis(5));
        }
    }
}
