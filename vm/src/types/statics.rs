//! Where static fields live: in an object that lives as long as the type, or in one for each thread.
//!
//! Each instantiation has its own (ECMA-335 II.9). The object has a made-up type, whose reference map lets the collector
//! trace it like any other. Being in the heap, statics are under the write barrier, and a young collection need not visit
//! them. Objects never move, so code can hold a static's address as a constant.
//!
//! Two kinds of static have no room there. A constant is only metadata, which compilers copy into the code that uses it.
//! A field with an RVA (II.16.3.2) is bytes of the image, as the initial contents of arrays are.
//!
//! Running the static constructor is left to whoever uses the address.

use super::{Ty, TypeData, TypeKind};
use crate::{Error, Field, Result, Rooted, Scalar, offsets};
use ilrun_metadata::flags::fields::{HAS_FIELD_RVA, LITERAL};
use std::sync::atomic::Ordering::Release;

pub(crate) struct Statics {
    /// For each field of the type, in order.
    places: Box<[StaticPlace]>,
    /// What holds those that all threads share.
    object: Option<Rooted>,
    /// The type of the per-thread object, and its index among each thread's.
    pub per_thread: Option<(Ty, usize)>,
}

#[derive(Clone, Copy)]
pub enum StaticPlace {
    /// An instance field or a constant.
    None,
    Address(usize),
    /// An offset into the object that [`crate::Thread::statics_of`] gives.
    PerThread(u32),
}

/// An object's layout in the making.
#[derive(Default)]
struct Block {
    size: u32,
    references: Vec<u32>,
}

impl Block {
    fn into_type(self, owner: Ty) -> Ty {
        let ty = owner.keep(TypeData { lifetime: owner.lifetime, ..TypeData::new(TypeKind::Statics, owner.assembly) });
        let mut shape = ty.bare_shape(None, Scalar::Ref);
        (shape.data_size, shape.references) = (self.size, self.references.into());
        ty.publish(shape, false);
        ty.loaded.store(true, Release);
        ty
    }
}

impl Ty {
    /// Where each thread keeps the block of this type's `[ThreadStatic]` fields.
    pub fn thread_statics_index(self) -> Option<usize> {
        Some(self.statics().ok()?.per_thread?.1)
    }

    pub(crate) fn statics(&self) -> Result<&Statics> {
        self.statics.get_or_try_init(|| self.place_statics().map(Box::new))
    }

    /// The object that holds its shared statics, if they have been placed. The world is stopped, and the type alive.
    pub(crate) fn statics_object(self) -> Option<ilrun_gc::ObjectRef> {
        // SAFETY: no collection can come.
        Some(unsafe { self.statics.get()?.object?.object() }.in_heap())
    }

    /// Those of its static fields that lie in the block of this type at this address, with their offsets.
    pub(crate) fn statics_in(&self, block: Ty, address: usize) -> impl Iterator<Item = (Field, u32)> {
        self.statics.get().into_iter().flat_map(move |statics| {
            let is_shared = statics.object.is_some_and(|object| object.address() == address);
            let is_per_thread = statics.per_thread.is_some_and(|(ty, _)| ty == block);
            self.fields().zip(&statics.places).filter_map(move |(field, &place)| match place {
                StaticPlace::Address(at) if is_shared => Some((field, (at - address) as u32)),
                StaticPlace::PerThread(offset) if is_per_thread => Some((field, offset)),
                _ => None,
            })
        })
    }

    fn place_statics(self) -> Result<Statics> {
        let (runtime, image) = (self.runtime(), self.assembly.image());
        let (mut shared, mut per_thread) = (Block::default(), Block::default());
        let mut places = vec![StaticPlace::None; self.fields().len()];
        let mut in_shared = Vec::new();
        for (index, field) in self.fields().enumerate().filter(|(_, f)| f.is_static() && f.flags & LITERAL == 0) {
            if field.flags & HAS_FIELD_RVA != 0 {
                continue;
            }
            let extent = self.field_extent(&field, 0)?;
            let is_per_thread = image.find_attribute(field.token(), "System", "ThreadStaticAttribute").is_some();
            let block = if is_per_thread { &mut per_thread } else { &mut shared };
            let offset = block.size.next_multiple_of(extent.alignment.min(8));
            block.size = offset.checked_add(extent.size).ok_or_else(|| self.load_error("its statics are too large"))?;
            block.references.extend(extent.references().iter().map(|inner| offset + inner));
            if is_per_thread {
                places[index] = StaticPlace::PerThread(offsets::DATA + offset);
            } else {
                in_shared.push((index, offsets::DATA + offset));
            }
        }
        let object =
            (!in_shared.is_empty()).then(|| self.lifetime.new_object(shared.into_type(self), drop)).transpose()?;
        if let Some(object) = object {
            for (index, offset) in in_shared {
                places[index] = StaticPlace::Address(object.address() + offset as usize);
            }
        }
        let per_thread = (per_thread.size > 0)
            .then(|| (per_thread.into_type(self), self.lifetime.new_thread_statics_index(runtime)));
        Ok(Statics { places: places.into(), object, per_thread })
    }
}

impl Field {
    /// Where a static field is. Asking runs no static constructor.
    pub fn static_place(self) -> Result<StaticPlace> {
        if self.flags & HAS_FIELD_RVA != 0 {
            return Ok(StaticPlace::Address(self.initial_data()?.as_ptr() as usize));
        }
        let first = self.owner.shape().fields[0].row;
        Ok(self.owner.statics()?.places[(self.row - first) as usize])
    }

    /// The address of a static field that has been found to have one.
    pub fn static_address(self) -> usize {
        crate::Symbol::Static(self).word(self.owner.runtime()).expect("the field has been given its place")
    }

    /// The bytes of a field that is mapped onto the image.
    pub fn initial_data(&self) -> Result<&[u8]> {
        let image = self.owner.assembly.image();
        let data = image.field_rva_of(self.row).map(|rva| image.data_at(rva)).transpose()?;
        let size = self.ty()?.size() as usize;
        let data = data.and_then(|data| data.get(..size)).inspect(|data| self.owner.assembly.lifetime.expose(data));
        data.ok_or_else(|| Error::bad_image(format!("'{self}' has no initial data.")))
    }
}
