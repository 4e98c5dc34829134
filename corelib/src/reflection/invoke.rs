//! Calls a method for `MethodBase.Invoke`, through IL that is made for it once and tiers up like any other.
//!
//! CoreLib passes a target and an array of byrefs. The method's *invoker* loads each argument through its byref, makes
//! an ordinary call, and boxes the result. So no code here knows a calling convention, and an exception passes through
//! as from any call.

use super::objects::method_of;
use ilrun_metadata::Opcode;
use ilrun_metadata::flags::types::BEFORE_FIELD_INIT;
use ilrun_vm::stubs::IlBuilder;
use ilrun_vm::{
    CoreTypes, Implementation, Member, Method, Native, Object, Passed, Result, Signature, Thread, Ty, TypeKind, offsets,
};

natives! {
    generate "System.RuntimeMethodHandle" {
        /// Takes a target, one byref for each parameter, a `Signature`, and whether to construct. CoreLib has checked
        /// them. A native only finds the stub, so that the call itself stays in managed code.
        fn InvokeMethod(method) -> Result<Option<Implementation>> {
            let (core, &[_, _, signature, creates]) = (method.runtime().core(), &*method.signature()?.parameters) else {
                return Ok(None);
            };
            // SAFETY: the native has the signature that it is given below.
            let find = Native::new(|thread, arguments| unsafe {
                let stub = stub_for(thread, method_of(arguments.read(0))?, arguments.read::<u8>(8) != 0);
                stub.map(|stub| arguments.write(0, stub))
            });
            let find = find.into_method(method.owner, "<invoker>", &[signature, creates], core.isize);
            let mut il = IlBuilder::default();
            il.arguments(0..4).call(find);
            il.with(Opcode::Calli, Member::Signature(method.keep(invoker_signature(core)))).op(Opcode::Ret);
            Ok(Some(Implementation::Il(il.finish())))
        }
    }
}

/// Runs a constructor on a new object, given one byref for each parameter.
///
/// # Safety
/// Each points at a value of its parameter's type.
pub unsafe fn construct(thread: &Thread, constructor: Method, arguments: &[*mut u8]) -> Result<Option<Object>> {
    // SAFETY: the caller's promise.
    let passed = [Passed::NULL, unsafe { Passed::pointer(arguments.as_ptr()) }];
    thread.call_for_object(stub_for(thread, constructor, true)?, &passed)
}

/// What calls a method virtually or, if it `creates`, a constructor on a new object, and boxes the result.
fn stub_for(thread: &Thread, method: Method, creates: bool) -> Result<Method> {
    if creates && method.owner.attributes & BEFORE_FIELD_INIT == 0 {
        // So that the constructor is not in the trace of a failure.
        thread.initialize(method.owner)?;
    }
    method.stub(if creates { "<construct>" } else { "<invoke>" }, || invoker(method, creates))
}

/// `object (object target, void** arguments)`.
fn invoker_signature(core: &CoreTypes) -> Signature {
    Signature::new(None, [core.object, core.isize].into(), core.object)
}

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
    Ok((il, invoker_signature(core)))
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
