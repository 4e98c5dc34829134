//! The process of a program that an editor has launched.
//!
//! It is in a group of its own, with whatever it starts. The group is led by a shell that waits for the end of a pipe from
//! the adapter, and then kills them all. So none outlasts the adapter, even one that is itself killed.

use std::fs::Permissions;
use std::io::{self, PipeReader, Read};
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use ilrun_debugger::protocol::{Sender, optional, required, text_pairs};
use serde_json::Value;
use tempfile::TempDir;

use super::Outcome;

/// The most that a pipe holds, unless root has made it larger.
const PIPE_SIZE: u64 = 1 << 20;

pub struct Launched {
    child: Child,
    leader: Child,
    outputs: [Output; 2],
    /// Where its debugger will listen, until that has been reached.
    pub socket: Option<PathBuf>,
    folder: Option<TempDir>,
    /// What it has written, until its debugger first answers.
    pub complaints: Option<String>,
}

struct Output {
    category: &'static str,
    pipe: PipeReader,
    /// The first bytes of a letter whose others are still to come.
    unfinished: Vec<u8>,
}

impl Launched {
    pub fn start(arguments: &Value) -> Outcome<Launched> {
        let texts = |name| {
            let read = |list: &Value| {
                list.as_array()?.iter().map(|it| Some(it.as_str()?.to_owned())).collect::<Option<Vec<_>>>()
            };
            optional(arguments, name, read).map(Option::unwrap_or_default)
        };
        let directory = PathBuf::from(optional(arguments, "cwd", Value::as_str)?.unwrap_or("."));
        if !directory.is_dir() {
            return Err(format!("{}: cwd is not a folder", directory.display()).into());
        }
        let program = std::path::absolute(directory.join(required(arguments, "program", Value::as_str)?))?;
        crate::run::check_is_file(&program)?;
        let folder =
            tempfile::Builder::new().prefix("ilrun-dap-").permissions(Permissions::from_mode(0o700)).tempdir()?;
        let socket = (arguments["noDebug"] != true).then(|| folder.path().join("socket"));

        let mut command = Command::new(std::env::current_exe()?);
        command
            .args(texts("runtimeArgs")?)
            .args(socket.iter().flat_map(|socket| ["--debug-socket".as_ref(), socket.as_os_str()]));
        command.arg(program).args(texts("args")?).current_dir(directory);
        command.envs(optional(arguments, "env", text_pairs)?.unwrap_or_default());
        let ((stdout, to_stdout), (stderr, to_stderr)) = (io::pipe()?, io::pipe()?);
        let outputs = [Output::new("stdout", stdout)?, Output::new("stderr", stderr)?];

        let mut shell = Command::new("/bin/sh");
        // The program may signal its group. It is asked to end first, on which it removes its diagnostics port.
        shell
            .args(["-c", "trap '' HUP INT QUIT TERM; read -r _; kill -TERM 0; sleep 0.1; kill -KILL 0"])
            .process_group(0);
        let mut leader = shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
        command.stdin(Stdio::null()).stdout(to_stdout).stderr(to_stderr).process_group(leader.id() as i32);
        let child = command.spawn().inspect_err(|_| _ = leader.wait())?;
        Ok(Launched {
            child,
            leader,
            outputs,
            complaints: socket.is_some().then(String::new),
            socket,
            folder: Some(folder),
        })
    }

    pub fn forget_socket(&mut self) {
        (self.socket, self.folder) = (None, None);
    }

    pub fn forward_output(&mut self, editor: &Sender) {
        for output in &mut self.outputs {
            let text = output.read();
            if !text.is_empty() {
                editor.output(output.category, &text);
            }
            self.complaints.iter_mut().for_each(|complaints| *complaints += &text);
        }
    }

    /// What to answer requests with, once it has ended.
    pub fn last_words(&self) -> String {
        let failure = self.complaints.as_ref().map(|text| format!("the program did not start: {}", text.trim_end()));
        failure.unwrap_or_else(|| "the program has ended".to_owned())
    }

    /// Once it has ended, its status as a shell gives it.
    pub fn status(&mut self) -> Option<i32> {
        let status = self.child.try_wait().ok()??;
        status.code().or(status.signal().map(|signal| 128 + signal))
    }
}

impl Drop for Launched {
    fn drop(&mut self) {
        // Waiting closes the pipe.
        _ = self.leader.wait();
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

impl Output {
    fn new(category: &'static str, pipe: PipeReader) -> io::Result<Output> {
        // SAFETY: the descriptor is open.
        #[allow(unsafe_code)]
        let is_set = unsafe { libc::fcntl(pipe.as_raw_fd(), libc::F_SETFL, libc::O_NONBLOCK) } == 0;
        if is_set { Ok(Output { category, pipe, unfinished: Vec::new() }) } else { Err(io::Error::last_os_error()) }
    }

    /// What is there now.
    fn read(&mut self) -> String {
        let mut bytes = std::mem::take(&mut self.unfinished);
        let is_open =
            !(&self.pipe).take(PIPE_SIZE).read_to_end(&mut bytes).is_ok_and(|count| (count as u64) < PIPE_SIZE);
        let tail = bytes.utf8_chunks().last().map_or(0, |chunk| chunk.invalid().len());
        self.unfinished = bytes.split_off(bytes.len() - if is_open { tail } else { 0 });
        String::from_utf8_lossy(&bytes).into_owned()
    }
}
