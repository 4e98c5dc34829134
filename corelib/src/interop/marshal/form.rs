//! Decides what one value looks like in C, from its type, its `MarshalAs` and the character set in force.

use super::custom::{Marshaler, Request};
use super::layout::Layout;
use super::text::Encoding;
use crate::interop::plan::CType;
use ilrun_metadata::{Blob, Element, Token};
use ilrun_vm::{Assembly, Error, Repr, Result, Scalar, Ty, TypeKind};
use std::sync::Arc;

/// The values of `UnmanagedType`.
pub mod unmanaged {
    pub const BOOL: u8 = 2;
    pub const I1: u8 = 3;
    pub const U1: u8 = 4;
    pub const I2: u8 = 5;
    pub const U2: u8 = 6;
    pub const BSTR: u8 = 19;
    pub const LP_STR: u8 = 20;
    pub const LP_WSTR: u8 = 21;
    pub const LP_TSTR: u8 = 22;
    pub const BY_VAL_TSTR: u8 = 23;
    pub const IUNKNOWN: u8 = 25;
    pub const IDISPATCH: u8 = 26;
    pub const INTERFACE: u8 = 28;
    pub const SAFE_ARRAY: u8 = 29;
    pub const BY_VAL_ARRAY: u8 = 30;
    pub const VARIANT_BOOL: u8 = 37;
    pub const AS_ANY: u8 = 40;
    pub const LP_ARRAY: u8 = 42;
    pub const LP_STRUCT: u8 = 43;
    pub const CUSTOM: u8 = 44;
    pub const LP_UTF8_STR: u8 = 48;
    pub const UNSPECIFIED: u8 = 0x50;
}

/// A `MarshalAs` attribute (ECMA-335 II.23.4).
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
        let mut found = MarshalAs { kind: blob.byte().ok(), ..MarshalAs::default() };
        let mut next = || blob.compressed().ok();
        let element = |kind: Option<u32>| kind.map(|kind| kind as u8).filter(|&kind| kind != unmanaged::UNSPECIFIED);
        match found.kind {
            Some(unmanaged::BY_VAL_TSTR | unmanaged::BY_VAL_ARRAY) => {
                (found.size, found.element) = (next(), element(next()))
            }
            Some(unmanaged::LP_ARRAY) => {
                (found.element, found.size_parameter, found.size) = (element(next()), next(), next());
                // Flags follow if the parameter's index may be a mere placeholder.
                found.size_parameter.take_if(|_| next().is_some_and(|flags| flags & 1 == 0));
            }
            Some(unmanaged::CUSTOM) => {
                let [_guid, _native_name, class, cookie] = [(); 4].map(|()| blob.ser_string().ok().flatten());
                found.marshaler = class.map(|class| Request { assembly, class, cookie: cookie.unwrap_or_default() });
            }
            _ => {}
        }
        found
    }

    pub fn of_elements(self) -> MarshalAs {
        MarshalAs { kind: self.element, ..MarshalAs::default() }
    }

    /// That of a string or a `StringBuilder`.
    pub fn encoding(self, default: Encoding) -> Result<Encoding> {
        match self.kind {
            None => Ok(default),
            Some(unmanaged::LP_STR | unmanaged::LP_UTF8_STR) => Ok(Encoding::Utf8),
            Some(unmanaged::LP_WSTR | unmanaged::LP_TSTR) => Ok(Encoding::Utf16),
            Some(kind) => Err(Error::unimplemented(format_args!("marshalling text as UnmanagedType {kind}"))),
        }
    }
}

/// A value as C holds it, in an argument, a field or an element.
#[derive(Clone)]
pub enum Form {
    /// The same as in managed code.
    Bits(Ty),
    Bool(Scalar),
    /// Two bytes, and true is -1.
    VariantBool,
    AnsiChar,
    /// A `DateTime`, as the days of OLE Automation.
    Date,
    /// A pointer to text that ends with a NUL.
    Text(Encoding),
    Bstr,
    Delegate(Ty),
    /// The pointer that an `ICustomMarshaler` makes of a reference.
    Custom(Arc<Marshaler>),
    /// A `SafeHandle` or a `CriticalHandle`.
    Handle(Ty),
    Struct(Arc<Layout>),
    /// A pointer to a copy of an object's fields.
    Class(Arc<Layout>),
    InlineClass(Arc<Layout>),
    InlineText(Encoding, u32),
    InlineArray {
        array: Ty,
        element: Box<Form>,
        length: u32,
    },
}

pub fn cannot_marshal(ty: Ty, reason: &str) -> Error {
    Error::raise(
        "System.Runtime.InteropServices.MarshalDirectiveException",
        format!("Cannot marshal '{ty}': {reason}."),
    )
}

pub fn inherits_interop(ty: Ty, name: &str) -> bool {
    ty.ancestry().any(|ancestor| ancestor.is_core("System.Runtime.InteropServices", name))
}

