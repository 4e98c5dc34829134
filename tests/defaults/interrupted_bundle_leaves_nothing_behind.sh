#!/bin/sh
# After `ilrun bundle` is killed and run again, the output's parent holds the bundle and no staging folder. dotnet has no counterpart.
. "$(dirname "$0")/prelude"

echo 'System.Console.WriteLine("hello");' > app.cs
csc -out:app/app.dll app.cs
config
mkdir dist
"$ILRUN" bundle app/app.dll -o dist/out 2> /dev/null &
bundler=$!
while set -- dist/.[!.]*; [ ! -e "$1" ] && [ ! -e dist/out ] && kill -0 $bundler; do :; done
kill -9 $bundler 2> /dev/null || true
wait $bundler 2> /dev/null || true
"$ILRUN" bundle app/app.dll -o dist/out 2> /dev/null
ls -A dist
[ "$(ls -A dist)" = out ]
