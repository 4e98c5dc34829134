//! C#'s operators, unchecked. Those that a type defines are found by their names in metadata.

use super::conversions::{as_number, is_number};
use crate::memory::{Inspector, Value, integer_kind};
use crate::{Outcome, fail};
use ilrun_vm::Ty;
use std::cmp::Ordering;

const UNARY: [(&str, &str); 4] =
    [("-", "UnaryNegation"), ("+", "UnaryPlus"), ("!", "LogicalNot"), ("~", "OnesComplement")];
const BINARY: [(&str, &str); 16] = [
    ("+", "Addition"),
    ("-", "Subtraction"),
    ("*", "Multiply"),
    ("/", "Division"),
    ("%", "Modulus"),
    ("&", "BitwiseAnd"),
    ("|", "BitwiseOr"),
    ("^", "ExclusiveOr"),
    ("<<", "LeftShift"),
    (">>", "RightShift"),
    ("==", "Equality"),
    ("!=", "Inequality"),
    ("<", "LessThan"),
    (">", "GreaterThan"),
    ("<=", "LessThanOrEqual"),
    (">=", "GreaterThanOrEqual"),
];

/// If the symbol is that of a comparison, whether it holds.
fn compare(symbol: &str, order: Option<Ordering>) -> Option<bool> {
    let holds = match symbol {
        "!=" => return Some(order != Some(Ordering::Equal)),
        "==" => Ordering::is_eq,
        "<" => Ordering::is_lt,
        ">" => Ordering::is_gt,
        "<=" => Ordering::is_le,
        ">=" => Ordering::is_ge,
        _ => return None,
    };
    Some(order.is_some_and(holds))
}

