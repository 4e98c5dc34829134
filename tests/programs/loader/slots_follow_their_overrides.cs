// Which body a call reaches where MethodImpl rows, hiding, abstract parents and generic arguments all have a say.
using System;
using System.Reflection;
using System.Reflection.Emit;
using System.Runtime.CompilerServices;
using M = System.Reflection.MethodAttributes;

public class Top { public virtual string F() => "Top.F"; public virtual object Make() => "Top.Make"; }
public class Covariant : Top { public override string Make() => "Covariant.Make"; }
public class Pair<T, U> { public virtual string Put(T t) => "Put(T)"; public virtual string Put(U u) => "Put(U)"; }
public interface IName { string Name() => "default"; }
public abstract class Gap : IName { }
public class NoGap : IName { }
public class FillsGap : Gap { public virtual string Name() => "FillsGap"; }
public class Beside : NoGap { public virtual string Name() => "Beside"; }
public class Explicit : IName { string IName.Name() => "Explicit"; }
public class Between : Explicit { public virtual string Name() => "Between"; }
public interface IOf<T> { string Of(); }
public class First<T> : IOf<T> { string IOf<T>.Of() => "First"; }
public interface IIn<in T> { string Take() => "IIn " + typeof(T).Name; static virtual string Make() => "static " + typeof(T).Name; }
public interface IWide : IIn<object> { string IIn<object>.Take() => "IWide"; }
public class Wide : IWide { }
public class Narrow : Wide, IIn<Exception> { }
public class Own : IIn<object> { public string Take() => "Own"; public static string Make() => "Own.Make"; }
public class OwnHeir : Own, IIn<string> { }
public interface IJob { string Cost() => "default"; static virtual string Price() => "default"; }
public interface IAgain : IJob { abstract string IJob.Cost(); static abstract string IJob.Price(); }
public interface ILeft : IJob { static string IJob.Price() => "left"; }
public interface IRight : IJob { static string IJob.Price() => "right"; }

public static class Program
{
    const M Virtual = M.Public | M.Virtual, New = Virtual | M.NewSlot;
    static readonly ModuleBuilder Module = AssemblyBuilder.DefineDynamicAssembly(new("E"), AssemblyBuilderAccess.Run).DefineDynamicModule("E");

    static Type Class(string name, Type parent, Action<TypeBuilder> fill, params Type[] interfaces)
    {
        var type = Module.DefineType(name, TypeAttributes.Public, parent, interfaces);
        fill?.Invoke(type);
        return type.CreateType();
    }

    static MethodBuilder Method(TypeBuilder type, string name, M attributes, MethodInfo overridden = null, params Type[] parameters)
    {
        var method = type.DefineMethod(name, attributes, typeof(string), parameters);
        method.GetILGenerator().Emit(OpCodes.Ldstr, $"{type.Name}.{name}");
        method.GetILGenerator().Emit(OpCodes.Ret);
        if (overridden != null) type.DefineMethodOverride(method, overridden);
        return method;
    }

    static T Make<T>(Type type) => (T)Activator.CreateInstance(type);
    static string Static<T>() where T : IIn<string> => T.Make();

    public static string Price<T>() where T : IJob
    {
        try { return T.Price(); }
        catch (Exception e) { return "caught " + e.GetType().Name; }
    }

    static void Show(string what, Func<object> ask)
    {
        try { Console.WriteLine($"{what}: {ask()}"); }
        catch (Exception e) { Console.WriteLine($"{what}: {(e.InnerException ?? e).GetType().Name}"); }
    }

