//! The SSA verifier. Only the blocks that can be reached count, and a graph is valid if all of this holds for them.
//!
//! **Control flow**
//! - The [`Cfg`] that goes with the graph is up to date, and no edge leads to the entry.
//! - A terminator has the edges and the operands of its kind. A return gives the function's results.
//! - An edge carries one argument for each parameter of its target, of that parameter's type.
//! - A `Try` names a node that may throw. That node begins a block which has no parameters and no other way in.
//!
//! **Values**
//! - A node is in one block, once, unless it floats. A parameter is listed by the block that it names.
//! - A definition dominates each of its uses, and a node that has no value has no uses.
//! - Each operation has the number and the types of its operands, and the type of its result.
//! - A call's results are taken in its block before the next call. A node's position is one of the graph's.
//!
//! **The collector**
//! - A reference is stored without a write barrier only if it is a constant, or goes to the stack or the thread, or into
//!   an object that has met no safepoint since it was allocated.
//!
//! **After cleanup** no use names a node that has been replaced. **The finished graph** also has no `Exactly` left. It
//! polls on entry if it calls, and on every cycle but those of the loops that are known to end soon.
//!
//! That a pass has kept the program's meaning is not checked here. The golden tests and the generated programs see to that.

use crate::cfg::{Cfg, Dominators, table};
use crate::graph::{Barrier, BlockRef, ENTRY, Exit, Graph, Node, Op, Region, Value};
use cranelift_entity::SecondaryMap;
use ilrun_ir::Num;
use ilrun_vm::Scalar;
use smallvec::SmallVec;

/// How far a graph has come. Each stage adds rules to those before it.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Stage {
    Optimizing,
    Clean,
    Final,
}

/// The first broken rule, in words.
type Verdict = Result<(), String>;
type Nums = SmallVec<[Num; 4]>;

macro_rules! require {
    ($holds:expr, $($fault:tt)*) => {
        if !$holds {
            return Err(format!($($fault)*));
        }
    };
}

struct Verifier<'a> {
    graph: &'a Graph,
    cfg: &'a Cfg,
    stage: Stage,
    dominators: Dominators,
    /// Where each value is defined: its block, and its place among that block's parameters and nodes.
    places: SecondaryMap<Value, Option<(BlockRef, usize)>>,
}

pub fn verify(graph: &Graph, cfg: &Cfg, stage: Stage) -> Verdict {
    require!(*cfg == Cfg::new(graph), "the control-flow graph is out of date");
    require!(cfg.incoming(ENTRY).is_empty(), "an edge leads to the entry");
    let (dominators, places) = (Dominators::new(cfg), table(graph.nodes.len(), None));
    let mut verifier = Verifier { graph, cfg, stage, dominators, places };
    cfg.order.iter().try_for_each(|&block| verifier.define(block))?;
    cfg.order.iter().try_for_each(|&block| verifier.block(block))?;
    if stage == Stage::Final { verifier.polls() } else { Ok(()) }
}

/// The types that a node must be given, and that of its result if the operation fixes it.
fn signature(graph: &Graph, node: &Node) -> (Nums, Option<Num>) {
    use Num::{I32, I64};
    let (operands, result): (&[Num], _) = match node.op {
        Op::Const(_) | Op::VectorConst(_) | Op::Slot(_) | Op::Thread | Op::Param(_) | Op::Alias(_) => (&[], None),
        Op::Unary(op, num) => (&[num], Some(op.result(num))),
        Op::Binary(op, num) => (&[num, if op.is_shift() { I32 } else { num }], Some(num)),
        Op::Compare(_, num) => (&[num, num], Some(I32)),
        Op::Vector(op, lane) => return (op.operands(lane).collect(), Some(op.result(lane))),
        Op::Select(_, num) => (&[num, num, node.num, node.num], None),
        Op::Check(_, num, _) => (&[num, num], None),
        Op::Probe(..) => (&[I64], None),
        Op::Scaled(_) => (&[I64, I32], Some(I64)),
        Op::Load(access) => (&[I64], Some(Num::of(access.scalar))),
        Op::Store(access, _) => (&[I64, Num::of(access.scalar)], None),
        Op::Atomic(_, scalar) => (&[I64, Num::of(scalar), Num::of(scalar)], Some(Num::of(scalar))),
        Op::Fence(_) | Op::Initialize(_) | Op::New(_) => (&[], Some(I64)),
        Op::Exactly(_) | Op::Interior(..) | Op::Zero(_) | Op::KeepAlive | Op::NewVector(_) | Op::Cast { .. } => {
            (&[I64], Some(I64))
        }
        Op::Copy(_) | Op::CheckBox(_) | Op::CheckElement | Op::TypeObject | Op::Target(_) => (&[I64, I64], Some(I64)),
        Op::Helper(helper) => (&[I64; 3][..helper.arity()], Some(I64)),
        Op::Result(_) => (&[I64], None),
        Op::Call(_) => return (call_operands(graph, &node.args), None),
        Op::Leaf(_) | Op::Foreign(_) => return (types_of(graph, &node.args), None),
    };
    (operands.into(), result)
}

