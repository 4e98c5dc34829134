//! `[UnsafeAccessor]`: the body of an extern method that reaches a member regardless of its access.

use super::objects::{assembly_object, type_of};
use ilrun_metadata::{Blob, Opcode, Table, Token};
use ilrun_vm::stubs::IlBuilder;
use ilrun_vm::{Error, Implementation, Member, Method, Result, Ty, TypeKind};

const COMPILER_SERVICES: &str = "System.Runtime.CompilerServices";

/// CoreLib's `UnsafeAccessorKind`.
const CONSTRUCTOR: u32 = 0;
const METHOD: u32 = 1;
const STATIC_METHOD: u32 = 2;
const FIELD: u32 = 3;
const STATIC_FIELD: u32 = 4;

natives! {
    qcall {
        fn UnsafeAccessors_ResolveGenericParamToTypeHandle(
            accessor: Method, of_method: bool, index: u32,
        ) -> Option<Ty> {
            let arguments = if of_method { accessor.arguments() } else { accessor.owner.arguments() };
            arguments.get(index as usize).copied()
        }
    }
}

fn misuse() -> Error {
    Error::bad_image("Invalid usage of UnsafeAccessorAttribute.")
}

/// The body of `accessor`, if it has the attribute.
pub fn accessor_body(accessor: Method) -> Result<Option<Implementation>> {
    let image = accessor.owner.assembly.image();
    let Some(value) = image.find_attribute(accessor.token(), COMPILER_SERVICES, "UnsafeAccessorAttribute") else {
        return Ok(None);
    };
    let mut value = Blob::new(value);
    value.u16()?;
    let kind = value.u32()?;
    let mut name = None;
    if value.u16()? > 0 {
        value.take(2)?; // a property, of type string
        value.ser_string()?;
        name = value.ser_string()?;
    }
    if !accessor.is_static() || (kind == CONSTRUCTOR && name.is_some()) {
        return Err(misuse());
    }
    let declared = &accessor.signature()?.parameters;
    let actual = actual_types(accessor)?;
    let mut il = IlBuilder::default();
    // A static member's first argument only names its owner.
    for index in usize::from(matches!(kind, STATIC_METHOD | STATIC_FIELD))..declared.len() {
        il.argument(index);
        if actual[index + 1] != declared[index] && actual[index + 1].is_reference() {
            il.typed(Opcode::Castclass, actual[index + 1]);
        }
    }
    let (opcode, member) = find_target(accessor, kind, name.unwrap_or(accessor.name()), actual[0], &actual[1..])?;
    il.with(opcode, member).op(Opcode::Ret);
    Ok(Some(Implementation::Il(il.finish())))
}

/// The instruction that reaches the member, and that member.
fn find_target(accessor: Method, kind: u32, name: &str, returns: Ty, parameters: &[Ty]) -> Result<(Opcode, Member)> {
    let referent = |ty: Ty| if let TypeKind::ByRef(target) = ty.kind { Some(target) } else { None };
    if kind == CONSTRUCTOR {
        let constructor = find_method(accessor, returns, ".ctor", false, parameters, accessor.runtime().core().void)?;
        return Ok((Opcode::Newobj, Member::Method(constructor)));
    }
    let (&first, rest) = parameters.split_first().ok_or_else(misuse)?;
    let (owner, is_static) = (referent(first).unwrap_or(first), matches!(kind, STATIC_METHOD | STATIC_FIELD));
    if !is_static && owner.is_value_type() && owner == first {
        return Err(misuse());
    }
    match kind {
        METHOD | STATIC_METHOD => {
            let opcode = if is_static || owner.is_value_type() { Opcode::Call } else { Opcode::Callvirt };
            Ok((opcode, Member::Method(find_method(accessor, owner, name, is_static, rest, returns)?)))
        }
        FIELD | STATIC_FIELD => {
            let ty = referent(returns).filter(|_| rest.is_empty()).ok_or_else(misuse)?;
            let mut named = owner.fields().filter(|field| field.name() == name && field.is_static() == is_static);
            let field = named.find(|field| field.ty().is_ok_and(|found| found == ty));
            let missing =
                || Error::raise("System.MissingFieldException", format!("Field not found: '{owner}.{name}'."));
            Ok((if is_static { Opcode::Ldsflda } else { Opcode::Ldflda }, Member::Field(field.ok_or_else(missing)?)))
        }
        _ => Err(misuse()),
    }
}

fn find_method(
    accessor: Method,
    owner: Ty,
    name: &str,
    is_static: bool,
    parameters: &[Ty],
    returns: Ty,
) -> Result<Method> {
    if !owner.is_named() {
        return Err(misuse());
    }
    for row in owner.method_rows_named(name) {
        let mut method = owner.method(row)?;
        if method.is_static() != is_static
            || (!method.is_constructor() && method.arguments().len() != accessor.arguments().len())
        {
            continue;
        }
        if !method.arguments().is_empty() {
            method = method.instantiate(accessor.arguments())?;
        }
        let signature = method.signature()?;
        if *signature.parameters == *parameters && signature.returns == returns {
            return Ok(method);
        }
    }
    Err(Error::raise("System.MissingMethodException", format!("Method not found: '{owner}.{name}'.")))
}

/// The return type, then those of the parameters, with what `[UnsafeAccessorType]` names in their place.
fn actual_types(accessor: Method) -> Result<Vec<Ty>> {
    let (image, signature) = (accessor.owner.assembly.image(), accessor.signature()?);
    let mut types = [&[signature.returns][..], &signature.parameters].concat();
    for row in image.params_of(accessor.row) {
        if let Some(value) =
            image.find_attribute(Token::new(Table::Param, row), COMPILER_SERVICES, "UnsafeAccessorTypeAttribute")
        {
            let name = Blob::new(value.get(2..).unwrap_or_default()).ser_string()?.ok_or_else(misuse)?;
            *types.get_mut(usize::from(image.param(row)?.sequence)).ok_or_else(misuse)? = named_type(accessor, name)?;
        }
    }
    Ok(types)
}

/// Has CoreLib parse the name, which a background thread cannot.
fn named_type(accessor: Method, name: &str) -> Result<Ty> {
    let (runtime, assembly) = (accessor.runtime(), accessor.owner.assembly);
    let resolver = runtime.corelib_type("System.Reflection", "TypeNameResolver")?;
    let parse = resolver.find_method_where("GetTypeHelper", 5, |types| types[0].is_type_desc())?;
    let text: Vec<u16> = name.encode_utf16().chain([0]).collect();
    let words = [text.as_ptr() as usize, assembly_object(assembly)?.address(), 0, 0, accessor.address()];
    let found = runtime.with_current_thread(|thread| match thread {
        Some(thread) => thread.catching(|| thread.call_for_object(parse, &words)).map(|found| found.ok().flatten()),
        None => Ok(None),
    })?;
    let ty = type_of(found.ok_or_else(|| assembly.missing_type("", name))?)?;
    if ty.is_value_type() {
        return Err(Error::raise(
            "System.NotSupportedException",
            "UnsafeAccessorTypeAttribute does not support value types.",
        ));
    }
    Ok(ty)
}
