//! What can go wrong, in words for the user: each message names the file, the cause and, where there is one, the cure.

use std::io;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;

use semver::Version;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("{}: cannot {action}: {source}", path.display())]
    Io { path: PathBuf, action: &'static str, source: io::Error },

    #[error(
        "cannot find .NET 10\n{}\
         Run again with --setup to install it, or name an installation with DOTNET_ROOT or --framework.",
        report(searched, others)
    )]
    NoFramework { searched: Vec<PathBuf>, others: Vec<(Version, PathBuf)> },

    #[error(
        "cannot find the .NET 10 SDK, which compiles C# files\n{}\
         Run again with --setup to install it, or name an installation with DOTNET_ROOT.",
        report(searched, others)
    )]
    NoSdk { searched: Vec<PathBuf>, others: Vec<(Version, PathBuf)> },

    #[error(
        "{}: there is no System.Private.CoreLib.dll here\n\
         Name the folder that holds it, usually shared/Microsoft.NETCore.App/10.0.x in a .NET installation.",
        .0.display()
    )]
    NotAFramework(PathBuf),

    #[error(
        "{}: this is .NET {version}, and ilrun needs 10.0.x\n\
         Name a .NET 10 folder, or replace --framework with --setup.",
        dir.display()
    )]
    WrongFramework { dir: PathBuf, version: Version },

    #[error(
        "{}: the .NET 10 reference assemblies are missing\nInstall the targeting pack, or the SDK afresh.",
        .0.display()
    )]
    NoReferencePack(PathBuf),

    #[error("there is no cache folder\nSet HOME or XDG_CACHE_HOME to an absolute path.")]
    NoCache,

    #[error(
        "cannot install .NET 10: that takes micromamba or conda on PATH, or else bash with curl or wget\n\
         Install one of those, or install the .NET 10 SDK and set DOTNET_ROOT."
    )]
    NoInstaller,

    #[error(
        "cannot install .NET 10: {} failed ({status})\n{output}\
         Nothing was installed. Try again, or install the .NET 10 SDK and set DOTNET_ROOT.",
        installer.display()
    )]
    InstallerFailed { installer: PathBuf, status: ExitStatus, output: String },

    #[error(
        "cannot install .NET 10: {} finished without providing its SDK and framework\n{output}\
         Nothing was installed. Install the .NET 10 SDK and set DOTNET_ROOT.",
        installer.display()
    )]
    IncompleteInstall { installer: PathBuf, output: String },

    /// `diagnostics` is the compiler's own output, to be shown before this message.
    #[error("{}: compilation failed ({status})", path.display())]
    Compile { path: PathBuf, status: ExitStatus, diagnostics: String },

    #[error(
        "{}: `dotnet build`, which handles #: directives and Directory.Build.props, cannot open a path that is not UTF-8\nRename or move it.",
        .0.display()
    )]
    PathNotUnicode(PathBuf),

    #[error("{}: `dotnet build` made no program of it\nCheck the properties that its #: directives set.", .0.display())]
    NoProgramBuilt(PathBuf),

    #[error(
        "{}: not a valid runtime configuration: {reason}\nFix the file, or build the program again.",
        path.display()
    )]
    BadConfig { path: PathBuf, reason: String },

    #[error(
        "{}: the program is built for .NET {version}, and ilrun runs .NET 10 and older\n\
         Build it with <TargetFramework>net10.0</TargetFramework>.",
        path.display()
    )]
    NewerTarget { path: PathBuf, version: String },

    #[error(
        "{}: the program needs the framework {name}, and {} holds no version 10.0.x of it\n\
         Install it there, or set DOTNET_ROOT to an installation that has it.",
        path.display(),
        versions.display()
    )]
    OtherFramework { path: PathBuf, name: String, versions: PathBuf },

    #[error(
        "{}: this is {kind}, and ilrun runs assemblies\n\
         Give the .dll that `dotnet build` writes, or publish without PublishSingleFile and PublishAot.",
        path.display()
    )]
    Executable { path: PathBuf, kind: &'static str },

    #[error("{}: this single-file application is damaged: {cause}\nCopy or publish it again.", path.display())]
    DamagedSingleFile { path: PathBuf, cause: String },

    #[error(
        "{}: the program asks for {name} {wanted}, and with --roll-forward {policy:?} that rules out {found}\n\
         Allow more with --roll-forward Major.",
        path.display()
    )]
    RollForwardRefused { path: PathBuf, name: String, wanted: Box<Version>, policy: crate::RollForward, found: Version },

    #[error("{}: --fx-version names a framework that is not installed, or is not 10.0.x", .0.display())]
    NoSuchVersion(PathBuf),

    #[error("{}: cannot use the launch profile: {reason}", path.display())]
    BadProfile { path: PathBuf, reason: String },
}

fn report(searched: &[PathBuf], others: &[(Version, PathBuf)]) -> String {
    let searched = searched.iter().map(|root| format!("  looked in {}\n", root.display()));
    let others = others.iter().map(|(version, dir)| {
        let why = if crate::is_supported(version) { "incomplete" } else { "not 10.0.x" };
        format!("  found {version} ({why}) in {}\n", dir.display())
    });
    searched.chain(others).collect()
}

/// Adds the file and the attempted action to an I/O error.
pub(crate) trait IoContext<T> {
    fn trying_to(self, action: &'static str, path: &Path) -> Result<T>;
}

impl<T> IoContext<T> for io::Result<T> {
    fn trying_to(self, action: &'static str, path: &Path) -> Result<T> {
        self.map_err(|source| Error::Io { path: path.to_owned(), action, source })
    }
}
