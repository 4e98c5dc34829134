//! Writes the methods of a case: a few helpers with any signature, then `Run`, each able to call those before it.

use ilrun_metadata::Opcode::*;
use ilrun_metadata::flags::method_impls::{AGGRESSIVE_INLINING, NO_INLINING};
use ilrun_metadata::flags::methods::{PUBLIC, STATIC};
use ilrun_metadata::write::{Code, Label, Type, locals_signature, method_signature};
use ilrun_metadata::{Element, Opcode, Token};

use crate::tape::{Piece, Tape};
use crate::types::{ARRAYS, Module, NUMBERS, SMALL, STRUCTS, Ty};

#[derive(Clone, Copy)]
pub struct Variable {
    pub ty: Ty,
    pub index: i64,
    pub is_argument: bool,
    /// Whether it holds the address of a `ty`.
    pub is_byref: bool,
    /// Only its loop may change a counter, which is why every loop ends.
    pub is_counter: bool,
}

#[derive(Clone)]
pub struct Callee {
    pub token: Token,
    pub signature: Vec<u8>,
    pub parameters: Vec<Variable>,
    pub returns: Ty,
}

/// What is allowed where the next instruction goes.
#[derive(Clone, Default)]
pub struct Context {
    /// How much further statements and values may nest.
    pub depth: usize,
    pub loops_left: usize,
    pub has_stack: bool,
    pub regions: usize,
    pub in_filter: bool,
    pub in_catch: bool,
    /// Where a jump may go, with the number of regions around each place.
    pub exits: Vec<(Label, usize)>,
}

pub struct Generator<'a> {
    pub module: &'a mut Module,
    pub tape: &'a mut Tape,
    pub callees: &'a [Callee],
    pub code: Code,
    pub variables: Vec<Variable>,
    pub context: Context,
    /// One in this many operations that could throw is left free to.
    caution: usize,
    locals: Vec<Type>,
}

/// Adds a case's methods to the latest type. `Run` is the last.
pub fn write_case(module: &mut Module, tape: &mut Tape) -> Vec<Callee> {
    tape.rewind();
    let mut callees = Vec::new();
    let (helpers, caution) = (tape.below(4), tape.among(&[1000, 12, 4]));
    for number in 0..=helpers {
        let (code, variables, context, locals) = Default::default();
        let generator = Generator { module, tape, callees: &callees, code, variables, context, caution, locals };
        let callee = generator.write((number < helpers).then_some(number));
        callees.push(callee);
    }
    callees
}

