// Invoke, fields and delegates with the awkward kinds of value, and what reflection reads from signatures and bodies.
using System;
using System.Collections.Generic;
using System.Linq;
using System.Reflection;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;

struct Pair { public long A; public string B; public override string ToString() => $"{A}{B}"; }
class Broken { public static int Value = int.Parse("x"); }
class Base { public virtual string Who() => "base"; public virtual T Same<T>(T value) => value; }
class Middle : Base { public override string Who() => "middle"; }
class Hider : Middle { public new virtual string Who() => "hider"; public override T Same<T>(T value) => default; }

unsafe class Holder
{
    public static Pair Shared = new() { A = 1, B = "b" };
    public static readonly int Fixed = 3;
    [ThreadStatic] public static string Mine;
    public int? Maybe;
    public int* Address;
    public volatile int Flag;
    static int cell = 8;
    public static ref int Cell() => ref cell;
    public static ref int Nowhere() => ref Unsafe.NullRef<int>();
    public static int* Step(int* from) => from + 1;
    public static sbyte Narrow(sbyte a, char b, float c, Pair d, bool e, short f) => (sbyte)(a + b + c + d.A + f);
    public static void Swap(ref int? value) => value = value == null ? 1 : null;
    public static string Caller() => Assembly.GetCallingAssembly() == typeof(Holder).Assembly ? "here" : "elsewhere";
    public static int Guarded(int n) { try { return 10 / n; } catch (DivideByZeroException) when (n == 0) { return -1; } finally { cell++; } }
    public static void Marshalled([MarshalAs(UnmanagedType.LPArray, ArraySubType = UnmanagedType.I2, SizeParamIndex = 1)] short[] items, int count = -4, string text = "") { }
    public virtual void Modified(in int value, delegate* unmanaged[Cdecl]<int> callback) { }
}

static unsafe class Program
{
    static void Show(string label, Func<object> compute)
    {
        try { Console.WriteLine($"{label}: {compute() ?? "null"}"); }
        catch (Exception e) { Console.WriteLine($"{label}: {e.GetType().Name} {e.InnerException?.GetType().Name}".TrimEnd()); }
    }

    static MethodInfo Method(string name) => typeof(Holder).GetMethod(name);
    static object Update(string name, object target, object value) { FieldInfo field = typeof(Holder).GetField(name); field.SetValue(target, value); return field.GetValue(target); }
    static string Twice(this string text) => text + text;

    static void Main()
    {
        var holder = new Holder();
        for (int round = 0; round < 2; round++)
        {
            Show("static struct", () => Update("Shared", null, new Pair { A = 5, B = "x" }));
            Show("cleared", () => Update("Shared", null, null));
            Show("thread static", () => Update("Mine", null, "own"));
            Show("nullable", () => (Update("Maybe", holder, 4), Update("Maybe", holder, null)));
            Show("pointer", () => (long)Pointer.Unbox(Update("Address", holder, Pointer.Box((int*)64, typeof(int*)))));
            Show("readonly", () => Update("Fixed", null, Holder.Fixed + 1));
            Show("broken", () => typeof(Broken).GetField("Value").GetValue(null));
        }
        Show("direct", () => { var pair = new Pair(); typeof(Pair).GetField("B").SetValueDirect(__makeref(pair), "set"); return typeof(Pair).GetField("B").GetValueDirect(__makeref(pair)); });
        Show("ref result", () => Method("Cell").Invoke(null, null));
        Show("null ref result", () => Method("Nowhere").Invoke(null, null));
        Show("pointer result", () => (long)Pointer.Unbox(Method("Step").Invoke(null, [(IntPtr)8])));
        Show("many arguments", () => Method("Narrow").Invoke(null, [(sbyte)-100, 'a', 1.5f, new Pair { A = -20 }, true, (short)-1]));
        Show("ref nullable", () => { object[] values = [null]; Method("Swap").Invoke(null, values); return values[0]; });
        Show("nullable receiver", () => typeof(int?).GetMethod("GetValueOrDefault", []).Invoke(6, null));
        Show("string constructor", () => typeof(string).GetConstructor([typeof(char), typeof(int)]).Invoke(['z', 3]));
        Show("generic virtual", () => typeof(Base).GetMethod("Same").MakeGenericMethod(typeof(int)).Invoke(new Hider(), [9]));
        Show("caller", () => Method("Caller").Invoke(null, null));
        Show("hiding", () => string.Join(" ", typeof(Hider).GetMethods().Where(m => m.Name == "Who").Select(m => $"{m.DeclaringType}<{m.GetBaseDefinition().DeclaringType}")));

        Show("by name", () => Delegate.CreateDelegate(typeof(Func<object>), new Hider(), "who", true).DynamicInvoke());
        Show("over a box", () => typeof(Pair).GetMethod("ToString").CreateDelegate<Func<string>>(new Pair { A = 2 })());
        Show("enum as integer", () => typeof(Math).GetMethod("Abs", [typeof(int)]).CreateDelegate<Func<DayOfWeek, DayOfWeek>>()((DayOfWeek)(-2)));
        Show("boxing refused", () => typeof(Math).GetMethod("Abs", [typeof(int)]).CreateDelegate<Func<int, object>>());
        Show("open interface", () => typeof(ICollection<int>).GetMethod("get_Count").CreateDelegate<Func<int[], int>>()([1, 2]));
        Show("methods", () => (new Func<string>("a".Twice).Method, new Func<string>(new Pair().ToString).Method.DeclaringType, new Func<int, int>(new Base().Same).Method));

        MethodBody body = Method("Guarded").GetMethodBody();
        Show("body", () => (body.LocalVariables[0], string.Join(" ", body.ExceptionHandlingClauses.Select(c => c.Flags)), body.GetILAsByteArray()[^1]));
        ParameterInfo[] marshalled = Method("Marshalled").GetParameters(), modified = Method("Modified").GetParameters();
        var marshal = marshalled[0].GetCustomAttribute<MarshalAsAttribute>();
        Show("marshalling", () => (marshal.Value, marshal.ArraySubType, marshal.SizeParamIndex, marshalled[1].DefaultValue, marshalled[2].DefaultValue));
        Show("modifiers", () => (modified[0].GetRequiredCustomModifiers()[0], typeof(Holder).GetField("Flag").GetRequiredCustomModifiers()[0]));
        Show("convention", () => modified[1].GetModifiedParameterType().GetFunctionPointerCallingConventions()[0]);
        Show("tokens", () => typeof(Holder).Module.ResolveMember(Method("Cell").MetadataToken));
        Show("handles", () => MethodBase.GetMethodFromHandle(typeof(List<>).GetMethod("Add").MethodHandle, typeof(List<int>).TypeHandle));
    }
}
