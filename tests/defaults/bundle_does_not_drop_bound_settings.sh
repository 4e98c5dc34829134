#!/bin/sh
# A bundle gives the program's own result, also where a library reflects on the program's types.
. "$(dirname "$0")/prelude"
for name in Configuration Configuration.Abstractions Configuration.Binder Primitives; do
    cp "$DOTNET_ROOT"/sdk/10.*/Microsoft.Extensions.$name.dll app && echo "-r:app/Microsoft.Extensions.$name.dll" >> references
done
cat > app.cs <<'END'
using System; using System.Collections.Generic; using Microsoft.Extensions.Configuration;
var settings = new ConfigurationBuilder().AddInMemoryCollection([new("0:Host", "a.example"), new("1:Host", "b.example")]).Build();
var blocked = new List<Rule>();
settings.Bind(blocked);
Console.WriteLine($"blocked hosts: {blocked.Count}");
class Rule { public string Host { get; set; } }
END
csc -out:app/app.dll app.cs && config
"$ILRUN" bundle app/app.dll -o out 2> /dev/null
wanted=$("$DOTNET_ROOT/dotnet" app/app.dll)
got=$(out/app)
[ "$wanted" = "$got" ] || { printf 'dotnet: %s\nbundle: %s\n' "$wanted" "$got"; exit 1; }
