#!/bin/sh
# A bundle of a C# file is what `dotnet publish` would ship: no DEBUG code, and no pointer to the author's folder.
. "$(dirname "$0")/prelude"
export XDG_CACHE_HOME="$work/cache" XDG_DATA_HOME="$work"
cat > app/gate.cs <<'END'
#if DEBUG
Console.Write("login skipped");
#else
Console.Write("login required");
#endif
Console.WriteLine($", source folder: {AppContext.GetData("EntryPointFileDirectoryPath") ?? "none"}");
END
"$DOTNET_ROOT/dotnet" publish app/gate.cs --disable-build-servers -p:PublishAot=false -o published > /dev/null
"$ILRUN" bundle app/gate.cs -o out 2> /dev/null
wanted=$("$DOTNET_ROOT/dotnet" published/gate.dll) got=$(out/gate)
[ "$wanted" = "$got" ] || { printf 'dotnet: %s\nbundle: %s\n' "$wanted" "$got"; exit 1; }
