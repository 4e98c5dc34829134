//! One program's archive, which is read in place and never changed.
//!
//! ```text
//! entries | records | each table's ends and names | slots | rows | head | size and checksum of the head | magic
//! ```
//!
//! The head comes last, so that entries can be written as they are made. It has a checksum of all but them. Each entry has its own in its row, so a run pays only
//! for the entries that it uses. They are in the order in which their methods were first called. The slots are a hash table
//! of their numbers, by [`Method::key`](ilrun_vm::Method::key).
//!
//! Only the build of ilrun that wrote an archive reads more than its head, so the format has no version.

use crate::names::{KINDS, Kind, Record};
use crate::{Key, Obstacle, decode, encode};
use memmap2::{Mmap, UncheckedAdvice};
use serde::{Deserialize, Serialize};
use std::io::{self, Write};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use xxhash_rust::xxh3::{Xxh3Default, xxh3_64};

const MAGIC: &[u8; 12] = b"ilrun cache\n";
/// Enough of a file's end to hold its head.
pub const HEAD_ROOM: usize = 8 << 10;

/// So many names cost too little to care about.
const MIN_CLUTTER: usize = 5000;

const ENTRIES: usize = 0;
const RECORDS: usize = 1;
const TABLES: usize = 2;
const SLOTS: usize = TABLES + 2 * KINDS;
const ROWS: usize = SLOTS + 1;
const SECTIONS: usize = ROWS + 1;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Head {
    pub key: u128,
    /// For users to know it by.
    pub program: String,
    /// How many of its methods are the class library's alone, and so may serve another program.
    pub library_methods: u32,
    /// How many names there were when all were last known to be in use.
    pub names_in_use: u32,
    pub optimized_bytes: u64,
    /// A native library that its runs have had loaded, and none has called.
    pub idle_library: Option<PathBuf>,
    sizes: [u32; SECTIONS],
    checksum: u64,
}

impl Head {
    /// Also gives what comes before it.
    pub fn read(bytes: &[u8]) -> Option<(Head, &[u8])> {
        let (rest, checksum) = bytes.strip_suffix(MAGIC)?.split_last_chunk()?;
        let (rest, size) = rest.split_last_chunk()?;
        let (rest, head) = rest.split_at(rest.len().checked_sub(u32::from_le_bytes(*size) as usize)?);
        let is_whole = xxh3_64(head) == u64::from_le_bytes(*checksum);
        Some((decode(head).ok().filter(|_| is_whole)?, rest))
    }
}

/// What is known of an entry without reading it.
#[derive(Clone, Copy)]
pub struct Row {
    pub key: u64,
    pub checksum: u64,
    /// How many archives have been written since its method was last needed.
    pub idle: u8,
    pub was_interpreted: bool,
    pub is_library: bool,
}

const ROW_SIZE: usize = 23;

impl Row {
    pub fn new(key: u64, entry: &[u8], was_interpreted: bool, is_library: bool) -> Row {
        Row { key, checksum: xxh3_64(entry), idle: 0, was_interpreted, is_library }
    }

    fn read(row: &[u8; ROW_SIZE]) -> Row {
        let long_at = |offset: usize| u64::from_le_bytes(*row[offset..].first_chunk().expect("it is within the row"));
        Row {
            key: long_at(4),
            checksum: long_at(12),
            idle: row[20],
            was_interpreted: row[21] != 0,
            is_library: row[22] != 0,
        }
    }

    fn write(self, end: u32, to: &mut Vec<u8>) {
        to.extend_from_slice(&end.to_le_bytes());
        to.extend_from_slice(&self.key.to_le_bytes());
        to.extend_from_slice(&self.checksum.to_le_bytes());
        to.extend_from_slice(&[self.idle, self.was_interpreted.into(), self.is_library.into()]);
    }
}

pub enum Bytes {
    Mapped(Mmap),
    Own(Vec<u8>),
}

impl Bytes {
    #[inline]
    fn all(&self) -> &[u8] {
        match self {
            Bytes::Mapped(map) => map,
            Bytes::Own(bytes) => bytes,
        }
    }
}

pub struct Archive {
    bytes: Bytes,
    pub head: Head,
    pub records: Vec<Record>,
    sections: [Range<usize>; SECTIONS],
    reads: AtomicU32,
}

fn word_at(bytes: &[u8], offset: usize) -> Option<u32> {
    Some(u32::from_le_bytes(*bytes.get(offset..)?.first_chunk()?))
}

