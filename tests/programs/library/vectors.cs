// Every operation on vectors that has an expansion of its own, for each type of element, on values at the edges.
using System;
using System.Buffers;
using System.Buffers.Text;
using System.Linq;
using System.Numerics;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Runtime.Intrinsics;
using System.Text;

static class Program
{
    static ulong hash;

    static void Mix(ulong bits) => hash = (BitOperations.RotateLeft(hash, 5) ^ bits) * 0x9E3779B97F4A7C15;
    static void Mix(bool flag) => Mix(flag ? 1UL : 2UL);

    // Which NaN an operation gives is not defined.
    static void Mix<T>(Vector128<T> vector) where T : INumber<T>
    {
        for (int i = 0; i < Vector128<T>.Count; i++)
            MixOne(vector[i]);
    }

    static void MixOne<T>(T x) where T : INumber<T> =>
        Mix(T.IsNaN(x) ? 7 : x is float or double ? BitConverter.DoubleToUInt64Bits(double.CreateChecked(x)) : ulong.CreateTruncating(x));

    static void Report(string label)
    {
        Console.WriteLine($"{label} {hash:X16}");
        hash = 0;
    }

    static T[] Samples<T>() where T : INumber<T>, IMinMaxValue<T>
    {
        double[] values = [0, 1, -1, 2, 3, -7, 100, 127, 128, 255, 256, -129, 40000, -40000, 2.5, -3.5, 0.25, -0.0, 3e9, -3e9, 1e19, double.NaN, double.PositiveInfinity];
        T[] edges = [.. values.Select(T.CreateSaturating), T.MinValue, T.MaxValue];
        return [.. Enumerable.Range(0, 96).Select(i => edges[i * i / 3 % edges.Length])];
    }

    static void Pairs<T>(Action<Vector128<T>, Vector128<T>> action) where T : INumber<T>, IMinMaxValue<T>
    {
        T[] samples = Samples<T>();
        for (int i = 0; i < 80; i += 3)
            action(Vector128.Create(samples, i), Vector128.LoadUnsafe(ref samples[0], (nuint)(i * 7 % 80)));
    }

