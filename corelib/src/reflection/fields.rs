//! What reflection asks about fields, and reads and writes of their values.

use super::metadata_import::shown_token;
use super::objects::*;
use crate::arguments::{ObjectSlot, Out, QCall};
use ilrun_metadata::flags::fields::HAS_FIELD_RVA;
use ilrun_vm::{Error, Fault, Field, Object, Passed, Repr, Result, StaticPlace, Thread, Ty, TypeKind, memory, offsets};

natives! {
    "System.RuntimeFieldHandle" {
        fn GetUtf8NameInternal(field: Field) -> *const u8 { metadata_name(field.name()) }
        fn GetAttributes(field: Field) -> u16 { field.flags }
        fn GetApproxDeclaringMethodTable(field: Field) -> Ty { field.owner }
        fn GetToken(field: Field) -> u32 { shown_token(field.owner.assembly, field.token()).0 }
        fn GetStaticFieldForGenericType(field: Field, owner: Ty) -> Result<Field> { owner.field(field.row) }
        fn GetInstanceFieldOffset(info: Object) -> Result<u32> { field_of(info).map(data_offset) }

        /// No instantiations share their fields.
        fn AcquiresContextFromThis(_field: Field) -> bool { false }

        /// Nothing is ever unloaded, so there is nothing to keep alive.
        fn GetLoaderAllocatorInternal(field: Field) -> Option<ilrun_vm::Rooted> { field.owner.lifetime.keeper() }

        /// CoreLib's own access takes a static struct to be boxed, and knows of no thread statics.
        fn IsFastPathSupported(info: Object) -> Result<bool> {
            let field = field_of(info)?;
            Ok(!field.is_static()
                || matches!((field.static_place()?, field.repr()?), (StaticPlace::Address(_), Repr::Scalar(_))))
        }

        fn GetStaticFieldAddress(thread, info: Object) -> Result<*mut u8> { address(thread, field_of(info)?, None) }
    }

    qcall {
        fn RuntimeFieldHandle_GetRVAFieldInfo(field: Field, data: Out<*const u8>, size: Out<u32>) -> Result<bool> {
            let is_mapped = field.flags & HAS_FIELD_RVA != 0;
            if is_mapped {
                let bytes = field.initial_data()?;
                data.set(bytes.as_ptr());
                size.set(bytes.len() as u32);
            }
            Ok(is_mapped)
        }

        fn RuntimeFieldHandle_GetFieldDataReference(
            thread, field: Field, target: ObjectSlot, result: Out<*mut u8>,
        ) -> Result<()> {
            address(thread, field, data_of(target)).map(|address| result.set(address))
        }

        fn RuntimeFieldHandle_GetValue(
            thread, field: Field, target: ObjectSlot, _ty: QCall<Ty>, _owner: QCall<Option<Ty>>,
            is_initialized: Out<u32>, result: ObjectSlot,
        ) -> Result<()> {
            initialize_owner(thread, field, is_initialized)?;
            get(thread, field, data_of(target)).map(|value| result.set(value))
        }

        fn RuntimeFieldHandle_SetValue(
            thread, field: Field, target: ObjectSlot, value: ObjectSlot, _ty: QCall<Ty>, _owner: QCall<Option<Ty>>,
            is_initialized: Out<u32>,
        ) -> Result<()> {
            initialize_owner(thread, field, is_initialized)?;
            set(thread, field, data_of(target), value.get())
        }

        fn RuntimeFieldHandle_GetValueDirect(
            thread, field: Field, target: Out<TypedReference>, _ty: QCall<Ty>, _owner: QCall<Option<Ty>>,
            result: ObjectSlot,
        ) -> Result<()> {
            get(thread, field, target.get().data_for(thread, field)?).map(|value| result.set(value))
        }

        fn RuntimeFieldHandle_SetValueDirect(
            thread, field: Field, target: Out<TypedReference>, value: ObjectSlot, _ty: QCall<Ty>,
            _owner: QCall<Option<Ty>>,
        ) -> Result<()> {
            set(thread, field, target.get().data_for(thread, field)?, value.get())
        }
    }
}

#[repr(C)]
#[derive(Clone, Copy)]
struct TypedReference {
    value: *mut u8,
    handle: usize,
}

