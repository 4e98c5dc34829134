//! `Avx`, `Avx2` and `Fma`. Most of their members do to each half of a vector what a member of the SSE classes does.

use super::parts::{Member, Parts};
use crate::VectorOp::*;
use crate::translate::vectors::Vectors;
use crate::{BinaryOp, Cond, Lane, Num, Operand, Place};
use ilrun_vm::processor::X86;
use smallvec::smallvec;
use std::array::from_fn;

/// What the low four bits of a `FloatComparisonMode` ask for. The fifth only says whether to signal.
const RELATIONS: [&str; 16] = [
    "Equal",
    "LessThan",
    "LessThanOrEqual",
    "Unordered",
    "NotEqual",
    "NotLessThan",
    "NotLessThanOrEqual",
    "Ordered",
    "NotLessOrGreater",
    "NotGreaterThanOrEqual",
    "NotGreaterThan",
    "Never",
    "LessOrGreater",
    "GreaterThanOrEqual",
    "GreaterThan",
    "NotNever",
];

impl Vectors<'_, '_> {
    pub fn avx(&mut self, member: &Member) -> Option<Parts> {
        if let Some(parts) = self.avx_memory(member).or_else(|| self.across_halves(member)) {
            return Some(parts);
        }
        let counts = member.arguments.iter().map(|argument| argument.parts.len());
        let (count, lane) = (counts.max()?.max(member.result.offsets.len()), self.lane);
        let half = |half| {
            self.lane = lane;
            self.within_half(member, half)
        };
        let halves: Parts = (0..count).map(half).collect::<Option<_>>()?;
        Some(match (member.name, &halves[..]) {
            ("MoveMask", &[lower, upper]) => {
                let upper = self.integer_op(BinaryOp::Shl, upper, lane.count().into());
                smallvec![self.translator.binary(BinaryOp::Or, Num::I32, lower, upper)]
            }
            (name, &[lower, upper]) if name.starts_with("ConvertToVector128") => {
                smallvec![self.permute(lower, upper, |byte| byte + byte / 8 * 8)]
            }
            _ => halves,
        })
    }

    fn within_half(&mut self, member: &Member, half: usize) -> Option<Operand> {
        let (letters, size, [mut a, mut b, mut c]) = (member.letters(), self.lane.size(), member.operands(half));
        let mut for_this_half =
            |immediate, bits: u32| self.integer_op(BinaryOp::ShrU, immediate, i64::from(bits) * half as i64);
        match (member.name, size) {
            ("Blend", 4 | 8) | ("Shuffle", 8) => c = for_this_half(c, 16 / size),
            ("Permute", 8) => b = for_this_half(b, 2),
            ("MultipleSumAbsoluteDifferences", _) => c = for_this_half(c, 3),
            (name, _)
                if name.starts_with("ConvertToVector256") && half == 1 && member.arguments[0].parts.len() == 1 =>
            {
                let used = size * member.result.lane_count();
                a = self.permute(a, a, |byte| byte + used);
            }
            _ => {}
        }
        let name = match member.name {
            "Permute" => "Shuffle",
            "DuplicateEvenIndexed" => "MoveLowAndDuplicate",
            "DuplicateOddIndexed" => "MoveHighAndDuplicate",
            "Compare" | "CompareScalar" => {
                self.require_within(c, 0, 32);
                let relation = self.integer_op(BinaryOp::And, c, 15);
                let mask = self.for_immediate(relation, 16, |this, relation| {
                    this.compare(RELATIONS[relation as usize], a, b).expect("each relation is known")
                });
                return Some(if member.name == "Compare" { mask } else { self.with_first(a, mask) });
            }
            "PermuteVar" => {
                let numbers = self.op_on(self.lane.integer(false), Shr, &[b, Operand::Const((size / 8).into())]);
                let indexes = self.bytes_of_lanes(numbers, self.lane.count());
                return Some(self.op(LookUp, &[a, indexes]));
            }
            "ShiftLeftLogicalVariable" => {
                return Some(self.machine(if size == 4 { X86::Psllvd } else { X86::Psllvq }, a, b));
            }
            "ShiftRightLogicalVariable" => {
                return Some(self.machine(if size == 4 { X86::Psrlvd } else { X86::Psrlvq }, a, b));
            }
            "ShiftRightArithmeticVariable" => return Some(self.machine(X86::Psravd, a, b)),
            name if letters[..] == *b"vvv" && name.starts_with("Multiply") => return self.fused(name, [a, b, c]),
            name => &name.replace("256", "128"),
        };
        self.sse_on(name, &letters, member.arguments.last()?.shape.repr, [a, b, c])
    }

