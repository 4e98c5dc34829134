#!/bin/sh
# The options of dotnet's host choose the settings, the manifests, the packages and the framework.
. "$(dirname "$0")/prelude"

mkdir -p packages/lib/1.0.0/lib packages/words/1.0.0/lib/de
echo 'public class Lib {}' > lib.cs
echo '[assembly: System.Reflection.AssemblyCulture("de")]' > german.cs
cat > app.cs <<'END'
using System;
using System.Reflection;

Console.WriteLine(args[0] switch
{
    "library" => Assembly.Load("Lib").Location,
    "satellite" => Assembly.Load("Lib").GetSatelliteAssembly(new("de")).Location,
    _ => AppContext.GetData(args[0]),
});
END
csc -t:library -out:packages/lib/1.0.0/lib/Lib.dll lib.cs
csc -t:library -out:packages/words/1.0.0/lib/de/Lib.resources.dll german.cs
csc -out:app/app.dll app.cs
cat > more.deps.json <<'END'
{"runtimeTarget": {"name": "net"},
 "targets": {"net": {"Lib/1.0.0": {"runtime": {"lib/Lib.dll": {}}},
                     "Words/1.0.0": {"resources": {"lib/de/Lib.resources.dll": {"locale": "de"}}}}},
 "libraries": {"Lib/1.0.0": {"type": "package", "sha512": "", "path": "lib/1.0.0"},
               "Words/1.0.0": {"type": "package", "sha512": "", "path": "words/1.0.0"}}}
END
mkdir -p extra/shared/Microsoft.NETCore.App/10.0.0
cp more.deps.json extra/shared/Microsoft.NETCore.App/10.0.0
config '"configProperties": {"Origin": "other"}'
mv app/app.runtimeconfig.json other.json
config
version=$(basename "$(echo "$DOTNET_ROOT"/shared/Microsoft.NETCore.App/10.* | cut -d ' ' -f 1)")

same --runtimeconfig exec --runtimeconfig other.json app/app.dll Origin
for wanted_file in library satellite APP_CONTEXT_BASE_DIRECTORY; do
    same "--depsfile, $wanted_file" exec --depsfile more.deps.json --additionalprobingpath packages app/app.dll $wanted_file
done
same "--additional-deps, a file" --additional-deps "$PWD/more.deps.json" --additionalprobingpath packages app/app.dll library
same "--additional-deps, a folder" --additional-deps "$PWD/extra" --additionalprobingpath packages app/app.dll library
same --fx-version --fx-version "$version" app/app.dll FX_DEPS_FILE

refused() {
    part=$1 && shift
    if "$DOTNET_ROOT/dotnet" "$@" > /dev/null 2>&1; then failed=1 && echo "dotnet accepts $*"; fi
    "$ILRUN" "$@" 2>&1 | grep -qF -- "$part" || { failed=1; echo "ilrun does not say '$part' for $*"; }
}
refused absent.json exec --runtimeconfig absent.json app/app.dll Origin
refused 10.0.999 --fx-version 10.0.999 app/app.dll Origin
sed -i 's/10\.0\.0/5.0.0/' app/app.runtimeconfig.json
refused "asks for Microsoft.NETCore.App 5.0.0" --roll-forward Minor app/app.dll Origin
same --roll-forward --roll-forward LatestMajor app/app.dll RUNTIME_IDENTIFIER
exit $failed
