//! Arithmetic and comparisons. A float is a word like any other, and visits a vector register only to be worked on.

use super::registers::Known;
use super::x86::Gpr::{self, *};
use super::x86::{Alu, Flag, Float, Monadic, Rm, Shift, Width, Xmm};
use super::{Unsupported, Writer, Written};
use ilrun_ir::{BinaryOp, Cond, Num, Operand, Reg, UnaryOp};
use ilrun_vm::{Fault, Scalar};

const FIRST: Xmm = Xmm(0);
const SECOND: Xmm = Xmm(1);

/// A constant that an instruction can hold.
pub(super) fn immediate(operand: Operand, width: Width) -> Option<i32> {
    operand.number().filter(|&bits| width != Width::Word || i32::try_from(bits).is_ok()).map(|bits| bits as i32)
}

impl Writer<'_, '_> {
    fn put_float(&mut self, to: Xmm, num: Num, operand: Operand) {
        let from = self.operand(operand, Rax);
        self.asm.load_xmm(num.scalar().size(), to, from);
    }

    fn take_float(&mut self, num: Num) -> Gpr {
        let register = self.result_register();
        self.asm.store_xmm(num.scalar().size(), register, FIRST);
        register
    }

    /// Gives the result of an instruction that reads an operand anywhere, and writes any register.
    fn convert(&mut self, a: Operand, write: impl FnOnce(&mut Self, Gpr, Rm)) -> Gpr {
        let (from, register) = (self.operand(a, Rax), self.result_register());
        write(self, register, from);
        register
    }

    pub(super) fn unary(&mut self, op: UnaryOp, num: Num, dst: Reg, a: Operand) -> Written {
        use UnaryOp::*;
        let (width, to) = (Width::of(num), op.result(num));
        let narrow = [Scalar::I8, Scalar::U8, Scalar::I16, Scalar::U16]
            .into_iter()
            .find(|&it| UnaryOp::narrowing(it) == Some(op));
        let register = match (op, num.is_float()) {
            _ if let Some(scalar) = narrow => self.convert(a, |this, to, from| this.asm.load(scalar, to, from)),
            (ToI64, false) if num == Num::I32 => self.convert(a, |this, to, from| this.asm.extend_sign(to, from)),
            (ToU64, false) if num == Num::I32 => self.convert(a, |this, to, from| this.asm.load(Scalar::I32, to, from)),
            (Reinterpret, _) | (ToI32 | ToU32 | ToI64 | ToU64, false) => self.writable(a),
            (ToF32 | ToF64, true) if to == num => self.writable(a),
            (Neg | Not | SwapBytes | Abs, is_float) => {
                let register = self.writable(a);
                match op {
                    _ if is_float => self.asm.change_sign(width, register, op == Neg),
                    SwapBytes => self.asm.swap_bytes(width, register),
                    _ => self.asm.monadic(if op == Neg { Monadic::Neg } else { Monadic::Not }, width, register),
                }
                register
            }
            (ToF32 | ToF64, false) => {
                let from = self.operand(a, Rax);
                self.asm.integer_to_float(to, FIRST, width, from);
                self.take_float(to)
            }
            (ToF32 | ToF64 | Sqrt, true) => {
                self.put_float(FIRST, num, a);
                self.asm.float(if op == Sqrt { Float::Sqrt } else { Float::Convert }, num, FIRST, FIRST);
                self.take_float(to)
            }
            (ToI32 | ToI64, true) => self.saturate(num, Width::of(to), a),
            _ => return Err(Unsupported),
        };
        self.assign(self.placed.word(dst), register);
        Ok(())
    }

    /// The processor gives the least integer for whatever does not fit, which is right only below zero.
    fn saturate(&mut self, num: Num, width: Width, a: Operand) -> Gpr {
        self.put_float(FIRST, num, a);
        let (register, done) = (self.result_register(), self.asm.label());
        self.asm.truncate_float(width, register, num, FIRST);
        self.asm.alu_number(Alu::Cmp, width, register, 1);
        self.rarely(Flag::OVERFLOW, |this| {
            this.asm.clear_xmm(SECOND);
            this.asm.compare_floats(num, SECOND, FIRST);
            this.asm.jump_if(Flag::ABOVE, done);
            this.asm.monadic(Monadic::Not, width, register);
            this.asm.compare_floats(num, FIRST, SECOND);
            this.asm.jump_if(Flag::ABOVE, done);
            this.asm.number(register, 0);
            this.asm.jump(done);
        });
        self.asm.bind(done);
        register
    }

    pub(super) fn binary(&mut self, op: BinaryOp, num: Num, dst: Reg, a: Operand, b: Operand) -> Written {
        use BinaryOp::*;
        let width = Width::of(num);
        let register = match op {
            _ if num.is_float() => self.float_binary(op, num, a, b)?,
            Add | AddChecked | AddCheckedU => self.alu(Some(Alu::Add), width, a, b),
            Sub | SubChecked | SubCheckedU => self.alu(Some(Alu::Sub), width, a, b),
            And => self.alu(Some(Alu::And), width, a, b),
            Or => self.alu(Some(Alu::Or), width, a, b),
            Xor => self.alu(Some(Alu::Xor), width, a, b),
            Mul | MulChecked => self.alu(None, width, a, b),
            Shl => self.shift(Shift::Left, width, a, b),
            Shr => self.shift(Shift::RightSigned, width, a, b),
            ShrU => self.shift(Shift::Right, width, a, b),
            RotateLeft => self.shift(Shift::RotateLeft, width, a, b),
            RotateRight => self.shift(Shift::RotateRight, width, a, b),
            Div | Rem => self.wide(Monadic::Div, op == Rem, width, a, b),
            DivU | RemU => self.wide(Monadic::DivU, op == RemU, width, a, b),
            MulHigh => self.wide(Monadic::Mul, true, width, a, b),
            MulHighU | MulCheckedU => self.wide(Monadic::MulU, op == MulHighU, width, a, b),
            ExtractBits | DepositBits | Crc32C => return Err(Unsupported),
        };
        if op.checks_overflow() {
            self.raise_if(
                if matches!(op, AddCheckedU | SubCheckedU) { Flag::BELOW } else { Flag::OVERFLOW },
                Fault::Overflow,
            );
        }
        self.assign(self.placed.word(dst), register);
        Ok(())
    }

