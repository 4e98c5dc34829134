// Each rule that a type's own declaration can break refuses it with dotnet's exception, and its near misses load.
using System;
using System.Collections.Generic;
using System.Reflection;
using System.Reflection.Emit;
using System.Runtime.CompilerServices;
using static System.Reflection.GenericParameterAttributes;
using F = System.Reflection.FieldAttributes;
using M = System.Reflection.MethodAttributes;
using T = System.Reflection.TypeAttributes;

interface IInternal { }
class Internal { }
public class NeedsClass<X> where X : class { }
public interface INeedsStruct<X> where X : struct { }
public interface INeedsComparable<X> where X : IComparable<X> { }
public interface IPlain<X> { }
public struct NeedsClassStruct<X> where X : class { }

static class Program
{
    const T Class = T.Public, Interface = T.Public | T.Interface | T.Abstract, Sealed = T.Public | T.Sealed;
    const M Virtual = M.Public | M.Virtual, Abstract = Virtual | M.Abstract, Static = M.Public | M.Static;
    static readonly ModuleBuilder Module = AssemblyBuilder.DefineDynamicAssembly(new("E"), AssemblyBuilderAccess.Run).DefineDynamicModule("E");

    // For these, dotnet's message does not tell the cause.
    static readonly List<string> Unworded = ["OwnInterface", "HoldsItself", "VariantMethod", "ForeignParameter", "ForeignStruct", "ForeignClass", "OutInConstraint", "CircularConstraints", "CircularMethodConstraints"];

    static void Try(string name, T attributes, Type parent, Action<TypeBuilder> fill = null)
    {
        try
        {
            var type = Module.DefineType(name, attributes, parent);
            fill?.Invoke(type);
            type.CreateType();
            Console.WriteLine(name + ": loads");
        }
        catch (Exception e) when (Unworded.Contains(name)) { Console.WriteLine($"{name}: {e.GetType().Name}"); }
        catch (Exception e) { Console.WriteLine($"{name}: {e.GetType().Name}: {e.Message.Replace(Module.Assembly.FullName, "E")}"); }
    }

    static MethodBuilder Body(MethodBuilder method)
    {
        method.GetILGenerator().ThrowException(typeof(NotSupportedException));
        return method;
    }

    static Type Parameter(TypeBuilder type, GenericParameterAttributes attributes = None)
    {
        var parameter = type.DefineGenericParameters("X")[0];
        parameter.SetGenericParameterAttributes(attributes);
        return parameter;
    }

    static void Mark<A>(TypeBuilder type, params object[] arguments) =>
        type.SetCustomAttribute(new(typeof(A).GetConstructors()[0], arguments));

    static void Delegate(TypeBuilder type, string invoke = "Invoke")
    {
        type.DefineConstructor(M.Public, CallingConventions.Standard, [typeof(object), typeof(nint)]).SetImplementationFlags(MethodImplAttributes.Runtime);
        if (invoke != null) type.DefineMethod(invoke, Virtual).SetImplementationFlags(MethodImplAttributes.Runtime);
    }

    static void Main()
    {
        Parents();
        Fields();
        Methods();
        Generics();
    }

