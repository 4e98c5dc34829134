//! What a `MarshalAs` attribute says (ECMA-335 II.23.4).

use super::custom::Request;
use ilrun_metadata::{Blob, Token};
use ilrun_vm::Assembly;

/// The values of `UnmanagedType`.
pub mod unmanaged {
    pub const BOOL: u8 = 2;
    pub const I1: u8 = 3;
    pub const U1: u8 = 4;
    pub const I2: u8 = 5;
    pub const U2: u8 = 6;
    pub const I4: u8 = 7;
    pub const U4: u8 = 8;
    pub const I8: u8 = 9;
    pub const U8: u8 = 10;
    pub const R4: u8 = 11;
    pub const R8: u8 = 12;
    pub const CURRENCY: u8 = 15;
    pub const BSTR: u8 = 19;
    pub const LP_STR: u8 = 20;
    pub const LP_WSTR: u8 = 21;
    pub const LP_TSTR: u8 = 22;
    pub const BY_VAL_TSTR: u8 = 23;
    pub const IUNKNOWN: u8 = 25;
    pub const IDISPATCH: u8 = 26;
    pub const STRUCT: u8 = 27;
    pub const INTERFACE: u8 = 28;
    pub const SAFE_ARRAY: u8 = 29;
    pub const BY_VAL_ARRAY: u8 = 30;
    pub const SYS_INT: u8 = 31;
    pub const SYS_UINT: u8 = 32;
    pub const ANSI_BSTR: u8 = 35;
    pub const TBSTR: u8 = 36;
    pub const FUNCTION_PTR: u8 = 38;
    pub const AS_ANY: u8 = 40;
    pub const LP_ARRAY: u8 = 42;
    pub const LP_STRUCT: u8 = 43;
    pub const CUSTOM: u8 = 44;
    pub const ERROR: u8 = 45;
    pub const LP_UTF8_STR: u8 = 48;
    pub const UNSPECIFIED: u8 = 0x50;
}

#[derive(Clone, Copy, Default)]
pub struct MarshalAs {
    pub kind: Option<u8>,
    pub element: Option<u8>,
    pub size: Option<u32>,
    pub size_parameter: Option<u32>,
    pub marshaler: Option<Request>,
}

impl MarshalAs {
    /// That of a field or a parameter.
    pub fn of(assembly: Assembly, owner: Token) -> MarshalAs {
        let Some(row) = assembly.image().marshal_of(owner) else { return MarshalAs::default() };
        let mut blob = Blob::new(row.native_type);
        let mut next = || blob.compressed().ok();
        let kind = |kind: Option<u32>| kind.map(|kind| kind as u8).filter(|&kind| kind != unmanaged::UNSPECIFIED);
        let mut found = MarshalAs { kind: kind(next()), ..MarshalAs::default() };
        match found.kind {
            Some(unmanaged::BY_VAL_TSTR | unmanaged::BY_VAL_ARRAY) => {
                (found.size, found.element) = (next(), kind(next()))
            }
            Some(unmanaged::LP_ARRAY) => {
                (found.element, found.size_parameter, found.size) = (kind(next()), next(), next());
                // Flags follow if the parameter's index may be a mere placeholder.
                found.size_parameter.take_if(|_| next().is_some_and(|flags| flags & 1 == 0));
            }
            Some(unmanaged::CUSTOM) => found.marshaler = Request::of(assembly, owner),
            _ => {}
        }
        found
    }
}
