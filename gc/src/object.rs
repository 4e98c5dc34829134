//! References to objects, and how the collector reads an object's size and slots.
//!
//! An object has no header. Word 0 points to its type's *descriptor*, of which the collector knows only that a
//! [`Layout`] lies at [`LAYOUT_OFFSET`](crate::LAYOUT_OFFSET). An array keeps its length in the next four bytes.
//! Neither changes once the object is initialised, so both are read plainly, while references are read through a
//! [`Slot`].

use std::fmt;
use std::marker::PhantomData;
use std::num::NonZeroUsize;
use std::ops::Range;

use crate::address::{Address, Extent};
use crate::layout::{LENGTH_OFFSET, Layout, Shape};
use crate::lines::WORD;
use crate::slot::Slot;

/// The start of an object. It is never null and has no arithmetic; `Option<ObjectRef>` is a reference as .NET stores
/// it.
///
/// # Validity
/// Only unsafe code makes the first reference to an object. It promises that no copy, not even one that the heap hands
/// back, is used after the heap is dropped. The caller of [`Heap::collect`](crate::Heap::collect) promises that none is
/// used after a collection that did not reach the object.
///
/// What usually keeps the object alive is that its thread's stack is scanned, so a reference cannot leave the thread.
/// A [`Handle`](crate::Handle) can.
///
/// ```compile_fail,E0277
/// fn send(_: impl Send) {}
/// send(None::<ilrun_gc::ObjectRef>);
/// ```
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct ObjectRef(NonZeroUsize, PhantomData<*const ()>);

const _: () = assert!(size_of::<Option<ObjectRef>>() == WORD);

impl fmt::Debug for ObjectRef {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.address().fmt(formatter)
    }
}

impl ObjectRef {
    /// # Safety
    /// `address` is null or the start of an object that has not been freed, and [the rules](Self#validity) are kept.
    #[inline(always)]
    pub unsafe fn from_address(address: Address) -> Option<Self> {
        NonZeroUsize::new(address.as_usize()).map(|address| Self(address, PhantomData))
    }

    /// Makes an object of newly allocated memory. An array has a `length`, and no other object does.
    ///
    /// # Safety
    /// - `descriptor` has a [`Layout`] at [`LAYOUT_OFFSET`](crate::LAYOUT_OFFSET), which stays there unchanged until
    ///   the object is freed.
    /// - `memory` was allocated since the last collection, with the size that this layout gives, and is not yet an
    ///   object. If the layout has references, it was allocated zeroed.
    /// - [The rules](Self#validity) are kept.
    #[inline(always)]
    pub unsafe fn initialize(memory: Address, descriptor: Address, length: Option<u32>) -> Self {
        // SAFETY: the memory has at least two words, and no other thread knows of it yet.
        unsafe {
            memory.write(descriptor);
            if let Some(length) = length {
                (memory + LENGTH_OFFSET).write(length);
            }
            Self::at(memory)
        }
    }

    #[inline(always)]
    pub fn address(self) -> Address {
        Address::new(self.0.get())
    }

    /// # Safety
    /// As for [`ObjectRef::from_address`], and `address` is not null.
    #[inline(always)]
    pub(crate) unsafe fn at(address: Address) -> Self {
        // SAFETY: as the caller promises.
        Self(unsafe { NonZeroUsize::new_unchecked(address.as_usize()) }, PhantomData)
    }

    /// The object at `address`, or `None` if that word has not been used.
    ///
    /// # Safety
    /// As for [`ObjectRef::at`], unless `address` is a word of the heap that holds zero.
    #[inline(always)]
    pub(crate) unsafe fn try_at(address: Address) -> Option<Self> {
        // SAFETY: in both cases the word is readable, and if it is not zero it starts an object.
        unsafe { (address.read::<Address>() != Address::NULL).then(|| Self::at(address)) }
    }

    #[inline(always)]
    fn load(self, offset: usize) -> Option<ObjectRef> {
        // SAFETY: every caller takes the offset of a slot from this object's layout and length.
        unsafe { Slot::at(self.address() + offset) }.load()
    }

    #[inline(always)]
    pub(crate) fn descriptor(self) -> Address {
        // SAFETY: every object starts with it.
        unsafe { self.address().read() }
    }

    #[inline(always)]
    pub(crate) fn layout(&self) -> &Layout {
        // SAFETY: word 0 points to a descriptor, which outlives its instances.
        unsafe { Layout::of(self.descriptor()) }
    }

    /// The bytes that an array's elements take.
    #[inline(always)]
    fn data_size(self) -> usize {
        // SAFETY: no object is smaller than 16 bytes.
        let length = unsafe { (self.address() + LENGTH_OFFSET).read::<u32>() };
        length as usize * self.layout().element_size as usize
    }

    #[inline(always)]
    pub(crate) fn size(self) -> usize {
        let layout = self.layout();
        if layout.is_array() { (layout.base + self.data_size() + WORD) & !(WORD - 1) } else { layout.base }
    }

    pub(crate) fn extent(self) -> Range<Address> {
        self.address()..self.address() + self.size()
    }

    /// What it keeps alive by being of its type.
    #[inline(always)]
    pub(crate) fn keeper(self) -> Option<ObjectRef> {
        // SAFETY: the layout's maker has promised that the handle is live.
        self.layout().keeper.and_then(|handle| unsafe { handle.target() })
    }

    /// Visits the references of a compact object, null ones included.
    #[inline(always)]
    pub(crate) fn compact_references(self, visit: impl FnMut(Option<ObjectRef>)) {
        self.bitmap_references(self.layout().bitmap, visit);
    }

    #[inline(always)]
    fn bitmap_references(self, mut bitmap: u64, mut visit: impl FnMut(Option<ObjectRef>)) {
        while bitmap != 0 {
            visit(self.load(bitmap.trailing_zeros() as usize * WORD));
            bitmap &= bitmap - 1;
        }
    }

    /// Visits the references stored at the addresses in `window`, which is word-aligned and may reach outside the
    /// object. The time taken depends on the window's size and not on the object's.
    #[inline(always)]
    pub(crate) fn references_in(self, window: Range<Address>, mut visit: impl FnMut(Option<ObjectRef>)) {
        let layout = self.layout();
        let (from, to) = ((self.address()..window.start).bytes(), (self.address()..window.end).bytes());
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
            Shape::Wide => listed_from(from).take_while(|&at| at < to).for_each(|at| visit(self.load(at))),
            Shape::ReferenceArray => {
                let (from, to) = (from.max(layout.base), to.min(layout.base + self.data_size()));
                (from / WORD..to / WORD).for_each(|word| visit(self.load(word * WORD)));
            }
            Shape::MixedArray => {
                let (from, to) = (from.max(layout.base), to.min(layout.base + self.data_size()));
                let into_first = (from - layout.base) % layout.element_size as usize;
                let mut element = from - into_first;
                let mut offsets = &layout.offsets[layout.offsets.len() - listed_from(into_first).len()..];
                while element < to {
                    for at in offsets.iter().map(|&at| element + at as usize) {
                        if at >= to {
                            return;
                        }
                        visit(self.load(at));
                    }
                    element += layout.element_size as usize;
                    offsets = &layout.offsets;
                }
            }
        }
    }
}
