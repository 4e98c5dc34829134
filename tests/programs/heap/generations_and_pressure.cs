// An object's generation is its age, whether or not it was asked for before. Memory outside the heap counts too.
using System;
using System.Runtime.CompilerServices;
using System.Threading;

sealed class Picture
{
    public static int Alive, Most;
    public Picture() { Most = Math.Max(Most, Interlocked.Increment(ref Alive)); GC.AddMemoryPressure(1 << 20); }
    ~Picture() { Interlocked.Decrement(ref Alive); GC.RemoveMemoryPressure(1 << 20); }
}

sealed class Tagged(object target) : WeakReference(target)
{
    public static int Finalized;
    ~Tagged() => Finalized++;
}

static class Program
{
    static object[] kept;

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Drop(Func<object> make) => make();

    static void Main()
    {
        GC.Collect();
        kept = [new object(), new byte[300], new byte[9000]];
        for (int collections = 1; collections <= 3; collections++)
        {
            GC.Collect();
            Console.WriteLine($"after {collections}: {GC.GetGeneration(kept[0])} {GC.GetGeneration(kept[1])} {GC.GetGeneration(kept[2])}");
        }

        for (int i = 0; i < 1000; i++)
        {
            Drop(() => new Picture());
            if (i % 10 == 0) GC.WaitForPendingFinalizers();
        }
        Console.WriteLine($"pressure caused collections: {Picture.Most < 1000}");

        Drop(() => new Tagged(kept));
        GC.Collect();
        GC.WaitForPendingFinalizers();
        Console.WriteLine($"a weak reference's subclass is finalized: {Tagged.Finalized}");

        Console.WriteLine(GC.WaitForFullGCApproach(0));
        GC.RegisterForFullGCNotification(10, 10);
        Console.WriteLine(GC.WaitForFullGCApproach(0));
        GC.CancelFullGCNotification();
        Console.WriteLine(GC.WaitForFullGCComplete(0));
    }
}
