//! Makes the command that runs a project's tests on ilrun.
//!
//! vstest lets a setting name the host of its tests, so `dotnet test` builds on dotnet and only the tests run on ilrun.
//! Microsoft.Testing.Platform has no such setting: its tests are programs, which `dotnet test` starts itself. There the
//! SDK runs on ilrun, and [its children](crate::Children) follow.

use std::ffi::OsString;
use std::path::Path;
use std::process::{Command, Stdio};

use crate::runtime_config::read_json;
use crate::{Result, Sdk};

impl Sdk {
    /// `dotnet test` with these arguments, as run from `folder`.
    pub fn test_command(&self, ilrun: &Path, folder: &Path, arguments: &[OsString]) -> Result<Command> {
        let mut dotnet = self.dotnet();
        if uses_testing_platform(folder)? {
            let mut command = Command::new(ilrun);
            command.envs(dotnet.get_envs().filter_map(|(name, value)| Some((name, value?))));
            command.arg(self.command_line()).arg("test").args(arguments);
            return Ok(command);
        }
        let mut setting = OsString::from("RunConfiguration.DotNetHostPath=");
        setting.push(ilrun);
        let has_settings = arguments.iter().any(|word| word == "--");
        dotnet.stdin(Stdio::inherit()).arg("test").args(arguments).args((!has_settings).then_some("--")).arg(setting);
        Ok(dotnet)
    }
}

/// The nearest `global.json` decides.
fn uses_testing_platform(folder: &Path) -> Result<bool> {
    let nearest =
        folder.ancestors().find_map(|folder| read_json(&folder.join("global.json")).transpose()).transpose()?;
    let runner = nearest.as_ref().and_then(|json| json["test"]["runner"].as_str());
    Ok(runner.is_some_and(|runner| runner.eq_ignore_ascii_case("Microsoft.Testing.Platform")))
}
