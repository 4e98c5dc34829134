//! Makes the next archive from the last one and what this run has added.
//!
//! As a rule it *extends* the last. All names keep their numbers, so an entry that has not changed is copied as it stands.
//! Names that are no longer used then pile up. Once they may be half of all, and whenever the last archive was another
//! program's, the next is made *afresh*, from only what this run has needed.
//!
//! Writing takes time at the end of a run, so it is left out unless later runs will soon have earned that back.

use crate::archive::{Head, Row, Writer};
use crate::entry::{Bytecode, Entry, Part, StoredProfile, StoredReceiver, Version};
use crate::memory::{Call, Memory, NewCode, News};
use crate::namer::Namer;
use crate::past::{Past, marks};
use crate::store::Source;
use crate::{decode, encode};
use ilrun_ir::{BlockId, Origin, PackedBody, Profile, Receiver};
use ilrun_vm::events::Level;
use ilrun_vm::{Method, Sharing, Symbol, Ty, TypeKind};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;
use std::borrow::Cow;
use std::cmp::Reverse;
use std::io::{self, ErrorKind, Write};
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

/// About what writing takes: in any case, and for each entry of the last archive.
const COST_OF_WRITING: Duration = Duration::from_micros(400);
const COST_OF_ENTRY: Duration = Duration::from_nanos(800);
const COST_OF_HASHING_KIB: Duration = Duration::from_nanos(500);
/// It must be earned back within this many runs.
const PAYBACK_RUNS: u32 = 2;
/// Hashing files that have a stamp may add this fraction to a run.
const HASHING_SHARE: u32 = 400;
/// An entry is dropped after this many archives in which it was not needed.
const MAX_IDLE: u8 = 16;
/// A profile in which no block has run this often tells the compiler nothing.
const TELLING_COUNT: u32 = 16;
const MANY_METHODS: usize = 4096;
/// Entries past this size are left out.
const MAX_SIZE: usize = 128 << 20;

type Written<'a> = (Row, Cow<'a, [u8]>);
type CodeByMethod<'a> = FxHashMap<Method, SmallVec<[&'a NewCode; 2]>>;

/// A method whose entry may change.
struct Subject {
    method: Method,
    /// Where it goes in the order of first calls.
    rank: (u32, u32),
    old: Option<u32>,
    was_called: bool,
}

struct Saver<'a> {
    namer: Namer<'a>,
    past: Option<&'a Past>,
    code: CodeByMethod<'a>,
    /// By the number of the old entry.
    bytecode: FxHashMap<u32, &'a [u8]>,
    extends: bool,
    /// The machine code that has been optimised for the first time.
    optimized_bytes: u64,
    is_in_framework: FxHashMap<Ty, bool>,
}

impl Memory {
    /// Stores what has been made so far, if that is worth it. Any thread may, at any time. A failure costs only speed.
    pub fn save(&self) {
        self.runtime.scouting(|| {
            // What was made of a file that has since been written to must not be stored under its new content.
            let is_intact =
                || !self.runtime.assemblies().iter().any(|it| it.is_lasting() && it.file.has_been_rewritten());
            if self.is_worth_saving() && is_intact() {
                let news = {
                    let mut news = self.news.lock();
                    news.worth = Duration::ZERO;
                    news.clone()
                };
                // The process is ending and is at its largest, and saving takes some 300 bytes for each method.
                if !self.place.has_successors && news.calls.len() > MANY_METHODS {
                    self.runtime.release_images();
                }
                let fill = |out: &mut dyn Write| {
                    self.write_archive(&news, out)
                        .and_then(|head| is_intact().then_some(head).ok_or(ErrorKind::Other.into()))
                };
                self.store.save(&self.place, &fill).inspect(|&size| self.count_written(size));
            }
        })
    }

