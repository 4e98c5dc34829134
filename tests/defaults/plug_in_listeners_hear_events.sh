#!/bin/sh
# An EventListener in a plug-in that is loaded at run time hears its event source, and the source has its name.
. "$(dirname "$0")/prelude"
cat > audit.cs <<'END'
using System.Diagnostics.Tracing;
[EventSource(Name = "Shop-Audit")] class Audit : EventSource { [Event(1)] public void Paid(int cents) => WriteEvent(1, cents); }
class Recorder : EventListener { public int Heard; protected override void OnEventWritten(EventWrittenEventArgs e) => Heard++; }
public static class PlugIn
{
    public static string Run()
    {
        var (audit, recorder) = (new Audit(), new Recorder());
        recorder.EnableEvents(audit, EventLevel.Verbose);
        audit.Paid(250);
        return $"source '{audit.Name}', events recorded: {recorder.Heard}";
    }
}
END
echo 'System.Console.WriteLine(System.Reflection.Assembly.LoadFrom(args[0]).GetType("PlugIn").GetMethod("Run").Invoke(null, null));' > app.cs
csc -t:library -out:audit.dll audit.cs && csc -out:app/app.dll app.cs && config
same "a listener in a plug-in" app/app.dll audit.dll
exit $failed
