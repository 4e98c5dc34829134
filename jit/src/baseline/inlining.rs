//! Writes a short callee in the place of its call, if that has run.
//!
//! The callee's registers get words of their own. Its arguments are copied there, which as a rule only renames a register.

use super::assembly::{Label, Section};
use super::liveness::{Liveness, Placed, Words};
use super::registers::State;
use super::{Writer, Written};
use crate::build::inlining::{check_permission, require};
use ilrun_ir::{BlockId, Call, OpenBody, Operand, PackedBody, Terminator};
use ilrun_metadata::flags::method_impls::AGGRESSIVE_INLINING;
use ilrun_vm::events::Inlining;
use ilrun_vm::{Implementation, InlineScope, Method, Spot};
use std::ops::Range;

/// In instructions of the IR: for any callee, for one that asks to be inlined, and for all together.
const SMALL: usize = 10;
const REQUESTED: usize = 24;
const BUDGET: usize = 300;
const MAX_DEPTH: usize = 4;
/// Longer IL is seldom short enough as IR, and is not worth unpacking to see.
const IL_BYTES_PER_INSTRUCTION: usize = 6;

/// Where an inlined body's returns go.
pub struct Exit {
    label: Label,
    result: Range<u32>,
    /// What the caller needs there.
    live: Words,
    is_join: bool,
    state: Option<State>,
}

impl Writer<'_, '_> {
    fn depth(&self) -> usize {
        let scopes = &self.function.scopes;
        std::iter::successors(scopes[self.spot.scope as usize].caller, |spot| scopes[spot.scope as usize].caller)
            .count()
    }

    /// The body to inline, or the reason that users are given for not doing so.
    fn judge(&self, method: Method, call: &Call) -> Result<OpenBody, &'static str> {
        const TOO_LARGE: &str = "this is baseline code";
        require(self.asm.section == Section::Hot, "the call is cold")?;
        require(!method.is_editable(), "an edit may replace it")?;
        check_permission(method, self.function.settings)?;
        require(self.depth() < MAX_DEPTH, "inlining is too deep already")?;
        require(self.function.inlined_size < BUDGET, "the caller has grown too large")?;
        require(![self.function.method, self.placed.body.method].contains(&method), "it is recursive")?;
        let allowed = if method.impl_flags & AGGRESSIVE_INLINING != 0 { REQUESTED } else { SMALL };
        let is_short = |method: Method| match method.implementation() {
            Ok(Implementation::Il(il)) => il.code.len() <= allowed * IL_BYTES_PER_INSTRUCTION && il.handlers.is_empty(),
            _ => false,
        };
        // Only the program's own call may ask a dynamic method for its IL.
        require((!method.is_dynamic() || PackedBody::of(method).is_some()) && is_short(method), TOO_LARGE)?;
        let body = OpenBody::prepare(method).or(Err("it cannot be loaded yet"))?;
        require(body.size() <= allowed && body.blocks.values().all(|block| block.loop_end.is_none()), TOO_LARGE)?;
        require(
            body.signature.slots == call.signature.slots && body.signature.result == call.signature.result,
            "the call has another signature",
        )?;
        require(!body.blocks.values().any(ilrun_ir::Block::has_tail_call), "it makes a tail call")?;
        require(body.blocks.values().any(ilrun_ir::Block::ends_method), "it never returns")?;
        body.packed().borrow_profile();
        Ok(body)
    }

    /// Tells whether it has written the call.
    pub(super) fn inline(&mut self, method: Method, call: &Call) -> Written<bool> {
        let verdict = self.judge(method, call).and_then(|body| {
            let first_word = self.function.frame.claim(body.scratch().div_ceil(8));
            Ok((first_word.ok_or("the caller has grown too large")?, body))
        });
        if method.runtime().events.is_shown() {
            let (depth, il_offset, refusal) =
                (self.depth() as u32, self.spot.il_offset, verdict.as_ref().err().copied());
            self.function.inlining.push(Inlining { callee: method, depth, il_offset, refusal });
        }
        let Ok((first_word, body)) = verdict else { return Ok(false) };
        let placed = Placed { body: &body, first_word };
        let liveness = Liveness::new(placed, !ilrun_ir::is_optimized(method.owner.assembly));
        self.function.assumptions.use_body(method);
        self.function.inlined_size += body.size();
        self.function.scopes.push(InlineScope { method, first_handler: 0, caller: Some(self.spot) });

        let (outer, result) = (self.live_across | liveness.fixed, call.dst.map_or(0..0, |dst| self.placed.words(dst)));
        let caller = (self.live_after, self.fixed);
        (self.live_after, self.fixed) = (liveness.on_entry[BlockId(0)], self.fixed | liveness.fixed);
        self.pass_to_inlined(call, first_word);
        let is_return = |&&id: &&BlockId| matches!(body.block(id).terminator, Terminator::Return(_));
        let (label, is_join) = (self.asm.label(), liveness.order.iter().filter(is_return).count() > 1);
        let spot = Spot { scope: self.function.scopes.len() as u32 - 1, il_offset: 0 };
        let mut callee = Writer {
            state: self.state,
            fixed: self.fixed,
            pointers: self.pointers | liveness.pointers,
            pad: self.pad,
            guarded: self.guarded,
            spot,
            exit: Some(Exit { label, result, live: caller.0, is_join, state: None }),
            ..Writer::new(self.asm, self.function, placed, &liveness)
        };
        callee.zero_locals();
        callee.blocks(outer)?;
        self.state = callee.exit.and_then(|exit| exit.state).unwrap_or_default();
        self.state.forget(first_word..self.function.frame.top);
        (self.live_after, self.fixed) = caller;
        (self.function.frame.top, self.asm.section) = (first_word, Section::Hot);
        self.asm.bind(label);
        Ok(true)
    }

    fn pass_to_inlined(&mut self, call: &Call, first_word: u32) {
        let across = self.live_across;
        for (index, (&arg, slot)) in call.args.iter().zip(&call.signature.slots).enumerate() {
            // A register that is passed again must keep its value.
            self.live_across = if call.args[index + 1..].contains(&arg) { self.live_before } else { across };
            let start = first_word + slot.offset / 8;
            self.copy_operand(start..start + slot.repr.frame_size() / 8, arg);
            self.unlock_all();
        }
    }

    pub(super) fn leave_inlined(&mut self, value: Option<Operand>) {
        let mut exit = self.exit.take().expect("it is inlined");
        (self.live_after, self.live_across) = (exit.live, exit.live);
        value.filter(|_| !exit.result.is_empty()).inspect(|&value| self.copy_operand(exit.result.clone(), value));
        if exit.is_join {
            self.store_changed(exit.live);
        }
        self.state.keep_only(&exit.live);
        exit.state.as_mut().map(|known| known.meet(&self.state)).unwrap_or_else(|| exit.state = Some(self.state));
        self.asm.jump(exit.label);
        self.exit = Some(exit);
    }
}
