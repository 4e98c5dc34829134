//! Decodes the values of custom attributes (ECMA-335 II.23.3), and runs their constructors.

use super::invoke::construct;
use super::objects::*;
use super::types::is_visible;
use crate::arguments::{ObjectSlot, Out, QCall};
use ilrun_metadata::{Blob, Element};
use ilrun_vm::{Assembly, Error, Method, Object, Result, Thread, Ty, TypeKind, offsets};

const PROLOG: u16 = 1;
const SYSTEM_TYPE: u8 = 0x50;
const BOXED: u8 = 0x51;
const PROPERTY: u8 = 0x54;
const ENUM: u8 = 0x55;
const NULL_STRING: u8 = 0xFF;
/// Arrays of objects that hold arrays may nest this deep.
const MAX_DEPTH: u32 = 64;

natives! {
    qcall {
        fn CustomAttribute_CreateCustomAttributeInstance(
            thread, module: QCall<Assembly>, _class: ObjectSlot, constructor: ObjectSlot, cursor: Out<*const u8>,
            end: *const u8, named_count: Out<u32>, result: ObjectSlot,
        ) -> Result<()> {
            let constructor = method_of(constructor.object()?)?;
            Decoder::run(thread, module.0, cursor, end, |decoder| {
                result.set(decoder.construct(constructor)?);
                named_count.set(if decoder.blob.is_empty() { 0 } else { u16::from_le_bytes(decoder.bytes()?).into() });
                Ok(())
            })
        }

        fn CustomAttribute_CreatePropertyOrFieldData(
            thread, module: QCall<Assembly>, cursor: Out<*const u8>, end: *const u8, name: ObjectSlot,
            is_property: Out<u32>, ty: ObjectSlot, value: ObjectSlot,
        ) -> Result<()> {
            Decoder::run(thread, module.0, cursor, end, |decoder| {
                is_property.set((decoder.bytes()? == [PROPERTY]).into());
                let stated = decoder.stated_type()?;
                name.set_text(thread, decoder.text()?.ok_or_else(malformed)?)?;
                value.set(decoder.value(stated, 0)?);
                ty.set(stated.object()?);
                Ok(())
            })
        }

        fn CustomAttribute_ParseAttributeUsageAttribute(
            start: Out<u8>, length: u32, targets: Out<u32>, allows_multiple: Out<u32>, is_inherited: Out<u32>,
        ) -> bool {
            let parse = |blob: &mut Blob| {
                blob.u16()?;
                targets.set(blob.u32()?);
                allows_multiple.set(0);
                is_inherited.set(1);
                for _ in 0..blob.u16()? {
                    blob.take(2)?; // a property, of type bool
                    let setting = if blob.ser_string()? == Some("Inherited") { is_inherited } else { allows_multiple };
                    setting.set(blob.byte()?.into());
                }
                ilrun_metadata::Result::Ok(())
            };
            // SAFETY: CoreLib passed the address of that many.
            parse(&mut Blob::new(unsafe { start.slice(length as usize) })).is_ok()
        }

        /// Compilers check access, so only what an assembly keeps to itself is refused.
        fn RuntimeMethodHandle_IsCAVisibleFromDecoratedType(
            class: QCall<Ty>, _constructor: Option<Method>, _decorated: QCall<Option<Ty>>, user: QCall<Assembly>,
        ) -> Result<bool> {
            let mut outermost = class.0.loaded_definition()?;
            while let Some(outer) = outermost.enclosing()? {
                outermost = outer;
            }
            Ok(is_visible(outermost)? || user.0.sees_internals_of(outermost.assembly))
        }
    }
}

/// The type that a name in one of an assembly's attributes stands for.
pub fn type_named(thread: &Thread, assembly: Assembly, name: &str) -> Result<Ty> {
    let words = [thread.new_string(name)?.into(), module_object(assembly)?.into()];
    let resolver = ("System.Reflection", "TypeNameResolver");
    type_of(call_static(thread, resolver, "GetTypeReferencedByCustomAttribute", &words)?.ok_or_else(malformed)?)
}

fn malformed() -> Error {
    Error::plain("System.Reflection.CustomAttributeFormatException")
}

struct Decoder<'a> {
    thread: &'a Thread,
    /// Gives meaning to the names of types.
    assembly: Assembly,
    blob: Blob<'a>,
}

impl<'a> Decoder<'a> {
    /// Decodes from a cursor of CoreLib's, and moves that past what was read.
    fn run(
        thread: &'a Thread,
        assembly: Assembly,
        cursor: Out<*const u8>,
        end: *const u8,
        action: impl FnOnce(&mut Decoder<'a>) -> Result<()>,
    ) -> Result<()> {
        // SAFETY: CoreLib passes a position in a blob of metadata, and the blob's end.
        let bytes = unsafe { std::slice::from_raw_parts(cursor.get(), end as usize - cursor.get() as usize) };
        let mut decoder = Decoder { thread, assembly, blob: Blob::new(bytes) };
        action(&mut decoder)?;
        cursor.set(decoder.blob.rest().as_ptr());
        Ok(())
    }

    fn bytes<const N: usize>(&mut self) -> Result<[u8; N]> {
        self.blob.array().map_err(|_| malformed())
    }

    fn text(&mut self) -> Result<Option<&'a str>> {
        self.blob.ser_string().map_err(|_| malformed())
    }

