//! Calls a method for `MethodBase.Invoke`, through IL that is made for it once and tiers up like any other.

use super::objects::method_of;
use crate::arguments::ObjectSlot;
use ilrun_metadata::Opcode;
use ilrun_metadata::flags::types::BEFORE_FIELD_INIT;
use ilrun_vm::stubs::IlBuilder;
use ilrun_vm::{Member, Method, Object, Result, Signature, Thread, Ty, TypeKind, offsets};

natives! {
    qcall {
        /// `arguments` points at one byref for each parameter. CoreLib has checked them and the target.
        fn RuntimeMethodHandle_InvokeMethod(
            thread, target: ObjectSlot, arguments: usize, signature: ObjectSlot, creates: bool, result: ObjectSlot,
        ) -> Result<()> {
            invoke(thread, method_of(signature.object()?)?, creates, target.get(), arguments)
                .map(|value| result.set(value))
        }
    }
}

/// Calls a method virtually or, if it `creates`, a constructor on a new object. The result comes back boxed.
pub fn invoke(
    thread: &Thread,
    method: Method,
    creates: bool,
    target: Option<Object>,
    arguments: usize,
) -> Result<Option<Object>> {
    if creates && method.owner.attributes & BEFORE_FIELD_INIT == 0 {
        // So that the constructor is not in the trace of a failure.
        thread.initialize(method.owner)?;
    }
    let name = if creates { "<construct>" } else { "<invoke>" };
    let stub = method.stub(name, || invoker(method, creates))?;
    thread.call_for_object(stub, &[Object::address_of(target), arguments])
}

/// Makes `object (object target, void** arguments)`.
fn invoker(method: Method, creates: bool) -> Result<(IlBuilder, Signature)> {
    let (owner, signature, core) = (method.owner, method.signature()?, method.runtime().core());
    let mut il = IlBuilder::default();
    let has_target = signature.has_this && !creates;
    if has_target {
        load_target(&mut il, owner);
    }
    for (index, &parameter) in (0..).zip(&signature.parameters) {
        il.argument(1).int(8 * index).op(Opcode::Add).op(Opcode::LdindI);
        if !matches!(parameter.kind, TypeKind::ByRef(_)) {
            il.typed(Opcode::Ldobj, parameter);
        }
    }
    let call = match () {
        () if creates => Opcode::Newobj,
        () if has_target && !owner.is_value_type() => Opcode::Callvirt,
        () => Opcode::Call,
    };
    il.with(call, Member::Method(method));
    box_result(&mut il, if creates { owner } else { signature.returns })?;
    il.op(Opcode::Ret);
    Ok((il, Signature::new(None, [core.object, core.isize].into(), core.object)))
}

fn load_target(il: &mut IlBuilder, owner: Ty) {
    il.argument(0);
    if owner.nullable_of().is_some() {
        // The box holds a `T`, and the method wants a `Nullable<T>`.
        let copy = il.local(owner);
        il.typed(Opcode::UnboxAny, owner).store(copy).emit(Opcode::Ldloca, copy as i64);
    } else if owner.is_value_type() {
        il.int(offsets::DATA as i32).op(Opcode::Add);
    }
}

fn box_result(il: &mut IlBuilder, ty: Ty) -> Result<()> {
    let runtime = ty.runtime();
    let class = |name| runtime.corelib_type("System.Reflection", name);
    match ty.kind {
        TypeKind::ByRef(target) => {
            let is_valid = il.label();
            il.op(Opcode::Dup).branch(Opcode::Brtrue, is_valid);
            if let Some(helper) = class("InvokerEmitUtil")?.find_nested("ThrowHelper")? {
                il.call(helper.find_method("Throw_NullReference_InvokeNullRefReturned", 0)?);
            }
            return box_result(il.place(is_valid).typed(Opcode::Ldobj, target), target);
        }
        TypeKind::Pointer(_) => {
            il.with(Opcode::Ldstr, Member::Object(ty.object()?)).call(class("Pointer")?.find_method("Box", 2)?)
        }
        TypeKind::FunctionPointer(_) => il.typed(Opcode::Box, runtime.core().isize),
        _ if ty.is_void() => il.op(Opcode::Ldnull),
        _ => il.typed(Opcode::Box, ty),
    };
    Ok(())
}
