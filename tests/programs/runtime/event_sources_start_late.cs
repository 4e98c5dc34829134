// The class library's event sources are heard by a listener that comes after they were first used.
using System;
using System.Buffers;
using System.Collections.Concurrent;
using System.Diagnostics;
using System.Diagnostics.Tracing;
using System.Linq;
using System.Threading.Tasks;

ArrayPool<byte>.Shared.Return(ArrayPool<byte>.Shared.Rent(100));
await Task.Run(() => new DiagnosticListener("Early").Dispose());
var own = new EventSource("Own", EventSourceSettings.Default, "Trait", "value");
Console.WriteLine($"{own.Name} {own.Guid} {own.GetTrait("Trait")}");
GC.Collect();

string[] wanted = ["System.Runtime", "System.Buffers.ArrayPoolEventSource", "Microsoft-Diagnostics-DiagnosticSource", "Own"];
foreach (var source in EventSource.GetSources().Where(source => wanted.Contains(source.Name)).OrderBy(source => source.Name, StringComparer.Ordinal))
    Console.WriteLine($"{source.Name} {source.Guid} {source.Settings} {source.ConstructionException?.Message}");
using var listener = new Listener();
ArrayPool<byte>.Shared.Rent(100);
Console.WriteLine(Listener.Heard.Contains("BufferRented"));
GC.KeepAlive(own);

class Listener : EventListener
{
    public static readonly ConcurrentQueue<string> Heard = new();

    protected override void OnEventSourceCreated(EventSource source)
    {
        if (source.Name.Contains("ArrayPool")) EnableEvents(source, EventLevel.Verbose);
    }

    protected override void OnEventWritten(EventWrittenEventArgs e) => Heard.Enqueue(e.EventName);
}
