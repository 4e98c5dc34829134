//! The CIL instruction set (partition III), declared once.
//!
//! A line gives the long encoding, the variant, the name and the operand. Short encodings follow it, then any run of
//! encodings whose operand is implied. They all decode to the one variant.

/// The first byte of every two-byte encoding.
pub(crate) const ESCAPE: u8 = 0xFE;

/// What follows an opcode in the code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operand {
    None,
    U8,
    I8,
    U16,
    I32,
    I64,
    F32,
    F64,
    Token,
    ShortBranch,
    Branch,
    Switch,
}

/// What one encoding stands for.
#[derive(Clone, Copy)]
pub(crate) struct Form {
    pub opcode: Opcode,
    pub operand: Operand,
    /// The operand's value when the code holds none.
    pub implied: i8,
}

/// Where an encoding is in [`FORMS`]: the escaped ones come after the 256 single bytes.
const fn slot(encoding: u16) -> usize {
    if encoding > 0xFF { 0x100 + (encoding & 0xFF) as usize } else { encoding as usize }
}

macro_rules! opcodes {
    ($(
        $encoding:literal $opcode:ident $name:literal $operand:ident
        $(, short $short:literal $short_operand:ident)?
        $([implied $first:literal..=$last:literal from $lowest:literal])?;
    )*) => {
        /// An operation, whichever of its encodings was used.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[repr(u8)]
        pub enum Opcode { $($opcode),* }

        impl Opcode {
            pub const ALL: [Self; [$($encoding),*].len()] = [$(Self::$opcode),*];

            /// The name in ECMA-335. A prefix's ends with a dot.
            pub const fn name(self) -> &'static str {
                match self { $(Self::$opcode => $name),* }
            }

            /// The operand of the long form.
            #[inline]
            pub const fn operand(self) -> Operand {
                match self { $(Self::$opcode => Operand::$operand),* }
            }

            /// The encoding of the long form, with the escape, if any, in the high byte.
            pub const fn encoding(self) -> u16 {
                match self { $(Self::$opcode => $encoding),* }
            }
        }

        pub(crate) static FORMS: [Option<Form>; 0x200] = {
            let mut forms = [None; 0x200];
            $(
                let opcode = Opcode::$opcode;
                forms[slot($encoding)] = Some(Form { opcode, operand: Operand::$operand, implied: 0 });
                $(forms[$short] = Some(Form { opcode, operand: Operand::$short_operand, implied: 0 });)?
                $(
                    let mut step = 0;
                    while step <= $last - $first {
                        let implied = $lowest + step as i8;
                        forms[$first + step] = Some(Form { opcode, operand: Operand::None, implied });
                        step += 1;
                    }
                )?
            )*
            forms
        };
    };
}

impl Opcode {
    /// Whether the operand is a single target. That includes `leave`, but not `switch`.
    #[inline]
    pub const fn is_branch(self) -> bool {
        matches!(self.operand(), Operand::Branch)
    }

    /// Whether this only modifies the next instruction.
    #[inline]
    pub const fn is_prefix(self) -> bool {
        matches!(self, Self::Unaligned | Self::Volatile | Self::Tail | Self::Constrained | Self::No | Self::Readonly)
    }
}

