#!/bin/sh
# The compiled copy of a script of mode 600 cannot be read by other users. `dotnet run` keeps its own in a folder of mode 700.
. "$(dirname "$0")/prelude"
umask 022
export XDG_CACHE_HOME="$work/cache"
echo 'Console.WriteLine("not-a-real-password".Length);' > backup.cs && chmod 600 backup.cs
"$ILRUN" backup.cs > /dev/null
# The search stops at each folder that others may not enter.
open=$(find cache -type d ! -perm -o+x -prune -o -name backup.dll -perm -o+r -print)
[ -z "$open" ] || { echo "anyone can read $open"; exit 1; }
