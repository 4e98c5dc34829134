// Calls a static method again and again, and writes what each iteration took. The same code runs on ilrun and on dotnet.
//
// Arguments: assembly, method token, set-up token, output file, nanoseconds, iterations, batch, whether to ask the JIT.
// A set-up token, a number of iterations or a batch of 0 means that none was given.
using System;
using System.Diagnostics;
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

// Calls go through a function pointer, so that no tier can inline the method and drop its work.
abstract unsafe class Caller
{
    protected void* Target;

    public abstract void Call(long count);

    public static Caller For(MethodInfo method)
    {
        Type result = method.ReturnType;
        Caller caller = result == typeof(void) ? new VoidCaller()
            : typeof(Task).IsAssignableFrom(result) ? new TaskCaller()
            : (Caller)Activator.CreateInstance(typeof(Caller<>).MakeGenericType(result));
        caller.Target = (void*)method.MethodHandle.GetFunctionPointer();
        return caller;
    }
}

sealed unsafe class VoidCaller : Caller
{
    [MethodImpl(MethodImplOptions.AggressiveOptimization)]
    public override void Call(long count)
    {
        while (count-- > 0) ((delegate*<void>)Target)();
    }
}

sealed unsafe class TaskCaller : Caller
{
    [MethodImpl(MethodImplOptions.AggressiveOptimization)]
    public override void Call(long count)
    {
        while (count-- > 0) ((delegate*<Task>)Target)().GetAwaiter().GetResult();
    }
}

sealed unsafe class Caller<T> : Caller
{
    public T Result;

    [MethodImpl(MethodImplOptions.AggressiveOptimization)]
    public override void Call(long count)
    {
        while (count-- > 0) Result = ((delegate*<T>)Target)();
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
        Caller Find(string token) => Caller.For((MethodInfo)module.ResolveMethod(int.Parse(token)));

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
            sample.Bytes = GC.GetAllocatedBytesForCurrentThread();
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
