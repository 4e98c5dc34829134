//! Gives machine code its address, makes it known to stack walks, and keeps its direct calls up to date.
//!
//! Linking writes in the word of each symbol, and the distance of each direct call. A function must be registered before it
//! first runs, since a collection or an exception finds the maps and landing pads of a frame by its return address.
//!
//! A direct call bypasses its callee's entry word, so it does not follow by itself when that changes. The linker lists the
//! direct calls of each method, and [`Linker::relink`] points them at what the word now holds. One lock covers reading the
//! word and listing the call. So once a method has been relinked, nothing leads to its old code, not even a function
//! that was being compiled meanwhile. Until then old code is merely out of date, and still right.

use crate::baseline::Routine;
use crate::code_memory::{CodeMemory, Lease, Packed, Paged};
use crate::error::internal;
use crate::relocatable::{Relocatable, Relocation, RelocationKind};
use crate::target::link_call;
use crate::{Error, Settings};
use ilrun_vm::{CompiledCode, Filling, Method, Registration, Runtime, StoppedWorld, Symbol};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::collections::hash_map::Entry;
use std::ops::Range;
use std::sync::{Arc, Weak};

/// The code memory of one runtime, which its compilers share. It must outlive every thread that may run that code.
pub struct Linker(Mutex<Linked>);

struct Linked {
    memory: CodeMemory,
    callees: FxHashMap<Method, Callee>,
    routines: FxHashMap<Routine, (usize, Lease)>,
}

#[derive(Default)]
struct Callee {
    calls: Vec<DirectCall>,
    /// Where they lead while the method has no code.
    forwarder: Option<(usize, Lease)>,
}

struct DirectCall {
    caller: Weak<Function>,
    offset: u32,
    kind: RelocationKind,
    addend: i8,
}

/// Machine code in its place. Dropping it frees the place.
pub struct Function {
    registration: Registration,
    /// In a template, what each word of an instance's table stands for, and whether the code makes objects of that.
    blanks: Box<[(Symbol, bool)]>,
    _lease: Lease,
}

impl Function {
    /// The words that a template's code needs in order to run one of its instances.
    pub fn table_for(&self, instance: Method) -> ilrun_vm::Result<Box<[usize]>> {
        let filling = Filling::of(instance).ok_or_else(ilrun_vm::Error::unshareable)?;
        let word = |&(symbol, is_instantiated): &(Symbol, bool)| {
            let symbol = filling.symbol(symbol)?;
            match symbol {
                Symbol::Type(ty) if is_instantiated => ty.prepare_for_instances(),
                Symbol::Method(method) if method.is_virtual() => _ = method.dispatch(),
                _ => {}
            }
            symbol.word(instance.runtime()).ok_or_else(ilrun_vm::Error::unshareable)
        };
        self.blanks.iter().map(word).collect()
    }

    pub fn addresses(&self) -> Range<usize> {
        self.registration.addresses()
    }

    /// The bytes that it takes, with its maps.
    pub fn size(&self) -> usize {
        self.addresses().len() + self.registration.size()
    }
}

impl Linker {
    pub fn new(settings: &Settings) -> Result<Linker, Error> {
        // A system that refuses this could never be given code.
        ilrun_vm::synchronize_cores()?;
        let memory = match settings.needs_paged_code() {
            true => CodeMemory::Paged(Paged::new()?),
            false => CodeMemory::Packed(Packed::new()?),
        };
        Ok(Linker(Mutex::new(Linked { memory, callees: FxHashMap::default(), routines: FxHashMap::default() })))
    }

