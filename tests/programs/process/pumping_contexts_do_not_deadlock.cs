// A context that runs posted work while it waits gets through waits that only that work can end, nested ones too.
using System;
using System.Collections.Concurrent;
using System.Threading;
using System.Threading.Tasks;

class Pump : SynchronizationContext
{
    readonly ConcurrentQueue<Action> work = new();
    readonly AutoResetEvent posted = new(false);

    public Pump() => SetWaitNotificationRequired();

    public override void Post(SendOrPostCallback callback, object state)
    {
        work.Enqueue(() => callback(state));
        posted.Set();
    }

    public override int Wait(nint[] handles, bool all, int timeout)
    {
        while (true)
        {
            while (work.TryDequeue(out var next)) next();
            int outcome = WaitHelper([.. handles, posted.SafeWaitHandle.DangerousGetHandle()], false, timeout);
            if (outcome != handles.Length) return outcome;
        }
    }
}

static class Program
{
    static async Task<int> Later(int value)
    {
        await Task.Delay(5);
        return value > 0 ? Later(value - 1).Result + 1 : 0;
    }

    static void Main()
    {
        var pump = new Pump();
        SynchronizationContext.SetSynchronizationContext(pump);
        Console.WriteLine($"tasks: {Later(3).Result}");

        var (gate, entered, served) = (new object(), new ManualResetEvent(false), new SemaphoreSlim(0));
        void AskAndWait()
        {
            pump.Post(_ => served.Release(), null);
            served.Wait();
        }
        var other = new Thread(() =>
        {
            lock (gate)
            {
                entered.Set();
                Thread.Sleep(20);
                AskAndWait();
            }
            Thread.Sleep(20);
            AskAndWait();
        });
        other.Start();
        entered.WaitOne();
        lock (gate) Console.WriteLine("entered");
        other.Join();
        Console.WriteLine("joined");

        lock (gate)
        {
            pump.Post(_ => throw new InvalidOperationException("thrown while pumping"), null);
            try { Monitor.Wait(gate); }
            catch (InvalidOperationException e) { Console.WriteLine($"{e.Message}, held: {Monitor.IsEntered(gate)}"); }
        }
    }
}
