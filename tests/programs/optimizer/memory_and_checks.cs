// What an optimiser must leave alone: loads that a store may change, and checks that may fail.
// Each method first runs with harmless arguments, so that it is compiled with their profile.
using System;
using System.Runtime.CompilerServices;

class Cell
{
    public int A, B;
}

static class Program
{
    const MethodImplOptions Apart = MethodImplOptions.NoInlining;
    static readonly Cell first = new Cell(), second = new Cell();
    static readonly int[] numbers = { 1, 2, 3, 4 };

    [MethodImpl(Apart)]
    static void Change(Cell cell, bool throws)
    {
        cell.A = 9;
        if (throws) throw new InvalidOperationException();
    }

    [MethodImpl(Apart)]
    static int AroundStore(Cell a, Cell b) { a.A = 1; b.A = 2; return a.A; }

    [MethodImpl(Apart)]
    static int AroundReference(Cell a, ref int anywhere) { a.A = 1; anywhere = 2; return a.A; }

    [MethodImpl(Apart)]
    static int AroundCall(Cell a, Cell b) { a.A = 1; Change(b, false); return a.A; }

    [MethodImpl(Apart)]
    static int InHandler(Cell a, bool throws)
    {
        a.A = 1;
        try { Change(a, throws); } catch { return a.A; }
        return 0;
    }

    [MethodImpl(Apart)]
    static int LoadInLoop(Cell a, Cell b)
    {
        int sum = a.A = b.A = 0;
        for (int i = 0; i < 5; i++) { sum += a.A; b.A = i; }
        return sum;
    }

    [MethodImpl(Apart)]
    static int CheckBehindStore(Cell a, Cell b, int n)
    {
        a.B = 0;
        do { a.A = n; b.B = n; } while (--n > 0);
        return a.A;
    }

    [MethodImpl(Apart)]
    static int DivideInLoop(int n, uint divisor)
    {
        uint sum = 0;
        for (int i = 0; i < n; i++) sum += 1000 / divisor;
        return (int)sum;
    }

    [MethodImpl(Apart)]
    static int UpToLength(int[] array, int i) => i >= 0 && i <= array.Length ? array[i] : -1;

    [MethodImpl(Apart)]
    static int BelowLength(int[] array, int i) => i < array.Length ? array[i] : -1;

    [MethodImpl(Apart)]
    static int LongSteps(int[] array, bool overflows)
    {
        int sum = 0;
        for (int i = overflows ? 1 : 0; i < array.Length; i += int.MaxValue) sum += array[i];
        return sum;
    }

    [MethodImpl(Apart)]
    static int CheckedOnOnePath(Cell a, bool stores)
    {
        if (stores) a.B = 1;
        return a.B;
    }

    [MethodImpl(Apart)]
    static int GuardedLoad(Cell a, bool loads, int otherwise)
    {
        if (a != null && loads) otherwise = a.B;
        return otherwise * 3;
    }

    static void Show(string name, Func<int, int> harmless, Func<int> hazard)
    {
        for (int i = 0; i < 100; i++) harmless(i);
        try { Console.WriteLine($"{name}: {hazard()}"); }
        catch (Exception e) { Console.WriteLine($"{name}: {e.GetType().Name}"); }
    }

    static void Main()
    {
        Show("store", _ => AroundStore(first, second), () => AroundStore(first, first));
        Show("reference", _ => AroundReference(first, ref second.A), () => AroundReference(first, ref first.A));
        Show("call", _ => AroundCall(first, second), () => AroundCall(first, first));
        Show("handler", _ => InHandler(first, false), () => InHandler(first, true));
        Show("load in loop", _ => LoadInLoop(first, second), () => LoadInLoop(first, first));
        Show("check behind store", _ => CheckBehindStore(first, second, 3), () => CheckBehindStore(first, null, 7));
        Console.WriteLine($"stored first: {first.A}");
        Show("division in loop", _ => DivideInLoop(4, 7), () => DivideInLoop(0, 0));
        Show("index at length", i => UpToLength(numbers, i % 4), () => UpToLength(numbers, 4));
        Show("negative index", i => BelowLength(numbers, i % 4), () => BelowLength(numbers, -1));
        Show("counter overflows", _ => LongSteps(numbers, false), () => LongSteps(numbers, true));
        Show("null on one path", i => CheckedOnOnePath(first, i % 2 == 0), () => CheckedOnOnePath(null, false));
        Show("guarded load", i => GuardedLoad(i % 2 == 0 ? first : null, true, 5), () => GuardedLoad(null, true, 5));
    }
}
