// A cache of so many megabytes (100 by default) whose entries are replaced at random, until eight times as much has been
// allocated for them. Every step is timed, whether or not a collection ran in it. Prints the longest and the tenth
// longest, in milliseconds.
using System;
using System.Collections.Generic;
using System.Diagnostics;

sealed class Entry(int key)
{
    public readonly string Name = "entry " + key;
    public readonly byte[] Payload = new byte[64 + key % 128];
    public readonly List<int> Tags = [key, key + 1];
}

static class Program
{
    static void Main(string[] args)
    {
        long live = 1_000_000L * (args.Length > 0 ? int.Parse(args[0]) : 100);
        // Objects are smaller on ilrun, so each runtime is asked how many make up the size.
        var cache = new Dictionary<int, Entry>();
        while (GC.GetTotalMemory(false) < live || GC.GetTotalMemory(true) < live)
            for (long i = 0; i < live / 20_000; i++)
                cache.Add(cache.Count, new Entry(cache.Count));

        var longest = new PriorityQueue<long, long>();
        var random = new Random(1);
        long last = Stopwatch.GetTimestamp();
        for (int step = 0; step < 8 * cache.Count / 16; step++)
        {
            for (int i = 0; i < 16; i++)
            {
                int key = random.Next(cache.Count);
                cache[key] = new Entry(key);
            }
            long now = Stopwatch.GetTimestamp();
            if (longest.Count < 10) longest.Enqueue(now - last, now - last);
            else longest.EnqueueDequeue(now - last, now - last);
            last = now;
        }
        var times = new List<double>();
        while (longest.Count > 0) times.Add(longest.Dequeue() * 1000.0 / Stopwatch.Frequency);
        Console.WriteLine(FormattableString.Invariant($"{times[^1]} {times[0]}"));
    }
}
