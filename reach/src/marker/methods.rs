//! What a method needs: its signature, the tokens in its live code, and the library that it imports.

use ilrun_metadata::flags::{method_impls, methods, signatures, types};
use ilrun_metadata::{ClauseKind, Instruction, Opcode, Operand, Table, Token};

use super::{Edge, Item, Marker};
use crate::Result;
use crate::live_code::LiveCode;
use crate::substitutions::Substitute;
use crate::world::{AssemblyId, MethodId, Target};

impl<'a> Marker<'a> {
    pub(super) fn visit_method(&mut self, method: MethodId) -> Result<()> {
        let (assembly, image) = (method.assembly, self.world.image(method.assembly));
        let (row, owner) = (image.method_def(method.row)?, self.world.owner_of(method));
        self.marks.mark(Item::Type(owner), Edge::MEMBER_OF);
        if row.name == ".ctor" {
            self.marks.mark(Item::Instances(owner), Edge::CREATES);
        }
        if self.world.type_flags(owner) & types::BEFORE_FIELD_INIT == 0 {
            self.mark_static_constructor(owner);
        }
        if self.hints(assembly)?.substitutions.get(method.token()).is_none()
            && let Some(code) = self.live_code(method)?
        {
            self.mark_code(assembly, &code)?;
            self.follow_values(method, &code)?;
        }
        self.mark_signature(assembly, row.signature, Edge::USES)?;
        self.mark_generic_parameters(assembly, method.token())?;
        self.mark_attributes(assembly, method.token())?;
        for parameter in image.params_of(method.row).map(|row| Token::new(Table::Param, row)) {
            self.mark_attributes(assembly, parameter)?;
            self.mark_custom_marshaler(assembly, parameter)?;
        }
        if let Some(import) = image.impl_map_of(method.row) {
            self.marks.mark(Item::Library(assembly, image.module_ref(import.scope)?.name), Edge::IMPORTS);
        }
        Ok(())
    }

    /// The body of a method that has one.
    pub(crate) fn live_code(&mut self, MethodId { assembly, row }: MethodId) -> Result<Option<LiveCode<'a>>> {
        let image = self.world.image(assembly);
        let method = image.method_def(row)?;
        if method.rva == 0 || method.impl_flags & method_impls::CODE_TYPE_MASK != method_impls::IL {
            return Ok(None);
        }
        let constant_of = |instruction: Instruction| {
            let (home, token) = match self.world.member(assembly, instruction.token())? {
                Target::Method(method) if !self.is_virtual(method) => (method.assembly, method.token()),
                Target::Field(field) => (field.assembly, field.token()),
                _ => return Ok(None),
            };
            Ok(if let Some(&Substitute::Int(value)) = self.hints(home)?.substitutions.get(token) {
                Some(value)
            } else {
                None
            })
        };
        LiveCode::new(image.method_body(method.rva)?, constant_of).map(Some)
    }

    fn mark_code(&mut self, assembly: AssemblyId, code: &LiveCode) -> Result<()> {
        use Opcode::*;
        let image = self.world.image(assembly);
        for (_, instruction) in code.instructions().filter(|(_, next)| next.opcode.operand() == Operand::Token) {
            let (opcode, token) = (instruction.opcode, instruction.token());
            if let Some(class) = [(Ldstr, "String"), (Newarr, "Array")].iter().find(|(maker, _)| *maker == opcode) {
                self.world
                    .system(class.1)
                    .into_iter()
                    .for_each(|ty| self.marks.mark(Item::Instances(ty), Edge::CREATES));
            }
            match token.table() {
                _ if opcode == Ldstr => {}
                Some(Table::TypeDef | Table::TypeRef | Table::TypeSpec) => {
                    self.mark_type_token(assembly, token, Edge::USES)?
                }
                Some(Table::StandAloneSig) => {
                    self.mark_signature(assembly, image.call_signature(token)?, Edge::USES)?
                }
                _ => {
                    let edge =
                        if matches!(opcode, Ldftn | Ldvirtftn | Ldtoken) { Edge::POINTS_TO } else { Edge::CALLS };
                    if let Target::Method(target) = self.mark_member(assembly, token, edge)? {
                        // A static member of an interface is called through a constraint.
                        let is_static = self.world.method_flags(target) & methods::STATIC != 0;
                        if is_static || matches!(opcode, Callvirt | Ldvirtftn | Ldtoken) {
                            self.mark_callable(target, edge);
                        }
                    }
                }
            }
        }
        for clause in &code.body.clauses {
            if let ClauseKind::Catch(class) = clause.kind {
                self.mark_type_token(assembly, class, Edge::USES)?;
            }
        }
        if !code.body.locals.is_nil() {
            for local in self.world.type_list(assembly, image.stand_alone_sig(code.body.locals.row())?.signature)? {
                self.mark_shape(&local, Edge::USES)?;
            }
        }
        Ok(())
    }

    /// Marks the method or field that a token names, and all that resolving the token takes.
    pub(super) fn mark_member(&mut self, assembly: AssemblyId, token: Token, edge: Edge) -> Result<Target<'a>> {
        let (image, target) = (self.world.image(assembly), self.world.member(assembly, token)?);
        match target {
            Target::Method(method) => self.marks.mark(Item::Method(method), edge),
            Target::Field(field) => self.marks.mark(Item::Field(field), Edge::USES),
            Target::Missing(missing) => self.marks.mark(Item::Missing(missing), edge),
            Target::Undefined => {}
        }
        if token.table() == Some(Table::MethodSpec) {
            let instance = image.method_spec(token.row())?;
            let arguments = self.world.type_list(assembly, instance.instantiation)?;
            let owner =
                if let Target::Method(method) = target { Some((method.assembly, method.token())) } else { None };
            self.mark_generic_arguments(owner, &arguments, Edge::USES)?;
            return self.mark_member(assembly, instance.method, edge);
        }
        self.mark_reference(assembly, token).map(|()| target)
    }

    /// Marks the types that a MemberRef names, but not the member. Other tokens name none.
    pub(super) fn mark_reference(&mut self, assembly: AssemblyId, token: Token) -> Result<()> {
        if token.table() != Some(Table::MemberRef) {
            return Ok(());
        }
        let member = self.world.image(assembly).member_ref(token.row())?;
        if !matches!(member.parent.table(), Some(Table::MethodDef | Table::ModuleRef)) {
            self.mark_type_token(assembly, member.parent, Edge::USES)?;
        }
        if member.signature.first() != Some(&signatures::FIELD) {
            self.mark_signature(assembly, member.signature, Edge::USES)?;
        }
        Ok(())
    }

    /// Marks a method, and its overrides too.
    pub(super) fn mark_callable(&mut self, method: MethodId, edge: Edge) {
        self.marks.mark(Item::Method(method), edge);
        if self.is_virtual(method) {
            self.marks.mark(Item::Slot(method), edge);
        }
    }

    pub(super) fn is_virtual(&self, method: MethodId) -> bool {
        self.world.method_flags(method) & methods::VIRTUAL != 0
    }
}
