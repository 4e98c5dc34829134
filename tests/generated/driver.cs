// The types that generated methods use, and what runs each case and prints a hash of all that it did.
using System;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;

// The version that the writer gives every reference.
[assembly: System.Reflection.AssemblyVersion("10.0.0.0")]

public struct Pair(int a, int b)
{
    public int A = a, B = b;
    public int Swap(int by) { (A, B) = (B, A + by); return A; }
    public static Pair Cross(Pair x, Pair y) => new(x.B + y.A, x.A - y.B);
}

public struct Mixed { public sbyte A; public ushort B; public float C; public long D; }
public struct Floats { public float A, B; public double C; }
public struct Holder { public Node A; public short B; }
public struct Big { public Pair A; public Mixed B; public nint C; public Holder D; public byte E; }

[StructLayout(LayoutKind.Explicit)]
public struct Union
{
    [FieldOffset(0)] public long A;
    [FieldOffset(4)] public int B;
    [FieldOffset(2)] public short C;
    [FieldOffset(5)] public byte D;
    [FieldOffset(0)] public Pair E;
}

public interface IStep { int Step(int by); }

public class Node(int a) : IStep
{
    public int A = a;
    public byte B;
    public long C;
    public double D;
    public Pair E;
    public Node F;
    public virtual int Step(int by) => A += by;
}

public class Twig(int a) : Node(a) { public override int Step(int by) => E.B ^= by + A; }
public sealed class Bud(int a) : Twig(a) { public override int Step(int by) => by == 7 ? throw new Planned() : B++; }
public sealed class Planned : Exception;
public delegate long Case(int a, long b, double c);

/// <summary>A static field of each type, named after it.</summary>
public static class Shared
{
    public static sbyte I8;
    public static byte U8;
    public static short I16;
    public static ushort U16;
    public static int I32;
    public static long I64;
    public static nint Native;
    public static float F32;
    public static double F64;
    public static Pair Pair;
    public static Mixed Mixed;
    public static Floats Floats;
    public static Holder Holder;
    public static Big Big;
    public static Union Union;
    public static Node Node;
    public static object Object;
    public static byte[] Bytes;
    public static short[] Shorts;
    public static int[] Ints;
    public static long[] Longs;
    public static double[] Doubles;
    public static Pair[] Pairs;
    public static Node[] Nodes;

    public static void Reset(int a, long b, double c)
    {
        (I8, U8, I16, U16, I32, I64, Native) = ((sbyte)~a, (byte)(a - 2), (short)(a - 3), (ushort)~a, a ^ 5, ~b, (nint)b + 1);
        (F32, F64, Pair, Object) = ((float)c + 1, -c, new(a + 1, 3), a % 2 == 0 ? a : Pair.Cross(new(1, 2), new(a, 4)));
        Node = a % 3 == 0 ? new Bud(a) : new Twig(2);
        Node.F = new Node(7) { F = Node, C = b, D = 0.25 };
        (Mixed, Floats) = (new() { A = -3, B = 40000, C = 1.5f, D = b }, new() { A = F32, B = -2, C = c });
        (Holder, Union) = (new() { A = Node.F, B = -9 }, new() { A = b ^ 0x1234_5678_9ABC_DEF0 });
        Big = new() { A = Pair, B = Mixed, C = -1, D = Holder, E = 200 };
        (Bytes, Shorts, Ints, Longs) = (new byte[8], new short[8], new int[8], new long[8]);
        (Doubles, Pairs, Nodes) = (new double[8], new Pair[8], a == 3 ? new Twig[8] : new Node[8]);
        for (int i = 0; i < 8; i++)
        {
            (Bytes[i], Shorts[i], Ints[i], Longs[i]) = ((byte)(i * 37), (short)(i * 9001), i * a - 2, b * i + 1);
            (Doubles[i], Pairs[i], Nodes[i]) = (c * i + 0.5, new(i, -i), i < 6 ? new Twig(i) : Node);
        }
    }
}

/// <summary>Long arrays, made when they are first asked for. Of each kind, 0 and 1 may be the same, and 2 is short or null.</summary>
public static class Rows
{
    static readonly Array[] made = new Array[18];
    static int seed;

    public static byte[] Bytes(int which) => (byte[])Row(0, which, length => new byte[length + 130], (row, i, x) => row[i] = (byte)x);
    public static short[] Shorts(int which) => (short[])Row(1, which, length => new short[length + 30], (row, i, x) => row[i] = (short)x);
    public static int[] Ints(int which) => (int[])Row(2, which, length => new int[length], (row, i, x) => row[i] = (int)x);
    public static long[] Longs(int which) => (long[])Row(3, which, length => new long[length], (row, i, x) => row[i] = x);
    public static float[] Singles(int which) => (float[])Row(4, which, length => new float[length], (row, i, x) => row[i] = Float(x));
    public static double[] Doubles(int which) => (double[])Row(5, which, length => new double[length], (row, i, x) => row[i] = Float(x));

