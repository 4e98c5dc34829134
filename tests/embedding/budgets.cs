using System.Diagnostics;
using System.Runtime.CompilerServices;

public static class Spinners
{
    static readonly object gate = new();
    static readonly System.Collections.Concurrent.ConcurrentDictionary<int, int> shared = [];
    public static int Cleaned, Caught;
    public static bool IsMended;
    public static Task? Started;

    static void Spin() { while (true) { } }
    static long Fibonacci(int n) => n < 2 ? n : Fibonacci(n - 1) + Fibonacci(n - 2);
    static void Stride(int end, int step) { for (int i = 0; i < end; i += step) { } }
    static async Task SpinAsync() { await Task.CompletedTask; Spin(); }
    static async void SpinVoid() { await Task.CompletedTask; Spin(); }
    static IEnumerable<int> Endless() { while (true) yield return 1; }
    static class Slow { public static int Value; static Slow() { while (!IsMended) { } Value = 7; } }

    public static void Run(string how)
    {
        try
        {
            switch (how)
            {
                case "loop": while (true) { }
                case "recursion": Fibonacci(200); break;
                case "stride": for (int step = 20_000; ; step--) Stride(200_000, Math.Max(step, 0));
                case "catch": while (true) try { Spin(); } catch { Caught++; }
                case "filter": while (true) try { Spin(); } catch when (++Caught > 0) { }
                case "finally": try { Spin(); } finally { Spin(); } break;
                case "lock": lock (gate) while (true) { }
                case "library": shared.GetOrAdd(1, _ => { Spin(); return 0; }); break;
                case "sort": while (true) try { new List<int> { 2, 1 }.Sort((_, _) => { Spin(); return 0; }); } catch (InvalidOperationException) { Caught++; }
                case "sequence": _ = Endless().LongCount(n => n > 0); break;
                case "async": while (true) Started = SpinAsync();
                case "async void": SpinVoid(); break;
                case "sleep": Thread.Sleep(-1); break;
                case "wait": new TaskCompletionSource().Task.Wait(); break;
                case "callback": Host.Apply(_ => { Spin(); return 0; }, 0); break;
                case "constructor": Caught += Slow.Value; break;
            }
        }
        finally { Cleaned++; }
    }

    public static bool IsWhole()
    {
        IsMended = true;
        var isFree = false;
        var other = new Thread(() => isFree = Monitor.TryEnter(gate) && shared.TryAdd(1, 1));
        other.Start();
        other.Join();
        return isFree && Slow.Value == 7 && Started!.IsFaulted;
    }
}

public static class Mistakes
{
    public static void Assert() => Debug.Assert(Spinners.Caught < 0, "out of range");
    public static void Refuse() => Host.Refuse("System.Text.Json.JsonException");

    public static async Task Nested()
    {
        await Task.Yield();
        Action fail = [MethodImpl(MethodImplOptions.NoInlining)] () => throw new FormatException("inner");
        try { fail(); } catch (Exception e) { throw new InvalidOperationException("outer", e); }
    }
}
