// A filter reads and writes arguments and locals that are narrower than an int, on a stack that is full of other bits.
using System;
using System.Runtime.CompilerServices;

static class Program
{
    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Soil() { Span<byte> bytes = stackalloc byte[4096]; bytes.Fill(0xAB); }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static int Sum(bool flag, sbyte tiny, ushort wide)
    {
        short local = (short)(tiny * 2);
        byte written = 0;
        int seen = 0;
        try { throw new Exception(); }
        catch when (flag) { return -1; }
        catch when ((seen = tiny + wide + local + written++) != 0) { return seen + written; }
    }

    static void Main()
    {
        long total = 0;
        for (int i = 0; i < 100; i++)
        {
            Soil();
            total += Sum(i % 10 == 0, (sbyte)-i, 60000);
        }
        Console.WriteLine(total);
    }
}
