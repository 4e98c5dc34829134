//! The members of `AdvSimd` and of Arm's `Aes` that compute.
//!
//! Their names are regular. Words in a name say which half or which lane of an operand is meant, whether the result is
//! added to another vector, and whether only its first lane is wanted. What remains names the operation.

use super::parts::{Member, Parts, Shape};
use crate::VectorOp::{self, *};
use crate::translate::vectors::Vectors;
use crate::{BinaryOp, Lane, Operand};
use ilrun_vm::processor::{Neon, NeonForm};
use smallvec::{SmallVec, smallvec};

/// A member's name, taken apart.
struct Name {
    operation: String,
    /// The last vector stands for one of its lanes: that which an index after it names, or the first.
    is_by_selected_lane: bool,
    is_by_first_lane: bool,
    is_scalar: bool,
    /// It widens the upper half, or narrows into that.
    is_upper: bool,
    /// How the result is combined with the first argument.
    accumulation: Option<VectorOp>,
}

impl Name {
    fn parse(name: &str) -> Name {
        let mut operation = match name {
            "MultiplyAdd" | "MultiplyAddByScalar" | "MultiplyAddBySelectedScalar" => name.replace("Add", "AndAdd"),
            _ if name.starts_with("MultiplySubtract") => name.replace("Subtract", "AndSubtract"),
            _ if name.starts_with("ShiftRight") || name == "AbsoluteDifferenceAdd" => name.replace("Add", "AndAdd"),
            _ => name.to_owned(),
        };
        let mut take =
            |word: &str| operation.find(word).map(|at| operation.drain(at..at + word.len()).count()).is_some();
        take("Lower");
        Name {
            is_by_selected_lane: take("BySelectedScalar"),
            is_by_first_lane: take("ByScalar"),
            is_scalar: take("Scalar"),
            is_upper: take("Upper"),
            accumulation: [("AndAdd", Add), ("AndSubtract", Sub)].into_iter().find(|it| take(it.0)).map(|it| it.1),
            operation,
        }
    }

    fn narrows(&self) -> bool {
        self.operation.contains("Narrowing") || self.operation.starts_with("ConvertToSingle")
    }
}

/// The portable operation that a name stands for, and whether that takes the operands in reverse.
fn portable(name: &str, lane: Lane) -> Option<(VectorOp, bool)> {
    let op = match name {
        "CompareGreaterThan" => return Some((Lt, true)),
        "CompareGreaterThanOrEqual" => return Some((Le, true)),
        "CompareLessThan" => Lt,
        "CompareLessThanOrEqual" => Le,
        "CompareEqual" => Eq,
        "Add" => Add,
        "Subtract" => Sub,
        "Multiply" => Mul,
        "Divide" => Div,
        "Negate" => Neg,
        "Abs" => Abs,
        "Sqrt" => Sqrt,
        "And" => And,
        "Or" => Or,
        "Xor" => Xor,
        "Not" => Not,
        "BitwiseSelect" => Select,
        "Max" if !lane.is_float() => Max,
        "Min" if !lane.is_float() => Min,
        "Floor" | "RoundToNegativeInfinity" => Floor,
        "Ceiling" | "RoundToPositiveInfinity" => Ceiling,
        "RoundToZero" => Truncate,
        "RoundToNearest" => RoundToEven,
        _ => return None,
    };
    Some((op, false))
}