    fn is_worth_saving(&self) -> bool {
        let mut worth = self.news.lock().worth;
        let Some(past) = &self.past else { return worth * PAYBACK_RUNS > COST_OF_WRITING };
        let hashed = std::mem::take(&mut past.resolver.assemblies.catch_up(&self.runtime).hashed_bytes);
        worth += COST_OF_HASHING_KIB * (hashed >> 10) as u32;
        // Only a program's own archive has the order in which it needs its methods.
        let needs_own = past.source == Source::Library && self.counts().bytes_written == 0;
        needs_own || worth * PAYBACK_RUNS > COST_OF_WRITING + COST_OF_ENTRY * past.resolver.archive.entry_count()
    }

    fn write_archive(&self, news: &News, out: &mut dyn Write) -> io::Result<Head> {
        let past = self.past.as_ref();
        let extended = self.own_past().filter(|past| !past.resolver.archive.is_cluttered());
        let namer = Namer::new(&self.runtime, past.map(|past| &past.resolver), extended.is_some());
        let mut saver = Saver {
            namer,
            past,
            code: latest_code(news),
            bytecode: news.bytecode.iter().map(|(number, bytes)| (*number, &bytes[..])).collect(),
            extends: extended.is_some(),
            optimized_bytes: 0,
            is_in_framework: FxHashMap::default(),
        };

        let mut subjects = self.subjects(news, &saver.code);
        subjects.sort_unstable_by_key(|subject| subject.rank);
        let unnamed = subjects.iter().filter(|subject| subject.old.is_none() || !saver.extends);
        saver.namer.expect(unnamed.map(|subject| subject.method));
        let mut is_subject = vec![false; past.map_or(0, |past| past.marks.len())];
        subjects.iter().filter_map(|subject| subject.old).for_each(|old| is_subject[old as usize] = true);
        let mut others = (0..is_subject.len() as u32).filter(|&number| !is_subject[number as usize]).peekable();
        let (mut subjects, mut writer) = (subjects.iter().peekable(), Writer::new(out));
        loop {
            let other = others.next_if(|&number| subjects.peek().is_none_or(|next| (number, 0) <= next.rank));
            let written = match other {
                Some(number) => saver.carry_over(number),
                None if let Some(subject) = subjects.next() => saver.entry(subject),
                None => break,
            };
            match written {
                Some((_, entry)) if writer.size() + entry.len() > MAX_SIZE => break,
                Some((row, entry)) => writer.add(row, &entry)?,
                None => {}
            }
            past.inspect(|past| past.resolver.archive.count_read());
        }

        // A bundle is made to be copied, and must not tell where it was made.
        let is_bundled = self.runtime.is_bundled();
        saver.namer.identify_assemblies(if is_bundled {
            Duration::MAX
        } else {
            self.started.elapsed() / HASHING_SHARE
        });
        let Namer { records, tables, .. } = saver.namer;
        let mut head = Head::default();
        let program = self.place.program.file_name().filter(|_| is_bundled).unwrap_or(self.place.program.as_os_str());
        (head.key, head.program) = (self.place.key.0, program.to_string_lossy().into_owned());
        head.optimized_bytes = self.optimized_bytes() + saver.optimized_bytes;
        head.idle_library = news.idle_library.clone().filter(|_| !is_bundled);
        let names = || tables.iter().map(|table| table.count()).sum();
        head.names_in_use = extended.map_or_else(names, |past| past.resolver.archive.head.names_in_use);
        writer.finish(head, &records, tables)
    }

    fn subjects(&self, news: &News, code: &CodeByMethod) -> Vec<Subject> {
        let is_in_order = self.own_past().is_some();
        let called = |(&Call { method, place }, order): (&Call, u32)| {
            let rank =
                if is_in_order { place.map_or_else(|after| (after, order + 1), |own| (own, 0)) } else { (0, order) };
            Subject { method, rank, old: place.ok(), was_called: true }
        };
        let mut subjects = Vec::with_capacity(news.calls.len() + code.len());
        subjects.extend(news.calls.iter().zip(0..).map(called));
        let mut uncalled: FxHashSet<Method> = code.keys().copied().collect();
        news.calls.iter().for_each(|call| _ = uncalled.remove(&call.method));
        for method in news.code.iter().map(|code| code.method).filter(|method| uncalled.remove(method)) {
            let old = self.find(method).map(|found| found.number);
            subjects.push(Subject { method, rank: (old.unwrap_or(u32::MAX), 0), old, was_called: false });
        }
        subjects
    }
}

