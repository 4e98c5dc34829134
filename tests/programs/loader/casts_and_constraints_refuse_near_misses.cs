// Variance needs references in both directions, arrays of different ranks are unrelated, and new() needs a class that
// can have instances.
using System;
using System.Collections.Generic;

abstract class Abstract { public Abstract() { } }
class Concrete { }
class Closed { Closed() { } }
class NeedsNew<T> where T : new() { }
class NeedsStruct<T> where T : struct { }

static class Program
{
    static void Cast<From, To>() => Console.WriteLine($"{typeof(From)} to {typeof(To)}: {typeof(To).IsAssignableFrom(typeof(From))}");

    static void Instantiate(Type definition, Type argument)
    {
        try { Console.WriteLine(definition.MakeGenericType(argument)); }
        catch (ArgumentException) { Console.WriteLine($"{definition} refuses {argument}"); }
    }

    static void Main()
    {
        Cast<Action<object>, Action<string>>(); Cast<Action<string>, Action<object>>(); Cast<Action<object>, Action<int>>();
        Cast<IComparer<IComparable>, IComparer<int>>(); Cast<IEnumerable<int>, IEnumerable<object>>();
        Cast<string[,], object[,]>(); Cast<string[,], string[,,]>(); Cast<int[,,], uint[,]>(); Cast<int[], int[,]>();
        foreach (var argument in new[] { typeof(Concrete), typeof(Abstract), typeof(Closed), typeof(int), typeof(int?) })
        {
            Instantiate(typeof(NeedsNew<>), argument);
            Instantiate(typeof(NeedsStruct<>), argument);
        }
    }
}
