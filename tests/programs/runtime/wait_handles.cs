// Events, semaphores and mutexes; the states of a thread; and a foreground thread that outlives Main.
// exit: 3
using System;
using System.Linq;
using System.Threading;

static class Program
{
    static Thread Start(Action action) { var thread = new Thread(() => action()); thread.Start(); return thread; }
    static string Failure(Action action) { try { action(); return "none"; } catch (Exception e) { return e.GetType().Name; } }
    static void AwaitSleep(Thread thread) { while ((thread.ThreadState & ThreadState.WaitSleepJoin) == 0) Thread.Yield(); }

    static int Main()
    {
        AutoResetEvent auto = new(true);
        ManualResetEvent manual = new(false);
        Semaphore semaphore = new(1, 2);
        WaitHandle[] all = { manual, auto, semaphore };
        Console.WriteLine($"all or nothing: {WaitHandle.WaitAll(all, 1)} {WaitHandle.WaitAny(all, 0)} {WaitHandle.WaitAny(all, 0)} {WaitHandle.WaitAny(all, 0)}");
        Thread waiter = Start(() => Console.WriteLine($"all: {WaitHandle.WaitAll(all)}"));
        auto.Set(); semaphore.Release(2); manual.Set();
        waiter.Join();
        Console.WriteLine($"left: {manual.WaitOne(0)} {auto.WaitOne(0)} {semaphore.Release()} {Failure(() => semaphore.Release())}");
        Console.WriteLine($"{Failure(() => WaitHandle.WaitAll([auto, auto], 0))} {Failure(() => WaitHandle.SignalAndWait(semaphore, manual))} {WaitHandle.SignalAndWait(auto, auto)}");

        Mutex mutex = new();
        Start(() => { mutex.WaitOne(); mutex.WaitOne(); }).Join();
        Console.WriteLine($"{Failure(mutex.ReleaseMutex)} {Failure(() => mutex.WaitOne())} {Failure(mutex.ReleaseMutex)}");
        string name = $"ilrun-test-{Guid.NewGuid():N}";
        using (Mutex first = new(true, name, out bool isNew), second = new(false, name, out bool isNewAgain))
            Console.WriteLine($"named: {isNew} {isNewAgain} {Failure(second.ReleaseMutex)} {Mutex.TryOpenExisting(name + "x", out _)}");

        Thread sleeper = new(() => Console.WriteLine(Failure(() => Thread.Sleep(-1)))) { IsBackground = true, Priority = ThreadPriority.Lowest };
        Console.WriteLine($"{sleeper.ThreadState} {sleeper.IsAlive} {sleeper.Priority} {Failure(sleeper.Join)}");
        sleeper.Start();
        AwaitSleep(sleeper);
        Console.WriteLine($"{sleeper.ThreadState} {sleeper.Join(1)} {Failure(sleeper.Start)}");
        sleeper.Interrupt();
        sleeper.Join();
        Console.WriteLine($"{sleeper.ThreadState} {Failure(() => _ = sleeper.IsBackground)}");
        Thread.CurrentThread.Interrupt();
        Console.WriteLine($"pending: {Failure(() => auto.WaitOne())} {Failure(() => Thread.Sleep(0))} {Environment.CurrentManagedThreadId}");

        AppDomain.CurrentDomain.ProcessExit += (_, _) => Console.WriteLine($"exit {Environment.ExitCode}");
        new Thread(() => Thread.Sleep(-1)) { IsBackground = true }.Start();
        Start(() => { Thread.Sleep(50); Console.WriteLine("after Main"); });
        return 3;
    }
}
