//! Gives machine code its address, and makes it known to stack walks.
//!
//! Direct calls are the only relocations. Every other address (of a type, a static, a helper) was known when the code was
//! generated, and is in it as a constant. A function must be registered before it first runs, since a collection or an
//! exception finds the maps and landing pads of a frame by its return address.

use crate::Error;
use crate::code_memory::CodeMemory;
use crate::error::internal;
use crate::generate::MachineCode;
use crate::lower::{Area, Site};
use crate::placement::site_of;
use crate::target::link_call;
use cranelift_codegen::ir::ExternalName;
use cranelift_codegen::{FinalizedMachExceptionHandler, FinalizedRelocTarget};
use ilrun_vm::{CallSite, CompiledCode, LandingPad, Method};
use std::ops::Range;

/// Copies the code to where it will run, points its direct calls at their callees, and gives its addresses.
pub fn link(method: Method, code: &MachineCode, memory: &mut CodeMemory) -> Result<Range<usize>, Error> {
    let buffer = &code.emitted.buffer;
    memory.place(method, buffer.data().len(), code.lowered.hot_loops.best_shift(buffer), |room, entry| {
        room.copy_from_slice(buffer.data());
        for relocation in buffer.relocs() {
            let FinalizedRelocTarget::ExternalName(ExternalName::User(name)) = &relocation.target else {
                return Err(internal(relocation));
            };
            let callee =
                code.lowered.callees[code.function.params.user_named_funcs()[*name].index as usize].unwrap_or(entry);
            let (offset, distance) = (relocation.offset as usize, callee as i64 + relocation.addend - entry as i64);
            let call = room[offset..].first_chunk_mut().expect("a call lies within its function");
            link_call(relocation.kind, call, distance - offset as i64)?;
        }
        Ok(())
    })
}

pub fn register(method: Method, code: MachineCode, addresses: Range<usize>) {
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
        positions: code.graph.positions,
    };
    // SAFETY: it describes the code that `link` has placed there.
    unsafe { method.register_code(described) };
}

/// Lowering has put the number of each call's [`Site`] in its source location.
fn call_sites(code: &MachineCode) -> Vec<CallSite> {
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
