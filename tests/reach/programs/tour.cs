// Reaches code in every way that needs no reflection. It prints nothing, and exits with 42 if all went well.
using System;
using System.Collections.Generic;
using System.Linq;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Threading;
using System.Threading.Tasks;

interface IShape { int Sides(); int Corners() => Sides(); }
interface IZero<T> { static abstract T Zero(); }
abstract class Animal { public abstract string Speak(); public virtual string Sleep() => "zzz"; }
class Dog : Animal { public override string Speak() => "woof"; public override string Sleep() => "snore"; }
class Cat : Animal { public override string Speak() => "meow"; }
class Plain { public virtual int Sides() => 4; }
class Square : Plain, IShape { }
struct Triangle : IShape, IZero<Triangle> { int IShape.Sides() => 3; public static Triangle Zero() => new(); }
class Holder<T> { public virtual int Take(T item) => 0; }
class Counter : Holder<string> { public override int Take(string item) => item.Length; }
class Made { public int Value; public Made() { Value = 7; } }
class Mortal { public static int Dead; ~Mortal() { Interlocked.Increment(ref Dead); } }
static class Table { public static readonly int[] Primes = { 2, 3, 5, 7, 11 }; }
class Secret { int Reveal() => 5; }
record Point(int X, string Name);

static class Tour
{
    static bool initialised;

    [ModuleInitializer] internal static void Start() => initialised = true;
    [DllImport("libc")] static extern int abs(int value);
    [UnsafeAccessor(UnsafeAccessorKind.Method)] static extern int Reveal(Secret secret);
    [MethodImpl(MethodImplOptions.NoInlining)] static void Litter() => new Mortal();

    static T Make<T>() where T : new() => new T();
    static T Zero<T>() where T : IZero<T> => T.Zero();
    static async Task<int> Later() { await Task.Delay(1); return await Task.Run(() => 1); }
    static string Meet(Cat cat) => cat?.Speak();
    static void Unused() => Console.WriteLine(new System.Text.RegularExpressions.Regex("never"));

    static string Fail(int[] none)
    {
        try { return none[0].ToString(); }
        catch (NullReferenceException error) when (error.Message.Length > 0) { return error.ToString(); }
    }

    static int Main()
    {
        Animal dog = new Dog();
        IShape square = new Square(), triangle = Zero<Triangle>();
        Holder<string> holder = new Counter();
        Func<string> speak = dog.Speak;
        IList<int> primes = Table.Primes;
        var thread = new Thread(Litter);
        thread.Start();
        thread.Join();
        GC.Collect();
        GC.WaitForPendingFinalizers();
        bool[] checks =
        {
            initialised, speak() == "woof", Meet(null) == null, square.Corners() + triangle.Corners() == 7,
            holder.Take("abc") == 3, Make<Made>().Value == 7, primes.IndexOf(5) == 2, primes.Where(n => n > 2).Sum() == 26,
            abs(-3) == 3, Reveal(new Secret()) == 5, Later().Result == 1, Fail(null).Contains("Tour.Fail"),
            new HashSet<Point> { new(1, "a"), new(1, "a") }.Count == 1, $"{1.5:F2} {DayOfWeek.Monday}" == "1.50 Monday",
            new SortedSet<(int?, DayOfWeek)> { (2, 0), (null, 0) }.Min.Item1 == null,
        };
        return checks.All(passed => passed) ? 42 : Array.IndexOf(checks, false);
    }
}