impl Inspector<'_> {
    fn promoted(&self, ty: Ty) -> Ty {
        if ty.size() < 4 && !ty.is_enum() { self.core().i32 } else { ty }
    }

    pub(super) fn unary(&self, symbol: &str, value: &Value) -> Outcome<Value> {
        let core = self.core();
        Ok(match (symbol, value) {
            (_, Value::Null) => Value::Null,
            ("^", _) => self.construct(
                self.thread.runtime().corelib_type("System", "Index")?,
                &[value.clone(), self.boolean(true)],
            )?,
            ("!", Value::Integer(..)) => self.boolean(!self.truth(value)?),
            ("~", &Value::Integer(number, ty)) if ty != core.bool => Value::integer(!number, self.promoted(ty)),
            ("-", &Value::Integer(number, ty)) if ty == core.u32 => Value::integer(-number, core.i64),
            ("-", &Value::Integer(number, ty)) if is_number(ty) => Value::integer(-number, self.promoted(ty)),
            ("-", &Value::Real(number, ty)) => Value::Real(-number, ty),
            ("+", Value::Integer(..) | Value::Real(..)) => value.clone(),
            _ => return self.defined(&UNARY, symbol, std::slice::from_ref(value)),
        })
    }

    pub(super) fn binary(&self, symbol: &str, left: &Value, right: &Value) -> Outcome<Value> {
        let is_text = |value| self.type_of(value) == Some(self.core().string);
        let sameness = |is_same: bool| compare(symbol, is_same.then_some(Ordering::Equal)).map(|it| self.boolean(it));
        match (left, right) {
            _ if symbol == "+" && (is_text(left) || is_text(right)) => {
                self.string(&(self.to_text(left)? + &self.to_text(right)?))
            }
            (Value::Null, other) | (other, Value::Null) => {
                Ok(sameness(matches!(other, Value::Null) && ["==", "!="].contains(&symbol)).unwrap_or(Value::Null))
            }
            (Value::Integer(..) | Value::Real(..), Value::Integer(..) | Value::Real(..)) => {
                self.arithmetic(symbol, left, right)
            }
            (Value::Object(a), Value::Object(b)) if ["==", "!="].contains(&symbol) => {
                let operands = [left.clone(), right.clone()];
                let has_operator = self.operator(&BINARY, symbol, &operands).is_some();
                sameness(a.is(b)).filter(|_| !has_operator).map_or_else(|| self.defined(&BINARY, symbol, &operands), Ok)
            }
            _ => self.defined(&BINARY, symbol, &[left.clone(), right.clone()]),
        }
    }

    fn operator(&self, names: &[(&str, &str)], symbol: &str, operands: &[Value]) -> Option<super::members::Choice> {
        let name = format!("op_{}", names.iter().find(|(known, _)| *known == symbol)?.1);
        let classes = operands.iter().filter_map(|value| self.type_of(value));
        self.choose(classes.flat_map(|ty| super::members::methods_named(ty, &name)).collect(), &[], operands)
    }

    fn defined(&self, names: &[(&str, &str)], symbol: &str, operands: &[Value]) -> Outcome<Value> {
        self.operator(names, symbol, operands)
            .map_or_else(|| self.refuse(symbol, operands), |it| self.call_chosen(it, None, operands))
    }

    fn refuse(&self, symbol: &str, operands: &[Value]) -> Outcome<Value> {
        let kinds: Vec<_> = operands.iter().map(|value| self.kind_of(value)).collect();
        fail!("{symbol} cannot be applied to {}", kinds.join(" and "))
    }

    /// The type in which an operator works on two numbers, enums or bools.
    fn common_type(&self, symbol: &str, [a, b]: [Ty; 2], is_negative: bool) -> Option<Ty> {
        let (core, has) = (self.core(), |ty| a == ty || b == ty);
        let is_logical = ["&", "|", "^", "==", "!="].contains(&symbol);
        match (a, b) {
            _ if has(core.bool) => (a == b && is_logical).then_some(a),
            _ if !is_number(a) || !is_number(b) => {
                [a, b].into_iter().find(|&ty| !is_number(ty)).filter(|_| a == b || has(core.i32))
            }
            _ if symbol == "<<" || symbol == ">>" => integer_kind(b).map(|_| self.promoted(a)),
            _ if has(core.u32) && is_negative && a.size().max(b.size()) == 4 && !has(core.f32) => Some(core.i64),
            _ => [core.f64, core.f32, core.u64, core.i64, core.usize, core.isize, core.u32]
                .into_iter()
                .find(|&ty| has(ty))
                .or(Some(core.i32)),
        }
    }

    fn arithmetic(&self, symbol: &str, left: &Value, right: &Value) -> Outcome<Value> {
        let refuse = || self.refuse(symbol, &[left.clone(), right.clone()]);
        let types = [left, right].map(|value| self.type_of(value).expect("it is a number"));
        let is_negative = [left, right].iter().any(|value| matches!(value, Value::Integer(..0, _)));
        let Some(ty) = self.common_type(symbol, types, is_negative) else { return refuse() };
        Ok(match (as_number(left, ty), as_number(right, ty)) {
            (Some(Value::Real(a, _)), Some(Value::Real(b, _))) => match symbol {
                _ if let Some(holds) = compare(symbol, a.partial_cmp(&b)) => self.boolean(holds),
                "+" => Value::real(a + b, ty),
                "-" => Value::real(a - b, ty),
                "*" => Value::real(a * b, ty),
                "/" => Value::real(a / b, ty),
                "%" => Value::real(a % b, ty),
                _ => return refuse(),
            },
            (Some(Value::Integer(a, _)), Some(Value::Integer(b, _))) => {
                let shift = b as u32 & (8 * ty.size() - 1);
                let number = match symbol {
                    _ if let Some(holds) = compare(symbol, Some(a.cmp(&b))) => return Ok(self.boolean(holds)),
                    "/" | "%" if b == 0 => fail!("System.DivideByZeroException: Attempted to divide by zero."),
                    "+" => a + b,
                    "-" => a - b,
                    "*" => a.wrapping_mul(b),
                    "/" => a / b,
                    "%" => a % b,
                    "&" => a & b,
                    "|" => a | b,
                    "^" => a ^ b,
                    "<<" => a << shift,
                    ">>" => a >> shift,
                    _ => return refuse(),
                };
                Value::integer(number, if symbol == "-" && types[0] == types[1] { ty.underlying() } else { ty })
            }
            _ => return refuse(),
        })
    }
}