fn types_of(graph: &Graph, values: &[Value]) -> Nums {
    values.iter().map(|&value| graph[graph.resolve(value)].num).collect()
}

/// The callee is a word. Lowering makes the call's signature from the arguments, whatever they are.
fn call_operands(graph: &Graph, args: &[Value]) -> Nums {
    [Num::I64].into_iter().chain(types_of(graph, args).into_iter().skip(1)).collect()
}

impl Verifier<'_> {
    fn define(&mut self, block: BlockRef) -> Verdict {
        for (index, value) in self.graph.values_of(block).enumerate() {
            let op = self.graph[value].op;
            if index < self.graph[block].params.len() {
                require!(op == Op::Param(block), "{block} lists {value} as a parameter, but it is {op:?}");
            } else {
                let is_node = !op.floats() && !matches!(op, Op::Param(_) | Op::Alias(_));
                let is_left = self.stage == Stage::Final && matches!(op, Op::Exactly(_));
                require!(is_node && !is_left, "{block} lists {value} as a node, but it is {op:?}");
            }
            require!(self.places[value].replace((block, index)).is_none(), "{value} is defined twice");
        }
        Ok(())
    }

    fn block(&self, id: BlockRef) -> Verdict {
        let (block, mut latest_call) = (&self.graph[id], None);
        for (index, &value) in (block.params.len()..).zip(&block.nodes) {
            let node = &self.graph[value];
            self.node(node, (id, index), latest_call)
                .map_err(|fault| format!("{id}, {value} = {:?}: {fault}", node.op))?;
            latest_call = if let Op::Call(_) = node.op { Some(value) } else { latest_call };
        }
        self.terminator(id).map_err(|fault| format!("{id}, {:?}: {fault}", block.end.exit))
    }

    fn node(&self, node: &Node, place: (BlockRef, usize), latest_call: Option<Value>) -> Verdict {
        if let Op::Result(_) = node.op {
            require!(latest_call.is_some() && node.args[..] == *latest_call.as_slice(), "it does not follow its call");
            return Ok(());
        }
        let (operands, result) = signature(self.graph, node);
        self.operands(&node.args, &operands, place)?;
        require!(result.is_none_or(|num| num == node.num), "its result is marked as {:?}", node.num);
        require!(
            node.position == 0 || (node.position as usize) < self.graph.positions.len(),
            "it has no such position"
        );
        if let Op::Store(access, Barrier::None) = node.op
            && access.scalar == Scalar::Ref
            && !matches!(access.region, Region::Slot | Region::Frame | Region::Thread)
        {
            let [base, stored] = [0, 1].map(|index| self.graph.resolve(node.args[index]));
            require!(self.graph.bits(stored).is_some() || self.is_young(base, place), "it needs a write barrier");
        }
        Ok(())
    }

    fn operands(&self, values: &[Value], expected: &[Num], (block, index): (BlockRef, usize)) -> Verdict {
        let found = types_of(self.graph, values);
        require!(found[..] == *expected, "it is given {found:?} where it needs {expected:?}");
        for &named in values {
            let value = self.graph.resolve(named);
            require!(value == named || self.stage == Stage::Optimizing, "it uses {named}, which has been replaced");
            require!(self.graph[value].op.has_value(), "it uses {value}, which has no value");
            let is_available = match self.places[value] {
                Some((home, place)) if home == block => place < index,
                Some((home, _)) => self.dominators.dominates(home, block),
                None => self.graph[value].op.floats(),
            };
            require!(is_available, "it uses {value}, whose definition does not dominate it");
        }
        Ok(())
    }

    /// Whether the one way back from a place reaches the allocation of an object before any other safepoint.
    fn is_young(&self, object: Value, (mut block, index): (BlockRef, usize)) -> bool {
        let graph = self.graph;
        // A check or an overflow calls out only to throw, and then does not come here.
        let may_collect = |op: Op| op.may_throw() && !matches!(op, Op::Check(..) | Op::Binary(..));
        let mut earlier = &graph[block].nodes[..index - graph[block].params.len()];
        loop {
            if let Some(&last) = earlier.iter().rfind(|&&value| may_collect(graph[value].op)) {
                return last == object && matches!(graph[last].op, Op::New(_));
            }
            let [(from, edge)] = *self.cfg.incoming(block) else { return false };
            if graph.polls.contains(block) || edge == 1 && graph[from].end.handler().is_some() {
                return false;
            }
            (block, earlier) = (from, &graph[from].nodes);
        }
    }

    fn terminator(&self, block: BlockRef) -> Verdict {
        let (graph, end) = (self.graph, &self.graph[block].end);
        let (operands, edges): (&[Num], _) = match end.exit {
            Exit::Jump => (&[], 1),
            Exit::Branch(_, num) => (&[num, num], 2),
            Exit::Switch => (&[Num::I32], end.edges.len().max(1)),
            Exit::Try(_) => (&[], 2),
            Exit::Return => (&graph.results, 0),
            Exit::TailCall(_) => (&call_operands(graph, &end.args), 0),
            Exit::Unreachable => (&[], 0),
        };
        require!(end.edges.len() == edges, "it has {} edges where it needs {edges}", end.edges.len());
        self.operands(&end.args, operands, (block, usize::MAX))?;
        for edge in &end.edges {
            self.operands(&edge.args, &types_of(graph, &graph[edge.to].params), (block, usize::MAX))
                .map_err(|fault| format!("on the edge to {}, {fault}", edge.to))?;
        }
        if let Exit::Try(node) = end.exit {
            let next = end.edges[0].to;
            require!(self.places[node] == Some((next, 0)), "{next} does not begin with its node");
            require!(graph[node].op.may_throw(), "its node cannot throw");
            require!(self.cfg.incoming(next).len() == 1, "there is another way into {next}");
        }
        Ok(())
    }

    /// Peels off the blocks that no edge leads to, without the edges that need no poll. Only a cycle can be left.
    fn polls(&self) -> Verdict {
        let (graph, cfg) = (self.graph, self.cfg);
        let calls = |&block: &BlockRef| graph[block].nodes.iter().any(|&node| matches!(graph[node].op, Op::Call(_)));
        require!(graph.polls.contains(ENTRY) || !cfg.order.iter().any(calls), "it calls, but does not check its stack");
        let counts = |from: BlockRef, to: BlockRef| {
            !(graph.polls.contains(to) || graph.bounded_loops.contains(to) && cfg.rank(from) >= cfg.rank(to))
        };
        let mut waiting = table(graph.blocks.len(), 0);
        for &block in &cfg.order {
            waiting[block] = cfg.incoming(block).iter().filter(|&&(from, _)| counts(from, block)).count();
        }
        let mut free: Vec<BlockRef> = cfg.order.iter().copied().filter(|&block| waiting[block] == 0).collect();
        while let Some(block) = free.pop() {
            for edge in graph[block].end.edges.iter().filter(|edge| counts(block, edge.to)) {
                waiting[edge.to] -= 1;
                free.extend((waiting[edge.to] == 0).then_some(edge.to));
            }
        }
        let left = cfg.order.iter().find(|&&block| waiting[block] > 0);
        left.map_or(Ok(()), |block| Err(format!("a cycle through {block} never polls")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::graph::{Access, Edge, Terminator};
    use ilrun_ir::{BinaryOp, Cond};
    use ilrun_vm::Fault;

    /// A valid loop that counts up to its argument, with a protected check in it.
    struct Sample {
        graph: Graph,
        object: Value,
        counter: Value,
        check: Value,
        next: Value,
        header: BlockRef,
        body: BlockRef,
        exit: BlockRef,
    }

    fn sample() -> Sample {
        let mut graph = Graph::default();
        graph.results = vec![Num::I32];
        let [_, header, body, exit] = [(); 4].map(|()| graph.add_block(1.0));
        let [object, limit] = [Num::I64, Num::I32].map(|num| graph.add_param(ENTRY, num));
        let (counter, one) = (graph.add_param(header, Num::I32), graph.int(Num::I32, 1));
        let check = graph.add(Node::new(Op::Check(Cond::Eq, Num::I32, Fault::Overflow), Num::I64, &[counter, limit]));
        let next = graph.add(Node::new(Op::Binary(BinaryOp::Add, Num::I32), Num::I32, &[counter, one]));
        let to_header = |value| Terminator::jump(Edge { to: header, args: [value][..].into() });
        graph[ENTRY].end = to_header(one);
        graph[header].end = Terminator::new(Exit::Try(check), &[], [Edge::to(body), Edge::to(exit)]);
        (graph[body].nodes, graph[body].end) = (vec![check, next], to_header(next));
        graph[exit].end = Terminator::new(Exit::Return, &[counter], []);
        graph.polls.insert(header);
        Sample { graph, object, counter, check, next, header, body, exit }
    }

    impl Sample {
        fn append(&mut self, op: Op, args: &[Value]) {
            let value = self.graph.add(Node::new(op, Num::I64, args));
            self.graph[self.exit].nodes.push(value);
        }

        fn verify(&self, stage: Stage) -> Verdict {
            verify(&self.graph, &Cfg::new(&self.graph), stage)
        }
    }

    #[track_caller]
    fn refuses(fault: &str, damage: impl FnOnce(&mut Sample)) {
        let mut sample = sample();
        assert_eq!(sample.verify(Stage::Final), Ok(()));
        damage(&mut sample);
        let found = sample.verify(Stage::Final).unwrap_err();
        assert!(found.contains(fault), "{found}");
    }

    #[test]
    fn a_use_needs_a_definition_that_dominates_it() {
        refuses("does not dominate", |it| it.graph[it.exit].end.args[0] = it.next);
        refuses("does not dominate", |it| it.graph[it.next].args[0] = it.next);
        refuses("does not dominate", |it| _ = it.graph[it.body].nodes.pop());
        refuses("defined twice", |it| it.graph[it.exit].nodes.push(it.next));
        refuses("as a parameter", |it| it.graph[it.exit].params.push(it.next));
        refuses("as a node", |it| it.graph[it.exit].nodes.push(it.counter));
        refuses("has no value", |it| it.append(Op::KeepAlive, &[it.check]));
        refuses("does not follow its call", |it| it.append(Op::Result(0), &[it.object]));
    }

    #[test]
    fn types_must_agree() {
        refuses("given [I64, I32] where it needs [I32, I32]", |it| it.graph[it.next].args[0] = it.object);
        refuses("marked as I64", |it| it.append(Op::Compare(Cond::Eq, Num::I32), &[it.counter, it.counter]));
        refuses("Return: it is given [I32] where it needs []", |it| it.graph.results.clear());
        refuses("on the edge to b1, it is given []", |it| it.graph[it.body].end.edges[0].args.clear());
        refuses("no such position", |it| it.graph[it.check].position = 1);
    }

    #[test]
    fn control_flow_must_be_whole() {
        refuses("leads to the entry", |it| it.graph[it.exit].end = Terminator::jump(Edge::to(ENTRY)));
        refuses("0 edges where it needs 1", |it| it.graph[it.body].end.edges.clear());
        refuses("does not begin with its node", |it| it.graph[it.body].nodes.reverse());
        refuses("another way into", |it| it.graph[it.exit].end = Terminator::jump(Edge::to(it.body)));
        refuses("cannot throw", |it| {
            it.graph[it.body].nodes.reverse();
            it.graph[it.header].end.exit = Exit::Try(it.next);
        });

        let mut it = sample();
        let stale = Cfg::new(&it.graph);
        it.graph[it.header].end = Terminator::jump(Edge::to(it.body));
        assert!(verify(&it.graph, &stale, Stage::Optimizing).unwrap_err().contains("out of date"));
    }

    #[test]
    fn the_collector_needs_its_barriers_and_polls() {
        let field = Access { scalar: Scalar::Ref, offset: 8, region: Region::Field };
        refuses("needs a write barrier", |it| it.append(Op::Store(field, Barrier::None), &[it.object, it.object]));
        refuses("a cycle through b1 never polls", |it| it.graph.polls.clear());

        let mut it = sample();
        it.graph.polls.clear();
        it.graph.bounded_loops.insert(it.header);
        assert_eq!(it.verify(Stage::Final), Ok(()));
    }

    #[test]
    fn a_replaced_node_may_be_named_only_until_cleanup() {
        let mut it = sample();
        it.graph[it.body].nodes.pop();
        it.graph.replace(it.next, it.counter);
        assert_eq!(it.verify(Stage::Optimizing), Ok(()));
        assert!(it.verify(Stage::Clean).unwrap_err().contains("has been replaced"));
    }
}
