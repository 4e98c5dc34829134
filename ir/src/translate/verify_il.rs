//! The simulation as `ilrun verify` runs it: on a method's own IL, with its generic parameters left open.
//!
//! No value is ever known and no call is expanded, so nothing is pruned. It is stricter than execution, which like
//! dotnet lets an object and an address stand for each other. A generic parameter counts as an object, and `int64` as a
//! native integer. Which class an object has is not followed.

use super::Translator;
use crate::Num;
use ilrun_metadata::{Instruction, Opcode};
use ilrun_vm::{Error, IlBody, Member, Method, Repr, Result, Scalar, Signature};

const OBJECT: Repr = Repr::Scalar(Scalar::Ref);
const POINTER: Repr = Repr::Scalar(Scalar::ByRef);
const NATIVE: Repr = Repr::Scalar(Scalar::I64);

/// Checks IL without running it, and gives the first fault with its offset.
pub fn verify_il(method: Method, il: &IlBody) -> Result<(), (u32, Error)> {
    let mut widened = Vec::new();
    loop {
        let mut translator = Translator::new(&method, il, widened).map_err(|cause| (0, cause))?;
        (translator.is_verifying, translator.checks_borders, translator.allowed_depth) = (true, true, 0);
        translator.run().map_err(|cause| (translator.offset, cause))?;
        if !translator.flow.must_restart {
            return translator.finish().map(drop).map_err(|cause| (0, cause));
        }
        widened = translator.flow.widened;
    }
}

/// In the words of ECMA-335 III.1.1. A native integer is simulated as the 64 bits that it is.
pub fn stack_type(repr: Repr) -> String {
    match repr {
        Repr::Struct(ty) => return ty.to_string(),
        Repr::Scalar(Scalar::I8 | Scalar::U8 | Scalar::I16 | Scalar::U16 | Scalar::I32) => "int32",
        Repr::Scalar(Scalar::I64) => "int64",
        Repr::Scalar(Scalar::F32) => "float32",
        Repr::Scalar(Scalar::F64) => "float64",
        Repr::Scalar(Scalar::Ref) => "object",
        Repr::Scalar(Scalar::ByRef) => "&",
        Repr::Scalar(Scalar::V128) => "vector128",
    }
    .to_owned()
}

/// Whether one type may stand for another (III.1.6).
pub(super) fn is_compatible(found: Repr, needed: Repr) -> bool {
    match (found, needed) {
        (OBJECT | Repr::Struct(_), _) | (_, OBJECT | Repr::Struct(_)) => found == needed,
        (POINTER, other) | (other, POINTER) => matches!(other, POINTER | NATIVE),
        (Repr::Scalar(found), Repr::Scalar(needed)) => Num::of(found).is_float() == Num::of(needed).is_float(),
    }
}

/// Whether a prefix may come before an instruction (III.2).
fn may_precede(prefix: Opcode, next: Opcode) -> bool {
    use Opcode::*;
    let is_access = matches!(next, Ldfld | Stfld | Ldobj | Stobj | Initblk | Cpblk | Initobj)
        || matches!(next.name().split_once('.'), Some(("ldind" | "stind", _)));
    match prefix {
        _ if next.is_prefix() => true,
        Tail => matches!(next, Call | Callvirt | Calli),
        Constrained => matches!(next, Call | Callvirt | Ldftn),
        Readonly => matches!(next, Ldelema | Call),
        Volatile => is_access || matches!(next, Ldsfld | Stsfld),
        Unaligned => is_access,
        _ => true,
    }
}

