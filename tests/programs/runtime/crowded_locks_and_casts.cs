// More locks are held than there are words for, and more casts are asked of a type than it has room for in itself.
using System;
using System.Collections;
using System.Collections.Generic;
using System.Linq;
using System.Threading;

static class Program
{
    static void Locks()
    {
        object[] held = [.. Enumerable.Range(0, 5000).Select(_ => new object())], gates = [.. Enumerable.Range(0, 6).Select(_ => new object())];
        int[] counts = new int[gates.Length];
        foreach (object item in held) Monitor.Enter(item);
        foreach (object item in held) Monitor.Enter(item);
        int stolen = 0, started = 0;
        Thread[] threads = [.. Enumerable.Range(0, 3).Select(number => new Thread(() =>
        {
            Interlocked.Add(ref stolen, held.Count(item => Monitor.TryEnter(item) || Monitor.IsEntered(item)));
            lock (gates[0]) lock (gates[0])
            {
                started++;
                Monitor.PulseAll(gates[0]);
                while (started < 4) Monitor.Wait(gates[0]);
            }
            for (int turn = 0; turn < 12_000; turn++)
            {
                int index = turn % gates.Length;
                if (number != 0 || !Monitor.TryEnter(gates[index], 1)) Monitor.Enter(gates[index]);
                int count = counts[index];
                if (turn % 1000 == number) Thread.Sleep(1);
                counts[index] = count + 1;
                Monitor.Exit(gates[index]);
            }
        }))];
        foreach (Thread thread in threads) thread.Start();
        lock (gates[0])
        {
            while (started < 3) Monitor.Wait(gates[0]);
            started++;
            Monitor.PulseAll(gates[0]);
        }
        // The words come free while the others are at work.
        foreach (object item in held) Monitor.Exit(item);
        int once = held.Count(Monitor.IsEntered);
        Thread.Sleep(5);
        foreach (object item in held) Monitor.Exit(item);
        foreach (Thread thread in threads) thread.Join();
        Console.WriteLine($"{stolen} stolen, {once} held once, {held.Count(Monitor.IsEntered)} left, counts {string.Join(" ", counts)}");
    }

    static int Bit<T>(object value) => value is T ? 1 : 0;

    static int Cast<T>(object value, bool mayFail)
    {
        if (!mayFail && value is not T) return 0;
        try { return (T)value is null ? 0 : 1; } catch (InvalidCastException) { return 0; }
    }

    static int Store<T>(object value, bool mayFail) where T : class
    {
        object[] array = new T[1];
        if (!mayFail && value is not T) return 0;
        try { array[0] = value; return 1; } catch (ArrayTypeMismatchException) { return 0; }
    }

    static int Ask<T>(object value, bool mayFail) where T : class => Bit<T>(value) + 2 * Cast<T>(value, mayFail) + 4 * Store<T>(value, mayFail);

    static void Casts()
    {
        Func<object, bool, int>[] questions =
        [
            Ask<IList>, Ask<ICollection>, Ask<IEnumerable>, Ask<IDictionary>, Ask<IComparable>, Ask<IFormattable>, Ask<ICloneable>, Ask<IDisposable>,
            Ask<IEnumerable<object>>, Ask<IEnumerable<string>>, Ask<IEnumerable<char>>, Ask<IReadOnlyList<IComparable>>, Ask<IList<string>>, Ask<object[]>,
        ];
        foreach (object value in new object[] { new List<string>(), new string[0], "text", 1.5 })
        {
            var answers = new HashSet<string>();
            for (int round = 0; round < 150; round++) answers.Add(string.Concat(questions.Select(ask => ask(value, round % 70 == 0))));
            Console.WriteLine(string.Join(" ", answers));
        }
    }

    static void Main()
    {
        Locks();
        Casts();
    }
}
