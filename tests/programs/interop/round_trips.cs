// Each kind of value goes into C and from there into a callback, and back, in every direction that it may take.
// A cell shows what the callback got and, after it has changed that, what the caller has.
using System;
using System.Collections.Generic;
using System.Linq;
using System.Reflection;
using System.Reflection.Emit;
using System.Runtime.InteropServices;
using System.Text;
using static System.Reflection.ParameterAttributes;
using static System.Runtime.InteropServices.UnmanagedType;

public static unsafe class Program
{
    static readonly ModuleBuilder Module = AssemblyBuilder.DefineDynamicAssembly(new("Made"), AssemblyBuilderAccess.Run).DefineDynamicModule("Made");
    static readonly nint* Target = (nint*)NativeLibrary.GetExport(NativeLibrary.Load("./round_trips.so"), "target");
    static readonly Dictionary<string, (bool IsReference, ParameterAttributes Direction)> Ways = new()
    {
        ["value"] = (false, None), ["[Out]"] = (false, Out), ["[In,Out]"] = (false, In | Out),
        ["ref"] = (true, None), ["in"] = (true, In), ["out"] = (true, Out), ["result"] = (false, Retval),
    };
    static Func<object> replacement;
    static Action<object> change;
    static int count;

    static void Main()
    {
        const string Values = "value [In,Out] ref in out result", Arrays = "value [Out] [In,Out] ref in out", All = Arrays + " result";
        Row(Values, () => false, () => true);
        Row("value ref result", () => 'a', () => 'é');
        Row(Values, () => "één", () => "two");
        Row("value ref out result", () => (string)null, () => "");
        Row("value ref in out result", () => "één", () => "two", As(LPWStr));
        Row("value ref out result", () => "a\0b", () => "two", As(BStr));
        Row("value ref out result", () => "é\0b", () => "two", As(AnsiBStr));
        Row("value ref in out", () => 1.23456m, () => -7m, As(Currency));
        Row(Values, () => 1.5m, () => -7m, As(LPStruct));
        Row("value ref out result", () => new Guid(1, 2, 3, new byte[8]), () => Guid.AllBitsSet, As(LPStruct));
        Row("value ref result", () => new DateTime(2001, 2, 3, 4, 5, 6), () => default(DateTime));
        Row("value ref out result", () => (Number)(() => 1), () => () => 2);
        Row(Values, () => new Record("one"), () => new Record("two"));
        foreach (var kind in new[] { LPStr, LPWStr, LPUTF8Str })
            Row(All, () => new StringBuilder("één", 20), () => new("two"), As(kind), text => text.Append('+'));
        Row(All, () => new Point { X = 1 }, () => new() { X = 2 }, null, point => point.X += 10);
        Row(All, () => new Label { Text = "one" }, () => new() { Text = "two" }, null, label => label.Text += "+");
        Row("value ref", () => (Label)null, () => null);
        Row("value [In,Out] ref", () => (Label)new Title { Text = "one", More = "more" }, () => new() { Text = "two" }, null, label => label.Text += "+");
        var pair = As(LPArray, ("SizeConst", 2));
        Row(Arrays, () => new[] { 1, 2 }, () => [3, 4], pair, items => items[1] += 10);
        Row("value ref out", () => new[] { 1, 2 }, () => [3, 4], null, items => items[0] += 10);
        Row("value ref", () => (int[])null, () => null, pair);
        Row(Arrays, () => new[] { true, false }, () => [false, false], pair, items => items[1] = true);
        Row(Arrays, () => new[] { 'a', 'b' }, () => ['c', 'd'], pair, items => items[1] = 'z');
        Row(Arrays, () => new[] { "a", null }, () => ["c", "d"], pair, items => items[1] = "z");
        Row("value [In,Out] ref", () => new[] { "a", null }, () => ["c", "d"], As(LPArray, ("SizeConst", 2), ("ArraySubType", BStr)), items => items[1] = "z");
        Row(Arrays, () => new Cell[] { new(1), new(2) }, () => [new(3), new(4)], pair, items => items[1] = new(9));
        Row("[In,Out] ref", () => new Record[] { new("a"), new("b") }, () => [new("c"), new("d")], pair, items => items[1] = new("z"));
        Row("[In,Out] ref", () => new[] { 1m, 2m }, () => [3m, 4m], pair, items => items[1] = 9);
        Row(Values, () => "one", () => "two", As(CustomMarshaler, ("MarshalTypeRef", typeof(Logger))));
    }

