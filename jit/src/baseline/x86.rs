//! Encodes the few dozen instructions of x86-64 that baseline code has.

use super::assembly::{Assembly, LONG_JUMP};
use crate::relocatable::RelocationKind;
use Gpr::*;
use ilrun_ir::{Cond, Num};
use ilrun_vm::Scalar;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Gpr {
    Rax,
    Rcx,
    Rdx,
    Rbx,
    Rsp,
    Rbp,
    Rsi,
    Rdi,
    R8,
    R9,
    R10,
    R11,
    R12,
    R13,
    R14,
    R15,
}

/// The convention of all compiled code.
pub const ARGUMENTS: [Gpr; 6] = [Rdi, Rsi, Rdx, Rcx, R8, R9];
pub const RESULTS: [Gpr; 4] = [Rax, Rcx, Rdx, Rsi];
pub const PRESERVED: [Gpr; 4] = [Rbx, R12, R13, R14];
pub const THREAD: Gpr = R15;

#[derive(Clone, Copy)]
pub struct Xmm(pub u8);

#[derive(Clone, Copy)]
pub struct Mem {
    pub base: Gpr,
    /// With the logarithm of its scale.
    pub index: Option<(Gpr, u8)>,
    pub offset: i32,
}

impl Gpr {
    pub fn at(self, offset: u32) -> Mem {
        Mem { base: self, index: None, offset: offset as i32 }
    }
}

impl Mem {
    pub fn plus(self, distance: u32) -> Mem {
        Mem { offset: self.offset + distance as i32, ..self }
    }

    pub fn indexed(self, index: Gpr, scale: u32) -> Mem {
        Mem { index: Some((index, scale.ilog2() as u8)), ..self }
    }
}

/// A register or memory.
#[derive(Clone, Copy)]
pub enum Rm {
    Gpr(Gpr),
    Xmm(Xmm),
    Mem(Mem),
}

impl From<Gpr> for Rm {
    fn from(register: Gpr) -> Rm {
        Rm::Gpr(register)
    }
}

impl From<Mem> for Rm {
    fn from(memory: Mem) -> Rm {
        Rm::Mem(memory)
    }
}

/// A condition on the processor's flags.
#[derive(Clone, Copy)]
pub struct Flag(pub u8);

impl Flag {
    pub const OVERFLOW: Flag = Flag(0);
    pub const BELOW: Flag = Flag(2);
    pub const NOT_BELOW: Flag = Flag(3);
    pub const EQUAL: Flag = Flag(4);
    pub const NOT_EQUAL: Flag = Flag(5);
    pub const NOT_ABOVE: Flag = Flag(6);
    pub const ABOVE: Flag = Flag(7);
    pub const NEGATIVE: Flag = Flag(8);

    /// After a comparison of integers.
    pub fn of(cond: Cond) -> Flag {
        match cond {
            Cond::Eq => Flag::EQUAL,
            Cond::Ne => Flag::NOT_EQUAL,
            Cond::LtU => Flag::BELOW,
            Cond::GeU => Flag::NOT_BELOW,
            Cond::LeU => Flag::NOT_ABOVE,
            Cond::GtU => Flag::ABOVE,
            Cond::Lt => Flag(12),
            Cond::Ge => Flag(13),
            Cond::Le => Flag(14),
            Cond::Gt => Flag(15),
        }
    }

