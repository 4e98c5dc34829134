//! Replaces a call of a property accessor that only moves one field with the access itself.
//!
//! Such a method fails only on a null receiver, which is its caller's fault, so no stack trace misses it and it
//! need never be prepared, counted or compiled.

use super::Translator;
use super::leaves::leaf;
use super::memory::Access;
use crate::Located;
use ilrun_metadata::Token;
use ilrun_metadata::flags::method_impls::{NO_INLINING, SYNCHRONIZED};
use ilrun_metadata::flags::methods::SPECIAL_NAME;
use ilrun_metadata::flags::types::BEFORE_FIELD_INIT;
use ilrun_vm::{Member, Method, Origin, Result, Tokens};
use std::sync::atomic::Ordering::Relaxed;

const LDARG_0: u8 = 0x02;
const LDARG_1: u8 = 0x03;
const RET: u8 = 0x2A;
const LDFLD: u8 = 0x7B;
const STFLD: u8 = 0x7D;

impl Translator<'_> {
    /// Expands a call that is not virtual, of an accessor or another leaf. If it gives false, it has changed nothing.
    pub(super) fn accessor(&mut self, method: Method) -> Result<bool> {
        if method.is_never_spliced.load(Relaxed) {
            return Ok(false);
        }
        self.splicing(method, |this| {
            Ok(this.field_accessor(method)? || leaf(method).map(|body| this.call_leaf(&body)).transpose()?.is_some())
        })
    }

    /// Lets `expand` try to replace a call, unless the user has asked for it to stay one.
    pub(super) fn splicing(&mut self, callee: Method, expand: impl FnOnce(&mut Self) -> Result<bool>) -> Result<bool> {
        let runtime = callee.runtime();
        let is_spliced = !callee.is_editable() && runtime.executor.may_splice(callee) && expand(self)?;
        if is_spliced && runtime.events.is_shown() {
            self.spliced.push(Located { il_offset: self.offset, item: callee });
        }
        Ok(is_spliced)
    }

    fn field_accessor(&mut self, method: Method) -> Result<bool> {
        let (owner, assembly) = (method.owner, method.owner.assembly);
        let is_plain = method.flags & SPECIAL_NAME != 0 && method.impl_flags & (NO_INLINING | SYNCHRONIZED) == 0;
        if !is_plain || method.origin != Origin::Definition || method.is_static() || method.is_constructor() {
            return Ok(false);
        }
        let body = assembly.image().method_def(method.row).and_then(|row| assembly.image().method_body(row.rva));
        let (access, token) = match body.map(|body| body.code) {
            Ok(&[LDARG_0, LDFLD, a, b, c, d, RET]) => (Access::Load, [a, b, c, d]),
            Ok(&[LDARG_0, LDARG_1, STFLD, a, b, c, d, RET]) => (Access::Store, [a, b, c, d]),
            _ => return Ok(false),
        };
        let token = Token(u32::from_le_bytes(token));
        let Ok(Member::Field(field)) = method.scope().resolve(token) else { return Ok(false) };
        let (signature, held) = (method.signature()?, field.repr().ok());
        let is_exact = match (access, &*signature.parameters) {
            (Access::Load, []) => signature.result == held,
            (Access::Store, [value]) => signature.result.is_none() && Some(value.repr()) == held,
            _ => false,
        };
        // A struct's method may be what runs its static constructor, and any method its module's initialiser.
        let initializes =
            (owner.is_value_type() && owner.attributes & BEFORE_FIELD_INIT == 0 && owner.has_static_constructor())
                || (assembly != self.method.owner.assembly && assembly.module_type()?.has_static_constructor());
        if !is_exact || initializes || field.owner != owner || field.is_static() {
            return Ok(false);
        }
        self.field(access, field, true).map(|()| true)
    }
}
