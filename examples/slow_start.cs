// Two ways to add up the response times in a log. docs/slow-start.md finds out why one of them starts slowly.
using System.Text.RegularExpressions;

Log.Prepare();
Console.WriteLine(args is ["span"] ? Log.BySpan() : Log.ByRegex());

static class Log
{
    static string[] lines = [];
    static Regex? took;

    public static void Prepare()
    {
        lines = new string[50];
        for (int i = 0; i < lines.Length; i++) lines[i] = $"GET /orders/{i * 37} status=200 took={i * 7 % 90}ms";
    }

    public static int ByRegex()
    {
        took ??= new Regex(@"took=(\d+)ms");
        int total = 0;
        foreach (var line in lines) total += int.Parse(took.Match(line).Groups[1].ValueSpan);
        return total;
    }

    public static int BySpan()
    {
        int total = 0;
        foreach (var line in lines) total += int.Parse(line.AsSpan()[(line.LastIndexOf('=') + 1)..^2]);
        return total;
    }
}
