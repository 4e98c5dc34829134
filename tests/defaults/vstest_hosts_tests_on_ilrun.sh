#!/bin/sh
# `dotnet test` runs tests in the host that it is given, and ilrun can be that host.
. "$(dirname "$0")/prelude"

cat > adapter.cs <<'END'
using System;
using System.Collections.Generic;
using System.Linq;
using Microsoft.VisualStudio.TestPlatform.ObjectModel;
using Microsoft.VisualStudio.TestPlatform.ObjectModel.Adapter;
using Microsoft.VisualStudio.TestPlatform.ObjectModel.Logging;

[FileExtension(".dll"), DefaultExecutorUri(Name), ExtensionUri(Name)]
public class Adapter : ITestDiscoverer, ITestExecutor
{
    const string Name = "executor://one";
    static TestCase Test(string source) => new("One", new Uri(Name), source);
    public void DiscoverTests(IEnumerable<string> sources, IDiscoveryContext context, IMessageLogger log, ITestCaseDiscoverySink sink) => sink.SendTestCase(Test(sources.First()));
    public void RunTests(IEnumerable<string> sources, IRunContext context, IFrameworkHandle host) => RunTests(sources.Select(Test), context, host);
    public void RunTests(IEnumerable<TestCase> tests, IRunContext context, IFrameworkHandle host)
    {
        host.SendMessage(TestMessageLevel.Warning, "hosted by " + Environment.ProcessPath);
        host.RecordResult(new TestResult(tests.First()) { Outcome = TestOutcome.Passed });
    }
    public void Cancel() { }
}
END
echo '[assembly: System.Runtime.Versioning.TargetFramework(".NETCoreApp,Version=v10.0")] class Tests { }' > tests.cs
csc -t:library -out:app/One.TestAdapter.dll -r:"$(echo "$DOTNET_ROOT"/sdk/10.*/Microsoft.VisualStudio.TestPlatform.ObjectModel.dll)" adapter.cs
csc -t:library -out:app/tests.dll tests.cs
"$DOTNET_ROOT/dotnet" test app/tests.dll --test-adapter-path app -- RunConfiguration.DotNetHostPath="$ILRUN" > log 2>&1 || true
{ grep -q "^Passed!" log && grep -qF "hosted by $(readlink -f "$ILRUN")" log; } || { grep . log | tail -n 3; exit 1; }
