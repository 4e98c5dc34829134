// Calls a static method again and again, and writes what each iteration took. The same code runs on ilrun and on dotnet.
//
// Arguments: assembly, method token, set-up token, output file, nanoseconds, iterations, batch, whether to ask the JIT,
// and then the name and value of each parameter.
// A set-up token, a number of iterations or a batch of 0 means that none was given.
using System;
using System.Collections;
using System.Collections.Generic;
using System.Diagnostics;
using System.Globalization;
using System.IO;
using System.Reflection;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Runtime.Loader;
using System.Threading.Tasks;

namespace Ilrun.Harness;

// Each field is a little-endian 64-bit integer in the output. The last three are totals so far.
struct Sample
{
    public long Start, End, Calls, Bytes, Collections, Compilations;
}

// The values of --param: each name, and then its value.
sealed class Parameters(string[] words)
{
    public void SetStatics(Type owner)
    {
        const BindingFlags statics = BindingFlags.Static | BindingFlags.Public | BindingFlags.NonPublic;
        for (int at = 0; at < words.Length; at += 2)
        {
            if (owner.GetField(words[at], statics) is { } field) field.SetValue(null, Parse(at, field.FieldType));
            else if (owner.GetProperty(words[at], statics) is { CanWrite: true } property) property.SetValue(null, Parse(at, property.PropertyType));
        }
    }

    public IArguments ArgumentsOf(MethodInfo method)
    {
        ParameterInfo[] parameters = method.GetParameters();
        if (parameters.Length == 0) return new Arguments();
        var (types, values) = (new Type[parameters.Length], new object[parameters.Length]);
        for (int index = 0; index < parameters.Length; index++)
        {
            int at = 0;
            while (words[at] != parameters[index].Name) at += 2;
            values[index] = Parse(at, types[index] = parameters[index].ParameterType);
        }
        Type[] holders = [typeof(Arguments<>), typeof(Arguments<,>), typeof(Arguments<,,>), typeof(Arguments<,,,>)];
        return (IArguments)Activator.CreateInstance(holders[types.Length - 1].MakeGenericType(types), values);
    }

    object Parse(int at, Type type)
    {
        try
        {
            type = Nullable.GetUnderlyingType(type) ?? type;
            return type.IsEnum ? Enum.Parse(type, words[at + 1]) : Convert.ChangeType(words[at + 1], type, CultureInfo.InvariantCulture);
        }
        catch (Exception failure) when (failure is FormatException or InvalidCastException or OverflowException or ArgumentException)
        {
            Console.Error.WriteLine($"{words[at]} is a {type}, which cannot be {words[at + 1]}.");
            Environment.Exit(1);
            throw;
        }
    }
}

unsafe interface IArguments
{
    void Pass(void* target);
    T Pass<T>(void* target);
}

unsafe struct Arguments : IArguments
{
    public void Pass(void* target) => ((delegate*<void>)target)();
    public T Pass<T>(void* target) => ((delegate*<T>)target)();
}

unsafe struct Arguments<A>(A a) : IArguments
{
    public void Pass(void* target) => ((delegate*<A, void>)target)(a);
    public T Pass<T>(void* target) => ((delegate*<A, T>)target)(a);
}

unsafe struct Arguments<A, B>(A a, B b) : IArguments
{
    public void Pass(void* target) => ((delegate*<A, B, void>)target)(a, b);
    public T Pass<T>(void* target) => ((delegate*<A, B, T>)target)(a, b);
}

unsafe struct Arguments<A, B, C>(A a, B b, C c) : IArguments
{
    public void Pass(void* target) => ((delegate*<A, B, C, void>)target)(a, b, c);
    public T Pass<T>(void* target) => ((delegate*<A, B, C, T>)target)(a, b, c);
}

unsafe struct Arguments<A, B, C, D>(A a, B b, C c, D d) : IArguments
{
    public void Pass(void* target) => ((delegate*<A, B, C, D, void>)target)(a, b, c, d);
    public T Pass<T>(void* target) => ((delegate*<A, B, C, D, T>)target)(a, b, c, d);
}

