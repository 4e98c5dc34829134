//! What reflection asks about an assembly: its name, types and resources.

use super::State;
use super::assembly_names::name_object;
use super::modules::type_rows;
use super::objects::*;
use super::resolution::raise_resolve_event;
use super::stack_traces::marked_method;
use super::types::is_visible;
use crate::arguments::{ObjectSlot, Out, QCall, Utf8, Utf16};
use ilrun_metadata::flags::types::{NESTED_PUBLIC, PUBLIC, VISIBILITY_MASK};
use ilrun_metadata::{ManifestResourceRow, Table, Token};
use ilrun_vm::{Assembly, Error, Object, Result, Rooted, Thread, Ty};

/// CoreLib's `ResourceLocation`.
const EMBEDDED: i32 = 1;
const IN_ANOTHER_ASSEMBLY: i32 = 2;
const IN_MANIFEST_FILE: i32 = 4;

natives! {
    "System.Reflection.RuntimeAssembly" {
        fn GetIsDynamic(assembly: Assembly) -> bool { assembly.image().draft().is_some() }
        fn GetManifestModule(assembly: Object) -> Result<Rooted> { module_object(assembly_of(assembly)?) }
        fn GetTokenInternal(_assembly: Object) -> Token { Token::new(Table::Assembly, 1) }
    }

    qcall {
        fn AssemblyNative_GetIsCollectible(assembly: QCall<Assembly>) -> bool { assembly.0.is_collectible() }
        fn AssemblyNative_GetFlags(assembly: QCall<Assembly>) -> Result<u32> {
            Ok(assembly.0.image().assembly(1)?.flags)
        }
        fn AssemblyNative_IsApplyUpdateSupported() -> bool { false }

        fn AssemblyNative_GetHashAlgorithm(assembly: QCall<Assembly>) -> Result<u32> {
            Ok(assembly.0.image().assembly(1)?.hash_algorithm)
        }

        fn AssemblyNative_GetFullName(thread, assembly: QCall<Assembly>, result: ObjectSlot) -> Result<()> {
            result.set_text(thread, &assembly.0.to_string())
        }

        fn AssemblyNative_GetSimpleName(thread, assembly: QCall<Assembly>, result: ObjectSlot) -> Result<()> {
            result.set_text(thread, assembly.0.name())
        }

        fn AssemblyNative_GetLocale(thread, assembly: QCall<Assembly>, result: ObjectSlot) -> Result<()> {
            match assembly.0.image().assembly(1)?.culture {
                "" => Ok(()),
                culture => result.set_text(thread, culture),
            }
        }

        fn AssemblyNative_GetPublicKey(thread, assembly: QCall<Assembly>, result: ObjectSlot) -> Result<()> {
            let key = assembly.0.image().assembly(1)?.public_key;
            thread.new_vector_of(thread.runtime().core().u8, key).map(|bytes| result.set(bytes))
        }

        fn AssemblyNative_GetVersion(
            assembly: QCall<Assembly>, major: Out<i32>, minor: Out<i32>, build: Out<i32>, revision: Out<i32>,
        ) -> Result<()> {
            let version = assembly.0.full_name()?.version;
            [major, minor, build, revision].into_iter().zip(version).for_each(|(out, part)| out.set(part.into()));
            Ok(())
        }

        fn AssemblyNative_GetLocation(thread, assembly: QCall<Assembly>, result: ObjectSlot) -> Result<()> {
            result.set_text(thread, &crate::Library::of(thread).location_of(&assembly.0).to_string_lossy())
        }

        fn AssemblyNative_GetCodeBase(thread, assembly: QCall<Assembly>, result: ObjectSlot) -> Result<bool> {
            let path = crate::Library::of(thread).location_of(&assembly.0).to_string_lossy();
            result.set_text(thread, &path).map(|()| !path.is_empty())
        }

        fn AssemblyNative_GetImageRuntimeVersion(thread, assembly: QCall<Assembly>, result: ObjectSlot) -> Result<()> {
            result.set_text(thread, assembly.0.image().runtime_version())
        }

        fn AssemblyNative_InternalTryGetRawMetadata(
            assembly: QCall<Assembly>, start: Out<*const u8>, length: Out<u32>,
        ) -> bool {
            let metadata = assembly.0.image().metadata_bytes();
            start.set(metadata.as_ptr());
            length.set(metadata.len() as u32);
            !metadata.is_empty()
        }

        fn AssemblyNative_GetEntryPoint(thread, assembly: QCall<Assembly>, result: ObjectSlot) -> Result<()> {
            let token = assembly.0.image().entry_point();
            result.set(token.map(|token| thread.method_handle(assembly.0.scope().method(token)?)).transpose()?);
            Ok(())
        }

        fn AssemblyNative_GetEntryAssembly(thread, result: ObjectSlot) -> Result<()> {
            result.set(State::of(thread.runtime()).entry_assembly.get().copied().map(assembly_object).transpose()?);
            Ok(())
        }

        fn AssemblyNative_GetExecutingAssembly(thread, mark: Out<u32>, result: ObjectSlot) -> Result<()> {
            result.set(marked_method(thread, mark).map(|method| assembly_object(method.owner.assembly)).transpose()?);
            Ok(())
        }

        fn AssemblyNative_GetModules(
            thread, assembly: QCall<Assembly>, _load: bool, _resources: bool, result: ObjectSlot,
        ) -> Result<()> {
            let module = module_object(assembly.0)?;
            array_of(thread, module.ty(), [module], Ok).map(|modules| result.set(modules))
        }

        fn AssemblyNative_GetModule(assembly: QCall<Assembly>, name: Utf16, result: ObjectSlot) -> Result<()> {
            if assembly.0.image().module(1)?.name.eq_ignore_ascii_case(&name.text().unwrap_or_default()) {
                result.set(module_object(assembly.0)?);
            }
            Ok(())
        }

        fn AssemblyNative_GetReferencedAssemblies(thread, assembly: QCall<Assembly>, result: ObjectSlot) -> Result<()> {
            let class = thread.runtime().corelib_type("System.Reflection", "AssemblyName")?;
            let rows = 1..assembly.0.image().row_count(Table::AssemblyRef) + 1;
            result.set(array_of(thread, class, rows, |row| name_object(thread, &assembly.0.referenced_name(row)?))?);
            Ok(())
        }

        fn AssemblyNative_GetExportedTypes(thread, assembly: QCall<Assembly>, result: ObjectSlot) -> Result<()> {
            let mut exported = Vec::new();
            let is_public =
                |&row: &u32| matches!(assembly.0.image().type_flags(row) & VISIBILITY_MASK, PUBLIC | NESTED_PUBLIC);
            for row in type_rows(assembly.0).filter(is_public) {
                let ty = assembly.0.type_def(row)?;
                exported.extend(is_visible(ty)?.then_some(ty));
            }
            type_array(thread, &exported).map(|types| result.set(types))
        }

        fn AssemblyNative_GetForwardedType(assembly: QCall<Assembly>, token: Token, result: ObjectSlot) -> Result<()> {
            let row = assembly.0.image().exported_type(token.row())?;
            if row.implementation.table() == Some(Table::AssemblyRef) {
                let ty = assembly.0.find_type(row.namespace, row.name)?;
                result.set(ty.ok_or_else(|| assembly.0.missing_type(row.namespace, row.name))?.object()?);
            }
            Ok(())
        }

        fn AssemblyNative_GetTypeCore(
            assembly: QCall<Assembly>, name: Utf8, nested: Out<Utf8>, count: u32, result: ObjectSlot,
        ) -> Result<()> {
            // SAFETY: CoreLib passed the address of that many.
            let path = std::iter::once(name).chain(unsafe { nested.slice(count as usize) }.iter().copied()).filter_map(Utf8::text);
            TypePath { names: path.collect(), ignore_case: false }.resolve(assembly.0).map(|ty| result.set(ty))
        }

        fn AssemblyNative_GetTypeCoreIgnoreCase(
            assembly: QCall<Assembly>, name: Utf16, nested: Out<Utf16>, count: u32, result: ObjectSlot,
        ) -> Result<()> {
            let path =
                // SAFETY: CoreLib passed the address of that many.
                std::iter::once(name).chain(unsafe { nested.slice(count as usize) }.iter().copied()).filter_map(Utf16::text);
            TypePath { names: path.collect(), ignore_case: true }.resolve(assembly.0).map(|ty| result.set(ty))
        }

        fn AssemblyNative_GetManifestResourceNames(
            thread, assembly: QCall<Assembly>, result: ObjectSlot,
        ) -> Result<()> {
            let names = array_of(thread, thread.runtime().core().string, resources(&assembly.0), |row| {
                thread.new_string(row?.name)
            })?;
            result.set(names);
            Ok(())
        }

        fn AssemblyNative_GetResource(
            thread, assembly: QCall<Assembly>, name: Utf16, length: Out<u32>,
        ) -> Result<*const u8> {
            let found = find_resource(thread, assembly.0, name)?.filter(|(_, row)| row.implementation.is_nil());
            let Some((home, row)) = found else { return Ok(std::ptr::null()) };
            let bytes = home.image().resource(row.offset)?;
            length.set(bytes.len() as u32);
            Ok(bytes.as_ptr())
        }

        /// Negative if there is no such resource.
        fn AssemblyNative_GetManifestResourceInfo(
            thread, assembly: QCall<Assembly>, name: Utf16, other: ObjectSlot, file: ObjectSlot,
        ) -> Result<i32> {
            let Some((home, row)) = find_resource(thread, assembly.0, name)? else { return Ok(-1) };
            let mut location = EMBEDDED | IN_MANIFEST_FILE;
            if !row.implementation.is_nil() {
                file.set_text(thread, home.image().file(row.implementation.row())?.name)?;
                location = 0;
            }
            if home != assembly.0 {
                other.set(assembly_object(home)?);
                location |= IN_ANOTHER_ASSEMBLY;
            }
            Ok(location)
        }
    }
}