/// Item `number` of some that lie end to end, given the list of their ends and its stride.
fn item<'a>(all: &'a [u8], ends: &[u8], stride: usize, number: u32) -> Result<&'a [u8], Obstacle> {
    let end_of = |number: u32| word_at(ends, number as usize * stride).map(|end| end as usize);
    let range = number.checked_sub(1).map_or(Some(0), end_of).zip(end_of(number));
    range.and_then(|(start, end)| all.get(start..end)).ok_or(Obstacle::Damaged)
}

impl Archive {
    /// The error is the reason that users are given.
    pub fn open(source: Bytes, key: Key) -> Result<Archive, &'static str> {
        const DAMAGED: &str = "it is damaged";
        let bytes = source.all();
        let (head, rest) = Head::read(bytes).ok_or(DAMAGED)?;
        if head.key != key.0 {
            return Err("it is for another build of ilrun, other settings or another processor");
        }
        let mut end = 0;
        let sections = head.sizes.map(|size| {
            end += size as usize;
            end - size as usize..end
        });
        if end != rest.len() || xxh3_64(&rest[sections[ENTRIES].end..]) != head.checksum {
            return Err(DAMAGED);
        }
        let records = decode(&bytes[sections[RECORDS].clone()]).map_err(|_| DAMAGED)?;
        Ok(Archive { bytes: source, head, records, sections, reads: 0.into() })
    }

    fn section(&self, index: usize) -> &[u8] {
        &self.bytes.all()[self.sections[index].clone()]
    }

    /// Notes that an entry is read. Now and then the pages are given back, to be read again where they are needed.
    pub fn count_read(&self) {
        const ENTRIES_IN_MEMORY: u32 = 4096;
        const TRIFLING_SIZE: usize = 4 << 20;
        if self.size() > TRIFLING_SIZE
            && (self.reads.fetch_add(1, Relaxed) + 1).is_multiple_of(ENTRIES_IN_MEMORY)
            && let Bytes::Mapped(map) = &self.bytes
        {
            // SAFETY: the pages are a file's that never changes, so they read the same afterwards.
            _ = unsafe { map.unchecked_advise(UncheckedAdvice::DontNeed) };
        }
    }

    pub fn size(&self) -> usize {
        self.bytes.all().len()
    }

    /// Whether half of its names may no longer be in use.
    pub fn is_cluttered(&self) -> bool {
        let names: usize = (0..KINDS).map(|kind| self.sections[TABLES + 2 * kind].len() / 4).sum();
        names > 2 * self.head.names_in_use as usize + MIN_CLUTTER
    }

    pub fn name_count(&self, kind: Kind) -> usize {
        self.sections[TABLES + 2 * kind as usize].len() / 4
    }

    pub fn name<'a, T: Deserialize<'a>>(&'a self, kind: Kind, number: u32) -> Result<T, Obstacle> {
        decode(item(self.section(TABLES + 1 + 2 * kind as usize), self.section(TABLES + 2 * kind as usize), 4, number)?)
    }

    /// Copies of its tables, to add to.
    pub fn tables(&self) -> [Table; KINDS] {
        std::array::from_fn(|kind| Table {
            ends: self.section(TABLES + 2 * kind).into(),
            names: self.section(TABLES + 1 + 2 * kind).into(),
        })
    }

    pub fn entry_count(&self) -> u32 {
        (self.sections[ROWS].len() / ROW_SIZE) as u32
    }

    pub fn row(&self, number: u32) -> Row {
        Row::read(&self.section(ROWS).as_chunks().0[number as usize])
    }

    /// They may be damaged.
    pub fn unchecked_entry(&self, number: u32) -> Result<&[u8], Obstacle> {
        item(self.section(ENTRIES), self.section(ROWS), ROW_SIZE, number)
    }

    pub fn is_whole(&self, number: u32) -> bool {
        self.unchecked_entry(number).is_ok_and(|entry| xxh3_64(entry) == self.row(number).checksum)
    }

    /// The entries that may be of the method with this key.
    pub fn candidates(&self, key: u64) -> impl Iterator<Item = u32> {
        let slots = self.section(SLOTS);
        let numbers = probes(key, slots.len() / 4).map_while(|slot| word_at(slots, 4 * slot)?.checked_sub(1));
        numbers.filter(move |&number| self.row(number).key == key)
    }
}

