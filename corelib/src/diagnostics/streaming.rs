//! Streams one session to its tool.
//!
//! The connection's thread does all of it: it samples the stacks, dumps the heap, and writes what is in the queue. It counts
//! as blocked while it writes, so a tool that stalls stalls only its own session. Event sources are switched on and off by
//! a second thread, since that runs managed code, which may never return in a program that hangs.

use super::heap_dump::Dump;
use super::nettrace::Encoder;
use super::record::{Bytes, Kind, Record, now};
use super::runtime_events::{self, GC_END, GC_START, collection_payloads, keywords};
use super::sessions::{Session, Subscription};
use super::{event_sources, providers};
use crate::Library;
use ilrun_gc::Generation;
use ilrun_vm::{Runtime, Thread};
use std::io::{self, Write};
use std::os::unix::net::UnixStream;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

const SAMPLER: &str = "Microsoft-DotNETCore-SampleProfiler";
const SAMPLE_INTERVAL: Duration = Duration::from_millis(1);
/// The tools show a thread only once they have two samples of it.
const FEWEST_SAMPLES: u32 = 3;
const FLUSH_INTERVAL: Duration = Duration::from_millis(20);
/// Also how soon a tool that has gone is noticed, if there is nothing to send.
const SEQUENCE_POINT_INTERVAL: Duration = Duration::from_secs(1);
/// How long a tool waits for the event sources before its session begins without them.
const PATIENCE_WITH_SOURCES: Duration = Duration::from_secs(30);
pub const STACK_SIZE: usize = 8 << 20;

pub struct Request {
    pub subscriptions: Vec<Subscription>,
    pub megabytes: u32,
    pub has_rundown: bool,
    pub has_stacks: bool,
}

struct Stream<'a> {
    thread: &'a Thread,
    session: &'a Session,
    socket: &'a UnixStream,
    encoder: Encoder,
}

/// Calls `accept` with the session's number once it has started, and returns when it has ended.
pub fn serve(
    runtime: &Arc<Runtime>,
    socket: &UnixStream,
    request: Request,
    accept: impl FnOnce(u64) -> io::Result<()>,
) -> io::Result<()> {
    let sessions = &Library::of_runtime(runtime).diagnostics.sessions;
    if request.subscriptions.iter().any(|it| it.provider.eq_ignore_ascii_case(runtime_events::PROVIDER)) {
        runtime_events::start_relaying(runtime);
    }
    let session = sessions.start(request.subscriptions, request.megabytes, Some(request.has_stacks));
    let outcome = switch_sources(runtime, &session).and_then(|_until_dropped| {
        accept(session.id)?;
        socket.set_write_timeout(Some(FLUSH_INTERVAL * 10))?;
        let (thread, encoder) = (&*runtime.attach()?, Encoder::new(session.started, SAMPLE_INTERVAL));
        let mut stream = Stream { thread, session: &session, socket, encoder };
        let outcome = stream.run();
        sessions.end(session.id);
        outcome.and_then(|()| stream.finish(request.has_rundown))
    });
    sessions.end(session.id);
    outcome
}

/// They stay on until the result is dropped.
fn switch_sources(runtime: &Arc<Runtime>, session: &Arc<Session>) -> io::Result<mpsc::Sender<()>> {
    let ((is_on, ended), (report, started)) = (mpsc::channel(), mpsc::channel::<()>());
    let is_managed = |it: &Subscription| match &*it.provider {
        name if name.eq_ignore_ascii_case(runtime_events::PROVIDER) => it.keywords & keywords::MANAGED != 0,
        name => !name.eq_ignore_ascii_case(SAMPLER),
    };
    if !session.subscriptions.iter().any(is_managed) {
        return Ok(is_on);
    }
    let (runtime, session) = (runtime.clone(), session.clone());
    let switch = move || {
        let Ok(thread) = runtime.attach() else { return };
        let state = &Library::of(&thread).diagnostics;
        let in_turn = |change: &dyn Fn() -> ilrun_vm::Result<()>| {
            let _turn = thread.blocking(|| state.switching.lock());
            _ = thread.catching(change);
        };
        in_turn(&|| {
            event_sources::make_late_ones(&thread)?;
            // Those that start after this find the session by themselves.
            providers::announce(&thread, &session, true)?;
            event_sources::start(&thread)
        });
        drop(report);
        thread.blocking(move || _ = ended.recv());
        state.sessions.end(session.id);
        in_turn(&|| providers::announce(&thread, &session, false));
    };
    std::thread::Builder::new().name("ilrun sources".to_owned()).stack_size(STACK_SIZE).spawn(switch)?;
    _ = started.recv_timeout(PATIENCE_WITH_SOURCES);
    Ok(is_on)
}

