//! The diagnostics port: the socket at which .NET's tools find a process, and the commands that they send.
//!
//! Each connection carries one command, and has a thread of its own. After the answer to `CollectTracing` it becomes that
//! session's stream. A command that is not known is answered as such, on which the tools fall back to an older one.

use super::record::Bytes;
use super::sessions::Subscription;
use super::socket::PrivateSocket;
use super::streaming::{self, Request};
use crate::Library;
use ilrun_metadata::Blob;
use ilrun_vm::Runtime;
use parking_lot::{Condvar, Mutex};
use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock, Weak};
use std::time::Duration;

const MAGIC: &[u8; 14] = b"DOTNET_IPC_V1\0";
const HEADER_SIZE: usize = 20;
const MOST_CONNECTIONS: usize = 64;
const LISTENER_STACK_SIZE: usize = 128 << 10;
/// For a command to arrive, and at the program's end for the sessions to end.
const PATIENCE_WITH_COMMAND: Duration = Duration::from_secs(10);
const PATIENCE_AT_END: Duration = Duration::from_secs(2);

/// Each is its set and its number.
mod command {
    pub const STOP_TRACING: [u8; 2] = [2, 1];
    pub const TRACING: u8 = 2;
    pub const PROCESS_INFO: [u8; 2] = [4, 0];
    pub const RESUME: [u8; 2] = [4, 1];
    pub const ENVIRONMENT: [u8; 2] = [4, 2];
    pub const PROCESS_INFO_2: [u8; 2] = [4, 4];
    pub const PROCESS_INFO_3: [u8; 2] = [4, 8];
    pub const OK: [u8; 2] = [0xFF, 0];
    pub const ERROR: [u8; 2] = [0xFF, 0xFF];
}

const BAD_ENCODING: u32 = 0x8013_1384;
const UNKNOWN_COMMAND: u32 = 0x8013_1385;
const UNKNOWN_MAGIC: u32 = 0x8013_1386;
const NOT_SUPPORTED: u32 = 0x8013_1515;

/// The port of one runtime, which at first is not open.
#[derive(Default)]
pub struct Port {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    socket: Option<Arc<PrivateSocket>>,
    is_closed: bool,
    connections: usize,
    streams: usize,
}

/// What the environment says of having a port, if it says anything.
pub fn is_enabled() -> Option<bool> {
    let switch = |name| ["DOTNET_", "COMPlus_"].iter().find_map(|prefix| std::env::var(format!("{prefix}{name}")).ok());
    let is_on = |value: String| u32::from_str_radix(value.trim(), 16) != Ok(0);
    ["EnableDiagnostics", "EnableDiagnostics_IPC"].into_iter().filter_map(switch).map(is_on).reduce(|a, b| a && b)
}

/// The process's start time tells it from an earlier one that had its number.
fn path() -> io::Result<PathBuf> {
    const START_TIME_AFTER_NAME: usize = 19;
    let mut status = [0; 1024];
    let length = std::fs::File::open("/proc/self/stat")?.read(&mut status)?;
    let status = String::from_utf8_lossy(&status[..length]);
    let key = status.rsplit(')').next().and_then(|fields| fields.split_whitespace().nth(START_TIME_AFTER_NAME));
    let folder = std::env::var_os("TMPDIR").filter(|folder| !folder.is_empty()).map_or("/tmp".into(), PathBuf::from);
    Ok(folder.join(format!("dotnet-diagnostic-{}-{}-socket", std::process::id(), key.unwrap_or("0"))))
}

impl Port {
    /// Fails if the process has one open already.
    pub fn open(self: &Arc<Port>, runtime: &Runtime) -> io::Result<()> {
        self.bind()?;
        self.spawn_listener(runtime, |_| ())
    }

