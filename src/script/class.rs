//! Finds a script's types, and their members.

use super::lookup::{self, Kind};
use super::{Assembly, Function, Method};
use crate::instance::Owner;
use crate::value::{Attempt, Crossing};
use crate::{Error, ErrorKind, Instance, Result, Signature, Value};
use ilrun_metadata::Table;
use ilrun_metadata::flags::types::{PUBLIC, VISIBILITY_MASK};
use ilrun_vm::Ty;
use std::fmt;

/// A class, struct, enum or interface in an [`Instance`].
///
/// Its members are found by name, whatever their accessibility, in it or in its base classes. The signature chooses
/// among overloads; where it cannot, add the parameter types without namespaces, as in `"Hit(Player, int)"`. Fields and
/// properties are the methods `get_Name` and `set_Name`.
///
/// A signature may leave out parameters that have defaults. It takes `in` and `ref` ones by value, and has the final
/// values of `ref` and `out` ones after the result: `bool TryParse(string, out int)` is `fn(String) -> (bool, i32)`.
#[derive(Clone)]
pub struct Class {
    pub(super) owner: Owner,
    pub(super) ty: Ty,
    name: String,
}

impl Instance {
    /// The type of this full name, such as `Game.Player` or `Game.Player+State`, in the first loaded assembly that has
    /// one, or else in the class library. Other types, and generic ones, go by the names that `Type.GetType` takes.
    pub fn class(&self, name: &str) -> Result<Class> {
        self.cross(|cx| Ok(Class::new(self, find_class(cx, name)?)))
    }

    /// The static method `Class.Method`. See [`Class::function`].
    pub fn function<S: Signature>(&self, path: &str) -> Result<Function<S>> {
        let Some(dot) = path.split('(').next().and_then(|name| name.rfind('.')) else {
            return Err(Error::new(ErrorKind::NotFound, format!("{path} is not of the form Class.Method")));
        };
        self.class(&path[..dot])?.function(&path[dot + 1..])
    }
}

pub(crate) fn find_class(cx: Crossing, name: &str) -> Attempt<Ty> {
    let runtime = cx.thread.runtime();
    let found = if name.contains([',', '[']) {
        let get_type = runtime.corelib_type("System", "Type")?.find_overload("GetType", &[runtime.core().string])?;
        let object = cx.thread.call_for_object(get_type, &[cx.thread.new_string(name)?.into()])?;
        // SAFETY: the method gives a `RuntimeType`, which holds a type's handle.
        object.and_then(|object| unsafe { Ty::from_handle(object.read(runtime.core().fields().type_handle)) })
    } else {
        // The host's assemblies come before the framework's, whose internal types have common names.
        let mut assemblies = cx.instance.host().scripts.newest();
        assemblies.extend(runtime.pinned_assemblies().into_iter().filter(|(assembly, _)| !assembly.is_editable()));
        assemblies.sort_by_key(|(assembly, _)| assembly.file.path.starts_with(&runtime.config.framework));
        let loaded = assemblies.iter().find_map(|&(assembly, _)| find_in(assembly, name).transpose());
        loaded.or_else(|| find_in(home_of(cx, name)?, name).transpose()).transpose()?
    };
    Ok(found.ok_or_else(|| Error::new(ErrorKind::NotFound, format!("no loaded assembly has a type named {name}")))?)
}

/// Loads the assembly that has a type: one that a script refers to, or one of the class library's.
fn home_of(cx: Crossing, full_name: &str) -> Option<ilrun_vm::Assembly> {
    let (runtime, outermost) = (cx.thread.runtime(), full_name.split('+').next()?);
    let (namespace, name) = outermost.rsplit_once('.').unwrap_or(("", outermost));
    let mut candidates = Vec::new();
    for (script, _pin) in cx.instance.host().scripts.newest() {
        let rows =
            (1..=script.image().row_count(Table::AssemblyRef)).filter_map(|row| script.image().assembly_ref(row).ok());
        candidates.extend(rows.map(|reference| reference.name.to_owned()));
    }
    if ["System", "Microsoft"].contains(&namespace.split('.').next()?) {
        let files = runtime.config.framework.read_dir().into_iter().flatten().flatten();
        candidates.extend(files.filter_map(|file| Some(file.file_name().to_str()?.strip_suffix(".dll")?.to_owned())));
    }
    // As a rule an assembly is named after its namespace.
    candidates.sort_by_key(|candidate| !namespace.starts_with(candidate));
    let has_type = |candidate: &&String| {
        let Some(file) = runtime.file_of(candidate).and_then(|path| ilrun_vm::MappedImage::open(&path).ok()) else {
            return false;
        };
        let is_it = |row| file.image().type_def_name(row) == (namespace.as_bytes(), name.as_bytes());
        (1..=file.image().row_count(Table::TypeDef))
            .any(|row| is_it(row) && file.image().type_flags(row) & VISIBILITY_MASK == PUBLIC)
    };
    runtime.find_assembly(candidates.iter().find(has_type)?).ok()?
}

