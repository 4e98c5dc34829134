//! Does for an embedded runtime what the end of its process does for a program: ends its blocking calls, and takes back
//! what it had of the system. No managed code runs once a runtime has stopped, so no finalizer can do that.
//!
//! Each import that takes something, may block or may raise `SIGPIPE` is wrapped in a *watcher*. A runtime that ends
//! with its process has none of them.
//!
//! | module | sees to |
//! |---|---|
//! | `waits`, `monitors` | threads that are blocked in the class library's native half |
//! | `descriptors` | files, pipes and sockets |
//! | `resources` | directories, mapped views, and the state of zlib, Brotli, ICU and OpenSSL |
//! | `blocks`, `escapes` | memory from `NativeMemory` and `AllocHGlobal`, unless other code may have its address |
//! | `broken_pipes` | `SIGPIPE` |

mod blocks;
mod broken_pipes;
mod call;
mod descriptors;
mod escapes;
mod monitors;
mod resources;
mod safe_handles;
mod waits;

pub use broken_pipes::without_sigpipe;
pub(crate) use escapes::{after_callback, watch_foreign};

use crate::Library;
use call::{Call, Watcher};
use ilrun_vm::{Implementation, Method, Native, Runtime, Thread};
use waits::Transfer;

#[derive(Default)]
pub(crate) struct State {
    blocks: blocks::Blocks,
    descriptors: descriptors::Descriptors,
    monitors: monitors::Monitors,
    resources: resources::Resources,
    waits: waits::Waits,
}

impl State {
    pub fn before_collection(&self) {
        self.descriptors.before_collection();
    }

    pub fn after_stop(&self) {
        self.waits.end_all();
    }
}

fn state(runtime: &Runtime) -> &State {
    &Library::of_runtime(runtime).reclaim
}

fn is_embedded(runtime: &Runtime) -> bool {
    !Library::of_runtime(runtime).options.ends_with_process
}

/// Wraps the body of a `DllImport` in its watcher, if it has one.
pub(crate) fn watch_import(method: Method, library: &str, import: Implementation) -> Implementation {
    let Some(signature) = is_embedded(method.runtime()).then(|| method.signature().ok()).flatten() else {
        return import;
    };
    let Implementation::Native(real) = import else { return import };
    let name = crate::binding::native_name(&method);
    Implementation::Native(if library.starts_with("libSystem.") && method.owner.assembly.is_in_framework_folder() {
        match watcher(name) {
            Some((arity, watcher)) if signature.arguments_size as usize == 8 * arity => {
                call::wrap(real, arity, watcher)
            }
            _ => real,
        }
    } else {
        let real =
            if escapes::only_borrows(library, name) { real } else { watch_foreign(method.runtime(), signature, real) };
        if broken_pipes::may_raise(name) { guard_from_sigpipe(real) } else { real }
    })
}

fn guard_from_sigpipe(real: Native) -> Native {
    // SAFETY: this stands in for the same method.
    Native::new(move |thread, arguments| without_sigpipe(|| unsafe { real.call(thread, arguments) }))
}

