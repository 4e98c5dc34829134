//! Questions that span tables, and single-column reads for scans.
//!
//! Metadata says what belongs to what in two ways (ECMA-335 II.22). A type lists its fields and methods as a *run*: it
//! names its first row, and the run ends where the next type's starts. Rarer things, such as attributes and generic
//! parameters, name their owner, in a table that is sorted by it. Either way an owner's rows are a range.
//!
//! Nothing here fails or builds an index. A row that is missing or damaged gives an empty answer, and every range holds
//! only rows that exist. Decoding the row itself tells what is wrong with it.

use std::ops::Range;

use crate::layout::{Column, column};
use crate::token::Coded;
use crate::{Blob, ClassLayoutRow, ConstantRow, Element, FieldMarshalRow, Image, ImplMapRow, Table, Token};

const NO_ROWS: Range<u32> = 1..1;

/// Single columns, without UTF-8 validation.
impl<'a> Image<'a> {
    #[inline]
    pub fn type_flags(&self, row: u32) -> u32 {
        self.tables.cell(column!(TypeDef.flags), row).unwrap_or(0)
    }

    #[inline]
    pub fn field_flags(&self, row: u32) -> u16 {
        self.tables.cell(column!(Field.flags), row).unwrap_or(0) as u16
    }

    #[inline]
    pub fn method_flags(&self, row: u32) -> u16 {
        self.tables.cell(column!(MethodDef.flags), row).unwrap_or(0) as u16
    }

    #[inline]
    pub fn method_name_is(&self, row: u32, name: &str) -> bool {
        self.name_is(column!(MethodDef.name), row, name)
    }

    #[inline]
    pub fn field_name_is(&self, row: u32, name: &str) -> bool {
        self.name_is(column!(Field.name), row, name)
    }

    #[inline]
    pub fn type_namespace_is(&self, row: u32, namespace: &str) -> bool {
        self.name_is(column!(TypeDef.namespace), row, namespace)
    }

    #[inline]
    pub fn type_namespace(&self, row: u32) -> &'a str {
        self.tables
            .cell(column!(TypeDef.namespace), row)
            .and_then(|offset| self.string(offset).ok())
            .unwrap_or_default()
    }

    #[inline]
    pub fn method_signature(&self, row: u32) -> &'a [u8] {
        self.blob_in(column!(MethodDef.signature), row)
    }

    #[inline]
    pub fn field_signature(&self, row: u32) -> &'a [u8] {
        self.blob_in(column!(Field.signature), row)
    }

    /// The namespace and the name.
    #[inline]
    pub fn type_def_name(&self, row: u32) -> (&'a [u8], &'a [u8]) {
        (self.name(column!(TypeDef.namespace), row), self.name(column!(TypeDef.name), row))
    }

    /// The namespace and the name.
    #[inline]
    pub fn exported_type_name(&self, row: u32) -> (&'a [u8], &'a [u8]) {
        (self.name(column!(ExportedType.namespace), row), self.name(column!(ExportedType.name), row))
    }

    #[inline]
    fn name(&self, column: Column, row: u32) -> &'a [u8] {
        self.tables.cell(column, row).and_then(|offset| self.string_bytes(offset)).unwrap_or_default()
    }

    #[inline]
    fn blob_in(&self, column: Column, row: u32) -> &'a [u8] {
        self.tables.cell(column, row).and_then(|offset| self.blob(offset).ok()).unwrap_or_default()
    }

    #[inline]
    fn name_is(&self, column: Column, row: u32, name: &str) -> bool {
        self.tables.cell(column, row).is_some_and(|offset| self.string_is(offset, name))
    }
}

