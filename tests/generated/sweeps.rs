//! Long, tight loops over the arrays of `Rows`: what gets versioned, vectorised or nested, and near misses of it.

use ilrun_metadata::Opcode::{self, *};
use ilrun_metadata::write::Label;

use crate::method::{Generator, Variable};
use crate::places::Place;
use crate::tape::Piece;
use crate::types::Ty;

/// Each kind of array, with a way to read its elements.
const ROWS: [(Ty, Ty); 9] = [
    (Ty::Ints, Ty::I32),
    (Ty::Ints, Ty::I32),
    (Ty::Bytes, Ty::U8),
    (Ty::Bytes, Ty::I8),
    (Ty::Shorts, Ty::I16),
    (Ty::Shorts, Ty::U16),
    (Ty::Longs, Ty::I64),
    (Ty::Singles, Ty::F32),
    (Ty::Doubles, Ty::F64),
];
const BRANCHES: [Opcode; 10] = [Blt, Ble, Bgt, Bge, Beq, BneUn, BltUn, BleUn, BgtUn, BgeUn];
/// An index stays this close to the counter, which mostly stays as far from the ends.
const MARGIN: i64 = 8;

struct Sweep {
    /// Each with the type of its elements.
    rows: Vec<(Variable, Ty)>,
    /// One for each of the types that the elements have on the stack, and for `I32` and `I64`.
    fixed: Vec<Variable>,
    counter: Variable,
    /// Goes up by one in each turn.
    follower: Variable,
    /// Is below [`MARGIN`].
    shift: Variable,
    total: Variable,
    has_margin: bool,
    end: Label,
}

