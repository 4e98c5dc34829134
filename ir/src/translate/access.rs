//! Checks what a program's own IL names. The class library and generated code are trusted, and so, as on dotnet,
//! is a `DynamicMethod`.

use super::Translator;
use super::stack::Value;
use crate::Operand;
use ilrun_metadata::{Instruction, Opcode};
use ilrun_vm::{Result, Scalar};

impl Translator<'_> {
    /// Refuses a generic argument that breaks a constraint, and turns a use that is not allowed into a throw.
    /// Tells whether the instruction may stand.
    pub(super) fn admit(&mut self, instruction: Instruction) -> Result<bool> {
        use Opcode::*;
        let is_checked = matches!(
            instruction.opcode,
            Call | Callvirt
                | Newobj
                | Ldftn
                | Ldvirtftn
                | Jmp
                | Ldfld
                | Ldflda
                | Stfld
                | Ldsfld
                | Ldsflda
                | Stsfld
                | Castclass
                | Isinst
                | Box
                | Unbox
                | UnboxAny
                | Newarr
        );
        if !is_checked {
            return Ok(true);
        }
        let member = self.resolve(instruction.token())?;
        self.last_resolved = Some((instruction.token(), member));
        member.check_constraints()?;
        let Some((class, message)) = self.method.denial_of(member)? else { return Ok(true) };

        let runtime = self.method.runtime();
        let message = runtime.intern(&message.encode_utf16().collect::<Vec<_>>())?;
        self.prefixes = Default::default();
        self.stack.clear();
        self.stack.push(Value::new(Scalar::Ref, Operand::Object(message)));
        self.new_object(runtime.corelib_type("System", class)?.find_overload(".ctor", &[runtime.core().string])?)?;
        self.throw().map(|()| false)
    }
}
