// Casts, array stores, reflection, delegates and every kind of call ask an IDynamicInterfaceCastable object, and each
// object answers for itself.
using System;
using System.Collections.Generic;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;

interface INamed { string Name(); }
interface IShape : INamed { long Area(int scale, (long, long, long) extra); string Echo<T>(T value); string Kind() => "default"; string Lacking(); }
interface ISource<out T> { T Take(); }
interface IOwn { string Own(); }
interface IUnmarked { void Run(); }
interface IMissing { void Run(); }
interface IThrowing { }

[DynamicInterfaceCastableImplementation]
interface IShapeHandle : IShape
{
    string INamed.Name() => "shape " + ((Handle)(object)this).Size;
    long IShape.Area(int scale, (long, long, long) extra) => scale * ((Handle)(object)this).Size + extra.Item3;
    string IShape.Echo<T>(T value) => $"{typeof(T).Name} {value}";
}

[DynamicInterfaceCastableImplementation]
interface ISourceHandle : ISource<string> { string ISource<string>.Take() => "taken"; }
interface IUnmarkedHandle : IUnmarked { void IUnmarked.Run() { } }

class Handle(int size) : IDynamicInterfaceCastable, IOwn
{
    public int Size = size;
    public string Own() => "own";

    public bool IsInterfaceImplemented(RuntimeTypeHandle handle, bool throws)
    {
        var type = Type.GetTypeFromHandle(handle);
        if (type == typeof(IThrowing)) throw new FormatException("asked, throws: " + throws);
        return Size > 0 && type != typeof(IDisposable);
    }

    public RuntimeTypeHandle GetInterfaceImplementation(RuntimeTypeHandle handle) => Type.GetTypeFromHandle(handle).Name switch
    {
        "IMissing" => default,
        "IUnmarked" => typeof(IUnmarkedHandle).TypeHandle,
        "ISource`1" => typeof(ISourceHandle).TypeHandle,
        _ => typeof(IShapeHandle).TypeHandle,
    };
}

class Heir() : Handle(5) { }

struct Value : IDynamicInterfaceCastable
{
    public bool IsInterfaceImplemented(RuntimeTypeHandle handle, bool throws) => true;
    public RuntimeTypeHandle GetInterfaceImplementation(RuntimeTypeHandle handle) => default;
}

class Program
{
    public static IShape Field;

    static void Show(string what, Func<object> ask)
    {
        try { Console.WriteLine($"{what}: {ask()}"); }
        catch (Exception e) { Console.WriteLine($"{what}: {e.GetType().Name} {(e is FormatException or InvalidCastException ? e.Message : "")}"); }
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static bool Is<T>(object value) => value is T;
    static string Constrained<T>(T shape) where T : IShape => shape.Name();
    public static string Describe(IShape shape) => shape.Name();

    static void Main()
    {
        object yes = new Handle(3), no = new Handle(0);
        Show("is", () => (yes is IShape, no is IShape, yes is IShape, yes is IDisposable, yes is Exception, new Heir() is INamed));
        Show("generic is", () => (Is<IShape>(no), Is<IShape>(yes), Is<IShape>(new Value())));
        Show("new object", () => (object)new Handle(1) is IShape);
        Show("cast", () => (IShape)no);
        Show("test that throws", () => Is<IThrowing>(yes));
        Show("cast that throws", () => (IThrowing)yes);
        Show("own", () => ((IOwn)no).Own());
        Show("calls", () => (((IShape)yes).Name(), ((IShape)yes).Area(2, (1, 2, 30)), ((IShape)yes).Kind(), Constrained((IShape)yes)));
        Show("generic calls", () => (((IShape)yes).Echo(1), ((IShape)yes).Echo("a")));
        Show("variant", () => (((ISource<string>)yes).Take(), ((ISource<object>)yes).Take()));
        Show("lacking", () => ((IShape)yes).Lacking());
        Show("unmarked", () => { ((IUnmarked)yes).Run(); return 0; });
        Show("missing", () => { ((IMissing)yes).Run(); return 0; });
        Show("unrelated", () => ((ICloneable)yes).Clone());
        Show("delegate", () => { Func<string> name = ((IShape)yes).Name; return (name(), name.Method.DeclaringType.Name); });
        Show("store", () => { object[] shapes = new IShape[1]; shapes[0] = yes; return ((IShape[])shapes)[0].Name(); });
        Show("refused store", () => { object[] shapes = new IShape[1]; return shapes[0] = no; });
        Show("store in a grid", () => { object[,] shapes = new IShape[1, 1]; shapes[0, 0] = yes; return ((IShape[,])shapes)[0, 0].Name(); });
        Show("list", () => new List<IShape> { (IShape)yes }[0].Name());
        Show("copy", () => { var shapes = new IShape[1]; Array.Copy(new[] { yes }, shapes, 1); return shapes[0].Name(); });
        Show("SetValue", () => { var shapes = new IShape[1]; shapes.SetValue(yes, 0); return shapes[0].Name(); });
        Show("reflection", () => (typeof(IShape).IsInstanceOfType(yes), typeof(IShape).IsInstanceOfType(no), typeof(IShape).IsAssignableFrom(typeof(Handle))));
        Show("invoke", () => typeof(INamed).GetMethod("Name").Invoke(yes, null));
        Show("argument", () => typeof(Program).GetMethod("Describe").Invoke(null, [yes]));
        Show("field", () => { typeof(Program).GetField("Field").SetValue(null, yes); return Field.Name(); });
        Show("CreateDelegate", () => typeof(INamed).GetMethod("Name").CreateDelegate<Func<string>>(yes)());
        Show("hot", () =>
        {
            long total = 0;
            object[] all = [yes, no, "text", new Heir()];
            for (int i = 0; i < 400; i++) total += all[i % 4] is IShape shape ? shape.Area(i, default) : 1;
            return total;
        });
    }
}