/// The last that was made of each version.
fn latest_code(news: &News) -> CodeByMethod<'_> {
    let mut all = CodeByMethod::default();
    for code in &news.code {
        let versions = all.entry(code.method).or_default();
        versions.retain(|earlier| (earlier.header, earlier.level) != (code.header, code.level));
        versions.push(code);
    }
    all
}

/// Whether these mention only the class library. A type may mention another exponentially often, so answers are kept.
fn are_in_framework(types: &[Ty], known: &mut FxHashMap<Ty, bool>) -> bool {
    types.iter().all(|&ty| match ty.kind {
        TypeKind::Definition { .. } => ty.assembly.is_framework,
        _ => known.get(&ty).copied().unwrap_or_else(|| {
            let answer = ty.assembly.is_framework && are_in_framework(ty.kind.parts(), known);
            *known.entry(ty).or_insert(answer)
        }),
    })
}

/// How often the interpreter has entered a method in this run, and any of its blocks, if that says anything.
fn work_in(profile: &Profile) -> Option<(u32, u32)> {
    let counts = || (0..profile.blocks.len() as u32).map(|block| profile.count_in_this_run(BlockId(block)));
    let is_telling = counts().any(|count| count >= TELLING_COUNT);
    is_telling.then(|| (profile.count_in_this_run(BlockId(0)), counts().fold(0, u32::saturating_add)))
}

