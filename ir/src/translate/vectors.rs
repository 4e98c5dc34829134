//! `Vector128<T>` and `Vector<T>` as operations of the IR. What is not expanded here has IL that is built on these, and
//! so do `Vector512`, `Vector4` and its kin.

use super::Translator;
use super::stack::Value;
use crate::VectorOp::{self, *};
use crate::{BinaryOp, Cond, Inst, Lane, Num, Operand, Vector, has_fused_multiply_add};
use ilrun_metadata::Element;
use ilrun_vm::processor::InstructionSet;
use ilrun_vm::{Method, Repr, Result, Scalar, Ty};
use smallvec::SmallVec;
use std::array::from_fn;

/// The lane that holds a type, if vectors may be of it.
pub(super) fn lane_for(ty: Ty) -> Option<Lane> {
    Some(match ty.element? {
        Element::U4 => Lane::U32,
        Element::U8 | Element::U => Lane::U64,
        Element::Boolean | Element::Char | Element::Void | Element::String | Element::Object | Element::TypedByRef => {
            return None;
        }
        _ if let Repr::Scalar(scalar) = ty.repr() => Lane::of(scalar),
        _ => return None,
    })
}

fn lane_of(vector: Ty) -> Option<Lane> {
    let &[element] = vector.arguments() else { return None };
    lane_for(element).filter(|_| vector.is_machine_vector())
}

/// Writes operations on vectors of one kind, into scratch registers.
pub(super) struct Vectors<'t, 'a> {
    pub translator: &'t mut Translator<'a>,
    pub repr: Repr,
    pub lane: Lane,
}

impl<'a> Translator<'a> {
    /// Expands a static method of a class of vectors, or of an instruction set, by `expand`. That is given the name, the
    /// parameters as letters (`v` for a vector, `s` for a scalar, `p` for an address), and the arguments.
    pub(super) fn expand_on_vectors(
        &mut self,
        method: Method,
        expand: impl FnOnce(&mut Vectors<'_, 'a>, &str, &[u8], &[Value]) -> Result<Option<Operand>>,
    ) -> Result<bool> {
        let signature = method.signature()?;
        let types = signature.parameters.iter().copied().chain([signature.returns]);
        let Some((vector, lane)) =
            types.filter_map(|ty| Some((ty, lane_of(ty)?))).next().filter(|_| method.is_static())
        else {
            return Ok(false);
        };
        let letter = |&ty: &Ty| match ty.repr() {
            Repr::Struct(_) if lane_of(ty).is_some() => b'v',
            Repr::Struct(_) | Repr::Scalar(Scalar::Ref) => b'?',
            _ if ty.element.is_some() => b's',
            _ if ty.is_enum() => b'?',
            _ => b'p',
        };
        let shape: SmallVec<[u8; 16]> = signature.parameters.iter().map(letter).collect();
        let depth =
            self.stack.len().checked_sub(shape.len()).ok_or_else(|| self.invalid("the stack is too shallow"))?;
        let arguments: SmallVec<[Value; 4]> = self.stack[depth..].into();
        // An explicit implementation of an interface's method means the same as the method of that name.
        let name = method.name().rsplit('.').next().unwrap_or_default();
        let vectors = &mut Vectors { translator: self, repr: vector.repr(), lane };
        let Some(result) = expand(vectors, name, &shape, &arguments)? else { return Ok(false) };
        self.stack.truncate(depth);
        signature.result.inspect(|&repr| self.push(repr, result));
        Ok(true)
    }

    /// The members of `Vector128`, `Vector` and their generic types.
    pub(super) fn vector_intrinsic(&mut self, method: Method) -> Result<bool> {
        let (name, signature) = (method.name().rsplit('.').next().unwrap_or_default(), method.signature()?);
        match (name, lane_of(method.owner), &*signature.parameters) {
            ("get_IsHardwareAccelerated", ..) | ("get_IsSupported", Some(_), _) => self.push_bool(true),
            ("get_Count" | "get_ElementCount", Some(lane), _) => self.push_constant(Scalar::I32, lane.count().into()),
            (_, _, &[from])
                if (name.starts_with("As") || name == "op_Explicit")
                    && [from, signature.returns].into_iter().all(is_one_vector) =>
            {
                let value = self.pop_as(from.repr())?;
                self.stack.push(Value::of(signature.returns.repr(), value));
            }
            _ => {
                return self.expand_on_vectors(method, |vectors, name, shape, arguments| {
                    vectors.expand(name, shape, arguments)
                });
            }
        }
        Ok(true)
    }

