// Overloads that differ only in modifiers, fields in a parent's padding, array interfaces, and when activation initialises a type.
using System;
using System.Collections.Generic;
using System.Reflection;
using System.Runtime.CompilerServices;

unsafe class Base
{
    public int First;
    public virtual string Take(delegate* unmanaged[Cdecl, SuppressGCTransition]<void> function) => "base";
    public virtual string Take(delegate* unmanaged[Stdcall, SuppressGCTransition]<void> function) => "base";
}

unsafe class Derived : Base
{
    public object Reference;
    public byte Small;
    public override string Take(delegate* unmanaged[Cdecl, SuppressGCTransition]<void> function) => "cdecl";
    public override string Take(delegate* unmanaged[Stdcall, SuppressGCTransition]<void> function) => "stdcall";
}

class AlwaysEqual : IEquatable<AlwaysEqual> { public bool Equals(AlwaysEqual other) => true; }
class Failing { static Failing() => throw new FormatException(); }
class Eager { static Eager() => Console.WriteLine("Eager is initialised"); }
struct Idle { static Idle() => Console.WriteLine("Idle is initialised"); }
class Open<T> { public static void Run() { } }

static unsafe class Program
{
    static void Main()
    {
        var derived = new Derived();
        Base seen = derived;
        Console.WriteLine(seen.Take((delegate* unmanaged[Cdecl, SuppressGCTransition]<void>)null) + " " + seen.Take((delegate* unmanaged[Stdcall, SuppressGCTransition]<void>)null));
        Console.WriteLine($"in the padding: {Unsafe.ByteOffset(ref Unsafe.As<int, byte>(ref derived.First), ref derived.Small)}");
        ICollection<AlwaysEqual> items = new[] { new AlwaysEqual() };
        Console.WriteLine($"compared as objects: {!items.Contains(new AlwaysEqual())}");

        try { Activator.CreateInstance<Failing>(); } catch (TargetInvocationException e) { Console.WriteLine($"wrapped: {e.InnerException.GetType().Name}"); }
        Console.WriteLine(Activator.CreateInstance(typeof(Idle)).GetType());
        Console.WriteLine(RuntimeHelpers.GetUninitializedObject(typeof(Eager)));
        try { typeof(Open<>).GetMethod("Run").CreateDelegate<Action>(); } catch (InvalidOperationException) { Console.WriteLine("an open method is refused"); }
        Console.WriteLine(typeof(Derived).GetField("SMALL", BindingFlags.Public | BindingFlags.Instance | BindingFlags.IgnoreCase));
    }
}
