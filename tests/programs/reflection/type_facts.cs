// What reflection says about types of every kind, and how it names them.
using System;
using System.Collections.Generic;
using System.Linq;
using System.Reflection;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;

namespace Space
{
    public class Outer<T> where T : class, IDisposable, new() { public class Inner<U> { } protected struct Guarded { } }
    [Guid("01234567-89ab-cdef-0123-456789abcdef")] public interface IMarked { static abstract int Make(); int Twice() => 2; void Act<T>(); }
    public class Marked : IMarked { public static int Make() => 1; public void Act<T>() { } }
    [StructLayout(LayoutKind.Explicit, Pack = 2, Size = 24)] struct Laid { [FieldOffset(4)] public int Second; }
    [Flags] enum Wide : long { None, Big = 1L << 40, Negative = long.MinValue }
    enum Small : sbyte { Low = -3, High = 7 }
    ref struct OnStack { }
    abstract class Abstract { }
}

static unsafe class Program
{
    static void Show(string label, Func<object> compute)
    {
        try { Console.WriteLine($"{label}: {compute() ?? "null"}"); }
        catch (Exception e) { Console.WriteLine($"{label}: {e.GetType().Name}"); }
    }

    static string List<T>(IEnumerable<T> items) => string.Join(" | ", items);

    public static void Pick<T>() where T : struct { }

    static void Main()
    {
        Type open = typeof(Space.Outer<>.Inner<>), parameter = typeof(Space.Outer<>).GetGenericArguments()[0];
        Type ofMethod = typeof(Program).GetMethod("Pick").GetGenericArguments()[0];
        Type[] types =
        [
            typeof(int), typeof(string), typeof(void), typeof(int?), typeof(Space.Small), typeof(int[]), typeof(int[,][]), typeof(int).MakeArrayType(1),
            typeof(Space.Laid*), typeof(string).MakeByRefType(), typeof(delegate*<int, string, void>), open, parameter, parameter.MakeArrayType(), ofMethod,
            typeof(Space.Outer<System.IO.MemoryStream>.Inner<int[]>), typeof(Space.OnStack), typeof(Space.IMarked), typeof(TypedReference),
        ];
        foreach (Type type in types)
        {
            Console.WriteLine($"{type} / {type.Name} / {type.Namespace} / {type.FullName?.Replace("Culture=neutral, ", "")}");
            Console.WriteLine($"  {type.Attributes}; base {type.BaseType}; in {type.DeclaringType}; kind {type.MetadataToken >> 24:x}; {Type.GetTypeCode(type)}");
            Console.WriteLine($"  {(type.IsValueType, type.IsPrimitive, type.IsClass, type.IsVisible, type.IsByRefLike, type.ContainsGenericParameters)}");
        }
        Show("parameter", () => (parameter.GenericParameterAttributes, List(parameter.GetInterfaces()), ofMethod.DeclaringMethod));
        Show("interfaces", () => List(typeof(List<int>).GetInterfaces().Select(i => i.Name)));
        Show("array interfaces", () => List(typeof(int[]).GetInterfaces().Select(i => i.Name)));
        Show("array methods", () => List(typeof(int[,]).GetMethods(BindingFlags.DeclaredOnly | BindingFlags.Public | BindingFlags.Instance).Select(m => $"{m}").Order()));
        Show("array constructors", () => List(typeof(int[][]).GetConstructors().Concat(typeof(int[,]).GetConstructors())));
        Show("array by reflection", () => typeof(int[,]).GetMethod("Get").Invoke(typeof(int[,]).GetConstructors()[0].Invoke([2, 3]), [1, 2]));
        Show("map", () => List(typeof(Space.Marked).GetInterfaceMap(typeof(Space.IMarked)).TargetMethods.Select(m => $"{m.DeclaringType.Name} {m}").Order()));
        Show("unmapped", () => typeof(Space.Marked).GetInterfaceMap(typeof(IDisposable)));
        Show("guid", () => typeof(Space.IMarked).GUID);
        Show("layout", () => (typeof(Space.Laid).StructLayoutAttribute.Size, typeof(Space.Laid).GetField("Second").GetCustomAttribute<FieldOffsetAttribute>().Value));
        Show("enums", () => (List(Enum.GetValues<Space.Small>()), Space.Wide.Big | Space.Wide.Negative, Enum.Parse<Space.Small>("low", true)));
        Show("nested", () => List(typeof(Space.Outer<>).GetNestedTypes(BindingFlags.Public | BindingFlags.NonPublic)));
        Show("ignoring case", () => (Type.GetType("space.outer`1+INNER`1", true, true), Type.GetType("system.uri, System.Runtime", true, true)));
        Show("missing", () => Type.GetType("Space.Absent", true));
        Show("missing assembly", () => Type.GetType("A.B, Absent", true));
        Show("exported", () => List(typeof(Program).Assembly.GetExportedTypes().Select(t => t.Name)));
        Show("byref of byref", () => typeof(int).MakeByRefType().MakeByRefType());
        Show("array of ref struct", () => typeof(Space.OnStack).MakeArrayType());
        Show("list of ref struct", () => typeof(List<>).MakeGenericType(typeof(Space.OnStack)));
        Show("action of ref struct", () => typeof(Action<>).MakeGenericType(typeof(Space.OnStack)));
        Show("no constructor", () => typeof(Space.Outer<>).MakeGenericType(typeof(System.IO.Stream)));
        Show("nullable for struct", () => typeof(Program).GetMethod("Pick").MakeGenericMethod(typeof(int?)));
        foreach (Type type in new[] { typeof(Space.Abstract), typeof(Space.IMarked), typeof(string), typeof(int[]), typeof(Action), typeof(int?), typeof(Space.OnStack), typeof(int*) })
        {
            Show($"create {type.Name}", () => Activator.CreateInstance(type));
            Show($"blank {type.Name}", () => RuntimeHelpers.GetUninitializedObject(type));
        }
        Show("comparers", () => List(new object[]
        {
            Comparer<int>.Default, Comparer<int?>.Default, Comparer<Space.Small>.Default, Comparer<object>.Default, Comparer<string>.Default,
            EqualityComparer<string>.Default, EqualityComparer<Guid>.Default, EqualityComparer<Space.Laid>.Default, EqualityComparer<Space.Wide?>.Default,
        }.Select(comparer => comparer.GetType().Name)));
    }
}
