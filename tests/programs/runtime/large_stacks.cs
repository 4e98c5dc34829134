// A thread that asks for a large stack can use it, in any tier, for frames and for stackalloc.
using System;
using System.Threading;

var thread = new Thread(() => Console.WriteLine($"{Sum(1_000_000)} {Hoard(300)}"), 256 << 20);
thread.Start();
thread.Join();

static long Sum(int n) => n == 0 ? 0 : Sum(n - 1) + n;

static int Hoard(int depth)
{
    Span<byte> block = stackalloc byte[(64 << 10) + depth];
    block[^1] = 1;
    return depth == 0 ? 0 : Hoard(depth - 1) + block[^1];
}
