//! `ilrun deps`: what a program can reach, what of that is missing, and why something is reached.

use std::fmt::Write as _;
use std::path::PathBuf;

use ilrun_bundle::{Library, Listing, Place, Roots};
use ilrun_reach::{Files, Link, Share};
use serde_json::{Value, json};

use super::{Result, print, roots, say};

/// The status when `--why` names nothing that is reached, as when `grep` finds nothing.
const NOT_REACHED: i32 = 1;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// An assembly or a C# file
    program: PathBuf,

    /// Print a shortest chain from the entry point to a method, a type or an assembly
    #[arg(long, value_name = "NAME")]
    why: Option<String>,

    /// Print JSON
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    roots: roots::Args,
}

pub fn execute(args: Args) -> Result<i32> {
    let files = Files::default();
    let mut marked = Roots::from(args.roots).mark(&files, roots::Program::at(&args.program)?.subject())?;
    let (text, json, status) = match &args.why {
        Some(name) => {
            let chain = marked.marker.why(name)?;
            if chain.is_none() {
                say(format_args!("ilrun: {} reaches nothing named {name}\n", args.program.display()));
            }
            let links: Vec<_> = chain.iter().flatten().map(link_json).collect();
            let text = chain.iter().flatten().map(|link| format!("{:>26}  {} {}\n", link.reason, link.kind, link.name));
            let status = if chain.is_some() { 0 } else { NOT_REACHED };
            (text.collect(), json!({"name": name, "reached": chain.is_some(), "chain": links}), status)
        }
        None => {
            let listing = Listing::of(&mut marked)?;
            (listing_text(&listing)?, listing_json(&listing), 0)
        }
    };
    print(if args.json { format!("{json:#}\n") } else { text }).map(|()| status)
}

fn link_json(link: &Link) -> Value {
    json!({"reason": link.reason, "kind": link.kind, "name": link.name})
}

fn listing_text(listing: &Listing) -> Result<String> {
    let names = listing.report.assemblies.iter().map(|assembly| &assembly.name);
    let width = names.chain(listing.libraries.iter().map(|library| &library.name)).map(String::len).max().unwrap_or(0);
    let share = |Share { reached, total }| format!("{reached:>7} / {total:<7}");
    let mut out = format!("{:width$}  {:^17}  {:^17}  {:>12}\n", "Assembly", "Types", "Methods", "IL reached");
    for assembly in &listing.report.assemblies {
        let (name, types, methods, il) =
            (&assembly.name, share(assembly.types), share(assembly.methods), assembly.il_bytes);
        let percent = (100 * il.reached).checked_div(il.total).map_or("-".to_owned(), |percent| format!("{percent}%"));
        writeln!(out, "{name:width$}  {types}  {methods}  {percent:>12}")?;
    }
    writeln!(out, "\n{:width$}  Functions  Found", "Native library")?;
    for Library { name, functions, place, .. } in &listing.libraries {
        let found =
            if let Place::File(path) = place { path.display().to_string() } else { place_word(place).to_owned() };
        writeln!(out, "{name:width$}  {functions:>9}  {found}")?;
    }
    let sections: [(_, Vec<_>); 3] = [
        ("From the system", listing.system_needs.iter().map(|(need, detail)| format!("{need}: {detail}")).collect()),
        ("Missing", listing.missing().map(|(kind, name, user)| format!("{kind} {name}, needed by {user}")).collect()),
        ("Reflection that may reach more", listing.report.warnings.iter().map(ToString::to_string).collect()),
    ];
    for (title, lines) in sections.iter().filter(|(_, lines)| !lines.is_empty()) {
        writeln!(out, "\n{title}\n  {}", lines.join("\n  "))?;
    }
    Ok(out)
}

fn listing_json(listing: &Listing) -> Value {
    let share = |Share { reached, total }| json!({"reached": reached, "total": total});
    let assemblies = listing.report.assemblies.iter().map(|assembly| {
        json!({
            "name": assembly.name,
            "path": assembly.path.to_string_lossy(),
            "types": share(assembly.types),
            "methods": share(assembly.methods),
            "il_bytes": share(assembly.il_bytes),
        })
    });
    let libraries = listing.libraries.iter().map(|Library { name, functions, place, .. }| {
        let path = if let Place::File(path) = place { Some(path.to_string_lossy()) } else { None };
        json!({"name": name, "functions": functions, "found": place_word(place), "path": path})
    });
    let missing = listing.missing().map(|(kind, name, user)| json!({"kind": kind, "name": name, "needed_by": user}));
    let warnings =
        listing.report.warnings.iter().map(|warning| json!({"place": warning.place, "message": warning.message}));
    json!({
        "assemblies": Value::from_iter(assemblies),
        "native_libraries": Value::from_iter(libraries),
        "system_needs": Value::from_iter(listing.system_needs.iter().map(|&(need, _)| need)),
        "missing": Value::from_iter(missing),
        "warnings": Value::from_iter(warnings),
    })
}

fn place_word(place: &Place) -> &'static str {
    match place {
        Place::File(_) => "file",
        Place::System => "system",
        Place::Optional => "optional",
        Place::Missing => "missing",
    }
}
