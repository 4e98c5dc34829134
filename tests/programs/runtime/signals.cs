// A signal reaches its handler, on a thread that the class library started, and the handler may cancel it.
using System;
using System.Runtime.InteropServices;
using System.Threading;

static class Program
{
    [DllImport("libc")] static extern int kill(int process, int signal);

    static void Main()
    {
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
        Console.WriteLine("still running");
    }
}
