//! Converts between managed values and what C sees of them, and serves the `Marshal` class.
//!
//! `form` and `layout` describe a value in C, `values` converts one, `prototype` describes a function, and `crossing`
//! converts all that a call passes. Descriptions are made once; conversions walk them.

mod crossing;
mod custom;
mod form;
mod layout;
mod prototype;
mod text;
mod values;

pub use form::unmanaged;
pub use prototype::Prototype;

use crate::arguments::{ObjectSlot, Out, QCall};
use ilrun_vm::{Error, Field, Method, Native, Result, Ty, TypeKind};
use layout::Layout;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use std::sync::Arc;
use values::Converter;

#[derive(Default)]
pub struct Cache {
    layouts: Mutex<FxHashMap<Ty, Arc<Layout>>>,
    delegates: Mutex<FxHashMap<Ty, Arc<Prototype>>>,
}

/// What a map has for a type, or else what `make` gives, with no lock held.
fn cached<T>(map: &Mutex<FxHashMap<Ty, Arc<T>>>, ty: Ty, make: impl FnOnce() -> Result<T>) -> Result<Arc<T>> {
    if let Some(known) = map.lock().get(&ty) {
        return Ok(known.clone());
    }
    let made = Arc::new(make()?);
    Ok(map.lock().entry(ty).or_insert(made).clone())
}

fn cache<'a>(ty: Ty) -> &'a Cache {
    &super::state(ty.runtime()).marshal
}

fn sized_layout(ty: Ty) -> Result<Arc<Layout>> {
    Layout::of(ty).map_err(|_| {
        let message = format!(
            "Type '{ty}' cannot be marshaled as an unmanaged structure; no meaningful size or offset can be computed."
        );
        Error::raise("System.ArgumentException", message)
    })
}

/// The method that `StructureToPtr` and its kin call with the managed data, the C data, and what to do.
fn struct_stub(layout: Arc<Layout>) -> Result<Method> {
    const TO_C: i32 = 0;
    const TO_MANAGED: i32 = 1;
    let (ty, core) = (layout.ty, layout.ty.runtime().core());
    ty.stub("marshal", || {
        // SAFETY: CoreLib passes the data of an instance of the type, and the program room for its C form.
        let native = Native::new(move |thread, arguments| unsafe {
            let (managed, native): (*mut u8, *mut u8) = (arguments.read(0), arguments.read(8));
            let clear = || native.write_bytes(0, layout.c_type.size as usize);
            Converter::run(thread, |converter| match arguments.read(16) {
                TO_C => {
                    clear();
                    converter.write_fields(&layout, managed, native)
                }
                TO_MANAGED => converter.read_fields(&layout, native, managed),
                _ => converter.free_fields(&layout, native).map(|()| clear()),
            })
        });
        Ok(native.into_method(ty, "<marshal>", &[core.u8.byref()?, core.isize, core.i32, core.u8.byref()?], core.void))
    })
}

fn class_for_hresult(code: u32) -> &'static str {
    match code {
        0x8000_4001 => "System.NotImplementedException",
        0x8000_4002 => "System.InvalidCastException",
        0x8000_4003 => "System.NullReferenceException",
        0x8007_0002 => "System.IO.FileNotFoundException",
        0x8007_0003 => "System.IO.DirectoryNotFoundException",
        0x8007_0005 => "System.UnauthorizedAccessException",
        0x8007_000B => "System.BadImageFormatException",
        0x8007_000E => "System.OutOfMemoryException",
        0x8007_0216 => "System.ArithmeticException",
        0x8007_0026 => "System.IO.EndOfStreamException",
        0x8007_00CE => "System.IO.PathTooLongException",
        0x8002_0012 => "System.DivideByZeroException",
        0x8013_1500 => "System.Exception",
        0x8013_1501 => "System.SystemException",
        0x8013_1508 => "System.IndexOutOfRangeException",
        0x8013_1516 => "System.OverflowException",
        0x8013_1537 => "System.FormatException",
        0x8013_1539 => "System.PlatformNotSupportedException",
        0x8013_153B => "System.OperationCanceledException",
        0x8007_0057 => "System.ArgumentException",
        0x8013_1502 => "System.ArgumentOutOfRangeException",
        0x8013_1509 => "System.InvalidOperationException",
        0x8013_1515 => "System.NotSupportedException",
        0x8013_1620 => "System.IO.IOException",
        _ => "System.Runtime.InteropServices.COMException",
    }
}

natives! {
    qcall {
        fn MarshalNative_SizeOfHelper(ty: QCall<Ty>, _throws: bool) -> Result<u32> {
            if matches!(ty.0.kind, TypeKind::Pointer(_) | TypeKind::FunctionPointer(_)) { Ok(ty.0.size()) } else { sized_layout(ty.0).map(|layout| layout.c_type.size) }
        }

        fn MarshalNative_OffsetOf(field: Field) -> Result<usize> {
            let layout = sized_layout(field.owner)?;
            let member = layout.members.iter().find(|member| member.field == field);
            Ok(member.expect("a layout has every instance field").native_offset as usize)
        }

        /// With no stub, CoreLib copies the bytes.
        fn MarshalNative_TryGetStructMarshalStub(ty: Ty, stub: Out<usize>, size: Out<usize>) -> Result<bool> {
            if !Layout::exists_for(ty) {
                return Ok(false);
            }
            let layout = Layout::of(ty)?;
            size.set(layout.c_type.size as usize);
            stub.set(if layout.is_managed_layout { 0 } else { struct_stub(layout)?.address() });
            Ok(true)
        }

        fn MarshalNative_GetExceptionForHR(thread, code: u32, _error_info: usize, result: ObjectSlot) -> Result<()> {
            let exception = thread.exception_for(Error::plain(class_for_hresult(code)))?;
            result.set(exception);
            crate::fields::set(exception, "_HResult", code)
        }
    }
}