    /// A compiler writes half a surrogate pair as if it were a character, which is not valid UTF-8.
    fn string(&mut self) -> Result<Option<Object>> {
        if self.blob.rest().first() == Some(&NULL_STRING) {
            return self.bytes::<1>().map(|_| None);
        }
        self.thread.new_string(&String::from_utf8_lossy(self.blob.counted().map_err(|_| malformed())?)).map(Some)
    }

    fn construct(&mut self, constructor: Method) -> Result<Option<Object>> {
        if !self.blob.is_empty() && u16::from_le_bytes(self.bytes()?) != PROLOG {
            return Err(malformed());
        }
        let parameters = &constructor.signature()?.parameters;
        let values =
            self.thread.new_vector(self.thread.runtime().core().object.vector()?, parameters.len() as isize)?;
        let mut addresses = Vec::with_capacity(parameters.len());
        for (index, &parameter) in parameters.iter().enumerate() {
            let value = self.value(parameter, 0)?;
            values.set_element(index, value)?;
            let boxed = value.filter(|_| parameter.is_value_type());
            addresses
                .push(boxed.map_or(values.at(offsets::ELEMENTS + 8 * index as u32), |boxed| boxed.at(offsets::DATA)));
        }
        // SAFETY: each argument was decoded as its parameter's type.
        let attribute = unsafe { construct(self.thread, constructor, &addresses) };
        // The collector does not see `addresses`.
        std::hint::black_box(values);
        attribute
    }

    /// The type that precedes a named argument or a boxed value.
    fn stated_type(&mut self) -> Result<Ty> {
        let (runtime, core) = (self.thread.runtime(), self.thread.runtime().core());
        let [mut code] = self.bytes()?;
        let is_array = code == Element::SzArray as u8;
        if is_array {
            [code] = self.bytes()?;
        }
        let ty = match code {
            SYSTEM_TYPE => runtime.corelib_type("System", "Type")?,
            BOXED => core.object,
            ENUM => type_of(self.named_type()?.ok_or_else(malformed)?)?,
            _ => Element::from_byte(code).and_then(|element| core.of_element(element)).ok_or_else(malformed)?,
        };
        if is_array { ty.vector() } else { Ok(ty) }
    }

    fn named_type(&mut self) -> Result<Option<Object>> {
        let object = self.text()?.map(|name| type_named(self.thread, self.assembly, name)?.object()).transpose()?;
        Ok(object.map(|object| object.on(self.thread)))
    }

    /// The next value, boxed if it is a number.
    fn value(&mut self, ty: Ty, depth: u32) -> Result<Option<Object>> {
        match (&ty.kind, ty.element) {
            _ if depth > MAX_DEPTH => Err(malformed()),
            (TypeKind::Vector(element), _) => self.array(*element, depth),
            (_, Some(Element::String)) => self.string(),
            (_, Some(Element::Object)) => self.stated_type().and_then(|stated| self.value(stated, depth + 1)),
            _ if ty.is_core("System", "Type") => self.named_type(),
            _ => {
                let bytes = self.numbers(ty, 1)?;
                // SAFETY: the bytes are one value of a type that holds no references.
                unsafe { self.thread.box_value(ty, bytes.as_ptr()) }
            }
        }
    }

    /// The bytes of some primitives or enums.
    fn numbers(&mut self, ty: Ty, count: usize) -> Result<&'a [u8]> {
        let is_number =
            ty.underlying().element.is_some_and(|element| (Element::Boolean..=Element::R8).contains(&element));
        self.blob.take(count * ty.size() as usize).ok().filter(|_| is_number).ok_or_else(malformed)
    }

    fn array(&mut self, element: Ty, depth: u32) -> Result<Option<Object>> {
        let length = match u32::from_le_bytes(self.bytes()?) {
            u32::MAX => return Ok(None),
            length if length as usize > self.blob.rest().len() => return Err(malformed()),
            length => length as usize,
        };
        let array = self.thread.new_vector(element.vector()?, length as isize)?;
        if element.is_reference() {
            (0..length).try_for_each(|index| array.set_element(index, self.value(element, depth + 1)?))?;
        } else {
            let bytes = self.numbers(element, length)?;
            // SAFETY: the array is new, and its elements are just these bytes.
            unsafe { array.at(offsets::ELEMENTS).copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        }
        Ok(Some(array))
    }
}
