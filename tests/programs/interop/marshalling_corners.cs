// The parts of the marshalling table that depend on another argument, on the value itself or on the import's options.
using System;
using System.Linq;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Text;
using Microsoft.Win32.SafeHandles;
using static System.Runtime.InteropServices.UnmanagedType;

unsafe static class Program
{
    const string Library = "./marshalling_corners.so";

    [DllImport(Library)] static extern void grow([MarshalAs(LPArray, SizeParamIndex = 1)] ref int[] items, ref int count);
    [DllImport(Library, EntryPoint = "grow")] static extern void GrowByByte([MarshalAs(LPArray, SizeParamIndex = 1)] ref int[] items, ref byte count);
    [DllImport(Library)] static extern void count_to([MarshalAs(LPArray, SizeParamIndex = 1, SizeConst = 1)] out int[] items, long last);
    [DllImport(Library, EntryPoint = "count_to")] static extern void Beyond([MarshalAs(LPArray, SizeParamIndex = 2)] int[] items, long last);
    [DllImport(Library)] static extern int sum_after(Resize resize);
    delegate void Resize([MarshalAs(LPArray, SizeParamIndex = 1)] ref int[] items, ref int count);
    delegate void Edit([In, Out, MarshalAs(LPArray, SizeParamIndex = 1)] int[] items, ref int count);

    [DllImport(Library, PreserveSig = false)] static extern string greet(int status);
    [DllImport(Library, PreserveSig = false, EntryPoint = "answer")] static extern int Answer(int status);
    [DllImport(Library, PreserveSig = false, EntryPoint = "answer")] static extern Token AnswerToken(int status);
    [DllImport(Library, PreserveSig = false, EntryPoint = "identity")] static extern void Check(int status);
    [DllImport(Library, PreserveSig = false, EntryPoint = "answer")] static extern void Fill(int status, out Token token);

    [DllImport(Library)] static extern nint identity(RuntimeTypeHandle handle);
    [DllImport(Library)] static extern nint identity(RuntimeMethodHandle handle);
    [DllImport(Library)] static extern nint identity(RuntimeFieldHandle handle);
    [DllImport(Library)] static extern nint identity(Critical handle);
    [DllImport(Library)] static extern nint identity(Unserved callback);
    [DllImport(Library)] static extern byte identity(char letter);
    [DllImport(Library)] static extern nint identity(Pair[] items);
    [DllImport(Library)] static extern nint identity(decimal[] items);
    [DllImport(Library)] static extern nint identity(int[,] items);
    [DllImport(Library)] static extern nint identity(Money money);
    [DllImport(Library)] static extern nint identity(Label label);
    [DllImport(Library)] static extern nint identity([In, Out] ArrayWithOffset items);
    [DllImport(Library, EntryPoint = "identity", CallingConvention = CallingConvention.FastCall)] static extern nint Fast(nint value);
    [DllImport(Library, EntryPoint = "identity", CallingConvention = CallingConvention.ThisCall)] static extern nint WithoutThis();
    [DllImport(Library, EntryPoint = "identity"), LCIDConversion(2)] static extern nint Misplaced(nint value);
    [DllImport(Library, EntryPoint = "identity")] static extern ref int Borrowed(ref int value);
    [DllImport(Library, EntryPoint = "identity")] static extern ref Pair Borrowed(ref Pair value);
    [DllImport(Library)] static extern void invoke(Unserved callback);
    [DllImport(Library)] static extern void invoke(TakesHandle callback);
    [DllImport(Library)] static extern void invoke(TakesHandleRef callback);
    [DllImport(Library)] static extern void invoke(delegate* unmanaged<bool, int> callback);
    [DllImport(Library)] static extern void invoke(TakesGuid callback);
    [DllImport(Library)] [return: MarshalAs(LPStruct)] static extern Guid constant();
    [DllImport("libc", EntryPoint = "malloc")] static extern Shape Abstract(nint size);
    [DllImport("libc")] static extern int printf(string format, __arglist);
    [DllImport("libc")] static extern nint strlen([MarshalAs(CustomMarshaler, MarshalTypeRef = typeof(Fixed))] object value);
    [DllImport("libc", EntryPoint = "strlen")] static extern nint NoMarshaler([MarshalAs(CustomMarshaler, MarshalTypeRef = typeof(Pair))] object value);
    delegate void Unserved(object value);
    delegate void TakesHandle(Token token);
    delegate void TakesHandleRef(HandleRef handle);
    delegate void TakesGuid([MarshalAs(LPStruct)] Guid value);

    [DllImport("libc")] static extern nint memcpy(byte[] to, [MarshalAs(AsAny)] object from, nint size);
    [DllImport("libc", EntryPoint = "memcpy", CharSet = CharSet.Unicode)] static extern nint CopyWide(byte[] to, [MarshalAs(AsAny)] object from, nint size);
    [DllImport("libc")] static extern nint memset([In, Out, MarshalAs(AsAny)] object target, int value, nint size);
    [DllImport("libc", EntryPoint = "memset")] static extern nint SetCopy([MarshalAs(AsAny)] object target, int value, nint size);
    [DllImport("libc")] static extern nint memset(ref Holder target, int value, nint size);
    [DllImport("libc")] static extern nint memset(ref Token target, int value, nint size);
    [DllImport(Library)] static extern int prefix([MarshalAs(AnsiBStr)] string text);
    [DllImport(Library, EntryPoint = "prefix")] static extern int WidePrefix([MarshalAs(TBStr)] string text);

