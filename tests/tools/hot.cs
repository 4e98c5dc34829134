using System.Runtime.CompilerServices;

[InlineArray(200_000)] struct Large { byte first; }

static class Hot
{
    // The branch keeps it from being spliced, so the compiler meets the call.
    static int Step(int i) => i % 7 == 0 ? Step(i + 1) : i & 1;

    [MethodImpl(MethodImplOptions.NoInlining)]
    static int Count(int end)
    {
        int sum = 0;
        for (int i = 0; i < end; i++) sum += Step(i);
        return sum;
    }

    [MethodImpl(MethodImplOptions.NoInlining)] static void Mark(ref Large large, int at) => large[at] = 1;

    [MethodImpl(MethodImplOptions.NoInlining)]
    static int WithLargeFrame(int at)
    {
        Large large = default;
        Mark(ref large, at);
        return large[at];
    }

    static int Main() => Count(14) + WithLargeFrame(5);
}
