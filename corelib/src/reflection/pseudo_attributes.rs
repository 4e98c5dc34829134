//! The attributes that stand for flags or rows of their own (ECMA-335 II.21.2.1), when a builder is given one.
//!
//! A compiler makes the same translation, so the loader and the marshaller see no difference.

use super::named_arguments::NamedArguments;
use crate::interop::unmanaged;
use ilrun_metadata::Value::{Bytes, Number, Text, Token as Row};
use ilrun_metadata::flags::{fields, method_impls, methods, params, pinvoke, semantics, types};
use ilrun_metadata::{Blob, Draft, Element, Image, Table, Token};
use ilrun_vm::{Error, Result};

const INTEROP: &str = "System.Runtime.InteropServices";
const COMPILER: &str = "System.Runtime.CompilerServices";
/// That of properties and events.
const SPECIAL_NAME: u16 = 0x0200;

/// Applies an attribute if it is one of these, and returns whether it was.
pub fn apply(image: &Image, draft: &Draft, owner: Token, constructor: Token, value: &[u8]) -> Result<bool> {
    if constructor.table() != Some(Table::MemberRef) {
        return Ok(false);
    }
    let constructor = image.member_ref(constructor.row())?;
    if constructor.parent.table() != Some(Table::TypeRef) {
        return Ok(false);
    }
    let class = image.type_ref(constructor.parent.row())?;
    let mut attribute = Attribute {
        image,
        draft,
        owner,
        parameter: constructor.signature.get(3).copied().and_then(Element::from_byte),
        arguments: Blob::new(value.get(2..).unwrap_or_default()),
    };
    match (class.namespace, class.name, owner.table()) {
        ("System", "SerializableAttribute", _) => attribute.flag(Table::TypeDef, types::SERIALIZABLE),
        ("System", "NonSerializedAttribute", _) => attribute.flag(Table::Field, fields::NOT_SERIALIZED),
        (COMPILER, "MethodImplAttribute", _) => attribute.method_impl(),
        (COMPILER, "SpecialNameAttribute", table) => match table {
            Some(Table::TypeDef) => attribute.flag(Table::TypeDef, types::SPECIAL_NAME),
            Some(Table::MethodDef) => attribute.flag(Table::MethodDef, methods::SPECIAL_NAME),
            Some(Table::Field) => attribute.flag(Table::Field, fields::SPECIAL_NAME),
            Some(Table::Property) => attribute.flag(Table::Property, SPECIAL_NAME),
            _ => attribute.flag(Table::Event, SPECIAL_NAME),
        },
        (INTEROP, "InAttribute", _) => attribute.flag(Table::Param, params::IN),
        (INTEROP, "OutAttribute", _) => attribute.flag(Table::Param, params::OUT),
        (INTEROP, "OptionalAttribute", _) => attribute.flag(Table::Param, params::OPTIONAL),
        (INTEROP, "ComImportAttribute", _) => attribute.flag(Table::TypeDef, types::IMPORT),
        (INTEROP, "PreserveSigAttribute", _) => attribute.set_impl_flags(0, method_impls::PRESERVE_SIG),
        (INTEROP, "FieldOffsetAttribute", _) => attribute.field_offset(),
        (INTEROP, "StructLayoutAttribute", _) => attribute.struct_layout(),
        (INTEROP, "DllImportAttribute", _) => attribute.dll_import(),
        (INTEROP, "MarshalAsAttribute", _) => attribute.marshal_as(),
        _ => return Ok(false),
    }
    .map(|()| true)
}

fn require(condition: bool, otherwise: &str) -> Result<()> {
    if condition { Ok(()) } else { Err(refuse(otherwise)) }
}

fn refuse(reason: &str) -> Error {
    Error::raise("System.ArgumentException", format!("The attribute is not valid: {reason}."))
}

struct Attribute<'a> {
    image: &'a Image<'a>,
    draft: &'a Draft,
    owner: Token,
    /// That of the constructor, which has one at most.
    parameter: Option<Element>,
    arguments: Blob<'a>,
}

