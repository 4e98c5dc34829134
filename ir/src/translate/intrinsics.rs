//! The methods of CoreLib that become IR in place of a call: those whose IL only throws or calls itself,
//! and those that are one instruction.

use super::Translator;
use super::instruction_sets::instruction_class;
use super::stack::Value;
use super::vectors::lane_for;
use crate::{AtomicOp, BinaryOp, Cond, Inst, Num, Operand, Place, UnaryOp};
use ilrun_vm::{Helper, Method, Origin, Repr, Result, Scalar, Ty, offsets};

const POINTER: Repr = Repr::Scalar(Scalar::ByRef);

impl Translator<'_> {
    /// If the method being translated is itself an intrinsic, makes its body the expansion.
    pub(super) fn translate_as_intrinsic(&mut self) -> Result<bool> {
        if !self.method.owner.assembly.is_corelib() && self.method.origin != Origin::ArrayAccessor {
            return Ok(false);
        }
        self.load_all_arguments();
        let expanded = self.intrinsic(self.method)?;
        if expanded && self.current.is_some() {
            self.r#return()?;
        }
        self.stack.clear();
        Ok(expanded)
    }

    /// Expands a call whose arguments are on the stack. If it gives false, it has changed nothing.
    pub(super) fn intrinsic(&mut self, method: Method) -> Result<bool> {
        let owner = method.owner;
        if method.origin == Origin::ArrayAccessor {
            return self.array_accessor(method).map(|()| true);
        }
        if !owner.assembly.is_corelib() || method.row == 0 {
            return Ok(false);
        }
        let name = method.name();
        match (owner.namespace(), owner.name()) {
            ("System.Runtime.CompilerServices", "Unsafe") => return self.unsafe_intrinsic(method),
            ("System.Runtime.CompilerServices", "RuntimeHelpers") => return self.runtime_helper(method),
            ("System.Threading", "Interlocked") => return self.interlocked(method),
            ("System", "Type") => return self.type_intrinsic(method),
            ("System", "Math" | "MathF" | "BitConverter" | "Double" | "Single")
            | ("System.Numerics", "BitOperations")
            | ("System.Buffers.Binary", "BinaryPrimitives") => return self.numeric(method),
            ("System", "RuntimeTypeHandle") if name == "ToIntPtr" => return self.type_handle_value(),
            ("System", "Enum") if name == "HasFlag" => return self.has_flag(),
            ("System", "Object") if name == "GetType" => self.get_type()?,
            ("System", "Object") if name == ".ctor" => self.pop().map(drop)?,
            ("System", "String") => return self.string_intrinsic(method),
            ("System", "Span`1" | "ReadOnlySpan`1") => return self.span_intrinsic(method),
            ("System", "GC") if name == "KeepAlive" => {
                let object = self.pop_scalar(Scalar::Ref)?;
                self.emit(Inst::KeepAlive { object });
            }
            ("System", "SpanHelpers") if name == "Memmove" => self.block_operation(Helper::CopyBytes)?,
            ("System", "SpanHelpers") if name == "ClearWithoutReferences" => {
                let size = self.pop()?;
                self.push_constant(Scalar::I64, 0);
                self.stack.push(size);
                self.block_operation(Helper::FillBytes)?;
            }
            // CoreLib's own fill of bytes stores vectors wherever the span starts, which splits words.
            ("System", "SpanHelpers")
                if name == "Fill"
                    && matches!(method.arguments(), [byte] if matches!(byte.repr(), Repr::Scalar(it) if it.size() == 1)) =>
            {
                let (value, size, to) =
                    (self.pop_scalar(Scalar::I64)?, self.pop_scalar(Scalar::I64)?, self.pop_as(POINTER)?);
                self.helper(Helper::FillBytes, &[to, value, size]);
            }
            ("System", "Buffer") if name == "BulkMoveWithWriteBarrier" => {
                self.block_operation(Helper::CopyReferences)?
            }
            ("System.Threading", "Volatile") if matches!(name, "ReadBarrier" | "WriteBarrier") => self.fence(false),
            ("System.Threading", "Thread") if name == "FastPollGC" => self.helper(Helper::PollIfAsked, &[]),
            ("System.Runtime.InteropServices", "MemoryMarshal")
                if name == "GetArrayDataReference" && !method.arguments().is_empty() =>
            {
                let (object, dst) = (self.pop_scalar(Scalar::Ref)?, self.push_result(POINTER));
                self.emit(Inst::AddressOf { dst, place: Place::Field { object, offset: offsets::ELEMENTS } });
            }
            ("System.Numerics", "Vector" | "Vector`1") | ("System.Runtime.Intrinsics", "Vector128" | "Vector128`1") => {
                return self.vector_intrinsic(method);
            }
            ("System.Runtime.Intrinsics", "Vector256" | "Vector256`1") => return self.wide_vector_intrinsic(method),
            ("System", "ThrowHelper")
                if name.starts_with("ThrowForUnsupported")
                    && matches!(method.arguments(), &[element] if lane_for(element).is_some()) => {}
            ("System.Numerics" | "System.Runtime.Intrinsics", _) if name == "get_IsHardwareAccelerated" => {
                self.push_bool(false)
            }
            // The searches that it would choose are slower than the natives that stand in for the others.
            ("System", "PackedSpanHelpers") if name == "get_PackedIndexOfIsSupported" => self.push_bool(false),
            _ if let Some(class) = instruction_class(owner)? => return self.machine_instruction(class, method),
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn fence(&mut self, full: bool) {
        self.spill_aliased();
        self.emit(Inst::Fence { full });
    }

    fn string_intrinsic(&mut self, method: Method) -> Result<bool> {
        match method.name() {
            "get_Length" => {
                let length = match self.pop_scalar(Scalar::Ref)? {
                    Operand::Object(literal) => Operand::Const(literal.length() as i64),
                    string => self.length_at(string, offsets::LENGTH),
                };
                self.push(Repr::Scalar(Scalar::I32), length);
            }
            "get_Chars" => {
                let (index, object) = (self.pop_scalar(Scalar::I32)?, self.pop_scalar(Scalar::Ref)?);
                let length = self.length_at(object, offsets::LENGTH);
                let place = Place::Field { object, offset: offsets::CHARS };
                let base = self.compute(Scalar::ByRef, |dst| Inst::AddressOf { dst, place });
                let address = self.compute(Scalar::ByRef, |dst| Inst::Index { dst, base, index, length, size: 2 });
                self.load(Place::Pointer { address, offset: 0 }, Repr::Scalar(Scalar::U16));
            }
            "FastAllocateString" => {
                let length = self.pop_scalar(Scalar::I64)?;
                for _ in 1..method.signature()?.slots.len() {
                    self.pop()?;
                }
                let dst = self.push_result(Repr::Scalar(Scalar::Ref));
                self.helper_into(Some(dst), Helper::NewString, &[length]);
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn span_intrinsic(&mut self, method: Method) -> Result<bool> {
        const LENGTH: Repr = Repr::Scalar(Scalar::I32);
        let span = method.owner;
        let offset = |name| span.find_field(name).map(|field| field.offset);
        match method.name() {
            "get_Length" => {
                let this = self.pop()?;
                let place = self.place_in(this, offset("_length")?, 4)?;
                self.load(place, LENGTH);
            }
            "get_Item" => {
                let (index, this) = (self.pop_scalar(Scalar::I32)?, self.pop()?);
                let place = self.place_in(this, offset("_length")?, 4)?;
                let length = self.compute(Scalar::I32, |dst| Inst::Load { dst, place, repr: LENGTH, volatile: false });
                let place = self.place_in(this, offset("_reference")?, 8)?;
                let base = self.compute(Scalar::ByRef, |dst| Inst::Load { dst, place, repr: POINTER, volatile: false });
                let dst = self.push_result(POINTER);
                self.emit(Inst::Index { dst, base, index, length, size: span.arguments()[0].size() });
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn unsafe_intrinsic(&mut self, method: Method) -> Result<bool> {
        let signature = method.signature()?;
        let ty = method.arguments().first().copied();
        match (method.name(), ty) {
            ("As" | "AsRef" | "AsPointer", _) => {
                let value = self.pop()?;
                self.stack.push(Value { repr: signature.returns.repr(), ..value });
            }
            ("SizeOf", Some(ty)) => self.push_constant(Scalar::I32, ty.size().into()),
            ("NullRef", _) => self.push_constant(Scalar::ByRef, 0),
            ("IsNullRef", _) => {
                self.push_constant(Scalar::ByRef, 0);
                self.compare(Cond::Eq)?;
            }
            ("SkipInit", _) => self.pop().map(drop)?,
            ("Add", Some(ty)) => self.offset_pointer(BinaryOp::Add, ty.size(), signature.returns)?,
            ("Subtract", Some(ty)) => self.offset_pointer(BinaryOp::Sub, ty.size(), signature.returns)?,
            ("AddByteOffset", _) => self.offset_pointer(BinaryOp::Add, 1, signature.returns)?,
            ("SubtractByteOffset", _) => self.offset_pointer(BinaryOp::Sub, 1, signature.returns)?,
            ("ByteOffset", _) => {
                let (target, origin) = (self.pop_as(POINTER)?, self.pop_as(POINTER)?);
                let distance = self.binary(BinaryOp::Sub, Num::I64, target, origin);
                self.push(Repr::Scalar(Scalar::I64), distance);
            }
            ("AreSame", _) => self.compare(Cond::Eq)?,
            ("IsAddressLessThan", _) => self.compare(Cond::LtU)?,
            ("IsAddressGreaterThan", _) => self.compare(Cond::GtU)?,
            ("Read" | "ReadUnaligned", Some(ty)) => self.load_indirect(ty.repr())?,
            ("Write" | "WriteUnaligned", Some(ty)) => self.store_indirect(ty.repr())?,
            ("Copy", Some(ty)) => {
                self.load_indirect(ty.repr())?;
                self.store_indirect(ty.repr())?;
            }
            ("CopyBlock" | "CopyBlockUnaligned", _) => self.block_operation(Helper::CopyBytes)?,
            ("InitBlock" | "InitBlockUnaligned", _) => self.block_operation(Helper::FillBytes)?,
            ("Unbox", Some(ty)) => self.unbox(ty)?,
            ("BitCast", Some(from)) => return self.bit_cast(from, signature.returns),
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn offset_pointer(&mut self, op: BinaryOp, size: u32, result: Ty) -> Result<()> {
        let count = self.pop_scalar(Scalar::I64)?;
        let distance = self.binary(BinaryOp::Mul, Num::I64, count, Operand::Const(size.into()));
        let pointer = self.pop_as(POINTER)?;
        let moved = self.binary(op, Num::I64, pointer, distance);
        self.push(result.repr(), moved);
        Ok(())
    }

    fn bit_cast(&mut self, from: Ty, to: Ty) -> Result<bool> {
        if from.size() != to.size() || !from.is_value_type() || !to.is_value_type() {
            return Ok(false);
        }
        let value = self.pop_as(from.repr())?;
        let result = match (from.repr(), to.repr()) {
            (a, b) if a == b => value,
            (Repr::Scalar(a), Repr::Scalar(b)) if a.is_float() != b.is_float() => {
                self.unary(UnaryOp::Reinterpret, Num::of(a), value)
            }
            (a @ Repr::Scalar(_), b @ Repr::Scalar(_)) => self.coerce(Value::of(a, value), b)?,
            (a, b) => {
                let reg = self.new_reg(if matches!(a, Repr::Struct(_)) { a } else { b });
                let place = self.local_place(reg, 0);
                self.emit(Inst::Store { place, repr: a, src: value, volatile: false });
                self.load(place, b);
                return Ok(true);
            }
        };
        self.push(to.repr(), result);
        Ok(true)
    }

    fn interlocked(&mut self, method: Method) -> Result<bool> {
        let op = match method.name() {
            "MemoryBarrier" => {
                self.fence(true);
                return Ok(true);
            }
            "Exchange" => AtomicOp::Exchange,
            "CompareExchange" => AtomicOp::CompareExchange,
            "ExchangeAdd" => AtomicOp::Add,
            _ => return Ok(false),
        };
        let returns = method.signature()?.returns;
        let Repr::Scalar(scalar) = returns.repr() else { return Ok(false) };
        if scalar.is_float() || (returns.element.is_none() && !returns.is_reference() && !returns.is_enum()) {
            return Ok(false);
        }
        let expected = if op == AtomicOp::CompareExchange { self.pop_scalar(scalar)? } else { Operand::ZERO };
        let (value, address) = (self.pop_scalar(scalar)?, self.pop_as(POINTER)?);
        self.spill_aliased();
        let dst = self.push_result(returns.repr());
        self.emit(Inst::Atomic { op, scalar, dst, address, value, expected });
        Ok(true)
    }
}
