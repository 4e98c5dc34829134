// Hears its own event source and the library's.
using System;
using System.Collections.Generic;
using System.Diagnostics.Tracing;

using var listener = new Listener();
using var audit = new Audit();
listener.EnableEvents(audit, EventLevel.Verbose);
audit.Paid(250);
Console.WriteLine($"{Listener.Sources.Contains("System.Runtime")} {Listener.Sources.Contains("Shop-Audit")}");

[EventSource(Name = "Shop-Audit")] class Audit : EventSource { [Event(1)] public void Paid(int cents) => WriteEvent(1, cents); }

class Listener : EventListener
{
    public static readonly List<string> Sources = [];
    protected override void OnEventSourceCreated(EventSource source) => Sources.Add(source.Name);
    protected override void OnEventWritten(EventWrittenEventArgs written) => Console.WriteLine($"{written.EventName} {written.Payload[0]}");
}
