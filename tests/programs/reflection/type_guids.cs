// Type.GUID follows from an interface's public signatures, and from any other type's name and assembly.
using System;
using System.Collections.Generic;
using System.Reflection;
using System.Reflection.Emit;
using System.Runtime.InteropServices;

[assembly: AssemblyVersion("3.5.7.9")]

Type[] types = [
    typeof(Shop.Outer.Inner.Deep), typeof(Shop.Outer.INested), typeof(Shop.Ünïcode), typeof(Shop.Box<>), typeof(Shop.Box<int>.Lid), typeof(Shop.Colour),
    typeof(Shop.IEmpty), typeof(Shop.IPrimitives), typeof(Shop.IShapes<int>), typeof(Shop.IFlags), typeof(Shop.IHidden), typeof(Shop.IPointers),
    typeof(Shop.Stated), typeof(Shop.StatedAsZero), typeof(int[]), typeof(int*), typeof(List<>).GetGenericArguments()[0], typeof(void),
    typeof(Uri), typeof(IDisposable), typeof(IDictionary<,>), typeof(IConvertible), typeof(Action),
    AssemblyBuilder.DefineDynamicAssembly(new("Made Ü.Now, Version=1.0.2.0"), AssemblyBuilderAccess.Run).DefineDynamicModule("m").DefineType("A.B").CreateType(),
];
foreach (Type type in types) Console.WriteLine($"{type.GUID} {type.Name}");
Console.WriteLine(Marshal.GenerateGuidForType(typeof(Shop.Colour)));

namespace Shop
{
    class Outer { public class Inner { public struct Deep { } } public interface INested { Inner Get(Environment.SpecialFolder folder); } }
    class Ünïcode { }
    class Box<T> { public class Lid { } }
    enum Colour { Red }
    interface IEmpty { }
    interface IPrimitives { void All(bool a, char b, sbyte c, byte d, short e, ushort f, int g, uint h, long i, ulong j, float k, double l, nint m, nuint n, object o, string p, TypedReference q); }
    interface IShapes<T> { T[] Arrays(int[,] grid, T[][,,] jagged); Dictionary<string, T?[]> Map { get; init; } event Action<Ünïcode> Changed; }
    interface IFlags { [return: MarshalAs(UnmanagedType.I1)] bool Pass(in int a, out int b, ref int c, [In, Out] int[] d, int e = 1); ref readonly int Peek(); }
    interface IHidden
    {
        [ComVisible(false)] void Hidden();
        void Generic<T>();
        private void Private() { }
        static int Shared(int x) => x;
        const int Limit = 1;
        static volatile string Name;
    }
    unsafe interface IPointers { void* Raw(int** p); int Call(int first, delegate*<int, void> plain, long last); void Native(delegate* unmanaged[Cdecl]<int> f); void Any(delegate* unmanaged<int> f); }
    [Guid("01234567-89ab-cdef-0123-456789abcdef")] class Stated { }
    [Guid("00000000-0000-0000-0000-000000000000")] class StatedAsZero { }
}
