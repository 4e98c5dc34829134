#!/bin/sh
# A hot method of 1,000 try/finally statements in a row needs less than 250 MB. The memory to compile it must not grow with their square.
. "$(dirname "$0")/prelude"

{
    echo 'using System; using System.IO; using System.Linq; using System.Threading;'
    echo 'static class Program { static int Steps(int n) { int total = 0;'
    for i in $(seq 1000); do echo "try { total /= n; } finally { total += $i; }"; done
    cat <<'END'
return total; }
static void Main()
{
    for (int round = 0; round < 40; round++)
    {
        for (int i = 0; i < 100; i++) Steps(3);
        Thread.Sleep(100);
    }
    int peak = int.Parse(File.ReadLines("/proc/self/status").First(line => line.StartsWith("VmHWM"))[6..^2]) / 1024;
    Console.WriteLine(peak < 250 ? "under 250 MB" : $"{peak} MB");
} }
END
} > app.cs
csc -optimize+ -out:app/app.dll app.cs
config
same "peak memory" app/app.dll
exit $failed
