// The debugger's tests stop at the lines that are marked.
#pragma warning disable
namespace Zoo;

enum Diet : sbyte { Unknown = -1, Plants, Meat }
struct Position { public int X, Y; }
class Animal { public int Legs = 4; public Animal Friend; public virtual int Feed(int meals) => 0; }
class Grow<T> { public T Value; public Grow<List<T>> Longer; public Grow<(T, T)> Wider; }

class Dog : Animal
{
    public static int Count;
    [ThreadStatic] public static int Walks;
    public string Name { get; set; } = "Rex";
    public Diet Diet = Diet.Meat;

    public override int Feed(int meals)
    {
        int grams = meals * 150; // first
        Count++;
        return grams; // fed
    }
}

static class Unused { [ThreadStatic] public static long Visits; }

static class Program
{
    static int Twice(int number) => number + number; // leaf

    static void Move(ref Position position, int step)
    {
        position.X += step; // move
    }

    static void Main()
    {
        int answer = Twice(21);
        var dog = new Dog();
        dog.Friend = dog;
        int[] primes = [2, 3, 5, 7];
        var grid = new[,] { { 1, 2, 3 }, { 4, 5, 6 } };
        var place = new Position { X = 1, Y = 2 };
        var grow = new Grow<int> { Value = 9 };
        var unknown = Diet.Unknown;
        List<string> names = ["Ann"];
        double captured = 1.5;
        Dog.Count = 7;
        Dog.Walks = 3;
        if (answer == 0) Unused.Visits++;
        Animal animal = dog;
        int grams = animal.Feed(2); // stop
        Move(ref place, 10);
        for (int lap = 0; lap < 2; lap++)
        {
            int twice = lap * 2;
            answer += twice; // lap
        }
        names.ForEach(name => Console.WriteLine($"{name} {captured} {grams} {answer}")); // lambda
    }
}
