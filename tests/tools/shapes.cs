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

    public static int Size<T>() => typeof(T) == typeof(int) ? 4 : -1;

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

    // The tests rewrite this name in the assembly, to one that C# does not allow.
    public static int Odd_____________________________________() => all?.Length ?? 0;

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
        for (int i = 0; i < 20_000; i++) sum += Total() + Odd_____________________________________();
        GC.Collect();
        Console.WriteLine(sum);
        switch (args.Length > 0 ? args[0] : "")
        {
            case "exit": Environment.Exit(3); break;
            case "throw": Fail(); break;
            case "wait": Thread.Sleep(Timeout.Infinite); break;
            case "hash": Console.WriteLine(Hashes()); break;
            case "spin": for (int i = 0; i < 200_000; i++) Collatz(); break;
        }
    }
}