    /// A type for the registers that hold vectors.
    pub(super) fn any_vector(&self) -> Result<Repr> {
        Ok(self.method.runtime().corelib_type("System.Numerics", "Vector4")?.repr())
    }

    /// `a * b + c` with one rounding, on the three floats at the top of the stack.
    pub(super) fn fused_multiply_add(&mut self) -> Result<()> {
        let ((num, c), (_, b), (_, a)) = (self.pop_number()?, self.pop_number()?, self.pop_number()?);
        let repr = self.any_vector()?;
        let mut vectors = Vectors { translator: self, repr, lane: Lane::of(num.scalar()) };
        let operands = [a, b, c].map(|scalar| vectors.op(Splat, &[scalar]));
        let fused = vectors.op(FusedMultiplyAdd, &operands);
        let result = vectors.op(Extract, &[fused, Operand::ZERO]);
        self.push(Repr::Scalar(num.scalar()), result);
        Ok(())
    }
}

fn is_one_vector(ty: Ty) -> bool {
    ty.is_machine_vector() && ty.size() == 16 && (ty.arguments().is_empty() || lane_of(ty).is_some())
}

/// The operation that a method is, if it takes just that operation's vectors.
fn plain_operation(name: &str, lane: Lane) -> Option<VectorOp> {
    let (is_float, size) = (lane.is_float(), lane.size());
    Some(match name {
        "op_Addition" | "Add" => Add,
        "op_Subtraction" | "Subtract" => Sub,
        "op_Multiply" | "Multiply" => Mul,
        "op_UnaryNegation" | "Negate" => Neg,
        "op_BitwiseAnd" | "BitwiseAnd" => And,
        "op_BitwiseOr" | "BitwiseOr" => Or,
        "op_ExclusiveOr" | "Xor" => Xor,
        "op_OnesComplement" | "OnesComplement" => Not,
        "ExtractMostSignificantBits" => SignBits,
        "Abs" => Abs,
        "MinNative" if cfg!(target_arch = "x86_64") => Min,
        "MaxNative" if cfg!(target_arch = "x86_64") => Max,
        "Min" | "MinNative" | "MinNumber" if !is_float => Min,
        "Max" | "MaxNative" | "MaxNumber" if !is_float => Max,
        "AddSaturate" if size <= 2 => AddSaturating,
        "SubtractSaturate" if size <= 2 => SubSaturating,
        "NarrowWithSaturation" if matches!(lane, Lane::I16 | Lane::I32) => NarrowSaturating,
        "ConvertToSingle" if size == 4 => ToFloat,
        "WidenLower" => WidenLower,
        "WidenUpper" if !is_float => WidenUpper,
        _ if !is_float => return None,
        "op_Division" | "Divide" => Div,
        "Sqrt" | "SquareRoot" => Sqrt,
        "Floor" => Floor,
        "Ceiling" => Ceiling,
        "Truncate" => Truncate,
        "Round" => RoundToEven,
        "ConvertToInt32" => ToI32,
        "ConvertToUInt32" => ToU32,
        "FusedMultiplyAdd" | "MultiplyAddEstimate" if has_fused_multiply_add() => FusedMultiplyAdd,
        _ => return None,
    })
}

/// For the name of a comparison: its operation, whether that takes the operands in reverse, and what follows the name.
fn comparison(name: &str) -> Option<(VectorOp, bool, &str)> {
    [
        ("Equals", Eq, false),
        ("LessThanOrEqual", Le, false),
        ("LessThan", Lt, false),
        ("GreaterThanOrEqual", Le, true),
        ("GreaterThan", Lt, true),
    ]
    .into_iter()
    .find_map(|(prefix, op, is_reversed)| Some((op, is_reversed, name.strip_prefix(prefix)?)))
}

