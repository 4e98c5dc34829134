//! `Type.GUID`: what `[Guid]` states, or else a name-based UUID (RFC 4122, version 3) of a description of the type.
//!
//! Programs store these, so the description is dotnet's, byte for byte. That of an interface is its name and the
//! signatures of its public members. That of any other type is its name and its assembly's identity.

use ilrun_metadata::flags::{fields, methods, signatures};
use ilrun_metadata::{Blob, Element, Image, Table, Token};
use ilrun_vm::{Error, Result, Ty};

const INTEROP: &str = "System.Runtime.InteropServices";
const NAMESPACE: u128 = 0x69F9CBC9_DA05_11D1_9408_0000F8083460;

/// As a `System.Guid` holds it.
pub fn guid_of(ty: Ty) -> Result<[u8; 16]> {
    let mut bytes = match stated(ty)? {
        0 => derived(ty.definition())?,
        number => number.to_be_bytes(),
    };
    // The first three groups are stored as little-endian integers.
    [0..4, 4..6, 6..8].into_iter().for_each(|group| bytes[group].reverse());
    Ok(bytes)
}

fn stated(ty: Ty) -> Result<u128> {
    let Some(value) = ty.assembly.image().find_attribute(ty.token(), INTEROP, "GuidAttribute") else { return Ok(0) };
    let text = Blob::new(value.get(2..).unwrap_or_default()).ser_string()?.unwrap_or_default();
    let number = u128::from_str_radix(&text.replace(['-', '{', '}'], ""), 16);
    number.map_err(|_| Error::bad_image(format!("The GUID of '{ty}' is malformed.")))
}

fn derived(ty: Ty) -> Result<[u8; 16]> {
    let (image, mut text) = (ty.assembly.image(), NAMESPACE.to_be_bytes().to_vec());
    text.extend(wide(&full_name(ty)?));
    if ty.is_interface() { describe_members(image, ty.row, &mut text) } else { describe_assembly(image, &mut text) }?;
    text.resize(text.len().next_multiple_of(2), 0);
    let mut bytes = md5::compute(text).0;
    (bytes[6], bytes[8]) = (bytes[6] & 0x0F | 0x30, bytes[8] & 0x3F | 0x80);
    Ok(bytes)
}

fn wide(text: &str) -> impl Iterator<Item = u8> {
    text.encode_utf16().flat_map(u16::to_le_bytes)
}

fn dotted(namespace: &str, name: &str) -> String {
    if namespace.is_empty() { name.to_owned() } else { format!("{namespace}.{name}") }
}

fn full_name(ty: Ty) -> Result<String> {
    let own = dotted(ty.namespace(), ty.name());
    Ok(if let Some(outer) = ty.enclosing()? { format!("{}+{own}", full_name(outer)?) } else { own })
}

fn describe_assembly(image: &Image, text: &mut Vec<u8>) -> Result<()> {
    let assembly = image.assembly(1)?;
    let fold = |letter: char| if matches!(letter, '.' | ' ') { '_' } else { letter.to_ascii_lowercase() };
    text.extend(wide(&assembly.name.chars().map(fold).collect::<String>()));
    text.extend(b"TypeLib");
    // The major version is there twice, and the minor one only if it is not zero.
    let version = [assembly.major, assembly.major, assembly.build, assembly.revision];
    text.extend(version.into_iter().chain(Some(assembly.minor).filter(|&minor| minor != 0)).flat_map(u16::to_le_bytes));
    text.extend(assembly.public_key);
    Ok(())
}

fn describe_members(image: &Image, type_row: u32, text: &mut Vec<u8>) -> Result<()> {
    let is_hidden =
        |member| matches!(image.find_attribute(member, INTEROP, "ComVisibleAttribute"), Some([_, _, 0, ..]));
    for row in image.methods_of(type_row) {
        let (method, token) = (image.method_def(row)?, Token::new(Table::MethodDef, row));
        if method.flags & methods::ACCESS_MASK == methods::PUBLIC
            && image.generic_params_of(token).is_empty()
            && !is_hidden(token)
        {
            Printer::new(image, method.signature, text).method()?;
            for row in image.params_of(row) {
                let parameter = image.param(row)?;
                text.extend((parameter.sequence != 0).then_some(parameter.flags as u8));
            }
        }
    }
    for row in image.fields_of(type_row) {
        let field = image.field(row)?;
        if field.flags & fields::ACCESS_MASK == fields::PUBLIC && !is_hidden(Token::new(Table::Field, row)) {
            Printer::new(image, field.signature.get(1..).unwrap_or_default(), text).whole_type()?;
            // The last letter of a field's type is left out.
            text.pop();
        }
    }
    Ok(())
}

