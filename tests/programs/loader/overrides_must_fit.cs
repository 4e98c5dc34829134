// A class whose overrides do not fit its parent or its interfaces is refused with dotnet's exception.
using System;
using System.Reflection;
using System.Reflection.Emit;
using System.Runtime.CompilerServices;
using static System.Reflection.GenericParameterAttributes;
using M = System.Reflection.MethodAttributes;

public class Root { public virtual void Closed() { } }
public class Base : Root
{
    public virtual void Open() { }
    public sealed override void Closed() { }
    public void Plain() { }
    protected virtual void Guarded() { }
    protected internal virtual void Either() { }
    internal virtual void Inner() { }
    public virtual object Make() => null;
    public virtual void Any<X>() { }
    public virtual void Some<X>() where X : class, IDisposable { }
}
public abstract class Half { public abstract void Rest(); }
public abstract class Secret { internal abstract void Rest(); }
public interface IOne { void Run(); }
public interface ITwo : IOne { }
public interface IAny { void Any<X>(); }
public interface IMake { object Make(); }
public interface IStatic { static abstract void Run(); }
public interface IStaticDefault { static virtual void Run() { } }

static class Program
{
    const M Virtual = M.Public | M.Virtual, New = Virtual | M.NewSlot, Static = M.Public | M.Static;
    const TypeAttributes Interface = TypeAttributes.Interface | TypeAttributes.Abstract;
    static readonly ModuleBuilder Module = AssemblyBuilder.DefineDynamicAssembly(new("E"), AssemblyBuilderAccess.Run).DefineDynamicModule("E");
    static TypeBuilder type;

    static void Try<B>(string name, Action fill, TypeAttributes attributes = 0)
    {
        try
        {
            bool listed = typeof(B).IsInterface;
            type = Module.DefineType(name, TypeAttributes.Public | attributes, listed ? null : typeof(B), listed ? [typeof(B)] : []);
            fill();
            type.CreateType();
            Console.WriteLine(name + ": loads");
        }
        catch (Exception e) { Console.WriteLine($"{name}: {e.GetType().Name}: {e.Message.Replace(Module.Assembly.FullName, "E")}"); }
    }

    static MethodBuilder Method(string name, M attributes, Type returns = null, params Type[] parameters)
    {
        var method = type.DefineMethod(name, attributes, returns, parameters);
        method.GetILGenerator().ThrowException(typeof(NotSupportedException));
        return method;
    }

    static MethodBuilder Generic(string name, M attributes, GenericParameterAttributes special, params Type[] constraints)
    {
        var method = Method(name, attributes);
        var parameter = method.DefineGenericParameters("X")[0];
        parameter.SetGenericParameterAttributes(special);
        parameter.SetInterfaceConstraints(constraints);
        return method;
    }

    static void Override(MethodBuilder body, Type owner, string name) =>
        type.DefineMethodOverride(body, owner.GetMethod(name, (BindingFlags)(-1) & ~BindingFlags.IgnoreCase));

    static void Covariant(Type returns, bool isMarked)
    {
        var body = Method("Make", New, returns);
        if (isMarked) body.SetCustomAttribute(new(typeof(PreserveBaseOverridesAttribute).GetConstructor([]), []));
        Override(body, type.BaseType == typeof(Base) ? typeof(Base) : typeof(IMake), "Make");
    }

