//! Code that leaves the stack as it found it: assignments, branches, loops and handlers.

use ilrun_metadata::Opcode::*;
use ilrun_metadata::write::{Handler, Label};

use crate::method::{Context, Generator, Variable};
use crate::places::Place;
use crate::tape::Piece;
use crate::types::{ARRAYS, NUMBERS, Ty};

type Form = fn(&mut Generator);

const CAUGHT: [&str; 6] = [
    "System.Exception",
    "System.Object",
    "System.ArithmeticException",
    "System.IndexOutOfRangeException",
    "System.NullReferenceException",
    "Planned",
];

impl Generator<'_> {
    pub fn statement(&mut self) {
        let Context { depth, loops_left, has_stack, in_filter, regions, .. } = self.context;
        let only = |applies: bool| usize::from(depth > 0 && applies);
        let forms: [(usize, Form); 13] = [
            (1, |_| {}),
            (10, |this| this.with_usual_type(Generator::assign)),
            (3, |this| this.with_usual_type(Generator::update)),
            (2, |this| this.with_usual_type(Generator::observe)),
            (4 * usize::from(!self.callees.is_empty()), |this| this.call_helper()),
            (1, |this| this.move_reference()),
            (3 * usize::from(!has_stack && !self.context.exits.is_empty()), |this| this.jump()),
            (if regions > 0 { 3 } else { 0 }, |this| this.throw()),
            (5 * only(true), |this| this.deeper(|this| this.either(Generator::block))),
            (only(true), |this| this.deeper(Generator::switch)),
            (9 * only(loops_left > 0), |this| this.deeper(Generator::r#loop)),
            (6 * only(loops_left > 0 && !has_stack), |this| this.sweep()),
            (5 * only(!has_stack && !in_filter), |this| this.deeper(Generator::protected)),
        ];
        self.piece(Piece::Statement, |this| this.tape.weighted(forms.into_iter())(this));
    }

    fn deeper(&mut self, write: impl FnOnce(&mut Self)) {
        self.nested(|context| context.depth -= 1, write);
    }

    fn block(&mut self) {
        for _ in 0..=self.tape.below(if self.context.has_stack { 1 } else { 2 }) {
            self.statement();
        }
    }

    /// Mostly that of a variable, or of its elements. The values of a statement nest alike wherever it stands.
    fn with_usual_type(&mut self, write: impl FnOnce(&mut Self, Ty)) {
        let ty = if self.tape.one_in(4) { self.any_type() } else { self.tape.among(&self.variables).ty };
        let ty = ty.element().filter(|_| self.tape.below(4) > 0).unwrap_or(ty);
        let depth = if self.context.has_stack { self.context.depth } else { self.tape.among(&[1, 2, 2, 3]) };
        self.nested(|context| (context.depth, context.has_stack) = (depth, true), |this| write(this, ty));
    }

    pub fn assign(&mut self, ty: Ty) {
        let place = self.place(ty, true);
        self.nested(|context| context.depth = context.depth.saturating_sub(1), |this| this.value(ty));
        self.store(place, ty);
    }

    fn update(&mut self, ty: Ty) {
        self.address(ty);
        if NUMBERS.contains(&ty.widened()) {
            self.code.op(Dup);
            self.load(Place::Indirect, ty);
            self.combine(ty.widened());
            self.store(Place::Indirect, ty);
        } else if self.takes_risk() {
            self.typed(Initobj, ty);
        } else {
            self.address(ty);
            self.typed(Cpobj, ty);
        }
    }

    fn observe(&mut self, ty: Ty) {
        self.value(ty);
        self.note(ty);
    }

    fn call_helper(&mut self) {
        let callee = &self.callees[self.tape.below(self.callees.len())];
        self.invoke(callee);
        if self.tape.one_in(6) { _ = self.code.op(Pop) } else { self.note(callee.returns) }
    }

    fn move_reference(&mut self) {
        if let Some(&variable) = self.variables.iter().find(|variable| variable.is_byref) {
            self.address(variable.ty);
            self.on(variable, Stloc);
        }
    }

    fn sometimes(&mut self, write: impl FnOnce(&mut Self)) {
        let skip = self.code.label();
        self.nested(|context| context.depth = context.depth.min(1), |this| this.branch_sometimes(skip));
        write(self);
        self.code.place(skip);
    }

    fn jump(&mut self) {
        let (target, regions) = self.tape.among(&self.context.exits);
        self.sometimes(|this| _ = this.code.branch(if regions == this.context.regions { Br } else { Leave }, target));
    }

    fn throw(&mut self) {
        self.sometimes(|this| {
            if this.context.in_catch && !this.context.has_stack && this.tape.one_in(2) {
                this.code.op(Rethrow);
            } else {
                this.call(Newobj, "Planned.:.ctor", &[], None);
                this.code.op(Throw);
            }
        });
    }

    fn switch(&mut self) {
        let arms: Vec<_> = (0..2 + self.tape.below(2)).map(|_| self.code.label()).collect();
        let cases: Vec<_> = (0..=self.tape.below(6)).map(|_| self.tape.among(&arms)).collect();
        if self.tape.one_in(3) {
            self.value(Ty::I32)
        } else {
            self.below_eight()
        }
        self.code.switch(&cases);
        let end = self.code.label();
        for (index, &arm) in arms.iter().enumerate() {
            self.code.place(arm);
            self.statement();
            if arms.get(index + 1).is_some_and(|next| cases.contains(next)) && self.tape.below(4) > 0 {
                self.code.branch(Br, end);
            }
        }
        self.code.place(end);
    }

    /// Counts up or down in at most nine turns, with its test at either end, and sometimes a second way in.
    fn r#loop(&mut self) {
        let counter = Variable { is_counter: true, ..self.new_local(Ty::I32, false) };
        let own_array = self.variables.iter().find(|it| it.ty.element().is_some() && !it.is_byref).copied();
        let (shared_array, limit) = (self.tape.among(&ARRAYS).0, self.new_local(Ty::I32, false));
        let bound = self.tape.below(4);
        let push_bound = |this: &mut Self| match (bound, own_array) {
            (0, _) => _ = this.code.with(LdcI4, 5),
            (1, _) => this.on(limit, Ldloc),
            (_, array) => {
                let field = this.shared(shared_array);
                this.load(array.map_or(Place::Static(field), Place::Variable), shared_array);
                this.code.op(Ldlen).op(ConvI4);
            }
        };
        if bound == 1 {
            self.nested(|context| context.depth = 0, Generator::below_eight);
            self.on(limit, Stloc);
        }
        let (step, overshoots) = (self.tape.among(&[1, 1, -1, 2, -3]), self.takes_risk());
        if step > 0 {
            let first = if self.takes_risk() { -1 } else { self.tape.among(&[0, 0, 1]) };
            self.code.with(LdcI4, first);
        } else {
            push_bound(self);
            self.code.with(LdcI4, (!overshoots).into()).op(Sub);
        }
        self.on(counter, Stloc);

        let [top, middle, next, test, end] = [(); 5].map(|()| self.code.label());
        let write_test = |this: &mut Self, goes_on: bool, target: Label| {
            this.on(counter, Ldloc);
            if step > 0 {
                push_bound(this)
            } else {
                _ = this.code.with(LdcI4, 0)
            }
            let opcodes = if step < 0 {
                [Blt, Bge]
            } else if overshoots {
                [Bgt, Ble]
            } else {
                [Bge, Blt]
            };
            this.code.branch(opcodes[usize::from(goes_on)], target);
        };
        // With values on the stack, no code may be reached only from further on.
        let shape = self.tape.below(if self.context.has_stack { 3 } else { 6 });
        match shape {
            0 | 1 => {}
            2 => self.nested(|context| context.depth = 0, |this| this.branch_sometimes(middle)),
            _ => _ = self.code.branch(Br, test),
        }
        self.code.place(top);
        if shape == 0 {
            write_test(self, false, end);
        }
        self.variables.push(counter);
        let enter = |context: &mut Context| {
            context.loops_left -= 1;
            context.exits.extend([next, end].map(|label| (label, context.regions)));
        };
        self.nested(enter, |this| {
            this.statement();
            this.code.place(middle);
            this.block();
        });
        self.variables.pop();
        self.code.place(next);
        self.on(counter, Ldloc);
        self.code.with(LdcI4, step).op(Add);
        self.on(counter, Stloc);
        self.code.place(test);
        if shape == 0 {
            _ = self.code.branch(Br, top)
        } else {
            write_test(self, true, top)
        }
        self.code.place(end);
    }

    fn protected(&mut self) {
        let (start, end) = (self.code.here(), self.code.label());
        self.nested(|context| (context.regions, context.in_catch) = (context.regions + 1, false), Generator::block);
        self.code.branch(Leave, end);
        let protected = start..self.code.here();
        let kinds: &[Kind] = self.tape.among(&[
            &[Kind::Catch][..],
            &[Kind::Finally],
            &[Kind::Filter],
            &[Kind::Fault],
            &[Kind::Catch, Kind::Catch],
            &[Kind::Filter, Kind::Catch],
        ]);
        let clauses: Vec<_> = kinds.iter().map(|&kind| self.handler(kind, end)).collect();
        for (handler, body) in clauses {
            self.code.protect(protected.clone(), handler, body);
        }
        self.code.place(end);
    }

    fn handler(&mut self, kind: Kind, end: Label) -> (Handler, std::ops::Range<Label>) {
        let closed = |context: &mut Context| {
            (context.regions, context.in_catch, context.in_filter) = (context.regions + 1, false, kind == Kind::Filter);
            context.exits.clear();
        };
        let handler = match kind {
            Kind::Catch => Handler::Catch(self.module.class(self.tape.among(&CAUGHT))),
            Kind::Finally => Handler::Finally,
            Kind::Fault => Handler::Fault,
            Kind::Filter => {
                let start = self.code.here();
                self.note(Ty::Object);
                self.nested(closed, |this| {
                    this.statement();
                    this.comparison();
                });
                self.code.op(Endfilter);
                Handler::Filter(start)
            }
        };
        let start = self.code.here();
        if matches!(kind, Kind::Finally | Kind::Fault) {
            self.nested(closed, Generator::block);
            self.code.op(Endfinally);
        } else {
            self.note(Ty::Object);
            self.nested(|context| (context.regions, context.in_catch) = (context.regions + 1, true), Generator::block);
            self.code.branch(Leave, end);
        }
        (handler, start..self.code.here())
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Catch,
    Filter,
    Finally,
    Fault,
}