impl<'a> Saver<'a> {
    /// The entry of a method that has not been called, and has got no new code.
    fn carry_over(&mut self, number: u32) -> Option<Written<'a>> {
        let past = self.past.filter(|past| !past.is_marked(number, marks::DEAD))?;
        let (archive, is_needed) = (&past.resolver.archive, past.is_marked(number, marks::NEEDED));
        let row = archive.row(number);
        if self.extends {
            let row = if is_needed {
                Row { idle: 0, was_interpreted: false, ..row }
            } else {
                Row { idle: row.idle + 1, ..row }
            };
            return archive
                .unchecked_entry(number)
                .ok()
                .filter(|_| row.idle <= MAX_IDLE)
                .map(|entry| (row, entry.into()));
        }
        let method = is_needed.then(|| past.entry(number).ok())??.method;
        self.entry(&Subject { method, rank: (0, 0), old: Some(number), was_called: false })
    }

    fn entry(&mut self, subject: &Subject) -> Option<Written<'a>> {
        let (method, is_shared) = (subject.method, subject.method.sharing() == Sharing::Shared);
        let (body, code) =
            (PackedBody::of(method).filter(|_| !is_shared), self.code.remove(&method).unwrap_or_default());
        let translation = body.as_deref().and_then(|body| match &body.origin {
            Origin::Translated { ir, bindings, has_loaded } => Some((ir, *bindings, has_loaded.load(Relaxed))),
            Origin::Recalled { .. } => None,
        });
        let work = body.and_then(|body| work_in(&body.profile));
        let was_interpreted = subject.was_called && method.bytecode.is_set();
        let bytecode = subject.old.and_then(|number| self.bytecode.get(&number)).copied();
        let has_news = translation.is_some()
            || bytecode.is_some()
            || !code.is_empty()
            || work.and(body).is_some_and(|it| it.profile.has_news());
        if let (Some(number), Some(past), true) = (subject.old, self.past, self.extends && !has_news) {
            let archive = &past.resolver.archive;
            return Some((
                Row { idle: 0, was_interpreted, ..archive.row(number) },
                archive.unchecked_entry(number).ok()?.into(),
            ));
        }

        let old = subject
            .old
            .and_then(|number| self.past?.entry(number).ok())
            .map(|old| old.entry)
            .filter(|_| !is_shared)
            .unwrap_or_default();
        let name = self.namer.method(method)?;
        let ir = match translation {
            Some((ir, bindings, _)) => {
                let part = || self.namer.part(method, ir.symbols(), ir.bytes(), bindings).map(Cow::Owned);
                method.has_portable_body().then(part).flatten()
            }
            None => old.ir.and_then(|part| self.carry_part(method, part)),
        };
        let profile = match body.filter(|_| work.is_some()) {
            _ if ir.is_none() => None,
            Some(body) => self.profile(method, &body.profile).map(Cow::Owned),
            None => old.profile.filter(|_| translation.is_none()).and_then(|part| self.carry_part(method, part)),
        };
        let mut versions = Vec::new();
        for code in code.iter().filter(|code| ir.is_some() || !code.shares_frame) {
            let &&NewCode { header, level, shares_frame, .. } = code;
            let is_first =
                level == Level::Optimized && !old.versions.iter().any(|it| (it.header, it.level) == (header, level));
            self.optimized_bytes += if is_first { code.payload.len() as u64 } else { 0 };
            let part = self.namer.part(method, &code.symbols, &code.payload, code.bindings);
            versions.extend(part.map(|part| (Version { header, level, shares_frame, part: &[] }, Cow::Owned(part))));
        }
        for version in old.versions.iter().filter(|it| !it.shares_frame || (ir.is_some() && translation.is_none())) {
            if !versions.iter().any(|(new, _)| (new.header, new.level) == (version.header, version.level)) {
                versions.extend(self.carry_part(method, version.part).map(|part| (*version, part)));
            }
        }
        versions.sort_by_key(|(version, _)| (version.header, Reverse(version.level)));

        let bytes = bytecode.or(old.bytecode.map(|old| old.bytes)).filter(|_| ir.is_some() && translation.is_none());
        let bytecode = bytes.map(|bytes| Bytecode {
            bytes,
            signature: method.shared_signature().ok().and_then(|signature| self.namer.signature(signature)),
            needs_il: !method.can_do_without_il() || old.bytecode.is_some_and(|old| old.needs_il),
        });
        let (calls, blocks_run) = work.unwrap_or((old.calls, old.blocks_run));
        let entry = encode(&Entry {
            method: name,
            is_loader: translation.map_or(old.is_loader, |(.., has_loaded)| has_loaded),
            is_shared,
            calls,
            blocks_run,
            ir: ir.as_deref(),
            profile: profile.as_deref(),
            bytecode,
            versions: versions.iter().map(|(version, part)| Version { part, ..*version }).collect(),
        });
        let is_library =
            [&[method.owner], method.arguments()].iter().all(|it| are_in_framework(it, &mut self.is_in_framework));
        Some((Row::new(method.key(), &entry, was_interpreted, is_library), entry.into()))
    }

    fn carry_part(&mut self, method: Method, bytes: &'a [u8]) -> Option<Cow<'a, [u8]>> {
        if self.extends {
            return Some(bytes.into());
        }
        let part: Part = decode(bytes).ok()?;
        let (symbols, bindings) = (self.past?.resolver.symbols(&part).ok()?, self.namer.bindings_now());
        self.namer.part(method, &symbols, part.payload, part.bindings.map_or(0, |_| bindings)).map(Cow::Owned)
    }

    fn profile(&mut self, method: Method, profile: &Profile) -> Option<Vec<u8>> {
        let (mut symbols, mut receivers) = (Vec::new(), Vec::new());
        for (site, seen) in (0..).zip(&profile.receivers) {
            for (receiver, calls) in seen.counts() {
                let symbol = receiver.map(|receiver| match receiver {
                    Receiver::Type(ty) => Symbol::Type(ty),
                    Receiver::Method(method) => Symbol::Method(method),
                });
                let symbol = symbol.filter(|&symbol| symbol.is_lasting() && self.namer.reference(symbol).is_some());
                receivers.push(StoredReceiver { site, receiver: symbol.map(|_| symbols.len() as u32), calls });
                symbols.extend(symbol);
            }
        }
        let stored = StoredProfile { blocks: profile.blocks.iter().map(|count| count.get()).collect(), receivers };
        // A profile decides no result, so it rests on no binding.
        self.namer.part(method, &symbols, &encode(&stored), 0)
    }
}
