public interface IThing { int Worth(); } public interface IMarked;
public struct Pair(int a) { public int A = a; public readonly int Scaled() => A * 10; }

public class Box<T>(T item)
{
    public T Item = item;
    public string Show<U>(U other) => $"box {Item} {other}";
    //BOX
}

public class Hero : IThing, IComparable<Hero>
{
    static Hero() => Births = 100;
    public static int Births;
    int gold;
    //FIELD
    public Hero() => Births++;
    public virtual int Worth() => gold * Rate();
    public int CompareTo(Hero? other) => Rate();
    static int Rate() => 2;
    public void Earn(int more) => gold += more;
    //HERO
}

public static class World
{
    public static readonly Hero Hero = new();
    static readonly int[] table = [1, 2, 3, 4];
    //WORLD
    static int Unfinished() => throw new NotImplementedException();
    public static int Tick() { var sum = 0; for (var i = 0; i < 20; i++) sum += ((IThing)Hero).Worth() + new Pair(1).Scaled(); return sum / 20; }
    public static int Risky(bool risks) => risks ? Unfinished() + 1 : 0;
    public static int Compare() => Comparer<Hero>.Default.Compare(Hero, new());
    public static string Boxes() => new Box<Hero?>(null).Show(table[3]);
    public static Func<int, int> Adder(int n) => x => x + n + 1000;
    public static Func<string> Greeter() => () => "hello";
    public static IEnumerable<int> Walk() { while (true) yield return 5 + Hero.Worth(); }
    public static Vec2 Origin() => new(1, 2);
}
