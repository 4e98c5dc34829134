//! What one value looks like in C. `table` chooses a form, and `values` converts to it and back.

use super::custom::Marshaler;
use super::layout::Layout;
use super::text::Encoding;
use crate::interop::plan::CType;
use ilrun_metadata::Element;
use ilrun_vm::{Error, Object, Repr, Result, Scalar, Ty};
use std::borrow::Cow;
use std::sync::Arc;

/// A value as C holds it, in an argument, a field or an element.
#[derive(Clone)]
pub enum Form {
    /// The same as in managed code.
    Bits(Ty),
    Bool(Scalar),
    AnsiChar,
    /// A `DateTime`, as the days of OLE Automation.
    Date,
    /// A `decimal`, as a count of ten-thousandths.
    Currency,
    Struct(Arc<Layout>),
    InlineClass(Arc<Layout>),
    InlineText(Encoding, u32),
    InlineArray(Elements),

    /// A pointer to text that ends with a NUL.
    Text(Encoding),
    /// The same, with its size in front.
    Bstr(Encoding),
    /// A pointer to a copy of a `Guid` or a `decimal`.
    Boxed(Ty),
    /// A pointer to a copy of an object's contents.
    Block(Block),
    /// A pointer to the contents themselves, which start at this offset. Objects never move, so nothing is pinned.
    InPlace(u32),
    Delegate(Ty),
    /// The pointer that an `ICustomMarshaler` makes of a reference.
    Custom(Arc<Marshaler>),
    /// A `SafeHandle` or a `CriticalHandle`.
    Handle(Ty),
    /// The `Value` of a `RuntimeTypeHandle` or one of its kin.
    RuntimeHandle(Ty),
    HandleRef(Ty),
    ArrayWithOffset(Ty),
    /// An `object`, whose form is not known until [`Form::fitted_to`] has seen it.
    Any(Encoding),
}

/// The objects whose contents can be changed through a copy.
#[derive(Clone)]
pub enum Block {
    Class(Arc<Layout>),
    Array(Elements),
    Builder(Encoding),
}

#[derive(Clone)]
pub struct Elements {
    pub array: Ty,
    pub form: Arc<Form>,
    /// How many C has.
    pub count: usize,
}

impl Form {
    pub fn c_type(&self) -> Result<CType> {
        Ok(match self {
            Form::Bits(ty) => bits_type(*ty)?,
            Form::Bool(scalar) => CType::scalar(*scalar),
            Form::AnsiChar => CType::scalar(Scalar::U8),
            Form::Date => CType::scalar(Scalar::F64),
            Form::Struct(layout) | Form::InlineClass(layout) => layout.c_type.clone(),
            Form::InlineText(encoding, length) => CType::scalar(encoding.unit()).repeated(*length),
            Form::InlineArray(elements) => elements.form.c_type()?.repeated(elements.count as u32),
            _ => CType::scalar(Scalar::I64),
        })
    }

    /// The form of this very object, which has its own length and may be of a derived class.
    pub fn fitted_to(&self, object: Object) -> Result<Cow<'_, Form>> {
        Ok(Cow::Owned(match self {
            Form::Block(Block::Array(_)) => return Ok(self.with_count(object.length())),
            Form::Block(Block::Class(layout)) if layout.ty != object.ty() => {
                Form::Block(Block::Class(Layout::sized(object.ty())?))
            }
            Form::Any(charset) => Form::of_any(object.ty(), *charset)?.fitted_to(object)?.into_owned(),
            _ => return Ok(Cow::Borrowed(self)),
        }))
    }

    /// Whether the form depends on the object.
    pub fn needs_fitting(&self) -> bool {
        matches!(self, Form::Block(_) | Form::Any(_))
    }

    pub fn with_count(&self, count: usize) -> Cow<'_, Form> {
        match self {
            Form::Block(Block::Array(elements)) => {
                Cow::Owned(Form::Block(Block::Array(Elements { count, ..elements.clone() })))
            }
            _ => Cow::Borrowed(self),
        }
    }

    fn of_any(ty: Ty, charset: Encoding) -> Result<Form> {
        let array = |form| Block::Array(Elements { array: ty, form: Arc::new(form), count: 0 });
        let element = ty.element_type().map(Ty::underlying);
        Ok(Form::Block(match element.map(|element| (element, element.element)) {
            Some((_, Some(Element::Boolean))) => array(Form::Bool(Scalar::I32)),
            Some((_, Some(Element::Char))) if charset == Encoding::Utf8 => array(Form::AnsiChar),
            Some((number, Some(_))) if number.is_value_type() => array(Form::Bits(number)),
            _ if ty.element == Some(Element::String) => return Ok(Form::Text(charset)),
            _ if ty.is_core("System.Text", "StringBuilder") => Block::Builder(charset),
            _ if Layout::exists_for(ty) => Block::Class(Layout::sized(ty)?),
            _ => {
                let message = format!("No PInvoke conversion exists for a '{ty}' passed to an Object-typed parameter.");
                return Err(Error::raise("System.ArgumentException", message));
            }
        }))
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
