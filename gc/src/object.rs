//! Reads objects: their size and the references they hold. Nothing else in the crate looks inside one.

use std::ops::Range;

use crate::layout::{LAYOUT_OFFSET, LENGTH_OFFSET, Layout, Shape};
use crate::lines::WORD;

/// An allocated object whose descriptor and length are written. It is used only during a collection.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(crate) struct Object(usize);

impl Object {
    /// # Safety
    /// `address` is the start of such an object, and stays so while the result is in use.
    #[inline(always)]
    pub unsafe fn at(address: usize) -> Self {
        Self(address)
    }

    /// The object at `address`, or `None` if that word has not been used.
    ///
    /// # Safety
    /// As for [`Object::at`], unless `address` is a word of the heap that holds zero.
    #[inline(always)]
    pub unsafe fn try_at(address: usize) -> Option<Self> {
        // SAFETY: in both cases the word is readable.
        (unsafe { *(address as *const usize) } != 0).then_some(Self(address))
    }

    #[inline(always)]
    pub fn address(self) -> usize {
        self.0
    }

    #[inline(always)]
    fn word(self, offset: usize) -> usize {
        // SAFETY: every caller takes the offset from this object's layout and length.
        unsafe { *((self.0 + offset) as *const usize) }
    }

    #[inline(always)]
    pub fn descriptor(self) -> usize {
        self.word(0)
    }

    #[inline(always)]
    pub fn layout(&self) -> &Layout {
        // SAFETY: word 0 points to a descriptor, which outlives its instances.
        unsafe { &*((self.descriptor() + LAYOUT_OFFSET) as *const Layout) }
    }

    /// The bytes that an array's elements take.
    #[inline(always)]
    fn data_size(self) -> usize {
        // SAFETY: no object is smaller than 16 bytes.
        let length = unsafe { *((self.0 + LENGTH_OFFSET) as *const u32) };
        length as usize * self.layout().element_size as usize
    }

    #[inline(always)]
    pub fn size(self) -> usize {
        let layout = self.layout();
        if layout.is_array() { (layout.base + self.data_size() + WORD) & !(WORD - 1) } else { layout.base }
    }

    pub fn extent(self) -> Range<usize> {
        self.0..self.0 + self.size()
    }

    /// Visits the references of a compact object, null ones included.
    #[inline(always)]
    pub fn compact_references(self, visit: impl FnMut(usize)) {
        self.bitmap_references(self.layout().bitmap, visit);
    }

    #[inline(always)]
    fn bitmap_references(self, mut bitmap: u64, mut visit: impl FnMut(usize)) {
        while bitmap != 0 {
            visit(self.word(bitmap.trailing_zeros() as usize * WORD));
            bitmap &= bitmap - 1;
        }
    }

    /// Visits the references stored at the addresses in `window`, which is word-aligned and may reach outside the
    /// object. The time taken depends on the window's size and not on the object's.
    #[inline(always)]
    pub fn references_in(self, window: Range<usize>, mut visit: impl FnMut(usize)) {
        let layout = self.layout();
        let (from, to) = (window.start.saturating_sub(self.0), window.end.saturating_sub(self.0));
        let listed_from = |offset: usize| {
            let skipped = if offset == 0 { 0 } else { layout.offsets.partition_point(|&at| (at as usize) < offset) };
            layout.offsets[skipped..].iter().map(|&at| at as usize)
        };
        match layout.shape {
            Shape::PlainArray => {}
            Shape::Compact => {
                let words_from = |offset: usize| if offset < 64 * WORD { u64::MAX << (offset / WORD) } else { 0 };
                self.bitmap_references(layout.bitmap & words_from(from) & !words_from(to), visit);
            }
            Shape::Wide => listed_from(from).take_while(|&at| at < to).for_each(|at| visit(self.word(at))),
            Shape::ReferenceArray => {
                let (from, to) = (from.max(layout.base), to.min(layout.base + self.data_size()));
                (from / WORD..to / WORD).for_each(|word| visit(self.word(word * WORD)));
            }
            Shape::MixedArray => {
                let (from, to) = (from.max(layout.base), to.min(layout.base + self.data_size()));
                let into_first = (from - layout.base) % layout.element_size as usize;
                let (mut element, mut offsets) = (from - into_first, listed_from(into_first));
                while element < to {
                    offsets.map(|at| element + at).take_while(|&at| at < to).for_each(|at| visit(self.word(at)));
                    element += layout.element_size as usize;
                    offsets = listed_from(0);
                }
            }
        }
    }
}
