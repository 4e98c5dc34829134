// Compiles and drops as many expressions as the argument says, and tells whether the process went on growing.
using System;
using System.Linq.Expressions;

const int Allowance = 4 << 20;
int rounds = int.Parse(args[0]);
var input = Expression.Parameter(typeof(int));
// The heap gives memory back and takes it again, so no single reading tells.
long earlyPeak = 0, lateLow = long.MaxValue;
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
        if (round < rounds / 2) earlyPeak = Math.Max(earlyPeak, Environment.WorkingSet);
        if (round > rounds - rounds / 8) lateLow = Math.Min(lateLow, Environment.WorkingSet);
    }
}
long growth = lateLow - earlyPeak;
Console.WriteLine(growth < Allowance ? "bounded" : $"grew by {growth >> 10} KiB");
