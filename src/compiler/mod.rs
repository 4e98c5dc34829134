//! Compiles a script from its text, with the SDK's C# compiler.

mod build;
mod console;
mod warm;

pub(crate) use build::API_RESOURCE;
pub use build::{Build, Profile};
pub(crate) use warm::Compiler;

use crate::{Api, Engine, Error, ErrorKind, Result};
use ilrun_sdk::{Dialect, Library};
use std::fmt;

/// A compiled library, for [`Instance::load_bytes`](crate::Instance::load_bytes).
#[derive(Clone)]
pub struct Script {
    bytes: Vec<u8>,
    warnings: Vec<Diagnostic>,
}

/// An error or a warning of the C# compiler.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Diagnostic {
    /// The file's path, or the script's name with `.cs`, or `Api.g.cs` for the declarations. Empty if it is about no file.
    pub file: String,
    /// Counted from 1, or 0 if it is about no place.
    pub line: u32,
    /// As `line`.
    pub column: u32,
    /// Whether it is an error, and not a warning.
    pub is_error: bool,
    /// Such as `CS1002`.
    pub code: String,
    /// What the compiler says.
    pub message: String,
}

impl Engine {
    /// Compiles C# source, with the API's declarations, into a library of this name. It has the implicit usings and the
    /// nullable references of a new project.
    ///
    /// This needs the .NET SDK, and takes about a second unless ilrun's cache has the result. Later builds of the same name
    /// go to a compiler that stays warm, and take far less. A mistake in the source is
    /// an [`ErrorKind::Compile`], with [`Error::diagnostics`].
    pub fn compile(&self, name: &str, source: &str, api: &Api) -> Result<Script> {
        self.compile_as(Dialect::Script, name, source, api)
    }

    /// As [`Engine::compile`], but unoptimised, so that a [debugger](crate::Options::debug_socket) finds every statement and
    /// variable. The editor's file must be named as the script is, with `.cs`.
    pub fn compile_for_debugging(&self, name: &str, source: &str, api: &Api) -> Result<Script> {
        self.compile_as(Dialect::Debug, name, source, api)
    }

    fn compile_as(&self, dialect: Dialect, name: &str, source: &str, api: &Api) -> Result<Script> {
        check_name(name)?;
        let mut library = Library::new(name, dialect);
        library.files = vec![(format!("{name}.cs"), source.to_owned()), ("Api.g.cs".to_owned(), api.declarations())];
        self.compiler().compile(&library).map(Script::new)
    }
}

fn check_name(name: &str) -> Result<()> {
    let is_fit = |letter: char| letter.is_alphanumeric() || "._-".contains(letter);
    if !name.starts_with(char::is_alphanumeric) || !name.chars().all(is_fit) || name.len() > 100 || name == "Api.g" {
        let message = format!("{name:?} cannot name a script: use up to 100 letters, digits, dots and dashes");
        return Err(Error::new(ErrorKind::Mismatch, message));
    }
    Ok(())
}

fn refusal(library: &Library, output: &str) -> Error {
    let diagnostics: Vec<_> = output.lines().filter_map(Diagnostic::parse).collect();
    let culprit = diagnostics.iter().find(|it| it.is_error && !it.file.is_empty()).map_or(&library.name, |it| &it.file);
    Error::compile(format!("{culprit} does not compile:\n{}", output.trim_end()), diagnostics)
}

impl Script {
    pub(crate) fn new((bytes, warnings): warm::Output) -> Script {
        Script { bytes, warnings: warnings.lines().filter_map(Diagnostic::parse).collect() }
    }

    /// The content of its `.dll`, with the symbols that give stack traces their lines.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// What the compiler warned of.
    pub fn warnings(&self) -> &[Diagnostic] {
        &self.warnings
    }
}

impl fmt::Debug for Script {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Script").field("size", &self.bytes.len()).field("warnings", &self.warnings).finish()
    }
}

impl Diagnostic {
    /// Reads `file(line,column): error CODE: message`, of which the place may be missing.
    fn parse(text: &str) -> Option<Diagnostic> {
        let placed = || {
            let (place, rest) = text.split_once("): ")?;
            let (file, position) = place.rsplit_once('(')?;
            let (line, column) = position.split_once(',')?;
            Some((file, line.parse().ok()?, column.parse().ok()?, rest))
        };
        let (file, line, column, rest) = placed().unwrap_or(("", 0, 0, text));
        let (head, message) = rest.split_once(": ")?;
        let (severity, code) = head.split_once(' ').filter(|(severity, _)| ["error", "warning"].contains(severity))?;
        let (file, code, message) = (file.to_owned(), code.to_owned(), message.to_owned());
        Some(Diagnostic { file, line, column, is_error: severity == "error", code, message })
    }
}

/// As the compiler writes it.
impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if self.line > 0 {
            write!(f, "{}({},{}): ", self.file, self.line, self.column)?;
        }
        write!(f, "{} {}: {}", if self.is_error { "error" } else { "warning" }, self.code, self.message)
    }
}
