#!/bin/sh
# `bench --against dotnet` says so when the assembly is a Debug build, which dotnet does not optimise and ilrun does.
. "$(dirname "$0")/prelude"
export XDG_CACHE_HOME="$work/cache"
echo 'class Work { static int Sum() { int sum = 0; for (int i = 0; i < 999; i++) sum += i; return sum; } static void Main() { } }' > app.cs
csc -debug:portable -optimize- -out:app/app.dll app.cs && config
"$ILRUN" bench app/app.dll --method Work.Sum --tier tiered --against dotnet --processes 1 --time 0.2 > said 2>&1
grep -q 'app is a Debug build' said || { cat said; exit 1; }
