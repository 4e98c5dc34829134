//! Module initialisers (ECMA-335 II.10.5.3.1). As on dotnet, a method begins with those of all the modules whose
//! methods, fields or tokens it names, whether or not it gets that far.

use super::Translator;
use crate::{BlockId, Inst, Located};
use ilrun_metadata::{Instruction, Opcode};
use ilrun_vm::{Member, Result, Ty};

impl Translator<'_> {
    /// Notes the modules of what an instruction has just resolved.
    pub(super) fn note_modules_of(&mut self, instruction: Instruction, member: Member) {
        match member {
            Member::Method(method) => {
                method.arguments().iter().chain([&method.owner]).for_each(|&ty| self.note_modules(ty))
            }
            Member::Field(field) => self.note_modules(field.owner),
            Member::Type(ty) if instruction.opcode == Opcode::Ldtoken => self.note_modules(ty),
            _ => {}
        }
    }

    pub(super) fn note_modules(&mut self, ty: Ty) {
        for assembly in ty.initializing_assemblies() {
            self.modules.extend((!self.modules.contains(assembly)).then_some(assembly));
        }
    }

    /// Puts the initialisers before all else in the method.
    pub(super) fn initialize_modules(&mut self) -> Result<()> {
        for assembly in std::mem::take(&mut self.modules).into_iter().rev() {
            let ty = assembly.module_type()?;
            if ty.has_static_constructor() && !self.is_static_constructor_of(ty) {
                self.blocks[BlockId(0)].insts.insert(0, Located { il_offset: 0, item: Inst::Initialize { ty } });
            }
        }
        Ok(())
    }
}