impl Attribute<'_> {
    fn belongs_on(&self, table: Table) -> Result<()> {
        require(self.owner.table() == Some(table), "it does not apply to this kind of member")
    }

    /// The constructor's argument, which may be an enum or a `short`.
    fn number(&mut self) -> Result<u32> {
        Ok(match self.parameter {
            None => 0,
            Some(Element::I2) => self.arguments.u16()?.into(),
            Some(_) => self.arguments.u32()?,
        })
    }

    fn flag(&self, table: Table, flag: impl Into<u32>) -> Result<()> {
        self.belongs_on(table)?;
        Ok(self.draft.update(self.owner, "flags", |old| old | flag.into())?)
    }

    fn set_impl_flags(&self, cleared: u16, set: u16) -> Result<()> {
        self.belongs_on(Table::MethodDef)?;
        Ok(self.draft.update(self.owner, "impl_flags", |old| old & !u32::from(cleared) | u32::from(set))?)
    }

    fn method_impl(&mut self) -> Result<()> {
        let options = self.number()?;
        let code_type = NamedArguments::parse(self.arguments)?.number("MethodCodeType");
        let mask = u32::from(method_impls::CODE_TYPE_MASK);
        require(options & mask == 0 && code_type.is_none_or(|code| code <= mask), "it has an unknown option")?;
        let cleared = if code_type.is_some() { method_impls::CODE_TYPE_MASK } else { 0 };
        self.set_impl_flags(cleared, (options | code_type.unwrap_or(0)) as u16)
    }

    fn field_offset(&mut self) -> Result<()> {
        self.belongs_on(Table::Field)?;
        let offset = self.number()?;
        require(offset as i32 >= 0, "the offset is negative")?;
        self.draft.replace(Table::FieldLayout, self.owner, &[Number(offset), Row(self.owner)]);
        Ok(())
    }

    fn struct_layout(&mut self) -> Result<()> {
        self.belongs_on(Table::TypeDef)?;
        let layout = match self.number()? {
            0 => types::SEQUENTIAL_LAYOUT,
            2 => types::EXPLICIT_LAYOUT,
            3 => types::AUTO_LAYOUT,
            _ => return Err(refuse("it has an unknown LayoutKind")),
        };
        let named = NamedArguments::parse(self.arguments)?;
        let format = match named.number("CharSet") {
            None => self.image.type_flags(self.owner.row()) & types::STRING_FORMAT_MASK,
            Some(2) => types::ANSI_CLASS,
            Some(3) => types::UNICODE_CLASS,
            Some(4) => types::AUTO_CLASS,
            Some(_) => return Err(refuse("it has an unknown CharSet")),
        };
        let earlier = self.image.class_layout_of(self.owner.row());
        let packing = named.number("Pack").or(earlier.map(|row| row.packing.into())).unwrap_or(0);
        let size = named.number("Size").or(earlier.map(|row| row.size)).unwrap_or(0);
        require(packing <= 128 && packing.count_ones() <= 1, "Pack must be a power of two up to 128")?;
        require(size as i32 >= 0, "Size is negative")?;
        if earlier.is_some() || packing != 0 || size != 0 {
            self.draft.replace(Table::ClassLayout, self.owner, &[Number(packing), Number(size), Row(self.owner)]);
        }
        let kept = !(types::LAYOUT_MASK | types::STRING_FORMAT_MASK);
        Ok(self.draft.update(self.owner, "flags", |old| old & kept | layout | format)?)
    }

    fn dll_import(&mut self) -> Result<()> {
        self.belongs_on(Table::MethodDef)?;
        let library = self.arguments.ser_string()?.unwrap_or_default();
        require(!library.is_empty(), "it names no library")?;
        let named = NamedArguments::parse(self.arguments)?;
        let switch = |name, on: u16, off: u16| named.flag(name).map_or(0, |is_on| if is_on { on } else { off });
        let flags = (named.number("CallingConvention").unwrap_or(1) as u16) << 8 & pinvoke::CALL_CONV_MASK
            | (named.number("CharSet").unwrap_or(0).saturating_sub(1) as u16) << 1 & pinvoke::CHAR_SET_MASK
            | switch("ExactSpelling", pinvoke::NO_MANGLE, 0)
            | switch("SetLastError", pinvoke::SUPPORTS_LAST_ERROR, 0)
            | switch("BestFitMapping", pinvoke::BEST_FIT_ON, pinvoke::BEST_FIT_OFF)
            | switch("ThrowOnUnmappableChar", pinvoke::THROW_ON_UNMAPPABLE_ON, pinvoke::THROW_ON_UNMAPPABLE_OFF);
        let name = named.text("EntryPoint").unwrap_or(self.image.method_def(self.owner.row())?.name);
        let library = self.draft.add(Table::ModuleRef, Token::NIL, &[Text(library)]);
        let row = [Number(flags.into()), Row(self.owner), Text(name), Row(library)];
        self.draft.replace(Table::ImplMap, self.owner, &row);
        let preserved = if named.flag("PreserveSig") == Some(false) { 0 } else { method_impls::PRESERVE_SIG };
        self.set_impl_flags(method_impls::PRESERVE_SIG, preserved)?;
        self.flag(Table::MethodDef, methods::PINVOKE_IMPL)
    }

    fn marshal_as(&mut self) -> Result<()> {
        let is_field = self.owner.table() == Some(Table::Field);
        let descriptor = descriptor(self.number()?, &NamedArguments::parse(self.arguments)?, is_field)?;
        let (owners, flag) = match self.owner.table() {
            Some(Table::Field) => (vec![self.owner], fields::HAS_FIELD_MARSHAL),
            Some(Table::Property) => (self.values_of_property()?, params::HAS_FIELD_MARSHAL),
            _ => (self.belongs_on(Table::Param).map(|()| vec![self.owner])?, params::HAS_FIELD_MARSHAL),
        };
        owners.into_iter().try_for_each(|owner| {
            self.draft.replace(Table::FieldMarshal, owner, &[Row(owner), Bytes(&descriptor)]);
            Ok(self.draft.update(owner, "flags", |old| old | u32::from(flag))?)
        })
    }

    /// The getter's result and the setter's last parameter, where those have been defined.
    fn values_of_property(&self) -> Result<Vec<Token>> {
        let mut found = Vec::new();
        for row in self.image.semantics_of(self.owner) {
            let accessor = self.image.method_semantics(row)?;
            let sequence = match accessor.semantics {
                semantics::GETTER => 0,
                semantics::SETTER => {
                    Blob::new(self.image.method_def(accessor.method)?.signature).method_header()?.param_count
                }
                _ => continue,
            };
            let is_value = |&row: &u32| self.image.param(row).is_ok_and(|row| u32::from(row.sequence) == sequence);
            found.extend(self.image.params_of(accessor.method).find(is_value).map(|row| Token::new(Table::Param, row)));
        }
        Ok(found)
    }
}

