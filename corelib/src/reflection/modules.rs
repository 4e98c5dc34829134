//! What reflection asks about a module: its types, and what its tokens stand for.

use super::emit::GLOBALS;
use super::objects::*;
use crate::arguments::{ObjectSlot, Out, QCall};
use ilrun_metadata::flags::cli::{IL_LIBRARY, IL_ONLY, PREFERS_32_BIT, REQUIRES_32_BIT};
use ilrun_metadata::{Table, Token};
use ilrun_vm::{Assembly, Method, Passed, Result, Scope, Thread, Ty};

const I386: u32 = 0x14C;

natives! {
    qcall {
        fn ModuleHandle_GetToken(_module: QCall<Assembly>) -> Token { Token::new(Table::Module, 1) }

        fn ModuleHandle_GetMDStreamVersion(module: QCall<Assembly>) -> u32 {
            let (major, minor) = module.0.image().tables_version();
            u32::from(major) << 16 | u32::from(minor)
        }

        fn ModuleHandle_GetModuleType(module: QCall<Assembly>, result: ObjectSlot) -> Result<()> {
            module.0.module_type()?.object().map(|ty| result.set(ty))
        }

        /// Of a ReadyToRun image only the IL counts, which suits any machine.
        fn ModuleHandle_GetPEKind(module: QCall<Assembly>, kind: Out<u32>, machine: Out<u32>) {
            let (image, flags) = (module.0.image(), module.0.image().cli_flags());
            let for_32_bits = match flags & (REQUIRES_32_BIT | PREFERS_32_BIT) {
                0 => 0,
                REQUIRES_32_BIT => 2,
                _ => 16,
            };
            let stated = (flags & IL_ONLY | for_32_bits | u32::from(image.is_pe32_plus()) << 2, image.machine().into());
            let (kinds, processor) = if flags & IL_LIBRARY != 0 { (IL_ONLY, I386) } else { stated };
            kind.set(kinds);
            machine.set(processor);
        }

        fn ModuleHandle_ResolveType(
            module: QCall<Assembly>, token: Token, of_type: Out<usize>, type_count: i32, of_method: Out<usize>,
            method_count: i32, result: ObjectSlot,
        ) -> Result<()> {
            let ty = in_scope(module.0, [(of_type, type_count), (of_method, method_count)], |scope| scope.ty(token))?;
            ty.object().map(|ty| result.set(ty))
        }

        fn ModuleHandle_ResolveMethod(
            module: QCall<Assembly>, token: Token, of_type: Out<usize>, type_count: i32, of_method: Out<usize>,
            method_count: i32,
        ) -> Result<Method> {
            in_scope(module.0, [(of_type, type_count), (of_method, method_count)], |scope| scope.method(token))
        }

        fn ModuleHandle_ResolveField(
            thread, module: QCall<Assembly>, token: Token, of_type: Out<usize>, type_count: i32, of_method: Out<usize>,
            method_count: i32, result: ObjectSlot,
        ) -> Result<()> {
            let field =
                in_scope(module.0, [(of_type, type_count), (of_method, method_count)], |scope| scope.field(token))?;
            thread.field_handle(field).map(|info| result.set(info))
        }

        fn ReflectionInvocation_RunModuleConstructor(thread, module: QCall<Assembly>) -> Result<()> {
            thread.initialize(module.0.module_type()?)
        }

        fn RuntimeModule_GetScopeName(thread, module: QCall<Assembly>, result: ObjectSlot) -> Result<()> {
            result.set_text(thread, module.0.image().module(1)?.name)
        }

        fn RuntimeModule_GetFullyQualifiedName(thread, module: QCall<Assembly>, result: ObjectSlot) -> Result<()> {
            let path = module.0.file.path.to_string_lossy();
            let nameless = if module.0.image().draft().is_some() { "<In Memory Module>" } else { "<Unknown>" };
            result.set_text(thread, if path.is_empty() { nameless } else { &path })
        }

        fn RuntimeModule_GetTypes(thread, module: QCall<Assembly>, result: ObjectSlot) -> Result<()> {
            runtime_type_array(thread, &defined_types(thread, module.0)?).map(|types| result.set(types))
        }
    }
}

/// Runs `action` with the generic arguments of a type and of a method, each given as an array of handles.
fn in_scope<T>(assembly: Assembly, arguments: [(Out<usize>, i32); 2], action: impl FnOnce(Scope) -> T) -> T {
    let [of_type, of_method] = arguments.map(|(handles, count)| types_at(handles, count));
    action(Scope { assembly, type_arguments: &of_type, method_arguments: &of_method })
}

/// The TypeDef rows of all types but `<Module>`.
pub fn type_rows(assembly: Assembly) -> impl Iterator<Item = u32> {
    (2..=assembly.image().row_count(Table::TypeDef))
        .filter(move |&row| assembly.image().type_def_name(row).1 != GLOBALS.as_bytes())
}

/// All the types, or a `ReflectionTypeLoadException` that has those that load and the errors of the others.
fn defined_types(thread: &Thread, assembly: Assembly) -> Result<Vec<Ty>> {
    let load = |row| assembly.type_def(row).and_then(|ty| ty.interfaces().map(|_| ty));
    let (mut types, mut errors) = (Vec::new(), Vec::new());
    for row in type_rows(assembly) {
        types.push(load(row).map_err(|error| errors.push(error)).ok());
    }
    if errors.is_empty() {
        return Ok(types.into_iter().flatten().collect());
    }
    let (runtime, core) = (thread.runtime(), thread.runtime().core());
    let causes = array_of(thread, core.exception, errors, |error| thread.exception_for(error))?;
    let loaded = thread.new_vector(runtime.corelib_type("System", "Type")?.vector()?, types.len() as isize)?;
    for (index, ty) in types.into_iter().enumerate() {
        loaded.set_element(index, ty.map(Ty::object).transpose()?)?;
    }
    let class = runtime.corelib_type("System.Reflection", "ReflectionTypeLoadException")?;
    let (exception, message) =
        (thread.new_object(class)?, thread.new_string("Unable to load one or more of the requested types.")?);
    thread.call(class.find_method(".ctor", 3)?, &[exception, loaded, causes, message].map(Passed::from))?;
    Err(thread.throw(exception))
}
