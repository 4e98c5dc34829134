//! What reflection asks about a type, and the types that it builds from others.

use super::guids::guid_of;
use super::names::{NameFormat, type_name};
use super::objects::*;
use crate::arguments::{ObjectSlot, Out, QCall};
use ilrun_gc::{Address, Handle, HandleKind};
use ilrun_metadata::flags::fields::LITERAL;
use ilrun_metadata::flags::types::{NESTED_PUBLIC, PUBLIC, VISIBILITY_MASK};
use ilrun_metadata::{Element, Table, Token};
use ilrun_vm::{Assembly, Error, Field, Method, Result, Rooted, Scope, Ty, TypeKind, offsets};
use std::sync::atomic::AtomicU64;

natives! {
    "System.RuntimeTypeHandle" {
        fn GetAssemblyIfExists(ty: TypeObject) -> Result<Rooted> { assembly_object(ty.0.assembly) }
        fn GetModuleIfExists(ty: TypeObject) -> Result<Rooted> { module_object(ty.0.assembly) }
        fn GetAttributes(ty: TypeObject) -> u32 { ty.0.attributes }
        fn GetElementTypeHandle(ty: Ty) -> Option<Ty> { ty.element_type() }
        fn CompareCanonicalHandles(left: TypeObject, right: TypeObject) -> bool { left.0 == right.0 }
        fn GetArrayRank(ty: TypeObject) -> u32 { ty.0.rank().max(1) }
        fn GetToken(ty: TypeObject) -> u32 { ty.0.token().0 }
        fn GetUtf8NameInternal(ty: Ty) -> *const u8 { metadata_name(ty.name()) }
        fn IsGenericVariable(ty: TypeObject) -> bool { ty.0.is_parameter() }
        fn ContainsGenericVariables(ty: TypeObject) -> bool { ty.0.is_open() }

        fn GetGenericVariableIndex(ty: TypeObject) -> Result<u32> { parameter_position(ty.0).map(|(_, index)| index) }

        fn IsUnmanagedFunctionPointer(ty: TypeObject) -> bool {
            matches!(&ty.0.kind, TypeKind::FunctionPointer(function) if function.unmanaged)
        }
    }

    "System.Runtime.CompilerServices.MethodTable" {
        fn GetPrimitiveCorElementType(ty: Ty) -> u32 { element_kind(ty.underlying()) as u32 }
        fn InstantiationArg0(ty: Ty) -> Option<Ty> { ty.arguments().first().copied() }

        fn GetNumInstanceFieldBytes(ty: Ty) -> u32 {
            if ty.is_value_type() { ty.size() } else { ty.data_size().next_multiple_of(offsets::DATA) }
        }

        fn GetMethodTableMatchingParentClass(ty: Ty, parent: Ty) -> Option<Ty> {
            ty.ancestry().find(|ancestor| ancestor.definition() == parent.definition())
        }
    }

    qcall {
        fn TypeHandle_GetCorElementType(ty: Ty) -> u32 { element_kind(ty) as u32 }
        fn TypeHandle_CanCastTo_NoCacheLookup(from: Ty, to: Ty) -> Result<bool> { from.casts_to(to) }
        fn RuntimeTypeHandle_IsVisible(ty: QCall<Ty>) -> Result<bool> { is_visible(ty.0) }
        fn RuntimeTypeHandle_GetDeclaringTypeHandle(ty: Ty) -> Result<Option<Ty>> { ty.enclosing() }
        fn RuntimeTypeHandle_IsCollectible(ty: QCall<Ty>) -> bool { ty.0.is_collectible() }

        fn RuntimeTypeHandle_RegisterCollectibleTypeDependency(ty: QCall<Option<Ty>>, by: QCall<Option<Assembly>>) {
            ty.0.zip(by.0).inspect(|(ty, by)| by.lifetime.need(ty.lifetime));
        }

        fn RuntimeTypeHandle_GetRuntimeTypeFromHandleSlow(ty: Ty, result: ObjectSlot) -> Result<()> {
            give(result, Ok(ty))
        }

        fn RuntimeTypeHandle_GetGenericTypeDefinition(ty: QCall<Ty>, result: ObjectSlot) -> Result<()> {
            give(result, ty.0.loaded_definition())
        }

        fn RuntimeTypeHandle_MakeSZArray(ty: QCall<Ty>, result: ObjectSlot) -> Result<()> {
            give(result, ty.0.vector())
        }

        fn RuntimeTypeHandle_MakeArray(ty: QCall<Ty>, rank: u32, result: ObjectSlot) -> Result<()> {
            give(result, ty.0.array(rank))
        }

        fn RuntimeTypeHandle_MakeByRef(ty: QCall<Ty>, result: ObjectSlot) -> Result<()> {
            give(result, not_byref(ty.0, "ByRef of a ByRef")?.byref())
        }

        fn RuntimeTypeHandle_MakePointer(ty: QCall<Ty>, result: ObjectSlot) -> Result<()> {
            give(result, not_byref(ty.0, "pointer to a ByRef")?.pointer())
        }

        fn RuntimeTypeHandle_Instantiate(
            ty: QCall<Ty>, handles: Out<usize>, count: i32, result: ObjectSlot,
        ) -> Result<()> {
            let (definition, arguments) = (ty.0.loaded_definition()?, types_at(handles, count));
            definition.check_arguments(&arguments)?;
            give(result, definition.instantiate(&arguments))
        }

        fn RuntimeTypeHandle_SatisfiesConstraints(
            parameter: QCall<Ty>, owner: QCall<Option<Ty>>, method: Option<Method>, argument: QCall<Ty>,
        ) -> Result<bool> {
            let type_arguments = owner.0.as_ref().map(|owner| owner.arguments()).unwrap_or_default();
            let method_arguments = method.as_ref().map(|method| method.arguments()).unwrap_or_default();
            argument
                .0
                .satisfies(parameter.0, Scope { assembly: parameter.0.assembly, type_arguments, method_arguments })
        }

        fn RuntimeTypeHandle_GetInstantiation(thread, ty: QCall<Ty>, result: ObjectSlot, exact: bool) -> Result<()> {
            return_arguments(thread, ty.0.arguments(), exact, result)
        }

        fn RuntimeTypeHandle_GetConstraints(thread, ty: QCall<Ty>, result: ObjectSlot) -> Result<()> {
            return_arguments(thread, &ty.0.constraints()?, false, result)
        }

        fn RuntimeTypeHandle_GetInterfaces(thread, ty: Ty, result: ObjectSlot) -> Result<()> {
            return_arguments(thread, ty.interfaces()?, false, result)
        }

        fn RuntimeTypeHandle_GetArgumentTypesFromFunctionPointer(
            thread, ty: QCall<Ty>, result: ObjectSlot,
        ) -> Result<()> {
            let TypeKind::FunctionPointer(function) = &ty.0.kind else { return Err(invalid_handle()) };
            return_arguments(thread, &function.types, false, result)
        }

        fn RuntimeTypeHandle_GetDeclaringTypeHandleForGenericVariable(ty: Ty) -> Result<Ty> {
            match declaring_method(ty)? {
                Some(method) => Ok(method.owner),
                None => ty.assembly.type_def(parameter_position(ty)?.0.row()),
            }
        }

        fn RuntimeTypeHandle_GetDeclaringMethodForGenericParameter(
            thread, ty: QCall<Ty>, result: ObjectSlot,
        ) -> Result<()> {
            result.set(declaring_method(ty.0)?.map(|method| thread.method_handle(method)).transpose()?);
            Ok(())
        }

        /// Lists instance fields, then static ones. CoreLib finds constants in metadata.
        fn RuntimeTypeHandle_GetFields(ty: Ty, buffer: Out<Field>, count: Out<i32>) -> bool {
            let mut fields: Vec<Field> = ty.fields().filter(|field| field.flags & LITERAL == 0).collect();
            fields.sort_by_key(|field| field.is_static());
            let fits = fields.len() <= count.get() as usize;
            count.set(fields.len() as i32);
            if fits {
                // SAFETY: CoreLib passed the address of that many.
                unsafe { buffer.slice_mut(fields.len()) }.copy_from_slice(&fields);
            }
            fits
        }

        fn RuntimeTypeHandle_ConstructName(thread, ty: QCall<Ty>, format: u32, result: ObjectSlot) -> Result<()> {
            result.set_text(thread, &type_name(ty.0, NameFormat::from_flags(format)))
        }

        fn QCall_GetGCHandleForTypeHandle(thread, ty: QCall<Ty>, kind: u32) -> usize {
            let kinds = [HandleKind::Weak, HandleKind::WeakTrackResurrection];
            let handle = thread.runtime().heap.new_handle(kinds.get(kind as usize).copied().unwrap_or(HandleKind::Runtime), None);
            // SAFETY: CoreLib frees it only through the next native.
            unsafe { ty.0.lifetime.adopt(handle) };
            handle.address().as_usize()
        }

        fn QCall_FreeGCHandleForTypeHandle(thread, ty: QCall<Ty>, handle: usize) -> usize {
            if let Some(handle) = Handle::from_address(Address::new(handle)) {
                ty.0.lifetime.disown(handle);
                // SAFETY: CoreLib frees a handle that it has just been given, and not shared.
                unsafe { thread.runtime().heap.free_handle(handle) };
            }
            0
        }

        fn RuntimeTypeHandle_AllocateTypeAssociatedMemory(ty: QCall<Ty>, size: u32) -> usize {
            let words: Box<[AtomicU64]> = (0..size.div_ceil(8)).map(|_| AtomicU64::new(0)).collect();
            ty.0.keep(words).as_ptr() as usize
        }

        fn ReflectionInvocation_RunClassConstructor(thread, ty: QCall<Ty>) -> Result<()> {
            if ty.0.is_open() { Ok(()) } else { thread.initialize(ty.0) }
        }

        /// Negative for a type that has no size.
        fn ReflectionInvocation_SizeOf(ty: QCall<Ty>) -> i32 {
            if ty.0.is_void() || ty.0.is_open() { -1 } else { ty.0.size() as i32 }
        }

        fn ReflectionInvocation_GetGuid(ty: Ty, result: Out<[u8; 16]>) -> Result<()> {
            guid_of(ty).map(|guid| result.set(guid))
        }
    }
}

