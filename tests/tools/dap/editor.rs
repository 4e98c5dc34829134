//! Plays the editor's part.

use std::io::{BufReader, Write};
use std::path::PathBuf;
use std::process::{Child, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use serde_json::{Value, json};

use crate::{Sandbox, beside, items};

/// Ends a test that hangs, and measures nothing.
const TIME_LIMIT: Duration = Duration::from_secs(120);

pub struct Editor {
    pub adapter: Child,
    pub sandbox: Sandbox,
    pub source: PathBuf,
    messages: mpsc::Receiver<Value>,
    /// Those that have come and not been asked for.
    events: Vec<Value>,
    sent: u64,
    pub thread: Value,
}

impl Editor {
    pub fn new() -> Editor {
        let sandbox = Sandbox::new();
        let mut command = sandbox.ilrun();
        command.env("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR")).arg("dap");
        let mut adapter = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let (mut output, (sender, messages)) = (BufReader::new(adapter.stdout.take().unwrap()), mpsc::channel());
        std::thread::spawn(move || {
            for (number, message) in (1..).zip(std::iter::from_fn(|| ilrun_debugger::protocol::receive(&mut output))) {
                let message = message.unwrap();
                assert_eq!(message["seq"], number);
                _ = sender.send(message);
            }
        });
        let source = beside("dap/debuggee.cs");
        let mut editor =
            Editor { adapter, sandbox, source, messages, events: Vec::new(), sent: 0, thread: Value::Null };
        assert_eq!(editor.ask("initialize", json!({ "adapterID": "ilrun" }))["supportsLogPoints"], true);
        editor
    }

    /// Starts one part of `debuggee.cs`, which waits for [`Editor::begin`].
    pub fn launch(part: &str, mut arguments: Value) -> Editor {
        let mut editor = Editor::new();
        (arguments["args"], arguments["program"]) = (json!([part, "an argument"]), json!(editor.source));
        editor.ask("launch", arguments);
        editor.event("initialized");
        editor
    }

    /// Runs a part up to a line.
    pub fn at(part: &str, mark: &str, arguments: Value) -> Editor {
        let mut editor = Editor::launch(part, arguments);
        editor.set_breakpoints(&[(mark, json!({}))]);
        editor.begin();
        assert_eq!(editor.stopped("breakpoint"), mark);
        editor.set_breakpoints(&[]);
        editor
    }

    pub fn begin(&mut self) {
        self.ask("configurationDone", Value::Null);
    }

    pub fn write(&mut self, text: &str) {
        self.adapter.stdin.as_ref().unwrap().write_all(text.as_bytes()).unwrap();
    }

    #[track_caller]
    pub fn response(&mut self) -> Value {
        loop {
            match self.next() {
                message if message["type"] == "response" => return message,
                event => self.events.push(event),
            }
        }
    }

    #[track_caller]
    fn next(&mut self) -> Value {
        self.messages.recv_timeout(TIME_LIMIT).unwrap_or_else(|cause| panic!("{cause}, after {:#?}", self.events))
    }

    /// The body of the answer, or its message.
    #[track_caller]
    pub fn try_ask(&mut self, command: &str, arguments: Value) -> Result<Value, String> {
        self.sent += 1;
        let text =
            json!({ "seq": self.sent, "type": "request", "command": command, "arguments": arguments }).to_string();
        self.write(&format!("Content-Length: {}\r\n\r\n{text}", text.len()));
        let mut response = self.response();
        assert!(response["request_seq"] == self.sent && response["command"] == command, "{response}");
        if response["success"] == true {
            Ok(response["body"].take())
        } else {
            Err(response["message"].as_str().unwrap().to_owned())
        }
    }

    #[track_caller]
    pub fn ask(&mut self, command: &str, arguments: Value) -> Value {
        self.try_ask(command, arguments).unwrap()
    }

    /// The body of the next event of a kind.
    #[track_caller]
    pub fn event(&mut self, name: &str) -> Value {
        loop {
            if let Some(index) = self.events.iter().position(|event| event["event"] == name) {
                return self.events.remove(index)["body"].take();
            }
            assert!(self.events.iter().all(|event| event["event"] != "terminated"), "no {name} in {:#?}", self.events);
            let next = self.next();
            self.events.push(next);
        }
    }

    /// All that has come so far.
    pub fn output(&self, category: &str) -> String {
        let bodies = self.events.iter().map(|event| &event["body"]).filter(|body| body["category"] == category);
        bodies.map(|body| body["output"].as_str().unwrap()).collect()
    }

    /// Waits for a line of standard output.
    pub fn line_of_output(&mut self) -> String {
        while !self.output("stdout").ends_with('\n') {
            let next = self.next();
            self.events.push(next);
        }
        self.output("stdout")
    }

    pub fn line(&self, mark: &str) -> usize {
        let text = std::fs::read_to_string(&self.source).unwrap();
        text.lines().position(|line| line.ends_with(&format!("// @{mark}"))).unwrap() + 1
    }

    pub fn set_breakpoints(&mut self, wanted: &[(&str, Value)]) -> Value {
        let place = |(mark, options): &(&str, Value)| {
            let mut breakpoint = options.clone();
            breakpoint["line"] = self.line(mark).into();
            breakpoint
        };
        let arguments =
            json!({ "source": { "path": self.source }, "breakpoints": wanted.iter().map(place).collect::<Value>() });
        self.ask("setBreakpoints", arguments)["breakpoints"].take()
    }

    pub fn frames(&mut self) -> Vec<Value> {
        items(&self.ask("stackTrace", json!({ "threadId": self.thread }))["stackFrames"]).to_vec()
    }

    /// The innermost one that has source.
    pub fn frame(&mut self) -> Value {
        self.frames().into_iter().find(|frame| frame["source"].is_object()).unwrap()
    }

    /// The mark on the line of the current frame, or else that line.
    pub fn place(&mut self) -> String {
        let (frame, text) = (self.frame(), std::fs::read_to_string(&self.source).unwrap());
        assert_eq!(frame["source"]["path"], json!(self.source));
        let line = text.lines().nth(frame["line"].as_u64().unwrap() as usize - 1).unwrap();
        line.rsplit("// @").next().unwrap().trim().to_owned()
    }

    /// Waits for a stop, and gives its place.
    #[track_caller]
    pub fn stopped(&mut self, reason: &str) -> String {
        let mut event = self.event("stopped");
        assert_eq!(event["reason"], reason, "{event}");
        self.thread = event["threadId"].take();
        self.place()
    }

    pub fn resume(&mut self, command: &str) -> &mut Editor {
        self.ask(command, json!({ "threadId": self.thread }));
        self
    }

    /// Takes each step, which must end at the place beside it.
    #[track_caller]
    pub fn walks(&mut self, steps: &[(&str, &str)]) {
        for (index, (command, place)) in steps.iter().enumerate() {
            assert_eq!(self.resume(command).stopped("step"), *place, "step {index}");
        }
    }

    pub fn try_evaluate(&mut self, expression: &str) -> Result<Value, String> {
        let frame = self.frame()["id"].take();
        self.try_ask("evaluate", json!({ "expression": expression, "frameId": frame, "context": "repl" }))
    }

    /// The result, or the error after a `!`.
    pub fn evaluate(&mut self, expression: &str) -> String {
        self.try_evaluate(expression)
            .map_or_else(|error| format!("!{error}"), |it| it["result"].as_str().unwrap().to_owned())
    }

    /// What has the current frame's variables as its children.
    pub fn locals(&mut self) -> Value {
        let frame = self.frame()["id"].take();
        self.ask("scopes", json!({ "frameId": frame }))["scopes"][0].take()
    }

    pub fn children(&mut self, parent: &Value) -> Vec<Value> {
        items(&self.ask("variables", json!({ "variablesReference": parent["variablesReference"] }))["variables"])
            .to_vec()
    }

    /// Each child as `name = value`.
    pub fn listing(&mut self, parent: &Value) -> Vec<String> {
        let line = |it: &Value| format!("{} = {}", it["name"].as_str().unwrap(), it["value"].as_str().unwrap());
        self.children(parent).iter().map(line).collect()
    }

    #[track_caller]
    pub fn exits(&mut self, code: i32) {
        assert_eq!(self.event("exited")["exitCode"], code, "{:#?}", self.events);
        self.event("terminated");
        assert!(self.events.iter().all(|event| event["event"] != "stopped"), "{:#?}", self.events);
    }
}

impl Drop for Editor {
    fn drop(&mut self) {
        _ = self.adapter.kill();
        _ = self.adapter.wait();
    }
}
