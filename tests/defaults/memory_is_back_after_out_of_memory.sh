#!/bin/sh
# Once OutOfMemoryException has left the method that filled the heap, its garbage is free: an eighth of the heap can be had, each time.
. "$(dirname "$0")/prelude"

cat > app.cs <<'END'
using System;
using System.Runtime.CompilerServices;

class Node { public Node Next; public long Value; }

static class Program
{
    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Runaway()
    {
        Node last = null;
        while (true) last = new Node { Next = last };
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static bool Serve(Action request)
    {
        try { request(); return true; }
        catch (OutOfMemoryException) { return false; }
    }

    static void Main()
    {
        Action runaway = Runaway, modest = () => GC.KeepAlive(new byte[4 << 20]);
        int served = 0;
        for (int round = 0; round < 6; round++)
        {
            Serve(runaway);
            if (Serve(modest)) served++;
        }
        GC.Collect();
        Console.WriteLine($"{served} of 6");
    }
}
END
csc -optimize+ -out:app/app.dll app.cs
config '"configProperties": {"System.GC.HeapHardLimit": 33554432}'
same "allocations after a runaway" app/app.dll
exit $failed
