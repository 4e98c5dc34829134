//! What a method's IR leads to, and how likely each of those is to run if the method does.

use ilrun_ir::{Block, BlockId, Body, Callee, Inst, Operand, Terminator};
use ilrun_vm::{Helper, Method, Ty};

/// The odds of each way out of a two-way branch. It is above a half because a method is often called again.
const BRANCH: f32 = 0.6;
/// The odds that a method whose address is taken is called.
const POINTED_TO: f32 = 0.7;

#[derive(Clone, Copy)]
pub(super) enum Target {
    Method(Method),
    /// Whatever overrides this in the receiver.
    Slot(Method),
    Instance(Ty),
}

#[derive(Clone, Copy)]
pub(super) struct Edge {
    pub target: Target,
    pub block: BlockId,
    pub odds: f32,
}

/// In the order of their running. Blocks that can only end in a throw are left out.
pub(super) fn edges_of(body: &Body) -> Vec<Edge> {
    let order = reverse_postorder(body);
    let mut is_normal = vec![true; body.blocks.len()];
    for &id in order.iter().rev() {
        let (block, successors) = (body.block(id), body.block(id).terminator.successors());
        let goes_on = successors.is_empty() || successors.iter().any(|next| is_normal[next.0 as usize]);
        is_normal[id.0 as usize] = goes_on && !throws(block);
    }

    let (mut odds, mut edges) = (vec![0f32; body.blocks.len()], Vec::new());
    odds[0] = 1.0;
    for block in order.into_iter().filter(|id| is_normal[id.0 as usize]) {
        let mut successors = body.block(block).terminator.successors();
        successors.retain(|next| is_normal[next.0 as usize]);
        let here = odds[block.0 as usize].min(1.0);
        let share = if successors.len() == 1 { 1.0 } else { 2.0 * BRANCH / successors.len() as f32 };
        successors.iter().for_each(|next| odds[next.0 as usize] += here * share);
        let targets = body.block(block).insts.iter().filter_map(|inst| target_of(&inst.item));
        edges.extend(targets.map(|(target, odds)| Edge { target, block, odds: here * odds }));
    }
    edges
}

fn target_of(inst: &Inst) -> Option<(Target, f32)> {
    let pointed_to = |operand: &Operand| match *operand {
        Operand::Method(method) => Some((Target::Method(method), POINTED_TO)),
        _ => None,
    };
    let certain = match *inst {
        Inst::Call(ref call) => match call.callee {
            Callee::Direct(method) => Target::Method(method),
            Callee::Virtual { method, .. } => Target::Slot(method),
            Callee::Delegate { .. } | Callee::Indirect(_) => return None,
        },
        Inst::New { ty, .. } => Target::Instance(ty),
        Inst::Initialize { ty } if ty.needs_initialization() => Target::Method(ty.static_constructor().ok()??),
        Inst::Helper { helper: Helper::CallTarget, args: [Operand::Method(method), ..], .. } => Target::Slot(method),
        Inst::Move { ref src, .. } | Inst::Store { ref src, .. } => return pointed_to(src),
        _ => return None,
    };
    Some((certain, 1.0))
}

/// The class library throws from helpers, whose names say so.
fn throws(block: &Block) -> bool {
    let is_throw = |name: &str| name.starts_with("Throw") && !name.starts_with("ThrowIf");
    let calls_helper =
        |inst: &Inst| matches!(target_of(inst), Some((Target::Method(callee), _)) if is_throw(callee.name()));
    matches!(block.terminator, Terminator::Unreachable)
        || block.insts.last().is_some_and(|last| calls_helper(&last.item))
}

/// The blocks that run without an exception, each before those that it leads to, loops aside.
fn reverse_postorder(body: &Body) -> Vec<BlockId> {
    let (mut is_seen, mut order) = (vec![false; body.blocks.len()], Vec::with_capacity(body.blocks.len()));
    let mut pending = vec![(BlockId(0), false)];
    while let Some((id, is_done)) = pending.pop() {
        if is_done {
            order.push(id);
        } else if !std::mem::replace(&mut is_seen[id.0 as usize], true) {
            pending.push((id, true));
            pending.extend(body.block(id).terminator.successors().into_iter().map(|next| (next, false)));
        }
    }
    order.reverse();
    order
}
