//! Installs the .NET 10 SDK into ilrun's cache.
//!
//! The installer fills a staging folder, which is checked and then renamed. That is sound for a conda environment
//! too: its `dotnet` and native libraries find each other by relative paths.

use std::fmt;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::error::IoContext;
use crate::shelf::Shelf;
use crate::{Error, Framework, Locator, Result, Sdk};

const SHELF: &str = "dotnet";
const CHANNEL: &str = "10.0";
/// Where conda-forge puts .NET within an environment. The install script is told to do the same.
const ROOT_IN_PREFIX: &str = "lib/dotnet";
const INSTALL_SCRIPT: &str = "https://dot.net/v1/dotnet-install.sh";

pub(crate) fn installed_root(cache: &Path) -> PathBuf {
    cache.join(SHELF).join(CHANNEL).join(ROOT_IN_PREFIX)
}

pub(crate) fn install(locator: &Locator) -> Result<()> {
    let cache = locator.cache()?;
    let installer = Installer::find(locator).ok_or(Error::NoInstaller)?;
    let shelf = Shelf::lock(&cache.join(SHELF), || progress(format_args!("waiting for another set-up to finish")))?;
    let root = installed_root(cache);
    if is_complete(&root) {
        return Ok(());
    }

    progress(format_args!("installing the .NET 10 SDK into {} with {}", root.display(), installer.tool().display()));
    let staging = shelf.stage()?;
    let prefix = staging.path().join("prefix");
    installer.install(&prefix, staging.path())?;
    if !is_complete(&prefix.join(ROOT_IN_PREFIX)) {
        return Err(Error::IncompleteInstall(installer.tool().to_owned()));
    }
    shelf.publish(&prefix, CHANNEL)?;
    progress(format_args!("the .NET 10 SDK is installed"));
    Ok(())
}

fn is_complete(root: &Path) -> bool {
    Framework::newest_in(root).is_some() && Sdk::newest_in(root).is_some()
}

fn progress(message: fmt::Arguments) {
    // A closed stderr is no reason to abandon the installation.
    let _ = writeln!(io::stderr(), "ilrun: {message}");
}

enum Installer {
    Conda(PathBuf),
    /// Microsoft's script, and a downloader with its options up to the name of the output file.
    Script {
        bash: PathBuf,
        downloader: PathBuf,
        options: &'static [&'static str],
    },
}

impl Installer {
    fn find(locator: &Locator) -> Option<Self> {
        if let Some(conda) = locator.executable("micromamba").or_else(|| locator.executable("conda")) {
            return Some(Self::Conda(conda));
        }
        let downloaders: [(&str, &[&str]); 2] = [
            ("curl", &["--fail", "--silent", "--show-error", "--location", "--proto", "=https", "--output"]),
            ("wget", &["--no-verbose", "--output-document"]),
        ];
        let (downloader, options) =
            downloaders.into_iter().find_map(|(name, options)| Some((locator.executable(name)?, options)))?;
        Some(Self::Script { bash: locator.executable("bash")?, downloader, options })
    }

    fn tool(&self) -> &Path {
        match self {
            Self::Conda(conda) => conda,
            Self::Script { .. } => Path::new(INSTALL_SCRIPT),
        }
    }

    fn install(&self, prefix: &Path, scratch: &Path) -> Result<()> {
        match self {
            Self::Conda(conda) => {
                let mut create = Command::new(conda);
                create.args(["create", "--yes", "--override-channels", "--channel", "conda-forge", "--prefix"]);
                run(create.arg(prefix).arg(format!("dotnet-sdk={CHANNEL}")), conda)
            }
            Self::Script { bash, downloader, options } => {
                let script = scratch.join("dotnet-install.sh");
                run(Command::new(downloader).args(*options).arg(&script).arg(INSTALL_SCRIPT), downloader)?;
                let mut install = Command::new(bash);
                install.arg(&script).args(["--channel", CHANNEL, "--no-path", "--install-dir"]);
                run(install.arg(prefix.join(ROOT_IN_PREFIX)), self.tool())
            }
        }
    }
}

/// Runs one step with its progress on stderr, since stdin and stdout belong to the program that runs next.
fn run(command: &mut Command, installer: &Path) -> Result<()> {
    let status = command.stdin(Stdio::null()).stdout(io::stderr()).status().trying_to("run", installer)?;
    if status.success() { Ok(()) } else { Err(Error::InstallerFailed { installer: installer.to_owned(), status }) }
}
