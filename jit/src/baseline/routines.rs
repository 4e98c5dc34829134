//! What baseline code calls in place of a sequence that would be too long to repeat: an allocation, a cast, a dispatch.
//!
//! The linker writes each routine once for a runtime, when code first needs it. Unless it says otherwise, one takes its
//! operands in `r11` and `r10`, gives its result in `rax`, and keeps all other integer registers. Its fast path needs no frame.
//! Its slow path calls a helper, in a frame that stack walks take for an exit stub's.

use super::assembly::{Assembly, Label};
use super::x86::Gpr::*;
use super::x86::{ARGUMENTS, Alu, Flag, Gpr, Shift, THREAD, Width};
use crate::build::probes::COST_OF_RECEIVER;
use ilrun_gc::{CARD_ARMED, CARD_DIRTY, CARD_SHIFT, CHUNK_SHIFT, SMALLEST_CLASS, size_class};
use ilrun_vm::{Fault, Helper, InterfaceEntry, MethodData, Runtime, Scalar, Thread, TypeData, offsets};
use serde::{Deserialize, Serialize};
use std::mem::offset_of;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Routine {
    /// Takes its words in `rsi`, `rdx` and `rcx`, and keeps no more registers than any call does.
    Call(Helper),
    /// A helper of two words at most.
    Keeping(Helper),
    Raise(Fault),
    /// The write barrier, for an address.
    MarkCard,
    /// These are given what the helpers of their names are. An object has this many bytes.
    New(u16),
    /// With the size of an element.
    NewVector(u16),
    Initialize,
    TypeOf,
    /// For a box that is not null.
    Unbox,
    Cast {
        throws: bool,
    },
    CheckElement,
    /// It is given the offset of the type's block too.
    ThreadStatics,
    /// These are given the method, a receiver that is not null, and in `rax` the call's site in the profile.
    FindInSlot(u32),
    /// Without a number, the bucket is whichever the method has.
    FindInBucket(Option<u8>),
}

impl Routine {
    pub fn code(self, runtime: &Runtime) -> Vec<u8> {
        let mut asm = Assembly::default();
        let slow = asm.label();
        let helper = asm.fast_path(self, runtime, slow);
        asm.bind(slow);
        helper.inspect(|&helper| asm.call_keeping(helper));
        asm.finish().bytes
    }
}

impl Assembly {
    /// Gives the helper for the slow path, if there is one.
    fn fast_path(&mut self, routine: Routine, runtime: &Runtime, slow: Label) -> Option<Helper> {
        let helper = match routine {
            Routine::Keeping(helper) => return Some(helper),
            Routine::Call(helper) => return self.exit_to(helper),
            Routine::Raise(fault) => {
                self.number(Rsi, fault as i64);
                return self.exit_to(Helper::Raise);
            }
            Routine::MarkCard => {
                self.mark_card(runtime);
                None
            }
            Routine::New(size) => {
                let class = 8 * size_class(size.into()) as u32;
                self.number(R10, size.into());
                self.bump(R10, class, slow);
                Some(Helper::New)
            }
            Routine::NewVector(size) => self.new_vector(size, slow),
            Routine::Initialize => {
                self.alu_number(Alu::Cmp, Width::Byte, R11.at(TypeData::INITIALIZED_OFFSET), 0);
                self.jump_if(Flag::EQUAL, slow);
                Some(Helper::Initialize)
            }
            Routine::TypeOf => {
                self.leave_if_null(R11, slow);
                self.mov(Rax, R11.at(0));
                self.mov(Rax, Rax.at(TypeData::OBJECT_OFFSET));
                self.leave_if_null(Rax, slow);
                Some(Helper::TypeOf)
            }
            Routine::Unbox => {
                self.alu(Alu::Cmp, Width::Word, R11, R10.at(0));
                self.jump_if(Flag::NOT_EQUAL, slow);
                self.lea(Rax, R10.at(offsets::DATA));
                Some(Helper::Unbox)
            }
            Routine::Cast { throws } => self.cast(throws, slow),
            Routine::CheckElement => self.check_element(runtime, slow),
            Routine::ThreadStatics => {
                self.mov(Rax, THREAD.at(Thread::STATICS_OFFSET + 8));
                self.shift(Shift::Left, Width::Word, Rax, Some(3));
                self.alu(Alu::Cmp, Width::Word, Rax, R10);
                self.jump_if(Flag::NOT_ABOVE, slow);
                self.mov(Rax, THREAD.at(Thread::STATICS_OFFSET));
                self.mov(Rax, Rax.at(0).indexed(R10, 1));
                self.leave_if_null(Rax, slow);
                Some(Helper::ThreadStatics)
            }
            Routine::FindInSlot(index) => {
                self.find_dispatch_table(slow);
                self.mov(Rax, Rax.at(8 * index));
                self.leave_if_null(Rax, slow);
                Some(Helper::SampleTarget)
            }
            Routine::FindInBucket(index) => self.find_in_bucket(index, slow),
        };
        self.ret();
        helper
    }

