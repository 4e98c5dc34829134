//! The classes from `Sse` to `Sse42`, `Aes` and `Pclmulqdq`: what moves data, and what works on integers.
//!
//! An immediate need not be a constant, as when the method is called through a delegate. So the indexes and masks that
//! depend on one are computed, and the optimiser folds that away once it is known.

use super::bits::Integers;
use crate::VectorOp::{self, *};
use crate::translate::stack::Value;
use crate::translate::vectors::{Vectors, lane_for};
use crate::{BinaryOp, Cond, Lane, Num, Operand, Place, UnaryOp, Vector};
use ilrun_vm::processor::X86;
use ilrun_vm::{Method, Repr, Result, Scalar};
use std::array::from_fn;

/// An index that picks no byte.
const NONE: u32 = 0x80;

fn bytes(each: impl Fn(u32) -> u32) -> Vector {
    from_fn(|byte| each(byte as u32) as u8)
}

/// The operation that a method is, if it takes just that operation's vectors.
fn plain_operation(name: &str, lane: Lane) -> Option<VectorOp> {
    Some(match name {
        "Add" => Add,
        "Subtract" => Sub,
        "AddSaturate" => AddSaturating,
        "SubtractSaturate" => SubSaturating,
        "And" => And,
        "Or" => Or,
        "Xor" => Xor,
        "Abs" => Abs,
        "Average" => Average,
        "Min" => Min,
        "Max" => Max,
        "MoveMask" => SignBits,
        "MultiplyLow" => Mul,
        "MultiplyAddAdjacent" => MultiplyAddPairs,
        "PackSignedSaturate" => NarrowSaturating,
        "PackUnsignedSaturate" => NarrowSaturatingToUnsigned,
        "Shuffle" if lane.size() == 1 => LookUp,
        "CompareEqual" => Eq,
        "CompareLessThan" => Lt,
        _ => return None,
    })
}

impl Vectors<'_, '_> {
    pub fn sse(&mut self, method: Method, name: &str, shape: &[u8], arguments: &[Value]) -> Result<Option<Operand>> {
        if name == "MaskMove" {
            return Ok(None);
        }
        let mut operands = [Operand::ZERO; 3];
        for ((operand, &argument), ty) in operands.iter_mut().zip(arguments).zip(&method.signature()?.parameters) {
            *operand = self.translator.coerce(argument, ty.repr())?;
        }
        let first = method.signature()?.parameters[0];
        let last = method.signature()?.parameters[shape.len() - 1].repr();
        Ok(match first.element_type().and_then(lane_for) {
            _ if name.starts_with("Store") => {
                // What is left on the stack may have to be saved from the store.
                self.translator.stack.truncate(self.translator.stack.len() - arguments.len());
                Some(self.store(name, operands))
            }
            Some(from) if name.starts_with("ConvertToVector128") => {
                let loaded = self.load_first(operands[0], from.size() * self.lane.count());
                Some(self.widen(loaded, from, self.lane.size()))
            }
            _ if name.starts_with("Load") => Some(self.load(name, operands)),
            _ => self.sse_on(name, shape, last, operands),
        })
    }

    /// What does not touch memory. `last` is the type of the last parameter.
    pub fn sse_on(&mut self, name: &str, shape: &[u8], last: Repr, operands: [Operand; 3]) -> Option<Operand> {
        let of_floats = self.lane.is_float().then(|| self.sse_float(name, shape, last, operands)).flatten();
        of_floats
            .or_else(|| plain_operation(name, self.lane).map(|op| self.op(op, &operands)))
            .or_else(|| self.rearrange(name, shape, operands))
            .or_else(|| self.integer(name, shape, operands))
            .or_else(|| self.cryptographic(name, operands))
    }

    fn read(&mut self, address: Operand, repr: Repr) -> Operand {
        self.load_value(Place::Pointer { address, offset: 0 }, repr)
    }

    /// A vector that starts with so many bytes from memory.
    fn load_first(&mut self, address: Operand, size: u32) -> Operand {
        let lane = [Lane::U16, Lane::I32, Lane::I64][size.ilog2() as usize - 1];
        let (zero, first) = (self.splat(Lane::I64, 0), self.read(address, Repr::Scalar(lane.scalar())));
        self.op_on(lane, Insert, &[zero, first, Operand::ZERO])
    }

