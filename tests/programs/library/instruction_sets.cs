// Calls every member of every supported vector class on random and edge values, and prints a hash for each name.
// What AArch64 must print is from qemu running, for each member, the C intrinsic or the instruction that .NET documents for it.
#pragma warning disable SYSLIB5004
using System;
using System.Collections.Generic;
using System.Linq;
using System.Reflection;
using System.Reflection.Emit;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Runtime.Intrinsics;
using System.Runtime.Intrinsics.X86;
using Arm = System.Runtime.Intrinsics.Arm;

static unsafe class Program
{
    const int MemorySize = 256;
    static int rounds = 40;
    static readonly long[] Edges = [0, 1, -1, 2, 7, 8, 15, 16, 17, 31, 32, 33, 63, 64, 127, 128, 255, 0x4000, 0x7FFF, 0x8000, 0x0810, int.MaxValue, int.MinValue, long.MaxValue, long.MinValue];
    static readonly double[] FloatEdges = [0.0, -0.0, 1, -1, 0.5, -0.5, 1.5, 2.5, -2.5, 2147483647.4, 2147483647.5, 2147483648, -2147483648.4, -2147483649, 9223372036854775808.0, -9223372036854775808.0, 1e300, 1e-42, double.NaN, double.PositiveInfinity, double.NegativeInfinity];
    static readonly byte* memory = (byte*)((nint)NativeMemory.AllocZeroed(MemorySize + 32) + 31 & ~31);
    static ulong state, hash;

    static ulong Next()
    {
        state = state * 6364136223846793005 + 1442695040888963407;
        return (state ^ state >> 29) * 0xBF58476D1CE4E5B9 ^ state >> 37;
    }

    static int Below(int limit) => (int)(Next() >> 33) % limit;
    static void Note(ulong value) => hash = (hash ^ value) * 0x100000001B3 + (hash >> 31);
    static int SizeOf(Type type) => RuntimeHelpers.SizeOf(type.TypeHandle);

    static Type LaneOf(Type type) => type.IsGenericType ? LaneOf(type.GenericTypeArguments[0]) : type;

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

    static object Make(ParameterInfo parameter)
    {
        Type type = parameter.ParameterType;
        if (type.IsPointer)
        {
            Fill(memory + 64, 128, type == typeof(void*) ? typeof(byte) : type.GetElementType());
            return Pointer.Box(memory + MemorySize / 2, type);
        }
        if (type.IsEnum) return Enum.ToObject(type, Below(34));
        if (parameter.Name == "scale") return (byte)(Below(8) == 0 ? Below(10) : 1 << Below(4));
        // Arm's immediates have small ranges.
        bool isArm = parameter.Member.DeclaringType.Namespace == typeof(Arm.AdvSimd).Namespace;
        if (isArm && type == typeof(byte) && parameter.Name is not ("data" or "value")) return (byte)Below(1 + (1 << Below(7)));
        Vector512<byte> room;
        Fill((byte*)&room, SizeOf(type), LaneOf(type));
        if (parameter.Member.Name.StartsWith("Gather", StringComparison.Ordinal) && parameter.Name == "index")
            room = (LaneOf(type) == typeof(int) ? (room.AsInt32() >> 28).AsByte() : (room.AsInt64() >> 60).AsByte());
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

    // Through reflection no immediate is a constant.
    static MethodInfo WithImmediates(MethodInfo method, Type[] types, object[] arguments)
    {
        if (!arguments.Any(argument => argument is byte or Enum)) return method;
        var caller = new DynamicMethod(method.Name, method.ReturnType, types);
        ILGenerator il = caller.GetILGenerator();
        for (int index = 0; index < types.Length; index++)
        {
            if (arguments[index] is byte or Enum) il.Emit(OpCodes.Ldc_I4, Convert.ToInt32(arguments[index]));
            else il.Emit(OpCodes.Ldarg_S, (byte)index);
        }
        il.Emit(OpCodes.Call, method);
        il.Emit(OpCodes.Ret);
        return caller;
    }

