// Hot loops that seldom call out, with many values live across the call, and vectors as arguments and results.
using System;
using System.Diagnostics;
using System.Linq;
using System.Numerics;
using System.Runtime.CompilerServices;
using System.Runtime.Intrinsics;

record struct Mixed(byte Small, double Real, string Text, float Single);
record struct Wide(long A, long B, long C, long D, long E);
record struct Tagged(Vector128<int> Lanes, int Tag);

class Cell(int value)
{
    public int Value = value;
    [MethodImpl(MethodImplOptions.NoInlining)] public virtual int Twice() => 2 * Value;
}

static class Program
{
    const MethodImplOptions Apart = MethodImplOptions.NoInlining;
    static string callers = "";

    [MethodImpl(Apart)] static Mixed Mix(int i, double x) => new((byte)i, x / 4, i.ToString(), i);
    [MethodImpl(Apart)] static (long, long, long, long) Four(long i) => (i, i + 1, i + 2, i + 3);
    [MethodImpl(Apart)] static Wide Widen(Wide it) => it with { E = it.A + it.E };
    [MethodImpl(Apart)] static long Many(int a, int b, int c, int d, int e, int f, int g, int h, double x) => a + b * 2 + c * 3 + d * 4 + e * 5 + f * 6 + g * 7 + h * 8 + (long)x;
    [MethodImpl(Apart)] static Tagged Tag(Tagged it, Vector4 by) => new(it.Lanes + Vector128.ConvertToInt32(by.AsVector128()), it.Tag + 1);
    [MethodImpl(Apart)] static Matrix4x4 Combine(Matrix4x4 a, Matrix4x4 b, Matrix4x4 c) => a + b - c;

    // The last two find no register.
    [MethodImpl(Apart)]
    static Vector128<int> Nine(float first, Vector128<int> a, Vector128<int> b, Vector128<int> c, Vector128<int> d, Vector128<int> e, Vector128<int> f, Vector128<int> g, Vector128<int> h, Vector4 last) =>
        a + b * 2 + c * 3 + d * 4 + e * 5 + f * 6 + g * 7 + h * 8 + Vector128.ConvertToInt32((last * first).AsVector128());

    [MethodImpl(Apart)]
    static void Look(int round)
    {
        if (round % 64 == 63) GC.Collect();
        if (round == 199) callers = string.Join(" < ", new StackTrace().GetFrames().Select(it => it.GetMethod().Name));
        if (round % 50 == 49) throw new InvalidOperationException($"round {round}");
    }

    [MethodImpl(Apart)]
    static string Scalars(int round)
    {
        long a = round, b = 2, c = 3, d = 4;
        double x = 0.5, y = 1.5;
        Cell kept = new(round);
        for (int i = 0; i < 1000; i++)
        {
            a += i; b ^= a; c += b & 7; d += c >> 2; x += i; y += x / 8;
            if (i == 100) { var it = Mix(i + round, x); a += it.Small + it.Text.Length; y += it.Real + it.Single; }
            if (i == 200) { var (p, q, r, s) = Four(a); b += p + 2 * q + 3 * r + 4 * s; }
            if (i == 300) c += Widen(new(a, b, c, d, 5)).E;
            if (i == 400) d += Many(i, 1, 2, 3, 4, 5, 6, round, x);
            if (i == 500) a += kept.Twice();
            if (i == 600) Look(round);
        }
        return $"{a} {b} {c} {d} {x} {y} {kept.Value}";
    }

    [MethodImpl(Apart)]
    static string Vectors(int round)
    {
        Vector128<int> u = Vector128.Create(1, 2, 3, round), v = Vector128.Create(5, 6, 7, 8);
        Vector4 w = new(1, 2, 3, 4);
        Matrix4x4 m = Matrix4x4.Identity;
        for (int i = 0; i < 1000; i++)
        {
            u += v; v ^= u >>> 3; w += Vector4.One;
            if (i == 100) { var it = Tag(new(u, i), w); v += it.Lanes * it.Tag; }
            if (i == 200) u = Nine(2, u, v, u + v, u - v, u & v, u | v, ~u, ~v, w);
            if (i == 300) m = Combine(m, Matrix4x4.CreateScale(round), Matrix4x4.CreateTranslation(w.X, w.Y, w.Z));
        }
        return $"{u} {v} {w} {m.M11} {m.M33} {m.M41} {m.M43} {m.M44}";
    }

    static void Main()
    {
        for (int round = 0; round < 200; round++)
        {
            string scalars, vectors = Vectors(round);
            try { scalars = Scalars(round); } catch (InvalidOperationException error) { scalars = error.Message; }
            if (round % 50 is 0 or 48 or 49) Console.WriteLine($"{scalars}\n{vectors}");
        }
        Console.WriteLine(callers);
    }
}