    fn fused(&mut self, name: &str, [a, b, c]: [Operand; 3]) -> Option<Operand> {
        let (size, whole) = (self.lane.size() as usize, name.trim_end_matches("Scalar"));
        let factor = if whole.ends_with("Negated") { self.op(Neg, &[a]) } else { a };
        let mut negated_in = |lanes: usize| {
            let signs = self.constant(from_fn(|byte| u8::from(byte % (2 * size) == lanes * size + size - 1) << 7));
            self.op(Xor, &[c, signs])
        };
        let addend = match whole.trim_end_matches("Negated") {
            "MultiplyAdd" => c,
            "MultiplyAddSubtract" => negated_in(0),
            "MultiplySubtractAdd" => negated_in(1),
            "MultiplySubtract" => self.op(Neg, &[c]),
            _ => return None,
        };
        let result = self.op(FusedMultiplyAdd, &[factor, b, addend]);
        Some(if whole == name { result } else { self.with_first(a, result) })
    }

    /// For each lane, the indexes of the bytes of the lane that it numbers, modulo a count.
    pub fn bytes_of_lanes(&mut self, numbers: Operand, count: u32) -> Operand {
        let (lane, size) = (self.lane.integer(false), self.lane.size());
        let mask = self.splat(lane, (count - 1).into());
        let numbers = self.op(And, &[numbers, mask]);
        let starts = self.op_on(lane, Shl, &[numbers, Operand::Const(size.ilog2().into())]);
        let starts = self.permute(starts, starts, |byte| byte - byte % size);
        let offsets = self.constant(from_fn(|byte| byte as u8 % size as u8));
        self.op(Or, &[starts, offsets])
    }

    fn across_halves(&mut self, member: &Member) -> Option<Parts> {
        let ([a, b, c], [upper_a, upper_b, _]) = (member.operands(0), member.operands(1));
        let (size, count) = (self.lane.size(), member.result.offsets.len());
        Some(match member.name {
            "ConvertToInt32" | "ConvertToUInt32" => smallvec![self.op(Extract, &[a, Operand::ZERO])],
            "BroadcastScalarToVector128" | "BroadcastScalarToVector256" => {
                let everywhere = match member.arguments[0].shape.is_pointer {
                    true => self.load_part(Place::Pointer { address: a, offset: 0 }, size),
                    false => self.permute(a, a, |byte| byte % size),
                };
                smallvec![everywhere; count]
            }
            "ExtractVector128" => {
                let half = self.integer_op(BinaryOp::And, b, 1);
                smallvec![self.for_immediate(half, 2, |_, half| [a, upper_a][half as usize])]
            }
            "InsertVector128" => {
                let half = self.integer_op(BinaryOp::And, c, 1);
                [[b, a], [upper_a, b]].map(|it| self.for_immediate(half, 2, |_, half| it[half as usize]))[..].into()
            }
            "Permute2x128" => {
                let half = |shift| {
                    let control = self.integer_op(BinaryOp::ShrU, c, shift);
                    let [source, zeroes] = [3, 8].map(|bits| self.integer_op(BinaryOp::And, control, bits));
                    let picked = self.for_immediate(source, 4, |_, it| [a, upper_a, b, upper_b][it as usize]);
                    let zeroes = self.integer_op(BinaryOp::ShrU, zeroes, 3);
                    self.for_immediate(zeroes, 2, |this, it| if it == 1 { this.splat(Lane::I64, 0) } else { picked })
                };
                [0, 4].map(half)[..].into()
            }
            "Permute4x64" => {
                let source = |first: u32, bits: u32, byte: u32| 8 * (bits >> (2 * (first + byte / 8)) & 3) + byte % 8;
                [0, 2].map(|first| self.pick([a, upper_a], b, |bits, byte| source(first, bits, byte)))[..].into()
            }
            "PermuteVar8x32" => {
                let half = |numbers| {
                    let indexes = self.bytes_of_lanes(numbers, 8);
                    self.op(Permute, &[a, upper_a, indexes])
                };
                [b, upper_b].map(half)[..].into()
            }
            "TestZ" | "TestC" | "TestNotZAndNotC" => {
                // Each tells whether any bit is set in both, or only in the second. Of floats, only the signs count.
                let mut test = |is_both: bool, cond: Cond| {
                    let mut half = |a, b| if is_both { self.op(And, &[a, b]) } else { self.and_not(b, a) };
                    let halves = [half(a, b), half(upper_a, upper_b)];
                    let any = self.op(Or, &halves);
                    if self.lane.is_float() { self.has_signs(any, cond) } else { self.is_zero(any, cond) }
                };
                smallvec![match member.name {
                    "TestNotZAndNotC" => {
                        let (first, second) = (test(true, Cond::Ne), test(false, Cond::Ne));
                        self.translator.binary(BinaryOp::And, Num::I32, first, second)
                    }
                    name => test(name == "TestZ", Cond::Eq),
                }]
            }
            _ => return None,
        })
    }

    /// Compares the signs of the lanes, as bits, with zero.
    fn has_signs(&mut self, vector: Operand, cond: Cond) -> Operand {
        let mask = self.is_negative(self.lane.integer(true), vector);
        self.test(mask, cond, 0)
    }
}
