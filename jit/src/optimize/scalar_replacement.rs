//! Scalar replacement: turns memory that nothing else can see into SSA values. That is the fields of structs in slots,
//! and of objects that never leave the function.
//!
//! A slot or a new object *escapes* if its address is used as anything but the base of a load or a store: passed, stored,
//! compared or carried along an edge. In one that does not, each field that is only ever accessed whole, or as lanes of one
//! vector, becomes a variable. A store defines the variable, a load reads it, and `definitions` joins the definitions where
//! paths meet. The allocation is then unused, and `cleanup` removes it. An object with a finaliser always stays.

use super::definitions::Definitions;
use super::simplify::simplify;
use crate::cfg::Cfg;
use crate::graph::{Access, BlockRef, Graph, Node, Op, Region, Value};
use cranelift_entity::EntitySet;
use ilrun_ir::{Lane, Num, UnaryOp, VectorOp};
use ilrun_vm::Scalar;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// Each variable costs memory for each block that it is live in. A function may have this many such blocks, and some
/// more for each of its nodes.
const LIVE_BLOCKS: usize = 1 << 16;
const LIVE_BLOCKS_PER_NODE: usize = 4;

/// Part of a slot or a new object: its base and offset.
type Variable = (Value, i32);

struct Replacer<'a> {
    graph: &'a mut Graph,
    /// The type that each variable is carried as.
    variables: FxHashMap<Variable, Num>,
    /// The same, by slot or object.
    fields: FxHashMap<Value, SmallVec<[(i32, Num); 4]>>,
    /// For the fields that are lanes of a vector that is a variable, that vector.
    lanes: FxHashMap<Variable, Variable>,
    definitions: Definitions<'a, Variable>,
}

/// Tells whether anything was replaced.
pub fn run(graph: &mut Graph, cfg: &mut Cfg) -> bool {
    let (variables, lanes) = find_variables(graph, cfg);
    if variables.is_empty() {
        return false;
    }
    let mut fields: FxHashMap<Value, SmallVec<_>> = FxHashMap::default();
    variables.iter().for_each(|(&(base, offset), &num)| fields.entry(base).or_default().push((offset, num)));
    let mut replacer = Replacer { graph, variables, fields, lanes, definitions: Definitions::new(cfg) };
    let unresolved: Vec<_> = cfg.order.iter().flat_map(|&block| replacer.rewrite_block(block)).collect();
    for (block, variable, placeholder) in unresolved {
        let value = replacer.definitions.value_at_entry(replacer.graph, block, variable, replacer.variables[&variable]);
        replacer.graph.replace(placeholder, value);
    }
    true
}

fn access_of(node: &Node) -> Option<Access> {
    if let Op::Load(access) | Op::Store(access, _) = node.op { Some(access) } else { None }
}

/// The parts of slots and objects that are only ever loaded and stored, and always whole or by lanes.
fn find_variables(graph: &Graph, cfg: &Cfg) -> (FxHashMap<Variable, Num>, FxHashMap<Variable, Variable>) {
    let mut escapes = EntitySet::with_capacity(graph.nodes.len());
    let mut accesses: FxHashMap<Value, SmallVec<[Access; 4]>> = FxHashMap::default();
    // For each slot and object, the ranks of the first and the last block that access it.
    let mut spans = FxHashMap::<Value, (usize, usize)>::default();
    for (rank, block) in cfg.order.iter().map(|&block| &graph[block]).enumerate() {
        for node in block.nodes.iter().map(|&value| &graph[value]) {
            let is_private = |access: &Access| match graph[node.args[0]].op {
                Op::Slot(slot) => access.region == Region::Slot && !graph.slots[slot].is_observed,
                Op::New(ty) => {
                    matches!(access.region, Region::Field | Region::Inside) && access.offset >= 8 && !ty.has_finalizer()
                }
                _ => false,
            };
            let access = access_of(node).filter(is_private);
            if let Some(access) = access {
                spans.entry(node.args[0]).or_insert((rank, rank)).1 = rank;
                let known = accesses.entry(node.args[0]).or_default();
                if !known.contains(&access) {
                    known.push(access);
                }
            }
            escapes.extend(node.args[usize::from(access.is_some())..].iter().copied());
        }
        escapes.extend(block.end.uses());
    }
    let (mut variables, mut lanes) = (FxHashMap::default(), FxHashMap::default());
    let mut candidates: Vec<_> = accesses.iter().filter(|&(&base, _)| !escapes.contains(base)).collect();
    let cost = |base: &Value| (spans[base].1 - spans[base].0) * accesses[base].len();
    candidates.sort_unstable_by_key(|&(base, _)| (cost(base), *base));
    let size: usize = cfg.order.iter().map(|&block| graph[block].nodes.len()).sum();
    let mut budget = Some(LIVE_BLOCKS + LIVE_BLOCKS_PER_NODE * size);
    for (&base, accesses) in candidates {
        budget = budget.and_then(|left| left.checked_sub(cost(&base)));
        if budget.is_none() {
            break;
        }
        let span = |access: &Access| access.offset..access.offset + access.scalar.size() as i32;
        let clash =
            |a: &Access, b: &Access| span(a) != span(b) && span(a).start < span(b).end && span(b).start < span(a).end;
        let is_lane = |part: &Access, whole: &Access| {
            let (start, size) = (part.offset - whole.offset, part.scalar.size() as i32);
            whole.scalar == Scalar::V128 && part.scalar != Scalar::Ref && (0..16).contains(&start) && start % size == 0
        };
        for access in accesses {
            let overlapping = || accesses.iter().filter(|other| clash(access, other));
            if overlapping().all(|other| is_lane(other, access)) {
                variables.entry((base, access.offset)).or_insert(Num::of(access.scalar));
                lanes.extend(overlapping().map(|lane| ((base, lane.offset), (base, access.offset))));
            }
        }
    }
    (variables, lanes)
}

