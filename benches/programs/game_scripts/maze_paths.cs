// Finds paths through a maze: arrays of two dimensions, small structs and a ring buffer.
using System;

struct Cell
{
    public readonly short Row, Column;
    public Cell(int row, int column) { Row = (short)row; Column = (short)column; }
    public static Cell operator +(Cell a, Cell b) { return new Cell(a.Row + b.Row, a.Column + b.Column); }
}

static class Program
{
    const int Size = 96;
    static readonly Cell[] Steps = { new Cell(0, 1), new Cell(1, 0), new Cell(0, -1), new Cell(-1, 0) };

    static int Flood(bool[,] walls, int[,] distances, Cell[] ring, Cell start)
    {
        for (int row = 0; row < Size; row++)
            for (int column = 0; column < Size; column++) distances[row, column] = -1;
        int head = 0, tail = 0, farthest = 0;
        distances[start.Row, start.Column] = 0;
        ring[tail++] = start;
        while (head != tail)
        {
            Cell here = ring[head];
            head = (head + 1) % ring.Length;
            foreach (Cell step in Steps)
            {
                Cell next = here + step;
                if (next.Row < 0 || next.Column < 0 || next.Row >= Size || next.Column >= Size) continue;
                if (walls[next.Row, next.Column] || distances[next.Row, next.Column] >= 0) continue;
                farthest = distances[next.Row, next.Column] = distances[here.Row, here.Column] + 1;
                ring[tail] = next;
                tail = (tail + 1) % ring.Length;
            }
        }
        return farthest;
    }

    static void Main(string[] args)
    {
        int scale = args.Length > 0 ? int.Parse(args[0]) : 100;
        var walls = new bool[Size, Size];
        uint seed = 7;
        for (int cell = 0; cell < Size * Size; cell++) walls[cell / Size, cell % Size] = (seed = seed * 1664525 + 1013904223) >> 24 < 60;
        var distances = new int[Size, Size];
        var ring = new Cell[1024];
        long checksum = 0;
        for (int round = 0; round < 15 * scale; round++)
            checksum = checksum * 5 + Flood(walls, distances, ring, new Cell(round % Size, round * 7 % Size));
        Console.WriteLine("checksum " + checksum);
    }
}
