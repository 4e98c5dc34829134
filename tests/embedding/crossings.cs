public enum Side : sbyte { Blue = -5, Red = 9, Green }
[Flags] public enum Senses { Sight = 1, Smell = 2 }
[AttributeUsage(AttributeTargets.All)] public sealed class RangeAttribute(float max) : Attribute { public float Max => max; }

[Range(1)]
public class Unit(int level = 4)
{
    public const double Gravity = -9.5;
    public const string Motto = "onward";
    [Range(100)] public int Health = level;
    public List<string> Tags { get; } = [];
    public virtual bool TryHeal(ref int potions, out string report) { report = $"{Health += --potions}"; return true; }
}

public static class Crossings
{
    public static List<int> Doubled(IEnumerable<int> items) => [.. items.Select(n => 2 * n)];
    public static IEnumerable<string> Words(HashSet<string> words) { foreach (var word in words.Order()) yield return word + "!"; }
    public static Dictionary<int, string> Invert(IReadOnlyDictionary<string, int> map) => map.ToDictionary(it => it.Value, it => it.Key);
    public static (string, byte, string) Turn((string A, string B, byte C) it) => (it.B, it.C, it.A);
    public static float Length(in Vec2 v) => MathF.Sqrt(v.X * v.X + v.Y * v.Y);
    public static Side Other(Side side) => side switch { Side.Red => Side.Blue, Side.Blue => Side.Red, _ => side };
    public static Senses Same(Senses senses) => senses;
    public static string Defaults(int a, string b = "b", long? c = -3, Side d = Side.Blue, float e = 0.5f, Vec2 f = default) => $"{a} {b} {c} {d} {e} {f.X}";
    public static string Show(object value) => $"{value.GetType().Name} {value}";

    public static async Task<string> UseHost()
    {
        Game.System.Speed = Game.System.Speed + 1;
        int[] numbers = [1, 2, 3];
        Game.System.Add(10, numbers);
        await Game.System.Pause();
        var failure = "";
        try { await Game.System.Load("missing"); } catch (FormatException e) { failure = e.Message; }
        var (counts, moved) = (Game.System.Count(["a", "b", "a"], _ => true), -(new Vec2(1, 2) + new Vec2(3, 4)));
        return $"{Game.System.Speed} {Game.System.Sum(numbers)} {await Game.System.Load("7")} {failure} {counts["a"]} {moved.Y} {Game.System.Rival(Team.Red)}";
    }
}
