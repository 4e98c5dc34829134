#!/bin/sh
# A bundle finds what its program finds: a plug-in, a package's files for this system, and the services of a container.
. "$(dirname "$0")/prelude"
for name in DependencyInjection DependencyInjection.Abstractions; do
    cp "$DOTNET_ROOT"/sdk/10.*/Microsoft.Extensions.$name.dll app && echo "-r:app/Microsoft.Extensions.$name.dll" >> references
done
mkdir -p app/plugins app/runtimes/linux/native
echo 'int answer(void) { return 42; }' | cc -shared -fPIC -x c -o app/runtimes/linux/native/libanswer.so -
cat > app/app.deps.json <<'END'
{"runtimeTarget": {"name": "net"}, "libraries": {"app/1": {"type": "project", "serviceable": false, "sha512": ""}},
 "targets": {"net": {"app/1": {
    "runtime": {"app.dll": {}, "Microsoft.Extensions.DependencyInjection.dll": {}, "Microsoft.Extensions.DependencyInjection.Abstractions.dll": {}},
    "runtimeTargets": {"runtimes/linux/native/libanswer.so": {"rid": "linux", "assetType": "native"}}}}}}
END
cat > plug.cs <<'END'
public class Clock { }
public class Greeter(Clock clock) { public override string ToString() => new System.Xml.Linq.XElement("a", clock).ToString(); }
END
cat > app.cs <<'END'
using System; using System.IO; using System.Reflection; using Microsoft.Extensions.DependencyInjection;
[System.Runtime.InteropServices.DllImport("answer")] static extern int answer();
var (services, plugIn) = (new ServiceCollection(), Assembly.LoadFrom(Directory.GetFiles(AppContext.BaseDirectory + "plugins")[0]));
foreach (var type in plugIn.GetExportedTypes()) services.AddSingleton(type);
Console.WriteLine($"{services.BuildServiceProvider().GetService(plugIn.GetType("Greeter"))} {answer()}");
END
csc -t:library -out:app/plugins/plug.dll plug.cs && csc -out:app/app.dll app.cs && config
wanted=$("$DOTNET_ROOT/dotnet" app/app.dll)
"$ILRUN" bundle app/app.dll -o out 2> /dev/null
rm -r app
got=$(DOTNET_ROOT='' out/app)
[ "$wanted" = "$got" ] || { printf 'dotnet: %s\nbundle: %s\n' "$wanted" "$got"; exit 1; }
