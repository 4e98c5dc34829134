//! Finds native libraries and their exports, for `DllImport` and `NativeLibrary`.
//!
//! The first of these that answers wins: the assembly's `DllImportResolver`, its load context, probing, and the
//! `ResolvingUnmanagedDll` event. *Probing* tries each spelling of the name in every folder before the next spelling.
//! What an import finds is remembered for its assembly, unless a resolver gave it. The reasons for each failure are
//! collected, so that a `DllNotFoundException` can list them.

use super::marshal::first_argument;
use crate::arguments::{QCall, Utf16};
use crate::context::unlisted_app_folder;
use crate::reflection::{assembly_object, context_handle};
use ilrun_metadata::{Table, Token};
use ilrun_vm::{Assembly, Error, LoadContext, Method, Passed, Result, Thread};
use libloading::os::unix::{Library as Handle, RTLD_LAZY};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use std::mem::ManuallyDrop;
use std::path::{Path, PathBuf};

/// The libraries that `DllImport`s have found. They stay loaded, since native code may hold their addresses.
#[derive(Default)]
pub struct Libraries(Mutex<FxHashMap<(Assembly, String), usize>>);

impl Libraries {
    pub fn forget(&self, is_freed: &dyn Fn(ilrun_vm::Lifetime) -> bool) {
        self.0.lock().retain(|(assembly, _), _| !is_freed(assembly.lifetime));
    }
}

/// A `DllImportSearchPath`, if the program has given one.
type SearchPath = Option<u32>;

const ASSEMBLY_DIRECTORY: u32 = 2;

/// What `DefaultDllImportSearchPaths` says on a method, or else on its assembly.
fn declared_search_path(assembly: Assembly, method: Option<Method>) -> Result<SearchPath> {
    let mut owners = method.map(|method| method.token()).into_iter().chain([Token::new(Table::Assembly, 1)]);
    let (namespace, name) = ("System.Runtime.InteropServices", "DefaultDllImportSearchPathsAttribute");
    owners.find_map(|owner| assembly.image().find_attribute(owner, namespace, name)).map(first_argument).transpose()
}

/// Opens a library, or adds to `failures` why not.
fn open(thread: &Thread, path: &Path, failures: &mut String) -> Option<usize> {
    // To the linker, `libc.so` is a script.
    let path = if path == Path::new("libc") { Path::new("libc.so.6") } else { path };
    thread.blocking(super::icu::end_preload);
    // SAFETY: the program asked for this library, and answers for what its initialisers do.
    let opened = thread.blocking(|| unsafe { Handle::open(Some(path), RTLD_LAZY) });
    opened.map(|handle| handle.into_raw() as usize).map_err(|cause| *failures += &format!("{cause}\n")).ok()
}

/// `library` is a handle from `dlopen`, as the program is trusted to know.
pub fn export(library: usize, name: &str) -> Option<usize> {
    // SAFETY: the handle is borrowed, and the symbol is taken as a bare address.
    unsafe {
        let library = ManuallyDrop::new(Handle::from_raw(library as *mut _));
        library
            .get::<usize>(name.as_bytes())
            .ok()
            .map(|symbol| symbol.into_raw() as usize)
            .filter(|&address| address != 0)
    }
}

/// The file names to try for a library, in order.
pub fn library_file_names(name: &str) -> Vec<String> {
    let suffixes = if name.ends_with(".so") || name.contains(".so.") { ["", ".so"] } else { [".so", ""] };
    let prefixes = if name.contains('/') { &[""][..] } else { &["", "lib"] };
    let all = suffixes.iter().flat_map(|suffix| prefixes.iter().map(move |prefix| format!("{prefix}{name}{suffix}")));
    if name.starts_with('/') { vec![name.to_owned()] } else { all.collect() }
}

/// Looks in the framework's folder, the app's native folders, beside the assembly, and where the system looks.
/// A search path can leave out either of the last two.
fn probe(thread: &Thread, assembly: Assembly, name: &str, search: SearchPath, failures: &mut String) -> Option<usize> {
    let listed = crate::Library::of(thread).context.property("NATIVE_DLL_SEARCH_DIRECTORIES").unwrap_or_default();
    let beside = assembly.file.path.parent().filter(|_| search.is_none_or(|flags| flags & ASSEMBLY_DIRECTORY != 0));
    library_file_names(name).into_iter().find_map(|file| {
        if file.starts_with('/') {
            return open(thread, Path::new(&file), failures);
        }
        let app =
            std::iter::once_with(|| unlisted_app_folder(thread.runtime()).filter(|&app| Some(app) != beside)).flatten();
        let framework = thread.runtime().config.framework.as_path();
        let listed = listed.split(':').filter(|folder| !folder.is_empty()).map(Path::new).filter(|&it| it != framework);
        let folders = [framework].into_iter().chain(listed).chain(app).chain(beside);
        let by_system = (search != Some(ASSEMBLY_DIRECTORY)).then(|| PathBuf::from(&file));
        let mut paths = folders.flat_map(|folder| std::path::absolute(folder.join(&file))).chain(by_system);
        paths.find_map(|path| open(thread, &path, failures))
    })
}

fn not_found(name: &str, failures: &str) -> Error {
    let advice = "In order to help diagnose loading problems, consider using a tool like strace. \
        If you're using glibc, consider setting the LD_DEBUG environment variable";
    let message = format!("Unable to load shared library '{name}' or one of its dependencies. {advice}: \n{failures}");
    Error::raise("System.DllNotFoundException", message)
}

