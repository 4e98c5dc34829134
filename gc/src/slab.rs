//! Where large objects go: a *slab* is a run of blocks that is cut into equal cells, each a whole number of lines.
//!
//! Buffers tend to take a power of two and a header, so cells come in eight sizes for each doubling, and a line more.
//! A slab has as many blocks as its cells fill well. A huge object has a slab of one cell.
#![forbid(unsafe_code)]

use std::ops::Range;

use crate::address::Address;
use crate::lines::{LINE, LINES_PER_BLOCK, Lines};
use crate::reservation::Reservation;

/// At most one part in this many of a slab lies outside its cells.
const WASTE: usize = 12;
const SIZES_PER_DOUBLING: usize = 8;

/// How a slab is cut.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub(crate) struct Cut {
    blocks: u32,
    cell_lines: u32,
}

impl Cut {
    /// For one object of `size` bytes.
    pub fn whole(size: usize) -> Cut {
        let blocks = size.div_ceil(LINE * LINES_PER_BLOCK) as u32;
        Cut { blocks, cell_lines: blocks * LINES_PER_BLOCK as u32 }
    }

    /// For objects of about `size` bytes, which is not small.
    pub fn fitting(size: usize) -> Cut {
        let fills = |room: usize, cell: usize| room >= cell && room % cell <= room / WASTE;
        let (lines, whole) = (size.div_ceil(LINE), Cut::whole(size));
        if fills(whole.cell_lines as usize, lines) && lines > LINES_PER_BLOCK / 2 {
            return whole;
        }
        let cell_lines = (lines - 1).next_multiple_of((1 << (lines - 1).ilog2()) / SIZES_PER_DOUBLING) + 1;
        let blocks = (1..).find(|blocks| fills(blocks * LINES_PER_BLOCK, cell_lines)).expect("enough cells fill any");
        Cut { blocks: blocks as u32, cell_lines: cell_lines as u32 }
    }

    pub fn blocks(self) -> usize {
        self.blocks as usize
    }

    pub fn cell_size(self) -> usize {
        self.cell_lines as usize * LINE
    }

    pub fn cell_count(self) -> usize {
        self.blocks() * LINES_PER_BLOCK / self.cell_lines as usize
    }

    /// A set of cells is held as one of lines is.
    pub fn all_cells(self) -> Lines {
        Lines::span(0..self.cell_count())
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Slab {
    pub first: u32,
    pub cut: Cut,
}

impl Slab {
    pub fn blocks(self) -> Range<usize> {
        self.first as usize..self.first as usize + self.cut.blocks()
    }

    pub fn cell_address(self, reservation: &Reservation, cell: usize) -> Address {
        reservation.block_address(self.first as usize) + cell * self.cut.cell_size()
    }

    pub fn cell_extent(self, reservation: &Reservation, cell: usize) -> Range<Address> {
        self.cell_address(reservation, cell)..self.cell_address(reservation, cell + 1)
    }

    /// The cell around an address of the slab, unless that lies past the last.
    pub fn cell_at(self, reservation: &Reservation, address: Address) -> Option<usize> {
        let cell = (address - reservation.block_address(self.first as usize)) / self.cut.cell_size();
        (cell < self.cut.cell_count()).then_some(cell)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::allocator::MAX_SMALL_SIZE;

    #[test]
    fn every_size_has_a_cell_that_wastes_little() {
        for size in (MAX_SMALL_SIZE + 8..1 << 20).step_by(56) {
            let cut = Cut::fitting(size);
            assert!(cut.cell_size() >= size && (1..=LINES_PER_BLOCK).contains(&cut.cell_count()), "{size}: {cut:?}");
            let share = cut.blocks() * LINES_PER_BLOCK * LINE / cut.cell_count();
            assert!(share <= size + size / 4 && cut.blocks() <= 80, "{size}: {cut:?}");
        }
    }
}
