//! Names, which stand for [symbols](ilrun_vm::Symbol) in a way that another process can follow.
//!
//! An archive has a table for each [`Kind`]. A name refers to others by their number in that table, and to an assembly by
//! the number of its [`Record`]. A row is one of that assembly's metadata.

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Kind {
    Type,
    Method,
    Field,
    Signature,
    Object,
    /// Lists of [`BindingName`]s.
    Bindings,
}

pub const KINDS: usize = Kind::Bindings as usize + 1;

pub type Numbers = SmallVec<[u32; 4]>;

#[derive(Serialize, Deserialize)]
pub enum TypeName {
    /// A definition, or with arguments an instantiation of it.
    Named {
        assembly: u32,
        row: u32,
        arguments: Numbers,
    },
    Vector(u32),
    Array(u32, u32),
    Pointer(u32),
    ByRef(u32),
    Blank(u32),
    FunctionPointer {
        unmanaged: bool,
        types: Numbers,
    },
}

#[derive(Serialize, Deserialize)]
pub enum MethodName<'a> {
    Declared {
        owner: u32,
        row: u32,
        arguments: Numbers,
    },
    /// The stubs that stand for a method in a box, and in an open delegate.
    Unboxing(u32),
    Opening(u32),
    /// The stub that invokes a list of delegates of this type.
    Multicast(u32),
    OfArray {
        array: u32,
        name: &'a str,
        parameters: u32,
    },
}

#[derive(Serialize, Deserialize)]
pub struct FieldName {
    pub owner: u32,
    pub row: u32,
}

#[derive(Serialize, Deserialize)]
pub struct SignatureName {
    pub convention: u8,
    /// If it has `this`, whether that is a struct.
    pub this_is_struct: Option<bool>,
    pub parameters: Numbers,
    pub returns: u32,
}

#[derive(Serialize, Deserialize)]
pub enum ObjectName<'a> {
    /// In UTF-16, the low byte first.
    Literal(#[serde(with = "serde_bytes")] &'a [u8]),
    RuntimeType(u32),
}

/// That an AssemblyRef row of one assembly stands for another.
#[derive(Serialize, Deserialize)]
pub struct BindingName {
    pub from: u32,
    pub row: u32,
    pub to: u32,
}

/// As a [`Symbol`](ilrun_vm::Symbol).
#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Reference {
    Type(u32),
    Method(u32),
    Field(u32),
    Signature(u32),
    Object(u32),
    Static(u32),
    Held(u32),
    ThreadStatics(u32),
    /// An offset into ilrun's own code.
    Function(u32),
    Heap(u8),
}

/// An assembly, as the run that stored something of it knew it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Record {
    pub name: String,
    pub is_in_default_context: bool,
    pub is_framework: bool,
    pub mvid: [u8; 16],
    /// Either tells that a file has this content, and there is at least one.
    pub stamp: Option<[u64; 5]>,
    pub hash: Option<u128>,
    /// The records that its references are bound to, where the program has no say in that.
    pub refers_to: Vec<u32>,
    /// See [`Assembly::valid_definitions`](ilrun_vm::Assembly::valid_definitions).
    pub valid_definitions: Vec<u8>,
    /// Whether a later run has found it changed. It then stays only so that the others keep their numbers.
    pub is_outdated: bool,
}
