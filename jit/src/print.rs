//! A finished graph as text, for `ilrun dis --stage ssa` and the optimiser's golden tests.
//!
//! The text depends only on what the graph computes. Blocks, values and slots are numbered in the order in which they
//! are printed, and an address appears as its name. A safepoint lists the pointers that it keeps alive.

use crate::cfg::Cfg;
use crate::graph::{Access, Barrier, BlockRef, Edge, Exit, Graph, Op, Region, StackSlot, Value, Values};
use crate::lower::{Safepoint, nodes_before_poll, roots_at_safepoints};
use cranelift_entity::SecondaryMap;
use ilrun_ir::{Num, Operand};
use ilrun_vm::Probe;
use ilrun_vm::Thread;
use rustc_hash::FxHashMap;

struct Printer<'a> {
    graph: &'a Graph,
    cfg: &'a Cfg,
    numbers: SecondaryMap<Value, usize>,
    slots: FxHashMap<StackSlot, usize>,
    roots: FxHashMap<Safepoint, Values>,
}

pub fn print(graph: &Graph, cfg: &Cfg) -> String {
    let (mut numbers, mut slots) = (SecondaryMap::new(), FxHashMap::default());
    let values = || cfg.order.iter().flat_map(|&block| graph.values_of(block));
    let named = values().filter(|&value| is_named(graph[value].op));
    named.enumerate().for_each(|(number, value)| numbers[value] = number);
    let uses = values().flat_map(|value| graph[value].args.iter().copied());
    for value in uses.chain(cfg.order.iter().flat_map(|&block| graph[block].end.uses())) {
        if let Op::Slot(slot) = graph[value].op {
            let next = slots.len();
            slots.entry(slot).or_insert(next);
        }
    }
    let printer = Printer { graph, cfg, numbers, slots, roots: roots_at_safepoints(graph, cfg) };
    cfg.order.iter().map(|&block| printer.block(block)).collect()
}

fn is_named(op: Op) -> bool {
    op.has_value() || matches!(op, Op::Call(_))
}

/// The thread's fields go by name, so that the text does not change with its layout.
fn thread_field(offset: u32) -> String {
    match offset {
        Thread::EXCEPTION_OFFSET => "exception".to_owned(),
        Thread::TARGET_OFFSET => "target".to_owned(),
        Thread::HANDLER_OFFSET => "handler".to_owned(),
        Thread::SCRATCH_TOP_OFFSET => "scratch_top".to_owned(),
        Thread::LEAVE_LOOP_OFFSET => "should_leave_loop".to_owned(),
        Thread::ERRNO_OFFSET => "errno".to_owned(),
        Thread::LAST_ERROR_OFFSET => "last_error".to_owned(),
        Thread::C_STUB_OFFSET => "c_stub".to_owned(),
        Thread::C_FUNCTION_OFFSET => "c_function".to_owned(),
        _ => format!("spill+{}", offset.wrapping_sub(Thread::SPILL_OFFSET)),
    }
}

