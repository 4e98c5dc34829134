//! What each instruction does to the depth of the evaluation stack, and whether control goes on after it.

use crate::error::bad;
use crate::{Blob, Element, Image, Opcode, Result, Table, Token};

/// How many values an instruction takes from the stack, and how many it then leaves there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StackEffect {
    pub pops: u32,
    pub pushes: u32,
}

impl Opcode {
    /// Whether the next instruction can run after this one.
    pub const fn falls_through(self) -> bool {
        use Opcode::*;
        !matches!(self, Br | Leave | Ret | Throw | Rethrow | Endfinally | Endfilter | Jmp)
    }

    /// `signature` gives that of the instruction's token, and is asked only about calls.
    ///
    /// `ret` and `leave` take whatever is there, which is not counted.
    pub fn stack_effect<'a>(self, signature: impl FnOnce() -> Result<&'a [u8]>) -> Result<StackEffect> {
        use Opcode::*;
        let (pops, pushes) = match self {
            Call | Callvirt | Calli | Newobj => {
                let mut blob = Blob::new(signature()?);
                let header = blob.method_header()?;
                let takes_this = header.has_this && !header.explicit_this && self != Newobj;
                let gives = self == Newobj || blob.element()? != Element::Void;
                (header.param_count + u32::from(takes_this) + u32::from(self == Calli), u32::from(gives))
            }
            Nop | Break | Jmp | Ret | Br | Leave | Endfinally | Rethrow => (0, 0),
            Unaligned | Volatile | Tail | Constrained | No | Readonly => (0, 0),
            Ldnull | LdcI4 | LdcI8 | LdcR4 | LdcR8 | Ldstr | Ldsfld | Ldsflda | Ldtoken | Arglist | Ldftn => (0, 1),
            Ldarg | Ldarga | Ldloc | Ldloca | Sizeof => (0, 1),
            Dup => (1, 2),
            Pop | Brfalse | Brtrue | Switch | Throw | Stsfld | Starg | Stloc | Endfilter | Initobj => (1, 0),
            Beq | Bge | Bgt | Ble | Blt | BneUn | BgeUn | BgtUn | BleUn | BltUn | Cpobj | Stfld | Stobj => (2, 0),
            StindRef | StindI1 | StindI2 | StindI4 | StindI8 | StindR4 | StindR8 | StindI => (2, 0),
            Add | Sub | Mul | Div | DivUn | Rem | RemUn | And | Or | Xor | Shl | Shr | ShrUn => (2, 1),
            AddOvf | AddOvfUn | MulOvf | MulOvfUn | SubOvf | SubOvfUn | Ceq | Cgt | CgtUn | Clt | CltUn => (2, 1),
            Ldelema | Ldelem | LdelemI1 | LdelemU1 | LdelemI2 | LdelemU2 | LdelemI4 | LdelemU4 | LdelemI8 => (2, 1),
            LdelemI | LdelemR4 | LdelemR8 | LdelemRef => (2, 1),
            Stelem | StelemI | StelemI1 | StelemI2 | StelemI4 | StelemI8 | StelemR4 | StelemR8 | StelemRef => (3, 0),
            Cpblk | Initblk => (3, 0),
            // Conversions, casts, and loads through a reference.
            _ => (1, 1),
        };
        Ok(StackEffect { pops, pushes })
    }
}

impl<'a> Image<'a> {
    /// The signature of what a call's token names.
    pub fn call_signature(&self, token: Token) -> Result<&'a [u8]> {
        let row = token.row();
        match token.table() {
            Some(Table::MethodDef) => Ok(self.method_def(row)?.signature),
            Some(Table::MemberRef) => Ok(self.member_ref(row)?.signature),
            Some(Table::StandAloneSig) => Ok(self.stand_alone_sig(row)?.signature),
            Some(Table::MethodSpec) => self.call_signature(self.method_spec(row)?.method),
            _ => Err(bad!("{token:?} cannot be called")),
        }
    }
}