    pub fn negated(self) -> Flag {
        Flag(self.0 ^ 1)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Width {
    Byte,
    Int,
    Word,
}

impl Width {
    pub fn of(num: Num) -> Width {
        if matches!(num, Num::I32 | Num::F32) { Width::Int } else { Width::Word }
    }
}

// The numbers of these are those of their encodings.

#[derive(Clone, Copy)]
pub enum Alu {
    Add = 0,
    Or = 1,
    And = 4,
    Sub = 5,
    Xor = 6,
    Cmp = 7,
}

#[derive(Clone, Copy)]
pub enum Shift {
    RotateLeft = 0,
    RotateRight = 1,
    Left = 4,
    Right = 5,
    RightSigned = 7,
}

/// All but the first two work on `rdx:rax`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Monadic {
    Not = 2,
    Neg = 3,
    MulU = 4,
    Mul = 5,
    DivU = 6,
    Div = 7,
}

#[derive(Clone, Copy)]
pub enum Float {
    Sqrt = 0x51,
    Add = 0x58,
    Mul = 0x59,
    /// To the other size.
    Convert = 0x5A,
    Sub = 0x5C,
    Div = 0x5E,
}

fn float_prefix(num: Num) -> u8 {
    if num == Num::F32 { 0xF3 } else { 0xF2 }
}

impl Assembly {
    /// An instruction with a register, or more of its opcode, and one other operand.
    #[inline]
    fn encode(&mut self, prefix: Option<u8>, width: Width, opcode: &[u8], first: u8, other: Rm) {
        let (base, index) = match other {
            Rm::Gpr(register) => (register as u8, 0),
            Rm::Xmm(Xmm(register)) => (register, 0),
            Rm::Mem(memory) => (memory.base as u8, memory.index.map_or(0, |(index, _)| index as u8)),
        };
        let rex = u8::from(width == Width::Word) << 3 | first >> 3 << 2 | index >> 3 << 1 | base >> 3;
        // Without a prefix, these numbers would mean the second bytes of the first registers.
        let needs_rex = width == Width::Byte && (first >= 4 || matches!(other, Rm::Gpr(_) if base >= 4));
        let bytes = self.bytes();
        bytes.extend(prefix);
        bytes.extend((rex != 0 || needs_rex).then_some(0x40 | rex));
        opcode.iter().for_each(|&byte| bytes.push(byte));
        let Rm::Mem(Mem { index, offset, .. }) = other else { return bytes.push(0xC0 | (first & 7) << 3 | base & 7) };
        let mode = if offset == 0 && base & 7 != Rbp as u8 { 0 } else { 1 + u8::from(i8::try_from(offset).is_err()) };
        match index.or((base & 7 == Rsp as u8).then_some((Rsp, 0))) {
            Some((index, scale)) => {
                bytes.extend([mode << 6 | (first & 7) << 3 | 4, scale << 6 | (index as u8 & 7) << 3 | base & 7])
            }
            None => bytes.push(mode << 6 | (first & 7) << 3 | base & 7),
        }
        match mode {
            0 => {}
            1 => bytes.push(offset as u8),
            _ => bytes.extend(offset.to_le_bytes()),
        }
    }

    /// One whose register is part of its opcode.
    fn encode_short(&mut self, width: Width, opcode: &[u8], register: Gpr) {
        let (rex, bytes) = (u8::from(width == Width::Word) << 3 | register as u8 >> 3, self.bytes());
        bytes.extend((rex != 0).then_some(0x40 | rex));
        bytes.extend(opcode);
        *bytes.last_mut().expect("an opcode has bytes") |= register as u8 & 7;
    }

    /// One that ends with a number, and has a second opcode for a small one.
    fn encode_with_number(&mut self, width: Width, [long, short]: [u8; 2], first: u8, other: Rm, number: i32) {
        let is_small = i8::try_from(number).is_ok();
        self.encode(None, width, &[if is_small { short } else { long }], first, other);
        if is_small { self.bytes().push(number as u8) } else { self.bytes().extend(number.to_le_bytes()) }
    }

    pub fn mov(&mut self, to: Gpr, from: impl Into<Rm>) {
        match from.into() {
            Rm::Gpr(same) if same == to => {}
            from => self.encode(None, Width::Word, &[0x8B], to as u8, from),
        }
    }