fn find_in(assembly: ilrun_vm::Assembly, full_name: &str) -> ilrun_vm::Result<Option<Ty>> {
    let mut parts = full_name.split('+');
    let outermost = parts.next().unwrap_or_default();
    let (namespace, name) = outermost.rsplit_once('.').unwrap_or(("", outermost));
    parts
        .try_fold(assembly.find_type(namespace, name)?, |outer, name| outer.map_or(Ok(None), |ty| ty.find_nested(name)))
}

impl Assembly {
    /// Its type of this full name.
    pub fn class(&self, name: &str) -> Result<Class> {
        let missing = || Error::new(ErrorKind::NotFound, format!("{} has no type named {name}", self.name()));
        self.owner.cross(|cx| {
            let (newest, _pin) = self.inner.newest_edition();
            Ok(Class::new(cx.instance, find_in(newest, name)?.ok_or_else(missing)?))
        })
    }

    /// Its types, in the order of their definitions, without those that the compiler made.
    pub fn classes(&self) -> Result<Vec<Class>> {
        self.classes_where(|_| Ok(true))
    }

    /// Its types that can have instances, and that derive from or implement the type of this full name. For a generic
    /// type, as ``Game.State`1``, any instantiation counts.
    pub fn subclasses_of(&self, base: &str) -> Result<Vec<Class>> {
        self.classes_where(|ty| {
            let mut supertypes = ty.ancestry().skip(1).chain(ty.interfaces()?.iter().copied());
            Ok(!ty.is_abstract() && !ty.is_open() && supertypes.any(|ty| bare_name(ty) == base))
        })
    }

    /// Its types that themselves have the attribute of this full name, with or without `Attribute` at its end.
    pub fn classes_with(&self, attribute: &str) -> Result<Vec<Class>> {
        let (namespace, name) = attribute.rsplit_once('.').unwrap_or(("", attribute));
        let names = [name.to_owned(), format!("{name}Attribute")];
        let has = |ty: Ty, name: &String| ty.assembly.image().find_attribute(ty.token(), namespace, name).is_some();
        self.classes_where(|ty| Ok(names.iter().any(|name| has(ty, name))))
    }

    fn classes_where(&self, accept: impl Fn(Ty) -> ilrun_vm::Result<bool>) -> Result<Vec<Class>> {
        self.owner.cross(|cx| {
            let (newest, _pin) = self.inner.newest_edition();
            let (image, mut classes) = (newest.image(), Vec::new());
            for row in
                (1..=image.row_count(Table::TypeDef)).filter(|&row| !image.type_def_name(row).1.starts_with(b"<"))
            {
                let ty = newest.type_def(row)?;
                if !ty.nesting().any(|(_, name)| name.starts_with('<')) && accept(ty)? {
                    classes.push(Class::new(cx.instance, ty));
                }
            }
            Ok(classes)
        })
    }
}

/// The full name, without generic arguments.
fn bare_name(ty: Ty) -> String {
    let mut name = ty.to_string();
    name.truncate(name.find('[').unwrap_or(name.len()));
    name
}

impl Class {
    pub(super) fn new(instance: &Instance, ty: Ty) -> Class {
        Class { owner: instance.owner().pinning(ty.lifetime), ty, name: ty.to_string() }
    }

    /// Its full name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// A static method, as in `class.function::<fn(i32, i32) -> i32>("Add")`.
    pub fn function<S: Signature>(&self, name: &str) -> Result<Function<S>> {
        self.find::<S>(Kind::Static, name).map(|(owner, method)| Function::new(owner, method, None))
    }

    /// An instance method. The signature leaves out `this`, and calls are virtual.
    pub fn method<S: Signature>(&self, name: &str) -> Result<Method<S>> {
        self.find::<S>(Kind::Instance, name).map(|(owner, method)| Method::new(owner, method))
    }

    /// A constructor, as a function that returns the new object: `class.constructor::<fn(String) -> Object>()`.
    pub fn constructor<S: Signature>(&self) -> Result<Function<S>> {
        self.function(lookup::CONSTRUCTOR)
    }

    /// Reads a constant, or a static field or property.
    pub fn get<T: Value>(&self, instance: &Instance, name: &str) -> Result<T> {
        self.function::<fn() -> T>(&format!("get_{name}"))?.call(instance)
    }

    /// Writes a static field or property.
    pub fn set<T: Value>(&self, instance: &Instance, name: &str, value: T) -> Result<()> {
        self.function::<fn(T)>(&format!("set_{name}"))?.call(instance, value)
    }

    fn find<S: Signature>(&self, kind: Kind, name: &str) -> Result<(Owner, ilrun_vm::Method)> {
        self.owner.cross(|cx| {
            let method = lookup::find(self.ty, kind, name, S::fit, S::spell)?;
            Ok((cx.instance.owner().pinning(method.lifetime), method))
        })
    }
}

impl PartialEq for Class {
    fn eq(&self, other: &Class) -> bool {
        self.ty == other.ty && self.owner == other.owner
    }
}

impl Eq for Class {}

impl fmt::Debug for Class {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_tuple("Class").field(&self.name).finish()
    }
}
