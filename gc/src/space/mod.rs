//! What each block is used for: lends blocks to allocators, and places large and immortal objects.
//!
//! A block is free, or holds small objects, or is part of a slab. Each line of a small block is in just one state:
//! *old* if its card is armed, *young* if it has been lent since the last collection, and otherwise part of a hole. A
//! *loan* makes all of a block's holes young at once, so the allocator needs no lock, and its end takes back what was
//! not used. Roots are resolved by these states, which is why no loan may be open during a collection.
//!
//! A young collection sweeps only the blocks on the young list, and so must take just those off the stacks of blocks
//! with room. They are always on top: a sweep leaves no block young, and until the next only young ones are pushed.
//! A lazy sweep puts its blocks in at the bottom.

mod ages;
mod release;
mod sweep;

use std::collections::VecDeque;
use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::address::{Address, Extent, fill};
use crate::lines::{BLOCK, LINE, LINES_PER_BLOCK, Lines};
use crate::pool::{Pool, Run};
use crate::reservation::Reservation;
use crate::slab::{Cut, Slab};

pub(crate) use release::Thrift;
pub(crate) use sweep::Survivors;

/// A block with fewer free lines than this is not worth an allocator's visit.
const MIN_RECYCLED_LINES: usize = 8;
const HOLE_CLASSES: usize = LINES_PER_BLOCK.ilog2() as usize + 1;
/// How many blocks past the limit an allocator [may take](crate::Allocator::may_overdraw).
const OVERDRAFT: usize = 16;
/// What dead objects are filled with under stress. No word made of it is a valid address.
pub(crate) const POISON: u8 = 0xDB;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Role {
    #[default]
    Free,
    /// Holds small objects, or immortal ones no larger than a block.
    Small,
    Large(Slab),
}

/// The first block of a slab speaks for all of it, and its sets are of cells where another block's are of lines.
#[derive(Clone, Copy, Default)]
pub(crate) struct Block {
    pub role: Role,
    is_immortal: bool,
    /// Whether the block is on the young list.
    is_young: bool,
    /// How many lines were occupied after its last sweep.
    old_lines: u8,
    /// The space's `parity` when it was last swept or taken.
    parity: bool,
    /// Which of its pages the system has been given back, though it is in use.
    released_pages: u8,
    /// The free lines that no allocator holds.
    holes: Lines,
    /// The lines used since the last collection. Each run of them is a sequence of objects and zero words.
    pub young_lines: Lines,
    /// The lines of objects that have become old, and have been through none but young collections since.
    promoted_lines: Lines,
    /// The lines that may refer to such objects from older ones. These are lines in a slab too, and each block's own.
    remembered_lines: Lines,
}

/// The holes of a block, while an allocator has them.
#[derive(Debug)]
pub(crate) struct Loan {
    /// The block's address.
    pub block: Address,
    pub holes: Lines,
    pub is_zero: bool,
    /// The size of the holes when the loan began.
    pub bytes: usize,
}

/// Memory for one object.
pub(crate) struct Placement {
    object: Address,
    stale: Range<Address>,
}

impl Placement {
    /// Zeroes the object, which can take long and needs no lock, and returns its address.
    pub fn zeroed(self) -> Address {
        // SAFETY: the memory was free, and was given to this placement alone.
        unsafe { fill(self.stale, 0) };
        self.object
    }

    /// Zeroes only the first `bytes` of the object.
    pub fn zeroed_to(mut self, bytes: usize) -> Address {
        self.stale.end = self.stale.end.min(self.object + bytes);
        self.zeroed()
    }
}

/// Whom blocks are taken for, which decides what counts against the heap's limit.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Taker {
    Ordinary,
    Overdrawing,
    Unlimited,
    Immortal,
}

pub(crate) struct Space {
    pool: Pool,
    max_blocks: usize,
    /// An entry for each block up to the highest ever used.
    blocks: Vec<Block>,
    /// The small blocks lent since the last collection, and the first blocks of slabs with new objects.
    young: Vec<u32>,
    /// Stacks of blocks with holes, by the logarithm of the longest hole. Young blocks lie above the others.
    recyclable: [VecDeque<u32>; HOLE_CLASSES],
    /// Likewise, stacks of slabs with free cells.
    open_slabs: FxHashMap<Cut, VecDeque<u32>>,
    loans: usize,
    /// How many small blocks and slabs there are.
    pieces: usize,
    /// The size of the lines and cells that survived the last collection.
    old_bytes: usize,
    /// Flips when a cycle has marked, which makes every block unswept at once.
    parity: bool,
    /// A bit for each block that may have promoted or remembered lines.
    aging: Vec<u64>,
    release: release::Release,
    /// Those that have references.
    immortals: Vec<Address>,
    immortal_buffer: Range<Address>,
    immortal_blocks: usize,
}

