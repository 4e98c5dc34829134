// Extern methods that reach private members, of generic types and of types known only by name.
using System;
using System.Runtime.CompilerServices;
using static System.Runtime.CompilerServices.UnsafeAccessorKind;

class Vault
{
    int secret;
    static string label = "vault";
    Vault(int secret) => this.secret = secret;
    string Open(int key) => $"int {key + secret}";
    string Open(string key) => $"text {key}";
    static T Pass<T>(T value) => value;
    class Hidden { string Name() => "hidden"; }
}

struct Counter { int count; void Step() => count++; }
class Cell<T> { T value = default; }

static class Cells<T>
{
    [UnsafeAccessor(Field)] public static extern ref T value(Cell<T> cell);
}

static class Program
{
    [UnsafeAccessor(Constructor)] static extern Vault Make(int secret);
    [UnsafeAccessor(Field, Name = "secret")] static extern ref int Secret(Vault vault);
    [UnsafeAccessor(StaticField)] static extern ref string label(Vault vault);
    [UnsafeAccessor(Method)] static extern string Open(Vault vault, string key);
    [UnsafeAccessor(Method)] static extern string Open(Vault vault, int key);
    [UnsafeAccessor(StaticMethod)] static extern T Pass<T>(Vault vault, T value);
    [UnsafeAccessor(Method)] static extern void Step(ref Counter counter);
    [UnsafeAccessor(Field)] static extern ref int count(ref Counter counter);
    [UnsafeAccessor(Constructor)] [return: UnsafeAccessorType("Vault+Hidden")] static extern object MakeHidden();
    [UnsafeAccessor(Method)] static extern string Name([UnsafeAccessorType("Vault+Hidden")] object hidden);
    [UnsafeAccessor(Method)] static extern void Absent(Vault vault);
    [UnsafeAccessor(Field, Name = "secret")] static extern ref long WrongType(Vault vault);
    [UnsafeAccessor(Field, Name = "count")] static extern ref int ByValue(Counter counter);

    static void Refused(Action action)
    {
        try { action(); } catch (Exception e) { Console.WriteLine(e.GetType().Name); }
    }

    static void Main()
    {
        Vault vault = Make(40);
        var counter = new Counter();
        var cell = new Cell<decimal>();
        for (int i = 0; i < 3000; i++) { Secret(vault)++; Step(ref counter); Cells<decimal>.value(cell) += Pass(null, i); }
        Console.WriteLine($"{Open(vault, 2)} {Open(vault, "two")} {label(null)} {count(ref counter)} {Cells<decimal>.value(cell)} {Name(MakeHidden())}");
        Refused(() => Absent(vault));
        Refused(() => WrongType(vault));
        Refused(() => ByValue(counter));
        Refused(() => Name("another type"));
        Refused(() => Secret(null));
    }
}
