// Where runtime marshalling is disabled, unmanaged values cross as they are and everything else is refused.
using System;
using System.Reflection;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Runtime.Intrinsics;

[assembly: DisableRuntimeMarshalling]

Console.WriteLine($"{(int)C.Letter('é')} {C.Flags(new() { A = true, B = true }):X} {C.Ignored(-3)}");
foreach (MethodInfo import in typeof(C).GetMethods(BindingFlags.Static | BindingFlags.Public))
    try { Marshal.Prelink(import); Console.WriteLine($"{import.Name}: ok"); }
    catch (Exception error) { Console.WriteLine($"{import.Name}: {error.GetType().Name}"); }

struct Flags { public bool A, B; public short Rest; }
struct Dated { public DateTime When; }
struct Pair<T> { public T A, B; }

static class C
{
    [DllImport("libc", EntryPoint = "abs")] public static extern char Letter(char letter);
    [DllImport("libc", EntryPoint = "abs")] public static extern int Flags(Flags flags);
    [DllImport("libc", EntryPoint = "abs")] public static extern int Ignored([MarshalAs(UnmanagedType.LPStr)] int value);
    [DllImport("libc", EntryPoint = "abs")] public static extern int Generic(Pair<bool> value);
    [DllImport("libc", EntryPoint = "abs")] public static extern int Text(string value);
    [DllImport("libc", EntryPoint = "abs")] public static extern int Reference(ref int value);
    [DllImport("libc", EntryPoint = "abs")] public static extern int Span(Span<int> value);
    [DllImport("libc", EntryPoint = "abs")] public static extern int Automatic(Dated value);
    [DllImport("libc", EntryPoint = "abs")] public static extern int Optional(int? value);
    [DllImport("libc", EntryPoint = "abs")] public static extern int Vector(Vector128<int> value);
    [DllImport("libc", EntryPoint = "abs")] public static extern int Wide(Int128 value);
    [DllImport("libc", EntryPoint = "abs", SetLastError = true)] public static extern int LastError(int value);
    [DllImport("libc", EntryPoint = "abs", PreserveSig = false)] public static extern int Status(int value);
    [DllImport("libc", EntryPoint = "abs"), LCIDConversion(0)] public static extern int Locale(int value);
}
