//! Flattens IR into bytecode, in one pass over the blocks in the order of the IL.
//!
//! A register of the IR already has its place in the frame, so most instructions become one of the bytecode with offsets for
//! operands. A constant goes into the instruction where that has a form for it, and otherwise into a scratch word at the end of
//! the frame. `fuse` finds the copies to leave out and the pairs to join. If the interpreter counts, each block begins with an
//! instruction that does.
//!
//! Emitting is repeatable. A stack walk needs to know where each instruction came from, which few methods are ever
//! asked, so [`origins`] finds that out by emitting again.

use crate::bytecode::{Access, CallSite, FrameOffset, Op, Source, Wide};
use crate::code::{Code, Outline};
use crate::fuse::{Idiom, fuse_with_branch, needless_copy};
use crate::hot::Loop;
use ilrun_ir::{Block, BlockId, Body, Call, Callee, Inst, Located, Operand, PackedBody, Place, Point, Reg, Terminator};
use ilrun_vm::{Fault, Helper, IS_WEAKLY_ORDERED, Parcel, Ptr, Repr, Scalar, Symbol, offsets};
use smallvec::SmallVec;
use std::ops::Range;

/// What an instruction was made from.
pub struct Origin {
    /// Where the instruction begins, in bytes from the first.
    pub offset: u32,
    pub il_offset: u32,
    pub point: Point,
    aliases: Box<[(Reg, FrameOffset)]>,
}

impl Origin {
    /// Where the bytecode has what the IR has at these offsets, which lie within one register.
    pub fn locate(&self, body: &Body, offsets: Range<u32>) -> Range<u32> {
        let moved = |&(reg, slot): &(Reg, FrameOffset)| {
            let within = offsets.start.checked_sub(body.reg(reg).offset).filter(|&at| at < body.reg(reg).size)?;
            Some(slot + within..slot + within + offsets.len() as u32)
        };
        self.aliases.iter().find_map(moved).unwrap_or(offsets)
    }
}

/// Bytecode before it is packed. Its jumps have their distances.
pub struct Emitted {
    pub outline: Outline,
    ops: Vec<Op>,
    /// The extra words of all calls, in order.
    extras: Vec<u32>,
    /// All that its instructions may hold, if it is to be stored.
    pub constants: Vec<Operand>,
}

impl Emitted {
    /// Each with its extra words.
    pub fn instructions(&self) -> impl Iterator<Item = (&Op, &[u32])> {
        with_extras(&self.ops, &self.extras)
    }

    pub fn into_code(self, body: Ptr<PackedBody>, counts: bool) -> Box<Parcel<Code>> {
        Code::new(body, self.outline, counts, |mut room, _| {
            let mut append = |from: *const u8, size: usize| {
                let to = room.split_off_mut(..size).expect("the sizes have been added up");
                // SAFETY: both have that many bytes.
                unsafe { to.as_mut_ptr().copy_from_nonoverlapping(from.cast(), size) };
            };
            for (op, extras) in with_extras(&self.ops, &self.extras) {
                append(std::ptr::from_ref(op).cast(), op.own_size());
                if !extras.is_empty() {
                    append(extras.as_ptr().cast(), size_of_val(extras));
                }
            }
        })
    }
}

fn with_extras<'a>(ops: &'a [Op], mut extras: &'a [u32]) -> impl Iterator<Item = (&'a Op, &'a [u32])> {
    ops.iter().map(move |op| (op, extras.split_off(..op.extra_size() / 4).expect("each call has added its own")))
}

struct Emitter<'a> {
    body: &'a Body,
    counts: bool,
    ops: Vec<Op>,
    extras: Vec<u32>,
    il_offset: u32,
    /// Kept only for those who ask.
    origins: Option<&'a mut Vec<Origin>>,
    point: Point,
    /// The index of the current block's first instruction.
    block_start: usize,
    /// Temporaries that were never copied into, and where their values are.
    aliases: SmallVec<[(Reg, FrameOffset); 4]>,
    /// Each jump, and the block that it goes to.
    jumps: SmallVec<[(usize, BlockId); 16]>,
    /// How many scratch words the current instruction has taken.
    scratch_used: u32,
    /// The symbols that instances fill in, if it is a template.
    blanks: Option<Vec<Symbol>>,
    constants: Option<Vec<Operand>>,
}

