#!/bin/sh
# Racing first runs agree, and a script that is edited and run again meanwhile goes on with its own lines and files.
. "$(dirname "$0")/prelude"
export XDG_CACHE_HOME="$work/cache"
cat > app/job.cs <<'END'
if (args is ["wait"]) { Console.WriteLine("ready"); Console.ReadLine(); }
File.AppendAllText(Path.Combine(AppContext.BaseDirectory, $"{Environment.ProcessId}.run"), "");
Console.WriteLine($"line {new System.Diagnostics.StackFrame(0, true).GetFileLineNumber()}");
END
for run in 1 2 3; do "$ILRUN" app/job.cs > "race$run" & done
wait
mkfifo orders reports
"$ILRUN" app/job.cs wait < orders > reports &
exec 3> orders 4< reports
read -r _ <&4
sed -i '1i // a new first line' app/job.cs
new=$(cd app && "$ILRUN" ../app/job.cs)
echo >&3 && read -r old <&4 && wait
got="$(cat race1 race2 race3 | tr '\n' ,) $old, $new, $(find cache -path '*/bin/*.run' | cut -d/ -f4 | uniq -c | awk '{ print $1 }') runs"
[ "$got" = "line 3,line 3,line 3, line 3, line 4, 5 runs" ] || { echo "$got"; exit 1; }