impl Space {
    pub fn new(reservation: &Reservation, max_bytes: usize) -> Self {
        Self {
            pool: Pool::new(reservation.block_count()),
            max_blocks: max_bytes.div_ceil(BLOCK).min(reservation.block_count()),
            blocks: Vec::new(),
            young: Vec::new(),
            recyclable: Default::default(),
            open_slabs: FxHashMap::default(),
            loans: 0,
            pieces: 0,
            old_bytes: 0,
            parity: false,
            aging: Vec::new(),
            release: Default::default(),
            immortals: Vec::new(),
            immortal_buffer: Range::default(),
            immortal_blocks: 0,
        }
    }

    pub fn blocks(&self) -> &[Block] {
        &self.blocks
    }

    pub fn immortals(&self) -> &[Address] {
        &self.immortals
    }

    pub fn loans(&self) -> usize {
        self.loans
    }

    /// The size of a heap of small objects that would take as long to go through.
    pub fn weight(&self) -> usize {
        self.pieces.max(self.blocks.len() / 16) * BLOCK
    }

    pub fn old_bytes(&self) -> usize {
        self.old_bytes
    }

    /// Whether anything has been handed out since the last collection.
    pub fn has_young(&self) -> bool {
        !self.young.is_empty()
    }

    pub fn committed_bytes(&self) -> usize {
        self.pool.backed_count() * BLOCK - self.release.bytes_in_used_blocks
    }

    pub fn could_ever_hold(&self, size: usize) -> bool {
        size <= self.max_blocks * BLOCK
    }

    /// Takes the blocks of a slab, or else one for small objects to share.
    fn take_blocks(&mut self, reservation: &Reservation, cut: Option<Cut>, taker: Taker) -> Option<Run> {
        let count = cut.map_or(1, Cut::blocks);
        let in_use = match taker {
            Taker::Ordinary => self.pool.taken_count(),
            Taker::Overdrawing => self.pool.taken_count().saturating_sub(OVERDRAFT),
            Taker::Unlimited => 0,
            // An immortal object cannot wait for a collection, so what may be garbage does not count against it.
            Taker::Immortal => self.immortal_blocks,
        };
        if in_use + count > self.max_blocks {
            return None;
        }
        let run = self.pool.take(count, |end| reservation.commit(end, taker != Taker::Ordinary))?;
        if run.blocks.end > self.blocks.len() {
            self.blocks.resize(run.blocks.end, Block::default());
            self.aging.resize(run.blocks.end.div_ceil(64), 0);
        }
        let role = cut.map_or(Role::Small, |cut| Role::Large(Slab { first: run.blocks.start as u32, cut }));
        let block = Block { role, is_immortal: taker == Taker::Immortal, parity: self.parity, ..Block::default() };
        self.blocks[run.blocks.clone()].fill(block);
        self.pieces += 1;
        Some(run)
    }

    fn note_young(&mut self, index: usize) {
        if !std::mem::replace(&mut self.blocks[index].is_young, true) {
            self.young.push(index as u32);
        }
    }

    /// Lends a block that has a hole of at least `size` bytes, the more fragmented the better.
    pub fn lend(&mut self, reservation: &Reservation, size: usize, taker: Taker) -> Option<Loan> {
        let (index, holes, is_zero) = match self.take_recyclable(size.div_ceil(LINE)) {
            Some(index) => (index, std::mem::take(&mut self.blocks[index].holes), false),
            None => self
                .take_blocks(reservation, None, taker)
                .map(|run| (run.blocks.start, Lines::ALL, run.stale.is_empty()))?,
        };
        self.note_young(index);
        self.note_use(reservation, index..index + 1);
        self.blocks[index].young_lines = self.blocks[index].young_lines.with(holes);
        self.loans += 1;
        Some(Loan { block: reservation.block_address(index), holes, is_zero, bytes: holes.bytes() })
    }

