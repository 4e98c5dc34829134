//! Types: their identity, and what is known of each once it is loaded.
//!
//! Definitions refer to each other in cycles: `class Node : IComparable<Node>` needs itself before it exists. So a type
//! comes into being in stages, and each stage needs only an earlier one of the types that it mentions, or follows links
//! that cannot be circular in a valid program.
//!
//! | stage | what it gains | what it needs | where |
//! |---|---|---|---|
//! | *declared* | an address, a name and flags | its generic arguments, declared | [`intern`] |
//! | *laid out* | a parent, field offsets, a size and a map of references | its parent and the structs in it, laid out | [`layout`] |
//! | *loaded* | the promise that it is valid | all that it needs, laid out | `load`, `validate` |
//!
//! Only a loaded type may have instances. One that is merely declared still serves for its identity, and
//! [`Ty::definition`] may give such a one: asking it for its layout panics.
//!
//! The rest comes on first use, since most types need little of it: methods (`members`), the list of interfaces
//! (`interfaces`), what overrides what (`overrides`, `implementations`, `defaults`), the tables that calls go through
//! ([`dispatch`]) and static fields ([`statics`]). Each is computed once and never changes.
//!
//! Generics are exact. `List<int>` and `List<string>` are two types with their own layouts, methods and statics, and
//! share only their metadata, and cold code through [templates](crate::templates). A type is *open* if a generic parameter occurs in it.

pub(crate) mod access;
pub(crate) mod cast;
pub(crate) mod cast_table;
mod constraints;
mod defaults;
pub(crate) mod dispatch;
mod dynamic_interfaces;
mod implementations;
mod interfaces;
pub(crate) mod intern;
pub(crate) mod layout;
mod load;
mod members;
mod method_table;
mod overlaps;
mod overrides;
pub(crate) mod statics;
pub(crate) mod validate;

use crate::arena::{OncePtr, Ptr};
use crate::memo::Memo;
use crate::{Assembly, FieldData, MethodData, Repr, Runtime, Scalar};
use ilrun_metadata::flags::types as attributes;
use ilrun_metadata::{Element, Table, Token};
use method_table::Header;
use once_cell::race::OnceBox;
use std::fmt;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU64};

pub type Ty = Ptr<TypeData>;

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum TypeKind {
    /// A row of the TypeDef table. If it is generic, its arguments are its own parameters.
    Definition {
        parameters: Box<[Ty]>,
    },
    Instance {
        definition: Ty,
        arguments: Box<[Ty]>,
    },
    /// `T[]`.
    Vector(Ty),
    /// `T[*]`, `T[,]` and so on.
    Array(Ty, u32),
    Pointer(Ty),
    ByRef(Ty),
    FunctionPointer(FunctionPointer),
    /// A row of the GenericParam table. The owner is a type or a method.
    Parameter {
        owner: Token,
        index: u32,
    },
    /// Parameter number n of no type or method in particular, for comparing signatures.
    Placeholder {
        of_method: bool,
        index: u32,
    },
    /// Stands for any reference type in a [template](crate::Method::template).
    Blank(u32),
    /// The object that holds a type's static fields.
    Statics,
}

