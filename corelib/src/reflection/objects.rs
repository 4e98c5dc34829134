//! Converts between the runtime's types, methods and fields and the managed objects that stand for them.
//!
//! The program compares these objects by reference, so a type or an assembly has just one, which is made when it is
//! first needed. The way back is a field of the object that holds the runtime's pointer.

use crate::arguments::{Argument, ObjectSlot, Out};
use ilrun_vm::{Assembly, Error, Fault, Field, Method, Object, Passed, Ptr, Reference, Result, Rooted, Thread, Ty};
use std::ffi::CString;

/// An argument that is a `RuntimeType`.
#[derive(Clone, Copy)]
pub struct TypeObject(pub Ty);

impl Argument for TypeObject {
    type Raw = usize;
    const IS_PLAIN: bool = false;

    unsafe fn from_raw(raw: usize) -> Result<Self> {
        // SAFETY: the caller's promise.
        type_of(unsafe { Object::from_raw(raw) }?).map(TypeObject)
    }
}

/// The type that a `RuntimeType` stands for.
pub fn type_of(object: Object) -> Result<Ty> {
    let core = object.runtime().core();
    if object.ty() != core.runtime_type {
        return Err(Error::invalid_cast(object.ty(), core.runtime_type));
    }
    // SAFETY: this field of a `RuntimeType` holds its handle.
    unsafe { Ty::from_handle(object.read(core.fields().type_handle)) }.ok_or_else(|| Fault::NullReference.into())
}

/// The types in an array of handles.
pub fn types_at(handles: Out<usize>, count: i32) -> Vec<Ty> {
    // SAFETY: natives call this with what CoreLib passed as type handles, and their number.
    unsafe { handles.slice(count as usize).iter().filter_map(|&handle| Ty::from_handle(handle)).collect() }
}

/// # Safety
/// The field holds the address of a `T`.
unsafe fn handle_in<T>(object: Object, field: &str) -> Result<Ptr<T>> {
    let offset = object.ty().find_field(field)?.offset;
    // SAFETY: the caller's promise.
    let handle = unsafe { Ptr::from_address(object.read(offset)) };
    handle.ok_or_else(|| Error::raise("System.ArgumentException", "The handle is invalid."))
}

/// The method of an `IRuntimeMethodInfo` or a `Signature`.
pub fn method_of(info: Object) -> Result<Method> {
    let field = match info.ty().name() {
        "Signature" => "_pMethod",
        "RuntimeMethodInfoStub" => "m_value",
        _ => "m_handle",
    };
    // SAFETY: each class that CoreLib passes as such keeps its handle there.
    unsafe { handle_in(info, field) }
}

/// The field of an `IRuntimeFieldInfo`.
pub fn field_of(info: Object) -> Result<Field> {
    // SAFETY: both classes that implement the interface keep their handle here.
    unsafe { handle_in(info, "m_fieldHandle") }
}

/// The assembly of a `RuntimeAssembly` or a `RuntimeModule`.
pub fn assembly_of(object: Object) -> Result<Assembly> {
    // SAFETY: `objects_of` put the assembly there.
    unsafe { handle_in(object, if object.ty().name() == "RuntimeModule" { "m_pData" } else { "m_assembly" }) }
}

/// An assembly's `RuntimeAssembly` and `RuntimeModule`. It has one module, so they share a handle.
fn objects_of(assembly: Assembly) -> Result<(Rooted, Rooted)> {
    if let Some(&known) = assembly.objects.get() {
        return Ok(known);
    }
    let make = |class, handle: &str, link: &str, linked: Option<Rooted>| {
        let class = assembly.runtime().corelib_type("System.Reflection", class)?;
        let [handle, link] = [class.find_field(handle)?.offset, class.find_field(link)?.offset];
        // SAFETY: the first field is a native integer, and the second takes such an object.
        assembly.lifetime.new_object(class, |object| unsafe {
            object.write(handle, assembly);
            object.write_reference(link, linked);
        })
    };
    let object = make("RuntimeAssembly", "m_assembly", "m_syncRoot", assembly.lifetime.keeper())?;
    let module = make("RuntimeModule", "m_pData", "m_runtimeAssembly", Some(object))?;
    Ok(*assembly.objects.get_or_init(|| (object, module)))
}

pub fn assembly_object(assembly: Assembly) -> Result<Rooted> {
    objects_of(assembly).map(|(object, _)| object)
}

pub fn module_object(assembly: Assembly) -> Result<Rooted> {
    objects_of(assembly).map(|(_, module)| module)
}

/// An array of references, with one element made from each item.
pub fn array_of<T, R: Into<Reference>>(
    thread: &Thread,
    element: Ty,
    items: impl IntoIterator<Item = T, IntoIter: ExactSizeIterator>,
    mut make: impl FnMut(T) -> Result<R>,
) -> Result<Object> {
    let items = items.into_iter();
    let array = thread.new_vector(element.vector()?, items.len() as isize)?;
    for (index, item) in items.enumerate() {
        array.set_element(index, make(item)?)?;
    }
    Ok(array)
}

/// A `Type[]`.
pub fn type_array(thread: &Thread, types: &[Ty]) -> Result<Object> {
    array_of(thread, thread.runtime().corelib_type("System", "Type")?, types, |ty| ty.object())
}

/// A `RuntimeType[]`.
pub fn runtime_type_array(thread: &Thread, types: &[Ty]) -> Result<Object> {
    array_of(thread, thread.runtime().core().runtime_type, types, |ty| ty.object())
}

/// Answers a request for generic arguments: with either kind of array, or with null if there are none.
pub fn return_arguments(thread: &Thread, types: &[Ty], as_runtime_types: bool, result: ObjectSlot) -> Result<()> {
    if !types.is_empty() {
        result.set(if as_runtime_types { runtime_type_array } else { type_array }(thread, types)?);
    }
    Ok(())
}

/// A name from metadata, where a NUL follows it.
pub fn metadata_name(name: &str) -> *const u8 {
    if name.is_empty() { c"".as_ptr().cast() } else { name.as_ptr() }
}

/// A method's name, with a NUL after it.
pub fn method_name(method: Method) -> *const u8 {
    if method.row != 0 {
        return metadata_name(method.name());
    }
    method.keep(CString::new(method.name()).unwrap_or_default()).as_ptr().cast()
}

/// Calls a static method of CoreLib that returns a reference.
pub fn call_static(
    thread: &Thread,
    (namespace, class): (&str, &str),
    name: &str,
    passed: &[Passed],
) -> Result<Option<Object>> {
    let method = thread.runtime().corelib_type(namespace, class)?.find_method(name, passed.len() as u32)?;
    thread.call_for_object(method, passed)
}
