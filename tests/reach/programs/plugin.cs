// Calls the static method Run of the type that its first argument names, and echoes the other arguments.
using System;
using System.Reflection;

class Chosen { public static string Run() => "ran"; public static string Run(int unused) => "other"; }

static class Host
{
    static void Main(string[] args)
    {
        Console.WriteLine(string.Join("|", args));
        _ = Type.GetType("CHOSEN", throwOnError: true, ignoreCase: true);
        try { Console.WriteLine(Type.GetType(args[0])?.GetMethod("Run", Type.EmptyTypes).Invoke(null, null)); }
        catch (Exception error) { Console.WriteLine(error.GetBaseException().Message); }
    }
}
