//! The start of every type, in the layout that CoreLib's IL, the collector and compiled code read.
//!
//! CoreLib is written for a runtime whose objects begin with a pointer to a `MethodTable`, and it reads that structure
//! directly: to learn an array's element size, say, or whether a type holds references. So the header here has those
//! fields at those offsets, with the same flags, and `loader::core_types` checks that CoreLib agrees. After them come
//! ilrun's own: the layout for the collector, and the lists that make casts quick.
//!
//! Pointers, byrefs and generic parameters have no instances. CoreLib calls such a type a `TypeDesc`, and tells it from a
//! `MethodTable` by bit 1 of its *handle*.
//!
//! The header is written once, just before the type's shape is published. After that only caches in it change.

use super::{Shape, Ty, TypeData, TypeKind};
use crate::{Object, Result, Rooted, offsets};
use ilrun_gc::Layout;
use ilrun_metadata::Element;
use std::cell::UnsafeCell;
use std::mem::offset_of;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicUsize};

/// Ancestors down to this depth are tested with one load.
pub(super) const ANCESTORS: usize = 6;
pub(super) const CAST_CACHE_SIZE: usize = 4;

const HAS_COMPONENT_SIZE: u32 = 0x8000_0000;
const IS_OPEN: u32 = 0x2000_0000;
const CONTAINS_REFERENCES: u32 = 0x0100_0000;
const HAS_FINALIZER: u32 = 0x0010_0000;
const IS_BYREF_LIKE: u32 = 0x1000;
const HAS_DEFAULT_CONSTRUCTOR: u32 = 0x200;
const GENERIC_INSTANCE: u32 = 0x10;
const GENERIC_DEFINITION: u32 = 0x30;

mod category {
    pub const CLASS: u32 = 0;
    pub const STRUCT: u32 = 0x4_0000;
    pub const NULLABLE: u32 = 0x5_0000;
    pub const ENUM: u32 = 0x6_0000;
    pub const PRIMITIVE: u32 = 0x7_0000;
    pub const ARRAY: u32 = 0x8_0000;
    pub const VECTOR: u32 = 0xA_0000;
    pub const INTERFACE: u32 = 0xC_0000;
}

/// The first 64 bytes are CoreLib's `MethodTable`, or its `TypeDesc`.
#[repr(C)]
#[derive(Default)]
pub(super) struct Header {
    flags: AtomicU32,
    base_size: AtomicU32,
    /// Where a `TypeDesc` has its `RuntimeType`.
    type_desc_object: AtomicUsize,
    parent: AtomicUsize,
    /// For `Nullable<T>`, the address of `T`'s handle.
    first_argument: AtomicUsize,
    auxiliary_address: AtomicUsize,
    pub(super) dispatch_table: AtomicUsize,
    /// An array's element type. For `Nullable<T>`, the address of `first_argument`.
    element: AtomicUsize,
    nullable_value_offset: AtomicU32,
    nullable_value_size: AtomicU32,
    gc_layout: UnsafeCell<Layout>,
    /// The class at each depth of the ancestry, `object` left out.
    pub(super) ancestors: [AtomicUsize; ANCESTORS],
    /// Types that this one was cast to, with the low bit set where the cast failed.
    pub(super) cast_cache: [AtomicUsize; CAST_CACHE_SIZE],
    pub(super) cast_table: crate::CastTable,
    auxiliary: Auxiliary,
}

#[repr(C)]
#[derive(Default)]
struct Auxiliary {
    flags: AtomicU32,
    /// Where the type of an object that is known to be an instance of this one holds this one.
    quick_cast: AtomicU32,
    unused: usize,
    runtime_type: AtomicUsize,
}

// SAFETY: `gc_layout` is written once, before `base_size` is set, and only read afterwards.
unsafe impl Sync for Header {}

const _: () = assert!(offset_of!(Header, gc_layout) == ilrun_gc::LAYOUT_OFFSET);

