//! Makes a bundle, from the marking to the finished folder.
//!
//! A trimmed bundle must behave as the program did. So the frameworks are trimmed only if the marker has no blind spot,
//! and the program's own assemblies only if the user asks. No file becomes more widely readable than its source was.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{env, fs};

use ilrun_reach::{Files, Marker, Warning};

use crate::content::Content;
use crate::folder::{Access, StagedBundle, at};
use crate::marking::Program;
use crate::plan::{Extent, Part, Plan};
use crate::{Listing, Marked, Result, Roots, Subject};

/// A bundle that is to be written.
pub struct Bundle {
    /// A folder that is new, empty, or an earlier bundle.
    pub output: PathBuf,
    pub roots: Roots,
    /// Whether all that lies beside the program comes along, except what is `excluded`.
    pub takes_content: bool,
    /// By their names within the program's folder.
    pub excluded: Vec<PathBuf>,
}

/// What the user should know of a bundle that has been written.
pub struct Written {
    pub listing: Listing,
    pub extent: Extent,
    /// Why nothing was trimmed, if nothing was.
    pub blind_spot: Option<Warning>,
    pub assemblies: Total,
    pub other_files: Total,
    /// What was left out for being neither a file nor a folder.
    pub special_files: Vec<PathBuf>,
    /// The files in which the user's edits stand in for the program's.
    pub edited: Vec<PathBuf>,
    /// The executable, unless it is a bundle of libraries.
    pub launcher: Option<PathBuf>,
}

#[derive(Clone, Copy, Default)]
pub struct Total {
    pub count: usize,
    pub bytes: u64,
}

impl Bundle {
    pub fn write(&self, subject: Subject) -> Result<Written> {
        let files = Files::default();
        let mut marked = self.roots.mark(&files, subject)?;
        let blind_spot = marked.blind_spot().filter(|_| !self.roots.trim);
        let extent = match blind_spot {
            Some(_) => Extent::Whole,
            None if self.roots.trim => Extent::AllTrimmed,
            None => Extent::TrimmedFrameworks,
        };
        if extent == Extent::Whole {
            marked.marker.keep_references()?;
            marked.marker.finish()?;
        }
        let listing = Listing::of(&mut marked)?;
        let mut staged = StagedBundle::new(&self.output)?;
        let mut special_files = Vec::new();
        let content =
            marked.program.as_ref().map(|program| self.content(program, &staged, &mut special_files)).transpose()?;
        let mut plan = Plan::new(&marked, &listing, extent, content.unwrap_or_default())?;

        let launcher = marked.program.as_ref().map(|program| add_launcher(&mut staged, &mut plan, program, &listing));
        let launcher = launcher.transpose()?.map(|name| staged.destination().join(name));
        let (assemblies, other_files) = write_parts(&mut staged, &plan, &mut marked)?;
        let program = marked.program.as_ref().and_then(|program| program.path.file_name()).map(Path::new);
        let edited = staged.publish(program, plan.base_framework())?;

        Ok(Written { listing, extent, blind_spot, assemblies, other_files, special_files, edited, launcher })
    }

    fn content(
        &self,
        program: &Program,
        staged: &StagedBundle,
        special_files: &mut Vec<PathBuf>,
    ) -> Result<Vec<(PathBuf, Part)>> {
        let (root, destination) = (program.path.parent().unwrap_or(&program.path), staged.destination());
        if root.starts_with(destination) {
            return Err(at(&self.output, "the program is in this folder. Name another for its bundle."));
        }
        let excluded: Vec<_> =
            self.excluded.iter().map(|name| name.strip_prefix(".").unwrap_or(name).to_owned()).collect();
        // A slip here could ship a secret.
        if let Some(name) = excluded
            .iter()
            .find(|name| name.has_root() || name.starts_with("..") || root.join(name).symlink_metadata().is_err())
        {
            return Err(at(root, format_args!("--exclude {} names nothing within this folder", name.display())));
        }
        if self.takes_content {
            Content { root, destination, excluded: &excluded, special_files }.list()
        } else {
            Ok(Vec::new())
        }
    }
}

/// Adds a copy of ilrun that has the program's name, in place of any apphost or script that launched it before. Gives the name.
fn add_launcher(staged: &mut StagedBundle, plan: &mut Plan, program: &Program, listing: &Listing) -> Result<PathBuf> {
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
        staged.folder(Path::new(""), Access::AtMost(mode_of(&folder)?))?;
    }
    staged.copy(name, &env::current_exe()?, Access::AtMost(0o777)).map(|()| name.to_owned())
}

/// Gives the totals of the assemblies and of the other files.
fn write_parts(staged: &mut StagedBundle, plan: &Plan, marked: &mut Marked) -> Result<(Total, Total)> {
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
    let (mut assemblies, mut others) = (Total::default(), Total::default());
    for (parts, is_own) in [(&plan.own, true), (&plan.shared, false)] {
        for (name, part) in parts {
            let size = match part {
                Part::Link(target) => staged.link(name, target).map(|()| 0)?,
                Part::Folder(source) => {
                    staged.folder(name, access_to(source, is_own)?)?;
                    continue;
                }
                Part::File(source) | Part::Whole(source) | Part::Trimmed(source, _) => {
                    let access = access_to(source, is_own)?;
                    match rewritten(part, &mut marked.marker)? {
                        Some(bytes) => staged.write(name, &bytes, access).map(|()| bytes.len() as u64)?,
                        None => staged.copy(name, source, access).and_then(|()| Ok(fs::metadata(source)?.len()))?,
                    }
                }
            };
            let total = if name.extension() == Some("dll".as_ref()) { &mut assemblies } else { &mut others };
            *total = Total { count: total.count + 1, bytes: total.bytes + size };
        }
    }
    Ok((assemblies, others))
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
