//! Code that leaves one value on the stack.

use ilrun_metadata::Opcode::{self, *};
use ilrun_metadata::write::Label;

use crate::method::{Callee, Generator};
use crate::places::fields_holding;
use crate::tape::Piece;
use crate::types::{ARRAYS, BOXED, NUMBERS, SMALL, STRUCTS, Ty};

type Form = fn(&mut Generator, Ty);

#[rustfmt::skip]
const INTEGER_EDGES: [i64; 26] = [
    1, 0, -1, 2, 3, 5, 7, 8, 9, 10, 31, 32, 63, 64, -2, 127, 128, 255, -129, 0x7FFF, 0xFFFF,
    0x7FFF_FFFF, -0x8000_0000, 0xFFFF_FFFF, i64::MAX, i64::MIN,
];
#[rustfmt::skip]
const FLOAT_EDGES: [f64; 20] = [
    1.0, 0.0, -0.0, -1.0, 0.5, 2.0, -0.9, 0.1, 255.5, -128.5, 65536.0, 2147483647.5, -2147483649.0, 4294967296.0,
    9223372036854775808.0, -9223372036854775808.0, 1.9e19, 1e-45, f64::INFINITY, f64::NAN,
];

impl Generator<'_> {
    /// A small integer may come with bits to spare, which whoever takes it must cut off.
    pub fn value(&mut self, wanted: Ty) {
        let (ty, goes_on) = (wanted.widened(), usize::from(self.context.depth > 0));
        let only = |applies: bool| goes_on * usize::from(applies);
        let is_number = NUMBERS.contains(&ty);
        let forms: [(usize, Form); 14] = [
            (1, |this, ty| this.simplest(ty)),
            (4 * usize::from(is_number), |this, ty| this.constant(ty)),
            (14, |this, ty| this.read(ty)),
            (14 * only(is_number), |this, ty| this.arithmetic(ty)),
            (6 * only(is_number), |this, ty| this.conversion(ty)),
            (2 * only(is_number), |this, ty| this.library_call(ty)),
            (5 * only(ty == Ty::I32), |this, _| this.question()),
            (5 * only(!is_number), |this, ty| this.construct(ty)),
            (2 * goes_on, |this, ty| this.chosen(ty)),
            (2 * goes_on, |this, ty| this.kept_through_statement(ty)),
            (goes_on, |this, ty| this.assigned(ty)),
            (only(!fields_holding(ty).is_empty()), |this, ty| this.field_of_value(ty)),
            (only(BOXED.contains(&ty)), |this, ty| this.unboxed(ty)),
            (5 * only(self.callees.iter().any(|it| it.returns.widened() == ty)), |this, ty| this.result(ty)),
        ];
        self.piece(Piece::Value(ty), |this| {
            let form = this.tape.weighted(forms.into_iter());
            this.nested(
                |context| (context.depth, context.has_stack) = (context.depth - goes_on, true),
                |this| form(this, ty),
            );
        });
    }

    fn simplest(&mut self, ty: Ty) {
        let field = self.shared(ty);
        self.code.token(Ldsfld, field);
    }

    pub fn constant(&mut self, ty: Ty) {
        let integer = match self.tape.below(4) {
            0..=2 => self.tape.among(&INTEGER_EDGES),
            _ => {
                (self.tape.below(1 << 32) as i64).wrapping_mul(0x9E37_79B9_7F4A_7C15_u64 as i64) >> self.tape.below(60)
            }
        };
        let float =
            if ty.is_float() && self.tape.below(3) > 0 { self.tape.among(&FLOAT_EDGES) } else { integer as f64 };
        match ty {
            Ty::I32 => self.code.with(LdcI4, (integer as i32).into()),
            Ty::I64 => self.code.with(LdcI8, integer),
            Ty::Native => self.code.with(LdcI8, integer).op(ConvI),
            Ty::F32 => self.code.with(LdcR4, (float as f32).to_bits().into()),
            _ => self.code.with(LdcR8, float.to_bits() as i64),
        };
    }

    fn read(&mut self, ty: Ty) {
        let ty = if ty == Ty::I32 && self.tape.one_in(4) { self.tape.among(&SMALL) } else { ty };
        let place = self.place(ty, false);
        self.load(place, ty);
    }

    /// A value that IL lets stand beside a `ty`, and widens to one.
    fn value_or_narrower(&mut self, ty: Ty) {
        match ty {
            Ty::Native if self.tape.one_in(3) => self.value(Ty::I32),
            Ty::F64 if self.tape.one_in(6) => self.value(Ty::F32),
            _ => self.value(ty),
        }
    }

    fn operand(&mut self, ty: Ty) {
        if self.tape.one_in(3) { self.constant(ty) } else { self.value(ty) }
    }

    pub fn arithmetic(&mut self, ty: Ty) {
        self.value(ty);
        self.combine(ty);
    }

    /// Changes the number on top of the stack.
    pub fn combine(&mut self, ty: Ty) {
        let opcode = match () {
            () if ty.is_float() && self.takes_risk() => Ckfinite,
            () if ty.is_float() => self.tape.among(&[Add, Sub, Mul, Div, Rem, Neg]),
            () if self.takes_risk() => self.tape.among(&[AddOvf, AddOvfUn, SubOvf, SubOvfUn, MulOvf, MulOvfUn]),
            () => {
                self.tape.among(&[Add, Add, Sub, Mul, And, Or, Xor, Shl, Shr, ShrUn, Div, Rem, DivUn, RemUn, Neg, Not])
            }
        };
        match opcode {
            Neg | Not | Ckfinite => {}
            Shl | Shr | ShrUn => self.operand(Ty::I32),
            Add | Sub | Mul if self.tape.one_in(2) => self.value_or_narrower(ty),
            Div | Rem | DivUn | RemUn if !ty.is_float() && !self.takes_risk() => {
                self.operand(ty);
                if ty == Ty::I32 {
                    self.code.with(LdcI4, 2)
                } else {
                    self.code.with(LdcI8, 2)
                };
                if ty == Ty::Native {
                    self.code.op(ConvI);
                }
                self.code.op(Or);
            }
            _ => self.operand(ty),
        }
        self.code.op(opcode);
    }

    fn conversion(&mut self, to: Ty) {
        let from = self.tape.among(&NUMBERS);
        self.value(from);
        let (plain, checked): (&[Opcode], &[Opcode]) = match to {
            Ty::I32 => (
                &[ConvI4, ConvU4, ConvI1, ConvU1, ConvI2, ConvU2],
                &[
                    ConvOvfI4,
                    ConvOvfU4,
                    ConvOvfI1,
                    ConvOvfU1,
                    ConvOvfI2,
                    ConvOvfU2,
                    ConvOvfI4Un,
                    ConvOvfU4Un,
                    ConvOvfI1Un,
                    ConvOvfU1Un,
                    ConvOvfI2Un,
                    ConvOvfU2Un,
                ],
            ),
            Ty::I64 => (&[ConvI8, ConvU8], &[ConvOvfI8, ConvOvfU8, ConvOvfI8Un, ConvOvfU8Un]),
            Ty::Native => (&[ConvI, ConvU], &[ConvOvfI, ConvOvfU, ConvOvfIUn, ConvOvfUUn]),
            Ty::F32 => (&[ConvR4], &[ConvR4]),
            _ => (&[ConvR8], &[ConvR8]),
        };
        if to.is_float() && !from.is_float() && self.tape.one_in(3) {
            self.code.op(ConvRUn);
        }
        let opcodes = if self.takes_risk() { checked } else { plain };
        self.code.op(self.tape.among(opcodes));
    }

    fn library_call(&mut self, ty: Ty) {
        let class = match ty {
            Ty::I32 => "Int32",
            Ty::I64 => "Int64",
            Ty::Native => "IntPtr",
            Ty::F32 => "Single",
            _ => "Double",
        };
        let (one, two, counted) = (&[ty][..], &[ty, ty][..], &[ty, Ty::I32][..]);
        let (name, parameters) = if ty.is_float() {
            self.tape.among(&[("Abs", one), ("Sqrt", one), ("Floor", one), ("Round", one), ("Truncate", one)])
        } else {
            self.tape.among(&[
                ("Min", two),
                ("Max", two),
                ("PopCount", one),
                ("LeadingZeroCount", one),
                ("RotateLeft", counted),
            ])
        };
        parameters.iter().for_each(|&parameter| self.value(parameter));
        if name == "RotateLeft" {
            // dotnet folds a rotation of constants even unoptimised, and then divides a negative result as if it were
            // positive. A call hides the count from it, though not from ilrun.
            self.call(Call, "Driver::Same", &[Ty::I32], Some(Ty::I32));
        }
        self.call(Call, &format!("System.{class}::{name}"), parameters, Some(ty));
    }

    /// An `int32` that tells something of other values.
    fn question(&mut self) {
        match self.tape.below(7) {
            0..=2 => self.comparison(),
            3 => {
                let array = self.tape.among(&ARRAYS).0;
                self.value(array);
                self.code.op(Ldlen).op(ConvI4);
            }
            4 => {
                self.address(Ty::Pair);
                self.value(Ty::I32);
                self.call(Call, "Pair.:Swap", &[Ty::I32], Some(Ty::I32));
            }
            5 => {
                self.value(Ty::Node);
                self.value(Ty::I32);
                let name = self.tape.among(&["Node.:Step", "IStep.:Step"]);
                self.call(Callvirt, name, &[Ty::I32], Some(Ty::I32));
            }
            _ => {
                self.value(Ty::Object);
                let class = self.module.class(self.tape.among(&["Twig", "Bud", "IStep", "Pair", "System.Int32"]));
                self.code.token(Isinst, class).op(Ldnull).op(CgtUn);
            }
        }
    }

    fn comparands(&mut self) {
        let ty = self.tape.among(&[Ty::I32, Ty::I32, Ty::I32, Ty::I64, Ty::F64, Ty::F32, Ty::Native]);
        self.value(ty);
        self.operand(ty);
    }

    /// Gives 0 or 1.
    pub fn comparison(&mut self) {
        self.comparands();
        self.code.op(self.tape.among(&[Clt, Cgt, Ceq, CltUn, CgtUn]));
        if self.tape.one_in(3) {
            self.code.with(LdcI4, 0).op(Ceq);
        }
    }

    pub fn branch_sometimes(&mut self, target: Label) {
        let opcodes: &[Opcode] = match self.tape.below(8) {
            0 => {
                let ty = self.tape.among(&[Ty::I32, Ty::I64, Ty::Node]);
                self.value(ty);
                &[Brtrue, Brfalse]
            }
            1 => {
                self.comparison();
                &[Brtrue, Brfalse]
            }
            _ => {
                self.comparands();
                &[Blt, Ble, Bgt, Bge, Beq, BneUn, BltUn, BleUn, BgtUn, BgeUn]
            }
        };
        self.code.branch(self.tape.among(opcodes), target);
    }

    /// Writes two pieces of code, of which one runs.
    pub fn either(&mut self, mut write: impl FnMut(&mut Self)) {
        let (other, end) = (self.code.label(), self.code.label());
        self.branch_sometimes(other);
        write(self);
        self.code.branch(Br, end).place(other);
        write(self);
        self.code.place(end);
    }

    fn chosen(&mut self, ty: Ty) {
        self.either(|this| this.value_or_narrower(ty));
        match ty {
            Ty::Native => _ = self.code.op(ConvI),
            Ty::F64 => _ = self.code.op(ConvR8),
            _ => {}
        }
    }

    fn construct(&mut self, ty: Ty) {
        match (ty, ty.element()) {
            _ if ty.is_reference() && self.takes_risk() => _ = self.code.op(Ldnull),
            (_, Some(element)) => {
                if self.takes_risk() {
                    self.below_eight()
                } else {
                    _ = self.code.with(LdcI4, 8)
                }
                self.typed(Newarr, element);
            }
            (Ty::Pair, _) => {
                let (opcode, name, argument) =
                    self.tape.among(&[(Newobj, "Pair.:.ctor", Ty::I32), (Call, "Pair::Cross", ty)]);
                self.value(argument);
                self.value(argument);
                self.call(opcode, name, &[argument; 2], (opcode == Call).then_some(ty));
            }
            (Ty::Node, _) if self.takes_risk() => {
                self.value(Ty::Object);
                self.typed(Castclass, ty);
            }
            (Ty::Node, _) => {
                self.value(Ty::I32);
                let name = self.tape.among(&["Node.:.ctor", "Twig.:.ctor", "Bud.:.ctor"]);
                self.call(Newobj, name, &[Ty::I32], None);
            }
            (Ty::Object, _) if self.tape.one_in(3) => self.value(Ty::Node),
            (Ty::Object, _) => {
                let held = self.tape.among(&BOXED);
                self.value(held);
                self.typed(Box, held);
            }
            _ => self.read(ty),
        }
    }

    /// The statement may change whatever the value was read from.
    fn kept_through_statement(&mut self, ty: Ty) {
        self.value(ty);
        self.nested(|context| context.depth += 1, |this| this.assign(ty));
        if self.tape.one_in(2) {
            self.statement();
        }
    }

    fn assigned(&mut self, ty: Ty) {
        self.value(ty);
        self.code.op(Dup);
        let target = self.variables.iter().find(|it| it.ty.widened() == ty && !it.is_byref && !it.is_counter).copied();
        match target {
            Some(variable) => self.on(variable, Stloc),
            None => self.note(ty),
        }
    }

    fn field_of_value(&mut self, ty: Ty) {
        let field = self.tape.among(&fields_holding(ty));
        self.value(field.0);
        let field = self.field(field, ty);
        self.code.token(Ldfld, field);
    }

    fn unboxed(&mut self, ty: Ty) {
        if self.takes_risk() {
            self.value(Ty::Object);
        } else {
            self.value(ty);
            self.typed(Box, ty);
        }
        if STRUCTS.contains(&ty) && self.tape.one_in(2) {
            self.typed(Unbox, ty);
            self.typed(Ldobj, ty);
        } else {
            self.typed(UnboxAny, ty);
        }
    }

    fn result(&mut self, ty: Ty) {
        let fitting: Vec<_> = self.callees.iter().filter(|callee| callee.returns.widened() == ty).collect();
        let callee = self.tape.among(&fitting);
        self.invoke(callee);
    }

    pub fn invoke(&mut self, callee: &Callee) {
        self.arguments(callee);
        if self.tape.one_in(8) {
            self.code.token(Ldftn, callee.token).token(Calli, self.module.0.stand_alone_sig(&callee.signature));
        } else {
            self.code.token(Call, callee.token);
        }
    }

    pub fn arguments(&mut self, callee: &Callee) {
        let depth = self.context.depth.min(if callee.parameters.len() > 4 { 0 } else { 2 });
        for it in &callee.parameters {
            self.nested(
                |context| context.depth = depth,
                |this| if it.is_byref { this.address(it.ty) } else { this.value(it.ty) },
            );
        }
    }
}
