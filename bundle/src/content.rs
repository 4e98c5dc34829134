//! Lists what lies beside a program. Any of it may be read, loaded or served, so all of it comes along.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use crate::Result;
use crate::folder::{at, is_made_by_bundling};
use crate::plan::{FRAMEWORKS, Part};

const VERSION_CONTROL: [&str; 4] = [".git", ".hg", ".jj", ".svn"];
/// The mode bit of a folder that many users write to, such as `/tmp`.
const STICKY: u32 = 0o1000;

pub struct Content<'a> {
    /// The program's folder. Like `destination`, it has no link in it.
    pub root: &'a Path,
    pub destination: &'a Path,
    /// By their names within the program's folder.
    pub excluded: &'a [PathBuf],
    /// Gathers what is left out for being neither a file nor a folder.
    pub special_files: &'a mut Vec<PathBuf>,
}

impl Content<'_> {
    /// Each with its name within the program's folder.
    pub fn list(&mut self) -> Result<Vec<(PathBuf, Part)>> {
        let home = env::home_dir().and_then(|home| home.canonicalize().ok());
        if home.as_deref() == Some(self.root)
            || self.root.parent().is_none()
            || fs::metadata(self.root)?.mode() & STICKY != 0
        {
            let advice = "Move the program to a folder of its own, or add --no-content.";
            return Err(at(
                self.root,
                format_args!("a bundle takes all that lies beside its program, and this folder is shared. {advice}"),
            ));
        }
        let mut parts = Vec::new();
        self.walk(Path::new(""), &mut vec![self.root.to_owned()], &mut parts)?;
        Ok(parts)
    }

    /// `open` has the real paths of the folders that lead here, and of this one.
    fn walk(&mut self, folder: &Path, open: &mut Vec<PathBuf>, parts: &mut Vec<(PathBuf, Part)>) -> Result<()> {
        let here = open[open.len() - 1].clone();
        for entry in
            fs::read_dir(&here).and_then(Iterator::collect::<io::Result<Vec<_>>>).map_err(|cause| at(&here, cause))?
        {
            let (name, path) = (folder.join(entry.file_name()), entry.path());
            if self.is_left_out(&name, &path) {
                continue;
            }
            // A link stays one if it leads nowhere, or stays within the bundle. Otherwise its target is copied.
            let Ok(real) = path.canonicalize() else {
                parts.push((name, Part::Link(fs::read_link(&path).map_err(|cause| at(&path, cause))?)));
                continue;
            };
            if real == self.destination {
                continue;
            }
            if let Ok(target) = real.strip_prefix(self.root)
                && real != path
                && !target.ancestors().any(|name| name != "" && self.is_left_out(name, &self.root.join(name)))
            {
                parts.push((name, Part::Link(way_between(folder, target))));
            } else if real.is_file() {
                parts.push((name, Part::File(real)));
            } else if !real.is_dir() {
                self.special_files.push(path);
            } else if open.iter().any(|inner| inner.starts_with(&real)) {
                return Err(at(&path, "this link leads to a folder that holds it. Leave it out with --exclude."));
            } else {
                open.push(real.clone());
                self.walk(&name, open, parts)?;
                open.pop();
                parts.push((name, Part::Folder(real)));
            }
        }
        Ok(())
    }

    fn is_left_out(&self, name: &Path, path: &Path) -> bool {
        name == FRAMEWORKS
            || VERSION_CONTROL.iter().any(|folder| name.ends_with(folder))
            || self.excluded.iter().any(|excluded| name == excluded)
            || is_made_by_bundling(path)
    }
}

/// What a link in `folder` must say to lead to `target`.
fn way_between(folder: &Path, target: &Path) -> PathBuf {
    let shared = folder.iter().zip(target).take_while(|(a, b)| a == b).count();
    let way = PathBuf::from_iter(folder.iter().skip(shared).map(|_| "..".as_ref()).chain(target.iter().skip(shared)));
    if way == Path::new("") { ".".into() } else { way }
}
