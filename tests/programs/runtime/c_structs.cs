// Structs by value to C and back, both ways, in registers and past them. The C half is beside this file.
using System;
using System.Runtime.InteropServices;

record struct OneFloat(float A);
record struct ThreeFloats(float A, float B, float C);
record struct FourFloats(float A, float B, float C, float D);
record struct FiveFloats(float A, float B, float C, float D, float E);
record struct TwoDoubles(double A, double B);
record struct FourDoubles(TwoDoubles A, TwoDoubles B);
record struct FloatAndDouble(float A, double B);
record struct IntAndFloats(int A, float B, float C);
record struct ThreeBytes(byte A, byte B, byte C);
record struct TwoLongs(long A, long B);
record struct ThreeLongs(long A, long B, long C);

static unsafe class Program
{
    static readonly IntPtr library = NativeLibrary.Load("./c_structs.so");

    static T Few<T>(float single, T a, sbyte small, T b)
    {
        Console.WriteLine($"{single} {a} {small} {b}");
        return a;
    }

    static T Crowd<T>(double[] others, T a, T b)
    {
        Console.WriteLine($"{string.Join(" ", others)} {a} {b}");
        return b;
    }

    static void Relay<T>(T a, T b, void* few, void* crowd) where T : unmanaged
    {
        var viaFew = (delegate* unmanaged<void*, T, sbyte, T, float, T>)NativeLibrary.GetExport(library, $"few_{typeof(T)}");
        Console.WriteLine(viaFew(few, a, -7, b, 0.75f));
        var viaCrowd = (delegate* unmanaged<void*, long, long, long, long, long, long,
            double, double, double, double, double, double, double, T, double, long, T, T>)NativeLibrary.GetExport(library, $"crowd_{typeof(T)}");
        Console.WriteLine(viaCrowd(crowd, 10, 11, 12, 13, 14, 15, 20, 21, 22, 23, 24, 25, 26, a, 0.25, 30, b));
    }

