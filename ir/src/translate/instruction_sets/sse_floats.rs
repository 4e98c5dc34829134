//! The classes from `Sse` to `Sse41` as operations of the IR: what works on floats.
//!
//! A member with `Scalar` in its name changes only the first lane. It is done on all, and the rest are put back.

use super::bits::Integers;
use crate::VectorOp::*;
use crate::translate::vectors::Vectors;
use crate::{BinaryOp, Cond, Lane, Num, Operand, UnaryOp};
use ilrun_vm::Repr;

impl Vectors<'_, '_> {
    pub fn sse_float(&mut self, name: &str, shape: &[u8], last: Repr, [a, b, c]: [Operand; 3]) -> Option<Operand> {
        let (num, size) = (Num::of(self.lane.scalar()), self.lane.size());
        if let Some(relation) = name.strip_prefix("CompareScalar") {
            let as_flag = relation.strip_prefix("Ordered").or(relation.strip_prefix("Unordered"));
            let Some(relation) = as_flag.filter(|relation| !relation.is_empty()) else {
                return self.compare(relation, a, b).map(|mask| self.with_first(a, mask));
            };
            let signs = self.compare(relation, a, b).map(|mask| self.op(SignBits, &[mask]))?;
            return Some(self.translator.binary(BinaryOp::And, Num::I32, signs, Operand::Const(1)));
        }
        Some(match name {
            _ if let Some(relation) = name.strip_prefix("Compare") => self.compare(relation, a, b)?,
            _ if let Some(whole) = name.strip_suffix("Scalar").filter(|&whole| whole != "Move") => {
                let result = self.arithmetic(whole, [a, b], if shape.len() == 2 { b } else { a })?;
                self.with_first(a, result)
            }
            "AddSubtract" => {
                let [differences, sums] = [Sub, Add].map(|op| self.op(op, &[a, b]));
                self.permute(differences, sums, |byte| byte + byte / size % 2 * 16)
            }
            "DotProduct" => {
                let (products, taken) = (self.op(Mul, &[a, b]), self.lanes_named(c, 4));
                let products = self.op(And, &[products, taken]);
                let (sums, given) = (self.sum_in_all_lanes(products), self.lanes_named(c, 0));
                self.op(And, &[sums, given])
            }
            "ConvertScalarToVector128Single" | "ConvertScalarToVector128Double" => {
                let (from, value) = match (last, self.lane) {
                    (Repr::Scalar(scalar), _) => (Num::of(scalar), b),
                    (_, Lane::F32) => (Num::F64, self.op_on(Lane::F64, Extract, &[b, Operand::ZERO])),
                    _ => (Num::F32, self.op_on(Lane::F32, Extract, &[b, Operand::ZERO])),
                };
                let op = if num == Num::F32 { UnaryOp::ToF32 } else { UnaryOp::ToF64 };
                let converted = self.translator.unary(op, from, value);
                self.op(Insert, &[a, converted, Operand::ZERO])
            }
            "ConvertToVector128Double" => self.op(WidenLower, &[a]),
            "ConvertToVector128Single" => self.op(Demote, &[a]),
            _ if let Some(target) = name.strip_prefix("ConvertTo") => {
                let truncated = target.strip_suffix("WithTruncation");
                let whole = if truncated.is_some() { a } else { self.op(RoundToEven, &[a]) };
                match truncated.unwrap_or(target) {
                    "Int32" => self.integer_or_least(whole, 0, Num::I32),
                    "Int64" => self.integer_or_least(whole, 0, Num::I64),
                    _ if num == Num::F32 => self.op(ToI32OrLeast, &[whole]),
                    _ => {
                        let integers = [0, 1].map(|number| self.integer_or_least(whole, number, Num::I32));
                        self.lane = Lane::I32;
                        self.gather(&integers)
                    }
                }
            }
            _ => self.arithmetic(name, [a, b], a)?,
        })
    }

    /// An operation on `both`, or on `only` one.
    fn arithmetic(&mut self, name: &str, both: [Operand; 2], only: Operand) -> Option<Operand> {
        let op = match name {
            "Add" => Add,
            "Subtract" => Sub,
            "Multiply" => Mul,
            "Divide" => Div,
            "Min" => Min,
            "Max" => Max,
            "Sqrt" => Sqrt,
            "Floor" | "RoundToNegativeInfinity" => Floor,
            "Ceiling" | "RoundToPositiveInfinity" => Ceiling,
            "RoundToZero" => Truncate,
            "RoundToNearestInteger" | "RoundCurrentDirection" => RoundToEven,
            // Processors differ in how they estimate these, so the exact value will do.
            "Reciprocal" | "ReciprocalSqrt" => {
                let divisor = if name == "Reciprocal" { only } else { self.op(Sqrt, &[only]) };
                let one = self.splat(self.lane, self.number(1));
                return Some(self.op(Div, &[one, divisor]));
            }
            _ => return None,
        };
        Some(if op.operands(self.lane).len() == 2 { self.op(op, &both) } else { self.op(op, &[only]) })
    }

    pub fn compare(&mut self, relation: &str, a: Operand, b: Operand) -> Option<Operand> {
        let negated = relation.strip_prefix("Not").or((relation == "Unordered").then_some("Ordered"));
        let mask = match negated.unwrap_or(relation) {
            "Equal" => self.op(Eq, &[a, b]),
            "LessThan" => self.op(Lt, &[a, b]),
            "LessThanOrEqual" => self.op(Le, &[a, b]),
            "GreaterThan" => self.op(Lt, &[b, a]),
            "GreaterThanOrEqual" => self.op(Le, &[b, a]),
            "LessOrGreater" => {
                let either = [[a, b], [b, a]].map(|operands| self.op(Lt, &operands));
                self.op(Or, &either)
            }
            "Never" => self.splat(Lane::I64, 0),
            "Ordered" => {
                let are_numbers = [a, b].map(|vector| self.op(Eq, &[vector, vector]));
                self.op(And, &are_numbers)
            }
            _ => return None,
        };
        Some(if negated.is_some() { self.op(Not, &[mask]) } else { mask })
    }

    /// Truncates a lane. What does not fit gives the least integer.
    fn integer_or_least(&mut self, vector: Operand, number: i64, to: Num) -> Operand {
        let (from, value) = (Num::of(self.lane.scalar()), self.op(Extract, &[vector, Operand::Const(number)]));
        let saturated =
            self.translator.unary(if to == Num::I32 { UnaryOp::ToI32 } else { UnaryOp::ToI64 }, from, value);
        let mut integers = Integers { translator: self.translator, num: to };
        let least = -1 << (integers.bits() - 1);
        let is_beyond = integers.mask_if(Cond::GeU, from, value, Operand::Const(from.float(-(least as f64))));
        let difference = integers.with(BinaryOp::Xor, saturated, least);
        let correction = integers.op(BinaryOp::And, difference, is_beyond);
        integers.op(BinaryOp::Xor, saturated, correction)
    }
}