fn give(result: ObjectSlot, ty: Result<Ty>) -> Result<()> {
    result.set(ty?.object()?);
    Ok(())
}

fn invalid_handle() -> Error {
    Error::raise("System.ArgumentException", "The handle is invalid.")
}

fn not_byref(ty: Ty, wanted: &str) -> Result<Ty> {
    if let TypeKind::ByRef(_) = ty.kind {
        return Err(Error::type_load(format!(
            "Could not create a {wanted}. Type: '{ty}'. Assembly: '{}'.",
            ty.assembly
        )));
    }
    Ok(ty)
}

/// CoreLib's `CorElementType`, in which strings and objects are classes like any other.
fn element_kind(ty: Ty) -> Element {
    match ty.kind {
        TypeKind::Vector(_) => Element::SzArray,
        TypeKind::Array(..) => Element::Array,
        TypeKind::Pointer(_) => Element::Ptr,
        TypeKind::ByRef(_) => Element::ByRef,
        TypeKind::FunctionPointer(_) => Element::FnPtr,
        TypeKind::Parameter { owner, .. } if owner.table() == Some(Table::MethodDef) => Element::MVar,
        TypeKind::Parameter { .. } => Element::Var,
        _ if ty.is_value_type() => ty.element.unwrap_or(Element::ValueType),
        _ => Element::Class,
    }
}

/// A generic parameter's owner, and its index there.
fn parameter_position(ty: Ty) -> Result<(Token, u32)> {
    if let TypeKind::Parameter { owner, index } = ty.kind { Ok((owner, index)) } else { Err(invalid_handle()) }
}

fn declaring_method(parameter: Ty) -> Result<Option<Method>> {
    let (owner, _) = parameter_position(parameter)?;
    (owner.table() == Some(Table::MethodDef)).then(|| parameter.assembly.method_def(owner.row())).transpose()
}

/// The types that a type is built from.
fn parts(ty: &Ty) -> impl Iterator<Item = Ty> {
    let listed = if let TypeKind::FunctionPointer(function) = &ty.kind { &function.types } else { ty.arguments() };
    listed.iter().copied().chain(ty.element_type())
}

/// Whether code in any assembly may name the type.
pub fn is_visible(ty: Ty) -> Result<bool> {
    for part in parts(&ty).chain(ty.enclosing()?) {
        if !is_visible(part)? {
            return Ok(false);
        }
    }
    Ok(matches!(ty.attributes & VISIBILITY_MASK, PUBLIC | NESTED_PUBLIC))
}
