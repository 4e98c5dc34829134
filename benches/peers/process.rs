//! Measures one whole process.

use std::process::{Command, Stdio};
use std::time::Instant;

pub struct Outcome {
    pub stdout: String,
    pub seconds: f64,
    pub processor_seconds: f64,
    pub peak_mib: f64,
}

impl Outcome {
    /// Runs a command, which must succeed.
    #[expect(clippy::zombie_processes, reason = "only wait4 gives the memory of one child")]
    pub fn of(command: &mut Command) -> Outcome {
        let start = Instant::now();
        let spawned = command.stdin(Stdio::null()).stdout(Stdio::piped()).spawn();
        let mut child =
            spawned.unwrap_or_else(|cause| panic!("cannot run {}: {cause}", command.get_program().display()));
        let stdout = std::io::read_to_string(child.stdout.take().unwrap()).unwrap();
        let mut status = -1;
        // SAFETY: the structure is only integers, and both pointers are to locals.
        let usage = unsafe {
            let mut usage = std::mem::zeroed();
            libc::wait4(child.id() as libc::pid_t, &mut status, 0, &mut usage);
            usage
        };
        let seconds = start.elapsed().as_secs_f64();
        assert!(status == 0, "{command:?} failed\n{stdout}");
        let processor_seconds =
            [usage.ru_utime, usage.ru_stime].iter().map(|it| it.tv_sec as f64 + it.tv_usec as f64 / 1e6).sum();
        Outcome { stdout, seconds, processor_seconds, peak_mib: usage.ru_maxrss as f64 / 1024.0 }
    }
}

pub fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}
