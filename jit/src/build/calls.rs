//! Calls: finds the target where it can, guesses it from the profile where it cannot, and passes arguments.
//!
//! Guessing is guarded devirtualisation. Each likely target of a virtual or delegate call is inlined behind a test of the
//! receiver's exact type, or of the delegate's method. The ordinary call stays behind the last test, so a wrong guess costs
//! only time, until the code is made again.

use super::entry::spill_offset;
use super::memory::Address;
use super::{Builder, Continuation, Join, num_of};
use crate::Optimization;
use crate::graph::{Edge, Exit, Op, Region, SignatureRef, Terminator, Value, Values};
use crate::optimize::simplify::exact_type;
use ilrun_ir::{Call, Callee, Cond, Num, Operand, Receiver, UnaryOp};
use ilrun_vm::events::Level;
use ilrun_vm::{
    ArgumentSlot, Helper, Implementation, Leaf, Location, Method, Native, Passing, Probe, Ptr, Repr, Scalar, Signature,
    offsets,
};

/// A target is worth a guard if it had this share of a site's calls. At most this many are.
const GUARDED_SHARE: f32 = 0.12;
const MAX_GUARDS: usize = 4;

/// One target that a call probably has.
struct Guess {
    /// What the receiver's type, or the delegate's method, is then.
    key: Operand,
    target: Method,
    share: f32,
}