    fn leave_if_null(&mut self, register: Gpr, to: Label) {
        self.test(register);
        self.jump_if(Flag::EQUAL, to);
    }

    fn exit_to(&mut self, helper: Helper) -> Option<Helper> {
        self.number(Rdi, helper.function() as usize as i64);
        self.number(Rax, ilrun_vm::exit_stub() as i64);
        self.transfer_to(false, Rax);
        None
    }

    /// A third word is taken from the thread's callee cell.
    fn call_keeping(&mut self, helper: Helper) {
        let failed = self.label();
        self.enter(0);
        self.store(8, THREAD.at(Thread::EXIT_FRAME_OFFSET), Rbp);
        ARGUMENTS.into_iter().for_each(|register| self.push(register));
        self.mov(Rdi, THREAD);
        self.mov(Rsi, R11);
        self.mov(Rdx, R10);
        self.mov(Rcx, THREAD.at(Thread::CALLEE_OFFSET));
        self.number(Rax, helper.function() as usize as i64);
        self.transfer_to(true, Rax);
        self.test(Rdx);
        self.jump_if(Flag::NOT_EQUAL, failed);
        ARGUMENTS.into_iter().rev().for_each(|register| self.pop(register));
        self.pop(Rbp);
        self.ret();
        self.bind(failed);
        self.number(Rax, ilrun_vm::unwinding_stub() as i64);
        self.transfer_to(false, Rax);
    }

    fn mark_card(&mut self, runtime: &Runtime) {
        let (barrier, done) = (runtime.heap.barrier(), self.label());
        self.number(Rax, (barrier.heap_start().as_usize() as i64).wrapping_neg());
        self.alu(Alu::Add, Width::Word, Rax, R11);
        self.number(R10, barrier.heap_size() as i64);
        self.alu(Alu::Cmp, Width::Word, Rax, R10);
        self.jump_if(Flag::NOT_BELOW, done);
        let entry = Rax.at(0).indexed(R11, 1);
        self.shift(Shift::Right, Width::Word, R11, Some(CARD_SHIFT as u8));
        self.number(Rax, barrier.card_bias() as i64);
        self.alu_number(Alu::Cmp, Width::Byte, entry, CARD_ARMED.into());
        self.jump_if(Flag::NOT_EQUAL, done);
        self.store_number(1, entry, CARD_DIRTY.into());
        self.shift(Shift::Right, Width::Word, R11, Some((CHUNK_SHIFT - CARD_SHIFT) as u8));
        self.number(Rax, barrier.chunk_bias() as i64);
        self.store_number(1, entry, 1);
        self.bind(done);
    }

    /// Makes an object of the type in `r11`, in the buffer whose words lie so far past those of the first. The size is lost.
    fn bump(&mut self, size: Gpr, class: u32, slow: Label) {
        self.mov(Rax, THREAD.at(Thread::CURSORS_OFFSET + class));
        self.alu(Alu::Add, Width::Word, size, Rax);
        self.alu(Alu::Cmp, Width::Word, size, THREAD.at(Thread::LIMITS_OFFSET + class));
        self.jump_if(Flag::ABOVE, slow);
        self.store(8, THREAD.at(Thread::CURSORS_OFFSET + class), size);
        self.store(8, Rax.at(0), R11);
    }

