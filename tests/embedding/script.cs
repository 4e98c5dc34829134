using System.Diagnostics;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using Game;

namespace Game
{
    public sealed class PluginAttribute : Attribute;
    public interface IActor { string Act(); }
    public abstract class Actor : IActor { public virtual string Act() => "idle"; }
    public abstract class State<T>;
    [Plugin] public class Enemy : Actor;
    public class Menu : State<int>;

    public class Player(string name) : Actor
    {
        public static int Count = First();
        public static readonly string Kind = "player";
        public int Health = 10;
        public Player? Friend;
        public string Name { get; set; } = name;
        public override string Act() => Name + " runs";
        public string Meet(Player other) => "player";
        public string Meet(Enemy other) => "enemy";
        public override string ToString() => Name;
        static int First() => 7;

        [Plugin] public struct Tally { public int Total; public string? Note; public int Add(int n) => Total += n; }
    }

    public class GameException(string message) : Exception(message);
}

public enum Mood : byte { Calm, Angry }
public delegate int Step(int x);

public static class Values
{
    public static int Counter;
    public static int Add(int a, int b) => a + b;
    public static double Add(double a, double b) => a + b;
    public static int Twice(int x) => 2 * x;
    public static int Next() => Interlocked.Increment(ref Counter);
    public static double Mix(sbyte a, short b, byte c, bool d, long e, float f, uint g, double h, char i, Mood j) =>
        a + b + c + (d ? 1 : 0) + e + (double)f + g + h + i + (int)j;
    public static string Greet(string name) => "Hello, " + name;
    public static string Upper(string text, string culture) => text.ToUpper(new System.Globalization.CultureInfo(culture));
    public static string? Same(string? text) => text;
    public static int? Halve(int? n) => n / 2;
    public static int[] Reverse(int[] items) { Array.Reverse(items); return items; }
    public static float Sum(ReadOnlySpan<float> items) { float sum = 0; foreach (var x in items) sum += x; return sum; }
    public static void Move(Span<Vec2> points, Vec2 by) { foreach (ref var p in points) p = new(p.X + by.X, p.Y + by.Y); }
    public static string[][] Pairs(string[] words) => Array.ConvertAll(words, word => new[] { word, word + word });
    public static Body Fall(Body body) => body with { Position = new(body.Position.X, body.Position.Y - 1) };
    public static System.Numerics.Vector2 Up() => new(0, 1);
    public struct Swapped { public float Y, X; }
    public static Swapped Swap() => default;
    public static object Box(int n) => n;
    public static Func<int, int> Times(int n) => x => x * n;
    public static int Steps(Step step, int x) => step(step(x));
    public static WeakReference Watch(object target) => new(target);
    public static void Litter(int count) { for (var i = 0; i < count; i++) GC.KeepAlive(new byte[1000]); }
    public static int Depth(int n) => n == 0 ? 0 : 1 + Depth(n - 1);
}

public static class Callers
{
    public static string Everything()
    {
        var body = Host.Wake(new Body(new(1, 2), false, 3, 4, 5));
        return Host.Join([(Host.Negate((sbyte)5) + 9).ToString(), ((int)Host.Negate(-2.0)).ToString(), body.IsAwake.ToString(),
            (body.Layer + 10).ToString(), Host.Adder(10)(1).ToString(), Host.Apply(x => Host.Apply(y => y + 1, x) * 2, 4).ToString()], " ");
    }

    public static string Caught(string how)
    {
        var original = new GameException("own");
        try
        {
            if (how == "parse") Host.Parse("x");
            else if (how == "nested") Host.Apply(_ => throw original, 0);
            else if (how == "null") Host.Parse(null!);
            else if (how == "missing") Missing();
            else Host.Refuse(how);
        }
        catch (Exception e) { return e == original ? "the same" : e.GetType().Name + ": " + e.Message; }
        return "nothing";
    }

    [MethodImpl(MethodImplOptions.InternalCall)] static extern void Missing();

    public static Texture? Kept;
    public static bool Load() { Kept = Texture.Load(64); return Kept.Itself() == Kept && Kept.Width() == 64; }
    public static void LoadMany(int count) { for (var i = 0; i < count; i++) Texture.Load(i); }
    public static int Forged() => ((Texture)RuntimeHelpers.GetUninitializedObject(typeof(Texture))).Width();
}

public static class Faults
{
    static volatile bool never;
    static void Spin() { while (!never) { } }
    static void Elsewhere(Action action) => new Thread(() => action()).Start();
    static bool IsEven(int n) => (n & 1) == 0;
    // It is sure to end and calls nothing, but takes minutes.
    [MethodImpl(MethodImplOptions.NoInlining)] static double Count(double x)
    {
        for (var i = 0; i < int.MaxValue; i++) x = 1 + i / (1 + i / (1 + i / (1 + i / (1 + i / (1 + i / (1 + i / (1 + i / x)))))));
        return x;
    }
    static int Recurse(int n) => Recurse(n + 1) + 1;
    static int Bounce(int n) => Host.Apply(Bounce, n + 1);
    static class Stuck { static Stuck() { Host.Signal(); Spin(); } public static void Touch() { } }
    sealed class Lingerer { ~Lingerer() { Host.Signal(); Spin(); } }
    sealed class Endless : Exception { public override string Message { get { Host.Signal(); Spin(); return ""; } } }
    [MethodImpl(MethodImplOptions.NoInlining)] static void Abandon() { for (var i = 0; i < 10; i++) _ = new Lingerer(); }