    static float Float(long x) => x % 61 == 1 ? float.NaN : (int)x / 4f;

    [MethodImpl(MethodImplOptions.NoInlining)]
    static Array Row<T>(int kind, int which, Func<int, T[]> make, Action<T[], int, long> set)
    {
        ref Array known = ref made[3 * kind + (which == 1 && (seed is 6 or int.MaxValue) ? 0 : which)];
        if (known != null || (which == 2 && seed == -1)) return known;
        T[] row = make(which == 2 && seed != 3 ? 50 : 72 + (seed & 7));
        long x = seed + (seed == 4 ? 0 : which);
        for (int i = 0; i < row.Length; i++)
        {
            x = x * 6364136223846793005 + 1442695040888963407;
            set(row, i, i == 45 ? seed : x >> (i % 4 == 0 ? 58 : 9));
        }
        return known = row;
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    public static void NoteAndForget(int nextSeed)
    {
        foreach (Array row in made) if (row != null) Driver.Note(row);
        Array.Clear(made);
        seed = nextSeed;
    }
}

public static class Driver
{
    static long hash;

    static readonly (int, long, double)[] Inputs =
    [
        (3, 10, 2.5), (4, -7, -300.75), (0, 0, -0.0), (6, 1L << 32, 4294967295.5), (-1, long.MinValue, double.NaN),
        (int.MinValue, -1, 1e19), (int.MaxValue, long.MaxValue, -2147483648.5), (1, 255, 65536),
    ];

    static void Main() => Console.WriteLine("A generated assembly calls Check.");

    public static void Check(int number, Case run)
    {
        hash = 0;
        foreach (var (a, b, c) in Inputs)
        {
            Shared.Reset(a, b, c);
            Rows.NoteAndForget(a);
            try { Note(run(a, b, c)); }
            catch (Exception thrown) when (thrown is not InvalidProgramException) { Note(thrown); }
            NoteShared();
        }
        Rows.NoteAndForget(0);
        Console.WriteLine(number + " " + hash);
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void NoteShared()
    {
        Note(Shared.I8); Note(Shared.U8); Note(Shared.I16); Note(Shared.U16); Note(Shared.I32); Note(Shared.I64);
        Note(Shared.Native); Note(Shared.F32); Note(Shared.F64); Note(Shared.Pair); Note(Shared.Mixed);
        Note(Shared.Floats); Note(Shared.Holder); Note(Shared.Big); Note(Shared.Union); Note(Shared.Node);
        Note(Shared.Object); Note(Shared.Bytes); Note(Shared.Shorts); Note(Shared.Ints); Note(Shared.Longs);
        Note(Shared.Doubles); Note(Shared.Pairs); Note(Shared.Nodes);
    }

    public static int Same(int x) => x;

    public static void Note(long x) => hash = (hash ^ x ^ hash >>> 29) * 0x100_0000_01B3 + 1;
    public static void Note(int x) => Note((long)x);
    public static void Note(nint x) => Note((long)x);
    public static void Note(float x) => Note((double)x);
    // The sign and the payload of a NaN are not specified.
    public static void Note(double x) => Note(double.IsNaN(x) ? 1 : BitConverter.DoubleToInt64Bits(x));
    public static void Note(Pair x) { Note(x.A); Note(x.B); }
    public static void Note(Mixed x) { Note(x.A); Note(x.B); Note(x.C); Note(x.D); }
    public static void Note(Floats x) { Note(x.A); Note(x.B); Note(x.C); }
    public static void Note(Holder x) { Note(x.A); Note(x.B); }
    public static void Note(Big x) { Note(x.A); Note(x.B); Note(x.C); Note(x.D); Note(x.E); }
    public static void Note(Union x) => Note(x.A);

    [MethodImpl(MethodImplOptions.NoInlining)]
    public static void Note(object x)
    {
        switch (x)
        {
            case null: Note(-1); break;
            case Node node: Note(node.A); Note(node.B); Note(node.C); Note(node.D); Note(node.E); Note(node.F?.A ?? 0); break;
            case int value: Note(value); break;
            case long value: Note(value); break;
            case double value: Note(value); break;
            case Pair value: Note(value); break;
            case Holder value: Note(value); break;
            case byte[] items: foreach (var item in items) Note(item); break;
            case short[] items: foreach (var item in items) Note(item); break;
            case int[] items: foreach (var item in items) Note(item); break;
            case long[] items: foreach (var item in items) Note(item); break;
            case float[] items: foreach (var item in items) Note(item); break;
            case double[] items: foreach (var item in items) Note(item); break;
            case Pair[] items: foreach (var item in items) Note(item); break;
            case Node[] items: foreach (var item in items) Note(item); break;
            default: foreach (char letter in x.GetType().Name) Note(letter); break;
        }
    }
}
