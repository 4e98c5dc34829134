// Something for each tool to look at.
#nullable disable
using System;
using System.Collections.Generic;
using System.Runtime.CompilerServices;
using System.Threading;
using System.Threading.Tasks;

abstract class Shape { public abstract double Area(); }
sealed class Square(double side) : Shape { public override double Area() => side * side; }
sealed class Disc(double radius) : Shape { public override double Area() => 3 * radius * radius; }

// The tests rewrite these names in the assembly, to ones that C# does not allow.
static class OddType_________
{
    static int calls;

    public static int OddMethod_______________() => calls++ < 0 ? 1 : 0;
}

static class Work
{
    static int Extra, turns;
    static object kept;

    public static void Fill(int size) => kept = new byte[size + Extra];
    public static void FillTwice(int size) { Fill(size); Fill(size); }
    public static async ValueTask<int> Later() { await Task.Yield(); Fill(50000); return 1; }
    public static IEnumerable<int> Items() { yield return 1; Fill(50000); }
    public static async IAsyncEnumerable<int> Stream() { yield return 1; await Task.Yield(); Fill(50000); }
    public static async void Forget() => await Task.Yield();
    public static YieldAwaitable Yielding() => Task.Yield();

    [MethodImpl(MethodImplOptions.NoInlining)]
    static double Measure(Shape shape) => shape.Area();

    public static double Drift()
    {
        var (shape, total) = (turns++ < 10 ? (Shape)new Square(1) : new Disc(1), 0.0);
        for (int i = 0; i < 50_000; i++) total += Measure(shape);
        return total;
    }
}

static class Shapes
{
    static Shape[] all;

    public static void Prepare() => all = [new Square(1), new Square(2), new Square(3), new Disc(1)];

    public static double Total()
    {
        double total = 0;
        foreach (var shape in all) total += shape.Area();
        return Rounded(total);
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static double Rounded(double value) => Math.Round(value);

    public static string Parse(string text)
    {
        try { return int.Parse(text) switch { 0 => "none", 1 => "one", 2 => "two", _ => "many" }; }
        catch (FormatException) when (text.Length > 0) { return null; }
    }

    public static double Pick(Shape[] shapes, int index) => index < 0 ? -1 : shapes[index].Area();

    public static int Size<T>() => typeof(T) == typeof(int) ? 4 : -1;

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Spin()
    {
        for (int i = 0; i < 200_000; i++) Collatz();
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    public static long Collatz()
    {
        long steps = 0;
        for (int start = 1; start < 40; start++)
            for (long n = start; n != 1; steps++) n = n % 2 == 0 ? n / 2 : 3 * n + 1;
        return steps;
    }

    public static byte[] Allocate() => new byte[1000];
    public static async Task<int> Sleep() { await Task.Delay(5); return 1; }
    public static Span<int> Stack() => default;
    public static void Fail() => throw new InvalidOperationException("as asked");

    public static int Twice(int value) => value + value;

    // Each table's collisions, and so what gets hot when, depend on one source of hashes.
    static int Hashes()
    {
        var (texts, pairs, objects) = (new HashSet<(string, int)>(), new HashSet<int>(), new HashSet<object>());
        for (int i = 0; i < 3000; i++)
        {
            texts.Add((i.ToString(), 0));
            pairs.Add(HashCode.Combine(i, i));
            objects.Add(new object());
        }
        return HashCode.Combine("text".GetHashCode(), new object().GetHashCode());
    }

    static void Main(string[] args)
    {
        Prepare();
        double sum = 0;
        for (int i = 0; i < 20_000; i++) sum += Total() + OddType_________.OddMethod_______________() + Twice(i);
        GC.Collect();
        Console.WriteLine(sum);
        switch (args.Length > 0 ? args[0] : "")
        {
            case "exit": Environment.Exit(3); break;
            case "throw": Fail(); break;
            case "wait": Thread.Sleep(Timeout.Infinite); break;
            case "hash": Console.WriteLine(Hashes()); break;
            case "spin": Console.WriteLine(Environment.ProcessId); Spin(); break;
            case "maps": Console.Write($"{Environment.ProcessId}\n{System.IO.File.ReadAllText("/proc/self/maps")}"); break;
        }
    }
}
