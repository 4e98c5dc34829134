//! What reflection asks about methods: which a type has, which override which, and their bodies.
//!
//! CoreLib tells overrides by their slot, so a method reports the slot of the one that it overrides.

use super::metadata_import::shown_token;
use super::names::{NameFormat, argument_list};
use super::objects::*;
use crate::arguments::{ObjectSlot, Out, QCall};
use crate::fields;
use ilrun_metadata::flags::methods::{PUBLIC, RT_SPECIAL_NAME};
use ilrun_metadata::{Clause, ClauseKind};
use ilrun_vm::{Error, Method, Object, Result, Thread, Ty, stubs};

/// Beyond every type's virtual slots.
const NO_SLOT: u32 = i32::MAX as u32;

natives! {
    "System.RuntimeTypeHandle" {
        fn GetNumVirtuals(ty: TypeObject) -> u32 { ty.0.slot_count() }
        fn GetFirstIntroducedMethod(ty: TypeObject) -> Result<Option<Method>> { introduced_after(ty.0, None) }

        fn GetNextIntroducedMethod(method: Out<Option<Method>>) -> Result<()> {
            method.set(method.get().map(|last| introduced_after(last.owner, Some(last))).transpose()?.flatten());
            Ok(())
        }
    }

    "System.RuntimeMethodHandle" {
        fn GetImplAttributes(info: Object) -> Result<u16> { Ok(method_of(info)?.impl_flags) }
        fn GetMethodTable(method: Method) -> Ty { method.owner }
        fn GetMethodDef(method: Method) -> u32 { shown_token(method.owner.assembly, method.token()).0 }
        fn GetUtf8NameInternal(method: Method) -> *const u8 { method_name(method) }
        fn HasMethodInstantiation(method: Method) -> bool { !method.arguments().is_empty() }
        fn GetGenericParameterCount(method: Method) -> u32 { method.arguments().len() as u32 }
        fn IsConstructor(method: Method) -> bool { matches!(method.name(), ".ctor" | ".cctor") }
        fn GetStubIfNeededInternal(method: Method, owner: TypeObject) -> Result<Method> { in_type(method, owner.0) }
        fn GetMethodFromCanonical(method: Method, owner: TypeObject) -> Result<Method> { in_type(method, owner.0) }

        /// Nothing is ever unloaded, so there is nothing to keep alive.
        fn GetLoaderAllocatorInternal(method: Method) -> Option<ilrun_vm::Rooted> { method.lifetime.keeper() }

        fn GetAttributes(method: Method) -> u16 {
            if is_array_constructor(method) { PUBLIC | RT_SPECIAL_NAME } else { method.flags }
        }

        fn GetSlot(method: Method) -> Result<u32> {
            if method.is_virtual() { method.base_definition().map(Method::slot) } else { Ok(NO_SLOT) }
        }

        fn IsGenericMethodDefinition(method: Method) -> bool {
            !method.arguments().is_empty() && method.generic_definition() == method
        }

        fn IsTypicalMethodDefinition(info: Object) -> Result<bool> {
            let method = method_of(info)?;
            Ok(typical(method)? == method)
        }
    }

    qcall {
        fn RuntimeMethodHandle_GetIsCollectible(method: Method) -> bool { method.lifetime.is_collectible() }

        fn RuntimeMethodHandle_GetFunctionPointer(thread, method: Method) -> Result<usize> {
            if method.has_attribute("System.Runtime.InteropServices", "UnmanagedCallersOnlyAttribute") {
                return thread.runtime().library.native_entry(thread, method);
            }
            thread.initialize_modules(method.owner)?;
            prepare(method).map(|()| method.address())
        }

        fn ReflectionInvocation_CompileMethod(method: Method) -> Result<()> { prepare(method) }

        /// The generic arguments are those of the owner, and then the method's own.
        fn ReflectionInvocation_PrepareMethod(method: Method, handles: Out<usize>, count: i32) -> Result<()> {
            let refuse = |message| Err(Error::raise("System.ArgumentException", message));
            if method.is_abstract() {
                return refuse("Abstract methods cannot be prepared.");
            }
            let (arguments, of_owner) = (types_at(handles, count), method.owner.arguments().len());
            let exact = match arguments.split_at_checked(of_owner) {
                _ if arguments.is_empty() => Some(method),
                Some((of_owner, own)) if own.len() == method.arguments().len() => {
                    Some(method.owner.instantiate(of_owner)?.method(method.row)?.instantiate(own)?)
                }
                _ => None,
            };
            match exact.filter(|exact| exact.require_instantiated().is_ok()) {
                Some(exact) => prepare(exact),
                None => refuse("The given generic instantiation was invalid."),
            }
        }

        fn ReflectionInvocation_PrepareDelegate(_delegate: ObjectSlot) {}

        fn RuntimeMethodHandle_ConstructInstantiation(
            thread, method: Method, format: u32, result: ObjectSlot,
        ) -> Result<()> {
            result.set_text(thread, &argument_list(method.arguments(), NameFormat::from_flags(format)))
        }

        fn RuntimeMethodHandle_GetMethodInstantiation(
            thread, method: Method, result: ObjectSlot, exact: bool,
        ) -> Result<()> {
            return_arguments(thread, method.arguments(), exact, result)
        }

        fn RuntimeMethodHandle_GetTypicalMethodDefinition(thread, method: Method, result: ObjectSlot) -> Result<()> {
            thread.method_handle(typical(method)?).map(|info| result.set(info))
        }

        fn RuntimeMethodHandle_StripMethodInstantiation(thread, method: Method, result: ObjectSlot) -> Result<()> {
            thread.method_handle(method.generic_definition()).map(|info| result.set(info))
        }

        fn RuntimeMethodHandle_GetStubIfNeededSlow(
            method: Method, owner: QCall<Ty>, arguments: ObjectSlot,
        ) -> Result<Method> {
            let method = in_type(method, owner.0)?;
            let Some(array) = arguments.get() else { return Ok(method) };
            let objects = (0..array.length()).filter_map(|index| array.element(index).transpose());
            let arguments = objects.map(|ty| type_of(ty?)).collect::<Result<Vec<Ty>>>()?;
            method.check_arguments(&arguments)?;
            method.instantiate(&arguments)
        }

        fn RuntimeTypeHandle_GetNumVirtualsAndStaticVirtuals(ty: QCall<Ty>) -> u32 {
            ty.0.slot_count() - hidden_slots(ty.0)
        }

        fn RuntimeTypeHandle_GetMethodAt(ty: Ty, slot: u32) -> Result<Option<Method>> {
            ty.method_of_slot(hidden_slots(ty) + slot)?.map(|declared| ty.override_of(declared)).transpose()
        }

        fn RuntimeTypeHandle_VerifyInterfaceIsImplemented(ty: QCall<Ty>, interface: QCall<Ty>) -> Result<()> {
            let refusal = match () {
                () if ty.0.is_interface() => "'this' type cannot be an interface itself.",
                () if !interface.0.is_interface() => "Type passed must be an interface.",
                () if !ty.0.casts_to(interface.0)? => "Interface not found.",
                () => return Ok(()),
            };
            Err(Error::raise("System.ArgumentException", refusal))
        }

        fn RuntimeTypeHandle_GetInterfaceMethodImplementation(
            ty: QCall<Ty>, _interface: QCall<Ty>, method: Method,
        ) -> Result<Option<Method>> {
            ty.0.interface_target(method)
        }

        fn RuntimeMethodHandle_GetMethodBody(
            thread, method: Method, _owner: QCall<Option<Ty>>, result: ObjectSlot,
        ) -> Result<()> {
            body_object(thread, method).map(|body| result.set(body))
        }
    }
}

