// Eight threads that allocate, throw, lock, make new code hot, and load and unload plug-ins. Given a number of seconds, it
// goes on for that long and tells how its memory went. A second number is of megabytes of trees to keep and replace.
using System;
using System.Collections.Generic;
using System.Diagnostics;
using System.Linq;
using System.Reflection.Emit;
using System.Runtime.Loader;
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

/// <summary>Runs in a context of its own, where its trees are of another type.</summary>
public class Plugin : IComparable<int>
{
    static readonly List<Tree> trees = [new Tree(5, 2)];
    [ThreadStatic] static Tree mine;

    public int CompareTo(int seed)
    {
        (mine ??= new Tree(seed, 1)).Check();
        trees[0].Graft(new Tree(seed, 0));
        trees.ForEach(tree => tree.Check());
        return seed;
    }
}

static class Program
{
    const int Threads = 8, Allowance = 16 << 20;
    static readonly Tree[] shelf = [.. Enumerable.Range(0, 256).Select(seed => new Tree(seed, 1))];
    static readonly IComparable<int>[] plugins = new IComparable<int>[4];
    static Tree[] ballast = [];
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

    /// <summary>Replaces a plug-in with one that has been told to unload already.</summary>
    static void Reload(int index)
    {
        var context = new AssemblyLoadContext("plug-in", isCollectible: true);
        var type = context.LoadFromAssemblyPath(typeof(Program).Assembly.Location).GetType(nameof(Plugin));
        Volatile.Write(ref plugins[index], (IComparable<int>)Activator.CreateInstance(type));
        context.Unload();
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

        if (ballast.Length > 0) Interlocked.Exchange(ref ballast[random.Next(ballast.Length)], new Tree(round, 2)).Check();

        if (round % 200 == 20) Reload(random.Next(plugins.Length));
        var plugin = Volatile.Read(ref plugins[random.Next(plugins.Length)]);
        for (int i = 0; i < 10 && plugin != null; i++) Require(plugin.CompareTo(i) == i, "a plug-in");

        if (round % 50 != 0) return;
        var add = NewCode(round);
        for (int i = 0; i < 1500; i++) Require((int)add(i) == i + round, "new code");
    }

    static void Main(string[] args)
    {
        if (args.Length > 1) ballast = [.. Enumerable.Range(0, 350 * int.Parse(args[1])).Select(seed => new Tree(seed, 2))];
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
        // Memory rises and falls with the collections, so the peaks of the two halves are compared.
        Console.WriteLine(sizes.Count > 5 && sizes[5..].Max() - sizes[..5].Max() > Allowance ? "memory grew" : "sound");
    }
}