impl TypedReference {
    /// The fields of what it refers to, which must have `field` among them unless that is static.
    fn data_for(self, thread: &Thread, field: Field) -> Result<Option<*mut u8>> {
        if field.is_static() {
            return thread.initialize(field.owner).map(|()| None);
        }
        // SAFETY: a typed reference holds a type's handle.
        let ty = unsafe { Ty::from_handle(self.handle) }.ok_or(Fault::NullReference)?;
        if !ty.casts_to(field.owner)? {
            return Err(Error::raise("System.ArgumentException", "Object type cannot be converted to target type."));
        }
        if !ty.is_reference() {
            return Ok(Some(self.value));
        }
        // SAFETY: it points at a value of its type, which is a reference.
        Ok(unsafe { self.value.cast::<Option<Object>>().read() }.map(|object| object.at(offsets::DATA)))
    }
}

/// From the first field, in a class as in a struct.
fn data_offset(field: Field) -> u32 {
    field.offset - if field.owner.is_value_type() { 0 } else { offsets::DATA }
}

fn data_of(target: ObjectSlot) -> Option<*mut u8> {
    target.get().map(|object| object.at(offsets::DATA))
}

/// Where a field is. For an instance field, `data` is where its owner's fields start.
fn address(thread: &Thread, field: Field, data: Option<*mut u8>) -> Result<*mut u8> {
    if !field.is_static() {
        return Ok(data.ok_or(Fault::NullReference)?.wrapping_add(data_offset(field) as usize));
    }
    match field.static_place()? {
        StaticPlace::Address(address) => Ok(address as *mut u8),
        StaticPlace::PerThread(offset) => Ok(thread.statics_of(field.owner)?.at(offset)),
        StaticPlace::None => Err(Error::raise("System.FieldAccessException", format!("'{field}' is a constant."))),
    }
}

/// Runs the static constructor, whose failure reflection reports as that of a call.
fn initialize_owner(thread: &Thread, field: Field, is_initialized: Out<u32>) -> Result<()> {
    if let Err(cause) = thread.catching(|| thread.initialize(field.owner))? {
        let runtime = thread.runtime();
        let class = runtime.corelib_type("System.Reflection", "TargetInvocationException")?;
        let wrapper = thread.new_object(class)?;
        thread.call(class.find_overload(".ctor", &[runtime.core().exception])?, &[wrapper.into(), cause.into()])?;
        return Err(thread.throw(wrapper));
    }
    is_initialized.set((!field.owner.needs_initialization()).into());
    Ok(())
}

/// The type whose boxes carry the field's values.
fn boxed_as(field: Field) -> Result<Ty> {
    let ty = field.ty()?;
    if ty.is_byref_like() || matches!(ty.kind, TypeKind::ByRef(_)) {
        return Err(Error::plain("System.NotSupportedException"));
    }
    Ok(if ty.is_type_desc() { ty.runtime().core().isize } else { ty })
}

fn get(thread: &Thread, field: Field, data: Option<*mut u8>) -> Result<Option<Object>> {
    let (ty, from) = (field.ty()?, address(thread, field, data)?);
    if let TypeKind::Pointer(_) = ty.kind {
        // SAFETY: the field holds a pointer.
        let pointer = unsafe { from.cast::<usize>().read_unaligned() };
        // SAFETY: the pointer is only boxed.
        let passed = [unsafe { Passed::unchecked(pointer) }, ty.object()?.into()];
        return call_static(thread, ("System.Reflection", "Pointer"), "Box", &passed);
    }
    // SAFETY: the field holds such a value, and the caller's frame keeps its owner alive.
    unsafe { thread.box_value(boxed_as(field)?, from) }
}

fn set(thread: &Thread, field: Field, data: Option<*mut u8>, value: Option<Object>) -> Result<()> {
    let is_frozen = field.is_readonly() && !field.owner.needs_initialization();
    if field.is_static() && (is_frozen || field.flags & HAS_FIELD_RVA != 0) {
        let (name, owner) = (field.name(), field.owner);
        let message = format!("Cannot set initonly static field '{name}' after type '{owner}' is initialized.");
        return Err(Error::raise("System.FieldAccessException", message));
    }
    let (ty, to) = (boxed_as(field)?, address(thread, field, data)?);
    // SAFETY: the field holds a value of this type. Any box that is copied whole is of the type's size.
    unsafe {
        match value {
            None => memory::fill(to, 0, ty.size() as usize),
            Some(boxed) if field.ty()?.is_type_desc() && boxed.ty().size() == ty.size() => {
                memory::copy(to, boxed.at(offsets::DATA), ty.size() as usize)
            }
            Some(object) if ty.is_interface() && thread.is_instance(object, ty, true)? => {
                thread.unbox_value(ty.runtime().core().object, value, to)?
            }
            Some(_) => thread.unbox_value(ty, value, to)?,
        }
    }
    Ok(())
}