impl Builder<'_> {
    pub(super) fn call(&mut self, call: &Call) {
        let signature = call.signature;
        let mut args: Values =
            call.args.iter().zip(&signature.slots).map(|(&arg, slot)| self.read_as(arg, slot.repr)).collect();
        let is_struct = matches!(signature.result, Some(Repr::Struct(_)));
        let destination = call.dst.filter(|_| is_struct).map(|dst| self.home_pointer(dst));
        let weight = self.weight();
        let is_tail = call.is_tail && self.scope().continuation.as_ref().is_none_or(|outer| outer.is_tail);
        let mut after = Continuation { join: Join::new(&mut self.graph, weight), destination, is_tail };

        let body = self.scope().body;
        let may_guess = self.settings.allows(Optimization::Guess);
        let seen = |site: u32| body.profile.receivers[site as usize].shares().into_iter().filter(move |_| may_guess);
        let callee = match call.callee {
            Callee::Direct(method) => self.graph.constant(Num::I64, Operand::Method(method)),
            Callee::Indirect(pointer) => self.read(pointer, Num::I64),
            Callee::Virtual { method, site } => {
                self.check_not_null(args[0]);
                let ty = self.type_of(args[0]);
                if exact_type(&self.graph, args[0]).is_none() {
                    let guesses = seen(site).filter_map(|(receiver, share)| {
                        let Receiver::Type(ty) = receiver else { return None };
                        Some(Guess { key: Operand::Type(ty), target: ty.known_target(method)?, share })
                    });
                    after = self.guard(ty, guesses, &args, after);
                    self.probe_call(Probe::Virtual { site }, ty, weight);
                }
                self.node(Op::Target(method), Num::I64, &[args[0], ty])
            }
            Callee::Delegate { site } => {
                let (delegate, fields) = (args[0], body.method.runtime().core().fields());
                self.check_not_null(delegate);
                let field = |offset| Address { base: delegate, offset: 0, region: Region::Field }.plus(offset);
                let entry = self.load(field(fields.delegate_method), Scalar::I64);
                args[0] = self.load(field(fields.delegate_target), Scalar::Ref);
                let guesses = seen(site).filter_map(|(receiver, share)| {
                    let Receiver::Method(target) = receiver else { return None };
                    Some(Guess { key: Operand::Method(target), target, share })
                });
                after = self.guard(entry, guesses, &args, after);
                self.probe_call(Probe::Delegate { site }, entry, weight);
                entry
            }
        };
        match self.graph[callee].op {
            Op::Const(Operand::Method(method)) => after = self.call_known(method, signature, &args, after),
            _ => {
                if let Callee::Virtual { method, .. } = call.callee
                    && !after.join.is_reached()
                {
                    self.note_inlining(method, Some("the receiver's type is not known"));
                }
                self.call_compiled(callee, signature, &args, &mut after)
            }
        }

        self.current = after.join.is_reached().then_some(after.join.block);
        let results = self.current.map(|_| after.join.enter(&mut self.graph, std::iter::repeat(false)));
        if let (Some(dst), Some(&[result])) = (call.dst, results.as_deref()) {
            self.write(dst, result);
        }
    }

    /// Inlines the likely targets, each behind a test of `key`, and leaves open the block for all others.
    fn guard(
        &mut self,
        key: Value,
        guesses: impl Iterator<Item = Guess>,
        args: &[Value],
        mut after: Continuation,
    ) -> Continuation {
        let total = self.weight();
        for guess in guesses.filter(|guess| guess.share >= GUARDED_SHARE).take(MAX_GUARDS) {
            if self.job.level == Level::Quick {
                self.graph.is_provisional |= total > 0.0;
                break;
            }
            let Some(callee) = self.inlinable(guess.target, args, total * guess.share, after.is_tail) else { continue };
            let remaining = self.weight() - total * guess.share;
            let (hit, miss) = (
                self.graph.add_block(total * guess.share),
                self.graph.add_block(if remaining < total * 0.001 { 0.0 } else { remaining }),
            );
            let expected = self.graph.constant(Num::I64, guess.key);
            self.end(Terminator::new(
                Exit::Branch(Cond::Eq, Num::I64),
                &[key, expected],
                [Edge::to(hit), Edge::to(miss)],
            ));
            self.current = Some(hit);
            let mut args: Values = args.into();
            // It is value numbering that takes this node out again.
            if let (Operand::Type(ty), true) = (guess.key, self.settings.allows(Optimization::Number)) {
                args[0] = self.node(Op::Exactly(ty), Num::I64, &[args[0]]);
            }
            after = self.inline(callee, &args, after);
            self.current = Some(miss);
        }
        after
    }

    fn call_known(
        &mut self,
        method: Method,
        signature: Ptr<Signature>,
        args: &[Value],
        mut after: Continuation,
    ) -> Continuation {
        if let Some(callee) = self.inlinable(method, args, self.weight(), after.is_tail) {
            return self.inline(callee, args, after);
        }
        // If it cannot be had, the call reports that when it is made.
        if let Ok(Implementation::Native(native)) = method.implementation() {
            let is_as_declared = method.shared_signature().is_ok_and(|declared| declared == signature);
            if let Some(call) = native.c_call().filter(|_| is_as_declared && self.settings.allows(Optimization::Native))
            {
                self.call_c(method, call, &signature, args, &mut after);
            }
            let result = self.call_native(method, native, &signature, args);
            self.continue_with(&mut after, result.zip(signature.result));
            return after;
        }
        let callee = self.graph.constant(Num::I64, Operand::Method(method));
        if self.never_returns(method) {
            self.graph.assumptions.use_body(method);
            self.compile_ahead(callee);
            self.emit_call(callee, signature, args);
            self.end(Terminator::default());
        } else {
            self.call_compiled(callee, signature, args, &mut after);
        }
        after
    }

    /// Ends a path of a call with its result: a scalar's value or a struct's address.
    pub(super) fn continue_with(&mut self, after: &mut Continuation, result: Option<(Value, Repr)>) {
        let mut args = Values::new();
        match (result, after.destination) {
            (Some((value, repr)), Some(destination)) => self.store_as(Address::of(destination), repr, value),
            (Some((value, _)), None) => args.push(value),
            (None, _) => {}
        }
        let edge = after.join.edge(self.current.expect("a block is open"), args);
        self.end(Terminator::jump(edge));
    }

    fn call_native(&mut self, method: Method, native: &Native, signature: &Signature, args: &[Value]) -> Option<Value> {
        self.graph.assumptions.call_native(method, native);
        let reprs = || signature.slots.iter().map(|slot| slot.repr).chain(signature.result);
        if let Some(Leaf { address, takes_thread }) =
            native.leaf().filter(|_| reprs().all(|repr| matches!(repr, Repr::Scalar(_))))
        {
            let is_math = signature.result.is_some()
                && !takes_thread
                && reprs().all(|repr| matches!(repr, Repr::Scalar(scalar) if scalar.is_float()));
            let op = if is_math { Op::Leaf(address) } else { Op::Foreign(address) };
            let args: Values = takes_thread.then_some(self.thread).into_iter().chain(args.iter().copied()).collect();
            let result = self.node(op, signature.result.map_or(Num::I64, num_of), &args);
            return signature.result.map(|_| result);
        }
        let buffer = Address::of(self.graph.add_transient_slot(signature.buffer_size().max(8)));
        for (slot, &arg) in signature.slots.iter().zip(args) {
            match slot.repr.widened() {
                // A native may read the whole word, and would stall behind a store of half.
                Repr::Scalar(Scalar::I32) => {
                    let word = self.node(Op::Unary(UnaryOp::ToI64, Num::I32), Num::I64, &[arg]);
                    self.store(buffer.plus(slot.offset), Scalar::I64, word);
                }
                repr => self.store_as(buffer.plus(slot.offset), repr, arg),
            }
        }
        let method = self.graph.constant(Num::I64, Operand::Method(method));
        self.effect(Op::Helper(Helper::CallNative), &[method, buffer.base]);
        signature
            .result
            .map(|repr| if let Repr::Scalar(scalar) = repr { self.load(buffer, scalar) } else { buffer.base })
    }

    fn call_compiled(&mut self, callee: Value, signature: Ptr<Signature>, args: &[Value], after: &mut Continuation) {
        self.compile_ahead(callee);
        // An argument that is passed by address must outlast this frame, so it goes in a box, if it can.
        let outlasts = |(slot, passing): (&ArgumentSlot, &Passing)| !matches!((slot.repr, passing), (Repr::Struct(ty), Passing::Indirect(_)) if ty.is_byref_like());
        if after.is_tail && signature.slots.iter().zip(&signature.abi().arguments).all(outlasts) {
            let registers = self.pass(callee, &signature, args, self.result_address, true);
            return self.end(Terminator::new(Exit::TailCall(SignatureRef(signature)), &registers, []));
        }
        let result = self.emit_call(callee, signature, args);
        self.continue_with(after, result.zip(signature.result));
    }

    pub(super) fn emit_call(&mut self, callee: Value, signature: Ptr<Signature>, args: &[Value]) -> Option<Value> {
        let pieces = if let Passing::Pieces(pieces) = &signature.abi().result { Some(pieces) } else { None };
        let buffer = pieces.is_none().then(|| self.graph.add_transient_slot(signature.returns.repr().frame_size()));
        let registers = self.pass(callee, &signature, args, buffer, false);
        let call = self.node(Op::Call(SignatureRef(signature)), Num::I64, &registers);
        let (Some(pieces), Some(repr)) = (pieces, signature.result) else { return buffer };
        let values: Values = (0..)
            .zip(pieces)
            .map(|(index, piece)| self.node(Op::Result(index), Num::of(piece.scalar), &[call]))
            .collect();
        Some(self.assemble(repr, pieces, &values))
    }

    /// Puts arguments where the ABI wants them, and gives the callee followed by those that go in registers.
    fn pass(
        &mut self,
        callee: Value,
        signature: &Signature,
        args: &[Value],
        result_address: Option<Value>,
        is_tail: bool,
    ) -> Values {
        let abi = signature.abi();
        let mut located = Vec::new();
        for ((slot, passing), &arg) in signature.slots.iter().zip(&abi.arguments).zip(args) {
            match passing {
                Passing::Pieces(pieces) => {
                    located
                        .extend(pieces.iter().map(|piece| piece.location).zip(self.take_apart(slot.repr, pieces, arg)));
                }
                Passing::Indirect(location) if let (true, Repr::Struct(ty)) = (is_tail, slot.repr) => {
                    let boxed = self.node(Op::New(ty), Num::I64, &[]);
                    let data = Address { base: boxed, offset: 0, region: Region::Field }.plus(offsets::DATA);
                    self.store_as(data, slot.repr, arg);
                    located.push((*location, self.pointer(data)));
                }
                Passing::Indirect(location) => {
                    // A copy escapes in place of the original, which can then stay in registers.
                    let size = slot.repr.frame_size();
                    // Only an address that travels in a register is among the call's own arguments.
                    let is_spilled = matches!(location, Location::Spill(_));
                    let copy =
                        if is_spilled { self.graph.add_slot(size, false) } else { self.graph.add_transient_slot(size) };
                    self.store_as(Address::of(copy), slot.repr, arg);
                    located.push((*location, copy));
                }
            }
        }
        if let Passing::Indirect(location) = abi.result {
            located.extend(result_address.map(|address| (location, address)));
        }
        let mut registers: Values = [callee][..].into();
        for (location, value) in located {
            if let Location::Spill(word) = location {
                self.store_thread(spill_offset(word), value)
            } else {
                registers.push(value)
            }
        }
        registers
    }
}
