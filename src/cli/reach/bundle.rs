//! `ilrun bundle`: a folder with only what a program reaches, which runs where no .NET is installed.

use std::path::{Path, PathBuf};
use std::{env, fs};

use ilrun_reach::{AssemblyUse, Files};
use serde_json::{Value, json};

use super::deps::Listing;
use super::folder::Draft;
use super::libraries::Place;
use super::{Marked, Roots, Subject};
use crate::cli::{Result, say};

/// After this many, `bundle` leaves the list of warnings to `deps`.
const SHOWN_WARNINGS: usize = 20;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The program: an assembly or a C# file. With --library, assemblies to keep whole, by name or by file
    #[arg(value_name = "ASSEMBLY", required_unless_present = "library")]
    inputs: Vec<PathBuf>,

    /// The folder to write. It must be new, empty, or an earlier bundle
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,

    /// Write a framework folder for an embedding host, with no executable
    #[arg(long)]
    library: bool,

    #[command(flatten)]
    roots: Roots,
}

pub fn execute(args: Args) -> Result<i32> {
    let subject = match &args.inputs[..] {
        libraries if args.library => Subject::Libraries(libraries),
        [program] => Subject::Program(program),
        _ => return Err("a bundle has one program. Name further assemblies with --keep.".into()),
    };
    Draft::check_replaceable(&args.output)?;
    let files = Files::default();
    let mut marked = args.roots.mark(&files, subject)?;
    let listing = Listing::of(&mut marked)?;

    let (mut draft, mut size) = (Draft::new(&args.output)?, 0);
    let mut program = None;
    for assembly in &listing.report.assemblies {
        let (name, bytes) = (format!("{}.dll", assembly.name), marked.marker.trimmed(assembly.id)?);
        size += bytes.len();
        draft.write(name.as_ref(), &bytes)?;
        add_companions(&mut draft, assembly)?;
        if marked.program == Some(assembly.id) {
            add_launcher(&mut draft, &assembly.name, &marked)?;
            program = Some(name);
        }
    }
    add_libraries(&mut draft, &listing, &marked)?;
    draft.publish(program.as_deref())?;

    warn(&listing);
    let (count, mebibytes) = (listing.report.assemblies.len(), size as f64 / f64::from(1 << 20));
    say(format_args!("ilrun: wrote {} with {count} assemblies, {mebibytes:.1} MiB\n", args.output.display()));
    for (need, detail) in &listing.system_needs {
        say(format_args!("ilrun: it needs the system's {need}: {detail}\n"));
    }
    for library in listing.libraries.iter().filter(|library| library.place == Place::System) {
        say(format_args!("ilrun: it needs the system's {}, for {}\n", library.name, library.importer));
    }
    Ok(0)
}

fn add_launcher(draft: &mut Draft, name: &str, marked: &Marked) -> Result<()> {
    draft.copy(name.as_ref(), &env::current_exe()?)?;
    // The frameworks that the program's own file names are part of the bundle now.
    let properties = Value::from_iter(marked.config.properties.iter().cloned());
    let config = json!({"runtimeOptions": {"configProperties": properties}});
    draft.write(format!("{name}.runtimeconfig.json").as_ref(), format!("{config:#}\n").as_bytes())
}

/// Adds an assembly's symbols, and its satellite assemblies, which hold translations.
fn add_companions(draft: &mut Draft, assembly: &AssemblyUse) -> Result<()> {
    let symbols = assembly.path.with_extension("pdb");
    if symbols.is_file() {
        draft.copy(symbols.file_name().unwrap_or_default().as_ref(), &symbols)?;
    }
    let satellite = format!("{}.resources.dll", assembly.name);
    for culture in assembly.path.parent().into_iter().flat_map(fs::read_dir).flatten().flatten() {
        let file = culture.path().join(&satellite);
        if file.is_file() {
            draft.copy(&Path::new(&culture.file_name()).join(&satellite), &file)?;
        }
    }
    Ok(())
}

fn add_libraries(draft: &mut Draft, listing: &Listing, marked: &Marked) -> Result<()> {
    let imported = listing.libraries.iter().filter_map(|library| match &library.place {
        Place::File(file) => Some(file.clone()),
        _ => None,
    });
    // A package's libraries may load each other, or be loaded by a resolver, so they all come along.
    let listed = marked.native_folders.iter().filter(|&folder| *folder != marked.framework).flat_map(fs::read_dir);
    let is_library =
        |file: &PathBuf| file.extension() == Some("so".as_ref()) || file.to_string_lossy().contains(".so.");
    let mut files: Vec<_> =
        imported.chain(listed.flatten().flatten().map(|entry| entry.path()).filter(is_library)).collect();
    files.sort_by(|a, b| a.file_name().cmp(&b.file_name()));
    files.dedup_by(|a, b| a.file_name() == b.file_name());
    files.iter().try_for_each(|file| draft.copy(file.file_name().unwrap_or_default().as_ref(), file))
}

fn warn(listing: &Listing) {
    for (kind, name, user) in listing.missing() {
        say(format_args!("ilrun: warning: the {kind} {name} is missing, and {user} needs it\n"));
    }
    let warnings = &listing.report.warnings;
    warnings.iter().take(SHOWN_WARNINGS).for_each(|warning| say(format_args!("ilrun: warning: {warning}\n")));
    if warnings.len() > SHOWN_WARNINGS {
        say(format_args!("ilrun: warning: {} more, which `ilrun deps` lists\n", warnings.len() - SHOWN_WARNINGS));
    }
    if !warnings.is_empty() {
        say(
            "ilrun: what only reflection reaches may have been removed. Keep it with --preserve FILE.xml or --keep ASSEMBLY.\n",
        );
    }
}