    /// For a runtime that ends with its process. The program does not wait for the port, and does without one that fails.
    pub fn open_for_process(self: &Arc<Port>, runtime: &Runtime) {
        super::socket::catch_fatal_signals();
        let bind = |port: &Port| _ = port.bind().map(|socket| socket.inspect(|it| it.remove_on_fatal_signal()));
        _ = self.spawn_listener(runtime, bind);
    }

    fn bind(&self) -> io::Result<Option<Arc<PrivateSocket>>> {
        let (path, mut state) = (path()?, self.state.lock());
        if !state.is_closed {
            state.socket = Some(Arc::new(PrivateSocket::open(&path)?));
        }
        Ok(state.socket.clone())
    }

    fn spawn_listener(self: &Arc<Port>, runtime: &Runtime, prepare: fn(&Port)) -> io::Result<()> {
        let (port, runtime) = (self.clone(), runtime.weak());
        let listen = move || {
            prepare(&port);
            let socket = port.state.lock().socket.clone();
            std::iter::from_fn(|| socket.as_ref()?.accept()).for_each(|client| port.welcome(&runtime, client));
        };
        std::thread::Builder::new()
            .name("ilrun port".to_owned())
            .stack_size(LISTENER_STACK_SIZE)
            .spawn(listen)
            .map(drop)
    }

    fn welcome(self: &Arc<Port>, runtime: &Weak<Runtime>, client: UnixStream) {
        let (port, runtime, mut state) = (self.clone(), runtime.clone(), self.state.lock());
        let serve = move || {
            _ = port.serve(&runtime, &client);
            port.state.lock().connections -= 1;
        };
        let thread = std::thread::Builder::new().name("ilrun tool".to_owned()).stack_size(streaming::STACK_SIZE);
        state.connections += usize::from(state.connections < MOST_CONNECTIONS && thread.spawn(serve).is_ok());
    }

    /// Removes the socket. The runtime has stopped, so its sessions are ending, and they get a moment to.
    pub fn close(&self) {
        let mut state = self.state.lock();
        state.is_closed = true;
        state.socket.take().inspect(|socket| socket.close());
        self.changed.wait_while_for(&mut state, |state| state.streams > 0, PATIENCE_AT_END);
    }

    fn serve(&self, runtime: &Weak<Runtime>, mut client: &UnixStream) -> io::Result<()> {
        client.set_read_timeout(Some(PATIENCE_WITH_COMMAND))?;
        client.set_write_timeout(Some(PATIENCE_WITH_COMMAND))?;
        let (answer, mut header) = (move |payload| send(client, command::OK, payload), [0; HEADER_SIZE]);
        let refuse = move |code| send(client, command::ERROR, Bytes::new().u32(code));
        client.read_exact(&mut header)?;
        let [magic @ .., low, high, set, number, _, _] = header;
        let Some(size) =
            usize::from(u16::from_le_bytes([low, high])).checked_sub(HEADER_SIZE).filter(|_| magic == *MAGIC)
        else {
            return refuse(if magic == *MAGIC { BAD_ENCODING } else { UNKNOWN_MAGIC });
        };
        let mut payload = vec![0; size];
        client.read_exact(&mut payload)?;
        let (mut payload, Some(runtime)) = (Blob::new(&payload), runtime.upgrade()) else { return Ok(()) };
        match [set, number] {
            [command::TRACING, 2..=5] => match read_request(&mut payload, number - 1) {
                Ok(Some(request)) => {
                    self.state.lock().streams += 1;
                    let outcome = streaming::serve(&runtime, client, request, |id| answer(Bytes::new().u64(id)));
                    self.state.lock().streams -= 1;
                    self.changed.notify_all();
                    outcome
                }
                Ok(None) => refuse(NOT_SUPPORTED),
                Err(_) => refuse(BAD_ENCODING),
            },
            command::STOP_TRACING => {
                let Ok(id) = payload.u64() else { return refuse(BAD_ENCODING) };
                let session = Library::of_runtime(&runtime).diagnostics.sessions.find(id);
                session.filter(|session| !session.is_listeners).inspect(|session| session.signal());
                answer(Bytes::new().u64(id))
            }
            command::PROCESS_INFO => answer(process_info(Bytes::new(), &[])),
            command::PROCESS_INFO_2 => answer(process_info(Bytes::new(), &program_texts(&runtime)[..2])),
            command::PROCESS_INFO_3 => answer(process_info(Bytes::new().u32(1), &program_texts(&runtime))),
            // The runtime never waits for a tool.
            command::RESUME => answer(Bytes::new().u32(0)),
            command::ENVIRONMENT => {
                let all: Vec<_> = std::env::vars_os()
                    .map(|(name, value)| format!("{}={}", name.display(), value.display()))
                    .collect();
                let Bytes(block) =
                    all.iter().fold(Bytes::new().u32(all.len() as u32), |bytes, it| bytes.counted_text(it));
                answer(Bytes::new().u32(block.len() as u32).u16(0)).and_then(|()| client.write_all(&block))
            }
            _ => refuse(UNKNOWN_COMMAND),
        }
    }
}