impl TypeData {
    pub const DISPATCH_TABLE_OFFSET: u32 = offset_of!(Header, dispatch_table) as u32;
    pub const ELEMENT_OFFSET: u32 = offset_of!(Header, element) as u32;
    /// Holds the type's `RuntimeType`, or zero until it is made.
    pub const OBJECT_OFFSET: u32 = offset_of!(Header, auxiliary.runtime_type) as u32;
    /// A byte that is not zero once the static constructor has finished.
    pub const INITIALIZED_OFFSET: u32 = offset_of!(TypeData, initialized) as u32;
    /// Holds an offset. Another type that has this one at that offset casts to this one.
    pub const QUICK_CAST_OFFSET: u32 = offset_of!(Header, auxiliary.quick_cast) as u32;
    pub const CAST_TABLE_OFFSET: u32 = offset_of!(Header, cast_table) as u32;
    pub const KEY_OFFSET: u32 = offset_of!(TypeData, key) as u32;
    pub(super) const ANCESTORS_OFFSET: u32 = offset_of!(Header, ancestors) as u32;
    pub(super) const CAST_CACHE_OFFSET: u32 = offset_of!(Header, cast_cache) as u32;
}

impl Ty {
    /// # Safety
    /// This is called once for a type.
    pub(super) unsafe fn write_header(self, shape: &Shape, has_default_constructor: bool) {
        let header = &self.header;
        let (mut flags, base_size, layout) = match self.kind {
            TypeKind::Vector(element) | TypeKind::Array(element, _) => {
                header.element.store(element.handle(), Relaxed);
                let references = element.reference_offsets();
                let category = if self.rank() == 0 { category::VECTOR } else { category::ARRAY };
                let traced = if references.is_empty() { 0 } else { CONTAINS_REFERENCES };
                let layout = Layout::array(self.elements_offset() as usize, element.size() as usize, references);
                (HAS_COMPONENT_SIZE | category | traced | element.size(), self.elements_offset() + 8, layout)
            }
            _ if self.element == Some(Element::String) => {
                // The spare byte that every array has grows to two here, since the size is even: the final NUL.
                (HAS_COMPONENT_SIZE | 2, 22, Layout::array(offsets::CHARS as usize, 2, &[]))
            }
            _ => {
                let references: Vec<u32> = shape.references.iter().map(|offset| offset + offsets::DATA).collect();
                let layout = Layout::fixed((offsets::DATA + shape.data_size) as usize, &references);
                let flags = self.fixed_size_flags(shape, has_default_constructor);
                (flags, 16 + shape.data_size.next_multiple_of(8).max(8), layout)
            }
        };
        if self.is_open() {
            flags |= IS_OPEN;
        }
        header
            .auxiliary
            .quick_cast
            .store(self.ancestor_offset(shape.depth).unwrap_or(self.cast_cache_offset()), Relaxed);
        header.flags.store(flags, Relaxed);
        header.parent.store(shape.parent.map_or(0, Ty::address), Relaxed);
        header.auxiliary_address.store(&raw const header.auxiliary as usize, Relaxed);
        // SAFETY: there is no other writer, and no reader until `base_size` is set. A unit has the handle of its keeper until
        // it is freed, and an instance is made only by code that keeps it alive.
        unsafe {
            *header.gc_layout.get() =
                self.lifetime.weak_keeper().into_iter().fold(layout, |it, keeper| it.with_keeper(keeper))
        };
        header.base_size.store(base_size, Release);

        if let Some(parent) = shape.parent {
            for (mine, inherited) in header.ancestors.iter().zip(&parent.header.ancestors) {
                mine.store(inherited.load(Relaxed), Relaxed);
            }
            if let Some(own) = header.ancestors.get(shape.depth as usize - 1) {
                own.store(self.address(), Relaxed);
            }
        }
        if let (Some(_), [_, field]) = (self.nullable_of(), &*shape.fields) {
            header.first_argument.store(self.arguments().as_ptr() as usize, Relaxed);
            header.element.store(header.first_argument.as_ptr() as usize, Relaxed);
            header.nullable_value_offset.store(field.offset, Relaxed);
            header.nullable_value_size.store(field.held_as().size(), Relaxed);
        }
    }

