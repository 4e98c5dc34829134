//! `ilrun bundle`: a folder that runs a program where no .NET is installed, less what the program cannot reach.

mod content;
mod plan;

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{env, fs};

use ilrun_reach::{Files, Marker};

use super::deps::Listing;
use super::folder::{Access, Draft, at};
use super::libraries::Place;
use super::{Marked, Program, Roots, Subject};
use crate::cli::{Result, say};
use content::Content;
use plan::{Extent, Part, Plan};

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

    #[command(flatten)]
    roots: Roots,
}

pub fn execute(args: Args) -> Result<i32> {
    let subject = match &args.inputs[..] {
        libraries if args.library => Subject::Libraries(libraries),
        [program] => Subject::Program(program),
        _ => return Err("a bundle has one program. Name further assemblies with --keep.".into()),
    };
    let files = Files::default();
    let mut marked = args.roots.mark(&files, subject)?;
    let blind_spot = marked.blind_spot().filter(|_| !args.roots.trim);
    let extent = match blind_spot {
        Some(_) => Extent::Whole,
        None if args.roots.trim => Extent::AllTrimmed,
        None => Extent::TrimmedFrameworks,
    };
    if extent == Extent::Whole {
        marked.marker.keep_references()?;
        marked.marker.finish()?;
    }
    let listing = Listing::of(&mut marked)?;
    let mut draft = Draft::new(&args.output)?;
    let content = marked.program.as_ref().map(|program| args.content(program, &draft)).transpose()?;
    let mut plan = Plan::new(&marked, &listing, extent, content.unwrap_or_default())?;

    if let Some(program) = &marked.program {
        add_launcher(&mut draft, &mut plan, program, &listing)?;
    }
    let totals = write(&mut draft, &plan, &mut marked)?;
    let program = marked.program.as_ref().and_then(|program| program.path.file_name()).map(Path::new);
    let edited = draft.publish(program, plan.base_framework())?;

    warn(&listing, extent);
    say(format_args!("ilrun: wrote {} with {totals}\n", args.output.display()));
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
    Ok(0)
}

impl Args {
    fn content(&self, program: &Program, draft: &Draft) -> Result<Vec<(PathBuf, Part)>> {
        let (root, destination) = (program.path.parent().unwrap_or(&program.path), draft.destination());
        if root.starts_with(destination) {
            return Err(at(&self.output, "the program is in this folder. Name another for its bundle."));
        }
        let excluded: Vec<_> =
            self.exclude.iter().map(|name| name.strip_prefix(".").unwrap_or(name).to_owned()).collect();
        // A slip here could ship a secret.
        if let Some(name) = excluded
            .iter()
            .find(|name| name.has_root() || name.starts_with("..") || root.join(name).symlink_metadata().is_err())
        {
            return Err(at(root, format_args!("--exclude {} names nothing within this folder", name.display())));
        }
        if self.no_content { Ok(Vec::new()) } else { Content { root, destination, excluded: &excluded }.list() }
    }
}

/// Adds a copy of ilrun that has the program's name, in place of any apphost or script that launched it before.
fn add_launcher(draft: &mut Draft, plan: &mut Plan, program: &Program, listing: &Listing) -> Result<()> {
    let assembly = listing.report.assemblies.iter().find(|assembly| assembly.id == program.id);
    let (name, folder) = (Path::new(assembly.map_or("", |assembly| &assembly.name)), program.path.with_file_name(""));
    let is_launcher = fs::metadata(folder.join(name)).is_ok_and(|file| file.is_file() && file.mode() & 0o111 != 0);
    if plan.own.remove(name).is_some() && !is_launcher {
        return Err(at(
            &folder.join(name),
            "the bundle's executable needs this name. Rename it, or leave it out with --exclude.",
        ));
    }
    if program.script.is_none() {
        draft.folder(Path::new(""), Access::AtMost(mode_of(&folder)?))?;
    }
    draft.copy(name, &env::current_exe()?, Access::AtMost(0o777))
}

/// Gives a summary of what it wrote.
fn write(draft: &mut Draft, plan: &Plan, marked: &mut Marked) -> Result<String> {
    let script = marked.program.as_ref().and_then(|program| program.script.as_deref()).map(mode_of).transpose()?;
    // What is built from a script is as private as the script, whatever the cache makes it.
    let access_to = |source: &Path, is_own: bool| -> Result<_> {
        let mode = mode_of(source)?;
        let readers = script.filter(|_| is_own).unwrap_or(0o444) & 0o444;
        let runners = if mode & 0o100 == 0 { 0 } else { readers >> 2 };
        Ok(if is_own && script.is_none() {
            Access::Exactly(mode)
        } else {
            Access::AtMost(readers | readers >> 1 | runners)
        })
    };
    let (mut assemblies, mut others) = ((0, 0), (0, 0));
    for (parts, is_own) in [(&plan.own, true), (&plan.shared, false)] {
        for (name, part) in parts {
            let size = match part {
                Part::Link(target) => draft.link(name, target).map(|()| 0)?,
                Part::Folder(source) => {
                    draft.folder(name, access_to(source, is_own)?)?;
                    continue;
                }
                Part::File(source) | Part::Whole(source) | Part::Trimmed(source, _) => {
                    let access = access_to(source, is_own)?;
                    match rewritten(part, &mut marked.marker)? {
                        Some(bytes) => draft.write(name, &bytes, access).map(|()| bytes.len() as u64)?,
                        None => draft.copy(name, source, access).and_then(|()| Ok(fs::metadata(source)?.len()))?,
                    }
                }
            };
            let (count, bytes) = if name.extension() == Some("dll".as_ref()) { &mut assemblies } else { &mut others };
            (*count, *bytes) = (*count + 1, *bytes + size);
        }
    }
    let total = |(count, bytes), what| format!("{count} {what}, {:.1} MiB", bytes as f64 / f64::from(1 << 20));
    Ok(format!("{}, and {}", total(assemblies, "assemblies"), total(others, "other files")))
}

fn rewritten(part: &Part, marker: &mut Marker) -> Result<Option<Vec<u8>>> {
    Ok(match part {
        Part::Trimmed(_, assembly) => Some(marker.trimmed(*assembly)?),
        Part::Whole(source) => ilrun_reach::without_native_code(&fs::read(source).map_err(|cause| at(source, cause))?),
        _ => None,
    })
}

fn mode_of(path: &Path) -> Result<u32> {
    Ok(fs::metadata(path).map_err(|cause| at(path, cause))?.mode())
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
