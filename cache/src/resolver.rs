//! Finds what an archive's names stand for in one runtime, loading types as it goes, and remembers each answer.
//!
//! A failure is not remembered, since it may only be too early. The caller must be scouting.

use crate::archive::Archive;
use crate::assemblies::Assemblies;
use crate::entry::Part;
use crate::names::*;
use crate::{Obstacle, build};
use ilrun_vm::{
    Assembly, Field, FieldData, FunctionPointer, HeapWord, Method, MethodData, OncePtr, Ptr, Rooted, Runtime, Scalar,
    Signature, Symbol, Ty, TypeData, stubs,
};
use smallvec::SmallVec;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

type Result<T> = std::result::Result<T, Obstacle>;

pub struct Resolver {
    runtime: Ptr<Runtime>,
    pub archive: Arc<Archive>,
    pub assemblies: Assemblies,
    types: Box<[OncePtr<TypeData>]>,
    methods: Box<[OncePtr<MethodData>]>,
    fields: Box<[OncePtr<FieldData>]>,
    signatures: Box<[OncePtr<Signature>]>,
    objects: Box<[OnceLock<Rooted>]>,
    bindings: Box<[AtomicBool]>,
}

fn cells<T: Default>(archive: &Archive, kind: Kind) -> Box<[T]> {
    (0..archive.name_count(kind)).map(|_| T::default()).collect()
}

#[inline]
fn remembered<T>(cells: &[OncePtr<T>], number: u32, find: impl FnOnce() -> Result<Ptr<T>>) -> Result<Ptr<T>> {
    let cell = cells.get(number as usize).ok_or(Obstacle::Damaged)?;
    cell.get().map_or_else(|| find().and_then(|found| Ok(cell.get_or_make(|| Ok(found))?)), Ok)
}

impl Resolver {
    pub fn new(runtime: &Runtime, archive: Arc<Archive>) -> Resolver {
        Resolver {
            runtime: runtime.pointer(),
            assemblies: Assemblies::new(archive.records.clone()),
            types: cells(&archive, Kind::Type),
            methods: cells(&archive, Kind::Method),
            fields: cells(&archive, Kind::Field),
            signatures: cells(&archive, Kind::Signature),
            objects: cells(&archive, Kind::Object),
            bindings: cells(&archive, Kind::Bindings),
            archive,
        }
    }

    pub fn assembly(&self, record: u32) -> Result<Assembly> {
        self.assemblies.get(&self.runtime, record)
    }

    fn ty(&self, number: u32) -> Result<Ty> {
        remembered(&self.types, number, || {
            Ok(match self.archive.name(Kind::Type, number)? {
                TypeName::Named { assembly, row, arguments } => {
                    self.assembly(assembly)?.type_with(row, &self.all_types(&arguments)?)?
                }
                TypeName::Vector(element) => self.ty(element)?.vector()?,
                TypeName::Array(element, rank) => self.ty(element)?.array(rank)?,
                TypeName::Pointer(target) => self.ty(target)?.pointer()?,
                TypeName::ByRef(target) => self.ty(target)?.byref()?,
                TypeName::Blank(index) => self.runtime.blank(index)?,
                TypeName::FunctionPointer { unmanaged, types } => self
                    .runtime
                    .function_pointer(FunctionPointer { unmanaged, types: self.all_types(&types)?[..].into() })?,
            })
        })
    }

    fn all_types(&self, numbers: &[u32]) -> Result<SmallVec<[Ty; 4]>> {
        numbers.iter().map(|&number| self.ty(number)).collect()
    }

    pub fn method(&self, number: u32) -> Result<Method> {
        remembered(&self.methods, number, || {
            Ok(match self.archive.name(Kind::Method, number)? {
                MethodName::Declared { owner, row, arguments } if arguments.is_empty() => {
                    self.ty(owner)?.method(row)?
                }
                MethodName::Declared { owner, row, arguments } => {
                    self.ty(owner)?.method(row)?.instantiate(&self.all_types(&arguments)?)?
                }
                MethodName::Unboxing(target) => self.method(target)?.boxed_entry()?,
                MethodName::Opening(target) => stubs::open_entry(self.method(target)?)?,
                MethodName::Multicast(delegate) => stubs::multicast_invoke(self.ty(delegate)?)?,
                MethodName::OfArray { array, name, parameters } => {
                    stubs::array_member(self.ty(array)?, name, parameters)?.ok_or(Obstacle::Damaged)?
                }
            })
        })
    }

