// `tail.` and `jmp` run in constant stack, whatever the call's kind and arguments. Each chain would overflow otherwise.
using System;
using System.Reflection;
using System.Reflection.Emit;
using System.Threading;

public struct Large { public long A, B, C, D, E; public string Text; }
public interface IStep { long Step(int count, long sum); }
public delegate long Hop(int count, long sum);

public static class Program
{
    const int Depth = 1_500_000;
    const MethodAttributes Static = MethodAttributes.Public | MethodAttributes.Static;
    const MethodAttributes Virtual = MethodAttributes.Public | MethodAttributes.Virtual;
    static readonly ModuleBuilder Module =
        AssemblyBuilder.DefineDynamicAssembly(new("Tails"), AssemblyBuilderAccess.Run).DefineDynamicModule("Tails");
    public static Hop NextHop;
    public static IStep NextStep;

    // Its result is the only reference to the new string.
    public static Large Advance(Large value) =>
        value with { A = value.A + 1, E = value.E + value.A, Text = value.A % 1000 == 0 ? value.A.ToString() : value.Text };

    // if (count == 0) return <argument after count>;
    static void ReturnAtZero(ILGenerator il, short count)
    {
        var more = il.DefineLabel();
        il.Emit(OpCodes.Ldarg, count);
        il.Emit(OpCodes.Brtrue, more);
        il.Emit(OpCodes.Ldarg, (short)(count + 1));
        il.Emit(OpCodes.Ret);
        il.MarkLabel(more);
    }

    static void Emit(ILGenerator il, params OpCode[] codes) => Array.ForEach(codes, il.Emit);

    // count - 1, sum + count
    static void NextArguments(ILGenerator il, short count)
    {
        il.Emit(OpCodes.Ldarg, count);
        Emit(il, OpCodes.Ldc_I4_1, OpCodes.Sub);
        il.Emit(OpCodes.Ldarg, (short)(count + 1));
        il.Emit(OpCodes.Ldarg, count);
        Emit(il, OpCodes.Conv_I8, OpCodes.Add);
    }

    static void TailCall(ILGenerator il, OpCode call, MethodInfo target)
    {
        il.Emit(OpCodes.Tailcall);
        il.Emit(call, target);
        il.Emit(OpCodes.Ret);
    }

    static T Finish<T>(TypeBuilder type) where T : Delegate => type.CreateType().GetMethod("Run").CreateDelegate<T>();

    // The callee takes more arguments than there are registers, and than its caller has.
    static Hop GrowingArguments()
    {
        var type = Module.DefineType("Growing");
        Type[] extra = [.. new Type[12]];
        for (int i = 0; i < extra.Length; i++) extra[i] = i % 4 == 0 ? typeof(string) : typeof(long);
        var few = type.DefineMethod("Run", Static, typeof(long), [typeof(int), typeof(long)]);
        var many = type.DefineMethod("Many", Static, typeof(long), [.. extra, typeof(int), typeof(long)]);
        var il = few.GetILGenerator();
        ReturnAtZero(il, 0);
        foreach (var parameter in extra)
            if (parameter == typeof(string)) il.Emit(OpCodes.Ldstr, "text"); else il.Emit(OpCodes.Ldc_I8, 7L);
        NextArguments(il, 0);
        TailCall(il, OpCodes.Call, many);
        il = many.GetILGenerator();
        ReturnAtZero(il, 12);
        NextArguments(il, 12);
        il.Emit(OpCodes.Ldarg, (short)11);
        il.Emit(OpCodes.Add);
        TailCall(il, OpCodes.Call, few);
        return Finish<Hop>(type);
    }

    static Func<int, Large, Large> LargeStructs()
    {
        var type = Module.DefineType("Structs");
        var methods = Array.ConvertAll(["Run", "Other"], name => type.DefineMethod(name, Static, typeof(Large), [typeof(int), typeof(Large)]));
        for (int i = 0; i < 2; i++)
        {
            var il = methods[i].GetILGenerator();
            ReturnAtZero(il, 0);
            Emit(il, OpCodes.Ldarg_0, OpCodes.Ldc_I4_1, OpCodes.Sub, OpCodes.Ldarg_1);
            il.Emit(OpCodes.Call, typeof(Program).GetMethod(nameof(Advance)));
            TailCall(il, OpCodes.Call, methods[1 - i]);
        }
        return Finish<Func<int, Large, Large>>(type);
    }

