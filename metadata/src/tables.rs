//! The metadata tables (II.22), each declared once.
//!
//! A declaration yields the [`Table`] variant, the columns that the layout measures, the row struct, and the method of
//! [`Image`] that decodes a row. A column named `first_*` starts a run of rows: `methods_of` and its kin give the run.

use crate::error::bad;
use crate::layout::{Kind, column};
use crate::token::Coded;
use crate::{Image, Result, Token};

/// For each kind of column: its Rust type, how it is stored, and how a cell becomes a value.
macro_rules! kind {
    (type string) => { &'a str };
    (type blob) => { &'a [u8] };
    (type guid) => { [u8; 16] };
    (type row($table:ident)) => { u32 };
    (type coded($coded:ident)) => { Token };
    (type $integer:ident) => { $integer };

    (stored string) => { Kind::String };
    (stored blob) => { Kind::Blob };
    (stored guid) => { Kind::Guid };
    (stored row($table:ident)) => { Kind::Index(Table::$table) };
    (stored coded($coded:ident)) => { Kind::Coded(Coded::$coded) };
    (stored u32) => { Kind::Fixed(4) };
    (stored $padded_to_u16:ident) => { Kind::Fixed(2) };

    (decode $image:ident $cell:ident row($table:ident)) => { $cell };
    (decode $image:ident $cell:ident coded($coded:ident)) => { Coded::$coded.decode($cell)? };
    (decode $image:ident $cell:ident u8) => { $cell as u8 };
    (decode $image:ident $cell:ident u16) => { $cell as u16 };
    (decode $image:ident $cell:ident u32) => { $cell };
    (decode $image:ident $cell:ident $heap:ident) => { $image.$heap($cell)? };
}

macro_rules! tables {
    ($($number:literal $table:ident, $accessor:ident -> $row:ident $(<$borrow:lifetime>)? {
        $($field:ident: $kind:ident $(($target:ident))?),* $(,)?
    })*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[repr(u8)]
        pub enum Table { $($table = $number),* }

        impl Table {
            /// Every table, in the order of their numbers.
            pub const ALL: [Self; [$($number),*].len()] = [$(Self::$table),*];

            #[inline]
            pub const fn from_byte(number: u8) -> Option<Self> {
                match number {
                    $($number => Some(Self::$table),)*
                    _ => None,
                }
            }

            pub(crate) const fn bit(self) -> u64 {
                1 << self as u8
            }

            pub(crate) const fn column_names(self) -> &'static [&'static str] {
                match self { $(Self::$table => &[$(stringify!($field)),*]),* }
            }

            #[inline]
            pub(crate) const fn column_kinds(self) -> &'static [Kind] {
                match self { $(Self::$table => &[$(kind!(stored $kind $(($target))?)),*]),* }
            }
        }

        $(
            #[doc = concat!("A row of [`Table::", stringify!($table), "`].")]
            #[derive(Clone, Copy, Debug, PartialEq, Eq)]
            pub struct $row $(<$borrow>)? { $(pub $field: kind!(type $kind $(($target))?)),* }
        )*

        impl<'a> Image<'a> {
            $(
                #[doc = concat!("Decodes a row of [`Table::", stringify!($table), "`], counting from 1.")]
                pub fn $accessor(&self, row: u32) -> Result<$row $(<$borrow>)?> {
                    let missing = || bad!("the {:?} table has no row {row}", Table::$table);
                    $(let $field = self.tables.cell(column!($table.$field), row).ok_or_else(missing)?;)*
                    Ok($row { $($field: kind!(decode self $field $kind $(($target))?)),* })
                }
            )*

            /// Checks that a token names a row, and that every column of that row decodes.
            pub fn check_row(&self, token: Token) -> Result<()> {
                match token.table() {
                    $(Some(Table::$table) => self.$accessor(token.row()).map(drop),)*
                    None => Err(bad!("token {token} names no table")),
                }
            }
        }
    };
}

