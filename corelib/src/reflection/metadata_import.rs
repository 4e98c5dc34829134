//! CoreLib's `MetadataImport`: a thin view of the tables, whose scope is an assembly.
//!
//! Names and blobs are lent in place. A row that is missing or damaged throws `BadImageFormatException`.

use super::objects::{assembly_of, metadata_name};
use crate::arguments::{Argument, ObjectSlot, Out, Returned};
use ilrun_metadata::{Blob, Element, Image, Table, Token};
use ilrun_vm::{Assembly, Error, Object, Result};

/// The `HRESULT` of success.
struct Done;

impl Returned for Done {
    type Raw = u32;

    fn into_raw(self) -> Result<u32> {
        Ok(0)
    }
}

impl Argument for Token {
    type Raw = u32;
    const IS_PLAIN: bool = true;

    unsafe fn from_raw(raw: u32) -> Result<Token> {
        Ok(Token(raw))
    }
}

impl Returned for Token {
    type Raw = u32;

    fn into_raw(self) -> Result<u32> {
        Ok(self.0)
    }
}

#[repr(C)]
#[derive(Clone, Copy)]
struct ConstArray {
    length: u32,
    start: *const u8,
}

fn answer<T: Copy>(out: Out<T>, value: impl Into<T>) -> Result<Done> {
    out.set(value.into());
    Ok(Done)
}

fn lend(out: Out<ConstArray>, blob: &[u8]) -> Result<Done> {
    answer(out, ConstArray { length: blob.len() as u32, start: blob.as_ptr() })
}