    fn load(&mut self, name: &str, [a, b, _]: [Operand; 3]) -> Operand {
        match name {
            "LoadScalarVector128" => self.load_first(a, self.lane.size()),
            "LoadLow" | "LoadHigh" => {
                let half = self.read(b, Repr::Scalar(Scalar::F64));
                self.op_on(Lane::F64, Insert, &[a, half, Operand::Const((name == "LoadHigh").into())])
            }
            "LoadAndDuplicateToVector128" => {
                let half = self.read(a, Repr::Scalar(Scalar::F64));
                self.op(Splat, &[half])
            }
            _ => self.read(a, self.repr),
        }
    }

    fn store(&mut self, name: &str, [address, vector, _]: [Operand; 3]) -> Operand {
        let (repr, value) = match name {
            "StoreScalar" | "StoreLow" | "StoreHigh" => {
                let lane = if name == "StoreScalar" { self.lane } else { Lane::F64 };
                let number = Operand::Const((name == "StoreHigh").into());
                (Repr::Scalar(lane.scalar()), self.op_on(lane, Extract, &[vector, number]))
            }
            _ => (self.repr, vector),
        };
        self.translator.store(Place::Pointer { address, offset: 0 }, repr, value);
        Operand::ZERO
    }

    /// The vector whose bytes are a function of an immediate and of their numbers. Each bit of the immediate must flip the
    /// same bits of the result, whatever the others are.
    pub fn by_immediate(&mut self, immediate: Operand, each: impl Fn(u32, u32) -> u32) -> Operand {
        let known = immediate.number();
        let start = self.constant(bytes(|byte| each(known.unwrap_or(0) as u32, byte)));
        (0..8).filter(|_| known.is_none()).fold(start, |result, bit| {
            let flipped = self.constant(bytes(|byte| each(1 << bit, byte) ^ each(0, byte)));
            let on_top = self.translator.binary(BinaryOp::Shl, Num::I32, immediate, Operand::Const(31 - bit));
            let mask = self.translator.binary(BinaryOp::Shr, Num::I32, on_top, Operand::Const(31));
            let mask = self.op_on(Lane::I32, Splat, &[mask]);
            let flipped = self.op(And, &[flipped, mask]);
            self.op(Xor, &[result, flipped])
        })
    }

    pub fn pick(&mut self, [a, b]: [Operand; 2], immediate: Operand, source: impl Fn(u32, u32) -> u32) -> Operand {
        let indexes = self.by_immediate(immediate, source);
        self.op(Permute, &[a, b, indexes])
    }

    /// The lanes whose bits are set in an immediate, from this bit on, as a mask.
    pub fn lanes_named(&mut self, immediate: Operand, first_bit: u32) -> Operand {
        let size = self.lane.size();
        self.by_immediate(immediate, |bits, byte| (bits >> (first_bit + byte / size) & 1) * 0xFF)
    }

    /// Sixteen of the bytes of two vectors, which start at `first` moved by a count.
    pub fn window(&mut self, [a, b]: [Operand; 2], first: u32, op: VectorOp, count: Operand) -> Operand {
        let (indexes, count) = (self.constant(bytes(|byte| first + byte)), self.op_on(Lane::U8, Splat, &[count]));
        let indexes = self.op_on(Lane::U8, op, &[indexes, count]);
        self.op(Permute, &[a, b, indexes])
    }

    fn lane_number(&mut self, immediate: Operand) -> Operand {
        self.translator.binary(BinaryOp::And, Num::I32, immediate, Operand::Const((self.lane.count() - 1).into()))
    }

    /// Takes the lane of this number from `other`.
    pub fn replace_lane(&mut self, vector: Operand, other: Operand, number: Operand) -> Operand {
        let size = self.lane.size();
        let (numbers, wanted) = (self.constant(bytes(|byte| byte / size)), self.op_on(Lane::U8, Splat, &[number]));
        let mask = self.op_on(Lane::U8, Eq, &[numbers, wanted]);
        self.op(Select, &[mask, other, vector])
    }

