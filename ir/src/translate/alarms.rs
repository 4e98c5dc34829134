//! Makes a script's code test the alarm by which a call's budget ends it.
//!
//! A poll would not do. Nothing may be thrown at one, so compiled code has no way from there into a `finally`.

use super::Translator;
use crate::{Cond, Inst, Num, Operand, Place, Terminator};
use ilrun_metadata::{Opcode, decode};
use ilrun_vm::{Helper, Repr, Result, Scalar, TypeData};

impl Translator<'_> {
    /// Comes before each instruction. Whatever runs for long passes the head of a loop, or enters a method that calls
    /// another, or is a lambda that the class library keeps calling.
    #[cold]
    pub(super) fn test_alarm_if_due(&mut self) -> Result<()> {
        let code = &self.il.code;
        let mut instructions = std::iter::successors(decode(code, 0).ok(), |last| decode(code, last.next).ok());
        let is_entry = self.offset == 0
            && !self.method.is_state_machine()
            && (self.method.name().starts_with('<')
                || instructions
                    .any(|it| matches!(it.opcode, Opcode::Call | Opcode::Callvirt | Opcode::Calli | Opcode::Newobj)));
        if !(is_entry || self.flow.starts_loop(self.offset)) || !self.stack.is_empty() {
            return Ok(());
        }
        let address = Operand::Type(self.method.runtime().core().object);
        let (place, repr) = (Place::Pointer { address, offset: TypeData::ALARM_OFFSET }, Repr::Scalar(Scalar::U8));
        let dst = self.scratch(Repr::Scalar(Scalar::I32));
        self.emit(Inst::Load { dst, place, repr, volatile: true });
        let (then, otherwise) = (self.new_protected_block(self.offset)?, self.new_protected_block(self.offset)?);
        self.terminate(Terminator::Branch {
            cond: Cond::Ne,
            num: Num::I32,
            a: dst.into(),
            b: Operand::ZERO,
            then,
            otherwise,
        });
        self.current = Some(then);
        self.helper_into(None, Helper::HearAlarm, &[]);
        self.terminate(Terminator::Jump(otherwise));
        self.current = Some(otherwise);
        Ok(())
    }
}
