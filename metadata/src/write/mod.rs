//! Writes assemblies: new ones, and changed copies of others. The same calls always give the same bytes.
//!
//! ```
//! use ilrun_metadata::flags::{methods, types};
//! use ilrun_metadata::write::{Code, Type, Writer, method_signature};
//! use ilrun_metadata::{Element, Image, Opcode};
//!
//! let (void, string) = (Type::Plain(Element::Void), Type::Plain(Element::String));
//! let mut writer = Writer::new("hello");
//! let object = writer.type_ref("System.Runtime", "System", "Object");
//! let console = writer.type_ref("System.Console", "System", "Console");
//! let write_line = writer.member_ref(console, "WriteLine", &method_signature(false, &void, &[string]));
//!
//! writer.add_type(types::PUBLIC, "", "Program", object);
//! let main = writer.add_method(methods::STATIC, "Main", &method_signature(false, &void, &[]));
//! let mut code = Code::new();
//! code.token(Opcode::Ldstr, writer.user_string("Hello")).token(Opcode::Call, write_line).op(Opcode::Ret);
//! writer.set_code(main, &code)?;
//! writer.set_entry_point(main);
//!
//! let file = writer.finish()?;
//! assert_eq!(Image::parse(&file)?.entry_point(), Some(main));
//! # Ok::<(), ilrun_metadata::BadImage>(())
//! ```

mod body;
mod code;
mod copy;
mod pe;
mod signature;
mod streams;

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};

pub use code::{Assembled, Code, Handler, Label};
pub use signature::{Type, field_signature, instantiation_signature, locals_signature, method_signature};

use crate::error::bad;
use crate::layout::{Column, column};
use crate::{MethodBody, Result, Table, Token, Value};
use pe::Contents;
use streams::Streams;

/// The major version that references get.
const DOTNET_VERSION: u32 = 10;

/// An assembly in the making. Rows keep the tokens under which they were added.
pub struct Writer {
    streams: Streams,
    contents: Contents,
    /// Bodies that are alike are stored once. This gives their addresses.
    bodies: HashMap<Vec<u8>, u32>,
    /// So are references, signatures and specifications.
    shared_rows: HashMap<(Table, Vec<u32>), Token>,
    /// Whether the module's identifier is still to be derived from its contents.
    is_new: bool,
}

impl Writer {
    /// Starts an assembly that has only its `<Module>` type.
    pub fn new(name: &str) -> Self {
        const SHA1: u32 = 0x8004;
        let mut writer = Self { is_new: true, ..Self::holding(Streams::new()) };
        let (zero, one) = (Value::Number(0), Value::Number(1));
        writer.add(Table::Module, &[zero, Value::Text(&format!("{name}.dll")), Value::Bytes(&[0; 16])]);
        writer.add(Table::Assembly, &[Value::Number(SHA1), one, zero, zero, zero, zero, zero, Value::Text(name)]);
        writer.add_type(0, "", "<Module>", Token::NIL);
        writer
    }

    fn holding(streams: Streams) -> Self {
        let (bodies, shared_rows) = Default::default();
        Self { streams, contents: Contents::default(), bodies, shared_rows, is_new: false }
    }

