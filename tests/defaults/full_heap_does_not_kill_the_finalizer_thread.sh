#!/bin/sh
# A program that fills the heap with finalizable objects and catches OutOfMemoryException goes on: the finalizer thread must need no memory to start.
. "$(dirname "$0")/prelude"

cat > app.cs <<'END'
using System;
using System.Runtime.CompilerServices;

class Resource
{
    public Resource Next;
    public byte[] Buffer = new byte[200];
    ~Resource() { }
}

static class Program
{
    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Runaway()
    {
        Resource last = null;
        while (true) last = new Resource { Next = last };
    }

    static void Main()
    {
        try { Runaway(); }
        catch (OutOfMemoryException) { }
        GC.Collect();
        GC.WaitForPendingFinalizers();
        GC.Collect();
        Console.WriteLine("survived");
    }
}
END
csc -optimize+ -out:app/app.dll app.cs
config '"configProperties": {"System.GC.HeapHardLimit": 33554432}'
same "finalizers on a full heap" app/app.dll
exit $failed
