//! What each instruction of the IR becomes, with its checks spelled out.

use super::Builder;
use super::memory::{Address, scalars_covering};
use crate::graph::{Op, Region, Value, Values};
use ilrun_ir::{BinaryOp, Cond, Inst, Num, Operand, Place, Reg, UnaryOp};
use ilrun_vm::{Fault, Helper, Repr, Scalar, Thread, offsets};

/// A block copy or fill of a constant size up to this is done in line.
const INLINE_BYTES: i64 = 64;

extern "C" fn remainder_f32(a: f32, b: f32) -> f32 {
    a % b
}

extern "C" fn remainder_f64(a: f64, b: f64) -> f64 {
    a % b
}

impl Builder<'_> {
    pub(super) fn instruction(&mut self, inst: &Inst) {
        if let Some((dst, value)) = self.evaluate(inst) {
            self.write(dst, value);
        }
    }

    /// Builds an instruction, and gives what is still to be assigned.
    fn evaluate(&mut self, inst: &Inst) -> Option<(Reg, Value)> {
        match *inst {
            Inst::Move { dst, src } => {
                let repr = self.scope().body.reg(dst).repr;
                return Some((dst, self.read_as(src, repr)));
            }
            Inst::Unary { op, num, dst, a } => {
                let a = self.read(a, num);
                return Some((dst, self.node(Op::Unary(op, num), op.result(num), &[a])));
            }
            Inst::Binary { op, num, dst, a, b } => {
                let (a, b) = (self.read(a, num), self.read(b, if op.is_shift() { Num::I32 } else { num }));
                return Some((dst, self.checked_binary(op, num, a, b)));
            }
            Inst::Compare { cond, num, dst, a, b } => {
                let args = [self.read(a, num), self.read(b, num)];
                return Some((dst, self.node(Op::Compare(cond, num), Num::I32, &args)));
            }
            Inst::Vector { op, lane, dst, args } => {
                let operand = |(arg, num)| match (arg, num) {
                    (Operand::Reg(reg), Num::V128) => {
                        let home = self.home(reg);
                        self.load(home, Scalar::V128)
                    }
                    _ => self.read(arg, num),
                };
                let args: Values = args.into_iter().zip(op.operands(lane)).map(operand).collect();
                let result = self.node(Op::Vector(op, lane), op.result(lane), &args);
                if op.result(lane) != Num::V128 {
                    return Some((dst, result));
                }
                let home = self.home(dst);
                self.store(home, Scalar::V128, result);
            }
            Inst::Check { cond, num, a, b, fault } => {
                let (a, b) = (self.read(a, num), self.read(b, num));
                self.check(cond, a, b, fault);
            }
            Inst::Load { dst, place, repr, volatile } => {
                if let Some(value) = self.settled_static(place, repr) {
                    return Some((dst, value));
                }
                let address = self.accessed(place, volatile);
                match repr {
                    Repr::Scalar(scalar) => return Some((dst, self.load(address, scalar))),
                    Repr::Struct(ty) => {
                        let to = self.home(dst);
                        self.copy(to, address, ty);
                        self.order_copy(repr, volatile);
                    }
                }
            }
            Inst::Store { place, repr, src, volatile } => {
                let (value, address) = (self.read_as(src, repr), self.accessed(place, volatile));
                self.order_copy(repr, volatile);
                self.store_as(address, repr, value);
            }
            Inst::Clear { place, repr } => {
                let address = self.place(place);
                self.clear(address, repr);
            }
            Inst::AddressOf { dst, place: Place::Pointer { address, offset } } => {
                let (pointer, offset) = (self.read(address, Num::I64), self.graph.int(Num::I64, offset.into()));
                return Some((dst, self.binary(BinaryOp::Add, pointer, offset)));
            }
            Inst::AddressOf { dst, place } => {
                let address = self.place(place);
                return Some((dst, self.pointer(address)));
            }
            Inst::Index { dst, base, index, length, size } => {
                let (base, index, length) =
                    (self.read(base, Num::I64), self.read(index, Num::I32), self.read(length, Num::I32));
                // No index reaches the greatest length, which stands for one that was checked already.
                if self.graph.bits(length) != Some(-1) {
                    self.check(Cond::GeU, index, length, Fault::IndexOutOfRange);
                }
                return Some((dst, self.node(Op::Scaled(size), Num::I64, &[base, index])));
            }
            Inst::Atomic { op, scalar, dst, address, value, expected } => {
                let (num, pointer) = (Num::of(scalar), self.place(Place::Pointer { address, offset: 0 }).base);
                let args = [pointer, self.read(value, num), self.read(expected, num)];
                return Some((dst, self.node(Op::Atomic(op, scalar), num, &args)));
            }
            Inst::Fence { full } => self.effect(Op::Fence(full), &[]),
            Inst::Length { dst, object, offset } => {
                let object = self.object(object);
                return Some((dst, self.immutable(object, offset, Scalar::I32)));
            }
            Inst::TypeOf { dst, object } => {
                let object = self.object(object);
                return Some((dst, self.type_of(object)));
            }
            Inst::New { dst, ty } => return Some((dst, self.node(Op::New(ty), Num::I64, &[]))),
            Inst::NewVector { dst, ty, length } => {
                let length = self.read(length, Num::I64);
                return Some((dst, self.node(Op::NewVector(ty), Num::I64, &[length])));
            }
            Inst::Cast { dst, ty, object, throws } => {
                let object = self.read(object, Num::I64);
                return Some((dst, self.node(Op::Cast { ty, throws }, Num::I64, &[object])));
            }
            Inst::Unbox { dst, ty, object } => {
                let object = self.object(object);
                let actual = self.type_of(object);
                self.effect(Op::CheckBox(ty), &[object, actual]);
                return Some((
                    dst,
                    self.pointer(Address { base: object, offset: offsets::DATA as i32, region: Region::Field }),
                ));
            }
            Inst::StoreChecked { array, index, value } => {
                let address = self.place(Place::Element { array, index, size: 8 });
                let (array, value) = (self.read(array, Num::I64), self.read(value, Num::I64));
                self.effect(Op::CheckElement, &[array, value]);
                self.store(address, Scalar::Ref, value);
            }
            Inst::Initialize { ty } if self.is_initialized(ty) => {}
            Inst::Initialize { ty } => {
                // Later code may do without the test.
                self.graph.is_provisional |= self.weight() > 0.0;
                self.effect(Op::Initialize(ty), &[]);
            }
            Inst::KeepAlive { object } => {
                let object = self.read(object, Num::I64);
                self.effect(Op::KeepAlive, &[object]);
            }
            Inst::Call(ref call) => self.call(call),
            Inst::Helper { helper, dst, args } => {
                let words: Values = args[..helper.arity()].iter().map(|&word| self.read(word, Num::I64)).collect();
                return self.helper(helper, &words).and_then(|value| Some((dst?, value)));
            }
            Inst::TakeException { exception, target } => {
                if let Some(target) = target {
                    let value = self.load_thread(Thread::TARGET_OFFSET, Scalar::I64);
                    self.write(target, value);
                }
                let (taken, null) =
                    (self.load_thread(Thread::EXCEPTION_OFFSET, Scalar::Ref), self.graph.int(Num::I64, 0));
                self.store_thread(Thread::EXCEPTION_OFFSET, null);
                return Some((exception, taken));
            }
            Inst::MarkScratch { dst } => return Some((dst, self.load_thread(Thread::SCRATCH_TOP_OFFSET, Scalar::I64))),
            Inst::ReleaseScratch { mark } => {
                let mark = self.read(mark.into(), Num::I64);
                self.store_thread(Thread::SCRATCH_TOP_OFFSET, mark);
            }
        }
        None
    }

    /// A struct may be copied as bytes, and such a copy has no order of its own.
    fn order_copy(&mut self, repr: Repr, volatile: bool) {
        if volatile && matches!(repr, Repr::Struct(_)) {
            self.effect(Op::Fence(false), &[]);
        }
    }

    fn accessed(&mut self, place: Place, volatile: bool) -> Address {
        let address = self.place(place);
        if volatile { Address { region: Region::Volatile, ..address } } else { address }
    }

    pub(super) fn type_of(&mut self, object: Value) -> Value {
        self.immutable(object, 0, Scalar::I64)
    }

    fn binary(&mut self, op: BinaryOp, a: Value, b: Value) -> Value {
        let num = self.graph[a].num;
        self.node(Op::Binary(op, num), num, &[a, b])
    }

    fn checked_binary(&mut self, op: BinaryOp, num: Num, a: Value, b: Value) -> Value {
        match (op, num) {
            (BinaryOp::Rem, Num::F32) => return self.node(Op::Leaf(remainder_f32 as *const () as usize), num, &[a, b]),
            (BinaryOp::Rem, Num::F64) => return self.node(Op::Leaf(remainder_f64 as *const () as usize), num, &[a, b]),
            (BinaryOp::Div | BinaryOp::Rem | BinaryOp::DivU | BinaryOp::RemU, Num::I32 | Num::I64) => {
                let zero = self.graph.int(num, 0);
                self.check(Cond::Eq, b, zero, Fault::DivideByZero);
                if matches!(op, BinaryOp::Div | BinaryOp::Rem) && self.graph.bits(b).is_none_or(|divisor| divisor == -1)
                {
                    // Both differences are zero only for the least integer divided by -1.
                    let least = self.graph.int(num, if num == Num::I32 { i32::MIN.into() } else { i64::MIN });
                    let from_least = self.binary(BinaryOp::Xor, a, least);
                    let from_minus_one = self.node(Op::Unary(UnaryOp::Not, num), num, &[b]);
                    let either = self.binary(BinaryOp::Or, from_least, from_minus_one);
                    self.check(Cond::Eq, either, zero, Fault::Overflow);
                }
            }
            _ => {}
        }
        self.binary(op, a, b)
    }

    fn helper(&mut self, helper: Helper, words: &[Value]) -> Option<Value> {
        let small_size =
            words.get(2).and_then(|&size| self.graph.number(size)).filter(|size| (1..=INLINE_BYTES).contains(size));
        match (helper, small_size) {
            (Helper::TypeOf, _) => {
                self.check_not_null(words[0]);
                let ty = self.type_of(words[0]);
                return Some(self.node(Op::TypeObject, Num::I64, &[words[0], ty]));
            }
            (Helper::DivideWide, _) => {
                return Some(self.node(
                    Op::Leaf(ilrun_vm::processor::divide_wide as *const () as usize),
                    Num::I64,
                    words,
                ));
            }
            (Helper::CopyBytes, Some(size)) => {
                let (to, from) = (self.valid(words[0]), self.valid(words[1]));
                let parts: Vec<_> =
                    scalars_covering(size as u32).map(|(at, s)| (at, s, self.load(from.plus(at), s))).collect();
                parts.into_iter().for_each(|(at, scalar, value)| self.store(to.plus(at), scalar, value));
            }
            (Helper::FillBytes, _)
                if let Some(size @ 1..=1024) = self.graph.bits(words[2])
                    && self.graph.bits(words[1]) == Some(0) =>
            {
                let to = self.valid(words[0]).base;
                self.effect(Op::Zero(size as u32), &[to]);
            }
            _ => return Some(self.node(Op::Helper(helper), Num::I64, words)),
        }
        None
    }
}
