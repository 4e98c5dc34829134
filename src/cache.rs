//! Chooses where an instance's cache is, from its options and the environment.

use crate::{Engine, Options};
use ilrun_cache::{Folder, Place};
use std::env;
use std::path::PathBuf;

/// Where an instance keeps what it has prepared and compiled, so that later ones start warm.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Cache {
    /// Nowhere, and it uses nothing that others have kept.
    Off,
    /// In its [`Engine`].
    Memory,
    /// There, and in ilrun's cache folder for later processes.
    Disk,
}

fn variable(name: &str) -> Option<std::ffi::OsString> {
    env::var_os(name).filter(|value| !value.is_empty())
}

/// Whether this is the run that fills a bundle's archive.
pub(crate) fn is_training() -> bool {
    variable("ILRUN_TRAINING").is_some()
}

/// The folder of archives, unless the user has no home.
pub fn folder() -> Option<Folder> {
    let named = variable("ILRUN_CACHE_DIR").and_then(|path| std::path::absolute(path).ok());
    let path = named.or_else(|| Some(ilrun_sdk::Locator::from_env().cache?.join("code")))?;
    let limit = variable("ILRUN_CACHE_SIZE").and_then(|size| parse_size(size.to_str()?));
    Some(Folder { path, limit: limit.map_or(Folder::DEFAULT_LIMIT, |bytes| bytes as u64) })
}

/// Reads a whole number of bytes, K, M, G or T.
pub fn parse_size(text: &str) -> Option<usize> {
    let (digits, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let power = ["", "K", "M", "G", "T"].iter().position(|known| known.eq_ignore_ascii_case(unit))?;
    digits.parse::<usize>().ok()?.checked_mul(1 << (10 * power))
}

pub(crate) fn place(engine: &Engine, options: &Options) -> Option<Place> {
    let cache = options.cache.unwrap_or(if options.tiering.is_deterministic { Cache::Off } else { Cache::Disk });
    // In a confined process, what the cache takes would be taken from the program.
    if cache == Cache::Off || variable("ILRUN_NO_CACHE").is_some_and(|value| value != "0") || ilrun_gc::is_confined() {
        return None;
    }
    let of_host = || (env::current_exe().unwrap_or(PathBuf::from("a host")), None);
    let (program, bundled) = options.program.clone().unwrap_or_else(of_host);
    Some(Place {
        key: options.tiering.cache_key((options.owns_process, options.budget.is_some()))?,
        framework: engine.framework().to_owned(),
        program,
        folder: (cache == Cache::Disk).then(folder).flatten(),
        bundled,
        has_successors: !options.owns_process,
        is_training: is_training(),
    })
}
