//! Types as C# writes them.

use super::{Layout, Variants};
use ilrun_metadata::Element;
use ilrun_vm::{Ty, TypeKind};
use std::any::TypeId;
use std::collections::BTreeMap;

const KEYWORDS: &str = "abstract as base bool break byte case catch char checked class const continue decimal default \
    delegate do double else enum event explicit extern false finally fixed float for foreach goto if implicit in int \
    interface internal is lock long namespace new null object operator out override params private protected public \
    readonly ref return sbyte sealed short sizeof stackalloc static string struct switch this throw true try typeof \
    uint ulong unchecked unsafe ushort using virtual void volatile while";

/// The host's own types that have been spelled, and so need declarations.
#[derive(Clone, Default)]
pub struct Names {
    pub(crate) structs: BTreeMap<&'static str, &'static Layout>,
    pub(crate) classes: BTreeMap<&'static str, TypeId>,
    pub(crate) enums: BTreeMap<&'static str, Variants>,
    /// A name that two different types have asked for.
    pub(crate) clash: Option<&'static str>,
}

/// Each of these gives the type's name in C#.
impl Names {
    /// Structs with the same name and the same fields are one type in C#.
    pub(super) fn add_struct(&mut self, layout: &'static Layout) -> String {
        let is_same = *self.structs.entry(layout.name).or_insert(layout) == layout;
        self.claim(layout.name, is_same)
    }

    pub(super) fn add_class(&mut self, name: &'static str, ty: TypeId) -> String {
        let is_same = *self.classes.entry(name).or_insert(ty) == ty;
        self.claim(name, is_same)
    }

    pub(super) fn add_enum(&mut self, variants: Variants) -> String {
        let is_same = *self.enums.entry(variants.name).or_insert(variants) == variants;
        self.claim(variants.name, is_same)
    }

    fn claim(&mut self, name: &'static str, is_same: bool) -> String {
        let kinds = [self.structs.contains_key(name), self.classes.contains_key(name), self.enums.contains_key(name)];
        if !is_same || kinds.into_iter().filter(|&has| has).count() > 1 {
            self.clash = Some(name);
        }
        qualified(name)
    }
}

pub fn escaped(name: &str) -> String {
    let name = name.trim_start_matches("r#");
    if KEYWORDS.split(' ').any(|keyword| keyword == name) { format!("@{name}") } else { name.to_owned() }
}

/// A full name that means the same anywhere in C#.
pub fn qualified(name: &str) -> String {
    format!("global::{}", name.split('.').map(escaped).collect::<Vec<_>>().join("."))
}

/// C# for a message.
pub fn readable(text: &str) -> String {
    text.replace("global::", "")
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