    static void Try(MethodInfo method)
    {
        Type[] types = [.. method.GetParameters().Select(parameter => parameter.ParameterType)];
        for (int round = 0; round < rounds; round++)
        {
            object[] arguments = [.. method.GetParameters().Select(Make)];
            if (round % 8 == 7 && types.Length > 1 && types[0] == types[1]) arguments[1] = arguments[0];
            try
            {
                Type type = method.ReturnType;
                if ((round % 8 == 1 ? WithImmediates(method, types, arguments) : method).Invoke(null, arguments) is { } result)
                    Note(ref DataOf(result), SizeOf(type), LaneOf(type));
            }
            catch (TargetInvocationException thrown) when (thrown.InnerException is ArithmeticException or ArgumentOutOfRangeException)
            {
                Note((ulong)thrown.InnerException.HResult);
            }
            if (types.Any(type => type.IsPointer)) Note(ref memory[MemorySize / 2], 64, typeof(long));
        }
    }

    static void Note<T>(Vector128<T> vector) => Note(ref *(byte*)&vector, 16, typeof(T));

    static void Note<T>(Vector256<T> vector) => Note(ref *(byte*)&vector, 32, typeof(T));

    // Here the optimiser sees one member feed another.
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
        var (c, d) = (Vector256.Create(a, b), Vector256.Create(Next(), Next(), Next(), Next()).AsByte());
        var (u, v) = (Vector256.Create(x, y), Avx.ConvertToVector256Single(d.AsInt32()));
        Note(Avx.Blend(u, v, 0x6C)); Note(Avx2.Blend(c.AsInt16(), d.AsInt16(), 0x39)); Note(Avx.Shuffle(u.AsDouble(), v.AsDouble(), 6));
        Note(Avx.Permute(u, 0x4E)); Note(Avx.Permute2x128(c, d, 0x21)); Note(Avx2.Permute2x128(c, d, 0x83)); Note(Avx2.Permute4x64(c.AsInt64(), 0xD8));
        Note(Avx.ExtractVector128(c, 1)); Note(Avx2.InsertVector128(d, a, 0)); Note(Avx2.AlignRight(c, d, 7)); Note(Avx2.ShiftRightLogical(d.AsInt32(), 9));
        Note(Avx.Compare(u, v, FloatComparisonMode.UnorderedNotGreaterThanSignaling)); Note(Avx.CompareScalar(x, y, FloatComparisonMode.OrderedNotEqualNonSignaling));
        Note(Avx2.PermuteVar8x32(c.AsInt32(), Vector256.Create(7, 0, 5, 2, 3, 4, 9, 6))); Note(Vector256.Shuffle(c.AsInt64(), Vector256.Create(3, 4, 0, 1)));
        Note(Avx2.GatherVector256((int*)memory + 32, Vector256<int>.Indices, 4)); Note(Fma.MultiplyAddNegated(u, v, u));
        Note(Aes.KeygenAssist(a, 0x36)); Note(Pclmulqdq.CarrylessMultiply(a.AsInt64(), b.AsInt64(), 0x10)); Note(Pclmulqdq.CarrylessMultiply(a.AsInt64(), b.AsInt64(), 0x01));
        ulong word = Next(), mask = Next();
        Note(Bmi1.X64.BitFieldExtract(word, 5, 20)); Note(Bmi1.BitFieldExtract((uint)word, 30, 200)); Note(Bmi2.X64.ZeroHighBits(word, 64));
        Note(Bmi2.X64.ParallelBitExtract(word, 0x0F0F_00FF_8000_0001)); Note(Bmi2.X64.ParallelBitDeposit(word + 1, mask + word));
        Note(Bmi2.ParallelBitExtract(0xDEADBEEF, 0xFF00F0F0)); Note(Sse42.X64.Crc32(word, word)); Note(Sse42.Crc32(7, (byte)word));
    }

    static IEnumerable<MethodInfo> MembersOf(Type type) => type.GetMethods(BindingFlags.Public | BindingFlags.Static | BindingFlags.DeclaredOnly);

