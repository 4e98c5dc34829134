//! `[UnsafeAccessor]`: the body of an extern method that reaches a member regardless of its access.
//!
//! The member is chosen by the accessor as it was declared, with generic parameters compared by position, so every
//! instantiation reaches the same one. Custom modifiers count only where they must tell two overloads apart.

use super::objects::{assembly_object, type_of};
use ilrun_metadata::flags::params;
use ilrun_metadata::{Blob, Opcode, Table, Token};
use ilrun_vm::stubs::IlBuilder;
use ilrun_vm::{Error, Implementation, Member, Method, Passed, Result, Scope, Ty, TypeKind};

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
    if !accessor.is_static() || (kind == CONSTRUCTOR && name.is_some_and(|name| !name.is_empty())) {
        return Err(misuse());
    }
    let (declaration, actual) = (Declaration::of(accessor, kind)?, actual_types(accessor)?);
    let (opcode, member) = declaration.target(accessor, name.unwrap_or(accessor.name()), &actual)?;

    let (mut il, mut copies) = (IlBuilder::default(), Vec::new());
    let (declared, rows) = (&accessor.signature()?.parameters, image.params_of(accessor.row));
    // A static member's first argument only names its owner.
    for (index, &ty) in actual[1..].iter().enumerate().skip(declaration.is_static().into()) {
        il.argument(index);
        match referent(ty) {
            _ if ty == declared[index] => {}
            // The target must not see a variable that could come to hold another type.
            Some(inner) if inner.is_reference() => {
                let copy = il.local(inner);
                il.op(Opcode::LdindRef).typed(Opcode::Castclass, inner).store(copy).emit(Opcode::Ldloca, copy as i64);
                let mut parameters = rows.clone().flat_map(|row| image.param(row));
                let is_in = parameters.any(|it| usize::from(it.sequence) == index + 1 && it.flags & params::IN != 0);
                copies.extend((!is_in).then_some((index, copy)));
            }
            None if ty.is_reference() => _ = il.typed(Opcode::Castclass, ty),
            _ => {}
        }
    }
    il.with(opcode, member);
    copies.into_iter().for_each(|(index, copy)| _ = il.argument(index).load(copy).op(Opcode::StindRef));
    il.op(Opcode::Ret);
    Ok(Some(Implementation::Il(il.finish())))
}

fn referent(ty: Ty) -> Option<Ty> {
    if let TypeKind::ByRef(target) = ty.kind { Some(target) } else { None }
}

/// An accessor with its generic parameters left open.
struct Declaration {
    method: Method,
    kind: u32,
    /// As [`actual_types`] gives them.
    types: Vec<Ty>,
}

impl Declaration {
    fn of(accessor: Method, kind: u32) -> Result<Declaration> {
        let method = accessor.owner.assembly.method_def(accessor.row)?;
        Ok(Declaration { method, kind, types: actual_types(method)? })
    }

    fn is_static(&self) -> bool {
        matches!(self.kind, STATIC_METHOD | STATIC_FIELD)
    }