impl Vectors<'_, '_> {
    pub fn op_on(&mut self, lane: Lane, op: VectorOp, operands: &[Operand]) -> Operand {
        let result = op.result(lane);
        let dst = self.translator.scratch(if result == Num::V128 { self.repr } else { Repr::Scalar(result.scalar()) });
        let args = from_fn(|index| operands.get(index).copied().unwrap_or(Operand::ZERO));
        self.translator.emit(Inst::Vector { op, lane, dst, args });
        dst.into()
    }

    pub fn op(&mut self, op: VectorOp, operands: &[Operand]) -> Operand {
        self.op_on(self.lane, op, operands)
    }

    pub fn vectors<const N: usize>(&mut self, arguments: &[Value]) -> Result<[Operand; N]> {
        let mut operands = [Operand::ZERO; N];
        for (operand, &argument) in operands.iter_mut().zip(arguments) {
            *operand = self.translator.coerce(argument, self.repr)?;
        }
        Ok(operands)
    }

    pub fn scalar(&mut self, argument: Value, scalar: Scalar) -> Result<Operand> {
        self.translator.coerce(argument, Repr::Scalar(scalar.widened()))
    }

    pub fn constant(&mut self, vector: Vector) -> Operand {
        self.op(Pair, &bytemuck::cast::<_, [i64; 2]>(vector).map(Operand::Const))
    }

    pub fn splat(&mut self, lane: Lane, bits: i64) -> Operand {
        self.op_on(lane, Splat, &[Operand::Const(bits)])
    }

    /// Picks each byte of the result from two vectors.
    pub fn permute(&mut self, a: Operand, b: Operand, source: impl Fn(u32) -> u32) -> Operand {
        let indexes = self.constant(from_fn(|byte| source(byte as u32) as u8));
        self.op(Permute, &[a, b, indexes])
    }

    /// Takes lanes in turns from the lower, or the upper, halves of two vectors.
    pub fn interleave(&mut self, [a, b]: [Operand; 2], is_upper: bool) -> Operand {
        let size = self.lane.size();
        self.permute(a, b, |byte| byte / size % 2 * 16 + u32::from(is_upper) * 8 + byte / size / 2 * size + byte % size)
    }

    /// The constant for a small number in a lane.
    pub fn number(&self, number: u32) -> i64 {
        if self.lane.is_float() { Num::of(self.lane.scalar()).float(number.into()) } else { number.into() }
    }

    /// A vector of these scalars, and zeros after them.
    pub fn gather(&mut self, scalars: &[Operand]) -> Operand {
        let (mut known, size) = (Vector::default(), self.lane.size() as usize);
        for (bytes, scalar) in known.chunks_exact_mut(size).zip(scalars) {
            bytes.copy_from_slice(&scalar.number().unwrap_or(0).to_le_bytes()[..size]);
        }
        let (start, others) =
            (self.constant(known), (0..).zip(scalars).filter(|(_, scalar)| scalar.number().is_none()));
        others.fold(start, |vector, (index, &scalar)| self.op(Insert, &[vector, scalar, Operand::Const(index)]))
    }

    /// Neighbours are added first, which for floats is the order that dotnet has.
    pub fn sum_in_all_lanes(&mut self, mut vector: Operand) -> Operand {
        for distance in (self.lane.size().ilog2()..4).map(|log| 1 << log) {
            let swapped = self.permute(vector, vector, |byte| byte ^ distance);
            vector = self.op(Add, &[vector, swapped]);
        }
        vector
    }

    fn sum(&mut self, vector: Operand) -> Operand {
        let sums = self.sum_in_all_lanes(vector);
        self.op(Extract, &[sums, Operand::ZERO])
    }

