//! The `ilrun` command. It parses arguments and prints, and leaves the work to the embedding API and the tools' crates.
//!
//! Standard input and output belong to the program. Whatever ilrun has to say goes to standard error, and whenever
//! ilrun itself fails, the exit status is `CANNOT_RUN`.
#![deny(unsafe_code)]

mod allocator;
mod application;
mod bench;
mod bundle;
mod cache;
mod dap;
mod deps;
mod dis;
mod observe;
mod output;
mod roots;
mod run;
mod stats;
mod test;
mod verify;
mod watch;

use std::fmt::Display;
use std::io::{self, Write};

use clap::error::ErrorKind;
use clap::{CommandFactory, Parser, Subcommand};

/// The status for ilrun's own failures, misuse included. As with `env` and `timeout`, few programs use it.
const CANNOT_RUN: i32 = 125;
/// What a shell reports after `abort`, which is how dotnet ends on an unhandled exception.
const ABORTED: i32 = 134;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const AFTER_HELP: &str = "\
Examples:
  ilrun bin/Release/net10.0/app.dll input.txt
  ilrun --setup hello.cs
  ilrun test tests/Parser.Tests.csproj
  ilrun --tier interp --stats app.dll
  ilrun bench app.dll --method Parser.ParseAll --against dotnet
  ilrun dis app.dll Parser.Next --stage asm --run
  ilrun bundle app.dll -o dist
  ilrun verify --compile app.dll

The exit status is the program's, 134 if it aborts (an unhandled exception,
a stack overflow, FailFast), or 125 if ilrun cannot run it.";

/// Runs a .NET program: interpreted at once, and compiled where it gets hot.
#[derive(Debug, Parser)]
#[command(
    name = "ilrun",
    version = concat!(env!("CARGO_PKG_VERSION"), " (for .NET 10)"),
    override_usage = "ilrun [exec] [OPTIONS] <app.dll|app.exe|app.cs> [ARGS]...\n       ilrun <COMMAND> ...\n       ilrun --setup",
    after_help = AFTER_HELP,
    arg_required_else_help = true,
    args_override_self = true
)]
struct Cli {
    #[command(flatten)]
    run: run::Args,
}

/// The commands other than running. They have a parser of their own, so that a run does not pay for building it.
#[derive(Debug, Parser)]
#[command(name = "ilrun", args_override_self = true)]
enum Tool {
    /// Run a project's tests on ilrun, as `dotnet test` would
    Test(test::Args),
    /// Time a method as it warms up, under each tier and on dotnet
    Bench(bench::Args),
    /// Show a method as IL, as IR or as machine code
    Dis(dis::Args),
    /// Be an editor's debugger: speak the Debug Adapter Protocol on standard input and output
    Dap,
    /// List the assemblies and native libraries that a program can reach, or explain why it reaches something
    Deps(deps::Args),
    /// Write a folder that runs a program where no .NET is installed
    Bundle(bundle::Args),
    /// Check every method of some assemblies, without running any
    Verify(verify::Args),
    /// Show what is kept between runs to make them faster, or clear it
    Cache(cache::Args),
    /// Print a script that completes ilrun's commands and options in a shell
    Completions {
        /// The shell that will read the script
        shell: clap_complete::Shell,
    },
}

impl Tool {
    /// Gives the exit status.
    fn execute(self) -> Result<i32> {
        match self {
            Tool::Test(args) => test::execute(args),
            Tool::Bench(args) => bench::execute(args),
            Tool::Dis(args) => dis::execute(args),
            Tool::Dap => dap::execute(),
            Tool::Deps(args) => deps::execute(args),
            Tool::Bundle(args) => bundle::execute(args),
            Tool::Verify(args) => verify::execute(args),
            Tool::Cache(args) => cache::execute(args),
            Tool::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut whole_command(), "ilrun", &mut script);
                print(String::from_utf8(script)?).map(|()| 0)
            }
        }
    }
}

fn main() -> ! {
    ilrun_vm::fences::enable();
    ilrun_tiering::silence_background_panics();
    end(execute())
}

/// Ends the process with a status, or with ilrun's own failure.
fn end(outcome: Result<i32>) -> ! {
    let Err(error) = outcome.map(|status| exit(status));
    report(&*error);
    exit(CANNOT_RUN)
}

fn report(error: &(dyn std::error::Error + 'static)) {
    if let Some(ilrun_sdk::Error::Compile { diagnostics, .. }) = error.downcast_ref() {
        say(diagnostics);
    }
    say(format_args!("ilrun: {error}\n"));
}

fn exit(status: i32) -> ! {
    // Whatever wrote there has dealt with a failure.
    _ = io::stdout().flush();
    ilrun::internal::exit(status)
}

/// Gives the exit status.
fn execute() -> Result<i32> {
    let mut words: Vec<_> = ilrun_bundle::launch_arguments()?.unwrap_or_else(|| std::env::args_os().collect());
    if words.get(1).and_then(|word| word.to_str()).is_some_and(Tool::has_subcommand) {
        return Tool::try_parse_from(words).map_or_else(explain, Tool::execute);
    }
    // To dotnet this word allows more options, which ilrun always allows.
    if words.get(1).is_some_and(|word| word == "exec") {
        words.remove(1);
    }
    let plain = words.get(1..).and_then(run::Args::without_options);
    match plain.map_or_else(|| Cli::try_parse_from(words).map(|cli| cli.run), Ok) {
        Ok(args) => run::execute(args).map(|never| match never {}),
        Err(error) => explain(with_tools(error)),
    }
}

/// Makes the help list the tools too.
fn with_tools(error: clap::Error) -> clap::Error {
    if !matches!(error.kind(), ErrorKind::DisplayHelp | ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand) {
        return error;
    }
    whole_command().try_get_matches().err().unwrap_or(error)
}

fn whole_command() -> clap::Command {
    Cli::command().subcommands(Tool::command().get_subcommands().cloned()).disable_help_subcommand(true)
}

/// Prints a usage error, the help or the version, and gives the exit status.
fn explain(error: clap::Error) -> Result<i32> {
    let printed = error.print();
    if error.use_stderr() { Ok(CANNOT_RUN) } else { delivered(printed).map(|()| 0) }
}

/// Writes a tool's result to standard output.
fn print(text: impl Display) -> Result<()> {
    delivered(io::stdout().write_all(text.to_string().as_bytes()))
}

/// A reader that has seen enough, as `head` does, is no failure.
fn delivered(written: io::Result<()>) -> Result<()> {
    match written.and_then(|()| io::stdout().flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(format!("cannot write the output: {error}").into())
        }
        _ => Ok(()),
    }
}

/// Writes to standard error. Unlike `eprint!`, it does not panic when that is closed.
fn say(text: impl Display) {
    let _ = io::stderr().write_all(text.to_string().as_bytes());
}

#[cfg(test)]
mod tests {
    use clap::{CommandFactory, Parser};

    #[test]
    fn a_command_line_without_options_means_what_the_parser_makes_of_it() {
        let command = ["app.dll", "--stats", "--", "-h", ""].map(std::ffi::OsString::from);
        let parsed = super::Cli::parse_from(["ilrun".into()].iter().chain(&command)).run;
        assert_eq!(format!("{:?}", super::run::Args::without_options(&command).unwrap()), format!("{parsed:?}"));
    }

    #[test]
    fn the_options_are_consistent() {
        super::Cli::command().debug_assert();
        super::Tool::command().debug_assert();
    }
}