pub fn emit(body: &Body, counts: bool, is_to_be_stored: bool) -> Emitted {
    flatten(body, counts, is_to_be_stored, None)
}

/// The origin of each instruction that [`emit`] makes.
pub fn origins(body: &Body, counts: bool) -> Vec<Origin> {
    let mut origins = Vec::new();
    flatten(body, counts, false, Some(&mut origins));
    origins
}

fn flatten(body: &Body, counts: bool, is_to_be_stored: bool, origins: Option<&mut Vec<Origin>>) -> Emitted {
    let headers = body.block_ids().filter(|&id| counts && body.block(id).loop_end.is_some());
    let loops: Box<[Loop]> = headers.map(|header| Loop::new(body.packed(), header)).collect();
    let capacity = 2 * body.size() + 4;
    let mut emitter = Emitter {
        body,
        counts,
        ops: Vec::with_capacity(capacity),
        extras: Vec::new(),
        il_offset: 0,
        origins,
        point: Point { block: BlockId(0), index: 0 },
        block_start: 0,
        aliases: SmallVec::new(),
        jumps: SmallVec::new(),
        scratch_used: 0,
        blanks: body.method.has_blanks().then(Vec::new),
        constants: is_to_be_stored.then(|| Vec::with_capacity(32)),
    };

    // IL order keeps what falls through together. The sort is stable, so the entry stays first.
    let mut order: SmallVec<[BlockId; 32]> =
        body.block_ids().filter(|&id| !matches!(body.block(id).terminator, Terminator::Dispatch { .. })).collect();
    order.sort_by_key(|&id| body.block(id).il_offset);
    let mut block_starts: SmallVec<[u32; 32]> = smallvec::smallvec![0; body.blocks.len()];
    for (position, &id) in order.iter().enumerate() {
        block_starts[id.0 as usize] = emitter.ops.len() as u32;
        let state = loops.binary_search_by_key(&id, |state| state.header).ok().map(|index| &loops[index]);
        emitter.block(id, state, order.get(position + 1).copied());
    }
    let Emitter { mut ops, extras, jumps, origins, blanks, constants, .. } = emitter;
    let (mut offsets, mut size) = (SmallVec::<[u32; 128]>::with_capacity(ops.len() + 1), 0);
    for op in &ops {
        offsets.push(size as u32);
        size += op.own_size() + op.extra_size();
    }
    offsets.push(size as u32);
    block_starts.iter_mut().for_each(|start| *start = offsets[*start as usize]);
    for (index, target) in jumps {
        *ops[index].jump_mut().expect("only jumps are recorded") =
            block_starts[target.0 as usize] as i32 - offsets[index] as i32;
    }
    origins.into_iter().flatten().zip(&offsets).for_each(|(origin, &offset)| origin.offset = offset);
    let is_entered_within = !loops.is_empty() || !body.handlers.is_empty();
    let outline = Outline {
        frame_size: body.frame_size,
        size,
        handlers: body.handlers[..].into(),
        block_starts: if is_entered_within { block_starts[..].into() } else { Box::default() },
        loops,
        blanks: blanks.unwrap_or_default().into(),
    };
    Emitted { outline, ops, extras, constants: constants.unwrap_or_default() }
}

