//! Writes events in version 4 of the nettrace format.
//!
//! A stream is a header and then blocks. A batch of events becomes up to three: one that describes the kinds which are new,
//! one with the stacks which are new, and the events, each as its differences from the one before. A *sequence point* lets
//! the reader forget the stacks. All events count as captured by one thread, so a gap in their numbers shows what was
//! dropped, and all are in order of time, so the reader holds none back.

use super::record::{Bytes, Kind, Record, TICKS_PER_SECOND, now};
use rustc_hash::FxHashMap;
use std::sync::Arc;
use std::time::SystemTime;

const END_OF_STREAM: u8 = 1;
const BEGIN: u8 = 5;
const END: u8 = 6;
const CAPTURING_THREAD: u64 = 0;
const EVENTS_PER_BLOCK: usize = 256;
/// No reader takes more.
pub const LARGEST_PAYLOAD: usize = 0xFFFF;

/// Which fields an event's header has.
mod has {
    pub const KIND: u8 = 1;
    pub const SEQUENCE: u8 = 2;
    pub const THREAD: u8 = 4;
    pub const STACK: u8 = 8;
    pub const ACTIVITIES: [u8; 2] = [16, 32];
    pub const IS_SORTED: u8 = 64;
    pub const SIZE: u8 = 128;
}

#[derive(Default)]
pub struct Encoder {
    output: Vec<u8>,
    /// How much came before that.
    taken: usize,
    /// By address, which each keeps from being used again.
    kinds: FxHashMap<usize, (u32, Arc<Kind>)>,
    stacks: FxHashMap<Vec<u64>, u32>,
    sequence: u32,
    time: u64,
}

/// The events of one block.
#[derive(Default)]
struct Block {
    bytes: Bytes,
    first_time: Option<u64>,
    time: u64,
    thread: u32,
    activities: [[u8; 16]; 2],
}

impl Block {
    /// The first has the sequence number after `before`.
    fn add(&mut self, record: &Record, kind: u32, stack: u32, before: u32) {
        let is_first = self.first_time.is_none() && kind != 0;
        let changed = [0, 1].map(|at| record.activities[at] != self.activities[at]);
        let optional = [(is_first, has::SEQUENCE), (record.thread != self.thread, has::THREAD)];
        let optional = optional.into_iter().chain(changed.into_iter().zip(has::ACTIVITIES));
        let flags =
            optional.filter(|it| it.0).fold(has::KIND | has::STACK | has::IS_SORTED | has::SIZE, |all, it| all | it.1);
        let mut bytes = std::mem::take(&mut self.bytes).raw(&[flags]).varying(kind.into());
        if is_first {
            bytes = bytes.varying(before.into()).varying(CAPTURING_THREAD).varying(0);
        }
        if flags & has::THREAD != 0 {
            bytes = bytes.varying(record.thread.into());
        }
        bytes = bytes.varying(stack.into()).varying(record.time - self.time);
        bytes = (0..2).filter(|&at| changed[at]).fold(bytes, |bytes, at| bytes.raw(&record.activities[at]));
        self.bytes = bytes.varying(record.payload.len() as u64).raw(&record.payload);
        self.first_time.get_or_insert(record.time);
        (self.time, self.thread, self.activities) = (record.time, record.thread, record.activities);
    }

    fn finish(self) -> Option<Bytes> {
        const HEADER_SIZE: u16 = 20;
        const IS_COMPRESSED: u16 = 1;
        Some(Bytes::new().u16(HEADER_SIZE).u16(IS_COMPRESSED).u64(self.first_time?).u64(self.time).raw(&self.bytes.0))
    }
}

impl Encoder {
    pub fn new(time: u64, sample_interval: std::time::Duration) -> Encoder {
        let mut encoder =
            Encoder { output: b"Nettrace\x14\0\0\0!FastSerialization.1".to_vec(), time, ..Encoder::default() };
        let cores = std::thread::available_parallelism().map_or(1, |cores| cores.get() as u32);
        let clock = calendar().into_iter().fold(Bytes::new(), Bytes::u16).u64(time).u64(TICKS_PER_SECOND);
        let trace = clock
            .u32(size_of::<usize>() as u32)
            .u32(std::process::id())
            .u32(cores)
            .u32(sample_interval.as_nanos() as u32);
        encoder.begin("Trace", 4);
        encoder.output.extend(trace.raw(&[END]).0);
        encoder
    }

