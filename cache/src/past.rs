//! The archive that one runtime uses, and its entries as that runtime sees them.

use crate::entry::{Entry, Part, StoredAssumption, StoredProfile, Version};
use crate::resolver::Resolver;
use crate::store::Source;
use crate::{Obstacle, decode};
use ilrun_ir::{PackedIr, Profile, Receiver};
use ilrun_jit::Relocatable;
use ilrun_vm::{Assumption, Method, Symbol};
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

/// What this run has learned of an entry.
pub(crate) mod marks {
    /// Its checksum is right.
    pub const WHOLE: u8 = 1;
    /// Its method has been called, or has got its code.
    pub const NEEDED: u8 = 2;
    /// It is of no use to any run.
    pub const DEAD: u8 = 4;
}

pub(crate) struct Past {
    pub resolver: Resolver,
    pub source: Source,
    pub marks: Box<[AtomicU8]>,
}

/// What is stored of a method that this runtime has.
pub struct Recollection<'a> {
    pub method: Method,
    pub(crate) number: u32,
    pub(crate) entry: Entry<'a>,
    pub(crate) past: &'a Past,
}

impl<'a> Recollection<'a> {
    pub fn versions(&self) -> &[Version<'a>] {
        &self.entry.versions
    }

    /// Whether the method is to be translated before any of its code is used, for the assemblies which that loads.
    pub fn is_loader(&self) -> bool {
        self.entry.is_loader
    }

    /// Whether it ran its template's code, or else had something of its own.
    pub fn was_shared(&self) -> Option<bool> {
        let Entry { is_shared, ir, ref versions, .. } = self.entry;
        (is_shared || ir.is_some() || !versions.is_empty()).then_some(is_shared)
    }

    /// Keeps the entry for later runs, though its method's first call will not be seen.
    pub fn note_needed(&self) {
        self.past.mark(self.number, marks::NEEDED);
    }

    pub fn was_interpreted(&self) -> bool {
        self.past.resolver.archive.row(self.number).was_interpreted
    }

    /// How often an earlier run's interpreter entered the method, and any of its blocks.
    pub fn work(&self) -> (u32, u32) {
        (self.entry.calls, self.entry.blocks_run)
    }

    /// One of its versions, if all that this assumed holds. The caller must be scouting.
    pub fn code(&self, version: &Version<'a>) -> Result<Relocatable<'a>, Obstacle> {
        let part: Part = decode(version.part)?;
        let symbols =
            self.past.resolver.symbols(&part).inspect_err(|&obstacle| self.past.note(self.number, obstacle))?;
        let (stored, blueprint) =
            postcard::take_from_bytes::<Vec<StoredAssumption>>(part.payload).or(Err(Obstacle::Damaged))?;
        let assumptions: Option<Vec<_>> = stored.iter().map(|stored| stored.resolve(&symbols)).collect();
        let assumptions = assumptions.ok_or(Obstacle::Damaged)?;
        Assumption::check(&assumptions).map_err(Obstacle::Assumption)?;
        Ok(Relocatable { blueprint: decode(blueprint)?, symbols, assumptions, is_portable: true })
    }

    /// Tells what keeps its IR from being used. The caller must be scouting.
    pub fn check_ir(&self) -> Result<(), Obstacle> {
        self.entry.ir.map_or(Ok(()), |part| self.past.resolver.symbols(&decode(part)?).map(drop))
    }

    pub(crate) fn ir(&self) -> Result<Option<PackedIr>, Obstacle> {
        let Some(part) = self.entry.ir.map(decode::<Part>).transpose()? else { return Ok(None) };
        let symbols = self.past.resolver.symbols(&part)?.into();
        // SAFETY: the key and the checksum say that this build packed it, and the resolver that the symbols are the same.
        Ok(Some(unsafe { PackedIr::from_parts(part.payload, symbols) }))
    }

    pub(crate) fn restore(&self, profile: &mut Profile) -> Result<(), Obstacle> {
        let Some(part) = self.entry.profile.map(decode::<Part>).transpose()? else { return Ok(()) };
        let stored: StoredProfile = decode(part.payload)?;
        profile.recall(&stored.blocks);
        for seen in stored.receivers {
            let reference = seen.receiver.and_then(|index| part.references.get(index as usize));
            let receiver = match reference.map(|&reference| self.past.resolver.symbol(reference)) {
                Some(Ok(Symbol::Type(ty))) => Some(Receiver::Type(ty)),
                Some(Ok(Symbol::Method(method))) => Some(Receiver::Method(method)),
                _ => None,
            };
            profile.receivers.get(seen.site as usize).ok_or(Obstacle::Damaged)?.recall(receiver, seen.calls);
        }
        Ok(())
    }
}

impl Past {
    pub fn is_marked(&self, number: u32, mark: u8) -> bool {
        self.marks[number as usize].load(Relaxed) & mark != 0
    }

    fn mark(&self, number: u32, mark: u8) {
        self.marks[number as usize].fetch_or(mark, Relaxed);
    }

    fn note(&self, number: u32, obstacle: Obstacle) {
        if obstacle == Obstacle::Damaged {
            self.mark(number, marks::DEAD);
        }
    }

    pub fn entry(&self, number: u32) -> Result<Recollection<'_>, Obstacle> {
        let archive = &self.resolver.archive;
        archive.count_read();
        let read = || {
            if !self.is_marked(number, marks::WHOLE) {
                archive.is_whole(number).then(|| self.mark(number, marks::WHOLE)).ok_or(Obstacle::Damaged)?;
            }
            let entry: Entry = decode(archive.unchecked_entry(number)?)?;
            Ok(Recollection { method: self.resolver.method(entry.method)?, number, entry, past: self })
        };
        read().inspect_err(|obstacle: &Obstacle| _ = obstacle.is_final().then(|| self.mark(number, marks::DEAD)))
    }
}
