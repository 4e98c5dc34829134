//! Types as C# writes them.

use super::Layout;
use ilrun_metadata::Element;
use ilrun_vm::{Ty, TypeKind};
use std::any::TypeId;
use std::collections::BTreeMap;

/// The host's own types that have been spelled, and so need declarations.
#[derive(Clone, Default)]
pub struct Names {
    pub(crate) structs: BTreeMap<&'static str, &'static Layout>,
    pub(crate) classes: BTreeMap<&'static str, TypeId>,
    /// A name that two different types have asked for.
    pub(crate) clash: Option<&'static str>,
}

impl Names {
    /// Structs with the same name and the same fields are one type in C#.
    pub(super) fn add_struct(&mut self, layout: &'static Layout) {
        let known = *self.structs.entry(layout.name).or_insert(layout);
        if known != layout || self.classes.contains_key(layout.name) {
            self.clash = Some(layout.name);
        }
    }

    pub(super) fn add_class(&mut self, name: &'static str, ty: TypeId) {
        if *self.classes.entry(name).or_insert(ty) != ty || self.structs.contains_key(name) {
            self.clash = Some(name);
        }
    }
}

pub fn keyword(ty: Ty) -> Option<&'static str> {
    Some(match ty.element? {
        Element::Void => "void",
        Element::Boolean => "bool",
        Element::Char => "char",
        Element::I1 => "sbyte",
        Element::U1 => "byte",
        Element::I2 => "short",
        Element::U2 => "ushort",
        Element::I4 => "int",
        Element::U4 => "uint",
        Element::I8 => "long",
        Element::U8 => "ulong",
        Element::I => "nint",
        Element::U => "nuint",
        Element::R4 => "float",
        Element::R8 => "double",
        Element::String => "string",
        Element::Object => "object",
        _ => return None,
    })
}

/// A type without its namespace: `int`, `Player[]`, `List<string>`.
pub fn spell(ty: Ty) -> String {
    match ty.kind {
        TypeKind::Vector(element) => format!("{}[]", spell(element)),
        TypeKind::ByRef(target) => format!("ref {}", spell(target)),
        TypeKind::Instance { .. } => {
            format!("{}<{}>", ty.name().split('`').next().unwrap_or_default(), spell_list(ty.arguments()))
        }
        TypeKind::Definition { .. } => keyword(ty).unwrap_or(ty.name()).to_owned(),
        _ => ty.to_string(),
    }
}

pub fn spell_list(types: &[Ty]) -> String {
    types.iter().map(|&ty| spell(ty)).collect::<Vec<_>>().join(", ")
}