impl Generator<'_> {
    fn write(mut self, helper: Option<usize>) -> Callee {
        let (name, returns, count) = match helper {
            Some(number) => (format!("Helper{number}"), self.any_type(), self.tape.among(&[1, 2, 2, 3, 4, 11])),
            None => ("Run".to_owned(), Ty::I64, 3),
        };
        for index in 0..count {
            let ty = if helper.is_some() { self.any_type() } else { [Ty::I32, Ty::I64, Ty::F64][index] };
            let is_byref = helper.is_some() && self.tape.one_in(4);
            self.variables.push(Variable { ty, index: index as i64, is_argument: true, is_byref, is_counter: false });
        }
        let parameters = self.variables.clone();
        let types: Vec<_> = parameters.iter().map(|&parameter| self.declared_type(parameter)).collect();
        let signature = method_signature(false, &self.module.signature(returns), &types);
        let token = self.module.0.add_method(PUBLIC | STATIC, &name, &signature);
        let inlining = self.tape.among(&[0, NO_INLINING, AGGRESSIVE_INLINING]);
        self.module.0.set(token, "impl_flags", inlining.into()).unwrap();

        self.context = Context { depth: 3, loops_left: if helper.is_some() { 1 } else { 2 }, ..Context::default() };
        // A helper that is one expression may be spliced into its caller.
        if helper.is_none() || self.tape.one_in(2) {
            self.body(if helper.is_some() { 2 } else { 4 });
        }
        self.r#return(returns);
        if !self.locals.is_empty() {
            self.code.locals = self.module.0.stand_alone_sig(&locals_signature(&self.locals));
            self.code.init_locals = true;
        }
        self.module.0.set_code(token, &self.code).unwrap();
        Callee { token, signature, parameters, returns }
    }

    fn body(&mut self, size: usize) {
        for _ in 0..=self.tape.below(size + 1) {
            let (ty, is_byref) = (self.any_type(), self.tape.one_in(8));
            self.nested(|context| context.depth = 1, |this| if is_byref { this.address(ty) } else { this.value(ty) });
            let local = self.new_local(ty, is_byref);
            self.on(local, Stloc);
            self.variables.push(local);
        }
        let end = self.code.label();
        self.context.exits.push((end, 0));
        for _ in 0..=self.tape.below(size) {
            self.statement();
        }
        self.code.place(end);
        for variable in self.variables.clone().into_iter().filter(|variable| !variable.is_byref) {
            self.piece(Piece::Statement, |this| {
                if this.tape.below(3) > 0 {
                    this.on(variable, Ldloc);
                    this.note(variable.ty);
                }
            });
        }
    }

    fn r#return(&mut self, ty: Ty) {
        let fits = |callee: &&Callee| callee.returns == ty && callee.parameters.iter().all(|it| !it.is_byref);
        match self.callees.iter().find(fits) {
            Some(callee) if self.tape.one_in(3) => {
                self.arguments(callee);
                self.code.op(Tail).token(Call, callee.token);
            }
            _ => self.value(ty),
        }
        self.code.op(Ret);
    }

    pub fn any_type(&mut self) -> Ty {
        match self.tape.below(12) {
            0..=2 => Ty::I32,
            3 | 4 => self.tape.among(&NUMBERS),
            5 => self.tape.among(&SMALL),
            6..=8 => self.tape.among(&STRUCTS),
            9 => self.tape.among(&[Ty::Node, Ty::Node, Ty::Object]),
            _ => self.tape.among(&ARRAYS).0,
        }
    }

    pub fn takes_risk(&mut self) -> bool {
        self.tape.one_in(self.caution)
    }

    fn declared_type(&mut self, variable: Variable) -> Type {
        let ty = self.module.signature(variable.ty);
        if variable.is_byref { Type::Of(Element::ByRef, ty.into()) } else { ty }
    }

    /// A local that no other code knows of yet.
    pub fn new_local(&mut self, ty: Ty, is_byref: bool) -> Variable {
        let local = Variable { ty, index: self.locals.len() as i64, is_argument: false, is_byref, is_counter: false };
        let declared = self.declared_type(local);
        self.locals.push(declared);
        local
    }

    /// Writes `ldloc`, `stloc` or `ldloca`, or the same for an argument.
    pub fn on(&mut self, variable: Variable, opcode: Opcode) {
        let opcode = match opcode {
            _ if !variable.is_argument => opcode,
            Ldloc => Ldarg,
            Stloc => Starg,
            _ => Ldarga,
        };
        self.code.with(opcode, variable.index);
    }

    pub fn typed(&mut self, opcode: Opcode, ty: Ty) {
        self.code.token(opcode, self.module.token(ty));
    }

    pub fn call(&mut self, opcode: Opcode, name: &str, parameters: &[Ty], returns: Option<Ty>) {
        self.code.token(opcode, self.module.method(name, parameters, returns));
    }

    /// Takes the top of the stack into the hash.
    pub fn note(&mut self, ty: Ty) {
        self.call(Call, "Driver::Note", &[if ty.is_reference() { Ty::Object } else { ty.widened() }], None);
    }

    pub fn nested(&mut self, change: impl FnOnce(&mut Context), write: impl FnOnce(&mut Self)) {
        let outer = self.context.clone();
        change(&mut self.context);
        write(self);
        self.context = outer;
    }

    pub fn piece(&mut self, piece: Piece, write: impl FnOnce(&mut Self)) {
        let start = self.tape.position();
        write(self);
        self.tape.end_piece(piece, start);
    }
}
