#!/bin/sh
# .NET's own tools attach to a running program, and show its stacks, its counters, where its time goes, and its heap.
# Only its owner may use the port, which can be switched off and is gone after the program.
. "$(dirname "$0")/prelude"

tools=$HOME/.cache/ilrun-tests/dotnet-diagnostics-11.0.100
conda=$(command -v micromamba || command -v conda) || { echo "the tools are installed with micromamba or conda" && exit 1; }
[ -d "$tools" ] || "$conda" create -qy -p "$tools" -c conda-forge --no-deps dotnet-diagnostics=11.0.100
cat > app.cs <<'END'
using System;
using System.Diagnostics.Metrics;
using System.IO;
using System.Linq;
using System.Runtime.CompilerServices;
using System.Threading;

class Parcel { }

class Depot
{
    static readonly Parcel[] parcels = Enumerable.Range(0, 4711).Select(_ => new Parcel()).ToArray();
    static readonly Meter meter = new("Depot");
    static double weight;

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void WaitForLorry() { for (; ; ) Thread.Sleep(-1); }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Weigh() { for (int i = 0; i < 3_000_000; i++) weight += Math.Sqrt(i); }

    static readonly object door = new(), ramp = new();
    static readonly Barrier both = new(2);

    static void Load() { lock (door) { both.SignalAndWait(); lock (ramp) { } } }
    static void Unload() { lock (ramp) { both.SignalAndWait(); lock (door) { } } }

    static void Main()
    {
        foreach (var side in new ThreadStart[] { Load, Unload }) new Thread(side) { IsBackground = true }.Start();
        meter.CreateObservableGauge("parcels.waiting", () => parcels.Length);
        new Thread(WaitForLorry) { IsBackground = true }.Start();
        for (File.WriteAllText("ready", ""); !File.Exists("stop"); Thread.Sleep(1)) Weigh();
    }
}
END
csc -optimize -out:app/app.dll app.cs
config
export TMPDIR="$work"
trap 'kill $! 2> /dev/null || true; rm -rf "$work"' EXIT
fail() { failed=1 && echo "$1"; }
ports() { find . -name 'dotnet-diagnostic-*-socket' -type s "$@" | grep "diagnostic-$!-"; }
start() {
    rm -f ready stop
    env "$@" app/app.dll &
    timeout 30 sh -c 'until [ -e ready ]; do sleep 0.1; done' || { echo "the program did not start" && exit 1; }
}
finish() { touch stop; wait $! || fail "the program did not survive"; }
tool() { name=$1 && shift; timeout -k 5 40 "$DOTNET_ROOT/dotnet" "$tools/libexec/dotnet-diagnostics/dotnet-$name.dll" "$@" 2>&1 || true; }
shows() { grep -qE "$2" "$3" 2> /dev/null || { fail "dotnet-$1 does not show $2 under $tier" && head -n 30 "$3"; }; }

for tier in tiered interp jit; do
    start "$ILRUN" --tier $tier
    [ -n "$(ports -perm 600)" ] || { echo "there is no port that only its owner may use" && exit 1; }
    tool stack report -p $! > stacks
    for frame in WaitForLorry Load Unload; do shows stack "app!Depot.$frame\(\)" stacks; done
    # Under jit, the class library's metrics are compiled first.
    [ $tier = jit ] && seconds=8 || seconds=4
    tool counters collect -p $! --counters Depot,System.Runtime --duration "00:00:0$seconds" -o counters.csv > /dev/null
    shows counters 'parcels.waiting.*,4711' counters.csv
    shows counters 'dotnet.gc.collections' counters.csv
    tool trace collect -p $! --duration 00:00:02 -o run.nettrace > /dev/null
    tool trace report run.nettrace topN -n 5 > top
    shows trace 'Depot.Weigh.* [1-9][0-9][.0-9]*% *$' top
    tool gcdump report -p $! > heap
    shows gcdump '4,?711 +Parcel' heap
    finish
    [ -z "$(ports)" ] || fail "the port outlives the program"
    rm -f counters.csv run.nettrace*
done

start DOTNET_EnableDiagnostics=0 "$ILRUN"
[ -z "$(ports)" ] || fail "DOTNET_EnableDiagnostics=0 leaves the port open"
finish
exit $failed
