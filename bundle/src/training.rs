//! Runs a new bundle's program, and adds the archive that this leaves, so that the bundle's first start is a warm one.

use std::ffi::OsString;
use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;
use std::process::{Command, Stdio};

use ilrun_cache::Folder;

use crate::Result;
use crate::folder::{ARCHIVE, at};

/// The second compiles what was only warm in the first, and the third optimises what stays hot in that code.
const RUNS: usize = 3;

/// Gives the archive's size. The program's standard output is dropped.
pub fn train(launcher: &Path, arguments: &[OsString]) -> Result<u64> {
    let (bundle, scratch) = (launcher.parent().unwrap_or(launcher), tempfile::tempdir()?);
    let cache = Folder { path: scratch.path().join("cache"), limit: Folder::DEFAULT_LIMIT };
    for _ in 0..RUNS {
        let mut program = Command::new(launcher);
        program.env("ILRUN_CACHE_DIR", &cache.path).env_remove("ILRUN_NO_CACHE").env_remove("ILRUN_CACHE_SIZE");
        program.env("ILRUN_TRAINING", "1");
        let status = program.args(arguments).stdin(Stdio::null()).stdout(Stdio::null()).status();
        let status = status.map_err(|cause| at(launcher, format_args!("cannot start the training run: {cause}")))?;
        if !status.success() {
            return Err(at(launcher, format_args!("the training run ended with {status}, so the bundle starts cold")));
        }
    }
    // The programs that it has started have left theirs too, under their whole paths.
    let is_its_own = |program: String| Path::new(&program).is_relative();
    let archive =
        cache.list()?.into_iter().filter(|file| file.program().is_some_and(is_its_own)).max_by_key(|file| file.bytes);
    let archive = archive.ok_or_else(|| at(launcher, "the training run left nothing, so the bundle starts cold"))?;
    add(&archive.path, bundle).map_err(|cause| at(&bundle.join(ARCHIVE), cause))
}

/// It tells about as much as the assemblies do, so only those who can read them all may read it.
fn add(archive: &Path, bundle: &Path) -> io::Result<u64> {
    let mut mode = 0o644;
    for file in fs::read_dir(bundle)? {
        let path = file?.path();
        mode &= if path.extension() == Some("dll".as_ref()) { path.metadata()?.mode() | 0o600 } else { mode };
    }
    let mut copy = tempfile::NamedTempFile::new_in(bundle)?;
    let size = io::copy(&mut File::open(archive)?, &mut copy)?;
    copy.as_file().set_permissions(Permissions::from_mode(mode))?;
    copy.persist(bundle.join(ARCHIVE))?;
    Ok(size)
}