    static void Common<T>() where T : unmanaged, INumber<T>, IMinMaxValue<T>
    {
        int count = 0;
        Pairs<T>((a, b) =>
        {
            Mix(a + b); Mix(a - b); Mix(a * b); Mix(a * b[1]); Mix(-a); Mix(Vector128.Abs(a));
            Mix(Vector128.Min(a, b)); Mix(Vector128.Max(a, b)); Mix(Vector128.AddSaturate(a, b)); Mix(Vector128.SubtractSaturate(a, b));
            Mix((a & b | ~a ^ Vector128.AndNot(b, a)).AsByte());
            Mix(Vector128.ConditionalSelect(Vector128.LessThan(a, b), a, b));
            Mix(Vector128.Equals(a, b).ExtractMostSignificantBits()); Mix(Vector128.LessThanOrEqual(a, b).ExtractMostSignificantBits());
            Mix(Vector128.GreaterThan(a, b).ExtractMostSignificantBits()); Mix(Vector128.GreaterThanOrEqual(a, b).AsInt64());
            Mix(a == b); Mix(a != a + Vector128<T>.Zero); Mix(Vector128.EqualsAny(a, b)); Mix(a.Equals(b));
            Mix(Vector128.LessThanAll(a, b)); Mix(Vector128.GreaterThanAny(a, b)); Mix(Vector128.LessThanOrEqualAll(a, a));
            Mix((a << count).AsByte()); Mix((a >> count).AsByte()); Mix((a >>> count).AsByte()); Mix((a >> 3).AsByte());
            MixOne(Vector128.Sum(a)); MixOne(Vector128.Dot(a, b)); MixOne(a.ToScalar()); MixOne(a.GetElement(1));
            Mix(a.WithElement(1, b[0])); Mix(a.WithElement(count % 2, b[1])); Mix(Vector128.Create(a[1])); Mix(Vector128.CreateScalar(b[1]));
            Mix(Vector128<T>.Indices + Vector128<T>.One); Mix(Vector128.Create(b.GetUpper(), a.GetLower()));
            Mix((Vector256.Create(a, b) + Vector256.Create(b[0])).GetUpper());
            T[] stored = new T[Vector128<T>.Count + 1];
            a.StoreUnsafe(ref stored[0], 1);
            Mix(Vector128.Create(stored));
            count += 5;
        });

        // Vector<T> is as wide as the runtime likes, so only what holds at any width is looked at.
        T[] numbers = [.. Enumerable.Range(0, 64).Select(i => T.CreateChecked(i % 5))];
        Vector<T> sum = Vector<T>.Zero;
        for (int i = 0; i < numbers.Length; i += Vector<T>.Count)
            sum += Vector.Max(new Vector<T>(numbers, i) * new Vector<T>(numbers[2]), Vector<T>.One);
        MixOne(Vector.Sum(sum));
        Report(typeof(T).Name);
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static Vector3 Apart(Vector3 a, Vector4 b, Vector128<float> c) => a * b.W + c.AsVector3();

    static void Main()
    {
        Console.WriteLine($"{Vector128.IsHardwareAccelerated} {Vector.IsHardwareAccelerated} {Vector128<char>.IsSupported}");
        try { _ = Vector128<char>.Zero + Vector128<char>.Zero; } catch (NotSupportedException) { Console.WriteLine("no vectors of char"); }
        try { _ = Vector128<int>.One.GetElement(4); } catch (ArgumentOutOfRangeException) { Console.WriteLine("no fifth lane"); }
        try { _ = Vector128<int>.One / Vector128<int>.Indices; } catch (DivideByZeroException) { Console.WriteLine("no division by zero"); }
        Common<sbyte>(); Common<byte>(); Common<short>(); Common<ushort>(); Common<int>(); Common<uint>();
        Common<long>(); Common<ulong>(); Common<nint>(); Common<float>(); Common<double>();

        Pairs<sbyte>((a, b) => { Mix(Vector128.WidenLower(a)); Mix(Vector128.WidenUpper(a)); Mix(Vector128.Shuffle(a, b)); });
        Pairs<byte>((a, b) => { Mix(Vector128.WidenLower(a)); Mix(Vector128.WidenUpper(a)); Mix(Vector128.ShuffleNative(a, b >>> 4)); });
        Pairs<short>((a, b) => { Mix(Vector128.Narrow(a, b)); Mix(Vector128.NarrowWithSaturation(a, b)); Mix(Vector128.WidenUpper(a)); Mix(Vector128.Shuffle(a, b)); });
        Pairs<ushort>((a, b) => { Mix(Vector128.Narrow(a, b)); Mix(Vector128.NarrowWithSaturation(a, b)); Mix(Vector128.WidenLower(a)); });
        Pairs<int>((a, b) =>
        {
            Mix(Vector128.Narrow(a, b)); Mix(Vector128.NarrowWithSaturation(a, b)); Mix(Vector128.WidenUpper(a)); Mix(Vector128.ConvertToSingle(a));
            Mix(Vector128.Shuffle(a, b)); Mix(Vector128.Shuffle(a, Vector128.Create(3, 0, 9, 0))); Mix(Vector128.Create(a[3], 5, b[0], -1));
        });
        Pairs<uint>((a, b) => { Mix(Vector128.WidenLower(a)); Mix(Vector128.ConvertToSingle(a)); });
        Pairs<long>((a, b) => { Mix(Vector128.Narrow(a, b)); Mix(Vector128.Shuffle(a, b)); Mix(Vector128.ConvertToDouble(a)); });
        Report("integer conversions");
        Pairs<float>((a, b) =>
        {
            Mix(a / b); Mix(a / 4); Mix(Vector128.Sqrt(a)); Mix(Vector128.Floor(a)); Mix(Vector128.Ceiling(a)); Mix(Vector128.Truncate(a)); Mix(Vector128.Round(a));
            Mix(Vector128.ConvertToInt32(a)); Mix(Vector128.ConvertToUInt32(a)); Mix(Vector128.WidenLower(a)); Mix(Vector128.WidenUpper(a));
            Mix(Vector128.FusedMultiplyAdd(a, b, a)); MixOne(MathF.FusedMultiplyAdd(a[0], b[0], a[1]));
        });
        Pairs<double>((a, b) => { Mix(a / b); Mix(Vector128.Round(a)); Mix(Vector128.Narrow(a, b)); MixOne(Math.FusedMultiplyAdd(a[0], 0.1, b[1])); });
        Report("float conversions");

        var (position, spin) = (new Vector3(1, 2, 3), Matrix4x4.CreateScale(2, 1, 0.5f) * Matrix4x4.CreateTranslation(1, -1, 4));
        for (int step = 0; step < 8; step++)
        {
            position = Vector3.Cross(position, Vector3.UnitY) + Vector3.Transform(Vector3.One * step, spin);
            position.Y = Vector3.Dot(position, new Vector3(0.5f)) + (new Vector2(position.X, step) * 2).Y;
            position = Apart(position, new Vector4(position, 0.5f), Vector4.Max(position.AsVector4(), Vector4.Zero).AsVector128());
        }
        Console.WriteLine($"{position} {Quaternion.Identity * new Quaternion(1, 2, 3, 4)}");

        // The class library's own vector code, at every length around a vector's.
        var letters = SearchValues.Create("xyzQ\0");
        var words = SearchValues.Create(["needle", "pin", "THORN"], StringComparison.OrdinalIgnoreCase);
        for (int length = 0; length < 70; length++)
        {
            string text = string.Concat(Enumerable.Range(0, length).Select(i => "ab Œ0-9"[i % 7])) + (length % 3 == 0 ? "Q" : "thorn.");
            byte[] bytes = Encoding.UTF8.GetBytes(text);
            Mix((ulong)text.AsSpan().IndexOfAny(letters)); Mix((ulong)text.AsSpan().LastIndexOfAnyExcept(letters)); Mix((ulong)text.AsSpan().IndexOfAny(words));
            Mix((ulong)bytes.AsSpan().IndexOfAny("Q.!?#$%"u8)); Mix(Ascii.EqualsIgnoreCase(Encoding.ASCII.GetBytes(text), text.Replace('Œ', '?').ToUpperInvariant()));
            string all = Convert.ToBase64String(bytes) + Convert.ToHexString(bytes) + text.ToUpperInvariant().Replace('A', '_') + new string([.. text.Reverse()]);
            Mix(Convert.FromHexString(Convert.ToHexString(bytes)).SequenceEqual(bytes));
            Mix(Base64Url.DecodeFromUtf8(Base64Url.EncodeToUtf8(bytes)).SequenceEqual(bytes));
            Mix((ulong)all.Select(c => (int)c).ToArray().Sum()); Mix(bytes.Max()); Mix((ulong)all.Split('0').Length);
            foreach (char c in all) Mix(c);
        }
        Report("library");
        Console.WriteLine(new Guid(MemoryMarshal.AsBytes<int>([1, -2, 3, -4])));
    }
}
