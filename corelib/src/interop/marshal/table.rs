//! The marshalling table: the [`Form`] of a value, given its type, its `MarshalAs` and where it stands.
//!
//! What is not listed is refused, as dotnet does on Linux, which has no COM. What also depends on the direction of a
//! call is checked in `parameter`.

use super::custom::Marshaler;
use super::declaration::{MarshalAs, unmanaged::*};
use super::form::{Block, Elements, Form};
use super::layout::Layout;
use super::text::Encoding;
use ilrun_metadata::Element;
use ilrun_vm::{Error, Repr, Result, Scalar, Ty, TypeKind};
use std::sync::Arc;

const REFUSAL: &str = "System.Runtime.InteropServices.MarshalDirectiveException";
const INTEROP: &str = "System.Runtime.InteropServices";
const MAX_PASSED_SIZE: u32 = 0xFFF0;

pub fn refuse<T>(reason: impl Into<String>) -> Result<T> {
    Err(Error::raise(REFUSAL, reason))
}

/// Gives a refusal another class or more words. Any other error stays as it is.
pub fn restate(mut error: Error, class: Option<&'static str>, message: impl FnOnce(&str) -> String) -> Error {
    if let Error::Raise(raise) = &mut error
        && raise.class == REFUSAL
    {
        raise.class = class.unwrap_or(REFUSAL);
        raise.message = raise.message.as_deref().map(message);
    }
    error
}

pub fn inherits_interop(ty: Ty, name: &str) -> bool {
    ty.ancestry().any(|ancestor| ancestor.is_core(INTEROP, name))
}

/// The generic structs of CoreLib that C would expect to be passed in another way.
pub fn is_special_generic(ty: Ty) -> bool {
    let is_vector = matches!(ty.name(), "Vector`1" | "Vector64`1" | "Vector128`1" | "Vector256`1" | "Vector512`1");
    ty.nullable_of().is_some() || is_vector && ty.assembly.is_corelib()
}

#[derive(Clone, Copy)]
pub struct Site {
    pub charset: Encoding,
    /// How many layouts are being made around the value: none for a parameter or a result.
    pub depth: u32,
}

impl Site {
    pub fn form(self, ty: Ty, declared: MarshalAs) -> Result<Form> {
        let form = match declared.marshaler {
            Some(request) if ty.is_reference() && !self.is_field() => {
                Some(Form::Custom(Arc::new(Marshaler::new(request, ty))))
            }
            Some(_) => return refuse("a custom marshaler serves only parameters and results of reference types."),
            None if ty.is_array() => self.array(ty, declared)?,
            None if ty.is_reference() => self.class(ty, declared)?,
            None if matches!(ty.repr(), Repr::Scalar(_)) => self.scalar(ty, declared.kind),
            None => self.structure(ty, declared.kind)?,
        };
        form.map_or_else(|| unlisted(ty, declared.kind), Ok)
    }

    fn is_field(self) -> bool {
        self.depth > 0
    }

    fn layout(self, ty: Ty) -> Result<Arc<Layout>> {
        if self.is_field() { Layout::nested(ty, self.depth) } else { Layout::of(ty) }
    }

    fn scalar(self, ty: Ty, kind: Option<u8>) -> Option<Form> {
        Some(match (ty.underlying().element, kind) {
            _ if matches!(ty.kind, TypeKind::ByRef(_)) => return None,
            (Some(Element::Boolean), None | Some(BOOL)) => Form::Bool(Scalar::I32),
            (Some(Element::Boolean), Some(I1 | U1)) => Form::Bool(Scalar::U8),
            (Some(Element::Char), Some(I1 | U1)) => Form::AnsiChar,
            (Some(Element::Char), None) if self.charset == Encoding::Utf8 => Form::AnsiChar,
            (_, None)
            | (Some(Element::I1 | Element::U1), Some(I1 | U1))
            | (Some(Element::I2 | Element::U2 | Element::Char), Some(I2 | U2))
            | (Some(Element::I4 | Element::U4), Some(I4 | U4 | ERROR))
            | (Some(Element::I8 | Element::U8), Some(I8 | U8))
            | (Some(Element::I | Element::U), Some(SYS_INT | SYS_UINT))
            | (Some(Element::R4), Some(R4))
            | (Some(Element::R8), Some(R8)) => Form::Bits(ty),
            (_, Some(FUNCTION_PTR)) if matches!(ty.kind, TypeKind::FunctionPointer(_)) => Form::Bits(ty),
            _ => return None,
        })
    }

    fn structure(self, ty: Ty, kind: Option<u8>) -> Result<Option<Form>> {
        let name = if ty.assembly.is_corelib() { ty.name() } else { "" };
        Ok(Some(match (name, kind, self.is_field()) {
            ("DateTime", None | Some(STRUCT), _) => Form::Date,
            ("Decimal", Some(CURRENCY), _) => Form::Currency,
            ("Decimal" | "Guid", Some(LP_STRUCT), false) => Form::Boxed(ty),
            ("HandleRef", None, false) => Form::HandleRef(ty),
            ("ArrayWithOffset", None, false) => Form::ArrayWithOffset(ty),
            ("RuntimeTypeHandle" | "RuntimeMethodHandle" | "RuntimeFieldHandle", None, false) => {
                Form::RuntimeHandle(ty)
            }
            ("HandleRef" | "ArrayWithOffset" | "TypedReference", ..) => return Ok(None),
            ("RuntimeTypeHandle" | "RuntimeMethodHandle" | "RuntimeFieldHandle", ..) => return Ok(None),
            _ if !Layout::exists_for(ty) => return refuse(format!("'{ty}' has no sequential or explicit layout.")),
            (.., false) if is_special_generic(ty) || is_converted_generic(ty) => return refuse_generic(ty),
            (.., false) if ty.size() > MAX_PASSED_SIZE => return refuse(format!("'{ty}' is too large.")),
            (_, None | Some(STRUCT), _) => self.laid_out(ty)?,
            _ => return Ok(None),
        }))
    }

