//! Answers an editor's requests, one at a time.

use crate::breakpoints::{Breakpoint, EXCEPTION_FILTERS, ExceptionFilter};
use crate::control::{Debugger, Stop, TICK};
use crate::evaluate::{self, Scope};
use crate::frames::{FrameId, Stack, stacks};
use crate::memory::Inspector;
use crate::names::method_name;
use crate::protocol::{Sender, command, optional, receive, required, text_pairs};
use crate::stepping::{Direction, Step};
use crate::variables::{Node, Page};
use crate::{Outcome, fail};
use ilrun_vm::Runtime;
use serde_json::{Value, json};
use std::io::BufReader;
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Weak, mpsc};
use std::time::Duration;

/// An editor that reads nothing for this long is dropped.
const PATIENCE: Duration = Duration::from_secs(30);
const MOST_INNER_EXCEPTIONS: usize = 8;

/// The answer to `initialize`.
pub fn capabilities() -> Value {
    let filter = |(name, label, _): (&str, &str, &str)| {
        json!({
            "filter": name,
            "label": label,
            "default": name == "unhandled",
            "supportsCondition": true,
            "conditionDescription": "Types with commas between. Begin with ! for all others.",
        })
    };
    json!({
        "supportsConfigurationDoneRequest": true,
        "supportsConditionalBreakpoints": true,
        "supportsHitConditionalBreakpoints": true,
        "supportsLogPoints": true,
        "supportsEvaluateForHovers": true,
        "supportsSetVariable": true,
        "supportsExceptionInfoRequest": true,
        "supportsExceptionFilterOptions": true,
        "supportsDelayedStackTraceLoading": true,
        "supportsClipboardContext": true,
        "exceptionBreakpointFilters": EXCEPTION_FILTERS.map(filter),
    })
}

/// Serves editors until the socket is closed. One that comes while another is attached is told so.
pub fn listen(debugger: &Arc<Debugger>, runtime: &Weak<Runtime>) {
    let mut current = None::<std::thread::JoinHandle<()>>;
    while let (Some(stream), Some(runtime)) = (debugger.socket.accept(), runtime.upgrade()) {
        let is_taken = || current.as_ref().is_some_and(|session| !session.is_finished());
        // The last one may be just leaving.
        (0..10).take_while(|_| is_taken()).for_each(|_| std::thread::sleep(TICK));
        if is_taken() {
            let editor = Sender::new(stream);
            editor.output("important", "Another editor is attached to this program.\n");
            editor.event("terminated", json!({}));
            continue;
        }
        let (debugger, thread) = (debugger.clone(), std::thread::Builder::new().name("ilrun editor".to_owned()));
        current = thread.spawn(move || _ = serve(&debugger, &runtime, &stream)).ok();
    }
}

fn serve(debugger: &Arc<Debugger>, runtime: &Arc<Runtime>, stream: &UnixStream) -> std::io::Result<()> {
    stream.set_write_timeout(Some(PATIENCE))?;
    let (editor, (is_open, closed)) = (Arc::new(Sender::new(stream.try_clone()?)), mpsc::channel::<()>());
    let mut session = Session { debugger, runtime, editor: editor.clone(), breakpoints_made: 0, stops_on_entry: false };
    let keep_watch = move || {
        while closed.recv_timeout(TICK) == Err(mpsc::RecvTimeoutError::Timeout) && !editor.is_broken() {
            debugger.watchdog.look(runtime);
            if runtime.stopped().is_some() {
                editor.event("terminated", json!({}));
                break;
            }
        }
        _ = stream.shutdown(Shutdown::Both);
    };
    std::thread::scope(|scope| {
        let is_open = is_open;
        std::thread::Builder::new().name("ilrun watchdog".to_owned()).spawn_scoped(scope, keep_watch)?;
        let mut input = BufReader::new(stream);
        while receive(&mut input).is_some_and(|message| session.handle(message)) {}
        debugger.detach();
        drop(is_open);
        // A breakpoint's condition may outlast the session, and must still be ended.
        while debugger.watchdog.look(runtime) && runtime.stopped().is_none() {
            std::thread::sleep(TICK);
        }
        Ok(())
    })
}