    // An entry point cannot be generic.
    [UnmanagedCallersOnly] static OneFloat Few(float single, OneFloat a, sbyte small, OneFloat b) => Few<OneFloat>(single, a, small, b);
    [UnmanagedCallersOnly] static OneFloat Crowd(long i0, long i1, long i2, long i3, long i4, long i5, double d0, double d1, double d2, double d3, double d4, double d5, double d6, long i6, OneFloat a, double x, long n, OneFloat b) =>
        Crowd([i0, i1, i2, i3, i4, i5, d0, d1, d2, d3, d4, d5, d6, i6, x, n], a, b);
    [UnmanagedCallersOnly] static ThreeFloats Few(float single, ThreeFloats a, sbyte small, ThreeFloats b) => Few<ThreeFloats>(single, a, small, b);
    [UnmanagedCallersOnly] static ThreeFloats Crowd(long i0, long i1, long i2, long i3, long i4, long i5, double d0, double d1, double d2, double d3, double d4, double d5, double d6, long i6, ThreeFloats a, double x, long n, ThreeFloats b) =>
        Crowd([i0, i1, i2, i3, i4, i5, d0, d1, d2, d3, d4, d5, d6, i6, x, n], a, b);
    [UnmanagedCallersOnly] static FourFloats Few(float single, FourFloats a, sbyte small, FourFloats b) => Few<FourFloats>(single, a, small, b);
    [UnmanagedCallersOnly] static FourFloats Crowd(long i0, long i1, long i2, long i3, long i4, long i5, double d0, double d1, double d2, double d3, double d4, double d5, double d6, long i6, FourFloats a, double x, long n, FourFloats b) =>
        Crowd([i0, i1, i2, i3, i4, i5, d0, d1, d2, d3, d4, d5, d6, i6, x, n], a, b);
    [UnmanagedCallersOnly] static FiveFloats Few(float single, FiveFloats a, sbyte small, FiveFloats b) => Few<FiveFloats>(single, a, small, b);
    [UnmanagedCallersOnly] static FiveFloats Crowd(long i0, long i1, long i2, long i3, long i4, long i5, double d0, double d1, double d2, double d3, double d4, double d5, double d6, long i6, FiveFloats a, double x, long n, FiveFloats b) =>
        Crowd([i0, i1, i2, i3, i4, i5, d0, d1, d2, d3, d4, d5, d6, i6, x, n], a, b);
    [UnmanagedCallersOnly] static TwoDoubles Few(float single, TwoDoubles a, sbyte small, TwoDoubles b) => Few<TwoDoubles>(single, a, small, b);
    [UnmanagedCallersOnly] static TwoDoubles Crowd(long i0, long i1, long i2, long i3, long i4, long i5, double d0, double d1, double d2, double d3, double d4, double d5, double d6, long i6, TwoDoubles a, double x, long n, TwoDoubles b) =>
        Crowd([i0, i1, i2, i3, i4, i5, d0, d1, d2, d3, d4, d5, d6, i6, x, n], a, b);
    [UnmanagedCallersOnly] static FourDoubles Few(float single, FourDoubles a, sbyte small, FourDoubles b) => Few<FourDoubles>(single, a, small, b);
    [UnmanagedCallersOnly] static FourDoubles Crowd(long i0, long i1, long i2, long i3, long i4, long i5, double d0, double d1, double d2, double d3, double d4, double d5, double d6, long i6, FourDoubles a, double x, long n, FourDoubles b) =>
        Crowd([i0, i1, i2, i3, i4, i5, d0, d1, d2, d3, d4, d5, d6, i6, x, n], a, b);
    [UnmanagedCallersOnly] static FloatAndDouble Few(float single, FloatAndDouble a, sbyte small, FloatAndDouble b) => Few<FloatAndDouble>(single, a, small, b);
    [UnmanagedCallersOnly] static FloatAndDouble Crowd(long i0, long i1, long i2, long i3, long i4, long i5, double d0, double d1, double d2, double d3, double d4, double d5, double d6, long i6, FloatAndDouble a, double x, long n, FloatAndDouble b) =>
        Crowd([i0, i1, i2, i3, i4, i5, d0, d1, d2, d3, d4, d5, d6, i6, x, n], a, b);
    [UnmanagedCallersOnly] static IntAndFloats Few(float single, IntAndFloats a, sbyte small, IntAndFloats b) => Few<IntAndFloats>(single, a, small, b);
    [UnmanagedCallersOnly] static IntAndFloats Crowd(long i0, long i1, long i2, long i3, long i4, long i5, double d0, double d1, double d2, double d3, double d4, double d5, double d6, long i6, IntAndFloats a, double x, long n, IntAndFloats b) =>
        Crowd([i0, i1, i2, i3, i4, i5, d0, d1, d2, d3, d4, d5, d6, i6, x, n], a, b);
    [UnmanagedCallersOnly] static ThreeBytes Few(float single, ThreeBytes a, sbyte small, ThreeBytes b) => Few<ThreeBytes>(single, a, small, b);
    [UnmanagedCallersOnly] static ThreeBytes Crowd(long i0, long i1, long i2, long i3, long i4, long i5, double d0, double d1, double d2, double d3, double d4, double d5, double d6, long i6, ThreeBytes a, double x, long n, ThreeBytes b) =>
        Crowd([i0, i1, i2, i3, i4, i5, d0, d1, d2, d3, d4, d5, d6, i6, x, n], a, b);
    [UnmanagedCallersOnly] static TwoLongs Few(float single, TwoLongs a, sbyte small, TwoLongs b) => Few<TwoLongs>(single, a, small, b);
    [UnmanagedCallersOnly] static TwoLongs Crowd(long i0, long i1, long i2, long i3, long i4, long i5, double d0, double d1, double d2, double d3, double d4, double d5, double d6, long i6, TwoLongs a, double x, long n, TwoLongs b) =>
        Crowd([i0, i1, i2, i3, i4, i5, d0, d1, d2, d3, d4, d5, d6, i6, x, n], a, b);
    [UnmanagedCallersOnly] static ThreeLongs Few(float single, ThreeLongs a, sbyte small, ThreeLongs b) => Few<ThreeLongs>(single, a, small, b);
    [UnmanagedCallersOnly] static ThreeLongs Crowd(long i0, long i1, long i2, long i3, long i4, long i5, double d0, double d1, double d2, double d3, double d4, double d5, double d6, long i6, ThreeLongs a, double x, long n, ThreeLongs b) =>
        Crowd([i0, i1, i2, i3, i4, i5, d0, d1, d2, d3, d4, d5, d6, i6, x, n], a, b);

