// Emitted code may use only what its owner could, and only instantiations that their constraints allow.
using System;
using System.Collections.Generic;
using System.Reflection;
using System.Reflection.Emit;
using System.Runtime.CompilerServices;

[assembly: InternalsVisibleTo("Friend")]

public class Vault
{
    private static int Private() => 1;
    internal static int Internal() => 2;
    protected static int Protected() => 3;
    protected internal static int Either() => 4;
    private protected static int Both() => 5;
    private static int secret = 6;
    private class Nested { public static int Open() => 7; }
    public static int Generic<T>() => 8;
    public static int OfStruct<T>() where T : struct => 9;
    public class Inner { }
}

public class Heir : Vault { }
public class Stranger { }
public class NeedsStruct<T> where T : struct { public static int Value = 10; }
class Hidden { public static int Open() => 11; public static int Field = 12; }

static class Program
{
    const BindingFlags Any = BindingFlags.Static | BindingFlags.Public | BindingFlags.NonPublic;
    static Action<ILGenerator> Call(Type type, string name) => il => il.Emit(OpCodes.Call, type.GetMethod(name, Any));
    static Action<ILGenerator> Load(Type type, string name) => il => il.Emit(OpCodes.Ldsfld, type.GetField(name, Any));

    static Action<ILGenerator> Drop(Action<ILGenerator> emit) => il =>
    {
        emit(il);
        il.Emit(OpCodes.Pop);
        il.Emit(OpCodes.Ldc_I4_0);
    };

    static Action<ILGenerator> OnNull(OpCode code, Type type) => Drop(il =>
    {
        il.Emit(OpCodes.Ldnull);
        il.Emit(code, type);
    });

    static readonly (string Name, Action<ILGenerator> Emit)[] Uses =
    [
        ("private", Call(typeof(Vault), "Private")),
        ("internal", Call(typeof(Vault), "Internal")),
        ("protected", Call(typeof(Vault), "Protected")),
        ("either", Call(typeof(Vault), "Either")),
        ("both", Call(typeof(Vault), "Both")),
        ("field", Load(typeof(Vault), "secret")),
        ("nested", Call(typeof(Vault).GetNestedType("Nested", Any), "Open")),
        ("hidden", Call(typeof(Hidden), "Open")),
        ("hidden field", Load(typeof(Hidden), "Field")),
        ("argument", il => il.Emit(OpCodes.Call, typeof(Vault).GetMethod("Generic").MakeGenericMethod(typeof(Hidden)))),
        ("list", Drop(il => il.Emit(OpCodes.Newobj, typeof(List<Hidden>).GetConstructor([])))),
        ("cast", OnNull(OpCodes.Castclass, typeof(Hidden))),
        ("test", OnNull(OpCodes.Isinst, typeof(Hidden[]))),
        ("type token", Drop(il => il.Emit(OpCodes.Ldtoken, typeof(Hidden)))),
        ("method token", Drop(il => il.Emit(OpCodes.Ldtoken, typeof(Vault).GetMethod("Private", Any)))),
        ("size", il => il.Emit(OpCodes.Sizeof, typeof(Hidden))),
        ("not reached", il =>
        {
            var skip = il.DefineLabel();
            il.Emit(OpCodes.Call, typeof(Environment).GetProperty("ProcessId").GetMethod);
            il.Emit(OpCodes.Brtrue, skip);
            Call(typeof(Vault), "Private")(il);
            il.Emit(OpCodes.Pop);
            il.MarkLabel(skip);
            il.Emit(OpCodes.Ldc_I4_0);
        }),
    ];

    static string Outcome(Func<int> run, bool inFull = false)
    {
        try { return run().ToString(); }
        catch (Exception e) { return inFull ? $"{e.GetType().Name}: {e.Message}" : e.GetType().Name[..^"Exception".Length]; }
    }