    fn float_binary(&mut self, op: BinaryOp, num: Num, a: Operand, b: Operand) -> Written<Gpr> {
        let op = match op {
            BinaryOp::Add => Float::Add,
            BinaryOp::Sub => Float::Sub,
            BinaryOp::Mul => Float::Mul,
            BinaryOp::Div => Float::Div,
            _ => return Err(Unsupported),
        };
        self.put_float(FIRST, num, a);
        self.put_float(SECOND, num, b);
        self.asm.float(op, num, FIRST, SECOND);
        Ok(self.take_float(num))
    }

    /// Without an operation, it multiplies.
    fn alu(&mut self, op: Option<Alu>, width: Width, a: Operand, b: Operand) -> Gpr {
        let right = immediate(b, width).ok_or_else(|| self.operand(b, Rax));
        let register = self.writable(a);
        match (op, right) {
            (Some(op), Ok(number)) => self.asm.alu_number(op, width, register, number),
            (Some(op), Err(other)) => self.asm.alu(op, width, register, other),
            (None, Ok(number)) => self.asm.multiply_number(width, register, register.into(), number),
            (None, Err(other)) => self.asm.multiply(width, register, other),
        }
        register
    }

    fn shift(&mut self, op: Shift, width: Width, a: Operand, count: Operand) -> Gpr {
        if let Some(count) = count.number() {
            let register = self.writable(a);
            self.asm.shift(op, width, register, Some(count as u8));
            return register;
        }
        self.put(Rax, a);
        self.asm.mov(R10, Rcx);
        self.put(Rcx, count);
        self.asm.shift(op, width, Rax, None);
        self.asm.mov(Rcx, R10);
        Rax
    }

    /// A division or multiplication, which has two results.
    fn wide(&mut self, op: Monadic, takes_second: bool, width: Width, a: Operand, b: Operand) -> Gpr {
        let may_be = |bits: i32| immediate(b, width).is_none_or(|known| known == bits);
        self.put(R10, b);
        self.put(Rax, a);
        if matches!(op, Monadic::Div | Monadic::DivU) && may_be(0) {
            self.asm.alu_number(Alu::Cmp, width, R10, 0);
            self.raise_if(Flag::EQUAL, Fault::DivideByZero);
        }
        if op == Monadic::Div && may_be(-1) {
            let fits = self.asm.label();
            self.asm.alu_number(Alu::Cmp, width, R10, -1);
            self.asm.jump_if(Flag::NOT_EQUAL, fits);
            self.asm.alu_number(Alu::Cmp, width, Rax, 1);
            self.raise_if(Flag::OVERFLOW, Fault::Overflow);
            self.asm.bind(fits);
        }
        self.asm.mov(R11, Rdx);
        match op {
            Monadic::Div => self.asm.spread_sign(width),
            Monadic::DivU => self.asm.number(Rdx, 0),
            _ => {}
        }
        self.asm.monadic(op, width, R10);
        self.asm.mov(Rax, if takes_second { Rdx } else { Rax });
        self.asm.mov(Rdx, R11);
        Rax
    }

    /// Gives the flag that is set if a condition holds.
    pub(super) fn test(&mut self, cond: Cond, num: Num, a: Operand, b: Operand) -> Flag {
        let width = Width::of(num);
        if num.is_float() {
            return self.test_floats(cond, num, a, b);
        } else if let Some(number) = immediate(b, width) {
            let left = self.in_register(a);
            self.asm.alu_number(Alu::Cmp, width, left, number);
        } else {
            let (right, left) = (self.operand(b, Rax), self.in_register(a));
            self.asm.alu(Alu::Cmp, width, left, right);
        }
        Flag::of(cond)
    }

    fn test_floats(&mut self, cond: Cond, num: Num, a: Operand, b: Operand) -> Flag {
        use Cond::*;
        let (cond, a, b) = if matches!(cond, Lt | Le | GtU | GeU) { (cond.swapped(), b, a) } else { (cond, a, b) };
        self.put_float(FIRST, num, a);
        self.put_float(SECOND, num, b);
        if let Eq | Ne = cond {
            self.asm.mask_equal_floats(num, FIRST, SECOND);
            self.asm.store_xmm(4, Rax, FIRST);
            self.asm.test(Rax);
            return Flag::of(cond).negated();
        }
        self.asm.compare_floats(num, FIRST, SECOND);
        match cond {
            Gt => Flag::ABOVE,
            Ge => Flag::NOT_BELOW,
            unordered => Flag::of(unordered),
        }
    }

    pub(super) fn compare(&mut self, cond: Cond, num: Num, dst: Reg, a: Operand, b: Operand) {
        let (flag, register) = (self.test(cond, num, a, b), self.result_register());
        self.asm.set_if(flag, register);
        self.assign(self.placed.word(dst), register);
    }

    pub(super) fn check(&mut self, cond: Cond, num: Num, a: Operand, b: Operand, fault: Fault) {
        if fault == Fault::NullReference {
            self.require(a, if cond == Cond::Eq { Known::NonNull } else { Known::Valid });
        } else {
            let flag = self.test(cond, num, a, b);
            self.raise_if(flag, fault);
        }
    }
}
