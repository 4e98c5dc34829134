//! Calls whose vectors are not all of 16 bytes. A `Vector256` is taken apart into two halves and a tuple into its items,
//! and a `Vector64` is the lower half of a vector whose upper half may hold anything.

use crate::VectorOp::*;
use crate::translate::Translator;
use crate::translate::vectors::{Vectors, lane_for};
use crate::{BinaryOp, Cond, Inst, Lane, Num, Operand, Place};
use ilrun_vm::processor::MachineOp;
use ilrun_vm::{Fault, Method, Repr, Result, Scalar, Ty};
use smallvec::{SmallVec, smallvec};

pub type Parts = SmallVec<[Operand; 4]>;

/// How a type is made of vectors, if it is.
#[derive(Clone)]
pub struct Shape {
    /// For a pointer, that of what it points to.
    pub lane: Lane,
    /// Of each vector in bytes, or zero.
    pub size: u32,
    pub offsets: SmallVec<[u32; 4]>,
    pub repr: Repr,
    pub is_pointer: bool,
}

pub struct Argument {
    pub shape: Shape,
    /// What is no vector is its own part.
    pub parts: Parts,
}

pub struct Member<'m> {
    pub name: &'m str,
    pub arguments: SmallVec<[Argument; 4]>,
    pub result: Shape,
}

impl Shape {
    fn of(ty: Ty) -> Option<Shape> {
        let (repr, pointee) = (ty.repr(), ty.element_type());
        let Repr::Struct(_) = repr else {
            let lane = lane_for(pointee.unwrap_or(ty)).unwrap_or(Lane::U8);
            return Some(Shape { lane, size: 0, offsets: smallvec![], repr, is_pointer: pointee.is_some() });
        };
        let inner = *ty.arguments().first()?;
        let (size, offsets) = match ty.name() {
            "Vector64`1" => (8, smallvec![0]),
            "Vector128`1" => (16, smallvec![0]),
            "Vector256`1" => (16, smallvec![0, 16]),
            name if name.starts_with("ValueTuple") => {
                let offsets = ty.fields().filter(|item| !item.is_static()).map(|item| item.offset).collect();
                return Shape::of(inner).filter(|item| item.offsets.len() == 1).map(|it| Shape { offsets, repr, ..it });
            }
            _ => return None,
        };
        Some(Shape { lane: lane_for(inner)?, size, offsets, repr, is_pointer: false })
    }

    pub fn is_vector(&self) -> bool {
        self.size > 0
    }

    /// Of each vector.
    pub fn lane_count(&self) -> u32 {
        self.size / self.lane.size()
    }
}

impl Member<'_> {
    /// A letter for each parameter: `v` for what is made of vectors, `s` for a scalar and `p` for an address.
    pub fn letters(&self) -> SmallVec<[u8; 8]> {
        let letter = |Argument { shape, .. }: &Argument| match shape {
            Shape { is_pointer: true, .. } => b'p',
            Shape { size: 0, .. } => b's',
            _ => b'v',
        };
        self.arguments.iter().map(letter).collect()
    }

    /// This part of each argument that has several, and the others whole.
    pub fn operands<const N: usize>(&self, part: usize) -> [Operand; N] {
        let of = |argument: &Argument| argument.parts[part.min(argument.parts.len() - 1)];
        std::array::from_fn(|index| self.arguments.get(index).map_or(Operand::ZERO, of))
    }
}

impl<'a> Translator<'a> {
    /// Expands a static method that has to do with vectors. If `expand` gives nothing, this changes nothing that matters.
    pub(in crate::translate) fn expand_in_parts(
        &mut self,
        method: Method,
        expand: impl FnOnce(&mut Vectors<'_, 'a>, &Member) -> Result<Option<Parts>>,
    ) -> Result<bool> {
        let signature = method.signature()?;
        let shapes = signature.parameters.iter().chain([&signature.returns]).map(|&ty| Shape::of(ty));
        let Some(mut shapes) = shapes.collect::<Option<SmallVec<[Shape; 4]>>>() else { return Ok(false) };
        let Some(lane) = shapes.iter().find(|it| it.is_vector() && method.is_static()).map(|it| it.lane) else {
            return Ok(false);
        };
        let (stack, result) = (self.stack.clone(), shapes.pop().expect("the result comes last"));
        let repr = self.any_vector()?;
        let (vectors, mut arguments) = (&mut Vectors { translator: self, repr, lane }, SmallVec::new());
        for shape in shapes.into_iter().rev() {
            arguments.insert(0, Argument { parts: vectors.pop_parts(&shape)?, shape });
        }
        let member = Member { name: method.name().rsplit('.').next().unwrap_or_default(), arguments, result };
        match expand(vectors, &member)? {
            Some(parts) if signature.result.is_some() => vectors.push_parts(&member.result, &parts),
            Some(_) => {}
            None => {
                self.stack = stack;
                return Ok(false);
            }
        }
        Ok(true)
    }
}

