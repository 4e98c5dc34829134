// An object survives a collection wherever the only reference to it lies: in any element of an inline array, in a
// nested struct, in a parent's field, in an explicit layout, or in a static struct.
using System;
using System.Collections.Generic;
using System.Linq;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;

struct Pair { public object Left; public long Number; public object Right; }
[InlineArray(3)] struct Pairs { Pair element; }
[StructLayout(LayoutKind.Explicit)] struct Placed { [FieldOffset(0)] public long Number; [FieldOffset(24)] public object Far; }
class Parent { public byte Byte; public object Inherited; }
class Holder : Parent { public Pairs Inline; public Placed Placed; public Pair[,] Grid = new Pair[2, 2]; }

static class Program
{
    static readonly List<(string Place, WeakReference Target)> watched = [];
    static readonly Holder holder = new();
    static Pair shared;
    [ThreadStatic] static Pair perThread;

    static object Watched(string place)
    {
        object target = new();
        watched.Add((place, new(target)));
        return target;
    }

    static Pair Both(string place) => new() { Left = Watched(place + " left"), Right = Watched(place + " right") };

    static void Fill()
    {
        for (int i = 0; i < 3; i++) holder.Inline[i] = Both($"inline {i}");
        holder.Inherited = Watched("inherited");
        holder.Placed.Far = Watched("explicit");
        holder.Grid[1, 1] = Both("grid");
        shared = Both("static");
        perThread = Both("thread static");
    }

    static void Main()
    {
        Fill();
        GC.Collect();
        Console.WriteLine($"{watched.Count} watched, lost: [{string.Join(", ", watched.Where(it => !it.Target.IsAlive).Select(it => it.Place))}]");
    }
}
