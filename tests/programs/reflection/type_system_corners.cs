// Sizes of structs that the runtime lays out, the order of variant interfaces, and what failures say.
using System;
using System.Collections.Generic;
using System.Reflection;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;

struct Rgb { public byte R, G, B; }
[StructLayout(LayoutKind.Auto)] struct LooseRgb { public byte R, G, B; }
[StructLayout(LayoutKind.Auto)] struct Pixels { public Rgb A, B, C; }
[StructLayout(LayoutKind.Auto), InlineArray(5)] struct LooseRow { Rgb first; }
[StructLayout(LayoutKind.Sequential, Size = 6)] struct Six { public int Value; }
[InlineArray(2)] struct Sixes { Six first; }
struct After<T> { public byte Lead; public T Value; }

interface IJudge<in T> { string Judge(T value); }
interface IStrictJudge<in T> : IJudge<T> { }
class Lenient : IJudge<object> { public string Judge(object value) => "object"; }
class Strict : Lenient, IStrictJudge<object>, IJudge<IComparable> { public string Judge(IComparable value) => "comparable"; }

interface IMaker { static abstract int Make(); }
class Doomed { static Doomed() => throw new FormatException(); }

static class Program
{
    class Inner<T> { }

    static void Size<T>() => Console.WriteLine($"{typeof(T).Name}: {Unsafe.SizeOf<T>()} {Unsafe.SizeOf<After<T>>()}");

    static void Fails(Action action, Func<Exception, object> show)
    {
        try { action(); }
        catch (Exception e) { Console.WriteLine($"{e.GetType().Name}: {show(e)}"); }
    }

    static void Main()
    {
        Size<LooseRgb>();
        Size<Pixels>();
        Size<LooseRow>();
        Size<Sixes>();
        Size<(int, int)>();
        Size<(int, int, int)>();
        Size<(byte, short, short)>();
        Size<(Int128, byte)>();
        Size<DateTimeOffset>();
        Console.WriteLine(((IJudge<string>)new Strict()).Judge(""));

        object inner = new Inner<Inner<int>>();
        Fails(() => _ = (List<Inner<int>>)inner, e => e.Message);
        Fails(() => _ = (Inner<int>[])inner, e => e.Message);
        Fails(() => typeof(IMaker).GetMethod("Make").CreateDelegate<Func<int>>()(), e => "");
        Fails(() => typeof(Doomed).GetConstructor([]).Invoke([]), e => e.InnerException.StackTrace.Contains("..ctor"));
    }
}
