//! Makes objects of types that are known only at run time.

use super::objects::{TypeObject, type_of, types_at};
use crate::arguments::{ObjectSlot, Out, QCall};
use ilrun_metadata::Opcode;
use ilrun_metadata::flags::methods::{ACCESS_MASK, PUBLIC};
use ilrun_metadata::flags::types::BEFORE_FIELD_INIT;
use ilrun_vm::stubs::IlBuilder;
use ilrun_vm::{
    Error, Handler, HandlerKind, IlBody, Implementation, Member, Method, Object, Result, Runtime, Signature, Thread, Ty,
};

const COLLECTIONS: &str = "System.Collections.Generic";

natives! {
    "System.RuntimeTypeHandle" {
        fn InternalAllocNoChecks_FastPath(thread, ty: Ty) -> Result<Object> { thread.new_object(ty) }
    }

    qcall {
        fn RuntimeTypeHandle_InternalAlloc(thread, ty: Ty, result: ObjectSlot) -> Result<()> {
            thread.new_object(ty).map(|object| result.set(object))
        }

        fn RuntimeTypeHandle_CreateInstanceForAnotherGenericParameter(
            thread, template: QCall<Ty>, handles: Out<usize>, count: i32, result: ObjectSlot,
        ) -> Result<()> {
            let ty = template.0.instantiate(&types_at(handles, count))?;
            let object = thread.new_object(ty)?;
            if let Some(constructor) = ty.default_constructor()? {
                thread.call(constructor.boxed_entry()?, &[object.into()])?;
            }
            result.set(object);
            Ok(())
        }

        /// CoreLib puts the type's name before the message of a refusal.
        fn RuntimeTypeHandle_GetActivationInfo(
            ty: ObjectSlot, allocate: Out<Option<Method>>, argument: Out<Ty>, construct_object: Out<Option<Method>>,
            construct_value: Out<Option<Method>>, is_public: Out<u32>,
        ) -> Result<()> {
            let ty = type_of(ty.object()?)?;
            check_creatable(ty, "System.MissingMethodException")?;
            let constructor = ty.default_constructor()?;
            if constructor.is_none() && !ty.is_value_type() {
                return Err(Error::raise("System.MissingMethodException", "No parameterless constructor defined."));
            }
            allocate.set(ty.nullable_of().is_none().then(|| allocator(ty.runtime())).transpose()?);
            argument.set(ty);
            construct_object.set(constructor.map(Method::boxed_entry).transpose()?);
            construct_value.set(constructor.filter(|_| ty.is_value_type()));
            is_public.set(constructor.is_none_or(|method| method.flags & ACCESS_MASK == PUBLIC).into());
            Ok(())
        }

        fn ReflectionSerialization_GetCreateUninitializedObjectInfo(
            thread, ty: QCall<Ty>, allocate: Out<Method>, argument: Out<Ty>,
        ) -> Result<()> {
            check_creatable(ty.0, "System.MemberAccessException")?;
            // No constructor will run to set these off.
            thread.initialize_modules(ty.0)?;
            let mut precise = ty.0.ancestry().filter(|class| class.attributes & BEFORE_FIELD_INIT == 0);
            precise.try_for_each(|class| thread.initialize(class))?;
            allocate_boxes(ty.0, allocate, argument)
        }

        fn ReflectionInvocation_GetBoxInfo(
            ty: QCall<Ty>, allocate: Out<Method>, argument: Out<Ty>, value_offset: Out<u32>, size: Out<u32>,
        ) -> Result<()> {
            let (ty, inner) = (ty.0, ty.0.nullable_of());
            check_creatable(ty, "System.MemberAccessException")?;
            value_offset.set(inner.map_or(0, |_| ty.nullable_value_offset()));
            size.set(inner.unwrap_or(ty).size());
            allocate_boxes(ty, allocate, argument)
        }
    }

    generate "System.Activator" {
        fn CreateInstance(method) -> Result<Option<Implementation>> {
            let &[ty] = method.arguments() else { return Ok(None) };
            Ok(new_instance(ty)?.map(Implementation::Il))
        }
    }

    replace "System.Collections.Generic.ComparerHelpers" {
        fn CreateDefaultComparer(thread, ty: TypeObject) -> Result<Object> {
            default_comparer(thread, ty.0, "IComparable`1", "Comparer`1")
        }

        fn CreateDefaultEqualityComparer(thread, ty: TypeObject) -> Result<Object> {
            let runtime = thread.runtime();
            if ty.0 == runtime.core().string {
                return thread.new_object(runtime.corelib_type(COLLECTIONS, "StringEqualityComparer")?);
            }
            default_comparer(thread, ty.0, "IEquatable`1", "EqualityComparer`1")
        }
    }
}

