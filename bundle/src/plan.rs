//! Decides which files a bundle has, and where.
//!
//! A program's folder keeps its shape, with its `deps.json` and `runtimeconfig.json` as they are. The frameworks go in
//! a subfolder that is laid out as an installation's `shared`. So the bundle finds its assemblies by the same rules as
//! the program did, and a search of its folder for plug-ins finds what it found before.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::fs;
use std::path::{Component, Path, PathBuf};

use ilrun_reach::{AssemblyId, AssemblyUse};
use serde_json::Value;

use crate::Listing;
use crate::Marked;
use crate::Result;
use crate::folder::{BASE_FRAMEWORK, at};
use crate::libraries::Place;

pub const FRAMEWORKS: &str = "ilrun-framework";

/// How much of the reached assemblies a bundle has.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Extent {
    /// The frameworks and the program are whole.
    Whole,
    TrimmedFrameworks,
    AllTrimmed,
}

/// A file or folder of the bundle, with the path that it comes from.
pub enum Part {
    File(PathBuf),
    Trimmed(PathBuf, AssemblyId),
    /// An assembly that loses only its ReadyToRun code.
    Whole(PathBuf),
    Folder(PathBuf),
    /// With what the link says.
    Link(PathBuf),
}

pub struct Plan {
    /// The program's own, by their names in the bundle.
    pub own: BTreeMap<PathBuf, Part>,
    pub shared: BTreeMap<PathBuf, Part>,
    /// The base one comes first.
    frameworks: Vec<Framework>,
    /// The program's folder.
    home: Option<PathBuf>,
    extent: Extent,
}

struct Framework {
    files: BTreeSet<PathBuf>,
    /// Its folder in the bundle.
    place: PathBuf,
}

impl Plan {
    /// Starts with what lies beside the program, and adds what marking has found.
    pub fn new(marked: &Marked, listing: &Listing, extent: Extent, content: Vec<(PathBuf, Part)>) -> Result<Self> {
        let home = marked.program.as_ref().and_then(|program| program.path.parent()).map(Path::to_owned);
        let packed = marked.program.as_ref().map(|program| runtime_pack_of(&program.path)).unwrap_or_default();
        let own = content.into_iter().filter(|(_, part)| !matches!(part, Part::File(file) if packed.contains(file)));
        let own = own.collect();
        let frameworks = frameworks_of(marked, home.as_deref(), packed)?;
        let mut plan = Self { own, shared: BTreeMap::new(), frameworks, home, extent };

        plan.add_frameworks();
        listing.report.assemblies.iter().for_each(|assembly| plan.add_assembly(assembly));
        for library in &listing.libraries {
            if let Place::File(file) = &library.place {
                plan.add(file);
            }
        }
        // A package's libraries may load each other, or be loaded by a resolver, so they all come along.
        for folder in marked.native_folders.iter().filter(|&folder| *folder != marked.framework) {
            files_in(folder)?.iter().filter(|file| is_native_library(file)).for_each(|file| plan.add(file));
        }
        if extent == Extent::Whole {
            marked.listed.iter().for_each(|file| plan.add(file));
        }
        if let Some(program) = &marked.program {
            ["runtimeconfig.json", "runtimeconfig.dev.json", "deps.json"]
                .iter()
                .for_each(|kind| plan.add(&program.path.with_extension(kind)));
        }
        // Where they share a folder, the framework's file is the one that would be loaded.
        plan.own.retain(|name, _| !plan.shared.contains_key(name));
        Ok(plan)
    }

    /// The folder that holds CoreLib.
    pub fn base_framework(&self) -> &Path {
        &self.frameworks[0].place
    }

    fn add_frameworks(&mut self) {
        for Framework { files, place } in &self.frameworks {
            for file in files {
                let name = file_name(file).to_string_lossy();
                let part = match self.extent {
                    // These give the versions, which choose between the program's copy of an assembly and the framework's.
                    _ if name.ends_with(".deps.json") || name == ".version" => Part::File(file.clone()),
                    Extent::Whole if name.ends_with(".dll") => Part::Whole(file.clone()),
                    // The other native libraries are CoreCLR.
                    Extent::Whole if name.starts_with("libSystem.") => Part::File(file.clone()),
                    _ => continue,
                };
                self.shared.insert(place.join(&*name), part);
            }
        }
    }

