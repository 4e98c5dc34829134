//! What each block is used for: lends blocks to allocators, places large and immortal objects, and sweeps.
//!
//! A block is free, or holds small objects, or is part of a slab. Each line of a small block is in just one state:
//! *old* if its card is armed, *young* if it has been lent since the last collection, and otherwise part of a hole. A
//! *loan* makes all of a block's holes young at once, so the allocator needs no lock, and its end takes back what was
//! not used. Roots are resolved by these states, which is why no loan may be open during a collection.
//!
//! A young collection sweeps only the blocks on the young list, and so must take just those off the stacks of blocks
//! with room. They are always on top: a sweep leaves no block young, and until the next only young ones are pushed.

use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::address::{Address, Extent, fill};
use crate::heap::{Age, Generation};
use crate::lines::{BLOCK, LINE, LINES_PER_BLOCK, Lines};
use crate::object::ObjectRef;
use crate::pool::{Pool, Run};
use crate::reservation::Reservation;
use crate::slab::{Cut, Slab};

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
    /// The free lines that no allocator holds.
    holes: Lines,
    /// The lines used since the last collection. Each run of them is a sequence of objects and zero words.
    pub young_lines: Lines,
    /// The lines of objects that have become old, and have not been through a full collection since.
    promoted_lines: Lines,
}

impl Block {
    /// What a sweep that found these lines occupied leaves of it.
    fn swept(self, occupied: Lines, generation: Generation) -> Block {
        let earlier = if generation == Generation::Young { self.promoted_lines } else { Lines::NONE };
        let promoted_lines = earlier.with(self.young_lines).within(occupied);
        Block { role: self.role, old_lines: occupied.count() as u8, promoted_lines, ..Block::default() }
    }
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
    recyclable: [Vec<u32>; HOLE_CLASSES],
    /// Likewise, stacks of slabs with free cells.
    open_slabs: FxHashMap<Cut, Vec<u32>>,
    loans: usize,
    /// The size of the lines and cells that survived the last collection.
    old_bytes: usize,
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
            old_bytes: 0,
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

    pub fn old_bytes(&self) -> usize {
        self.old_bytes
    }

    /// Whether anything has been handed out since the last collection.
    pub fn has_young(&self) -> bool {
        !self.young.is_empty()
    }

