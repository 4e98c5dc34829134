// Whatever a host still has of a plug-in keeps it loaded and working. Once that is dropped, the plug-in goes.
using System;
using System.Collections.Generic;
using System.Linq.Expressions;
using System.Reflection;
using System.Reflection.Emit;
using System.Runtime.CompilerServices;
using System.Runtime.Loader;
using System.Threading;

public static class Plugin
{
    public static string Name = "plug-in " + 1;
    [ThreadStatic] static Thing perThread;
    static Func<Thing, string> compiled;

    public class Thing : IFormattable
    {
        public override string ToString() => Name;
        public string ToString(string format, IFormatProvider provider) => Name;
    }
    public struct Value { public override string ToString() => Name; }
    public interface IUnknownToHost { }
    class Failure() : Exception(Name);
    class Mortal { ~Mortal() => GC.KeepAlive(Name.Length); }
    static class Broken { public static readonly int Number = Fail(); static int Fail() => throw new Failure(); }

    static string Describe() => Name;
    static void Throw() => throw new InvalidOperationException();

    public static object Instance() => new Thing();
    public static object Box() => new Value();
    public static object EmptyArray() => new Thing[0];
    public static object Instantiation() => new List<Value>();
    public static object Type() => typeof(Thing);
    public static object Assembly() => typeof(Thing).Assembly;
    public static object Field() => typeof(Plugin).GetField("Name");
    public static object GenericMethod() => typeof(Array).GetMethod("Empty").MakeGenericMethod(typeof(Value));
    public static object StaticDelegate() => new Func<string>(Describe);
    public static object GenericDelegate() => new Func<object>(Array.Empty<Thing>);
    public static object Exception() { try { Throw(); return null; } catch (Exception thrown) { return thrown; } }
    public static object DynamicMethod() => Expression.Lambda<Func<string>>(Expression.Field(null, typeof(Plugin), "Name")).Compile();

    static ReadOnlySpan<byte> Bytes() => "constant bytes"u8;
    public static object Constants() => new Func<ReadOnlySpan<byte>>(Bytes);

    public static object RunningThread()
    {
        var (go, answer) = (new SemaphoreSlim(0), new StrongBox<string>());
        var thread = new Thread(static state =>
        {
            var (go, answer) = ((SemaphoreSlim, StrongBox<string>))state;
            go.Wait();
            answer.Value = Name;
        });
        thread.Start((go, answer));
        return (thread, go, answer);
    }

    /// <summary>Leaves its mark on all that the runtime remembers, and gives the host nothing.</summary>
    public static object Nothing()
    {
        (perThread, _) = (new Thing(), new Mortal());
        compiled = ((Expression<Func<Thing, string>>)(thing => thing.ToString() + Name)).Compile();
        try { _ = Broken.Number; } catch (TypeInitializationException) { }
        IComparer<Thing> variant = Comparer<object>.Create((_, _) => 0);
        object[] kept = (object[])AppContext.GetData("kept");
        int count = 0;
        for (int i = 0; i < 3000; i++)
        {
            count += (kept[0] is IUnknownToHost ? 1 : 0) + variant.Compare(perThread, perThread);
            count += string.Concat(perThread, perThread).Length + compiled(perThread).Length;
            kept[1] = typeof(Thing);
        }
        kept[1] = count;
        return null;
    }
}

static class Program
{
    static object held;
    static readonly object[] kept = ["text", null];

    [MethodImpl(MethodImplOptions.NoInlining)]
    static WeakReference Load(string method)
    {
        var context = new AssemblyLoadContext(method, isCollectible: true);
        held = context.LoadFromAssemblyPath(typeof(Program).Assembly.Location).GetType("Plugin").GetMethod(method).Invoke(null, null);
        context.Unload();
        return new WeakReference(context, trackResurrection: true);
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static WeakReference Emit()
    {
        var assembly = AssemblyBuilder.DefineDynamicAssembly(new AssemblyName("Emitted"), AssemblyBuilderAccess.RunAndCollect);
        var type = assembly.DefineDynamicModule("Emitted").DefineType("Made", TypeAttributes.Public);
        var il = type.DefineMethod("ToString", MethodAttributes.Public | MethodAttributes.Virtual, typeof(string), []).GetILGenerator();
        il.Emit(OpCodes.Ldstr, "emitted");
        il.Emit(OpCodes.Ret);
        held = Activator.CreateInstance(type.CreateType());
        return new WeakReference(held.GetType(), trackResurrection: true);
    }

    /// <summary>An instantiation over the types of two contexts needs both.</summary>
    [MethodImpl(MethodImplOptions.NoInlining)]
    static WeakReference Combine()
    {
        var first = Load("Type");
        var key = (Type)held;
        Load("Type");
        held = Activator.CreateInstance(typeof(Dictionary<,>).MakeGenericType(key, (Type)held));
        return first;
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static string Use() => held switch
    {
        null => $"{kept[1]}",
        Func<object> function => function().ToString(),
        FieldInfo field => (string)field.GetValue(null),
        MethodInfo method => method.Invoke(null, null).ToString(),
        Assembly assembly => assembly.IsCollectible.ToString(),
        Exception exception => exception.TargetSite.Name,
        (Thread thread, SemaphoreSlim go, StrongBox<string> answer) => Finish(thread, go, answer),
        _ => held.ToString(),
    };

    static string Finish(Thread thread, SemaphoreSlim go, StrongBox<string> answer)
    {
        go.Release();
        thread.Join();
        return answer.Value;
    }

    static bool Survives(WeakReference context, int collections)
    {
        for (int i = 0; i < collections && context.IsAlive; i++)
        {
            GC.Collect();
            GC.WaitForPendingFinalizers();
        }
        return context.IsAlive;
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static ReadOnlySpan<byte> TakeSpan() => ((Func<ReadOnlySpan<byte>>)Interlocked.Exchange(ref held, null))();

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void KeepSpan(WeakReference context)
    {
        var span = TakeSpan();
        Console.Write($"Constants: stays {Survives(context, 4)}, gives {System.Text.Encoding.UTF8.GetString(span)}");
    }

    static void Check(string name, WeakReference context)
    {
        bool stays = Survives(context, held == null ? 20 : 4);
        string answer = Use();
        held = null;
        Console.WriteLine($"{name}: stays {stays}, gives {answer}, goes {!Survives(context, 20)}");
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static int CollectibleAssemblies() => Array.FindAll(AppDomain.CurrentDomain.GetAssemblies(), it => it.IsCollectible).Length;

    static void Main()
    {
        AppContext.SetData("kept", kept);
        string[] cases = ["Nothing", "Instance", "Box", "EmptyArray", "Instantiation", "Type", "Assembly", "Field", "GenericMethod",
            "StaticDelegate", "GenericDelegate", "Exception", "DynamicMethod", "RunningThread", "Nothing"];
        foreach (string name in cases) Check(name, Load(name));
        var constants = Load("Constants");
        KeepSpan(constants);
        Console.WriteLine($", goes {!Survives(constants, 20)}");
        Check("Two contexts", Combine());
        Check("RunAndCollect", Emit());
        Console.WriteLine($"{CollectibleAssemblies()} left");
    }
}
