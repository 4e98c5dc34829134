//! An event as sessions carry it, and the encoding that events and the port's messages share.

use std::sync::Arc;

/// What the events of one kind have in common.
pub struct Kind {
    pub provider: Arc<str>,
    pub id: u32,
    pub keywords: u64,
    pub level: u32,
    /// What a stream says of the kind after its provider's name: its number, name, keywords, version, level and fields.
    pub description: Vec<u8>,
}

impl Kind {
    /// One whose name and fields every tool knows already.
    pub fn known(provider: &str, id: u32, version: u32, keywords: u64, level: u32) -> Arc<Kind> {
        Kind::with_texts(provider, (id, ""), version, (keywords, level), &[])
    }

    /// One whose fields are all text.
    pub fn with_texts(
        provider: &str,
        (id, name): (u32, &str),
        version: u32,
        (keywords, level): (u64, u32),
        fields: &[&str],
    ) -> Arc<Kind> {
        const STRING: u32 = 18;
        let head = Bytes::new().u32(id).text(name).u64(keywords).u32(version).u32(level).u32(fields.len() as u32);
        let description = fields.iter().fold(head, |bytes, field| bytes.u32(STRING).text(field)).0;
        Arc::new(Kind { provider: provider.into(), id, keywords, level, description })
    }
}

#[derive(Clone)]
pub struct Record {
    pub kind: Arc<Kind>,
    /// As [`now`] gives it.
    pub time: u64,
    pub thread: u32,
    /// Its own, and the related one.
    pub activities: [[u8; 16]; 2],
    /// The addresses of its frames, innermost first.
    pub stack: Vec<u64>,
    pub payload: Vec<u8>,
}

impl Record {
    /// Of the calling thread, now.
    pub fn new(kind: &Arc<Kind>, payload: Bytes) -> Record {
        // SAFETY: it has no requirements.
        let thread = unsafe { libc::gettid() } as u32;
        Record {
            kind: kind.clone(),
            time: now(),
            thread,
            activities: [[0; 16]; 2],
            stack: Vec::new(),
            payload: payload.0,
        }
    }

    pub fn size(&self) -> usize {
        size_of::<Record>() + size_of_val(&self.stack[..]) + self.payload.len()
    }
}

pub const TICKS_PER_SECOND: u64 = 1_000_000_000;

/// The nanoseconds on the clock that `Stopwatch` and `Instant` read.
pub fn now() -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: it only fills `time`.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut time) };
    time.tv_sec as u64 * TICKS_PER_SECOND + time.tv_nsec as u64
}

/// Little-endian values with nothing between them.
#[derive(Default)]
pub struct Bytes(pub Vec<u8>);

impl Bytes {
    pub fn new() -> Bytes {
        Bytes::default()
    }

    pub fn raw(mut self, bytes: &[u8]) -> Bytes {
        self.0.extend_from_slice(bytes);
        self
    }

    pub fn u16(self, number: u16) -> Bytes {
        self.raw(&number.to_le_bytes())
    }

    pub fn u32(self, number: u32) -> Bytes {
        self.raw(&number.to_le_bytes())
    }

    pub fn u64(self, number: u64) -> Bytes {
        self.raw(&number.to_le_bytes())
    }

    /// Seven bits to a byte, the lowest first.
    pub fn varying(self, number: u64) -> Bytes {
        if number < 0x80 { self.raw(&[number as u8]) } else { self.raw(&[number as u8 | 0x80]).varying(number >> 7) }
    }

    /// UTF-16 with a NUL after it, and so none within.
    pub fn text(self, text: &str) -> Bytes {
        text.encode_utf16().filter(|&unit| unit != 0).fold(self, Bytes::u16).u16(0)
    }

    /// The same after its length, as the port's messages have it.
    pub fn counted_text(self, text: &str) -> Bytes {
        let text = Bytes::new().text(text).0;
        self.u32(text.len() as u32 / 2).raw(&text)
    }
}
