// A filter runs before the handlers inside it. They see what it wrote, even in a loop that itself writes none of it.
using System;
using System.Runtime.CompilerServices;

class Program
{
    const int Turns = 40;
    static int shared, seen;
    static readonly int[] few = new int[Turns - 1];
    int field;

    [MethodImpl(MethodImplOptions.NoInlining)]
    static int Argument(int value, int[] items)
    {
        int last = 0;
        try
        {
            for (int i = 0; i < Turns; i++)
            {
                try { last += items[i]; }
                finally { last += value; }
            }
        }
        catch (IndexOutOfRangeException) when ((value += 1000) > 0) { }
        return last;
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Static(int[] items)
    {
        int sum = shared;
        for (int i = 0; i < Turns; i++)
        {
            try { sum += items[i]; }
            finally { seen = sum += shared; }
        }
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    int Field(int divisor)
    {
        int sum = field;
        for (int i = 0; i < Turns; i++)
        {
            sum += field;
            try { sum += i / divisor; }
            catch when (++field > 0) { }
        }
        return sum;
    }

    static void Main()
    {
        int arguments = 0, statics = 0, fields = 0;
        for (int round = 0; round < 15; round++)
        {
            arguments += Argument(1, few);
            shared = 1;
            try { Static(few); }
            catch (IndexOutOfRangeException) when ((shared = 1000) > 0) { statics += seen; }
            fields += new Program().Field(round % 7);
        }
        Console.WriteLine($"{arguments} {statics} {fields}");
    }
}
