#!/bin/sh
# Under a limit on data or on addresses, a program that takes heap or threads without end gets a fair share of the limit,
# then an OutOfMemoryException, and can go on.
. "$(dirname "$0")/prelude"

cat > app.cs <<'END'
using System;
using System.Collections.Generic;
using System.Threading;

var (kept, count) = (new List<byte[]>(), 0);
try
{
    if (args[0] == "heap") for (; ; count++) kept.Add(new byte[1 << 20]);
    else for (; ; count++) new Thread(() => Thread.Sleep(-1)) { IsBackground = true }.Start();
}
catch (OutOfMemoryException)
{
    kept.Clear();
}
Console.WriteLine(count);
END
csc -out:app/app.dll app.cs
config
at_least() {
    # shellcheck disable=SC3045 # Every shell in use has these.
    got=$(ulimit -s 8192 && ulimit "$1" 2000000 && "$ILRUN" app/app.dll "$2" 2>&1) || true
    [ "$got" -ge "$3" ] || { failed=1; echo "ulimit $1, $2: $got"; }
}
at_least -d heap 1300
at_least -d threads 150
at_least -v heap 800
at_least -v threads 20
exit $failed
