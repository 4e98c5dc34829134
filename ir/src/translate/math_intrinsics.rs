//! The functions of numbers in CoreLib that become a few operations of the IR.

use super::Translator;
use super::stack::Value;
use crate::{BinaryOp, Cond, Inst, Num, Operand, UnaryOp, has_fused_multiply_add};
use ilrun_metadata::{Element, Table, Token};
use ilrun_vm::{Assembly, Method, Repr, Result, Scalar};

impl Translator<'_> {
    /// Functions of numbers that are one operation of the IR.
    pub(super) fn numeric(&mut self, method: Method) -> Result<bool> {
        let name = method.name();
        let op = match name {
            "Sqrt" => UnaryOp::Sqrt,
            "Abs" => UnaryOp::Abs,
            "Floor" => UnaryOp::Floor,
            "Ceiling" => UnaryOp::Ceiling,
            "Truncate" => UnaryOp::Truncate,
            "Round" => UnaryOp::RoundToEven,
            "PopCount" => UnaryOp::PopCount,
            "LeadingZeroCount" => UnaryOp::LeadingZeros,
            "TrailingZeroCount" => UnaryOp::TrailingZeros,
            "ReverseEndianness" => UnaryOp::SwapBytes,
            "DoubleToInt64Bits" | "DoubleToUInt64Bits" | "SingleToInt32Bits" | "SingleToUInt32Bits"
            | "Int64BitsToDouble" | "UInt64BitsToDouble" | "Int32BitsToSingle" | "UInt32BitsToSingle" => {
                UnaryOp::Reinterpret
            }
            _ => return self.compound_numeric(method),
        };
        let signature = method.signature()?;
        let [parameter] = signature.parameters[..] else { return Ok(false) };
        let Repr::Scalar(scalar) = parameter.repr() else { return Ok(false) };
        let on_bits =
            matches!(op, UnaryOp::PopCount | UnaryOp::LeadingZeros | UnaryOp::TrailingZeros | UnaryOp::SwapBytes);
        if scalar.size() < 4 || (op != UnaryOp::Reinterpret && scalar.is_float() == on_bits) {
            return Ok(false);
        }
        self.convert_top(parameter.repr())?;
        self.apply(op)?;
        self.convert_top(signature.returns.repr()).map(|()| true)
    }

    fn convert_top(&mut self, repr: Repr) -> Result<()> {
        let value = self.pop_as(repr)?;
        self.push(repr, value);
        Ok(())
    }

    /// In an optimised assembly, dotnet takes the minimum of `x` and the constant -0.0 to be `x > 0 ? -0.0 : x`.
    /// That differs from CoreLib's IL for `x` = +0.0, and programs can see it.
    fn minimum_with_negative_zero(&mut self) -> Result<bool> {
        let is_negative_zero =
            |value: Value| value.num().is_some_and(|num| num.is_float() && value.constant() == Some(num.float(-0.0)));
        let (left, right) = (self.peek(1)?, self.peek(0)?);
        let other = if is_negative_zero(right) { left } else { right };
        if !(is_negative_zero(left) || is_negative_zero(right))
            || other.constant().is_some()
            || !is_optimized(self.method.owner.assembly)
        {
            return Ok(false);
        }
        self.stack.truncate(self.stack.len() - 2);
        self.stack.push(other);
        let (num, a) = self.pop_number()?;
        let integer = UnaryOp::Reinterpret.result(num);
        let is_positive =
            self.compute(Scalar::I32, |dst| Inst::Compare { cond: Cond::Gt, num, dst, a, b: Operand::ZERO });
        let is_positive = self.coerce(Value::new(Scalar::I32, is_positive), Repr::Scalar(integer.scalar()))?;
        let (bits, zero) = (
            self.unary(UnaryOp::Reinterpret, num, a),
            self.unary(UnaryOp::Reinterpret, num, Operand::Const(num.float(-0.0))),
        );
        let difference = self.binary(BinaryOp::Xor, integer, bits, zero);
        let difference = self.binary(BinaryOp::Mul, integer, difference, is_positive);
        let chosen = self.binary(BinaryOp::Xor, integer, bits, difference);
        let chosen = self.unary(UnaryOp::Reinterpret, integer, chosen);
        self.push(Repr::Scalar(num.scalar()), chosen);
        Ok(true)
    }

    fn compound_numeric(&mut self, method: Method) -> Result<bool> {
        let name = method.name();
        match name {
            "RotateLeft" => self.arithmetic(BinaryOp::RotateLeft)?,
            "RotateRight" => self.arithmetic(BinaryOp::RotateRight)?,
            "Log2" if method.owner.name() == "BitOperations" => {
                let (num, value) = self.pop_number()?;
                let nonzero = self.binary(BinaryOp::Or, num, value, Operand::Const(1));
                let zeros = self.unary(UnaryOp::LeadingZeros, num, nonzero);
                let log = self.binary(BinaryOp::Xor, num, zeros, Operand::Const((num.scalar().size() * 8 - 1).into()));
                self.push(Repr::Scalar(num.scalar()), log);
                self.convert_top(Repr::Scalar(Scalar::I32))?;
            }
            "BigMul" if matches!(*method.signature()?.parameters, [a, b, _] if a == b) => {
                let is_signed = method.signature()?.returns.element == Some(Element::I8);
                let low_place = self.pop_pointee(Repr::Scalar(Scalar::I64))?;
                let (b, a) = (self.pop_scalar(Scalar::I64)?, self.pop_scalar(Scalar::I64)?);
                let high = self.binary(if is_signed { BinaryOp::MulHigh } else { BinaryOp::MulHighU }, Num::I64, a, b);
                let low = self.binary(BinaryOp::Mul, Num::I64, a, b);
                self.store(low_place, Repr::Scalar(Scalar::I64), low);
                self.push(Repr::Scalar(Scalar::I64), high);
            }
            "Min" => return self.minimum_with_negative_zero(),
            "ReciprocalEstimate" | "ReciprocalSqrtEstimate" => {
                let (num, mut value) = self.pop_number()?;
                if name == "ReciprocalSqrtEstimate" {
                    value = self.unary(UnaryOp::Sqrt, num, value);
                }
                let reciprocal = self.binary(BinaryOp::Div, num, Operand::Const(num.float(1.0)), value);
                self.push(Repr::Scalar(num.scalar()), reciprocal);
            }
            "FusedMultiplyAdd" | "MultiplyAddEstimate" if has_fused_multiply_add() => self.fused_multiply_add()?,
            "MultiplyAddEstimate" => {
                let ((num, c), (_, b), (_, a)) = (self.pop_number()?, self.pop_number()?, self.pop_number()?);
                let product = self.binary(BinaryOp::Mul, num, a, b);
                let sum = self.binary(BinaryOp::Add, num, product, c);
                self.push(Repr::Scalar(num.scalar()), sum);
            }
            "ConvertToIntegerNative" if method.arguments()[0].element.is_some() => {
                let to = method.arguments()[0];
                let signed =
                    matches!(to.element, Some(Element::I1 | Element::I2 | Element::I4 | Element::I8 | Element::I));
                self.convert(super::arithmetic::Integer { bits: to.size() * 8, signed })?;
            }
            _ => return Ok(false),
        }
        Ok(true)
    }
}

/// Whether an assembly was built without `DebuggingModes.DisableOptimizations`.
pub(super) fn is_optimized(assembly: Assembly) -> bool {
    let attribute =
        || assembly.image().find_attribute(Token::new(Table::Assembly, 1), "System.Diagnostics", "DebuggableAttribute");
    assembly.is_corelib() || !matches!(attribute(), Some([1, 0, _, 1, ..]))
}
