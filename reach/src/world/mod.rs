//! The assemblies that a program can name, opened on demand, and the definitions in them.
//!
//! This is a loader that runs nothing and lays nothing out. A type, a method or a field is an assembly and a row, with
//! no generic arguments. Assemblies are found by simple name, in the order in which the runtime looks for them.

mod names;
mod resolve;
mod shape;

use std::fs;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use cranelift_entity::{PrimaryMap, entity_impl};
use ilrun_metadata::flags::types::INTERFACE;
use ilrun_metadata::{Image, Table, Token};
use rustc_hash::FxHashMap;

pub(crate) use resolve::{Found, Missing, Target};
pub(crate) use shape::Shape;

use crate::{Error, Result};

const CORELIB: &str = "System.Private.CoreLib";
/// Base types, enclosing types and forwarders may chain this far. A cycle runs into it too.
const MAX_CHAIN: usize = 256;

/// Where assemblies are looked for, in the runtime's own order.
#[derive(Clone, Debug, Default)]
pub struct Search {
    /// Files that come before any folder.
    pub listed: Vec<PathBuf>,
    pub framework: PathBuf,
    /// The folders of the program's own assemblies. Only what lies in them is warned about.
    pub app_folders: Vec<PathBuf>,
}

/// Keeps the bytes of the files that a marker reads.
#[derive(Default)]
pub struct Files(boxcar::Vec<Vec<u8>>);

/// An assembly that a marker has opened.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct AssemblyId(u32);
entity_impl!(AssemblyId);

macro_rules! definitions {
    ($($name:ident in $table:ident,)*) => {$(
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub(crate) struct $name {
            pub assembly: AssemblyId,
            pub row: u32,
        }

        impl $name {
            pub fn token(self) -> Token {
                Token::new(Table::$table, self.row)
            }
        }
    )*};
}

definitions! {
    TypeId in TypeDef,
    MethodId in MethodDef,
    FieldId in Field,
}

pub(crate) struct Opened<'a> {
    pub name: &'a str,
    pub path: PathBuf,
    pub is_own: bool,
    image: Rc<Image<'a>>,
    /// The TypeDef or ExportedType row of each type that is not nested.
    top_level: FxHashMap<(&'a str, &'a str), Token>,
    nested: FxHashMap<u32, Vec<u32>>,
    type_refs: FxHashMap<u32, Found<'a>>,
    member_refs: FxHashMap<u32, Target<'a>>,
}

pub(crate) struct World<'a> {
    files: &'a Files,
    pub search: Search,
    assemblies: PrimaryMap<AssemblyId, Opened<'a>>,
    /// By the name in lower case.
    by_name: FxHashMap<String, Option<AssemblyId>>,
}

impl<'a> World<'a> {
    pub const CORELIB: AssemblyId = AssemblyId(0);

    pub fn new(files: &'a Files, search: Search) -> Result<Self> {
        let corelib = search.framework.join(format!("{CORELIB}.dll"));
        let mut world = Self { files, search, assemblies: PrimaryMap::new(), by_name: FxHashMap::default() };
        world.open(&corelib)?;
        Ok(world)
    }

    /// Opens a file. If an assembly of its name is open already, that one stands.
    pub fn open(&mut self, path: &Path) -> Result<AssemblyId> {
        let bytes = fs::read(path).map_err(|cause| Error::new(cause).in_file(path))?;
        let bytes = &self.files.0[self.files.0.push(bytes)];
        let is_own = self.search.app_folders.iter().any(|folder| path.starts_with(folder))
            && !path.starts_with(&self.search.framework);
        let opened = Opened::new(bytes, path, is_own).map_err(|error| error.in_file(path))?;
        let known = self.by_name.entry(opened.name.to_lowercase()).or_default();
        Ok(*known.get_or_insert_with(|| self.assemblies.push(opened)))
    }

