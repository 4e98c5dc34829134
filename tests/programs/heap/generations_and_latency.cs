// Generation 1 is collected without generation 2, and each latency mode decides how full collections run.
using System;
using System.Collections.Generic;
using System.Runtime;
using System.Runtime.CompilerServices;

sealed class Holder { public object Held; }

static class Program
{
    static readonly Holder tenured = new();

    [MethodImpl(MethodImplOptions.NoInlining)]
    static WeakReference Promote(int collections)
    {
        tenured.Held = new Holder { Held = "kept" };
        for (int i = 0; i < collections; i++) GC.Collect(i);
        Console.WriteLine("in generation " + GC.GetGeneration(tenured.Held));
        return new WeakReference(tenured.Held);
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static string Kept() => (string)((Holder)tenured.Held).Held;

    static void Main()
    {
        GC.KeepAlive(tenured);
        GC.Collect();
        GC.Collect();
        var weak = Promote(1);
        tenured.Held = null;
        int middle = GC.CollectionCount(1);
        GC.Collect(1);
        Console.WriteLine($"dropped and collected: {!weak.IsAlive} {GC.CollectionCount(1) > middle}");
        weak = Promote(2);
        GC.Collect(1);
        Console.WriteLine($"{Kept()} through a tenured object: {weak.IsAlive}");

        Console.WriteLine($"{GCSettings.LatencyMode} {GC.GetConfigurationVariables()["ConcurrentGC"]}");
        foreach (var mode in new[] { GCLatencyMode.Batch, GCLatencyMode.SustainedLowLatency, GCLatencyMode.LowLatency })
        {
            GCSettings.LatencyMode = mode;
            Console.WriteLine(GCSettings.LatencyMode);
        }
        int full = GC.CollectionCount(2);
        var kept = new List<byte[]>();
        for (int i = 0; i < 1000; i++) kept.Add(new byte[40_000]);
        Console.WriteLine($"full collections with low latency: {GC.CollectionCount(2) - full}");

        GCSettings.LatencyMode = GCLatencyMode.Interactive;
        for (int i = 0; GC.GetGCMemoryInfo(GCKind.Background).Index == 0; i++) kept[i % kept.Count] = new byte[100_000];
        var info = GC.GetGCMemoryInfo(GCKind.Background);
        Console.WriteLine($"in the background: {info.Generation} {info.Concurrent}");
    }
}
