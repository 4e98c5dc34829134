// Calls every member of every supported x86 class on random and edge values, and prints a hash for each name.
// processor: x86_64
#pragma warning disable SYSLIB5004
using System;
using System.Collections.Generic;
using System.Linq;
using System.Reflection;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Runtime.Intrinsics;
using System.Runtime.Intrinsics.X86;

static unsafe class Program
{
    const int Rounds = 40;
    static readonly long[] Edges = [0, 1, -1, 2, 7, 8, 15, 16, 17, 31, 32, 33, 63, 64, 127, 128, 255, 0x4000, 0x7FFF, 0x8000, 0x0810, int.MaxValue, int.MinValue, long.MaxValue, long.MinValue];
    static readonly double[] FloatEdges = [0.0, -0.0, 1, -1, 0.5, -0.5, 1.5, 2.5, -2.5, 2147483647.4, 2147483647.5, 2147483648, -2147483648.4, -2147483649, 9223372036854775808.0, -9223372036854775808.0, 1e300, 1e-42, double.NaN, double.PositiveInfinity, double.NegativeInfinity];
    static readonly byte* memory = (byte*)NativeMemory.AlignedAlloc(32, 16);
    static ulong state, hash;

    static ulong Next()
    {
        state = state * 6364136223846793005 + 1442695040888963407;
        return (state ^ state >> 29) * 0xBF58476D1CE4E5B9 ^ state >> 37;
    }

    static int Below(int limit) => (int)(Next() >> 33) % limit;
    static void Note(ulong value) => hash = (hash ^ value) * 0x100000001B3 + (hash >> 31);
    static int SizeOf(Type type) => RuntimeHelpers.SizeOf(type.TypeHandle);

    static void Fill(byte* to, int size, Type lane)
    {
        int step = SizeOf(lane), kind = Below(4);
        for (int at = 0; at < size; at += step)
        {
            bool isEdge = kind == 0 || kind == 1 && Below(2) == 0;
            double number = isEdge ? FloatEdges[Below(FloatEdges.Length)] : (long)Next() / 3e15;
            long bits = isEdge ? Edges[Below(Edges.Length)] : (long)Next();
            // A small count of a shift, or a vector with few bits set.
            if (kind == 2) bits = at == 0 ? Below(70) : 0;
            if (lane == typeof(float)) *(float*)(to + at) = (float)number;
            else if (lane == typeof(double)) *(double*)(to + at) = number;
            else Buffer.MemoryCopy(&bits, to + at, step, step);
        }
    }

    static object Make(Type type)
    {
        if (type.IsPointer)
        {
            Fill(memory, 32, type == typeof(void*) ? typeof(byte) : type.GetElementType());
            return Pointer.Box(memory, type);
        }
        Vector128<byte> room;
        Fill((byte*)&room, SizeOf(type), type.IsGenericType ? type.GenericTypeArguments[0] : type);
        return RuntimeHelpers.Box(ref *(byte*)&room, type.TypeHandle);
    }

    static ref byte DataOf(object boxed) => ref Unsafe.As<StrongBox<byte>>(boxed).Value;

    // Which of two NaNs comes out is up to the compiler.
    static void Note(ref byte data, int size, Type lane)
    {
        for (int at = 0; at < size; at += SizeOf(lane))
        {
            ulong bits = 0;
            Unsafe.CopyBlock(ref *(byte*)&bits, ref Unsafe.Add(ref data, at), (uint)SizeOf(lane));
            Note(lane == typeof(float) && float.IsNaN(*(float*)&bits) || lane == typeof(double) && double.IsNaN(*(double*)&bits) ? 1 : bits);
        }
    }

    static void Try(MethodInfo method)
    {
        Type[] types = [.. method.GetParameters().Select(parameter => parameter.ParameterType)];
        for (int round = 0; round < Rounds; round++)
        {
            object[] arguments = [.. types.Select(Make)];
            if (round % 8 == 7 && types.Length > 1 && types[0] == types[1]) arguments[1] = arguments[0];
            try
            {
                Type type = method.ReturnType;
                if (method.Invoke(null, arguments) is { } result)
                    Note(ref DataOf(result), SizeOf(type), type.IsGenericType ? type.GenericTypeArguments[0] : type);
            }
            catch (TargetInvocationException thrown) when (thrown.InnerException is ArithmeticException)
            {
                Note(thrown.InnerException is DivideByZeroException ? 2UL : 3);
            }
            if (types.Any(type => type.IsPointer)) Note(ref *memory, 32, typeof(long));
        }
    }

    static void Note<T>(Vector128<T> vector) => Note(ref *(byte*)&vector, 16, typeof(T));