    fn fixed_size_flags(self, shape: &Shape, has_default_constructor: bool) -> u32 {
        let category = match () {
            () if self.is_interface() => category::INTERFACE,
            () if !shape.is_value_type => category::CLASS,
            () if self.nullable_of().is_some() => category::NULLABLE,
            () if shape.parent == Some(self.runtime().core().r#enum) => category::ENUM,
            () if shape.scalar.is_some() => category::PRIMITIVE,
            () => category::STRUCT,
        };
        let facts = [
            (!shape.references.is_empty(), CONTAINS_REFERENCES),
            (shape.has_finalizer, HAS_FINALIZER),
            (shape.is_byref_like, IS_BYREF_LIKE),
            (has_default_constructor, HAS_DEFAULT_CONSTRUCTOR),
            (!self.arguments().is_empty(), GENERIC_INSTANCE),
            (self.is_generic_definition(), GENERIC_DEFINITION),
        ];
        facts.iter().filter(|(holds, _)| *holds).fold(category, |flags, (_, flag)| flags | flag)
    }

    /// The rank of a `T[*]` or `T[,]`; zero for any other type, `T[]` too.
    #[inline]
    pub fn rank(self) -> u32 {
        if let TypeKind::Array(_, rank) = self.kind { rank } else { 0 }
    }

    /// Where an array's elements start, after its lengths and lower bounds.
    #[inline]
    pub fn elements_offset(self) -> u32 {
        offsets::ELEMENTS + 8 * self.rank()
    }

    /// The bytes to allocate for an instance. The length counts for arrays and strings only.
    #[inline]
    pub fn allocation_size(self, length: usize) -> ilrun_gc::ObjectSize {
        assert!(self.header.base_size.load(Acquire) != 0, "a type is loaded before its layout is used");
        // SAFETY: the layout was written before the base size, and no longer changes.
        unsafe { &*self.header.gc_layout.get() }.size(length)
    }

    /// Whether CoreLib sees it as a `TypeDesc` and not as a `MethodTable`.
    #[inline]
    pub fn is_type_desc(self) -> bool {
        !self.is_named() && !self.is_array() && !self.is_blank()
    }

    /// The value of CoreLib's `TypeHandle`.
    #[inline]
    pub fn handle(self) -> usize {
        self.address() + if self.is_type_desc() { 2 } else { 0 }
    }

    /// # Safety
    /// `handle` is zero, or came from [`Ty::handle`] in a live runtime.
    #[inline]
    pub unsafe fn from_handle(handle: usize) -> Option<Ty> {
        // SAFETY: without its tag, a handle is the type's address.
        unsafe { Ty::from_address(handle & !2) }
    }

    /// The flags in which CoreLib caches what it has learned about the type.
    pub fn auxiliary_flags(&self) -> &AtomicU32 {
        &self.header.auxiliary.flags
    }

    /// The type's one `RuntimeType`.
    pub fn object(self) -> Result<Rooted> {
        let cell = &self.header.auxiliary.runtime_type;
        if cell.load(Acquire) == 0 {
            let core = self.runtime().core();
            // SAFETY: these are the offsets of a native integer field of `RuntimeType`, and of one for any object.
            let fill = |object: Object| unsafe {
                object.write(core.fields().type_handle, self.handle());
                object.write_reference(core.fields().type_keeper, self.lifetime.keeper());
            };
            let object = self.lifetime.new_object(core.runtime_type, fill)?;
            let won = cell.compare_exchange(0, object.address(), AcqRel, Acquire).is_ok();
            if won && self.is_type_desc() {
                self.header.type_desc_object.store(object.address(), Release);
            }
        }
        // SAFETY: the cell holds an object that lives as long as the type.
        Ok(unsafe { Rooted::new(Object::from_address(cell.load(Acquire)).expect("set just above")) })
    }
}
