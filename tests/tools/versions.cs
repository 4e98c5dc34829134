// Programs whose code is replaced while they run. The argument picks one.
using System;
using System.Runtime.CompilerServices;

abstract class Shape { public abstract int Area(int scale); }
sealed class Square : Shape { public override int Area(int scale) => scale * scale; }
sealed class Strip : Shape { public override int Area(int scale) => scale + 1; }

static class Versions
{
    static int Mix(int x)
    {
        x ^= x << 3; x += x >> 5; x ^= x << 7; x += x >> 9; x ^= x << 11; x += x >> 13;
        return x;
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static int Warm(int x) => Mix(x) + 1;

    [MethodImpl(MethodImplOptions.NoInlining)]
    static int Measure(Shape shape, int scale) => shape.Area(scale);

    // Gets its code after `Measure`, and so calls that directly.
    [MethodImpl(MethodImplOptions.NoInlining)]
    static int Caller(Shape shape, int scale) => Measure(shape, scale) + 1;

    [MethodImpl(MethodImplOptions.NoInlining)]
    static int Clamp(int x, int most) => x > most ? Mix(x) : x;

    // The deepest call is still running in the first code when that is replaced.
    [MethodImpl(MethodImplOptions.NoInlining)]
    static long Nest(int depth, int width)
    {
        long sum = Mix(depth);
        if (depth == 0) return sum;
        for (int i = 0; i < width; i++) sum += Nest(0, 0);
        return sum + Nest(depth - 1, width);
    }

    static long Sum(int count, Func<int, int> term)
    {
        long sum = 0;
        for (int i = 0; i < count; i++) sum += term(i);
        return sum;
    }

    static long Endless(Shape first, Shape second)
    {
        long sum = 0;
        Shape[] shapes = [first, second];
        for (int i = 0; i < 1 << 21; i++) sum += shapes[i >> 17 == 0 ? 0 : 1].Area(i & 15);
        return sum;
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static long Walk(int steps, string text)
    {
        (long sum, double share) = (0, 0.5);
        try { for (int i = 0; i < steps; i++) (sum, share) = (sum + text[i % text.Length], share + 0.25); }
        finally { sum += (long)share; }
        return sum;
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static int Level<T>(int depth) where T : struct => depth == 0 ? 0 : Level<ValueTuple<T>>(depth - 1) + 1;

    static int Stir(int x) { x ^= x << 2; x += x >> 4; x ^= x << 6; x += x >> 8; x ^= x << 10; x += x >> 12; return x; }
    static int Fold(int x) { x ^= x << 1; x += x >> 3; x ^= x << 5; x += x >> 7; x ^= x << 9; x += x >> 11; return x; }
    static int Turn(int x) { x ^= x << 4; x += x >> 6; x ^= x << 8; x += x >> 10; x ^= x << 12; x += x >> 14; return x; }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static int Step(int phase, int x) => phase switch { 0 => x, 1 => Mix(x), 2 => Stir(x), 3 => Fold(x), _ => Turn(x) };

    // Only the inner loop gets hot.
    static long Rounds()
    {
        long sum = 0;
        for (int round = 0; round < 200; round++)
            for (int i = 0; i < 20_000; i++) sum += i ^ round;
        return sum;
    }

    static void Main(string[] args)
    {
        Shape square = new Square(), strip = new Strip();
        long sum = 0;
        switch (args[0])
        {
            case "warm": for (int i = 0; i < 1500; i++) sum += Warm(i); break;
            case "hot": for (int i = 0; i < 200_000; i++) sum += Warm(i); break;
            case "guess":
                for (int i = 0; i < 200_000; i++) sum += Measure(square, i & 15);
                sum += Sum(100_000, i => Caller(square, i & 15)) + Sum(400_000, i => Caller(strip, i & 15));
                break;
            case "cold": sum = Sum(100_000, i => Clamp(i, int.MaxValue)) + Sum(400_000, i => Clamp(i, 0)); break;
            case "loop": sum = Endless(square, strip); break;
            case "long": for (int i = 0; i <= 200; i++) sum += Walk(i < 200 ? 1 : 5_000_000, $"step {i}"); break;
            case "many":
                for (int i = 0; i < 1100; i++) sum += Level<int>(40);
                for (int i = 0; i < 600; i++) sum += Warm(i);
                break;
            case "entries": sum = Rounds() + Rounds() + Rounds(); break;
            case "phases": sum = Sum(5 << 20, i => Step(i >> 20, i)); break;
            case "frames": sum = Nest(2000, 40); break;
        }
        Console.WriteLine(sum);
    }
}
