// A dynamic method that the program has dropped still serves its frames, its callers and the traces that name it.
using System;
using System.Reflection.Emit;
using System.Runtime.CompilerServices;

public static class Program
{
    static Func<int, string> only;

    static DynamicMethod Make(string name, Action<ILGenerator> emit)
    {
        var method = new DynamicMethod(name, typeof(string), [typeof(int)]);
        emit(method.GetILGenerator());
        method.GetILGenerator().Emit(OpCodes.Ret);
        return method;
    }

    // Drops enough methods for some to be freed, and for others to take their place.
    public static void Churn()
    {
        only = null;
        for (int round = 0; round < 4; round++)
        {
            for (int i = 0; i < 100; i++)
            {
                string text = $"{round}/{i}";
                var method = Make("Filler", il => il.Emit(OpCodes.Ldstr, text));
                var run = i % 2 == 0 ? method.CreateDelegate<Func<int, string>>() : n => (string)method.Invoke(null, [n]);
                for (int call = 0; call < (i % 20 < 2 ? 8 : 1); call++)
                    if (run(call) != text) Console.WriteLine($"{text} is wrong");
            }
            GC.Collect();
            GC.WaitForPendingFinalizers();
        }
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void MakeCaller()
    {
        var callee = Make("Callee", il => il.Emit(OpCodes.Ldstr, string.Concat("called ", "late")));
        only = Make("Caller", il =>
        {
            il.Emit(OpCodes.Call, typeof(Program).GetMethod(nameof(Churn)));
            il.Emit(OpCodes.Ldarg_0);
            il.Emit(OpCodes.Call, callee);
        }).CreateDelegate<Func<int, string>>();
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static Exception Thrown()
    {
        try { Make("Thrower", il => il.ThrowException(typeof(FormatException))).CreateDelegate<Func<int, string>>()(0); }
        catch (FormatException e) { return e; }
        return null;
    }

    static void Main()
    {
        var thrown = Thrown();
        MakeCaller();
        Console.WriteLine(only(0));
        Churn();
        Console.WriteLine(thrown.StackTrace.Split('\n')[0]);
    }
}
