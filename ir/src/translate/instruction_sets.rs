//! The classes that stand for instruction sets. To programs, none is supported.
//!
//! CoreLib has no portable vector code for `SearchValues`, Base64 and hexadecimal, but needs only a few operations of
//! SSE2 and SSSE3 for them. Those classes alone are told that both are there, on any processor.

use super::Translator;
use super::stack::Value;
use super::vectors::Vectors;
use crate::VectorOp::*;
use crate::{Lane, Operand};
use ilrun_vm::{Fault, Helper, Method, Result, Ty};

/// Whether a class stands for an instruction set, or is nested in one that does.
pub(super) fn is_instruction_set(mut class: Ty) -> Result<bool> {
    while class.namespace().is_empty() && matches!(class.name(), "X64" | "Arm64" | "VL" | "V256" | "V512") {
        let Some(outer) = class.enclosing()? else { break };
        class = outer;
    }
    Ok(class.namespace().starts_with("System.Runtime.Intrinsics.") && !class.is_value_type())
}

fn may_use_sse(class: Ty) -> Result<bool> {
    Ok(match (class.namespace(), class.name()) {
        _ if !class.assembly.is_corelib() => false,
        ("System.Buffers" | "System.Buffers.Text", _)
        | ("System", "HexConverter" | "Guid")
        | ("", "WideningLoader") => true,
        _ => class.enclosing()?.map_or(Ok(false), may_use_sse)?,
    })
}

impl Translator<'_> {
    pub(super) fn machine_instruction(&mut self, method: Method) -> Result<()> {
        let is_lent = matches!(method.owner.name(), "Sse2" | "Ssse3") && may_use_sse(self.method.owner)?;
        if method.name() == "get_IsSupported" {
            self.push_bool(is_lent);
        } else if !(is_lent && self.expand_on_vectors(method, sse)?) {
            self.throw_with(Helper::Raise, &[Operand::Const(Fault::PlatformNotSupported as i64)]);
        }
        Ok(())
    }
}

fn sse(vectors: &mut Vectors, name: &str, shape: &[u8], arguments: &[Value]) -> Result<Option<Operand>> {
    if !shape.starts_with(b"vv") {
        return Ok(None);
    }
    let [a, b] = vectors.vectors(arguments)?;
    Ok(Some(match (name, vectors.lane) {
        ("PackUnsignedSaturate", _) => vectors.op(NarrowSaturatingToUnsigned, &[a, b]),
        ("SubtractSaturate", _) => vectors.op(SubSaturating, &[a, b]),
        ("UnpackLow" | "UnpackHigh", _) => vectors.interleave([a, b], name == "UnpackHigh"),
        ("AlignRight", Lane::U8) if let Some(count @ 0..=16) = arguments[2].constant() => {
            vectors.permute(b, a, |byte| byte + count as u32)
        }
        ("Shuffle", Lane::U8) => vectors.look_up([a, b]),
        ("MultiplyAddAdjacent", Lane::U8) => {
            let products = products(vectors, [(a, Lane::U16), (b, Lane::I16)]);
            vectors.op_on(Lane::I16, AddSaturating, &products)
        }
        ("MultiplyAddAdjacent", Lane::I16) => {
            let products = products(vectors, [(a, Lane::I32), (b, Lane::I32)]);
            vectors.op_on(Lane::I32, Add, &products)
        }
        ("MultiplyHigh", Lane::U16) => {
            let [even, odd] = products(vectors, [(a, Lane::U32), (b, Lane::U32)]);
            vectors.permute(even, odd, |byte| if byte % 4 < 2 { byte + 2 } else { byte + 16 })
        }
        _ => return Ok(None),
    }))
}

/// The products of the even lanes, and of the odd. Each factor comes with the lane that is twice its own.
fn products(vectors: &mut Vectors, factors: [(Operand, Lane); 2]) -> [Operand; 2] {
    let (wide, half) = (factors[0].1, Operand::Const((4 * factors[0].1.size()).into()));
    [true, false].map(|is_even| {
        let widened = factors.map(|(vector, lane)| {
            let on_top = if is_even { vectors.op_on(lane, Shl, &[vector, half]) } else { vector };
            vectors.op_on(lane, Shr, &[on_top, half])
        });
        vectors.op_on(wide, Mul, &widened)
    })
}
