//! A thread's allocation buffers: bump pointers through the holes of borrowed blocks. Nothing here takes a lock.
//!
//! Each size class has a buffer of its own. Nothing moves, so a small survivor among large garbage would hold a line
//! in the middle of space that only the large objects could have used again.

use crate::address::{Address, Extent, fill};
use crate::heap::HeapId;
use crate::layout::ObjectSize;
use crate::lines::{LINE, Lines};
use crate::os::{CACHE_LINE, prefetch};
use crate::space::Loan;

/// The first size class takes objects up to this size, and each other up to twice what the one before does.
pub const SMALLEST_CLASS: usize = 64;
/// No larger object is allocated from a buffer.
pub const MAX_SMALL_SIZE: usize = 4096;
const CLASSES: usize = size_class(MAX_SMALL_SIZE) + 1;

/// Which of an allocator's buffers serves objects of this size. For one that is not small, there is no such buffer.
#[inline(always)]
pub const fn size_class(size: usize) -> usize {
    (((size - 1) | (SMALLEST_CLASS - 1)).ilog2() - (SMALLEST_CLASS - 1).ilog2()) as usize
}

/// Where one thread allocates. It serves the first heap that it is used with, and must be
/// [retired](crate::Heap::retire) before it is dropped.
///
/// For each [size class](size_class), the memory from its cursor to its limit is zero. Compiled code claims some
/// by advancing the cursor, and must then write the object's descriptor and length before the next collection.
#[derive(Default, Debug)]
#[repr(C)]
pub struct Allocator {
    cursors: [Address; CLASSES],
    limits: [Address; CLASSES],
    /// Where each cursor entered its hole.
    hole_starts: [Address; CLASSES],
    /// The bytes allocated outside the current holes.
    earlier_bytes: u64,
    /// The bytes that the heap's statistics already include.
    reported_bytes: u64,
    /// The borrowed blocks, with the holes not yet entered.
    loans: [Option<Loan>; CLASSES],
    heap: Option<HeapId>,
    /// Whether it may take a little more than the heap's limit, as the thread must that makes a full heap empty again.
    pub may_overdraw: bool,
    /// Whether it is the heap's own, which is never asked to collect or to assist, and knows no limit.
    pub(crate) is_own: bool,
    /// If the allocation under way has asked for a collection, how many the heap had finished by then.
    pub(crate) waiting_since: Option<u64>,
    /// How many collections the heap had finished when this allocator last asked it for space.
    pub(crate) last_active: Option<u64>,
    /// The steps of marking that it is to take for the space that it has just been given.
    pub(crate) owed_steps: usize,
}

impl Allocator {
    /// Where compiled code finds the cursors, a word for each size class.
    pub const CURSORS_OFFSET: usize = std::mem::offset_of!(Self, cursors);
    /// Where it finds their limits.
    pub const LIMITS_OFFSET: usize = std::mem::offset_of!(Self, limits);

    pub(crate) fn own() -> Self {
        Self { is_own: true, ..Self::default() }
    }

    /// The fast path: `size` zeroed bytes, if a buffer has them.
    #[inline(always)]
    pub fn bump(&mut self, size: ObjectSize) -> Option<Address> {
        let size = size.bytes();
        let class = size_class(size);
        let object = *self.cursors.get(class)?;
        (size <= self.limits[class] - object).then(|| {
            self.cursors[class] = object + size;
            object
        })
    }

    /// Exactly how many bytes this allocator has handed out, large objects included.
    #[inline]
    pub fn allocated_bytes(&self) -> u64 {
        self.earlier_bytes + (0..CLASSES).map(|class| self.bytes_in_hole(class)).sum::<u64>()
    }

    /// How many of those the heap's [counters](crate::Heap::counters) do not include yet.
    #[inline]
    pub fn unreported_bytes(&self) -> u64 {
        self.allocated_bytes() - self.reported_bytes
    }

    /// Refuses a second heap, to which its loans would mean other memory, or none.
    #[inline]
    pub(crate) fn serve(&mut self, heap: HeapId) {
        if self.heap != Some(heap) {
            assert!(self.heap.is_none(), "an allocator serves only one heap");
            self.heap = Some(heap);
        }
    }

    fn bytes_in_hole(&self, class: usize) -> u64 {
        (self.cursors[class] - self.hole_starts[class]) as u64
    }

    pub(crate) fn count_large(&mut self, size: usize) {
        self.earlier_bytes += size as u64;
    }

    /// The bytes allocated since the last call.
    pub(crate) fn report(&mut self) -> u64 {
        let total = self.allocated_bytes();
        total - std::mem::replace(&mut self.reported_bytes, total)
    }

    /// Allocates a small object at the start of its block's first hole that is big enough.
    #[inline]
    pub(crate) fn bump_in_next_hole(&mut self, size: usize) -> Option<Address> {
        let class = size_class(size);
        self.leave_hole(class);
        let loan = self.loans[class].as_mut()?;
        let lines = loan.holes.first_run(size.div_ceil(LINE))?;
        let hole = loan.block + lines.start * LINE..loan.block + lines.end * LINE;
        loan.holes = loan.holes.without(Lines::span(lines));
        (self.hole_starts[class], self.cursors[class], self.limits[class]) = (hole.start, hole.start + size, hole.end);
        if let Some(next) = loan.holes.first_run(1) {
            // Scattered holes defeat the processor's own prefetching.
            let next = loan.block + next.start * LINE;
            (next..next + LINE).every(CACHE_LINE).for_each(prefetch);
        }
        if !loan.is_zero {
            // SAFETY: the hole is free, and lent to this allocator alone.
            unsafe { fill(hole, 0) };
        }
        Some(self.hole_starts[class])
    }

    /// Empties a buffer. The lines that its cursor never reached become a hole again.
    #[inline]
    fn leave_hole(&mut self, class: usize) {
        let (cursor, limit) = (self.cursors[class], self.limits[class]);
        if let Some(loan) = &mut self.loans[class]
            && limit - cursor >= LINE
        {
            let unused = (cursor - loan.block).div_ceil(LINE)..(limit - loan.block) / LINE;
            loan.holes = loan.holes.with(Lines::span(unused));
        }
        self.earlier_bytes += self.bytes_in_hole(class);
        (self.hole_starts[class], self.cursors[class], self.limits[class]) = Default::default();
    }

    pub(crate) fn begin_loan(&mut self, class: usize, loan: Loan) {
        self.loans[class] = Some(loan);
    }

    pub(crate) fn end_loan(&mut self, class: usize) -> Option<Loan> {
        self.leave_hole(class);
        self.loans[class].take()
    }

    pub(crate) fn end_loans(&mut self) -> impl Iterator<Item = Loan> {
        (0..CLASSES).filter_map(|class| self.end_loan(class))
    }
}