    static void Main()
    {
        var f = typeof(Top).GetMethod("F");
        var b = Class("B", typeof(Top), t => Method(t, "G", New, f));
        Show("joined", () => Make<Top>(Class("C", b, t => Method(t, "G", Virtual))).F());
        Show("joined again", () => Make<Top>(Class("D", b, t => Method(t, "H", New, b.GetMethod("G")))).F());
        Show("parted", () => Make<Top>(Class("F", Class("E", b, t => Method(t, "F", Virtual)), t => Method(t, "G", Virtual))).F());
        Show("hidden", () => Make<Top>(Class("H", Class("G", typeof(Top), t => Method(t, "F", New)), t => Method(t, "F", Virtual))).F());
        Show("replaced", () => Make<Top>(Class("Replaced", typeof(Top), t =>
        {
            var replaced = Method(t, "G", New);
            Method(t, "Other", New, replaced);
            var il = t.DefineMethod("F", Virtual, typeof(string), []).GetILGenerator();
            il.Emit(OpCodes.Ldarg_0);
            il.Emit(OpCodes.Call, replaced);
            il.Emit(OpCodes.Ret);
        })).F());
        Show("both body and declaration", () => Make<Top>(Class("I", typeof(Top), t => Method(t, "Other", New, Method(t, "G", New, f)))).F());
        Show("itself", () => Class("J", null, t => { var method = Method(t, "G", New); t.DefineMethodOverride(method, method); }));
        Show("above a covariant one", () => Make<Covariant>(Class("K", typeof(Covariant), t =>
            Method(t, "Make", New, typeof(Top).GetMethod("Make")).SetCustomAttribute(new(typeof(PreserveBaseOverridesAttribute).GetConstructor([]), [])))).Make());
        var pair = Make<object>(Class("L", typeof(Pair<int, int>), t => Method(t, "Put", Virtual, null, typeof(int))));
        foreach (var put in typeof(Pair<int, int>).GetMethods(BindingFlags.DeclaredOnly | BindingFlags.Public | BindingFlags.Instance))
            Show("made alike", () => put.Invoke(pair, [1]));

        Show("gaps", () => (((IName)new FillsGap()).Name(), ((IName)new Beside()).Name()));
        Show("listed again", () => (Make<IName>(Class("M", typeof(Between), null, typeof(IName))).Name(), Make<IName>(Class("N", typeof(Beside), null, typeof(IName))).Name()));
        Show("made one", () => Make<IOf<int>>(Class("O", null, t =>
        {
            var p = t.DefineGenericParameters("T", "U");
            t.SetParent(typeof(First<>).MakeGenericType(p[0]));
            t.AddInterfaceImplementation(typeof(IOf<>).MakeGenericType(p[1]));
            t.DefineConstructor(M.Public, CallingConventions.Standard, []).GetILGenerator().Emit(OpCodes.Ret);
            foreach (int i in new[] { 1, 0 }) Method(t, "Of" + i, New, TypeBuilder.GetMethod(typeof(IOf<>).MakeGenericType(p[i]), typeof(IOf<>).GetMethod("Of")));
        }).MakeGenericType(typeof(int), typeof(int))).Of());
        var both = Class("P", null, t =>
        {
            foreach (var parameter in t.DefineGenericParameters("T", "U")) t.AddInterfaceImplementation(typeof(IOf<>).MakeGenericType(parameter));
            Method(t, "Of", New);
        });
        Show("kept apart", () => Make<IOf<int>>(both.MakeGenericType(typeof(int), typeof(long))).Of());
        Show("contracting", () => both.MakeGenericType(typeof(int), typeof(int)));

        Show("variant defaults", () => (((IIn<string>)new Wide()).Take(), ((IIn<string>)new Narrow()).Take(), ((IIn<FormatException>)new Narrow()).Take()));
        Show("a class before a default", () => (((IIn<string>)new OwnHeir()).Take(), Static<OwnHeir>(), Static<Wide>()));
        var again = Class("Q", null, null, typeof(IAgain));
        Show("abstract again", () => Make<IJob>(again).Cost());
        Show("static, abstract again", () => typeof(Program).GetMethod("Price").MakeGenericMethod(again).Invoke(null, null));
        Show("static tie", () => typeof(Program).GetMethod("Price").MakeGenericMethod(Class("R", null, null, typeof(ILeft), typeof(IRight))).Invoke(null, null));
    }
}