    static void Row<T>(string ways, Func<T> first, Func<T> second, CustomAttributeBuilder marshalAs = null, Action<T> edit = null)
    {
        (replacement, change) = (() => second(), value => edit?.Invoke((T)value));
        Console.WriteLine(typeof(T).Name);
        foreach (string way in ways.Split(' '))
        {
            Console.Write($"  {way}:");
            var (isReference, direction) = Ways[way];
            Type result = direction == Retval ? typeof(T) : typeof(void);
            Type[] parameters = direction == Retval ? [] : [isReference ? typeof(T).MakeByRefType() : typeof(T)];

            var type = Module.DefineType($"D{count++}", TypeAttributes.Public | TypeAttributes.Sealed, typeof(MulticastDelegate));
            type.DefineConstructor(MethodAttributes.Public, CallingConventions.Standard, [typeof(object), typeof(nint)])
                .SetImplementationFlags(MethodImplAttributes.Runtime);
            var invoke = type.DefineMethod("Invoke", MethodAttributes.Public | MethodAttributes.Virtual, result, parameters);
            invoke.SetImplementationFlags(MethodImplAttributes.Runtime);
            var owner = Module.DefineType($"C{count++}");
            var import = owner.DefinePInvokeMethod("forward", "./round_trips.so", MethodAttributes.Public | MethodAttributes.Static,
                CallingConventions.Standard, result, parameters, CallingConvention.Cdecl, CharSet.Ansi);
            import.SetImplementationFlags(MethodImplAttributes.PreserveSig);
            foreach (var method in new[] { invoke, import })
            {
                var parameter = method.DefineParameter(parameters.Length, direction & ~Retval, null);
                if (marshalAs != null) parameter.SetCustomAttribute(marshalAs);
            }

            string body = direction == Retval ? nameof(Give) : way == "out" ? nameof(Fill) : isReference ? nameof(Replace) : nameof(Change);
            var callback = typeof(Program).GetMethod(body).MakeGenericMethod(typeof(T)).CreateDelegate(type.CreateType());
            *Target = Marshal.GetFunctionPointerForDelegate(callback);
            object[] arguments = direction == Retval ? [] : [first()];
            object returned = owner.CreateType().GetMethod("forward").Invoke(null, arguments);
            Console.WriteLine($" -> {Show(direction == Retval ? returned : arguments[0])}");
            GC.KeepAlive(callback);
        }
    }

    public static T Give<T>() => (T)replacement();

    public static void Fill<T>(out T value) => value = Give<T>();

    public static void Change<T>(T value)
    {
        Console.Write(" " + Show(value));
        change(value);
    }

    public static void Replace<T>(ref T value)
    {
        Console.Write(" " + Show(value));
        value = Give<T>();
    }

    static string Show(object value) => value switch
    {
        null => "null",
        Array items => $"[{string.Join(",", items.Cast<object>().Select(Show))}]",
        Number number => $"() => {number()}",
        IFormattable formattable => formattable.ToString(null, System.Globalization.CultureInfo.InvariantCulture).Replace("\0", "\\0"),
        _ => $"'{value}'".Replace("\0", "\\0"),
    };

    static CustomAttributeBuilder As(UnmanagedType kind, params (string Name, object Value)[] named) =>
        new(typeof(MarshalAsAttribute).GetConstructor([typeof(UnmanagedType)]), [kind],
            named.Select(each => typeof(MarshalAsAttribute).GetField(each.Name)).ToArray(), [.. named.Select(each => each.Value)]);
}

public delegate int Number();
public record struct Cell(int Value) { public override string ToString() => $"{Value}"; }
[StructLayout(LayoutKind.Sequential)] public class Point { public int X; public override string ToString() => $"{X}"; }
[StructLayout(LayoutKind.Sequential)] public class Label { public string Text; public override string ToString() => Text; }
[StructLayout(LayoutKind.Sequential)] public class Title : Label { public string More; public override string ToString() => $"{Text} {More}"; }

public struct Record(string text)
{
    string pointed = text;
    [MarshalAs(ByValTStr, SizeConst = 3)] string inline = text;
    [MarshalAs(ByValArray, SizeConst = 2)] string[] several = [text, null];
    Point point = new() { X = text.Length };
    public override string ToString() => $"{pointed} {inline} {several?[0]} {point}";
}

public class Logger : ICustomMarshaler
{
    public static ICustomMarshaler GetInstance(string cookie) { Console.Write(" (new)"); return new Logger(); }
    public nint MarshalManagedToNative(object value) { Console.Write($" (to C {value})"); return Marshal.StringToCoTaskMemUTF8((string)value); }
    public object MarshalNativeToManaged(nint text) { Console.Write($" (from C {Marshal.PtrToStringUTF8(text)})"); return Marshal.PtrToStringUTF8(text); }
    public void CleanUpNativeData(nint text) { Console.Write($" (free {Marshal.PtrToStringUTF8(text)})"); Marshal.FreeCoTaskMem(text); }
    public void CleanUpManagedData(object value) => Console.Write($" (done with {value})");
    public int GetNativeDataSize() => -1;
}
