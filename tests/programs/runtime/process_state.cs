// The GC class, environment variables, first-chance exceptions, default equality of structs, and event listeners.
using System;
using System.Diagnostics.Tracing;
using System.Runtime;

struct Padded { public byte A; public long B; }
struct Floats { public double X; }
struct Nested { public string Absent; public Floats Inner; }

[EventSource(Name = "Sample")]
class Sample : EventSource
{
    [Event(1)] public void Tick(int count, string label) => WriteEvent(1, count, label);
}

class Listener : EventListener
{
    protected override void OnEventWritten(EventWrittenEventArgs e) => Console.WriteLine($"{e.EventName} {string.Join(" ", e.Payload)}");
}

static class Program
{
    static object kept;

    static void Main()
    {
        long mine = GC.GetAllocatedBytesForCurrentThread(), all = GC.GetTotalAllocatedBytes(true);
        kept = new byte[1 << 22];
        Console.WriteLine($"allocated: {(GC.GetAllocatedBytesForCurrentThread() - mine) >> 20} {(GC.GetTotalAllocatedBytes(true) - all) >> 20} {GC.GetTotalMemory(true) >> 22}");
        int full = GC.CollectionCount(2);
        GC.Collect();
        GCMemoryInfo info = GC.GetGCMemoryInfo(GCKind.FullBlocking);
        Console.WriteLine($"collected: {GC.CollectionCount(2) > full} {info.Generation} {info.HeapSizeBytes >> 22} {info.TotalAvailableMemoryBytes > info.HeapSizeBytes} {GC.GetGeneration(kept)}");
        Console.WriteLine($"{GCSettings.IsServerGC} {GC.MaxGeneration} {GC.GetTotalPauseDuration() > TimeSpan.Zero} {GC.AllocateUninitializedArray<int>(5000, true).Length} {GC.GetConfigurationVariables()["ServerGC"]}");

        string value = new('é', 500);
        Environment.SetEnvironmentVariable("SAMPLE", value);
        Console.WriteLine($"{Environment.GetEnvironmentVariable("SAMPLE") == value} {(string)Environment.GetEnvironmentVariables()["SAMPLE"] == value}");
        Environment.SetEnvironmentVariable("SAMPLE", "");
        Console.Write($"[{Environment.GetEnvironmentVariable("SAMPLE") ?? "null"}]");
        Environment.SetEnvironmentVariable("SAMPLE", null);
        Console.WriteLine($"[{Environment.GetEnvironmentVariable("SAMPLE") ?? "null"}] {AppContext.BaseDirectory.EndsWith('/')} {((string)AppContext.GetData("TRUSTED_PLATFORM_ASSEMBLIES")).Contains("/System.Console.dll")}");
        AppContext.SetData("sample", 5);
        AppContext.SetData("switch", "True");
        Console.WriteLine($"{AppContext.GetData("sample")} {AppContext.GetData("absent") is null} {AppContext.TryGetSwitch("switch", out bool isOn)} {isOn}");

        Nested zero = new(), negativeZero = new() { Inner = new() { X = -0.0 } };
        Console.WriteLine($"structs: {zero.Equals(negativeZero)} {zero.GetHashCode() == negativeZero.GetHashCode()} {new Padded { B = 1 }.Equals(new Padded { B = 2 })}");

        using (Listener listener = new())
        using (Sample sample = new())
        {
            listener.EnableEvents(sample, EventLevel.Verbose);
            sample.Tick(3, "times");
        }

        AppDomain.CurrentDomain.FirstChanceException += (_, e) => Console.WriteLine($"first chance: {e.Exception.Message}");
        try { try { throw new FormatException("twice"); } catch { throw; } }
        catch (FormatException) { Console.WriteLine("caught"); }
    }
}
