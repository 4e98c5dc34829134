//! Installs the .NET 10 SDK into ilrun's cache.
//!
//! The installer fills a staging folder, which is checked and then renamed. That is sound for a conda environment too:
//! its `dotnet` and native libraries find each other by relative paths.
//!
//! What the installer prints is shown only if it fails, since it speaks of the staging folder, which is about to go.
//! ilrun's own progress goes to stderr: stdin and stdout belong to the program that runs next.

use std::fmt;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::dir_lock::DirLock;
use crate::error::IoContext;
use crate::{Error, Framework, Locator, Result, Sdk};

const INSTALLATIONS: &str = "dotnet";
const CHANNEL: &str = "10.0";
/// Where conda-forge puts .NET within an environment. The install script is told to do the same.
const ROOT_IN_PREFIX: &str = "lib/dotnet";
const INSTALL_SCRIPT: &str = "https://dot.net/v1/dotnet-install.sh";
/// How much of a failed installer's output is shown. The cause comes last.
const SHOWN_LINES: usize = 40;

pub(crate) fn installed_root(cache: &Path) -> PathBuf {
    cache.join(INSTALLATIONS).join(CHANNEL).join(ROOT_IN_PREFIX)
}

pub(crate) fn install(locator: &Locator) -> Result<()> {
    let cache = locator.cache()?;
    let installer = Installer::find(locator).ok_or(Error::NoInstaller)?;
    let lock = DirLock::acquire(&cache.join(INSTALLATIONS), || {
        progress(format_args!("waiting for another set-up to finish"))
    })?;
    let root = installed_root(cache);
    if is_complete(&root) {
        return Ok(());
    }

    let tool = installer.tool();
    progress(format_args!("installing the .NET 10 SDK into {} with {}", root.display(), tool.display()));
    let staging = lock.stage()?;
    let prefix = staging.path().join("prefix");
    let output = installer.install(&prefix, staging.path())?;
    if !is_complete(&prefix.join(ROOT_IN_PREFIX)) {
        return Err(Error::IncompleteInstall { installer: tool.to_owned(), output });
    }
    lock.publish(&prefix, CHANNEL)?;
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

    /// Fills `prefix`, and gives what the installer printed.
    fn install(&self, prefix: &Path, scratch: &Path) -> Result<String> {
        let announce = || progress(format_args!("downloading and unpacking the SDK, which may take a few minutes"));
        let log = scratch.join("output");
        match self {
            Self::Conda(conda) => {
                let mut create = Command::new(conda);
                create.args(["create", "--yes", "--override-channels", "--channel", "conda-forge", "--prefix"]);
                announce();
                run(create.arg(prefix).arg(format!("dotnet-sdk={CHANNEL}")), conda, &log)
            }
            Self::Script { bash, downloader, options } => {
                let script = scratch.join("dotnet-install.sh");
                progress(format_args!("fetching that script with {}", downloader.display()));
                run(Command::new(downloader).args(*options).arg(&script).arg(INSTALL_SCRIPT), downloader, &log)?;
                let mut install = Command::new(bash);
                install.arg(&script).args(["--channel", CHANNEL, "--no-path", "--install-dir"]);
                announce();
                run(install.arg(prefix.join(ROOT_IN_PREFIX)), self.tool(), &log)
            }
        }
    }
}

/// Runs one step, and gives the end of what it printed. That goes through a file, which keeps the order of the two
/// streams, and which nobody waits on if the step leaves a process behind.
fn run(command: &mut Command, installer: &Path, log: &Path) -> Result<String> {
    let stdout = File::create(log).trying_to("create", log)?;
    let stderr = stdout.try_clone().trying_to("open", log)?;
    let status = command.stdin(Stdio::null()).stdout(stdout).stderr(stderr).status().trying_to("run", installer)?;
    let output = excerpt(&String::from_utf8_lossy(&fs::read(log).trying_to("read", log)?));
    if !status.success() {
        return Err(Error::InstallerFailed { installer: installer.to_owned(), status, output });
    }
    Ok(output)
}

/// The last lines of some output, indented. Of a line that a progress bar has rewritten, only its last state is kept.
fn excerpt(output: &str) -> String {
    let lines: Vec<_> = output.lines().filter_map(|line| line.rsplit('\r').find(|it| !it.trim().is_empty())).collect();
    let hidden = lines.len().saturating_sub(SHOWN_LINES);
    let note = (hidden > 0).then(|| format!("  ({hidden} earlier lines are left out)\n"));
    note.into_iter().chain(lines[hidden..].iter().map(|line| format!("  {line}\n"))).collect()
}
