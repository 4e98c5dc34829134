// Monitors: deep recursion, many objects held at once, contention, waiting, interrupts, and locks that are never left.
using System;
using System.Linq;
using System.Threading;

static class Program
{
    static Thread Start(Action action) { var thread = new Thread(() => action()); thread.Start(); return thread; }
    static T Elsewhere<T>(Func<T> function) { T result = default; Start(() => result = function()).Join(); return result; }
    static bool IsFree(object o) => Elsewhere(() => { if (!Monitor.TryEnter(o)) return false; Monitor.Exit(o); return true; });
    static string Failure(Action action) { try { action(); return "none"; } catch (Exception e) { return $"{e.GetType().Name}: {e.Message}"; } }
    static void AwaitSleep(Thread thread) { while ((thread.ThreadState & ThreadState.WaitSleepJoin) == 0) Thread.Yield(); }

    static void Main()
    {
        object gate = new();
        for (int i = 0; i < 100; i++) Monitor.Enter(gate);
        Console.WriteLine($"a wait gives back every entry: {Monitor.Wait(gate, 1)} {IsFree(gate)}");
        for (int i = 0; i < 99; i++) Monitor.Exit(gate);
        Console.WriteLine($"one entry left: {Monitor.IsEntered(gate)} {IsFree(gate)} {Elsewhere(() => Monitor.TryEnter(gate, 5))}");
        Console.WriteLine(Elsewhere(() => Failure(() => Monitor.Exit(gate))));
        Monitor.Exit(gate);
        Console.WriteLine($"none left: {Monitor.IsEntered(gate)} {IsFree(gate)}");
        Console.WriteLine(Failure(() => Monitor.Pulse(gate)));

        object[] many = Enumerable.Range(0, 3000).Select(_ => new object()).ToArray();
        foreach (object o in many.Where((_, i) => i % 2 == 0)) Monitor.Enter(o);
        GC.Collect();
        Console.WriteLine($"held: {many.Count(Monitor.IsEntered)}, free: {Elsewhere(() => many.Count(o => Monitor.TryEnter(o)))}");

        for (int i = 0; i < 2000; i++) Monitor.Enter(new object());
        GC.Collect();
        Console.WriteLine($"born locked: {Enumerable.Range(0, 20000).Count(_ => Monitor.IsEntered(new object()))}");

        object[] gates = { new(), new(), new() };
        int[] counts = new int[3];
        var workers = Enumerable.Range(0, 4).Select(_ => Start(() => { for (int i = 0; i < 30000; i++) lock (gates[i % 3]) lock (gates[i % 3]) counts[i % 3]++; })).ToArray();
        foreach (Thread worker in workers) worker.Join();
        Console.WriteLine($"counts: {string.Join(" ", counts)}");

        int turn = 0;
        workers = Enumerable.Range(0, 3).Select(me => Start(() =>
        {
            for (int i = 0; i < 300; i++)
                lock (gate) { while (turn % 3 != me) Monitor.Wait(gate); turn++; Monitor.PulseAll(gate); }
        })).ToArray();
        foreach (Thread worker in workers) worker.Join();
        Console.WriteLine($"turns: {turn}");

        Thread waiter = Start(() => { lock (gate) Console.WriteLine($"{Failure(() => Monitor.Wait(gate))} {Monitor.IsEntered(gate)}"); });
        AwaitSleep(waiter);
        waiter.Interrupt();
        waiter.Join();
        lock (gate)
        {
            waiter = Start(() => Console.WriteLine($"{Failure(() => Monitor.Enter(gate))} {Monitor.IsEntered(gate)}"));
            AwaitSleep(waiter);
            waiter.Interrupt();
            waiter.Join();
        }
    }
}
