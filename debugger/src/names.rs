//! Types, methods and text as C# writes them.

use ilrun_vm::{Method, Ty, TypeKind};

/// The C# keyword of each type that has one.
pub const KEYWORDS: [(&str, &str); 17] = [
    ("bool", "Boolean"),
    ("char", "Char"),
    ("sbyte", "SByte"),
    ("byte", "Byte"),
    ("short", "Int16"),
    ("ushort", "UInt16"),
    ("int", "Int32"),
    ("uint", "UInt32"),
    ("long", "Int64"),
    ("ulong", "UInt64"),
    ("nint", "IntPtr"),
    ("nuint", "UIntPtr"),
    ("float", "Single"),
    ("double", "Double"),
    ("decimal", "Decimal"),
    ("string", "String"),
    ("object", "Object"),
];

/// ``List`1`` as `List`.
pub fn without_arity(name: &str) -> &str {
    name.rsplit_once('`').filter(|(_, arity)| arity.parse::<u16>().is_ok()).map_or(name, |(name, _)| name)
}

/// What C# calls a method: `Main` for top-level statements, and `Step` for the local function `<Main>g__Step|0_1`.
pub fn source_name(name: &str) -> &str {
    let local_function = || Some(name.rsplit_once(">g__")?.1.split_once('|')?.0);
    if name == "<Main>$" { "Main" } else { local_function().unwrap_or(name) }
}

/// The names of a method's parameters, in order.
pub fn parameter_names(method: &Method) -> impl Iterator<Item = &str> {
    let image = method.owner.assembly.image();
    let rows = (method.row != 0).then(|| image.params_of(method.row)).into_iter().flatten();
    rows.filter_map(|row| image.param(row).ok()).filter(|row| row.sequence > 0).map(|row| row.name)
}

/// `Work`, of the class `<Work>d__3` that holds the body of an async method or an iterator.
pub(crate) fn body_of(ty: &Ty) -> Option<&str> {
    let (method, rest) = ty.name().strip_prefix('<')?.rsplit_once('>')?;
    rest.starts_with('d').then_some(method)
}

/// Whether the compiler made it to hold a method's variables.
pub(crate) fn holds_variables(ty: Ty) -> bool {
    ty.name().starts_with("<>c") || body_of(&ty).is_some()
}

pub(crate) fn type_name(ty: Ty) -> String {
    let list = |types: &[Ty]| types.iter().copied().map(type_name).collect::<Vec<_>>().join(", ");
    match ty.kind {
        TypeKind::Vector(element) => format!("{}[]", type_name(element)),
        TypeKind::Array(element, rank) => format!("{}[{}]", type_name(element), ",".repeat(rank as usize - 1)),
        TypeKind::Pointer(target) => format!("{}*", type_name(target)),
        TypeKind::ByRef(target) => format!("ref {}", type_name(target)),
        _ if !ty.is_named() => ty.to_string(),
        _ if let Some((keyword, _)) = KEYWORDS.iter().find(|(_, name)| ty.is_core("System", name)) => {
            (*keyword).to_owned()
        }
        _ if let Some(inner) = ty.nullable_of() => format!("{}?", type_name(inner)),
        _ if ty.name().starts_with("ValueTuple`") => format!("({})", list(ty.arguments())),
        _ if ty.arguments().is_empty() => dotted(ty, false),
        _ => format!("{}<{}>", dotted(ty, false), list(ty.arguments())),
    }
}

fn dotted(ty: Ty, skips_generated: bool) -> String {
    let kept = ty.nesting().filter(|(_, name)| !skips_generated || !name.starts_with('<'));
    let mut parts: Vec<_> =
        kept.flat_map(|(namespace, name)| [without_arity(name), namespace]).filter(|it| !it.is_empty()).collect();
    parts.reverse();
    parts.join(".")
}

/// With what the compiler has made of lambdas, local functions and async methods undone.
pub fn method_name(method: Method) -> String {
    let body_of = body_of(&method.owner).filter(|_| method.name() == "MoveNext");
    let (class, name) = (dotted(method.owner, true), source_name(body_of.unwrap_or(method.name())));
    if let Some((outer, _)) = name.strip_prefix('<').and_then(|name| name.rsplit_once(">b__")) {
        return format!("lambda in {class}.{}", source_name(outer));
    }
    let parameters = method.signature().into_iter().flat_map(|signature| &signature.parameters);
    let parameters: Vec<_> = parameters.map(|&ty| type_name(ty)).filter(|name| !name.contains("<>c")).collect();
    if body_of.is_some() { format!("{class}.{name}") } else { format!("{class}.{name}({})", parameters.join(", ")) }
}

/// UTF-16 as a literal, in which half a surrogate pair is escaped.
pub(crate) fn quoted(units: &[u16], quote: char) -> String {
    let escape = |decoded: Result<char, std::char::DecodeUtf16Error>| match decoded {
        Ok('\n') => "\\n".to_owned(),
        Ok('\r') => "\\r".to_owned(),
        Ok('\t') => "\\t".to_owned(),
        Ok('\0') => "\\0".to_owned(),
        Ok(letter) if letter == quote || letter == '\\' => format!("\\{letter}"),
        Ok(letter) if letter.is_control() => format!("\\u{:04x}", u32::from(letter)),
        Ok(letter) => letter.into(),
        Err(half) => format!("\\u{:04x}", half.unpaired_surrogate()),
    };
    format!("{quote}{}{quote}", char::decode_utf16(units.iter().copied()).map(escape).collect::<String>())
}