    static void TryAll(string title, IEnumerable<MethodInfo> methods)
    {
        foreach (var namesakes in methods.GroupBy(method => method.Name).OrderBy(group => group.Key, StringComparer.Ordinal))
        {
            (state, hash) = (1, 0);
            foreach (MethodInfo method in namesakes.OrderBy(method => $"{method.DeclaringType} {method}", StringComparer.Ordinal)) Try(method);
            Console.WriteLine($"{title}.{namesakes.Key} {hash:x}");
        }
    }

    static void TryClasses(Func<MethodInfo, bool> isExact, params Type[] classes)
    {
        foreach (Type outer in classes)
            TryAll(outer.Name, outer.GetNestedTypes().Where(type => type.Name.EndsWith("64", StringComparison.Ordinal)).Append(outer).SelectMany(MembersOf).Where(isExact));
    }

    static void TryWideVectors()
    {
        string[] names = ["Abs", "AndNot", "AsInt16", "ConditionalSelect", "ConvertToInt32", "ConvertToSingle", "Create", "Dot", "Equals", "EqualsAll", "ExtractMostSignificantBits", "Floor", "GetLower", "GetUpper", "GreaterThan", "LessThanAny", "Load", "Max", "Multiply", "Narrow", "NarrowWithSaturation", "ShiftRightArithmetic", "Shuffle", "Store", "Sum", "WidenUpper", "WithLower", "WithUpper"];
        Type[] lanes = [typeof(byte), typeof(int), typeof(double)];
        var named = MembersOf(typeof(Vector256)).Where(method => names.Contains(method.Name));
        var ofClass = named.SelectMany(method => method.IsGenericMethod ? lanes.Select(lane => method.MakeGenericMethod(lane)) : [method]);
        var operators = lanes.SelectMany(lane => MembersOf(typeof(Vector256<>).MakeGenericType(lane))).Where(method => method.Name != "op_Division");
        TryAll("Vector256", ofClass.Concat(operators).Where(method => method.GetParameters().All(parameter => parameter.ParameterType is { IsArray: false, IsByRefLike: false })));
    }

    static void Main()
    {
        if (Arm.AdvSimd.IsSupported)
        {
            rounds = 16;
            TryClasses(_ => true, typeof(Arm.AdvSimd), typeof(Arm.Aes));
            return;
        }
        TryClasses(
            method => method.Name != "CpuId" && !method.Name.StartsWith("Reciprocal", StringComparison.Ordinal),
            typeof(X86Base), typeof(Sse), typeof(Sse2), typeof(Sse3), typeof(Ssse3), typeof(Sse41), typeof(Sse42), typeof(Popcnt), typeof(Lzcnt), typeof(Bmi1), typeof(Bmi2),
            typeof(Avx), typeof(Avx2), typeof(Fma), typeof(Aes), typeof(Pclmulqdq));
        TryWideVectors();
        for (int round = 0; round < 100; round++) WithConstants();
        Console.WriteLine($"constants {hash:x}");

        // Estimates differ from one processor to the next.
        Vector128<float> v = Vector128.Create(0.25f, 4, 100, 1e6f), w = Vector128.Create(16f);
        Vector128<float>[] estimates = [Sse.Reciprocal(v), Sse.ReciprocalSqrt(v), Sse.ReciprocalScalar(v), Sse.ReciprocalScalar(v, w), Sse.ReciprocalSqrtScalar(v), Sse.ReciprocalSqrtScalar(v, w), Avx.Reciprocal(Vector256.Create(w, v)).GetUpper(), Avx.ReciprocalSqrt(Vector256.Create(v, w)).GetLower()];
        foreach (var estimate in estimates) Console.WriteLine($"{estimate[0] * 1.002:g2} {estimate[1] * 1.002:g2} {estimate[3] * 1.002:g2}");
        Console.WriteLine($"SSE2 by CPUID: {X86Base.CpuId(1, 0).Edx >> 26 & 1}");
    }
}
