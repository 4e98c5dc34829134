//! Calls of every kind, `newobj`, and function pointers.

use super::Translator;
use super::blanks::{self, callee_for, refuse_if};
use super::stack::{Source, Value};
use crate::{Call, Callee, Inst, Operand, Place};
use ilrun_metadata::{Element, Opcode, Token};
use ilrun_vm::{
    Error, Helper, Implementation, Member, Method, Origin, Ptr, Repr, Result, Scalar, Signature, Ty, stubs,
};
use smallvec::SmallVec;

type Arguments = SmallVec<[Operand; 3]>;

/// Whether a method's IL has the bytes of the `tail.` prefix anywhere.
fn may_make_tail_calls(method: Method) -> bool {
    let is_prefix = |pair: &[u8]| pair == [0xFE, 0x14];
    matches!(method.implementation(), Ok(Implementation::Il(il)) if !il.is_stub && il.code.windows(2).any(is_prefix))
}

impl Translator<'_> {
    /// Pops the arguments from `first` on, and leaves room for those before.
    fn pop_arguments(&mut self, signature: &Signature, first: usize) -> Result<Arguments> {
        let mut args: Arguments = smallvec::smallvec![Operand::ZERO; signature.slots.len()];
        for (arg, slot) in args.iter_mut().zip(&signature.slots).skip(first).rev() {
            *arg = self.pop_as(slot.repr)?;
        }
        self.method.has_blanks().then(|| blanks::check_arguments(&args)).transpose()?;
        Ok(args)
    }

    fn emit_call(&mut self, callee: Callee, signature: Ptr<Signature>, args: Arguments) {
        self.spill_aliased();
        let returns_next = self.decode(self.next).is_ok_and(|next| next.opcode == Opcode::Ret);
        let is_tail = self.prefixes.tail
            && returns_next
            && self.stack.is_empty()
            && self.may_drop_frame(&signature)
            && (!self.il.is_stub || matches!(callee, Callee::Direct(target) if may_make_tail_calls(target)));
        let dst = signature.result.map(|repr| self.push_result(repr));
        self.emit(Inst::Call(Box::new(Call { callee, signature, args, dst, is_tail })));
    }

    fn may_drop_frame(&mut self, callee: &Signature) -> bool {
        callee.result == self.signature.result && self.block().unwind.is_none() && !self.flow.uses_scratch
    }

    fn new_site(&mut self) -> u32 {
        self.call_sites += 1;
        self.call_sites - 1
    }

    /// `call` and `callvirt`.
    pub(super) fn call(&mut self, mut method: Method, mut is_virtual: bool) -> Result<()> {
        if let Some(ty) = self.prefixes.constrained {
            (method, is_virtual) = self.constrain(ty, method, is_virtual)?;
        }
        if method.is_static() || !is_virtual {
            if method.is_abstract() {
                return Err(Error::bad_image(format!(
                    "'{}' calls the abstract method '{method}' directly.",
                    self.method
                )));
            }
            // The method's own class may have put another into its slot.
            let is_replaceable = self.is_checked && !method.is_static() && !method.owner.is_interface();
            return self.call_direct(if is_replaceable { method.owner.implementation_of(method)? } else { method });
        }
        let is_overridable = method.is_virtual() && !method.is_final() && !method.owner.is_sealed();
        if self.intrinsic(method)? || (!is_overridable && !method.owner.is_value_type() && self.accessor(method)?) {
            return Ok(());
        }
        let signature = method.shared_signature()?;
        let receiver = self.peek(signature.slots.len() - 1)?;
        let args = self.pop_arguments(&signature, 0)?;
        let callee = if method.owner.is_delegate() && method.name() == "Invoke" {
            Callee::Delegate { site: self.new_site() }
        } else if let Source::Boxed(ty, _) = receiver.source {
            Callee::Direct(callee_for(ty, method)?.boxed_entry()?)
        } else if is_overridable {
            Callee::Virtual { method, site: self.new_site() }
        } else {
            if !receiver.is_non_null() {
                self.check_not_null(args[0]);
            }
            Callee::Direct(method)
        };
        self.emit_call(callee, signature, args);
        Ok(())
    }

    pub(super) fn call_direct(&mut self, method: Method) -> Result<()> {
        // What is known of a type is what its `RuntimeType` overrides these with.
        let skips_override = method.is_virtual() && !method.is_final() && method.owner.is_core("System", "Type");
        if (!skips_override && self.intrinsic(method)?) || self.accessor(method)? {
            return Ok(());
        }
        let signature = method.shared_signature()?;
        let args = self.pop_arguments(&signature, 0)?;
        self.emit_call(Callee::Direct(method), signature, args);
        Ok(())
    }

    /// Applies `constrained.`: fits the receiver to the method that will run, and tells whether the call
    /// is still virtual.
    fn constrain(&mut self, ty: Ty, method: Method, is_virtual: bool) -> Result<(Method, bool)> {
        if method.is_static() {
            return Ok((callee_for(ty, method)?, false));
        }
        let is_hash = method.name() == "GetHashCode" && method.owner.element == Some(Element::Object);
        let ty = if is_hash { ty.underlying() } else { ty };
        let is_sealed = ty.is_sealed() && ty.is_named() && !ty.is_delegate();
        let is_exact = ty.is_value_type() || (is_sealed && !ty.lacks_but_asks(method)?);
        let target = if is_exact { callee_for(ty, method)? } else { method };
        if ty.is_value_type() && target.owner == ty {
            return Ok((target, false));
        }
        // The receiver lies under the arguments, so it is worked out on top and put back.
        let above = method.signature()?.slots.len() - 1;
        let depth = self.stack.len().wrapping_sub(above + 1);
        self.stack.push(self.peek(above)?);
        self.load_indirect(ty.repr())?;
        self.r#box(ty)?;
        let receiver = self.pop()?;
        self.stack[depth] = if above == 0 && !matches!(receiver.source, Source::Boxed(..)) {
            receiver
        } else {
            let (src, dst) = (self.operand(receiver)?, self.scratch(receiver.repr));
            self.emit(Inst::Move { dst, src });
            Value::of(receiver.repr, dst)
        };
        if is_exact {
            let receiver = self.operand(self.stack[depth])?;
            self.check_not_null(receiver);
        }
        Ok((target, is_virtual && !is_exact))
    }

    pub(super) fn call_indirect(&mut self, token: Token) -> Result<()> {
        let Member::Signature(signature) = self.resolve(token)? else {
            return Err(self.invalid("the token is not a signature"));
        };
        if signature.is_unmanaged() {
            refuse_if(self.method.has_blanks())?;
            return self.call_direct(self.method.runtime().library.unmanaged_call(self.method, &signature)?);
        }
        let pointer = self.pop_scalar(Scalar::I64)?;
        let args = self.pop_arguments(&signature, 0)?;
        self.check_not_null(pointer);
        self.emit_call(Callee::Indirect(pointer), signature, args);
        Ok(())
    }

    /// `jmp`: a tail call with this method's own arguments.
    pub(super) fn jump_to(&mut self, method: Method) -> Result<()> {
        self.load_all_arguments();
        let signature = method.shared_signature()?;
        let (args, is_tail) = (self.pop_arguments(&signature, 0)?, self.may_drop_frame(&signature));
        let dst = signature.result.map(|repr| self.push_result(repr));
        self.emit(Inst::Call(Box::new(Call { callee: Callee::Direct(method), signature, args, dst, is_tail })));
        self.r#return()
    }

    pub(super) fn load_all_arguments(&mut self) {
        (0..self.signature.slots.len() as u32).for_each(|index| self.load_variable(crate::Reg(index)));
    }

    pub(super) fn new_object(&mut self, constructor: Method) -> Result<()> {
        let (ty, signature) = (constructor.owner.original()?, constructor.shared_signature()?);
        if constructor.origin == Origin::Generated && ty.is_array() {
            return self.call_direct(constructor);
        }
        if !signature.has_this || (ty.is_abstract() && self.is_verifying) {
            return Err(self.invalid("newobj needs the constructor of a class that is not abstract"));
        }
        if ty.is_abstract() {
            let what = if ty.is_interface() { "interfaces" } else { "abstract classes" };
            return Err(Error::raise(
                "System.InvalidOperationException",
                format!("Instances of {what} cannot be created."),
            ));
        }
        if ty.element == Some(Element::String) {
            return self.call_direct(ty.find_overload("Ctor", &signature.parameters)?);
        }
        if ty.repr() == ty.repr().widened() && self.splicing(constructor, |this| this.construct_by_leaf(constructor))? {
            return Ok(());
        }
        let mut args = self.pop_arguments(&signature, 1)?;
        let reg = self.new_reg(ty.repr());
        if ty.is_value_type() {
            let place = self.local_place(reg, 0);
            self.regs[reg].is_transient = true;
            self.emit(Inst::Clear { place, repr: ty.repr() });
            args[0] = self.operand(Value { repr: Repr::Scalar(Scalar::ByRef), source: Source::Address(reg, 0) })?;
        } else {
            self.emit(Inst::New { dst: reg, ty });
            args[0] = reg.into();
        }
        if !(ty.is_delegate() && self.bind_delegate(ty, &args)?) {
            self.emit_call(Callee::Direct(constructor), signature, args);
        }
        if ty.repr() == ty.repr().widened() {
            self.stack.push(Value::of(ty.repr(), reg));
        } else {
            let place = self.local_place(reg, 0);
            self.load(place, ty.repr());
        }
        Ok(())
    }

    /// Fills in a new delegate, given its constructor's arguments.
    fn bind_delegate(&mut self, ty: Ty, args: &[Operand]) -> Result<bool> {
        let &[delegate, target, pointer] = args else { return Ok(false) };
        let Operand::Method(method) = pointer else {
            self.helper_into(None, Helper::BindDelegate, args);
            return Ok(true);
        };
        let (target, entry, auxiliary) = if stubs::is_open_binding(ty, method)? {
            (delegate, stubs::open_entry(method)?, pointer)
        } else {
            if !method.is_static() {
                self.check(
                    crate::Cond::Eq,
                    crate::Num::I64,
                    target,
                    Operand::ZERO,
                    ilrun_vm::Fault::NullDelegateTarget,
                );
            }
            (target, method.boxed_entry()?, Operand::ZERO)
        };
        let fields = ty.runtime().core().fields();
        let keeper = method.lifetime.keeper().map(|it| (fields.delegate_keeper, Scalar::Ref, Operand::Object(it)));
        for (offset, scalar, src) in [
            (fields.delegate_target, Scalar::Ref, target),
            (fields.delegate_method, Scalar::I64, Operand::Method(entry)),
            (fields.delegate_auxiliary, Scalar::I64, auxiliary),
        ]
        .into_iter()
        .chain(keeper)
        {
            self.emit(Inst::Store {
                place: Place::Field { object: delegate, offset },
                repr: Repr::Scalar(scalar),
                src,
                volatile: false,
            });
        }
        Ok(true)
    }

    pub(super) fn load_function(&mut self, method: Method) -> Result<()> {
        let method = self.prefixes.constrained.map_or(Ok(method), |ty| callee_for(ty, method))?;
        if method.is_static() && method.has_attribute("System.Runtime.InteropServices", "UnmanagedCallersOnlyAttribute")
        {
            let dst = self.push_result(Repr::Scalar(Scalar::I64));
            self.helper_into(Some(dst), Helper::NativeEntry, &[Operand::Method(method)]);
        } else {
            self.stack.push(Value::new(Scalar::I64, Operand::Method(method)));
        }
        Ok(())
    }

    pub(super) fn load_virtual_function(&mut self, method: Method) -> Result<()> {
        let receiver = self.pop_scalar(Scalar::Ref)?;
        if !method.is_virtual() {
            self.check_not_null(receiver);
            return self.load_function(method);
        }
        let dst = self.push_result(Repr::Scalar(Scalar::I64));
        self.helper_into(Some(dst), Helper::CallTarget, &[Operand::Method(method), receiver]);
        Ok(())
    }
}
