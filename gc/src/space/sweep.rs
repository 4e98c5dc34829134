//! Sweeping: turns the lines and cells that marking did not reach into holes, and frees the blocks that are left empty.
//! It reads the side tables, and never a dead object.
//!
//! A collection that blocks sweeps before the world goes on. A [cycle](crate::cycle) sweeps *lazily*: it takes every
//! block off offer, and each comes back once it is swept. So no block is lent, or young, while it is unswept. Its live
//! objects are in use all along, which is why the cards of their lines are left alone.

use std::collections::VecDeque;
use std::ops::Range;

use super::{Block, POISON, Role, Space};
use crate::address::fill;
use crate::heap::Generation;
use crate::lines::{LINE, Lines};
use crate::object::ObjectRef;
use crate::reservation::Reservation;

/// What the objects that a young collection promotes are to a cycle.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Survivors {
    /// It has not begun, or its marking is over.
    Ignored,
    /// Its marking is about to begin, and must reach them like the rest.
    Condemned,
    /// It is marking, and has heard of all that they refer to.
    Reprieved,
}

impl Space {
    /// Whether a cycle has found which of the block's objects are dead, and they have not been removed.
    pub fn is_unswept(&self, index: usize) -> bool {
        let block = &self.blocks[index];
        block.parity != self.parity && !block.is_immortal && block.role != Role::Free
    }

    /// The blocks that hold objects which can die.
    fn mortal(&self, blocks: Range<usize>) -> impl DoubleEndedIterator<Item = usize> {
        blocks.filter(|&index| !self.blocks[index].is_immortal && self.blocks[index].role != Role::Free)
    }

    fn stacks(&mut self) -> impl Iterator<Item = &mut VecDeque<u32>> {
        self.recyclable.iter_mut().chain(self.open_slabs.values_mut())
    }

    /// Makes every object but the immortal ones young again, for a full collection.
    pub fn clear_marks(&self, reservation: &Reservation) {
        for index in self.mortal(0..self.blocks.len()) {
            if self.may_start_objects(index) {
                reservation.marks().clear_block(reservation.block_address(index));
            }
            reservation.cards().clear_block(reservation.block_address(index));
        }
    }

    fn may_start_objects(&self, index: usize) -> bool {
        !matches!(self.blocks[index].role, Role::Large(slab) if slab.first as usize != index && slab.cut.cell_count() == 1)
    }

    /// Frees what a blocking collection did not reach, and returns the number of blocks examined.
    pub fn sweep(
        &mut self,
        reservation: &Reservation,
        generation: Generation,
        survivors: Survivors,
        poison: bool,
    ) -> usize {
        let mut swept = std::mem::take(&mut self.young);
        if generation == Generation::Full {
            self.stacks().for_each(VecDeque::clear);
            swept.clear();
            swept.extend(self.mortal(0..self.blocks.len()).map(|index| index as u32));
        } else {
            for stack in self.recyclable.iter_mut().chain(self.open_slabs.values_mut()) {
                while stack.pop_back_if(|index| self.blocks[*index as usize].is_young).is_some() {}
            }
        }
        // Backwards, so that the stacks yield low addresses first.
        for index in swept.iter().rev().map(|&index| index as usize) {
            let Some(blocks) = self.blocks_headed_by(index) else { continue };
            let (occupied, block) = (self.occupied(reservation, index), self.blocks[index]);
            let earlier = if generation == Generation::Young { block.promoted_lines } else { Lines::NONE };
            if survivors == Survivors::Condemned {
                self.condemn(reservation, blocks.clone());
            } else if survivors == Survivors::Reprieved && block.role == Role::Small {
                let promoted = block.young_lines.within(occupied).extents(reservation.block_address(index));
                promoted.for_each(|lines| reservation.reprieved_lines().arm(lines));
            }
            self.settle(reservation, blocks, occupied, earlier.with(block.young_lines), poison);
            self.offer(index, VecDeque::push_back);
        }
        let count = swept.len();
        swept.clear();
        self.young = swept;
        count
    }