impl Form {
    /// `depth` counts the layouts that are being made around this value.
    pub fn of(ty: Ty, declared: MarshalAs, charset: Encoding, depth: u32) -> Result<Form> {
        use unmanaged::{AS_ANY, BOOL, BSTR, BY_VAL_ARRAY, BY_VAL_TSTR, CUSTOM, I1, I2, U1, U2, VARIANT_BOOL};
        let length =
            || declared.size.filter(|&size| size > 0).ok_or_else(|| cannot_marshal(ty, "it needs a SizeConst"));
        Ok(match (ty.element, declared.kind) {
            (_, Some(CUSTOM)) => match declared.marshaler.filter(|_| ty.is_reference()) {
                Some(request) => Form::Custom(Arc::new(Marshaler::new(request))),
                None => return Err(cannot_marshal(ty, "a custom marshaler needs a name, and serves references only")),
            },
            (_, Some(AS_ANY)) => return Err(Error::unimplemented("UnmanagedType.AsAny")),
            (Some(Element::Boolean), None | Some(BOOL)) => Form::Bool(Scalar::I32),
            (Some(Element::Boolean), Some(I1 | U1)) => Form::Bool(Scalar::U8),
            (Some(Element::Boolean), Some(VARIANT_BOOL)) => Form::VariantBool,
            (Some(Element::Boolean), _) => return Err(cannot_marshal(ty, "it must be paired with Bool, I1 or U1")),
            (Some(Element::Char), Some(I2 | U2)) => Form::Bits(ty),
            (Some(Element::Char), None) if charset == Encoding::Utf16 => Form::Bits(ty),
            (Some(Element::Char), _) => Form::AnsiChar,
            (Some(Element::String), Some(BY_VAL_TSTR)) => Form::InlineText(charset, length()?),
            (Some(Element::String), Some(BSTR)) => Form::Bstr,
            (Some(Element::String), _) => Form::Text(declared.encoding(charset)?),
            (_, Some(BY_VAL_ARRAY)) if let TypeKind::Vector(element) = ty.kind => {
                let element = Box::new(Form::of(element, declared.of_elements(), charset, depth)?);
                Form::InlineArray { array: ty, element, length: length()? }
            }
            _ if ty.is_array() => {
                return Err(cannot_marshal(ty, "an array must be passed by value, or be a ByValArray field"));
            }
            _ if ty.is_void() || ty.is_type_desc() || !ty.is_reference() && matches!(ty.repr(), Repr::Scalar(_)) => {
                Form::Bits(ty)
            }
            _ if ty.is_core("System", "DateTime") => Form::Date,
            _ if ty.ancestry().any(|ancestor| ancestor.is_core("System", "Delegate")) => Form::Delegate(ty),
            _ if inherits_interop(ty, "SafeHandle") || inherits_interop(ty, "CriticalHandle") => Form::Handle(ty),
            _ => match Layout::nested(ty, depth)? {
                layout if ty.is_reference() && depth > 0 => Form::InlineClass(layout),
                layout if ty.is_reference() => Form::Class(layout),
                layout if layout.is_managed_layout => Form::Bits(ty),
                layout => Form::Struct(layout),
            },
        })
    }

    pub fn c_type(&self) -> Result<CType> {
        Ok(match self {
            Form::Bits(ty) => bits_type(*ty)?,
            Form::Bool(scalar) => CType::scalar(*scalar),
            Form::VariantBool => CType::scalar(Scalar::I16),
            Form::AnsiChar => CType::scalar(Scalar::U8),
            Form::Date => CType::scalar(Scalar::F64),
            Form::Text(_) | Form::Bstr | Form::Delegate(_) | Form::Custom(_) | Form::Handle(_) | Form::Class(_) => {
                CType::scalar(Scalar::I64)
            }
            Form::Struct(layout) | Form::InlineClass(layout) => layout.c_type.clone(),
            Form::InlineText(encoding, length) => CType::scalar(encoding.unit()).repeated(*length),
            Form::InlineArray { element, length, .. } => element.c_type()?.repeated(*length),
        })
    }
}

/// How the convention sees a value that is passed as it is.
fn bits_type(ty: Ty) -> Result<CType> {
    if ty.is_void() {
        return Ok(CType::void());
    }
    if let Repr::Scalar(scalar) = ty.repr() {
        return Ok(CType::scalar(scalar));
    }
    let fields = ty.fields().filter(|field| !field.is_static());
    let mut members: Vec<_> = fields.map(|field| Ok((field.offset, bits_type(field.ty()?)?))).collect::<Result<_>>()?;
    // An inline array or a fixed buffer declares only its first element.
    if let [(0, first)] = &mut *members {
        *first = first.repeated(ty.size() / first.size);
    }
    Ok(CType::aggregate(ty.size(), ty.alignment(), members.into_iter()))
}
