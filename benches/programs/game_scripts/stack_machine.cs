// Runs a small program on a stack machine: a switch in a loop, with its state in fields.
using System;

enum Code : byte { Push, Load, Store, Add, Multiply, Remainder, Less, JumpIf, Halt }

sealed class Machine
{
    readonly long[] stack = new long[16], variables = new long[4];
    int top;

    void Push(long value) { stack[top++] = value; }
    long Pop() { return stack[--top]; }

    public long Run(Code[] codes, int[] operands)
    {
        Array.Clear(variables, 0, variables.Length);
        for (int at = 0; ; at++)
            switch (codes[at])
            {
                case Code.Push: Push(operands[at]); break;
                case Code.Load: Push(variables[operands[at]]); break;
                case Code.Store: variables[operands[at]] = Pop(); break;
                case Code.Add: Push(Pop() + Pop()); break;
                case Code.Multiply: Push(Pop() * Pop()); break;
                case Code.Remainder: { long divisor = Pop(); Push(Pop() % divisor); break; }
                case Code.Less: { long bound = Pop(); Push(Pop() < bound ? 1 : 0); break; }
                case Code.JumpIf: if (Pop() != 0) at = operands[at] - 1; break;
                default: return variables[1];
            }
    }
}

static class Program
{
    static void Main(string[] args)
    {
        int scale = args.Length > 0 ? int.Parse(args[0]) : 100;
        Code[] codes =
        {
            Code.Load, Code.Push, Code.Multiply, Code.Load, Code.Add, Code.Push, Code.Remainder, Code.Store,
            Code.Load, Code.Push, Code.Add, Code.Store, Code.Load, Code.Push, Code.Less, Code.JumpIf, Code.Halt,
        };
        int[] operands = { 1, 31, 0, 0, 0, 1000003, 0, 1, 0, 1, 0, 0, 0, 1000, 0, 0, 0 };
        var machine = new Machine();
        long checksum = 0;
        for (int round = 0; round < 100 * scale; round++)
        {
            operands[1] = 31 + round % 7;
            checksum = checksum * 3 + machine.Run(codes, operands);
        }
        Console.WriteLine("checksum " + checksum);
    }
}