    /// The first lane of one vector, and the rest of another.
    pub fn with_first(&mut self, rest: Operand, first: Operand) -> Operand {
        let size = self.lane.size();
        self.permute(rest, first, |byte| if byte < size { 16 + byte } else { byte })
    }

    /// Combines the even lanes of two vectors with the odd ones.
    fn horizontal(&mut self, op: VectorOp, a: Operand, b: Operand) -> Operand {
        let size = self.lane.size();
        let halves = [0, size].map(|first| self.permute(a, b, |byte| first + byte + byte / size * size));
        self.op(op, &halves)
    }

    /// Widens the low lanes until they have this size.
    pub fn widen(&mut self, mut vector: Operand, mut lane: Lane, size: u32) -> Operand {
        while lane.size() < size {
            vector = self.op_on(lane, WidenLower, &[vector]);
            lane = lane.wider();
        }
        vector
    }

    pub fn and_not(&mut self, vector: Operand, mask: Operand) -> Operand {
        let inverse = self.op(Not, &[mask]);
        self.op(And, &[vector, inverse])
    }

    pub fn is_negative(&mut self, lane: Lane, vector: Operand) -> Operand {
        let zero = self.splat(lane, 0);
        self.op_on(lane, Lt, &[vector, zero])
    }

    /// What is the same for integers and floats.
    fn rearrange(&mut self, name: &str, shape: &[u8], [a, b, c]: [Operand; 3]) -> Option<Operand> {
        let (size, count) = (self.lane.size(), self.lane.count());
        let chosen =
            move |bits: u32, byte: u32| size * (bits >> (count.ilog2() * (byte / size)) & (count - 1)) + byte % size;
        Some(match (name, shape) {
            ("AndNot", _) => self.and_not(b, a),
            ("UnpackLow" | "UnpackHigh", _) => self.interleave([a, b], name == "UnpackHigh"),
            ("Shuffle", b"vs") => self.pick([a, a], b, chosen),
            ("Shuffle", _) => self.pick([a, b], c, |bits, byte| byte / 8 * 16 + chosen(bits, byte)),
            ("ShuffleLow" | "ShuffleHigh", _) => {
                let half = u32::from(name == "ShuffleHigh");
                let chosen = |bits: u32, byte: u32| 8 * half + 2 * (bits >> (byte & 6) & 3) + byte % 2;
                self.pick([a, a], b, |bits, byte| if byte / 8 == half { chosen(bits, byte) } else { byte })
            }
            ("Blend", _) => self.pick([a, b], c, |bits, byte| byte + 16 * (bits >> (byte / size) & 1)),
            ("BlendVariable", _) => {
                let mask = self.is_negative(if self.lane.is_float() { self.lane.integer(true) } else { Lane::I8 }, c);
                self.op(Select, &[mask, b, a])
            }
            ("AlignRight", _) => self.window([b, a], 0, AddSaturating, c),
            ("ShiftRightLogical128BitLane" | "ShiftLeftLogical128BitLane", _) => {
                let zero = self.splat(Lane::I64, 0);
                match name.starts_with("ShiftRight") {
                    true => self.window([a, zero], 0, AddSaturating, b),
                    false => self.window([zero, a], 16, SubSaturating, b),
                }
            }
            ("MoveScalar", b"vv") => self.with_first(a, b),
            ("MoveScalar", _) => {
                let zero = self.splat(Lane::I64, 0);
                self.with_first(zero, a)
            }
            ("MoveHighToLow", _) => self.permute(a, b, |byte| if byte < 8 { byte + 24 } else { byte }),
            ("MoveLowToHigh", _) => self.permute(a, b, |byte| if byte < 8 { byte } else { byte + 8 }),
            ("MoveAndDuplicate" | "MoveLowAndDuplicate", _) => self.permute(a, a, |byte| byte & !size),
            ("MoveHighAndDuplicate", _) => self.permute(a, a, |byte| byte | size),
            ("HorizontalAdd", _) => self.horizontal(Add, a, b),
            ("HorizontalSubtract", _) => self.horizontal(Sub, a, b),
            ("HorizontalAddSaturate", _) => self.horizontal(AddSaturating, a, b),
            ("HorizontalSubtractSaturate", _) => self.horizontal(SubSaturating, a, b),
            ("Extract", _) if let Some(number) = b.number() => {
                self.op(Extract, &[a, Operand::Const(number % i64::from(count))])
            }
            ("Extract", _) => {
                let moved = self.pick([a, a], b, |bits, byte| bits % count * size + byte % size);
                self.op(Extract, &[moved, Operand::ZERO])
            }
            ("Insert", b"vss") => match self.lane_number(c) {
                number @ Operand::Const(_) => self.op(Insert, &[a, b, number]),
                number => {
                    let everywhere = self.op(Splat, &[b]);
                    self.replace_lane(a, everywhere, number)
                }
            },
            ("Insert", _) => {
                let everywhere = self.pick([b, b], c, |bits, byte| 4 * (bits >> 6) + byte % 4);
                let target = self.translator.binary(BinaryOp::ShrU, Num::I32, c, Operand::Const(4));
                let target = self.lane_number(target);
                let (inserted, zeroed) = (self.replace_lane(a, everywhere, target), self.lanes_named(c, 0));
                self.and_not(inserted, zeroed)
            }
            _ => return None,
        })
    }

