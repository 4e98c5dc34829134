// Every lane type goes through each operation that becomes one instruction, with operands that cannot be folded.
using System;
using System.Runtime.CompilerServices;
using System.Runtime.Intrinsics;

static class Program
{
    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Show<T>(string name, Vector128<T> result) => Console.WriteLine($"{typeof(T).Name} {name} {result.AsUInt64().GetElement(0):x16}{result.AsUInt64().GetElement(1):x16}");

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Check<T>(Vector128<T> a, Vector128<T> b, T factor)
    {
        Show("add", a + b);
        Show("subtract", a - b);
        Show("multiply", a * b);
        Show("scale", a * factor);
        Show("negate", -a);
        Show("abs", Vector128.Abs(a));
        Show("min", Vector128.Min(a, b));
        Show("max", Vector128.Max(a, b));
        Show("equal", Vector128.Equals(a, b));
        Show("less", Vector128.LessThan(a, b));
        Show("at most", Vector128.LessThanOrEqual(a, b));
        Show("add saturating", Vector128.AddSaturate(a, b));
        Show("subtract saturating", Vector128.SubtractSaturate(a, b));
        Show("left", a << 3);
        Show("right", a >> 3);
        Show("right unsigned", a >>> 3);
        Show("sequence", Vector128.CreateSequence(factor, factor));
        Show("dot", Vector128.Create(Vector128.Dot(a, b)));
    }

    static void Main()
    {
        var a = Vector128.Create(0xC1F0_8081_417F_FE03, 0x4023_4567_C0AB_CDEFUL);
        var b = Vector128.Create(0x4110_FF81_C102_7F03, 0xBFDC_BA98_3F54_3210UL);
        Check(a.AsSByte(), b.AsSByte(), (sbyte)-7);
        Check(a.AsByte(), b.AsByte(), (byte)201);
        Check(a.AsInt16(), b.AsInt16(), (short)-7);
        Check(a.AsUInt16(), b.AsUInt16(), (ushort)60001);
        Check(a.AsInt32(), b.AsInt32(), -7);
        Check(a.AsUInt32(), b.AsUInt32(), 4000000001);
        Check(a.AsInt64(), b.AsInt64(), -7);
        Check(a, b, 7UL);
        Check(a.AsDouble(), b.AsDouble(), -7.0);
        Check(Vector128.Create(1.5f, -2, 3, 4), Vector128.Create(8f, 2, 3, -0.5f), -7f);
    }
}
