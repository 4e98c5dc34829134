#!/bin/sh
# On a processor without SSE4.1, as some virtual machines present, rounding is compiled and nothing is warned of.
# It needs qemu-x86_64.
. "$(dirname "$0")/prelude"

cat > app.cs <<'END'
using System;
using System.Runtime.Intrinsics;

double[] magnitudes = [0, 1e-300, 0.3, 0.49999999999999994, 0.5, 0.7, 1, 1.5, 2.5, 8388607.5, 8388609, 4503599627370495.5,
    4503599627370497, 1e300, double.PositiveInfinity, double.NaN];
foreach (double magnitude in magnitudes)
    foreach (double x in new[] { magnitude, -magnitude })
    {
        float y = (float)x;
        var (wide, narrow) = (Vector128.Create(1.5, x), Vector128.Create(1.5f, 2, 3, y));
        double[] results = [Math.Floor(x), Math.Ceiling(x), Math.Truncate(x), Math.Round(x),
            MathF.Floor(y), MathF.Ceiling(y), MathF.Truncate(y), MathF.Round(y),
            Vector128.Floor(wide)[1], Vector128.Ceiling(wide)[1], Vector128.Truncate(narrow)[3], Vector128.Round(narrow)[3]];
        foreach (double result in results) Console.Write($"{result} ");
    }
END
csc -out:app/app.dll app.cs
config
export DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1
wanted=$("$DOTNET_ROOT/dotnet" app/app.dll)
got=$(qemu-x86_64 -cpu qemu64 "$ILRUN" --tier jit app/app.dll 2>&1) || true
[ "$got" = "$wanted" ] || { printf 'dotnet: %s\nilrun:  %s\n' "$wanted" "$got"; exit 1; }
