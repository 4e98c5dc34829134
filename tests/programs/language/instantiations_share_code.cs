// Runs generic code over many reference types, so that it is shared, compiled and specialised. Each line is an answer that
// differs between instantiations, or one that must not be folded from the shared form.
using System;
using System.Collections.Generic;
using System.Diagnostics;
using System.Linq;
using System.Reflection;
using System.Runtime.CompilerServices;
using System.Threading;

interface INamed { static abstract string Name { get; } }
interface IHas<out T> { string Which(); }
class A : INamed { public static string Name => "a"; }
class B : A, INamed { static string INamed.Name => "b"; }
sealed class C : INamed { public static string Name => "c"; public override string ToString() => "C!"; }
class Failure<T> : Exception;

struct Two<T> : IHas<string>, IHas<List<T>>
{
    string IHas<string>.Which() => "string";
    string IHas<List<T>>.Which() => "list";
}

struct Cell<T> : IEquatable<Cell<T>>, IHas<T>
{
    public T Value;
    public bool Equals(Cell<T> other) => Equals(Value, other.Value);
    public string Which() => typeof(T).Name;
}

static class Store<T>
{
    public static int Count;
    public static (T Item, long Stamp) Pair;
    public static readonly string Label;
    [ThreadStatic] public static int PerThread;
    static Store() { Label = typeof(T).Name; Program.Initialized++; }
}

class Maker<T>
{
    public virtual string Visit<U>() => typeof(T).Name + typeof(U).Name;
    public static string Name(T value) => typeof(T).Name;
    [MethodImpl(MethodImplOptions.Synchronized)] public static bool HoldsOwnType() => Monitor.IsEntered(typeof(Maker<T>));
}

static class Probe<T, U> where T : class where U : class
{
    const MethodImplOptions Apart = MethodImplOptions.NoInlining;

    static string Types() =>
        $"{typeof(T) == typeof(U)} {typeof(T) == typeof(string)} {typeof(List<T>) == typeof(List<U>)} {typeof(T[]) == typeof(object[])} {typeof(T) == typeof(int)}";
    static string Kinds() => $"{typeof(T).IsValueType} {typeof(T).IsGenericType}";
    static bool Assignable() => typeof(T).IsAssignableFrom(typeof(U));
    static string Casts(object it) => $"{it is T} {it is T[]} {it is IEnumerable<T>} {it is List<T>} {it is Func<T>} {it as U != null}";
    static bool NewIsOther() => (object)new List<T>() is List<U>;
    static bool BoxIsOther() => (object)new Cell<T>() is Cell<U>;
    static bool BoxVaries() => (object)new Cell<T>() is IHas<U>;
    static string Unboxes() { try { return ((Cell<U>)(object)new Cell<T>()).Which(); } catch (InvalidCastException) { return "no"; } }
    static string CastsOrThrows(object it) { try { return ((T)it).GetType().Name; } catch (InvalidCastException) { return "no"; } }

    static int Aliases()
    {
        Store<T>.Count = 1;
        Store<U>.Count = 2;
        Store<string>.Count += 10;
        return Store<T>.Count;
    }

    static string Statics()
    {
        Store<T>.Pair.Stamp = 5;
        Store<U>.Pair.Stamp += 1;
        (Store<T>.PerThread, Store<U>.PerThread) = (1, 2);
        return $"{Store<T>.Label} {Store<T>.Pair.Stamp} {Store<T>.PerThread}";
    }

    static string Covariance(T[] items)
    {
        try { ref T first = ref items[0]; first = null; return "exact"; }
        catch (ArrayTypeMismatchException) { return "mismatch"; }
    }