// A task or a sequence is work that is still to be done. These do it.
static class Endings
{
    static class Last<T>
    {
        public static T Item;
    }

    // Null if a result of this type is complete.
    public static MethodInfo For(Type result)
    {
        Type shape = result.IsGenericType ? result.GetGenericTypeDefinition() : result;
        if (typeof(Task).IsAssignableFrom(result)) return Named(nameof(OfTask));
        if (!result.IsInterface && !result.IsValueType) return null;
        if (shape == typeof(ValueTask)) return Named(nameof(OfValueTask));
        if (shape == typeof(IEnumerable)) return Named(nameof(OfUntypedSequence));
        if (shape == typeof(IEnumerator)) return Named(nameof(OfUntypedCursor));
        string name = shape == typeof(ValueTask<>) ? nameof(OfValue)
            : shape == typeof(IEnumerator<>) ? nameof(OfCursor)
            : shape == typeof(IAsyncEnumerable<>) ? nameof(OfStream)
            : shape == typeof(IAsyncEnumerator<>) ? nameof(OfStreamCursor)
            : shape == typeof(IEnumerable<>) || shape.FullName is "System.Linq.IOrderedEnumerable`1" or "System.Linq.IQueryable`1" ? nameof(OfSequence)
            : null;
        return name == null ? null : Named(name).MakeGenericMethod(result.GenericTypeArguments);
    }

    static MethodInfo Named(string name) => typeof(Endings).GetMethod(name);

    public static void OfTask(Task task) => task.GetAwaiter().GetResult();
    public static void OfValueTask(ValueTask task) => task.AsTask().GetAwaiter().GetResult();
    public static void OfValue<T>(ValueTask<T> task) => Last<T>.Item = Wait(task);
    public static void OfUntypedSequence(IEnumerable items) => OfUntypedCursor(items.GetEnumerator());
    public static void OfSequence<T>(IEnumerable<T> items) => OfCursor(items.GetEnumerator());
    public static void OfStream<T>(IAsyncEnumerable<T> items) => OfStreamCursor(items.GetAsyncEnumerator());

    public static void OfUntypedCursor(IEnumerator cursor)
    {
        using (cursor as IDisposable)
            while (cursor.MoveNext()) Last<object>.Item = cursor.Current;
    }

    public static void OfCursor<T>(IEnumerator<T> cursor)
    {
        using (cursor)
            while (cursor.MoveNext()) Last<T>.Item = cursor.Current;
    }

    public static void OfStreamCursor<T>(IAsyncEnumerator<T> cursor)
    {
        while (Wait(cursor.MoveNextAsync())) Last<T>.Item = cursor.Current;
        OfValueTask(cursor.DisposeAsync());
    }

    static T Wait<T>(ValueTask<T> task) => task.IsCompleted ? task.Result : task.AsTask().GetAwaiter().GetResult();
}

// Calls go through a function pointer, so that no tier can inline the method and drop its work.
abstract unsafe class Caller
{
    protected void* Target, Ending;
    protected IArguments Given;

    public abstract void Call(long count);

    public static Caller For(MethodInfo method, IArguments arguments)
    {
        var (given, result) = (arguments.GetType(), method.ReturnType);
        MethodInfo ending = Endings.For(result);
        Type kind = result == typeof(void) ? typeof(VoidCaller<>).MakeGenericType(given)
            : (ending == null ? typeof(Caller<,>) : typeof(EndingCaller<,>)).MakeGenericType(given, result);
        var caller = (Caller)Activator.CreateInstance(kind);
        caller.Target = (void*)method.MethodHandle.GetFunctionPointer();
        caller.Ending = (void*)(ending?.MethodHandle.GetFunctionPointer() ?? 0);
        caller.Given = arguments;
        return caller;
    }
}

// The tests of TArguments are folded, and spare a method without parameters one call in the interpreter.
sealed unsafe class VoidCaller<TArguments> : Caller where TArguments : struct, IArguments
{
    [MethodImpl(MethodImplOptions.AggressiveOptimization)]
    public override void Call(long count)
    {
        var arguments = (TArguments)Given;
        while (count-- > 0)
        {
            if (typeof(TArguments) == typeof(Arguments)) ((delegate*<void>)Target)();
            else arguments.Pass(Target);
        }
    }
}

