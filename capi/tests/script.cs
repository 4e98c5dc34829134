// The script of api.c.

public delegate int Step(int x);
public sealed class PluginAttribute : Attribute;
public abstract class Actor { public abstract string Act(); }
public class Enemy : Actor { public override string Act() => "lurks"; }

[Plugin]
public class Player(string name) : Actor
{
    public int Health = 10;
    public override string Act() => name + " runs";
}

public static class Script
{
    public static int Add(int a, int b) => a + b;
    public static double Add(double a, double b) => a + b;
    public static bool Not(bool value) => !value;
    public static string? Same(string? text) => text;
    public static Vec2 Swap(Vec2 v) => new() { X = v.Y, Y = v.X };
    public static int[] Reverse(int[] items) { Array.Reverse(items); return items; }
    public static string[] Twice(string[] words) => [.. words, .. words];
    public static Func<int, int> Times(int n) => x => x * n;
    public static int Steps(Step step, int x) => step(step(x));
    public static int Open() => Counter.Open().Read();
    public static void OpenWatched(int count) { for (var i = 0; i < count; i++) { var it = Counter.Open(); it.Watch(() => it.Read() + 1); } }
    public static Counter Watched() { var it = Counter.Open(); it.Watch(() => it.Read() + 2); return it; }
    public static bool[] Twos() { var flags = new bool[2]; Buffer.SetByte(flags, 1, 2); return flags; }
    public static string Refused() { try { Host.Refuse(); return ""; } catch (FormatException e) { return e.Message; } }
    public static string Talk() { Console.Write(Console.ReadLine()); Console.Error.Write('!'); return AppContext.BaseDirectory + AppContext.GetData("mood"); }
    public static async Task Frames() { await Task.Yield(); await Task.Yield(); }
    public static async ValueTask<int> Later() { await Task.Delay(1); return 42; }
    public static void Throw() => throw new InvalidOperationException("sold out");
    public static void Spin() { while (true) { } }
    public static int Recurse() => Recurse() + 1;
    public static void Exit() => Environment.Exit(3);
    public static byte[] Hoard() => new byte[100 << 20];
}
