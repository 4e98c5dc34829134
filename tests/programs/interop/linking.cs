// What surrounds a native call: the constructors that run before it, where its library is looked for, and errno.
using System;
using System.IO;
using System.Runtime.InteropServices;
using System.Threading;

unsafe static class Program
{
    const string Library = "./linking.so";
    [DllImport(Library)] static extern int* where();
    [DllImport(Library)] static extern int peek();
    [DllImport(Library)] static extern void poke(int* place, int value);
    [DllImport(Library)] static extern int around(int before, Action callback);
    [DllImport(Library, SetLastError = true)] static extern int restoring(Action callback);
    [DllImport("libm.so.6"), DefaultDllImportSearchPaths(DllImportSearchPath.SafeDirectories)] static extern int ilogb(double value);

    static string Errno()
    {
        int* errno = where();
        *errno = 11;
        int stored = Marshal.GetLastSystemError(), found = peek();
        Marshal.SetLastSystemError(12);
        int set = *errno;
        poke(errno, 13);
        int poked = Marshal.GetLastSystemError(), inside = 0;
        int after = around(14, () => { inside = Marshal.GetLastSystemError(); *errno = 15; });
        restoring(() => Marshal.SetLastSystemError(16));
        int restored = Marshal.GetLastSystemError();
        return $"{stored} {found} {set} {poked} {inside} {after} {restored}";
    }

    static void Main()
    {
        // The first round links the imports.
        Errno();
        Console.WriteLine(Errno());
        nint other = 0;
        Thread thread = new(() => other = (nint)where());
        thread.Start();
        thread.Join();
        Console.WriteLine($"each thread has its own: {other != (nint)where()}");

        Console.WriteLine(Lazy.abs(-1));
        for (int attempt = 0; attempt < 2; attempt++)
            try { Failing.abs(1); }
            catch (TypeInitializationException error) { Console.WriteLine(error.InnerException.GetType().Name); }
        Console.WriteLine(ilogb(8));
    }
}

static class Lazy
{
    static readonly int Unused = Announce();
    static int Announce() { Console.WriteLine("a field's initialiser"); return 0; }
    [DllImport("libc")] public static extern int abs(int value);
}

static class Failing
{
    static Failing() => throw new IOException();
    [DllImport("libc")] public static extern int abs(int value);
}
