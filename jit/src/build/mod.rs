//! Builds the SSA graph of a method, or of one of its loops, inlining as it goes.
//!
//! Blocks are visited in reverse postorder with the value of each register at hand, so an assignment makes no node.
//! `flow` says beforehand which registers meet at joins, and `join` gives those their parameters. A struct, or a register
//! whose address is taken, goes in a stack slot, for scalar replacement to take out again.
//!
//! To inline a call, the builder opens a scope for the callee, and goes on in the same graph. Each node is simplified as it
//! is made, so constants and exact types reach the callees, and the branches that they decide are never built. Each block
//! gets a weight from the interpreter's profile, scaled by the weight of the call that it was inlined at.

mod bodies;
mod c_calls;
mod calls;
mod debuggable;
mod entry;
pub mod flow;
pub mod inlining;
mod instructions;
mod join;
mod memory;
pub mod probes;

use crate::cfg::table;
use crate::graph::{BlockRef, Edge, Exit, Graph, Node, Op, Position, Terminator, Value};
use crate::optimize::simplify::{decide, simplify};
pub use bodies::Bodies;

use crate::{Error, Job, Optimization, Settings};
use cranelift_entity::{EntitySet, PrimaryMap, SecondaryMap};
use flow::{Flow, Home};
use ilrun_ir::{self as ir, BlockId, Body, Cond, Num, Operand, Reg};
use ilrun_vm::{Ptr, Repr, Scalar, Thread};
use join::Join;
use rustc_hash::FxHashMap;
use std::sync::Arc;

/// Fewer entries than this say little about which blocks are cold.
const TRUSTED_SAMPLES: u32 = 30;
/// A case of a `switch` gets a test of its own if it takes this share of what reaches that test.
const LIKELY_SHARE: f32 = 0.45;
const MAX_LIKELY_CASES: usize = 3;

/// A method with more IR than this stays interpreted, and so does one whose analysis would take more bits.
const MAX_INSTRUCTIONS: usize = 40_000;
const MAX_LIVENESS_BITS: usize = 1 << 28;

struct Builder<'a> {
    graph: Graph,
    bodies: &'a mut Bodies,
    settings: &'a Settings,
    job: Job,
    /// Whether some guard counts its failures.
    has_watched_guard: bool,
    /// In code for a loop, the block that tests whether to leave it, and the flag.
    way_out: Option<(BlockRef, Value)>,
    /// The method being compiled, then each that is being inlined into the one before.
    scopes: Vec<Scope>,
    /// The block being filled, or `None` where control cannot reach.
    current: Option<BlockRef>,
    positions: FxHashMap<Position, u32>,
    handler_count: u32,
    spent: inlining::Spent,
    thread: Value,
    /// The address of the locals that are in the interpreter's layout.
    frame: Option<Value>,
    /// Where the function puts a result that does not fit in registers.
    result_address: Option<Value>,
    /// Where debuggable code stores the IL offset that it has reached, once past its prologue.
    il_offset_cell: Option<Value>,
}

/// One copy of a method's body.
struct Scope {
    body: Ptr<Body>,
    flow: Arc<Flow>,
    /// Each register's current value, or its address if it is in memory.
    values: SecondaryMap<Reg, Option<Value>>,
    joins: PrimaryMap<BlockId, Option<Join>>,
    block: BlockId,
    il_offset: u32,
    caller: Option<u32>,
    first_handler: u32,
    /// The weight of its entry, and how often the interpreter saw that.
    weight: f32,
    samples: u32,
    /// The blocks that have never run, and that one which has leads to.
    frontier: EntitySet<BlockId>,
    /// For an inlined method: where its result goes.
    continuation: Option<Continuation>,
}

/// Where the paths of a call meet again.
struct Continuation {
    join: Join,
    /// Where a struct result goes. A scalar is the join's parameter.
    destination: Option<Value>,
    /// Whether the call is a tail call of the function's, as are then those of a callee that is inlined.
    is_tail: bool,
}

impl Scope {
    fn join(&mut self, graph: &mut Graph, to: BlockId) -> &mut Join {
        let (body, flow) = (self.body, &self.flow);
        let share = match (body.profile.count(to), self.samples) {
            _ if matches!(body.block(to).terminator, ir::Terminator::Unreachable | ir::Terminator::Dispatch { .. }) => {
                0.0
            }
            (_, 0) => 1.0,
            (0, samples) if samples < TRUSTED_SAMPLES => 0.5 / samples as f32,
            (count, samples) => count as f32 / samples as f32,
        };
        self.joins[to].get_or_insert_with(|| {
            let (weight, nums) = (share * self.weight, flow.carried(to).map(|reg| num_of(body.reg(reg).repr)));
            let is_tangled = flow.is_cycle_head.contains(to) && !flow.assigned_in_loop.contains_key(&to);
            if is_tangled { Join::with_params(graph, weight, nums) } else { Join::new(graph, weight) }
        })
    }

