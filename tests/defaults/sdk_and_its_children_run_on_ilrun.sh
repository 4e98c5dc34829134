#!/bin/sh
# The SDK builds a project on ilrun, `ilrun test` and vstest run its tests, and all the .NET processes that matter are ilrun's.
. "$(dirname "$0")/prelude"

cat > adapter.cs <<'END'
using System;
using System.Collections.Generic;
using System.Linq;
using Microsoft.VisualStudio.TestPlatform.ObjectModel;
using Microsoft.VisualStudio.TestPlatform.ObjectModel.Adapter;

[ExtensionUri(Name), FileExtension(".dll"), DefaultExecutorUri(Name)]
public class Adapter : ITestDiscoverer, ITestExecutor
{
    const string Name = "executor://two";
    public void DiscoverTests(IEnumerable<string> sources, IDiscoveryContext context,
        Microsoft.VisualStudio.TestPlatform.ObjectModel.Logging.IMessageLogger log, ITestCaseDiscoverySink sink) { }
    public void RunTests(IEnumerable<TestCase> tests, IRunContext context, IFrameworkHandle host) { }
    public void Cancel() { }
    public void RunTests(IEnumerable<string> sources, IRunContext context, IFrameworkHandle host)
    {
        void Record(string name, bool passes) => host.RecordResult(
            new TestResult(new(name, new Uri(Name), sources.First())) { Outcome = passes ? TestOutcome.Passed : TestOutcome.Failed });
        Record("IsOnIlrun", !System.IO.File.ReadAllText("/proc/self/maps").Contains("libcoreclr"));
        Record("Fails", false);
    }
}
END
csc -t:library -out:app/Two.TestAdapter.dll -r:"$(echo "$DOTNET_ROOT"/sdk/10.*/Microsoft.VisualStudio.TestPlatform.ObjectModel.dll)" adapter.cs
mkdir project feed
echo 'class Tests { }' > project/tests.cs
echo '<Project Sdk="Microsoft.NET.Sdk"><PropertyGroup><TargetFramework>net10.0</TargetFramework>
<IsTestProject>true</IsTestProject><RunAnalyzers>false</RunAnalyzers>
<GenerateDependencyFile>false</GenerateDependencyFile></PropertyGroup></Project>' > project/tests.csproj

# The dynamic linker writes a file for each process, with the libraries that it loads.
mkdir loads
LD_DEBUG=files LD_DEBUG_OUTPUT=$PWD/loads/process "$ILRUN" "$DOTNET_ROOT"/sdk/10.*/dotnet.dll build project -o out \
    --source feed --disable-build-servers > log 2>&1 || { cat log; exit 1; }
[ "$(grep -l libSystem.Native loads/* | wc -l)" -ge 2 ] || { failed=1; echo "the compiler was not seen"; }
if grep -q libcoreclr loads/*; then failed=1 && echo "a process of the build loaded CoreCLR"; fi

one_passes_and_one_fails() {
    status=0 && "$ILRUN" "$@" > log 2>&1 || status=$?
    { [ $status = 1 ] && grep -q 'testName="IsOnIlrun".*outcome="Passed"' results.trx &&
        grep -q 'testName="Fails".*outcome="Failed"' results.trx; } || { failed=1; echo "$1: status $status"; cat log; }
    rm -f results.trx
}
cp app/Two.TestAdapter.dll out
logger="trx;LogFileName=$PWD/results.trx"
one_passes_and_one_fails "$DOTNET_ROOT"/sdk/10.*/vstest.console.dll out/tests.dll --TestAdapterPath:out "--logger:$logger"
one_passes_and_one_fails test project -o out --no-build --test-adapter-path out --logger "$logger"

# Microsoft.Testing.Platform's tests are programs, which the SDK starts itself.
echo 'System.IO.File.Copy("/proc/self/maps", System.AppContext.BaseDirectory + "maps", true);' > app.cs
csc -out:app/app.dll app.cs
config
echo '{"test": {"runner": "Microsoft.Testing.Platform"}}' > global.json
"$ILRUN" test --test-modules app/app.dll > log 2>&1 || true
grep -qF "$(readlink -f "$ILRUN")" app/maps || { failed=1; cat log; }
exit $failed
