// Eight threads that allocate, throw, lock and make new code hot. Given a number of seconds, it goes on for that long
// and tells how its memory went.
using System;
using System.Collections.Generic;
using System.Diagnostics;
using System.Linq;
using System.Reflection.Emit;
using System.Threading;

/// <summary>A tree that can tell whether any part of it has been freed or overwritten.</summary>
class Tree
{
    readonly int seed;
    readonly int[] data;
    (string Name, Tree Left, Tree Right) rest;

    public Tree(int seed, int depth)
    {
        (this.seed, data, rest.Name) = (seed, new int[seed % 97 == 0 ? 5000 : seed % 24], seed.ToString());
        Array.Fill(data, seed);
        if (depth > 0) (rest.Left, rest.Right) = (new Tree(seed / 2, depth - 1), new Tree(seed / 3, depth - 1));
    }

    public void Graft(Tree twig) => rest.Left = twig;

    public void Check()
    {
        foreach (int item in data) Program.Require(item == seed, "an array");
        Program.Require(int.Parse(rest.Name) == seed, "a string");
        rest.Left?.Check();
        rest.Right?.Check();
    }
}

class Thrown(Tree tree) : Exception { public readonly Tree Tree = tree; }

class Mortal(Tree tree) { ~Mortal() => tree.Check(); }

static class Program
{
    const int Threads = 8, Allowance = 16 << 20;
    static readonly Tree[] shelf = [.. Enumerable.Range(0, 256).Select(seed => new Tree(seed, 1))];
    static readonly Dictionary<int, WeakReference<Tree>> watched = [];
    static long underLock, done;

    public static void Require(bool holds, string what)
    {
        if (!holds) Environment.FailFast(what + " is damaged");
    }

    static void Descend(Tree tree, int depth, ref int unwound)
    {
        try
        {
            if (depth == 0) throw new Thrown(tree);
            Descend(new Tree(depth, 0), depth - 1, ref unwound);
        }
        finally
        {
            tree.Check();
            unwound++;
        }
    }

    static Func<int, object> NewCode(int addend)
    {
        var method = new DynamicMethod("Add", typeof(object), [typeof(int)]);
        var il = method.GetILGenerator();
        il.Emit(OpCodes.Ldarg_0);
        il.Emit(OpCodes.Ldc_I4, addend);
        il.Emit(OpCodes.Add);
        il.Emit(OpCodes.Box, typeof(int));
        il.Emit(OpCodes.Ret);
        return method.CreateDelegate<Func<int, object>>();
    }

    static void Round(Random random, int round)
    {
        var tree = new Tree(random.Next(1_000_000), 3);
        Interlocked.Exchange(ref shelf[random.Next(shelf.Length)], tree).Check();
        shelf[random.Next(shelf.Length)].Graft(new Tree(round, 1));
        _ = new Mortal(tree);

        int unwound = 0, depth = random.Next(5);
        try { Descend(tree, depth, ref unwound); }
        catch (Thrown thrown) when (unwound == 0 && new Tree(round, 1) != thrown.Tree) { thrown.Tree.Check(); }
        Require(unwound == depth + 1, "unwinding");

        lock (watched)
        {
            underLock++;
            if (watched.TryGetValue(round % 64, out var weak) && weak.TryGetTarget(out var survivor)) survivor.Check();
            watched[round % 64] = new(tree);
        }
        Interlocked.Increment(ref done);

        if (round % 50 != 0) return;
        var add = NewCode(round);
        for (int i = 0; i < 1500; i++) Require((int)add(i) == i + round, "new code");
    }

    static void Main(string[] args)
    {
        var (clock, length) = (Stopwatch.StartNew(), TimeSpan.FromSeconds(args.Length > 0 ? int.Parse(args[0]) : 0));
        var threads = Enumerable.Range(0, Threads).Select(seed => new Thread(() =>
        {
            var random = new Random(seed);
            for (int round = 0; round < 60 || clock.Elapsed < length; round++) Round(random, round);
        })).ToList();
        threads.ForEach(thread => thread.Start());

        var sizes = new List<long>();
        while (clock.Elapsed < length)
        {
            Thread.Sleep(length / 10);
            sizes.Add(Environment.WorkingSet);
            Console.WriteLine($"{done} rounds, {GC.CollectionCount(0)} collections, {sizes[^1] >> 10} KiB resident");
        }
        threads.ForEach(thread => thread.Join());
        Require(underLock == done, "the count under the lock");
        Console.WriteLine(sizes.Count > 1 && sizes[^1] - sizes[1] > Allowance ? "memory grew" : "sound");
    }
}
