//! Writes the names of types in the forms that reflection offers.

use ilrun_vm::{Ty, TypeKind};

#[derive(Clone, Copy)]
pub struct NameFormat {
    /// With the namespace, enclosing types and generic arguments.
    namespace: bool,
    /// With each argument qualified by its assembly, and nothing for a definition's parameters.
    full_arguments: bool,
    assembly: bool,
}

impl NameFormat {
    /// From CoreLib's `TypeNameFormatFlags`.
    pub fn from_flags(flags: u32) -> NameFormat {
        NameFormat { namespace: flags & 1 != 0, full_arguments: flags & 2 != 0, assembly: flags & 4 != 0 }
    }
}

pub fn type_name(ty: Ty, format: NameFormat) -> String {
    let unqualified = NameFormat { assembly: false, ..format };
    let inner = |ty: Ty| type_name(ty, unqualified);
    let name = match &ty.kind {
        TypeKind::Vector(element) => inner(*element) + "[]",
        TypeKind::Array(element, 1) => inner(*element) + "[*]",
        TypeKind::Array(element, rank) => format!("{}[{}]", inner(*element), ",".repeat(*rank as usize - 1)),
        TypeKind::Pointer(target) => inner(*target) + "*",
        TypeKind::ByRef(target) => inner(*target) + "&",
        TypeKind::FunctionPointer(function) if format.namespace => {
            let parameters: Vec<String> = function.types[1..].iter().copied().map(inner).collect();
            format!("{}({})", inner(function.types[0]), parameters.join(", "))
        }
        _ if !ty.is_named() || !format.namespace => escaped(ty.name()),
        _ if ty.arguments().is_empty() || (ty.is_generic_definition() && format.full_arguments) => nested_name(ty),
        _ => nested_name(ty) + &argument_list(ty.arguments(), format),
    };
    if format.assembly { format!("{name}, {}", ty.assembly) } else { name }
}

pub fn argument_list(arguments: &[Ty], format: NameFormat) -> String {
    let argument = |&ty: &Ty| match type_name(ty, NameFormat { assembly: format.full_arguments, ..format }) {
        name if format.full_arguments => format!("[{name}]"),
        name => name,
    };
    format!("[{}]", arguments.iter().map(argument).collect::<Vec<_>>().join(","))
}

/// `Namespace.Outer+Inner`.
fn nested_name(ty: Ty) -> String {
    let mut levels: Vec<String> = ty
        .nesting()
        .map(|(namespace, name)| escaped(&format!("{namespace}{}{name}", if namespace.is_empty() { "" } else { "." })))
        .collect();
    levels.reverse();
    levels.join("+")
}

fn escaped(name: &str) -> String {
    name.chars()
        .flat_map(|character| ",[]&*+\\".contains(character).then_some('\\').into_iter().chain([character]))
        .collect()
}