    fn begin(&mut self, name: &str, version: u32) {
        const NO_TYPE: u8 = 1;
        let head = Bytes::new().raw(&[BEGIN, BEGIN, NO_TYPE]).u32(version).u32(version).u32(name.len() as u32);
        self.output.extend(head.raw(name.as_bytes()).raw(&[END]).0);
    }

    fn block(&mut self, name: &str, content: Option<Bytes>) {
        let Some(Bytes(content)) = content else { return };
        self.begin(name, 2);
        self.output.extend((content.len() as u32).to_le_bytes());
        self.output.resize((self.taken + self.output.len()).next_multiple_of(4) - self.taken, 0);
        self.output.extend(content);
        self.output.push(END);
    }

    /// One that is older than what has been written gets the time of that.
    pub fn add(&mut self, mut records: Vec<Record>) {
        records.sort_by_key(|record| record.time);
        records.retain(|record| record.payload.len() <= LARGEST_PAYLOAD);
        for batch in records.chunks_mut(EVENTS_PER_BLOCK) {
            let (mut kinds, mut stacks, mut events) = (Block::default(), Bytes::new(), Block::default());
            let known_stacks = self.stacks.len() as u32;
            for record in batch {
                self.time = self.time.max(record.time);
                record.time = self.time;
                let next = self.kinds.len() as u32 + 1;
                let kind = self
                    .kinds
                    .entry(Arc::as_ptr(&record.kind) as usize)
                    .or_insert_with(|| (next, record.kind.clone()))
                    .0;
                if kind == next {
                    let description = Bytes::new().u32(kind).text(&record.kind.provider).raw(&record.kind.description);
                    kinds.add(&Record { time: self.time, ..Record::new(&record.kind, description) }, 0, 0, 0);
                }
                let next = self.stacks.len() as u32 + 1;
                let stack = self.stacks.get(&record.stack).copied().unwrap_or(next);
                if stack == next {
                    stacks = record.stack.iter().copied().fold(stacks.u32(8 * record.stack.len() as u32), Bytes::u64);
                    self.stacks.insert(std::mem::take(&mut record.stack), stack);
                }
                events.add(record, kind, stack, self.sequence);
                self.sequence = self.sequence.wrapping_add(1);
            }
            let count = self.stacks.len() as u32 - known_stacks;
            self.block("MetadataBlock", kinds.finish());
            self.block("StackBlock", (count > 0).then(|| Bytes::new().u32(known_stacks + 1).u32(count).raw(&stacks.0)));
            self.block("EventBlock", events.finish());
        }
    }

    pub fn skip(&mut self, dropped: u32) {
        self.sequence = self.sequence.wrapping_add(dropped);
    }

    pub fn sequence_point(&mut self) {
        self.stacks.clear();
        self.block("SPBlock", Some(Bytes::new().u64(self.time).u32(1).u64(CAPTURING_THREAD).u32(self.sequence)));
    }

    pub fn end(&mut self) {
        self.time = now();
        self.sequence_point();
        self.output.push(END_OF_STREAM);
    }

    /// What has been written since the last time.
    pub fn take(&mut self) -> Vec<u8> {
        self.taken += self.output.len();
        std::mem::take(&mut self.output)
    }
}

/// The year, month, day of the week, day, hour, minute, second and millisecond, in UTC.
fn calendar() -> [u16; 8] {
    let since = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    // SAFETY: zeroes are a valid `tm`, which the call only fills.
    let at = unsafe {
        let mut at = std::mem::zeroed::<libc::tm>();
        libc::gmtime_r(&(since.as_secs() as libc::time_t), &mut at);
        at
    };
    [
        at.tm_year + 1900,
        at.tm_mon + 1,
        at.tm_wday,
        at.tm_mday,
        at.tm_hour,
        at.tm_min,
        at.tm_sec,
        since.subsec_millis() as i32,
    ]
    .map(|it| it as u16)
}
