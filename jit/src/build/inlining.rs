//! Decides what to inline. The more often a call runs, the larger a callee it may take in.
//!
//! Calls are judged one at a time, as the builder meets them, so a budget bounds the growth. Loops have one of their own, so
//! that a method's set-up cannot use up what they need. A hot callee's size leaves out what its constant arguments rule out.
//! Its blocks that have never run count for half, and each constant argument raises the allowance. Every verdict is recorded
//! with its reason, for `ilrun dis` and traces to show.

use super::flow::Home;
use super::{Builder, Continuation};
use crate::cfg::reverse_postorder;
use crate::graph::{Op, Region, Value};
use crate::{Optimization, Settings};
use ilrun_ir::{BlockId, Body, Operand, PackedBody, Terminator};
use ilrun_metadata::flags::method_impls::{AGGRESSIVE_INLINING, NO_INLINING, NO_OPTIMIZATION};
use ilrun_metadata::flags::methods::REQUIRE_SEC_OBJECT;
use ilrun_vm::events::{Inlining, Level};
use ilrun_vm::{Implementation, Method, Ptr};

/// In instructions of the IR: no larger than the call, so always worth it.
const TINY: usize = 6;
/// The size allowed at a call of at least each weight.
const ALLOWANCES: [(f32, usize); 4] = [(2.0, 160), (0.4, 100), (WARM_WEIGHT, 40), (f32::MIN_POSITIVE, 14)];
/// For a method that asks to be inlined, at a call that is not cold.
const REQUESTED: usize = 250;
/// For a call whose weight is only a guess.
const UNPROFILED: usize = 24;
/// For a method inlined into itself, once.
const RECURSIVE: usize = 45;
/// Past this many nodes, only tiny methods are added, with two exceptions.
const BUDGET: usize = 3000;
/// Calls in loops are inlined until the loops have this many.
const LOOP_BUDGET: usize = 1200;
/// What asks to be inlined is often structs that fold away. It is inlined until this many nodes would stay.
const LASTING_BUDGET: usize = 1500;
/// Past this many nodes of any kind, only tiny methods are added anywhere. At twice as many, none is.
const MAX_NODES: usize = 10_000;
/// From this weight on, the method's own nodes do not count against [`BUDGET`].
const WARM_WEIGHT: f32 = 0.05;
const LOOP_WEIGHT: f32 = 2.0;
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

/// How many of the nodes built so far belong to loops, how many are likely to stay, and how many are not inlined.
#[derive(Default)]
pub(super) struct Spent {
    in_loops: usize,
    lasting: usize,
    own: usize,
}

impl Spent {
    /// The weight is that of the node's block or of its method's entry, whichever is greater.
    pub fn add(&mut self, op: Op, weight: f32, is_own: bool) {
        self.own += usize::from(is_own);
        let is_folded = match op {
            Op::Load(access) | Op::Store(access, _) => access.region == Region::Slot,
            _ => matches!(op, Op::Interior(..) | Op::Exactly(_) | Op::Result(_)),
        };
        self.in_loops += usize::from(weight >= LOOP_WEIGHT);
        self.lasting += usize::from(!is_folded);
    }

    fn is_exhausted(&self, nodes: usize, weight: f32, is_requested: bool, thrift: usize) -> bool {
        let is_excepted = (weight >= LOOP_WEIGHT && self.in_loops <= LOOP_BUDGET / thrift)
            || (is_requested && self.lasting <= LASTING_BUDGET / thrift);
        let budget = BUDGET + if weight >= WARM_WEIGHT { self.own } else { 0 };
        nodes > if is_excepted { MAX_NODES } else { budget } / thrift
    }
}

/// The reason, if there is one, why no code may take a method in.
pub fn check_permission(method: Method, settings: &Settings) -> Result<(), &'static str> {
    require(settings.allows(Optimization::Inline), "inlining is off")?;
    require(!settings.keeps_interpreted(method), "it is kept interpreted")?;
    require(method.impl_flags & (NO_INLINING | NO_OPTIMIZATION) == 0, "it asks not to be")?;
    require(method.flags & REQUIRE_SEC_OBJECT == 0, "it looks for its caller on the stack")
}

