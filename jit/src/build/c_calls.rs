//! Calls into C by the [short way](ilrun_vm::CCall): converts the arguments to the words that C wants, and the result back.
//!
//! The stub is called as a method would be whose parameters are those words. Both conventions fill the integer and the float
//! registers apart and in order, so each word arrives where C looks for it.

use super::memory::Address;
use super::{Builder, Continuation, Join};
use crate::graph::{BlockRef, Edge, Exit, Op, Terminator, Value, Values};
use ilrun_ir::{BinaryOp, Cond, Num, Operand, UnaryOp};
use ilrun_vm::{CCall, CValue, Conversion, Method, MethodData, Ptr, Repr, Runtime, Scalar, Signature, Thread, Ty};

/// As many as a struct in registers can have.
const MAX_SCALARS: usize = 32;

/// The scalars that make up a struct, if none of them lies across two words.
fn scalars_of(ty: Ty) -> Option<Vec<(u32, Scalar)>> {
    ty.scalars(MAX_SCALARS).filter(|all| all.iter().all(|(offset, scalar)| offset % 8 + scalar.size() <= 8))
}

/// That of the stub for one function.
fn signature_of_words(runtime: &Runtime, call: &CCall, signature: &Signature) -> Option<Ptr<Signature>> {
    let core = runtime.core();
    let words = |value: &CValue, ty: Ty| -> Option<Vec<Ty>> {
        Some(match (value.conversion, ty.repr()) {
            (Conversion::None, Repr::Struct(_)) if !ty.is_void() => {
                scalars_of(ty)?;
                value.words.iter().map(|&is_float| if is_float { core.f64 } else { core.i64 }).collect()
            }
            (Conversion::None, _) => vec![ty],
            (Conversion::Bool(_), _) => vec![core.i32],
            (Conversion::Contents(_), _) => vec![core.i64],
        })
    };
    let parameters = call.parameters.iter().zip(&signature.parameters).map(|(value, &ty)| words(value, ty));
    let parameters = parameters.collect::<Option<Vec<_>>>()?.concat();
    let returns = match words(&call.result, signature.returns)?[..] {
        [only] => only,
        ref both => {
            runtime.corelib_type("System.Collections.Generic", "KeyValuePair`2").ok()?.instantiate(both).ok()?
        }
    };
    Some(runtime.share(Signature::new(None, parameters.into(), returns)))
}

