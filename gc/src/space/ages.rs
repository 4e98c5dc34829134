//! The middle generation: the old objects that are *promoted*, and not yet *tenured*.
//!
//! Young and old objects never share a line, so all in one line were promoted together, and a block can tell ages by
//! lines. A middle collection makes the promoted lines young again, and goes on as a young one does. It must then know
//! where tenured objects refer to promoted ones. Each such reference was stored after its holder became old, so its
//! card was dirty at some collection. Every collection therefore *remembers* the cards that it cleans, and one that
//! tenures forgets those that were remembered before it.

use super::{Role, Space};
use crate::address::Address;
use crate::bitmap::set_bits;
use crate::heap::Age;
use crate::lines::{BLOCK, LINE, Lines};
use crate::object::ObjectRef;
use crate::reservation::Reservation;

impl Space {
    /// Of an object that is old.
    pub fn age(&self, reservation: &Reservation, object: Address) -> Age {
        let index = reservation.block_of(object);
        let is_promoted = match self.blocks[index].role {
            _ if self.is_unswept(index) => false,
            Role::Large(slab) => {
                let promoted = self.blocks[slab.first as usize].promoted_lines;
                slab.cell_at(reservation, object).is_some_and(|cell| promoted.contains(cell))
            }
            _ => self.blocks[index].promoted_lines.contains((object - reservation.block_address(index)) % BLOCK / LINE),
        };
        if is_promoted { Age::Promoted } else { Age::Tenured }
    }

    pub(super) fn note_aging(&mut self, index: usize) {
        self.aging[index / 64] |= 1 << (index % 64);
    }

    pub fn remember(&mut self, index: usize, lines: Lines) {
        self.blocks[index].remembered_lines = self.blocks[index].remembered_lines.with(lines);
        self.note_aging(index);
    }

    /// Gives the blocks that may have promoted lines, and those that had remembered ones, with the latter.
    pub fn forget_remembered(&mut self) -> Vec<(usize, Lines)> {
        let words = self.aging.iter_mut().map(std::mem::take).enumerate();
        let indices = words.flat_map(|(word, bits)| set_bits(bits).map(move |bit| word * 64 + bit));
        indices.map(|index| (index, std::mem::take(&mut self.blocks[index].remembered_lines))).collect()
    }

    /// Makes the promoted objects in these blocks young again, and gives their size. No block is unswept.
    pub fn demote(&mut self, reservation: &Reservation, blocks: impl Iterator<Item = usize>) -> u64 {
        let (marks, mut bytes) = (reservation.marks(), 0);
        // SAFETY: each address is that of a mark, and so of an object.
        let mut count = |object| bytes += unsafe { ObjectRef::at(object) }.size() as u64;
        let mut has_demoted = false;
        for index in blocks {
            let (block, promoted) = (reservation.block_address(index), self.blocks[index].promoted_lines);
            if promoted == Lines::NONE {
                continue;
            } else if let Role::Large(slab) = self.blocks[index].role {
                for cell in promoted.iter().map(|cell| slab.cell_extent(reservation, cell)) {
                    count(cell.start);
                    marks.clear_unshared(cell.start);
                    if reservation.cards().is_armed(cell.start) {
                        reservation.cards().disarm(cell);
                    }
                }
            } else {
                for lines in promoted.extents(block) {
                    marks.for_each_in(lines.clone(), &mut count);
                    reservation.cards().disarm(lines);
                }
                marks.clear_lines(block, promoted);
            }
            self.note_young(index);
            has_demoted = true;
        }
        if has_demoted {
            // These blocks are young now, and need not be on top.
            for stack in self.recyclable.iter_mut().chain(self.open_slabs.values_mut()) {
                stack.retain(|&index| !self.blocks[index as usize].is_young);
            }
        }
        bytes
    }
}