    /// Reads the signatures of `owner`'s members in terms of the accessor's generic parameters.
    fn scope(&self, owner: Ty) -> Scope<'_> {
        Scope { assembly: owner.assembly, ..self.method.scope() }
    }

    /// The instruction that reaches the member, and that member, for one instantiation and its types.
    fn target(&self, accessor: Method, name: &str, actual: &[Ty]) -> Result<(Opcode, Member)> {
        let (position, is_static) = (usize::from(self.kind != CONSTRUCTOR), self.is_static());
        let (&declared, &first) = self.types.get(position).zip(actual.get(position)).ok_or_else(misuse)?;
        let owner = referent(first).filter(|_| self.kind != CONSTRUCTOR).unwrap_or(first);
        let is_copy = matches!(self.kind, METHOD | FIELD) && first.is_value_type();
        if is_copy || declared.is_parameter() || owner.is_void() || !(owner.is_named() || owner.is_array()) {
            return Err(misuse());
        }
        match self.kind {
            CONSTRUCTOR => Ok((Opcode::Newobj, Member::Method(self.method_of(owner, ".ctor", accessor)?))),
            METHOD | STATIC_METHOD => {
                let opcode = if is_static || owner.is_value_type() { Opcode::Call } else { Opcode::Callvirt };
                Ok((opcode, Member::Method(self.method_of(owner, name, accessor)?)))
            }
            FIELD | STATIC_FIELD => {
                let ty = referent(self.types[0]).filter(|_| self.types.len() == 2).ok_or_else(misuse)?;
                let has_type =
                    |blob: &[u8]| self.scope(owner).read_type(&mut Blob::new(blob)).is_ok_and(|found| found == ty);
                let mut named = owner.fields().filter(|field| field.is_named(name) && field.is_static() == is_static);
                let field = named.find(|field| {
                    owner
                        .assembly
                        .image()
                        .field(field.row)
                        .is_ok_and(|row| row.signature.get(1..).is_some_and(has_type))
                });
                let missing =
                    || Error::raise("System.MissingFieldException", format!("Field not found: '{owner}.{name}'."));
                Ok((
                    if is_static { Opcode::Ldsflda } else { Opcode::Ldflda },
                    Member::Field(field.ok_or_else(missing)?),
                ))
            }
            _ => Err(misuse()),
        }
    }

    fn method_of(&self, owner: Ty, name: &str, accessor: Method) -> Result<Method> {
        let mut candidates = owner.method_rows_named(name).map(|row| owner.method(row)).collect::<Result<Vec<_>>>()?;
        // An overload whose types cannot be loaded is not the one.
        candidates
            .retain(|&method| method.is_static() == self.is_static() && self.fits(method, false).unwrap_or(false));
        if candidates.is_empty() {
            return Err(Error::raise("System.MissingMethodException", format!("Method not found: '{owner}.{name}'.")));
        }
        if candidates.len() > 1 {
            candidates.retain(|&method| self.fits(method, true).unwrap_or(false));
        }
        let [method] = candidates[..] else {
            return Err(Error::raise(
                "System.Reflection.AmbiguousMatchException",
                "Ambiguity in binding of UnsafeAccessorAttribute.",
            ));
        };
        self.check_constraints(owner.assembly.type_def(owner.row)?.arguments(), self.method.owner.arguments(), "type")?;
        self.check_constraints(method.arguments(), self.method.arguments(), "method")?;
        if method.arguments().is_empty() { Ok(method) } else { method.instantiate(accessor.arguments()) }
    }

    fn fits(&self, method: Method, with_modifiers: bool) -> Result<bool> {
        let (mine, theirs) = (parts_of(&self.method)?, parts_of(&method)?);
        // A constructor's result is not compared, nor is the parameter that names another member's owner.
        let is_constructor = self.kind == CONSTRUCTOR;
        let positions: Vec<_> = (0..mine.len()).filter(|&position| position != usize::from(!is_constructor)).collect();
        let theirs = &theirs[is_constructor.into()..];
        if positions.len() != theirs.len() || method.arguments().len() != self.method.arguments().len() {
            return Ok(false);
        }
        let (here, there) = (self.method.owner.assembly.scope(), method.owner.assembly.scope());
        let as_result = |part: &[u8]| [&[0, 0], part].concat(); // of a static method with no parameters
        for (position, part) in positions.into_iter().zip(theirs) {
            let (ty, own) = (self.types[position], mine[position]);
            let is_same = if with_modifiers && self.method.scope().read_type(&mut Blob::new(own))? == ty {
                here.same_signature(&as_result(own), there, &as_result(part))?
            } else {
                self.scope(method.owner).read_type(&mut Blob::new(part))? == ty
            };
            if !is_same {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Refuses generic parameters of the accessor's that could be given what the target's may not.
    fn check_constraints(&self, wanted: &[Ty], own: &[Ty], whose: &str) -> Result<()> {
        let mut are_met = wanted.is_empty() || wanted.len() == own.len();
        for (&parameter, argument) in wanted.iter().zip(own) {
            are_met = are_met && argument.satisfies(parameter, self.method.scope())?;
        }
        let message = || format!("Generic {whose} constraints do not match.");
        if are_met { Ok(()) } else { Err(Error::raise("System.InvalidProgramException", message())) }
    }
}

/// The bytes of the return type in a method's signature, then those of each parameter.
fn parts_of(method: &Method) -> Result<Vec<&[u8]>> {
    let mut blob = Blob::new(method.signature_blob());
    let count = blob.method_header()?.param_count;
    let part = |_| {
        let start = blob.rest();
        blob.skip_type()?;
        Ok(&start[..start.len() - blob.rest().len()])
    };
    (0..=count).map(part).collect()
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
            let (named, position) = (named_type(accessor, name)?, usize::from(image.param(row)?.sequence));
            let declared = types.get_mut(position).ok_or_else(misuse)?;
            // It would let the caller store any object there.
            if position == 0 && referent(*declared).is_some() {
                return Err(Error::raise(
                    "System.NotSupportedException",
                    "Invalid usage of UnsafeAccessorTypeAttribute.",
                ));
            }
            if !stands_for(*declared, named) {
                return Err(misuse());
            }
            *declared = named;
        }
    }
    Ok(types)
}

/// An `object` stands for any class and a `void*` for any pointer, also by reference.
fn stands_for(declared: Ty, named: Ty) -> bool {
    match (&declared.kind, &named.kind) {
        (&TypeKind::ByRef(declared), &TypeKind::ByRef(named)) => stands_for(declared, named),
        (&TypeKind::Pointer(target), TypeKind::Pointer(_)) => target.is_void(),
        _ => declared == declared.runtime().core().object && (named.is_reference() || named.is_parameter()),
    }
}

/// Has CoreLib parse the name, which a background thread cannot.
fn named_type(accessor: Method, name: &str) -> Result<Ty> {
    let (runtime, assembly) = (accessor.runtime(), accessor.owner.assembly);
    let resolver = runtime.corelib_type("System.Reflection", "TypeNameResolver")?;
    let parse = resolver.find_method_where("GetTypeHelper", 5, |types| types[0].is_type_desc())?;
    let text: Vec<u16> = name.encode_utf16().chain([0]).collect();
    // SAFETY: the first parameter is text with a NUL.
    let text = unsafe { Passed::pointer(text.as_ptr()) };
    let words = [text, assembly_object(assembly)?.into(), false.into(), false.into(), accessor.address().into()];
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