    /// Copies a method's code to where it will run, fills in its relocations, and registers it.
    ///
    /// # Safety
    /// The blueprint is as the compiler made it for this method, and each symbol stands for the same as it did then.
    pub unsafe fn link(&self, method: Method, code: &Relocatable) -> Result<Arc<Function>, Error> {
        let (runtime, blueprint, scopes) = (method.runtime(), &code.blueprint, code.scopes()?);
        let word_of = |symbol: &Symbol| symbol.word(runtime).ok_or_else(|| Error::Internal(format!("no {symbol}")));
        let words: SmallVec<[usize; 32]> = code.symbols.iter().map(word_of).collect::<Result<_, _>>()?;
        let (linked, mut calls) = (&mut *self.0.lock(), SmallVec::<[_; 16]>::new());
        for &Relocation { offset, kind, symbol, addend } in &blueprint.relocations {
            match (kind, code.symbols[symbol as usize]) {
                (RelocationKind::Instantiated, Symbol::Type(ty)) => ty.prepare_for_instances(),
                (RelocationKind::X86Call | RelocationKind::Arm64Call, Symbol::Method(callee)) => {
                    let target =
                        (callee != method || blueprint.is_loop()).then(|| linked.target_of(callee)).transpose()?;
                    let addend = addend.try_into().map_err(internal)?;
                    calls.push((Some(callee), target, DirectCall { caller: Weak::new(), offset, kind, addend }));
                }
                (RelocationKind::Routine(routine), _) => {
                    let call =
                        DirectCall { caller: Weak::new(), offset, kind: RelocationKind::X86Call, addend: addend as i8 };
                    calls.push((None, Some(linked.routine(routine, runtime)?), call));
                }
                _ => {}
            }
        }
        let (entry, lease) =
            linked.memory.place(blueprint.size(), blueprint.shift.map(usize::from), |room, entry| {
                room.copy_from_slice(&blueprint.bytes);
                for &Relocation { offset, kind, symbol, addend } in &blueprint.relocations {
                    if matches!(kind, RelocationKind::Word | RelocationKind::Instantiated) {
                        let word = words[symbol as usize].wrapping_add_signed(addend as isize);
                        room[offset as usize..][..8].copy_from_slice(&word.to_le_bytes());
                    }
                }
                calls.iter().try_for_each(|(_, target, call)| {
                    let bytes =
                        room[call.offset as usize..].first_chunk_mut().expect("a call lies within its function");
                    call.point_at(target.unwrap_or(entry), entry, bytes)
                })
            })?;
        let described =
            CompiledCode { addresses: entry..entry + blueprint.size(), layout: blueprint.layout.clone(), scopes };
        let blanks =
            blueprint.blanks.iter().map(|&(symbol, is_made)| (code.symbols[symbol as usize], is_made)).collect();
        // SAFETY: it describes the code that has been placed there, which gets no frame until someone unsafely installs it.
        let registration = unsafe { runtime.register_code(described) };
        let function = Arc::new(Function { registration, blanks, _lease: lease });
        for (callee, _, call) in calls {
            let Some(callee) = callee.filter(|callee| !callee.is_collectible()) else { continue };
            let listed = &mut linked.callees.entry(callee).or_default().calls;
            if listed.len() == listed.capacity() {
                listed.retain(|call| call.caller.strong_count() > 0);
                listed.reserve(listed.len() / 2);
            }
            listed.push(DirectCall { caller: Arc::downgrade(&function), ..call });
        }
        Ok(function)
    }

    pub fn has_direct_callers(&self, method: Method) -> bool {
        self.0.lock().callees.get(&method).is_some_and(|callee| !callee.calls.is_empty())
    }

    /// Points the direct calls of these methods at what their entry words hold now.
    pub fn relink(&self, methods: &[Method], _: StoppedWorld) -> Result<(), Error> {
        let linked = &mut *self.0.lock();
        for &method in methods {
            if !linked.callees.contains_key(&method) {
                continue;
            }
            let target = linked.target_of(method)?;
            for call in &linked.callees[&method].calls {
                let Some(caller) = call.caller.upgrade() else { continue };
                let entry = caller.addresses().start;
                // SAFETY: the call is in that function, and the world is stopped.
                unsafe {
                    linked.memory.patch(entry + call.offset as usize, |bytes| call.point_at(target, entry, bytes))
                }?;
            }
        }
        Ok(ilrun_vm::synchronize_cores()?)
    }
}

impl Linked {
    fn target_of(&mut self, method: Method) -> Result<usize, Error> {
        if let Some(entry) = method.direct_entry() {
            return Ok(entry);
        }
        let forwarder = &mut self.callees.entry(method).or_default().forwarder;
        if let Some((entry, _)) = forwarder {
            return Ok(*entry);
        }
        Ok(forwarder.insert(self.memory.place_complete(&ilrun_vm::forwarder(method))?).0)
    }

    fn routine(&mut self, routine: Routine, runtime: &Runtime) -> Result<usize, Error> {
        Ok(match self.routines.entry(routine) {
            Entry::Occupied(known) => known.get().0,
            Entry::Vacant(place) => place.insert(self.memory.place_complete(&routine.code(runtime))?).0,
        })
    }
}

impl DirectCall {
    /// Given its bytes, in the function that starts at `entry`.
    fn point_at(&self, target: usize, entry: usize, bytes: &mut [u8; 4]) -> Result<(), Error> {
        link_call(self.kind, bytes, target as i64 + i64::from(self.addend) - entry as i64 - i64::from(self.offset))
    }
}
