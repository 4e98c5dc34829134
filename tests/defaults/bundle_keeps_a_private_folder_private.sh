#!/bin/sh
# Bundling into a folder of mode 700 leaves it closed to others, and settings of mode 600 are not opened up.
. "$(dirname "$0")/prelude"
umask 022
echo 'System.Console.WriteLine(System.AppContext.GetData("Token"));' > app.cs
csc -out:app/app.dll app.cs && config '"configProperties": {"Token": "not-a-real-token"}'
chmod 600 app/app.runtimeconfig.json && mkdir -m 700 out
"$ILRUN" bundle app/app.dll -o out 2> /dev/null
[ "$(stat -c %a out)" = 700 ] || { failed=1; echo "the folder went from 700 to $(stat -c %a out)"; }
[ "$(stat -c %a out/app.runtimeconfig.json)" = 600 ] || { failed=1; echo "the settings went from 600 to $(stat -c %a out/app.runtimeconfig.json)"; }
exit $failed
