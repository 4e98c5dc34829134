// A stack trace has the file and line of each frame, from the portable PDB.
using System;
using System.Diagnostics;
using System.IO;
using System.Linq;
using System.Runtime.CompilerServices;

static class Program
{
    [MethodImpl(MethodImplOptions.NoInlining | MethodImplOptions.NoOptimization)]
    static void Fail<T>(T value)
    {
        Console.WriteLine($"here: {new StackFrame(0, true).GetFileLineNumber()}");
        throw new FormatException();
    }

    [MethodImpl(MethodImplOptions.NoOptimization)]
    static void Main()
    {
        try
        {
            Fail(1);
        }
        catch (FormatException e)
        {
            Console.WriteLine(string.Join(" ", new StackTrace(e, true).GetFrames().Select(f => $"{Path.GetFileName(f.GetFileName())}:{f.GetFileLineNumber()}")));
            Console.WriteLine(e.StackTrace.EndsWith("source_lines.cs:line 22"));
        }
    }
}
