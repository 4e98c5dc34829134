#!/bin/sh
# When the FILE of --trace or --stats-json is forgotten, the program that is taken for it is not overwritten.
. "$(dirname "$0")/prelude"
export XDG_CACHE_HOME="$work/cache"
echo 'Console.WriteLine(new FileInfo(args[0]).Length);' > original
echo 'public class Subject { }' > subject.cs && csc -t:library -out:subject.dll subject.cs
for option in --trace --stats-json; do
    cp original size.cs
    "$ILRUN" $option size.cs subject.dll > said 2>&1 || true
    cmp -s original size.cs || { failed=1; echo "ilrun $option size.cs subject.dll overwrote size.cs, and said: $(cat said)"; }
done
cp subject.dll size.exe && printf '#!/usr/bin/env ilrun\nreturn 0;\n' > tool
for program in size.exe tool; do
    cp $program original
    for command in "--trace $program app.cs" "dis --run --stats-json $program app.cs Main" \
        "bench --method Run --json $program app.cs" "bench --method Run --report $program app.cs"; do
        # shellcheck disable=SC2086 # The command is split into its words.
        "$ILRUN" $command > said 2>&1 || true
        { cmp -s original $program && grep -q "this is a program" said; } || { failed=1; echo "ilrun $command said: $(cat said)"; }
    done
done
exit $failed
