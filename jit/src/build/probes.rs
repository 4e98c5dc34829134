//! Places the [probes](ilrun_vm::Probe) by which compiled code goes on profiling.
//!
//! Quick code counts its calls and loops as work, which tells whether it deserves optimising, and the receivers of its
//! virtual calls, which keeps the profile fresh for that. Optimised code pays nothing on the paths that it expects. It
//! counts only its misses: a guard that fails, or the way into blocks that had never run, if it has made those slow.

use super::{Builder, TRUSTED_SAMPLES};
use crate::graph::{Edge, Exit, Op, Terminator, Value};
use cranelift_entity::EntitySet;
use ilrun_ir::{self as ir, BlockId, Body, Cond, Inst, Num, Operand};
use ilrun_vm::events::Level;
use ilrun_vm::{Probe, Scalar, Thread};

/// In instructions of the IR. A call counts for much, since it is calls that optimising removes.
const COST_OF_CALL: u32 = 8;
const MAX_COST_OF_TURN: u32 = 64;
const MAX_COST: u32 = 4096;
pub const COST_OF_RECEIVER: u16 = 16;
/// What each miss takes of the thread's fuel.
const COST_OF_MISS: u16 = 128;
/// A guard is watched if it is expected to fail less often than this.
const RARE_SHARE: f32 = 0.02;

fn cost_of(block: &ir::Block) -> u32 {
    block.insts.iter().map(|inst| if matches!(inst.item, Inst::Call(_)) { COST_OF_CALL } else { 1 }).sum::<u32>() + 1
}

/// The work of an average call, with one turn of each loop.
pub fn cost_of_call(body: &Body) -> u16 {
    let calls = body.profile.count(BlockId(0)).max(1);
    let share = |id| u64::from(body.profile.count(id).min(calls));
    let work: u64 = body.blocks.iter().map(|(id, block)| u64::from(cost_of(block)) * share(id)).sum();
    (work / u64::from(calls) + u64::from(COST_OF_CALL)).min(MAX_COST.into()) as u16
}

/// The work of one turn of the innermost loop that a block is in.
pub fn cost_of_turn(body: &Body, within: &ir::Block) -> u16 {
    let spans = body.blocks.values().filter(|block| block.loop_end.is_some()).map(ir::Block::loop_span);
    let around = spans.filter(|span| span.contains(&within.il_offset)).max_by_key(|span| *span.start());
    let span = around.unwrap_or(within.loop_span());
    let work: u32 = body.blocks.values().filter(|inner| span.contains(&inner.il_offset)).map(cost_of).sum();
    work.min(MAX_COST_OF_TURN) as u16
}

/// Whether a block that has never run leads, through more such, to a call or a loop, and on to something but a throw.
fn would_gain(body: &Body, start: BlockId) -> bool {
    let (mut pending, mut seen) = (vec![start], EntitySet::new());
    let (mut is_slow, mut goes_on) = (false, false);
    while let Some(id) = pending.pop() {
        let block = body.block(id);
        let calls =
            || block.insts.iter().filter_map(|inst| if let Inst::Call(call) = &inst.item { Some(call) } else { None });
        let throws = |call: &ir::Call| matches!(call.callee, ir::Callee::Direct(it) if it.name().starts_with("Throw"));
        if body.profile.count(id) > 0 {
            goes_on = true;
        } else if seen.insert(id)
            && !matches!(block.terminator, ir::Terminator::Unreachable)
            && !calls().any(|call| throws(call))
        {
            is_slow |= block.loop_end.is_some() || calls().next().is_some();
            goes_on |= matches!(block.terminator, ir::Terminator::Return(_));
            pending.extend(block.terminator.successors());
        }
    }
    is_slow && goes_on
}

impl Builder<'_> {
    fn probe(&mut self, probe: Probe, cost: u16, given: Option<Value>) {
        let given = given.unwrap_or_else(|| self.graph.int(Num::I64, 0));
        self.effect(Op::Probe(probe, cost), &[given]);
    }

    fn probe_work(&mut self, cost: u16) {
        // Filled in, a template is the instance that is running.
        let instance =
            self.job.method.has_blanks().then(|| self.graph.constant(Num::I64, Operand::Method(self.job.method)));
        self.probe(Probe::Work, cost, instance);
    }

    fn watches_guesses(&self) -> bool {
        self.job.level == Level::Optimized && self.job.counts_misses
    }

    /// Notes which of the current block's successors are the way into cold code.
    pub(super) fn mark_cold_edges(&mut self, terminator: &ir::Terminator) {
        if self.watches_guesses() && self.weight() > 0.0 && self.scope().samples >= TRUSTED_SAMPLES {
            let scope = self.scope();
            let body = scope.body;
            scope.frontier.extend(terminator.successors().into_iter().filter(|&to| body.profile.count(to) == 0));
        }
    }

    pub(super) fn probe_block(&mut self, id: BlockId) {
        let body = self.scope().body;
        let block = body.block(id);
        if self.job.level == Level::Quick && id == BlockId(0) && self.scopes.len() == 1 {
            self.probe_work(cost_of_call(&body));
        } else if self.job.level == Level::Quick && block.loop_end.is_some() {
            self.probe_work(cost_of_turn(&body, block));
        } else if self.watches_guesses() && self.weight() == 0.0 && body.profile.count(id) == 0 {
            let is_cold_loop = block.loop_end.is_some() && self.scope().samples >= TRUSTED_SAMPLES;
            if is_cold_loop || (self.scope().frontier.contains(id) && would_gain(&body, id)) {
                self.probe(Probe::Miss, COST_OF_MISS, None);
            }
        }
    }

    /// Follows the guards of a virtual or delegate call, on the path where none has held. The call as a whole has the
    /// weight `total`, and `key` is what they tested.
    pub(super) fn probe_call(&mut self, probe: Probe, key: Value, total: f32) {
        if total == 0.0 || self.graph.bits(key).is_some() || self.job.method.has_blanks() {
            return;
        }
        if self.job.level == Level::Quick {
            self.probe(probe, COST_OF_RECEIVER, Some(key));
        } else if self.watches_guesses() && self.weight() < total * RARE_SHARE {
            self.has_watched_guard = true;
            self.probe(Probe::Miss, COST_OF_MISS, None);
        }
    }

    /// At the header of the loop that is being compiled: goes back to the interpreter if the thread is asked to. A frame
    /// may spend the rest of the run in this loop, and this is its only way to better code.
    pub(super) fn offer_way_out(&mut self, header: BlockId) {
        if !self.watches_guesses() {
            return;
        }
        let is_asked = self.load_thread(Thread::LEAVE_LOOP_OFFSET, Scalar::I32);
        let (no, weight) = (self.graph.int(Num::I32, 0), self.weight());
        let (leave, stay) = (self.graph.add_block(0.0), self.graph.add_block(weight));
        self.way_out = self.current.map(|block| (block, is_asked));
        self.end(Terminator::new(Exit::Branch(Cond::Ne, Num::I32), &[is_asked, no], [Edge::to(leave), Edge::to(stay)]));
        self.current = Some(leave);
        self.leave_loop(header);
        self.current = Some(stay);
    }

    /// A loop without guards may be a tight one, which would feel the test.
    pub(super) fn close_needless_way_out(&mut self) {
        if let Some((block, is_asked)) = self.way_out.filter(|_| !self.has_watched_guard) {
            let block = &mut self.graph[block];
            block.nodes.retain(|&node| node != is_asked);
            block.end = Terminator::jump(block.end.edges[1].clone());
        }
    }
}
