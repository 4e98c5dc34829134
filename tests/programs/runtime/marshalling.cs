// What C sees of structs, classes, arrays, handles and delegates, and callbacks on a thread that C started.
using System;
using System.Runtime.InteropServices;
using System.Text;
using System.Threading;

struct Record
{
    public bool Wide;
    [MarshalAs(UnmanagedType.U1)] public bool Narrow;
    public char Letter;
    public string Pointed;
    [MarshalAs(UnmanagedType.ByValTStr, SizeConst = 5)] public string Inline;
    [MarshalAs(UnmanagedType.ByValArray, SizeConst = 3)] public short[] Shorts;
    public Point Point;
    [MarshalAs(UnmanagedType.LPWStr)] public string Utf16;
    public override string ToString() => $"{Wide} {Narrow} {Letter} {Pointed} {Inline} {string.Join(",", Shorts)} {Point.Y} {Utf16}";
}
[StructLayout(LayoutKind.Sequential)] class Point { public int X, Y; }
[StructLayout(LayoutKind.Sequential, Pack = 1)] struct Packed { public byte A; public bool B; public long C; }
[StructLayout(LayoutKind.Sequential, CharSet = CharSet.Unicode)] class Named { public char Initial; public string Name; }
struct Complex { public double Real, Imaginary; }
struct Flagged { public float Weight; public bool Flag; }
struct Large { public long A, B, C; }

unsafe class Block() : SafeHandle(0, true)
{
    public override bool IsInvalid => handle == 0;
    protected override bool ReleaseHandle() { Console.WriteLine("released"); NativeMemory.Free((void*)handle); return true; }
}

static unsafe class Program
{
    delegate Large Spread(sbyte a, float b, Large c, Flagged d, long e, long f, long g, long h, short i, string text, ref bool flag);
    delegate void Doubler([In, Out, MarshalAs(UnmanagedType.LPArray, SizeParamIndex = 1)] int[] items, int count);
    [UnmanagedFunctionPointer(CallingConvention.Cdecl, SetLastError = true)] delegate int Close(int descriptor);

    [DllImport("libm.so.6")] static extern Complex conj(Complex z);
    [DllImport("libc")] static extern Block malloc(nuint size);
    [DllImport("libc")] static extern int posix_memalign(out Block block, nuint alignment, nuint size);
    [DllImport("libc")] static extern nint strcpy(Block to, string from);
    [DllImport("libc")] static extern nint memcpy(out Flagged to, in Flagged from, nuint size);
    [DllImport("libc")] static extern nint memcpy(Point to, Point from, nuint size);
    [DllImport("libc")] static extern nint memcpy([Out] bool[] to, int[] from, nuint size);
    [DllImport("libc", CharSet = CharSet.Unicode)] static extern nint memcpy(StringBuilder to, string from, nuint size);
    [DllImport("libc")] static extern int getsubopt(ref byte* options, string[] names, out nint value);
    [DllImport("libc")] static extern int snprintf(StringBuilder to, nuint size, string format, int a, long b, string c, int d, int e);
    [DllImport("libc")] static extern int abs(object unsuitable, int[][] worse);
    [DllImport("libc")] static extern int pthread_create(out nint thread, nint attributes, delegate* unmanaged<nint, nint> start, nint argument);
    [DllImport("libc")] static extern int pthread_join(nint thread, out nint result);
    [DllImport("alias")] static extern int toupper(int c);

    [UnmanagedCallersOnly]
    static nint OnForeignThread(nint argument)
    {
        string text = new('x', (int)argument);
        GC.Collect();
        Console.WriteLine($"foreign thread: {text} {Thread.CurrentThread.IsBackground} {Environment.CurrentManagedThreadId != 1}");
        return argument + 1;
    }

    static string Failure(Action action) { try { action(); return "none"; } catch (Exception e) { return e.GetType().Name; } }

