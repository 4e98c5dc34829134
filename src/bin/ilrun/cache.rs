//! `ilrun cache`: shows the archives that runs have left, or removes them.

use std::fmt::Write;
use std::time::Duration;

use ilrun_cache::Listed;

use super::{Result, print};

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(Debug, clap::Subcommand)]
enum Action {
    /// List the programs that have something in it. This is the default
    Show,
    /// Remove it all. The installed SDK, compiled scripts and what those have saved stay
    Clear,
}

pub fn execute(args: Args) -> Result<i32> {
    let folder = ilrun::internal::cache_folder().ok_or("there is no cache folder. Set HOME or XDG_CACHE_HOME.")?;
    let path = folder.path.display();
    if let Some(Action::Clear) = args.action {
        let bytes = folder.clear().map_err(|cause| format!("{path}: cannot clear the cache: {cause}"))?;
        return print(format_args!("Removed {} from {path}\n", mebibytes(bytes))).map(|()| 0);
    }
    let files = folder.list().map_err(|cause| format!("{path}: cannot list the cache: {cause}"))?;
    let total = mebibytes(files.iter().map(|file| file.bytes).sum());
    let mut text = format!("{path} holds {total}, of at most {}\n", mebibytes(folder.limit));
    for file in &files {
        let age = ago(file.last_used.elapsed().unwrap_or_default());
        writeln!(text, "{:>12}  used {age:>8} ago  {}", mebibytes(file.bytes), subject(file))?;
    }
    print(text).map(|()| 0)
}

fn subject(file: &Listed) -> String {
    match file.program() {
        Some(program) => program.escape_debug().to_string(),
        None if file.is_library() => "(the class library, for programs that are new)".to_owned(),
        None => "(unfinished or damaged)".to_owned(),
    }
}

pub fn mebibytes(bytes: u64) -> String {
    format!("{:.1} MiB", bytes as f64 / f64::from(1 << 20))
}

fn ago(age: Duration) -> String {
    let units = [(86_400, "d"), (3600, "h"), (60, "min")];
    let (size, unit) = units.into_iter().find(|&(size, _)| age.as_secs() >= size).unwrap_or((1, "s"));
    format!("{} {unit}", age.as_secs() / size)
}
