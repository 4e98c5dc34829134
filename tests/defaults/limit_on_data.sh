#!/bin/sh
# Under a limit on data of 2 GB, a program can use 600 MB of heap, or 100 threads.
. "$(dirname "$0")/prelude"

cat > app.cs <<'END'
using System;
using System.Collections.Generic;
using System.Threading;

var (kept, count) = (new List<byte[]>(), 0);
try
{
    if (args[0] == "heap") for (; count < 600; count++) kept.Add(new byte[1 << 20]);
    else for (; count < 100; count++) new Thread(() => Thread.Sleep(-1)) { IsBackground = true }.Start();
}
catch (OutOfMemoryException)
{
    kept.Clear();
}
Console.WriteLine(count);
END
csc -out:app/app.dll app.cs
config
# shellcheck disable=SC3045 # Every shell in use has it.
ulimit -d 2000000
same "megabytes" app/app.dll heap
same "threads" app/app.dll threads
exit $failed
