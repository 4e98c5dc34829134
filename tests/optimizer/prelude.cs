// What the cases in `golden/` share. Nothing here calls the class library, so their SSA does not change with its patches.
using System;
using System.Runtime.CompilerServices;

class Cell
{
    public int A, B;
    public Cell Next;
    public volatile int Flag;
}

struct Pair
{
    public int X, Y;
}

abstract class Shape
{
    public abstract int Sides();
}

class Triangle : Shape
{
    public override int Sides() => 3;
}

class Square : Shape
{
    public override int Sides() => 4;
}

partial class Cases
{
    static Cell cell = new Cell(), other = new Cell(), kept;
    static int[] numbers = new int[8], many = new int[40], more = new int[40];
    static byte[] bytes = new byte[64];
    static float[] floats = new float[40];
    static Shape triangle = new Triangle(), square = new Square();

    // A call that may do anything.
    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Opaque() { }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Use(object value) { }
}