    public static void Resist(string how)
    {
        var gate = new object();
        switch (how)
        {
            case "spin": Host.Signal(); while (true) { }
            case "count": Host.Signal(); Count(2); break;
            case "leaves": Host.Signal(); for (var i = 0; IsEven(i); i = Values.Twice(i)) { } break;
            case "task": var endless = Task.Run(Spin); Host.Signal(); endless.Wait(); break;
            case "join": var sleeper = new Thread(() => Thread.Sleep(-1)); sleeper.Start(); Host.Signal(); sleeper.Join(); break;
            case "handle": Host.Signal(); WaitHandle.WaitAny([new Semaphore(0, 1), new AutoResetEvent(false)]); break;
            case "catch": while (true) try { Host.Signal(); Spin(); } catch { }
            case "finally": try { Host.Signal(); Spin(); } finally { Spin(); } break;
            case "filter": try { throw new GameException(""); } catch when (Block()) { } break;
            case "sleep": Host.Signal(); while (true) try { Thread.Sleep(-1); } catch { }
            case "wait": lock (gate) { Host.Signal(); Monitor.Wait(gate); } break;
            case "lock":
                var taken = new ManualResetEvent(false);
                Elsewhere(() => { lock (gate) { taken.Set(); Thread.Sleep(-1); } });
                taken.WaitOne();
                Host.Signal();
                lock (gate) { }
                break;
            case "threads":
                for (var i = 0; i < 2; i++) Elsewhere(Spin);
                Host.Signal();
                while (true) { Elsewhere(() => Thread.Sleep(-1)); Thread.Sleep(20); }
            case "constructor": Elsewhere(Stuck.Touch); Stuck.Touch(); break;
            case "finalizer": Abandon(); GC.Collect(); GC.WaitForPendingFinalizers(); break;
            case "callback": Host.Apply(_ => { Host.Signal(); Spin(); return 0; }, 0); break;
            case "message": throw new Endless();
        }
        static bool Block() { Host.Signal(); Spin(); return true; }
    }

    public static void Fail(string how)
    {
        switch (how)
        {
            case "throw": Throw(); break;
            case "overflow": try { Recurse(0); } catch { } break;
            case "bounce": Bounce(0); break;
            case "exit": try { Environment.Exit(3); } finally { Host.Signal(); } break;
            case "failfast": Environment.FailFast("giving up"); break;
            case "background": Elsewhere(Throw); Thread.Sleep(-1); break;
            case "later": Elsewhere(Throw); break;
            case "panic": try { Host.Panic(); } catch { } finally { Host.Signal(); } break;
        }
    }

    [MethodImpl(MethodImplOptions.NoInlining)] static void Throw() => throw new GameException("sold out");

    public static int Hoard(bool catches)
    {
        var hoard = new List<byte[]>();
        for (var failures = 0; failures < 3;)
            try { hoard.Add(new byte[1 << 16]); } catch (OutOfMemoryException) when (catches) { failures++; }
        return hoard.Count;
    }
}

public static class Tasks
{
    public static TaskCompletionSource<string> Source = new();
    public static int Frame;
    public static async Task<string> Echo() => await Source.Task + "!";
    public static void Finish(string text) => Source.SetResult(text);
    public static async ValueTask<int> Later() { await Task.Delay(20); return 42; }
    public static async Task Fail() { await Task.Yield(); throw new GameException("late"); }
    public static async void FailVoid() { await Task.Yield(); throw new GameException("void"); }

    public static async Task<bool> Animate()
    {
        var thread = Environment.CurrentManagedThreadId;
        for (Frame = 0; Frame < 3; Frame++) await Task.Yield();
        var context = SynchronizationContext.Current!;
        var sentTo = 0;
        await Task.Run(() => context.Send(_ => sentTo = Environment.CurrentManagedThreadId, null));
        return thread == Environment.CurrentManagedThreadId && thread == sentTo;
    }
}

public static class Outside
{
    public static void Talk() { Console.WriteLine("Hi, " + Console.ReadLine()); Console.Error.Write("grüß"); }

    public static int Run(string command)
    {
        using var process = Process.Start("/bin/sh", ["-c", command]);
        process.WaitForExit();
        return process.ExitCode;
    }

    static FileStream? open;
    public static void Open(string path) => open = File.OpenRead(path);

    static System.Net.Sockets.TcpListener? listener;
    public static ushort Listen()
    {
        (listener = new(System.Net.IPAddress.Loopback, 0)).Start();
        return (ushort)((System.Net.IPEndPoint)listener.LocalEndpoint).Port;
    }

    [DllImport("libc")] static extern nint read(int descriptor, byte[] buffer, nint count);
    public static void Block(int descriptor) =>
        new Thread(() => { Host.Signal(); read(descriptor, new byte[64], 64); Host.Signal(); }).Start();
}
