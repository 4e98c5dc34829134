// The script of reload.rs. It leaves behind all that a careless one might.

public static class Level
{
    static readonly List<object> kept = [];

    public static void Start()
    {
        kept.Add(File.OpenRead(typeof(object).Assembly.Location));
        kept.Add(new Timer(_ => { }, null, 0, 10));
        new Thread(() => Thread.Sleep(Timeout.Infinite)).Start();
        Console.WriteLine("started");
    }

    public static int Update(int frame)
    {
        var cells = new int[256];
        for (var i = 0; i < cells.Length; i++) cells[i] = Host.Scale(i) + frame;
        kept.Add(cells);
        return cells[^1];
    }
}
