//! Says what goes into a script.

use super::{Script, check_name};
use crate::{Api, Engine, Error, ErrorKind, Result};
use ilrun_sdk::{Dialect, Library};
use std::hash::BuildHasher;
use std::path::{Component, Path};

/// The resource in which a script carries the library that declares its API.
pub(crate) const API_RESOURCE: &str = "ilrun.Api";

/// The files, references and options of a script, for [`Engine::build`].
#[derive(Clone)]
pub struct Build {
    library: Library,
    declarations: Option<String>,
}

/// How a script is compiled.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Profile {
    /// Optimised, with `DEBUG` defined, so that assertions are checked.
    #[default]
    Checked,
    /// Unoptimised too, so that a [debugger](crate::Options::debug_socket) finds every statement and variable.
    Debug,
    /// Optimised, with `RELEASE` in place of `DEBUG`.
    Release,
}

impl Build {
    /// A script of this name, with no file yet.
    pub fn new(name: &str) -> Build {
        Build { library: Library::new(name, Dialect::Script), declarations: None }
    }

    /// Adds a file, or replaces the one of this relative path. Errors and stack traces name it so.
    pub fn file(mut self, path: &str, text: &str) -> Build {
        self.library.files.retain(|(other, _)| other != path);
        self.library.files.push((path.to_owned(), text.to_owned()));
        self
    }

    /// Lets it use an API. All scripts that are built with the same one share its types.
    pub fn api(self, api: &Api) -> Build {
        Build { declarations: Some(api.declarations()), ..self }
    }

    /// Lets it use another script or a library, given the content of that `.dll`. Load that one first.
    pub fn reference(mut self, bytes: impl Into<Vec<u8>>) -> Build {
        self.library.references.push(bytes.into());
        self
    }

    /// Defines a symbol for `#if`.
    pub fn define(mut self, symbol: &str) -> Build {
        self.library.options.push(format!("-define:{symbol}"));
        self
    }

    /// Whether it may have unsafe code, which by default it may not.
    pub fn allow_unsafe(mut self, allows: bool) -> Build {
        self.library.options.push(if allows { "-unsafe+" } else { "-unsafe-" }.to_owned());
        self
    }

    /// Whether it is for debugging or for release.
    pub fn profile(mut self, profile: Profile) -> Build {
        self.library.dialect = match profile {
            Profile::Checked => Dialect::Script,
            Profile::Debug => Dialect::Debug,
            Profile::Release => Dialect::Release,
        };
        self
    }
}

impl Engine {
    /// As [`Engine::compile`], for several files, with references and options.
    ///
    /// The API's declarations become a library of their own, which the script carries within it and an instance loads once.
    pub fn build(&self, build: &Build) -> Result<Script> {
        let mut library = build.library.clone();
        check_name(&library.name)?;
        let is_inside = |path: &str| Path::new(path).components().all(|part| matches!(part, Component::Normal(_)));
        let is_fit = |path: &str| is_inside(path) && path.ends_with(".cs") && !path.contains(['"', '*', '?', '+']);
        if let Some((path, _)) = library.files.iter().find(|(path, _)| !is_fit(path)) {
            let message = format!("{path:?} cannot name a script's file: use a relative path such as ai/guard.cs");
            return Err(Error::new(ErrorKind::Mismatch, message));
        }
        if let Some(declarations) = &build.declarations {
            let name = format!("Api.{:016x}", rustc_hash::FxBuildHasher.hash_one(declarations));
            let mut api = Library::new(&name, Dialect::Script);
            (api.files, api.options) =
                (vec![("Api.g.cs".to_owned(), declarations.clone())], vec!["-unsafe+".to_owned()]);
            let (bytes, _) = self.compiler().compile(&api)?;
            library.references.push(bytes.clone());
            library.resources.push((API_RESOURCE.to_owned(), bytes));
        }
        self.compiler().compile(&library).map(Script::new)
    }
}

impl std::fmt::Debug for Build {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let files: Vec<_> = self.library.files.iter().map(|(path, _)| path).collect();
        f.debug_struct("Build").field("name", &self.library.name).field("files", &files).finish_non_exhaustive()
    }
}