    /// How often the branch that ends the current block went the first way.
    fn share(&self, then: BlockId, otherwise: BlockId) -> Option<f32> {
        let [total, first, second] = [self.block, then, otherwise].map(|block| self.body.profile.count(block) as f32);
        // A block that other paths lead to has their counts too.
        let is_exact = |block: BlockId| !self.flow.is_join.contains(block);
        let share = match () {
            () if is_exact(otherwise) => 1.0 - second / total,
            () if is_exact(then) => first / total,
            () => first.min(total) / (first.min(total) + second.min(total)),
        };
        (total >= TRUSTED_SAMPLES as f32 / 4.0 && share.is_finite()).then(|| share.clamp(0.0, 1.0))
    }
}

fn num_of(repr: Repr) -> Num {
    if let Repr::Scalar(scalar) = repr { Num::of(scalar) } else { Num::I64 }
}

/// The graph of a whole method, or of one of its loops.
pub fn build(job: Job, bodies: &mut Bodies, settings: &Settings) -> Result<Graph, Error> {
    let body = bodies.open(job.method)?;
    if body.size() > MAX_INSTRUCTIONS || body.blocks.len() * body.regs.len() > MAX_LIVENESS_BITS {
        return Err(Error::TooLarge);
    }
    if settings.verify {
        ilrun_ir::verify(&body).map_err(|fault| Error::Internal(format!("invalid IR: {fault}")))?;
    }
    let loop_header = job.loop_header;
    let mut graph = Graph::default();
    graph.is_provisional = job.method.has_blanks();
    let (entry, thread) = (graph.add_block(1.0), graph.add(Node::new(Op::Thread, Num::I64, &[])));
    let mut builder = Builder {
        graph,
        bodies,
        settings,
        job,
        has_watched_guard: false,
        way_out: None,
        scopes: Vec::new(),
        current: Some(entry),
        positions: FxHashMap::default(),
        handler_count: 0,
        spent: Default::default(),
        thread,
        frame: None,
        result_address: None,
        il_offset_cell: None,
    };
    let start = loop_header.unwrap_or(BlockId(0));
    let mut flow = Flow::new(&body, loop_header);
    let is_debuggable = settings.is_debuggable && loop_header.is_none();
    if is_debuggable {
        flow.keep_variables(&body);
    }
    builder.open_scope(body, Arc::new(flow), start, None);
    // The first position is that of the polls.
    builder.position();
    if loop_header.is_some() {
        builder.enter_loop(start)
    } else {
        builder.enter_method()
    }
    if is_debuggable {
        builder.note_variables();
    }
    builder.build_blocks(start);
    builder.close_needless_way_out();
    Ok(builder.graph)
}

