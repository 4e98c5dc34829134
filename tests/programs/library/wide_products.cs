// Decimal arithmetic multiplies 64 bits by 32, and the narrow factor must not be taken as signed.
using System;
using System.Globalization;

CultureInfo.CurrentCulture = CultureInfo.InvariantCulture;
decimal[] values = [decimal.MinValue, 0.4157366159m, 60596869520933069.9m, 8063773.1275438997671m, 4294967295m, 1e-28m];
foreach (decimal a in values)
{
    foreach (decimal b in values)
        Console.WriteLine($"{Try(() => a * b)} {Try(() => a / b)} {Try(() => a % b)}");
}
Console.WriteLine($"{Math.BigMul(ulong.MaxValue, 0x8000_0000UL, out ulong low)} {low}");
Console.WriteLine($"{Math.BigMul(long.MinValue, -3, out long signedLow)} {signedLow}");

static string Try(Func<decimal> operation)
{
    try { return operation().ToString(); }
    catch (OverflowException) { return "overflow"; }
}
