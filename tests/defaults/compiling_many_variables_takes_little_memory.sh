#!/bin/sh
# A method of 1,500 variables and as many loops or branches is compiled in less than 200 MB. The memory must not grow with their product.
. "$(dirname "$0")/prelude"

each() { for i in $(seq 1500); do echo "$1" | sed "s/#/$i/g"; done; }
cat > app.cs <<END
struct Pair { public object Name; public long Count; }
static class Program
{
    static int Loops(int n) { int total = 0; $(each 'int v# = n + #;') $(each 'for (int i = 0; i < n; i++) v# += i;') $(each 'total += v#;') return total; }
    static long Structs(int n) { long total = 0; $(each 'Pair v# = default;') $(each 'if (n % # == 0) v#.Count++;') $(each 'total += v#.Count;') return total; }
    static void Main() => System.Console.WriteLine((Loops(3), Structs(360)));
}
END
csc -optimize+ -out:app/app.dll app.cs
config
/usr/bin/time -q -o peak -f %M "$ILRUN" --tier jit app/app.dll > output
echo "$(($(cat peak) / 1024)) MB"
[ "$(cat output)" = "(1134750, 24)" ] && [ "$(cat peak)" -lt 204800 ]