/// Members, which their owner lists as a run of rows.
impl Image<'_> {
    pub fn fields_of(&self, type_row: u32) -> Range<u32> {
        self.run(column!(TypeDef.first_field), type_row, Table::Field)
    }

    pub fn methods_of(&self, type_row: u32) -> Range<u32> {
        self.run(column!(TypeDef.first_method), type_row, Table::MethodDef)
    }

    pub fn params_of(&self, method_row: u32) -> Range<u32> {
        self.run(column!(MethodDef.first_param), method_row, Table::Param)
    }

    pub fn properties_of(&self, type_row: u32) -> Range<u32> {
        let map = self.map_row(column!(PropertyMap.parent), type_row);
        map.map_or(NO_ROWS, |map| self.run(column!(PropertyMap.first_property), map, Table::Property))
    }

    pub fn events_of(&self, type_row: u32) -> Range<u32> {
        let map = self.map_row(column!(EventMap.parent), type_row);
        map.map_or(NO_ROWS, |map| self.run(column!(EventMap.first_event), map, Table::Event))
    }

    pub fn field_owner(&self, row: u32) -> Option<u32> {
        self.run_owner(column!(TypeDef.first_field), row, Table::Field)
    }

    pub fn method_owner(&self, row: u32) -> Option<u32> {
        self.run_owner(column!(TypeDef.first_method), row, Table::MethodDef)
    }

    pub fn param_owner(&self, row: u32) -> Option<u32> {
        self.run_owner(column!(MethodDef.first_param), row, Table::Param)
    }

    pub fn property_owner(&self, row: u32) -> Option<u32> {
        let map = self.run_owner(column!(PropertyMap.first_property), row, Table::Property)?;
        self.tables.cell(column!(PropertyMap.parent), map)
    }

    pub fn event_owner(&self, row: u32) -> Option<u32> {
        let map = self.run_owner(column!(EventMap.first_event), row, Table::Event)?;
        self.tables.cell(column!(EventMap.parent), map)
    }

    /// A run ends where the next owner's starts, or with the table.
    #[inline]
    fn run(&self, first: Column, owner: u32, members: Table) -> Range<u32> {
        if let Some(draft) = self.draft() {
            return draft.rows_of(members, Token::new(first.table, owner));
        }
        let Some(start) = self.tables.cell(first, owner).filter(|&start| start != 0) else { return NO_ROWS };
        let limit = self.row_count(members) + 1;
        let start = start.min(limit);
        start..self.tables.cell(first, owner + 1).map_or(limit, |end| end.clamp(start, limit))
    }

    fn run_owner(&self, first: Column, member: u32, members: Table) -> Option<u32> {
        if let Some(draft) = self.draft() {
            return draft.owner_of(Token::new(members, member)).map(Token::row);
        }
        let owner = self.tables.lower_bound(first, member.checked_add(1)?) - 1;
        self.run(first, owner, members).contains(&member).then_some(owner)
    }

    /// The property and event maps are usually sorted, but need not be.
    fn map_row(&self, parent: Column, type_row: u32) -> Option<u32> {
        let scan = || self.tables.cells(parent).find(|&(_, cell)| cell == type_row).map(|(row, _)| row);
        self.tables.find(parent, type_row).or_else(scan)
    }
}

/// Rows that name their owner, in tables sorted by it.
impl<'a> Image<'a> {
    pub fn interface_impls_of(&self, type_row: u32) -> Range<u32> {
        self.tables.find_all(column!(InterfaceImpl.class), type_row)
    }

    pub fn method_impls_of(&self, type_row: u32) -> Range<u32> {
        self.tables.find_all(column!(MethodImpl.class), type_row)
    }

    pub fn generic_params_of(&self, owner: Token) -> Range<u32> {
        self.rows_of(column!(GenericParam.owner), owner)
    }

    pub fn constraints_of(&self, generic_param_row: u32) -> Range<u32> {
        self.tables.find_all(column!(GenericParamConstraint.owner), generic_param_row)
    }

    pub fn attributes_of(&self, owner: Token) -> Range<u32> {
        self.rows_of(column!(CustomAttribute.parent), owner)
    }

    /// The rows that name the accessors of a property or an event.
    pub fn semantics_of(&self, owner: Token) -> Range<u32> {
        self.rows_of(column!(MethodSemantics.association), owner)
    }

