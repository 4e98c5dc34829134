//! Everything that ilrun needs from an installed .NET: the class library's folder, a C# compiler, and an
//! application's settings. Nothing here runs managed code in this process.
//!
//! Start from a [`Locator`]:
//!
//! ```no_run
//! use ilrun_sdk::{Dialect, Locator, RuntimeConfig};
//!
//! let locator = Locator::from_env();
//! let framework = locator.framework()?;
//! let compiled = locator.sdk()?.compile("app.cs".as_ref(), Dialect::Script, locator.cache()?)?;
//! let config = RuntimeConfig::of(&compiled.assembly)?;
//! # Ok::<(), ilrun_sdk::Error>(())
//! ```
//!
//! Only [`Locator::set_up`] installs anything. Whatever appears in the cache appears whole, even when processes race
//! or are killed.
#![forbid(unsafe_code)]

mod assets;
mod children;
mod compile;
mod dir_lock;
mod error;
mod executable;
mod host_options;
mod installation;
mod launch_profile;
mod locate;
mod manifest;
mod runtime_config;
mod setup;
mod single_file;
mod testing;

pub use assets::Assets;
pub use children::Children;
pub use compile::{Compiled, Dialect, Library, is_plain_source, is_source};
pub use error::{Error, Result};
pub use executable::{Executable, assembly_of};
pub use host_options::{HostOptions, RollForward};
pub use installation::{Framework, Sdk};
pub use launch_profile::LaunchProfile;
pub use locate::Locator;
pub use runtime_config::RuntimeConfig;
pub use semver::Version;
pub use single_file::SingleFile;

/// The major and minor version of .NET whose class library ilrun can run.
const DOTNET: (u64, u64) = (10, 0);

fn is_supported(version: &Version) -> bool {
    (version.major, version.minor) == DOTNET
}