impl Printer<'_> {
    fn block(&self, id: BlockRef) -> String {
        let block = &self.graph[id];
        let mut lines: Vec<String> =
            block.nodes.iter().map(|&value| self.node(value) + &self.roots(Safepoint::Node(value))).collect();
        if self.graph.polls.contains(id) {
            lines.insert(nodes_before_poll(self.graph, id), format!("poll{}", self.roots(Safepoint::Poll(id))));
        }
        lines.push(self.terminator(id));
        format!("{}: weight {:.2}\n  {}\n", self.label(id, &block.params), block.weight, lines.join("\n  "))
    }

    fn label(&self, block: BlockRef, values: &[Value]) -> String {
        let number = self.cfg.rank(block);
        if values.is_empty() { format!("b{number}") } else { format!("b{number}({})", self.list(values)) }
    }

    fn roots(&self, safepoint: Safepoint) -> String {
        let mut roots = self.roots.get(&safepoint).cloned().unwrap_or_default();
        roots.sort_by_key(|&value| self.numbers[value]);
        if roots.is_empty() { String::new() } else { format!("  ; roots {}", self.list(&roots)) }
    }

    fn value(&self, value: Value) -> String {
        match (self.graph[value].op, self.graph[value].num) {
            (Op::Const(Operand::Const(bits)), Num::F32) => format!("{:?}", f32::from_bits(bits as u32)),
            (Op::Const(Operand::Const(bits)), Num::F64) => format!("{:?}", f64::from_bits(bits as u64)),
            (Op::Const(operand), _) => operand.to_string(),
            (Op::VectorConst(bytes), _) => format!("{:#034x}", u128::from_le_bytes(bytes)),
            (Op::Slot(slot), _) => format!("&s{}", self.slots[&slot]),
            (Op::Thread, _) => "thread".to_owned(),
            _ => format!("v{}", self.numbers[value]),
        }
    }

    fn list(&self, values: &[Value]) -> String {
        values.iter().map(|&value| self.value(value)).collect::<Vec<_>>().join(", ")
    }

    fn address(&self, base: Value, offset: i32, region: Region) -> String {
        if region == Region::Thread {
            return format!("thread.{}", thread_field(offset as u32));
        }
        let offset = if offset == 0 { String::new() } else { format!("{offset:+}") };
        format!("{} [{}{offset}]", format!("{region:?}").to_lowercase(), self.value(base))
    }

    fn access(&self, access: Access, base: Value) -> String {
        format!("{:?} {}", access.scalar, self.address(base, access.offset, access.region))
    }

    fn call(&self, args: &[Value]) -> String {
        match self.graph[args[0]].op {
            Op::Const(Operand::Method(method)) => format!("call {method} ({})", self.list(&args[1..])),
            _ => format!("call *{} ({})", self.value(args[0]), self.list(&args[1..])),
        }
    }

    fn node(&self, value: Value) -> String {
        let (op, args) = (self.graph[value].op, &self.graph[value].args[..]);
        let (all, arg) = (self.list(args), |index: usize| self.value(args[index]));
        let text = match op {
            Op::Const(_)
            | Op::VectorConst(_)
            | Op::Slot(_)
            | Op::Thread
            | Op::Param(_)
            | Op::Alias(_)
            | Op::Exactly(_) => {
                unreachable!("{op:?} is in no block of a finished graph")
            }
            Op::Unary(op, num) => format!("{op:?}.{num:?} {all}"),
            Op::Binary(op, num) => format!("{op:?}.{num:?} {all}"),
            Op::Compare(cond, num) => format!("{cond:?}.{num:?} {all}"),
            Op::Vector(op, lane) => format!("{op:?}.{lane:?}x{} {all}", lane.count()),
            Op::Select(cond, num) => {
                format!("select {} if {cond:?}.{num:?} {} else {}", arg(2), self.list(&args[..2]), arg(3))
            }
            Op::Check(cond, num, fault) => format!("raise {fault:?} if {cond:?}.{num:?} {all}"),
            Op::Interior(offset, region) => format!("address {}", self.address(args[0], offset, region)),
            Op::Scaled(size) => format!("{} + {size} * {}", arg(0), arg(1)),
            Op::Load(access) => format!("load {}", self.access(access, args[0])),
            Op::Store(access, barrier) => {
                let barrier = match barrier {
                    Barrier::None => "",
                    Barrier::Heap => " with barrier",
                    Barrier::Anywhere => " with barrier if in the heap",
                };
                format!("store {}, {}{barrier}", self.access(access, args[0]), arg(1))
            }
            Op::Copy(size) => format!("copy {size} bytes to {} from {}", arg(0), arg(1)),
            Op::Zero(size) => format!("zero {size} bytes at {all}"),
            Op::Atomic(op, scalar) => format!("atomic {op:?}.{scalar:?} {all}"),
            Op::Fence(is_full) => if is_full { "full fence" } else { "fence" }.to_owned(),
            Op::KeepAlive => format!("keep alive {all}"),
            Op::Probe(Probe::Miss, _) => "count a miss".to_owned(),
            Op::Probe(Probe::Work, cost) => format!("count work of {cost}"),
            Op::Probe(..) => format!("count receiver {all}"),
            Op::New(ty) => format!("new {ty}"),
            Op::NewVector(ty) => format!("new {ty} of {all}"),
            Op::Cast { ty, throws } => format!("{all} {} {ty}", if throws { "cast to" } else { "as" }),
            Op::CheckBox(ty) => format!("check box of {ty} {all}"),
            Op::CheckElement => format!("check element {all}"),
            Op::Initialize(ty) => format!("initialize {ty}"),
            Op::TypeObject => format!("type object {all}"),
            Op::Target(method) => format!("target of {method} for {all}"),
            Op::Call(_) => self.call(args),
            Op::Result(index) => format!("result {index} of {all}"),
            Op::Leaf(_) => format!("call pure native ({all})"),
            Op::Foreign(_) => format!("call native ({all})"),
            Op::Helper(helper) => format!("helper {helper:?} ({all})"),
        };
        let text = match (self.graph.rare_calls.contains(value), self.graph.seldom_calls.contains(value)) {
            (true, _) => format!("rarely {text}"),
            (false, true) => format!("seldom {text}"),
            (false, false) => text,
        };
        if is_named(op) { format!("{} = {text}", self.value(value)) } else { text }
    }

    fn terminator(&self, block: BlockRef) -> String {
        let end = &self.graph[block].end;
        let edges: Vec<String> = end.edges.iter().map(|Edge { to, args }| self.label(*to, args)).collect();
        let args = self.list(&end.args);
        match end.exit {
            Exit::Jump => format!("jump {}", edges[0]),
            Exit::Branch(cond, num) => format!("if {cond:?}.{num:?} {args} then {} else {}", edges[0], edges[1]),
            Exit::Switch => format!("switch {args} to {}", edges.join(", ")),
            Exit::Try(_) => format!("try {} catch {}", edges[0], edges[1]),
            Exit::Return => format!("return {args}").trim_end().to_owned(),
            Exit::TailCall(_) => format!("tail {}", self.call(&end.args)),
            Exit::Unreachable => "unreachable".to_owned(),
        }
    }
}
