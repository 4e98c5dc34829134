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
    [MethodImpl(Apart)] static long Stride(int from, int to, int step) { long sum = 0; for (int i = from; i < to; i += step) sum = sum * 3 + i; return sum; }
    [MethodImpl(Apart)] static long LongStride(long from, long to, long step) { long sum = 0; for (long i = from; i < to; i += step) sum = sum * 3 + i; return sum; }

    [MethodImpl(Apart)]
    static long Nest(int[] values, int[] marks, int count)
    {
        long sum = 0;
        try
        {
            for (int i = 0; i < count; i++)
                for (int rest = values[i]; rest != 0; rest >>= 3) sum = sum * 3 + marks[i]++;
        }
        catch (SystemException error) { sum += error.GetType().Name.Length; }
        return sum;
    }

    static void StridesAndNests()
    {
        long sum = 0;
        foreach (int step in new[] { 1, 1, 3, 32767, 32768, 32769, 1 << 20 })
            foreach (int start in new[] { 0, -70_000, int.MinValue, int.MaxValue - 3_000_000 })
                sum = sum * 31 + Stride(start, start + 200_000, step) + LongStride(long.MaxValue - int.MaxValue + start - (1L << 32), long.MaxValue - int.MaxValue + start - (1L << 32) + 200_000, step);
        // These end only by wrapping around.
        Console.WriteLine($"{sum} {Stride(int.MinValue + 100, 0, -1)} {Stride(5, int.MaxValue - 100_000, 0x6000_0001)}");

        int[] values = new int[20_000], marks = new int[20_000];
        for (int i = 0; i < values.Length; i++) values[i] = i % 700;
        for (int round = 0; round < 40; round++) sum = sum * 31 + Nest(values, marks, round < 30 ? 50 : values.Length);
        Console.WriteLine($"{sum} {Nest(values, new int[900], 1000)} {Nest(values, null, 1)} {Nest(values, null, 2)} {Nest(values, marks, 20_001)}");
    }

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
        StridesAndNests();
    }
}
