// Long counted loops, which compiled code cuts into strips, at the edges of their counters' ranges.
using System;
using System.Runtime.CompilerServices;

static class Program
{
    const MethodImplOptions Apart = MethodImplOptions.NoInlining;

    [MethodImpl(Apart)] static long Up(int from, int to) { long sum = 0; for (int i = from; i < to; i++) sum = sum * 3 + i; return sum; }
    [MethodImpl(Apart)] static long UpTo(int from, int to) { long sum = 0; for (int i = from; i <= to; i += 7) sum = sum * 3 + i; return sum; }
    [MethodImpl(Apart)] static long Down(int from, int to) { long sum = 0; for (int i = from; i > to; i--) sum = sum * 3 + i; return sum; }
    [MethodImpl(Apart)] static long DownTo(int from, int to) { long sum = 0; for (int i = from; to <= i; i -= 3) sum = sum * 3 + i; return sum; }
    [MethodImpl(Apart)] static long Unsigned(uint from, uint to) { long sum = 0; for (uint i = from; i < to; i++) sum = sum * 3 + i; return sum; }
    [MethodImpl(Apart)] static long UnsignedDown(uint from, uint to) { long sum = 0; for (uint i = from; i > to; i--) sum = sum * 3 + i; return sum; }
    [MethodImpl(Apart)] static long Long(long from, long to) { long sum = 0; for (long i = from; i < to; i += 2) sum = sum * 3 + i; return sum; }
    [MethodImpl(Apart)] static long Once(int from, int to) { long sum = 0; int i = from; do sum = sum * 3 + i; while (++i < to); return sum; }

    static void Main()
    {
        const int Span = 30_000;
        long[] sums = new long[8];
        for (int round = 0; round < 3; round++)
            foreach (int start in new[] { 0, -Span / 2, int.MinValue + 10, int.MaxValue - Span - 10, -Span - 1, 4096, 8191 })
            {
                int end = start + Span;
                long far = start < 0 ? long.MinValue - int.MinValue + start : long.MaxValue - int.MaxValue + start;
                long[] results =
                [
                    Up(start, end), UpTo(start, end), Down(end, start), DownTo(end, start), Unsigned((uint)start, (uint)end),
                    UnsignedDown((uint)end, (uint)start), Long(far, far + Span), Once(start, end) + Once(end, start),
                ];
                for (int i = 0; i < sums.Length; i++) sums[i] = sums[i] * 31 + results[i];
            }
        Console.WriteLine(string.Join('\n', sums));
    }
}
