// A signal reaches its handler, on a thread that the class library started, and the handler may cancel it.
using System;
using System.Runtime.InteropServices;
using System.Threading;

static class Program
{
    [DllImport("libc")] static extern int kill(int process, int signal);
    [DllImport("libc")] static extern nint signal(int signal, nint handler);

    static void Main()
    {
        // A shell has its background jobs ignore Ctrl-C.
        signal(2, 0);
        SemaphoreSlim handled = new(0);
        using var registration = PosixSignalRegistration.Create(PosixSignal.SIGTERM, context =>
        {
            Console.WriteLine(context.Signal);
            context.Cancel = true;
            handled.Release();
        });
        for (int i = 0; i < 2; i++)
        {
            kill(Environment.ProcessId, 15);
            handled.Wait();
            GC.Collect();
        }
        Console.CancelKeyPress += (_, press) =>
        {
            Console.WriteLine(press.SpecialKey);
            press.Cancel = true;
            handled.Release();
        };
        kill(Environment.ProcessId, 2);
        handled.Wait();
        Console.WriteLine("still running");
    }
}
