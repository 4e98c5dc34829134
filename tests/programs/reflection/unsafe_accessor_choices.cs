// Which member an [UnsafeAccessor] reaches, and which declarations are refused.
using System;
using System.Collections.Generic;
using System.Runtime.CompilerServices;
using static System.Runtime.CompilerServices.UnsafeAccessorKind;

unsafe class Target
{
    volatile int flag = 4;
    Secret secret = new();
    string Call(delegate* unmanaged[Cdecl, MemberFunction]<void> f) => "cdecl";
    string Call(delegate* unmanaged[Stdcall, MemberFunction]<void> f) => "stdcall";
    protected virtual string Read(in int x) => $"in {x}";
    string Pick<T>(T x) => "generic";
    string Pick<T>(int x) => "int";
    string Pick(int x) => "plain";
    string Swap<A, B>(A a, B b) => "ab";
    string Swap<A, B>(B b, A a) => "ba";
    string Sorted<T>(T x) where T : IComparable<T> => "sorted";
    string Replace(ref Secret s) { s = new Secret(); return "replaced"; }
    string Many(Secret[] all, List<Secret> list) => "many";
    string Point(Hidden* p) => "pointer";
    class Secret { }
    struct Hidden { }
}
class Derived : Target { }
class Box<T>
{
    T item = default;
    int count = 3;
    static string name = typeof(T).Name;
    Box(T item) => count = 1;
    Box(int size) => count = 2;
    public Box() { }
    string Size() => "size";
}
class Classy<T> where T : class { string Name() => "classy"; }

static class Boxes<T>
{
    [UnsafeAccessor(Constructor)] public static extern Box<T> OfItem(T item);
    [UnsafeAccessor(Constructor)] public static extern Box<T> OfSize(int size);
    [UnsafeAccessor(Field)] public static extern ref int count(Box<T> box);
    [UnsafeAccessor(Field, Name = "count")] public static extern ref T CountAsT(Box<T> box);
    [UnsafeAccessor(StaticField)] public static extern ref string name(Box<T> box);
    [UnsafeAccessor(Method)] public static extern string ToString(T any);
    [UnsafeAccessor(Method)] public static extern string Size([UnsafeAccessorType("Box`1[[!0]]")] object box);
    [UnsafeAccessor(Method)] public static extern string Name(Classy<string> classy);
}

static unsafe class Program
{
    [UnsafeAccessor(Method)] static extern string Call(Target t, delegate* unmanaged[Cdecl, MemberFunction]<void> f);
    [UnsafeAccessor(Method)] static extern string Call(Target t, delegate* unmanaged[Stdcall, MemberFunction]<void> f);
    [UnsafeAccessor(Method)] static extern string Call(Target t, delegate* unmanaged[Fastcall, MemberFunction]<void> f);
    [UnsafeAccessor(Method)] static extern string Read(Target t, ref int x);
    [UnsafeAccessor(Method, Name = "Read")] static extern string Inherited(Derived t, ref int x);
    [UnsafeAccessor(Field)] static extern ref int flag(Target t);
    [UnsafeAccessor(Method, Name = "Pick")] static extern string PickAny<T>(Target t, T x);
    [UnsafeAccessor(Method, Name = "Pick")] static extern string PickInt<T>(Target t, int x);
    [UnsafeAccessor(Method, Name = "Pick")] static extern string PickPlain(Target t, int x);
    [UnsafeAccessor(Constructor)] static extern Box<T> Make<T>();
    [UnsafeAccessor(Method)] static extern string Swap<A, B>(Target t, B b, A a);
    [UnsafeAccessor(Method)] static extern string Sorted<T>(Target t, T x) where T : IComparable<T>;
    [UnsafeAccessor(Method, Name = "Sorted")] static extern string Unsorted<T>(Target t, T x);
    [UnsafeAccessor(Field)] static extern ref int item(Box<int> box);
    [UnsafeAccessor(Field, Name = "item")] static extern ref T ItemOf<T>(Box<T> box);
    [UnsafeAccessor(Field)] static extern ref int count(Box<int> box);
    [UnsafeAccessor(Method)] static extern string Size(Box<int> box);
    [UnsafeAccessor(Method)] static extern int get_Length(int[] array);
    [UnsafeAccessor(Constructor)] static extern void Nothing();
    [UnsafeAccessor(Method)] static extern string Replace(Target t, [UnsafeAccessorType("Target+Secret&")] ref object s);
    [UnsafeAccessor(Method, Name = "Replace")] static extern string Keep(Target t, [UnsafeAccessorType("Target+Secret&")] in object s);
    [UnsafeAccessor(Method, Name = "Replace")] static extern string NotByRef(Target t, [UnsafeAccessorType("Target+Secret&")] object s);
    [UnsafeAccessor(Method, Name = "Replace")] static extern string OnlyDeclared(Target t, [UnsafeAccessorType("Target+Secret")] ref object s);
    [UnsafeAccessor(Method)] static extern string Many(Target t, [UnsafeAccessorType("Target+Secret[]")] object all, [UnsafeAccessorType("System.Collections.Generic.List`1[[Target+Secret]]")] object list);
    [UnsafeAccessor(Method)] static extern string Point(Target t, [UnsafeAccessorType("Target+Hidden*")] void* p);
    [UnsafeAccessor(Field)] [return: UnsafeAccessorType("Target+Secret")] static extern ref object secret(Target t);
    [UnsafeAccessor(Method, Name = "Pick")] static extern string NotObject([UnsafeAccessorType("Target")] string t, int x);
    [UnsafeAccessor(Method, Name = "Pick")] static extern string NoSuchType([UnsafeAccessorType("Absent")] object t, int x);

