//! The baseline compiler: one pass from a method's IR to x86-64, in a twentieth of the time that Cranelift takes.
//!
//! A large program has thousands of methods that are called some hundreds of times. Interpreting them is slow, and no
//! cleverer compilation would be earned back. So this one builds no graph, and looks no further ahead than `liveness` does.
//!
//! The frame is the interpreter's, word for word, and `registers` holds the words that were used last. So filters can be
//! interpreted on it, and a frame that finds itself in a long loop can be handed over to the interpreter, and from there
//! to optimised code. Such code runs too seldom to stay in the processor's cache, so it is written to be short: what is
//! long goes in `routines`. The rare operations are left out, and a method that has one goes to Cranelift.
//!
//! | file | what it writes |
//! |---|---|
//! | `control` | blocks, and the ways between them. Start here |
//! | `frame` | the way in and the way out, polls and probes |
//! | `arithmetic`, `memory`, `objects`, `calls` | each instruction |
//! | `inlining` | short callees, in words of their own |
//! | `x86`, `assembly` | the bytes |

mod arithmetic;
mod assembly;
mod calls;
mod control;
mod frame;
mod inlining;
mod listing;
mod liveness;
mod memory;
mod objects;
mod registers;
mod routines;
mod x86;

pub use listing::list;
pub use routines::Routine;

use crate::assumptions::Assumptions;
use crate::relocatable::{Blueprint, Relocatable, RelocationKind, Scope};
use crate::{Error, Settings};
use assembly::{Assembled, Assembly, Label};
use frame::Frame;
use ilrun_ir::{Inst, OpenBody};
use ilrun_vm::events::{Inlining, Level};
use ilrun_vm::{InlineScope, Method, Spot, Symbol, Ty};
use liveness::{Liveness, Placed, Words};
use registers::State;

/// Says that a method has something which this compiler does not write.
struct Unsupported;

type Written<T = ()> = Result<T, Unsupported>;

/// All but the code that a function is made of.
struct Function<'a> {
    method: Method,
    settings: &'a Settings,
    frame: Frame,
    symbols: Vec<Symbol>,
    /// In a template, what each word of an instance's table stands for, and the types among those that it makes objects of.
    blanks: Vec<Symbol>,
    instantiated: Vec<Ty>,
    scopes: Vec<InlineScope>,
    assumptions: Assumptions,
    inlining: Vec<Inlining>,
    inlined_size: usize,
    /// Of its IR, once a loop has needed that.
    fingerprint: Option<u32>,
}

/// Writes one body: the method's own, or one that is inlined.
struct Writer<'a, 's> {
    asm: &'a mut Assembly,
    function: &'a mut Function<'s>,
    placed: Placed<'a>,
    liveness: &'a Liveness,
    state: State,
    /// With those of the bodies that it is inlined into.
    fixed: Words,
    pointers: Words,
    /// What matters before the instruction, after it, and all through it.
    live_before: Words,
    live_after: Words,
    live_across: Words,
    /// Where an exception goes, and what is needed there, which must therefore be in memory.
    pad: Option<Label>,
    guarded: Words,
    spot: Spot,
    /// Where an inlined body returns to.
    exit: Option<inlining::Exit>,
}

/// Also tells what it has inlined.
pub fn compile(method: Method, settings: &Settings) -> Result<Option<(Relocatable<'static>, Vec<Inlining>)>, Error> {
    let body = OpenBody::prepare(method)?;
    let Some(frame) = Frame::new(&body) else { return Ok(None) };
    let placed = Placed { body: &body, first_word: 0 };
    let liveness = Liveness::new(placed, !ilrun_ir::is_optimized(method.owner.assembly));
    let (symbols, blanks, instantiated, assumptions, inlining, inlined_size) = Default::default();
    let scopes = vec![InlineScope { method, first_handler: 0, caller: None }];
    let mut function = Function {
        method,
        settings,
        frame,
        symbols,
        blanks,
        instantiated,
        scopes,
        assumptions,
        inlining,
        inlined_size,
        fingerprint: None,
    };
    function.assumptions.use_body(method);
    let mut asm = Assembly::for_size(body.size());
    if Writer::new(&mut asm, &mut function, placed, &liveness).method().is_err() {
        return Ok(None);
    }

    let Assembled { bytes, relocations, call_sites } = asm.finish();
    let Function { frame, mut symbols, blanks, instantiated, scopes, assumptions, inlining, .. } = function;
    let is_instantiated = |symbol| matches!(symbol, Symbol::Type(ty) if instantiated.contains(&ty));
    let blueprint = Blueprint {
        bytes: bytes.into(),
        level: Level::Baseline,
        shift: None,
        shares_frame: body.has_filters(),
        relocations,
        blanks: blanks.iter().map(|&blank| (blank.listed_in(&mut symbols), is_instantiated(blank))).collect(),
        layout: frame.layout(call_sites, liveness.fixed & liveness.pointers),
        scopes: scopes.into_iter().map(|scope| Scope::new(scope, &mut symbols)).collect(),
    };
    let is_portable = !assumptions.is_bound_to_process;
    Ok(Some((Relocatable { blueprint, symbols, assumptions: assumptions.made, is_portable }, inlining)))
}