    [UnmanagedCallersOnly] static int TakesBool(bool flag) => 0;

    static void Main()
    {
        Show("ref array", () => { int[] items = [1, 2]; int count = 2; grow(ref items, ref count); return items; });
        Show("counted by a byte", () => { int[] items = new int[199]; int count = 199; GrowByByte(ref items, ref *(byte*)&count); return items.Length; });
        Show("out array", () => { count_to(out int[] items, 2); return items; });
        Show("negative length", () => { count_to(out int[] items, -5); return items; });
        Show("huge length", () => { count_to(out int[] items, -1L << 40); return items; });
        Show("no such counter", () => { Beyond(null, 0); return "called"; });
        Show("callback resizes", () => sum_after((ref int[] items, ref int count) => { items = [.. items, 100]; count = items.Length; }));
        Show("callback edits", () =>
        {
            Edit edit = (int[] items, ref int count) => { items[^1] = items.Length; count = 0; };
            int[] items = [7, 7, 7];
            int count = 2;
            fixed (int* first = items) ((delegate* unmanaged<int*, int*, void>)Marshal.GetFunctionPointerForDelegate(edit))(first, &count);
            GC.KeepAlive(edit);
            return items;
        });

        Show("HRESULT", () => $"{greet(1)} {Answer(0)} {AnswerToken(0).DangerousGetHandle()}");
        Show("failing HRESULT", () => greet(unchecked((int)0x80070057)));
        Show("only an HRESULT", () => { Check(1); Check(-1); return "passed"; });
        Show("a handle outlives a failure", () => { Token token = null; try { Fill(-1, out token); } catch (COMException) { } return token.DangerousGetHandle(); });

        var (type, method, field) = (typeof(Pair).TypeHandle, typeof(object).GetMethod("ToString").MethodHandle, typeof(Pair).GetField("A").FieldHandle);
        Show("runtime handles", () => new[] { identity(type) == type.Value, identity(method) == method.Value, identity(field) == field.Value, identity(default(RuntimeTypeHandle)) == 0 });
        Show("null critical handle", () => identity((Critical)null));
        Show("a callback that is never called", () => identity(_ => { }) != 0);
        Show("a callback that is refused", () => { invoke((Unserved)(_ => { })); return "called"; });
        Show("a callback with a handle", () => { invoke((TakesHandle)(_ => { })); return "called"; });
        Show("a callback with a HandleRef", () => { invoke((TakesHandleRef)(_ => { })); return "called"; });
        Show("a callback with an LPStruct", () => { Guid seen = default; invoke((TakesGuid)(value => seen = value)); return seen; });
        Show("an LPStruct result is not freed", () => constant());
        Show("an abstract result", () => Abstract(8));
        Show("a struct as a marshaler", () => strlen(new object()));
        Show("no marshaler at all", () => NoMarshaler(null));
        Show("varargs", () => printf("", __arglist(1)));
        Show("a function that cannot be called", () => Marshal.GetDelegateForFunctionPointer<Unserved>(8) != null);
        Show("wide letter", () => identity('é'));
        Show("structs in place", () => { var items = new Pair[1]; fixed (Pair* first = items) return identity(items) == (nint)first; });
        Show("decimals in place", () => { var items = new decimal[1]; fixed (decimal* first = items) return identity(items) == (nint)first; });
        Show("matrix in place", () => { var items = new int[2, 2]; fixed (int* first = items) return identity(items) == (nint)first; });
        Show("class with a decimal in place", () => { Money money = new(); fixed (decimal* first = &money.Amount) return identity(money) == (nint)first; });
        Show("heir without a layout", () => identity(new Loose()) != 0);
        Show("no array to offset", () => identity(default(ArrayWithOffset)));
        Show("FastCall", () => Fast(1));
        Show("ThisCall", () => WithoutThis());
        Show("LCID out of range", () => Misplaced(1));
        Show("ref int result", () => { int value = 3; return Borrowed(ref value); });
        Show("ref struct result", () => { Pair value = new() { A = 4 }; return Borrowed(ref value).A; });
        Show("bool in an entry point", () => { invoke(&TakesBool); return "called"; });
        Show("prefixes", () => $"{prefix("é!")} {WidePrefix("abc")}");

        object[] anything = [0x01020304, true, "abc", new StringBuilder("abc"), new short[] { 1, 2 }, new[] { true }, "abcd".ToCharArray(),
            new Pair { A = 5 }, new Money(), new[] { "text" }, new Pair[1], new object(), DayOfWeek.Monday];
        foreach (object any in anything)
            Show($"{any.GetType().Name} as any", () =>
            {
                byte[] narrow = new byte[4], wide = new byte[4];
                memcpy(narrow, any, 4);
                CopyWide(wide, any, 4);
                return Convert.ToHexString([.. narrow, .. wide]);
            });
        foreach (object any in anything[..8])
            Show($"{any.GetType().Name} changed", () => { SetCopy(any, 'x', 2); memset(any, 'y', 1); return any; });

        Token held = new(7);
        Show("handle field", () => { Holder holder = new() { Token = held }; memset(ref holder, 0, 0); return holder.Token == held; });
        Show("changed handle field", () => { Holder holder = new() { Token = held }; return memset(ref holder, 1, 1); });
        Show("null handle field", () => { Holder holder = new(); return memset(ref holder, 0, 0); });
        Show("handle field outside a call", () => Bytes(new Holder { Token = held }));
        Show("handle field from C", () => Marshal.PtrToStructure<Holder>((nint)NativeMemory.AllocZeroed(8)));
        Show("same ref handle", () => { Token token = held; memset(ref token, 0, 0); return token == held; });
        Show("new ref handle", () => { Token token = held; memset(ref token, 9, 1); return $"{token.DangerousGetHandle()} {held.DangerousGetHandle()}"; });

        foreach (string text in new[] { "abcdef", "éa", "éé", "ééé" })
            Show($"inline {text}", () => Bytes(new Inline { Text = text }));
        Show("inline letters", () => Bytes(new Letters { Items = ['é', 'a', '\0', '\0'] }));
        Show("inline letters from C", () => { fixed (byte* bytes = "éab"u8) return Marshal.PtrToStructure<Letters>((nint)bytes).Items.Select(each => (int)each).ToArray(); });
        Show("a field that cannot cross", () => Bytes(new Spoilt()));
        Show("any delegate as a field", () =>
        {
            Action action = () => { };
            nint pointer = Marshal.GetFunctionPointerForDelegate(action);
            return ReferenceEquals(Marshal.PtrToStructure<Untyped>((nint)(&pointer)).Callback, action);
        });
        Show("any function as a field", () => { nint pointer = 8; return Marshal.PtrToStructure<Untyped>((nint)(&pointer)).Callback; });
        Show("padding of bases", () =>
        {
            Third third = new();
            return $"{Unsafe.ByteOffset(ref third.A, ref third.B)} {Unsafe.ByteOffset(ref third.A, ref third.C)} {Marshal.OffsetOf<Third>("C")} {Marshal.SizeOf<Third>()}";
        });
        Show("exception code", () =>
        {
            try { throw new FormatException(); }
            catch (FormatException) { Console.Write($"{Marshal.GetExceptionCode():X} "); }
            return $"{Marshal.GetExceptionCode()} {Marshal.GetExceptionPointers()}";
        });
    }