/// The watcher of one of the class library's imports, and the number of parameters that it counts on.
fn watcher(name: &str) -> Option<(usize, Watcher)> {
    use resources::Place::{Argument, Out, Returned};
    use resources::{COLLATOR, DEFLATER, DIRECTORY, EVENT_BUFFER, EVENT_PORT, INFLATER, VIEW};
    let name = name.split_once("Native_")?.1;
    Some(match name {
        "Malloc" => (1, |call| blocks::allocate(call, call.word(0))),
        "Calloc" => (2, |call| blocks::allocate(call, call.word(0).saturating_mul(call.word(1)))),
        "AlignedAlloc" => (2, |call| blocks::allocate(call, call.word(1))),
        "Realloc" => (2, |call| blocks::reallocate(call, call.word(1))),
        "AlignedRealloc" => (3, |call| blocks::reallocate(call, call.word(2))),
        "Free" | "AlignedFree" => (1, blocks::free),

        "Open" => (3, |call| waits::open(call, descriptors::open)),
        "ShmOpen" => (3, descriptors::open),
        "MemfdCreate" | "MksTemps" => (2, descriptors::open),
        "INotifyInit" => (0, descriptors::open),
        "Socket" => (4, descriptors::open_socket),
        "Accept" => (4, |call| waits::transfer(call, Transfer::IN, descriptors::open_socket)),
        "Pipe" => (2, descriptors::open_pipe),
        "ForkAndExecProcess" => (16, |call| broken_pipes::with_sigpipe(|| descriptors::start_child(call))),
        "Close" => (1, descriptors::close),

        "Read" => (3, |call| waits::transfer(call, Transfer::IN.length(2), run)),
        "Receive" => (5, |call| waits::transfer(call, Transfer::IN.flags(3), run)),
        "ReceiveMessage" => (4, |call| waits::transfer(call, Transfer::IN.flags(2), run)),
        "Write" => (3, |call| waits::transfer(call, Transfer::OUT.length(2), run_without_sigpipe)),
        "Send" => (5, |call| waits::transfer(call, Transfer::OUT.length(2).flags(3), run_without_sigpipe)),
        "SendMessage" => (4, |call| waits::transfer(call, Transfer::OUT.flags(2), run_without_sigpipe)),
        "SendFile" => (5, |call| waits::transfer(call, Transfer::OUT, run_without_sigpipe)),
        "Connect" => (3, |call| waits::connect(call, run)),
        "Connectx" => (7, |call| waits::connect(call, run_without_sigpipe)),
        "CopyFile" => (3, run_without_sigpipe),
        "Log" | "LogError" => (2, run_without_sigpipe),
        "ReadStdin" => (2, waits::read_standard_input),
        "Poll" => (4, waits::poll),

        "LowLevelMonitor_Create" => (0, monitors::create),
        "LowLevelMonitor_Destroy" => (1, monitors::destroy),
        "LowLevelMonitor_Acquire" => (1, monitors::acquire),
        "LowLevelMonitor_Release" => (1, monitors::release),
        "LowLevelMonitor_Wait" => (1, monitors::wait),
        "LowLevelMonitor_Signal_Release" => (1, monitors::signal_and_release),
        "LowLevelMonitor_TimedWait" => (2, |_| Err(ilrun_vm::Error::unimplemented("LowLevelMonitor_TimedWait"))),

        "OpenDir" => (1, |call| DIRECTORY.take(call, Returned)),
        "CloseDir" => (1, |call| DIRECTORY.give_back(call)),
        "MMap" => (6, |call| VIEW.take(call, Returned)),
        "MUnmap" => (2, |call| VIEW.give_back(call)),
        "CreateSocketEventPort" => (1, |call| EVENT_PORT.take(call, Out(0)).and_then(|()| waits::ring_in_port(call))),
        "CloseSocketEventPort" => (1, |call| EVENT_PORT.give_back(call)),
        "CreateSocketEventBuffer" => (2, |call| EVENT_BUFFER.take(call, Out(1))),
        "FreeSocketEventBuffer" => (1, |call| EVENT_BUFFER.give_back(call)),
        "GetSortHandle" => (2, |call| COLLATOR.take(call, Out(1))),
        "CloseSortHandle" => (1, |call| COLLATOR.give_back(call)),
        "DeflateInit2_" => (6, |call| DEFLATER.take(call, Argument(0))),
        "DeflateEnd" => (1, |call| DEFLATER.give_back(call)),
        "InflateInit2_" => (2, |call| INFLATER.take(call, Argument(0))),
        "InflateEnd" => (1, |call| INFLATER.give_back(call)),
        "PushX509StackField" | "SslAddExtraChainCert" | "SslCtxAddExtraChainCert" => (2, resources::pass_ownership),
        _ => return None,
    })
}

fn run(call: &Call) -> ilrun_vm::Result<()> {
    call.run()
}

fn run_without_sigpipe(call: &Call) -> ilrun_vm::Result<()> {
    without_sigpipe(|| call.run())
}

/// Whether the program has memory from the C heap that would be freed with the runtime.
#[inline]
pub fn has_blocks(runtime: &Runtime) -> bool {
    !state(runtime).blocks.is_empty()
}

/// Tells that the host has been given this word. If it is an address in such memory, that is the host's from now on.
pub fn hand_over(runtime: &Runtime, word: usize) {
    state(runtime).blocks.share(word, true);
}

/// Tells that the runtime itself is about to free this memory, which the program may have allocated.
pub(crate) fn forget_block(runtime: &Runtime, start: usize) {
    state(runtime).blocks.remove(start);
}

/// Cuts a stopped runtime off from its files and sockets, when a thread in native code keeps the rest of it alive.
pub fn disconnect(thread: &Thread) {
    let runtime = thread.runtime();
    state(runtime).waits.end_all();
    state(runtime).descriptors.revoke_all(runtime);
}

/// Takes everything back. Nothing runs on the runtime any more, and its heap is still there.
pub fn take_back(runtime: &Runtime) {
    if is_embedded(runtime) {
        let (state, handles) = (state(runtime), safe_handles::all(runtime));
        state.descriptors.close_all(&handles);
        state.resources.release_all(runtime, &handles);
        state.blocks.free_all();
    }
}