    fn laid_out(self, ty: Ty) -> Result<Form> {
        self.layout(ty).map(|layout| if layout.is_managed_layout { Form::Bits(ty) } else { Form::Struct(layout) })
    }

    fn encoding(self, kind: Option<u8>) -> Option<Encoding> {
        match kind {
            None => Some(self.charset),
            Some(LP_STR | LP_UTF8_STR) => Some(Encoding::Utf8),
            Some(LP_WSTR | LP_TSTR) => Some(Encoding::Utf16),
            Some(_) => None,
        }
    }

    fn class(self, ty: Ty, declared: MarshalAs) -> Result<Option<Form>> {
        let is_handle = || inherits_interop(ty, "SafeHandle") || inherits_interop(ty, "CriticalHandle");
        let is_delegate = || ty.ancestry().any(|ancestor| ancestor.is_core("System", "Delegate"));
        Ok(Some(match (ty.element, declared.kind, self.is_field()) {
            (Some(Element::String), Some(BSTR | TBSTR), _) => Form::Bstr(Encoding::Utf16),
            (Some(Element::String), Some(ANSI_BSTR), _) => Form::Bstr(Encoding::Utf8),
            (Some(Element::String), Some(BY_VAL_TSTR), true) => {
                Form::InlineText(self.charset, inline_length(declared)?)
            }
            (Some(Element::String), kind, _) => return Ok(self.encoding(kind).map(Form::Text)),
            (Some(Element::Object), Some(AS_ANY), false) => Form::Any(self.charset),
            _ if !ty.arguments().is_empty() => return refuse_generic(ty),
            (_, kind, false) if ty.is_core("System.Text", "StringBuilder") => {
                return Ok(self.encoding(kind).map(Block::Builder).map(Form::Block));
            }
            (_, None, _) if is_handle() => Form::Handle(ty),
            (_, None | Some(FUNCTION_PTR), _) if is_delegate() => Form::Delegate(ty),
            _ if !Layout::exists_for(ty) => return Ok(None),
            (_, None | Some(STRUCT), true) => Form::InlineClass(self.layout(ty)?),
            (_, None | Some(LP_STRUCT), false) => Form::Block(Block::Class(self.layout(ty)?)),
            _ => return Ok(None),
        }))
    }

    fn array(self, ty: Ty, declared: MarshalAs) -> Result<Option<Form>> {
        let elements = |count: u32| {
            let element = ty.element_type().expect("an array has elements");
            let form = self.element(element, declared.element)?.map_or_else(|| unlisted(ty, declared.element), Ok)?;
            Ok::<_, Error>(Elements { array: ty, form: Arc::new(form), count: count as usize })
        };
        Ok(Some(match (declared.kind, self.is_field()) {
            (Some(BY_VAL_ARRAY), true) => Form::InlineArray(elements(inline_length(declared)?)?),
            (None | Some(LP_ARRAY), false) => {
                // With no word on its length, an array from C has one element.
                Form::Block(Block::Array(elements(declared.size.unwrap_or(declared.size_parameter.is_none().into()))?))
            }
            _ => return Ok(None),
        }))
    }

    /// Elements have rules of their own: most types ignore an `ArraySubType` that does not suit them.
    fn element(self, ty: Ty, kind: Option<u8>) -> Result<Option<Form>> {
        let is_primitive = |ty: Ty| ty.element.is_some_and(|element| element <= Element::R8);
        Ok(match (&ty.kind, kind) {
            (TypeKind::Pointer(target), _) => is_primitive(*target).then_some(Form::Bits(ty)),
            (TypeKind::FunctionPointer(_), _) => None,
            (_, None | Some(BSTR | LP_STR | LP_WSTR | LP_TSTR)) if ty.element == Some(Element::String) => {
                self.class(ty, MarshalAs { kind, ..MarshalAs::default() })?
            }
            _ if ty.is_reference() => None,
            _ if matches!(ty.repr(), Repr::Scalar(_)) => self.scalar(ty, kind).or_else(|| self.scalar(ty, None)),
            _ if ty.is_core("System", "DateTime") || ty.is_core("System", "Decimal") => {
                self.structure(ty, kind)?.filter(|form| matches!(form, Form::Date | Form::Bits(_)))
            }
            _ if is_converted_generic(ty) => return refuse_generic(ty),
            _ if Layout::exists_for(ty) => Some(self.laid_out(ty)?),
            _ => ty.reference_offsets().is_empty().then_some(Form::Bits(ty)),
        })
    }
}

fn unlisted(ty: Ty, kind: Option<u8>) -> Result<Form> {
    let manner = kind.map(|kind| format!(" as UnmanagedType {kind}")).unwrap_or_default();
    refuse(format!("a '{ty}' cannot be marshaled{manner} in this position."))
}

fn is_converted_generic(ty: Ty) -> bool {
    !ty.arguments().is_empty() && !Layout::of(ty).is_ok_and(|layout| layout.is_blittable)
}

pub fn refuse_generic<T>(ty: Ty) -> Result<T> {
    refuse(format!("Non-blittable generic types, such as '{ty}', cannot be marshaled."))
}

fn inline_length(declared: MarshalAs) -> Result<u32> {
    declared.size.filter(|&size| size > 0).map_or_else(|| refuse("it needs a SizeConst above zero."), Ok)
}
