// Keeps 100 MB of small objects alive, replaces them bit by bit among short-lived garbage, and times every step
// during which a collection ran. Prints the longest and the 99th percentile, in milliseconds.
using System;
using System.Collections.Generic;
using System.Diagnostics;

sealed class Node
{
    public Node Left, Right;
    public long Value;

    public static Node Tree(int depth) =>
        depth == 0 ? new Node() : new Node { Left = Tree(depth - 1), Right = Tree(depth - 1), Value = depth };
}

static class Program
{
    const long Live = 100_000_000;
    const int Depth = 5, Steps = 600_000;
    static Node garbage;

    static void Main()
    {
        // Objects are smaller on ilrun, so each runtime is asked how many make up the size.
        var kept = new List<Node>();
        while (GC.GetTotalMemory(false) < Live || GC.GetTotalMemory(true) < Live)
            for (int i = 0; i < 500; i++)
                kept.Add(Node.Tree(Depth));

        var pauses = new List<double>();
        var random = new Random(1);
        for (int step = 0; step < Steps; step++)
        {
            int collections = GC.CollectionCount(0);
            long start = Stopwatch.GetTimestamp();
            kept[random.Next(kept.Count)] = Node.Tree(Depth);
            for (int i = 0; i < 4; i++)
                garbage = Node.Tree(Depth);
            if (GC.CollectionCount(0) != collections)
                pauses.Add(Stopwatch.GetElapsedTime(start).TotalMilliseconds);
        }
        pauses.Sort();
        Console.WriteLine(FormattableString.Invariant($"{pauses[^1]} {pauses[pauses.Count * 99 / 100]}"));
    }
}