opcodes! {
    0x00 Nop "nop" None;
    0x01 Break "break" None;
    0x14 Ldnull "ldnull" None;
    0x20 LdcI4 "ldc.i4" I32, short 0x1F I8 [implied 0x15..=0x1E from -1];
    0x21 LdcI8 "ldc.i8" I64;
    0x22 LdcR4 "ldc.r4" F32;
    0x23 LdcR8 "ldc.r8" F64;
    0x25 Dup "dup" None;
    0x26 Pop "pop" None;
    0x27 Jmp "jmp" Token;
    0x28 Call "call" Token;
    0x29 Calli "calli" Token;
    0x2A Ret "ret" None;
    0x38 Br "br" Branch, short 0x2B ShortBranch;
    0x39 Brfalse "brfalse" Branch, short 0x2C ShortBranch;
    0x3A Brtrue "brtrue" Branch, short 0x2D ShortBranch;
    0x3B Beq "beq" Branch, short 0x2E ShortBranch;
    0x3C Bge "bge" Branch, short 0x2F ShortBranch;
    0x3D Bgt "bgt" Branch, short 0x30 ShortBranch;
    0x3E Ble "ble" Branch, short 0x31 ShortBranch;
    0x3F Blt "blt" Branch, short 0x32 ShortBranch;
    0x40 BneUn "bne.un" Branch, short 0x33 ShortBranch;
    0x41 BgeUn "bge.un" Branch, short 0x34 ShortBranch;
    0x42 BgtUn "bgt.un" Branch, short 0x35 ShortBranch;
    0x43 BleUn "ble.un" Branch, short 0x36 ShortBranch;
    0x44 BltUn "blt.un" Branch, short 0x37 ShortBranch;
    0x45 Switch "switch" Switch;
    0x46 LdindI1 "ldind.i1" None;
    0x47 LdindU1 "ldind.u1" None;
    0x48 LdindI2 "ldind.i2" None;
    0x49 LdindU2 "ldind.u2" None;
    0x4A LdindI4 "ldind.i4" None;
    0x4B LdindU4 "ldind.u4" None;
    0x4C LdindI8 "ldind.i8" None;
    0x4D LdindI "ldind.i" None;
    0x4E LdindR4 "ldind.r4" None;
    0x4F LdindR8 "ldind.r8" None;
    0x50 LdindRef "ldind.ref" None;
    0x51 StindRef "stind.ref" None;
    0x52 StindI1 "stind.i1" None;
    0x53 StindI2 "stind.i2" None;
    0x54 StindI4 "stind.i4" None;
    0x55 StindI8 "stind.i8" None;
    0x56 StindR4 "stind.r4" None;
    0x57 StindR8 "stind.r8" None;
    0x58 Add "add" None;
    0x59 Sub "sub" None;
    0x5A Mul "mul" None;
    0x5B Div "div" None;
    0x5C DivUn "div.un" None;
    0x5D Rem "rem" None;
    0x5E RemUn "rem.un" None;
    0x5F And "and" None;
    0x60 Or "or" None;
    0x61 Xor "xor" None;
    0x62 Shl "shl" None;
    0x63 Shr "shr" None;
    0x64 ShrUn "shr.un" None;
    0x65 Neg "neg" None;
    0x66 Not "not" None;
    0x67 ConvI1 "conv.i1" None;
    0x68 ConvI2 "conv.i2" None;
    0x69 ConvI4 "conv.i4" None;
    0x6A ConvI8 "conv.i8" None;
    0x6B ConvR4 "conv.r4" None;
    0x6C ConvR8 "conv.r8" None;
    0x6D ConvU4 "conv.u4" None;
    0x6E ConvU8 "conv.u8" None;
    0x6F Callvirt "callvirt" Token;
    0x70 Cpobj "cpobj" Token;
    0x71 Ldobj "ldobj" Token;
    0x72 Ldstr "ldstr" Token;
    0x73 Newobj "newobj" Token;
    0x74 Castclass "castclass" Token;
    0x75 Isinst "isinst" Token;
    0x76 ConvRUn "conv.r.un" None;
    0x79 Unbox "unbox" Token;
    0x7A Throw "throw" None;
    0x7B Ldfld "ldfld" Token;
    0x7C Ldflda "ldflda" Token;
    0x7D Stfld "stfld" Token;
    0x7E Ldsfld "ldsfld" Token;
    0x7F Ldsflda "ldsflda" Token;
    0x80 Stsfld "stsfld" Token;
    0x81 Stobj "stobj" Token;
    0x82 ConvOvfI1Un "conv.ovf.i1.un" None;
    0x83 ConvOvfI2Un "conv.ovf.i2.un" None;
    0x84 ConvOvfI4Un "conv.ovf.i4.un" None;
    0x85 ConvOvfI8Un "conv.ovf.i8.un" None;
    0x86 ConvOvfU1Un "conv.ovf.u1.un" None;
    0x87 ConvOvfU2Un "conv.ovf.u2.un" None;
    0x88 ConvOvfU4Un "conv.ovf.u4.un" None;
    0x89 ConvOvfU8Un "conv.ovf.u8.un" None;
    0x8A ConvOvfIUn "conv.ovf.i.un" None;
    0x8B ConvOvfUUn "conv.ovf.u.un" None;
    0x8C Box "box" Token;
    0x8D Newarr "newarr" Token;
    0x8E Ldlen "ldlen" None;
    0x8F Ldelema "ldelema" Token;
    0x90 LdelemI1 "ldelem.i1" None;
    0x91 LdelemU1 "ldelem.u1" None;
    0x92 LdelemI2 "ldelem.i2" None;
    0x93 LdelemU2 "ldelem.u2" None;
    0x94 LdelemI4 "ldelem.i4" None;
    0x95 LdelemU4 "ldelem.u4" None;
    0x96 LdelemI8 "ldelem.i8" None;
    0x97 LdelemI "ldelem.i" None;
    0x98 LdelemR4 "ldelem.r4" None;
    0x99 LdelemR8 "ldelem.r8" None;
    0x9A LdelemRef "ldelem.ref" None;
    0x9B StelemI "stelem.i" None;
    0x9C StelemI1 "stelem.i1" None;
    0x9D StelemI2 "stelem.i2" None;
    0x9E StelemI4 "stelem.i4" None;
    0x9F StelemI8 "stelem.i8" None;
    0xA0 StelemR4 "stelem.r4" None;
    0xA1 StelemR8 "stelem.r8" None;
    0xA2 StelemRef "stelem.ref" None;
    0xA3 Ldelem "ldelem" Token;
    0xA4 Stelem "stelem" Token;
    0xA5 UnboxAny "unbox.any" Token;
    0xB3 ConvOvfI1 "conv.ovf.i1" None;
    0xB4 ConvOvfU1 "conv.ovf.u1" None;
    0xB5 ConvOvfI2 "conv.ovf.i2" None;
    0xB6 ConvOvfU2 "conv.ovf.u2" None;
    0xB7 ConvOvfI4 "conv.ovf.i4" None;
    0xB8 ConvOvfU4 "conv.ovf.u4" None;
    0xB9 ConvOvfI8 "conv.ovf.i8" None;
    0xBA ConvOvfU8 "conv.ovf.u8" None;
    0xC2 Refanyval "refanyval" Token;
    0xC3 Ckfinite "ckfinite" None;
    0xC6 Mkrefany "mkrefany" Token;
    0xD0 Ldtoken "ldtoken" Token;
    0xD1 ConvU2 "conv.u2" None;
    0xD2 ConvU1 "conv.u1" None;
    0xD3 ConvI "conv.i" None;
    0xD4 ConvOvfI "conv.ovf.i" None;
    0xD5 ConvOvfU "conv.ovf.u" None;
    0xD6 AddOvf "add.ovf" None;
    0xD7 AddOvfUn "add.ovf.un" None;
    0xD8 MulOvf "mul.ovf" None;
    0xD9 MulOvfUn "mul.ovf.un" None;
    0xDA SubOvf "sub.ovf" None;
    0xDB SubOvfUn "sub.ovf.un" None;
    0xDC Endfinally "endfinally" None;
    0xDD Leave "leave" Branch, short 0xDE ShortBranch;
    0xDF StindI "stind.i" None;
    0xE0 ConvU "conv.u" None;
    0xFE00 Arglist "arglist" None;
    0xFE01 Ceq "ceq" None;
    0xFE02 Cgt "cgt" None;
    0xFE03 CgtUn "cgt.un" None;
    0xFE04 Clt "clt" None;
    0xFE05 CltUn "clt.un" None;
    0xFE06 Ldftn "ldftn" Token;
    0xFE07 Ldvirtftn "ldvirtftn" Token;
    0xFE09 Ldarg "ldarg" U16, short 0x0E U8 [implied 0x02..=0x05 from 0];
    0xFE0A Ldarga "ldarga" U16, short 0x0F U8;
    0xFE0B Starg "starg" U16, short 0x10 U8;
    0xFE0C Ldloc "ldloc" U16, short 0x11 U8 [implied 0x06..=0x09 from 0];
    0xFE0D Ldloca "ldloca" U16, short 0x12 U8;
    0xFE0E Stloc "stloc" U16, short 0x13 U8 [implied 0x0A..=0x0D from 0];
    0xFE0F Localloc "localloc" None;
    0xFE11 Endfilter "endfilter" None;
    0xFE12 Unaligned "unaligned." U8;
    0xFE13 Volatile "volatile." None;
    0xFE14 Tail "tail." None;
    0xFE15 Initobj "initobj" Token;
    0xFE16 Constrained "constrained." Token;
    0xFE17 Cpblk "cpblk" None;
    0xFE18 Initblk "initblk" None;
    0xFE19 No "no." U8;
    0xFE1A Rethrow "rethrow" None;
    0xFE1C Sizeof "sizeof" Token;
    0xFE1D Refanytype "refanytype" None;
    0xFE1E Readonly "readonly." None;
}