    static void Main()
    {
        Console.WriteLine($"sizes: {Marshal.SizeOf<Record>()} {Marshal.OffsetOf<Record>("Shorts")} {Marshal.OffsetOf<Record>("Point")} {Marshal.SizeOf<Packed>()} {Marshal.SizeOf<Named>()}");
        Console.WriteLine($"{Marshal.SizeOf<bool>()} {Marshal.SizeOf<char>()} {Marshal.SizeOf<Guid>()} {Marshal.SizeOf<decimal>()} {Failure(() => Marshal.SizeOf<string>())} {Failure(() => Marshal.SizeOf<DayOfWeek>())}");
        nint memory = (nint)NativeMemory.AllocZeroed(100);
        var record = new Record { Wide = true, Narrow = true, Letter = 'q', Pointed = "héllo", Inline = "too long", Shorts = [1, 2, 3, 4], Point = new() { Y = 9 }, Utf16 = "日本" };
        Marshal.StructureToPtr(record, memory, false);
        Console.WriteLine($"{Marshal.PtrToStructure<Record>(memory)}; {Convert.ToHexString(new Span<byte>((void*)memory, 8))}");
        Marshal.DestroyStructure<Record>(memory);
        Console.WriteLine(Failure(() => Marshal.StructureToPtr(record with { Shorts = [1] }, memory, false)));

        memcpy(out Flagged flagged, new Flagged { Weight = 1.5f, Flag = true }, 8);
        Point point = new();
        memcpy(point, new Point { X = 4, Y = 5 }, 8);
        bool[] flags = new bool[3];
        memcpy(flags, [0, 256, 1], 12);
        StringBuilder wide = new(8), printed = new(40);
        memcpy(wide, "añejo", 12);
        snprintf(printed, 40, "%d %ld %s %d %d", -1, 1L << 40, "é", 4, 5);
        Console.WriteLine($"{flagged.Weight} {flagged.Flag} {point.Y} {string.Join(",", flags)} {wide} {printed} {conj(new() { Real = 1, Imaginary = 2 }).Imaginary}");
        byte* option = (byte*)Marshal.StringToCoTaskMemUTF8("two");
        Console.WriteLine($"array of strings: {getsubopt(ref option, ["one", "two", null], out _)} {Failure(() => abs(null, null))}");

        Block block = malloc(16);
        Console.WriteLine(Marshal.PtrToStringUTF8(strcpy(block, "in a handle")));
        block.Dispose();
        Console.WriteLine($"{Failure(() => strcpy(block, ""))} {Failure(() => strcpy(null, ""))} {posix_memalign(out block, 64, 8)} {block.DangerousGetHandle() % 64}");
        block.Dispose();

        Spread spread = (sbyte a, float b, Large c, Flagged d, long e, long f, long g, long h, short i, string text, ref bool flag) =>
        {
            Console.WriteLine($"callback: {a} {b} {c.C} {d.Weight} {d.Flag} {e + f + g + h} {i} {text} {flag}");
            flag = !flag;
            return c with { A = 77 };
        };
        nint entry = Marshal.GetFunctionPointerForDelegate(spread);
        var raw = (delegate* unmanaged<sbyte, float, Large, Flagged, long, long, long, long, short, string, ref bool, Large>)entry;
        bool flag = true;
        Large large = raw(-3, 0.5f, new Large { C = 8 }, flagged, 1, 2, 3, 4, -5, "text", ref flag);
        Console.WriteLine($"{large.A} {large.C} {flag} {ReferenceEquals(Marshal.GetDelegateForFunctionPointer<Spread>(entry), spread)} {entry == Marshal.GetFunctionPointerForDelegate(spread)}");
        Doubler doubler = (items, _) => { for (int i = 0; i < items.Length; i++) items[i] *= 2; };
        int* numbers = stackalloc[] { 1, 2, 3 };
        ((delegate* unmanaged<int*, int, void>)Marshal.GetFunctionPointerForDelegate(doubler))(numbers, 2);
        Console.WriteLine($"{numbers[0]} {numbers[1]} {numbers[2]}");
        GC.KeepAlive(spread); GC.KeepAlive(doubler);

        nint libc = NativeLibrary.Load("libc.so.6"), address = NativeLibrary.GetExport(libc, "close");
        Close close = Marshal.GetDelegateForFunctionPointer<Close>(address);
        Console.WriteLine($"{close(-1)} {Marshal.GetLastPInvokeError()} {Marshal.GetFunctionPointerForDelegate(close) == address} {NativeLibrary.TryGetExport(libc, "absent", out _)}");
        long total = 0;
        for (int i = 0; i < 3000; i++)
        {
            int captured = i;
            Close each = n => n + captured;
            total += ((delegate* unmanaged<int, int>)Marshal.GetFunctionPointerForDelegate(each))(1);
            GC.KeepAlive(each);
            if (i % 500 == 0) GC.Collect();
        }
        Console.WriteLine($"many delegates: {total}");

        pthread_create(out nint thread, 0, &OnForeignThread, 3);
        pthread_join(thread, out nint result);
        GC.Collect();
        NativeLibrary.SetDllImportResolver(typeof(Program).Assembly, (name, _, _) => name == "alias" ? libc : 0);
        Console.WriteLine($"{result} {(char)toupper('a')}");
    }
}
