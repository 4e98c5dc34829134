//! `Vector256<T>` as operations on its halves. Its IL means the same, but takes many calls to say so.

use super::Translator;
use super::instruction_sets::{Member, Parts, Shape};
use super::stack::Value;
use super::vectors::{Vectors, lane_for};
use crate::VectorOp::*;
use crate::{BinaryOp, Num, Operand};
use ilrun_vm::{Method, Result, Scalar, Ty};
use smallvec::{SmallVec, smallvec};

/// Of the members that give a vector, those whose names hold one of these words take lanes from one half to the other, or number them.
const ACROSS_HALVES: [&str; 6] = ["Element", "Indices", "Narrow", "Scalar", "Unpack", "Widen"];

fn is_wide_vector(ty: Ty) -> bool {
    ty.name() == "Vector256`1" && matches!(ty.arguments(), &[element] if lane_for(element).is_some())
}

impl Translator<'_> {
    /// The members of `Vector256` and its generic type.
    pub(super) fn wide_vector_intrinsic(&mut self, method: Method) -> Result<bool> {
        let (name, signature) = (method.name().rsplit('.').next().unwrap_or_default(), method.signature()?);
        match (name, &*signature.parameters) {
            ("get_IsHardwareAccelerated", _) => self.push_bool(self.is_offered_avx()),
            ("get_Count" | "get_ElementCount", _) if is_wide_vector(method.owner) => {
                self.push_constant(Scalar::I32, (32 / method.owner.arguments()[0].size()).into())
            }
            (_, &[from]) if name.starts_with("As") && [from, signature.returns].into_iter().all(is_wide_vector) => {
                let value = self.pop_as(from.repr())?;
                self.stack.push(Value::of(signature.returns.repr(), value));
            }
            _ => return self.expand_in_parts(method, |vectors, member| vectors.expand_wide(member)),
        }
        Ok(true)
    }
}

impl Vectors<'_, '_> {
    fn expand_wide(&mut self, member: &Member) -> Result<Option<Parts>> {
        let (letters, [a, b], [upper_a, upper_b]) = (member.letters(), member.operands(0), member.operands(1));
        let is_wide = |shape: &Shape| shape.offsets.len() == 2 && shape.repr.size() == 32;
        let takes_wide = member.arguments.iter().all(|it| is_wide(&it.shape) || !it.shape.is_vector());
        Ok(Some(match (member.name, &letters[..]) {
            ("GetLower", b"v") => smallvec![a],
            ("GetUpper", b"v") => smallvec![upper_a],
            ("WithLower", b"vv") => smallvec![b, upper_a],
            ("WithUpper" | "Create", b"vv") => smallvec![a, b],
            ("Create", [b's', b's', ..]) => {
                let scalars: Vec<Operand> = member.arguments.iter().map(|argument| argument.parts[0]).collect();
                scalars.chunks(scalars.len() / 2).map(|half| self.gather(half)).collect()
            }
            ("Load" | "LoadUnsafe", b"p" | b"ps") => {
                let address = self.address_in(member, 0);
                self.load_parts(address, 2, 16)
            }
            ("Store" | "StoreUnsafe", b"vp" | b"vps") => {
                let address = self.address_in(member, 1);
                self.store_parts(address, &[a, upper_a], 16)
            }
            ("ExtractMostSignificantBits", b"v") => {
                let [lower, upper] = [a, upper_a].map(|half| self.op(SignBits, &[half]));
                let upper = self.integer_op(BinaryOp::Shl, upper, self.lane.count().into());
                smallvec![self.translator.binary(BinaryOp::Or, Num::I32, lower, upper)]
            }
            ("Shuffle" | "ShuffleNative", b"vv") => {
                let (lane, count) = (self.lane.integer(false), 2 * self.lane.count());
                let half = |numbers| {
                    let (indexes, last) = (self.bytes_of_lanes(numbers, count), self.splat(lane, (count - 1).into()));
                    let is_outside = self.op_on(lane, Lt, &[last, numbers]);
                    let indexes = self.op(Or, &[indexes, is_outside]);
                    self.op(Permute, &[a, upper_a, indexes])
                };
                [b, upper_b].map(half)[..].into()
            }
            (name, _)
                if takes_wide
                    && is_wide(&member.result)
                    && !letters.contains(&b'p')
                    && !ACROSS_HALVES.iter().any(|word| name.contains(word)) =>
            {
                return (0..2).map(|half| self.expand_half(member, half)).collect();
            }
            _ => return Ok(None),
        }))
    }

    fn expand_half(&mut self, member: &Member, half: usize) -> Result<Option<Operand>> {
        let shapes = member.arguments.iter().map(|argument| &argument.shape);
        let reprs = shapes.map(|shape| if shape.is_vector() { self.repr } else { shape.repr });
        let values: SmallVec<[Value; 4]> =
            reprs.zip(member.operands::<4>(half)).map(|(repr, it)| Value::of(repr, it)).collect();
        self.expand(member.name, &member.letters(), &values)
    }

    /// The argument at this index, moved on by so many lanes if another follows it.
    fn address_in(&mut self, member: &Member, index: usize) -> Operand {
        let (operands, size) = (member.operands::<3>(0), Operand::Const(self.lane.size().into()));
        let distance = self.translator.binary(BinaryOp::Mul, Num::I64, operands[index + 1], size);
        self.translator.binary(BinaryOp::Add, Num::I64, operands[index], distance)
    }
}
