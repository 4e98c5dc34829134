// What a finished call has dropped dies in the very next GC.Collect, whatever that call has left on the stack.
using System;
using System.Runtime.CompilerServices;
using System.Threading;

class Mortal
{
    public static int Finalized;
    public static Mortal Revived;
    public int Lives = 1;

    ~Mortal()
    {
        Interlocked.Increment(ref Finalized);
        if (--Lives == 0) return;
        Revived = this;
        GC.ReRegisterForFinalize(this);
    }
}

static class Program
{
    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Drop(int lives) => new Mortal { Lives = lives };

    [MethodImpl(MethodImplOptions.NoInlining)]
    static WeakReference Weak(int depth) => depth == 0 ? new WeakReference(new int[8]) : Weak(depth - 1);

    [MethodImpl(MethodImplOptions.NoInlining)]
    static WeakReference Attach(ConditionalWeakTable<object, object> table) => new(table.GetOrCreateValue(new object()));

    [MethodImpl(MethodImplOptions.NoInlining)]
    static int Collect()
    {
        Mortal.Revived = null;
        GC.Collect();
        GC.WaitForPendingFinalizers();
        return Interlocked.Exchange(ref Mortal.Finalized, 0);
    }

    static string Join(string left, int count, string right) => $"{left} {count} {right}";

    static void Main()
    {
        for (int round = 0; round < 4; round++)
        {
            Drop(1);
            Console.Write(Collect());
            WeakReference weak = Weak(round);
            GC.Collect(round % 3);
            Console.WriteLine(weak.IsAlive);
        }

        Drop(3);
        for (int round = 0; round < 4; round++) Console.WriteLine(Collect());

        var table = new ConditionalWeakTable<object, object>();
        WeakReference value = Attach(table);
        GC.Collect();
        Console.WriteLine(value.IsAlive);
        GC.KeepAlive(table);

        object aging = new();
        foreach (int collected in new[] { 0, 0, 1, 2 })
        {
            Console.Write($"{GC.GetGeneration(aging)} ");
            GC.Collect(collected);
        }
        Console.WriteLine(GC.GetGeneration(new byte[100_000]));

        // Operands that wait on the evaluation stack do survive, and so does what a handler will need.
        Console.WriteLine(Join(new string('a', 3), Collect() + new string('x', 3).Length, new string('b', 3)));
        try { throw new FormatException(new string('c', 3)); }
        catch (FormatException error) { Console.WriteLine(Join(error.Message, Collect(), new string('d', 3))); }
    }
}
