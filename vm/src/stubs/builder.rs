//! Writes IL whose tokens are types, methods and fields that are already loaded.

use crate::{Handler, IlBody, Implementation, Local, Member, Method, Origin, Signature, Ty};
use ilrun_metadata::{Opcode, encode};
use std::ops::Range;

#[derive(Clone, Copy)]
pub struct Label(usize);

#[derive(Default)]
pub struct IlBuilder {
    code: Vec<u8>,
    members: Vec<Member>,
    locals: Vec<Local>,
    handlers: Vec<Handler>,
    labels: Vec<u32>,
    /// The end of each branch instruction, and where it goes.
    branches: Vec<(u32, Label)>,
}

impl IlBuilder {
    pub fn offset(&self) -> u32 {
        self.code.len() as u32
    }

    pub fn emit(&mut self, opcode: Opcode, operand: i64) -> &mut Self {
        encode(&mut self.code, opcode, operand);
        self
    }

    pub fn op(&mut self, opcode: Opcode) -> &mut Self {
        self.emit(opcode, 0)
    }

    /// An instruction that takes a token.
    pub fn with(&mut self, opcode: Opcode, member: Member) -> &mut Self {
        self.members.push(member);
        self.emit(opcode, self.members.len() as i64 - 1)
    }

    pub fn typed(&mut self, opcode: Opcode, ty: Ty) -> &mut Self {
        self.with(opcode, Member::Type(ty))
    }

    pub fn call(&mut self, method: Method) -> &mut Self {
        self.with(Opcode::Call, Member::Method(method))
    }

    pub fn int(&mut self, value: i32) -> &mut Self {
        self.emit(Opcode::LdcI4, value.into())
    }

    pub fn argument(&mut self, index: usize) -> &mut Self {
        self.emit(Opcode::Ldarg, index as i64)
    }

    pub fn arguments(&mut self, indexes: Range<usize>) -> &mut Self {
        indexes.fold(self, IlBuilder::argument)
    }

    /// Adds a local, which starts as zero.
    pub fn local(&mut self, ty: Ty) -> usize {
        self.add_local(Local { ty, pinned: false })
    }

    pub fn add_local(&mut self, local: Local) -> usize {
        self.locals.push(local);
        self.locals.len() - 1
    }

    pub fn load(&mut self, local: usize) -> &mut Self {
        self.emit(Opcode::Ldloc, local as i64)
    }

    pub fn store(&mut self, local: usize) -> &mut Self {
        self.emit(Opcode::Stloc, local as i64)
    }

    pub fn label(&mut self) -> Label {
        self.labels.push(0);
        Label(self.labels.len() - 1)
    }

    pub fn place(&mut self, label: Label) -> &mut Self {
        self.labels[label.0] = self.offset();
        self
    }

    pub fn branch(&mut self, opcode: Opcode, target: Label) -> &mut Self {
        self.emit(opcode, 0);
        self.branches.push((self.offset(), target));
        self
    }

    /// Adds a handler. Inner ones come first.
    pub fn handler(&mut self, handler: Handler) {
        self.handlers.push(handler);
    }

    pub fn finish(mut self) -> IlBody {
        for &(end, label) in &self.branches {
            let distance = self.labels[label.0].wrapping_sub(end);
            self.code[end as usize - 4..end as usize].copy_from_slice(&distance.to_le_bytes());
        }
        let (locals, handlers) = (self.locals, self.handlers);
        IlBody {
            code: self.code.into(),
            locals,
            init_locals: true,
            handlers,
            tokens: Some(Box::new(self.members)),
            is_stub: true,
            has_loaded: false,
        }
    }

    /// Makes a method of `owner` with this body.
    pub fn into_method(self, owner: Ty, name: &'static str, signature: Signature) -> Method {
        Method::generate(owner, name, Origin::Generated, signature, Some(Implementation::Il(self.finish())))
    }
}