    /// A small block alone, or all of a slab if this is its first.
    fn blocks_headed_by(&self, index: usize) -> Option<Range<usize>> {
        match self.blocks[index].role {
            Role::Small => Some(index..index + 1),
            Role::Large(slab) if slab.first as usize == index => Some(slab.blocks()),
            Role::Large(_) | Role::Free => None,
        }
    }

    /// The lines of a small block, or the cells of a slab, that hold old objects.
    fn occupied(&self, reservation: &Reservation, index: usize) -> Lines {
        let Role::Large(slab) = self.blocks[index].role else {
            return reservation.cards().occupied_lines(reservation.block_address(index));
        };
        let cells = 0..slab.cut.cell_count();
        Lines(
            cells
                .filter(|&cell| reservation.marks().has(slab.cell_address(reservation, cell)))
                .map(|cell| 1 << cell)
                .sum(),
        )
    }

    /// Records what is left in a block or a slab, or frees it if nothing is.
    fn settle(
        &mut self,
        reservation: &Reservation,
        blocks: Range<usize>,
        occupied: Lines,
        promoted: Lines,
        poison: bool,
    ) {
        if poison {
            poison_unmarked(reservation, blocks.clone());
        }
        let head = &mut self.blocks[blocks.start];
        let (all, size) = match head.role {
            Role::Large(slab) => (slab.cut.all_cells(), slab.cut.cell_size()),
            _ => (Lines::ALL, LINE),
        };
        self.old_bytes = self.old_bytes + occupied.count() * size - usize::from(head.old_lines) * size;
        if occupied == Lines::NONE {
            self.forget_released_pages(blocks.clone());
            self.blocks[blocks.clone()].fill(Block::default());
            self.pieces -= 1;
            return self.pool.free(blocks);
        }
        (head.holes, head.old_lines) = (all.without(occupied), occupied.count() as u8);
        (head.is_young, head.young_lines, head.promoted_lines) = (false, Lines::NONE, promoted.within(occupied));
        if head.promoted_lines != Lines::NONE {
            self.note_aging(blocks.start);
        }
    }

    /// Condemns the old objects in some blocks.
    pub fn condemn(&self, reservation: &Reservation, blocks: Range<usize>) {
        for index in self.mortal(blocks).filter(|&index| self.may_start_objects(index)) {
            reservation.condemned().copy(reservation.marks(), reservation.block_address(index));
        }
    }

    /// Forgets what a cycle has found so far.
    pub fn pardon_all(&self, reservation: &Reservation) {
        for block in self.mortal(0..self.blocks.len()).map(|index| reservation.block_address(index)) {
            reservation.condemned().clear_block(block);
            reservation.reprieved_lines().clear_block(block);
        }
    }

    /// Declares the objects that are still condemned dead. No block is young.
    pub fn begin_lazy_sweep(&mut self) {
        self.parity = !self.parity;
        self.stacks().for_each(VecDeque::clear);
    }

    /// Sweeps the unswept blocks, and the slabs that start, within a range.
    pub fn sweep_lazily(&mut self, reservation: &Reservation, range: Range<usize>, poison: bool) {
        let (cards, condemned) = (reservation.cards(), reservation.condemned());
        for index in range {
            let Some(blocks) = self.blocks_headed_by(index).filter(|_| self.is_unswept(index)) else { continue };
            let address = reservation.block_address(index);
            if let Role::Large(slab) = self.blocks[index].role {
                for cell in (0..slab.cut.cell_count()).map(|cell| slab.cell_extent(reservation, cell)) {
                    if condemned.take(cell.start) {
                        reservation.marks().clear_unshared(cell.start);
                        if cards.is_armed(cell.start) {
                            cards.disarm(cell);
                        }
                    }
                }
            } else {
                if condemned.any_in_block(address) {
                    reservation.marks().exclude(condemned, address);
                    condemned.clear_block(address);
                    let dead =
                        cards.occupied_lines(address).without(reservation.reprieved_lines().occupied_lines(address));
                    dead.extents(address).for_each(|lines| cards.disarm(lines));
                }
                reservation.reprieved_lines().clear_block(address);
            }
            self.blocks[blocks.clone()].iter_mut().for_each(|block| block.parity = self.parity);
            self.settle(reservation, blocks, self.occupied(reservation, index), Lines::NONE, poison);
            self.offer(index, VecDeque::push_front);
        }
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
