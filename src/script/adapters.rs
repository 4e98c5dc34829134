//! Stubs that let the host call what takes references or has default arguments, and read constants.
//!
//! An `in` or `ref` parameter is passed by value. What `ref` and `out` parameters hold afterwards follows the result, in a
//! tuple if that makes several.

use ilrun_metadata::flags::params::{IN, OUT};
use ilrun_metadata::{ConstantRow, Element, Opcode, Table, Token};
use ilrun_vm::stubs::IlBuilder;
use ilrun_vm::{Field, Member, Method, Result, Scalar, Signature, Ty, TypeKind};

/// By the number of parameters that they take.
const NAMES: [&str; 11] = [
    "<with 0>",
    "<with 1>",
    "<with 2>",
    "<with 3>",
    "<with 4>",
    "<with 5>",
    "<with 6>",
    "<with 7>",
    "<with 8>",
    "<with 9>",
    "<with 10>",
];
const LARGEST_TUPLE: usize = 7;

struct Parameter<'a> {
    /// Without `ref`.
    ty: Ty,
    is_by_ref: bool,
    is_input: bool,
    is_output: bool,
    default: Option<ConstantRow<'a>>,
}

/// Whether a method is one of these, and returns a tuple.
pub fn returns_several(method: Method) -> bool {
    method.row == 0
        && NAMES.contains(&method.name())
        && method.signature().is_ok_and(|it| it.returns.name().starts_with("ValueTuple`"))
}

/// The other ways to call a method, those with most parameters first. A constructor's make the object.
pub fn adapters(method: Method) -> Result<Vec<Method>> {
    let (image, mut parameters) = (method.owner.assembly.image(), Vec::new());
    for (&ty, sequence) in method.signature()?.parameters.iter().zip(1..) {
        let row = image.params_of(method.row).find(|&row| image.param(row).is_ok_and(|it| it.sequence == sequence));
        let direction = row.and_then(|row| image.param(row).ok()).map_or(0, |it| it.flags & (IN | OUT));
        let (ty, is_by_ref) = if let TypeKind::ByRef(target) = ty.kind { (target, true) } else { (ty, false) };
        let default = row.and_then(|row| image.constant_of(Token::new(Table::Param, row)));
        let default = default.filter(|constant| !ty.is_reference() || is_reference(constant));
        parameters.push(Parameter {
            ty,
            is_by_ref,
            is_input: !is_by_ref || direction != OUT,
            is_output: is_by_ref && direction != IN,
            default,
        });
    }
    let has_result = method.is_constructor() || method.signature()?.result.is_some();
    let result = has_result.then_some(if method.is_constructor() {
        method.owner.original()?
    } else {
        method.signature()?.returns
    });
    let outputs: Vec<_> =
        result.into_iter().chain(parameters.iter().filter(|it| it.is_output).map(|it| it.ty)).collect();
    let is_storable = |ty: &Ty| !ty.is_byref_like() && !ty.is_type_desc();
    if outputs.len() > LARGEST_TUPLE || outputs.len() > 1 && !outputs.iter().all(is_storable) {
        return Ok(Vec::new());
    }
    let inputs: Vec<_> = parameters.iter().filter(|it| it.is_input).collect();
    let least = inputs.iter().rposition(|it| it.default.is_none()).map_or(0, |last| last + 1);
    let end = inputs.len() + usize::from(parameters.iter().any(|it| it.is_by_ref));
    (least..end.min(NAMES.len())).rev().map(|count| adapter(method, &parameters, count, &outputs)).collect()
}

fn adapter(method: Method, parameters: &[Parameter], count: usize, outputs: &[Ty]) -> Result<Method> {
    method.stub(NAMES[count], || {
        let (mut il, mut taken, mut kept) = (IlBuilder::default(), Vec::new(), Vec::new());
        let has_this = !method.is_static() && !method.is_constructor();
        il.arguments(0..has_this.into());
        for parameter in parameters {
            match parameter.default {
                _ if parameter.is_input && taken.len() < count => {
                    il.argument(usize::from(has_this) + taken.len());
                    taken.push(parameter.ty);
                }
                default => push_constant(&mut il, parameter.ty, default)?,
            }
            if parameter.is_by_ref {
                let local = il.local(parameter.ty);
                il.store(local).emit(Opcode::Ldloca, local as i64);
                kept.extend(parameter.is_output.then_some(local));
            }
        }
        let call = match () {
            () if method.is_constructor() => Opcode::Newobj,
            () if has_this && !method.owner.is_value_type() => Opcode::Callvirt,
            () => Opcode::Call,
        };
        il.with(call, Member::Method(method));
        kept.into_iter().for_each(|local| _ = il.load(local));
        let returns = match *outputs {
            [] => method.runtime().core().void,
            [only] => only,
            _ => {
                let tuple = method
                    .runtime()
                    .corelib_type("System", &format!("ValueTuple`{}", outputs.len()))?
                    .instantiate(outputs)?;
                il.with(Opcode::Newobj, Member::Method(tuple.find_method(".ctor", outputs.len() as u32)?));
                tuple
            }
        };
        il.op(Opcode::Ret);
        let this = if method.owner.is_value_type() { Scalar::ByRef } else { Scalar::Ref };
        Ok((il, Signature::new(has_this.then_some(this), taken.into(), returns)))
    })
}

/// The method that gives a constant's value.
pub fn constant_getter(field: Field) -> Result<Method> {
    field.owner.runtime().stub(field.address(), "<get>", || {
        let mut il = IlBuilder::default();
        push_constant(&mut il, field.ty()?, field.owner.assembly.image().constant_of(field.token()))?;
        il.op(Opcode::Ret);
        Ok(il.into_method(field.owner, "<get>", Signature::new(None, Box::default(), field.ty()?)))
    })
}

fn is_reference(constant: &ConstantRow) -> bool {
    matches!(Element::from_byte(constant.element), Some(Element::String | Element::Class))
}

/// The bits of a number, with its sign extended.
pub fn bits_of(constant: &ConstantRow) -> i64 {
    let is_signed = matches!(Element::from_byte(constant.element), Some(Element::I1 | Element::I2 | Element::I4));
    let is_negative = is_signed && constant.value.last().is_some_and(|&last| last >= 0x80);
    constant.value.iter().rev().fold(-i64::from(is_negative), |bits, &byte| bits << 8 | i64::from(byte))
}

/// Without a constant, or with null, it is the type's default.
fn push_constant(il: &mut IlBuilder, ty: Ty, constant: Option<ConstantRow>) -> Result<()> {
    let Some(constant) = constant.filter(|it| it.element != Element::Class as u8) else {
        let zero = il.local(ty);
        il.load(zero);
        return Ok(());
    };
    match Element::from_byte(constant.element) {
        Some(Element::String) => {
            let text: Vec<_> = constant.value.as_chunks().0.iter().copied().map(u16::from_le_bytes).collect();
            il.with(Opcode::Ldstr, Member::Object(ty.runtime().intern(&text)?))
        }
        Some(Element::R4) => il.emit(Opcode::LdcR4, bits_of(&constant)),
        Some(Element::R8) => il.emit(Opcode::LdcR8, bits_of(&constant)),
        Some(Element::I8 | Element::U8) => il.emit(Opcode::LdcI8, bits_of(&constant)),
        _ => il.emit(Opcode::LdcI4, bits_of(&constant)),
    };
    if ty.nullable_of().is_some() {
        il.with(Opcode::Newobj, Member::Method(ty.find_method(".ctor", 1)?));
    }
    Ok(())
}
