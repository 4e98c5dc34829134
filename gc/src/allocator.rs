//! A thread's allocation buffer: a bump pointer through the holes of one borrowed block. Nothing here takes a lock.

use crate::arena::fill;
use crate::lines::{LINE, Lines};
use crate::os::{CACHE_LINE, prefetch};
use crate::space::Loan;

/// Where one thread allocates. It serves one heap, and must be [retired](crate::Heap::retire) before it is dropped.
///
/// The memory from `cursor` to `limit` is zero. Anyone may claim some by advancing `cursor`, and must then write the
/// object's descriptor and length before the next collection.
#[derive(Default, Debug)]
#[repr(C)]
pub struct Allocator {
    pub cursor: usize,
    pub limit: usize,
    /// Where the cursor entered the current hole.
    hole_start: usize,
    /// The bytes allocated outside the current hole.
    earlier_bytes: u64,
    /// The bytes that the heap's statistics already include.
    reported_bytes: u64,
    /// The borrowed block, with the holes not yet entered.
    loan: Option<Loan>,
    /// If the allocation under way has asked for a collection, how many the heap had finished by then.
    pub(crate) waiting_since: Option<u64>,
    /// How many collections the heap had finished when this allocator last asked it for space.
    pub(crate) last_active: Option<u64>,
}

impl Allocator {
    /// The fast path: `size` zeroed bytes, if the buffer has them. The size comes from [`crate::Layout::size`].
    #[inline(always)]
    pub fn bump(&mut self, size: usize) -> Option<usize> {
        let object = self.cursor;
        (size <= self.limit - object).then(|| {
            self.cursor = object + size;
            object
        })
    }

    /// Exactly how many bytes this allocator has handed out, large objects included.
    #[inline]
    pub fn allocated_bytes(&self) -> u64 {
        self.earlier_bytes + (self.cursor - self.hole_start) as u64
    }

    pub(crate) fn count_large(&mut self, size: usize) {
        self.earlier_bytes += size as u64;
    }

    /// The bytes allocated since the last call.
    pub(crate) fn report(&mut self) -> u64 {
        let total = self.allocated_bytes();
        total - std::mem::replace(&mut self.reported_bytes, total)
    }

    /// Allocates at the start of the block's first hole that is big enough.
    #[inline]
    pub(crate) fn bump_in_next_hole(&mut self, size: usize) -> Option<usize> {
        self.leave_hole();
        let loan = self.loan.as_mut()?;
        let lines = loan.holes.first_run(size.div_ceil(LINE))?;
        let hole = loan.block + lines.start * LINE..loan.block + lines.end * LINE;
        loan.holes = loan.holes.without(Lines::span(lines));
        (self.hole_start, self.cursor, self.limit) = (hole.start, hole.start + size, hole.end);
        if let Some(next) = loan.holes.first_run(1) {
            // Scattered holes defeat the processor's own prefetching.
            let next = loan.block + next.start * LINE;
            (next..next + LINE).step_by(CACHE_LINE).for_each(prefetch);
        }
        if !loan.is_zero {
            // SAFETY: the hole is free, and lent to this allocator alone.
            unsafe { fill(hole, 0) };
        }
        Some(self.hole_start)
    }

    /// Empties the buffer. The lines that the cursor never reached become a hole again.
    #[inline]
    fn leave_hole(&mut self) {
        if let Some(loan) = &mut self.loan
            && self.limit - self.cursor >= LINE
        {
            let unused = (self.cursor - loan.block).div_ceil(LINE)..(self.limit - loan.block) / LINE;
            loan.holes = loan.holes.with(Lines::span(unused));
        }
        self.earlier_bytes = self.allocated_bytes();
        (self.hole_start, self.cursor, self.limit) = (0, 0, 0);
    }

    pub(crate) fn begin_loan(&mut self, loan: Loan) {
        self.loan = Some(loan);
    }

    pub(crate) fn end_loan(&mut self) -> Option<Loan> {
        self.leave_hole();
        self.loan.take()
    }
}
