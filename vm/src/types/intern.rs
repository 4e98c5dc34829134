//! Declares types, so that each has exactly one address.
//!
//! Casts, caches and compiled code compare types by address, so `List<int>` must be the same type whichever assembly
//! spells it. A definition is kept by its assembly, under its row. Every other type is built from parts that are unique
//! already, so one table for the runtime, keyed by the parts' addresses, makes it unique too.
//!
//! A generic definition is its own instantiation over its own parameters: `List<T>` inside `List<T>` is no second type.

use super::{Ty, TypeData, TypeKind};
use crate::brief::BriefMutex;
use crate::symbol::key_from;
use crate::{Assembly, Error, Result};
use ilrun_metadata::flags::types::{PUBLIC, SEALED};
use ilrun_metadata::{Element, Table, Token};
use rustc_hash::FxHashMap;
use std::sync::OnceLock;

const SERIALIZABLE: u32 = 0x2000;
const MAX_RANK: u32 = 32;

/// The types that are built from others, and the first few blanks. Definitions are kept by their assembly.
#[derive(Default)]
pub(crate) struct TypeTable(BriefMutex<FxHashMap<TypeKind, Ty>>, [crate::OncePtr<TypeData>; 4]);

impl TypeTable {
    pub fn forget(&self, is_freed: &dyn Fn(crate::Lifetime) -> bool) {
        self.0.lock().retain(|_, ty| !is_freed(ty.lifetime));
    }
}

impl TypeData {
    pub(super) fn new(kind: TypeKind, assembly: Assembly) -> TypeData {
        let mut initializing = Vec::from_iter(assembly.has_module_initializer.then_some(assembly));
        for other in kind.parts().iter().flat_map(|part| part.initializing_assemblies()) {
            initializing.extend((!initializing.contains(other)).then_some(other));
        }
        TypeData {
            header: Default::default(),
            key: key_of(&kind),
            lifetime: assembly.lifetime.join_types(kind.parts()),
            initialized: 0.into(),
            loaded: false.into(),
            alarm: false.into(),
            element: None,
            generic_depth: kind.parts().iter().map(|part| part.generic_depth + 1).max().unwrap_or(0),
            is_open: matches!(kind, TypeKind::Parameter { .. } | TypeKind::Placeholder { .. })
                || kind.parts().iter().any(|part| part.is_open()),
            has_blanks: matches!(kind, TypeKind::Blank(_)) || kind.parts().iter().any(|part| part.has_blanks()),
            meets_constraints: false.into(),
            objects_decide: 0.into(),
            fingerprint: 0.into(),
            initializing: initializing.into(),
            kind,
            assembly,
            row: 0,
            attributes: 0,
            name: "",
            shape: OnceLock::new(),
            members: Default::default(),
            methods: Default::default(),
            indexes: Default::default(),
            interfaces: Default::default(),
            statics: Default::default(),
            dispatch_table: Default::default(),
            vector: Default::default(),
            named: Default::default(),
        }
    }
}

/// A definition's own key takes the place of this.
fn key_of(kind: &TypeKind) -> u64 {
    let detail = match *kind {
        TypeKind::Instance { definition, .. } => definition.key(),
        TypeKind::Array(_, number) | TypeKind::Blank(number) | TypeKind::Parameter { index: number, .. } => {
            number.into()
        }
        _ => 0,
    };
    key_from((std::mem::discriminant(kind), detail), kind.parts())
}

impl Assembly {
    /// Makes the type for a TypeDef row. The assembly keeps the first one made.
    pub(crate) fn new_definition(self, row: u32) -> Result<Ty> {
        // SAFETY: the type keeps its names private, and ends with this assembly.
        let definition = unsafe { self.file.lasting_image() }.type_def(row)?;
        let parameters = self.declare_parameters(Token::new(Table::TypeDef, row))?;
        let is_system = self.is_corelib() && definition.namespace == "System";
        Ok(self.keep(TypeData {
            element: is_system.then(|| element_named(definition.name)).flatten(),
            key: key_from((self.name(), row), &[]),
            row,
            attributes: definition.flags,
            name: definition.name,
            ..TypeData::new(TypeKind::Definition { parameters }, self)
        }))
    }

