//! `ilrun bundle`: a folder that runs a program where no .NET is installed, less what the program cannot reach.

use std::ffi::OsString;
use std::path::PathBuf;

use ilrun_bundle::{Bundle, Extent, Listing, Place, Subject, Total, Written};

use super::{Result, roots, say};

/// After this many, `bundle` leaves the list of warnings to `deps`.
const SHOWN_WARNINGS: usize = 20;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The program: an assembly or a C# file. With --library, assemblies to keep whole, by name or by file
    #[arg(value_name = "ASSEMBLY", required_unless_present = "library")]
    inputs: Vec<PathBuf>,

    /// The folder to write. It must be new, empty, or an earlier bundle, whose edited and added files are kept
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,

    /// Write a framework folder for an embedding host, with no executable
    #[arg(long)]
    library: bool,

    /// Leave out a file or a folder, given by its name within the program's folder
    #[arg(long, value_name = "NAME", conflicts_with_all = ["library", "no_content"])]
    exclude: Vec<PathBuf>,

    /// Of what lies beside the program, take only its settings and the assemblies and native libraries that it names
    #[arg(long)]
    no_content: bool,

    /// Run the new bundle three times, and add what that prepares and compiles, so that its first start is warm
    #[arg(long, conflicts_with = "library")]
    train: bool,

    /// The program's arguments in those runs
    #[arg(last = true, value_name = "ARGS", requires = "train")]
    training_args: Vec<OsString>,

    #[command(flatten)]
    roots: roots::Args,
}

pub fn execute(args: Args) -> Result<i32> {
    let bundle = Bundle {
        output: args.output,
        roots: args.roots.into(),
        takes_content: !args.no_content,
        excluded: args.exclude,
    };
    let Written { listing, extent, blind_spot, assemblies, other_files, special_files, edited, launcher } =
        match &args.inputs[..] {
            libraries if args.library => bundle.write(Subject::Libraries(libraries))?,
            [program] => bundle.write(roots::Program::at(program)?.subject())?,
            _ => return Err("a bundle has one program. Name further assemblies with --keep.".into()),
        };

    for path in special_files {
        say(format_args!("ilrun: warning: {} is left out, since it is not a file\n", path.display()));
    }
    warn(&listing, extent);
    let total = |Total { count, bytes }, what| format!("{count} {what}, {:.1} MiB", bytes as f64 / f64::from(1 << 20));
    let totals = format!("{}, and {}", total(assemblies, "assemblies"), total(other_files, "other files"));
    say(format_args!("ilrun: wrote {} with {totals}\n", bundle.output.display()));
    for name in edited {
        say(format_args!("ilrun: it keeps your edit of {}\n", name.display()));
    }
    if let Some(spot) = blind_spot {
        say(format_args!("ilrun: nothing is trimmed, since reflection may reach anything. {spot}\n"));
    }
    for (need, detail) in &listing.system_needs {
        say(format_args!("ilrun: it needs the system's {need}: {detail}\n"));
    }
    for library in listing.libraries.iter().filter(|library| library.place == Place::System) {
        say(format_args!("ilrun: it needs the system's {}, for {}\n", library.name, library.importer));
    }
    if let Some(launcher) = launcher.filter(|_| args.train) {
        let size = super::cache::mebibytes(ilrun_bundle::train(&launcher, &args.training_args)?);
        say(format_args!("ilrun: the training runs have added {size} of prepared and compiled code\n"));
    }
    Ok(0)
}

fn warn(listing: &Listing, extent: Extent) {
    for (kind, name, user) in listing.missing() {
        say(format_args!("ilrun: warning: the {kind} {name} is missing, and {user} needs it\n"));
    }
    let warnings = if extent == Extent::Whole { &[][..] } else { &listing.report.warnings };
    warnings.iter().take(SHOWN_WARNINGS).for_each(|warning| say(format_args!("ilrun: warning: {warning}\n")));
    if warnings.len() > SHOWN_WARNINGS {
        let more = warnings.len() - SHOWN_WARNINGS;
        say(format_args!("ilrun: warning: {more} more, which `ilrun deps --trim` lists\n"));
    }
    if !warnings.is_empty() && extent == Extent::AllTrimmed {
        say(
            "ilrun: what only reflection reaches may have been removed. Keep it with --preserve FILE.xml or --keep ASSEMBLY.\n",
        );
    }
}