impl Emitter<'_> {
    fn push(&mut self, op: Op) {
        if let Some(origins) = &mut self.origins {
            // Instructions may have been taken back, to be joined with this one.
            origins.truncate(self.ops.len());
            origins.push(Origin {
                offset: 0,
                il_offset: self.il_offset,
                point: self.point,
                aliases: self.aliases[..].into(),
            });
        }
        self.ops.push(op);
    }

    fn push_jump(&mut self, op: Op, target: BlockId) {
        self.jumps.push((self.ops.len(), target));
        self.push(op);
    }

    fn dst(&self, reg: Reg) -> FrameOffset {
        self.body.reg(reg).offset
    }

    fn reg(&self, reg: Reg) -> FrameOffset {
        self.aliases.iter().find(|alias| alias.0 == reg).map_or(self.dst(reg), |alias| alias.1)
    }

    fn scratch(&mut self) -> FrameOffset {
        self.scratch_used += 8;
        assert!(self.scratch_used <= Body::SCRATCH_SIZE);
        self.body.scratch() + self.scratch_used - 8
    }

    fn is_filled(&self, operand: Operand) -> bool {
        self.blanks.is_some() && operand.has_blanks()
    }

    #[cold]
    fn fill(&mut self, dst: FrameOffset, operand: Operand) {
        let (blanks, (symbol, distance)) = self.blanks.as_mut().zip(operand.symbol()).expect("it has blanks");
        let index = symbol.listed_in(blanks);
        self.push(Op::Fill { dst, index });
        if distance != 0 {
            let b = Wide(self.constant(Operand::Const(distance.into())));
            self.push(Op::AddI64K { dst, a: dst, b });
        }
    }

    fn source(&mut self, operand: Operand) -> Source {
        match operand {
            Operand::Reg(reg) => Source::Frame(self.reg(reg)),
            _ if self.is_filled(operand) => Source::Frame(self.slot(operand)),
            constant => Source::Const(self.constant(constant)),
        }
    }

    fn constant(&mut self, constant: Operand) -> i64 {
        self.constants.iter_mut().for_each(|constants| constants.push(constant));
        constant.bits().expect("only a register has no bits")
    }

    /// Where an operand is, after putting a constant into a scratch word.
    fn slot(&mut self, operand: Operand) -> FrameOffset {
        if let Operand::Reg(reg) = operand {
            return self.reg(reg);
        }
        let dst = self.scratch();
        self.move_word(dst, operand);
        dst
    }

    fn move_word(&mut self, dst: FrameOffset, src: Operand) {
        if self.is_filled(src) {
            return self.fill(dst, src);
        }
        let op = match self.source(src) {
            Source::Frame(src) => Op::Move { dst, src },
            Source::Const(bits) => Op::Const { dst, bits: Wide(bits) },
        };
        self.push(op);
    }

    fn move_bytes(&mut self, dst: FrameOffset, src: FrameOffset, size: u32) {
        self.push(if size == 8 { Op::Move { dst, src } } else { Op::MoveBytes { dst, src, size } });
    }

    fn block(&mut self, id: BlockId, state: Option<&Loop>, next: Option<BlockId>) {
        let body = self.body;
        let block = body.block(id);
        (self.il_offset, self.block_start) = (block.il_offset, self.ops.len());
        self.point = Point { block: id, index: 0 };
        match state {
            // SAFETY: the loop goes into the same `Code` as the instruction, and its box is not moved from.
            Some(state) => self.push(Op::CountLoop { state: Wide(unsafe { Ptr::to(state) }) }),
            None if self.counts && id.0 == 0 => {
                self.push(Op::CountCall { counter: Wide(body.profile.map(|profile| &profile.blocks[0])) })
            }
            None if self.counts => {
                self.push(Op::Count { counter: Wide(body.profile.map(|profile| &profile.blocks[id.0 as usize])) })
            }
            None => {}
        }
        if id.0 == 0 && !body.locals.is_empty() {
            let (dst, last) = (self.reg(Reg(body.locals.start)), body.reg(Reg(body.locals.end - 1)));
            self.push(Op::ClearLocal { dst, size: last.offset + last.size - dst });
        }
        let mut idiom_end = 0;
        for (index, inst) in block.insts.iter().enumerate() {
            (self.il_offset, self.point.index, self.scratch_used) = (inst.il_offset, index as u32, 0);
            if let Some((idiom, length)) = Idiom::at(body, &block.insts[index..]).filter(|_| index >= idiom_end) {
                self.idiom(idiom);
                idiom_end = index + length;
            }
            let is_alias = |reg| self.aliases.iter().any(|alias| alias.0 == reg);
            let mut alias = needless_copy(body, block, index);
            if alias.is_some() {
                inst.item.for_each_use(|source| alias = alias.filter(|_| !is_alias(source)));
            }
            if alias.is_none() && index >= idiom_end {
                self.inst(&inst.item);
            }
            if !self.aliases.is_empty() {
                inst.item.for_each_def(|reg| self.aliases.retain(|alias| alias.0 != reg));
            }
            self.aliases.extend(alias);
        }
        (self.point.index, self.scratch_used) = (block.insts.len() as u32, 0);
        self.terminator(block, next);
        self.aliases.clear();
    }

    fn idiom(&mut self, idiom: Idiom) {
        let op = match idiom {
            Idiom::Char { dst, string, index } => {
                Op::LoadChar { dst: self.dst(dst), string: self.slot(string), index: self.slot(index) }
            }
            Idiom::Cell { dst, array, row, column, size } => {
                let (array, row, column) = (self.slot(array), self.slot(row), self.slot(column));
                Op::CellAddress { dst: self.dst(dst), array, row, column, size }
            }
        };
        self.push(op);
    }

    fn is_only_exit(&self, id: BlockId) -> bool {
        let block = self.body.block(id);
        matches!(block.insts[..], [] | [Located { item: Inst::Length { .. }, .. }])
            && matches!(block.terminator, Terminator::Branch { .. } | Terminator::Return(_))
    }

    /// Joins a branch with the instructions before it, if together they are the test of a counting loop.
    fn fuse_loop_test(&mut self, mut branch: Op, block: &Block) -> Op {
        let reads_length = !block.keeps_temporaries
            && matches!(block.insts.last(), Some(&Located { item: Inst::Length { dst, offset: offsets::LENGTH, .. }, .. })
                if self.body.reg(dst).is_temporary);
        while let Some(fused) =
            self.ops[self.block_start..].last().and_then(|&last| fuse_with_branch(last, branch, reads_length))
        {
            // Reading the length is what may throw.
            if let (Some(Op::Load32 { .. }), Some(origins)) = (self.ops.pop(), &self.origins) {
                self.il_offset = origins[self.ops.len()].il_offset;
            }
            branch = fused;
        }
        branch
    }

    fn terminator(&mut self, block: &Block, next: Option<BlockId>) {
        match block.terminator {
            // A block that only tests or returns is repeated in place of the jump, unless it must be counted.
            Terminator::Jump(target) if !self.counts && self.is_only_exit(target) => {
                let body = self.body;
                let target = body.block(target);
                for inst in &target.insts {
                    self.il_offset = inst.il_offset;
                    self.inst(&inst.item);
                }
                self.aliases.clear();
                self.terminator(target, next);
            }
            Terminator::Jump(target) if Some(target) == next => {}
            Terminator::Jump(target) => self.push_jump(Op::Jump { to: 0 }, target),
            Terminator::Branch { cond, num, a, b, then, otherwise } => {
                let (cond, then, otherwise) =
                    if Some(then) == next { (cond.negated(num), otherwise, then) } else { (cond, then, otherwise) };
                let a = self.slot(a);
                let op = Op::branch(cond, num, a, self.source(b));
                let op = self.fuse_loop_test(op, block);
                self.push_jump(op, then);
                if Some(otherwise) != next {
                    self.push_jump(Op::Jump { to: 0 }, otherwise);
                }
            }
            Terminator::Switch { value, ref cases, default } => {
                let value = self.slot(value);
                self.push(Op::Switch { value, cases: cases.len() as u32 });
                cases.iter().chain([&default]).for_each(|&target| self.push_jump(Op::Jump { to: 0 }, target));
            }
            Terminator::Return(None) => self.push(Op::Return),
            Terminator::Return(Some(value)) | Terminator::EndFilter(value) => {
                let src = self.slot(value);
                let size = if let Operand::Reg(reg) = value { self.body.reg(reg).size } else { 8 };
                self.push(if size == 8 { Op::ReturnWord { src } } else { Op::ReturnStruct { src, size } });
            }
            // The interpreter goes straight to the handler that the runtime names.
            Terminator::Dispatch { .. } | Terminator::Unreachable => self.push(Op::Unreachable),
        }
    }

    fn inst(&mut self, inst: &Inst) {
        let op = match *inst {
            Inst::Move { dst, src: Operand::Reg(src) } => {
                return self.move_bytes(self.dst(dst), self.reg(src), self.body.reg(dst).size);
            }
            Inst::Move { dst, src } => return self.move_word(self.dst(dst), src),
            Inst::Unary { op, num, dst, a } => Op::unary(op, num, self.dst(dst), self.slot(a)),
            Inst::Binary { op, num, dst, a, b } => {
                let (dst, a) = (self.dst(dst), self.slot(a));
                Op::binary(op, num, dst, a, self.source(b)).unwrap_or_else(|| Op::Binary {
                    op,
                    num,
                    dst,
                    a,
                    b: self.slot(b),
                })
            }
            Inst::Compare { cond, num, dst, a, b } => {
                Op::compare(cond, num, self.dst(dst), self.slot(a), self.source(b))
            }
            Inst::Vector { op, lane, dst, args } => {
                let count = op.operands(lane).len();
                let operands = std::array::from_fn(|index| if index < count { self.slot(args[index]) } else { 0 });
                Op::Vector { op, lane, dst: self.dst(dst), operands }
            }
            Inst::Check { a, fault: Fault::NullReference, .. } => Op::CheckNull { object: self.slot(a) },
            Inst::Check { cond, num, a, b, fault } => Op::check(cond, num, fault, self.slot(a), self.slot(b)),
            Inst::Load { dst, place, repr, volatile } => {
                self.load(self.dst(dst), place, repr.as_moved());
                return self.keep_order_if(volatile);
            }
            Inst::Store { place, repr, src, volatile } => {
                self.keep_order_if(volatile);
                return self.store(place, repr.as_moved(), src);
            }
            Inst::Clear { place: Place::Local { reg, offset }, repr } => {
                Op::ClearLocal { dst: self.reg(reg) + offset, size: repr.size() }
            }
            Inst::Clear { place, repr } => {
                let (base, offset) = self.indirect(place);
                Op::Clear { base, offset, size: repr.size() }
            }
            Inst::AddressOf { dst, place } => return self.address(self.dst(dst), place),
            Inst::Index { dst, base, index, length, size } => Op::Index {
                dst: self.dst(dst),
                base: self.slot(base),
                index: self.slot(index),
                length: self.slot(length),
                size,
            },
            Inst::Atomic { op, scalar, dst, address, value, expected } => {
                let (address, value, expected) = (self.slot(address), self.slot(value), self.slot(expected));
                Op::Atomic { op, scalar, dst: self.dst(dst), address, value, expected }
            }
            Inst::Fence { full: true } => Op::Fence,
            Inst::Fence { full: false } => return self.keep_order_if(true),
            // It is there for the frame's maps alone.
            Inst::KeepAlive { .. } => return,
            Inst::Length { dst, object, offset } => Op::Load32 { dst: self.dst(dst), base: self.slot(object), offset },
            Inst::TypeOf { dst, object } => Op::Load64 { dst: self.dst(dst), base: self.slot(object), offset: 0 },
            Inst::New { dst, ty } if ty.has_blanks() => self.helper(Helper::New, Some(dst), &[Operand::Type(ty)]),
            Inst::New { dst, ty } => Op::New { dst: self.dst(dst), ty: Wide(ty) },
            Inst::NewVector { dst, ty, length } => {
                self.helper(Helper::NewVector, Some(dst), &[Operand::Type(ty), length])
            }
            Inst::Cast { dst, ty, object, throws } if ty.has_blanks() => self.helper(
                if throws { Helper::Cast } else { Helper::IsInstance },
                Some(dst),
                &[Operand::Type(ty), object],
            ),
            Inst::Cast { dst, ty, object, throws } => {
                Op::Cast { throws, dst: self.dst(dst), object: self.slot(object), ty: Wide(ty) }
            }
            Inst::Unbox { dst, ty, object } => self.helper(Helper::Unbox, Some(dst), &[Operand::Type(ty), object]),
            Inst::StoreChecked { array, index, value } => {
                Op::StoreChecked { src: self.slot(value), array: self.slot(array), index: self.slot(index) }
            }
            Inst::Initialize { ty } if ty.has_blanks() => self.helper(Helper::Initialize, None, &[Operand::Type(ty)]),
            Inst::Initialize { ty } => Op::Initialize { ty: Wide(ty) },
            Inst::Call(ref call) => self.call(call),
            Inst::Helper { helper, dst, args } => self.helper(helper, dst, &args[..helper.arity()]),
            Inst::TakeException { exception, target } => {
                let target = target.map_or(self.body.scratch(), |target| self.dst(target));
                Op::TakeException { exception: self.dst(exception), target }
            }
            Inst::MarkScratch { dst } => Op::MarkScratch { dst: self.dst(dst) },
            Inst::ReleaseScratch { mark } => Op::ReleaseScratch { mark: self.reg(mark) },
        };
        self.push(op);
    }

    /// Gives the order of an acquire or a release, where the processor does not keep it anyway.
    fn keep_order_if(&mut self, is_wanted: bool) {
        if is_wanted && IS_WEAKLY_ORDERED {
            self.push(Op::Fence);
        }
    }

    fn helper(&mut self, helper: Helper, dst: Option<Reg>, words: &[Operand]) -> Op {
        for &word in words {
            let slot = self.scratch();
            self.move_word(slot, word);
        }
        let words = self.body.scratch();
        Op::Helper { dst: dst.map_or(words, |dst| self.dst(dst)), words, function: Wide(helper.function()) }
    }

    fn address(&mut self, dst: FrameOffset, place: Place) {
        let op = match place {
            Place::Local { reg, offset } => Op::LocalAddress { dst, of: self.reg(reg) + offset },
            Place::Field { object, offset } => Op::FieldAddress { dst, object: self.slot(object), offset },
            Place::Pointer { address, offset } => {
                Op::AddI64K { dst, a: self.slot(address), b: Wide(self.constant(Operand::Const(offset.into()))) }
            }
            Place::Static { field } => return self.move_word(dst, Operand::Data(field, 0)),
            Place::Element { array, index, size } => {
                Op::ElementAddress { dst, array: self.slot(array), index: self.slot(index), size }
            }
        };
        self.push(op);
    }

    /// Any place, as a slot that holds an address, and an offset from that.
    fn indirect(&mut self, place: Place) -> (FrameOffset, u32) {
        if let Place::Field { object: base, offset } | Place::Pointer { address: base, offset } = place {
            return (self.slot(base), offset);
        }
        // The address takes the word of the first constant that went into it.
        let (dst, used) = (self.body.scratch() + self.scratch_used, self.scratch_used + 8);
        self.address(dst, place);
        self.scratch_used = used;
        (dst, 0)
    }

    fn access(&mut self, place: Place) -> Access {
        match place {
            Place::Local { reg, offset } => Access::Local(self.reg(reg) + offset),
            Place::Element { array, index, .. } => Access::Element { array: self.slot(array), index: self.slot(index) },
            _ => {
                let (base, offset) = self.indirect(place);
                Access::Indirect { base, offset }
            }
        }
    }

    fn load(&mut self, dst: FrameOffset, place: Place, repr: Repr) {
        let op = match (repr, place) {
            (Repr::Scalar(scalar), Place::Static { field }) if scalar.size() == 4 && !field.owner.has_blanks() => {
                Op::LoadStatic32 { dst, address: Wide(self.constant(Operand::Data(field, 0)) as usize) }
            }
            (Repr::Scalar(scalar), Place::Static { field }) if scalar.size() == 8 && !field.owner.has_blanks() => {
                Op::LoadStatic64 { dst, address: Wide(self.constant(Operand::Data(field, 0)) as usize) }
            }
            (Repr::Scalar(scalar), _) => Op::load(scalar, dst, self.access(place)),
            (Repr::Struct(ty), Place::Local { reg, offset }) => {
                return self.move_bytes(dst, self.reg(reg) + offset, ty.size());
            }
            (Repr::Struct(ty), _) => {
                let (base, offset) = self.indirect(place);
                Op::LoadStruct { dst, base, offset, size: ty.size() }
            }
        };
        self.push(op);
    }

    fn store(&mut self, place: Place, repr: Repr, value: Operand) {
        let src = self.slot(value);
        let op = match (repr, place) {
            (Repr::Struct(ty), Place::Local { reg, offset }) => {
                return self.move_bytes(self.reg(reg) + offset, src, ty.size());
            }
            (Repr::Struct(ty), _) => {
                let (base, offset) = self.indirect(place);
                Op::StoreStruct {
                    has_references: !ty.reference_offsets().is_empty(),
                    src,
                    base,
                    offset,
                    size: ty.size(),
                }
            }
            // A constant reference is null or immortal, and needs no barrier.
            (Repr::Scalar(Scalar::Ref), _) if value.bits().is_none() && !matches!(place, Place::Local { .. }) => {
                let (base, offset) = self.indirect(place);
                Op::StoreReference { src, base, offset }
            }
            (Repr::Scalar(scalar), _) => Op::store(scalar, src, self.access(place)),
        };
        self.push(op);
    }

    fn call(&mut self, call: &Call) -> Op {
        let mut words: SmallVec<[FrameOffset; 8]> = SmallVec::new();
        let mut constants: SmallVec<[(u32, i64); 4]> = SmallVec::new();
        for (&arg, slot) in call.args.iter().zip(&call.signature.slots) {
            match self.source(arg) {
                Source::Frame(start) => words.extend((start..start + slot.repr.frame_size()).step_by(8)),
                Source::Const(bits) => {
                    words.push(0);
                    constants.push((slot.offset, bits));
                }
            }
        }
        let receivers = Wide(match call.callee {
            Callee::Virtual { site, .. } | Callee::Delegate { site } if self.counts => {
                Some(self.body.profile.map(|profile| &profile.receivers[site as usize]))
            }
            _ => None,
        });
        let (more, start) = (words.get(CallSite::FIRST_WORDS..).unwrap_or_default(), self.extras.len());
        if !more.is_empty() || !constants.is_empty() {
            self.extras.push(more.len() as u32);
            self.extras.extend(more);
            self.extras.extend(constants.iter().flat_map(|&(offset, bits)| [offset, bits as u32, (bits >> 32) as u32]));
        }
        let site = CallSite {
            first_words: std::array::from_fn(|index| words.get(index).copied().unwrap_or(0)),
            dst: call.dst.map_or(0, |dst| self.dst(dst)),
            result_size: call.signature.result.map_or(0, Repr::frame_size),
            buffer_size: call.signature.buffer_size(),
            extra: 4 * (self.extras.len() - start) as u32 + u32::from(call.is_tail),
        };
        match call.callee {
            Callee::Direct(method) if method.has_blanks() => {
                Op::CallIndirect { pointer: self.slot(Operand::Method(method)), site }
            }
            Callee::Virtual { method, .. } if method.has_blanks() => {
                Op::CallFilled { method: self.slot(Operand::Method(method)), receivers, site }
            }
            Callee::Direct(method) => match self.ops.last() {
                Some(&Op::CheckNull { object }) if self.ops.len() > self.block_start => {
                    self.ops.pop();
                    Op::CallOn { object, method: Wide(method), site }
                }
                _ => Op::Call { method: Wide(method), site },
            },
            Callee::Virtual { method, .. } => Op::CallVirtual { method: Wide(method), receivers, site },
            Callee::Delegate { .. } => {
                let fields = self.body.method.runtime().core().fields();
                let (target_offset, method_offset) = (fields.delegate_target as u16, fields.delegate_method as u16);
                Op::CallDelegate { target_offset, method_offset, receivers, site }
            }
            Callee::Indirect(pointer) => Op::CallIndirect { pointer: self.slot(pointer), site },
        }
    }
}