    static void Parents()
    {
        Try("SealedParent", Class, typeof(string), t => t.DefineConstructor(M.Public, CallingConventions.Standard, []).GetILGenerator().Emit(OpCodes.Ret));
        Try("HiddenParent", Class, typeof(Internal));
        Try("HiddenInterface", Class, null, t => t.AddInterfaceImplementation(typeof(IInternal)));
        Try("HiddenArgument", Class, typeof(List<Internal>));
        Try("HiddenInterfaceArgument", Class, null, t => t.AddInterfaceImplementation(typeof(IPlain<Internal>)));
        Try("ClassAsInterface", Class, null, t => t.AddInterfaceImplementation(typeof(Exception)));
        Try("OwnInterface", Interface, null, t => t.AddInterfaceImplementation(t));
        Try("InterfaceWithParent", Interface, typeof(Exception));
        Try("SealedInterface", Interface | T.Sealed, null);
        Try("OpenStruct", Class, typeof(ValueType));
        Try("AbstractStruct", Sealed | T.Abstract, typeof(ValueType));
        Try("OpenEnum", Class, typeof(Enum), t => t.DefineField("value__", typeof(int), F.Public));
        Try("ArrayHeir", Class | T.Abstract, typeof(Array), t => t.DefineConstructor(M.Public, CallingConventions.Standard, []).GetILGenerator().Emit(OpCodes.Ret));
        Try("GoodDelegate", Sealed, typeof(MulticastDelegate), t => Delegate(t));
        Try("OpenDelegate", Class, typeof(MulticastDelegate), t => Delegate(t));
        Try("SingleDelegate", Sealed, typeof(Delegate), t => Delegate(t));
        Try("NoInvoke", Sealed, typeof(MulticastDelegate), t => Delegate(t, null));
        Try("OtherInvoke", Sealed, typeof(MulticastDelegate), t => Delegate(t, "Call"));
        Try("OwnInvoke", Sealed, typeof(MulticastDelegate), t => { Delegate(t, null); Body(t.DefineMethod("Invoke", Virtual)); });
        Try("LayoutUnderAuto", Class | T.SequentialLayout, typeof(Exception));
        Try("ExplicitUnderAuto", Class | T.ExplicitLayout, typeof(Exception));
        Try("LaidOutInterface", Interface | T.SequentialLayout, null);
    }

    static void Fields()
    {
        Try("FieldInInterface", Interface, null, t => t.DefineField("f", typeof(int), F.Public));
        Try("LiteralAndReadonly", Class, null, t => t.DefineField("f", typeof(int), F.Static | F.Literal | F.InitOnly));
        Try("FieldAccess", Class, null, t => t.DefineField("f", typeof(int), F.FieldAccessMask));
        Try("SpanInClass", Class, null, t => t.DefineField("f", typeof(Span<int>), F.Public));
        Try("SpanInStruct", Sealed, typeof(ValueType), t => t.DefineField("f", typeof(Span<int>), F.Public));
        Try("SpanInRefStruct", Sealed, typeof(ValueType), t => { Mark<IsByRefLikeAttribute>(t); t.DefineField("f", typeof(Span<int>), F.Public); });
        Try("StaticSpan", Class, null, t => t.DefineField("f", typeof(Span<int>), F.Static));
        Try("RefInClass", Class, null, t => t.DefineField("f", typeof(int).MakeByRefType(), F.Public));
        Try("StaticRef", Class, null, t => t.DefineField("f", typeof(int).MakeByRefType(), F.Static));
        Try("TypedReferenceInClass", Class, null, t => t.DefineField("f", typeof(TypedReference), F.Public));
        Try("HoldsItself", Sealed, typeof(ValueType), t => t.DefineField("f", t, F.Public));
        Try("HoldsItselfStatically", Sealed, typeof(ValueType), t => t.DefineField("f", t, F.Static));
        Try("EmptyEnum", Sealed, typeof(Enum));
        Try("TwoValues", Sealed, typeof(Enum), t => { t.DefineField("value__", typeof(int), F.Public); t.DefineField("other", typeof(int), F.Public); });
        Try("TextEnum", Sealed, typeof(Enum), t => t.DefineField("value__", typeof(string), F.Public));
        Try("FloatEnum", Sealed, typeof(Enum), t => t.DefineField("value__", typeof(double), F.Public));
        Try("NoOffset", Sealed | T.ExplicitLayout, typeof(ValueType), t => t.DefineField("f", typeof(int), F.Public));
        Try("Overlap", Sealed | T.ExplicitLayout, typeof(ValueType), t => { t.DefineField("a", typeof(object), F.Public).SetOffset(0); t.DefineField("b", typeof(int), F.Public).SetOffset(4); });
        Try("RefOverlap", Sealed | T.ExplicitLayout, typeof(ValueType), t =>
        {
            Mark<IsByRefLikeAttribute>(t);
            t.DefineField("a", typeof(int).MakeByRefType(), F.Public).SetOffset(0);
            t.DefineField("b", typeof(long), F.Public).SetOffset(0);
        });
        Try("TwoInline", Sealed, typeof(ValueType), t => { Mark<InlineArrayAttribute>(t, 2); t.DefineField("a", typeof(int), F.Public); t.DefineField("b", typeof(int), F.Public); });
        Try("EmptyInline", Sealed, typeof(ValueType), t => { Mark<InlineArrayAttribute>(t, 0); t.DefineField("a", typeof(int), F.Public); });
        Try("ExplicitInline", Sealed | T.ExplicitLayout, typeof(ValueType), t => { Mark<InlineArrayAttribute>(t, 2); t.DefineField("a", typeof(int), F.Public).SetOffset(0); });
        var later = Module.DefineType("Later", Sealed, typeof(ValueType));
        Try("HoldsLater", Class, null, t => t.DefineField("f", later, F.Public));
        Try("HoldsLaterStatically", Class, null, t => t.DefineField("f", later, F.Static));
        Try("NamesLater", Class, null, t => { t.DefineField("f", later.MakeArrayType(), F.Public); Body(t.DefineMethod("M", Virtual, later, [later])); });
    }

