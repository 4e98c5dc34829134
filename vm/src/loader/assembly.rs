//! An assembly as one runtime sees it: its image, and what each of its rows has been found to stand for.
//!
//! An image is only bytes, and may be shared. Types have statics and identity, so each runtime makes its own, here.
//!
//! A TypeRef (ECMA-335 II.22.38) names a type and says where to look: in another assembly, or inside another TypeRef
//! for a nested class. The assembly that it names may hold only a *forwarder* (II.6.8, II.22.14), which names the next.
//! That is the usual case. Programs are compiled against `System.Runtime`, whose types are really in CoreLib.
//!
//! Types come out of the `declare_` functions with an address and nothing more. See [`crate::types`] for the later stages.

use crate::arena::{OncePtr, Ptr};
use crate::brief::BriefMutex;
use crate::loader::index::{RowIndex, key_of};
use crate::loader::member_refs::Bindings;
use crate::types::access::{Grant, MAX_NESTING};
use crate::{Error, Lifetime, LoadContext, MappedImage, Method, Result, Rooted, Runtime, Scope, Ty, TypeData};
use ilrun_metadata::{Image, Table, Token};
use rustc_hash::FxHashMap;
use std::sync::{Arc, OnceLock};

/// Forwarders may chain this far. A cycle runs into it too.
const MAX_HOPS: u32 = 64;

pub type Assembly = Ptr<AssemblyData>;

pub struct AssemblyData {
    runtime: Ptr<Runtime>,
    pub file: Arc<MappedImage>,
    pub context: LoadContext,
    pub lifetime: Lifetime,
    is_corelib: bool,
    /// Whether it is known to be part of the framework. Such code is not checked for what it may use. Where the
    /// application shares the framework's folder, that is known only of CoreLib.
    pub is_framework: bool,
    /// False for what was shipped with the framework, and so is known to fit it.
    pub(crate) needs_validation: bool,
    pub(crate) verdicts: crate::types::validate::verdicts::Verdicts,
    pub(crate) has_module_initializer: bool,
    pub(crate) edition: OnceLock<Box<crate::editions::Edition>>,
    /// What it has been found to be allowed in other assemblies.
    pub(crate) grants: BriefMutex<Vec<(Assembly, Grant)>>,
    name: &'static str,
    type_defs: PerRow<TypeData>,
    type_refs: PerRow<TypeData>,
    references: PerRow<AssemblyData>,
    parameters: PerRow<TypeData>,
    pub(super) bindings: Bindings,
    /// The TypeDef rows, by their enclosing row and their name.
    nested: RowIndex,
    /// Whether it was built with optimisation, once the front end has found out.
    pub is_optimized: OnceLock<bool>,
    /// Its `RuntimeAssembly` and `RuntimeModule`, which live as long as it does.
    pub objects: OnceLock<(Rooted, Rooted)>,
}

/// What each row of a table has been found to stand for.
struct PerRow<T> {
    cells: Box<[OncePtr<T>]>,
    /// For rows beyond those, such as the ones that a dynamic assembly gains.
    later: BriefMutex<FxHashMap<u32, Ptr<T>>>,
}

impl<T> PerRow<T> {
    fn new(image: &Image, table: Table) -> Self {
        PerRow { cells: (0..image.row_count(table)).map(|_| OncePtr::default()).collect(), ..PerRow::sparse() }
    }

    /// For a large table of which few rows are used.
    fn sparse() -> Self {
        PerRow { cells: Box::default(), later: BriefMutex::default() }
    }

    /// As [`OncePtr::get_or_make`]. If there is no such row, `make` finds that out.
    fn get_or_make(&self, row: u32, make: impl FnOnce() -> Result<Ptr<T>>) -> Result<Ptr<T>> {
        if let Some(cell) = self.cells.get(row.wrapping_sub(1) as usize) {
            return cell.get_or_make(make);
        }
        let known = self.later.lock().get(&row).copied();
        known.map_or_else(|| make().map(|new| *self.later.lock().entry(row).or_insert(new)), Ok)
    }
}