    /// A small integer is widened to 32 bits, and the upper half of any that has 32 is cleared.
    pub fn load(&mut self, scalar: Scalar, to: Gpr, from: impl Into<Rm>) {
        let (width, opcode): (_, &[u8]) = match scalar {
            Scalar::I8 => (Width::Byte, &[0x0F, 0xBE]),
            Scalar::U8 => (Width::Byte, &[0x0F, 0xB6]),
            Scalar::I16 => (Width::Int, &[0x0F, 0xBF]),
            Scalar::U16 => (Width::Int, &[0x0F, 0xB7]),
            Scalar::I32 | Scalar::F32 => (Width::Int, &[0x8B]),
            _ => return self.mov(to, from),
        };
        self.encode(None, width, opcode, to as u8, from.into());
    }

    pub fn extend_sign(&mut self, to: Gpr, from: Rm) {
        self.encode(None, Width::Word, &[0x63], to as u8, from);
    }

    pub fn store(&mut self, size: u32, to: Mem, from: Gpr) {
        let width = [Width::Byte, Width::Int, Width::Int, Width::Word][size.ilog2() as usize];
        self.encode((size == 2).then_some(0x66), width, &[0x88 | u8::from(size > 1)], from as u8, to.into());
    }

    pub fn store_number(&mut self, size: u32, to: Mem, number: i32) {
        let width = if size == 8 { Width::Word } else { Width::Int };
        self.encode((size == 2).then_some(0x66), width, &[0xC6 | u8::from(size > 1)], 0, to.into());
        self.bytes().extend(&number.to_le_bytes()[..size.min(4) as usize]);
    }

    /// It may change the flags.
    pub fn number(&mut self, to: Gpr, bits: i64) {
        if bits == 0 {
            self.alu(Alu::Xor, Width::Int, to, to);
        } else if let Ok(bits) = u32::try_from(bits) {
            self.encode_short(Width::Int, &[0xB8], to);
            self.bytes().extend(bits.to_le_bytes());
        } else if let Ok(bits) = i32::try_from(bits) {
            self.encode(None, Width::Word, &[0xC7], 0, to.into());
            self.bytes().extend(bits.to_le_bytes());
        } else {
            self.encode_short(Width::Word, &[0xB8], to);
            self.bytes().extend(bits.to_le_bytes());
        }
    }

    pub fn symbol(&mut self, to: Gpr, kind: RelocationKind, symbol: u32, addend: i32) {
        self.encode_short(Width::Word, &[0xB8], to);
        self.relocation(8, kind, symbol, addend);
    }

    pub fn lea(&mut self, to: Gpr, of: Mem) {
        match of {
            Mem { base, index: None, offset: 0 } => self.mov(to, base),
            _ => self.encode(None, Width::Word, &[0x8D], to as u8, of.into()),
        }
    }

    pub fn alu(&mut self, op: Alu, width: Width, to: Gpr, from: impl Into<Rm>) {
        self.encode(None, width, &[(op as u8) << 3 | 3], to as u8, from.into());
    }

    /// The number is for a byte if the width is.
    pub fn alu_number(&mut self, op: Alu, width: Width, to: impl Into<Rm>, number: i32) {
        match (op, to.into(), number) {
            (Alu::Cmp, Rm::Gpr(register), 0) => self.encode(None, width, &[0x85], register as u8, register.into()),
            (_, to, _) if width == Width::Byte => self.encode_with_number(Width::Int, [0x80; 2], op as u8, to, number),
            (_, to, _) => self.encode_with_number(width, [0x81, 0x83], op as u8, to, number),
        }
    }

    /// Sets the flags by a word.
    pub fn test(&mut self, register: Gpr) {
        self.alu_number(Alu::Cmp, Width::Word, register, 0);
    }

    pub fn multiply(&mut self, width: Width, to: Gpr, by: Rm) {
        self.encode(None, width, &[0x0F, 0xAF], to as u8, by);
    }

    pub fn multiply_number(&mut self, width: Width, to: Gpr, from: Rm, by: i32) {
        self.encode_with_number(width, [0x69, 0x6B], to as u8, from, by);
    }

