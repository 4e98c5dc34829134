//! What each instruction of ECMA-335 partition III becomes.

use super::Translator;
use super::arithmetic::Integer;
use super::memory::Access;
use super::stack::{Source, Value};
use crate::{BinaryOp as B, Cond, UnaryOp as U};
use ilrun_metadata::{Instruction, Opcode};
use ilrun_vm::{Error, Helper, Repr, Result, Scalar};

impl Translator<'_> {
    pub(super) fn translate(&mut self, instruction: Instruction) -> Result<()> {
        use Opcode::*;
        let (opcode, operand, token) = (instruction.opcode, instruction.operand, instruction.token());
        let target = operand as u32;
        let signed = |bits| Integer { bits, signed: true };
        let unsigned = |bits| Integer { bits, signed: false };
        match opcode {
            // All accesses tolerate any alignment, and skipping a check is only ever allowed, never required.
            Nop | Break | Unaligned | No => {}
            Constrained => self.prefixes.constrained = Some(self.resolve_type(token)?),
            Volatile => self.prefixes.volatile = true,
            Readonly => self.prefixes.readonly = true,
            Tail => self.prefixes.tail = true,

            Ldnull => self.push_constant(Scalar::Ref, 0),
            LdcI4 => self.push_constant(Scalar::I32, operand),
            LdcI8 => self.push_constant(Scalar::I64, operand),
            LdcR4 => self.push_constant(Scalar::F32, operand),
            LdcR8 => self.push_constant(Scalar::F64, operand),
            Ldstr => self.load_string(token)?,
            Ldtoken => self.load_token(token)?,
            Sizeof => self.push_constant(Scalar::I32, self.resolve_type(token)?.size().into()),
            Dup => self.duplicate()?,
            Pop => self.pop().map(drop)?,

            Ldarg | Ldloc => self.load_variable(self.variable(operand, opcode == Ldarg)?),
            Starg | Stloc => self.store_variable(self.variable(operand, opcode == Starg)?)?,
            Ldarga | Ldloca => {
                let source = Source::Address(self.variable(operand, opcode == Ldarga)?, 0);
                self.stack.push(Value { repr: Repr::Scalar(Scalar::ByRef), source });
            }
            Localloc => self.allocate_local()?,
            Arglist => return Err(Error::invalid_program("Vararg calling convention not supported.")),

            Add => self.arithmetic(B::Add)?,
            Sub => self.arithmetic(B::Sub)?,
            Mul => self.arithmetic(B::Mul)?,
            Div => self.arithmetic(B::Div)?,
            Rem => self.arithmetic(B::Rem)?,
            DivUn => self.arithmetic(B::DivU)?,
            RemUn => self.arithmetic(B::RemU)?,
            And => self.arithmetic(B::And)?,
            Or => self.arithmetic(B::Or)?,
            Xor => self.arithmetic(B::Xor)?,
            Shl => self.arithmetic(B::Shl)?,
            Shr => self.arithmetic(B::Shr)?,
            ShrUn => self.arithmetic(B::ShrU)?,
            AddOvf => self.arithmetic(B::AddChecked)?,
            AddOvfUn => self.arithmetic(B::AddCheckedU)?,
            SubOvf => self.arithmetic(B::SubChecked)?,
            SubOvfUn => self.arithmetic(B::SubCheckedU)?,
            MulOvf => self.arithmetic(B::MulChecked)?,
            MulOvfUn => self.arithmetic(B::MulCheckedU)?,
            Neg => self.apply(U::Neg)?,
            Not => self.apply(U::Not)?,
            Ckfinite => self.check_finite()?,
            Ceq => self.compare(Cond::Eq)?,
            Cgt => self.compare(Cond::Gt)?,
            CgtUn => self.compare(Cond::GtU)?,
            Clt => self.compare(Cond::Lt)?,
            CltUn => self.compare(Cond::LtU)?,

            ConvI1 => self.convert(signed(8))?,
            ConvI2 => self.convert(signed(16))?,
            ConvI4 => self.convert(signed(32))?,
            ConvI8 | ConvI => self.convert(signed(64))?,
            ConvU1 => self.convert(unsigned(8))?,
            ConvU2 => self.convert(unsigned(16))?,
            ConvU4 => self.convert(unsigned(32))?,
            ConvU8 | ConvU => self.convert(unsigned(64))?,
            ConvR4 => self.apply(U::ToF32)?,
            ConvR8 => self.apply(U::ToF64)?,
            ConvRUn => self.convert_unsigned_to_float()?,
            ConvOvfI1 | ConvOvfI1Un => self.convert_checked(signed(8), opcode == ConvOvfI1Un)?,
            ConvOvfI2 | ConvOvfI2Un => self.convert_checked(signed(16), opcode == ConvOvfI2Un)?,
            ConvOvfI4 | ConvOvfI4Un => self.convert_checked(signed(32), opcode == ConvOvfI4Un)?,
            ConvOvfI8 | ConvOvfI => self.convert_checked(signed(64), false)?,
            ConvOvfI8Un | ConvOvfIUn => self.convert_checked(signed(64), true)?,
            ConvOvfU1 | ConvOvfU1Un => self.convert_checked(unsigned(8), opcode == ConvOvfU1Un)?,
            ConvOvfU2 | ConvOvfU2Un => self.convert_checked(unsigned(16), opcode == ConvOvfU2Un)?,
            ConvOvfU4 | ConvOvfU4Un => self.convert_checked(unsigned(32), opcode == ConvOvfU4Un)?,
            ConvOvfU8 | ConvOvfU => self.convert_checked(unsigned(64), false)?,
            ConvOvfU8Un | ConvOvfUUn => self.convert_checked(unsigned(64), true)?,

            Br => self.goto(target)?,
            Brfalse => self.branch_on_zero(Cond::Eq, target)?,
            Brtrue => self.branch_on_zero(Cond::Ne, target)?,
            Beq => self.branch(Cond::Eq, target)?,
            BneUn => self.branch(Cond::Ne, target)?,
            Blt => self.branch(Cond::Lt, target)?,
            Ble => self.branch(Cond::Le, target)?,
            Bgt => self.branch(Cond::Gt, target)?,
            Bge => self.branch(Cond::Ge, target)?,
            BltUn => self.branch(Cond::LtU, target)?,
            BleUn => self.branch(Cond::LeU, target)?,
            BgtUn => self.branch(Cond::GtU, target)?,
            BgeUn => self.branch(Cond::GeU, target)?,
            Switch => self.switch(instruction)?,
            Ret => self.r#return()?,
            Leave => self.leave(target)?,
            Endfinally => self.end_finally()?,
            Endfilter => self.end_filter()?,
            Throw => self.throw()?,
            Rethrow => self.rethrow()?,

            Call | Callvirt => self.call(self.resolve_method(token)?, opcode == Callvirt)?,
            Calli => self.call_indirect(token)?,
            Jmp => self.jump_to(self.resolve_method(token)?)?,
            Newobj => self.new_object(self.resolve_method(token)?)?,
            Ldftn => self.load_function(self.resolve_method(token)?)?,
            Ldvirtftn => self.load_virtual_function(self.resolve_method(token)?)?,

            Ldfld | Ldsfld => self.field(Access::Load, self.resolve_field(token)?, opcode == Ldfld)?,
            Stfld | Stsfld => self.field(Access::Store, self.resolve_field(token)?, opcode == Stfld)?,
            Ldflda | Ldsflda => self.field(Access::Address, self.resolve_field(token)?, opcode == Ldflda)?,
            LdindI1 | LdindU1 | LdindI2 | LdindU2 | LdindI4 | LdindU4 | LdindI8 | LdindI | LdindR4 | LdindR8
            | LdindRef | Ldobj => self.load_indirect(self.accessed(instruction)?)?,
            StindI1 | StindI2 | StindI4 | StindI8 | StindI | StindR4 | StindR8 | StindRef | Stobj => {
                self.store_indirect(self.accessed(instruction)?)?;
            }
            Initobj => self.clear_indirect(self.accessed(instruction)?)?,
            Cpobj => {
                let repr = self.accessed(instruction)?;
                self.load_indirect(repr)?;
                self.store_indirect(repr)?;
            }
            Cpblk => self.block_operation(Helper::CopyBytes)?,
            Initblk => self.block_operation(Helper::FillBytes)?,

            Newarr => self.new_vector(self.resolve_type(token)?)?,
            Ldlen => self.array_length()?,
            Ldelema => self.element_address(self.resolve_type(token)?)?,
            LdelemI1 | LdelemU1 | LdelemI2 | LdelemU2 | LdelemI4 | LdelemU4 | LdelemI8 | LdelemI | LdelemR4
            | LdelemR8 | LdelemRef | Ldelem => self.element(Access::Load, self.accessed(instruction)?)?,
            StelemI1 | StelemI2 | StelemI4 | StelemI8 | StelemI | StelemR4 | StelemR8 | StelemRef | Stelem => {
                self.element(Access::Store, self.accessed(instruction)?)?;
            }

            Box => self.r#box(self.resolve_type(token)?)?,
            Unbox => self.unbox(self.resolve_type(token)?)?,
            UnboxAny => self.unbox_any(self.resolve_type(token)?)?,
            Isinst | Castclass => self.cast(self.resolve_type(token)?, opcode == Castclass)?,
            Mkrefany => self.make_typed_reference(self.resolve_type(token)?)?,
            Refanyval => self.typed_reference_address(self.resolve_type(token)?)?,
            Refanytype => self.typed_reference_type()?,
        }
        Ok(())
    }

    /// What an instruction loads or stores, by its name or else by its token.
    fn accessed(&self, instruction: Instruction) -> Result<Repr> {
        use Opcode::*;
        Ok(Repr::Scalar(match instruction.opcode {
            LdindI1 | StindI1 | LdelemI1 | StelemI1 => Scalar::I8,
            LdindU1 | LdelemU1 => Scalar::U8,
            LdindI2 | StindI2 | LdelemI2 | StelemI2 => Scalar::I16,
            LdindU2 | LdelemU2 => Scalar::U16,
            LdindI4 | LdindU4 | StindI4 | LdelemI4 | LdelemU4 | StelemI4 => Scalar::I32,
            LdindI8 | LdindI | StindI8 | StindI | LdelemI8 | LdelemI | StelemI8 | StelemI => Scalar::I64,
            LdindR4 | StindR4 | LdelemR4 | StelemR4 => Scalar::F32,
            LdindR8 | StindR8 | LdelemR8 | StelemR8 => Scalar::F64,
            LdindRef | StindRef | LdelemRef | StelemRef => Scalar::Ref,
            _ => return Ok(self.resolve_type(instruction.token())?.repr()),
        }))
    }
}