/// The instruction that a name stands for, if the result's lanes are as large as the operands', or lie alone.
fn plain(name: &str, lane: Lane) -> Option<Neon> {
    use Neon::*;
    let either = |integer, float| if lane.is_float() { float } else { integer };
    Some(match name {
        "AbsoluteDifference" => either(Abd, Fabd),
        "AddPairwise" => either(Addp, Faddp),
        "MaxPairwise" => either(Maxp, Fmaxp),
        "MinPairwise" => either(Minp, Fminp),
        "MaxAcross" => either(Maxv, Fmaxv),
        "MinAcross" => either(Minv, Fminv),
        "ReciprocalEstimate" => either(Urecpe, Frecpe),
        "ReciprocalSquareRootEstimate" => either(Ursqrte, Frsqrte),
        "AddAcross" => Addv,
        "AddAcrossWidening" => Addlv,
        "AddPairwiseWidening" => Addlp,
        "AddSaturate" => Qadd,
        "SubtractSaturate" => Qsub,
        "AbsSaturate" => Sqabs,
        "NegateSaturate" => Sqneg,
        "FusedAddHalving" => Hadd,
        "FusedAddRoundedHalving" => Rhadd,
        "FusedSubtractHalving" => Hsub,
        "MultiplyDoublingSaturateHigh" => Sqdmulh,
        "MultiplyRoundedDoublingSaturateHigh" => Sqrdmulh,
        "PolynomialMultiply" => Pmul,
        "LeadingSignCount" => Cls,
        "LeadingZeroCount" => Clz,
        "PopCount" => Cnt,
        "ReverseElementBits" => Rbit,
        "Max" => Fmax,
        "Min" => Fmin,
        "MaxNumber" => Fmaxnm,
        "MinNumber" => Fminnm,
        "MaxNumberPairwise" => Fmaxnmp,
        "MinNumberPairwise" => Fminnmp,
        "MaxNumberAcross" => Fmaxnmv,
        "MinNumberAcross" => Fminnmv,
        "MultiplyExtended" => Fmulx,
        "ReciprocalStep" => Frecps,
        "ReciprocalSquareRootStep" => Frsqrts,
        "ReciprocalExponent" => Frecpx,
        "RoundAwayFromZero" => Frinta,
        "AbsoluteCompareGreaterThan" => Facgt,
        "AbsoluteCompareGreaterThanOrEqual" => Facge,
        "Encrypt" => Aese,
        "Decrypt" => Aesd,
        "MixColumns" => Aesmc,
        "InverseMixColumns" => Aesimc,
        _ => return None,
    })
}

/// The instruction whose result has lanes of twice the size.
fn widening(name: &str, is_first_wide: bool) -> Option<Neon> {
    use Neon::*;
    Some(match (name, is_first_wide) {
        ("AddWidening", false) => Addl,
        ("AddWidening", true) => Addw,
        ("SubtractWidening", false) => Subl,
        ("SubtractWidening", true) => Subw,
        ("AbsoluteDifferenceWidening", _) => Abdl,
        ("MultiplyWidening", _) => Mull,
        ("MultiplyDoublingWideningSaturate", _) => Sqdmull,
        ("PolynomialMultiplyWidening", _) => Pmull,
        _ => return None,
    })
}

/// The instruction whose result has lanes of half the size.
fn narrowing(name: &str) -> Option<Neon> {
    use Neon::*;
    Some(match name.trim_start_matches("Extract") {
        "AddHighNarrowing" => Addhn,
        "AddRoundedHighNarrowing" => Raddhn,
        "SubtractHighNarrowing" => Subhn,
        "SubtractRoundedHighNarrowing" => Rsubhn,
        "Narrowing" => Xtn,
        "NarrowingSaturate" => Qxtn,
        "NarrowingSaturateUnsigned" => Sqxtun,
        _ => return None,
    })
}

