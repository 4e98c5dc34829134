//! Gives machine code its address, makes it known to stack walks, and keeps its direct calls up to date.
//!
//! Direct calls are the only relocations. Every other address (of a type, a static, a helper) was known when the code was
//! generated, and is in it as a constant. A function must be registered before it first runs, since a collection or an
//! exception finds the maps and landing pads of a frame by its return address.
//!
//! A direct call bypasses its callee's entry word, so it does not follow by itself when that changes. The linker lists the
//! direct calls of each method, and [`Linker::relink`] points them at what the word now holds. One lock covers reading the
//! word and listing the call. So once a method has been relinked, nothing leads to its old code, not even a function
//! that was being compiled meanwhile. Until then old code is merely out of date, and still right.

use crate::code_memory::{CodeMemory, Lease, Packed, Paged};
use crate::error::internal;
use crate::generate::MachineCode;
use crate::lower::{Area, Site};
use crate::placement::site_of;
use crate::target::link_call;
use crate::{Error, Settings};
use cranelift_codegen::binemit::Reloc;
use cranelift_codegen::ir::ExternalName;
use cranelift_codegen::{FinalizedMachExceptionHandler, FinalizedRelocTarget};
use ilrun_vm::events::Level;
use ilrun_vm::{CallSite, CompiledCode, LandingPad, Method, Registration, StoppedWorld};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use std::ops::Range;
use std::sync::{Arc, Weak};

/// The code memory of one runtime, which its compilers share. It must outlive every thread that may run that code.
pub struct Linker(Mutex<Linked>);

struct Linked {
    memory: CodeMemory,
    callees: FxHashMap<Method, Callee>,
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
    kind: Reloc,
    addend: i8,
}

/// Machine code in its place. Dropping it frees the place.
pub struct Function {
    registration: Registration,
    _lease: Lease,
}

impl Function {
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
        Ok(Linker(Mutex::new(Linked { memory, callees: FxHashMap::default() })))
    }

    /// Copies the code to where it will run, points its direct calls at their callees, and registers it.
    pub(crate) fn link(&self, method: Method, code: MachineCode) -> Result<Arc<Function>, Error> {
        let (buffer, linked) = (&code.emitted.buffer, &mut *self.0.lock());
        let mut calls = Vec::new();
        for relocation in buffer.relocs() {
            let FinalizedRelocTarget::ExternalName(ExternalName::User(name)) = &relocation.target else {
                return Err(internal(relocation));
            };
            let callee = code.lowered.callees[code.function.params.user_named_funcs()[*name].index as usize];
            let target = (callee != method || code.graph.is_loop).then(|| linked.target_of(callee)).transpose()?;
            let (offset, kind, addend) =
                (relocation.offset, relocation.kind, relocation.addend.try_into().map_err(internal)?);
            calls.push((callee, target, DirectCall { caller: Weak::new(), offset, kind, addend }));
        }
        let shift = (code.level == Level::Optimized).then(|| code.lowered.hot_loops.best_shift(buffer));
        let (entry, lease) = linked.memory.place(buffer.data().len(), shift, |room, entry| {
            room.copy_from_slice(buffer.data());
            calls.iter().try_for_each(|(_, target, call)| {
                let bytes = room[call.offset as usize..].first_chunk_mut().expect("a call lies within its function");
                call.point_at(target.unwrap_or(entry), entry, bytes)
            })
        })?;
        let addresses = entry..entry + buffer.data().len();
        let function = Arc::new(Function { registration: register(method, code, addresses), _lease: lease });
        for (callee, _, call) in calls.into_iter().filter(|(callee, ..)| !callee.is_collectible()) {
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
        if let Some(entry) = method.compiled_entry() {
            return Ok(entry);
        }
        let forwarder = &mut self.callees.entry(method).or_default().forwarder;
        if let Some((entry, _)) = forwarder {
            return Ok(*entry);
        }
        let code = ilrun_vm::forwarder(method);
        let write = |room: &mut [u8], _| {
            room.copy_from_slice(&code);
            Ok(())
        };
        Ok(forwarder.insert(self.memory.place(code.len(), None, write)?).0)
    }
}

impl DirectCall {
    /// Given its bytes, in the function that starts at `entry`.
    fn point_at(&self, target: usize, entry: usize, bytes: &mut [u8; 4]) -> Result<(), Error> {
        link_call(self.kind, bytes, target as i64 + i64::from(self.addend) - entry as i64 - i64::from(self.offset))
    }
}

fn register(method: Method, code: MachineCode, addresses: Range<usize>) -> Registration {
    let locate = |(slot, within): &Area| {
        let start = code.frame_offset(*slot);
        start + within.start as i32..start + within.end as i32
    };
    let described = CompiledCode {
        addresses,
        call_sites: call_sites(&code),
        locals_slot: code.lowered.locals_slot.map(|slot| code.frame_offset(slot)),
        is_osr: code.graph.is_loop,
        areas: code.lowered.areas.iter().map(locate).collect(),
        lasting_areas: code.lowered.lasting_areas.iter().map(locate).collect(),
        positions: code.graph.positions.into(),
    };
    // SAFETY: it describes the code that has been placed there, which gets no frame until someone unsafely installs it.
    unsafe { method.runtime().register_code(described) }
}

/// Lowering has put the number of each call's [`Site`] in its source location.
fn call_sites(code: &MachineCode) -> Box<[CallSite]> {
    let (buffer, locations) = (&code.emitted.buffer, code.emitted.buffer.get_srclocs_sorted());
    let sites = buffer.call_sites().map(|site| {
        let location = &locations[locations.partition_point(|location| location.end < site.ret_addr)];
        let landing_pad = site.exception_handlers.iter().find_map(|handler| match *handler {
            FinalizedMachExceptionHandler::Default(offset) => {
                Some(LandingPad { offset, frame_size: site.frame_offset? })
            }
            _ => None,
        });
        let Site { position, live } = code.lowered.sites[site_of(location.loc) as usize];
        CallSite { return_offset: site.ret_addr, position, landing_pad, live }
    });
    sites.collect()
}
