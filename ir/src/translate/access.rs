//! Checks what a program's own IL names. The class library and generated code are trusted, and so, as on dotnet,
//! is a `DynamicMethod`.

use super::Translator;
use super::blanks::refuse_if;
use super::stack::Value;
use crate::Operand;
use ilrun_metadata::{Instruction, Opcode, Operand as Form};
use ilrun_vm::{Error, Member, Origin, Result, Scalar};

impl Translator<'_> {
    /// Refuses a parameter or a local whose type breaks a constraint.
    pub(super) fn check_variables(&self) -> Result<()> {
        if self.method.has_blanks() {
            return self.check_variables_of_template();
        }
        let locals = self.il.locals.iter().map(|local| &local.ty);
        locals.chain(&self.signature.parameters).try_for_each(|ty| ty.check_constraints())
    }

    /// Looks at what an instruction names. It refuses a generic argument that breaks a constraint, and turns a use that
    /// is not allowed into a throw. Tells whether the instruction may stand.
    #[inline]
    pub(super) fn admit(&mut self, instruction: Instruction) -> Result<bool> {
        let names_member = || {
            instruction.opcode.operand() == Form::Token && !matches!(instruction.opcode, Opcode::Ldstr | Opcode::Calli)
        };
        let is_programs = self.is_checked || matches!(self.method.origin, Origin::Dynamic(_));
        if is_programs && names_member() { self.admit_member(instruction) } else { Ok(true) }
    }

    fn admit_member(&mut self, instruction: Instruction) -> Result<bool> {
        use Opcode::*;
        let member = self.resolve(instruction.token())?;
        self.last_resolved = Some((instruction.token(), member));
        self.note_modules_of(instruction, member);
        if !self.is_checked {
            return Ok(true);
        }
        self.check_constraints_of(instruction.token(), member)?;
        let is_guarded = match (instruction.opcode, member) {
            (Ldtoken, _) => false,
            (_, Member::Type(ty)) if ty.is_open() => return Err(Error::wrong_argument_count(ty)),
            (Newobj, Member::Method(constructor)) => !constructor.owner.is_abstract(),
            (opcode, Member::Type(_)) => matches!(opcode, Castclass | Isinst | Box | Unbox | UnboxAny | Newarr),
            _ => true,
        };
        let denial = match member {
            Member::Type(ty) if instruction.opcode == Box && ty.is_byref_like() && !self.only_tests_box() => {
                Some(("InvalidProgramException", format!("The ByRef-like type '{ty}' cannot be boxed.")))
            }
            _ if is_guarded => self.method.denial_of(member)?,
            _ => None,
        };
        let Some((class, message)) = denial else { return Ok(true) };
        // The message names the instantiation.
        refuse_if(self.method.has_blanks())?;

        let runtime = self.method.runtime();
        let message = runtime.intern(&message.encode_utf16().collect::<Vec<_>>())?;
        self.prefixes = Default::default();
        self.stack.clear();
        self.stack.push(Value::new(Scalar::Ref, Operand::Object(message)));
        self.new_object(runtime.corelib_type("System", class)?.find_overload(".ctor", &[runtime.core().string])?)?;
        self.throw().map(|()| false)
    }

    /// Whether the next instruction needs no box to be made, as is so where generic code allows a ref struct.
    fn only_tests_box(&self) -> bool {
        use Opcode::*;
        self.following().is_some_and(|next| matches!(next.opcode, Brtrue | Brfalse | Isinst | UnboxAny | Ldnull))
    }
}