impl Vectors<'_, '_> {
    pub fn neon(&mut self, member: &Member) -> Option<Parts> {
        if let Some(parts) = self.neon_move(member) {
            return Some(parts);
        }
        let (name, result) = (Name::parse(member.name), &member.result);
        let mut arguments: SmallVec<[_; 4]> = member.arguments.iter().map(|it| (it.parts[0], &it.shape)).collect();
        if name.is_by_selected_lane || name.is_by_first_lane {
            let index = if name.is_by_first_lane { Operand::ZERO } else { arguments.pop()?.0 };
            let (vector, shape) = arguments.last_mut()?;
            *vector = self.duplicate(*vector, shape, index);
        }
        let fills_upper = name.is_upper && name.narrows();
        let first = (name.accumulation.is_some() || fills_upper).then(|| arguments.remove(0).0);
        self.lane = arguments[0].1.lane;
        let mut value = self.neon_operation(&name, &arguments, result.lane)?;
        self.lane = result.lane;
        if let Some(first) = first {
            value = match name.accumulation {
                Some(op) if name.operation.ends_with("Saturate") => {
                    self.form(if op == Add { Neon::Qadd } else { Neon::Qsub }, self.lane, true, [first, value])
                }
                Some(op) => self.op(op, &[first, value]),
                None => self.permute(first, value, |byte| byte + byte / 8 * 8),
            };
        }
        if name.is_scalar && result.lane_count() > 1 {
            let first_lane = self.splat(Lane::I64, (1 << (8 * result.lane.size())) - 1);
            value = self.op(And, &[value, first_lane]);
        }
        Some(smallvec![value])
    }

    fn form(&mut self, instruction: Neon, lane: Lane, is_whole: bool, [a, b]: [Operand; 2]) -> Operand {
        let size = if lane.is_float() { lane.size() / 8 } else { lane.size().ilog2() } as u8;
        self.machine(NeonForm { instruction, is_whole, is_unsigned: lane.is_unsigned(), size }, a, b)
    }

    fn neon_operation(&mut self, name: &Name, arguments: &[(Operand, &Shape)], result: Lane) -> Option<Operand> {
        let (&(a, first), &(last, last_shape)) = (arguments.first()?, arguments.last()?);
        let (lane, b) = (first.lane, arguments.get(1).map_or(a, |second| second.0));
        let half = if name.is_upper { WidenUpper } else { WidenLower };
        Some(match name.operation.as_str() {
            it if let Some((op, is_reversed)) = portable(it, lane) => {
                self.op(op, &if is_reversed { [b, a, last] } else { [a, b, last] })
            }
            "AddSaturate" if lane != last_shape.lane => self.form(Neon::Suqadd, lane, true, [a, b]),
            it if let Some(instruction) = plain(it, lane) => {
                // Elsewhere it does no harm to work on the upper half too.
                let is_whole = first.size == 16 || !(it.ends_with("Pairwise") || it.contains("Across"));
                self.form(instruction, lane, is_whole, [a, b])
            }
            it if let Some(instruction) = widening(it, lane != last_shape.lane) => {
                self.form(instruction, last_shape.lane, name.is_upper, [a, b])
            }
            it if let Some(instruction) = narrowing(it) => self.form(instruction, result, false, [a, b]),
            it if let Some(rest) = it.strip_prefix("Shift") => self.neon_shift(rest, half, [a, b, last], result)?,
            it if let Some(rest) = it.strip_prefix("ConvertTo") => self.neon_convert(rest, name, a, result)?,
            it if let Some(rest) = it.strip_prefix("FusedMultiply") => {
                let is_negated = rest.ends_with("Negated");
                let factor = if rest.starts_with("Subtract") == is_negated { b } else { self.op(Neg, &[b]) };
                let addend = if is_negated { self.op(Neg, &[a]) } else { a };
                self.op(FusedMultiplyAdd, &[factor, last, addend])
            }
            "AbsoluteCompareLessThan" => self.form(Neon::Facgt, lane, true, [b, a]),
            "AbsoluteCompareLessThanOrEqual" => self.form(Neon::Facge, lane, true, [b, a]),
            "CompareTest" => self.form(Neon::Cmtst, lane.integer(true), true, [a, b]),
            "SignExtendWidening" => self.op_on(lane.integer(true), half, &[a]),
            "ZeroExtendWidening" => self.op_on(lane.integer(false), half, &[a]),
            "BitwiseClear" => self.and_not(a, b),
            "OrNot" => {
                let inverse = self.op(Not, &[b]);
                self.op(Or, &[a, inverse])
            }
            _ => return None,
        })
    }

