// A thread that reads a word while another copies, fills or clears it sees one of the values that were written.
// dotnet's own fill tears a word if it starts in the middle of another.
using System;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Threading;

[InlineArray(400)]
struct Block { long word; }

static class Program
{
    const int Length = 1200;
    static volatile bool stop;
    static readonly long[] shared = new long[Length + 8], ones = new long[Length], zeros = new long[Length];

    static ref Block BlockIn(long[] words, int index) => ref Unsafe.As<long, Block>(ref words[index]);
    static Span<byte> Bytes(long[] words) => MemoryMarshal.AsBytes(words.AsSpan());

    static void Race(string name, Action<long[], int> write)
    {
        stop = false;
        int rounds = 0;
        var writer = new Thread(() => { for (; !stop; Interlocked.Increment(ref rounds)) write(rounds % 2 == 0 ? ones : zeros, rounds % 7); });
        writer.Start();
        long torn = 0;
        for (int pass = 0; pass < 1000 || Volatile.Read(ref rounds) < 1000; pass++)
            for (int i = 8; i < Length - 8; i++)
                if (Volatile.Read(ref shared[i]) is not (0 or -1) and var seen) torn = seen;
        stop = true;
        writer.Join();
        Console.WriteLine($"{name}: {(torn == 0 ? "whole" : torn.ToString("x"))}");
    }

    static void Main()
    {
        Array.Fill(ones, -1);
        Race("Array.Copy", (from, at) => Array.Copy(from, 0, shared, at, Length));
        Race("Buffer.BlockCopy", (from, at) => Buffer.BlockCopy(from, 3, shared, 8 * at + 3, 8 * Length - 6));
        Race("struct", (from, at) => BlockIn(shared, at) = BlockIn(from, 0));
        Race("Fill", (from, at) => Bytes(shared)[at..].Fill((byte)from[0]));
        Race("Clear", (from, at) => { if (from == ones) from.CopyTo(shared, at); else Array.Clear(shared, at, Length); });
    }
}
