//! Alias analysis: whether a store can change what a load would read.
//!
//! Two accesses from the same base alias only if their bytes overlap. Otherwise the answer comes from their [`Region`]s. A
//! field is no array element, static or slot, and two fields at different offsets are apart whatever their objects. An
//! access through a pointer of unknown origin may be to anything. The type of the data counts for almost nothing, because
//! `Unsafe.As` and explicit layouts let programs read memory as any type.

use crate::cfg::Loop;
use crate::graph::{Access, Graph, Op, Region, Value};
use ilrun_vm::Scalar;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Location {
    pub base: Value,
    pub access: Access,
}

impl Location {
    /// What a load or store touches, if it is ordinary memory.
    pub fn of(graph: &Graph, value: Value) -> Option<Location> {
        let (Op::Load(access) | Op::Store(access, _)) = graph[value].op else { return None };
        let is_ordinary = !matches!(access.region, Region::Immutable | Region::Thread | Region::Volatile);
        is_ordinary.then(|| Location { base: graph.resolve(graph[value].args[0]), access })
    }

    pub fn may_alias(self, other: Location, graph: &Graph) -> bool {
        use Region::*;
        let (a, b) = (self.access, other.access);
        let overlap = |x: i64, y: i64| {
            let (x, y) = (x + i64::from(a.offset), y + i64::from(b.offset));
            x < y + i64::from(b.scalar.size()) && y < x + i64::from(a.scalar.size())
        };
        if self.base == other.base {
            return overlap(0, 0);
        }
        // A reference is only ever written or read whole, or the collector would see a torn one.
        let splits_reference = |a: Scalar, b: Scalar| a == Scalar::Ref && (b.size() < 8 || b.is_float());
        if splits_reference(a.scalar, b.scalar) || splits_reference(b.scalar, a.scalar) {
            return false;
        }
        let address = |base: Value| match graph[base].op {
            Op::Const(operand) if !operand.has_blanks() => operand.bits(),
            _ => None,
        };
        match (a.region, b.region) {
            (Unknown, _) | (_, Unknown) | (Element, Element | Inside) | (Inside, Element) | (Frame, Frame) => true,
            (Field | Inside, Field | Inside) => overlap(0, 0),
            (Static, Static) => address(self.base).zip(address(other.base)).is_none_or(|(x, y)| overlap(x, y)),
            _ => false,
        }
    }
}

/// All that a loop stores to, or `None` if it may change anything.
pub fn stores_in(graph: &Graph, cycle: &Loop) -> Option<Vec<Location>> {
    // Filters run between a throw and its handler, those of callers too if the handler is a `finally`.
    if cycle.blocks.iter().filter_map(|&block| graph[block].end.handler()).any(|handler| cycle.contains(handler.to)) {
        return None;
    }
    let mut stores = Vec::new();
    for &value in cycle.blocks.iter().flat_map(|&block| &graph[block].nodes) {
        match graph[value].op {
            op if op.clobbers_memory() => return None,
            Op::Store(..) => stores.extend(Location::of(graph, value)),
            _ => {}
        }
    }
    Some(stores)
}
