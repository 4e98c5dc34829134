using System.Runtime.CompilerServices;

public sealed class Node
{
    public Node? Left, Right;

    public static Node Tree(int depth) => depth == 0 ? new() : new() { Left = Tree(depth - 1), Right = Tree(depth - 1) };
}

public static class Stages
{
    static readonly int[] numbers = new int[1000];
    static object? kept, latest;

    public static int Loop(int count)
    {
        int sum = 0;
        for (int i = 0; i < count; i++)
            sum += numbers[i % 1000] ^ i;
        return sum;
    }

    public static int Calls(int count)
    {
        int sum = 0;
        for (int i = 0; i < count; i++)
            sum = Add(sum, i);
        return sum;
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    public static int Add(int a, int b) => a + b;

    public static int Objects(int count)
    {
        for (int i = 0; i < count; i++)
            latest = new Node();
        return count;
    }

    public static int Arrays(int count)
    {
        for (int i = 0; i < count; i++)
            latest = new int[i % 64];
        return count;
    }

    public static void Keep(int depth) => kept = Node.Tree(depth);

    public static void Grow(int depth) => latest = Node.Tree(depth);
}