/// An interface has the slots of `object`, which reflection must not see.
fn hidden_slots(ty: Ty) -> u32 {
    ty.parent().filter(|_| ty.is_interface()).map_or(0, Ty::slot_count)
}

/// To the runtime this is a static method that returns the array.
pub fn is_array_constructor(method: Method) -> bool {
    method.owner.is_array() && method.is_constructor()
}

/// The method that a type declares after `last`, or its first.
fn introduced_after(owner: Ty, last: Option<Method>) -> Result<Option<Method>> {
    if owner.is_array() {
        let methods = array_methods(owner)?;
        return Ok(methods
            .get(methods.iter().position(|&method| Some(method) == last).map_or(0, |at| at + 1))
            .copied());
    }
    let rows = owner.method_rows();
    let row = last.map_or(rows.start, |last| last.row + 1);
    rows.contains(&row).then(|| owner.method(row)).transpose()
}

fn array_methods(array: Ty) -> Result<Vec<Method>> {
    let rank = array.rank().max(1);
    let mut wanted = vec![("Get", rank), ("Set", rank + 1), ("Address", rank), (".ctor", rank)];
    if array.rank() == 0 {
        // A jagged array has a constructor for each depth.
        let inner = std::iter::successors(array.element_type(), |ty| ty.element_type());
        wanted.extend(
            (2..).zip(inner.take_while(|ty| ty.is_array() && ty.rank() == 0)).map(|(count, _)| (".ctor", count)),
        );
    } else {
        wanted.push((".ctor", 2 * rank));
    }
    wanted.into_iter().filter_map(|(name, count)| stubs::array_member(array, name, count).transpose()).collect()
}

