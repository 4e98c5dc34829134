// Calls into C that are hot, so that compiled code converts their values by itself. Each kind is summed over many calls.
using System;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Threading;

record struct Small(sbyte A, short B, int C);
record struct Colour(byte R, byte G, byte B);
record struct Point(float X, float Y);
record struct Vector(Point Flat, float Z);
record struct Complex(double Real, double Imaginary);
record struct Mixed(float Weight, int Count, double Mean);
record struct FloatFirst(double First, long Second);
record struct Wide(long Low, long High);
[StructLayout(LayoutKind.Explicit)] struct Union { [FieldOffset(0)] public float Number; [FieldOffset(0)] public int Bits; [FieldOffset(0)] public sbyte Low; }
[StructLayout(LayoutKind.Sequential, Pack = 1)] record struct Packed(sbyte Tag, long Value);
record struct Large(long A, long B, long C);

class Counted(nint value) : SafeHandle(value, true)
{
    public static int Released;
    public override bool IsInvalid => false;
    protected override bool ReleaseHandle() => ++Released > 0;
}

static unsafe class Program
{
    const string C = "./hot_calls.so";
    [DllImport(C)] static extern long many(sbyte a, float b, ushort c, double d, int e, long f, byte g, short h);
    [DllImport(C)] static extern long seven(long a, long b, long c, long d, long e, long f, long g);
    [DllImport(C, EntryPoint = "same")] static extern sbyte AsSByte(long word);
    [DllImport(C, EntryPoint = "same")] static extern ushort AsUShort(long word);
    [DllImport(C, EntryPoint = "same")] static extern bool AsBool(long word);
    [DllImport(C, EntryPoint = "same")] [return: MarshalAs(UnmanagedType.U1)] static extern bool AsByteBool(long word);
    [DllImport(C, EntryPoint = "same")] static extern int FromBool(bool truth);
    [DllImport(C, EntryPoint = "same")] static extern long ValueOf(Counted handle);
    [DllImport(C, EntryPoint = "sum_after")] static extern int While(Counted handle, int count, delegate* unmanaged<int, int> callback, int pause);
    [DllImport(C), SuppressGCTransition] static extern float halve(float number);
    [DllImport(C)] static extern Small small(Small it);
    [DllImport(C)] static extern Colour colour(Colour it);
    [DllImport(C)] static extern Point point(Point it, float by);
    [DllImport(C)] static extern Vector vector(Vector it);
    [DllImport(C)] static extern Complex square(Complex it);
    [DllImport(C)] static extern Mixed mixed(int more, Mixed it);
    [DllImport(C)] static extern FloatFirst float_first(FloatFirst it);
    [DllImport(C)] static extern Wide wide(int more, Wide it);
    [DllImport(C)] static extern Union negate(Union it);
    [DllImport(C)] static extern Packed packed(Packed it);
    [DllImport(C)] static extern Large large(Large it);
    [DllImport(C)] static extern int first(int[] items);
    [DllImport(C, EntryPoint = "first")] static extern int FirstOf(ref int item);
    [DllImport(C)] static extern int fail_with(int code);
    [DllImport(C, EntryPoint = "fail_with", SetLastError = true)] static extern int Fail(int code);
    [DllImport(C, EntryPoint = "same", SetLastError = true)] static extern int Succeed(long word);
    [DllImport(C)] static extern int last_error();
    [DllImport(C)] static extern int* error_place();
    [DllImport(C)] static extern Complex fail_with_complex(int code);
    [DllImport(C)] static extern Wide fail_with_wide(int code);
    [DllImport(C)] static extern int sum_after(int[] items, int count, delegate* unmanaged<int, int> callback, int pause);

    const int Calls = 3000;

