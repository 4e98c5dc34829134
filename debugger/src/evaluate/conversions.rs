//! C#'s conversions, implicit and explicit.

use crate::memory::{Inspector, Value, integer_kind};
use crate::names::type_name;
use crate::{Outcome, fail};
use ilrun_metadata::Element;
use ilrun_vm::{Method, Ty};

/// How far a value is from a type. Overloads are chosen by the sum.
const NARROWED: u32 = 40;
const BOXED: u32 = 50;
const DEFINED: u32 = 200;

pub fn fits(number: i128, ty: Ty) -> bool {
    matches!(Value::integer(number, ty), Value::Integer(cut, _) if cut == number)
}

fn is_real(ty: Ty) -> bool {
    matches!(ty.element, Some(Element::R4 | Element::R8))
}

/// Whether arithmetic takes it as it is.
pub fn is_number(ty: Ty) -> bool {
    is_real(ty) || (integer_kind(ty).is_some() && ty.element.is_some_and(|it| it != Element::Boolean))
}

impl Inspector<'_> {
    /// By the language's own conversions. Any `int` that fits may be narrowed, as only a constant may in C#.
    fn standard_distance(&self, value: &Value, to: Ty) -> Option<u32> {
        let Some(from) = self.type_of(value) else {
            return (matches!(value, Value::Null) && (to.is_reference() || to.nullable_of().is_some())).then_some(1);
        };
        match (value, integer_kind(from), integer_kind(to)) {
            _ if from == to => Some(0),
            _ if let Some(inner) = to.nullable_of() => Some(self.standard_distance(value, inner)? + 1),
            _ if to.is_reference() => {
                let steps = if to.is_interface() { Some(20) } else { from.ancestry().position(|ty| ty == to) };
                let steps = if to == self.core().object { 40 } else { steps.unwrap_or(10) as u32 };
                (!from.is_byref_like() && from.casts_to(to).ok()?).then_some(BOXED + steps)
            }
            _ if !is_number(from) || !is_number(to) || to == self.core().char => None,
            (_, Some(_), None) => Some(20 + to.size()),
            (_, None, None) => (to.size() > from.size()).then_some(1),
            (_, Some((bits, signed)), Some((room, has_sign))) if room > bits && (has_sign || !signed) => Some(
                room / 8 + u32::from(!has_sign) + u32::from(matches!(to.element, Some(Element::I | Element::U))) * 2,
            ),
            (&Value::Integer(number, _), _, Some(_)) => {
                (from == self.core().i32 && fits(number, to)).then_some(NARROWED)
            }
            _ => None,
        }
    }

    pub fn distance(&self, value: &Value, to: Ty) -> Option<u32> {
        self.standard_distance(value, to).or_else(|| self.operator_to(value, to, "op_Implicit").map(|_| DEFINED))
    }

    /// The conversion operator of either type that takes the value best.
    fn operator_to(&self, value: &Value, to: Ty, name: &str) -> Option<Method> {
        let (to, from) = (to.nullable_of().unwrap_or(to), self.type_of(value)?);
        let distance = |method: Method| {
            let signature = method.signature().ok().filter(|it| it.returns == to && !to.is_byref_like())?;
            Some((self.standard_distance(value, *signature.parameters.first()?)?, method))
        };
        let operators = [from, to].into_iter().flat_map(|ty| super::members::methods_named(ty, name));
        operators.filter_map(distance).min_by_key(|(distance, _)| *distance).map(|(_, method)| method)
    }

    fn by_operator(&self, value: &Value, operator: Method) -> Outcome<Value> {
        self.call(operator, None, &[self.convert(value, operator.signature()?.parameters[0])?])
    }

    pub fn convert(&self, value: &Value, to: Ty) -> Outcome<Value> {
        if self.standard_distance(value, to).is_some() {
            Ok(as_number(value, to.nullable_of().unwrap_or(to)).unwrap_or_else(|| value.clone()))
        } else if let Some(operator) = self.operator_to(value, to, "op_Implicit") {
            self.by_operator(value, operator)
        } else {
            fail!("{} cannot be converted to {}", self.kind_of(value), type_name(to))
        }
    }

    pub fn cast(&self, value: &Value, to: Ty) -> Outcome<Value> {
        let (target, truth) = (to.nullable_of().unwrap_or(to), self.core().bool);
        let number = as_number(value, target).filter(|_| target != truth && self.type_of(value) != Some(truth));
        match (number, self.operator_to(value, to, "op_Explicit")) {
            (Some(number), _) => Ok(number),
            (_, Some(operator)) if self.distance(value, to).is_none() => self.by_operator(value, operator),
            _ => self.convert(value, to),
        }
    }
}

/// A number as another type of number, cut or rounded as a cast does.
pub fn as_number(value: &Value, to: Ty) -> Option<Value> {
    match (value, integer_kind(to)) {
        (&Value::Integer(number, _), Some(_)) => Some(Value::integer(number, to)),
        (&Value::Real(number, _), Some((bits, is_signed))) => {
            let (bits, is_signed) = if bits < 32 { (32, true) } else { (bits, is_signed) };
            let lowest = if is_signed { -(1 << (bits - 1)) } else { 0 };
            Some(Value::integer((number as i128).clamp(lowest, lowest + (1 << bits) - 1), to))
        }
        (&Value::Integer(number, _), None) if is_real(to) => Some(Value::real(number as f64, to)),
        (&Value::Real(number, _), None) if is_real(to) => Some(Value::real(number, to)),
        _ => None,
    }
}
