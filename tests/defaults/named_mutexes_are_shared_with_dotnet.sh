#!/bin/sh
# In each scope, and whichever of the two made it, a named mutex is handed over and abandoned as between two on dotnet.
. "$(dirname "$0")/prelude"
cat > app.cs <<'END'
using System; using System.Diagnostics; using System.IO; using System.Threading;

static NamedWaitHandleOptions Scope(int bits) => new() { CurrentUserOnly = (bits & 1) != 0, CurrentSessionOnly = (bits & 2) != 0 };
static string Take(Mutex mutex, int timeout)
{
    try { return mutex.WaitOne(timeout) ? "taken" : "busy"; } catch (AbandonedMutexException) { return "abandoned"; }
}
static void OnThread(Action action) { var thread = new Thread(() => action()); thread.Start(); thread.Join(); }

if (args is [var shared, var bits])
{
    var theirs = Mutex.OpenExisting(shared, Scope(int.Parse(bits)));
    while (Console.ReadLine() is { } order)
    {
        string answer = "done";
        if (order == "try") answer = Take(theirs, 20);
        if (order == "wait") answer = Take(theirs, -1);
        if (order == "release") theirs.ReleaseMutex();
        if (order == "end a thread") OnThread(() => answer = Take(theirs, -1));
        if (order == "close elsewhere") OnThread(theirs.Dispose);
        if (order == "close") theirs.Dispose();
        if (order == "open") theirs = Mutex.OpenExisting(shared, Scope(int.Parse(bits)));
        Console.WriteLine(answer);
    }
    return;
}

for (int scope = 0; scope < 4; scope++)
{
    string name = $"job-{Environment.ProcessId}";
    using (var mutex = new Mutex(true, name, Scope(scope), out bool isNew))
    {
        using var other = Process.Start(new ProcessStartInfo(args[0], [typeof(Program).Assembly.Location, name, $"{scope}"])
            { RedirectStandardInput = true, RedirectStandardOutput = true });
        string Ask(string order) { other.StandardInput.WriteLine(order); return other.StandardOutput.ReadLine(); }
        string Mine(int timeout) { string result = Take(mutex, timeout); if (result != "busy") mutex.ReleaseMutex(); return result; }

        Console.Write($"{isNew} {Ask("try")} ");
        mutex.ReleaseMutex();
        Console.Write($"{Ask("wait")} {Ask("try")} {Ask("release")} {Mine(20)} {Ask("release")} {Mine(0)} ");
        Console.Write($"{Ask("end a thread")} {Mine(-1)} {Ask("wait")} {Ask("close")} {Mine(-1)} {Ask("open")} ");
        Console.Write($"{Ask("wait")} {Ask("close elsewhere")} {Mine(20)} ");
        other.Kill();
        other.WaitForExit();
        Console.Write($"{Mine(-1)} {Mine(0)} ");
    }
    Console.Write($"{Mutex.TryOpenExisting(name, Scope(scope), out _)}; ");
}
foreach (string name in new[] { "a/b", @"a\b", @"Global\", "..", new string('x', 256) })
{
    try { Console.Write($"{Mutex.TryOpenExisting(name, out _)} "); new Mutex(false, name).Dispose(); }
    catch (Exception e) { Console.Write($"{e.GetType().Name} {e.HResult:x} "); }
}
END
csc -out:app/app.dll app.cs && config
dotnet=$DOTNET_ROOT/dotnet
wanted=$("$dotnet" app/app.dll "$dotnet")
check() {
    got=$("$1" app/app.dll "$2")
    [ "$wanted" = "$got" ] || { failed=1; printf '%s with %s\n  wanted: %s\n  got:    %s\n' "$1" "$2" "$wanted" "$got"; }
}
check "$dotnet" "$ILRUN"
check "$ILRUN" "$dotnet"
exit $failed