    fn add_assembly(&mut self, AssemblyUse { id, name, path, .. }: &AssemblyUse) {
        let (is_shared, mut place) = self.place_of(path);
        if self.home.as_ref().is_none_or(|home| !path.starts_with(home)) {
            place.set_file_name(format!("{name}.dll"));
        }
        let is_trimmed = self.extent == Extent::AllTrimmed || is_shared && self.extent == Extent::TrimmedFrameworks;
        let parts = if is_shared { &mut self.shared } else { &mut self.own };
        if is_trimmed {
            parts.insert(place.clone(), Part::Trimmed(path.clone(), *id));
        } else {
            parts.entry(place.clone()).or_insert_with(|| Part::File(path.clone()));
        }

        // Its symbols, and its satellite assemblies, which hold translations.
        let (from, to) = (path.parent().unwrap_or(path), place.parent().unwrap_or(&place));
        let cultures = fs::read_dir(from).into_iter().flatten().flatten().map(|entry| PathBuf::from(entry.file_name()));
        let satellites = cultures.map(|culture| culture.join(format!("{name}.resources.dll")));
        for companion in satellites.chain([Path::new(file_name(path)).with_extension("pdb")]) {
            if from.join(&companion).is_file() {
                parts.entry(to.join(&companion)).or_insert_with(|| Part::File(from.join(&companion)));
            }
        }
    }

    /// Adds a file, if it exists and the bundle lacks it.
    fn add(&mut self, file: &Path) {
        let (is_shared, place) = self.place_of(file);
        let parts = if is_shared { &mut self.shared } else { &mut self.own };
        let is_behind_link = place.ancestors().any(|name| matches!(parts.get(name), Some(Part::Link(_))));
        if file.is_file() && !is_behind_link {
            parts.entry(place).or_insert_with(|| Part::File(file.to_owned()));
        }
    }

    /// Whether a file is a framework's, and its name in the bundle.
    fn place_of(&self, file: &Path) -> (bool, PathBuf) {
        if let Some(framework) = self.frameworks.iter().find(|framework| framework.files.contains(file)) {
            return (true, framework.place.join(file_name(file)));
        }
        let within = self.home.as_ref().and_then(|home| file.strip_prefix(home).ok());
        let within = within.filter(|name| name.components().all(|part| matches!(part, Component::Normal(_))));
        (false, within.unwrap_or(file_name(file).as_ref()).to_owned())
    }
}

fn frameworks_of(marked: &Marked, home: Option<&Path>, packed: BTreeSet<PathBuf>) -> Result<Vec<Framework>> {
    let installed = |name: &OsStr, folder: &Path| -> Result<_> {
        let place = [FRAMEWORKS.as_ref(), name, file_name(folder)].iter().collect();
        Ok(Framework { files: files_in(folder)?, place })
    };
    let base = match home {
        None => Framework { files: files_in(&marked.framework)?, place: PathBuf::new() },
        Some(home) if home == marked.framework => Framework { files: packed, place: PathBuf::new() },
        Some(_) => installed(BASE_FRAMEWORK.as_ref(), &marked.framework)?,
    };
    let folders: BTreeSet<_> = marked.listed.iter().filter_map(|file| file.parent()).collect();
    let further = folders.into_iter().filter_map(|folder| {
        let name = file_name(folder.parent()?);
        marked.config.frameworks.iter().any(|wanted| name == wanted.as_str()).then(|| installed(name, folder))
    });
    [Ok(base)].into_iter().chain(further).collect()
}

/// The files beside a self-contained program that are its copy of .NET.
fn runtime_pack_of(program: &Path) -> BTreeSet<PathBuf> {
    let json = fs::read(program.with_extension("deps.json")).unwrap_or_default();
    let json: Value = serde_json::from_slice(&json).unwrap_or_default();
    let libraries = json["targets"].as_object().into_iter().flatten().filter_map(|(_, target)| target.as_object());
    let packs = libraries.flatten().filter(|(name, _)| name.starts_with(&format!("runtimepack.{BASE_FRAMEWORK}.")));
    let assets = packs.flat_map(|(_, pack)| ["runtime", "native"].map(|kind| pack[kind].as_object())).flatten();
    assets.flatten().map(|(name, _)| program.with_file_name(file_name(name.as_ref()))).collect()
}

fn files_in(folder: &Path) -> Result<BTreeSet<PathBuf>> {
    let entries = fs::read_dir(folder).map_err(|cause| at(folder, cause))?;
    Ok(entries.flatten().map(|entry| entry.path()).filter(|path| path.is_file()).collect())
}

fn is_native_library(file: &Path) -> bool {
    file.extension() == Some("so".as_ref()) || file_name(file).to_string_lossy().contains(".so.")
}

fn file_name(path: &Path) -> &OsStr {
    path.file_name().unwrap_or_default()
}
