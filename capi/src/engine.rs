//! The class library, and the C# compiler.

use crate::api::ilrun_api;
use crate::error::ilrun_status;
use crate::foreign::{create, ilrun_text, required};
use crate::value::{give, ilrun_value};
use ilrun::internal::Dynamic;
use ilrun::{Api, Engine};
use std::mem::MaybeUninit;

/// An installed .NET 10 class library, which any number of instances share. It may be freed before them.
pub struct ilrun_engine(pub Engine);

/// `framework` is the folder of `System.Private.CoreLib.dll`, or NULL to look as the command line does.
#[unsafe(no_mangle)]
pub extern "C" fn ilrun_engine_new(
    framework: ilrun_text,
    result: Option<&mut MaybeUninit<Option<Box<ilrun_engine>>>>,
) -> ilrun_status {
    let engine = || framework.path().map_or_else(Engine::new, |folder| Ok(Engine::with_framework(folder)));
    ilrun_status::of(|| create(result, || engine().map(ilrun_engine)))
}

/// Compiles C#, with the declarations of an API unless that is NULL, and gives the bytes of a library. It needs the SDK.
#[unsafe(no_mangle)]
pub extern "C" fn ilrun_compile(
    engine: Option<&ilrun_engine>,
    name: ilrun_text,
    source: ilrun_text,
    api: Option<&ilrun_api>,
    result: Option<&mut MaybeUninit<ilrun_value>>,
) -> ilrun_status {
    compile_with(Engine::compile, engine, [name, source], api, result)
}

/// As `ilrun_compile`, but unoptimised, so that a debugger finds every statement and variable.
#[unsafe(no_mangle)]
pub extern "C" fn ilrun_compile_for_debugging(
    engine: Option<&ilrun_engine>,
    name: ilrun_text,
    source: ilrun_text,
    api: Option<&ilrun_api>,
    result: Option<&mut MaybeUninit<ilrun_value>>,
) -> ilrun_status {
    compile_with(Engine::compile_for_debugging, engine, [name, source], api, result)
}

fn compile_with(
    compiler: fn(&Engine, &str, &str, &Api) -> ilrun::Result<ilrun::Script>,
    engine: Option<&ilrun_engine>,
    [name, source]: [ilrun_text; 2],
    api: Option<&ilrun_api>,
    result: Option<&mut MaybeUninit<ilrun_value>>,
) -> ilrun_status {
    let compile = || {
        let (engine, api) = (&required(engine, "engine")?.0, api.map_or_else(Api::new, |api| api.0.clone()));
        let script = compiler(engine, name.required("name")?, source.required("source")?, &api)?;
        Ok(Dynamic::Bytes(script.bytes().to_vec()))
    };
    ilrun_status::of(|| give(result, compile))
}

#[unsafe(no_mangle)]
pub extern "C" fn ilrun_engine_free(engine: Option<Box<ilrun_engine>>) {
    drop(engine);
}
