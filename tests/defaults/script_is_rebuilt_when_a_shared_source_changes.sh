#!/bin/sh
# A script is built again when a source that its Directory.Build.props adds has changed.
. "$(dirname "$0")/prelude"
export XDG_CACHE_HOME="$work/cache" XDG_DATA_HOME="$work"
cat > Directory.Build.props <<'END'
<Project><ItemGroup><Compile Include="$(MSBuildThisFileDirectory)Rates.cs" /></ItemGroup></Project>
END
printf '#:property PublishAot=false\nConsole.WriteLine(Rates.Tax);\n' > app/bill.cs
on_dotnet() { "$DOTNET_ROOT/dotnet" run --disable-build-servers --file app/bill.cs | tail -n 1; }
echo 'static class Rates { public static int Tax = 19; }' > Rates.cs
on_dotnet > /dev/null && "$ILRUN" app/bill.cs > /dev/null
echo 'static class Rates { public static int Tax = 21; }' > Rates.cs
wanted=$(on_dotnet) got=$("$ILRUN" app/bill.cs)
[ "$wanted" = "$got" ] || { printf 'dotnet: %s\nilrun:  %s\n' "$wanted" "$got"; exit 1; }
echo "both: $got"
