//! Decides what to inline. The more often a call runs, the larger a callee it may take in.
//!
//! Calls are judged one at a time, as the builder meets them, so a budget for the whole graph bounds the growth. A callee's
//! blocks that have never run count for half, and each constant argument raises the allowance. Every verdict is recorded
//! with its reason, for `ilrun dis` and traces to show.

use super::flow::Flow;
use super::{Builder, Continuation};
use crate::Optimization;
use crate::graph::Value;
use ilrun_ir::{BlockId, Body, PackedBody, Terminator};
use ilrun_metadata::flags::method_impls::{AGGRESSIVE_INLINING, NO_INLINING, NO_OPTIMIZATION};
use ilrun_metadata::flags::methods::REQUIRE_SEC_OBJECT;
use ilrun_vm::events::{Inlining, Level};
use ilrun_vm::{Implementation, Method, Ptr};
use std::sync::Arc;

/// In instructions of the IR: no larger than the call, so always worth it.
const TINY: usize = 6;
/// The size allowed at a call of at least each weight.
const ALLOWANCES: [(f32, usize); 4] = [(2.0, 160), (0.4, 100), (0.05, 40), (f32::MIN_POSITIVE, 14)];
/// For a method that asks to be inlined, at a call that is not cold.
const REQUESTED: usize = 250;
/// For a call whose weight is only a guess.
const UNPROFILED: usize = 24;
/// For a method inlined into itself, once.
const RECURSIVE: usize = 45;
/// Once the graph has this many nodes, only tiny methods are added. At twice as many, none is.
const BUDGET: usize = 3000;
/// What quick code takes in: at a call in a loop, where the callee asks for it, and elsewhere. Past its budget it takes none.
const QUICK_IN_LOOP: usize = 40;
const QUICK_REQUESTED: usize = 24;
const QUICK: usize = 8;
const QUICK_BUDGET: usize = 600;
const MAX_DEPTH: usize = 16;
/// IL is seldom longer than this for each instruction of IR, so longer IL need not be translated to be refused.
const IL_BYTES_PER_INSTRUCTION: usize = 12;
/// Packed IR is seldom longer than this, even where most of it has never run.
const PACKED_OVERHEAD: usize = 192;
const PACKED_BYTES_PER_INSTRUCTION: usize = 64;