    /// A static one has been given its place.
    fn field(&self, number: u32) -> Result<Field> {
        remembered(&self.fields, number, || {
            let FieldName { owner, row } = self.archive.name(Kind::Field, number)?;
            let field = self.ty(owner)?.field(row)?;
            field.is_static().then(|| field.static_place()).transpose()?;
            Ok(field)
        })
    }

    pub fn signature(&self, number: u32) -> Result<Ptr<Signature>> {
        remembered(&self.signatures, number, || {
            let SignatureName { convention, this_is_struct, parameters, returns } =
                self.archive.name(Kind::Signature, number)?;
            let this = this_is_struct.map(|is_struct| if is_struct { Scalar::ByRef } else { Scalar::Ref });
            let mut signature = Signature::new(this, self.all_types(&parameters)?[..].into(), self.ty(returns)?);
            signature.convention = convention;
            Ok(self.runtime.share(signature))
        })
    }

    fn object(&self, number: u32) -> Result<Rooted> {
        let cell = self.objects.get(number as usize).ok_or(Obstacle::Damaged)?;
        if let Some(&known) = cell.get() {
            return Ok(known);
        }
        let object = match self.archive.name(Kind::Object, number)? {
            ObjectName::Literal(bytes) => {
                let text: SmallVec<[u16; 64]> = bytes.as_chunks().0.iter().copied().map(u16::from_le_bytes).collect();
                self.runtime.intern(&text)?
            }
            ObjectName::RuntimeType(ty) => self.ty(ty)?.object()?,
        };
        Ok(*cell.get_or_init(|| object))
    }

    /// Checks that the program's resolvers have answered as they did.
    pub fn check_bindings(&self, number: u32) -> Result<()> {
        let is_known = self.bindings.get(number as usize).ok_or(Obstacle::Damaged)?;
        if !is_known.load(Relaxed) {
            for BindingName { from, row, to } in self.archive.name::<Vec<_>>(Kind::Bindings, number)? {
                if self.assembly(to).and_then(|to| Ok(self.assembly(from)?.reference(row)? == to)) != Ok(true) {
                    return Err(Obstacle::Bindings(number));
                }
            }
            is_known.store(true, Relaxed);
        }
        Ok(())
    }

    pub fn symbol(&self, reference: Reference) -> Result<Symbol> {
        Ok(match reference {
            Reference::Type(number) => Symbol::Type(self.ty(number)?),
            Reference::Method(number) => Symbol::Method(self.method(number)?),
            Reference::Field(number) => Symbol::Field(self.field(number)?),
            Reference::Signature(number) => Symbol::Signature(self.signature(number)?),
            Reference::Object(number) => Symbol::Object(self.object(number)?),
            Reference::Static(number) => Symbol::Static(self.field(number)?),
            Reference::Held(number) => Symbol::Held(self.field(number)?),
            Reference::ThreadStatics(number) => {
                let ty = self.ty(number)?;
                ty.thread_statics_index().map(|_| Symbol::ThreadStatics(ty)).ok_or(Obstacle::Unloadable)?
            }
            Reference::Function(offset) => Symbol::Function(build::function_at(offset)),
            Reference::Heap(index) => Symbol::Heap(*HeapWord::ALL.get(usize::from(index)).ok_or(Obstacle::Damaged)?),
        })
    }

    /// The symbols of a part that may be used.
    pub fn symbols(&self, part: &Part) -> Result<Vec<Symbol>> {
        part.bindings.map(|number| self.check_bindings(number)).transpose()?;
        let mut symbols = Vec::with_capacity(part.references.len());
        for &reference in &part.references {
            symbols.push(self.symbol(reference)?);
        }
        Ok(symbols)
    }

    /// The address of all that has been found so far, with the number of its name.
    pub fn known(&self) -> impl Iterator<Item = (usize, u32)> {
        fn of<T>(cells: &[OncePtr<T>]) -> impl Iterator<Item = (usize, u32)> {
            cells.iter().zip(0..).filter_map(|(cell, number)| Some((cell.get()?.address(), number)))
        }
        let objects = self.objects.iter().zip(0..).filter_map(|(cell, number)| Some((cell.get()?.address(), number)));
        of(&self.types).chain(of(&self.methods)).chain(of(&self.fields)).chain(of(&self.signatures)).chain(objects)
    }
}