    fn shuffle(&mut self, [vector, indexes]: [Operand; 2]) -> Operand {
        let (lane, size) = (self.lane.integer(false), i64::from(self.lane.size()));
        if size == 1 {
            return self.op(Swizzle, &[vector, indexes]);
        }
        // Each lane's index becomes those of its bytes, or all ones if it is out of range.
        let [step, offsets, last] =
            [0x0101_0101_0101_0101 * size, 0x0706_0504_0302_0100, 16 / size - 1].map(|bits| self.splat(lane, bits));
        let starts = self.op_on(lane, Mul, &[indexes, step]);
        let (bytes, is_outside) = (self.op_on(lane, Add, &[starts, offsets]), self.op_on(lane, Lt, &[last, indexes]));
        let bytes = self.op(Or, &[bytes, is_outside]);
        self.op(Swizzle, &[vector, bytes])
    }

    /// Compares the top bits of a mask's bytes with a number.
    pub fn test(&mut self, mask: Operand, cond: Cond, bits: i64) -> Operand {
        let (a, b) = (self.op_on(Lane::U8, SignBits, &[mask]), Operand::Const(bits));
        self.translator.compute(Scalar::I32, |dst| Inst::Compare { cond, num: Num::I32, dst, a, b })
    }

    /// An address, moved on by so many lanes if there is a second argument.
    pub fn place(&mut self, arguments: &[Value]) -> Result<crate::Place> {
        let mut address = self.scalar(arguments[0], Scalar::ByRef)?;
        if let Some(&count) = arguments.get(1) {
            let (count, size) = (self.scalar(count, Scalar::I64)?, Operand::Const(self.lane.size().into()));
            let distance = self.translator.binary(BinaryOp::Mul, Num::I64, count, size);
            address = self.translator.binary(BinaryOp::Add, Num::I64, address, distance);
        }
        Ok(crate::Place::Pointer { address, offset: 0 })
    }