/// [`Thread::new_object`] as a managed function, `object (void*)`. Compiled code reaches a native more quickly by
/// name than through a pointer, so IL stands in between.
fn allocator(runtime: &Runtime) -> Result<Method> {
    let core = runtime.core();
    core.runtime_type_handle.stub("<allocate>", || {
        let allocate = core.runtime_type_handle.find_method("InternalAllocNoChecks_FastPath", 1)?;
        let mut il = IlBuilder::default();
        il.argument(0).call(allocate).op(Opcode::Ret);
        Ok(il.into_method(core.object, "<allocate>", Signature::new(None, [core.isize].into(), core.object)))
    })
}

/// `new T()` for a type with a public constructor, whose exception is wrapped as reflection would.
fn new_instance(ty: Ty) -> Result<Option<IlBody>> {
    let constructor = ty.default_constructor()?.filter(|found| found.flags & ACCESS_MASK == PUBLIC);
    let Some(constructor) = constructor.filter(|_| !ty.is_abstract()) else { return Ok(None) };
    let exception = ty.runtime().core().exception;
    let wrapper = ty.runtime().corelib_type("System.Reflection", "TargetInvocationException")?;
    let mut il = IlBuilder::default();
    let (result, done) = (il.local(ty), il.label());
    il.with(Opcode::Newobj, Member::Method(constructor)).store(result).branch(Opcode::Leave, done);
    let catch = il.offset();
    il.with(Opcode::Newobj, Member::Method(wrapper.find_overload(".ctor", &[exception])?)).op(Opcode::Throw);
    il.handler(Handler { kind: HandlerKind::Catch(exception), protected: 0..catch, body: catch..il.offset() });
    il.place(done).load(result).op(Opcode::Ret);
    Ok(Some(IlBody { is_stub: false, ..il.finish() }))
}

/// Tells CoreLib how to allocate the objects that hold values of a type.
fn allocate_boxes(ty: Ty, function: Out<Method>, argument: Out<Ty>) -> Result<()> {
    if ty.is_byref_like() {
        return Err(Error::raise("System.NotSupportedException", "Cannot create boxed ByRef-like values."));
    }
    argument.set(ty.nullable_of().unwrap_or(ty));
    allocator(ty.runtime()).map(|method| function.set(method))
}

/// Refuses types that have no instances of a fixed size. `refusal` is the exception for abstract ones.
fn check_creatable(ty: Ty, refusal: &'static str) -> Result<()> {
    const ARGUMENT: &str = "System.ArgumentException";
    let is_activation = refusal == "System.MissingMethodException";
    let shapeless = if is_activation { refusal } else { ARGUMENT };
    let (class, message) = match () {
        () if ty.is_void() => (ARGUMENT, "Cannot dynamically create an instance of System.Void."),
        () if !ty.is_named() => (shapeless, "Type is not supported."),
        () if ty.is_delegate() => (ARGUMENT, "Type is not supported."),
        () if ty == ty.runtime().core().string => (shapeless, "Uninitialized Strings cannot be created."),
        () if ty.is_interface() => (refusal, "Cannot create an instance of an interface."),
        () if ty.is_abstract() => (refusal, "Cannot create an abstract class."),
        () if ty.is_open() => (refusal, "Cannot create a type for which Type.ContainsGenericParameters is true."),
        () => return Ok(()),
    };
    Err(Error::raise(class, message))
}

/// Picks the comparer that CoreLib would, without the reflection that it uses. None has a constructor to run.
fn default_comparer(thread: &Thread, ty: Ty, interface: &str, family: &str) -> Result<Object> {
    let runtime = thread.runtime();
    // Primitives have dozens of interfaces, which are not worth listing.
    let is_primitive = ty.element.is_some() && ty != runtime.core().object;
    let (prefix, argument) = match ty.nullable_of() {
        Some(inner) => ("Nullable", inner),
        None if ty.is_enum() => ("Enum", ty),
        None if is_primitive || ty.casts_to(runtime.corelib_type("System", interface)?.instantiate(&[ty])?)? => {
            ("Generic", ty)
        }
        None => ("Object", ty),
    };
    thread.new_object(runtime.corelib_type(COLLECTIONS, &format!("{prefix}{family}"))?.instantiate(&[argument])?)
}
