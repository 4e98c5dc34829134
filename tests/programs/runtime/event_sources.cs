// A listener hears the program's own sources and the class library's, and may enable every source that it meets.
using System;
using System.Collections.Concurrent;
using System.Collections.Generic;
using System.Diagnostics;
using System.Diagnostics.Metrics;
using System.Diagnostics.Tracing;
using System.Linq;
using System.Threading;
using System.Threading.Tasks;

Console.WriteLine($"before: {Shop.Log.IsEnabled()} {Shop.Log.Guid}");
using (var listener = new Listener())
{
    Shop.Log.Sold("pear", 3, DayOfWeek.Friday);
    Shop.Log.Write("Free", new { Price = 1.5, Organic = true });
    await Task.Run(() => Task.Delay(1));
    using (var unset = new ManualResetEvent(false)) unset.WaitOne(1);
    string[] counters = ["gc-heap-size", "methods-jitted-count", "gen-0-gc-budget", "time-in-jit", "assembly-count"];
    Console.WriteLine($"counters: {SpinWait.SpinUntil(() => counters.All(Listener.Heard.ContainsKey), 60_000)}");
    Console.WriteLine($"tasks: {Listener.Heard.ContainsKey("TaskScheduled")}");
}
Console.WriteLine($"after: {Shop.Log.IsEnabled()}");

var measured = new SortedSet<string>();
using var meters = new MeterListener { InstrumentPublished = (instrument, self) => self.EnableMeasurementEvents(instrument) };
meters.SetMeasurementEventCallback<long>((instrument, _, _, _) => measured.Add(instrument.Name));
meters.Start();
meters.RecordObservableInstruments();
Console.WriteLine(string.Join(" ", measured.Where(name => name.Contains("jit") || name.Contains("allocated"))));

[EventSource(Name = "Example-Shop")]
class Shop : EventSource
{
    public static readonly Shop Log = new();

    [Event(1, Level = EventLevel.Informational, Message = "{1} of {0}")]
    public void Sold(string item, int count, DayOfWeek day) => WriteEvent(1, item, count, day);
}

class Listener : EventListener
{
    public static readonly ConcurrentDictionary<string, bool> Heard = new();

    protected override void OnEventSourceCreated(EventSource source) =>
        EnableEvents(source, EventLevel.Verbose, EventKeywords.All, new Dictionary<string, string> { ["EventCounterIntervalSec"] = "0.2" });

    protected override void OnEventWritten(EventWrittenEventArgs e)
    {
        if (e.EventSource is Shop)
            Console.WriteLine($"{e.EventName} {e.Message} {string.Join(",", e.PayloadNames.Zip(e.Payload))}");
        Heard[e.Payload is [IDictionary<string, object> counter] && e.EventName == "EventCounters" ? (string)counter["Name"] : e.EventName ?? ""] = true;
    }
}