impl AssemblyData {
    pub(crate) fn new(
        runtime: &Runtime,
        context: LoadContext,
        lifetime: Lifetime,
        file: Arc<MappedImage>,
        is_corelib: bool,
    ) -> Result<AssemblyData> {
        // SAFETY: only the name is kept, beside the file.
        let image = unsafe { file.lasting_image() };
        let manifest = image.assembly(1).map_err(|_| {
            Error::bad_image(format!(
                "Could not load '{}': it is a module with no assembly manifest.",
                file.path.display()
            ))
        })?;
        let (framework, app) = (&runtime.config.framework, &runtime.config.app_folder);
        // ASP.NET Core lies beside the class library, as `shared/NAME/VERSION`.
        let shared = framework.ancestors().nth(2).filter(|folder| folder.ends_with("shared"));
        let is_in_folder = runtime.is_in_framework_folder(&file.path);
        let is_shipped = if framework == app && is_in_folder {
            // A self-contained application lies among the class library, and so does a bundle of the first format.
            (manifest.name.starts_with("System") && !manifest.public_key.is_empty()) || runtime.is_bundled()
        } else {
            is_in_folder || shared.is_some_and(|it| file.path.starts_with(it))
        };
        Ok(AssemblyData {
            needs_validation: !is_corelib && !is_shipped,
            has_module_initializer: image.methods_of(1).any(|row| image.method_name_is(row, ".cctor")),
            edition: OnceLock::new(),
            nested: RowIndex::default(),
            verdicts: Default::default(),
            is_framework: is_corelib || (is_in_folder && framework != app),
            grants: BriefMutex::default(),
            runtime: runtime.pointer(),
            context,
            lifetime,
            is_corelib,
            name: manifest.name,
            type_defs: PerRow::new(image, Table::TypeDef),
            type_refs: PerRow::new(image, Table::TypeRef),
            references: PerRow::new(image, Table::AssemblyRef),
            parameters: PerRow::sparse(),
            bindings: Bindings::new(image),
            is_optimized: OnceLock::new(),
            objects: OnceLock::new(),
            file,
        })
    }
}

impl Assembly {
    #[inline]
    pub fn runtime(&self) -> &Runtime {
        &self.runtime
    }