    /// By a number, or else by `cl`.
    pub fn shift(&mut self, op: Shift, width: Width, register: Gpr, count: Option<u8>) {
        self.encode(None, width, &[if count.is_some() { 0xC1 } else { 0xD3 }], op as u8, register.into());
        self.bytes().extend(count);
    }

    pub fn monadic(&mut self, op: Monadic, width: Width, operand: Gpr) {
        self.encode(None, width, &[0xF7], op as u8, operand.into());
    }

    /// Fills `rdx` with the sign of `rax`.
    pub fn spread_sign(&mut self, width: Width) {
        self.encode_short(width, &[0x99], Rax);
    }

    pub fn swap_bytes(&mut self, width: Width, register: Gpr) {
        self.encode_short(width, &[0x0F, 0xC8], register);
    }

    /// Flips the top bit, or else clears it.
    pub fn change_sign(&mut self, width: Width, register: Gpr, flips: bool) {
        self.encode(None, width, &[0x0F, 0xBA], 6 + u8::from(flips), register.into());
        self.bytes().push(if width == Width::Word { 63 } else { 31 });
    }

    pub fn set_if(&mut self, flag: Flag, to: Gpr) {
        self.encode(None, Width::Byte, &[0x0F, 0x90 | flag.0], 0, to.into());
        self.load(Scalar::U8, to, to);
    }

    /// Leaves the old value in `rax`, which holds the new one, or what to add, or what is expected in exchange for `r10`.
    pub fn atomic(&mut self, op: ilrun_ir::AtomicOp, width: Width, at: Mem) {
        const LOCK: Option<u8> = Some(0xF0);
        match op {
            ilrun_ir::AtomicOp::Exchange => self.encode(None, width, &[0x87], Rax as u8, at.into()),
            ilrun_ir::AtomicOp::Add => self.encode(LOCK, width, &[0x0F, 0xC1], Rax as u8, at.into()),
            ilrun_ir::AtomicOp::CompareExchange => self.encode(LOCK, width, &[0x0F, 0xB1], R10 as u8, at.into()),
        }
    }

    pub fn fence(&mut self) {
        self.bytes().extend([0x0F, 0xAE, 0xF0]);
    }

    /// Takes 4, 8 or 16 bytes.
    pub fn load_xmm(&mut self, size: u32, to: Xmm, from: impl Into<Rm>) {
        match size {
            16 => self.encode(None, Width::Int, &[0x0F, 0x10], to.0, from.into()),
            _ => self.encode(
                Some(0x66),
                if size == 8 { Width::Word } else { Width::Int },
                &[0x0F, 0x6E],
                to.0,
                from.into(),
            ),
        }
    }

    pub fn store_xmm(&mut self, size: u32, to: impl Into<Rm>, from: Xmm) {
        match size {
            16 => self.encode(None, Width::Int, &[0x0F, 0x11], from.0, to.into()),
            _ => self.encode(
                Some(0x66),
                if size == 8 { Width::Word } else { Width::Int },
                &[0x0F, 0x7E],
                from.0,
                to.into(),
            ),
        }
    }

    pub fn clear_xmm(&mut self, register: Xmm) {
        self.encode(None, Width::Int, &[0x0F, 0x57], register.0, Rm::Xmm(register));
    }

    pub fn float(&mut self, op: Float, num: Num, to: Xmm, from: Xmm) {
        self.encode(Some(float_prefix(num)), Width::Int, &[0x0F, op as u8], to.0, Rm::Xmm(from));
    }

    pub fn integer_to_float(&mut self, num: Num, to: Xmm, width: Width, from: Rm) {
        self.clear_xmm(to);
        self.encode(Some(float_prefix(num)), width, &[0x0F, 0x2A], to.0, from);
    }

    /// What does not fit gives the least integer.
    pub fn truncate_float(&mut self, width: Width, to: Gpr, num: Num, from: Xmm) {
        self.encode(Some(float_prefix(num)), width, &[0x0F, 0x2C], to as u8, Rm::Xmm(from));
    }