    pub fn expand(&mut self, name: &str, shape: &[u8], arguments: &[Value]) -> Result<Option<Operand>> {
        let (lane, repr, size) = (self.lane, self.repr, self.lane.size());
        let is_all = |letter: u8| shape.iter().all(|&other| other == letter);
        let constant_index = || arguments[1].constant().filter(|index| (0..lane.count().into()).contains(index));
        if let Some(op) =
            plain_operation(name, lane).filter(|op| is_all(b'v') && op.operands(lane).len() == shape.len())
        {
            let operands: [Operand; 3] = self.vectors(arguments)?;
            return Ok(Some(self.op(op, &operands)));
        }
        if let (Some((op, is_reversed, rest @ ("" | "All" | "Any"))), b"vv") = (comparison(name), shape) {
            let [a, b] = self.vectors(arguments)?;
            let mask = self.op(op, &if is_reversed { [b, a] } else { [a, b] });
            return Ok(Some(match rest {
                "All" => self.test(mask, Cond::Eq, 0xFFFF),
                "Any" => self.test(mask, Cond::Ne, 0),
                _ => mask,
            }));
        }
        Ok(Some(match (name, shape) {
            ("get_Zero", b"") => self.splat(Lane::I64, 0),
            ("get_AllBitsSet", b"") => self.splat(Lane::I64, -1),
            ("get_One", b"") => self.splat(lane, self.number(1)),
            ("get_Indices", b"") => {
                let numbers: Vec<_> = (0..lane.count()).map(|number| Operand::Const(self.number(number))).collect();
                self.gather(&numbers)
            }
            ("Create", b"s") => {
                let scalar = self.scalar(arguments[0], lane.scalar())?;
                self.op(Splat, &[scalar])
            }
            ("Create" | "CreateScalar" | "CreateScalarUnsafe", _) if is_all(b's') => {
                let scalars = arguments.iter().map(|&argument| self.scalar(argument, lane.scalar()));
                let scalars = scalars.collect::<Result<Vec<_>>>()?;
                self.gather(&scalars)
            }
            ("ToScalar", b"v") => {
                let [vector] = self.vectors(arguments)?;
                self.op(Extract, &[vector, Operand::ZERO])
            }
            ("GetElement", b"vs") if let Some(index) = constant_index() => {
                let [vector] = self.vectors(arguments)?;
                self.op(Extract, &[vector, Operand::Const(index)])
            }
            ("WithElement", b"vss") if let Some(index) = constant_index() => {
                let ([vector], scalar) = (self.vectors(arguments)?, self.scalar(arguments[2], lane.scalar())?);
                self.op(Insert, &[vector, scalar, Operand::Const(index)])
            }
            ("Load" | "LoadUnsafe", b"p" | b"ps") => {
                let (place, dst) = (self.place(arguments)?, self.translator.scratch(repr));
                self.translator.emit(Inst::Load { dst, place, repr, volatile: false });
                dst.into()
            }
            ("Store" | "StoreUnsafe", b"vp" | b"vps") => {
                let ([vector], place) = (self.vectors(arguments)?, self.place(&arguments[1..])?);
                self.translator.stack.truncate(self.translator.stack.len() - arguments.len());
                self.translator.store(place, repr, vector);
                Operand::ZERO
            }
            ("op_Multiply" | "Multiply" | "op_Division" | "Divide", b"vs")
                if let Some(op) = plain_operation(name, lane) =>
            {
                let ([vector], scalar) = (self.vectors(arguments)?, self.scalar(arguments[1], lane.scalar())?);
                let splat = self.op(Splat, &[scalar]);
                self.op(op, &[vector, splat])
            }
            (_, b"vs") if let Some((op, lane)) = shift(name, lane) => {
                let ([vector], count) = (self.vectors(arguments)?, self.scalar(arguments[1], Scalar::I32)?);
                self.op_on(lane, op, &[vector, count])
            }
            ("op_Equality" | "op_Inequality", b"vv") => {
                let operands: [Operand; 2] = self.vectors(arguments)?;
                let mask = self.op(Eq, &operands);
                self.test(mask, if name == "op_Equality" { Cond::Eq } else { Cond::Ne }, 0xFFFF)
            }
            ("AndNot", b"vv") => {
                let [a, b] = self.vectors(arguments)?;
                let inverse = self.op(Not, &[b]);
                self.op(And, &[a, inverse])
            }
            ("ConditionalSelect", b"vvv") => self.vectors::<3>(arguments).map(|operands| self.op(Select, &operands))?,
            ("MultiplyAddEstimate", b"vvv") => {
                let [a, b, c] = self.vectors(arguments)?;
                let product = self.op(Mul, &[a, b]);
                self.op(Add, &[product, c])
            }
            ("Sum", b"v") => self.vectors(arguments).map(|[vector]| self.sum(vector))?,
            ("Dot", b"vv") => {
                let operands: [Operand; 2] = self.vectors(arguments)?;
                let product = self.op(Mul, &operands);
                self.sum(product)
            }
            ("ShuffleNative", b"vv") if size == 1 && InstructionSet::Sse42.is_present() => {
                self.vectors::<2>(arguments).map(|operands| self.op(LookUp, &operands))?
            }
            ("Shuffle" | "ShuffleNative", b"vv") => self.vectors(arguments).map(|operands| self.shuffle(operands))?,
            ("UnpackLow" | "UnpackHigh", b"vv") => {
                self.vectors(arguments).map(|operands| self.interleave(operands, name == "UnpackHigh"))?
            }
            ("Narrow", b"vv") if lane.is_float() => {
                let [a, b] = self.vectors(arguments)?.map(|vector| self.op(Demote, &[vector]));
                self.permute(a, b, |byte| byte + byte / 8 * 8)
            }
            ("Narrow", b"vv") => {
                let [a, b] = self.vectors(arguments)?;
                self.permute(a, b, |byte| byte + byte / (size / 2) * (size / 2))
            }
            ("WidenUpper", b"v") => {
                let [vector] = self.vectors(arguments)?;
                let upper = self.permute(vector, vector, |byte| byte | 8);
                self.op(WidenLower, &[upper])
            }
            _ => return Ok(None),
        }))
    }
}

fn shift(name: &str, lane: Lane) -> Option<(VectorOp, Lane)> {
    match name {
        "op_LeftShift" | "ShiftLeft" => Some((Shl, lane.integer(false))),
        "op_RightShift" | "ShiftRightArithmetic" => Some((Shr, lane.integer(!lane.is_unsigned()))),
        "op_UnsignedRightShift" | "ShiftRightLogical" => Some((Shr, lane.integer(false))),
        _ => None,
    }
}
