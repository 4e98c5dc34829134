//! A method at each stage from IL to machine code, as text.

use crate::MethodPattern;
use ilrun_ir::{Body, Callee, Inst, Receiver, Receivers, stack_type};
use ilrun_metadata::{Instruction, Opcode, Operand, decode};
use ilrun_tiering::Tiers;
use ilrun_vm::events::{Compilation, Event, Level, Miss, Observer, Trigger, Unit};
use ilrun_vm::{HandlerKind, IlBody, Implementation, Member, Method, Tokens};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use std::fmt::{self, Display, Formatter, from_fn};
use std::time::Instant;

/// The stack states start in this column, unless an instruction is longer.
const STACK_COLUMN: usize = 56;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Il,
    Ir,
    Ssa,
    Clif,
    Asm,
}

impl Stage {
    pub const ALL: [Stage; 5] = [Stage::Il, Stage::Ir, Stage::Ssa, Stage::Clif, Stage::Asm];

    pub fn name(self) -> &'static str {
        match self {
            Stage::Il => "il",
            Stage::Ir => "ir",
            Stage::Ssa => "ssa",
            Stage::Clif => "clif",
            Stage::Asm => "asm",
        }
    }

    fn is_compiled(self) -> bool {
        !matches!(self, Stage::Il | Stage::Ir)
    }
}

/// A method's IL, each instruction with the evaluation stack after it.
pub fn il(method: Method, body: &IlBody) -> impl Display {
    from_fn(move |f| {
        writeln!(f, "{method}")?;
        for (index, local) in body.locals.iter().enumerate() {
            writeln!(f, "  local {index}: {}{}", local.ty, if local.pinned { ", pinned" } else { "" })?;
        }
        for handler in &body.handlers {
            let kind = match handler.kind {
                HandlerKind::Catch(ty) => format!("catch {ty}"),
                HandlerKind::Filter(start) => format!("filter IL_{start:04x}, then"),
                HandlerKind::Finally => "finally".to_owned(),
                HandlerKind::Fault => "fault".to_owned(),
            };
            let [protected, code] = [&handler.protected, &handler.body]
                .map(|range| format!("IL_{:04x}..IL_{:04x}", range.start, range.end));
            writeln!(f, "  try {protected} {kind} {code}")?;
        }
        let (states, fault) = ilrun_ir::stack_states(method, body);
        let mut offset = 0;
        while let Ok(instruction) = decode(&body.code, offset) {
            let text =
                format!("  IL_{offset:04x}  {} {}", instruction.opcode.name(), operand(method, body, instruction));
            match states.get(&offset) {
                Some(stack) => {
                    let entries: Vec<_> = stack.iter().map(|&repr| stack_type(repr)).collect();
                    writeln!(f, "{:STACK_COLUMN$} [{}]", text.trim_end(), entries.join(", "))?;
                }
                None => writeln!(f, "{:STACK_COLUMN$} -", text.trim_end())?,
            }
            offset = instruction.next;
        }
        fault.map_or(Ok(()), |fault| writeln!(f, "  the simulation stopped: {fault}"))
    })
}

fn operand(method: Method, body: &IlBody, instruction: Instruction) -> String {
    let (bits, token) = (instruction.operand, instruction.token());
    match instruction.opcode.operand() {
        Operand::None => String::new(),
        Operand::U8 | Operand::I8 | Operand::U16 | Operand::I32 | Operand::I64 => bits.to_string(),
        Operand::F32 => format!("{:?}", f32::from_bits(bits as u32)),
        Operand::F64 => format!("{:?}", f64::from_bits(bits as u64)),
        Operand::ShortBranch | Operand::Branch => format!("IL_{bits:04x}"),
        Operand::Switch => {
            instruction.switch_targets(&body.code).map(|to| format!("IL_{to:04x}")).collect::<Vec<_>>().join(", ")
        }
        Operand::Token => {
            match body.tokens.as_ref().map_or_else(|| method.scope().resolve(token), |tokens| tokens.resolve(token)) {
                Ok(Member::Type(ty)) => ty.to_string(),
                Ok(Member::Method(method)) => method.to_string(),
                Ok(Member::Field(field)) => field.to_string(),
                Ok(Member::Object(object)) if instruction.opcode == Opcode::Ldstr => format!("{:?}", object.text()),
                Ok(Member::Signature(signature)) => format!("{} {:?}", signature.returns, signature.parameters),
                Ok(Member::Object(_)) | Err(_) => token.to_string(),
            }
        }
    }
}