impl Generator<'_> {
    pub fn sweep(&mut self) {
        let sweep = self.prepare_sweep();
        let Sweep { counter, follower, shift, has_margin, .. } = sweep;
        let step = self.tape.weighted([(12, 1), (2, -1), (1, 2), (1, -3), (1, 0)].into_iter());
        let [low, high] = [(); 2].map(|()| self.new_local(Ty::I32, false));
        let (margin, length_is_read) = (if has_margin { MARGIN } else { 0 }, self.tape.one_in(2));
        let first = margin - i64::from(self.takes_risk());
        self.code.with(LdcI4, first);
        self.on(low, Stloc);
        let spare = margin + self.tape.among(&[0, 0, 1, 5]);
        let push_high = |this: &mut Self| {
            this.on(sweep.rows[0].0, Ldloc);
            this.code.op(Ldlen).op(ConvI4).with(LdcI4, spare).op(Sub);
        };
        push_high(self);
        self.on(high, Stloc);
        self.on(if step < 0 { high } else { low }, Ldloc);
        self.code.with(LdcI4, (step < 0).into()).op(Sub);
        self.on(counter, Stloc);
        self.on(low, Ldloc);
        self.on(follower, Stloc);

        let narrowing =
            self.tape.one_in(10).then(|| if step < 0 { ConvI2 } else { self.tape.among(&[ConvI2, ConvU1]) });
        let advance = |this: &mut Self| {
            this.on(follower, Ldloc);
            this.code.with(LdcI4, 1).op(Add);
            this.on(follower, Stloc);
            this.on(counter, Ldloc);
            // A step of zero stands for one that is not a constant.
            if step == 0 {
                this.on(shift, Ldloc);
                this.code.with(LdcI4, 1).op(Or);
            } else {
                this.code.with(LdcI4, step);
            }
            this.code.op(Add);
            narrowing.into_iter().for_each(|opcode| _ = this.code.op(opcode));
            this.on(counter, Stloc);
        };
        let [top, test] = [(); 2].map(|()| self.code.label());
        if !self.tape.one_in(6) {
            self.code.branch(Br, test);
        }
        self.code.place(top);
        for _ in 0..=self.tape.among(&[0, 0, 1, 2]) {
            self.piece(Piece::Turn, |this| this.turn(&sweep));
        }
        if self.tape.one_in(5) {
            self.inner_loop(&sweep);
        }
        if self.tape.one_in(8) {
            let usual = self.code.label();
            self.element(&sweep, Ty::I32);
            self.code.with(LdcI4, 15).op(And).branch(Brtrue, usual);
            self.on(sweep.total, Ldloc);
            self.note(sweep.total.ty);
            advance(self);
            self.code.branch(Br, test).place(usual);
        }
        advance(self);
        self.code.place(test);
        self.on(counter, Ldloc);
        match () {
            () if step < 0 => self.on(low, Ldloc),
            () if length_is_read => push_high(self),
            () => self.on(high, Ldloc),
        }
        let opcodes =
            if step < 0 { [Bge, Bge, Bge, Bgt] } else { [Blt, Blt, BltUn, if spare > 0 { Ble } else { Blt }] };
        self.code.branch(self.tape.among(&opcodes), top).place(sweep.end);
        for variable in [counter, follower, sweep.total] {
            self.on(variable, Ldloc);
            self.note(variable.ty);
        }
    }

    /// A few more turns on the same elements, which makes the sweep an outer loop.
    fn inner_loop(&mut self, sweep: &Sweep) {
        let (rest, [top, test]) = (self.new_local(Ty::I32, false), [(); 2].map(|()| self.code.label()));
        self.element(sweep, Ty::I32);
        self.code.with(LdcI4, 15).op(And);
        self.on(rest, Stloc);
        self.code.branch(Br, test).place(top);
        self.piece(Piece::Turn, |this| this.turn(sweep));
        self.on(rest, Ldloc);
        self.code.with(LdcI4, 1).op(Shr);
        self.on(rest, Stloc);
        self.code.place(test);
        self.on(rest, Ldloc);
        self.code.branch(Brtrue, top);
    }

    fn prepare_sweep(&mut self) -> Sweep {
        let (usual, mut rows) = (self.tape.among(&ROWS), Vec::new());
        for _ in 0..=self.tape.below(3) {
            let (array, element) = if self.tape.one_in(4) { self.tape.among(&ROWS) } else { usual };
            let which = if self.takes_risk() { 2 } else { self.tape.below(2) };
            self.code.with(LdcI4, which as i64);
            self.call(Call, &format!("Rows::{array:?}"), &[Ty::I32], Some(array));
            rows.push((self.keep(array), element));
        }
        let mut fixed: Vec<Variable> = Vec::new();
        for ty in rows.iter().map(|row| row.1.widened()).chain([usual.1.widened(), Ty::I32, Ty::I64]) {
            if fixed.iter().all(|known| known.ty != ty) {
                self.nested(|context| context.depth = 0, |this| this.value(ty));
                fixed.push(self.keep(ty));
            }
        }
        self.nested(|context| context.depth = 0, Generator::below_eight);
        let (shift, gathered) = (self.keep(Ty::I32), self.tape.among(&[usual.1.widened(), Ty::I32, Ty::I64]));
        self.nested(|context| context.depth = 0, |this| this.value(gathered));
        let (total, [counter, follower]) = (self.keep(gathered), [(); 2].map(|()| self.new_local(Ty::I32, false)));
        Sweep { rows, fixed, counter, follower, shift, total, has_margin: self.tape.one_in(2), end: self.code.label() }
    }

    /// Takes the top of the stack into a new local.
    fn keep(&mut self, ty: Ty) -> Variable {
        let local = self.new_local(ty, false);
        self.on(local, Stloc);
        local
    }

    /// A part of what each turn does.
    fn turn(&mut self, sweep: &Sweep) {
        let (skip, total) = (self.code.label(), sweep.total);
        match self.tape.below(12) {
            0..=4 => {
                let (row, element) = self.tape.among(&sweep.rows);
                self.on(row, Ldloc);
                self.place_in_row(sweep);
                self.term(sweep, element.widened(), 2);
                self.store(Place::Element, element);
            }
            5 | 6 => self.gather(sweep),
            7 => {
                self.branch_on_terms(sweep, skip);
                self.gather(sweep);
            }
            8 => {
                self.term(sweep, total.ty, 1);
                let candidate = self.keep(total.ty);
                self.on(candidate, Ldloc);
                self.on(total, Ldloc);
                self.code.branch(self.tape.among(&BRANCHES), skip);
                self.on(candidate, Ldloc);
                self.on(total, Stloc);
            }
            9 | 10 => {
                let ty = self.tape.among(&sweep.rows).1.widened();
                self.element(sweep, ty);
                self.term(sweep, ty, 0);
                self.code.branch(self.tape.among(&[Beq, Beq, BneUn, Bgt, BltUn]), sweep.end);
            }
            _ => {
                let arms = [(); 4].map(|()| self.code.label());
                self.element(sweep, Ty::I32);
                self.code.with(LdcI4, 7).op(And).op(Dup).with(LdcI4, 5).op(Cgt).op(Mul).with(LdcI4, 5).op(Rem);
                self.code.with(LdcI4, self.tape.below(4) as i64).op(Add).switch(&arms);
                for arm in arms {
                    self.code.branch(Br, skip).place(arm);
                    self.gather(sweep);
                }
            }
        }
        self.code.place(skip);
    }

    fn gather(&mut self, sweep: &Sweep) {
        self.on(sweep.total, Ldloc);
        self.term(sweep, sweep.total.ty, 1);
        self.operator(sweep.total.ty);
        self.on(sweep.total, Stloc);
    }

    fn operator(&mut self, ty: Ty) {
        let opcodes = if ty.is_float() { &[Add, Sub, Mul, Div][..] } else { &[Add, Add, Sub, Mul, And, Or, Xor] };
        self.code.op(self.tape.among(opcodes));
    }

    fn branch_on_terms(&mut self, sweep: &Sweep, target: Label) {
        let (ty, depth) = (self.tape.among(&sweep.rows).1.widened(), self.tape.below(2));
        self.element(sweep, ty);
        self.term(sweep, ty, depth);
        self.code.branch(self.tape.among(&BRANCHES), target);
    }

    fn place_in_row(&mut self, sweep: &Sweep) {
        let (is_near, follows) = (sweep.has_margin || self.takes_risk(), self.tape.one_in(8));
        self.on(if follows { sweep.follower } else { sweep.counter }, Ldloc);
        match self.tape.below(if is_near { 12 } else { 1 }) {
            0..=5 => return,
            6..=8 => _ = self.code.with(LdcI4, self.tape.among(&[1, 1, 3, 4, MARGIN - 1])),
            9 | 10 => self.on(sweep.shift, Ldloc),
            _ => {
                let factor = if self.takes_risk() { 2 } else { 0 };
                self.code.with(LdcI4, factor).op(Mul);
                self.code.with(LdcI4, self.tape.among(&[0, 20]));
            }
        }
        self.code.op(self.tape.among(&[Add, Add, Sub]));
    }

    fn element(&mut self, sweep: &Sweep, ty: Ty) {
        let (row, element) = self.tape.among(&sweep.rows);
        self.on(row, Ldloc);
        self.place_in_row(sweep);
        self.load(Place::Element, element);
        self.convert(element.widened(), ty);
    }

    fn convert(&mut self, from: Ty, to: Ty) {
        self.code.op(match to {
            _ if from == to => return,
            Ty::I32 => ConvI4,
            Ty::I64 => self.tape.among(&[ConvI8, ConvU8]),
            Ty::F32 => ConvR4,
            _ => ConvR8,
        });
    }

    /// A value of a type that is in [`Sweep::fixed`].
    fn term(&mut self, sweep: &Sweep, ty: Ty, depth: usize) {
        self.piece(Piece::Term(ty), |this| this.any_term(sweep, ty, depth));
    }

    fn any_term(&mut self, sweep: &Sweep, ty: Ty, depth: usize) {
        match self.tape.below(if depth == 0 { 8 } else { 20 }) {
            0..=3 => self.element(sweep, ty),
            4 | 5 => self.constant(ty),
            6 => self.on(*sweep.fixed.iter().find(|fixed| fixed.ty == ty).expect("each type has one"), Ldloc),
            7 => {
                let variable = self.tape.among(&[sweep.counter, sweep.counter, sweep.follower, sweep.total]);
                self.on(variable, Ldloc);
                self.convert(variable.ty, ty);
            }
            8 | 9 if !ty.is_float() => {
                self.term(sweep, ty, depth - 1);
                match self.tape.among(&[1, 3, 7, 8, 15, 16, 31, 33, 0]) {
                    0 => self.on(sweep.shift, Ldloc),
                    count => _ = self.code.with(LdcI4, count),
                }
                self.code.op(self.tape.among(&[Shl, Shr, ShrUn]));
            }
            10 | 11 if !ty.is_float() => {
                self.term(sweep, Ty::I32, depth - 1);
                self.code.op(self.tape.among(&[ConvU1, ConvI1, ConvU2, ConvI2, Neg, Not]));
                self.convert(Ty::I32, ty);
            }
            12 => {
                let [otherwise, end] = [(); 2].map(|()| self.code.label());
                self.branch_on_terms(sweep, otherwise);
                self.term(sweep, ty, 0);
                self.code.branch(Br, end).place(otherwise);
                self.term(sweep, ty, 0);
                self.code.place(end);
            }
            13 => {
                let compared = self.tape.among(&sweep.rows).1.widened();
                (0..2).for_each(|_| self.term(sweep, compared, depth - 1));
                self.code.op(self.tape.among(&[Ceq, Clt, Cgt, CltUn, CgtUn]));
                self.convert(Ty::I32, ty);
            }
            _ => {
                (0..2).for_each(|_| self.term(sweep, ty, depth - 1));
                self.operator(ty);
            }
        }
    }
}