/// Writes a signature in an early notation of the IL assembler.
struct Printer<'a> {
    image: &'a Image<'a>,
    blob: Blob<'a>,
    text: &'a mut Vec<u8>,
}

impl<'a> Printer<'a> {
    fn new(image: &'a Image<'a>, signature: &'a [u8], text: &'a mut Vec<u8>) -> Self {
        Printer { image, blob: Blob::new(signature), text }
    }

    fn put(&mut self, text: &str) {
        self.text.extend(text.as_bytes());
    }

    fn method(&mut self) -> Result<()> {
        const CONVENTIONS: [&str; 6] =
            ["", "unmanaged cdecl ", "unmanaged stdcall ", "unmanaged thiscall ", "unmanaged fastcall ", "vararg "];
        let header = self.blob.method_header()?;
        self.put(if header.has_this { "instance " } else { "" });
        self.put(if header.convention <= signatures::VAR_ARG {
            CONVENTIONS[usize::from(header.convention)]
        } else {
            ""
        });
        self.whole_type()?;
        self.list("(", header.param_count, ")")
    }

    fn list(&mut self, open: &str, count: u32, close: &str) -> Result<()> {
        self.put(open);
        for index in 0..count {
            self.put(if index == 0 { "" } else { "," });
            self.whole_type()?;
        }
        self.put(close);
        Ok(())
    }

    fn class(&mut self, kind: &str, token: Token) -> Result<()> {
        let (namespace, name) = match token.table() {
            Some(Table::TypeDef) => self.image.type_def(token.row()).map(|row| (row.namespace, row.name))?,
            Some(Table::TypeRef) => self.image.type_ref(token.row()).map(|row| (row.namespace, row.name))?,
            _ => return Err(Error::unimplemented("the GUID of an interface with a constructed type as a modifier")),
        };
        self.put(&format!("{kind} {}", dotted(namespace, name)));
        Ok(())
    }

    fn whole_type(&mut self) -> Result<()> {
        // This bounds the recursion.
        { self.blob }.skip_type()?;
        while let Some(modifier) = self.blob.modifier()? {
            self.class(if modifier.required { "required_modifier" } else { "optional_modifier" }, modifier.class)?;
            self.put(" ");
        }
        let element = self.blob.element()?;
        if matches!(element, Element::SzArray | Element::Array | Element::Ptr | Element::ByRef | Element::GenericInst) {
            self.whole_type()?;
        }
        let word = match element {
            Element::Class | Element::ValueType => {
                let token = self.blob.type_token()?;
                return self.class(if element == Element::Class { "class" } else { "value class" }, token);
            }
            Element::GenericInst => {
                let count = self.blob.compressed()?;
                return self.list("<", count, ">");
            }
            Element::FnPtr => {
                self.put("fnptr ");
                return self.method();
            }
            Element::Array => &format!("[{}]", ",".repeat(self.blob.array_shape()?.min(32) as usize - 1)),
            Element::Var => &format!("!{}", self.blob.compressed()?),
            Element::SzArray => "[]",
            Element::Ptr => "*",
            Element::ByRef => "&",
            Element::Void => "void",
            Element::Boolean => "bool",
            Element::Char => "wchar",
            Element::I1 => "int8",
            Element::I2 => "int16",
            Element::I4 => "int32",
            Element::I8 => "int64",
            Element::I => "int",
            Element::U1 => "unsigned int8",
            Element::U2 => "unsigned int16",
            Element::U4 => "unsigned int32",
            Element::U8 => "unsigned int64",
            Element::U => "unsigned int",
            Element::R4 => "float32",
            Element::R8 => "float64",
            Element::Object => "class System.Object",
            Element::String => "class System.String",
            Element::TypedByRef => "refany",
            _ => return Err(Error::bad_image("The signature is incorrect.")),
        };
        self.put(word);
        Ok(())
    }
}