    static void Show(Func<object> call, [CallerArgumentExpression(nameof(call))] string text = "")
    {
        try { Console.WriteLine($"{text[6..]}: {call()}"); } catch (Exception e) { Console.WriteLine($"{text[6..]}: {e.GetType().Name}"); }
    }

    static void Main()
    {
        var (t, n, box) = (new Target(), 7, new Box<int>());
        object slot = null, text = "text";
        Show(() => Call(t, (delegate* unmanaged[Cdecl, MemberFunction]<void>)null));
        Show(() => Call(t, (delegate* unmanaged[Stdcall, MemberFunction]<void>)null));
        Show(() => Call(t, (delegate* unmanaged[Fastcall, MemberFunction]<void>)null));
        Show(() => Read(t, ref n));
        Show(() => Inherited(new Derived(), ref n));
        Show(() => flag(t));
        Show(() => PickAny(t, 1));
        Show(() => PickInt<int>(t, 1));
        Show(() => PickPlain(t, 1));
        Show(() => Make<int>());
        Show(() => Swap<int, int>(t, 1, 2));
        Show(() => Sorted(t, 1));
        Show(() => Unsorted(t, 1));
        Show(() => Boxes<int>.count(Boxes<int>.OfItem(0)));
        Show(() => Boxes<int>.count(Boxes<int>.OfSize(0)));
        Show(() => Boxes<int>.CountAsT(box));
        Show(() => Boxes<Uri>.name(null));
        Show(() => Boxes<object>.ToString(t));
        Show(() => Boxes<int>.Size(box));
        Show(() => Boxes<long>.Size(box));
        Show(() => Boxes<string>.Name(new()));
        Show(() => item(box));
        Show(() => ItemOf(box));
        Show(() => count(box));
        Show(() => Size(box));
        Show(() => get_Length([1]));
        Show(() => { Nothing(); return 0; });
        Show(() => Keep(t, in slot) + slot);
        Show(() => Replace(t, ref slot) + slot);
        Show(() => Replace(t, ref text));
        Show(() => NotByRef(t, null));
        Show(() => OnlyDeclared(t, ref slot));
        Show(() => Many(t, null, null));
        Show(() => Many(t, text, null));
        Show(() => Point(t, null));
        Show(() => secret(t));
        Show(() => NotObject("", 1));
        Show(() => NoSuchType(t, 1));
    }
}
