//! Reads and writes, by name, the fields of CoreLib's objects that hold plain data.

use ilrun_vm::{Error, Object, Result};

/// A type of which any bits of the right size, as CoreLib writes them, are a value.
pub trait Plain: Copy {}

impl Plain for bool {}
impl Plain for i32 {}
impl Plain for u32 {}
impl Plain for u64 {}
impl Plain for usize {}
impl Plain for [u64; 4] {}

fn offset_of<T>(object: Object, name: &str) -> Result<u32> {
    let field = object.ty().find_field(name)?;
    let ty = field.ty()?;
    if field.is_static() || ty.size() as usize != size_of::<T>() || !ty.reference_offsets().is_empty() {
        return Err(Error::type_load(format!("'{field}' is not an instance field of {} plain bytes.", size_of::<T>())));
    }
    Ok(field.offset)
}

pub fn get<T: Plain>(object: Object, name: &str) -> Result<T> {
    // SAFETY: the field is plain data of this size.
    offset_of::<T>(object, name).map(|offset| unsafe { object.read(offset) })
}

pub fn set<T: Plain>(object: Object, name: &str, value: T) -> Result<()> {
    // SAFETY: the field is plain data of this size.
    offset_of::<T>(object, name).map(|offset| unsafe { object.write(offset, value) })
}
