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
mod compile;
mod dir_lock;
mod error;
mod executable;
mod installation;
mod locate;
mod runtime_config;
mod setup;

pub use assets::Assets;
pub use compile::{Compiled, Dialect, is_source};
pub use error::{Error, Result};
pub use executable::assembly_of;
pub use installation::{Framework, Sdk};
pub use locate::Locator;
pub use runtime_config::RuntimeConfig;
pub use semver::Version;

/// The major and minor version of .NET whose class library ilrun can run.
const DOTNET: (u64, u64) = (10, 0);

fn is_supported(version: &Version) -> bool {
    (version.major, version.minor) == DOTNET
}
