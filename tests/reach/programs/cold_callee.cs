// An assembly that only a method which has never run mentions is not loaded, however hot that method's caller gets.
using System;
using System.Linq;
using System.Runtime.CompilerServices;

static class Program
{
    static int Cold() => new System.Net.Cookie().Port.Length;
    static int Step(int value, bool isCold) => isCold ? Cold() : value & 3;

    [MethodImpl(MethodImplOptions.NoInlining)]
    static long Sum(int count, bool isCold)
    {
        long sum = 0;
        for (int i = 0; i < count; i++) sum += Step(i, isCold);
        return sum;
    }

    static bool IsLoaded() => AppDomain.CurrentDomain.GetAssemblies().Any(it => it.GetName().Name == "System.Net.Primitives");

    static void Main()
    {
        Console.WriteLine($"{Sum(1_000_000, false)} {IsLoaded()}");
        Console.WriteLine($"{Sum(1, true)} {IsLoaded()}");
    }
}
