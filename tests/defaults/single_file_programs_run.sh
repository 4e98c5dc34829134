#!/bin/sh
# A single-file program sees what it sees when it is started directly, whether or not it is self-contained and compressed,
# and starts itself on ilrun.
. "$(dirname "$0")/prelude"

cat > app.cs <<'END'
using System;
using System.Diagnostics;
using System.IO;

var self = Process.GetCurrentProcess();
Console.WriteLine($"{typeof(Lib)} [{typeof(Lib).Assembly.Location}] {AppContext.GetData("Origin")} {AppContext.BaseDirectory}");
Console.WriteLine($"{Environment.ProcessPath} {self.MainModule.FileName} {self.ProcessName} {Environment.GetCommandLineArgs()[0]}");
Console.WriteLine(File.ReadAllText("/proc/self/cmdline").StartsWith(args[0]));
if (args.Length == 1) Process.Start(Environment.ProcessPath, [args[0], "again"]).WaitForExit();
END
cat > pack.cs <<'END'
using System;
using System.IO;
using System.Linq;
using Microsoft.NET.HostModel.AppHost;
using Microsoft.NET.HostModel.Bundle;

HostWriter.CreateAppHost(args[0], "app/app", "app.dll");
var files = Directory.GetFiles("app").Select(file => new FileSpec(file, Path.GetFileName(file))).ToList();
new Bundler("app", Path.GetFullPath(args[1]), Enum.Parse<BundleOptions>(args[2]), appAssemblyName: "app").GenerateBundle(files);
END
echo 'public class Lib {}' > lib.cs
csc -t:library -out:app/Lib.dll lib.cs
csc -r:app/Lib.dll -out:app/app.dll app.cs
cp "$DOTNET_ROOT"/sdk/10.*/Microsoft.NET.HostModel.dll .
csc -r:Microsoft.NET.HostModel.dll -out:pack.dll pack.cs
config '"configProperties": {"Origin": "inside"}'
cp app/app.runtimeconfig.json pack.runtimeconfig.json

check() {
    "$DOTNET_ROOT/dotnet" pack.dll "$DOTNET_ROOT"/packs/Microsoft.NETCore.App.Host.*/10.*/runtimes/*/native/"$1" "$2" "$3"
    wanted=$("$PWD/$2/app" "$PWD/$2/app") got=$("$ILRUN" "$2/app" "$(readlink -f "$ILRUN")" 2>&1) || true
    [ "$wanted" = "$got" ] || { failed=1; printf '%s\n  dotnet: %s\n  ilrun:  %s\n' "$2" "$wanted" "$got"; }
}
check apphost dependent None
cp "$DOTNET_ROOT"/shared/Microsoft.NETCore.App/10.*/*.dll app
sed -i 's/"framework": \({[^}]*}\)/"includedFrameworks": [\1]/' app/app.runtimeconfig.json
check singlefilehost contained None
check singlefilehost compressed EnableCompression

# The middle of the file is within a compressed assembly.
dd if=/dev/zero of=compressed/app bs=4096 count=64 seek=$(($(wc -c < compressed/app) / 8192)) conv=notrunc 2> /dev/null
"$ILRUN" compressed/app 2>&1 | grep -q "compressed/app: .* damaged: .* cannot be decompressed" || { failed=1; echo "damage passed"; }
exit $failed