    static void Try(string who, Func<Action<ILGenerator>, Func<int>> make) =>
        Console.WriteLine($"{who}: {string.Join(", ", Array.ConvertAll(Uses, use => $"{use.Name} {Outcome(make(use.Emit))}"))}");

    static Func<int> Dynamic(DynamicMethod method, Action<ILGenerator> emit) => () =>
    {
        emit(method.GetILGenerator());
        method.GetILGenerator().Emit(OpCodes.Ret);
        return method.CreateDelegate<Func<int>>()();
    };

    static Func<int> Built(string assemblyName, Type parent, Action<ILGenerator> emit, bool ignoresChecks = false) => () =>
    {
        var assembly = AssemblyBuilder.DefineDynamicAssembly(new(assemblyName), AssemblyBuilderAccess.Run);
        if (ignoresChecks)
        {
            var constructor = typeof(IgnoresAccessChecksToAttribute).GetConstructors()[0];
            assembly.SetCustomAttribute(new(constructor, [typeof(Vault).Assembly.GetName().Name]));
        }
        var type = assembly.DefineDynamicModule("M").DefineType("User", TypeAttributes.Public, parent);
        var il = type.DefineMethod("Run", MethodAttributes.Public | MethodAttributes.Static, typeof(int), []).GetILGenerator();
        emit(il);
        il.Emit(OpCodes.Ret);
        return type.CreateType().GetMethod("Run").CreateDelegate<Func<int>>()();
    };

    static void Main()
    {
        Try("anonymous", emit => Dynamic(new("Run", typeof(int), []), emit));
        Try("anonymous, skipping", emit => Dynamic(new("Run", typeof(int), [], true), emit));
        Try("module", emit => Dynamic(new("Run", typeof(int), [], typeof(Vault).Module), emit));
        Try("other module, skipping", emit => Dynamic(new("Run", typeof(int), [], typeof(int).Module, true), emit));
        foreach (var owner in new[] { typeof(Vault), typeof(Vault.Inner), typeof(Heir), typeof(Stranger) })
            Try(owner.Name, emit => Dynamic(new("Run", typeof(int), [], owner), emit));
        Try("outsider", emit => Built("Outsider", typeof(object), emit));
        Try("outside heir", emit => Built("Outsider", typeof(Vault), emit));
        Try("friend", emit => Built("Friend", typeof(object), emit));
        Try("friendly heir", emit => Built("Friend", typeof(Vault), emit));
        Try("ignoring", emit => Built("Outsider", typeof(object), emit, ignoresChecks: true));

        foreach (int use in new[] { 0, 5, 11 })
            Console.WriteLine(Outcome(Built("Outsider", typeof(object), Uses[use].Emit), inFull: true));
        Console.WriteLine(Outcome(Built("Outsider", typeof(Hidden), Uses[16].Emit)));

        // A builder's own types escape the checks that reflection makes.
        foreach (bool ofMethod in new[] { false, true })
        {
            var type = AssemblyBuilder.DefineDynamicAssembly(new("Loose"), AssemblyBuilderAccess.Run)
                .DefineDynamicModule("M").DefineType("Class", TypeAttributes.Public);
            var il = type.DefineMethod("Run", MethodAttributes.Public | MethodAttributes.Static, typeof(int), []).GetILGenerator();
            if (ofMethod) il.Emit(OpCodes.Call, typeof(Vault).GetMethod("OfStruct").MakeGenericMethod(type));
            else il.Emit(OpCodes.Ldsfld, TypeBuilder.GetField(typeof(NeedsStruct<>).MakeGenericType(type), typeof(NeedsStruct<>).GetField("Value")));
            il.Emit(OpCodes.Ret);
            Console.WriteLine(Outcome(() => type.CreateType().GetMethod("Run").CreateDelegate<Func<int>>()(), inFull: true));
        }
    }
}

namespace System.Runtime.CompilerServices
{
    public class IgnoresAccessChecksToAttribute(string assemblyName) : Attribute { }
}
