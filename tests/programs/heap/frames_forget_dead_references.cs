// Wherever a running method has done with an object, the object can die: one such job would hold a whole linked queue.
// dotnet holds on to the three that have been in a struct, as it may.
using System;
using System.Collections.Generic;
using System.Runtime.CompilerServices;
using System.Threading;

sealed class Job
{
    public Job Next;
    public long Cost;
}

readonly record struct Pair(Job First, long Number);
readonly record struct Wide(Job A, Job B, Job C, Job D, Job E, Job F);

static class Program
{
    const MethodImplOptions Apart = MethodImplOptions.NoInlining;
    static Job head, tail;
    static WeakReference first;
    static bool isFreed;

    [MethodImpl(Apart)]
    static Job Start()
    {
        head = tail = new Job();
        (first, isFreed) = (new WeakReference(head), false);
        return head;
    }

    // One turn of a long loop. It tells whether to go on.
    static bool Turn(int i)
    {
        head = tail = tail.Next = new Job { Cost = i };
        if (i % 20_000 == 19_999) Look();
        return !isFreed && i < 200_000;
    }

    [MethodImpl(Apart)]
    static void Look()
    {
        GC.Collect();
        isFreed = !first.IsAlive;
        // Gives the compiler's thread its turn.
        if (!isFreed) Thread.Sleep(1);
    }

    [MethodImpl(Apart)] static void Use(Job job) => job.Cost++;
    [MethodImpl(Apart)] static Pair MakePair() => new(Start(), 1);
    [MethodImpl(Apart)] static Wide MakeWide() => new(null, null, Start(), null, null, null);

    static void Temporary()
    {
        Use(Start());
        for (int i = 0; Turn(i); i++) { }
    }

    static void Variable()
    {
        Job job = Start();
        for (int i = 0; i < 3; i++) Use(job);
        for (int i = 0; Turn(i); i++) { }
    }

    static void Cursor()
    {
        Job job = Start();
        for (int i = 0; Turn(i); i++) job = job.Next;
        Use(job);
    }

    [MethodImpl(Apart)]
    static void Follow(Job job)
    {
        for (int i = 0; Turn(i); i++) job = job.Next;
    }

    static void Argument() => Follow(Start());

    static void InStruct()
    {
        Use(MakePair().First);
        for (int i = 0; Turn(i); i++) { }
        Use(new Pair(head, 2).First);
    }

    static void PassedByAddress()
    {
        Use(MakeWide().C);
        for (int i = 0; Turn(i); i++) { }
    }

    static void Enumerated()
    {
        foreach (Job job in new List<Job> { Start() }) Use(job);
        for (int i = 0; Turn(i); i++) { }
    }

    static void KeptAliveEarlier()
    {
        GC.KeepAlive(Start());
        for (int i = 0; Turn(i); i++) { }
    }

    static void GivenToANative()
    {
        lock (Start()) { }
        for (int i = 0; Turn(i); i++) { }
    }

    static void Thrown()
    {
        try { throw new AggregateException { Data = { ["job"] = Start() } }; }
        catch (AggregateException) { }
        for (int i = 0; Turn(i); i++) { }
    }

    static void WhileAnotherThreadWorks()
    {
        Use(Start());
        var worker = new Thread(() => { for (int i = 0; Turn(i); i++) { } });
        worker.Start();
        worker.Join();
    }

    static void StillNeeded()
    {
        Job job = Start();
        for (int i = 0; Turn(i) && i < 40_000; i++) { }
        GC.KeepAlive(job);
    }

    static void Main()
    {
        Action[] cases =
        [
            Temporary, Variable, Cursor, Argument, InStruct, PassedByAddress, Enumerated, KeptAliveEarlier, GivenToANative,
            Thrown, WhileAnotherThreadWorks, StillNeeded,
        ];
        foreach (Action run in cases)
        {
            run();
            Console.WriteLine($"{run.Method.Name}: {(isFreed ? "freed" : "kept")}");
        }
    }
}
