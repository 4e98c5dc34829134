//! Odd paths, and machines that lack or deny something.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::symlink;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use crate::support::{Run, Sandbox};
use crate::{assert_has, run, sample};

const SCRIPT: &str = r#"Console.WriteLine("hello");"#;

fn with_sample(name: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    fs::create_dir_all(sandbox.path(name).parent().unwrap()).unwrap();
    fs::copy(sample(), sandbox.path(name)).unwrap();
    sandbox
}

/// The exit status and standard error, with standard output going elsewhere.
fn into(output: impl Into<Stdio>, command: &mut Command) -> (Option<i32>, String) {
    let ended = command.stdout(output).output().unwrap();
    (ended.status.code(), String::from_utf8(ended.stderr).unwrap())
}

#[test]
fn paths_may_have_spaces_other_scripts_and_links() {
    let path = "a b/папка: 名前/'é'.dll";
    let sandbox = with_sample(path);
    symlink(sandbox.path(path), sandbox.path("link.dll")).unwrap();
    for name in [path, "link.dll"] {
        run(&sandbox, &[name, name]).exits(0).prints(&format!("{name}\n"));
        assert_has(&run(&sandbox, &["verify", name]).exits(0).stdout, "0 faults");
        assert_has(&run(&sandbox, &["dis", name, "Square.Area"]).exits(0).stdout, "mul");
    }
    symlink("loop.dll", sandbox.path("loop.dll")).unwrap();
    for args in [&["loop.dll"][..], &["verify", "loop.dll"]] {
        assert_has(&run(&sandbox, args).exits(125).stderr, "loop.dll: Too many levels of symbolic links");
    }
}

#[test]
fn only_a_source_file_needs_a_home_folder() {
    let sandbox = with_sample("sample.dll");
    fs::write(sandbox.path("hello.cs"), SCRIPT).unwrap();
    // Not even root can make a folder in a file, so that stands for a home that is read-only.
    for (home, part) in [(None, "HOME"), (Some(sandbox.path("hello.cs")), "hello.cs/.cache")] {
        let homeless = |program| {
            let mut ilrun = sandbox.ilrun();
            ilrun.env_remove("XDG_CACHE_HOME").env_remove("HOME").envs(home.iter().map(|home| ("HOME", home)));
            Run::of(ilrun.arg(program))
        };
        assert_eq!(homeless("sample.dll").exits(0).stderr, "");
        assert_has(&homeless("hello.cs").exits(125).stderr, part);
    }
}

#[test]
fn a_closed_pipe_is_no_failure_and_a_full_disk_is_named() {
    let sandbox = with_sample("sample.dll");
    let full = || File::create("/dev/full").unwrap();
    let tools = [&["verify", "sample.dll"][..], &["dis", "sample.dll", "*.*"], &["--help"], &["completions", "bash"]];
    for args in tools.into_iter().chain([&["sample.dll", "line"][..]]) {
        let (reader, writer) = io::pipe().unwrap();
        drop(reader);
        assert_eq!(into(writer, sandbox.ilrun().args(args)), (Some(0), String::new()), "{args:?}");

        let (status, said) = into(full(), sandbox.ilrun().args(args));
        assert_eq!(status, Some(if tools.contains(&args) { 125 } else { 134 }), "{args:?}");
        assert_has(&said, "No space left on device");
    }
    let said = run(&sandbox, &["--stats-json", "/dev/full", "sample.dll"]).exits(125).stderr;
    assert_has(&said, "/dev/full: cannot write the statistics: No space left on device");
    let silenced = sandbox.ilrun().args(["--stats", "absent.dll"]).stderr(full()).status().unwrap();
    assert_eq!(silenced.code(), Some(125));
}

/// Runs the sample compiled, in a process that has first been restricted.
fn restricted(restrict: fn() -> libc::c_int) -> (Run, u64) {
    let sandbox = with_sample("sample.dll");
    let mut ilrun = sandbox.ilrun();
    // SAFETY: each restriction only makes system calls.
    unsafe { ilrun.pre_exec(move || if restrict() == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }) };
    let ended = Run::of(ilrun.args(["--tier", "jit", "--stats-json", "stats.json", "sample.dll", "line"]));
    (ended.exits(0).prints("line\n"), sandbox.stat("methods_compiled"))
}

#[test]
fn where_executable_memory_is_denied_ilrun_warns_and_interprets() {
    let (ended, compiled) = restricted(|| {
        use libc::*;
        let step = |code: u32, k: u32, jf: u8| sock_filter { code: code as u16, jt: 0, jf, k };
        let mut steps = [
            step(BPF_LD | BPF_W | BPF_ABS, 0, 0),
            step(BPF_JMP | BPF_JEQ, SYS_memfd_create as u32, 1),
            step(BPF_RET, SECCOMP_RET_ERRNO | EACCES as u32, 0),
            step(BPF_RET, SECCOMP_RET_ALLOW, 0),
        ];
        let filter = sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
        // SAFETY: the filter outlives the call.
        unsafe { prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) | prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) }
    });
    assert_eq!((compiled, ended.stderr.lines().count()), (0, 1), "{}", ended.stderr);
    assert_has(&ended.stderr, "warning: only interpreting, since executable memory is not available");
}

#[test]
fn a_limit_on_the_size_of_files_or_of_memory_does_not_end_a_run() {
    assert!(restricted(|| limit(libc::RLIMIT_FSIZE as _, 1 << 20)).1 > 0);
    assert!(restricted(|| limit(libc::RLIMIT_AS as _, 4 << 30)).1 > 0);
}

fn limit(resource: u32, bytes: libc::rlim_t) -> libc::c_int {
    // SAFETY: the limit outlives the call.
    unsafe { libc::setrlimit(resource as _, &libc::rlimit { rlim_cur: bytes, rlim_max: bytes }) }
}

#[test]
fn bash_completes_commands_and_options() {
    let sandbox = Sandbox::new();
    fs::write(sandbox.path("script"), run(&sandbox, &["completions", "bash"]).exits(0).stdout).unwrap();
    for (words, expected) in
        [("ilrun veri", "verify\n"), ("ilrun verify --tar", "--target\n"), ("ilrun --osr", "--osr-threshold\n")]
    {
        let script = format!(
            r#"source ./script; COMP_WORDS=({words}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
            _ilrun ilrun "${{COMP_WORDS[-1]}}" "${{COMP_WORDS[-2]}}"; echo "${{COMPREPLY[@]}}""#
        );
        Run::of(Command::new("bash").current_dir(sandbox.path("")).args(["-c", &script])).exits(0).prints(expected);
    }
}