impl Builder<'_> {
    fn scope(&mut self) -> &mut Scope {
        self.scopes.last_mut().expect("a method is being built")
    }

    fn weight(&self) -> f32 {
        self.current.map_or(0.0, |block| self.graph[block].weight)
    }

    fn open_scope(&mut self, body: Ptr<Body>, flow: Arc<Flow>, start: BlockId, continuation: Option<Continuation>) {
        self.graph.assumptions.use_body(body.method);
        let caller = continuation.is_some().then(|| self.position());
        self.scopes.push(Scope {
            body,
            flow,
            values: table(body.regs.len(), None),
            joins: body.blocks.keys().map(|_| None).collect(),
            // The entry block is under no handler, and neither is what leads up to it.
            block: BlockId(0),
            il_offset: body.block(start).il_offset,
            caller,
            first_handler: self.handler_count,
            weight: self.weight(),
            samples: body.profile.count(start),
            frontier: EntitySet::new(),
            continuation,
        });
        self.handler_count += body.handlers.len() as u32;
    }

    fn position(&mut self) -> u32 {
        let Scope { body, il_offset, first_handler, caller, .. } = *self.scope();
        let position = Position { method: body.method, il_offset, first_handler, caller };
        *self.positions.entry(position).or_insert_with(|| {
            self.graph.positions.push(position);
            self.graph.positions.len() as u32 - 1
        })
    }

    fn build_blocks(&mut self, start: BlockId) {
        let (body, flow) = (self.scope().body, self.scope().flow.clone());
        self.jump(start);
        for (position, &id) in flow.order.iter().enumerate() {
            let scope = self.scopes.last_mut().expect("a method is being built");
            // A cycle with a second way in may be entered there alone, and come round to its head only later.
            let is_reached = |block: BlockId| scope.joins[block].is_some();
            if flow.is_cycle_head.contains(id) && !is_reached(id) && flow.comes_back_to(&body, position, is_reached) {
                scope.join(&mut self.graph, id);
            }
            let Some(join) = &mut scope.joins[id] else { continue };
            let assigned = flow.assigned_in_loop.get(&id);
            let may_change = flow.carried(id).map(|reg| assigned.is_some_and(|assigned| assigned.contains(reg)));
            let values = join.enter(&mut self.graph, may_change);
            for (reg, value) in flow.carried(id).zip(values) {
                scope.values[reg] = Some(value);
            }
            (self.current, scope.block) = (Some(join.block), id);
            if flow.is_exit.contains(id) {
                self.leave_loop(id);
                continue;
            }
            if self.scopes.len() == 1 && self.job.loop_header == Some(id) {
                self.offer_way_out(id);
            }
            self.probe_block(id);
            for inst in &body.block(id).insts {
                if self.current.is_some() {
                    self.reach(inst.il_offset);
                    self.instruction(&inst.item);
                }
            }
            if self.current.is_some() {
                self.reach(body.block(id).end_offset);
                self.mark_cold_edges(&body.block(id).terminator);
                self.terminator(&body.block(id).terminator);
            }
        }
    }

    /// An edge to a block of the scope at this depth, carrying that scope's registers.
    fn edge_in(&mut self, depth: usize, to: BlockId) -> Edge {
        let (scope, graph) = (&mut self.scopes[depth], &mut self.graph);
        let flow = &scope.flow;
        let args = flow.carried(to).map(|reg| scope.values[reg].expect("a live register has a value")).collect();
        scope.join(graph, to).edge(self.current.expect("a block is open"), args)
    }

    fn edge(&mut self, to: BlockId) -> Edge {
        self.edge_in(self.scopes.len() - 1, to)
    }

    /// The edge that an exception takes from the scopes below this depth, if any of them has a handler.
    fn unwind_edge(&mut self, depth: usize) -> Option<Edge> {
        let handler = |(depth, scope): (usize, &Scope)| Some((depth, scope.body.block(scope.block).unwind?));
        let (depth, dispatch) = self.scopes[..depth].iter().enumerate().rev().find_map(handler)?;
        Some(self.edge_in(depth, dispatch))
    }

    fn end(&mut self, terminator: Terminator) {
        let block = self.current.take().expect("a block is open");
        self.graph[block].end = terminator;
    }

    fn jump(&mut self, to: BlockId) {
        let edge = self.edge(to);
        self.end(Terminator::jump(edge));
    }

    fn terminator(&mut self, terminator: &ir::Terminator) {
        match *terminator {
            ir::Terminator::Jump(to) => self.jump(to),
            ir::Terminator::Branch { cond, num, a, b, then, otherwise } => {
                let (mut test, mut args) = ((cond, num), [self.read(a, num), self.read(b, num)]);
                if let Some(holds) = decide(&self.graph, &mut test, &mut args) {
                    return self.jump(if holds { then } else { otherwise });
                }
                let (edges, share) = ([self.edge(then), self.edge(otherwise)], self.scope().share(then, otherwise));
                self.end(Terminator::new(Exit::Branch(test.0, test.1), &args, edges).with_share(share));
            }
            ir::Terminator::Switch { value, ref cases, default } => {
                let value = self.read(value, Num::I32);
                if let Some(case) = self.graph.number(value) {
                    return self.jump(cases.get(case as usize).copied().unwrap_or(default));
                }
                let mut cases = cases.clone();
                self.test_likely_cases(value, &mut cases, default);
                let edges: Vec<Edge> = cases.iter().chain([&default]).map(|&to| self.edge(to)).collect();
                self.end(Terminator::new(Exit::Switch, &[value], edges));
            }
            ir::Terminator::Return(value) => self.r#return(value),
            ir::Terminator::Dispatch { handler, then, outer } => {
                let outer = outer.map(|outer| self.edge(outer)).or_else(|| self.unwind_edge(self.scopes.len() - 1));
                let Some(outer) = outer else { return self.jump(then) };
                let number = self.scope().first_handler + handler;
                let args =
                    [self.load_thread(Thread::HANDLER_OFFSET, Scalar::I32), self.graph.int(Num::I32, number.into())];
                let edges = [self.edge(then), outer];
                self.end(Terminator::new(Exit::Branch(Cond::Eq, Num::I32), &args, edges));
            }
            ir::Terminator::EndFilter(_) | ir::Terminator::Unreachable => self.end(Terminator::default()),
        }
    }

    /// Branches to the cases that most runs take, which are then the default's in the table.
    fn test_likely_cases(&mut self, value: Value, cases: &mut [BlockId], default: BlockId) {
        let (body, flow) = (self.scope().body, self.scope().flow.clone());
        let mut left = body.profile.count(self.scope().block);
        for _ in 0..if self.settings.allows(Optimization::Switch) { MAX_LIKELY_CASES } else { 0 } {
            // A block that other paths lead to has their counts too.
            let own = cases.iter().enumerate().filter(|&(_, &to)| to != default && !flow.is_join.contains(to));
            let Some((count, case)) = own.map(|(case, &to)| (body.profile.count(to).min(left), case)).max() else {
                return;
            };
            let share = count as f32 / left as f32;
            if left < TRUSTED_SAMPLES || share < LIKELY_SHARE {
                return;
            }
            let (rest, number) =
                (self.graph.add_block(self.weight() * (1.0 - share)), self.graph.int(Num::I32, case as i64));
            let edges = [self.edge(std::mem::replace(&mut cases[case], default)), Edge::to(rest)];
            self.end(
                Terminator::new(Exit::Branch(Cond::Eq, Num::I32), &[value, number], edges).with_share(Some(share)),
            );
            (self.current, left) = (Some(rest), left - count);
        }
    }

    /// Appends a node, unless it simplifies to a value that exists.
    fn node(&mut self, op: Op, num: Num, args: &[Value]) -> Value {
        let mut node = Node::new(op, num, args);
        if let Some(value) = simplify(&mut self.graph, &mut node) {
            return value;
        }
        if node.op.may_throw()
            || matches!(node.op, Op::Copy(_) | Op::Zero(_) | Op::Probe(..))
            || self.il_offset_cell.is_some()
        {
            node.position = self.position();
        }
        let unwind = node.op.may_throw().then(|| self.unwind_edge(self.scopes.len())).flatten();
        self.spent.add(
            node.op,
            self.weight().max(self.scopes.last().map_or(0.0, |scope| scope.weight)),
            self.scopes.len() == 1,
        );
        let value = self.graph.add(node);
        if let Some(unwind) = unwind {
            let next = self.graph.add_block(self.weight());
            self.end(Terminator::new(Exit::Try(value), &[], [Edge::to(next), unwind]));
            self.current = Some(next);
        }
        let block = self.current.expect("a block is open");
        self.graph[block].nodes.push(value);
        value
    }

    /// Appends a node that is there only for what it does.
    fn effect(&mut self, op: Op, args: &[Value]) {
        self.node(op, Num::I64, args);
    }

    /// The value of a scalar operand. A constant has no type of its own, so it is told.
    fn read(&mut self, operand: Operand, num: Num) -> Value {
        let Operand::Reg(reg) = operand else { return self.graph.constant(num, operand) };
        match (self.scope().flow.home(reg), self.held_as(reg)) {
            (Home::Slot | Home::Frame, Repr::Scalar(scalar)) => {
                let address = self.home(reg);
                self.load(address, scalar)
            }
            (_, Repr::Scalar(_)) => self.scope().values[reg].expect("a live register has a value"),
            (_, Repr::Struct(_)) => unreachable!("the front end uses no struct as a scalar"),
        }
    }

    /// A scalar's value, or a struct's address.
    fn read_as(&mut self, operand: Operand, repr: Repr) -> Value {
        match (repr, operand) {
            (Repr::Struct(_), Operand::Reg(reg)) => self.home_pointer(reg),
            _ => self.read(operand, num_of(repr)),
        }
    }

    /// The interpreter, which runs filters, reads a small integer as 32 bits unless its address is taken.
    fn held_as(&mut self, reg: Reg) -> Repr {
        let info = self.scope().body.reg(reg);
        if info.is_place { info.repr } else { info.repr.widened() }
    }

    /// Assigns a register from a scalar's value, or a struct's address.
    fn write(&mut self, reg: Reg, value: Value) {
        match self.scope().flow.home(reg) {
            Home::Slot | Home::Frame => {
                let (address, repr) = (self.home(reg), self.held_as(reg));
                self.store_as(address, repr, value);
            }
            _ => self.scope().values[reg] = Some(value),
        }
    }
}