pub fn require(holds: bool, refusal: &'static str) -> Result<(), &'static str> {
    if holds { Ok(()) } else { Err(refusal) }
}

impl Builder<'_> {
    /// The size of these blocks. What never ran costs less: nothing is inlined into it, and it is laid out elsewhere.
    fn size_of(body: &Body, blocks: impl Iterator<Item = BlockId>) -> usize {
        let has_run = |id| body.profile.count(id) > 0 || body.profile.count(BlockId(0)) == 0;
        blocks.map(|id| (body.block(id).insts.len() + 1) * if has_run(id) { 2 } else { 1 }).sum::<usize>() / 2
    }

    /// A callee's size without the blocks that its constant arguments rule out.
    fn folded_size(&mut self, body: &Body, args: &[Value]) -> usize {
        let flow = self.bodies.flow_of(body);
        let constant = |operand| match operand {
            Operand::Reg(reg) if flow.home(reg) == Home::Stable && flow.is_live(BlockId(0), reg) => {
                self.graph.number(*args.get(reg.0 as usize)?)
            }
            other => other.number(),
        };
        let onward = |id: BlockId| {
            let taken = match body.block(id).terminator {
                Terminator::Branch { cond, num, a, b, then, otherwise } => {
                    constant(a).zip(constant(b)).map(|(a, b)| if cond.holds(num, a, b) { then } else { otherwise })
                }
                Terminator::Switch { value, ref cases, default } => {
                    constant(value).map(|case| cases.get(case as usize).copied().unwrap_or(default))
                }
                _ => None,
            };
            let all = body.block(id).terminator.successors().into_iter();
            all.filter(move |&next| taken.is_none_or(|taken| taken == next)).chain(body.block(id).unwind)
        };
        Self::size_of(body, reverse_postorder(body.blocks.len(), BlockId(0), onward).into_iter())
    }

    /// The IR of a method that is not much larger than this. A failure is left for the call to report.
    fn body_within(&mut self, method: Method, size: usize) -> Option<Ptr<Body>> {
        match (PackedBody::of(method), method.implementation()) {
            (Some(_), _) => self.prepared_within(method, size),
            (_, Ok(Implementation::Il(il))) if il.code.len() <= size * IL_BYTES_PER_INSTRUCTION => {
                self.bodies.open(method).ok()
            }
            _ => None,
        }
    }

    /// As [`Builder::body_within`], if the IR has been made. What is far too large is not unpacked.
    fn prepared_within(&mut self, method: Method, size: usize) -> Option<Ptr<Body>> {
        let most = PACKED_OVERHEAD + size * PACKED_BYTES_PER_INSTRUCTION;
        PackedBody::of(method).filter(|packed| packed.packed_size() <= most).and_then(|_| self.bodies.open(method).ok())
    }

    /// Whether all that a method does is throw.
    pub(super) fn never_returns(&mut self, method: Method) -> bool {
        let returns = |block: &ilrun_ir::Block| matches!(block.terminator, Terminator::Return(_));
        // Looking further would load what only failures need, so the name picks the candidates.
        let body = if method.name().starts_with("Throw") {
            self.body_within(method, TINY)
        } else {
            self.prepared_within(method, TINY)
        };
        body.is_some_and(|body| !body.blocks.values().any(returns)) && !method.is_editable()
    }

    /// The body to inline for a call of this weight, if it should be.
    pub(super) fn inlinable(
        &mut self,
        method: Method,
        args: &[Value],
        weight: f32,
        is_tail: bool,
    ) -> Option<Ptr<Body>> {
        // The frame of a method that is called only once may outlast many edits.
        let root = self.scopes[0].body;
        let is_steady = !method.is_editable() || root.profile.count(BlockId(0)) > 1;
        let version = method.version_within(root.method).filter(|_| is_steady).ok_or("an edit may replace it");
        let verdict = version.and_then(|version| self.judge(version, args, weight, is_tail));
        self.note_inlining(method, verdict.err());
        verdict.ok()
    }

    pub(super) fn note_inlining(&mut self, callee: Method, refusal: Option<&'static str>) {
        let (depth, il_offset) = (self.scopes.len() as u32 - 1, self.scope().il_offset);
        self.graph.inlining.push(Inlining { callee, depth, il_offset, refusal });
    }

    /// The body to inline, or the reason that users are given for not doing so.
    fn judge(&mut self, method: Method, args: &[Value], weight: f32, is_tail: bool) -> Result<Ptr<Body>, &'static str> {
        let nodes = self.graph.nodes.len();
        check_permission(method, self.settings)?;
        require(self.scopes.len() <= MAX_DEPTH, "inlining is too deep already")?;
        require(nodes <= 2 * MAX_NODES, "the caller has grown too large")?;
        require(self.job.level == Level::Optimized || weight > 0.0, "the call is cold")?;
        let is_requested = method.impl_flags & AGGRESSIVE_INLINING != 0;
        let is_full = self.spent.is_exhausted(nodes, weight, is_requested, self.job.thrift.into());
        let earned = ALLOWANCES.iter().find(|(least, _)| weight >= *least).map_or(TINY, |&(_, size)| size);
        let allowed = match self.scopes.iter().filter(|scope| scope.body.method == method).count() {
            _ if is_full => TINY,
            0 if weight > 0.0 && is_requested => REQUESTED,
            0 if self.scopes[0].samples == 0 => earned.min(UNPROFILED),
            0 => earned,
            1 if self.scopes[0].samples > 0 => earned.min(RECURSIVE),
            _ => return Err("it is recursive"),
        };
        let too_large = match () {
            () if is_full => "the caller has grown too large",
            () if weight == 0.0 => "the call is cold",
            () => "it is too large for how often the call runs",
        };
        let body = self.body_within(method, allowed).ok_or_else(|| match method.implementation() {
            Ok(Implementation::Il(il)) if il.code.len() > allowed * IL_BYTES_PER_INSTRUCTION => too_large,
            Ok(Implementation::Il(_)) if PackedBody::of(method).is_some() => too_large,
            Ok(Implementation::Native(_)) => "it is native",
            _ => "it cannot be loaded yet",
        })?;
        body.packed().borrow_profile();
        let size = Self::size_of(&body, body.block_ids());
        let constants = args.iter().filter(|&&arg| self.graph.bits(arg).is_some()).count();
        let may_fold =
            constants > 0 && body.blocks.len() > 2 && weight >= ALLOWANCES[1].0 && self.job.level == Level::Optimized;
        let fits = size <= allowed + allowed * constants / 4 || (may_fold && self.folded_size(&body, args) <= allowed);
        require(fits, too_large)?;
        require(!body.has_filters(), "it has an exception filter")?;
        require(body.signature.slots.len() == args.len(), "the call has another signature")?;
        if self.job.level == Level::Quick {
            let allowed = match () {
                () if nodes > QUICK_BUDGET => 0,
                () if weight >= LOOP_WEIGHT => QUICK_IN_LOOP,
                () if is_requested => QUICK_REQUESTED,
                () => QUICK,
            };
            self.graph.is_provisional |= size > allowed;
            require(size <= allowed, "this is quick code")?;
        }
        let flow = self.bodies.flow_of(&body);
        require(flow.returns, "it never returns")?;
        require(is_tail || !flow.has_tail_calls, "it makes a tail call")?;
        Ok(body)
    }

    pub(super) fn inline(&mut self, body: Ptr<Body>, args: &[Value], after: Continuation) -> Continuation {
        let flow = self.bodies.flow_of(&body);
        self.open_scope(body, flow, BlockId(0), Some(after));
        self.begin_body(args);
        self.build_blocks(BlockId(0));
        self.scopes.pop().and_then(|scope| scope.continuation).expect("the scope was opened with one")
    }
}