    /// Adds a row of any table. Columns that are left out at the end are zero.
    ///
    /// A table that must be sorted is sorted at the end, unless other rows can point into it. Add the rows of those,
    /// such as generic parameters, in order.
    pub fn add(&mut self, table: Table, values: &[Value<'_>]) -> Token {
        let cells = self.streams.cells(table, values);
        self.streams.push(table, &cells)
    }

    /// Like [`add`](Self::add), but gives the earlier row if this has added the same one before.
    pub fn share(&mut self, table: Table, values: &[Value<'_>]) -> Token {
        let key = (table, self.streams.cells(table, values));
        *self.shared_rows.entry(key).or_insert_with_key(|(_, cells)| self.streams.push(table, cells))
    }

    /// Refers to a top-level type of another assembly.
    pub fn type_ref(&mut self, assembly: &str, namespace: &str, name: &str) -> Token {
        let mut reference = [Value::Number(0); 7];
        (reference[0], reference[6]) = (Value::Number(DOTNET_VERSION), Value::Text(assembly));
        let scope = self.share(Table::AssemblyRef, &reference);
        self.share(Table::TypeRef, &[Value::Token(scope), Value::Text(name), Value::Text(namespace)])
    }

    /// A token for any type.
    pub fn type_spec(&mut self, ty: &Type) -> Token {
        self.share(Table::TypeSpec, &[Value::Bytes(&ty.signature())])
    }

    /// Refers to a method or a field.
    pub fn member_ref(&mut self, parent: Token, name: &str, signature: &[u8]) -> Token {
        self.share(Table::MemberRef, &[Value::Token(parent), Value::Text(name), Value::Bytes(signature)])
    }

    /// Instantiates a generic method.
    pub fn method_spec(&mut self, method: Token, arguments: &[Type]) -> Token {
        self.share(Table::MethodSpec, &[Value::Token(method), Value::Bytes(&instantiation_signature(arguments))])
    }

    /// The operand of a `calli`, or the locals of a body.
    pub fn stand_alone_sig(&mut self, signature: &[u8]) -> Token {
        self.share(Table::StandAloneSig, &[Value::Bytes(signature)])
    }

    /// The operand of an `ldstr`.
    pub fn user_string(&mut self, text: &str) -> Token {
        self.streams.user_string(text)
    }

    /// Adds a type. It owns the fields and methods that are added before the next type.
    pub fn add_type(&mut self, flags: u32, namespace: &str, name: &str, extends: Token) -> Token {
        let (fields, methods) = (self.next_row(Table::Field), self.next_row(Table::MethodDef));
        let (name, namespace) = (Value::Text(name), Value::Text(namespace));
        self.add(Table::TypeDef, &[Value::Number(flags), name, namespace, Value::Token(extends), fields, methods])
    }

    pub fn add_field(&mut self, flags: u16, name: &str, ty: &Type) -> Token {
        self.add(Table::Field, &[Value::Number(flags.into()), Value::Text(name), Value::Bytes(&field_signature(ty))])
    }

    /// Adds a method with no body yet, so that bodies can call methods that come after them.
    pub fn add_method(&mut self, flags: u16, name: &str, signature: &[u8]) -> Token {
        let (zero, flags, params) = (Value::Number(0), Value::Number(flags.into()), self.next_row(Table::Param));
        self.add(Table::MethodDef, &[zero, zero, flags, Value::Text(name), Value::Bytes(signature), params])
    }

    /// Embeds a public resource.
    pub fn add_resource(&mut self, name: &str, data: &[u8]) -> Token {
        let (offset, flags) = (self.contents.add_resource(data), crate::flags::resources::PUBLIC);
        self.add(Table::ManifestResource, &[Value::Number(offset), Value::Number(flags), Value::Text(name)])
    }

    /// Changes a number in a row, such as a method's `impl_flags`. The column is named as in the row's struct.
    pub fn set(&mut self, token: Token, column: &str, number: u32) -> Result<()> {
        let column = token.table().and_then(|table| {
            Some(Column { table, index: table.column_names().iter().position(|&name| name == column)? })
        });
        *self.streams.cell(column.ok_or_else(|| bad!("{token:?} has no such column"))?, token)? = number;
        Ok(())
    }

    /// Assembles a method's body. What it calls must have been added by now.
    pub fn set_code(&mut self, method: Token, code: &Code) -> Result<()> {
        let assembled = code.assemble(|token| self.streams.call_signature(token))?;
        self.set_body(method, &assembled.body())
    }

    /// Gives a method a body exactly as it is.
    pub fn set_body(&mut self, method: Token, body: &MethodBody<'_>) -> Result<()> {
        let store = |bytes: &Vec<u8>| self.contents.add_data(bytes, if body.is_tiny() { 1 } else { 4 });
        let rva = *self.bodies.entry(body.to_bytes()).or_insert_with_key(store);
        self.streams.cell(column!(MethodDef.rva), method).map(|cell| *cell = rva)
    }

    pub fn set_entry_point(&mut self, method: Token) {
        self.contents.entry_point = method;
    }

    /// The bytes of the file.
    pub fn finish(mut self) -> Result<Vec<u8>> {
        if self.is_new {
            let halves = [0, 1].map(|half| {
                let mut hasher = DefaultHasher::new();
                (half, &self.streams, &self.contents).hash(&mut hasher);
                hasher.finish().to_le_bytes()
            });
            self.streams.guids[..16].copy_from_slice(halves.as_flattened());
        }
        self.contents.file(&self.streams.finish()?)
    }

    fn next_row(&self, table: Table) -> Value<'static> {
        Value::Number(self.streams.row_count(table) + 1)
    }
}

/// Appends little-endian integers and padding.
trait Append {
    fn halves(&mut self, values: &[u16]);
    fn words(&mut self, values: &[u32]);
    fn align(&mut self, alignment: usize);
    /// The encoding that [`crate::Blob::compressed`] reads.
    fn compressed(&mut self, value: u32);
}

impl Append for Vec<u8> {
    fn halves(&mut self, values: &[u16]) {
        self.extend(values.iter().flat_map(|value| value.to_le_bytes()));
    }

    fn words(&mut self, values: &[u32]) {
        self.extend(values.iter().flat_map(|value| value.to_le_bytes()));
    }

    fn align(&mut self, alignment: usize) {
        self.resize(self.len().next_multiple_of(alignment), 0);
    }

    fn compressed(&mut self, value: u32) {
        match value {
            0..0x80 => self.push(value as u8),
            0x80..0x4000 => self.extend((value as u16 | 0x8000).to_be_bytes()),
            _ => self.extend((value | 0xC000_0000).to_be_bytes()),
        }
    }
}
