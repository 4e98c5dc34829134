//! `ilrun test`, which becomes `dotnet test` with ilrun as the host of the tests.

use std::env;
use std::ffi::OsString;
use std::os::unix::process::CommandExt;

use ilrun_sdk::Locator;

use super::Result;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// What `dotnet test` takes: a project, a solution or an assembly, and options
    #[arg(value_name = "ARGS", trailing_var_arg = true, allow_hyphen_values = true)]
    arguments: Vec<OsString>,
}

/// Returns only if the SDK cannot be started.
pub fn execute(args: Args) -> Result<i32> {
    // The parser drops a `--` that comes first, and to `dotnet test` that is where the settings begin.
    let separator = env::args_os().nth(2).filter(|first| first == "--");
    let arguments: Vec<_> = separator.into_iter().chain(args.arguments).collect();
    let mut command =
        Locator::from_env().sdk()?.test_command(&env::current_exe()?, &env::current_dir()?, &arguments)?;
    let cause = command.exec();
    Err(format!("{}: cannot run: {cause}", command.get_program().display()).into())
}