    // Through reflection no immediate is a constant.
    static void WithConstants()
    {
        var (a, b) = (Vector128.Create(Next(), Next()).AsByte(), Vector128.Create(Next(), Next()).AsByte());
        var (x, y) = (Sse2.ConvertToVector128Single(a.AsInt32()), Sse2.ConvertToVector128Single(b.AsInt32()));
        Note(Sse.Shuffle(x, y, 0x9C)); Note(Sse2.Shuffle(a.AsInt32(), 0x1B)); Note(Sse2.Shuffle(x.AsDouble(), y.AsDouble(), 1));
        Note(Sse2.ShuffleLow(a.AsInt16(), 0x72)); Note(Sse2.ShuffleHigh(a.AsInt16(), 0xD8));
        Note(Sse41.Blend(a.AsInt16(), b.AsInt16(), 0xA6)); Note(Sse41.Blend(x, y, 0xF5));
        Note(Ssse3.AlignRight(a, b, 0)); Note(Ssse3.AlignRight(a, b, 5)); Note(Ssse3.AlignRight(a, b, 21)); Note(Ssse3.AlignRight(a, b, 40));
        Note(Sse2.ShiftLeftLogical128BitLane(a, 3)); Note(Sse2.ShiftRightLogical128BitLane(a, 9)); Note(Sse2.ShiftLeftLogical128BitLane(a, 16));
        Note(Sse2.ShiftLeftLogical(a.AsInt16(), 3)); Note(Sse2.ShiftLeftLogical(a.AsInt16(), 16)); Note(Sse2.ShiftRightLogical(a.AsInt64(), 63));
        Note(Sse2.ShiftRightLogical(a.AsInt32(), 200)); Note(Sse2.ShiftRightArithmetic(a.AsInt32(), 0)); Note(Sse2.ShiftRightArithmetic(a.AsInt16(), 77));
        Note(Sse2.Extract(a.AsUInt16(), 5)); Note(Sse41.Extract(a, 13)); Note((uint)Sse41.Extract(a.AsInt32(), 2)); Note(Sse41.X64.Extract(a.AsUInt64(), 1));
        Note(Sse2.Insert(a.AsInt16(), -3, 6)); Note(Sse41.Insert(a, b[3], 11)); Note(Sse41.Insert(x, y, 0x9A));
        Note(Sse41.DotProduct(x, y, 0x7B)); Note(Sse41.MultipleSumAbsoluteDifferences(a, b, 6));
        ulong word = Next(), mask = Next();
        Note(Bmi1.X64.BitFieldExtract(word, 5, 20)); Note(Bmi1.BitFieldExtract((uint)word, 30, 200)); Note(Bmi2.X64.ZeroHighBits(word, 64));
        Note(Bmi2.X64.ParallelBitExtract(word, 0x0F0F_00FF_8000_0001)); Note(Bmi2.X64.ParallelBitDeposit(word + 1, mask + word));
        Note(Bmi2.ParallelBitExtract(0xDEADBEEF, 0xFF00F0F0)); Note(Sse42.X64.Crc32(word, word)); Note(Sse42.Crc32(7, (byte)word));
    }

    static void Main()
    {
        Type[] classes = [typeof(X86Base), typeof(Sse), typeof(Sse2), typeof(Sse3), typeof(Ssse3), typeof(Sse41), typeof(Sse42), typeof(Popcnt), typeof(Lzcnt), typeof(Bmi1), typeof(Bmi2)];
        foreach (Type outer in classes)
        {
            var methods = outer.GetNestedTypes().Append(outer).SelectMany(type => type.GetMethods(BindingFlags.Public | BindingFlags.Static | BindingFlags.DeclaredOnly));
            var exact = methods.Where(method => method.Name != "CpuId" && !method.Name.StartsWith("Reciprocal", StringComparison.Ordinal));
            foreach (var namesakes in exact.GroupBy(method => method.Name).OrderBy(group => group.Key, StringComparer.Ordinal))
            {
                (state, hash) = (1, 0);
                foreach (MethodInfo method in namesakes.OrderBy(method => $"{method.DeclaringType} {method}", StringComparer.Ordinal)) Try(method);
                Console.WriteLine($"{outer.Name}.{namesakes.Key} {hash:x}");
            }
        }
        for (int round = 0; round < 100; round++) WithConstants();
        Console.WriteLine($"constants {hash:x}");

        // Estimates differ from one processor to the next.
        Vector128<float> v = Vector128.Create(0.25f, 4, 100, 1e6f), w = Vector128.Create(16f);
        Vector128<float>[] estimates = [Sse.Reciprocal(v), Sse.ReciprocalSqrt(v), Sse.ReciprocalScalar(v), Sse.ReciprocalScalar(v, w), Sse.ReciprocalSqrtScalar(v), Sse.ReciprocalSqrtScalar(v, w)];
        foreach (var estimate in estimates) Console.WriteLine($"{estimate[0] * 1.002:g2} {estimate[1] * 1.002:g2} {estimate[3] * 1.002:g2}");
        Console.WriteLine($"SSE2 by CPUID: {X86Base.CpuId(1, 0).Edx >> 26 & 1}");
    }
}
