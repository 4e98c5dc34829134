//! Stacks as the tools want them: lists of addresses, and at a session's end a *rundown* of the method at each.
//!
//! An interpreted or inlined method has no address, and machine code comes and goes. So each method that a session meets
//! gets a small range of its own where no code is, in whatever tier it runs. It is named then and there, so that the
//! session holds nothing that might be unloaded.

use super::record::{Bytes, Kind, Record};
use super::runtime_events::{INSTANCE, method_payload, module_payload};
use ilrun_vm::{Method, Thread};
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::hash::BuildHasher;

const RUNDOWN: &str = "Microsoft-Windows-DotNETRuntimeRundown";
const FIRST_ADDRESS: u64 = 1 << 32;
const RANGE_SIZE: u64 = 16;
/// Of a deeper stack, the outer frames are left out.
const MOST_FRAMES: usize = 512;

#[derive(Default)]
pub struct Addresses {
    /// Another method may come to have the address of one that is freed.
    known: FxHashMap<(usize, u64), u64>,
    methods: Vec<Bytes>,
    modules: FxHashMap<usize, Bytes>,
}

impl Addresses {
    /// It is the calling thread, or the world is stopped.
    pub fn stack_of(&mut self, thread: &Thread) -> Vec<u64> {
        let mut stack = Vec::new();
        thread.find_frame(|frame| {
            stack.extend((!frame.is_stub()).then(|| self.address_in(frame.shown_method())));
            stack.len() == MOST_FRAMES
        });
        stack
    }

    fn address_in(&mut self, method: Method) -> u64 {
        let start = FIRST_ADDRESS + RANGE_SIZE * self.methods.len() as u64;
        let key = (method.address(), FxBuildHasher.hash_one((method.owner, method.name())));
        if let std::collections::hash_map::Entry::Vacant(place) = self.known.entry(key) {
            place.insert(start);
            self.methods.push(method_payload(method, start, start..start + RANGE_SIZE, None));
            let assembly = method.owner.assembly;
            self.modules.entry(assembly.address()).or_insert_with(|| module_payload(assembly));
        }
        self.known[&key] + RANGE_SIZE / 2
    }

    pub fn into_rundown(self) -> Vec<Record> {
        const BEGIN: u32 = 148;
        const METHOD: u32 = 144;
        const MODULE: u32 = 154;
        const END: u32 = 146;
        let mark = || vec![Bytes::new().u16(INSTANCE)];
        let parts = [
            (BEGIN, 1, mark()),
            (METHOD, 2, self.methods),
            (MODULE, 2, self.modules.into_values().collect()),
            (END, 1, mark()),
        ];
        let records = |(id, version, payloads): (u32, u32, Vec<Bytes>)| {
            let kind = Kind::known(RUNDOWN, id, version, 0, 4);
            payloads.into_iter().map(move |payload| Record::new(&kind, payload))
        };
        parts.into_iter().flat_map(records).collect()
    }
}