    /// Only the shortest arrays, which are most, have a fast path.
    fn new_vector(&mut self, element_size: u16, slow: Label) -> Option<Helper> {
        let (padding, full) = (offsets::ELEMENTS as i32 + 8, self.label());
        self.alu_number(Alu::Cmp, Width::Word, R10, (SMALLEST_CLASS as i32 + 7 - padding) / i32::from(element_size));
        self.jump_if(Flag::ABOVE, slow);
        // As the collector's layout has it: rounded up to a word, with at least one byte to spare.
        self.push(Rcx);
        self.multiply_number(Width::Word, Rcx, R10.into(), element_size.into());
        self.alu_number(Alu::Add, Width::Word, Rcx, padding);
        self.alu_number(Alu::And, Width::Word, Rcx, !7);
        self.bump(Rcx, 0, full);
        self.store(4, Rax.at(offsets::LENGTH), R10);
        self.pop(Rcx);
        self.ret();
        self.bind(full);
        self.pop(Rcx);
        self.jump(slow);
        Some(Helper::NewVector)
    }

    /// Leaves if the object in `r10` is known to be a `target`. Otherwise `rax` is one if it is known not to be.
    fn quick_answer(&mut self, target: Gpr, passes: Label) {
        self.alu(Alu::Cmp, Width::Word, target, R10.at(0));
        self.jump_if(Flag::EQUAL, passes);
        self.load(Scalar::I32, Rax, target.at(TypeData::QUICK_CAST_OFFSET));
        self.alu(Alu::Add, Width::Word, Rax, R10.at(0));
        self.mov(Rax, Rax.at(0));
        self.alu(Alu::Sub, Width::Word, Rax, target);
        self.jump_if(Flag::EQUAL, passes);
    }

    fn cast(&mut self, throws: bool, slow: Label) -> Option<Helper> {
        let passes = self.label();
        self.leave_if_null(R10, passes);
        self.quick_answer(R11, passes);
        if throws {
            self.jump(slow);
        } else {
            self.alu_number(Alu::Sub, Width::Word, Rax, 1);
            self.jump_if(Flag::NOT_EQUAL, slow);
            self.ret();
        }
        self.bind(passes);
        self.mov(Rax, R10);
        Some(if throws { Helper::Cast } else { Helper::IsInstance })
    }

    fn check_element(&mut self, runtime: &Runtime, slow: Label) -> Option<Helper> {
        let passes = self.label();
        self.push(Rcx);
        self.leave_if_null(R10, passes);
        self.mov(Rcx, R11.at(0));
        self.mov(Rcx, Rcx.at(TypeData::ELEMENT_OFFSET));
        self.number(Rax, runtime.core().object.address() as i64);
        self.alu(Alu::Cmp, Width::Word, Rax, Rcx);
        self.jump_if(Flag::EQUAL, passes);
        self.quick_answer(Rcx, passes);
        self.pop(Rcx);
        self.jump(slow);
        self.bind(passes);
        self.pop(Rcx);
        Some(Helper::CheckElement)
    }

    /// Is also the call's probe.
    fn find_dispatch_table(&mut self, slow: Label) {
        self.store(8, THREAD.at(Thread::CALLEE_OFFSET), Rax);
        self.alu_number(Alu::Sub, Width::Int, THREAD.at(Thread::FUEL_OFFSET), COST_OF_RECEIVER.into());
        self.jump_if(Flag::NEGATIVE, slow);
        self.mov(Rax, R10.at(0));
        self.mov(Rax, Rax.at(TypeData::DISPATCH_TABLE_OFFSET));
    }

    fn find_in_bucket(&mut self, index: Option<u8>, slow: Label) -> Option<Helper> {
        self.find_dispatch_table(slow);
        if index.is_none() {
            self.push(Rcx);
            self.load(Scalar::I32, Rcx, R11.at(MethodData::DISPATCH_OFFSET));
            self.lea(Rax, Rax.at(0).indexed(Rcx, 8));
            self.pop(Rcx);
        }
        self.mov(Rax, Rax.at(8 * u32::from(index.unwrap_or(0))));
        let (probe, miss) = (self.here(), self.label());
        self.alu(Alu::Cmp, Width::Word, R11, Rax.at(offset_of!(InterfaceEntry, declared) as u32));
        self.jump_if(Flag::NOT_EQUAL, miss);
        self.mov(Rax, Rax.at(offset_of!(InterfaceEntry, target) as u32));
        self.ret();
        self.bind(miss);
        self.mov(Rax, Rax.at(offset_of!(InterfaceEntry, next) as u32));
        self.leave_if_null(Rax, slow);
        self.jump(probe);
        Some(Helper::SampleTarget)
    }
}