/// What the interpreter has seen so far: how often each block ran, and whom each indirect call reached.
fn profile(body: &Body, when: impl Display, f: &mut Formatter) -> fmt::Result {
    writeln!(f, "  ; the profile {when}")?;
    for (id, block) in &body.blocks {
        let kind = if block.loop_end.is_some() { ", a loop," } else { "" };
        writeln!(f, "  ; {id} at IL_{:04x}{kind} ran {} times", block.il_offset, body.profile.count(id))?;
        for inst in &block.insts {
            let Some((callee, receivers)) = guessed_call(body, &inst.item) else { continue };
            writeln!(f, "  ;   IL_{:04x} called {callee} {}", inst.il_offset, shares(receivers))?;
        }
    }
    Ok(())
}

/// What a virtual or delegate call names, and whom it has reached.
fn guessed_call<'a>(body: &'a Body, inst: &Inst) -> Option<(String, &'a Receivers)> {
    let Inst::Call(call) = inst else { return None };
    let (callee, site) = match call.callee {
        Callee::Virtual { method, site } => (method.to_string(), site),
        Callee::Delegate { site } => ("a delegate".to_owned(), site),
        Callee::Direct(_) | Callee::Indirect(_) => return None,
    };
    Some((callee, &body.profile.receivers[site as usize]))
}

/// Which guess of optimised code a miss shows to be wrong.
pub(crate) fn explain(Miss { method, il_offset }: Miss) -> String {
    let place = format!("IL_{il_offset:04x} in {method}");
    let Ok(body) = ilrun_ir::OpenBody::prepare(method) else { return format!("{place} was taken to be rare") };
    let here = body.blocks.values().flat_map(|block| &block.insts).filter(|inst| inst.il_offset == il_offset);
    match here.filter_map(|inst| guessed_call(&body, &inst.item)).find(|(_, seen)| !seen.shares().is_empty()) {
        Some((callee, seen)) => {
            let expected: Vec<_> = seen.shares().iter().map(|(receiver, _)| receiver.to_string()).collect();
            format!("the call of {callee} at {place} was expected to reach only {}", expected.join(" or "))
        }
        None => format!("the path at {place} had never run, and was taken to be rare"),
    }
}

fn shares(receivers: &Receivers) -> String {
    let share = |(receiver, share): (Receiver, f32)| format!(", {:.0}% on {receiver}", 100.0 * share);
    format!("{} times{}", receivers.total(), receivers.shares().into_iter().map(share).collect::<String>())
}

fn splices(body: &Body) -> String {
    body.spliced.iter().map(|call| format!("  ; IL_{:04x} spliced {}\n", call.il_offset, call.item)).collect()
}

fn inlining(code: &Compilation, f: &mut Formatter) -> fmt::Result {
    code.inlining.iter().try_for_each(|call| {
        write!(f, "  ; {:1$}IL_{2:04x} ", "", 2 * call.depth as usize, call.il_offset)?;
        match call.refusal {
            None => writeln!(f, "inlined {}", call.callee),
            Some(reason) => writeln!(f, "did not inline {}: {reason}", call.callee),
        }
    })
}

/// Collects the listings of the methods that match a pattern, as they are run and compiled.
pub struct Listings {
    pattern: MethodPattern,
    stage: Stage,
    start: Instant,
    seen: Mutex<Seen>,
}

#[derive(Default)]
struct Seen {
    /// The methods that ran, or that were inlined or spliced into what did.
    methods: Vec<Method>,
    triggers: FxHashMap<Unit, Trigger>,
    /// In order, each thing that happened to one of them. Code is listed when it is made, with the profile of the time.
    history: Vec<(Method, String)>,
}

impl Listings {
    pub fn new(pattern: MethodPattern, stage: Stage) -> Listings {
        Listings { pattern, stage, start: Instant::now(), seen: Mutex::default() }
    }

    pub fn methods(&self) -> Vec<Method> {
        self.seen.lock().methods.clone()
    }

    /// As [`Listings::text`], for a method that has not run, which is first taken as far as the stage.
    pub fn text_without_running(&self, method: Method) -> String {
        match self.bring_to_stage(method) {
            Ok(true) => self.text(method),
            Ok(false) => format!("{method}\n  ; it has no IL, being abstract or native in ilrun\n"),
            Err(cause) => format!("{method}\n  ; it cannot be loaded: {}\n", cause.to_string().trim_end()),
        }
    }

    /// Tells whether the method has IL.
    fn bring_to_stage(&self, method: Method) -> ilrun_vm::Result<bool> {
        if method.is_abstract() || matches!(method.implementation()?, Implementation::Native(_)) {
            return Ok(false);
        }
        if self.stage.is_compiled() {
            Tiers::of(method.runtime()).compile_now(method)?;
        } else if self.stage != Stage::Il {
            ilrun_ir::prepare(method)?;
        }
        Ok(true)
    }

