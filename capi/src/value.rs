//! Tagged values, and handles to objects.

use crate::error::mismatch;
use crate::foreign::{ilrun_text, required, slice, utf8};
use ilrun::internal::Dynamic;
use ilrun::{Object, Result};
use std::ffi::{c_char, c_void};
use std::mem::MaybeUninit;
use std::ptr;

/// How deep arrays may nest, so that one which holds itself is refused.
const MAX_DEPTH: u32 = 64;

pub type ilrun_kind = u32;
/// Null, and what `void` gives.
pub const ILRUN_NULL: ilrun_kind = 0;
pub const ILRUN_BOOL: ilrun_kind = 1;
/// Any integer, `char` or enum, checked against its range. A `ulong` keeps its bits.
pub const ILRUN_INT: ilrun_kind = 2;
pub const ILRUN_FLOAT: ilrun_kind = 3;
/// `length` bytes of UTF-8. One that ilrun gives has a zero after those.
pub const ILRUN_STRING: ilrun_kind = 4;
/// `length` bytes: a struct that holds no references, or an array or read-only span of those or of numbers.
pub const ILRUN_BYTES: ilrun_kind = 5;
/// `length` items, for any array or read-only span. The host may pass them for a collection or a tuple too.
pub const ILRUN_ARRAY: ilrun_kind = 6;
pub const ILRUN_OBJECT: ilrun_kind = 7;

/// Any value. All zeros is null.
#[repr(C)]
pub struct ilrun_value {
    kind: ilrun_kind,
    length: usize,
    of: ilrun_payload,
}

#[repr(C)]
pub union ilrun_payload {
    boolean: bool,
    integer: i64,
    real: f64,
    string: *const c_char,
    bytes: *const c_void,
    items: *const ilrun_value,
    object: *const ilrun_object,
}

/// Keeps alive a script's object, or a pointer or a callback of the host's.
pub struct ilrun_object(pub Dynamic);

impl ilrun_object {
    pub fn managed(&self) -> Result<&Object> {
        if let Dynamic::Object(object) = &self.0 { Ok(object) } else { Err(mismatch("the object is the host's own")) }
    }
}

/// The unit in which bytes are given, so that C can read any struct in place.
type Aligned = u128;

impl ilrun_value {
    const NULL: ilrun_value = ilrun_value::new(ILRUN_NULL, 0, ilrun_payload { integer: 0 });

    const fn new(kind: ilrun_kind, length: usize, of: ilrun_payload) -> ilrun_value {
        ilrun_value { kind, length, of }
    }

    pub fn copy(&self) -> Result<Dynamic> {
        self.copy_at(0)
    }

    fn copy_at(&self, depth: u32) -> Result<Dynamic> {
        // SAFETY: the kind says which field is set, and the header what that points at.
        unsafe {
            Ok(match self.kind {
                ILRUN_NULL => Dynamic::Null,
                ILRUN_BOOL => Dynamic::Bool((&raw const self.of).cast::<u8>().read() != 0),
                ILRUN_INT => Dynamic::Int(self.of.integer),
                ILRUN_FLOAT => Dynamic::Float(self.of.real),
                ILRUN_STRING => {
                    Dynamic::String(utf8(slice(self.of.string.cast(), self.length, "string")?, "string")?.to_owned())
                }
                ILRUN_BYTES => Dynamic::Bytes(slice(self.of.bytes.cast(), self.length, "bytes")?.to_vec()),
                ILRUN_ARRAY if depth == MAX_DEPTH => {
                    return Err(mismatch(format!("arrays nest over {MAX_DEPTH} deep")));
                }
                ILRUN_ARRAY => {
                    let items = slice(self.of.items, self.length, "items")?.iter();
                    Dynamic::Array(items.map(|item| item.copy_at(depth + 1)).collect::<Result<_>>()?)
                }
                ILRUN_OBJECT => required(self.of.object.as_ref(), "object")?.0.clone(),
                other => return Err(mismatch(format!("{other} is no kind of value"))),
            })
        }
    }

    /// A value that owns what it points at, until [`ilrun_value_free`].
    pub fn owning(value: Dynamic) -> ilrun_value {
        match value {
            Dynamic::Null => ilrun_value::NULL,
            Dynamic::Bool(value) => ilrun_bool(value),
            Dynamic::Int(value) => ilrun_int(value),
            Dynamic::Float(value) => ilrun_float(value),
            Dynamic::String(text) => ilrun_value { kind: ILRUN_STRING, ..ilrun_value::owning_bytes(text.as_bytes()) },
            Dynamic::Bytes(bytes) => ilrun_value::owning_bytes(&bytes),
            // This one owns nothing, and only a callback gets it.
            Dynamic::Lent(start, size) => ilrun_bytes(start as *const c_void, size),
            Dynamic::Array(items) => {
                let items = Box::leak(items.into_iter().map(ilrun_value::owning).collect::<Box<[_]>>());
                ilrun_array(items.as_mut_ptr(), items.len())
            }
            object => ilrun_reference(Box::into_raw(Box::new(ilrun_object(object)))),
        }
    }