    fn neon_convert(&mut self, target: &str, name: &Name, vector: Operand, result: Lane) -> Option<Operand> {
        let (instruction, is_whole) = match (target.split_once("Round").map(|(_, how)| how), self.lane) {
            (Some("ToOdd"), _) => (Neon::Fcvtxn, false),
            (Some("ToEven"), _) => (Neon::Fcvtn, true),
            (Some("ToPositiveInfinity"), _) => (Neon::Fcvtp, true),
            (Some("ToNegativeInfinity"), _) => (Neon::Fcvtm, true),
            (Some("ToZero"), _) => (Neon::Fcvtz, true),
            (Some("AwayFromZero"), _) => (Neon::Fcvta, true),
            (Some(_), _) => return None,
            (None, Lane::F32) => (Neon::Fcvtl, name.is_upper),
            (None, Lane::F64) => (Neon::Fcvtnarrow, false),
            (None, _) => (Neon::Cvtf, true),
        };
        let (is_unsigned, size) =
            (self.lane.is_unsigned() || result.is_unsigned(), self.lane.size().max(result.size()));
        Some(self.machine(NeonForm { instruction, is_whole, is_unsigned, size: size as u8 / 8 }, vector, vector))
    }

    /// `count` is an immediate, or else the same as `b`, which has a count for each lane.
    fn neon_shift(&mut self, name: &str, half: VectorOp, [a, b, count]: [Operand; 3], result: Lane) -> Option<Operand> {
        let (lane, bits) = (self.lane.integer(name.contains("Arithmetic")), 8 * self.lane.size());
        if let Some(rest) = name.strip_prefix("Left") {
            self.require_within(count, 0, bits);
            return Some(match rest {
                "Logical" => self.op_on(lane, Shl, &[a, count]),
                "LogicalWidening" => {
                    let wide = self.op(half, &[a]);
                    self.op_on(lane.wider(), Shl, &[wide, count])
                }
                "LogicalSaturate" => self.shift_each(Neon::Qshl, self.lane, a, count),
                "LogicalSaturateUnsigned" => {
                    let is_negative = self.is_negative(self.lane, a);
                    let natural = self.and_not(a, is_negative);
                    self.shift_each(Neon::Qshl, lane, natural, count)
                }
                "AndInsert" => {
                    let [mask, shifted] = [self.splat(Lane::I64, -1), b].map(|it| self.op_on(lane, Shl, &[it, count]));
                    self.op(Select, &[mask, shifted, a])
                }
                _ => return None,
            });
        }
        let is_rounded = name.contains("Rounded");
        if !name.starts_with("Right") {
            let instruction = [[Neon::Shl, Neon::Qshl], [Neon::Rshl, Neon::Qrshl]][usize::from(is_rounded)];
            return Some(self.form(instruction[usize::from(name.ends_with("Saturate"))], lane, true, [a, b]));
        }
        self.require_within(count, 1, 8 * result.size());
        let shifted = |this: &mut Self, vector| match count.number() {
            Some(known) if known < bits.into() && !is_rounded => this.op_on(lane, Shr, &[vector, count]),
            _ => {
                let leftward = this.integer_op(BinaryOp::Mul, count, -1);
                this.shift_each(if is_rounded { Neon::Rshl } else { Neon::Shl }, lane, vector, leftward)
            }
        };
        if name == "RightAndInsert" {
            let [mask, inserted] = [self.splat(Lane::I64, -1), b].map(|vector| shifted(self, vector));
            return Some(self.op(Select, &[mask, inserted, a]));
        }
        let wide = shifted(self, a);
        Some(match name.find("Narrowing") {
            Some(at) => self.form(narrowing(&name[at..])?, result.integer(!lane.is_unsigned()), false, [wide; 2]),
            None => wide,
        })
    }

    /// These instructions take each lane's count from its lowest byte.
    fn shift_each(&mut self, instruction: Neon, lane: Lane, vector: Operand, count: Operand) -> Operand {
        let counts = self.op_on(Lane::I8, Splat, &[count]);
        self.form(instruction, lane, true, [vector, counts])
    }
}
