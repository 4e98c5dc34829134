// An assembly with a little of everything, to be damaged. Run, it looks through each file that it is given.
using System;
using System.Collections.Generic;
using System.IO;
using System.Reflection;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;

enum Shade : short { Dark = -1, Light = 7 }

[AttributeUsage(AttributeTargets.All)]
class NoteAttribute(string text, Shade shade, params Type[] types) : Attribute
{
    public object Extra = (text, shade, types);
    public int[] Numbers { get; set; }
}

interface IShape<out T> { T Area(); string Name => "shape"; }

[StructLayout(LayoutKind.Explicit, Size = 24, Pack = 4)]
struct Overlay { [FieldOffset(0)] public long Whole; [FieldOffset(4)] public Shade Part; [FieldOffset(8)] public string Text; }

[InlineArray(3)] struct Three<T> { T first; }

[Note("square", Shade.Dark, typeof(List<int>), Extra = 2.5, Numbers = [1, 2])]
class Square(double side) : IShape<double>, IDisposable
{
    [ThreadStatic] static int made;
    const string Kind = "square";
    static ReadOnlySpan<byte> Table => [1, 2, 3, 5, 8];
    public event Action<Overlay> Changed;
    public virtual double Area() => side * side + Table[made++];
    void IDisposable.Dispose() => Changed?.Invoke(default);

    public class Inner<T> where T : struct, IComparable<T>
    {
        public Three<T> Items;
        public U[,] Grid<U>(ref T item, U fill = default) where U : class => new[,] { { item.CompareTo(Items[1]) > 0 ? fill : null } };
    }

    [DllImport("libc")] static extern int puts([MarshalAs(UnmanagedType.LPUTF8Str)] string text);
}

static class Program
{
    const BindingFlags Declared = (BindingFlags)62;

    static int Main(string[] files)
    {
        foreach (string file in files)
        {
            Console.WriteLine(file);
            Try(() => Array.ForEach(Assembly.Load(File.ReadAllBytes(file)).GetTypes(), type => Try(() => Look(type))));
        }
        return 0;
    }

    static void Look(Type type)
    {
        _ = (type.FullName, type.GetInterfaces(), type.GetCustomAttributesData());
        foreach (MemberInfo member in type.GetMembers(Declared))
        {
            Try(() => _ = (member.ToString(), member.GetCustomAttributesData()));
            switch (member)
            {
                case FieldInfo { IsLiteral: true } field: Try(() => field.GetRawConstantValue()); break;
                case MethodBase method: Try(() => _ = method.GetMethodBody()?.LocalVariables); break;
            }
        }
    }

    static int refusals;

    static void Try(Action action)
    {
        try { action(); }
        catch (Exception thrown) when (thrown is not OutOfMemoryException) { refusals++; }
        finally { Console.Out.Flush(); }
    }
}