    fn owning_bytes(bytes: &[u8]) -> ilrun_value {
        let start = Box::into_raw(vec![0 as Aligned; units_for(bytes.len())].into_boxed_slice()).cast::<u8>();
        // SAFETY: the new memory has room for them.
        unsafe { start.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        ilrun_bytes(start.cast(), bytes.len())
    }
}

/// This leaves room for a zero.
fn units_for(bytes: usize) -> usize {
    bytes / size_of::<Aligned>() + 1
}

/// Puts a result in `place` if C wants it, or null if there is an error.
pub fn give(place: Option<&mut MaybeUninit<ilrun_value>>, make: impl FnOnce() -> Result<Dynamic>) -> Result<()> {
    let (result, outcome) = make().map_or_else(|error| (Dynamic::Null, Err(error)), |value| (value, Ok(())));
    place.into_iter().zip([result]).for_each(|(place, result)| _ = place.write(ilrun_value::owning(result)));
    outcome
}

#[unsafe(no_mangle)]
pub extern "C" fn ilrun_bool(boolean: bool) -> ilrun_value {
    ilrun_value::new(ILRUN_BOOL, 0, ilrun_payload { boolean })
}

#[unsafe(no_mangle)]
pub extern "C" fn ilrun_int(integer: i64) -> ilrun_value {
    ilrun_value::new(ILRUN_INT, 0, ilrun_payload { integer })
}

#[unsafe(no_mangle)]
pub extern "C" fn ilrun_float(real: f64) -> ilrun_value {
    ilrun_value::new(ILRUN_FLOAT, 0, ilrun_payload { real })
}

/// Borrows the text, as the next three borrow what they are given. NULL gives null.
#[unsafe(no_mangle)]
pub extern "C" fn ilrun_string(text: ilrun_text) -> ilrun_value {
    let borrow =
        |text: &[u8]| ilrun_value::new(ILRUN_STRING, text.len(), ilrun_payload { string: text.as_ptr().cast() });
    text.bytes().map_or(ilrun_value::NULL, borrow)
}

#[unsafe(no_mangle)]
pub extern "C" fn ilrun_bytes(bytes: *const c_void, length: usize) -> ilrun_value {
    ilrun_value::new(ILRUN_BYTES, length, ilrun_payload { bytes })
}

#[unsafe(no_mangle)]
pub extern "C" fn ilrun_array(items: *const ilrun_value, length: usize) -> ilrun_value {
    ilrun_value::new(ILRUN_ARRAY, length, ilrun_payload { items })
}

/// NULL gives null.
#[unsafe(no_mangle)]
pub extern "C" fn ilrun_reference(object: *const ilrun_object) -> ilrun_value {
    if object.is_null() { ilrun_value::NULL } else { ilrun_value::new(ILRUN_OBJECT, 0, ilrun_payload { object }) }
}

/// Frees all that is in a result of ilrun's, and makes it null. This is not for values that the host made.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ilrun_value_free(value: Option<&mut ilrun_value>) {
    let Some(value) = value else { return };
    let ilrun_value { kind, length, of } = std::mem::replace(value, ilrun_value::NULL);
    // SAFETY: these are the boxes that `owning` made.
    unsafe {
        match kind {
            ILRUN_STRING | ILRUN_BYTES => {
                let start = of.bytes.cast::<Aligned>().cast_mut();
                drop(Box::from_raw(ptr::slice_from_raw_parts_mut(start, units_for(length))));
            }
            ILRUN_ARRAY => {
                let mut items = Box::from_raw(ptr::slice_from_raw_parts_mut(of.items.cast_mut(), length));
                items.iter_mut().for_each(|item| ilrun_value_free(Some(item)));
            }
            ILRUN_OBJECT => drop(Box::from_raw(of.object.cast_mut())),
            _ => {}
        }
    }
}

/// Another handle, which outlives the value that this one is in.
#[unsafe(no_mangle)]
pub extern "C" fn ilrun_object_clone(object: &ilrun_object) -> Box<ilrun_object> {
    Box::new(ilrun_object(object.0.clone()))
}

#[unsafe(no_mangle)]
pub extern "C" fn ilrun_object_free(object: Option<Box<ilrun_object>>) {
    drop(object);
}
