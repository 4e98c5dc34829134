//! Decides which of the processes that a program starts run on ilrun too.
//!
//! A program that starts its own executable means itself, so that always does. Any other child runs as it would from a
//! shell, since a program may well want the real `dotnet`. The SDK's tools and the test host are the exception: they
//! split one job over several .NET processes, and whoever ran them on ilrun meant all of it.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use crate::{Executable, Sdk};

/// vstest's program that loads tests. Each test project has a copy, and so has the SDK.
const TEST_HOST: &str = "testhost.dll";

/// The words that make `dotnet` run an assembly, if one comes first.
const HOST_WORDS: [&str; 5] =
    ["exec", "--additionalprobingpath", "--additional-deps", "--roll-forward", "--fx-version"];

#[derive(Debug)]
pub struct Children {
    /// The apphost or single file through which the program was started.
    own_executable: Option<PathBuf>,
    /// The SDK that the program is a tool of.
    sdk: Option<Sdk>,
    includes_all: bool,
}

impl Children {
    /// Those of a program whose paths have had their links followed.
    pub fn of(assembly: &Path, own_executable: Option<PathBuf>) -> Children {
        let is_test_host = assembly.ends_with(TEST_HOST);
        let sdk = Sdk::holding(assembly).filter(|_| !is_test_host);
        Children { own_executable, includes_all: is_test_host || sdk.is_some(), sdk }
    }

    pub fn sdk(&self) -> Option<&Sdk> {
        self.sdk.as_ref()
    }

    /// The executable that the program should see as its own. The SDK's tools find their installation from `dotnet`'s.
    pub fn process_path(&self) -> Option<PathBuf> {
        self.own_executable.clone().or_else(|| Some(self.sdk.as_ref()?.root().join("dotnet")))
    }

    /// The arguments with which ilrun would do what this child is for, if it should.
    pub fn arguments_for(&self, program: &Path, arguments: &[OsString]) -> Option<Vec<OsString>> {
        let file = program.canonicalize().ok()?;
        let running = |file: PathBuf| ["--".into(), file.into()].into_iter().chain(arguments.to_vec()).collect();
        if self.own_executable.as_ref() == Some(&file) || (self.includes_all && is_apphost(&file)) {
            return Some(running(file));
        }
        if !(self.includes_all && file.ends_with("dotnet") && file.with_file_name("host").is_dir()) {
            return None;
        }
        let first = arguments.first()?.to_string_lossy();
        if HOST_WORDS.contains(&&*first) || first.ends_with(".dll") || first.ends_with(".exe") {
            // ilrun takes the host's options without `exec`, which then need not come first.
            return Some(arguments[usize::from(first == "exec")..].to_vec());
        }
        // An option such as `--list-sdks` is answered by the host itself, with no managed code.
        let sdk = self.sdk.as_ref().filter(|sdk| !first.starts_with('-') && file.parent() == Some(sdk.root()))?;
        Some(running(sdk.command_line()))
    }
}

/// Most children are not, and looking for the settings first spares reading those.
fn is_apphost(file: &Path) -> bool {
    let mut settings = file.as_os_str().to_owned();
    settings.push(".runtimeconfig.json");
    Path::new(&settings).is_file() && matches!(Executable::at(file), Ok(Executable::Apphost { .. }))
}