    /// The assembly that a name stands for. A version or key after the simple name is ignored.
    pub fn find(&mut self, name: &str) -> Result<Option<AssemblyId>> {
        let name = name.split(',').next().unwrap_or(name).trim();
        let key = name.to_lowercase();
        if let Some(&known) = self.by_name.get(&key) {
            return Ok(known);
        }
        let Search { listed, framework, app_folders } = &self.search;
        let listed = listed.iter().filter(|path| path.file_stem().is_some_and(|stem| stem.eq_ignore_ascii_case(name)));
        let folders = [framework].into_iter().chain(app_folders).filter(|_| !name.contains('/'));
        let probed = folders
            .clone()
            .flat_map(|folder| ["dll", "exe"].map(|extension| folder.join(format!("{name}.{extension}"))));
        let in_any_case = folders
            .flat_map(fs::read_dir)
            .flatten()
            .flatten()
            .map(|entry| entry.path())
            .filter(|path| path.file_name().is_some_and(|file| file.eq_ignore_ascii_case(format!("{name}.dll"))));
        let path = listed.cloned().chain(probed).chain(in_any_case).find(|path| path.is_file());
        path.map(|path| self.open(&path)).transpose()?;
        Ok(*self.by_name.entry(key).or_default())
    }

    pub fn assembly(&self, assembly: AssemblyId) -> &Opened<'a> {
        &self.assemblies[assembly]
    }

    pub fn image(&self, assembly: AssemblyId) -> Rc<Image<'a>> {
        self.assembly(assembly).image.clone()
    }

    pub fn entry_point(&self, assembly: AssemblyId) -> Option<MethodId> {
        let image = self.image(assembly);
        let token =
            image.entry_point().filter(|&token| token.table() == Some(Table::MethodDef) && image.contains(token))?;
        Some(MethodId { assembly, row: token.row() })
    }

    /// The contents of an embedded resource.
    pub fn resources_named(&self, assembly: AssemblyId, is_wanted: impl Fn(&str) -> bool) -> Result<Vec<&'a [u8]>> {
        let (image, mut found) = (self.image(assembly), Vec::new());
        for row in 1..=image.row_count(Table::ManifestResource) {
            let resource = image.manifest_resource(row)?;
            if resource.implementation.is_nil() && is_wanted(resource.name) {
                found.push(image.resource(resource.offset)?);
            }
        }
        Ok(found)
    }

    pub fn types_in(&self, assembly: AssemblyId) -> impl Iterator<Item = TypeId> + use<> {
        (1..=self.image(assembly).row_count(Table::TypeDef)).map(move |row| TypeId { assembly, row })
    }

    pub fn methods_of(&self, TypeId { assembly, row }: TypeId) -> impl Iterator<Item = MethodId> + Clone + use<> {
        self.image(assembly).methods_of(row).map(move |row| MethodId { assembly, row })
    }

    pub fn methods_named(&self, ty: TypeId, name: &str) -> Vec<MethodId> {
        let image = &self.assembly(ty.assembly).image;
        self.methods_of(ty).filter(|method| image.method_name_is(method.row, name)).collect()
    }

    pub fn fields_of(&self, TypeId { assembly, row }: TypeId) -> impl Iterator<Item = FieldId> + use<> {
        self.image(assembly).fields_of(row).map(move |row| FieldId { assembly, row })
    }

    pub fn field_named(&self, ty: TypeId, name: &str) -> Option<FieldId> {
        self.fields_of(ty).find(|field| self.assembly(ty.assembly).image.field_name_is(field.row, name))
    }

    /// The properties and then the events of a type, each with its name.
    pub fn properties_and_events_of(&self, ty: TypeId) -> Result<Vec<(Token, &'a str)>> {
        let image = self.image(ty.assembly);
        let property = |row| Ok((Token::new(Table::Property, row), image.property(row)?.name));
        let event = |row| Ok((Token::new(Table::Event, row), image.event(row)?.name));
        image.properties_of(ty.row).map(property).chain(image.events_of(ty.row).map(event)).collect()
    }

    /// The accessors of a property or an event.
    pub fn accessors_of(&self, assembly: AssemblyId, owner: Token) -> Result<Vec<MethodId>> {
        let image = self.image(assembly);
        image
            .semantics_of(owner)
            .map(|row| Ok(MethodId { assembly, row: image.method_semantics(row)?.method }))
            .collect()
    }

    pub fn nested_in(&self, TypeId { assembly, row }: TypeId) -> Vec<TypeId> {
        let rows = self.assembly(assembly).nested.get(&row).into_iter().flatten();
        rows.map(|&row| TypeId { assembly, row }).collect()
    }

    pub fn enclosing(&self, ty: TypeId) -> Option<TypeId> {
        self.image(ty.assembly).enclosing_type(ty.row).map(|row| TypeId { row, ..ty })
    }

    /// A method that no type lists counts as one of `<Module>`.
    pub fn owner_of(&self, MethodId { assembly, row }: MethodId) -> TypeId {
        TypeId { assembly, row: self.image(assembly).method_owner(row).unwrap_or(1) }
    }

    pub fn owner_of_field(&self, FieldId { assembly, row }: FieldId) -> TypeId {
        TypeId { assembly, row: self.image(assembly).field_owner(row).unwrap_or(1) }
    }

    pub fn type_flags(&self, ty: TypeId) -> u32 {
        self.assembly(ty.assembly).image.type_flags(ty.row)
    }

    pub fn method_flags(&self, method: MethodId) -> u16 {
        self.assembly(method.assembly).image.method_flags(method.row)
    }

    pub fn is_interface(&self, ty: TypeId) -> bool {
        self.type_flags(ty) & INTERFACE != 0
    }

    pub fn base_of(&mut self, ty: TypeId) -> Result<Option<TypeId>> {
        let base = self.image(ty.assembly).type_def(ty.row)?.extends;
        if base.is_nil() { Ok(None) } else { Ok(self.shape(ty.assembly, base)?.definition()) }
    }

    /// The type, then its base type, and so on.
    pub fn ancestry(&mut self, ty: TypeId) -> Result<Vec<TypeId>> {
        let mut all = vec![ty];
        while let Some(base) = self.base_of(all[all.len() - 1])? {
            if all.len() > MAX_CHAIN {
                return Err(Error::new(format_args!("{} inherits from itself", self.type_name(ty))));
            }
            all.push(base);
        }
        Ok(all)
    }

    /// The interfaces that a type lists, and those that they list in turn.
    pub fn interfaces_of(&mut self, ty: TypeId) -> Result<Vec<TypeId>> {
        let (mut all, mut next) = (vec![ty], 0);
        while let Some(&TypeId { assembly, row }) = all.get(next) {
            let image = self.image(assembly);
            for row in image.interface_impls_of(row) {
                let interface = self.shape(assembly, image.interface_impl(row)?.interface)?.definition();
                all.extend(interface.filter(|interface| !all.contains(interface)));
            }
            next += 1;
        }
        Ok(all.split_off(1))
    }

    pub fn is_value_type(&mut self, ty: TypeId) -> Result<bool> {
        let base = self.base_of(ty)?;
        Ok(base.is_some() && (base == self.system("ValueType") || base == self.system("Enum")))
    }

    /// A type of CoreLib's `System` namespace.
    pub fn system(&self, name: &str) -> Option<TypeId> {
        let token = self.assembly(Self::CORELIB).top_level.get(&("System", name))?;
        Some(TypeId { assembly: Self::CORELIB, row: token.row() })
    }
}

impl<'a> Opened<'a> {
    fn new(bytes: &'a [u8], path: &Path, is_own: bool) -> Result<Self> {
        let image = Image::parse(bytes)?;
        let name = image.assembly(1).map_err(|_| Error::new("it is a module with no assembly manifest"))?.name;
        let (mut top_level, mut nested) = (FxHashMap::default(), FxHashMap::<_, Vec<_>>::default());
        for row in 1..=image.row_count(Table::ExportedType) {
            let exported = image.exported_type(row)?;
            if exported.implementation.table() == Some(Table::AssemblyRef) {
                top_level.insert((exported.namespace, exported.name), Token::new(Table::ExportedType, row));
            }
        }
        for row in 1..=image.row_count(Table::TypeDef) {
            let ty = image.type_def(row)?;
            match image.enclosing_type(row) {
                Some(outer) => nested.entry(outer).or_default().push(row),
                None => _ = top_level.insert((ty.namespace, ty.name), Token::new(Table::TypeDef, row)),
            }
        }
        let (type_refs, member_refs) = Default::default();
        Ok(Self {
            name,
            path: path.to_owned(),
            is_own,
            image: Rc::new(image),
            top_level,
            nested,
            type_refs,
            member_refs,
        })
    }
}
