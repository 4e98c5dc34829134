#!/bin/sh
# Runaway recursion on the main thread is reported in less than 200 MB, so that a small container shows the message and is not killed first.
. "$(dirname "$0")/prelude"

cat > app.cs <<'END'
static class Program
{
    static int Count(int n) => Count(n + 1) + 1;
    static int Main() => Count(0);
}
END
csc -optimize+ -out:app/app.dll app.cs
config
# shellcheck disable=SC3045 # Every shell on Linux has it.
ulimit -c 0
/usr/bin/time -q -o peak -f %M "$ILRUN" app/app.dll 2> errors || true
grep -q "Stack overflow" errors
echo "$(($(cat peak) / 1024)) MB"
[ "$(cat peak)" -lt 204800 ]