impl Builder<'_> {
    /// Takes the short way wherever the function has been found, and leaves open the block for when it has not.
    pub(super) fn call_c(
        &mut self,
        method: Method,
        call: &CCall,
        signature: &Signature,
        args: &[Value],
        after: &mut Continuation,
    ) {
        let Some(stub_signature) = signature_of_words(method.runtime(), call, signature) else { return };
        // A call through a pointer has that as one more argument.
        let function = args.get(call.parameters.len()).copied().unwrap_or_else(|| {
            let method = self.graph.constant(Num::I64, Operand::Method(method));
            self.load(Address::of(method).plus(MethodData::C_FUNCTION_OFFSET), Scalar::I64)
        });
        let (missing, found) = self.branch_on_zero(function, 0.0);
        self.current = Some(found);

        let mut words = Values::new();
        for ((value, slot), &arg) in call.parameters.iter().zip(&signature.slots).zip(args) {
            words.extend(self.convert_for_c(value, slot.repr, arg));
        }
        self.store_thread(Thread::C_FUNCTION_OFFSET, function);
        if call.sets_last_error {
            let zero = self.graph.int(Num::I32, 0);
            self.store_thread(Thread::ERRNO_OFFSET, zero);
        }
        let stub = self.load_thread(Thread::C_STUB_OFFSET, Scalar::I64);
        let returned = self.emit_call(stub, stub_signature, &words);
        if call.sets_last_error {
            let errno = self.load_thread(Thread::ERRNO_OFFSET, Scalar::I32);
            self.store_thread(Thread::LAST_ERROR_OFFSET, errno);
        }
        // The collector does not look at what C has been given.
        for (slot, &arg) in signature.slots.iter().zip(args) {
            if matches!(slot.repr, Repr::Scalar(Scalar::Ref | Scalar::ByRef)) {
                self.effect(Op::KeepAlive, &[arg]);
            }
        }
        let result = returned.zip(signature.result);
        let result = result.map(|(returned, repr)| (self.convert_from_c(&call.result, repr, returned), repr));
        self.continue_with(after, result);
        self.current = Some(missing);
    }

    /// Ends the current block, and gives those for a word that is zero and for one that is not.
    fn branch_on_zero(&mut self, word: Value, share: f32) -> (BlockRef, BlockRef) {
        let (weight, zero) = (self.weight(), self.graph.int(Num::I64, 0));
        let (then, otherwise) = (self.graph.add_block(weight * share), self.graph.add_block(weight * (1.0 - share)));
        self.end(Terminator::new(Exit::Branch(Cond::Eq, Num::I64), &[word, zero], [then, otherwise].map(Edge::to)));
        (then, otherwise)
    }

    fn convert_for_c(&mut self, value: &CValue, repr: Repr, arg: Value) -> Values {
        let word = match (value.conversion, repr) {
            (Conversion::None, Repr::Struct(ty)) => {
                return (0..)
                    .zip(&value.words)
                    .map(|(index, &is_float)| self.gather(ty, arg, index, is_float))
                    .collect();
            }
            (Conversion::None, Repr::Scalar(_)) => arg,
            (Conversion::Bool(_), _) => self.is_true(arg, Scalar::U8),
            (Conversion::Contents(offset), _) => self.contents_of(arg, offset),
        };
        [word][..].into()
    }

    fn convert_from_c(&mut self, value: &CValue, repr: Repr, returned: Value) -> Value {
        match (value.conversion, repr) {
            (Conversion::Bool(scalar), _) => self.is_true(returned, scalar),
            (_, Repr::Scalar(scalar)) => self.narrowed(returned, scalar),
            (_, Repr::Struct(ty)) => self.scatter(ty, returned, &value.words),
        }
    }

    fn unary(&mut self, op: UnaryOp, operand: Value, result: Num) -> Value {
        self.node(Op::Unary(op, self.graph[operand].num), result, &[operand])
    }

    fn shifted(&mut self, op: BinaryOp, word: Value, bytes: u32) -> Value {
        let count = self.graph.int(Num::I32, (8 * bytes).into());
        self.node(Op::Binary(op, Num::I64), Num::I64, &[word, count])
    }

    /// C leaves the upper bits of a small integer undefined.
    fn narrowed(&mut self, number: Value, scalar: Scalar) -> Value {
        let op = match scalar {
            Scalar::I8 => UnaryOp::ToI8,
            Scalar::U8 => UnaryOp::ToU8,
            Scalar::I16 => UnaryOp::ToI16,
            Scalar::U16 => UnaryOp::ToU16,
            _ => return number,
        };
        self.unary(op, number, Num::I32)
    }

    fn is_true(&mut self, number: Value, scalar: Scalar) -> Value {
        let (number, zero) = (self.narrowed(number, scalar), self.graph.int(Num::I32, 0));
        self.node(Op::Compare(Cond::Ne, Num::I32), Num::I32, &[number, zero])
    }

    fn contents_of(&mut self, object: Value, offset: u32) -> Value {
        let weight = self.weight();
        let mut join = Join::new(&mut self.graph, weight);
        let (null, present) = self.branch_on_zero(object, 0.01);
        for block in [null, present] {
            self.current = Some(block);
            let address = if block == null { object } else { self.pointer(Address::of(object).plus(offset)) };
            let edge = join.edge(block, [address][..].into());
            self.end(Terminator::jump(edge));
        }
        self.current = Some(join.block);
        join.enter(&mut self.graph, std::iter::repeat(false))[0]
    }

    /// One word of a struct. It is put together from the fields, so that those can stay in registers.
    fn gather(&mut self, ty: Ty, address: Value, index: u32, is_float: bool) -> Value {
        let mut word = self.graph.int(Num::I64, 0);
        for (offset, scalar) in scalars_of(ty).into_iter().flatten().filter(|(offset, _)| offset / 8 == index) {
            let field = self.load(Address::of(address).plus(offset), scalar);
            let bits = match scalar {
                Scalar::F64 => self.unary(UnaryOp::Reinterpret, field, Num::I64),
                Scalar::F32 => self.unary(UnaryOp::Reinterpret, field, Num::I32),
                Scalar::I8 => self.narrowed(field, Scalar::U8),
                Scalar::I16 => self.narrowed(field, Scalar::U16),
                _ => field,
            };
            let bits = if scalar.size() < 8 { self.unary(UnaryOp::ToU64, bits, Num::I64) } else { bits };
            let bits = self.shifted(BinaryOp::Shl, bits, offset % 8);
            word = self.node(Op::Binary(BinaryOp::Or, Num::I64), Num::I64, &[word, bits]);
        }
        if is_float { self.unary(UnaryOp::Reinterpret, word, Num::F64) } else { word }
    }

    /// The address of the struct that is in one word, or in the two at an address.
    fn scatter(&mut self, ty: Ty, returned: Value, are_floats: &[bool]) -> Value {
        let slot = self.graph.add_slot(ty.repr().frame_size(), false);
        for (offset, scalar) in scalars_of(ty).into_iter().flatten() {
            let is_float = are_floats[offset as usize / 8];
            let held_as = if is_float { Scalar::F64 } else { Scalar::I64 };
            let word = if are_floats.len() == 1 {
                returned
            } else {
                self.load(Address::of(returned).plus(offset & !7), held_as)
            };
            let word = if is_float { self.unary(UnaryOp::Reinterpret, word, Num::I64) } else { word };
            let bits = self.shifted(BinaryOp::ShrU, word, offset % 8);
            let bits = if scalar.size() < 8 { self.unary(UnaryOp::ToI32, bits, Num::I32) } else { bits };
            let field = match scalar.is_float() {
                true => self.unary(UnaryOp::Reinterpret, bits, Num::of(scalar)),
                false => self.narrowed(bits, scalar),
            };
            self.store(Address::of(slot).plus(offset), scalar, field);
        }
        slot
    }
}
