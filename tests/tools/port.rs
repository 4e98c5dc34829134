//! The diagnostics port, from a client that behaves badly. `tests/defaults/diagnostic_tools_attach.sh` has the real ones.

use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use ilrun::{Engine, ErrorKind, Instance, Options};
use ilrun_sdk::Dialect;

use crate::{Run, Sandbox, beside, compile};

const OK: [u8; 2] = [0xFF, 0];

fn port_in(folder: &Path, process: u32) -> Option<PathBuf> {
    let files = std::fs::read_dir(folder).unwrap().flatten().map(|file| file.path());
    files.into_iter().find(|path| path.to_string_lossy().contains(&format!("/dotnet-diagnostic-{process}-")))
}

/// `chatter.cs`, which answers each line after a burst of events and a collection.
struct Program {
    child: Child,
    port: PathBuf,
    _sandbox: Sandbox,
}

impl Program {
    fn start() -> Program {
        let (sandbox, start) = (Sandbox::new(), Instant::now());
        let mut command = sandbox.ilrun();
        command.arg(compile(&beside("chatter.cs"), Dialect::Plain)).env("TMPDIR", sandbox.path(""));
        let child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut program = Program { child, port: PathBuf::new(), _sandbox: sandbox };
        while UnixStream::connect(&program.port).is_err() {
            assert!(start.elapsed() < Duration::from_secs(120), "there is no port");
            program.ask();
            program.port = port_in(&program._sandbox.path(""), program.child.id()).unwrap_or_default();
        }
        program
    }