    static void Main()
    {
        Try<Base>("Sealed", () => Method("Closed", Virtual));
        Try<Base>("HidesSealed", () => Method("Closed", New));
        Try<Base>("OverPlain", () => Method("Plain", Virtual));
        Try<Base>("Narrower", () => Method("Open", M.Family | M.Virtual));
        Try<Base>("Wider", () => Method("Guarded", Virtual));
        Try<Base>("FamilyOfEither", () => Method("Either", M.Family | M.Virtual));
        Try<Base>("AssemblyOfEither", () => Method("Either", M.Assembly | M.Virtual));
        Try<Base>("Unseen", () => Method("Inner", Virtual));
        Try<Base>("Stricter", () => Generic("Any", Virtual, ReferenceTypeConstraint));
        Try<Base>("StricterType", () => Generic("Some", Virtual, None, typeof(ICloneable)));
        Try<Base>("Looser", () => Generic("Some", Virtual, None, typeof(IDisposable)));

        Try<Base>("ExplicitNarrower", () => Override(Method("B", M.Private | M.Virtual), typeof(Base), "Open"));
        Try<Base>("ExplicitSealed", () => Override(Method("B", New), typeof(Base), "Closed"));
        Try<Base>("ExplicitAboveSealed", () => Override(Method("B", New), typeof(Root), "Closed"));
        Try<Base>("ExplicitPlain", () => Override(Method("B", New), typeof(Base), "Plain"));
        Try<Base>("ExplicitUnseen", () => Override(Method("B", New), typeof(Base), "Inner"));
        Try<Base>("ExplicitStranger", () => Override(Method("B", New), typeof(Half), "Rest"));
        Try<Base>("ExplicitStrangeInterface", () => Override(Method("B", New), typeof(IOne), "Run"));
        Try<Base>("ExplicitNotVirtual", () => Override(Method("B", M.Public), typeof(Base), "Open"));
        Try<Base>("ExplicitStatic", () => Override(Method("B", Static), typeof(Base), "Open"));
        Try<Base>("ExplicitParameters", () => Override(Method("B", New, null, typeof(int)), typeof(Base), "Open"));
        Try<Base>("ExplicitTwice", () => { Override(Method("B", New), typeof(Base), "Open"); Override(Method("C", New), typeof(Base), "Open"); });
        Try<Base>("ExplicitRepeated", () => { var body = Method("B", New); Override(body, typeof(Base), "Open"); Override(body, typeof(Base), "Open"); });
        Try<Base>("ExplicitStricter", () => Override(Generic("B", New, ReferenceTypeConstraint), typeof(Base), "Any"));
        Try<Base>("Covariant", () => Covariant(typeof(string), true));
        Try<Base>("CovariantUnmarked", () => Covariant(typeof(string), false));
        Try<Base>("CovariantStruct", () => Covariant(typeof(int), true));
        Try<IMake>("CovariantInterface", () => Covariant(typeof(string), true));

        Try<Half>("LacksRest", () => { });
        Try<Half>("HidesRest", () => Method("Rest", New));
        Try<Half>("StillAbstract", () => { }, TypeAttributes.Abstract);
        Try<Secret>("LacksSecret", () => { });
        Try<IOne>("LacksRun", () => { });
        Try<IOne>("AbstractLacksRun", () => { }, TypeAttributes.Abstract);
        Try<ITwo>("LacksInheritedRun", () => { });
        Try<IOne>("PlainRun", () => Method("Run", M.Public));
        Try<IOne>("HiddenRun", () => Method("Run", M.Family | M.Virtual));
        Try<IOne>("OtherRun", () => Method("Run", New, typeof(int)));
        Try<IOne>("RunTwice", () => { Override(Method("B", New), typeof(IOne), "Run"); Override(Method("C", New), typeof(IOne), "Run"); });
        Try<IAny>("StricterThanInterface", () => Generic("Any", New, ReferenceTypeConstraint));
        Try<IAny>("ExplicitStricterThanInterface", () => Override(Generic("B", New, ReferenceTypeConstraint), typeof(IAny), "Any"));
        Try<IOne>("DefaultNotFinal", () => Override(Method("B", New), typeof(IOne), "Run"), Interface);
        Try<IOne>("DefaultFinal", () => Override(Method("B", New | M.Final), typeof(IOne), "Run"), Interface);

        TryStatic(typeof(IStatic), "LacksStatic", () => Method("Run", Static));
        TryStatic(typeof(IStatic), "AbstractLacksStatic", () => { }, TypeAttributes.Abstract);
        TryStatic(typeof(IStatic), "HasStatic", () => Override(Method("B", Static), typeof(IStatic), "Run"));
        TryStatic(typeof(IStatic), "InstanceForStatic", () => Override(Method("B", New), typeof(IStatic), "Run"));
        TryStatic(typeof(IStaticDefault), "DefaultStatic", () => { });
    }

    static void TryStatic(Type contract, string name, Action fill, TypeAttributes attributes = 0) =>
        Try<object>(name, () => { type.AddInterfaceImplementation(contract); fill(); }, attributes);
}
