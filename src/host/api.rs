//! The functions that a host offers, and how a script's `extern` methods find them.

use super::closure::{Erased, Frame};
use super::declarations::{self, Declaration, check_name, split_accessor};
use crate::instance::Owner;
use crate::value::{Crossing, Names, Variadic, qualified, readable, spell, spell_list};
use crate::{Error, ErrorKind, HostFunction, Result, Signature, Type};
use ilrun_vm::{Implementation, Method, Native, Ty};
use std::sync::Arc;

/// What a host offers its scripts: functions, and the types that they mention.
///
/// Give it to [`Engine::compile`](crate::Engine::compile), or add its [`Api::declarations`] to a C# project, and to
/// each instance through [`Options::api`](crate::Options::api). Clones share the closures.
#[derive(Clone, Default)]
pub struct Api {
    functions: Vec<(Declaration, Arc<Erased>)>,
    types: Names,
    /// C# that a binding has written itself.
    source: String,
}

impl Api {
    /// An API with nothing in it.
    pub fn new() -> Api {
        Api::default()
    }

    /// Adds a static method. `path` is `Class.Name`, after any namespace, and may end with the names of the parameters:
    /// `"Game.World.Spawn(kind, position)"`. A name may be overloaded.
    ///
    /// `"Time.Scale { get }"` and `"Time.Scale { set }"` add the halves of a property, and `"Vec2.operator +(a, b)"` an
    /// operator. The class may be a plain struct.
    pub fn function<Shape>(&mut self, path: &str, function: impl HostFunction<Shape>) -> Result<&mut Api> {
        self.add(path, false, function)
    }

    /// Adds an instance method to a [`HostClass`](crate::HostClass). The closure's first parameter is its `Arc`, and
    /// has no name in `path`. That may name half of a property, as for [`Api::function`].
    pub fn method<Shape>(&mut self, path: &str, function: impl HostFunction<Shape>) -> Result<&mut Api> {
        self.add(path, true, function)
    }

    /// Declares a plain struct, an enum or a host class that no function mentions.
    pub fn declare<T: Type>(&mut self) -> Result<&mut Api> {
        let mut types = self.types.clone();
        T::spell(&mut types);
        self.adopt(types).map(|()| self)
    }

    /// The C# source that declares all of it.
    pub fn declarations(&self) -> String {
        declarations::write(self.functions.iter().map(|(declaration, _)| declaration), &self.types) + &self.source
    }

    fn add<Shape, F: HostFunction<Shape>>(&mut self, path: &str, has_this: bool, function: F) -> Result<&mut Api> {
        let refuse = |cause: &str| Error::new(ErrorKind::Mismatch, format!("cannot declare {path}: {cause}"));
        let mut types = self.types.clone();
        let (mut parameters, returns) = F::Signature::spell(&mut types);
        let (member, accessor) = split_accessor(path);
        let (name, names) = member.split_once('(').map_or((member, None), |(name, list)| (name, Some(list)));
        let (class, name) = name.trim().rsplit_once('.').ok_or_else(|| refuse("write it as Class.Name"))?;
        if has_this
            && (parameters.is_empty() || parameters.remove(0) != qualified(class) || !types.classes.contains_key(class))
        {
            return Err(refuse("its first parameter must be the Arc of that host class"));
        }
        let names: Vec<String> = match names.map(|list| list.strip_suffix(')').map(str::trim)) {
            None => (1..=parameters.len()).map(|number| format!("arg{number}")).collect(),
            Some(Some(list)) => list.split_terminator(',').map(|name| name.trim().to_owned()).collect(),
            Some(None) => return Err(refuse("the list of parameters does not end")),
        };
        if names.len() != parameters.len() {
            return Err(refuse(&format!("the closure has {} parameters", parameters.len())));
        }
        class.split('.').chain(names.iter().map(String::as_str)).try_for_each(check_name)?;

        let declaration = Declaration::new((class, name, accessor), has_this, &returns, parameters, &names)?;
        if self.functions.iter().any(|(other, _)| other.clashes_with(&declaration)) {
            return Err(refuse("there is one with these parameters already"));
        }
        self.adopt(types)?;
        self.functions.push((declaration, Arc::new(Erased::new(function))));
        Ok(self)
    }

    fn adopt(&mut self, types: Names) -> Result<()> {
        if let Some(name) = types.clash {
            let message = format!("two different Rust types would both be {name} in C#. Rename one of them.");
            return Err(Error::new(ErrorKind::Mismatch, message));
        }
        types.classes.keys().flat_map(|class| class.split('.')).try_for_each(check_name)?;
        self.types = types;
        Ok(())
    }

    /// Adds a method by its C# declaration, such as `static int Add(int a, int b)`.
    #[doc(hidden)]
    pub fn variadic(&mut self, class: &str, text: &str, function: impl HostFunction<Variadic>) -> Result<&mut Api> {
        let declaration = Declaration::parse(class, text)?;
        if self.functions.iter().any(|(other, _)| other.class == class && other.name == declaration.name) {
            return Err(Error::new(ErrorKind::Mismatch, format!("{class}.{} is declared already", declaration.name)));
        }
        self.functions.push((declaration, Arc::new(Erased::new(function))));
        Ok(self)
    }

    /// Adds C# source to the declarations.
    #[doc(hidden)]
    pub fn source(&mut self, text: &str) -> &mut Api {
        self.source += &format!("\n{text}\n");
        self
    }

    pub(super) fn is_empty(&self) -> bool {
        self.functions.is_empty()
    }

    /// The body of an `extern` method. One that the host lacks throws when it is called.
    pub(super) fn bind(&self, method: Method, owner: Owner) -> ilrun_vm::Result<Implementation> {
        let (class, signature) = (method.owner.to_string(), method.signature()?);
        let this = signature.has_this.then_some(method.owner.original()?);
        let parameters: Vec<Ty> = this.into_iter().chain(signature.parameters.iter().copied()).collect();
        let namesakes = self.functions.iter().filter(|(known, _)| known.class == class && known.name == method.name());
        let fitting = namesakes
            .clone()
            .filter(|(known, _)| known.has_this == this.is_some() && !this.is_some_and(Ty::is_value_type));
        let fitting =
            fitting.filter_map(|(_, function)| Some(((function.fit)(&parameters, signature.returns).0?, function)));

        let Some((_, function)) = fitting.min_by_key(|&(looseness, _)| looseness) else {
            let wanted = format!(
                "{} {class}.{}({})",
                spell(signature.returns),
                method.name(),
                spell_list(&signature.parameters)
            );
            let others: String = namesakes.map(|(known, _)| format!(" It has {}.", readable(&known.text))).collect();
            let others =
                if self.is_empty() { " The instance was made without Options::api.".to_owned() } else { others };
            let message = format!("The host has no function {wanted}.{others}");
            let missing = move |_: &_, _| Err(ilrun_vm::Error::raise("System.MissingMethodException", &message));
            return Ok(Implementation::Native(Native::new(missing)));
        };
        let (function, frame) = (function.clone(), Frame::new(signature, &parameters));
        Ok(Implementation::Native(Native::new(move |thread, arguments| {
            // SAFETY: the function fits the method, whose frame this is.
            owner.within(thread.runtime(), |instance| unsafe {
                function.serve(Crossing { instance, thread }, &frame, arguments)
            })
        })))
    }
}

impl std::fmt::Debug for Api {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.debug_list().entries(self.functions.iter().map(|(declaration, _)| readable(&declaration.text))).finish()
    }
}