    static void Methods()
    {
        Try("MethodInEnum", Sealed, typeof(Enum), t => { t.DefineField("value__", typeof(int), F.Public); Body(t.DefineMethod("M", Static)); });
        Try("AbstractNotVirtual", Class | T.Abstract, null, t => t.DefineMethod("M", M.Public | M.Abstract));
        Try("VirtualConstructor", Class, null, t => Body(t.DefineMethod(".ctor", Virtual)));
        Try("ConstructorInInterface", Interface, null, t => Body(t.DefineMethod(".ctor", M.Public)));
        Try("StaticCtor", Class, null, t => Body(t.DefineMethod(".ctor", Static)));
        Try("CtorWithResult", Class, null, t => Body(t.DefineMethod(".ctor", M.Public, typeof(int), [typeof(int)])));
        Try("InstanceCctor", Class, null, t => Body(t.DefineMethod(".cctor", M.Public)));
        Try("CctorWithParameter", Class, null, t => Body(t.DefineMethod(".cctor", Static, typeof(void), [typeof(int)])));
        Try("OtherSpecialName", Class, null, t => Body(t.DefineMethod("M", M.Public | M.SpecialName | M.RTSpecialName)));
        Try("SynchronizedInStruct", Sealed, typeof(ValueType), t => Body(t.DefineMethod("M", M.Public)).SetImplementationFlags(MethodImplAttributes.Synchronized));
        Try("RuntimeInClass", Class, null, t => t.DefineMethod("M", M.Public).SetImplementationFlags(MethodImplAttributes.Runtime));
        Try("InternalCall", Class, null, t => t.DefineMethod("M", Static).SetImplementationFlags(MethodImplAttributes.InternalCall));
        Try("ImportInGeneric", Class, null, t => { Parameter(t); t.DefinePInvokeMethod("getpid", "libc", Static, CallingConventions.Standard, typeof(int), [], default, default); });
        Try("VarargInGeneric", Class, null, t => { Parameter(t); Body(t.DefineMethod("M", Static, CallingConventions.VarArgs)); });
        Try("Twins", Class, null, t => { Body(t.DefineMethod("M", Virtual)); Body(t.DefineMethod("M", Virtual)); });
    }

