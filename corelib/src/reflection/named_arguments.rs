//! Reads the named arguments of an attribute that the runtime itself acts on (ECMA-335 II.23.3).
//!
//! No type is loaded, which those attributes allow: all their enums have 32 bits.

use ilrun_metadata::{Blob, Element};
use ilrun_vm::{Error, Result};

const SYSTEM_TYPE: u8 = 0x50;
const ENUM: u8 = 0x55;

#[derive(Default)]
pub struct NamedArguments<'a> {
    numbers: Vec<(&'a str, u32)>,
    /// Strings, and the names of types.
    texts: Vec<(&'a str, &'a str)>,
}

impl<'a> NamedArguments<'a> {
    /// Takes what follows the constructor's arguments.
    pub fn parse(mut blob: Blob<'a>) -> Result<NamedArguments<'a>> {
        let mut found = NamedArguments::default();
        for _ in 0..if blob.is_empty() { 0 } else { blob.u16()? } {
            let [_field_or_property, code] = blob.array()?;
            if code == ENUM {
                blob.ser_string()?;
            }
            let name = blob.ser_string()?.unwrap_or_default();
            match (Element::from_byte(code), code) {
                (Some(Element::Boolean), _) => found.numbers.push((name, blob.byte()?.into())),
                (Some(Element::I2), _) => found.numbers.push((name, blob.u16()? as i16 as u32)),
                (Some(Element::I4), _) | (_, ENUM) => found.numbers.push((name, blob.u32()?)),
                (Some(Element::String), _) | (_, SYSTEM_TYPE) => {
                    found.texts.push((name, blob.ser_string()?.unwrap_or_default()))
                }
                _ => return Err(Error::plain("System.Reflection.CustomAttributeFormatException")),
            }
        }
        Ok(found)
    }

    pub fn number(&self, wanted: &str) -> Option<u32> {
        self.numbers.iter().find(|(name, _)| *name == wanted).map(|&(_, number)| number)
    }

    pub fn flag(&self, wanted: &str) -> Option<bool> {
        self.number(wanted).map(|number| number != 0)
    }

    pub fn text(&self, wanted: &str) -> Option<&'a str> {
        self.texts.iter().find(|(name, _)| *name == wanted).map(|&(_, text)| text)
    }
}
