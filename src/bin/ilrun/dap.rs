//! `ilrun dap`: the debug adapter that an editor starts.
//!
//! The debugger itself lives in the program's process and speaks the protocol on a socket. This starts that process, or
//! connects to a host's, and then passes messages on. Its own part is what a process cannot tell of itself: its output
//! and its exit status.

mod launch;

use std::io::{self, BufRead, BufReader};
use std::os::unix::net::UnixStream;
use std::sync::mpsc;
use std::time::Duration;

use ilrun_debugger::Failure;
use ilrun_debugger::protocol::{Sender, command, receive, required};
use serde_json::{Value, json};

use super::Result;
use launch::Launched;

/// How often a launched program is looked at.
const TICK: Duration = Duration::from_millis(10);

type Outcome<T> = std::result::Result<T, Failure>;

enum Input {
    /// `None` is the end of the stream.
    Editor(Option<Outcome<Value>>),
    Debugger(Option<Outcome<Value>>),
}

struct Adapter {
    editor: Sender,
    inputs: mpsc::Sender<Input>,
    /// The editor's `initialize`, which the debugger needs too.
    introduction: Value,
    program: Option<Launched>,
    debugger: Option<Sender>,
    /// From `launch` or `attach` on, the requests that the debugger has yet to answer.
    unanswered: Vec<Value>,
    has_begun: bool,
}

pub fn execute() -> Result<i32> {
    let (inputs, received) = mpsc::channel();
    read_messages(BufReader::new(io::stdin()), inputs.clone(), Input::Editor)?;
    let (editor, introduction, unanswered) = (Sender::new(io::stdout()), Value::Null, Vec::new());
    let mut adapter =
        Adapter { editor, inputs, introduction, program: None, debugger: None, unanswered, has_begun: false };
    while !adapter.editor.is_broken() {
        let input = received.recv_timeout(if adapter.program.is_some() { TICK } else { Duration::from_secs(60) }).ok();
        // What the program printed before it stopped comes before the news that it has.
        adapter.program.iter_mut().for_each(|program| program.forward_output(&adapter.editor));
        match input {
            Some(Input::Editor(None)) => break,
            Some(Input::Editor(Some(Ok(request)))) if matches!(command(&request), Ok("disconnect")) => {
                adapter.program = None;
                adapter.editor.respond(&request, Ok(Value::Null));
                break;
            }
            Some(Input::Editor(Some(Ok(request)))) => {
                if let Some(outcome) = adapter.answer(&request).transpose() {
                    adapter.editor.respond(&request, outcome);
                }
            }
            Some(Input::Editor(Some(Err(cause)))) => adapter.editor.respond(&Value::Null, Err(cause)),
            Some(Input::Debugger(Some(message))) => message.into_iter().for_each(|message| adapter.relay(message)),
            Some(Input::Debugger(None)) => adapter.lose_debugger(),
            None => {}
        }
        adapter.look_at_program();
    }
    Ok(0)
}

fn read_messages(
    mut stream: impl BufRead + Send + 'static,
    inputs: mpsc::Sender<Input>,
    wrap: fn(Option<Outcome<Value>>) -> Input,
) -> io::Result<()> {
    let read = move || {
        let messages = std::iter::from_fn(|| receive(&mut stream)).map(Some).chain([None]);
        _ = messages.map(wrap).try_for_each(|input| inputs.send(input));
    };
    std::thread::Builder::new().spawn(read).map(drop)
}

impl Adapter {
    /// Gives nothing if the debugger is to answer.
    fn answer(&mut self, request: &Value) -> Outcome<Option<Value>> {
        let (command, arguments) = (command(request)?, &request["arguments"]);
        let awaits_debugger = self.program.as_ref().is_some_and(|program| program.socket.is_some());
        match command {
            "initialize" => {
                self.introduction = request.clone();
                return Ok(Some(ilrun_debugger::capabilities()));
            }
            "launch" | "attach" if self.has_begun => return Err("this session has had its program".into()),
            "launch" => {
                let program = self.program.insert(Launched::start(arguments)?);
                self.has_begun = true;
                if program.socket.is_none() {
                    return Ok(Some(Value::Null));
                }
            }
            "attach" => {
                let socket = required(arguments, "socket", Value::as_str)?;
                let stream =
                    UnixStream::connect(socket).map_err(|cause| format!("cannot attach to {socket}: {cause}"))?;
                self.connect(stream)?;
                self.has_begun = true;
            }
            _ if self.debugger.is_none() && !awaits_debugger => {
                return Err(format!("{command} needs a program that is being debugged").into());
            }
            _ => {}
        }
        self.unanswered.push(request.clone());
        self.debugger.iter().for_each(|debugger| debugger.pass_on(request.clone()));
        Ok(None)
    }

    fn connect(&mut self, stream: UnixStream) -> io::Result<()> {
        read_messages(BufReader::new(stream.try_clone()?), self.inputs.clone(), Input::Debugger)?;
        let debugger = self.debugger.insert(Sender::new(stream));
        let backlog = [&self.introduction].into_iter().filter(|it| !it.is_null()).chain(&self.unanswered);
        backlog.for_each(|request| debugger.pass_on(request.clone()));
        Ok(())
    }

    fn relay(&mut self, message: Value) {
        self.program.iter_mut().for_each(|program| program.complaints = None);
        if message["type"] == "response" {
            let Some(index) = self.unanswered.iter().position(|request| {
                request["seq"] == message["request_seq"] && request["command"] == message["command"]
            }) else {
                return;
            };
            self.unanswered.remove(index);
        }
        if message.is_object() && message["event"] != "terminated" {
            self.editor.send(message);
        }
    }

    fn lose_debugger(&mut self) {
        self.debugger = None;
        if self.program.is_none() {
            self.end("the program has ended, or has another editor");
        }
    }

    fn end(&mut self, why: &str) {
        self.unanswered.drain(..).for_each(|request| self.editor.respond(&request, Err(why.into())));
        self.editor.event("terminated", json!({}));
    }

    fn look_at_program(&mut self) {
        let Some(program) = &mut self.program else { return };
        // The debugger's last words come first, and its stream ends with its process.
        if let Some(status) = program.status().filter(|_| self.debugger.is_none()) {
            program.forward_output(&self.editor);
            let why = program.last_words();
            self.program = None;
            self.editor.event("exited", json!({ "exitCode": status }));
            self.end(&why);
        } else if let Some(stream) = program.socket.as_ref().and_then(|socket| UnixStream::connect(socket).ok()) {
            program.forget_socket();
            if let Err(cause) = self.connect(stream) {
                self.program = None;
                self.end(&cause.to_string());
            }
        }
    }
}