    static Hop ThroughInterface(string name, Type parent)
    {
        var type = Module.DefineType(name, TypeAttributes.Public | TypeAttributes.Sealed, parent, [typeof(IStep)]);
        var il = type.DefineMethod("Step", Virtual, typeof(long), [typeof(int), typeof(long)]).GetILGenerator();
        ReturnAtZero(il, 1);
        il.Emit(OpCodes.Ldsfld, typeof(Program).GetField(nameof(NextStep)));
        NextArguments(il, 1);
        TailCall(il, OpCodes.Callvirt, typeof(IStep).GetMethod("Step"));
        NextStep = (IStep)Activator.CreateInstance(type.CreateType());
        return NextStep.Step;
    }

    static Hop ThroughDelegate()
    {
        var method = new DynamicMethod("Run", typeof(long), [typeof(int), typeof(long)]);
        var il = method.GetILGenerator();
        ReturnAtZero(il, 0);
        il.Emit(OpCodes.Ldsfld, typeof(Program).GetField(nameof(NextHop)));
        NextArguments(il, 0);
        TailCall(il, OpCodes.Callvirt, typeof(Hop).GetMethod("Invoke"));
        return NextHop = method.CreateDelegate<Hop>();
    }

    static Hop ThroughPointerPastFilter()
    {
        var type = Module.DefineType("Pointer");
        var method = type.DefineMethod("Run", Static, typeof(long), [typeof(int), typeof(long)]);
        var il = method.GetILGenerator();
        il.BeginExceptionBlock();
        il.Emit(OpCodes.Call, typeof(Thread).GetMethod("MemoryBarrier"));
        il.BeginExceptFilterBlock();
        Emit(il, OpCodes.Pop, OpCodes.Ldarg_0);
        il.BeginCatchBlock(null);
        il.Emit(OpCodes.Pop);
        il.EndExceptionBlock();
        ReturnAtZero(il, 0);
        NextArguments(il, 0);
        il.Emit(OpCodes.Ldftn, method);
        il.Emit(OpCodes.Tailcall);
        il.EmitCalli(OpCodes.Calli, CallingConventions.Standard, typeof(long), [typeof(int), typeof(long)], null);
        il.Emit(OpCodes.Ret);
        return Finish<Hop>(type);
    }

    static Hop Jumps()
    {
        var type = Module.DefineType("Jumps");
        var methods = Array.ConvertAll(["Run", "Other"], name => type.DefineMethod(name, Static, typeof(long), [typeof(int), typeof(long)]));
        for (int i = 0; i < 2; i++)
        {
            var il = methods[i].GetILGenerator();
            ReturnAtZero(il, 0);
            NextArguments(il, 0);
            il.Emit(OpCodes.Starg_S, (byte)1);
            il.Emit(OpCodes.Starg_S, (byte)0);
            il.Emit(OpCodes.Jmp, methods[1 - i]);
        }
        return Finish<Hop>(type);
    }

    static void Run()
    {
        Console.WriteLine($"more arguments: {GrowingArguments()(Depth, 0)}");
        Console.WriteLine($"class: {ThroughInterface("Class", typeof(object))(Depth, 0)}");
        Console.WriteLine($"boxed struct: {ThroughInterface("Struct", typeof(ValueType))(Depth, 0)}");
        Console.WriteLine($"delegate: {ThroughDelegate()(Depth, 0)}");
        Console.WriteLine($"pointer: {ThroughPointerPastFilter()(Depth, 0)}");
        Console.WriteLine($"jmp: {Jumps()(Depth, 0)}");
        var large = LargeStructs()(Depth / 5, new Large { C = 3 });
        Console.WriteLine($"large struct: {large.A} {large.C} {large.E} {large.Text}");
    }

    static void Main()
    {
        var thread = new Thread(Run, 256 << 10);
        thread.Start();
        thread.Join();
    }
}
