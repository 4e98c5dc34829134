#!/bin/sh
# A bundle behaves as the built program does with the files beside it.
. "$(dirname "$0")/prelude"
cat > app.cs <<'END'
using System; using System.IO;
string settings = Path.Combine(AppContext.BaseDirectory, "appsettings.json");
Console.WriteLine(File.Exists(settings) ? File.ReadAllText(settings).Trim() : "built-in defaults");
END
csc -out:app/app.dll app.cs && config
echo '{"RequireLogin": true}' > app/appsettings.json
"$ILRUN" bundle app/app.dll -o out > said 2>&1
wanted=$("$DOTNET_ROOT/dotnet" app/app.dll) got=$(out/app)
[ "$wanted" = "$got" ] || { printf 'dotnet: %s\nbundle: %s\n' "$wanted" "$got"; cat said; exit 1; }