impl Vectors<'_, '_> {
    fn pop_parts(&mut self, shape: &Shape) -> Result<Parts> {
        let whole = self.translator.pop_as(shape.repr)?;
        let (Operand::Reg(reg), true) = (whole, shape.is_vector()) else { return Ok(smallvec![whole]) };
        let part = |&offset: &u32| {
            let place = self.translator.local_place(reg, offset);
            self.load_part(place, shape.size)
        };
        Ok(shape.offsets.iter().map(part).collect())
    }

    fn push_parts(&mut self, shape: &Shape, parts: &[Operand]) {
        if matches!((shape.size, parts), (0 | 16, [_])) {
            return self.translator.push(shape.repr, parts[0]);
        }
        let whole = self.translator.push_result(shape.repr);
        for (&offset, &part) in shape.offsets.iter().zip(parts) {
            let ((repr, src), place) = (self.stored_part(part, shape.size), self.translator.local_place(whole, offset));
            self.translator.emit(Inst::Store { place, repr, src, volatile: false });
        }
    }

    pub fn load_value(&mut self, place: Place, repr: Repr) -> Operand {
        let dst = self.translator.scratch(repr);
        self.translator.emit(Inst::Load { dst, place, repr, volatile: false });
        dst.into()
    }

    /// A vector that starts with so many bytes from a place.
    pub fn load_part(&mut self, place: Place, size: u32) -> Operand {
        if size == 16 {
            return self.load_value(place, self.repr);
        }
        let lane = Lane::signed(size);
        let bits = self.load_value(place, Repr::Scalar(lane.scalar()));
        self.op_on(lane, Splat, &[bits])
    }

    fn stored_part(&mut self, vector: Operand, size: u32) -> (Repr, Operand) {
        if size == 16 {
            return (self.repr, vector);
        }
        let lane = Lane::signed(size);
        (Repr::Scalar(lane.scalar()), self.op_on(lane, Extract, &[vector, Operand::ZERO]))
    }

    /// Stores so many bytes from the start of each vector, one after another.
    pub fn store_parts(&mut self, address: Operand, vectors: &[Operand], size: u32) -> Parts {
        for (index, &vector) in (0..).zip(vectors) {
            let (repr, src) = self.stored_part(vector, size);
            self.translator.store(Place::Pointer { address, offset: index * size }, repr, src);
        }
        Parts::new()
    }

    pub fn load_parts(&mut self, address: Operand, count: usize, size: u32) -> Parts {
        (0..count as u32).map(|index| self.load_part(Place::Pointer { address, offset: index * size }, size)).collect()
    }

    /// An instruction that has one operand is given it twice.
    pub fn machine(&mut self, op: impl Into<MachineOp>, a: Operand, b: Operand) -> Operand {
        self.op(Machine, &[a, b, Operand::Const(op.into().number().into())])
    }

    pub fn integer_op(&mut self, op: BinaryOp, a: Operand, b: i64) -> Operand {
        self.translator.binary(op, Num::I32, a, Operand::Const(b))
    }

    /// Throws unless an immediate is one of so many from `least` on.
    pub fn require_within(&mut self, immediate: Operand, least: u32, count: u32) {
        let (distance, count) = (self.integer_op(BinaryOp::Sub, immediate, least.into()), Operand::Const(count.into()));
        if distance.compare(Cond::GeU, Num::I32, count) != Some(false) {
            self.translator.check(Cond::GeU, Num::I32, distance, count, Fault::ArgumentOutOfRange);
        }
    }

    /// Makes the vector for the value that an immediate has, which is less than `count`. If that is not known yet, all are
    /// made, and the optimiser drops the others once it is.
    pub fn for_immediate(
        &mut self,
        immediate: Operand,
        count: u32,
        mut make: impl FnMut(&mut Self, u32) -> Operand,
    ) -> Operand {
        if let Some(known) = immediate.number() {
            return make(self, known as u32 % count);
        }
        (1..count).fold(make(self, 0), |others, value| {
            let (cond, num, a, b) = (Cond::Eq, Num::I32, immediate, Operand::Const(value.into()));
            let is_this = self.translator.compute(Scalar::I32, |dst| Inst::Compare { cond, num, dst, a, b });
            let mask = self.integer_op(BinaryOp::Mul, is_this, -1);
            let (mask, this) = (self.op_on(Lane::I32, Splat, &[mask]), make(self, value));
            self.op(Select, &[mask, this, others])
        })
    }
}
