//! Whatever happens to the folder costs only speed.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::{Duration, SystemTime};

use crate::support::{Run, Sandbox};
use crate::{EAGER, expected, traced};

fn programs(sandbox: &Sandbox) -> Vec<PathBuf> {
    sandbox.cache_files().into_iter().filter(|file| file.extension() == Some("program".as_ref())).collect()
}

#[test]
fn it_is_private_and_is_ignored_once_it_is_not() {
    let sandbox = Sandbox::new();
    sandbox.run_state(&EAGER);
    assert!(
        sandbox.cache_files().iter().chain([&sandbox.cache()]).all(|path| path.metadata().unwrap().mode() & 0o077 == 0)
    );
    for (path, mode) in [(programs(&sandbox).remove(0), 0o620), (sandbox.cache(), 0o777)] {
        // The library archive is the same file.
        sandbox
            .cache_files()
            .iter()
            .filter(|file| !programs(&sandbox).contains(file))
            .for_each(|it| fs::remove_file(it).unwrap());
        fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
        sandbox.run_state(&traced());
        assert!(
            sandbox.stat("cache_bytes") == 0 && sandbox.cache_events().contains("someone else could have written it")
        );
    }
    assert_eq!(sandbox.stat("cache_bytes_written"), 0);
}

#[test]
fn damage_anywhere_is_noticed() {
    let sandbox = Sandbox::new();
    sandbox.run_state(&EAGER);
    let file = programs(&sandbox).remove(0);
    let (whole, mut seed) = (fs::read(&file).unwrap(), 0x2545_F491_4F6C_DD1D_u64);
    let mut random = |below: usize| {
        seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (seed >> 33) as usize % below
    };
    for round in 0..12 {
        let mut bytes = whole.clone();
        let (at, later) = (random(bytes.len() - 4096), bytes.len() / 2);
        match round % 4 {
            0 => bytes.truncate(at),
            1 => bytes[at..at + 4096].fill(0),
            2 => (0..300).for_each(|_| bytes[later + random(later)] ^= 1 << random(8)),
            _ => (0..300).for_each(|_| bytes[random(2 * later)] ^= 1 << random(8)),
        }
        fs::write(&file, bytes).unwrap();
        sandbox.run_state(&traced());
        assert!(sandbox.cache_events().contains("damaged"), "round {round}");
    }
    sandbox.run_state(&traced());
    assert!(!sandbox.cache_events().contains("damaged"), "it has not been mended");
}

#[test]
fn racing_runs_all_get_the_right_result_and_leave_one_whole_archive() {
    let sandbox = Sandbox::new();
    let modes =
        ["truth", "literal", "type", "length", "null", "same", "kind", "order"].map(|mode| (mode, expected(mode)));
    std::thread::scope(|scope| {
        for (mode, expected) in &modes {
            let run = || Run::of(&mut sandbox.state(&EAGER[..5], mode)).exits(0).prints(expected);
            scope.spawn(move || [run(), run()]);
        }
    });
    sandbox.run_state(&traced());
    assert!(sandbox.stat("cache_methods_used") > 100 && !sandbox.cache_events().contains("damaged"));
    assert_eq!(sandbox.cache_files().len(), 2);
}

#[test]
fn a_writer_that_is_killed_leaves_nothing_that_is_read_or_that_stays() {
    let sandbox = Sandbox::new();
    let is_unfinished = |file: &PathBuf| file.extension() == Some("unfinished".as_ref());
    // Polling may miss the moment, so it is tried again.
    let left = (0..200).find_map(|_| {
        _ = fs::remove_dir_all(sandbox.cache());
        let mut writer = sandbox.state(&[], "").stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        while sandbox.cache_files().is_empty() && writer.try_wait().unwrap().is_none() {}
        writer.kill().and_then(|()| writer.wait()).unwrap();
        sandbox.cache_files().into_iter().find(is_unfinished)
    });
    let left = fs::File::open(left.expect("no writer was caught in the act")).unwrap();
    left.set_modified(SystemTime::now() - Duration::from_secs(3600)).unwrap();
    sandbox.run_state(&EAGER);
    assert!(sandbox.stat("cache_bytes") == 0 && sandbox.stat("cache_bytes_written") > 0);
    assert_eq!(
        sandbox
            .cache_files()
            .iter()
            .filter(|file| file.metadata().unwrap().ino() == left.metadata().unwrap().ino())
            .count(),
        0
    );
}

#[test]
fn a_home_that_takes_no_file_or_no_large_one_disturbs_nothing() {
    let sandbox = Sandbox::new();
    let mut limited = sandbox.state(&[], "");
    let limit = libc::rlimit { rlim_cur: 20_000, rlim_max: 20_000 };
    // SAFETY: the call is safe between `fork` and `exec`.
    unsafe {
        limited.pre_exec(move || {
            (libc::setrlimit(libc::RLIMIT_FSIZE, &limit) == 0).then_some(()).ok_or_else(std::io::Error::last_os_error)
        })
    };
    let usual = Run::of(&mut limited).exits(0).prints(&expected("")).stderr;
    assert!(sandbox.cache_files().is_empty() && !usual.contains("ilrun:"));
    let sandbox = Sandbox::new();
    sandbox.write(".cache/ilrun", "a file, where the folder should be");
    assert_eq!(sandbox.run_state(&[]).stderr, usual);
}

#[test]
fn past_its_limit_it_drops_what_was_used_longest_ago() {
    let sandbox = Sandbox::new();
    let run = |threshold: u32, limit: u64| {
        let mut ilrun =
            sandbox.state(&["--stats-json=stats.json", "--tier=interp", &format!("--tier-threshold={threshold}")], "");
        Run::of(ilrun.env("ILRUN_CACHE_SIZE", limit.to_string())).exits(0);
        sandbox.stat("cache_bytes") > 0
    };
    // The second run adds bytecode.
    assert!(!run(1, 1 << 30) && run(1, 1 << 30));
    let limit = sandbox.stat("cache_bytes_written") * 5 / 2;
    let were_warm = [2, 2, 1, 3, 3, 1, 3, 2].map(|threshold| run(threshold, limit));
    assert_eq!(were_warm, [false, true, true, false, true, true, true, false]);
}

#[test]
fn the_command_shows_it_and_clears_only_it() {
    let sandbox = Sandbox::new();
    let command = |words: &[&str]| Run::of(sandbox.ilrun().arg("cache").args(words)).exits(0).stdout;
    assert!(command(&[]).contains("holds 0.0 MiB, of at most 512.0 MiB") && command(&["clear"]).contains("0.0 MiB"));
    sandbox.run_state(&[]);
    let others = [".cache/ilrun/builds/saved.program", ".cache/ilrun/code/notes.txt"];
    others.iter().for_each(|name| _ = sandbox.write(name, "keep"));
    assert!(command(&["show"]).contains(crate::state().to_str().unwrap()));
    command(&["clear"]);
    assert!(others.iter().all(|name| sandbox.path(name).exists()) && sandbox.cache_files().len() == 1);
}
