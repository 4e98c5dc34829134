#!/usr/bin/env ilrun
// Draws the Mandelbrot set, and beside each row the speed at which it was computed. The first rows are interpreted.
// Meanwhile the hot loop is compiled in the background, and the bars jump when the program moves into that code.
//
//   ilrun examples/mandelbrot.cs [iterations]
//   ilrun --tier interp examples/mandelbrot.cs     to compare
using System.Diagnostics;
using System.Text;

const int Columns = 56, Rows = 24, Samples = 4, BarLength = 12;
const double Left = -2.15, Top = -1.2, PixelSize = 0.05;

int limit = 20_000;
if (args.Length > 0 && !(int.TryParse(args[0], out limit) && limit > 0))
{
    Console.Error.WriteLine("usage: mandelbrot.cs [iterations]");
    return 2;
}

bool colour = !Console.IsOutputRedirected && Environment.GetEnvironmentVariable("NO_COLOR") is null or "";
var upper = new double[Columns];
var lower = new double[Columns];
long totalSteps = 0;
double totalSeconds = 0, slowest = double.MaxValue, fastest = 0;

Console.WriteLine("million steps a second".PadLeft(Columns + BarLength + 8));
for (int row = 0; row < Rows; row++)
{
    // A character is two pixels tall.
    long start = Stopwatch.GetTimestamp();
    long steps = Scan(2 * row, limit, upper) + Scan(2 * row + 1, limit, lower);
    double seconds = (double)(Stopwatch.GetTimestamp() - start) / Stopwatch.Frequency;

    double speed = steps / seconds / 1e6;
    (totalSteps, totalSeconds) = (totalSteps + steps, totalSeconds + seconds);
    (slowest, fastest) = (Math.Min(slowest, speed), Math.Max(fastest, speed));

    var line = new StringBuilder();
    for (int column = 0; column < Columns; column++)
    {
        if (colour) line.Append($"\e[38;2;{Rgb(upper[column])};48;2;{Rgb(lower[column])}m▀\e[0m");
        else line.Append(" .:-=+*#%@"[(int)((upper[column] + lower[column]) * 4.99)]);
    }
    string bar = new(colour ? '■' : '#', Math.Min(BarLength, (int)Math.Ceiling(speed / 40)));
    Console.WriteLine($"{line} |{speed,5:F0} {bar}");
}
Console.WriteLine($"{totalSteps / 1e6:F0} million steps in {totalSeconds:F2} s. "
    + $"The fastest row ran {fastest / slowest:F0} times as fast as the slowest.");
return 0;

// Fills a line of pixels with their depth, from 0 far outside the set to 1 within it. Returns the steps taken.
static long Scan(int y, int limit, double[] depths)
{
    long total = 0;
    for (int x = 0; x < depths.Length; x++)
    {
        double depth = 0;
        for (int sample = 0; sample < Samples * Samples; sample++)
        {
            double dx = (sample % Samples + 0.5) / Samples, dy = (sample / Samples + 0.5) / Samples;
            int steps = StepsToEscape(new Point(Left + (x + dx) * PixelSize, Top + (y + dy) * PixelSize), limit);
            depth += steps == limit ? 1 : steps / (steps + 20.0);
            total += steps;
        }
        depths[x] = depth / (Samples * Samples);
    }
    return total;
}

static int StepsToEscape(Point c, int limit)
{
    int steps = 0;
    for (Point z = c; steps < limit && z.SquaredLength <= 4; z = z * z + c) steps++;
    return steps;
}

// From night blue through gold to black.
static string Rgb(double depth)
{
    double rest = 1 - depth;
    int Channel(double level) => (int)(255 * Math.Min(1, level));
    return $"{Channel(9 * rest * depth * depth)};{Channel(14 * rest * rest * depth * depth)};"
        + $"{Channel(0.15 * rest + 7 * rest * rest * rest * depth)}";
}

// The compiler inlines these operators and keeps both fields in registers.
readonly record struct Point(double X, double Y)
{
    public double SquaredLength => X * X + Y * Y;
    public static Point operator +(Point a, Point b) => new(a.X + b.X, a.Y + b.Y);
    public static Point operator *(Point a, Point b) => new(a.X * b.X - a.Y * b.Y, a.X * b.Y + a.Y * b.X);
}
