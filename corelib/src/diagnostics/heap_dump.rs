//! The heap as `dotnet-gcdump` reads it: a collection, within which come its types, roots, objects and references.
//!
//! The graph is copied while the world is stopped, and encoded afterwards, so the program never waits for the tool.

use super::record::{Bytes, Kind, Record};
use super::runtime_events::{
    BULK_EDGE, BULK_NODE, BULK_ROOT, BULK_TYPE, INSTANCE, MODULE_LOADED, module_payload, shortened,
};
use ilrun_vm::{Census, Object, RootKind, Thread, Ty};
use rustc_hash::FxHashMap;
use std::sync::Arc;

const ITEMS_PER_EVENT: usize = 1500;

#[derive(Default)]
pub struct Dump {
    /// The payload for each.
    types: Vec<Bytes>,
    type_indices: FxHashMap<usize, u32>,
    modules: FxHashMap<usize, Bytes>,
    roots: Vec<(u64, RootKind)>,
    nodes: Vec<Node>,
    /// Those of each node in turn.
    edges: Vec<u64>,
}

struct Node {
    address: u64,
    size: u64,
    ty: u32,
    edges: u32,
}

fn address_of(object: Object) -> u64 {
    object.address() as u64
}

impl Census for Dump {
    fn root(&mut self, object: Object, kind: RootKind) {
        self.roots.push((address_of(object), kind));
    }

    fn object(&mut self, object: Object, size: usize, references: &[Object]) {
        let ty = self.index_of(object.ty());
        self.nodes.push(Node { address: address_of(object), size: size as u64, ty, edges: references.len() as u32 });
        self.edges.extend(references.iter().copied().map(address_of));
    }
}

impl Dump {
    pub fn take(thread: &Thread) -> Dump {
        let mut dump = Dump::default();
        thread.take_census(&mut dump);
        dump
    }

    fn index_of(&mut self, ty: Ty) -> u32 {
        const IS_ARRAY: u32 = 8;
        const CLASS: u8 = 0x12;
        *self.type_indices.entry(ty.address()).or_insert_with(|| {
            self.modules.entry(ty.assembly.address()).or_insert_with(|| module_payload(ty.assembly));
            let head =
                Bytes::new().u32(1).u16(INSTANCE).u64(self.types.len() as u64 + 1).u64(ty.assembly.address() as u64);
            let head = head.u32(ty.token().0).u32(if ty.is_array() { IS_ARRAY } else { 0 }).raw(&[CLASS]);
            self.types.push(head.text(&shortened(ty.to_string())).u32(0));
            self.types.len() as u32
        })
    }

    pub fn records(&mut self) -> impl Iterator<Item = Record> {
        let root = |bytes: Bytes, &(address, kind): &(u64, RootKind)| {
            let kind = match kind {
                RootKind::Stack => 0,
                RootKind::FinalizerQueue => 1,
                RootKind::Handle => 2,
                RootKind::Immortal => 3,
            };
            bytes.u64(address).raw(&[kind]).u32(0).u64(0)
        };
        let node = |bytes: Bytes, it: &Node| bytes.u64(it.address).u64(it.size).u64(it.ty.into()).u64(it.edges.into());
        let modules = self.modules.drain().map(|(_, payload)| Record::new(&MODULE_LOADED, payload));
        let types = self.types.drain(..).map(|payload| Record::new(&BULK_TYPE, payload));
        let graph =
            bulk(&BULK_NODE, &self.nodes, node).chain(bulk(&BULK_EDGE, &self.edges, |bytes, &to| bytes.u64(to).u32(0)));
        modules.chain(types).chain(bulk(&BULK_ROOT, &self.roots, root)).chain(graph)
    }
}

fn bulk<T>(kind: &Arc<Kind>, items: &[T], add: impl Fn(Bytes, &T) -> Bytes) -> impl Iterator<Item = Record> {
    (0..).zip(items.chunks(ITEMS_PER_EVENT)).map(move |(index, items)| {
        Record::new(kind, items.iter().fold(Bytes::new().u32(index).u32(items.len() as u32).u16(INSTANCE), &add))
    })
}