    /// A count that is too large leaves zeros, or copies of the sign.
    fn shift(&mut self, op: VectorOp, is_signed: bool, vector: Operand, count: Operand) -> Operand {
        let (lane, bits) = (self.lane.integer(is_signed), Operand::Const((8 * self.lane.size()).into()));
        let mut integers = Integers { translator: self.translator, num: Num::I32 };
        let is_beyond = integers.mask_if(Cond::GeU, Num::I64, count, bits);
        let count = integers.translator.unary(UnaryOp::ToI32, Num::I64, count);
        let count = integers.op(BinaryOp::Or, count, is_beyond);
        let shifted = self.op_on(lane, op, &[vector, count]);
        if is_signed || is_beyond == Operand::ZERO {
            return shifted;
        }
        let is_beyond = self.op_on(Lane::I32, Splat, &[is_beyond]);
        self.and_not(shifted, is_beyond)
    }

    pub fn is_zero(&mut self, vector: Operand, cond: Cond) -> Operand {
        let zero = self.splat(Lane::I64, 0);
        let mask = self.op_on(Lane::U8, Eq, &[vector, zero]);
        self.test(mask, cond, 0xFFFF)
    }

    fn integer(&mut self, name: &str, shape: &[u8], [a, b, c]: [Operand; 3]) -> Option<Operand> {
        Some(match name {
            "CompareGreaterThan" => self.op(Lt, &[b, a]),
            "ShiftLeftLogical" | "ShiftRightLogical" | "ShiftRightArithmetic" => {
                let count = match shape {
                    b"vv" => self.op_on(Lane::I64, Extract, &[b, Operand::ZERO]),
                    _ => self.translator.unary(UnaryOp::ToU64, Num::I32, b),
                };
                self.shift(if name == "ShiftLeftLogical" { Shl } else { Shr }, name.ends_with("Arithmetic"), a, count)
            }
            "ConvertToInt32" | "ConvertToUInt32" | "ConvertToInt64" | "ConvertToUInt64" => {
                self.op(Extract, &[a, Operand::ZERO])
            }
            _ if name.starts_with("ConvertScalarToVector128") => self.gather(&[a]),
            "ConvertToVector128Int16" => self.widen(a, self.lane, 2),
            "ConvertToVector128Int32" => self.widen(a, self.lane, 4),
            "ConvertToVector128Int64" => self.widen(a, self.lane, 8),
            "ConvertToVector128Single" => self.op(ToFloat, &[a]),
            "ConvertToVector128Double" => {
                let doubles = [0, 1].map(|number| {
                    let integer = self.op(Extract, &[a, Operand::Const(number)]);
                    self.translator.unary(UnaryOp::ToF64, Num::I32, integer)
                });
                self.lane = Lane::F64;
                self.gather(&doubles)
            }
            "Multiply" => self.machine(if self.lane.is_unsigned() { X86::Pmuludq } else { X86::Pmuldq }, a, b),
            "MultiplyHigh" => self.machine(if self.lane.is_unsigned() { X86::Pmulhuw } else { X86::Pmulhw }, a, b),
            "MultiplyHighRoundScale" => self.machine(X86::Pmulhrsw, a, b),
            "Sign" => {
                let (is_negative, negated) = (self.is_negative(self.lane, b), self.op(Neg, &[a]));
                let (signed, zero) = (self.op(Select, &[is_negative, negated, a]), self.splat(Lane::I64, 0));
                let is_zero = self.op(Eq, &[b, zero]);
                self.and_not(signed, is_zero)
            }
            "SumAbsoluteDifferences" => self.machine(X86::Psadbw, a, b),
            "MultipleSumAbsoluteDifferences" => (0..4).fold(self.splat(Lane::I64, 0), |sum, step| {
                let wide = |byte: u32, source| if byte.is_multiple_of(2) { source + step } else { NONE };
                let moving = self.pick([a, a], c, |bits, byte| wide(byte, (bits & 4) + byte / 2));
                let fixed = self.pick([b, b], c, |bits, byte| wide(byte, 4 * (bits & 3)));
                let difference = self.op_on(Lane::I16, Sub, &[moving, fixed]);
                let distance = self.op_on(Lane::I16, Abs, &[difference]);
                self.op_on(Lane::I16, Add, &[sum, distance])
            }),
            "MinHorizontal" => {
                // With its number below it, the least lane is the first of its equals.
                let numbers = self.constant(bytes(|byte| if byte.is_multiple_of(2) { byte / 2 } else { 0 }));
                let halves = [false, true].map(|is_upper| self.interleave([numbers, a], is_upper));
                let least = [8, 4].into_iter().fold(self.op_on(Lane::U32, Min, &halves), |least, distance| {
                    let swapped = self.permute(least, least, |byte| byte ^ distance);
                    self.op_on(Lane::U32, Min, &[least, swapped])
                });
                self.permute(least, least, |byte| if byte < 4 { byte ^ 2 } else { NONE })
            }
            "TestZ" => {
                let both = self.op(And, &[a, b]);
                self.is_zero(both, Cond::Eq)
            }
            "TestC" => {
                let only_second = self.and_not(b, a);
                self.is_zero(only_second, Cond::Eq)
            }
            "TestNotZAndNotC" => {
                let parts = [self.op(And, &[a, b]), self.and_not(b, a)];
                let [first, second] = parts.map(|part| self.is_zero(part, Cond::Ne));
                self.translator.binary(BinaryOp::And, Num::I32, first, second)
            }
            _ => return None,
        })
    }