impl<'a, 's> Writer<'a, 's> {
    fn new(asm: &'a mut Assembly, function: &'a mut Function<'s>, placed: Placed<'a>, liveness: &'a Liveness) -> Self {
        let (state, [live_before, live_after, live_across, guarded], pad, spot, exit) = Default::default();
        let Liveness { fixed, pointers, .. } = *liveness;
        Writer {
            asm,
            function,
            placed,
            liveness,
            state,
            fixed,
            pointers,
            live_before,
            live_after,
            live_across,
            pad,
            guarded,
            spot,
            exit,
        }
    }

    fn instruction(&mut self, inst: &Inst) -> Written {
        match *inst {
            Inst::Move { dst, src } => self.copy_operand(self.placed.words(dst), src),
            Inst::Unary { op, num, dst, a } => self.unary(op, num, dst, a)?,
            Inst::Binary { op, num, dst, a, b } => self.binary(op, num, dst, a, b)?,
            Inst::Compare { cond, num, dst, a, b } => self.compare(cond, num, dst, a, b),
            Inst::Vector { .. } => return Err(Unsupported),
            Inst::Check { cond, num, a, b, fault } => self.check(cond, num, a, b, fault),
            Inst::Load { dst, place, repr, volatile } => self.load(dst, place, repr, volatile),
            Inst::Store { place, repr, src, .. } => self.store(place, repr, src),
            Inst::Clear { place, repr } => self.clear(place, repr),
            Inst::AddressOf { dst, place } => self.address_of(dst, place),
            Inst::Index { dst, base, index, length, size } => self.index(dst, base, index, length, size),
            Inst::Atomic { op, scalar, dst, address, value, expected } => {
                self.atomic(op, scalar, dst, [address, value, expected])?
            }
            Inst::Fence { full: true } => self.asm.fence(),
            Inst::Fence { full: false } | Inst::KeepAlive { .. } => {}
            Inst::Length { dst, object, offset } => self.load_field(dst, object, offset, ilrun_vm::Scalar::I32),
            Inst::TypeOf { dst, object } => self.load_field(dst, object, 0, ilrun_vm::Scalar::I64),
            Inst::New { dst, ty } => self.new_object(dst, ty),
            Inst::NewVector { dst, ty, length } => self.new_vector(dst, ty, length),
            Inst::Cast { dst, ty, object, throws } => self.cast(dst, ty, object, throws),
            Inst::Unbox { dst, ty, object } => self.unbox(dst, ty, object),
            Inst::StoreChecked { array, index, value } => self.store_checked(array, index, value),
            Inst::Initialize { ty } => self.initialize(ty),
            Inst::Call(ref call) => self.call(call)?,
            Inst::Helper { helper, dst, args } => self.helper(helper, dst, &args[..helper.arity()]),
            Inst::TakeException { exception, target } => self.take_exception(exception, target),
            Inst::MarkScratch { dst } => self.load_thread(dst, ilrun_vm::Thread::SCRATCH_TOP_OFFSET),
            Inst::ReleaseScratch { mark } => {
                let mark = self.in_register(mark.into());
                self.asm.store(8, x86::THREAD.at(ilrun_vm::Thread::SCRATCH_TOP_OFFSET), mark);
            }
        }
        Ok(())
    }

    /// Describes the call that has just been written, during which these words matter. Those that are pointers are in memory.
    fn site(&mut self, live: Words) {
        let live = self.function.frame.areas_of((live | self.guarded) & self.pointers);
        self.asm.site(self.spot, self.pad, live);
        self.state.newest = None;
    }

    fn call_routine(&mut self, routine: Routine) {
        self.asm.transfer(true, RelocationKind::Routine(routine), 0);
    }

    /// Calls a routine that keeps the registers, and may collect.
    fn call_keeping(&mut self, routine: Routine) {
        self.store_changed(self.pointers);
        self.call_routine(routine);
        self.site(self.live_before);
    }
}
