//! Simulates the evaluation stack through each block that can be reached (ECMA-335 III.1.7.5).
//!
//! Within a block, stack entries are symbolic: a constant, a local, the address of one, a box that may
//! never be needed. Where blocks join, every entry is in the temporary for its depth and type, so that all
//! paths agree. The first path to arrive sets the types, and later ones are checked against it.

mod access;
mod accessors;
mod alarms;
mod arithmetic;
mod blanks;
mod calls;
mod flow;
mod handlers;
mod instruction_sets;
mod intrinsics;
mod leaves;
mod math_intrinsics;
mod memory;
mod modules;
mod objects;
mod opcodes;
mod regions;
mod stack;
mod type_intrinsics;
mod vectors;
mod verify_il;
mod wide_vectors;

pub use verify_il::{stack_type, verify_il};

use crate::body::Draft;
use crate::{Block, BlockId, Body, Inst, Located, Operand, Reg, RegInfo, Terminator};
use cranelift_entity::PrimaryMap;
use flow::Flow;
use ilrun_metadata::flags::types::BEFORE_FIELD_INIT;
use ilrun_metadata::{Instruction, Token, decode};
use ilrun_vm::{Assembly, Error, Field, IlBody, Member, Method, Origin, Repr, Result, Scalar, Signature, Tokens, Ty};
use regions::Regions;
use stack::{Temporaries, Value};

/// A frame larger than this is refused.
const MAX_FRAME_SIZE: u32 = 1 << 28;
/// So is more IL than this, and a deeper evaluation stack.
const MAX_CODE_SIZE: usize = 16 << 20;
const MAX_STACK_DEPTH: u16 = 4096;
/// As on dotnet, a method may go this deep whatever its header says.
const FREE_STACK_DEPTH: usize = 16;

/// How many instructions are searched for an earlier test of the same static constructor.
const LOOK_BACK: usize = 32;

/// The prefixes of the instruction being translated.
#[derive(Clone, Copy, Default)]
struct Prefixes {
    constrained: Option<Ty>,
    volatile: bool,
    readonly: bool,
    tail: bool,
}

struct Translator<'a> {
    method: Method,
    il: &'a IlBody,
    signature: &'a Signature,
    regs: PrimaryMap<Reg, RegInfo>,
    frame_size: u32,
    /// For each argument and local, whether the IL ever takes its address.
    address_taken: Vec<bool>,
    temporaries: Temporaries,
    stack: Vec<Value>,
    blocks: PrimaryMap<BlockId, Block>,
    flow: Flow,
    regions: Regions,
    handlers: Vec<handlers::HandlerState>,
    /// The block being filled, or `None` after its terminator.
    current: Option<BlockId>,
    /// The instruction being translated, and the one after it.
    offset: u32,
    next: u32,
    prefixes: Prefixes,
    is_verifying: bool,
    checks_borders: bool,
    /// How deep the stack is known to be allowed to grow.
    allowed_depth: usize,
    /// Whether it is checked for what it names, and what the check last looked up.
    is_checked: bool,
    last_resolved: Option<(Token, Member)>,
    /// Those with an initialiser that the method names.
    modules: Vec<Assembly>,
    call_sites: u32,
    spliced: Vec<Located<Method>>,
    /// How much of the `localloc` stack was in use on entry.
    scratch_mark: Option<Reg>,
    /// The instructions that a debugger is to hear of.
    watches: Vec<ilrun_vm::Watch>,
    /// Kept only for those who ask.
    states: Option<&'a mut StackStates>,
}

/// For the IL offset of each instruction that was simulated by itself, the stack after it, with the top last.
pub type StackStates = std::collections::BTreeMap<u32, Vec<Repr>>;

/// Gives the IR, and how many virtual and delegate calls it has.
pub(crate) fn translate(method: Method, il: &IlBody, mut states: Option<&mut StackStates>) -> Result<(Draft, u32)> {
    let mut widened = Vec::new();
    loop {
        let mut translator = Translator::new(&method, il, widened)?;
        translator.states = states.as_deref_mut();
        translator.run()?;
        if !translator.flow.must_restart {
            return translator.finish();
        }
        widened = translator.flow.widened;
    }
}