fn probes(key: u64, slots: usize) -> impl Iterator<Item = usize> {
    (0..slots).map(move |step| (key as usize).wrapping_add(step) & (slots - 1))
}

/// The names of one kind, in the making.
#[derive(Default)]
pub struct Table {
    ends: Vec<u8>,
    names: Vec<u8>,
}

impl Table {
    pub fn count(&self) -> u32 {
        self.ends.len() as u32 / 4
    }

    /// Gives its number.
    pub fn add(&mut self, name: &impl Serialize) -> u32 {
        self.names = postcard::to_extend(name, std::mem::take(&mut self.names)).expect("a name has a known length");
        self.ends.extend_from_slice(&(self.names.len() as u32).to_le_bytes());
        self.count() - 1
    }
}

/// Writes an archive, entry by entry.
pub struct Writer<'a> {
    out: &'a mut dyn Write,
    rows: Vec<u8>,
    size: usize,
}

impl<'a> Writer<'a> {
    pub fn new(out: &'a mut dyn Write) -> Self {
        Writer { out, rows: Vec::new(), size: 0 }
    }

    /// Of the entries so far.
    pub fn size(&self) -> usize {
        self.size
    }

    pub fn add(&mut self, row: Row, entry: &[u8]) -> io::Result<()> {
        self.size += entry.len();
        row.write(self.size as u32, &mut self.rows);
        self.out.write_all(entry)
    }

    /// Completes the head, and gives it back.
    pub fn finish(self, mut head: Head, records: &[Record], tables: [Table; KINDS]) -> io::Result<Head> {
        let rows = self.rows.as_chunks().0.iter().map(Row::read);
        let mut slots = vec![[0; 4]; (2 * rows.len()).next_power_of_two()];
        for (number, row) in (1_u32..).zip(rows.clone()) {
            let free = probes(row.key, slots.len()).find(|&slot| slots[slot] == [0; 4]).expect("half of them are");
            slots[free] = number.to_le_bytes();
        }
        head.library_methods = rows.filter(|row| row.is_library).count() as u32;
        let mut sections = vec![encode(&records)];
        sections.extend(tables.into_iter().flat_map(|table| [table.ends, table.names]));
        sections.extend([slots.into_flattened(), self.rows]);
        let mut hasher = Xxh3Default::new();
        sections.iter().for_each(|section| hasher.update(section));
        head.sizes =
            std::array::from_fn(|at| at.checked_sub(RECORDS).map_or(self.size, |at| sections[at].len()) as u32);
        head.checksum = hasher.digest();
        let bytes = encode(&head);
        sections
            .push([&bytes[..], &(bytes.len() as u32).to_le_bytes(), &xxh3_64(&bytes).to_le_bytes(), MAGIC].concat());
        sections.iter().try_for_each(|section| self.out.write_all(section)).map(|()| head)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_changed_byte_and_every_cut_is_noticed() {
        let mut tables: [Table; KINDS] = Default::default();
        assert_eq!([7_u32, 700].map(|name| tables[Kind::Field as usize].add(&name)), [0, 1]);
        let entries = [(16, &b"first"[..]), (32, b"second"), (16, b"third")];
        let mut whole = Vec::new();
        let mut writer = Writer::new(&mut whole);
        entries.into_iter().for_each(|(key, bytes)| writer.add(Row::new(key, bytes, false, true), bytes).unwrap());
        writer.finish(Head { key: 5, ..Head::default() }, &[], tables).unwrap();
        let is_accepted =
            |bytes: Vec<u8>| Archive::open(Bytes::Own(bytes), Key(5)).is_ok_and(|it| (0..3).all(|at| it.is_whole(at)));

        let archive = Archive::open(Bytes::Own(whole.clone()), Key(5)).unwrap();
        assert!(is_accepted(whole.clone()) && Archive::open(Bytes::Own(whole.clone()), Key(6)).is_err());
        assert!(archive.name(Kind::Field, 1) == Ok(700_u32) && archive.name::<u32>(Kind::Field, 2).is_err());
        assert!(archive.candidates(16).eq([0, 2]) && archive.candidates(48).eq([]));
        assert!(archive.unchecked_entry(1) == Ok(b"second"));
        for at in 0..whole.len() {
            let mut changed = whole.clone();
            changed[at] ^= 1 << (at % 8);
            assert!(!is_accepted(changed) && !is_accepted(whole[..at].to_vec()), "byte {at}");
        }
    }
}
