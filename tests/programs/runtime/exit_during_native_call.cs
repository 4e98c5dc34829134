// Environment.Exit on another thread does not wait for a main thread that never comes back from native code.
// exit: 9
using System;
using System.Runtime.InteropServices;
using System.Threading;

static class Program
{
    [DllImport("libc")] static extern int pause();

    static void Main()
    {
        AppDomain.CurrentDomain.ProcessExit += (_, _) => Console.WriteLine("exiting");
        new Thread(() => { Thread.Sleep(50); Environment.Exit(9); }).Start();
        while (true) pause();
    }
}