    static void Sum(string name, Func<int, double> term)
    {
        double sum = 0;
        for (int i = -Calls; i < Calls; i++) sum += term(i) * (i & 3);
        Console.WriteLine($"{name}: {sum}");
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static int[] Fresh(int i) => [i, 2, 3, 4];

    // The memory of the caller's array would be used again here, if that were not kept alive.
    static void Churn()
    {
        GC.Collect();
        for (int i = 0; i < 2000; i++) GC.KeepAlive(Fresh(-1));
    }

    [UnmanagedCallersOnly]
    static int CallBack(int count)
    {
        if (++callbacks % 500 == 0) Churn();
        return first([count]);
    }

    [UnmanagedCallersOnly]
    static int DisposeLent(int _)
    {
        lent.Dispose();
        return Counted.Released;
    }

    static int Refusal(Counted handle)
    {
        try { return (int)ValueOf(handle); }
        catch (ObjectDisposedException) { return 1; }
        catch (ArgumentNullException) { return 2; }
    }

    static Counted lent;
    static int callbacks;
    static volatile bool isDone;

    static void Main()
    {
        Sum("many", i => many((sbyte)i, i, (ushort)i, -i, i, i * 1000L, (byte)i, (short)(i * 50)));
        Sum("seven", i => seven(i, 1, -i, 2, i * 3, 4, i ^ 5));
        Sum("narrow", i => AsSByte(i * 77) + AsUShort(i * 77));
        Sum("truth", i => (AsBool((long)i << 30) ? 1 : 0) + (AsByteBool(i << 5) ? 2 : 0) + 4 * FromBool(i % 3 == 0));
        Sum("brief", i => halve(i));
        Sum("small", i => small(new((sbyte)i, (short)-i, i)) is var it ? it.A + 3 * it.B + 5 * it.C : 0);
        Sum("colour", i => colour(new((byte)i, (byte)(i >> 3), 200)) is var it ? it.R + 3 * it.G + 5 * it.B : 0);
        Sum("point", i => point(new(i, -i), 0.5f) is var it ? it.X + 3 * it.Y : 0);
        Sum("vector", i => vector(new(new(i, 2), -i)) is var it ? it.Flat.X + 3 * it.Flat.Y + 5 * it.Z : 0);
        Sum("complex", i => square(new(i, 3)) is var it ? it.Real + 3 * it.Imaginary : 0);
        Sum("mixed", i => mixed(i, new(i, -7, 0.5)) is var it ? it.Weight + 3 * it.Count + 5 * it.Mean : 0);
        Sum("float first", i => float_first(new(i, 9)) is var it ? it.First + 3 * it.Second : 0);
        Sum("wide", i => wide(i, new(-i, 5)) is var it ? it.Low + 3 * it.High : 0);
        Sum("union", i => negate(new() { Number = i / 7f }) is var it ? it.Bits + it.Low : 0);
        Sum("packed", i => packed(new((sbyte)i, i)) is var it ? it.Tag + 3 * it.Value : 0);
        Sum("large", i => large(new(i, 1, -i)) is var it ? it.A + 3 * it.B + 5 * it.C : 0);
        Sum("array", i => first(i % 5 == 0 ? null : [i]) + FirstOf(ref i));

        Sum("errno from C", i => fail_with(i >> 2) - i + Marshal.GetLastSystemError());
        Sum("errno to C", i => { Marshal.SetLastSystemError(i); return last_error(); });
        Sum("errno's place", i => { *error_place() = i; return last_error(); });
        Sum("last error", i => Fail(i) + 3 * Marshal.GetLastPInvokeError() + Succeed(0) + 5 * Marshal.GetLastPInvokeError());
        Sum("results beside errno", i => fail_with_complex(i).Imaginary + 3 * fail_with_wide(i + 1).High);

        Sum("handle", i => { using var handle = new Counted(i); return ValueOf(handle); });
        Sum("handle stays open", i => While(lent = new(i), 0, &DisposeLent, 0) - Counted.Released);
        Sum("handle refused", i => Refusal(i % 2 == 0 ? null : lent));

        var pointer = (delegate* unmanaged<Point, float, Point>)NativeLibrary.GetExport(NativeLibrary.Load(C), "point");
        Sum("pointer", i => pointer(new(i, 1), 2).Y);
        Sum("callback", i => sum_after(Fresh(i), 4, &CallBack, 0));

        var collector = new Thread(() => { while (!isDone) { Churn(); Thread.Sleep(2); } });
        collector.Start();
        Sum("collected meanwhile", i => sum_after(Fresh(i), 4, null, i % 200 == 1 ? 3000 : 0));
        isDone = true;
        collector.Join();
    }
}
