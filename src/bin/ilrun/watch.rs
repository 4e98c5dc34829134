//! `--watch`: gives a running C# file each version that is saved, and starts the process again when that cannot be done.

use std::convert::Infallible;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;
use std::{env, fs};

use ilrun::{Assembly, ErrorKind};
use ilrun_sdk::{Dialect, Locator};

use super::{Result, run, say};

const INTERVAL: Duration = Duration::from_millis(50);

/// A file, and the content that was last seen in it.
#[derive(Clone)]
pub struct Watched {
    path: PathBuf,
    seen: Vec<u8>,
}

impl Watched {
    pub fn new(path: &Path) -> Result<Watched> {
        run::check_is_file(path)?;
        if !ilrun_sdk::is_source(path) {
            return Err(format!("{}: --watch takes a C# file", path.display()).into());
        }
        // The program may change its working directory.
        Ok(Watched { path: fs::canonicalize(path)?, seen: fs::read(path)? })
    }

    /// An editor may write in several steps, so a new content counts once it has been read twice.
    fn wait_for_save(&mut self) {
        let mut last = None;
        loop {
            std::thread::sleep(INTERVAL);
            let now = fs::read(&self.path).ok().filter(|now| *now != self.seen);
            match std::mem::replace(&mut last, now) {
                Some(before) if last.as_ref() == Some(&before) => return self.seen = before,
                _ => {}
            }
        }
    }

    /// For a program that does not compile or start.
    pub fn restart_after_save(mut self, folder: &Path) -> Result<Infallible> {
        say("ilrun: waiting for a change\n");
        self.wait_for_save();
        restart(folder, "the file has changed")
    }

    /// Applies each save to the program, until it must restart. `folder` is where the process was started.
    pub fn follow(mut self, program: &Assembly, dialect: Dialect, folder: &Path) -> Result<Infallible> {
        let directives = |text: &[u8]| -> Vec<_> {
            text.split(|&byte| byte == b'\n').filter(|line| line.starts_with(b"#:")).map(<[u8]>::to_vec).collect()
        };
        let (first, entry) = (directives(&self.seen), ilrun::internal::entry_name(program));
        let bare = |name: &str| name.split('(').next().unwrap_or_default().to_owned();
        let mut _build = None;
        if ilrun_sdk::is_plain_source(&self.path) {
            // This only starts the compiler.
            _ = ilrun::internal::compile_program(program, &self.path, &self.seen, dialect);
        }
        loop {
            self.wait_for_save();
            if ilrun::internal::has_ended(program) || directives(&self.seen) != first {
                return restart(folder, "the file has changed");
            }
            let outcome = if ilrun_sdk::is_plain_source(&self.path) {
                ilrun::internal::compile_program(program, &self.path, &self.seen, dialect).and_then(|script| {
                    script.warnings().iter().for_each(|warning| say(format_args!("{warning}\n")));
                    program.reload(script.bytes())
                })
            } else {
                match run::build(&self.path, dialect, &Locator::from_env()) {
                    Ok(compiled) => ilrun::internal::reload_file(program, &_build.insert(compiled).assembly),
                    Err(error) => {
                        super::report(&*error);
                        continue;
                    }
                }
            };
            match outcome {
                // What runs only once would never see the change.
                Ok(changed) => match changed.iter().find(|name| bare(name) == bare(&entry) || name.contains("..cctor"))
                {
                    Some(name) => return restart(folder, &format!("{name} has changed")),
                    None if changed.is_empty() => say("ilrun: reloaded\n"),
                    None => say(format_args!("ilrun: reloaded {}\n", changed.join(", "))),
                },
                Err(error) if error.kind() == ErrorKind::Compile => say(format_args!("ilrun: {error}\n")),
                Err(error) => return restart(folder, &error.to_string()),
            }
        }
    }
}

fn restart(folder: &Path, cause: &str) -> Result<Infallible> {
    say(format_args!("ilrun: restarting: {cause}\n"));
    let failure = Command::new(env::current_exe()?).args(env::args_os().skip(1)).current_dir(folder).exec();
    Err(format!("cannot restart: {failure}").into())
}
