//! What a method's IR leads to, and how likely each of those is to run if the method does.
//!
//! Odds flow from the entry through the blocks in reverse postorder, and a branch divides its own among its successors.
//! Back edges carry none, and paths that can only throw are left out. Once the method is running, the interpreter's
//! counts correct the estimate: a block that has been reached is certain, and one that has been left behind is unlikely
//! to run again unless it is in a loop.

use std::ops::Range;

use ilrun_ir::{Block, BlockId, Body, Callee, Inst, Operand, Profile, Terminator};
use ilrun_vm::{Helper, Method, Ty};
use smallvec::SmallVec;

/// The odds of each way out of a two-way branch. It is above a half because a method is often called again.
const BRANCH: f32 = 0.57;
/// The odds that a method whose address is taken is called.
const POINTED_TO: f32 = 0.9;
/// The odds that a block which the program has left behind soon runs again.
const AGAIN: f32 = 0.1;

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
    /// The odds that the target runs if the edge's block does.
    pub odds: f32,
}

/// A method's blocks, each before those that it leads to, loops aside. Those that can only end in a throw are left out.
#[derive(Default)]
pub(super) struct Outline {
    steps: Vec<Step>,
    edges: Vec<Edge>,
}

struct Step {
    block: BlockId,
    next: SmallVec<[u32; 2]>,
    edges: Range<u32>,
    is_last: bool,
    is_in_loop: bool,
    has_run: bool,
    odds: f32,
}

impl Outline {
    pub fn of(body: &Body) -> Outline {
        let mut order = reverse_postorder(body);
        let mut is_normal = vec![true; body.blocks.len()];
        for &id in order.iter().rev() {
            let (block, successors) = (body.block(id), body.block(id).terminator.successors());
            let goes_on = successors.is_empty() || successors.iter().any(|next| is_normal[next.0 as usize]);
            is_normal[id.0 as usize] = goes_on && !throws(block);
        }
        order.retain(|id| is_normal[id.0 as usize]);
        let mut positions = vec![None; body.blocks.len()];
        (0..).zip(&order).for_each(|(position, id)| positions[id.0 as usize] = Some(position));

        let mut outline = Outline { steps: Vec::with_capacity(order.len()), edges: Vec::new() };
        for block in order {
            let (Block { insts, terminator, .. }, start) = (body.block(block), outline.edges.len() as u32);
            outline.edges.extend(insts.iter().filter_map(|inst| edge_of(&inst.item)));
            let next: SmallVec<_> = terminator.successors().iter().filter_map(|id| positions[id.0 as usize]).collect();
            let (edges, earliest) = (start..outline.edges.len() as u32, next.iter().min().map(|&step| step as usize));
            let is_last = is_last(body.block(block));
            outline.steps.push(Step { block, next, edges, is_last, is_in_loop: false, has_run: false, odds: 0.0 });
            let looped = earliest.and_then(|header| outline.steps.get_mut(header..)).unwrap_or_default();
            looped.iter_mut().for_each(|step| step.is_in_loop = true);
        }
        outline.weigh();
        outline
    }

    /// The odds that a step is running or is yet to. The default outline, of a method that is over, has no steps.
    pub fn odds(&self, step: u32) -> f32 {
        self.steps.get(step as usize).map_or(0.0, |step| step.odds)
    }

    /// Each edge with its step, in the order of their running.
    pub fn edges(&self) -> impl Iterator<Item = (u32, Edge)> {
        self.steps.iter().enumerate().flat_map(|(position, Step { edges, .. })| {
            self.edges[edges.start as usize..edges.end as usize].iter().map(move |&edge| (position as u32, edge))
        })
    }

    /// Whether a call of the method has come to its end, or can lead to nothing.
    pub fn is_finished(&self) -> bool {
        self.edges.is_empty() || self.steps.iter().any(|step| step.has_run && step.next.is_empty())
    }

    /// As [`is_over`].
    pub fn is_over(&self, profile: &Profile) -> bool {
        self.steps.iter().any(|step| step.is_last && profile.count(step.block) > 0)
    }

    /// Learns from the interpreter's counts which way the method has gone, and tells whether that was news.
    pub fn catch_up(&mut self, profile: &Profile) -> bool {
        let mut has_moved = false;
        for step in self.steps.iter_mut().filter(|step| !step.has_run && profile.count(step.block) > 0) {
            (step.has_run, has_moved) = (true, true);
        }
        if has_moved {
            self.weigh();
        }
        has_moved
    }

    fn weigh(&mut self) {
        let is_finished = self.is_finished();
        (0..).zip(&mut self.steps).for_each(|(position, step)| step.odds = if position == 0 { 1.0 } else { 0.0 });
        for position in 0..self.steps.len() {
            let Step { ref next, is_in_loop, has_run, odds, .. } = self.steps[position];
            let is_decided = has_run && next.iter().any(|&next| self.steps[next as usize].has_run);
            let is_past = is_decided && (is_finished || !is_in_loop);
            let here = if is_past {
                AGAIN
            } else if has_run {
                1.0
            } else {
                odds.min(1.0)
            };
            let share = if next.len() == 1 { 1.0 } else { 2.0 * BRANCH / next.len() as f32 };
            for next in next.clone().into_iter().filter(|&next| next as usize > position) {
                self.steps[next as usize].odds += here * share;
            }
            self.steps[position].odds = here;
        }
    }
}

/// Whether a method has returned, or has no more calls to make before it does.
pub(super) fn is_over(body: &Body) -> bool {
    body.block_ids().any(|id| body.profile.count(id) > 0 && is_last(body.block(id)))
}

/// Whether a block returns, and calls nothing before.
fn is_last(Block { insts, terminator, .. }: &Block) -> bool {
    matches!(terminator, Terminator::Return(_)) && !insts.iter().any(|inst| matches!(inst.item, Inst::Call(_)))
}

fn edge_of(inst: &Inst) -> Option<Edge> {
    let pointed_to = |operand: &Operand| match *operand {
        Operand::Method(method) => Some(Edge { target: Target::Method(method), odds: POINTED_TO }),
        _ => None,
    };
    let target = match *inst {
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
    Some(Edge { target, odds: 1.0 })
}

/// The class library throws from helpers, whose names say so.
fn throws(block: &Block) -> bool {
    let is_throw = |name: &str| name.starts_with("Throw") && !name.starts_with("ThrowIf");
    let calls_helper = |inst: &Inst| matches!(inst, Inst::Call(call) if matches!(call.callee, Callee::Direct(callee) if is_throw(callee.name())));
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