    static void Main()
    {
        Relay<OneFloat>(new(1.5f), new(-2), (delegate* unmanaged<float, OneFloat, sbyte, OneFloat, OneFloat>)&Few,
            (delegate* unmanaged<long, long, long, long, long, long, double, double, double, double, double, double, double, long, OneFloat, double, long, OneFloat, OneFloat>)&Crowd);
        Relay<ThreeFloats>(new(1, 2, 3), new(4, 5, 6), (delegate* unmanaged<float, ThreeFloats, sbyte, ThreeFloats, ThreeFloats>)&Few,
            (delegate* unmanaged<long, long, long, long, long, long, double, double, double, double, double, double, double, long, ThreeFloats, double, long, ThreeFloats, ThreeFloats>)&Crowd);
        Relay<FourFloats>(new(1, 2, 3, 4), new(5, 6, 7, 8), (delegate* unmanaged<float, FourFloats, sbyte, FourFloats, FourFloats>)&Few,
            (delegate* unmanaged<long, long, long, long, long, long, double, double, double, double, double, double, double, long, FourFloats, double, long, FourFloats, FourFloats>)&Crowd);
        Relay<FiveFloats>(new(1, 2, 3, 4, 5), new(6, 7, 8, 9, 10), (delegate* unmanaged<float, FiveFloats, sbyte, FiveFloats, FiveFloats>)&Few,
            (delegate* unmanaged<long, long, long, long, long, long, double, double, double, double, double, double, double, long, FiveFloats, double, long, FiveFloats, FiveFloats>)&Crowd);
        Relay<TwoDoubles>(new(1, 2), new(3, 4), (delegate* unmanaged<float, TwoDoubles, sbyte, TwoDoubles, TwoDoubles>)&Few,
            (delegate* unmanaged<long, long, long, long, long, long, double, double, double, double, double, double, double, long, TwoDoubles, double, long, TwoDoubles, TwoDoubles>)&Crowd);
        Relay<FourDoubles>(new(new(1, 2), new(3, 4)), new(new(5, 6), new(7, 8)), (delegate* unmanaged<float, FourDoubles, sbyte, FourDoubles, FourDoubles>)&Few,
            (delegate* unmanaged<long, long, long, long, long, long, double, double, double, double, double, double, double, long, FourDoubles, double, long, FourDoubles, FourDoubles>)&Crowd);
        Relay<FloatAndDouble>(new(1, 2), new(3, 4), (delegate* unmanaged<float, FloatAndDouble, sbyte, FloatAndDouble, FloatAndDouble>)&Few,
            (delegate* unmanaged<long, long, long, long, long, long, double, double, double, double, double, double, double, long, FloatAndDouble, double, long, FloatAndDouble, FloatAndDouble>)&Crowd);
        Relay<IntAndFloats>(new(-1, 2, 3), new(4, 5, 6), (delegate* unmanaged<float, IntAndFloats, sbyte, IntAndFloats, IntAndFloats>)&Few,
            (delegate* unmanaged<long, long, long, long, long, long, double, double, double, double, double, double, double, long, IntAndFloats, double, long, IntAndFloats, IntAndFloats>)&Crowd);
        Relay<ThreeBytes>(new(1, 2, 255), new(4, 5, 6), (delegate* unmanaged<float, ThreeBytes, sbyte, ThreeBytes, ThreeBytes>)&Few,
            (delegate* unmanaged<long, long, long, long, long, long, double, double, double, double, double, double, double, long, ThreeBytes, double, long, ThreeBytes, ThreeBytes>)&Crowd);
        Relay<TwoLongs>(new(-1, 1L << 40), new(3, 4), (delegate* unmanaged<float, TwoLongs, sbyte, TwoLongs, TwoLongs>)&Few,
            (delegate* unmanaged<long, long, long, long, long, long, double, double, double, double, double, double, double, long, TwoLongs, double, long, TwoLongs, TwoLongs>)&Crowd);
        Relay<ThreeLongs>(new(1, 2, 3), new(4, 5, 6), (delegate* unmanaged<float, ThreeLongs, sbyte, ThreeLongs, ThreeLongs>)&Few,
            (delegate* unmanaged<long, long, long, long, long, long, double, double, double, double, double, double, double, long, ThreeLongs, double, long, ThreeLongs, ThreeLongs>)&Crowd);
    }
}
