// Something for each feature of the debugger. The tests find lines by the names after @.
using System.Diagnostics;

switch (args[0]) // @entry
{
    case "steps": Tour.Steps(); break;
    case "loop": Tour.Loop(); break;
    case "values": new Tour().Values(7, "seven"); break;
    case "await": await Tour.Outer(); break;
    case "throw": Tour.Throw(); break;
    case "threads": Tour.Threads(); break;
    case "output": Tour.Output(args); break;
    case "child": Console.WriteLine($"{Environment.ProcessId} {Process.Start("sleep", "600").Id}"); Thread.Sleep(-1); break;
}
return 3;

[Flags] enum Access { None, Read = 1, Write = 2 }

record struct Point(int X, int Y);

[DebuggerDisplay("{Name,nq} has {legs * 2} half legs")]
class Animal(string name, int legs)
{
    public string Name { get; set; } = name;
    public int Legs => legs;
    [DebuggerBrowsable(DebuggerBrowsableState.Never)] public int Secret = 1;
    public virtual string Speak(int times = 2) => string.Concat(Enumerable.Repeat("…", times));
}

class Dog() : Animal("Rex", 4)
{
    public override string Speak(int times = 2) => string.Concat(Enumerable.Repeat("woof", times));
}

class Tour
{
    const int Limit = 12;
    static readonly object gate = new();
    static volatile bool isDone;
    [ThreadStatic] static int perThread;
    readonly int field = 5;

    static int Twice(int value)
    { // @twice
        return 2 * value; // @doubling
    }

    [DebuggerStepThrough]
    static int Plumbing(int value) => value; // @plumbing

    public static void Steps()
    {
        int first = Twice(1); // @first
        // @comment
        int second = Twice(Plumbing(first)); // @second
        Array.ForEach([second], item => // @each
        { // @lambda
            Console.WriteLine(item);
        });
    } // @end

    public static void Loop()
    {
        for (int i = 0; i < 10; i++)
            isDone = i < 0; // @body
    }

    static int Forever() { lock (gate) for (; ; ) { } }
    static int Sleeper() { Thread.Sleep(-1); return 0; }
    static int Deep(int depth) => Deep(depth + 1) + 1;
    static void Bump(ref int number) { number++; } // @bump

    public void Values(int number, string text)
    {
        var (point, small, real, price) = (new Point(1, 2), (sbyte)1, 1.5, 2.25m);
        (int? maybe, Access access, object boxed, char letter) = (null, Access.Read | Access.Write, 42L, '\n');
        Animal pet = new Dog();
        List<string> names = ["a", "b\"c"];
        var ages = new Dictionary<string, int> { ["x"] = 1, ["y"] = 2 };
        var (set, grid, many) = (new HashSet<int> { 9 }, new int[2, 3], Enumerable.Range(0, 2500).ToArray());
        Span<int> span = stackalloc[] { 4, 5, 6 };
        int captured = 10;
        perThread = 77;
        Func<int, int> add = amount =>
        {
            return captured + amount + field + number; // @captured
        };
        int sum = add(1); // @values
        Bump(ref sum);
        Console.WriteLine($"{number} {text} {point} {small + 0} {maybe} {pet.Name} {names[0]} {ages["y"]} {span[1]} {sum}");
    }

    static async Task<int> Inner(int seed)
    { // @inner
        await Task.Delay(30); // @delay
        for (int i = 0; i < 1; i++) seed++;
        for (int i = 5; i < 6; i++)
            seed += i; // @hoisted
        return seed; // @result
    }

    static async Task Rival() { while (!isDone) await Inner(-100); }

    public static async Task Outer()
    {
        _ = Task.Run(Rival);
        int first = await Inner(1); // @await
        int second = await Inner(first); // @again
        Console.WriteLine(second); // @after
    }

    public static void Throw()
    {
        try { int.Parse("x"); } // @caught
        catch (FormatException) { } // @handler
        try { Task.Run(() => throw new ArgumentException("lost")).Wait(); } // @lost
        catch (AggregateException) { }
        throw new InvalidOperationException("outer", new IOException("inner")); // @fatal
    }

    public static void Threads()
    {
        long turns = 0;
        var sleeper = new Thread(() => { int nap = 99; Thread.Sleep(-1); }) { Name = "sleeper", IsBackground = true }; // @sleep
        sleeper.Start();
        while (!sleeper.ThreadState.HasFlag(System.Threading.ThreadState.WaitSleepJoin)) Thread.Yield();
        Console.WriteLine("ready");
        while (!isDone) turns++; // @spin
    }

    public static void Output(string[] args)
    {
        Console.WriteLine($"{args[1]} {Environment.GetEnvironmentVariable("GREETING")} {File.Exists("here")} {Console.In.Read()}");
        Console.Error.Write(new string('é', 100_000));
        Debug.WriteLine($"attached: {Debugger.IsAttached}");
        Debugger.Break(); // @break
    }
}
