// Requests that few programs make, each of which once went wrong.
using System;
using System.ComponentModel;
using System.Linq;
using System.Reflection;
using System.Runtime;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;

[Description("half \ud800 pair")]
abstract class Shape { public abstract void Draw(); }

class Box<T> { public static void Open<U>() { } }
class Angry { public Angry() => throw new FormatException("angry"); }
struct Primed { public int Value; public Primed() => Value = 7; }

static class Program
{
    static T Make<T>() where T : new() => new T();

    static void Show(Func<object> request)
    {
        try { Console.WriteLine(request()); }
        catch (Exception error) { Console.WriteLine($"{error.GetType().Name} {error.InnerException?.Message}"); }
    }

    static string Prepare(MethodInfo method, params Type[] arguments)
    {
        RuntimeHelpers.PrepareMethod(method.MethodHandle, [.. arguments.Select(type => type.TypeHandle)]);
        return "prepared";
    }

    static void Main()
    {
        Show(() => typeof(Shape).GetCustomAttribute<DescriptionAttribute>().Description.EndsWith("\ufffd pair"));
        Show(() => Make<Primed>().Value + Make<int>());
        Show(() => Make<Angry>());
        Show(() => Make<int?>() ?? -1);
        Show(() => Activator.CreateInstance<Shape>());
        Show(() => Activator.CreateInstance<DBNull>());
        MethodInfo open = typeof(Box<>).GetMethod("Open");
        Show(() => Prepare(typeof(Shape).GetMethod("Draw")));
        Show(() => Prepare(open, typeof(int)));
        Show(() => Prepare(open, typeof(int), typeof(string)));
        try { Assembly.LoadFrom("/absent/library.dll"); }
        catch (System.IO.FileNotFoundException error) { Console.WriteLine($"{error.FileName}: {error.Message}"); }
        Show(() => Marshal.SizeOf(typeof(int).MakeByRefType()));
        Show(() => Marshal.GetFunctionPointerForDelegate(new Func<int>(() => 1)));
        Show(() => { using var room = new MemoryFailPoint(1); return "there is room"; });
    }
}