    fn cryptographic(&mut self, name: &str, [a, b, c]: [Operand; 3]) -> Option<Operand> {
        Some(match name {
            "Encrypt" => self.machine(X86::Aesenc, a, b),
            "EncryptLast" => self.machine(X86::Aesenclast, a, b),
            "Decrypt" => self.machine(X86::Aesdec, a, b),
            "DecryptLast" => self.machine(X86::Aesdeclast, a, b),
            "InverseMixColumns" => self.machine(X86::Aesimc, a, a),
            "KeygenAssist" => {
                let round_constant = self.by_immediate(b, |bits, byte| if byte % 8 == 4 { bits } else { 0 });
                let words = self.machine(X86::Aeskeygenassist, a, a);
                self.op(Xor, &[words, round_constant])
            }
            "CarrylessMultiply" => {
                // Bits 0 and 4 choose the halves.
                let (of_first, shifted) = (self.integer_op(BinaryOp::And, c, 1), self.integer_op(BinaryOp::ShrU, c, 3));
                let of_second = self.integer_op(BinaryOp::And, shifted, 2);
                let halves = self.translator.binary(BinaryOp::Or, Num::I32, of_first, of_second);
                let products = [X86::Pclmullqlqdq, X86::Pclmulhqlqdq, X86::Pclmullqhqdq, X86::Pclmulhqhqdq];
                self.for_immediate(halves, 4, |this, halves| this.machine(products[halves as usize], a, b))
            }
            _ => return None,
        })
    }
}
