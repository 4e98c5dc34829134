//! Scripts of several files, and the console.

use crate::api::ilrun_api;
use crate::engine::ilrun_engine;
use crate::error::{ilrun_status, mismatch};
use crate::foreign::{create, ilrun_text, required, slice};
use crate::value::{give, ilrun_value};
use ilrun::internal::Dynamic;
use ilrun::{Build, Instance, Profile, Result};
use std::ffi::c_void;
use std::mem::MaybeUninit;

/// The files, references and options of a script.
pub struct ilrun_build(Build);

pub type ilrun_profile = u32;
/// Optimised, with `DEBUG` defined. This is the default.
pub const ILRUN_PROFILE_CHECKED: ilrun_profile = 0;
/// Unoptimised, for a debugger.
pub const ILRUN_PROFILE_DEBUG: ilrun_profile = 1;
pub const ILRUN_PROFILE_RELEASE: ilrun_profile = 2;

fn change(build: Option<&mut ilrun_build>, with: impl FnOnce(Build) -> Result<Build>) -> ilrun_status {
    ilrun_status::of(|| {
        let build = required(build, "build")?;
        with(build.0.clone()).map(|changed| build.0 = changed)
    })
}

/// `api` may be NULL. All scripts that are built with the same one share its types.
#[unsafe(no_mangle)]
pub extern "C" fn ilrun_build_new(
    name: ilrun_text,
    api: Option<&ilrun_api>,
    result: Option<&mut MaybeUninit<Option<Box<ilrun_build>>>>,
) -> ilrun_status {
    let new = || Ok(ilrun_build(api.iter().fold(Build::new(name.required("name")?), |build, api| build.api(&api.0))));
    ilrun_status::of(|| create(result, new))
}

/// Adds a file, or replaces the one of this relative path.
#[unsafe(no_mangle)]
pub extern "C" fn ilrun_build_file(
    build: Option<&mut ilrun_build>,
    path: ilrun_text,
    source: ilrun_text,
) -> ilrun_status {
    change(build, |build| Ok(build.file(path.required("path")?, source.required("source")?)))
}

/// Lets it use another script or a library, given the content of that `.dll`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ilrun_build_reference(
    build: Option<&mut ilrun_build>,
    bytes: *const c_void,
    length: usize,
) -> ilrun_status {
    // SAFETY: the host's promise.
    change(build, |build| Ok(build.reference(unsafe { slice(bytes.cast::<u8>(), length, "bytes") }?)))
}

/// `defines` is NULL, or symbols with semicolons between them.
#[unsafe(no_mangle)]
pub extern "C" fn ilrun_build_options(
    build: Option<&mut ilrun_build>,
    profile: ilrun_profile,
    allow_unsafe: bool,
    defines: ilrun_text,
) -> ilrun_status {
    change(build, |build| {
        let profile = match profile {
            ILRUN_PROFILE_CHECKED => Profile::Checked,
            ILRUN_PROFILE_DEBUG => Profile::Debug,
            ILRUN_PROFILE_RELEASE => Profile::Release,
            other => return Err(mismatch(format!("{other} is no profile"))),
        };
        Ok(defines
            .optional("defines")?
            .into_iter()
            .fold(build.profile(profile).allow_unsafe(allow_unsafe), Build::define))
    })
}

/// Gives the bytes of the library. It needs the SDK.
#[unsafe(no_mangle)]
pub extern "C" fn ilrun_build_compile(
    engine: Option<&ilrun_engine>,
    build: Option<&ilrun_build>,
    result: Option<&mut MaybeUninit<ilrun_value>>,
) -> ilrun_status {
    let compile = || required(engine, "engine")?.0.build(&required(build, "build")?.0);
    ilrun_status::of(|| give(result, || Ok(Dynamic::Bytes(compile()?.bytes().to_vec()))))
}

#[unsafe(no_mangle)]
pub extern "C" fn ilrun_build_free(build: Option<Box<ilrun_build>>) {
    drop(build);
}

/// Starts the compiler now, so that the first edit or `ilrun_eval` need not.
#[unsafe(no_mangle)]
pub extern "C" fn ilrun_start_compiler(engine: Option<&ilrun_engine>) -> ilrun_status {
    ilrun_status::of(|| required(engine, "engine")?.0.start_compiler())
}

/// Runs an expression, or statements that may end with one, and gives its value. `result` may be NULL.
#[unsafe(no_mangle)]
pub extern "C" fn ilrun_eval(
    instance: Option<&Instance>,
    code: ilrun_text,
    result: Option<&mut MaybeUninit<ilrun_value>>,
) -> ilrun_status {
    let evaluate = || {
        let instance = required(instance, "instance")?;
        instance.eval(code.required("code")?)?.map_or(Ok(Dynamic::Null), |value| value.cast(instance))
    };
    ilrun_status::of(|| give(result, evaluate))
}