sealed unsafe class Caller<TArguments, T> : Caller where TArguments : struct, IArguments
{
    public T Result;

    [MethodImpl(MethodImplOptions.AggressiveOptimization)]
    public override void Call(long count)
    {
        var arguments = (TArguments)Given;
        while (count-- > 0) Result = typeof(TArguments) == typeof(Arguments) ? ((delegate*<T>)Target)() : arguments.Pass<T>(Target);
    }
}

sealed unsafe class EndingCaller<TArguments, T> : Caller where TArguments : struct, IArguments
{
    [MethodImpl(MethodImplOptions.AggressiveOptimization)]
    public override void Call(long count)
    {
        var arguments = (TArguments)Given;
        while (count-- > 0) ((delegate*<T, void>)Ending)(arguments.Pass<T>(Target));
    }
}

static class Program
{
    const int MostIterations = 10_000, FewestIterations = 10;
    // A batch grows until it takes this long, and no more than this many of them would fill the time.
    const long ShortestIteration = 200_000, AimedIterations = 2_000;

    static void Main(string[] args)
    {
        string path = args[0];
        AssemblyLoadContext.Default.Resolving += (context, name) =>
            new AssemblyDependencyResolver(path).ResolveAssemblyToPath(name) is { } found ? context.LoadFromAssemblyPath(found) : null;
        AssemblyLoadContext.Default.ResolvingUnmanagedDll += (_, name) =>
            new AssemblyDependencyResolver(path).ResolveUnmanagedDllToPath(name) is { } found ? NativeLibrary.Load(found) : 0;
        AppContext.SetData("APP_CONTEXT_BASE_DIRECTORY", Path.GetDirectoryName(path) + "/");
        Module module = AssemblyLoadContext.Default.LoadFromAssemblyPath(path).ManifestModule;
        var parameters = new Parameters(args[8..]);
        Caller Find(string token)
        {
            var method = (MethodInfo)module.ResolveMethod(int.Parse(token));
            parameters.SetStatics(method.DeclaringType);
            return Caller.For(method, parameters.ArgumentsOf(method));
        }

        Caller caller = Find(args[1]);
        if (args[2] != "0") Find(args[2]).Call(1);
        var samples = Measure(caller, long.Parse(args[4]), int.Parse(args[5]), long.Parse(args[6]), args[7] == "true");
        File.WriteAllBytes(args[3], MemoryMarshal.AsBytes(samples));
        // The method may have left threads running.
        Environment.Exit(0);
    }

    // The first sample has no calls. It gives the totals to count from, and gets the harness's own first steps done.
    [MethodImpl(MethodImplOptions.AggressiveOptimization)]
    static Span<Sample> Measure(Caller caller, long duration, int iterations, long batch, bool asksJit)
    {
        var samples = new Sample[MostIterations + 1];
        long shortest = Math.Max(ShortestIteration, iterations > 0 ? 0 : duration / AimedIterations), calls = 0;
        for (int count = 0; ; count++)
        {
            ref Sample sample = ref samples[count];
            sample.Start = Stopwatch.GetTimestamp();
            caller.Call(calls);
            sample.End = Stopwatch.GetTimestamp();
            sample.Calls = calls;
            sample.Bytes = GC.GetTotalAllocatedBytes(precise: true);
            sample.Collections = GC.CollectionCount(0);
            if (asksJit) sample.Compilations = System.Runtime.JitInfo.GetCompiledMethodCount();

            bool isTimeUp = count >= FewestIterations && sample.End - samples[1].Start >= duration;
            if (count == MostIterations || (iterations > 0 ? count == iterations : isTimeUp)) return samples.AsSpan(0, count + 1);
            // The very first call is timed alone.
            if (count == 0) calls = 1;
            else if (batch > 0) calls = batch;
            else if (sample.End - sample.Start < shortest) calls *= 2;
        }
    }
}
