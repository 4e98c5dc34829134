// A listener hears the runtime's own events. Whether code is compiled depends on the mode, so that is not here.
using System;
using System.Collections.Concurrent;
using System.Diagnostics.Tracing;
using System.Linq;
using System.Threading;

using (var listener = new Listener())
{
    GC.Collect();
    var start = listener.WaitFor("GCStart", e => (uint)Field(e, "Depth") == 2);
    Console.WriteLine($"{start.EventName}: {string.Join(" ", start.PayloadNames)}");
    var end = listener.WaitFor("GCEnd", e => Field(e, "Count").Equals(Field(start, "Count")));
    Console.WriteLine($"{end.EventName}: depth {Field(end, "Depth")}, in order {start.TimeStamp <= end.TimeStamp}");
    Console.WriteLine($"recent {(DateTime.UtcNow - end.TimeStamp).Duration() < TimeSpan.FromMinutes(10)}");

    try { throw new TimeoutException("as asked"); } catch (TimeoutException) { }
    var thrown = listener.WaitFor("ExceptionThrown", e => Field(e, "ExceptionMessage").Equals("as asked"));
    Console.WriteLine($"{Field(thrown, "ExceptionType")} {Field(thrown, "ExceptionHRESULT"):x}");

    ThreadPool.SetMinThreads(7, 9);
    var limits = listener.WaitFor("ThreadPoolMinMaxThreads", e => (ushort)Field(e, "MinWorkerThreads") == 7);
    Console.WriteLine(limits.EventName);
}

static object Field(EventWrittenEventArgs e, string name) => e.Payload[e.PayloadNames.IndexOf(name)];

class Listener : EventListener
{
    readonly BlockingCollection<EventWrittenEventArgs> heard = new();

    protected override void OnEventSourceCreated(EventSource source)
    {
        if (source.Name == "Microsoft-Windows-DotNETRuntime") EnableEvents(source, EventLevel.Informational, (EventKeywords)0x18001);
    }

    protected override void OnEventWritten(EventWrittenEventArgs e) => heard.Add(e);

    public EventWrittenEventArgs WaitFor(string name, Func<EventWrittenEventArgs, bool> accept) =>
        heard.GetConsumingEnumerable().First(e => e.EventName.StartsWith(name) && accept(e));
}