struct Session<'a> {
    debugger: &'a Arc<Debugger>,
    runtime: &'a Arc<Runtime>,
    editor: Arc<Sender>,
    breakpoints_made: u64,
    stops_on_entry: bool,
}

/// What a request does once it has been answered, so that the events which follow come after the answer.
enum Sequel {
    Nothing,
    Attach,
    Begin,
    Resume(Option<Step>),
    Pause(u32),
    Leave,
}

fn thread_id(arguments: &Value) -> Outcome<u32> {
    required(arguments, "threadId", |id| id.as_u64()?.try_into().ok())
}

fn count(arguments: &Value, name: &str) -> Outcome<Option<usize>> {
    Ok(optional(arguments, name, Value::as_u64)?.filter(|&count| count > 0).map(|count| count as usize))
}

impl Session<'_> {
    /// Tells whether the session goes on.
    fn handle(&mut self, message: Outcome<Value>) -> bool {
        let (request, mut sequel) = (message.as_ref().cloned().unwrap_or_default(), Sequel::Nothing);
        let outcome = message.and_then(|request| self.answer(command(&request)?, &request["arguments"], &mut sequel));
        self.editor.respond(&request, outcome);
        match sequel {
            Sequel::Nothing => {}
            Sequel::Attach => {
                self.debugger.lock().editor = Some(self.editor.clone());
                self.editor.event("initialized", json!({}));
            }
            Sequel::Begin => {
                if std::mem::take(&mut self.stops_on_entry) {
                    self.debugger.resume(Some(Step::Next { thread: None, reason: "entry" }));
                }
                self.debugger.change(|state| state.is_configured = true);
            }
            Sequel::Resume(step) => self.debugger.resume(step),
            Sequel::Pause(thread) => self.pause(thread),
            Sequel::Leave => return false,
        }
        true
    }

    fn answer(&mut self, command: &str, arguments: &Value, sequel: &mut Sequel) -> Outcome<Value> {
        *sequel = match command {
            "initialize" => {
                let origin = ["linesStartAt1", "columnsStartAt1"].map(|name| u32::from(arguments[name] == false));
                self.debugger.lock().settings.origin = origin;
                return Ok(capabilities());
            }
            "launch" | "attach" => self.configure(arguments).map(|()| Sequel::Attach)?,
            "disconnect" => Sequel::Leave,
            _ if self.debugger.lock().editor.is_none() => fail!("{command} must come after launch or attach"),
            "setBreakpoints" => return self.set_breakpoints(arguments),
            "setExceptionBreakpoints" => return self.set_exception_breakpoints(arguments),
            "configurationDone" => Sequel::Begin,
            "threads" => return self.threads(),
            "pause" => Sequel::Pause(thread_id(arguments)?),
            "continue" | "next" | "stepIn" | "stepOut" | "stackTrace" if self.debugger.lock().stop.is_none() => {
                fail!("the program is running")
            }
            "continue" => Sequel::Resume(None),
            "next" => self.step(arguments, Direction::Over)?,
            "stepIn" => self.step(arguments, Direction::In)?,
            "stepOut" => self.step(arguments, Direction::Out)?,
            "stackTrace" => return self.stack_trace(arguments),
            "scopes" => return self.scopes(arguments),
            "variables" => return self.variables(arguments),
            "setVariable" => return self.set_variable(arguments),
            "evaluate" => return self.evaluate(arguments),
            "exceptionInfo" => return self.exception_info(arguments),
            _ => fail!("ilrun does not support the request {command}"),
        };
        Ok(if command == "continue" { json!({ "allThreadsContinued": true }) } else { Value::Null })
    }

    fn configure(&mut self, arguments: &Value) -> Outcome<()> {
        let seconds =
            |value: &Value| Duration::try_from_secs_f64(value.as_f64().filter(|it| *it > 0.0 && *it < 1e6)?).ok();
        let state = &mut *self.debugger.lock();
        if state.editor.is_some() {
            fail!("the editor is attached already");
        }
        self.stops_on_entry = optional(arguments, "stopOnEntry", Value::as_bool)?.unwrap_or(false);
        state.paths.moved = optional(arguments, "sourceFileMap", text_pairs)?.unwrap_or_default();
        state.settings.is_just_my_code = optional(arguments, "justMyCode", Value::as_bool)?.unwrap_or(true);
        state.settings.time_limit =
            optional(arguments, "evaluationTimeout", seconds)?.unwrap_or(state.settings.time_limit);
        Ok(())
    }

    fn set_breakpoints(&mut self, arguments: &Value) -> Outcome<Value> {
        let path = required(&arguments["source"], "path", Value::as_str)?;
        let given = optional(arguments, "breakpoints", Value::as_array)?.map_or(&[][..], Vec::as_slice);
        self.job(0, |debugger, inspector| {
            inspector.thread.runtime().assemblies().into_iter().for_each(|assembly| _ = debugger.module(assembly));
            Ok(())
        })?;
        let state = &mut *self.debugger.lock();
        state.paths.known.retain(|known| known != path);
        state.paths.known.insert(0, path.to_owned());
        state.breakpoints.retain(|breakpoint| breakpoint.path != path);
        let mut answers = Vec::new();
        for given in given {
            self.breakpoints_made += 1;
            match Breakpoint::parse(self.breakpoints_made, path, given, state.settings.origin) {
                Ok(breakpoint) => {
                    self.debugger.modules().iter().for_each(|module| _ = breakpoint.bind(module, &state.paths));
                    answers.push(state.describe(&breakpoint));
                    state.breakpoints.push(Arc::new(breakpoint));
                }
                Err(cause) => answers.push(json!({ "verified": false, "reason": "failed", "message": cause.0 })),
            }
        }
        self.debugger.mark_breakpoints(state);
        Ok(json!({ "breakpoints": answers }))
    }

    fn set_exception_breakpoints(&self, arguments: &Value) -> Outcome<Value> {
        let list = |name| optional(arguments, name, Value::as_array).map(|list| list.into_iter().flatten());
        let plain = list("filters")?.map(|name| ExceptionFilter::parse(name.as_str().unwrap_or_default(), ""));
        let conditional = list("filterOptions")?.map(|it| {
            let condition = optional(it, "condition", Value::as_str)?.unwrap_or_default();
            ExceptionFilter::parse(required(it, "filterId", Value::as_str)?, condition)
        });
        let filters = plain.chain(conditional).collect::<Outcome<Vec<_>>>()?;
        let answers = vec![json!({ "verified": true }); filters.len()];
        self.debugger.lock().exception_filters = filters;
        Ok(json!({ "breakpoints": answers }))
    }

    fn job<T: Send + 'static>(
        &self,
        on: u32,
        work: impl FnOnce(&Debugger, &Inspector) -> Outcome<T> + Send + 'static,
    ) -> Outcome<T> {
        self.debugger.run_job(self.runtime, on, work)
    }

    fn stacks(&self) -> Outcome<Vec<Stack>> {
        self.job(0, |_, inspector| Ok(stacks(inspector.thread)))
    }

    fn frames(&self, arguments: &Value) -> Outcome<Vec<FrameId>> {
        let id = thread_id(arguments)?;
        let stack = self.stacks()?.into_iter().find(|stack| stack.thread == id);
        stack.map(|stack| stack.frames).ok_or_else(|| format!("there is no thread {id}").into())
    }

    fn threads(&self) -> Outcome<Value> {
        let threads = self.stacks()?.into_iter().map(|stack| json!({ "id": stack.thread, "name": stack.name }));
        Ok(json!({ "threads": threads.collect::<Value>() }))
    }

    fn step(&self, arguments: &Value, direction: Direction) -> Outcome<Sequel> {
        let (frames, settings) = (self.frames(arguments)?, self.debugger.lock().settings);
        // A breakpoint can stop a thread where a step would not.
        let is_origin = |&(depth, frame): &(usize, &FrameId)| {
            self.debugger.is_users(frame.method, settings)
                || (depth == 0 && self.debugger.source_of(frame.method).is_some())
        };
        Ok(Sequel::Resume(Some(match frames.iter().enumerate().find(is_origin) {
            Some((_, origin)) => Step::From { direction, origin: origin.clone(), is_suspended: false, machine: None },
            None => Step::Next { thread: None, reason: "step" },
        })))
    }

    fn pause(&self, asked: u32) {
        let was_running = self.debugger.change(|state| {
            let was_running = state.stop.is_none();
            (_, state.step) = (state.stop.get_or_insert_with(Stop::default), None);
            was_running
        });
        if !was_running {
            return;
        }
        // Threads are held within a few instructions, once they get a core.
        std::thread::sleep(TICK);
        let (stacks, settings) = (self.stacks().unwrap_or_default(), self.debugger.lock().settings);
        let is_users = |stack: &Stack| stack.frames.iter().any(|frame| self.debugger.is_users(frame.method, settings));
        let busy = stacks.iter().filter(|stack| !stack.frames.is_empty());
        let Some(chosen) = busy.min_by_key(|stack| (!is_users(stack), stack.thread != asked)) else {
            // The host is between calls.
            return self.debugger.resume(Some(Step::Next { thread: None, reason: "pause" }));
        };
        self.debugger.lock().stop.iter_mut().for_each(|stop| stop.thread = chosen.thread);
        self.editor
            .event("stopped", json!({ "reason": "pause", "threadId": chosen.thread, "allThreadsStopped": true }));
    }

    fn stack_trace(&self, arguments: &Value) -> Outcome<Value> {
        let (frames, settings) = (self.frames(arguments)?, self.debugger.lock().settings);
        let mut frames: Vec<_> =
            frames.into_iter().map(|frame| (self.debugger.source_of(frame.method), frame)).collect();
        if settings.is_just_my_code {
            // Of each stretch of other people's code, this leaves the method that the user's called.
            frames.reverse();
            frames.dedup_by(|inner, outer| inner.0.is_none() && outer.0.is_none());
            frames.reverse();
        }
        let (total, [lines, columns]) = (frames.len(), settings.origin);
        let wanted = frames.into_iter().skip(count(arguments, "startFrame")?.unwrap_or(0));
        let describe = |(module, frame): (Option<Arc<crate::sources::Module>>, FrameId)| {
            let name = method_name(frame.method);
            let at = module.as_ref().and_then(|it| Some((it, *it.statement_near(frame.method.row, frame.il_offset)?)));
            let state = &mut *self.debugger.lock();
            let id = state.number(Node::Frame(frame));
            let Some((module, at)) = at else {
                return json!({ "id": id, "name": name, "line": 0, "column": 0, "presentationHint": "subtle" });
            };
            let path = state.paths.for_editor(&module.documents[&at.document]);
            json!({
                "id": id,
                "name": name,
                "source": { "name": path.rsplit('/').next(), "path": path },
                "line": at.line.map(|line| line.saturating_sub(lines)),
                "column": at.column.saturating_sub(columns),
                "endLine": at.end_line.saturating_sub(lines),
                "endColumn": at.end_column.saturating_sub(columns),
            })
        };
        let shown: Value = wanted.take(count(arguments, "levels")?.unwrap_or(total)).map(describe).collect();
        Ok(json!({ "stackFrames": shown, "totalFrames": total }))
    }

    fn node(&self, arguments: &Value, name: &str) -> Outcome<Node> {
        self.debugger.lock().node(required(arguments, name, Value::as_u64)?)
    }

    fn scopes(&self, arguments: &Value) -> Outcome<Value> {
        self.node(arguments, "frameId")?;
        let locals = json!({ "name": "Locals", "presentationHint": "locals", "variablesReference": arguments["frameId"], "expensive": false });
        Ok(json!({ "scopes": [locals] }))
    }

    fn variables(&self, arguments: &Value) -> Outcome<Value> {
        let (node, filter) = (self.node(arguments, "variablesReference")?, &arguments["filter"]);
        let (start, count) = (count(arguments, "start")?.unwrap_or(0), count(arguments, "count")?);
        let page = Page { has_items: filter != "named", has_members: filter != "indexed", start, count };
        self.job(node.frame().thread, move |debugger, inspector| {
            let children = debugger.children(inspector, &node, page)?;
            let described = children.into_iter().map(|child| debugger.describe(inspector, node.frame(), child));
            Ok(json!({ "variables": described.collect::<Value>() }))
        })
    }

    fn set_variable(&self, arguments: &Value) -> Outcome<Value> {
        let (node, name) =
            (self.node(arguments, "variablesReference")?, required(arguments, "name", Value::as_str)?.to_owned());
        let expression = evaluate::parse(required(arguments, "value", Value::as_str)?)?;
        self.job(node.frame().thread, move |debugger, inspector| {
            let child = debugger.child_named(inspector, &node, &name)?;
            let value = inspector.evaluate(&expression, &debugger.scope(inspector, node.frame())?)?;
            inspector.assign(child.operand.as_ref().map_err(|cause| &cause.0)?, &value)?;
            Ok(debugger.describe(inspector, node.frame(), child))
        })
    }

    fn evaluate(&self, arguments: &Value) -> Outcome<Value> {
        let text = required(arguments, "expression", Value::as_str)?.to_owned();
        let (expression, is_whole) = (evaluate::parse(&text)?, arguments["context"] == "clipboard");
        if arguments["context"] == "hover" && expression.has_effects() {
            fail!("a hover calls no method and assigns nothing");
        }
        let frame = match arguments["frameId"].is_null() {
            false => Some(self.node(arguments, "frameId")?.frame().clone()),
            true => None,
        };
        self.job(frame.as_ref().map_or(0, |frame| frame.thread), move |debugger, inspector| {
            let scope = frame.as_ref().map_or(Ok(Scope::default()), |frame| debugger.scope(inspector, frame))?;
            let value = inspector.evaluate(&expression, &scope)?;
            let mut answer =
                debugger.describe_value(inspector, frame.as_ref(), &value, Some(expression.as_operand(&text)));
            answer["result"] =
                inspector.whole_text(&value).filter(|_| is_whole).map_or(answer["value"].take(), Value::from);
            Ok(answer)
        })
    }

    fn exception_info(&self, arguments: &Value) -> Outcome<Value> {
        let id = thread_id(arguments)?;
        let thrown =
            self.debugger.lock().stop.as_ref().filter(|stop| stop.thread == id).and_then(|stop| stop.exception.clone());
        let (exception, mode) = thrown.ok_or("the thread has not stopped for an exception")?;
        self.job(id, move |_, inspector| {
            let chain = std::iter::successors(Some(exception.on(inspector.thread)), |outer| outer.get("_innerException").ok()?);
            let describe = |exception| {
                let (value, name) = (inspector.value_of(Some(exception)), exception.ty().to_string());
                let text = |getter| inspector.whole_text(&inspector.call_named(value.as_ref().ok()?, getter, &[]).ok()?);
                let [message, trace] = ["get_Message", "get_StackTrace"].map(|getter| text(getter).unwrap_or_default());
                json!({ "typeName": exception.ty().name(), "fullTypeName": name, "message": message, "stackTrace": trace })
            };
            let all: Vec<_> = chain.take(MOST_INNER_EXCEPTIONS).map(describe).collect();
            let nest = |inner, mut outer: Value| {
                outer["innerException"] = json!([inner]);
                outer
            };
            let details = all.into_iter().rev().reduce(nest).unwrap_or_default();
            Ok(json!({ "exceptionId": details["fullTypeName"], "description": details["message"], "breakMode": mode, "details": details }))
        })
    }
}
