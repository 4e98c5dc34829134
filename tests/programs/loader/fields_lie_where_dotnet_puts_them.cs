// Offsets, sizes and alignments are dotnet's: under packing, after a parent's last field, and for wide integers.
using System;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Runtime.Intrinsics;

class Parent { public byte First; }
class Child : Parent { public long Wide; public int Middle; public short Short; public byte Small; }

[StructLayout(LayoutKind.Sequential, Pack = 1)] struct Packed1 { public byte A; public long B; }
[StructLayout(LayoutKind.Sequential, Pack = 2)] struct Packed2 { public byte A; public long B; public byte C; }
[StructLayout(LayoutKind.Sequential, Size = 13)] struct Sized { public int A; }
[StructLayout(LayoutKind.Auto)] struct Reordered { public byte A; public long B; public short C; }
struct Padded { public long A; public byte B; }
struct AfterByte<T> { public byte Byte; public T Value; }

static class Program
{
    static nint Distance<T>(ref byte from, ref T to) => Unsafe.ByteOffset(ref from, ref Unsafe.As<T, byte>(ref to));

    static void Show<T>()
    {
        AfterByte<T> holder = default;
        Console.WriteLine($"{typeof(T).Name}: size {Unsafe.SizeOf<T>()}, after a byte at {Distance(ref holder.Byte, ref holder.Value)}");
    }

    static void Main()
    {
        Show<Packed1>(); Show<Packed2>(); Show<Sized>(); Show<Reordered>(); Show<Padded>();
        Show<Int128>(); Show<UInt128>(); Show<Vector128<int>>(); Show<decimal>(); Show<Guid>(); Show<short?>();

        var child = new Child();
        ref byte first = ref child.First;
        Console.WriteLine($"Child: {Distance(ref first, ref child.Small)} {Distance(ref first, ref child.Short)} " +
            $"{Distance(ref first, ref child.Middle)} {Distance(ref first, ref child.Wide)}");
    }
}
