//! Finds the native libraries that a program imports, without loading any.

use std::path::{Path, PathBuf};
use std::{env, fs};

use ilrun_reach::Report;

use crate::Marked;

/// What ilrun serves by itself.
const BUILT_IN: [&str; 2] = ["QCall", "libhostpolicy"];
const SYSTEM_FOLDERS: [&str; 4] = ["/lib", "/lib64", "/usr/lib", "/usr/lib64"];

/// The framework's libraries that load one of the system's, each with what the user should know of that.
const SYSTEM_NEEDS: [(&str, &str, &str); 3] = [
    ("libSystem.Globalization.Native", "ICU", "libicu, unless DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1 is set"),
    ("libSystem.Security.Cryptography.Native.OpenSsl", "OpenSSL", "libssl, for cryptography and TLS"),
    ("libSystem.Net.Security.Native", "GSSAPI", "libgssapi_krb5, only for Kerberos and NTLM"),
];

pub struct Library {
    pub name: String,
    pub importer: String,
    pub functions: u64,
    pub place: Place,
}

#[derive(PartialEq, Eq)]
pub enum Place {
    /// It comes with the framework or the program.
    File(PathBuf),
    System,
    /// The framework uses it if the system has it, and this one does not.
    Optional,
    Missing,
}

impl Marked<'_> {
    pub(crate) fn libraries(&self, report: &Report) -> Vec<Library> {
        let cache = String::from_utf8_lossy(&fs::read("/etc/ld.so.cache").unwrap_or_default()).into_owned();
        let mut system: Vec<_> = env::var_os("LD_LIBRARY_PATH").iter().flat_map(env::split_paths).collect();
        system.extend(SYSTEM_FOLDERS.map(PathBuf::from));
        let imports = report.imports.iter().filter(|import| !BUILT_IN.contains(&import.name.as_str()));
        let libraries = imports.filter_map(|import| {
            let importer = report.assemblies.iter().find(|assembly| assembly.id == import.importer)?;
            let shipped: Vec<_> = [&self.framework].into_iter().chain(&self.native_folders).cloned().collect();
            let shipped = [shipped, Vec::from_iter(importer.path.parent().map(Path::to_owned))].concat();
            let names =
                ilrun_corelib::library_file_names(if import.name == "libc" { "libc.so.6" } else { &import.name });
            let find = |folders: &[PathBuf]| {
                names
                    .iter()
                    .flat_map(|name| folders.iter().map(move |folder| folder.join(name)))
                    .find(|path| path.is_file())
            };
            let place = match find(&shipped).filter(|_| !import.name.starts_with('/')) {
                Some(file) => Place::File(file),
                None if find(&system).is_some() || names.iter().any(|name| cache.contains(&format!("/{name}\0"))) => {
                    Place::System
                }
                None if importer.is_own || import.name.starts_with("libSystem.") => Place::Missing,
                None => Place::Optional,
            };
            Some(Library {
                name: import.name.clone(),
                importer: importer.name.clone(),
                functions: import.functions,
                place,
            })
        });
        libraries.collect()
    }

    /// What the framework's own libraries need from the system: a name, and an explanation.
    pub(crate) fn system_needs(&self, libraries: &[Library]) -> Vec<(&'static str, &'static str)> {
        let is_set = |(name, value): &(String, String)| name == "System.Globalization.Invariant" && value == "true";
        let is_invariant = self.config.properties.iter().any(is_set);
        let needed = SYSTEM_NEEDS.iter().filter(|(shim, need, _)| {
            libraries.iter().any(|library| library.name == *shim) && !(is_invariant && *need == "ICU")
        });
        needed.map(|&(_, need, explanation)| (need, explanation)).collect()
    }
}
