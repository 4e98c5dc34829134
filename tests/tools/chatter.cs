// For each line that it reads, it writes more events than a socket holds, collects, and says whether anybody listens.
using System;
using System.Diagnostics.Metrics;
using System.Diagnostics.Tracing;
using System.Runtime.CompilerServices;
using System.Threading;

[EventSource(Name = "Chatter")]
sealed class Chatter : EventSource
{
    public void Said(string text) => WriteEvent(1, text);

    static void Burst(Chatter source)
    {
        for (int i = 0; i < 200; i++) source.Said(new string('x', 2000));
    }

    // Hears of its own compilation.
    sealed class Listener : EventListener
    {
        public volatile string Heard;

        protected override void OnEventSourceCreated(EventSource source) => EnableEvents(source, EventLevel.Informational, (EventKeywords)0x10);

        protected override void OnEventWritten(EventWrittenEventArgs e)
        {
            if (e.Payload.Contains("Hot")) Heard = $"{e.EventName} {e.Payload[e.PayloadNames.IndexOf("MethodNamespace")]}";
        }
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static string Hot(Listener listener) => listener.Heard;

    static void Main(string[] args)
    {
        if (args is ["listen"])
        {
            using var listener = new Listener();
            while (Hot(listener) == null) { }
            Console.WriteLine(listener.Heard);
            return;
        }
        var source = new Chatter();
        var (meter, isBeingRead) = (new Meter("Chatter"), new ManualResetEventSlim());
        meter.CreateObservableGauge("slow", () =>
        {
            isBeingRead.Set();
            Thread.Sleep(500);
            return ThreadPool.PendingWorkItemCount;
        });
        while (Console.ReadLine() is { } line)
        {
            if (line != "") isBeingRead.Wait();
            Burst(source);
            GC.Collect();
            Console.WriteLine(source.IsEnabled());
        }
    }
}