/// The same method in the instantiation of its owner that `ty` is or derives from.
fn in_type(method: Method, ty: Ty) -> Result<Method> {
    match ty.ancestry().find(|ancestor| ancestor.definition() == method.owner.definition()) {
        Some(owner) if owner != method.owner && method.row != 0 => {
            let moved = owner.method(method.row)?;
            if method.generic_definition() == method { Ok(moved) } else { moved.instantiate(method.arguments()) }
        }
        _ => Ok(method),
    }
}

/// The method as metadata has it, with no generic arguments of its own or of its owner.
fn typical(method: Method) -> Result<Method> {
    in_type(method.generic_definition(), method.owner.loaded_definition()?)
}

/// Finds the method's body, so that what is wrong with it shows now.
fn prepare(method: Method) -> Result<()> {
    if method.is_abstract() { Ok(()) } else { method.implementation().map(drop) }
}

/// A `RuntimeMethodBody`, if the method has IL in metadata.
fn body_object(thread: &Thread, method: Method) -> Result<Option<Object>> {
    let (runtime, image) = (thread.runtime(), method.owner.assembly.image());
    let rva = if method.row == 0 { 0 } else { image.method_def(method.row)?.rva };
    if rva == 0 {
        return Ok(None);
    }
    let class = |name| runtime.corelib_type("System.Reflection", name);
    let (body, object) = (image.method_body(rva)?, thread.new_object(class("RuntimeMethodBody")?)?);
    object.set("_IL", Some(thread.new_vector_of(runtime.core().u8, body.code)?))?;
    fields::set(object, "_localSignatureMetadataToken", body.locals.0)?;
    fields::set(object, "_maxStackSize", u32::from(body.max_stack))?;
    fields::set(object, "_initLocals", body.init_locals)?;

    let locals = if body.locals.is_nil() {
        Vec::new()
    } else {
        method.scope().locals(image.stand_alone_sig(body.locals.row())?.signature)?
    };
    let locals = array_of(thread, class("LocalVariableInfo")?, locals.iter().enumerate(), |(index, local)| {
        let info = thread.new_object(class("RuntimeLocalVariableInfo")?)?;
        info.set("_type", Some(local.ty.object()?))?;
        fields::set(info, "_localIndex", index as u32)?;
        fields::set(info, "_isPinned", local.pinned).map(|()| info)
    })?;
    object.set("_localVariables", Some(locals))?;

    let clauses = array_of(thread, class("ExceptionHandlingClause")?, &body.clauses, |clause| {
        let info = thread.new_object(class("RuntimeExceptionHandlingClause")?)?;
        info.set("_methodBody", Some(object))?;
        clause_fields(clause).try_for_each(|(field, value)| fields::set(info, field, value)).map(|()| info)
    })?;
    object.set("_exceptionHandlingClauses", Some(clauses))?;
    Ok(Some(object))
}

fn clause_fields(clause: &Clause) -> impl Iterator<Item = (&'static str, u32)> {
    let last = if let ClauseKind::Filter(_) = clause.kind { "_filterOffset" } else { "_catchMetadataToken" };
    ["_flags", "_tryOffset", "_tryLength", "_handlerOffset", "_handlerLength", last].into_iter().zip(clause.words())
}
