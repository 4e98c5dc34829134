#!/bin/sh
# A script with no directive is built with the Directory.Build.props above it, as under `dotnet run`.
. "$(dirname "$0")/prelude"
export XDG_CACHE_HOME="$work/cache" XDG_DATA_HOME="$work"
cat > Directory.Build.props <<'END'
<Project><PropertyGroup>
  <CheckForOverflowUnderflow>true</CheckForOverflowUnderflow>
  <DefineConstants>$(DefineConstants);DRY_RUN</DefineConstants>
</PropertyGroup></Project>
END
cat > app/pay.cs <<'END'
#if DRY_RUN
Console.Write("dry run: ");
#else
Console.Write("for real: ");
#endif
int cents = int.Parse(args[0]);
try { Console.WriteLine(cents * 100); } catch (OverflowException) { Console.WriteLine("overflow"); }
END
wanted=$("$DOTNET_ROOT/dotnet" run --disable-build-servers -p:PublishAot=false --file app/pay.cs -- 30000000 | tail -n 1)
got=$("$ILRUN" app/pay.cs 30000000 2>&1)
[ "$wanted" = "$got" ] || { printf 'dotnet: %s\nilrun:  %s\n' "$wanted" "$got"; exit 1; }