natives! {
    "System.Reflection.MetadataImport" {
        fn GetMetadataImport(module: Object) -> Result<Assembly> { assembly_of(module) }

        fn IsValidToken(scope: Assembly, token: Token) -> bool {
            let image = scope.image();
            image.contains(token) || (token.is_user_string() && image.user_string(token.row()).is_ok())
        }

        fn GetName(scope: Assembly, token: Token, name: Out<*const u8>) -> Result<Done> {
            answer(name, metadata_name(name_of(scope.image(), token)?))
        }

        fn GetNamespace(scope: Assembly, token: Token, namespace: Out<*const u8>) -> Result<Done> {
            answer(namespace, metadata_name(scope.image().type_def(token.row())?.namespace))
        }

        fn GetParentToken(scope: Assembly, token: Token, parent: Out<Token>) -> Result<Done> {
            answer(parent, shown_token(scope, parent_of(scope.image(), token)?))
        }

        fn GetScopeProps(scope: Assembly, mvid: Out<[u8; 16]>) -> Result<Done> {
            answer(mvid, scope.image().module(1)?.mvid)
        }

        fn GetFieldDefProps(scope: Assembly, token: Token, flags: Out<u32>) -> Result<Done> {
            answer(flags, scope.image().field(token.row())?.flags)
        }

        fn GetGenericParamProps(scope: Assembly, token: Token, flags: Out<u32>) -> Result<Done> {
            answer(flags, scope.image().generic_param(token.row())?.flags)
        }

        fn GetParamDefProps(scope: Assembly, token: Token, sequence: Out<u32>, flags: Out<u32>) -> Result<Done> {
            let row = scope.image().param(token.row())?;
            sequence.set(row.sequence.into());
            answer(flags, row.flags)
        }

        fn GetEventProps(scope: Assembly, token: Token, name: Out<*const u8>, flags: Out<u32>) -> Result<Done> {
            let row = scope.image().event(token.row())?;
            name.set(metadata_name(row.name));
            answer(flags, row.flags)
        }

        fn GetPropertyProps(
            scope: Assembly, token: Token, name: Out<*const u8>, flags: Out<u32>, signature: Out<ConstArray>,
        ) -> Result<Done> {
            let row = scope.image().property(token.row())?;
            name.set(metadata_name(row.name));
            flags.set(row.flags.into());
            lend(signature, row.signature)
        }

        fn GetCustomAttributeProps(
            scope: Assembly, token: Token, constructor: Out<Token>, value: Out<ConstArray>,
        ) -> Result<Done> {
            let row = scope.image().custom_attribute(token.row())?;
            constructor.set(shown_token(scope, row.constructor));
            lend(value, row.value)
        }

        fn GetSigOfMethodDef(scope: Assembly, token: Token, out: Out<ConstArray>) -> Result<Done> {
            lend(out, signature_of(scope.image(), token)?)
        }

        fn GetSigOfFieldDef(scope: Assembly, token: Token, out: Out<ConstArray>) -> Result<Done> {
            lend(out, signature_of(scope.image(), token)?)
        }

        fn GetMemberRefProps(scope: Assembly, token: Token, out: Out<ConstArray>) -> Result<Done> {
            lend(out, signature_of(scope.image(), token)?)
        }

        fn GetSignatureFromToken(scope: Assembly, token: Token, out: Out<ConstArray>) -> Result<Done> {
            lend(out, signature_of(scope.image(), token)?)
        }

        fn GetFieldMarshal(scope: Assembly, token: Token, out: Out<ConstArray>) -> Result<Done> {
            lend(out, scope.image().marshal_of(token).map_or(&[], |row| row.native_type))
        }

        fn GetClassLayout(scope: Assembly, token: Token, packing: Out<u32>, size: Out<u32>) -> Result<Done> {
            let layout = scope.image().class_layout_of(token.row());
            packing.set(layout.map_or(0, |row| row.packing.into()));
            answer(size, layout.map_or(0, |row| row.size))
        }

        fn GetFieldOffset(
            scope: Assembly, _owner: Token, field: Token, offset: Out<u32>, found: Out<bool>,
        ) -> Result<Done> {
            let stated = scope.image().field_offset_of(field.row());
            offset.set(stated.unwrap_or(0));
            answer(found, stated.is_some())
        }

        fn GetPInvokeMap(
            scope: Assembly, token: Token, flags: Out<u32>, name: Out<*const u8>, library: Out<*const u8>,
        ) -> Result<Done> {
            let row = scope.image().impl_map_of(token.row()).ok_or_else(|| unexpected(token))?;
            flags.set(row.flags.into());
            name.set(metadata_name(row.name));
            answer(library, metadata_name(scope.image().module_ref(row.scope)?.name))
        }

        fn GetUserString(scope: Assembly, token: Token, text: Out<*const u8>, length: Out<u32>) -> Result<Done> {
            let bytes = scope.image().user_string(token.row())?;
            text.set(bytes.as_ptr());
            answer(length, bytes.len() as u32 / 2)
        }

        fn GetDefaultValue(
            scope: Assembly, token: Token, bits: Out<u64>, text: Out<*const u8>, length: Out<u32>, element: Out<u32>,
        ) -> Result<Done> {
            let constant = scope.image().constant_of(token);
            let (kind, value) = constant.map_or((Element::Void as u8, &[][..]), |row| (row.element, row.value));
            let is_text = kind == Element::String as u8;
            bits.set(if is_text { 0 } else { little_endian(value) });
            text.set(if is_text { value.as_ptr() } else { std::ptr::null() });
            length.set(value.len() as u32 >> u32::from(is_text));
            answer(element, kind)
        }
    }

    qcall {
        fn MdUtf8String_EqualsCaseInsensitive(left: Out<u8>, right: Out<u8>, length: u32) -> bool {
            // SAFETY: CoreLib passed the address of that many.
            let folded = |text: Out<u8>| String::from_utf8_lossy(unsafe { text.slice(length as usize) }).to_uppercase();
            folded(left) == folded(right)
        }

        fn MetadataImport_Enum(
            thread, scope: Assembly, kind: Token, parent: Token, length: Out<u32>, buffer: Out<u32>,
            overflow: ObjectSlot,
        ) -> Result<()> {
            let items = children_of(scope, parent, kind)?;
            if items.len() <= length.get() as usize {
                // SAFETY: CoreLib passed the address of that many.
                unsafe { buffer.slice_mut(items.len()) }.copy_from_slice(&items);
            } else {
                overflow.set(thread.new_vector_of(thread.runtime().core().i32, &items)?);
            }
            length.set(items.len() as u32);
            Ok(())
        }

        /// Decodes a marshalling descriptor (ECMA-335 II.23.4). What it leaves out stays zero.
        fn MetadataImport_GetMarshalAs(
            start: Out<u8>, length: u32, kind: Out<u32>, variant: Out<u32>, variant_class: Out<*const u8>,
            variant_class_length: Out<u32>, element: Out<u32>, size_parameter: Out<u32>, size: Out<u32>,
            marshaler: Out<*const u8>, marshaler_length: Out<u32>, cookie: Out<*const u8>, cookie_length: Out<u32>,
            iid_parameter: Out<u32>,
        ) -> Result<bool> {
            // SAFETY: CoreLib passed the address of that many.
            let mut blob = Blob::new(unsafe { start.slice(length as usize) });
            let unused = None;
            kind.set(blob.compressed()?);
            let (numbers, texts): (&[Out<u32>], &[_]) = match kind.get() {
                0x17 => (&[size], &[]),
                0x19 | 0x1A | 0x1C => (&[iid_parameter], &[]),
                0x1D => (&[variant], &[Some((variant_class, variant_class_length))]),
                0x1E => (&[size, element], &[]),
                0x2A => (&[element, size_parameter, size], &[]),
                0x2C => (&[], &[unused, unused, Some((marshaler, marshaler_length)), Some((cookie, cookie_length))]),
                _ => (&[], &[]),
            };
            numbers
                .iter()
                .map_while(|out| blob.compressed().ok().map(|number| (out, number)))
                .for_each(|(out, number)| out.set(number));
            for (out, text) in texts.iter().map_while(|out| Some((out, blob.counted().ok()?))) {
                if let Some((start, length)) = out {
                    start.set(text.as_ptr());
                    length.set(text.len() as u32);
                }
            }
            Ok(true)
        }
    }
}