/// Calls a method of `AssemblyLoadContext` that takes a library's name, the `middle` arguments, and a context's handle.
fn ask_context(
    thread: &Thread,
    assembly: Assembly,
    method: &str,
    name: &str,
    middle: &[Passed],
) -> Result<Option<usize>> {
    let Some(context) = context_handle(assembly) else { return Ok(None) };
    let class = thread.runtime().corelib_type("System.Runtime.Loader", "AssemblyLoadContext")?;
    let method = class.find_method(method, middle.len() as u32 + 2)?;
    let name = thread.new_string(name)?;
    let handle = thread.call(method, &[&[name.into()], middle, &[context.into()]].concat())?;
    std::hint::black_box(name);
    Ok((handle != 0).then_some(handle))
}

/// Asks the assembly's load context, then probes, and then raises `ResolvingUnmanagedDll`.
fn load_by_name(thread: &Thread, assembly: Assembly, name: &str, search: SearchPath) -> Result<Result<usize>> {
    let mut failures = String::new();
    let mut found = None;
    if assembly.context != LoadContext::DEFAULT {
        found = ask_context(thread, assembly, "ResolveUnmanagedDll", name, &[])?;
    }
    found = found.or_else(|| probe(thread, assembly, name, search, &mut failures));
    if found.is_none() {
        let object = assembly_object(assembly)?.into();
        found = ask_context(thread, assembly, "ResolveUnmanagedDllUsingEvent", name, &[object])?;
    }
    Ok(found.ok_or_else(|| not_found(name, &failures)))
}

/// What the assembly's `DllImportResolver` says.
fn ask_resolver(thread: &Thread, import: Method, name: &str) -> Result<Option<usize>> {
    let assembly = import.owner.assembly;
    // Setting a resolver takes the assembly's object.
    let Some(&(object, _)) = assembly.objects.get().filter(|_| !assembly.is_corelib()) else { return Ok(None) };
    let class = thread.runtime().corelib_type("System.Runtime.InteropServices", "NativeLibrary")?;
    let search = declared_search_path(assembly, Some(import))?;
    let name = thread.new_string(name)?;
    let arguments = [name.into(), object.into(), search.is_some().into(), search.unwrap_or(0).into()];
    Ok(Some(thread.call(class.find_method("LoadLibraryCallbackStub", 4)?, &arguments)?).filter(|&handle| handle != 0))
}

/// The function that a `DllImport` names.
pub fn resolve(thread: &Thread, import: Method, library_name: &str, name: &str) -> Result<usize> {
    let assembly = import.owner.assembly;
    let (loaded, key) = (&super::state(thread.runtime()).libraries.0, (assembly, library_name.to_owned()));
    let known = ask_resolver(thread, import, library_name)?.or_else(|| loaded.lock().get(&key).copied());
    let library = match known {
        Some(library) => library,
        None => {
            let search = declared_search_path(assembly, Some(import))?;
            load_by_name(thread, assembly, library_name, search)?
                .inspect(|&library| _ = loaded.lock().insert(key, library))?
        }
    };
    thread.blocking(|| export(library, name)).ok_or_else(|| {
        let message = format!("Unable to find an entry point named '{name}' in shared library '{library_name}'.");
        Error::raise("System.EntryPointNotFoundException", message)
    })
}

natives! {
    qcall {
        fn NativeLibrary_LoadFromPath(thread, path: Utf16, throws: bool) -> Result<usize> {
            let (path, mut failures) = (path.text().unwrap_or_default(), String::new());
            let found = open(thread, Path::new(&path), &mut failures);
            found.or((!throws).then_some(0)).ok_or_else(|| not_found(&path, &failures))
        }

        fn NativeLibrary_LoadByName(
            thread, name: Utf16, assembly: QCall<Assembly>, has_search_path: bool, search_path: u32, throws: bool,
        ) -> Result<usize> {
            let search = if has_search_path { Some(search_path) } else { declared_search_path(assembly.0, None)? };
            let found = load_by_name(thread, assembly.0, &name.text().unwrap_or_default(), search)?;
            if throws { found } else { Ok(found.unwrap_or(0)) }
        }

        fn NativeLibrary_GetSymbol(thread, library: usize, name: Utf16, throws: bool) -> Result<usize> {
            let name = name.text().unwrap_or_default();
            thread.blocking(|| export(library, &name)).or((!throws).then_some(0)).ok_or_else(|| {
                let message = format!("Unable to find an entry point named '{name}' in shared library.");
                Error::raise("System.EntryPointNotFoundException", message)
            })
        }

        fn NativeLibrary_FreeLib(thread, library: usize) -> Result<()> {
            // SAFETY: the program gives up a handle from `dlopen`.
            let closed = thread.blocking(|| unsafe { Handle::from_raw(library as *mut _) }.close());
            closed.map_err(|cause| Error::raise("System.InvalidOperationException", cause.to_string()))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::library_file_names;

    #[test]
    fn names_vary_in_dotnets_order() {
        assert_eq!(library_file_names("z"), ["z.so", "libz.so", "z", "libz"]);
        assert_eq!(library_file_names("z.so.1"), ["z.so.1", "libz.so.1", "z.so.1.so", "libz.so.1.so"]);
        assert_eq!(library_file_names("sub/z"), ["sub/z.so", "sub/z"]);
        assert_eq!(library_file_names("/usr/z"), ["/usr/z"]);
    }
}