impl Replacer<'_> {
    /// Replaces a block's loads and stores. A value from before the block gets a placeholder, which is returned.
    fn rewrite_block(&mut self, block: BlockRef) -> Vec<(BlockRef, Variable, Value)> {
        let (mut nodes, mut unresolved) = (Vec::new(), Vec::new());
        for value in std::mem::take(&mut self.graph[block].nodes) {
            let node = self.graph[value].clone();
            if let Op::New(_) = node.op {
                for &(offset, num) in self.fields.get(&value).into_iter().flatten() {
                    self.definitions.at_exit.insert((block, (value, offset)), self.graph.int(num, 0));
                }
            }
            let replaced = access_of(&node).and_then(|access| {
                let part = (node.args[0], access.offset);
                let variable = self.lanes.get(&part).copied().unwrap_or(part);
                Some((access, variable, *self.variables.get(&variable)?))
            });
            let Some((Access { scalar, offset, .. }, variable, num)) = replaced else {
                nodes.push(value);
                continue;
            };
            let mut held = |this: &mut Self| {
                *this.definitions.at_exit.entry((block, variable)).or_insert_with(|| {
                    unresolved.push_mut((block, variable, this.graph.add(Node::new(Op::Param(block), num, &[])))).2
                })
            };
            let mut append = |graph: &mut Graph, mut node: Node| {
                node.args.iter_mut().for_each(|arg| *arg = graph.resolve(*arg));
                simplify(graph, &mut node).unwrap_or_else(|| *nodes.push_mut(graph.add(node)))
            };
            if num == Num::V128 && scalar != Scalar::V128 {
                let (vector, lane) = (held(self), Lane::of(scalar));
                let number = self.graph.int(Num::I32, i64::from(offset - variable.1) / i64::from(scalar.size()));
                if let Op::Store(..) = node.op {
                    let insert = Node::new(Op::Vector(VectorOp::Insert, lane), num, &[vector, node.args[1], number]);
                    self.definitions.at_exit.insert((block, variable), append(self.graph, insert));
                } else {
                    let extract = Node::new(Op::Vector(VectorOp::Extract, lane), node.num, &[vector, number]);
                    let loaded = append(self.graph, extract);
                    self.graph.replace(value, loaded);
                }
                continue;
            }
            let mut convert = |graph: &mut Graph, op: Option<UnaryOp>, value: Value| {
                let (value, Some(op)) = (graph.resolve(value), op) else { return value };
                append(graph, Node::new(Op::Unary(op, graph[value].num), op.result(graph[value].num), &[value]))
            };
            let reinterpret = (Num::of(scalar) != num).then_some(UnaryOp::Reinterpret);
            if let Op::Store(..) = node.op {
                self.definitions.at_exit.insert((block, variable), convert(self.graph, reinterpret, node.args[1]));
                continue;
            }
            let held = held(self);
            let loaded = convert(self.graph, reinterpret.or(UnaryOp::narrowing(scalar)), held);
            self.graph.replace(value, loaded);
        }
        self.graph[block].nodes = nodes;
        unresolved
    }
}
