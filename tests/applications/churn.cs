// Compiles and drops as many expressions as the argument says, and tells whether the process went on growing.
using System;
using System.Linq.Expressions;

const int Allowance = 8 << 20;
int rounds = int.Parse(args[0]);
var input = Expression.Parameter(typeof(int));
long settled = 0;
for (int round = 0; round < rounds; round++)
{
    var text = Expression.Constant($"round {round} " + new string('.', 200));
    var body = Expression.Divide(Expression.Property(text, "Length"), input);
    var compiled = Expression.Lambda<Func<int, int>>(body, input).Compile();
    for (int call = round % 100 == 0 ? 3000 : 1; call > 0; call--) compiled(call);
    try { compiled(round % 50); }
    catch (DivideByZeroException) { }
    if (round % 1000 == 0)
    {
        GC.Collect();
        GC.WaitForPendingFinalizers();
    }
    if (round == rounds / 3) settled = Environment.WorkingSet;
}
long growth = Environment.WorkingSet - settled;
Console.WriteLine(growth < Allowance ? "bounded" : $"grew by {growth >> 10} KiB");
