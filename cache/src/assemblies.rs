//! Decides which of an archive's records stand for the assemblies of this run.
//!
//! Code rests on more than the assemblies that it names: a field's offset on a base class, a constant on a spliced method.
//! All of those were reached through references, so a record lists what its references were bound to. It stands for a
//! loaded assembly only if that has the same content, and so has everything that the lists lead to. Those need not have
//! been loaded. [`Runtime::foresee`] finds the file that the program will get, and keeps it for the program.
//!
//! An MVID does not tell content, since weavers and patchers keep it. A file's stamp does, and costs nothing. Where there is
//! none, or it has changed, a hash decides.

use crate::Obstacle;
use crate::names::Record;
use ilrun_vm::events::Event;
use ilrun_vm::{Assembly, AssemblyData, LoadContext, MappedImage, OncePtr, Runtime};
use parking_lot::{Mutex, MutexGuard};
use rustc_hash::FxHashMap;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Release};
use xxhash_rust::xxh3::Xxh3Default;

pub struct Assemblies {
    /// By record.
    found: Box<[OncePtr<AssemblyData>]>,
    /// How many loads have been looked at.
    loads: AtomicU32,
    state: Mutex<State>,
}

#[derive(Clone, Default)]
pub struct State {
    /// As they are to be stored next.
    pub records: Vec<Record>,
    /// Whether each is known to have its content still.
    is_current: Vec<bool>,
    /// Each assembly that has been looked at, with its record.
    pub seen: FxHashMap<Assembly, Option<u32>>,
    /// How many records this run has found to be outdated, and how many bytes it had to hash.
    pub outdated: u64,
    pub hashed_bytes: usize,
}

pub fn hash_of(file: &MappedImage) -> u128 {
    let mut hasher = Xxh3Default::new();
    file.read_through(|piece| hasher.update(piece));
    hasher.digest128()
}

pub fn mvid_of(file: &MappedImage) -> [u8; 16] {
    file.identity().map(|(_, mvid)| mvid).unwrap_or_default()
}

impl Assemblies {
    pub fn new(records: Vec<Record>) -> Assemblies {
        let (found, is_current) = (records.iter().map(|_| OncePtr::default()).collect(), vec![false; records.len()]);
        Assemblies { found, loads: 0.into(), state: Mutex::new(State { records, is_current, ..State::default() }) }
    }

    #[inline]
    pub fn get(&self, runtime: &Runtime, record: u32) -> Result<Assembly, Obstacle> {
        let cell = self.found.get(record as usize).ok_or(Obstacle::Damaged)?;
        cell.get().map_or_else(
            || {
                let is_outdated = self.catch_up(runtime).records[record as usize].is_outdated;
                cell.get().ok_or(if is_outdated { Obstacle::Changed(record) } else { Obstacle::Assembly(record) })
            },
            Ok,
        )
    }

    /// Looks at the assemblies that have been loaded since it last did.
    pub fn catch_up(&self, runtime: &Runtime) -> MutexGuard<'_, State> {
        let (mut state, loads) = (self.state.lock(), runtime.progress().loads);
        if self.loads.load(Acquire) != loads {
            for assembly in runtime.assemblies().into_iter().filter(|assembly| assembly.is_lasting()) {
                if !state.seen.contains_key(&assembly) {
                    let record = self.record_for(&mut state, assembly);
                    if let Some(record) = record {
                        assembly.trust_definitions(&state.records[record as usize].valid_definitions);
                        _ = self.found[record as usize].get_or_make(|| Ok(assembly));
                    }
                    state.seen.insert(assembly, record);
                }
            }
            self.loads.store(loads, Release);
        }
        state
    }

    fn record_for(&self, state: &mut State, assembly: Assembly) -> Option<u32> {
        let (runtime, is_default) = (assembly.runtime(), assembly.context == LoadContext::DEFAULT);
        for number in 0..state.records.len() {
            let record = &state.records[number];
            let is_free = !record.is_outdated && self.found[number].get().is_none();
            if !is_free || record.is_in_default_context != is_default || record.name != assembly.name() {
                continue;
            }
            if record.is_framework == assembly.is_framework && state.has_content(number, &assembly.file) {
                return state.is_sound(runtime, number).then_some(number as u32);
            }
            // Other contexts may each have their own version.
            if is_default {
                state.outdate(runtime, number, "has changed");
            }
        }
        None
    }
}

impl State {
    fn has_content(&mut self, number: usize, file: &MappedImage) -> bool {
        let record = &mut self.records[number];
        if record.mvid != mvid_of(file) {
            return false;
        }
        if record.stamp.is_none() || record.stamp != file.stamp {
            self.hashed_bytes += record.hash.map_or(0, |_| file.size());
            if record.hash.is_none_or(|hash| hash != hash_of(file)) {
                return false;
            }
            record.stamp = file.stamp;
        }
        self.is_current[number] = true;
        true
    }

    /// Whether all that a record leads to is as it was.
    fn is_sound(&mut self, runtime: &Runtime, start: usize) -> bool {
        let mut reached = vec![start];
        for next in 0.. {
            let Some(&number) = reached.get(next) else { break };
            let is_there = |state: &mut State| {
                runtime.foresee(&state.records[number].name).is_some_and(|file| state.has_content(number, &file))
            };
            if self.records[number].is_outdated || !(self.is_current[number] || is_there(self)) {
                self.outdate(runtime, number, "has changed");
                self.outdate(runtime, start, "refers to one that has changed");
                return false;
            }
            for &other in &self.records[number].refers_to {
                reached.extend((!reached.contains(&(other as usize))).then_some(other as usize));
            }
        }
        true
    }

    fn outdate(&mut self, runtime: &Runtime, number: usize, cause: &str) {
        let record = &mut self.records[number];
        if !std::mem::replace(&mut record.is_outdated, true) {
            self.outdated += 1;
            runtime.events.emit(Event::NotRecalled(None, &format_args!("the assembly {} {cause}", record.name)));
        }
    }
}
