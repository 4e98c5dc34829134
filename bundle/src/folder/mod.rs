//! A bundle's folder: how it appears whole or not at all, and how its executable finds the program.
//!
//! A bundle is never changed in place. The new one is written in a private `staging` folder beside the destination, what
//! the user has added to or edited in the `earlier` one is carried over, and the two folders are then exchanged. So a
//! failure or a kill before that last step leaves the earlier bundle as it was.

mod earlier;
mod manifest;
mod staging;
mod tree;

use std::ffi::OsString;
use std::fs::{File, OpenOptions};
use std::io::Write;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, symlink};
use std::path::{Component, Path, PathBuf};
use std::{env, fs, io};

use earlier::Earlier;
use manifest::{MANIFEST, Manifest, RECORD, Record};
use staging::Staging;

use crate::Result;

pub const ARCHIVE: &str = "ilrun-bundle.cache";
pub const BASE_FRAMEWORK: &str = "Microsoft.NETCore.App";

/// If this executable is that of a bundle, the arguments with which plain `ilrun` would run its program.
pub fn launch_arguments() -> Result<Option<Vec<OsString>>> {
    let Ok(executable) = env::current_exe() else { return Ok(None) };
    let folder = executable.parent().unwrap_or(&executable);
    let Some(Manifest { program: Some(program), framework, .. }) = Manifest::read(folder)? else { return Ok(None) };
    let framework = PathBuf::from_iter(folder.join(framework).components());
    let own = ["ilrun".into(), "--framework".into(), framework.into(), "--".into(), folder.join(program).into()];
    Ok(Some(own.into_iter().chain(env::args_os().skip(1)).collect()))
}

/// The archive that a training run has left, if this folder is a bundle's and has one.
pub fn archive_in(folder: &Path) -> Option<PathBuf> {
    Some(folder.join(ARCHIVE)).filter(|archive| archive.is_file() && folder.join(MANIFEST).is_file())
}

/// Whether this is a bundle, one in the making, or a file that describes one.
pub fn is_made_by_bundling(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default();
    name == MANIFEST
        || name == RECORD
        || name == ARCHIVE
        || name.as_encoded_bytes().starts_with(staging::PREFIX.as_bytes())
        || path.join(MANIFEST).is_file()
}

/// Who may use a new file or folder.
#[derive(Clone, Copy)]
pub enum Access {
    /// As these bits say. Those that run a file as its owner or group are dropped.
    Exactly(u32),
    /// As these bits and the umask allow.
    AtMost(u32),
}

/// A bundle that is being written, beside where it will go. Dropping it leaves nothing behind.
pub struct StagedBundle {
    destination: PathBuf,
    staging: Staging,
    /// With the access that each is to have.
    folders: Vec<(PathBuf, Access)>,
}

impl StagedBundle {
    /// Refuses a destination that is neither new, nor empty, nor a bundle.
    pub fn new(destination: &Path) -> Result<Self> {
        Earlier::check(destination)?;
        let start = || -> io::Result<_> {
            let absolute = std::path::absolute(destination)?;
            let parent = absolute.parent().unwrap_or(&absolute);
            fs::create_dir_all(parent)?;
            let name = absolute.file_name().unwrap_or_default();
            let destination =
                fs::canonicalize(&absolute).or_else(|_| Ok::<_, io::Error>(parent.canonicalize()?.join(name)))?;
            Ok(Self { staging: Staging::beside(&destination)?, destination, folders: Vec::new() })
        };
        start().map_err(|cause| at(destination, cause))
    }

    /// With no link in it.
    pub fn destination(&self) -> &Path {
        &self.destination
    }

    pub fn write(&self, name: &Path, bytes: &[u8], access: Access) -> Result<()> {
        self.add(name, |path| create(path, access)?.write_all(bytes))
    }

    /// The copy has the same time, which a web server tells its clients.
    pub fn copy(&self, name: &Path, source: &Path, access: Access) -> Result<()> {
        let mut original = File::open(source).map_err(|cause| at(source, cause))?;
        self.add(name, |path| {
            let mut copy = create(path, access)?;
            io::copy(&mut original, &mut copy)?;
            copy.set_modified(original.metadata()?.modified()?)
        })
    }

    pub fn link(&self, name: &Path, target: &Path) -> Result<()> {
        self.add(name, |path| symlink(target, path))
    }

    /// The empty name stands for the bundle's own folder.
    pub fn folder(&mut self, name: &Path, access: Access) -> Result<()> {
        self.folders.push((name.to_owned(), access));
        self.add(name, |path| fs::create_dir_all(path))
    }

    /// The name may come from an assembly, and so cannot be trusted.
    fn add(&self, name: &Path, make: impl FnOnce(&Path) -> io::Result<()>) -> Result<()> {
        if !name.components().all(|part| matches!(part, Component::Normal(_))) {
            return Err(format!("a bundle cannot hold a file named {}", name.display()).into());
        }
        let path = self.staging.new_bundle().join(name);
        let parent = path.parent().map(fs::create_dir_all).transpose();
        parent.and_then(|_| make(&path)).map_err(|cause| at(&self.destination.join(name), cause))
    }

    /// Puts the bundle in its place, and gives the files in which the user's edits stand in for the program's.
    pub fn publish(self, program: Option<&Path>, framework: &Path) -> Result<Vec<PathBuf>> {
        let (staged, blame) = (self.staging.new_bundle(), |cause| at(&self.destination, cause));
        for (name, access) in self.folders.iter().rev() {
            let path = staged.join(name);
            let mode = match *access {
                Access::Exactly(mode) => mode,
                Access::AtMost(mode) => mode & fs::metadata(&path).map_err(blame)?.mode(),
            };
            // The owner keeps what it takes to replace the bundle.
            tree::set_mode(&path, mode & 0o7777 | 0o700).map_err(blame)?;
        }
        let new = tree::survey(&staged)?;
        let (manifest, record) = (Manifest::new(program, framework, &new), Record::of(&new)?);
        // Only those who can read every file may see the digests.
        let readers = new.values().fold(0o666, |mode, entry| mode & (entry.mode() | 0o622));
        self.write(RECORD.as_ref(), format!("{:#}\n", record.to_json()).as_bytes(), Access::AtMost(readers))?;
        self.write(MANIFEST.as_ref(), format!("{:#}\n", manifest.to_json()).as_bytes(), Access::AtMost(0o666))?;

        let earlier = Earlier::at(&self.destination)?;
        let edited = earlier.carry_into(&staged, &tree::survey(&staged)?, &record)?;
        if let Some(retired) = self.staging.swap_with(&self.destination).map_err(blame)? {
            earlier.rescue_latecomers(&retired)?;
        }
        Ok(edited)
    }
}

fn create(path: &Path, access: Access) -> io::Result<File> {
    let (Access::Exactly(mode) | Access::AtMost(mode)) = access;
    let file = OpenOptions::new().write(true).create_new(true).mode(mode & 0o777).open(path)?;
    if let Access::Exactly(_) = access {
        tree::set_mode(path, mode & 0o777)?;
    }
    Ok(file)
}

pub fn at(path: &Path, cause: impl std::fmt::Display) -> Box<dyn std::error::Error> {
    format!("{}: {cause}", path.display()).into()
}
