//! Which words of a frame may hold a pointer that the method still needs, at any point of its IR.
//!
//! The unit is a *part*: one word that can hold a reference or a managed pointer, or all of a register that has many.
//! So a struct that is filled field by field dies with its first use like any scalar.
//!
//! A register whose address is taken is read wherever that address is used. If the address may be kept, nobody knows
//! where that is, and the register is always live. So are pinned registers, and those of a filter, which runs in the
//! middle of something else.
//!
//! Each part is followed back from its uses, so the cost is that of the answer, and not of blocks times registers.

use crate::escape::{result_escapes, uses_of_address};
use crate::{Block, BlockId, Body, Inst, Place, Reg, RegInfo};
use cranelift_entity::{EntityRef, PrimaryMap, SecondaryMap};
use ilrun_vm::{Repr, Scalar};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::{SmallVec, smallvec};
use std::ops::Range;

/// A register with more words that may hold pointers than this is one part.
const MAX_PARTS: usize = 16;
const WORD: u32 = 8;

/// The place before an instruction of a block, or before its terminator.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Point {
    pub block: BlockId,
    pub index: u32,
}

type Part = usize;

pub struct Liveness {
    /// The frame offsets of each part. Those of one register are neighbours.
    parts: Vec<Range<u32>>,
    /// For each register, its first part, and at the end their number.
    first_parts: Vec<Part>,
    always: Vec<Part>,
    /// The registers that an instruction uses through their addresses.
    loans: FxHashMap<Point, SmallVec<[Reg; 2]>>,
    on_entry: SecondaryMap<BlockId, Vec<Part>>,
}

/// What an instruction does to a part. Going backwards, its writes come before its reads.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Effect {
    Overwrites,
    Reads,
}

impl RegInfo {
    /// A native integer counts, since temporaries and stubs keep pointers in those.
    pub fn may_hold_pointers(&self) -> bool {
        match self.repr {
            Repr::Scalar(scalar) => matches!(scalar, Scalar::Ref | Scalar::ByRef | Scalar::I64),
            Repr::Struct(ty) => ty.is_byref_like() || !ty.reference_offsets().is_empty(),
        }
    }

    fn parts(&self) -> SmallVec<[Range<u32>; 2]> {
        let word = |offset: u32| self.offset + offset..self.offset + offset + WORD;
        match self.repr {
            _ if !self.may_hold_pointers() => SmallVec::new(),
            Repr::Struct(ty) if ty.is_byref_like() && self.size <= MAX_PARTS as u32 * WORD => {
                (0..self.size).step_by(WORD as usize).map(word).collect()
            }
            Repr::Struct(ty) if !ty.is_byref_like() && ty.reference_offsets().len() <= MAX_PARTS => {
                ty.reference_offsets().iter().copied().map(word).collect()
            }
            _ => smallvec![self.offset..self.offset + self.size],
        }
    }
}

impl Liveness {
    pub fn new(body: &Body) -> Liveness {
        let (mut parts, mut first_parts) = (Vec::new(), vec![0]);
        for reg in body.regs.values() {
            parts.extend(reg.parts());
            first_parts.push(parts.len());
        }
        let mut liveness = Liveness {
            parts,
            first_parts,
            always: Vec::new(),
            loans: FxHashMap::default(),
            on_entry: SecondaryMap::new(),
        };
        liveness.find_loans(body);
        liveness.on_entry = liveness.follow_uses(body);
        liveness
    }

    /// The frame offsets that matter before the instruction at a point. If that is a call, they are those that matter
    /// once its arguments have been passed.
    pub fn at(&self, body: &Body, point: Point) -> impl Iterator<Item = Range<u32>> {
        let block = body.block(point.block);
        let on_entry = |next: BlockId| self.on_entry[next].iter().copied();
        let mut live: FxHashSet<Part> = block.terminator.successors().into_iter().flat_map(on_entry).collect();
        for index in (point.index..=block.insts.len() as u32).rev() {
            let is_calling = index == point.index && is_call(block, index);
            self.effects(body, Point { index, ..point }, is_calling, |effect, part| match effect {
                Effect::Overwrites => _ = live.remove(&part),
                Effect::Reads => _ = live.insert(part),
            });
        }
        live.extend(block.unwind.into_iter().flat_map(on_entry).chain(self.always.iter().copied()));
        live.into_iter().map(|part| self.parts[part].clone())
    }

    /// The frame offsets at which some registers may hold pointers.
    pub fn within(&self, regs: Range<u32>) -> impl Iterator<Item = Range<u32>> {
        self.parts[self.first_parts[regs.start as usize]..self.first_parts[regs.end as usize]].iter().cloned()
    }

    fn parts_of(&self, reg: Reg) -> Range<Part> {
        self.first_parts[reg.index()]..self.first_parts[reg.index() + 1]
    }

