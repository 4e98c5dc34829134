// Each line depends on something that compiled code may take for granted, and that $MODE changes.
using System;
using System.Runtime.CompilerServices;

interface IFirst { int One(); }
interface ISecond { int Two(); }
class Shape : IFirst, ISecond
{
    public virtual int Sides => 3;
    public int One() => 1;
    public int Two() => 2;
}
class Square : Shape { public override int Sides => 4; }

static class Settings
{
    public static readonly string Mode = Environment.GetEnvironmentVariable("MODE");
    public static readonly bool Truth = Mode == "truth";
    public static readonly int Literal = Mode == "literal" ? 70 : 50;
    public static readonly long Secret = long.Parse(Environment.GetEnvironmentVariable("SECRET"));
    public static readonly string SecretText = string.Intern(Environment.GetEnvironmentVariable("SECRET"));
    public static readonly Shape Typed = Mode == "type" ? new Square() : new Shape();
    public static readonly int[] Table = new int[Mode == "length" ? 2 : 9];
    public static readonly object Absent = Mode == "null" ? new object() : null;
    public static readonly object Present = Mode == "present" ? null : new object();
    public static readonly object Left = new(), Right = Mode == "same" ? Left : new();
    public static readonly object Near = new(), Far = Mode == "apart" ? new() : Near;
    public static readonly Type Kind = Mode == "kind" ? typeof(long) : typeof(int);
    public static readonly string Empty = Mode == "empty" ? "full" : "";
}

static class Late
{
    public static int Value;
    static Late() { Console.WriteLine("Late is initialised"); Value = 5; }
}

static class Mine { [ThreadStatic] public static int Count; }
static class Yours { [ThreadStatic] public static int Count; }

static class Program
{
    const MethodImplOptions Apart = MethodImplOptions.NoInlining;

    [MethodImpl(Apart)] static long Truth(int i) => Settings.Truth ? 1 : 2;
    [MethodImpl(Apart)] static long Literal(int i) => i % Settings.Literal;
    [MethodImpl(Apart)] static long Secret(int i) => (Settings.Secret ^ i) % 1000;
    [MethodImpl(Apart)] static long SecretText(int i) => Settings.SecretText[i % Settings.SecretText.Length];
    [MethodImpl(Apart)] static long Typed(int i) => Settings.Typed.Sides;
    [MethodImpl(Apart)] static long Length(int i) => Settings.Table.Length;
    [MethodImpl(Apart)] static long Absent(int i) => Settings.Absent == null ? 1 : 2;
    [MethodImpl(Apart)] static long Present(int i) => Settings.Present == null ? 1 : 2;
    [MethodImpl(Apart)] static long Distinct(int i) => Settings.Left == Settings.Right ? 1 : 2;
    [MethodImpl(Apart)] static long Same(int i) => Settings.Near == Settings.Far ? 1 : 2;
    [MethodImpl(Apart)] static long Kind(int i) => Settings.Kind == typeof(int) ? 1 : 2;
    [MethodImpl(Apart)] static long Empty(int i) => Settings.Empty.Length;
    [MethodImpl(Apart)] static long Initialized(int i) => i >= 0 ? Late.Value : 0;
    [MethodImpl(Apart)] static long Counts(int i) => (Mine.Count += 1) * 1000 + (Yours.Count += 3);
    [MethodImpl(Apart)] static long Interfaces(object it) => ((IFirst)it).One() * 10 + ((ISecond)it).Two();

    static void Show(string name, Func<int, long> step)
    {
        long sum = 0;
        for (int i = 0; i < 400; i++) sum += step(i);
        Console.WriteLine(name + " " + sum);
    }

    static void Main()
    {
        var shape = new Shape();
        if (Settings.Mode == "order")
        {
            Yours.Count = 7;
            Console.WriteLine(((ISecond)shape).Two() + Initialized(-1) + Initialized(-2));
        }
        Show("truth", Truth);
        Show("literal", Literal);
        Show("secret", Secret);
        Show("secret text", SecretText);
        Show("type", Typed);
        Show("length", Length);
        Show("null", Absent);
        Show("present", Present);
        Show("distinct", Distinct);
        Show("same", Same);
        Show("kind", Kind);
        Show("empty", Empty);
        Show("initialised", Initialized);
        Show("counts", Counts);
        Show("interfaces", i => Interfaces(shape));
        foreach (var assembly in AppDomain.CurrentDomain.GetAssemblies()) Console.Error.WriteLine(assembly.GetName().Name);
    }
}