fn send(mut client: &UnixStream, command: [u8; 2], Bytes(payload): Bytes) -> io::Result<()> {
    let size = u16::try_from(HEADER_SIZE + payload.len()).map_err(io::Error::other)?;
    client.write_all(&Bytes::new().raw(MAGIC).u16(size).raw(&command).u16(0).raw(&payload).0)
}

/// Reads a version of `CollectTracing`. Gives none if it asks for another format than nettrace.
fn read_request(payload: &mut Blob, version: u8) -> ilrun_metadata::Result<Option<Request>> {
    const NETTRACE: u32 = 1;
    let (megabytes, format) = (payload.u32()?, payload.u32()?);
    let has_rundown = match version {
        1 => true,
        2 | 3 => payload.byte()? != 0,
        _ => payload.u64()? != 0,
    };
    let has_stacks = version < 3 || payload.byte()? != 0;
    let text = |payload: &mut Blob| {
        let length = payload.u32()? as usize;
        let units = payload.take(2 * length)?.as_chunks().0.iter().copied().map(u16::from_le_bytes);
        ilrun_metadata::Result::Ok(String::from_utf16_lossy(&units.take_while(|&unit| unit != 0).collect::<Vec<_>>()))
    };
    let mut subscriptions = Vec::new();
    for _ in 0..payload.u32()? {
        let (keywords, level) = (payload.u64()?, payload.u32()?);
        subscriptions.push(Subscription { keywords, level, provider: text(payload)?, arguments: text(payload)? });
    }
    Ok((format == NETTRACE).then_some(Request { subscriptions, megabytes, has_rundown, has_stacks }))
}

const ARCHITECTURE: &str = if cfg!(target_arch = "aarch64") { "arm64" } else { "x64" };

/// Its command line, system and architecture.
pub fn process_texts() -> [String; 3] {
    let words: Vec<_> = std::env::args_os().map(|word| word.to_string_lossy().into_owned()).collect();
    [super::runtime_events::shortened(words.join(" ")), "Linux".to_owned(), ARCHITECTURE.to_owned()]
}

/// Its entry assembly, the version of .NET, and the runtime identifier.
fn program_texts(runtime: &Runtime) -> [String; 3] {
    let entry = Library::of_runtime(runtime).reflection.entry_assembly.get().map(|assembly| assembly.name().to_owned());
    [
        entry.unwrap_or_default(),
        crate::framework_version(runtime).unwrap_or("10.0.0").to_owned(),
        format!("linux-{ARCHITECTURE}"),
    ]
}

fn process_info(head: Bytes, more: &[String]) -> Bytes {
    static COOKIE: LazyLock<[u8; 16]> = LazyLock::new(super::new_activity);
    let head = head.u64(std::process::id().into()).raw(&*COOKIE);
    process_texts().iter().chain(more).fold(head, |bytes, text| bytes.counted_text(text))
}