    fn find_loans(&mut self, body: &Body) {
        let mut is_always: PrimaryMap<Reg, bool> = body.regs.values().map(|reg| reg.is_pinned).collect();
        for (id, block) in &body.blocks {
            if block.is_filter {
                block.for_each_mention(|reg| is_always[reg] = true);
            }
            for (index, inst) in block.insts.iter().enumerate() {
                let Inst::AddressOf { place: Place::Local { reg, .. }, .. } = inst.item else { continue };
                if is_always[reg] || self.parts_of(reg).is_empty() {
                    continue;
                }
                is_always[reg] = !body.reg(reg).is_transient && result_escapes(body, block, index, 0);
                for index in uses_of_address(block, index) {
                    self.loans.entry(Point { block: id, index: index as u32 }).or_default().push(reg);
                }
            }
        }
        let always = is_always.into_iter().filter(|&(_, is_always)| is_always);
        self.always = always.flat_map(|(reg, _)| self.parts_of(reg)).collect();
    }

    /// Visits the effects of the instruction or terminator at a point, the last first.
    fn effects(&self, body: &Body, point: Point, skips_operands: bool, mut visit: impl FnMut(Effect, Part)) {
        let block = body.block(point.block);
        let Some(inst) = block.insts.get(point.index as usize).map(|inst| &inst.item) else {
            return block.terminator.for_each_use(|reg| self.parts_of(reg).for_each(|part| visit(Effect::Reads, part)));
        };
        let mut whole = |effect, reg| self.parts_of(reg).for_each(|part| visit(effect, part));
        inst.for_each_def(|reg| whole(Effect::Overwrites, reg));
        self.loans.get(&point).into_iter().flatten().for_each(|&reg| whole(Effect::Reads, reg));
        let bytes = |reg: Reg, offset: u32, repr: Repr| {
            let start = body.reg(reg).offset + offset;
            start..start + repr.size()
        };
        match *inst {
            _ if skips_operands => {}
            Inst::AddressOf { place: Place::Local { .. }, .. } => {}
            Inst::Load { place: Place::Local { reg, offset }, repr, .. } => {
                let read = bytes(reg, offset, repr);
                let overlaps = |&part: &Part| self.parts[part].start < read.end && read.start < self.parts[part].end;
                self.parts_of(reg).filter(overlaps).for_each(|part| visit(Effect::Reads, part));
            }
            Inst::Store { place: Place::Local { reg, offset }, repr, .. }
            | Inst::Clear { place: Place::Local { reg, offset }, repr } => {
                let written = bytes(reg, offset, repr);
                // A pointer is not written in pieces, so a word that something shorter lands in holds none any more.
                let is_lost = |&part: &Part| {
                    written.contains(&self.parts[part].start)
                        && self.parts[part].end <= written.end.next_multiple_of(WORD)
                };
                self.parts_of(reg).filter(is_lost).for_each(|part| visit(Effect::Overwrites, part));
                if let Inst::Store { src: crate::Operand::Reg(src), .. } = *inst {
                    self.parts_of(src).for_each(|part| visit(Effect::Reads, part));
                }
            }
            _ => inst.for_each_use(|reg| whole(Effect::Reads, reg)),
        }
    }

    /// For each block, the parts that may be read before they are next overwritten.
    fn follow_uses(&self, body: &Body) -> SecondaryMap<BlockId, Vec<Part>> {
        // For each part, what each block that mentions it does to it first.
        let mut mentions: Vec<SmallVec<[(BlockId, Effect); 2]>> = vec![SmallVec::new(); self.parts.len()];
        // An exception may come before any assignment, so an edge to a handler is taken from the block's start.
        let mut predecessors = SecondaryMap::<_, SmallVec<[(BlockId, bool); 2]>>::with_capacity(body.blocks.len());
        for (id, block) in &body.blocks {
            for index in (0..=block.insts.len() as u32).rev() {
                self.effects(body, Point { block: id, index }, false, |effect, part| match mentions[part].last_mut() {
                    Some(last) if last.0 == id => last.1 = effect,
                    _ => mentions[part].push((id, effect)),
                });
            }
            block.terminator.successors().iter().for_each(|&next| predecessors[next].push((id, false)));
            block.unwind.inspect(|&handler| predecessors[handler].push((id, true)));
        }
        let mut on_entry = SecondaryMap::<_, Vec<Part>>::with_capacity(body.blocks.len());
        let (mut last_overwritten, mut pending) = (SecondaryMap::with_capacity(body.blocks.len()), Vec::new());
        for (part, mentions) in mentions.iter().enumerate() {
            for &(block, effect) in mentions {
                match effect {
                    Effect::Overwrites => last_overwritten[block] = Some(part),
                    Effect::Reads => pending.push(block),
                }
            }
            while let Some(block) = pending.pop() {
                if on_entry[block].last() != Some(&part) {
                    on_entry[block].push(part);
                    let reaches =
                        |&&(from, unwinds): &&(BlockId, bool)| unwinds || last_overwritten[from] != Some(part);
                    pending.extend(predecessors[block].iter().filter(reaches).map(|&(from, _)| from));
                }
            }
        }
        on_entry
    }
}

fn is_call(block: &Block, index: u32) -> bool {
    block.insts.get(index as usize).is_some_and(|inst| matches!(inst.item, Inst::Call(_)))
}
