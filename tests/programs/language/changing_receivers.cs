// A call site that has only ever seen one receiver meets others, and a branch that was never taken becomes the rule.
using System;
using System.Runtime.CompilerServices;

abstract class Shape { public abstract int Area(int scale); }
sealed class Square : Shape { public override int Area(int scale) => scale * scale; }
sealed class Strip : Shape { public override int Area(int scale) => scale + 1; }
sealed class Dot : Shape { public override int Area(int scale) => scale == 15 ? throw new ArgumentException() : 1; }

static class Program
{
    [MethodImpl(MethodImplOptions.NoInlining)]
    static int Measure(Shape shape, int scale) => scale < 0 ? Math.Abs(scale).ToString().Length : shape.Area(scale);

    // Has more arguments than there are registers, and calls `Measure` directly once that has code.
    [MethodImpl(MethodImplOptions.NoInlining)]
    static double Caller(Shape shape, int a, int b, int c, int d, int e, int f, double g)
    {
        try { return Measure(shape, a) + b + c + d + e + f + g; }
        catch (ArgumentException) { return -1; }
    }

    static void Main()
    {
        long sum = 0;
        for (int i = 0; i < 2000; i++) sum += Measure(new Square(), i & 15);
        Console.WriteLine(sum);
        foreach (var (shape, sign) in new (Shape, int)[] { (new Square(), 1), (new Strip(), 1), (new Dot(), 1), (null, -1) })
        {
            double total = 0;
            for (int i = 0; i < 2000; i++) total += Caller(shape, sign * (1 + i % 15), 1, 2, 3, 4, i, 0.5);
            Console.WriteLine(total);
        }
    }
}