/// The full name of a top-level type, then the names of those nested in it.
struct TypePath {
    names: Vec<String>,
    ignore_case: bool,
}

impl TypePath {
    fn resolve(&self, assembly: Assembly) -> Result<Option<Rooted>> {
        let Some((first, nested)) = self.names.split_first() else { return Ok(None) };
        let mut found = self.top_level(assembly, first)?;
        for name in nested {
            let Some(outer) = found else { break };
            found = outer.find_nested(name)?.filter(|exact| exact.namespace().is_empty());
            if found.is_some() {
                continue;
            }
            let image = outer.assembly.image();
            let row = image.nested_types_of(outer.row).find(|&row| self.matches(name, image.type_def_name(row)));
            found = row.map(|row| outer.assembly.type_def(row)).transpose()?;
        }
        found.map(Ty::object).transpose()
    }

    fn top_level(&self, assembly: Assembly, full_name: &str) -> Result<Option<Ty>> {
        let (namespace, name) = full_name.rsplit_once('.').unwrap_or(("", full_name));
        let exact = assembly.find_type(namespace, name)?;
        if exact.is_some() || !self.ignore_case {
            return Ok(exact);
        }
        let image = assembly.image();
        let defined =
            type_rows(assembly).filter(|&row| image.enclosing_type(row).is_none()).map(|row| image.type_def_name(row));
        let forwarded = (1..=image.row_count(Table::ExportedType)).map(|row| image.exported_type_name(row));
        let Some((namespace, name)) = defined.chain(forwarded).find(|&found| self.matches(full_name, found)) else {
            return Ok(None);
        };
        assembly.find_type(&String::from_utf8_lossy(namespace), &String::from_utf8_lossy(name))
    }

