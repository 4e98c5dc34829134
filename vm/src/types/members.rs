//! A type's own methods and fields, by row or by name.
//!
//! All instantiations of a definition have the same rows, so what one pass over those tells is kept with the definition.
//! A [`Method`] or a [`Field`] belongs to one instantiation. Fields are made when the type is laid out. A method is made
//! when it is first asked for, and only once, so that its address is its identity.

use super::Ty;
use crate::arena::OncePtr;
use crate::brief::race;
use crate::loader::index::{RowIndex, SHORT_RUN, candidates, key_of};
use crate::{Error, Field, Method, MethodData, Result, Scope};
use ilrun_metadata::flags::methods::{STATIC, VIRTUAL};
use ilrun_metadata::flags::signatures::GENERIC;
use ilrun_metadata::{Blob, Table};
use rustc_hash::FxHashMap;
use std::ops::Range;
use std::sync::OnceLock;

const RUNTIME_SPECIAL_NAME: u16 = 0x1000;

/// What one pass over a definition's methods tells.
#[derive(Default)]
pub(super) struct Members {
    pub rows: Range<u32>,
    pub virtual_count: u32,
    pub has_finalizer: bool,
    pub default_constructor: Option<u32>,
    pub static_constructor: Option<u32>,
    virtual_rows: OnceLock<Box<[u32]>>,
}

/// What few types need, since they have many members or many subclasses.
#[derive(Default)]
pub(super) struct Indexes {
    methods: RowIndex,
    /// By name and fingerprint.
    overloads: RowIndex,
    fields: RowIndex,
    /// The body of each MethodImpl row, by the slot that it fills.
    pub explicit_overrides: OnceLock<FxHashMap<Method, Method>>,
    /// The methods that an abstract class leaves to its subclasses.
    pub unimplemented: OnceLock<Vec<Method>>,
}

/// A member that the runtime has asked for by name, and is likely to again.
#[derive(Clone, Copy)]
pub(super) enum Named {
    /// With its name, which a field has to look up.
    Field(Field, &'static str),
    /// With its number of parameters.
    Method(Method, u32),
    Stub(&'static str, Method),
}

impl Ty {
    pub(super) fn members(&self) -> &Members {
        self.definition_ref().members.get_or_init(|| {
            if !self.is_named() {
                return Box::default();
            }
            let image = self.assembly.image();
            let has_no_parameters = |row| {
                let header = image.method_def(row).and_then(|method| Blob::new(method.signature).method_header());
                header.is_ok_and(|header| header.param_count == 0)
            };
            let mut members = Members { rows: image.methods_of(self.row), ..Members::default() };
            for row in members.rows.clone() {
                let flags = image.method_flags(row);
                if flags & VIRTUAL != 0 {
                    members.virtual_count += 1;
                    members.has_finalizer |= image.method_name_is(row, "Finalize") && has_no_parameters(row);
                } else if flags & RUNTIME_SPECIAL_NAME != 0 && has_no_parameters(row) {
                    let kind = flags & STATIC != 0;
                    *(if kind { &mut members.static_constructor } else { &mut members.default_constructor }) =
                        Some(row);
                }
            }
            // Other compilers than C#'s may give the finalizer any name.
            let overrides_finalize = |row| {
                let declared = image.method_impl(row).ok().map(|pair| pair.declaration);
                let declared = declared.filter(|token| token.table() == Some(Table::MemberRef));
                declared.is_some_and(|token| image.member_ref(token.row()).is_ok_and(|it| it.name == "Finalize"))
            };
            members.has_finalizer |=
                !self.assembly.is_framework && image.method_impls_of(self.row).any(overrides_finalize);
            Box::new(members)
        })
    }

    pub(super) fn indexes(&self) -> &Indexes {
        self.indexes.get_or_init(Box::default)
    }

    /// The rows of the virtual methods that it declares, in order.
    pub(super) fn virtual_rows(&self) -> &[u32] {
        let is_virtual = |&row: &u32| self.assembly.image().method_flags(row) & VIRTUAL != 0;
        race::<Box<[u32]>>(&self.members().virtual_rows, || self.method_rows().filter(is_virtual).collect())
    }

    /// Whether one of its methods has generic parameters of its own.
    pub(super) fn is_generic_method(self, row: u32) -> Result<bool> {
        Ok(self.assembly.image().method_def(row)?.signature.first().is_some_and(|convention| convention & GENERIC != 0))
    }

    /// Gives meaning to the tokens and signatures of this type's members.
    pub fn scope(&self) -> Scope<'_> {
        Scope { assembly: self.assembly, type_arguments: self.arguments(), method_arguments: &[] }
    }

    /// The MethodDef rows of the methods that it declares.
    pub fn method_rows(self) -> Range<u32> {
        self.members().rows.clone()
    }

    /// The method of a MethodDef row, as a member of this instantiation.
    pub fn method(self, row: u32) -> Result<Method> {
        let rows = self.method_rows();
        let methods = self.methods.get_or_init(|| Box::new(rows.clone().map(|_| OncePtr::default()).collect()));
        let cell = methods.get(row.wrapping_sub(rows.start) as usize);
        let cell = cell.ok_or_else(|| Error::bad_image(format!("Method row {row} does not belong to '{self}'.")))?;
        cell.get_or_make(|| Ok(self.keep(MethodData::from_metadata(self, row)?)))
    }

    /// The rows of the methods of this name that it declares.
    pub fn method_rows_named<'a>(&'a self, name: &'a str) -> impl DoubleEndedIterator<Item = u32> {
        self.named_among(self.indexed_by_name(name), name)
    }

