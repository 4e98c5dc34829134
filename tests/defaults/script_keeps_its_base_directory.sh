#!/bin/sh
# What a script has saved in AppContext.BaseDirectory is still there after the script is edited, as under `dotnet run`.
. "$(dirname "$0")/prelude"
export XDG_CACHE_HOME="$work/cache" XDG_DATA_HOME="$work"
cat > notes.cs <<'END'
var file = Path.Combine(AppContext.BaseDirectory, "notes.txt");
File.AppendAllLines(file, args);
Console.WriteLine(string.Join(",", File.ReadAllLines(file)));
END
on_dotnet() { "$DOTNET_ROOT/dotnet" run --disable-build-servers -p:PublishAot=false --file notes.cs -- "$@" | tail -n 1; }
on_dotnet first > /dev/null && "$ILRUN" notes.cs first > /dev/null
echo '// a comment' >> notes.cs
wanted=$(on_dotnet second) got=$("$ILRUN" notes.cs second)
[ "$wanted" = "$got" ] || { printf 'dotnet: %s\nilrun:  %s\n' "$wanted" "$got"; exit 1; }