    /// Tells whether its event source is on.
    fn ask(&mut self) -> bool {
        let mut line = String::new();
        self.child.stdin.as_ref().unwrap().write_all(b"\n").unwrap();
        BufReader::new(self.child.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        line.trim().to_lowercase().parse().unwrap()
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

fn wide(text: &str) -> Vec<u8> {
    text.encode_utf16().chain([0]).flat_map(u16::to_le_bytes).collect()
}

fn contains(bytes: &[u8], text: &str) -> bool {
    let wanted = wide(text);
    bytes.windows(wanted.len()).any(|part| part == wanted)
}

/// Gives the answer's kind and payload, and the connection.
fn send(port: &Path, magic: &[u8; 14], command: [u8; 2], payload: &[u8]) -> ([u8; 2], Vec<u8>, UnixStream) {
    let (mut socket, mut header) = (UnixStream::connect(port).unwrap(), [0; 20]);
    socket
        .write_all(&[magic, &(20 + payload.len() as u16).to_le_bytes()[..], &command, &[0, 0], payload].concat())
        .unwrap();
    socket.read_exact(&mut header).unwrap();
    let mut answer = vec![0; usize::from(u16::from_le_bytes([header[14], header[15]])) - 20];
    socket.read_exact(&mut answer).unwrap();
    ([header[16], header[17]], answer, socket)
}

fn ask(port: &Path, command: [u8; 2], payload: &[u8]) -> ([u8; 2], Vec<u8>, UnixStream) {
    send(port, b"DOTNET_IPC_V1\0", command, payload)
}

/// Starts a session with everything of these providers, each with any arguments after a colon, and a small buffer.
/// Gives its number and its stream.
fn trace(port: &Path, providers: &[&str]) -> (Vec<u8>, UnixStream) {
    let counted = |text: &str| [&(text.len() as u32 + 1).to_le_bytes()[..], &wide(text)].concat();
    let mut payload = [&[1, 0, 0, 0, 1, 0, 0, 0, 1][..], &(providers.len() as u32).to_le_bytes()].concat();
    for (name, arguments) in providers.iter().map(|it| it.split_once(':').unwrap_or((it, ""))) {
        payload.extend([&[0xFF; 8][..], &[5, 0, 0, 0], &counted(name), &counted(arguments)].concat());
    }
    let (kind, id, stream) = ask(port, [2, 3], &payload);
    assert_eq!(kind, OK);
    (id, stream)
}

const EVERYTHING: [&str; 3] = ["Chatter", "Microsoft-DotNETCore-SampleProfiler", "Microsoft-Windows-DotNETRuntime"];

#[test]
fn bad_commands_get_the_protocols_errors() {
    let mut program = Program::start();
    let code =
        |(kind, answer, _): ([u8; 2], Vec<u8>, _)| (kind != OK).then(|| u32::from_le_bytes(answer.try_into().unwrap()));
    assert_eq!(code(send(&program.port, b"DOTNET_IPC_V9\0", [4, 0], &[])), Some(0x8013_1386));
    assert_eq!(code(ask(&program.port, [1, 1], &[])), Some(0x8013_1385));
    assert_eq!(code(ask(&program.port, [2, 3], &[0xFF; 40])), Some(0x8013_1384));
    assert_eq!(code(ask(&program.port, [2, 1], &[])), Some(0x8013_1384));
    let _silent = UnixStream::connect(&program.port).unwrap();
    let (kind, about, _) = ask(&program.port, [4, 4], &[]);
    assert!(kind == OK && about.starts_with(&program.child.id().to_le_bytes()) && contains(&about, "chatter"));
    assert!(!program.ask());
}

#[test]
fn a_tool_that_stalls_or_goes_harms_neither_the_program_nor_another_tool() {
    let mut program = Program::start();
    let (_, stalled) = trace(&program.port, &EVERYTHING);
    assert!((0..5).all(|_| program.ask()));

    let (id, mut stream) = trace(&program.port, &EVERYTHING[..1]);
    program.ask();
    assert_eq!(ask(&program.port, [2, 1], &id).1, id);
    let mut bytes = Vec::new();
    stream.read_to_end(&mut bytes).unwrap();
    assert!(
        bytes.starts_with(b"Nettrace")
            && bytes.ends_with(&[6, 1])
            && contains(&bytes, "Said")
            && contains(&bytes, "Burst")
    );

    drop(stalled);
    let start = Instant::now();
    while program.ask() {
        assert!(start.elapsed() < Duration::from_secs(120), "the source stays on");
    }
    let _stalled_to_the_end = trace(&program.port, &EVERYTHING);
    program.ask();
    assert!(program.child.wait().unwrap().success() && !program.port.exists());
}

#[test]
fn metrics_can_be_switched_off_during_their_first_reading() {
    let mut program = Program::start();
    let metrics = "System.Diagnostics.Metrics:SessionId=test;Metrics=\"Chatter,System.Runtime\";RefreshInterval=0.1";
    let (id, mut stream) = trace(&program.port, &[metrics]);
    program.child.stdin.as_ref().unwrap().write_all(b"await the gauge").unwrap();
    program.ask();
    ask(&program.port, [2, 1], &id);
    stream.read_to_end(&mut Vec::new()).unwrap();
    // A deadlock would keep the sources from hearing of the next session.
    let _next = trace(&program.port, &["Chatter"]);
    assert!(program.ask());
}

#[test]
fn a_signal_ends_the_program_and_takes_the_port_along() {
    for signal in [libc::SIGTERM, libc::SIGINT] {
        let mut program = Program::start();
        let _input = program.child.stdin.take();
        // A job in the background inherits a deafness to interrupts.
        let status = std::fs::read_to_string(format!("/proc/{}/status", program.child.id())).unwrap();
        let ignored =
            u64::from_str_radix(status.split("SigIgn:\t").nth(1).unwrap().lines().next().unwrap(), 16).unwrap();
        let signal = if ignored >> (signal - 1) & 1 == 0 { signal } else { libc::SIGTERM };
        // SAFETY: the process is this test's child.
        unsafe { libc::kill(program.child.id() as i32, signal) };
        assert!(program.child.wait().unwrap().signal() == Some(signal) && !program.port.exists());
    }
}

#[test]
fn a_listener_hears_of_compilations() {
    let (sandbox, program) = (Sandbox::new(), compile(&beside("chatter.cs"), Dialect::Plain));
    Run::of(sandbox.ilrun().arg(program).arg("listen")).exits(0).prints("MethodLoadVerbose_V2 Chatter\n");
}

#[test]
fn a_host_has_a_port_only_if_it_asks() -> ilrun::Result<()> {
    let (_, engine) = (crate::support::sdk(), Engine::new()?);
    let port = || port_in(&std::env::temp_dir(), std::process::id());
    let _plain = Instance::new(&engine, Options::new())?;
    assert_eq!(port(), None);
    let watched = Instance::new(&engine, Options::new().diagnostics_port(true))?;
    assert_eq!(Instance::new(&engine, Options::new().diagnostics_port(true)).unwrap_err().kind(), ErrorKind::System);
    let (_, mut stream) = trace(&port().unwrap(), &EVERYTHING);
    drop(watched);
    assert!(stream.read_to_end(&mut Vec::new()).is_ok() && port().is_none());
    Ok(())
}
