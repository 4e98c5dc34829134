#!/bin/sh
# The limits for each kind of heap, which dotnet obeys, cap the heap on ilrun too.
. "$(dirname "$0")/prelude"
cat > app.cs <<'END'
using System; using System.Collections.Generic;
var kept = new List<byte[]>();
try { while (kept.Count < 300) kept.Add(new byte[1 << 20]); Console.WriteLine("no limit"); }
catch (OutOfMemoryException) { kept = null; Console.WriteLine("limited"); }
END
csc -out:app/app.dll app.cs
config '"configProperties": {"System.GC.HeapHardLimitSOH": 104857600, "System.GC.HeapHardLimitLOH": 104857600, "System.GC.HeapHardLimitPOH": 20971520}'
same "in runtimeconfig.json" app/app.dll
config
export DOTNET_GCHeapHardLimitSOH=6400000 DOTNET_GCHeapHardLimitLOH=6400000 DOTNET_GCHeapHardLimitPOH=1400000
same "in the environment" app/app.dll
exit $failed