    /// Sets the flags as for unsigned integers. Floats that are unordered count as both below and equal.
    pub fn compare_floats(&mut self, num: Num, a: Xmm, b: Xmm) {
        self.encode((num == Num::F64).then_some(0x66), Width::Int, &[0x0F, 0x2E], a.0, Rm::Xmm(b));
    }

    /// Leaves all ones in the first if they are equal, and else zero.
    pub fn mask_equal_floats(&mut self, num: Num, a: Xmm, b: Xmm) {
        self.encode(Some(float_prefix(num)), Width::Int, &[0x0F, 0xC2], a.0, Rm::Xmm(b));
        self.bytes().push(0);
    }

    pub fn push(&mut self, register: Gpr) {
        self.encode_short(Width::Int, &[0x50], register);
    }

    pub fn pop(&mut self, register: Gpr) {
        self.encode_short(Width::Int, &[0x58], register);
    }

    /// Makes a frame with room for so many bytes.
    pub fn enter(&mut self, size: u32) {
        self.push(Rbp);
        self.mov(Rbp, Rsp);
        if size != 0 {
            self.alu_number(Alu::Sub, Width::Word, Rsp, size as i32);
        }
    }

    pub fn leave(&mut self) {
        self.bytes().push(0xC9);
    }

    pub fn ret(&mut self) {
        self.bytes().push(0xC3);
    }

    pub fn trap(&mut self) {
        self.bytes().extend([0x0F, 0x0B]);
    }

    /// A call, or else a jump, whose distance the linker fills in.
    pub fn transfer(&mut self, is_call: bool, kind: RelocationKind, symbol: u32) {
        self.bytes().push(if is_call { 0xE8 } else { 0xE9 });
        self.relocation(4, kind, symbol, -4);
    }

    /// The same, to the address that an operand holds.
    pub fn transfer_to(&mut self, is_call: bool, target: impl Into<Rm>) {
        self.encode(None, Width::Int, &[0xFF], if is_call { 2 } else { 4 }, target.into());
    }

    /// Goes to the one that `rax` numbers among the [jumps](Assembly::jump_in_table) that follow.
    pub fn enter_table(&mut self) {
        self.lea(Rax, Rax.at(0).indexed(Rax, u32::from(LONG_JUMP) - 1));
        // lea r11, [rip + 5]: past the next two.
        self.bytes().extend([0x4C, 0x8D, 0x1D, 5, 0, 0, 0]);
        self.alu(Alu::Add, Width::Word, Rax, R11);
        self.transfer_to(false, Rax);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::x86::instructions;

    #[test]
    fn the_registers_with_encodings_of_their_own_decode_as_they_were_meant() {
        let mut asm = Assembly::default();
        asm.mov(R9, R12.at(0));
        asm.mov(Rax, R13.at(0));
        asm.lea(Rdi, Rsp.at(128));
        asm.load(Scalar::I8, Rax, Rsi);
        asm.load(Scalar::U16, R8, Rbp.at(-128_i32 as u32).indexed(R12, 2));
        asm.store(1, Rax.at(1), Rdi);
        asm.store_number(2, R11.at(0), -2);
        asm.alu_number(Alu::Cmp, Width::Byte, R11.at(3), 0);
        asm.number(R10, -1);
        asm.number(Rcx, 1 << 31);
        asm.store_xmm(8, Rdx, Xmm(9));
        let text: Vec<_> = instructions(&asm.finish().bytes).map(|(_, text)| text).collect();
        let expected = "mov (%r12), %r9; mov (%r13), %rax; lea 0x80(%rsp), %rdi; movsbl %sil, %eax; \
            movzwl -0x80(%rbp,%r12,2), %r8d; mov %dil, 1(%rax); movw $0xfffe, (%r11); cmpb $0, 3(%r11); \
            mov $0xffffffffffffffff, %r10; mov $0x80000000, %ecx; movq %xmm9, %rdx";
        assert_eq!(text.join("; "), expected);
    }
}