    static string Bytes<T>(T value)
    {
        byte* room = stackalloc byte[32];
        Marshal.StructureToPtr(value, (nint)room, false);
        return Convert.ToHexString(new Span<byte>(room, Marshal.SizeOf<T>()));
    }

    static void Show(string what, Func<object> action)
    {
        object outcome;
        try { outcome = action(); }
        catch (Exception error) { outcome = error.GetType().Name; }
        Console.WriteLine($"{what}: {(outcome is Array items ? string.Join(",", items.Cast<object>()) : outcome)}");
    }
}

struct Pair { public int A, B; public override string ToString() => $"{A} {B}"; }
struct Holder { public Token Token; }
struct Spoilt { public object Value; }
struct Untyped { public Delegate Callback; }
struct Inline { [MarshalAs(ByValTStr, SizeConst = 4)] public string Text; }
struct Letters { [MarshalAs(ByValArray, SizeConst = 4)] public char[] Items; }
[StructLayout(LayoutKind.Sequential)] class Money { public decimal Amount; }
[StructLayout(LayoutKind.Sequential)] class Label { public string Text; }
[StructLayout(LayoutKind.Sequential)] abstract class Shape { public int Sides; }
class Loose : Label { public int More; }
[StructLayout(LayoutKind.Sequential)] class First { public long Wide; public byte A; }
[StructLayout(LayoutKind.Sequential)] class Second : First { public byte B; }
[StructLayout(LayoutKind.Sequential)] class Third : Second { public byte C; }
class Critical : CriticalHandleMinusOneIsInvalid { protected override bool ReleaseHandle() => true; }

struct Fixed(string text) : ICustomMarshaler
{
    public static ICustomMarshaler GetInstance(string cookie) => new Fixed("five.");
    public nint MarshalManagedToNative(object value) => Marshal.StringToCoTaskMemUTF8(text);
    public object MarshalNativeToManaged(nint native) => null;
    public void CleanUpNativeData(nint native) => Marshal.FreeCoTaskMem(native);
    public void CleanUpManagedData(object value) { }
    public int GetNativeDataSize() => -1;
}

class Token() : SafeHandleMinusOneIsInvalid(true)
{
    public Token(nint value) : this() => handle = value;
    protected override bool ReleaseHandle() => true;
}