    /// A method at the chosen stage, and what has become of it. If it has no code, its IR stands for later stages.
    pub fn text(&self, method: Method) -> String {
        let seen = self.seen.lock();
        let history: String = seen.history.iter().filter(|(of, _)| *of == method).map(|(_, text)| &**text).collect();
        let (was_compiled, ran) =
            (seen.triggers.keys().any(|unit| unit.method == method), seen.methods.contains(&method));
        drop(seen);
        let body = ilrun_ir::prepared(method);
        let listing = match (self.stage, method.il(), body) {
            (Stage::Il, Some(body), _) => il(method, body).to_string(),
            (Stage::Ir, _, Some(body)) => format!("{}{}", *body, splices(&body)),
            _ if was_compiled => return history,
            _ => format!("{method}\n  ; it has no machine code of its own\n"),
        };
        let when = if was_compiled {
            "at the end of the run, without the blocks that ran compiled"
        } else {
            "at the end of the run"
        };
        let counts = body.filter(|body| ran && body.packed().work_done() > 0);
        let counts = counts.map(|body| from_fn(|f| profile(&body, when, f)).to_string());
        listing + &counts.unwrap_or_default() + &history
    }

    fn note(&self, method: Method, text: Option<String>) {
        let mut seen = self.seen.lock();
        if !seen.methods.contains(&method) {
            seen.methods.push(method);
        }
        let entry = text.map(|text| (method, text)).filter(|entry| !seen.history.contains(entry));
        seen.history.extend(entry);
    }

    fn compiled(&self, code: &Compilation, f: &mut Formatter) -> fmt::Result {
        let trigger = self.seen.lock().triggers.get(&code.unit).and_then(|trigger| trigger.counter());
        let cause = trigger.map(|(counter, count)| format!(" after {count} {counter}")).unwrap_or_default();
        let cause = match code.level {
            Level::Baseline => format!(" in one pass{cause}"),
            Level::Quick => format!(" quickly{cause}"),
            Level::Optimized => cause,
        };
        let Some(listing) = &code.listing else { return writeln!(f, "  ; compiled{cause}: {}", code.unit) };
        writeln!(f, "{}\n  ; compiled{cause}, to {} bytes", code.unit, code.addresses.len())?;
        if let Some(body) = ilrun_ir::prepared(code.unit.method) {
            if body.packed().work_done() > 0 {
                let elapsed = self.start.elapsed().as_secs_f64() * 1e3;
                profile(&body, format_args!("when this compilation ended, {elapsed:.1} ms into the run"), f)?;
            }
            f.write_str(&splices(&body))?;
        }
        inlining(code, f)?;
        f.write_str(match self.stage {
            Stage::Ssa => &listing.ssa,
            Stage::Clif => &listing.clif,
            _ => &listing.asm,
        })
    }
}

impl Observer for Listings {
    fn observe(&self, event: Event) {
        let remark = |method: Method, text: fmt::Arguments| {
            if self.pattern.matches(method) {
                self.note(method, Some(format!("  ; {text}\n")));
            }
        };
        match event {
            Event::Interpreted(method) if self.pattern.matches(method) => self.note(method, None),
            Event::Queued(unit, trigger) if self.pattern.matches(unit.method) => {
                self.seen.lock().triggers.insert(unit, trigger);
            }
            Event::Compiled(code, _) => {
                if self.pattern.matches(code.unit.method) {
                    self.note(code.unit.method, Some(from_fn(|f| self.compiled(code, f)).to_string()));
                }
                for call in code.inlining.iter().filter(|call| call.refusal.is_none()) {
                    remark(call.callee, format_args!("inlined into {}", code.unit));
                }
            }
            Event::MethodLoaded(caller, _) => {
                for call in ilrun_ir::OpenBody::prepared(caller).iter().flat_map(|body| &body.spliced) {
                    remark(call.item, format_args!("spliced into {caller}"));
                }
            }
            Event::Reprofiling(unit, miss) => remark(
                unit.method,
                format_args!("{unit} missed its guesses, and was profiled again: {}", explain(miss)),
            ),
            Event::NotCompiled(unit, reason) => remark(unit.method, format_args!("{unit} was not compiled: {reason}")),
            Event::LoopEntered(unit) => remark(unit.method, format_args!("the interpreter entered the code of {unit}")),
            _ => {}
        }
    }

    fn wants_listing(&self, method: Method) -> bool {
        self.stage.is_compiled() && self.pattern.matches(method)
    }
}
