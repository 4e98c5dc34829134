#!/bin/sh
# Each way to write a heap limit gives dotnet's figure, and the same one wins where there are several.
. "$(dirname "$0")/prelude"
echo 'System.Console.WriteLine(System.GC.GetGCMemoryInfo().TotalAvailableMemoryBytes >> 20);' > app.cs
csc -out:app/app.dll app.cs
limit='"System.GC.HeapHardLimit'
for value in '": 2e8' '": " 01440000000 bytes"' 'Percent": "0x10"' \
    "SOHPercent\": 1, ${limit}LOHPercent\": 2, ${limit}POHPercent\": 1, $limit\": 50000000"; do
    config "\"configProperties\": {$limit$value}"
    same "$limit$value" app/app.dll
done
config
echo "{\"runtimeOptions\": {\"configProperties\": {$limit\": 104857600}}}" > app/app.runtimeconfig.dev.json
same "in the development file" app/app.dll
export DOTNET_GCHeapHardLimit='' COMPlus_GCHeapHardLimit=0XC800000
same "with the older prefix" app/app.dll
export COMPlus_GCHeapHardLimit=0 DOTNET_GCTotalPhysicalMemory=40000000
same "as a share of the stated memory" app/app.dll
exit $failed