    /// Makes the type for a GenericParam row. The assembly keeps the first one made.
    pub(crate) fn new_parameter(self, row: u32) -> Result<Ty> {
        // SAFETY: as for a definition.
        let parameter = unsafe { self.file.lasting_image() }.generic_param(row)?;
        let kind = TypeKind::Parameter { owner: parameter.owner, index: parameter.number.into() };
        Ok(self.keep(TypeData { row, attributes: PUBLIC, name: parameter.name, ..TypeData::new(kind, self) }))
    }

    /// Declares a type that is built from others. It belongs to this assembly if it is new.
    pub(crate) fn declare(self, kind: TypeKind) -> Ty {
        let runtime = self.runtime();
        *runtime.types.0.lock().entry(kind).or_insert_with_key(|kind| {
            // These have no assembly of their own, and must not die with the first that spells them.
            let is_homeless = matches!(kind, TypeKind::FunctionPointer(_) | TypeKind::Placeholder { .. });
            let home = if is_homeless && self.is_collectible() { runtime.core().corelib } else { self };
            let mut data = TypeData::new(kind.clone(), home);
            match kind {
                TypeKind::Instance { definition, .. } => {
                    (data.row, data.attributes) = (definition.row, definition.attributes);
                    data.name = definition.name;
                }
                TypeKind::Vector(_) | TypeKind::Array(..) => data.attributes = PUBLIC | SEALED | SERIALIZABLE,
                _ => data.attributes = PUBLIC,
            }
            data.lifetime.keep(runtime, data)
        })
    }
}

impl crate::Runtime {
    pub fn blank(&self, index: u32) -> Result<Ty> {
        let make = || self.core().corelib.declare(TypeKind::Blank(index)).load();
        self.types.1.get(index as usize).map_or_else(make, |known| known.get_or_make(make))
    }

    pub fn function_pointer(&self, signature: super::FunctionPointer) -> Result<Ty> {
        self.core().corelib.declare(TypeKind::FunctionPointer(signature)).load()
    }
}

impl Error {
    pub fn wrong_argument_count(definition: Ty) -> Error {
        let message = "The generic type $type was used with the wrong number of generic arguments in $assembly.";
        definition.fault(message, "")
    }
}

fn element_named(name: &str) -> Option<Element> {
    Some(match name {
        "Void" => Element::Void,
        "Boolean" => Element::Boolean,
        "Char" => Element::Char,
        "SByte" => Element::I1,
        "Byte" => Element::U1,
        "Int16" => Element::I2,
        "UInt16" => Element::U2,
        "Int32" => Element::I4,
        "UInt32" => Element::U4,
        "Int64" => Element::I8,
        "UInt64" => Element::U8,
        "Single" => Element::R4,
        "Double" => Element::R8,
        "IntPtr" => Element::I,
        "UIntPtr" => Element::U,
        "String" => Element::String,
        "Object" => Element::Object,
        "TypedReference" => Element::TypedByRef,
        _ => return None,
    })
}

impl Ty {
    pub(crate) fn declare_instance(self, arguments: Box<[Ty]>) -> Result<Ty> {
        let definition = self.definition();
        if arguments.len() != definition.arguments().len() {
            return Err(Error::wrong_argument_count(definition));
        }
        if *arguments == *definition.arguments() {
            return Ok(definition);
        }
        Ok(self.assembly.declare(TypeKind::Instance { definition, arguments }))
    }

    pub(crate) fn declare_array(self, rank: u32) -> Result<Ty> {
        if !(1..=MAX_RANK).contains(&rank) {
            return Err(Error::type_load(format!(
                "'{self}' from assembly '{}' has too many dimensions.",
                self.assembly
            )));
        }
        Ok(self.assembly.declare(TypeKind::Array(self, rank)))
    }

    /// This generic type with the given arguments. Constraints are not checked.
    pub fn instantiate(self, arguments: &[Ty]) -> Result<Ty> {
        self.declare_instance(arguments.into())?.load()
    }

    /// `T[]`.
    pub fn vector(self) -> Result<Ty> {
        self.vector.get_or_make(|| self.assembly.declare(TypeKind::Vector(self)).load())
    }

    /// `T[*]`, `T[,]` and so on.
    pub fn array(self, rank: u32) -> Result<Ty> {
        self.declare_array(rank)?.load()
    }

    pub fn pointer(self) -> Result<Ty> {
        self.assembly.declare(TypeKind::Pointer(self)).load()
    }

    pub fn byref(self) -> Result<Ty> {
        self.assembly.declare(TypeKind::ByRef(self)).load()
    }
}
