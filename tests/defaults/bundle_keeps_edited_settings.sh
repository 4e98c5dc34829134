#!/bin/sh
# Bundling again does not throw away an edit to a file of the earlier bundle.
. "$(dirname "$0")/prelude"
echo 'System.Console.WriteLine(System.AppContext.GetData("Database"));' > app.cs
csc -out:app/app.dll app.cs && config '"configProperties": {"Database": "scratch"}'
"$ILRUN" bundle app/app.dll -o out 2> /dev/null
sed -i 's/scratch/production/' out/app.runtimeconfig.json
[ "$(out/app)" = production ]
"$ILRUN" bundle app/app.dll -o out > said 2>&1 || true
[ "$(out/app)" = production ] || { echo "the edit is gone: $(out/app)"; exit 1; }
