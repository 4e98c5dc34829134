//! All that the collector knows of a type: how big its instances are, and where they hold references.

use crate::address::Address;
use crate::handles::Handle;
use crate::lines::WORD;

/// Where a type descriptor, which word 0 of an object points to, keeps its [`Layout`].
pub const LAYOUT_OFFSET: usize = 64;

/// Where an array or string keeps its length, a `u32`.
pub(crate) const LENGTH_OFFSET: usize = 8;
pub(crate) const MIN_OBJECT_SIZE: usize = 16;

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(crate) enum Shape {
    /// A fixed size, with all its references, if any, in the bitmap.
    Compact,
    /// A fixed size, with references beyond the bitmap's reach.
    Wide,
    PlainArray,
    /// An array in which every word is a reference.
    ReferenceArray,
    /// An array whose elements mix references with other data.
    MixedArray,
}

/// The size of an object: a whole number of words, and at least two. Only a [`Layout`] makes one, so no caller can
/// leave an allocator's cursor misaligned.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Debug)]
pub struct ObjectSize(usize);

impl ObjectSize {
    #[inline(always)]
    pub const fn bytes(self) -> usize {
        self.0
    }
}

/// The size and the reference map of a type. The default is the smallest object, with no references.
#[derive(Clone, PartialEq, Eq, Debug)]
pub struct Layout {
    pub(crate) shape: Shape,
    /// The size of a fixed object, or the offset of an array's first element.
    pub(crate) base: usize,
    pub(crate) element_size: u32,
    /// For a compact object, bit `n` is set if word `n` is a reference.
    pub(crate) bitmap: u64,
    /// For a wide object or the element of a mixed array, the offsets of the references in ascending order.
    pub(crate) offsets: Box<[u32]>,
    /// Every instance keeps the target of this handle alive.
    pub(crate) keeper: Option<Handle>,
}

const _: () = assert!(size_of::<Layout>() <= 48);

impl Default for Layout {
    fn default() -> Self {
        Self::fixed(MIN_OBJECT_SIZE, &[])
    }
}

impl Layout {
    /// An object of `size` bytes. The size and the offsets both count word 0.
    ///
    /// # Panics
    /// If a reference is misaligned, outside the object, or in word 0.
    pub fn fixed(size: usize, reference_offsets: &[u32]) -> Self {
        let base = (size.saturating_add(WORD - 1) & !(WORD - 1)).max(MIN_OBJECT_SIZE);
        check_offsets(reference_offsets, WORD, base);
        if reference_offsets.iter().all(|&offset| (offset as usize) < 64 * WORD) {
            let bitmap = reference_offsets.iter().fold(0, |bits, &offset| bits | 1 << (offset as usize / WORD));
            Self { shape: Shape::Compact, base, element_size: 0, bitmap, offsets: Box::default(), keeper: None }
        } else {
            Self {
                shape: Shape::Wide,
                base,
                element_size: 0,
                bitmap: 0,
                offsets: sorted(reference_offsets),
                keeper: None,
            }
        }
    }

    /// An array or string, with its elements from `data_offset` on. The reference offsets are within one element.
    ///
    /// # Panics
    /// If the elements overlap the length or start beyond 4 GiB, or a reference is misaligned or outside its element.
    pub fn array(data_offset: usize, element_size: usize, element_reference_offsets: &[u32]) -> Self {
        assert!(data_offset >= LENGTH_OFFSET + size_of::<u32>(), "elements at {data_offset} overlap the length");
        assert!(u32::try_from(data_offset).is_ok(), "elements at {data_offset} start beyond 4 GiB");
        check_offsets(element_reference_offsets, 0, element_size);
        let offsets = sorted(element_reference_offsets);
        assert!(offsets.is_empty() || (data_offset | element_size).is_multiple_of(WORD), "misaligned elements");
        let (shape, offsets) = match offsets.len() {
            0 => (Shape::PlainArray, offsets),
            count if count * WORD == element_size => (Shape::ReferenceArray, Box::default()),
            _ => (Shape::MixedArray, offsets),
        };
        let element_size = u32::try_from(element_size).expect("an array element is smaller than 4 GiB");
        Self { shape, base: data_offset, element_size, bitmap: 0, offsets, keeper: None }
    }

    /// Has each instance keep the target of a weak handle alive, as if it had a field for it. That is how a type can be
    /// freed: once its *keeper* is dead and the heap is [swept](crate::Heap::is_swept), it has no instances.
    ///
    /// # Safety
    /// The handle stays live, with the same target, for as long as there are instances. None is immortal, and each is
    /// made while that target is alive.
    pub unsafe fn with_keeper(self, keeper: Handle) -> Self {
        Self { keeper: Some(keeper), ..self }
    }

    /// # Safety
    /// `descriptor` has a layout at [`LAYOUT_OFFSET`] throughout `'a`.
    #[inline(always)]
    pub(crate) unsafe fn of<'a>(descriptor: Address) -> &'a Self {
        // SAFETY: as the caller promises.
        unsafe { &*(descriptor + LAYOUT_OFFSET).as_ptr() }
    }

    /// The bytes to allocate for an instance; a fixed layout ignores `length`. An array has at least one spare byte,
    /// so a pointer just past its last element is still inside it. An absurd length gives a size that no heap grants.
    #[inline]
    pub fn size(&self, length: usize) -> ObjectSize {
        ObjectSize(if self.is_array() {
            length.saturating_mul(self.element_size as usize).saturating_add(self.base + WORD) & !(WORD - 1)
        } else {
            self.base
        })
    }

    #[inline]
    pub fn is_array(&self) -> bool {
        !matches!(self.shape, Shape::Compact | Shape::Wide)
    }

    #[inline]
    pub fn has_references(&self) -> bool {
        match self.shape {
            Shape::Compact => self.bitmap != 0,
            shape => shape != Shape::PlainArray,
        }
    }
}

fn check_offsets(offsets: &[u32], start: usize, end: usize) {
    for offset in offsets.iter().map(|&offset| offset as usize) {
        let fits = offset.is_multiple_of(WORD) && start <= offset && offset + WORD <= end;
        assert!(fits, "a reference at offset {offset} is not an aligned word of {start}..{end}");
    }
}

/// Explicit layouts can overlay references, so duplicates are dropped.
fn sorted(offsets: &[u32]) -> Box<[u32]> {
    let mut offsets = offsets.to_vec();
    offsets.sort_unstable();
    offsets.dedup();
    offsets.into()
}