    fn matches(&self, wanted: &str, (namespace, name): (&[u8], &[u8])) -> bool {
        let dot: &[u8] = if namespace.is_empty() { b"" } else { b"." };
        let found = [namespace, dot, name].concat();
        found == wanted.as_bytes()
            || (self.ignore_case && String::from_utf8_lossy(&found).to_lowercase() == wanted.to_lowercase())
    }
}

fn resources(assembly: &Assembly) -> impl ExactSizeIterator<Item = ilrun_metadata::Result<ManifestResourceRow<'_>>> {
    let image = assembly.image();
    (1..image.row_count(Table::ManifestResource) + 1).map(|row| image.manifest_resource(row))
}

/// Where a resource is, as its row says.
struct Resource {
    offset: u32,
    implementation: ilrun_metadata::Token,
}

/// A resource and the assembly that holds it: this one, one that it points to, or one that the program offers.
fn find_resource(thread: &Thread, assembly: Assembly, name: Utf16) -> Result<Option<(Assembly, Resource)>> {
    let name = name.text().ok_or_else(|| Error::plain("System.ArgumentNullException"))?;
    if name.is_empty() {
        return Err(Error::raise("System.ArgumentException", "String cannot have zero length."));
    }
    let listed_in = |home: Assembly| {
        let row = resources(&home).flatten().find(|row| row.name == name)?;
        Some((home, Resource { offset: row.offset, implementation: row.implementation }))
    };
    match listed_in(assembly) {
        Some((_, row)) if row.implementation.table() == Some(Table::AssemblyRef) => {
            assembly.reference(row.implementation.row()).map(listed_in)
        }
        Some(found) => Ok(Some(found)),
        None => Ok(raise_resolve_event(thread, "OnResourceResolve", Some(assembly), &name)?.and_then(listed_in)),
    }
}