impl<'a> Translator<'a> {
    fn new(method: &'a Method, il: &'a IlBody, widened: Vec<(u32, usize)>) -> Result<Translator<'a>> {
        let (method, signature) = (*method, method.signature()?);
        let variables = signature.slots.len() + il.locals.len();
        let is_checked = il.tokens.is_none() && !method.owner.assembly.is_framework;
        let mut translator = Translator {
            method,
            il,
            signature,
            regs: PrimaryMap::with_capacity(variables + 6),
            frame_size: 0,
            address_taken: vec![false; variables],
            temporaries: Temporaries::default(),
            stack: Vec::with_capacity(8),
            blocks: PrimaryMap::new(),
            flow: Flow::new(il.code.len(), widened),
            regions: Regions::default(),
            handlers: il.handlers.iter().map(|_| Default::default()).collect(),
            current: None,
            offset: 0,
            next: 0,
            prefixes: Prefixes::default(),
            is_verifying: false,
            checks_borders: !il.handlers.is_empty() && (is_checked || matches!(method.origin, Origin::Dynamic(_))),
            allowed_depth: FREE_STACK_DEPTH,
            is_checked,
            last_resolved: None,
            modules: Vec::new(),
            call_sites: 0,
            spliced: Vec::new(),
            scratch_mark: None,
            watches: method.runtime().debugger.get().map(|debugger| debugger.watches(method)).unwrap_or_default(),
            states: None,
        };
        for slot in &signature.slots {
            translator.new_reg(slot.repr);
        }
        for local in &il.locals {
            let reg = translator.new_reg(local.ty.repr());
            translator.regs[reg].is_pinned = local.pinned;
        }
        Ok(translator)
    }

    fn run(&mut self) -> Result<()> {
        self.current = Some(self.new_block(0, None));
        if !self.is_verifying && self.translate_as_intrinsic()? {
            return Ok(());
        }
        if self.il.code.len() > MAX_CODE_SIZE {
            return Err(self.invalid(format!("the method has more than {} MiB of IL", MAX_CODE_SIZE >> 20)));
        }
        self.scan()?;
        self.enter_method()?;
        self.translate_from(0)?;
        while let Some(offset) = self.resume_pending() {
            self.translate_from(offset)?;
        }
        self.finish_handlers();
        self.initialize_modules()
    }

    /// What happens before the first instruction: static constructors (ECMA-335 II.10.5.3.1).
    fn enter_method(&mut self) -> Result<()> {
        if self.method.has_blanks() {
            self.check_handlers_of_template()?;
        }
        if self.is_checked && !self.is_verifying {
            self.check_variables()?;
        }
        if self.il.tokens.is_none() {
            self.note_modules(self.method.owner);
        }
        if self.initializes_on_entry() {
            self.initialize(self.method.owner.original()?);
        }
        if self.flow.uses_scratch || self.il.handlers.iter().any(handlers::catches) {
            let dst = self.new_reg(Repr::Scalar(Scalar::I64));
            self.scratch_mark = Some(dst);
            self.emit(Inst::MarkScratch { dst });
        }
        if self.flow.is_leader(0) {
            self.goto(0)?;
        }
        Ok(())
    }

    fn initializes_on_entry(&self) -> bool {
        let (method, owner) = (self.method, self.method.owner);
        owner.attributes & BEFORE_FIELD_INIT == 0
            && self.il.tokens.is_none()
            && (method.is_static() || method.is_constructor() || owner.is_value_type() || owner.is_interface())
    }

    fn initialize(&mut self, ty: Ty) {
        let is_checked = |inst: &Located<Inst>| matches!(inst.item, Inst::Initialize { ty: it } if it == ty);
        if ty.has_static_constructor()
            && !self.is_static_constructor_of(ty)
            && !self.block().insts.iter().rev().take(LOOK_BACK).any(is_checked)
        {
            self.spill_aliased();
            self.emit(Inst::Initialize { ty });
        }
    }

    fn is_static_constructor_of(&self, ty: Ty) -> bool {
        ty == self.method.owner && self.method.name() == ".cctor"
    }

    /// Translates until control leaves the straight line.
    fn translate_from(&mut self, mut offset: u32) -> Result<()> {
        let tests_alarm = self.method.tests_alarm() && !self.is_verifying;
        while self.current.is_some() {
            self.offset = offset;
            let instruction = self.decode(offset)?;
            self.next = instruction.next;
            self.temporaries.begin_instruction();
            if !self.watches.is_empty() && !self.is_verifying {
                self.call_debugger();
            }
            if tests_alarm {
                self.test_alarm_if_due()?;
            }
            if self.checks_borders {
                self.check_borders(instruction)?;
            }
            if self.is_verifying {
                self.verify(instruction)?;
            } else if self.admit(instruction)? {
                self.translate(instruction)?;
            }
            if self.stack.len() > self.allowed_depth {
                self.check_depth()?;
            }
            if let Some(states) = &mut self.states {
                states.insert(offset, self.stack.iter().map(|value| value.repr).collect());
            }
            if !instruction.opcode.is_prefix() {
                self.prefixes = Prefixes::default();
            }
            offset = self.next;
            if self.current.is_some() && self.flow.is_leader(offset) {
                self.goto(offset)?;
            }
        }
        Ok(())
    }

    #[cold]
    fn call_debugger(&mut self) {
        let [first, end] =
            [0, 1].map(|step| self.watches.partition_point(|watch| watch.il_offset < self.offset + step));
        for index in first..end {
            let [offset, tag] = [self.offset, self.watches[index].tag].map(|word| Operand::Const(word.into()));
            self.helper(ilrun_vm::Helper::Watch, &[Operand::Method(self.method), offset, tag]);
        }
    }

    #[cold]
    fn check_depth(&mut self) -> Result<()> {
        let image = self.method.owner.assembly.image();
        let is_stated = self.il.tokens.is_none() && image.draft().is_none();
        let stated =
            if is_stated { image.method_body(image.method_def(self.method.row)?.rva)?.max_stack } else { u16::MAX };
        self.allowed_depth = stated.min(MAX_STACK_DEPTH).into();
        if self.stack.len() > self.allowed_depth {
            return Err(self.invalid(format!("the stack grows past its limit of {} values", self.allowed_depth)));
        }
        Ok(())
    }

    fn decode(&self, offset: u32) -> Result<Instruction> {
        decode(&self.il.code, offset).map_err(|cause| self.invalid(cause))
    }

    /// The next instruction, if only this one leads to it.
    fn following(&self) -> Option<Instruction> {
        decode(&self.il.code, self.next).ok().filter(|_| !self.flow.is_leader(self.next))
    }

    fn finish(mut self) -> Result<(Draft, u32)> {
        for block in self.blocks.values_mut() {
            // IL may branch back to a return. As a loop, that would be left before it had made any progress.
            block.loop_end = block.loop_end.filter(|_| !block.ends_method());
        }
        if self.frame_size > MAX_FRAME_SIZE {
            return Err(self.invalid("its locals are too large"));
        }
        let first_local = self.signature.slots.len() as u32;
        let draft = Draft {
            locals: first_local..first_local + self.il.locals.len() as u32,
            init_locals: self.il.init_locals,
            frame_size: self.frame_size.max(self.signature.buffer_size()) + Body::SCRATCH_SIZE,
            regs: self.regs,
            handlers: self.handlers.iter().map(|state| (state.entry, state.filter)).collect(),
            blocks: self.blocks,
            spliced: self.spliced,
        };
        Ok((draft, self.call_sites))
    }

    #[cold]
    fn invalid(&self, cause: impl std::fmt::Display) -> Error {
        if self.is_verifying {
            return Error::invalid_program(format!("{cause}."));
        }
        Error::invalid_program(format!("Invalid IL in '{}' at IL_{:04x}: {cause}.", self.method, self.offset))
    }

    fn new_reg(&mut self, repr: Repr) -> Reg {
        self.new_sized_reg(repr, repr.frame_size())
    }

    fn new_sized_reg(&mut self, repr: Repr, size: u32) -> Reg {
        let offset = self.frame_size;
        self.frame_size = offset.saturating_add(size);
        self.regs.push(RegInfo { offset, ..RegInfo::new(repr, size) })
    }

    fn block(&mut self) -> &mut Block {
        let current = self.current.expect("nothing is emitted after a terminator");
        &mut self.blocks[current]
    }

    fn emit(&mut self, item: Inst) {
        let il_offset = self.offset;
        self.block().insts.push(Located { il_offset, item });
    }

    fn terminate(&mut self, terminator: Terminator) {
        self.block().terminator = terminator;
        self.block().end_offset = self.offset;
        self.block().keeps_temporaries = !self.stack.is_empty();
        self.current = None;
    }

    /// Calls the runtime, for no result.
    fn helper(&mut self, helper: ilrun_vm::Helper, words: &[Operand]) {
        self.spill_aliased();
        self.helper_into(None, helper, words);
    }

    fn helper_into(&mut self, dst: Option<Reg>, helper: ilrun_vm::Helper, words: &[Operand]) {
        let args = std::array::from_fn(|index| words.get(index).copied().unwrap_or(Operand::ZERO));
        self.emit(Inst::Helper { helper, dst, args });
    }

    fn resolve(&self, token: Token) -> Result<Member> {
        match &self.il.tokens {
            _ if let Some((_, member)) = self.last_resolved.filter(|(last, _)| *last == token) => Ok(member),
            Some(tokens) => tokens.resolve(token),
            None => self.method.scope().resolve(token),
        }
    }

    fn resolve_type(&self, token: Token) -> Result<Ty> {
        if let Member::Type(ty) = self.resolve(token)? { Ok(ty) } else { Err(self.invalid("the token is not a type")) }
    }

    fn resolve_method(&self, token: Token) -> Result<Method> {
        if let Member::Method(method) = self.resolve(token)? {
            Ok(method)
        } else {
            Err(self.invalid("the token is not a method"))
        }
    }

    fn resolve_field(&self, token: Token) -> Result<Field> {
        if let Member::Field(field) = self.resolve(token)? {
            Ok(field)
        } else {
            Err(self.invalid("the token is not a field"))
        }
    }
}
