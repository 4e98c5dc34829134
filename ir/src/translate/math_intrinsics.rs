//! The functions of numbers in CoreLib that become a few operations of the IR.

use super::Translator;
use crate::{BinaryOp, Num, Operand, UnaryOp, has_fused_multiply_add};
use ilrun_metadata::Element;
use ilrun_vm::{Method, Repr, Result, Scalar};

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