    pub fn committed_bytes(&self) -> usize {
        self.pool.backed_count() * BLOCK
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
            // An immortal object cannot wait for a collection, so what may be garbage does not count against it.
            Taker::Immortal => self.immortal_blocks,
        };
        if in_use + count > self.max_blocks {
            return None;
        }
        let run = self.pool.take(count, |end| reservation.commit(end, taker != Taker::Ordinary))?;
        if run.blocks.end > self.blocks.len() {
            self.blocks.resize(run.blocks.end, Block::default());
        }
        let role = cut.map_or(Role::Small, |cut| Role::Large(Slab { first: run.blocks.start as u32, cut }));
        self.blocks[run.blocks.clone()].fill(Block { role, is_immortal: taker == Taker::Immortal, ..Block::default() });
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
        self.blocks[index].young_lines = self.blocks[index].young_lines.with(holes);
        self.loans += 1;
        Some(Loan { block: reservation.block_address(index), holes, is_zero, bytes: holes.bytes() })
    }

    fn take_recyclable(&mut self, lines: usize) -> Option<usize> {
        // In the lowest class that could serve, only some blocks do; the top one gets its chance.
        let fits = |index: &mut u32| self.blocks[*index as usize].holes.first_run(lines).is_some();
        let index = self.recyclable[lines.ilog2() as usize..].iter_mut().find_map(|stack| stack.pop_if(fits))?;
        Some(index as usize)
    }

    /// Ends a loan, and offers its remaining holes to others.
    pub fn take_back(&mut self, reservation: &Reservation, loan: Loan) {
        let index = reservation.block_of(loan.block);
        self.blocks[index].young_lines = self.blocks[index].young_lines.without(loan.holes);
        self.loans -= 1;
        self.recycle(index, loan.holes);
    }

    fn recycle(&mut self, index: usize, holes: Lines) {
        self.blocks[index].holes = holes;
        if holes.count() >= MIN_RECYCLED_LINES {
            self.recyclable[holes.longest_run_log2()].push(index as u32);
        }
    }

    /// Places a young object that is not small, in a slab that is cut so.
    pub fn place_large(&mut self, reservation: &Reservation, size: usize, cut: Cut, taker: Taker) -> Option<Placement> {
        let open = self.open_slabs.get_mut(&cut).and_then(Vec::pop);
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
        self.reopen(slab);
        let (object, stale) = (slab.cell_address(reservation, cell), reservation.extent_of(stale));
        Some(Placement { object, stale: stale.start.max(object)..stale.end.min(object + size) })
    }

    fn reopen(&mut self, slab: Slab) {
        if self.blocks[slab.first as usize].holes != Lines::NONE {
            self.open_slabs.entry(slab.cut).or_default().push(slab.first);
        }
    }

    /// The start of the cell around an address of a slab, if that is in use.
    pub fn used_cell(&self, reservation: &Reservation, slab: Slab, address: Address) -> Option<Address> {
        let cell =
            slab.cell_at(reservation, address).filter(|&cell| !self.blocks[slab.first as usize].holes.contains(cell));
        cell.map(|cell| slab.cell_address(reservation, cell))
    }

    /// Of an object that is old.
    pub fn age(&self, reservation: &Reservation, object: Address) -> Age {
        let block = &self.blocks[reservation.block_of(object)];
        let is_promoted = match block.role {
            Role::Large(slab) => {
                let promoted = self.blocks[slab.first as usize].promoted_lines;
                slab.cell_at(reservation, object).is_some_and(|cell| promoted.contains(cell))
            }
            _ => {
                block.promoted_lines.contains((object - reservation.block_address(reservation.block_of(object))) / LINE)
            }
        };
        if is_promoted { Age::Promoted } else { Age::Tenured }
    }

    /// Places an object that is old from the start, in blocks that are never swept.
    pub fn place_immortal(&mut self, reservation: &Reservation, size: usize) -> Option<Address> {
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
        self.immortals.push(object);
        Some(object)
    }

    /// Makes every object but the immortal ones young again, for a full collection.
    pub fn clear_marks(&self, reservation: &Reservation) {
        for (index, block) in self.blocks.iter().enumerate().filter(|(_, block)| !block.is_immortal) {
            let address = reservation.block_address(index);
            match block.role {
                Role::Free => continue,
                Role::Large(slab) if slab.first as usize != index && slab.cut.cell_count() == 1 => {}
                Role::Small | Role::Large(_) => reservation.marks().clear_block(address),
            }
            reservation.cards().clear_block(address);
        }
    }

    /// Frees what marking did not reach, and returns the number of blocks examined.
    pub fn sweep(&mut self, reservation: &Reservation, generation: Generation, poison: bool) -> usize {
        let mut swept = std::mem::take(&mut self.young);
        match generation {
            Generation::Young => {
                for stack in self.recyclable.iter_mut().chain(self.open_slabs.values_mut()) {
                    while stack.pop_if(|index| self.blocks[*index as usize].is_young).is_some() {}
                }
            }
            Generation::Full => {
                self.recyclable.iter_mut().chain(self.open_slabs.values_mut()).for_each(Vec::clear);
                self.old_bytes = 0;
                self.blocks.iter_mut().for_each(|block| block.old_lines = 0);
                swept.clear();
                swept.extend((0..).zip(&self.blocks).filter(|(_, block)| !block.is_immortal).map(|(index, _)| index));
            }
        }
        // Backwards, so that the stacks yield low addresses first.
        for index in swept.iter().rev().map(|&index| index as usize) {
            match self.blocks[index].role {
                Role::Small => self.sweep_small(reservation, index, generation, poison),
                Role::Large(slab) if slab.first as usize == index => {
                    self.sweep_slab(reservation, slab, generation, poison)
                }
                Role::Large(_) | Role::Free => {}
            }
        }
        let count = swept.len();
        swept.clear();
        self.young = swept;
        count
    }

    fn sweep_small(&mut self, reservation: &Reservation, index: usize, generation: Generation, poison: bool) {
        if poison {
            poison_unmarked(reservation, index..index + 1);
        }
        let occupied = reservation.cards().occupied_lines(reservation.block_address(index));
        if occupied == Lines::NONE {
            return self.free(index..index + 1);
        }
        self.old_bytes += occupied.bytes() - usize::from(self.blocks[index].old_lines) * LINE;
        self.blocks[index] = self.blocks[index].swept(occupied, generation);
        self.recycle(index, Lines::ALL.without(occupied));
    }

    fn sweep_slab(&mut self, reservation: &Reservation, slab: Slab, generation: Generation, poison: bool) {
        if poison {
            poison_unmarked(reservation, slab.blocks());
        }
        let marked =
            (0..slab.cut.cell_count()).filter(|&cell| !reservation.marks().lacks(slab.cell_address(reservation, cell)));
        let occupied = Lines(marked.map(|cell| 1 << cell).sum());
        if occupied == Lines::NONE {
            return self.free(slab.blocks());
        }
        let head = &mut self.blocks[slab.first as usize];
        self.old_bytes += (occupied.count() - usize::from(head.old_lines)) * slab.cut.cell_size();
        *head = Block { holes: slab.cut.all_cells().without(occupied), ..head.swept(occupied, generation) };
        self.reopen(slab);
    }

    fn free(&mut self, blocks: Range<usize>) {
        self.blocks[blocks.clone()].fill(Block::default());
        self.pool.free(blocks);
    }

    /// Gives back the memory that has been free since the last call, except for `keep_bytes`.
    pub fn release_idle(&mut self, reservation: &Reservation, keep_bytes: usize) {
        // SAFETY: the pool offers only free blocks.
        self.pool.release_idle(keep_bytes / BLOCK, |blocks| unsafe { reservation.discard(blocks) });
    }
}

fn poison_unmarked(reservation: &Reservation, blocks: Range<usize>) {
    let memory = reservation.extent_of(blocks);
    let mut dead_from = memory.start;
    // SAFETY: marking is over, so each mark is a live object, and nothing between them is live.
    unsafe {
        reservation.marks().for_each_in(memory.clone(), |live| {
            fill(dead_from..live, POISON);
            dead_from = ObjectRef::at(live).extent().end;
        });
        fill(dead_from..memory.end, POISON);
    }
}
