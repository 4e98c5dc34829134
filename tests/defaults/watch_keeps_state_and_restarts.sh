#!/bin/sh
# --watch applies an edit while the state lives on, outlasts a mistake, and restarts for what cannot be applied.
set -eu
work=$(mktemp -d) && cd "$work"
cat > game.cs <<'END'
while (true) { Console.WriteLine(World.Tick()); Thread.Sleep(20); }
static class World
{
    static int ticks;
    static string Word() => "first";
    public static string Tick() => $"{Word()} {(ticks++ == 0 ? "fresh" : "kept")}";
}
END
"$ILRUN" --watch game.cs > log 2>&1 &
watcher=$!
trap 'kill "$watcher"; rm -rf "$work"' EXIT

see() {
    for _ in $(seq 1500); do
        if grep -q -F "$1" log; then return; fi
        sleep 0.1
    done
    printf 'never saw: %s\n' "$1" && uniq log && exit 1
}
see "first fresh"
sed -i 's/"first"/second/' game.cs && see "error CS0103"
sed -i 's/second/"second"/' game.cs && see "reloaded World.Word()" && see "second kept"
if grep -q "second fresh" log; then uniq log && exit 1; fi
sed -i 's/int ticks/long ticks/' game.cs && see "changes the field ticks of World" && see "second fresh"
sed -i 's/while (true)/if (true)/' game.cs && see "exited with status 0"
sed -i 's/"second"/"third"/' game.cs && see "third fresh"
