//! The summary of a run, as a table on standard error or as JSON.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use ilrun::Stats;

use super::{Result, output, say};

#[derive(Debug, Default, clap::Args)]
#[group(skip)]
pub struct Args {
    /// At exit, print what the runtime did to standard error
    #[arg(long)]
    stats: bool,

    /// At exit, write what the runtime did to FILE, as JSON
    #[arg(long, value_name = "FILE", value_parser = output::file())]
    stats_json: Option<PathBuf>,
}

/// Where the summary will go.
pub struct Report {
    table: bool,
    json: Option<(File, PathBuf)>,
}

impl Args {
    /// Opens the file before the run: a bad path then costs no run, and the program may change its directory.
    pub fn open(&self) -> Result<Report> {
        let create = |path: PathBuf| match File::create(&path) {
            Ok(file) => Ok((file, path)),
            Err(error) => Err(cannot_write(&path, error)),
        };
        Ok(Report { table: self.stats, json: self.stats_json.clone().map(create).transpose()? })
    }
}

impl Report {
    pub fn write(self, stats: impl FnOnce() -> Stats) -> Result<()> {
        if !self.table && self.json.is_none() {
            return Ok(());
        }
        let counts = stats().counts();
        if self.table {
            say(table(&counts));
        }
        if let Some((mut file, path)) = self.json {
            file.write_all(json(&counts).as_bytes()).map_err(|error| cannot_write(&path, error))?;
        }
        Ok(())
    }
}

fn cannot_write(path: &Path, error: io::Error) -> String {
    format!("{}: cannot write the statistics: {error}\nGive --stats-json a file that can be written.", path.display())
}

fn table(counts: &[(&str, u64)]) -> String {
    let width = counts.iter().map(|(name, _)| name.len()).max().unwrap_or(0);
    let rows: String = counts.iter().map(|(name, count)| format!("  {name:width$} {count:>12}\n")).collect();
    format!("ilrun statistics\n{rows}")
}

/// The names are identifiers, which need no escapes.
fn json(counts: &[(&str, u64)]) -> String {
    let members: Vec<_> = counts.iter().map(|(name, count)| format!("  \"{name}\": {count}")).collect();
    format!("{{\n{}\n}}\n", members.join(",\n"))
}