impl TypeKind {
    /// The types that it is built from.
    pub fn parts(&self) -> &[Ty] {
        match self {
            TypeKind::Definition { parameters: parts } | TypeKind::Instance { arguments: parts, .. } => parts,
            TypeKind::FunctionPointer(function) => &function.types,
            TypeKind::Vector(ty) | TypeKind::Array(ty, _) | TypeKind::Pointer(ty) | TypeKind::ByRef(ty) => {
                std::slice::from_ref(ty)
            }
            TypeKind::Parameter { .. } | TypeKind::Placeholder { .. } | TypeKind::Blank(_) | TypeKind::Statics => &[],
        }
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct FunctionPointer {
    pub unmanaged: bool,
    /// The return type, then the parameters.
    pub types: Box<[Ty]>,
}

#[repr(C)]
pub struct TypeData {
    /// What CoreLib, the collector and compiled code read. An object's first word points here.
    header: Header,
    /// Becomes 1 once the static constructor has run to its end.
    pub(crate) initialized: AtomicU8,
    loaded: AtomicBool,
    /// Only that of `System.Object` is used, for [budgets](crate::exec::budget).
    pub(crate) alarm: AtomicBool,
    /// The ECMA-335 element type of a primitive, `void`, `string`, `object` or `TypedReference`.
    pub element: Option<Element>,
    pub kind: TypeKind,
    /// For arrays and pointers, that of the element.
    pub assembly: Assembly,
    pub lifetime: crate::Lifetime,
    /// In the TypeDef table or, for a parameter, in GenericParam. Otherwise zero.
    pub row: u32,
    pub attributes: u32,
    key: u64,
    /// How deep arguments and elements nest in it, and whether a generic parameter occurs there.
    generic_depth: u32,
    is_open: bool,
    has_blanks: bool,
    /// Set once the constraints of all that it mentions are known to be met.
    meets_constraints: AtomicBool,
    /// Whether its objects answer for the interfaces that it lacks, once that is known.
    objects_decide: AtomicU8,
    /// For comparing signatures, or zero until that is needed.
    pub(crate) fingerprint: AtomicU64,
    /// Of its own assembly and those of the types that it is built from, the ones with a module initialiser.
    initializing: Box<[Assembly]>,
    name: &'static str,
    shape: OnceLock<Shape>,
    members: OnceBox<members::Members>,
    methods: OnceBox<Box<[OncePtr<MethodData>]>>,
    indexes: OnceBox<members::Indexes>,
    interfaces: OnceBox<interfaces::Interfaces>,
    statics: OnceBox<statics::Statics>,
    dispatch_table: OnceBox<dispatch::DispatchTable>,
    vector: OncePtr<TypeData>,
    named: Memo<members::Named>,
}

// A large program has tens of thousands, and the allocator's next size is a quarter more.
const _: () = assert!(size_of::<TypeData>() <= 512);

/// The result of laying a type out.
struct Shape {
    parent: Option<Ty>,
    /// How many ancestors it has.
    depth: u32,
    /// How deep structs nest in it.
    struct_depth: u32,
    is_value_type: bool,
    is_byref_like: bool,
    has_finalizer: bool,
    /// `None` for a struct.
    scalar: Option<Scalar>,
    /// The integer type under an enum.
    underlying: Option<Ty>,
    /// A struct's size, or the end of a class's fields counted from the first.
    data_size: u32,
    alignment: u32,
    /// Where object references lie in the data.
    references: Box<[u32]>,
    /// Whether some bytes belong to several fields, or hold data but belong to none.
    is_opaque: bool,
    /// Those that it declares itself, statics included, in metadata order.
    fields: Box<[FieldData]>,
    /// The virtual slots of this class and its ancestors.
    slot_count: u32,
}

impl TypeData {
    #[inline]
    fn shape(&self) -> &Shape {
        self.shape.get().expect("a type is loaded before its layout is used")
    }

    /// The memory that it takes, with its fields and its main tables.
    fn bytes(&self) -> usize {
        let interfaces = |known: &interfaces::Interfaces| size_of_val(known) + size_of_val(known.all.as_slice());
        size_of::<TypeData>()
            + size_of_val(self.kind.parts())
            + self.shape.get().map_or(0, |shape| size_of_val(&*shape.fields) + size_of_val(&*shape.references))
            + self.methods.get().map_or(0, |cells| size_of_val(&**cells))
            + self.interfaces.get().map_or(0, interfaces)
            + self.dispatch_table.get().map_or(0, |table| size_of_val(&*table.0))
    }
}

impl Runtime {
    /// The memory that its types take. It takes time for everything that is loaded.
    pub fn type_bytes(&self) -> usize {
        self.arena.all::<TypeData>().iter().map(|ty| ty.bytes()).sum()
    }
}

impl Ty {
    #[inline]
    pub fn runtime(&self) -> &Runtime {
        self.assembly.runtime()
    }

    pub fn name(&self) -> &str {
        self.name
    }

    /// A hash of its name that every process agrees on.
    #[inline]
    pub fn key(self) -> u64 {
        self.key
    }

    pub fn namespace(&self) -> &str {
        if self.is_named() { self.assembly.image().type_namespace(self.row) } else { "" }
    }

    /// With its namespace, but without the classes around it or generic arguments.
    pub fn short_name(self) -> String {
        crate::loader::name::qualified(self.namespace(), self.name)
    }

    /// The assemblies whose module initialisers must have run before it is used.
    pub fn initializing_assemblies(&self) -> &[Assembly] {
        &self.initializing
    }

    /// Whether this is the named type of CoreLib, or an instantiation of it.
    pub fn is_core(self, namespace: &str, name: &str) -> bool {
        self.name == name
            && self.assembly.is_corelib()
            && self.is_named()
            && self.assembly.image().type_namespace_is(self.row, namespace)
    }

    pub fn token(self) -> Token {
        let table = if self.is_parameter() { Table::GenericParam } else { Table::TypeDef };
        Token::new(table, self.row)
    }

    /// The generic definition of an instantiation; any other type itself. It serves for its name and identity,
    /// and may not be loaded.
    #[inline]
    pub fn definition(self) -> Ty {
        *self.definition_ref()
    }

    /// As [`Ty::definition`], for borrowing from.
    #[inline]
    fn definition_ref(&self) -> &Ty {
        if let TypeKind::Instance { definition, .. } = &self.kind { definition } else { self }
    }

    pub fn loaded_definition(self) -> crate::Result<Ty> {
        self.definition().load()
    }

    #[inline]
    pub fn arguments(&self) -> &[Ty] {
        match &self.kind {
            TypeKind::Definition { parameters } => parameters,
            TypeKind::Instance { arguments, .. } => arguments,
            _ => &[],
        }
    }

    /// What an array holds, or a pointer or byref points to.
    #[inline]
    pub fn element_type(self) -> Option<Ty> {
        match self.kind {
            TypeKind::Vector(ty) | TypeKind::Array(ty, _) | TypeKind::Pointer(ty) | TypeKind::ByRef(ty) => Some(ty),
            _ => None,
        }
    }

    /// The base class. That of an interface is `object`.
    #[inline]
    pub fn parent(self) -> Option<Ty> {
        self.shape().parent
    }

    /// This type, then each of its ancestors.
    pub fn ancestry(self) -> impl Iterator<Item = Ty> {
        std::iter::successors(Some(self), |ty| ty.parent())
    }

    /// Whether it has a TypeDef row: a class, struct, enum or interface.
    #[inline]
    pub fn is_named(self) -> bool {
        matches!(self.kind, TypeKind::Definition { .. } | TypeKind::Instance { .. })
    }

    pub fn is_generic_definition(self) -> bool {
        matches!(&self.kind, TypeKind::Definition { parameters } if !parameters.is_empty())
    }

    pub fn is_parameter(self) -> bool {
        matches!(self.kind, TypeKind::Parameter { .. })
    }

    #[inline]
    pub fn is_array(self) -> bool {
        matches!(self.kind, TypeKind::Vector(_) | TypeKind::Array(..))
    }

    #[inline]
    pub fn is_interface(self) -> bool {
        self.attributes & attributes::INTERFACE != 0
    }

    pub fn is_abstract(self) -> bool {
        self.attributes & attributes::ABSTRACT != 0
    }

    pub fn is_sealed(self) -> bool {
        self.attributes & attributes::SEALED != 0
    }

    #[inline]
    pub fn is_void(self) -> bool {
        self.element == Some(Element::Void)
    }

    #[inline]
    pub fn is_value_type(self) -> bool {
        self.shape().is_value_type
    }

    /// Whether its values are object references.
    #[inline]
    pub fn is_reference(self) -> bool {
        self.shape().scalar == Some(Scalar::Ref)
    }

    #[inline]
    pub fn is_enum(self) -> bool {
        self.shape().underlying.is_some()
    }

    pub fn is_delegate(self) -> bool {
        self.parent() == Some(self.runtime().core().multicast_delegate) && self.is_named()
    }

    pub fn is_byref_like(self) -> bool {
        self.shape().is_byref_like
    }

    /// Whether a generic parameter occurs in it.
    pub fn is_open(self) -> bool {
        self.is_open
    }

    /// Whether a [blank](TypeKind::Blank) occurs in it.
    #[inline]
    pub fn has_blanks(self) -> bool {
        self.has_blanks
    }

    #[inline]
    pub fn has_finalizer(self) -> bool {
        self.shape().has_finalizer
    }

    /// The `T` of `Nullable<T>`.
    #[inline]
    pub fn nullable_of(self) -> Option<Ty> {
        (self.definition() == self.runtime().core().nullable).then(|| self.arguments()[0])
    }

    /// Where a `Nullable<T>` keeps its value.
    pub fn nullable_value_offset(self) -> u32 {
        self.shape().fields[1].offset
    }

    /// The integer type under an enum; any other type itself.
    #[inline]
    pub fn underlying(self) -> Ty {
        self.shape().underlying.unwrap_or(self)
    }

    #[inline]
    pub fn repr(self) -> Repr {
        self.shape().scalar.map_or(Repr::Struct(self), Repr::Scalar)
    }

    /// The bytes that a value takes in a field or an array.
    #[inline]
    pub fn size(self) -> u32 {
        let shape = self.shape();
        shape.scalar.map_or(shape.data_size, Scalar::size)
    }

    pub fn alignment(self) -> u32 {
        let shape = self.shape();
        shape.scalar.map_or(shape.alignment, Scalar::size)
    }

    /// The bytes of field data in an instance, after the type pointer.
    pub fn data_size(self) -> u32 {
        self.shape().data_size
    }

    /// Where a value of this type holds object references: at 0, if it is one itself.
    #[inline]
    pub fn reference_offsets(&self) -> &[u32] {
        if self.is_reference() { &[0] } else { &self.shape().references }
    }

    /// Whether a struct's bytes are more than its fields say: it has overlaps, a set size or repeats.
    pub fn is_opaque(self) -> bool {
        self.shape().is_opaque
    }

    /// The class that this one is nested in.
    pub fn enclosing(self) -> crate::Result<Option<Ty>> {
        let outer = self.is_named().then(|| self.assembly.image().enclosing_type(self.row)).flatten();
        outer.map(|row| self.assembly.type_def(row)).transpose()
    }

    /// Its namespace and name, then those of each class around it. None of them is loaded.
    pub fn nesting(&self) -> impl Iterator<Item = (&str, &str)> {
        let image = self.assembly.image();
        self.nesting_rows().filter_map(|row| image.type_def(row).ok()).map(|row| (row.namespace, row.name))
    }

    /// As it is displayed, but without the classes that it is nested in. The runtime's own messages use this.
    pub fn unnested_name(self) -> String {
        let innermost = std::iter::successors(Some(self), |ty| ty.element_type()).last().unwrap_or(self);
        let outer_classes = if innermost.is_named() { innermost.nesting_rows().count() - 1 } else { 0 };
        self.to_string().splitn(outer_classes + 1, '+').last().unwrap_or_default().to_owned()
    }

    /// Writes `Namespace.Outer+Inner`, with no generic arguments.
    fn write_name(self, f: &mut fmt::Formatter) -> fmt::Result {
        for (index, (namespace, name)) in self.nesting().collect::<Vec<_>>().into_iter().rev().enumerate() {
            let nested = if index > 0 { "+" } else { "" };
            let dot = if namespace.is_empty() { "" } else { "." };
            write!(f, "{nested}{namespace}{dot}{name}")?;
        }
        Ok(())
    }
}

/// Writes items with a separator between them.
pub(crate) fn write_list(f: &mut fmt::Formatter, types: &[Ty], separator: &str) -> fmt::Result {
    types.iter().enumerate().try_for_each(|(index, ty)| write!(f, "{}{ty}", if index > 0 { separator } else { "" }))
}

/// As `Type.ToString` writes it.
impl fmt::Display for Ty {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.kind {
            TypeKind::Definition { .. } | TypeKind::Instance { .. } => {
                self.write_name(f)?;
                if self.arguments().is_empty() {
                    return Ok(());
                }
                f.write_str("[")?;
                write_list(f, self.arguments(), ",")?;
                f.write_str("]")
            }
            TypeKind::Vector(element) => write!(f, "{element}[]"),
            TypeKind::Array(element, 1) => write!(f, "{element}[*]"),
            TypeKind::Array(element, rank) => write!(f, "{element}[{}]", ",".repeat(*rank as usize - 1)),
            TypeKind::Pointer(target) => write!(f, "{target}*"),
            TypeKind::ByRef(target) => write!(f, "{target}&"),
            TypeKind::FunctionPointer(function) => {
                write!(f, "{}(", function.types[0])?;
                write_list(f, &function.types[1..], ", ")?;
                f.write_str(")")
            }
            TypeKind::Parameter { .. } => f.write_str(self.name),
            TypeKind::Placeholder { of_method, index } => write!(f, "{}{index}", if *of_method { "!!" } else { "!" }),
            TypeKind::Blank(index) => write!(f, "any{index}"),
            TypeKind::Statics => f.write_str("<statics>"),
        }
    }
}

impl fmt::Debug for Ty {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