    fn take_recyclable(&mut self, lines: usize) -> Option<usize> {
        // In the lowest class that could serve, only some blocks do; the top one gets its chance.
        let fits = |index: &mut u32| self.blocks[*index as usize].holes.first_run(lines).is_some();
        let index = self.recyclable[lines.ilog2() as usize..].iter_mut().find_map(|stack| stack.pop_back_if(fits))?;
        Some(index as usize)
    }

    /// Ends a loan, and offers its remaining holes to others.
    pub fn take_back(&mut self, reservation: &Reservation, loan: Loan) {
        let index = reservation.block_of(loan.block);
        self.blocks[index].young_lines = self.blocks[index].young_lines.without(loan.holes);
        self.loans -= 1;
        self.blocks[index].holes = loan.holes;
        self.offer(index, VecDeque::push_back);
    }

    /// Puts a block or a slab on the stack for its kind of room, if it has enough.
    #[inline]
    fn offer(&mut self, index: usize, put: impl FnOnce(&mut VecDeque<u32>, u32)) {
        let Block { role, holes, .. } = self.blocks[index];
        match role {
            Role::Small if holes.count() >= MIN_RECYCLED_LINES => {
                put(&mut self.recyclable[holes.longest_run_log2()], index as u32)
            }
            Role::Large(slab) if holes != Lines::NONE => {
                put(self.open_slabs.entry(slab.cut).or_default(), index as u32)
            }
            _ => {}
        }
    }

    /// Places a young object that is not small, in a slab that is cut so.
    pub fn place_large(&mut self, reservation: &Reservation, size: usize, cut: Cut, taker: Taker) -> Option<Placement> {
        let open = self.open_slabs.get_mut(&cut).and_then(VecDeque::pop_back);
        let (first, stale) = match open {
            Some(first) => (first, Slab { first, cut }.blocks()),
            None => {
                let run = self.take_blocks(reservation, Some(cut), taker)?;
                self.blocks[run.blocks.start].holes = cut.all_cells();
                (run.blocks.start as u32, run.stale)
            }
        };
        self.note_young(first as usize);
        let head = &mut self.blocks[first as usize];
        let cell = head.holes.first_run(1).expect("an open slab has a free cell").start;
        let taken = Lines::span(cell..cell + 1);
        (head.holes, head.young_lines) = (head.holes.without(taken), head.young_lines.with(taken));
        let slab = Slab { first, cut };
        self.offer(first as usize, VecDeque::push_back);
        self.note_use(reservation, slab.blocks());
        let (object, stale) = (slab.cell_address(reservation, cell), reservation.extent_of(stale));
        Some(Placement { object, stale: stale.start.max(object)..stale.end.min(object + size) })
    }

    /// The start of the cell around an address of a slab, if that is in use.
    pub fn used_cell(&self, reservation: &Reservation, slab: Slab, address: Address) -> Option<Address> {
        let cell =
            slab.cell_at(reservation, address).filter(|&cell| !self.blocks[slab.first as usize].holes.contains(cell));
        cell.map(|cell| slab.cell_address(reservation, cell))
    }

    /// Places an object that is old from the start, in blocks that are never swept.
    pub fn place_immortal(&mut self, reservation: &Reservation, size: usize, has_references: bool) -> Option<Address> {
        if !self.could_ever_hold(size) {
            return None;
        }
        let object = if size <= self.immortal_buffer.bytes() {
            self.immortal_buffer.start += size;
            self.immortal_buffer.start - size
        } else {
            let run = self.take_blocks(reservation, (size > BLOCK).then(|| Cut::whole(size)), Taker::Immortal)?;
            self.immortal_blocks += run.blocks.len();
            let memory = reservation.extent_of(run.blocks);
            // Armed in advance: later, a card shared with an earlier object might be dirty.
            reservation.cards().arm(memory.clone());
            if size < BLOCK && BLOCK - size > self.immortal_buffer.bytes() {
                self.immortal_buffer = memory.start + size..memory.end;
            }
            Placement { object: memory.start, stale: reservation.extent_of(run.stale) }.zeroed()
        };
        reservation.marks().insert::<false>(object);
        self.immortals.extend(has_references.then_some(object));
        Some(object)
    }
}
