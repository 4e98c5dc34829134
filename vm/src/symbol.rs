//! All that IR and machine code may refer to in a runtime.
//!
//! Addresses differ from one process to the next, and so do numbers that are handed out in the order of loading. So IR and
//! machine code hold neither. They list [`Symbol`]s, and say where each goes. The cache can give a symbol a name that means
//! the same in another process, and so use there what was made here.

use crate::{Field, Method, Ptr, Rooted, Runtime, Signature, StaticPlace, Ty};
use std::fmt;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Symbol {
    Type(Ty),
    Method(Method),
    Field(Field),
    Signature(Ptr<Signature>),
    /// A literal, a type's `RuntimeType`, or what a dynamic method has a token for.
    Object(Rooted),
    /// The address of a static field that is not one for each thread.
    Static(Field),
    /// The object in a `static readonly` field whose class has been initialised.
    Held(Field),
    /// Where, in bytes, each thread lists the block of a type's `[ThreadStatic]` fields.
    ThreadStatics(Ty),
    /// The address of a C function.
    Function(usize),
    Heap(HeapWord),
}

/// What the write barrier knows of the heap.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum HeapWord {
    Start,
    Size,
    CardBias,
    ChunkBias,
}

impl HeapWord {
    pub const ALL: [HeapWord; 4] = [HeapWord::Start, HeapWord::Size, HeapWord::CardBias, HeapWord::ChunkBias];
}

/// An item's index in a short list, to which it is added unless it is there.
pub fn index_in<T: PartialEq>(list: &mut Vec<T>, item: T) -> usize {
    list.iter().rposition(|known| *known == item).unwrap_or_else(|| {
        list.push(item);
        list.len() - 1
    })
}

impl Symbol {
    /// As [`index_in`].
    pub fn listed_in(self, list: &mut Vec<Symbol>) -> u32 {
        index_in(list, self) as u32
    }

    /// What stands for it in machine code, unless it is not what its kind says.
    pub fn word(self, runtime: &Runtime) -> Option<usize> {
        let barrier = runtime.heap.barrier();
        Some(match self {
            Symbol::Type(ty) => ty.address(),
            Symbol::Method(method) => method.address(),
            Symbol::Field(field) => field.address(),
            Symbol::Signature(signature) => signature.address(),
            Symbol::Object(object) => object.address(),
            Symbol::Static(field) => match field.static_place().ok()? {
                StaticPlace::Address(address) => address,
                StaticPlace::PerThread(_) | StaticPlace::None => return None,
            },
            Symbol::Held(field) => field.settled_object()?.address(),
            Symbol::ThreadStatics(ty) => 8 * ty.thread_statics_index()?,
            Symbol::Function(address) => address,
            Symbol::Heap(HeapWord::Start) => barrier.heap_start().as_usize(),
            Symbol::Heap(HeapWord::Size) => barrier.heap_size(),
            Symbol::Heap(HeapWord::CardBias) => barrier.card_bias(),
            Symbol::Heap(HeapWord::ChunkBias) => barrier.chunk_bias(),
        })
    }
}

impl Rooted {
    /// The type that it is the `RuntimeType` of.
    pub fn as_type(self) -> Option<Ty> {
        let core = self.runtime().core();
        // SAFETY: it is rooted, and a `RuntimeType` has this field, which holds its type's handle.
        let read = || unsafe { Ty::from_handle(self.object().read(core.fields().type_handle)) };
        (self.ty() == core.runtime_type).then(read)?
    }

    /// Its text, if it is the string that a literal with that text gives.
    pub fn as_literal(self) -> Option<Vec<u16>> {
        // SAFETY: it is rooted.
        let text = (self.ty() == self.runtime().core().string).then(|| unsafe { self.object() }.chars().to_vec())?;
        (self.runtime().interned(&text) == Some(self)).then_some(text)
    }
}

impl fmt::Display for Symbol {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Symbol::Type(ty) => write!(f, "type {ty}"),
            Symbol::Method(method) => method.fmt(f),
            Symbol::Field(field) => write!(f, "field {field}"),
            Symbol::Signature(signature) => write!(f, "{:?}", signature.parameters),
            Symbol::Object(object) if object.ty() == object.runtime().core().string => write!(f, "{:?}", object.text()),
            Symbol::Object(object) => write!(f, "a {}", object.ty()),
            Symbol::Static(field) => field.fmt(f),
            Symbol::Held(field) => write!(f, "the object in {field}"),
            Symbol::ThreadStatics(ty) => write!(f, "the thread statics of {ty}"),
            Symbol::Function(address) => {
                match crate::Helper::ALL.iter().find(|helper| helper.function() as usize == *address) {
                    Some(helper) => write!(f, "helper {helper:?}"),
                    None if [crate::exit_stub(), crate::preserving_stub()].contains(address) => {
                        f.write_str("into the runtime")
                    }
                    None if Some(*address) == crate::rare_call_stub() => {
                        f.write_str("a call that preserves all registers")
                    }
                    None => f.write_str("a C function"),
                }
            }
            Symbol::Heap(word) => write!(f, "heap {word:?}"),
        }
    }
}

/// A hash that every process agrees on, if its parts are so too.
pub(crate) fn key_from(first: impl std::hash::Hash, types: &[Ty]) -> u64 {
    use std::hash::{Hash, Hasher};
    let mut hasher = rustc_hash::FxHasher::default();
    first.hash(&mut hasher);
    types.iter().for_each(|ty| ty.key().hash(&mut hasher));
    hasher.finish()
}
