//! Which words of the frame are still needed, at each point of a body.
//!
//! That one answer says which values are worth storing, which locals must start as zero, and what the collector scans.

use crate::cfg::{reverse_postorder, table};
use cranelift_entity::{EntitySet, SecondaryMap};
use ilrun_ir::{Block, BlockId, Body, Inst, Operand, Place, Reg, Terminator};
use ilrun_vm::Repr;
use std::ops::{BitAnd, BitOr, BitOrAssign, Range, Sub};

/// A set of a frame's words.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Words([u64; 8]);

impl Words {
    pub const CAPACITY: u32 = 8 * size_of::<Words>() as u32;

    #[inline]
    pub fn contains(&self, word: u32) -> bool {
        self.0[word as usize / 64] >> (word % 64) & 1 != 0
    }

    #[inline]
    pub fn insert(&mut self, words: Range<u32>) {
        words.for_each(|word| self.0[word as usize / 64] |= 1 << (word % 64));
    }

    #[inline]
    pub fn remove(&mut self, words: Range<u32>) {
        words.for_each(|word| self.0[word as usize / 64] &= !(1 << (word % 64)));
    }

    #[inline]
    pub fn for_each(self, mut visit: impl FnMut(u32)) {
        for (first, mut bits) in (0..).step_by(64).zip(self.0) {
            while bits != 0 {
                visit(first + bits.trailing_zeros());
                bits &= bits - 1;
            }
        }
    }

    /// Its runs of neighbours.
    pub fn runs(self) -> Vec<Range<u32>> {
        let mut runs = Vec::<Range<u32>>::new();
        self.for_each(|word| match runs.last_mut() {
            Some(last) if last.end == word => last.end += 1,
            _ => runs.push(word..word + 1),
        });
        runs
    }
}

macro_rules! wordwise {
    ($($operator:ident $name:ident |$a:ident, $b:ident| $bits:expr;)*) => {$(
        impl $operator for Words {
            type Output = Words;

            #[inline]
            fn $name(self, other: Words) -> Words {
                let mut result = self;
                result.0.iter_mut().zip(&other.0).for_each(|($a, &$b)| $bits);
                result
            }
        }
    )*};
}

wordwise! {
    BitOr bitor |a, b| *a |= b;
    BitAnd bitand |a, b| *a &= b;
    Sub sub |a, b| *a &= !b;
}

impl BitOrAssign for Words {
    #[inline]
    fn bitor_assign(&mut self, other: Words) {
        *self = *self | other;
    }
}

/// A body whose registers start at some word of the frame.
#[derive(Clone, Copy)]
pub struct Placed<'a> {
    pub body: &'a Body,
    pub first_word: u32,
}

impl Placed<'_> {
    #[inline]
    pub fn words(self, reg: Reg) -> Range<u32> {
        let info = self.body.reg(reg);
        self.first_word + info.offset / 8..self.first_word + (info.offset + info.size).div_ceil(8)
    }

    #[inline]
    pub fn word(self, reg: Reg) -> u32 {
        self.words(reg).start
    }

    /// The words that some bytes of a register lie in.
    pub fn touched(self, reg: Reg, offset: u32, size: u32) -> Range<u32> {
        self.word(reg) + offset / 8..self.word(reg) + (offset + size).div_ceil(8)
    }

    /// The words of which those bytes are all that matters.
    pub fn covered(self, reg: Reg, offset: u32, size: u32) -> Range<u32> {
        let (info, end) = (self.body.reg(reg), offset + size);
        let is_to_end = end >= info.repr.size() && info.size == info.repr.frame_size();
        self.word(reg) + offset.div_ceil(8)..self.word(reg) + if is_to_end { end.div_ceil(8) } else { end / 8 }
    }

    /// Takes out what an instruction overwrites.
    #[inline]
    pub fn remove_written(self, inst: &Inst, live: &mut Words) {
        match *inst {
            Inst::Store { place: Place::Local { reg, offset }, repr, .. }
            | Inst::Clear { place: Place::Local { reg, offset }, repr } => {
                live.remove(self.covered(reg, offset, repr.size()))
            }
            _ => inst.for_each_def(|reg| live.remove(self.words(reg))),
        }
    }

    #[inline]
    pub fn add_read(self, inst: &Inst, live: &mut Words) {
        match *inst {
            Inst::Load { place: Place::Local { reg, offset }, repr, .. } => {
                live.insert(self.touched(reg, offset, repr.size()))
            }
            Inst::Store { place: Place::Local { .. }, src: Operand::Reg(src), .. } => live.insert(self.words(src)),
            Inst::Store { place: Place::Local { .. }, .. } | Inst::Clear { place: Place::Local { .. }, .. } => {}
            _ => inst.for_each_use(|reg| live.insert(self.words(reg))),
        }
    }
}