    pub fn enclosing_type(&self, type_row: u32) -> Option<u32> {
        self.tables.cell(column!(NestedClass.enclosing), self.tables.find(column!(NestedClass.nested), type_row)?)
    }

    /// The types declared directly inside a type. This one is a scan, as the table is sorted the other way.
    pub fn nested_types_of(&self, type_row: u32) -> impl Iterator<Item = u32> {
        let rows = self.tables.cells(column!(NestedClass.enclosing)).filter(move |&(_, cell)| cell == type_row);
        rows.filter_map(|(row, _)| self.tables.cell(column!(NestedClass.nested), row))
    }

    pub fn class_layout_of(&self, type_row: u32) -> Option<ClassLayoutRow> {
        self.class_layout(self.tables.find(column!(ClassLayout.parent), type_row)?).ok()
    }

    pub fn field_offset_of(&self, field_row: u32) -> Option<u32> {
        self.tables.cell(column!(FieldLayout.offset), self.tables.find(column!(FieldLayout.field), field_row)?)
    }

    pub fn field_rva_of(&self, field_row: u32) -> Option<u32> {
        self.tables.cell(column!(FieldRva.rva), self.tables.find(column!(FieldRva.field), field_row)?)
    }

    pub fn impl_map_of(&self, method_row: u32) -> Option<ImplMapRow<'a>> {
        self.impl_map(self.rows_of(column!(ImplMap.member), Token::new(Table::MethodDef, method_row)).next()?).ok()
    }

    pub fn constant_of(&self, owner: Token) -> Option<ConstantRow<'a>> {
        self.constant(self.rows_of(column!(Constant.parent), owner).next()?).ok()
    }

    pub fn marshal_of(&self, owner: Token) -> Option<FieldMarshalRow<'a>> {
        self.field_marshal(self.rows_of(column!(FieldMarshal.parent), owner).next()?).ok()
    }

    /// The value blob of the owner's first attribute of the named type, whichever assembly defines that type.
    pub fn find_attribute(&self, owner: Token, namespace: &str, name: &str) -> Option<&'a [u8]> {
        let is_named = |class: Token| {
            let (namespaces, names) = match class.table() {
                Some(Table::TypeDef) => (column!(TypeDef.namespace), column!(TypeDef.name)),
                Some(Table::TypeRef) => (column!(TypeRef.namespace), column!(TypeRef.name)),
                _ => return false,
            };
            self.name_is(names, class.row(), name) && self.name_is(namespaces, class.row(), namespace)
        };
        let row = self.attributes_of(owner).find(|&row| self.attribute_type(row).is_some_and(is_named))?;
        self.custom_attribute(row).ok().map(|attribute| attribute.value)
    }

    /// The type that declares an attribute's constructor; for a generic attribute, its definition.
    pub fn attribute_type(&self, attribute_row: u32) -> Option<Token> {
        let constructor = self.tables.cell(column!(CustomAttribute.constructor), attribute_row)?;
        let constructor = Coded::CustomAttributeType.decode(constructor).ok()?;
        if constructor.table() == Some(Table::MethodDef) {
            return Some(Token::new(Table::TypeDef, self.method_owner(constructor.row())?));
        }
        let parent = self.tables.cell(column!(MemberRef.parent), constructor.row())?;
        let parent = Coded::MemberRefParent.decode(parent).ok()?;
        if parent.table() != Some(Table::TypeSpec) {
            return Some(parent);
        }
        let mut signature = Blob::new(self.type_spec(parent.row()).ok()?.signature);
        match (signature.element().ok()?, signature.element().ok()?) {
            (Element::GenericInst, Element::Class) => signature.type_token().ok(),
            _ => None,
        }
    }

    #[inline]
    fn rows_of(&self, column: Column, owner: Token) -> Range<u32> {
        column.key(owner).map_or(NO_ROWS, |key| self.tables.find_all(column, key))
    }
}