    static void Generics()
    {
        Try("ExplicitGeneric", Sealed | T.ExplicitLayout, typeof(ValueType), t => Parameter(t));
        Try("GenericEnum", Sealed, typeof(Enum), t => { Parameter(t); t.DefineField("value__", typeof(int), F.Public); });
        Try("VariantClass", Class, null, t => Parameter(t, Covariant));
        Try("BothVariances", Interface, null, t => Parameter(t, VarianceMask));
        Try("VariantMethod", Class, null, t => Body(t.DefineMethod("M", Static)).DefineGenericParameters("X")[0].SetGenericParameterAttributes(Covariant));
        Try("OutAsArgument", Interface, null, t => t.DefineMethod("M", Abstract, typeof(void), [Parameter(t, Covariant)]));
        Try("OutInStatic", Interface, null, t => Body(t.DefineMethod("M", Static, typeof(void), [Parameter(t, Covariant)])));
        Try("OutInAction", Interface, null, t => t.DefineMethod("M", Abstract, typeof(void), [typeof(Action<>).MakeGenericType(Parameter(t, Covariant))]));
        Try("OutByReference", Interface, null, t => t.DefineMethod("M", Abstract, Parameter(t, Covariant).MakeByRefType(), []));
        Try("OutInList", Interface, null, t => t.DefineMethod("M", Abstract, typeof(List<>).MakeGenericType(Parameter(t, Covariant)), []));
        Try("InAsResult", Interface, null, t => t.DefineMethod("M", Abstract, Parameter(t, Contravariant).MakeArrayType(), []));
        Try("InInBase", Interface, null, t => t.AddInterfaceImplementation(typeof(IEnumerable<>).MakeGenericType(Parameter(t, Contravariant))));
        Try("OutInConstraint", Interface, null, t => t.DefineMethod("M", Abstract).DefineGenericParameters("Y")[0].SetBaseTypeConstraint(Parameter(t, Covariant)));
        Try("CircularConstraints", Class, null, t => { var p = t.DefineGenericParameters("X", "Y"); p[0].SetBaseTypeConstraint(p[1]); p[1].SetBaseTypeConstraint(p[0]); });
        Try("CircularMethodConstraints", Class, null, t => { var p = Body(t.DefineMethod("M", Static)).DefineGenericParameters("X"); p[0].SetBaseTypeConstraint(p[0]); });
        Try("LooseParent", Class, null, t =>
        {
            t.SetParent(typeof(NeedsClass<>).MakeGenericType(Parameter(t)));
            t.DefineConstructor(M.Public, CallingConventions.Standard, []).GetILGenerator().Emit(OpCodes.Ret);
        });
        Try("LooseInterface", Class, null, t => t.AddInterfaceImplementation(typeof(INeedsStruct<>).MakeGenericType(Parameter(t))));
        Try("TightInterface", Class, null, t => t.AddInterfaceImplementation(typeof(INeedsStruct<>).MakeGenericType(Parameter(t, NotNullableValueTypeConstraint))));
        Try("NotComparable", Class, null, t => t.AddInterfaceImplementation(typeof(INeedsComparable<>).MakeGenericType(t)));
        Try("LooseField", Class, null, t => t.DefineField("f", typeof(NeedsClassStruct<>).MakeGenericType(Parameter(t)), F.Public));
        Try("Expanding", Class, null, t => t.AddInterfaceImplementation(typeof(IPlain<>).MakeGenericType(t.MakeGenericType(t.MakeGenericType(Parameter(t))))));
        Try("ForeignParameter", Class, null, t => t.AddInterfaceImplementation(typeof(IPlain<>).MakeGenericType(typeof(List<>).GetGenericArguments())));
        Try("ForeignStruct", Class, null, t => t.AddInterfaceImplementation(typeof(NeedsClassStruct<>)));
        Try("ForeignClass", Class, null, t => t.AddInterfaceImplementation(typeof(NeedsClass<>)));
        Try("Recurring", Class, null, t => t.AddInterfaceImplementation(typeof(IPlain<>).MakeGenericType(t.MakeGenericType(Parameter(t)))));
    }
}