impl Stream<'_> {
    fn run(&mut self) -> io::Result<()> {
        let (thread, session) = (self.thread, self.session);
        let fields = ["CommandLine", "OSInformation", "ArchInformation"];
        let about = Kind::with_texts("Microsoft-DotNETCore-EventPipe", (1, "ProcessInfo"), 1, (0, 0), &fields);
        let texts = super::port::process_texts().iter().fold(Bytes::new(), |bytes, text| bytes.text(text));
        self.encoder.add(vec![Record { time: session.started, ..Record::new(&about, texts) }]);
        if session.subscription(runtime_events::PROVIDER).is_some_and(|it| it.keywords & keywords::HEAP_COLLECT != 0) {
            self.collect()?;
        }
        let sample = session.subscription(SAMPLER).map(|_| Kind::known(SAMPLER, 0, 0, 0, 4));
        let (mut samples, mut flushed, mut marked) = (0, Instant::now(), Instant::now());
        while thread.runtime().stopped().is_none() && (!session.is_signalled.load(SeqCst) || samples < FEWEST_SAMPLES) {
            // The program gets at least half of the time, however many threads it has.
            let pause = sample.as_ref().map_or(FLUSH_INTERVAL, |kind| self.sample(kind).max(SAMPLE_INTERVAL));
            samples = (samples + 1).min(FEWEST_SAMPLES);
            thread.blocking(|| std::thread::sleep(pause));
            if marked.elapsed() >= SEQUENCE_POINT_INTERVAL {
                self.encoder.sequence_point();
                marked = Instant::now();
            }
            if flushed.elapsed() >= FLUSH_INTERVAL {
                self.flush()?;
                flushed = Instant::now();
            }
        }
        Ok(())
    }

    /// Gives the time that the walks took.
    fn sample(&self, kind: &Arc<Kind>) -> Duration {
        const IN_NATIVE_CODE: u32 = 1;
        const IN_MANAGED_CODE: u32 = 2;
        self.thread.inspect_threads(|threads| {
            let (time, start) = (now(), Instant::now());
            for thread in threads.iter().filter(|thread| thread.find_frame(|_| true).is_some()) {
                let stack = self.session.addresses.as_ref().map(|it| it.lock().stack_of(thread)).unwrap_or_default();
                let payload = Bytes::new().u32(if thread.was_running() { IN_MANAGED_CODE } else { IN_NATIVE_CODE });
                self.session.push(Record { time, thread: thread.kernel_id, stack, ..Record::new(kind, payload) });
            }
            start.elapsed()
        })
    }

    /// A collection that the tool has asked for, with a dump if it wants one.
    fn collect(&mut self) -> io::Result<()> {
        self.thread.collect(Generation::Full);
        if !self.session.wants(&runtime_events::BULK_NODE) {
            return Ok(());
        }
        // The tool takes the first full collection that it hears of for the dump's.
        self.session.queue.lock().take_all();
        let number = self.thread.runtime().heap.statistics().collections as u32;
        let [start, end] = collection_payloads(number, Generation::Full, true);
        self.send_now(Record::new(&GC_START, start))?;
        Dump::take(self.thread).records().try_for_each(|record| self.send_now(record))?;
        self.send_now(Record::new(&GC_END, end))
    }

    fn send_now(&mut self, record: Record) -> io::Result<()> {
        self.encoder.add(vec![record]);
        self.send()
    }

    fn flush(&mut self) -> io::Result<()> {
        let mut queue = self.session.queue.lock();
        let (records, dropped) = (queue.take_all(), std::mem::take(&mut queue.dropped));
        drop(queue);
        let encoder = &mut self.encoder;
        self.thread.blocking(|| encoder.add(records));
        encoder.skip(dropped);
        self.send()
    }

    /// Waits for a slow tool for as long as the program runs.
    fn send(&mut self) -> io::Result<()> {
        let (bytes, mut socket, runtime) = (self.encoder.take(), self.socket, self.thread.runtime());
        self.thread.blocking(move || {
            let mut rest = &bytes[..];
            while !rest.is_empty() {
                match socket.write(rest) {
                    Ok(count) => rest = &rest[count..],
                    Err(cause) if cause.kind() == io::ErrorKind::Interrupted => {}
                    Err(cause) if cause.kind() == io::ErrorKind::WouldBlock && runtime.stopped().is_none() => {}
                    Err(cause) => return Err(cause),
                }
            }
            Ok(())
        })
    }

    fn finish(mut self, has_rundown: bool) -> io::Result<()> {
        self.flush()?;
        if let Some(addresses) = self.session.addresses.as_ref().filter(|_| has_rundown) {
            let addresses = std::mem::take(&mut *addresses.lock());
            self.encoder.add(addresses.into_rundown());
        }
        self.encoder.end();
        self.send()
    }
}
