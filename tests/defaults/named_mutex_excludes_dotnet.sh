#!/bin/sh
# A named mutex that a process on dotnet holds keeps out the same program on ilrun.
. "$(dirname "$0")/prelude"
cat > app.cs <<'END'
using System; using System.Diagnostics; using System.Threading;
using var only = new Mutex(false, @"Global\" + args[0]);
if (!only.WaitOne(0)) { Console.WriteLine("already running"); return; }
if (args.Length > 1) Process.Start(args[1], [typeof(Program).Assembly.Location, args[0]]).WaitForExit();
else Console.WriteLine("running beside the owner");
only.ReleaseMutex();
END
csc -out:app/app.dll app.cs && config
got=$("$DOTNET_ROOT/dotnet" app/app.dll "nightly-job-$$" "$ILRUN")
[ "$got" = "already running" ] || { echo "ilrun: $got"; exit 1; }