pub struct Liveness {
    /// The blocks that can be reached. Each comes before its successors but for the heads of cycles, and the likeliest first.
    pub order: Vec<BlockId>,
    pub cycle_heads: EntitySet<BlockId>,
    /// How many edges lead to each block. One that an exception comes to counts as having many.
    pub edges: SecondaryMap<BlockId, u32>,
    pub on_entry: SecondaryMap<BlockId, Words>,
    /// What may be read or written unseen, and so always is in memory and always matters.
    pub fixed: Words,
    pub pointers: Words,
}

impl Liveness {
    pub fn new(placed: Placed, keeps_variables: bool) -> Liveness {
        let (body, count) = (placed.body, placed.body.blocks.len());
        let onward = |id: BlockId| {
            let mut next = body.block(id).terminator.successors();
            if let [first, second] = next[..]
                && body.profile.count(first) > body.profile.count(second)
            {
                next.swap(0, 1);
            }
            body.block(id).unwind.into_iter().chain(next)
        };
        let (order, fixed, pointers) =
            (reverse_postorder(count, BlockId(0), onward), Words::default(), Words::default());
        let (cycle_heads, edges, on_entry) = (EntitySet::new(), table(count, 0), table(count, Words::default()));
        let mut liveness = Liveness { order, cycle_heads, edges, on_entry, fixed, pointers };
        liveness.classify(placed, keeps_variables);
        let mut seen = EntitySet::with_capacity(count);
        for &id in &liveness.order {
            seen.insert(id);
            for next in onward(id) {
                liveness.edges[next] += if body.block(id).unwind == Some(next) { 2 } else { 1 };
                liveness.cycle_heads.extend(seen.contains(next).then_some(next));
            }
        }
        while liveness.improve(placed) && !liveness.cycle_heads.is_empty() {}
        liveness
    }

    fn classify(&mut self, placed: Placed, keeps_variables: bool) {
        for (reg, info) in &placed.body.regs {
            let words = placed.words(reg);
            if info.is_exposed || info.is_pinned || (keeps_variables && reg.0 < placed.body.locals.end) {
                self.fixed.insert(words.clone());
            }
            match info.repr {
                Repr::Struct(ty) if !ty.is_byref_like() => {
                    let references = ty.reference_offsets().iter().map(|offset| words.start + offset / 8);
                    references.for_each(|word| self.pointers.insert(word..word + 1));
                }
                _ if info.may_hold_pointers() => self.pointers.insert(words),
                _ => {}
            }
        }
        for block in placed.body.blocks.values().filter(|block| block.is_filter) {
            block.for_each_mention(|reg| self.fixed.insert(placed.words(reg)));
        }
    }

    /// Goes backwards through all blocks once, and tells whether that has changed anything.
    fn improve(&mut self, placed: Placed) -> bool {
        let mut has_changed = false;
        for &id in self.order.iter().rev() {
            let block = placed.body.block(id);
            let mut live = self.before_terminator(placed, block);
            for inst in block.insts.iter().rev() {
                placed.remove_written(&inst.item, &mut live);
                placed.add_read(&inst.item, &mut live);
            }
            live |= self.for_handler(block);
            has_changed |= std::mem::replace(&mut self.on_entry[id], live) != live;
        }
        has_changed
    }

    pub fn before_terminator(&self, placed: Placed, block: &Block) -> Words {
        let mut live = match block.terminator {
            Terminator::Jump(next) => self.on_entry[next],
            ref other => other.successors().iter().fold(Words::default(), |live, &next| live | self.on_entry[next]),
        };
        block.terminator.for_each_use(|reg| live.insert(placed.words(reg)));
        live
    }

    /// What an exception anywhere in a block would need.
    pub fn for_handler(&self, block: &Block) -> Words {
        block.unwind.map(|dispatch| self.on_entry[dispatch]).unwrap_or_default()
    }
}