impl Builder<'_> {
    fn flow_of(&mut self, body: &Body) -> Arc<Flow> {
        let analyse = || Arc::new(Flow::new(body, None));
        if body.method.is_collectible() {
            analyse()
        } else {
            self.flows.entry(body.method).or_insert_with(analyse).clone()
        }
    }

    /// The IR of a method that is not much larger than this. A failure is left for the call to report.
    fn body_within(method: Method, size: usize) -> Option<Ptr<Body>> {
        match (PackedBody::of(method), method.implementation()) {
            (Some(_), _) => Self::prepared_within(method, size),
            (_, Ok(Implementation::Il(il))) if il.code.len() <= size * IL_BYTES_PER_INSTRUCTION => {
                ilrun_ir::prepare(method).ok()
            }
            _ => None,
        }
    }

    /// As [`Builder::body_within`], if the IR has been made. What is unpacked stays, so what is far too large is not.
    fn prepared_within(method: Method, size: usize) -> Option<Ptr<Body>> {
        let most = PACKED_OVERHEAD + size * PACKED_BYTES_PER_INSTRUCTION;
        PackedBody::of(method).filter(|packed| packed.packed_size() <= most).map(PackedBody::kept)
    }

    /// Whether all that a method does is throw.
    pub(super) fn never_returns(&mut self, method: Method) -> bool {
        let returns = |block: &ilrun_ir::Block| matches!(block.terminator, Terminator::Return(_));
        // Looking further would load what only failures need, so the name picks the candidates.
        let body = if method.name().starts_with("Throw") {
            Self::body_within(method, TINY)
        } else {
            Self::prepared_within(method, TINY)
        };
        body.is_some_and(|body| !body.blocks.values().any(returns))
    }

    /// The body to inline for a call of this weight, if it should be.
    pub(super) fn inlinable(&mut self, method: Method, args: &[Value], weight: f32) -> Option<Ptr<Body>> {
        let verdict = self.judge(method, args, weight);
        self.note_inlining(method, verdict.err());
        verdict.ok()
    }

    pub(super) fn note_inlining(&mut self, callee: Method, refusal: Option<&'static str>) {
        let (depth, il_offset) = (self.scopes.len() as u32 - 1, self.scope().il_offset);
        self.graph.inlining.push(Inlining { callee, depth, il_offset, refusal });
    }

    /// The body to inline, or the reason that users are given for not doing so.
    fn judge(&mut self, method: Method, args: &[Value], weight: f32) -> Result<Ptr<Body>, &'static str> {
        let require = |holds: bool, refusal| if holds { Ok(()) } else { Err(refusal) };
        let nodes = self.graph.nodes.len();
        require(self.settings.allows(Optimization::Inline), "inlining is off")?;
        require(!self.settings.keeps_interpreted(method), "it is kept interpreted")?;
        require(method.impl_flags & (NO_INLINING | NO_OPTIMIZATION) == 0, "it asks not to be")?;
        require(method.flags & REQUIRE_SEC_OBJECT == 0, "it looks for its caller on the stack")?;
        require(self.scopes.len() <= MAX_DEPTH, "inlining is too deep already")?;
        require(nodes <= 2 * BUDGET, "the caller has grown too large")?;
        require(self.job.level == Level::Optimized || weight > 0.0, "the call is cold")?;
        let earned = ALLOWANCES.iter().find(|(least, _)| weight >= *least).map_or(TINY, |&(_, size)| size);
        let allowed = match self.scopes.iter().filter(|scope| scope.body.method == method).count() {
            _ if nodes > BUDGET => TINY,
            0 if weight > 0.0 && method.impl_flags & AGGRESSIVE_INLINING != 0 => REQUESTED,
            0 if self.scopes[0].samples == 0 => earned.min(UNPROFILED),
            0 => earned,
            1 if self.scopes[0].samples > 0 => earned.min(RECURSIVE),
            _ => return Err("it is recursive"),
        };
        let too_large = match () {
            () if nodes > BUDGET => "the caller has grown too large",
            () if weight == 0.0 => "the call is cold",
            () => "it is too large for how often the call runs",
        };
        let body = Self::body_within(method, allowed).ok_or_else(|| match method.implementation() {
            Ok(Implementation::Il(il)) if il.code.len() > allowed * IL_BYTES_PER_INSTRUCTION => too_large,
            Ok(Implementation::Il(_)) if PackedBody::of(method).is_some() => too_large,
            Ok(Implementation::Native(_)) => "it is native",
            _ => "it cannot be loaded yet",
        })?;
        // What never ran costs less: nothing is inlined into it, and it is laid out elsewhere.
        let has_run = |id| body.profile.count(id) > 0 || body.profile.count(BlockId(0)) == 0;
        let size: usize =
            body.block_ids().map(|id| (body.block(id).insts.len() + 1) * if has_run(id) { 2 } else { 1 }).sum();
        let constants = args.iter().filter(|&&arg| self.graph.bits(arg).is_some()).count();
        require(size / 2 <= allowed + allowed * constants / 4, too_large)?;
        require(!body.has_filters(), "it has an exception filter")?;
        require(body.signature.slots.len() == args.len(), "the call has another signature")?;
        if self.job.level == Level::Quick {
            let allowed = match () {
                () if nodes > QUICK_BUDGET => 0,
                () if weight >= 2.0 => QUICK_IN_LOOP,
                () if method.impl_flags & AGGRESSIVE_INLINING != 0 => QUICK_REQUESTED,
                () => QUICK,
            };
            self.graph.is_provisional |= size / 2 > allowed;
            require(size / 2 <= allowed, "this is quick code")?;
        }
        let flow = self.flow_of(&body);
        require(flow.returns, "it never returns")?;
        require(!flow.has_tail_calls, "it makes a tail call")?;
        Ok(body)
    }

    pub(super) fn inline(&mut self, body: Ptr<Body>, args: &[Value], after: Continuation) -> Continuation {
        let flow = self.flow_of(&body);
        self.open_scope(body, flow, BlockId(0), Some(after));
        self.begin_body(args);
        self.build_blocks(BlockId(0));
        self.scopes.pop().and_then(|scope| scope.continuation).expect("the scope was opened with one")
    }
}
