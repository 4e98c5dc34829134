// Makes terrain from a seed: 64-bit mixing, rotations, unsigned division and interpolation in doubles.
using System;

static class Program
{
    static ulong Rotate(ulong bits, int count) { return bits << count | bits >> (64 - count); }

    static ulong Mix(long x, long y, ulong seed)
    {
        ulong bits = seed ^ (ulong)x * 0x9E3779B97F4A7C15 ^ Rotate((ulong)y * 0xC2B2AE3D27D4EB4F, 31);
        bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9;
        return bits ^ bits >> 27;
    }

    static double Corner(long x, long y, ulong seed) { return (long)(Mix(x, y, seed) % 1000) / 1000.0; }

    static double Height(double x, double y, ulong seed)
    {
        long left = (long)Math.Floor(x), top = (long)Math.Floor(y);
        double across = x - left, down = y - top;
        double upper = Corner(left, top, seed) * (1 - across) + Corner(left + 1, top, seed) * across;
        double lower = Corner(left, top + 1, seed) * (1 - across) + Corner(left + 1, top + 1, seed) * across;
        return upper * (1 - down) + lower * down;
    }

    static void Main(string[] args)
    {
        int scale = args.Length > 0 ? int.Parse(args[0]) : 100;
        long water = 0, hills = 0;
        for (ulong seed = 1; seed <= (ulong)(5 * scale); seed++)
            for (int y = 0; y < 128; y++)
                for (int x = 0; x < 128; x++)
                {
                    double height = Height(x / 16.0 - 4, y / 16.0 - 4, seed);
                    if (height <= 0.3) water++;
                    else if (height >= 0.7) hills++;
                }
        Console.WriteLine(water + " water, " + hills + " hills");
    }
}
