// A named mutex excludes other processes, and is abandoned when its owner dies.
using System;
using System.Diagnostics;
using System.Threading;

// A runtime takes the first argument as the program to run, and an executable of its own passes that on too.
if (args is [.., var role, var shared])
{
    using var theirs = new Mutex(true, shared, out bool isNew);
    Console.WriteLine($"{role}: new {isNew}, got {theirs.WaitOne(role == "holder" ? -1 : 20)}");
    Console.ReadLine();
    return;
}

string name = $@"Global\{Guid.NewGuid():N}";
Process Start(string role) => Process.Start(new ProcessStartInfo(Environment.ProcessPath, [typeof(Program).Assembly.Location, role, name])
    { RedirectStandardInput = true, RedirectStandardOutput = true });

Console.WriteLine($"exists: {Mutex.TryOpenExisting(name, out _)}");
using (var mutex = new Mutex(true, name, out bool created))
{
    Console.WriteLine($"created: {created}");
    using var prober = Start("prober");
    Console.WriteLine(prober.StandardOutput.ReadLine());
    prober.StandardInput.Close();
    prober.WaitForExit();

    using var holder = Start("holder");
    mutex.ReleaseMutex();
    Console.WriteLine(holder.StandardOutput.ReadLine());
    Console.WriteLine($"while held elsewhere: {mutex.WaitOne(20)}");
    holder.Kill();
    try { mutex.WaitOne(); }
    catch (AbandonedMutexException) { Console.WriteLine("abandoned"); }
    // A dying process gives up the mutex before it closes the file that keeps the name in being.
    holder.WaitForExit();
    using (var again = Mutex.OpenExisting(name)) Console.WriteLine($"recursive: {again.WaitOne(0)}");
    mutex.ReleaseMutex();
    mutex.ReleaseMutex();
    try { WaitHandle.WaitAny([mutex, new ManualResetEvent(true)]); }
    catch (PlatformNotSupportedException) { Console.WriteLine("not among several"); }
}
Console.WriteLine($"exists: {Mutex.TryOpenExisting(name, out _)}");
