// Each of ARM's scalar instructions where it is supported, and elsewhere a loop that says what it does.
using System;
using System.Numerics;
using System.Runtime.Intrinsics.Arm;

static class Program
{
    static uint Crc(uint polynomial, uint crc, ulong data, int bits)
    {
        for (int bit = 0; bit < bits; bit++) crc = crc >> 1 ^ (((crc ^ data >> bit) & 1) != 0 ? polynomial : 0);
        return crc;
    }

    static ulong Reversed(ulong value, int bits)
    {
        ulong result = 0;
        for (int bit = 0; bit < bits; bit++) result = result << 1 | value >> bit & 1;
        return result;
    }

    static int Run(ulong value, int from, ulong bit)
    {
        int count = 0;
        while (count <= from && (value >> from - count & 1) == bit) count++;
        return count;
    }

    static void Main()
    {
        const uint Zip = 0xEDB88320, Castagnoli = 0x82F63B78;
        bool arm = ArmBase.Arm64.IsSupported, sums = Crc32.Arm64.IsSupported;
        if (arm) ArmBase.Yield();
        ulong[] values = [0, 1, ulong.MaxValue, 1UL << 63, long.MaxValue, 0x8000_0000, 0x9E37_79B9_7F4A_7C15, 0xFFFF_F000_0012_3456];
        foreach (ulong x in values)
        {
            (uint low, uint crc, ulong y) = ((uint)x, (uint)(x >> 20) + 5, x * 77 - 3);
            Console.WriteLine(string.Join(" ",
                arm ? ArmBase.LeadingZeroCount(low) : Run(x, 31, 0),
                arm ? ArmBase.Arm64.LeadingZeroCount(x) : Run(x, 63, 0),
                arm ? ArmBase.Arm64.LeadingSignCount((int)low) : Run(x, 30, low >> 31),
                arm ? ArmBase.Arm64.LeadingSignCount((long)x) : Run(x, 62, x >> 63),
                arm ? ArmBase.ReverseElementBits(low) : Reversed(x, 32),
                arm ? ArmBase.Arm64.ReverseElementBits(x) : Reversed(x, 64),
                arm ? ArmBase.Arm64.MultiplyHigh(x, y) : (ulong)((BigInteger)x * y >> 64),
                arm ? ArmBase.Arm64.MultiplyHigh((long)x, (long)y) : (long)((BigInteger)(long)x * (long)y >> 64)));
            Console.WriteLine(string.Join(" ",
                sums ? Crc32.ComputeCrc32(crc, (byte)x) : Crc(Zip, crc, x, 8),
                sums ? Crc32.ComputeCrc32(crc, (ushort)x) : Crc(Zip, crc, x, 16),
                sums ? Crc32.ComputeCrc32(crc, low) : Crc(Zip, crc, x, 32),
                sums ? Crc32.Arm64.ComputeCrc32(crc, x) : Crc(Zip, crc, x, 64),
                BitOperations.Crc32C(crc, (byte)x) == Crc(Castagnoli, crc, x, 8),
                BitOperations.Crc32C(crc, (ushort)x) == Crc(Castagnoli, crc, x, 16),
                BitOperations.Crc32C(crc, low) == Crc(Castagnoli, crc, x, 32),
                BitOperations.Crc32C(crc, x) == Crc(Castagnoli, crc, x, 64)));
        }
    }
}