    static string Arrays() => $"{new T[1].GetType().Name} {new T[1, 2].GetType().Name} {new Cell<U>[1][].GetType().Name}";
    [MethodImpl(Apart)] static void Throw() => throw new Failure<U>();
    static string Catches() { try { Throw(); return ""; } catch (Failure<T>) { return "own"; } catch (Exception) { return "other"; } }
    static string Filters() { try { Throw(); return ""; } catch (Exception e) when (e is Failure<T>) { return "own"; } catch { return "other"; } }
    static string Finally() { string seen = ""; try { try { Throw(); } finally { seen = typeof(T).Name; } } catch { } return seen; }
    static string Constrained<S>(S it) where S : IHas<T> => it.Which();
    static string Delegates() => new Func<T, string>(Maker<T>.Name)(null) + new Func<string>(new Cell<U>().Which)();
    static string Virtuals() => new Maker<T>().Visit<U>() + ((IHas<T>)new Cell<T>()).Which();
    [MethodImpl(Apart)] static string Many(Type a, Type b, Type c, Type d) => a.Name + b.Name + c.Name + d.Name;
    static string Tokens() => Many(typeof(T), typeof(U), typeof(T[]), typeof(Cell<U>));
    [MethodImpl(Apart)] static string Frame() => $"{new StackFrame(0).GetMethod().DeclaringType} {MethodBase.GetCurrentMethod().DeclaringType}";
    static string Site() { try { Throw(); return ""; } catch (Exception e) { return e.StackTrace.Split('(')[0].Trim(); } }

    public static string All(object it) => string.Join(" | ",
        Types(), Kinds(), Assignable(), Casts(it), NewIsOther(), BoxIsOther(), BoxVaries(), CastsOrThrows(it), Aliases(), Statics(),
        Arrays(), Constrained(new Cell<T>()), Delegates(), Virtuals(), Tokens(), Maker<T>.HoldsOwnType());

    public static string Rare() => string.Join(" | ",
        Unboxes(), Covariance(new U[1] as T[] ?? new T[1]), Catches(), Filters(), Finally(), Frame(), Site());

    // Its frame starts in the shared code, and spins there.
    public static long Spin(int turns)
    {
        var (cell, sum) = (new Cell<List<T>> { Value = new() }, 0L);
        for (int turn = 0; turn < turns; turn++)
        {
            object made = turn % 1000 == 0 ? new List<U>() : cell.Value;
            sum += made is List<U> ? 3 : 1;
        }
        return sum + cell.Value.Count;
    }
}

static class Program
{
    public static int Initialized;

    static string NameOf<T>() where T : INamed => T.Name;
    static string Pick<S, T>(S it) where S : IHas<T> => it.Which();
    static string Describe<T>(T it) => it.ToString();
    static int Depth<T>(int left) => left == 0 ? typeof(T).ToString().Length : Depth<List<T>>(left - 1);

    static (Func<string> Often, Func<string> Seldom, Func<int, long> Spin) Case<T, U>(object it) where T : class where U : class =>
        (() => Probe<T, U>.All(it), Probe<T, U>.Rare, Probe<T, U>.Spin);

    static void Main()
    {
        var cases = new[]
        {
            Case<A, C>(new A()), Case<C, B>(new B()), Case<B, A>(new B[0]), Case<A, B>(new List<B>()), Case<A, A>(new B()),
            Case<string, string>("text"), Case<object, string>(new string[0]), Case<string, object>(new Func<string>(() => "")),
            Case<IComparable, string>(7), Case<List<A>, List<A>>(new List<A>()), Case<int[], uint[]>(new uint[0]),
            Case<Action, Delegate>(new Action(Main)), Case<Enum, ValueType>(DayOfWeek.Monday),
        };
        string[] often = [.. cases.Select(it => it.Often())], seldom = [.. cases.Select(it => it.Seldom())];
        foreach (string line in often.Concat(seldom)) Console.WriteLine(line);
        for (int round = 0; round < 150; round++)
            for (int index = 0; index < cases.Length; index++)
                if (cases[index].Often() != often[index] || (round % 10 == 0 && cases[index].Seldom() != seldom[index]))
                    Console.WriteLine($"case {index} changed in round {round}");
        Console.WriteLine(string.Join(" ", cases.Select(it => it.Spin(20_000))));
        Console.WriteLine($"{Initialized} {NameOf<A>()} {NameOf<C>()} {NameOf<B>()} {Depth<A>(40)}");
        Console.WriteLine($"{Describe(new A())} {Describe(new B())} {Describe(new C())} {Describe("d")} {Describe(new int[0])}");
        Console.WriteLine(string.Join(" ",
            Pick<Two<A>, string>(new()), Pick<Two<B>, List<B>>(new()), Pick<Two<C>, string>(new()), Pick<Two<C>, List<C>>(new()),
            Pick<Two<B>, IEnumerable<A>>(new()), Pick<Cell<B>, A>(new()), Pick<Cell<C>, object>(new()), Pick<Cell<A>, A>(new())));
    }
}
