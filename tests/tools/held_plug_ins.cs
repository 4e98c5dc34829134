// Unloads plug-ins that are each still held in another way, and one that is not.
using System;
using System.Collections.Generic;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Runtime.Loader;
using System.Threading;

public class Plugin
{
    public static void Handle() { }
    public static void Work(object started) { ((ManualResetEventSlim)started).Set(); Thread.Sleep(Timeout.Infinite); }
}

struct Entry { public int Key; public object Value; }
class Registry { public Entry[] Entries = new Entry[4]; }
class Bridge { public GCHandle Handle; }

static class Host
{
    static event Action Saved;
    static readonly Registry registry = new();
    static readonly Bridge bridge = new();
    [ThreadStatic] static object current;
    static AssemblyLoadContext last;

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Load(string name, Action<Type> use)
    {
        var context = new AssemblyLoadContext(name, isCollectible: true);
        use(context.LoadFromAssemblyPath(typeof(Host).Assembly.Location).GetType("Plugin"));
        context.Unload();
    }

    static void Keep(object box)
    {
        object local = Interlocked.Exchange(ref ((StrongBox<object>)box).Value, null);
        Thread.Sleep(Timeout.Infinite);
        GC.KeepAlive(local);
    }

    static void Main()
    {
        Load("free", type => Activator.CreateInstance(type));
        Load("event", type => Saved += type.GetMethod("Handle").CreateDelegate<Action>());
        Load("table", type => registry.Entries[2].Value = Activator.CreateInstance(type));
        Load("handle", type => bridge.Handle = GCHandle.Alloc(type));
        Load("thread static", type => current = Activator.CreateInstance(type));
        Load("itself", type => last = AssemblyLoadContext.GetLoadContext(type.Assembly));
        Load("running", type =>
        {
            var started = new ManualResetEventSlim();
            new Thread(type.GetMethod("Work").CreateDelegate<ParameterizedThreadStart>()) { Name = "worker", IsBackground = true }.Start(started);
            started.Wait();
        });
        Load("local", type =>
        {
            var box = new StrongBox<object>(Activator.CreateInstance(type));
            new Thread(Keep) { Name = "keeper", IsBackground = true }.Start(box);
            SpinWait.SpinUntil(() => Volatile.Read(ref box.Value) == null);
        });
    }
}
