//! Finds the method that a name and a Rust signature stand for. Constructors and fields get stubs, so that everything
//! which the host uses is a method.

use super::adapters::{adapters, constant_getter};
use crate::value::{Attempt, Fit, Names, readable, spell, spell_list};
use crate::{Error, ErrorKind};
use ilrun_metadata::Opcode;
use ilrun_metadata::flags::fields::LITERAL;
use ilrun_vm::stubs::IlBuilder;
use ilrun_vm::{Field, Member, Method, Result, Scalar, Signature, Ty};

pub const CONSTRUCTOR: &str = ".ctor";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Static,
    Instance,
}

pub fn find(
    ty: Ty,
    kind: Kind,
    selector: &str,
    fit: fn(&[Ty], Ty) -> Fit,
    spell_wanted: fn(&mut Names) -> (Vec<String>, String),
) -> Attempt<Method> {
    let (name, listed) = selector.split_once('(').map_or((selector, None), |(name, list)| (name.trim(), Some(list)));
    let is_listed =
        |parameters: &[Ty]| listed.is_none_or(|list| squeezed(list) == squeezed(&spell_list(parameters)) + ")");
    let owners: Vec<Ty> = match name {
        _ if ty.is_open() => return Err(not_found(format!("{ty} is generic: name it with its type arguments")).into()),
        CONSTRUCTOR if ty.is_abstract() => return Err(not_found(format!("{ty} is abstract")).into()),
        CONSTRUCTOR => vec![ty],
        _ if ty.is_interface() => ty.ancestry().chain(ty.interfaces()?.iter().copied()).collect(),
        _ => ty.ancestry().collect(),
    };

    let mut others = Vec::new();
    for (adapts, &owner) in [false, true].into_iter().flat_map(|adapts| owners.iter().map(move |owner| (adapts, owner)))
    {
        let mut fitting = Vec::new();
        for member in members(owner, name)? {
            let forms = match member.row {
                0 if adapts => Vec::new(),
                _ if adapts => adapters(member)?,
                _ if member.is_constructor() => vec![factory(member)?],
                _ => vec![member],
            };
            for method in forms {
                let signature = method.signature()?;
                let is_wanted = method.is_static() == (kind == Kind::Static) && is_listed(&signature.parameters);
                if let Fit(Some(looseness)) = fit(&signature.parameters, signature.returns).when(is_wanted) {
                    fitting.push((looseness, method));
                    break;
                }
                others.push(method);
            }
        }
        let best = fitting.iter().map(|&(looseness, _)| looseness).min();
        let best: Vec<_> = fitting.iter().filter(|found| Some(found.0) == best).map(|found| found.1).collect();
        match best[..] {
            [] => {}
            [method] => return Ok(method),
            _ => {
                let message =
                    format!("{ty}.{name} is ambiguous. Add the parameter types of one of:{}", list(name, &best)?);
                return Err(Error::new(ErrorKind::Mismatch, message).into());
            }
        }
    }
    if others.is_empty() {
        let message = match name.split_once('_') {
            Some(("get", member)) => format!("{ty} has no field or property {member} that can be read"),
            Some(("set", member)) => format!("{ty} has no field or property {member} that can be written"),
            _ => format!("{ty} has no method {name}, or only generic ones"),
        };
        return Err(not_found(message).into());
    }
    let (parameters, returns) = spell_wanted(&mut Names::default());
    let prefix = if kind == Kind::Static { "static " } else { "" };
    let wanted = readable(&format!("{prefix}{returns} {name}({})", parameters.join(", ")));
    Err(Error::new(ErrorKind::Mismatch, format!("{ty} has no {wanted}. It has:{}", list(name, &others)?)).into())
}

fn not_found(message: String) -> Error {
    Error::new(ErrorKind::NotFound, message)
}

fn squeezed(text: &str) -> String {
    text.split_whitespace().collect()
}

fn list(name: &str, methods: &[Method]) -> Result<String> {
    let line = |method: &Method| {
        let (signature, prefix) = (method.signature()?, if method.is_static() { "static " } else { "" });
        Ok(format!("\n  {prefix}{} {name}({})", spell(signature.returns), spell_list(&signature.parameters)))
    };
    methods.iter().map(line).collect()
}

/// What a type itself has of this name.
fn members(owner: Ty, name: &str) -> Result<Vec<Method>> {
    let (newest, _pin) = owner.assembly.newest_edition();
    let view = newest.view_of_members(owner)?;
    let mut methods: Vec<Method> =
        view.method_rows_named(name).map(|row| view.method(row)?.original()).collect::<Result<_>>()?;
    methods.retain(|method| method.arguments().is_empty() && !(method.is_static() && method.is_abstract()));
    if name == CONSTRUCTOR {
        // A delegate's takes the address of a method.
        return Ok(if owner.is_delegate() { Vec::new() } else { methods });
    }
    let field = |name| owner.fields().find(|field| field.is_named(name) && field.flags & LITERAL == 0);
    let constant = |name| view.fields().find(|field| field.is_named(name) && field.flags & LITERAL != 0);
    let accessor = match name.split_once('_') {
        Some(("get", name)) => field(name).map(getter).or_else(|| constant(name).map(constant_getter)),
        Some(("set", name)) => field(name).filter(|field| !field.is_readonly()).map(setter),
        _ => None,
    };
    methods.extend(accessor.transpose()?);
    Ok(methods)
}

fn factory(constructor: Method) -> Result<Method> {
    constructor.runtime().stub(constructor.address(), "<new>", || {
        let (owner, parameters) = (constructor.owner.original()?, constructor.signature()?.parameters.clone());
        let mut il = IlBuilder::default();
        il.arguments(0..parameters.len()).with(Opcode::Newobj, Member::Method(constructor)).op(Opcode::Ret);
        Ok(il.into_method(owner, "<new>", Signature::new(None, parameters, owner)))
    })
}

fn getter(field: Field) -> Result<Method> {
    accessor(field, "<get>", [Opcode::Ldsfld, Opcode::Ldfld], &[], field.ty()?)
}

fn setter(field: Field) -> Result<Method> {
    accessor(field, "<set>", [Opcode::Stsfld, Opcode::Stfld], &[field.ty()?], field.owner.runtime().core().void)
}

fn accessor(field: Field, name: &'static str, opcodes: [Opcode; 2], parameters: &[Ty], returns: Ty) -> Result<Method> {
    field.owner.runtime().stub(field.address(), name, || {
        let this = if field.owner.is_value_type() { Scalar::ByRef } else { Scalar::Ref };
        let signature = Signature::new((!field.is_static()).then_some(this), parameters.into(), returns);
        let mut il = IlBuilder::default();
        let opcode = opcodes[usize::from(signature.has_this)];
        il.arguments(0..signature.slots.len()).with(opcode, Member::Field(field)).op(Opcode::Ret);
        Ok(il.into_method(field.owner, name, signature))
    })
}
