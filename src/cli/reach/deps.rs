//! `ilrun deps`: what a program can reach, what of that is missing, and why something is reached.

use std::fmt::Write as _;
use std::path::PathBuf;

use ilrun_reach::{Files, Link, Report, Share};
use serde_json::{Value, json};

use super::libraries::{Library, Place};
use super::{Marked, Roots, Subject};
use crate::cli::{Result, print, say};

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
    roots: Roots,
}

pub fn execute(args: Args) -> Result<i32> {
    let files = Files::default();
    let mut marked = args.roots.mark(&files, Subject::Program(&args.program))?;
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
            (listing.text()?, listing.json(), 0)
        }
    };
    print(if args.json { format!("{json:#}\n") } else { text }).map(|()| status)
}

fn link_json(link: &Link) -> Value {
    json!({"reason": link.reason, "kind": link.kind, "name": link.name})
}

pub(super) struct Listing {
    pub report: Report,
    pub libraries: Vec<Library>,
    pub system_needs: Vec<(&'static str, &'static str)>,
}

impl Listing {
    pub fn of(marked: &mut Marked) -> Result<Self> {
        let mut report = marked.marker.report()?;
        report.warnings.extend(marked.blind_spot().filter(|spot| !report.warnings.contains(spot)));
        let libraries = marked.libraries(&report);
        Ok(Self { system_needs: marked.system_needs(&libraries), report, libraries })
    }

    /// The kind and the name of each, and what needs it.
    pub fn missing(&self) -> impl Iterator<Item = (&str, &str, &str)> {
        let managed = self
            .report
            .missing
            .iter()
            .map(|absence| (absence.missing.kind, &*absence.missing.name, &*absence.needed_by));
        let native = self.libraries.iter().filter(|library| library.place == Place::Missing);
        managed.chain(native.map(|library| ("library", &*library.name, &*library.importer)))
    }

    fn text(&self) -> Result<String> {
        let names = self.report.assemblies.iter().map(|assembly| &assembly.name);
        let width = names.chain(self.libraries.iter().map(|library| &library.name)).map(String::len).max().unwrap_or(0);
        let share = |Share { reached, total }| format!("{reached:>7} / {total:<7}");
        let mut out = format!("{:width$}  {:^17}  {:^17}  {:>12}\n", "Assembly", "Types", "Methods", "IL reached");
        for assembly in &self.report.assemblies {
            let (name, types, methods, il) =
                (&assembly.name, share(assembly.types), share(assembly.methods), assembly.il_bytes);
            let percent =
                (100 * il.reached).checked_div(il.total).map_or("-".to_owned(), |percent| format!("{percent}%"));
            writeln!(out, "{name:width$}  {types}  {methods}  {percent:>12}")?;
        }
        writeln!(out, "\n{:width$}  Functions  Found", "Native library")?;
        for Library { name, functions, place, .. } in &self.libraries {
            let found =
                if let Place::File(path) = place { path.display().to_string() } else { place.word().to_owned() };
            writeln!(out, "{name:width$}  {functions:>9}  {found}")?;
        }
        let sections: [(_, Vec<_>); 3] = [
            ("From the system", self.system_needs.iter().map(|(need, detail)| format!("{need}: {detail}")).collect()),
            ("Missing", self.missing().map(|(kind, name, user)| format!("{kind} {name}, needed by {user}")).collect()),
            ("Reflection that may reach more", self.report.warnings.iter().map(ToString::to_string).collect()),
        ];
        for (title, lines) in sections.iter().filter(|(_, lines)| !lines.is_empty()) {
            writeln!(out, "\n{title}\n  {}", lines.join("\n  "))?;
        }
        Ok(out)
    }

    fn json(&self) -> Value {
        let share = |Share { reached, total }| json!({"reached": reached, "total": total});
        let assemblies = self.report.assemblies.iter().map(|assembly| {
            json!({
                "name": assembly.name,
                "path": assembly.path.to_string_lossy(),
                "types": share(assembly.types),
                "methods": share(assembly.methods),
                "il_bytes": share(assembly.il_bytes),
            })
        });
        let libraries = self.libraries.iter().map(|Library { name, functions, place, .. }| {
            let path = if let Place::File(path) = place { Some(path.to_string_lossy()) } else { None };
            json!({"name": name, "functions": functions, "found": place.word(), "path": path})
        });
        let missing = self.missing().map(|(kind, name, user)| json!({"kind": kind, "name": name, "needed_by": user}));
        let warnings =
            self.report.warnings.iter().map(|warning| json!({"place": warning.place, "message": warning.message}));
        json!({
            "assemblies": Value::from_iter(assemblies),
            "native_libraries": Value::from_iter(libraries),
            "system_needs": Value::from_iter(self.system_needs.iter().map(|&(need, _)| need)),
            "missing": Value::from_iter(missing),
            "warnings": Value::from_iter(warnings),
        })
    }
}

impl Place {
    fn word(&self) -> &'static str {
        match self {
            Place::File(_) => "file",
            Place::System => "system",
            Place::Optional => "optional",
            Place::Missing => "missing",
        }
    }
}