tables! {
    0x00 Module, module -> ModuleRow<'a> { generation: u16, name: string, mvid: guid, enc_id: guid, enc_base_id: guid }
    0x01 TypeRef, type_ref -> TypeRefRow<'a> { scope: coded(ResolutionScope), name: string, namespace: string }
    0x02 TypeDef, type_def -> TypeDefRow<'a> {
        flags: u32, name: string, namespace: string, extends: coded(TypeDefOrRef),
        first_field: row(Field), first_method: row(MethodDef),
    }
    0x03 FieldPtr, field_ptr -> FieldPtrRow { field: row(Field) }
    0x04 Field, field -> FieldRow<'a> { flags: u16, name: string, signature: blob }
    0x05 MethodPtr, method_ptr -> MethodPtrRow { method: row(MethodDef) }
    0x06 MethodDef, method_def -> MethodDefRow<'a> {
        rva: u32, impl_flags: u16, flags: u16, name: string, signature: blob, first_param: row(Param),
    }
    0x07 ParamPtr, param_ptr -> ParamPtrRow { param: row(Param) }
    0x08 Param, param -> ParamRow<'a> { flags: u16, sequence: u16, name: string }
    0x09 InterfaceImpl, interface_impl -> InterfaceImplRow { class: row(TypeDef), interface: coded(TypeDefOrRef) }
    0x0A MemberRef, member_ref -> MemberRefRow<'a> { parent: coded(MemberRefParent), name: string, signature: blob }
    0x0B Constant, constant -> ConstantRow<'a> { element: u8, parent: coded(HasConstant), value: blob }
    0x0C CustomAttribute, custom_attribute -> CustomAttributeRow<'a> {
        parent: coded(HasCustomAttribute), constructor: coded(CustomAttributeType), value: blob,
    }
    0x0D FieldMarshal, field_marshal -> FieldMarshalRow<'a> { parent: coded(HasFieldMarshal), native_type: blob }
    0x0E DeclSecurity, decl_security -> DeclSecurityRow<'a> {
        action: u16, parent: coded(HasDeclSecurity), permission_set: blob,
    }
    0x0F ClassLayout, class_layout -> ClassLayoutRow { packing: u16, size: u32, parent: row(TypeDef) }
    0x10 FieldLayout, field_layout -> FieldLayoutRow { offset: u32, field: row(Field) }
    0x11 StandAloneSig, stand_alone_sig -> StandAloneSigRow<'a> { signature: blob }
    0x12 EventMap, event_map -> EventMapRow { parent: row(TypeDef), first_event: row(Event) }
    0x13 EventPtr, event_ptr -> EventPtrRow { event: row(Event) }
    0x14 Event, event -> EventRow<'a> { flags: u16, name: string, event_type: coded(TypeDefOrRef) }
    0x15 PropertyMap, property_map -> PropertyMapRow { parent: row(TypeDef), first_property: row(Property) }
    0x16 PropertyPtr, property_ptr -> PropertyPtrRow { property: row(Property) }
    0x17 Property, property -> PropertyRow<'a> { flags: u16, name: string, signature: blob }
    0x18 MethodSemantics, method_semantics -> MethodSemanticsRow {
        semantics: u16, method: row(MethodDef), association: coded(HasSemantics),
    }
    0x19 MethodImpl, method_impl -> MethodImplRow {
        class: row(TypeDef), body: coded(MethodDefOrRef), declaration: coded(MethodDefOrRef),
    }
    0x1A ModuleRef, module_ref -> ModuleRefRow<'a> { name: string }
    0x1B TypeSpec, type_spec -> TypeSpecRow<'a> { signature: blob }
    0x1C ImplMap, impl_map -> ImplMapRow<'a> {
        flags: u16, member: coded(MemberForwarded), name: string, scope: row(ModuleRef),
    }
    0x1D FieldRva, field_rva -> FieldRvaRow { rva: u32, field: row(Field) }
    0x1E EncLog, enc_log -> EncLogRow { token: u32, operation: u32 }
    0x1F EncMap, enc_map -> EncMapRow { token: u32 }
    0x20 Assembly, assembly -> AssemblyRow<'a> {
        hash_algorithm: u32, major: u16, minor: u16, build: u16, revision: u16, flags: u32,
        public_key: blob, name: string, culture: string,
    }
    0x21 AssemblyProcessor, assembly_processor -> AssemblyProcessorRow { processor: u32 }
    0x22 AssemblyOs, assembly_os -> AssemblyOsRow { platform: u32, major: u32, minor: u32 }
    0x23 AssemblyRef, assembly_ref -> AssemblyRefRow<'a> {
        major: u16, minor: u16, build: u16, revision: u16, flags: u32,
        public_key: blob, name: string, culture: string, hash: blob,
    }
    0x24 AssemblyRefProcessor, assembly_ref_processor -> AssemblyRefProcessorRow {
        processor: u32, assembly_ref: row(AssemblyRef),
    }
    0x25 AssemblyRefOs, assembly_ref_os -> AssemblyRefOsRow {
        platform: u32, major: u32, minor: u32, assembly_ref: row(AssemblyRef),
    }
    0x26 File, file -> FileRow<'a> { flags: u32, name: string, hash: blob }
    0x27 ExportedType, exported_type -> ExportedTypeRow<'a> {
        flags: u32, type_def_hint: u32, name: string, namespace: string, implementation: coded(Implementation),
    }
    0x28 ManifestResource, manifest_resource -> ManifestResourceRow<'a> {
        offset: u32, flags: u32, name: string, implementation: coded(Implementation),
    }
    0x29 NestedClass, nested_class -> NestedClassRow { nested: row(TypeDef), enclosing: row(TypeDef) }
    0x2A GenericParam, generic_param -> GenericParamRow<'a> {
        number: u16, flags: u16, owner: coded(TypeOrMethodDef), name: string,
    }
    0x2B MethodSpec, method_spec -> MethodSpecRow<'a> { method: coded(MethodDefOrRef), instantiation: blob }
    0x2C GenericParamConstraint, generic_param_constraint -> GenericParamConstraintRow {
        owner: row(GenericParam), constraint: coded(TypeDefOrRef),
    }
}