/// The value of a constant of up to eight bytes.
pub fn little_endian(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte))
}

/// A row of a dynamic assembly may have several tokens. Reflection shows the one that its builder was given.
pub fn shown_token(assembly: Assembly, token: Token) -> Token {
    assembly.image().draft().map_or(token, |draft| draft.original(token))
}

fn unexpected(token: Token) -> Error {
    Error::bad_image(format!("The token {token} is not valid here."))
}

fn name_of<'a>(image: &Image<'a>, token: Token) -> Result<&'a str> {
    let row = token.row();
    Ok(match token.table() {
        Some(Table::TypeDef) => image.type_def(row)?.name,
        Some(Table::MethodDef) => image.method_def(row)?.name,
        Some(Table::Field) => image.field(row)?.name,
        Some(Table::Param) => image.param(row)?.name,
        Some(Table::Property) => image.property(row)?.name,
        Some(Table::Event) => image.event(row)?.name,
        Some(Table::MemberRef) => image.member_ref(row)?.name,
        Some(Table::Module) => image.module(1)?.name,
        _ => return Err(unexpected(token)),
    })
}

fn signature_of<'a>(image: &Image<'a>, token: Token) -> Result<&'a [u8]> {
    let row = token.row();
    Ok(match token.table() {
        Some(Table::MethodDef) => image.method_def(row)?.signature,
        Some(Table::Field) => image.field(row)?.signature,
        Some(Table::MemberRef) => image.member_ref(row)?.signature,
        Some(Table::StandAloneSig) => image.stand_alone_sig(row)?.signature,
        Some(Table::TypeSpec) => image.type_spec(row)?.signature,
        _ => return Err(unexpected(token)),
    })
}

fn parent_of(image: &Image, token: Token) -> Result<Token> {
    let row = token.row();
    let class = |row: Option<u32>| Token::new(Table::TypeDef, row.unwrap_or(0));
    Ok(match token.table() {
        Some(Table::TypeDef) => class(image.enclosing_type(row)),
        Some(Table::MethodDef) => class(image.method_owner(row)),
        Some(Table::Field) => class(image.field_owner(row)),
        Some(Table::Property) => class(image.property_owner(row)),
        Some(Table::Event) => class(image.event_owner(row)),
        Some(Table::Param) => Token::new(Table::MethodDef, image.param_owner(row).unwrap_or(0)),
        Some(Table::MemberRef) => image.member_ref(row)?.parent,
        Some(Table::MethodSpec) => image.method_spec(row)?.method,
        Some(Table::CustomAttribute) => image.custom_attribute(row)?.parent,
        Some(Table::GenericParam) => image.generic_param(row)?.owner,
        _ => return Err(unexpected(token)),
    })
}

/// The tokens of one kind that belong to a parent. An accessor's token is followed by its role.
fn children_of(scope: Assembly, parent: Token, kind: Token) -> Result<Vec<u32>> {
    let (image, owner) = (scope.image(), parent.row());
    let token_of = |row| shown_token(scope, Token(kind.0 | row)).0;
    let rows = match kind.table() {
        Some(Table::TypeDef) => return Ok(image.nested_types_of(owner).map(|row| kind.0 | row).collect()),
        Some(Table::MethodDef) if parent.table() != Some(Table::TypeDef) => {
            let pair = |row| image.method_semantics(row).map(|row| [token_of(row.method), row.semantics.into()]);
            return Ok(image.semantics_of(parent).map(pair).collect::<Result<Vec<_>, _>>()?.into_flattened());
        }
        Some(Table::MethodDef) => image.methods_of(owner),
        Some(Table::Field) => image.fields_of(owner),
        Some(Table::Param) => image.params_of(owner),
        Some(Table::Property) => image.properties_of(owner),
        Some(Table::Event) => image.events_of(owner),
        Some(Table::CustomAttribute) => image.attributes_of(parent),
        Some(Table::ExportedType) => 1..image.row_count(Table::ExportedType) + 1,
        _ => return Err(unexpected(kind)),
    };
    Ok(rows.map(token_of).collect())
}