/// Encodes a `MarshalAs` (ECMA-335 II.23.4).
fn descriptor(kind: u32, named: &NamedArguments, is_field: bool) -> Result<Vec<u8>> {
    let kind = u8::try_from(kind).ok().filter(u8::is_ascii).ok_or_else(|| refuse("it has an unknown UnmanagedType"))?;
    let [element, size, size_parameter, variant] =
        ["ArraySubType", "SizeConst", "SizeParamIndex", "SafeArraySubType"].map(|name| named.number(name));
    let excludes = |others: &[Option<u32>]| require(others.iter().all(Option::is_none), "its arguments conflict");
    let (numbers, texts) = match kind {
        unmanaged::BY_VAL_TSTR | unmanaged::BY_VAL_ARRAY if !is_field => return Err(refuse("it is only for fields")),
        unmanaged::BY_VAL_TSTR => {
            excludes(&[element, size_parameter, variant])?;
            (vec![Some(size.ok_or_else(|| refuse("it needs a SizeConst"))?)], vec![])
        }
        unmanaged::BY_VAL_ARRAY => {
            excludes(&[size_parameter, variant])?;
            (vec![size.or(Some(1)), element], vec![])
        }
        unmanaged::LP_ARRAY => {
            excludes(&[variant, element.filter(|&element| element == u32::from(unmanaged::CUSTOM))])?;
            // A size needs an index before it, and then a flag to say whether that is meant.
            let (index, is_meant) =
                (size_parameter.or(size.and(Some(0))), size.and(Some(size_parameter.is_some().into())));
            (vec![element.or(Some(unmanaged::UNSPECIFIED.into())), index, size, is_meant], vec![])
        }
        unmanaged::SAFE_ARRAY => {
            excludes(&[element, size, size_parameter])?;
            (vec![variant], Vec::from_iter(variant.and(named.text("SafeArrayUserDefinedSubType"))))
        }
        unmanaged::IUNKNOWN | unmanaged::IDISPATCH | unmanaged::INTERFACE => {
            (vec![named.number("IidParameterIndex")], vec![])
        }
        unmanaged::CUSTOM => {
            let class = named.text("MarshalType").or(named.text("MarshalTypeRef"));
            let class = class.ok_or_else(|| refuse("it names no marshaler"))?;
            (vec![], vec!["", "", class, named.text("MarshalCookie").unwrap_or_default()])
        }
        _ => (vec![], vec![]),
    };
    let mut bytes = vec![kind];
    let numbers = numbers.into_iter().flatten().map(|number| (number, ""));
    for (number, text) in numbers.chain(texts.into_iter().map(|text| (text.len() as u32, text))) {
        require(number < 1 << 29, "a number in it is negative or too large")?;
        // The longest of the compressed forms holds any number.
        bytes.extend((number | 0xC000_0000).to_be_bytes().into_iter().chain(text.bytes()));
    }
    Ok(bytes)
}