    /// The metadata. What it lends cannot outlast this pointer:
    ///
    /// ```compile_fail,E0515
    /// fn version_of(assembly: ilrun_vm::Assembly) -> &'static str {
    ///     assembly.image().runtime_version()
    /// }
    /// ```
    #[inline]
    pub fn image(&self) -> &Image<'_> {
        self.file.image()
    }

    #[inline]
    pub fn is_corelib(self) -> bool {
        self.is_corelib
    }

    /// As `is_framework`, and also true of all that lies beside the framework in a self-contained application.
    pub fn is_in_framework_folder(self) -> bool {
        self.runtime().is_in_framework_folder(&self.file.path)
    }

    /// The simple name, such as `System.Linq`.
    pub fn name(&self) -> &str {
        self.name
    }

    /// Resolves tokens that mention no generic parameter.
    pub fn scope(self) -> Scope<'static> {
        Scope { assembly: self, type_arguments: &[], method_arguments: &[] }
    }

    pub(crate) fn declare_type_def(self, row: u32) -> Result<Ty> {
        let (home, row) = self.original_of_type(row);
        home.declare_own_type(row)
    }

    /// As [`Assembly::declare_type_def`], but in a later [edition](crate::editions) it may be a shadow.
    pub(crate) fn declare_own_type(self, row: u32) -> Result<Ty> {
        self.type_defs.get_or_make(row, || {
            if self.is_unfinished(row) {
                self.ask_to_finish(row)?;
            }
            self.new_definition(row)
        })
    }

    pub fn type_def(self, row: u32) -> Result<Ty> {
        self.declare_type_def(row)?.load()
    }

    /// As [`Assembly::type_def`], instantiated with these arguments if there are any.
    pub fn type_with(self, row: u32, arguments: &[Ty]) -> Result<Ty> {
        if arguments.is_empty() { self.type_def(row) } else { self.declare_type_def(row)?.instantiate(arguments) }
    }

    /// The method of a MethodDef row, in its owner's generic definition.
    pub fn method_def(self, row: u32) -> Result<Method> {
        self.scope().method(Token::new(Table::MethodDef, row))
    }

    /// `<Module>`, whose static constructor is the module initialiser.
    pub fn module_type(self) -> Result<Ty> {
        self.type_def(1)
    }

    pub(crate) fn declare_parameters(self, owner: Token) -> Result<Box<[Ty]>> {
        let declare = |row| self.parameters.get_or_make(row, || self.new_parameter(row));
        self.image().generic_params_of(owner).map(declare).collect()
    }

    /// The assembly that an AssemblyRef row names.
    pub fn reference(self, row: u32) -> Result<Assembly> {
        let runtime = self.runtime();
        let bind = || runtime.library.bind_assembly(self, &self.referenced_name(row)?);
        self.references.get_or_make(row, || bind().inspect(|&target| runtime.history.note_binding(self, row, target)))
    }

    /// Says what a new AssemblyRef row of a dynamic assembly stands for.
    pub fn bind_reference(self, row: u32, target: Assembly) -> Result<()> {
        self.lifetime.need(target.lifetime);
        self.references.get_or_make(row, || Ok(target)).map(drop)
    }

    pub(crate) fn declare_type_ref(self, row: u32, hops: u32) -> Result<Ty> {
        let resolve = || {
            let reference = self.image().type_ref(row)?;
            let (namespace, name, scope) = (reference.namespace, reference.name, reference.scope);
            let (home, found) = match scope.table() {
                Some(Table::TypeRef) if !scope.is_nil() && (hops as usize) < MAX_NESTING => {
                    let outer = self.declare_type_ref(scope.row(), hops + 1)?;
                    (outer.assembly, outer.declare_nested(name)?)
                }
                Some(Table::AssemblyRef) => {
                    let home = self.reference(scope.row())?;
                    (home, home.declare_named(namespace, name, 0)?)
                }
                _ => (self, self.declare_named(namespace, name, 0)?),
            };
            found.ok_or_else(|| home.missing_type(namespace, name))
        };
        self.type_refs.get_or_make(row, resolve)
    }

    pub fn missing_type(self, namespace: &str, name: &str) -> Error {
        let name = super::name::qualified(namespace, name);
        Error::type_load(format!("Could not load type '{name}' from assembly '{self}'.")).with_field("_className", name)
    }

    pub(crate) fn declare_named(self, namespace: &str, name: &str, hops: u32) -> Result<Option<Ty>> {
        let Some(token) = self.file.find(namespace, name) else { return Ok(None) };
        if token.table() == Some(Table::TypeDef) {
            return self.declare_type_def(token.row()).map(Some);
        }
        let target = self.image().exported_type(token.row())?.implementation;
        if target.table() != Some(Table::AssemblyRef) || hops > MAX_HOPS {
            return Ok(None);
        }
        self.reference(target.row())?.declare_named(namespace, name, hops + 1)
    }

    /// The top-level type of this name that it defines or forwards.
    pub fn find_type(self, namespace: &str, name: &str) -> Result<Option<Ty>> {
        if self.image().draft().is_some()
            && self.file.find(namespace, name).is_some_and(|it| self.is_unfinished(it.row()))
        {
            return Ok(None);
        }
        self.declare_named(namespace, name, 0)?.map(Ty::load).transpose()
    }
}

impl Ty {
    fn declare_nested(self, name: &str) -> Result<Option<Ty>> {
        let image = self.assembly.image();
        let place_of = |row| (image.enclosing_type(row), image.type_def_name(row).1);
        let (wanted, rows) = ((Some(self.row), name.as_bytes()), 1..image.row_count(Table::TypeDef) + 1);
        let index = image.draft().is_none().then_some(&self.assembly.nested);
        let is_wanted = |&row: &u32| place_of(row) == wanted;
        let row = match index.and_then(|index| index.find(rows, || key_of(wanted), |row| key_of(place_of(row)))) {
            Some(found) => found.iter().copied().find(is_wanted),
            None => image.nested_types_of(self.row).find(is_wanted),
        };
        row.map(|row| self.assembly.declare_type_def(row)).transpose()
    }

    pub fn find_nested(self, name: &str) -> Result<Option<Ty>> {
        self.declare_nested(name)?.map(Ty::load).transpose()
    }
}
