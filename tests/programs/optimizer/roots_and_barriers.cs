// Objects that only compiled code's roots, or only a write barrier, keep alive.
// Each method runs often enough to be compiled, and every run must find its object.
using System;
using System.Runtime.CompilerServices;

class Cell
{
    public int Value;
    public Cell Next;
}

class Finalized
{
    public static int Sum;
    public int Value;
    ~Finalized() => Sum += Value;
}

static class Program
{
    const MethodImplOptions Apart = MethodImplOptions.NoInlining;
    const int Runs = 12;
    static readonly WeakReference watched = new WeakReference(null);
    static Cell held;
    static int lastFound;

    [MethodImpl(Apart)]
    static Cell Watched()
    {
        var cell = new Cell { Value = 1 };
        watched.Target = cell;
        return cell;
    }

    [MethodImpl(Apart)]
    static int Survives()
    {
        GC.Collect(0);
        return watched.IsAlive ? 1 : 0;
    }

    [MethodImpl(Apart)]
    static void CollectAndThrow()
    {
        if (Survives() == 1) throw new InvalidOperationException();
    }

    [MethodImpl(Apart)]
    static int Selected(int i)
    {
        Cell a = held, b = Watched();
        Cell chosen = (i & 1) == 0 ? a : b;
        return (Survives() | ~i & 1) * chosen.Value;
    }

    [MethodImpl(Apart)]
    static int Interior()
    {
        ref int value = ref Watched().Value;
        return Survives() * value;
    }

    [MethodImpl(Apart)]
    static int OnlyInHandler()
    {
        Cell cell = Watched();
        try { CollectAndThrow(); } catch { return cell.Value; }
        return 0;
    }

    // A path that ends in a throw is cold, so the root is copied at the call and not where it is defined.
    [MethodImpl(Apart)]
    static int OnAColdPath(int i)
    {
        Cell cell = Watched();
        try
        {
            if (i >= 0)
            {
                Scrub(20);
                lastFound = Survives() * cell.Value;
                throw new InvalidOperationException();
            }
        }
        catch (InvalidOperationException) { }
        return lastFound;
    }

    // Overwrites what earlier calls have left on the stack.
    [MethodImpl(Apart)]
    static long Scrub(int depth)
    {
        Span<long> words = stackalloc long[32];
        words.Clear();
        return depth == 0 ? 0 : Scrub(depth - 1) + words[depth];
    }

    // The new object has turned old by the time of the store.
    [MethodImpl(Apart)]
    static void StoreAfterCollection()
    {
        var made = new Cell { Value = 1 };
        held = made;
        Survives();
        Survives();
        made.Next = Watched();
    }

    [MethodImpl(Apart)]
    static void Abandon() => new Finalized().Value = 1;

    static void Show(string name, Func<int, int> run)
    {
        int found = 0;
        for (int i = 0; i < Runs; i++) found += run(i);
        Console.WriteLine($"{name}: {found} of {Runs}");
    }

    static void Main()
    {
        held = new Cell { Value = 1 };
        Show("selected", Selected);
        Show("interior", _ => Interior());
        Show("only in a handler", _ => OnlyInHandler());
        Show("on a cold path", OnAColdPath);
        Show("stored after a collection", _ => { StoreAfterCollection(); return Survives(); });
        for (int i = 0; i < Runs; i++) Abandon();
        GC.Collect();
        GC.WaitForPendingFinalizers();
        Console.WriteLine($"finalisers saw their fields: {Finalized.Sum > Runs / 2}");
    }
}
