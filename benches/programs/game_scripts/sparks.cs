// Moves particles that bounce and fade: single-precision arithmetic, comparisons and conversions on an array of structs.
using System;

struct Spark { public float X, Y, SpeedX, SpeedY, Heat; }

static class Program
{
    static float Clamp(float value, float least, float most) { return value < least ? least : value > most ? most : value; }

    static void Step(ref Spark spark, float elapsed)
    {
        spark.SpeedY -= 9.75f * elapsed;
        spark.X += spark.SpeedX * elapsed;
        spark.Y += spark.SpeedY * elapsed;
        if (spark.X <= 0f || spark.X >= 63f) spark.SpeedX = -spark.SpeedX;
        if (spark.Y <= 0f) spark.SpeedY = Math.Abs(spark.SpeedY) * 0.875f;
        spark.X = Clamp(spark.X, 0f, 63f);
        spark.Y = Clamp(spark.Y, 0f, 63f);
        spark.Heat = spark.Heat > 0.125f ? spark.Heat - elapsed : 1f;
    }

    static void Main(string[] args)
    {
        int scale = args.Length > 0 ? int.Parse(args[0]) : 100;
        var sparks = new Spark[2000];
        for (int i = 0; i < sparks.Length; i++) sparks[i] = new Spark { X = i % 63, Y = i % 41, SpeedX = i % 17 - 8, Heat = 1f };
        var screen = new int[64 * 64];
        for (int frame = 0; frame < 150 * scale; frame++)
            for (int i = 0; i < sparks.Length; i++)
            {
                Step(ref sparks[i], 0.015625f);
                screen[(int)sparks[i].Y * 64 + (int)sparks[i].X]++;
            }
        long total = 0;
        foreach (int count in screen) total += count;
        Console.WriteLine("plotted " + total);
    }
}