    /// As [`Ty::method_rows_named`], but it may leave out those whose signature here has another fingerprint.
    pub(crate) fn method_rows_like<'a>(
        &'a self,
        name: &'a str,
        fingerprint: impl FnOnce() -> u64,
    ) -> impl DoubleEndedIterator<Item = u32> {
        const FEW_OVERLOADS: usize = 24;
        let (mut found, image) = (self.indexed_by_name(name), self.assembly.image());
        if found.is_some_and(|rows| rows.len() > FEW_OVERLOADS) {
            let key_at =
                |row| image.method_def(row).map_or(0, |it| key_of((it.name, self.scope().fingerprint(it.signature))));
            found =
                self.indexes().overloads.find(self.method_rows(), || key_of((name, fingerprint())), key_at).or(found);
        }
        self.named_among(found, name)
    }

    fn indexed_by_name(&self, name: &str) -> Option<&[u32]> {
        let (rows, image) = (self.method_rows(), self.assembly.image());
        let key_at = |row| image.method_def(row).map_or(0, |method| key_of(method.name));
        (rows.len() > SHORT_RUN).then(|| self.definition_ref().indexes().methods.find(rows, || key_of(name), key_at))?
    }

    fn named_among<'a>(&'a self, found: Option<&'a [u32]>, name: &'a str) -> impl DoubleEndedIterator<Item = u32> {
        let image = self.assembly.image();
        candidates(found, self.method_rows()).filter(move |&row| image.method_name_is(row, name))
    }

    /// The first method of this name and number of parameters that it declares and that `accept`s.
    pub fn find_method_where(self, name: &str, count: u32, accept: impl Fn(&[Ty]) -> bool) -> Result<Method> {
        for row in self.method_rows_named(name) {
            let signature = self.assembly.image().method_def(row)?.signature;
            if Blob::new(signature).method_header()?.param_count == count {
                let method = self.method(row)?;
                if accept(&method.signature()?.parameters) {
                    return Ok(method);
                }
            }
        }
        Err(Error::missing_method(&format!("{self}.{name}")))
    }

    /// The first method of this name and number of parameters that it declares.
    pub fn find_method(self, name: &str, parameter_count: u32) -> Result<Method> {
        self.named.recall(
            |named| match named {
                Named::Method(method, count) if count == parameter_count && method.name() == name => Some(method),
                _ => None,
            },
            || Ok(Named::Method(self.find_method_where(name, parameter_count, |_| true)?, parameter_count)),
        )
    }

    /// The stub of this name for this type, which `make` is asked for once.
    #[inline]
    pub fn stub(self, name: &'static str, make: impl FnOnce() -> Result<Method>) -> Result<Method> {
        self.named.recall(
            |named| match named {
                Named::Stub(known, stub) if known == name => Some(stub),
                _ => None,
            },
            || Ok(Named::Stub(name, make()?)),
        )
    }

    /// The method of this name and exactly these parameter types that it declares.
    pub fn find_overload(self, name: &str, parameters: &[Ty]) -> Result<Method> {
        self.find_method_where(name, parameters.len() as u32, |found| found == parameters)
    }

    pub fn default_constructor(self) -> Result<Option<Method>> {
        self.members().default_constructor.map(|row| self.method(row)).transpose()
    }

    pub fn static_constructor(self) -> Result<Option<Method>> {
        self.members().static_constructor.map(|row| self.method(row)).transpose()
    }

    #[inline]
    pub fn has_static_constructor(self) -> bool {
        self.members().static_constructor.is_some()
    }

    /// Whether it has a static constructor that has not yet run to its end.
    #[inline]
    pub fn needs_initialization(self) -> bool {
        self.initialized.load(std::sync::atomic::Ordering::Acquire) == 0 && self.has_static_constructor()
    }

    /// The fields that it declares, static or not, in metadata order.
    pub fn fields(self) -> impl ExactSizeIterator<Item = Field> + Clone {
        (0..self.shape().fields.len()).map(move |index| self.field_at(index))
    }

    /// The field of a Field row, as a member of this instantiation.
    pub fn field(self, row: u32) -> Result<Field> {
        let fields = &self.shape().fields;
        let index = fields.first().map(|first| row.wrapping_sub(first.row) as usize).filter(|&at| at < fields.len());
        let missing = || Error::bad_image(format!("Field row {row} does not belong to '{self}'."));
        index.map(|index| self.field_at(index)).ok_or_else(missing)
    }

    #[inline]
    fn field_at(self, index: usize) -> Field {
        self.map(|ty| &ty.shape().fields[index])
    }

    /// The field of this name, declared here or inherited.
    #[inline]
    pub fn find_field(self, name: &str) -> Result<Field> {
        self.named.recall(
            |named| match named {
                Named::Field(field, known) if known == name => Some(field),
                _ => None,
            },
            || {
                let found = self.ancestry().flat_map(Ty::fields).find(|field| field.is_named(name));
                let field = found.ok_or_else(|| Error::missing_field(&self.to_string(), name))?;
                // SAFETY: the name is only compared, and this type ends no later than the field's assembly.
                Ok(Named::Field(field, unsafe { field.owner.assembly.file.lasting_image() }.field(field.row)?.name))
            },
        )
    }

    /// The fields of this name that it declares.
    pub(crate) fn fields_named(&self, name: &str) -> impl Iterator<Item = Field> {
        let fields = &self.shape().fields;
        let (all, key_at) = (0..fields.len() as u32, |index: u32| key_of(fields[index as usize].name()));
        let index = (fields.len() > SHORT_RUN).then(|| &self.definition_ref().indexes().fields);
        let found = index.and_then(|index| index.find(all.clone(), || key_of(name), key_at));
        candidates(found, all).map(|index| self.field_at(index as usize)).filter(move |field| field.is_named(name))
    }
}
