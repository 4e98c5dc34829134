//! Calls to methods, to the runtime and to C, and their landing pads.
//!
//! A call to a method that has code already is direct, and `link` keeps its distance up to date. Any other goes through the first
//! word of the method, which is its entry. The runtime is reached only through two stubs, which leave a record for stack
//! walks. The second of them saves every register, so that a cold path which rejoins costs the hot path no spills.

use super::{Lowering, Preserved, Role, count_registers, signature};
use crate::graph::{Op, Value};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{
    self as clif, AbiParam, BlockArg, ExceptionTableData, ExceptionTableItem, InstBuilder, types,
};
use cranelift_codegen::isa::CallConv;
use ilrun_ir::{BinaryOp, Num, Operand};
use ilrun_vm::{
    Fault, Helper, Location, Method, Probe, Registers, Signature, Symbol, Thread, exit_stub, preserving_stub,
};
use smallvec::SmallVec;
use std::iter::repeat_n;

type Results = SmallVec<[clif::Value; 4]>;

#[derive(Clone, Copy)]
enum Target {
    Near(Method),
    Address(clif::Value),
}

impl Lowering<'_> {
    fn import(&mut self, signature: clif::Signature) -> clif::SigRef {
        *self
            .signatures
            .entry(signature)
            .or_insert_with_key(|signature| self.cursor.func.import_signature(signature.clone()))
    }

    /// Makes a call, and gives its results.
    fn emit_call(&mut self, target: Target, mut signature: clif::Signature, args: &[clif::Value]) -> Results {
        let (arguments, results) = (count_registers(&signature.params), count_registers(&signature.returns));
        let preserved = match signature.call_conv {
            CallConv::PreserveAll => Preserved::ByCallee,
            _ if self.saves_registers => Preserved::ByCaller { results },
            _ => Preserved::AsUsual,
        };
        let live = self.apply_map();
        self.begin_site(live, Role::Call { arguments, preserved });
        let Preserved::ByCaller { .. } = preserved else { return self.call_with_pad(target, signature, args) };
        let returns = std::mem::take(&mut signature.returns);
        self.call_with_pad(target, clif::Signature { call_conv: CallConv::PreserveAll, ..signature }, args);
        self.buffered_results(&returns)
    }

    /// Reads what a call that preserves every register has left in the thread.
    fn buffered_results(&mut self, returns: &[AbiParam]) -> Results {
        let read = |(index, result): (usize, &AbiParam)| {
            let ((integers, floats), ty, thread) =
                (count_registers(&returns[..index]), result.value_type, self.thread());
            let location = if ty.is_int() { Location::Integer(integers) } else { Location::Float(floats) };
            self.read(ty, thread, Thread::SPILL_OFFSET + Registers::offset_of(location))
        };
        returns.iter().enumerate().map(read).collect()
    }

    fn import_method(&mut self, method: Method, signature: clif::SigRef) -> clif::FuncRef {
        let name = self.name_of(Symbol::Method(method));
        self.cursor.func.import_function(clif::ExtFuncData { name, signature, colocated: true, patchable: false })
    }

    /// The call has a landing pad if the node is in a protected region.
    fn call_with_pad(&mut self, target: Target, signature: clif::Signature, args: &[clif::Value]) -> Results {
        let signature = self.import(signature);
        let Some(unwind) = self.unwind else {
            let call = match target {
                Target::Near(method) => {
                    let function = self.import_method(method, signature);
                    self.cursor.ins().call(function, args)
                }
                Target::Address(address) => self.cursor.ins().call_indirect(signature, address, args),
            };
            return self.cursor.func.dfg.inst_results(call).into();
        };
        let (next, pad) = (self.next_block(), self.new_block(true));
        let dfg = &mut self.cursor.func.dfg;
        let returns = dfg.signatures[signature].returns.clone();
        let results = returns.iter().map(|result| dfg.append_block_param(next, result.value_type)).collect();
        let passed: Vec<BlockArg> = (0..returns.len() as u32).map(BlockArg::TryCallRet).collect();
        let (normal, handler) = (dfg.block_call(next, &passed), dfg.block_call(pad, &[]));
        let table = dfg.exception_tables.push(ExceptionTableData::new(
            signature,
            normal,
            [ExceptionTableItem::Default(handler)],
        ));
        match target {
            Target::Near(method) => {
                let function = self.import_method(method, signature);
                self.cursor.ins().try_call(function, args, table)
            }
            Target::Address(address) => self.cursor.ins().try_call_indirect(address, args, table),
        };
        self.switch_to(pad);
        self.jump(unwind);
        self.switch_to(next);
        results
    }

    /// Calls the method that is the first value: directly if it has code, and else through its entry cell.
    pub(super) fn call(&mut self, callee_signature: &Signature, values: &[Value], is_tail: bool) {
        let signature = self.signature_of(callee_signature, &values[1..]);
        let is_near = |method: Method| {
            // Only the linker's table leads to direct callers, and it has no method that could be freed.
            let has_code = self.target.calls_directly && method.direct_entry().is_some() && !method.is_collectible();
            has_code || (Some(method) == self.own_method && !method.has_blanks())
        };
        let target = if let Op::Const(Operand::Method(method)) = self.graph[values[0]].op
            && is_near(method)
        {
            Target::Near(method)
        } else {
            let method = self.value(values[0]);
            self.write_thread(Thread::CALLEE_OFFSET, method);
            Target::Address(self.read_word(method, 0))
        };
        let args = self.arguments(&values[1..]);
        if !is_tail {
            self.results = self.emit_call(target, signature, &args);
            return;
        }
        let signature = self.import(signature);
        match target {
            Target::Near(method) => {
                let function = self.import_method(method, signature);
                self.cursor.ins().return_call(function, &args)
            }
            Target::Address(address) => self.cursor.ins().return_call_indirect(signature, address, &args),
        };
    }

    /// As [`Lowering::call`], through a stub that preserves every register.
    pub(super) fn call_rarely(&mut self, stub: usize, callee_signature: &Signature, values: &[Value]) {
        let clif::Signature { params, returns, .. } = self.signature_of(callee_signature, &values[1..]);
        let method = self.value(values[0]);
        self.write_thread(Thread::CALLEE_OFFSET, method);
        let (args, stub) = (self.arguments(&values[1..]), self.symbol(Symbol::Function(stub)));
        let signature = clif::Signature { params, returns: Vec::new(), call_conv: CallConv::PreserveAll };
        self.emit_call(Target::Address(stub), signature, &args);
        self.results = self.buffered_results(&returns);
    }

    fn signature_of(&self, callee_signature: &Signature, args: &[Value]) -> clif::Signature {
        let results = callee_signature.abi().result_pieces().iter().map(|piece| Num::of(piece.scalar));
        signature(CallConv::Tail, args.iter().map(|&arg| self.graph[arg].num), results)
    }

    pub(super) fn call_leaf(&mut self, function: usize, result: Num, args: &[Value]) -> clif::Value {
        let signature = signature(CallConv::SystemV, args.iter().map(|&arg| self.graph[arg].num), [result]);
        let (args, address) = (self.arguments(args), self.symbol(Symbol::Function(function)));
        self.emit_call(Target::Address(address), signature, &args)[0]
    }

    fn call_stub(
        &mut self,
        stub: usize,
        convention: CallConv,
        helper: Helper,
        words: &[clif::Value],
    ) -> Option<clif::Value> {
        let result = (convention == CallConv::Tail).then_some(Num::I64);
        let signature = signature(convention, repeat_n(Num::I64, words.len() + 1), result);
        let args: SmallVec<[clif::Value; 4]> = [self.symbol(Symbol::Function(helper.function() as usize))]
            .into_iter()
            .chain(words.iter().copied())
            .collect();
        let stub = self.symbol(Symbol::Function(stub));
        self.emit_call(Target::Address(stub), signature, &args).first().copied()
    }

    pub(super) fn call_helper(&mut self, helper: Helper, words: &[clif::Value]) -> clif::Value {
        self.call_stub(exit_stub(), CallConv::Tail, helper, words).expect("a helper gives a word")
    }

    /// Calls a helper from a cold path that rejoins, in a way that costs the hot path no spills.
    pub(super) fn call_preserving(&mut self, helper: Helper, words: &[clif::Value]) -> clif::Value {
        if self.unwind.is_some() {
            return self.call_helper(helper, words);
        }
        self.call_stub(preserving_stub(), CallConv::PreserveAll, helper, words);
        self.read_thread(Thread::CALLEE_OFFSET)
    }

    pub(super) fn raise_if(&mut self, flag: clif::Value, fault: Fault) {
        let key = (fault, self.position);
        if let Some(&shared) = self.raises.get(&key).filter(|_| self.unwind.is_none()) {
            return self.leave_if(flag, shared, &[]);
        }
        let (raise, next) = (self.new_block(true), self.next_block());
        self.cursor.ins().brif(flag, raise, &[], next, &[]);
        self.switch_to(raise);
        let number = self.word(fault as usize);
        self.call_helper(Helper::Raise, &[number]);
        self.unreachable();
        self.switch_to(next);
        if self.unwind.is_none() {
            self.raises.insert(key, raise);
        }
    }

    /// A safepoint and stack check in one. It unwinds only to terminate, so it needs no landing pad.
    pub(super) fn poll(&mut self) {
        let (position, limit) =
            (self.cursor.ins().get_stack_pointer(types::I64), self.read_thread(Thread::STACK_LIMIT_OFFSET));
        let is_asked = self.cursor.ins().icmp(IntCC::UnsignedLessThan, position, limit);
        self.answer_poll_if(is_asked);
    }

    /// The stack is as it was on entry, and a request makes its limit negative.
    pub(super) fn poll_in_loop(&mut self) {
        let limit = self.read_thread(Thread::STACK_LIMIT_OFFSET);
        let is_asked = self.compare(IntCC::SignedLessThanOrEqual, limit, -1);
        self.answer_poll_if(is_asked);
    }

    pub(super) fn probe(&mut self, probe: Probe, cost: u16, given: Value) {
        let thread = self.thread();
        let fuel = self.read(types::I32, thread, Thread::FUEL_OFFSET);
        let left = self.with(BinaryOp::Sub, fuel, cost.into());
        self.write(thread, Thread::FUEL_OFFSET, left);
        let is_empty = self.compare(IntCC::SignedLessThan, left, 0);
        self.rarely(is_empty, |this| {
            let words = [this.word(probe.to_word()), this.detached(given)];
            this.call_stub(preserving_stub(), CallConv::PreserveAll, Helper::Sample, &words);
        });
    }

    fn answer_poll_if(&mut self, is_asked: clif::Value) {
        self.rarely(is_asked, |this| _ = this.call_stub(preserving_stub(), CallConv::PreserveAll, Helper::Poll, &[]));
    }
}
