// Gives the preloader time to look at code that has not run, and prints all that could betray it.
using System;
using System.Linq;
using System.Runtime.CompilerServices;
using System.Threading;

static class Sleeper
{
    static Sleeper() => Console.WriteLine("static constructor");
    [MethodImpl(MethodImplOptions.NoInlining)] public static string Wake() => new System.Numerics.Complex(1, 2).ToString();
}

static class Watcher
{
    static bool IsLoaded(string name) => AppDomain.CurrentDomain.GetAssemblies().Any(loaded => loaded.GetName().Name == name);
    [MethodImpl(MethodImplOptions.NoInlining)] static string Ready() => "ready";

    static void Main()
    {
        Thread.Sleep(300);
        Console.WriteLine($"{Ready()} {IsLoaded("System.Runtime.Numerics")}");
        AppDomain.CurrentDomain.AssemblyLoad += (_, load) =>
        {
            if (load.LoadedAssembly.GetName().Name == "System.Runtime.Numerics") Console.WriteLine("load event");
        };
        Thread.Sleep(100);
        Console.WriteLine("waking");
        Console.WriteLine(Sleeper.Wake());
        Console.WriteLine(IsLoaded("System.Runtime.Numerics"));
    }
}