impl Translator<'_> {
    pub(super) fn verify(&mut self, instruction: Instruction) -> Result<()> {
        use Opcode::*;
        let (opcode, token) = (instruction.opcode, instruction.token());
        match opcode {
            Call | Callvirt | Newobj => self.verify_call(opcode, self.resolve_method(token)?)?,
            Calli => {
                let Member::Signature(signature) = self.resolve(token)? else {
                    return Err(self.invalid("the token is not a signature"));
                };
                self.pop_as(NATIVE)?;
                self.verify_arguments(&signature, &[OBJECT, POINTER], signature.result)?;
            }
            Ldftn => self.resolve_method(token).map(|_| _ = self.push_result(NATIVE))?,
            _ => {
                self.check_operands(opcode)?;
                self.translate(instruction)?;
            }
        }
        match self.stack.len().checked_sub(1) {
            Some(top) if self.current.is_some() => self.settle(top),
            _ => Ok(()),
        }
    }

    /// What the translation of an instruction would let pass.
    fn check_operands(&mut self, opcode: Opcode) -> Result<()> {
        use Opcode::*;
        let reprs = [0, 1].map(|above| self.stack.iter().rev().nth(above).map(|value| value.repr));
        let [top, second] = reprs.map(|repr| repr == Some(OBJECT));
        let misuses_object = match opcode {
            Add | Sub | Mul | Div | DivUn | Rem | RemUn | And | Or | Xor | Shl | Shr | ShrUn => top || second,
            AddOvf | AddOvfUn | SubOvf | SubOvfUn | MulOvf | MulOvfUn => top || second,
            Bge | Bgt | Ble | Blt | BgeUn | BgtUn | BleUn | BltUn | Cgt | Clt | CltUn => top || second,
            Beq | BneUn | Ceq | CgtUn => top != second,
            Neg | Not | Switch | Localloc | Ldobj | Initobj | Ldelema => top,
            Stobj => second,
            // Old compilers take the address of a pinned string so.
            ConvI | ConvU | ConvI8 | ConvU8 => false,
            _ => match opcode.name().split('.').next() {
                Some("conv" | "ldind" | "ldelem") => top,
                Some("stind" | "stelem") => second,
                _ => false,
            },
        };
        if misuses_object && reprs[0].is_some() {
            return Err(self.invalid(format!("{} takes an object as a number or an address", opcode.name())));
        }
        if opcode.name().starts_with("conv")
            && let Some(value) = self.stack.last_mut().filter(|value| matches!(value.repr, OBJECT | POINTER))
        {
            value.repr = NATIVE;
        }
        if opcode.is_prefix() && !may_precede(opcode, self.decode(self.next)?.opcode) {
            return Err(self.invalid(format!("{} does not apply to the instruction after it", opcode.name())));
        }
        Ok(())
    }

    fn verify_call(&mut self, opcode: Opcode, method: Method) -> Result<()> {
        let (owner, signature) = (method.owner, method.signature()?);
        let is_constrained = self.prefixes.constrained.is_some();
        match opcode {
            Opcode::Newobj if owner.is_array() => self.verify_arguments(signature, &[], Some(OBJECT)),
            Opcode::Newobj if !method.is_constructor() || owner.is_abstract() => {
                Err(self.invalid("newobj needs the constructor of a class that is not abstract"))
            }
            Opcode::Newobj => self.verify_arguments(signature, &[], Some(owner.repr())),
            Opcode::Call if method.is_abstract() && !is_constrained => {
                Err(self.invalid(format!("the abstract method '{method}' is called directly")))
            }
            Opcode::Callvirt if method.is_static() => Err(self.invalid("callvirt names a static method")),
            _ => {
                let this = if is_constrained || owner.is_value_type() { POINTER } else { OBJECT };
                self.verify_arguments(signature, &[this], signature.result)
            }
        }
    }

    /// Pops a call's arguments and then its `this`, if that may be any of `receivers`, and pushes its result.
    fn verify_arguments(&mut self, signature: &Signature, receivers: &[Repr], result: Option<Repr>) -> Result<()> {
        for parameter in signature.parameters.iter().rev() {
            self.pop_as(parameter.repr())?;
        }
        if let Some(&usual) = receivers.first().filter(|_| signature.has_this) {
            let found = self.peek(0)?.repr;
            self.pop_as(receivers.iter().copied().find(|&this| is_compatible(found, this)).unwrap_or(usual))?;
        }
        result.inspect(|&repr| _ = self.push_result(repr));
        Ok(())
    }
}
