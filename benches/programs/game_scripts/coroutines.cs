// Drives actors whose behaviour is written as iterators, and who tell listeners what they do through delegates.
using System;
using System.Collections.Generic;

abstract class Order { public abstract bool IsDone(Actor actor); }
sealed class Wait : Order { public int Ticks; public override bool IsDone(Actor actor) { return --Ticks <= 0; } }
sealed class Walk : Order
{
    public int Goal;
    public override bool IsDone(Actor actor) { actor.Place += Math.Sign(Goal - actor.Place); return actor.Place == Goal; }
}

sealed class Actor
{
    public int Place { get; set; }
    public IEnumerator<Order> Plan;
    public Order Current;
    public event Action<Actor, int> Arrived;

    public IEnumerable<Order> Patrol(int reach)
    {
        for (int lap = 0; ; lap++)
        {
            yield return new Walk { Goal = lap % 2 == 0 ? reach : -reach };
            Arrived(this, lap);
            if (lap % 3 == 0) yield return new Wait { Ticks = 2 };
        }
    }
}

static class Program
{
    static void Main(string[] args)
    {
        int scale = args.Length > 0 ? int.Parse(args[0]) : 100;
        long checksum = 0;
        var actors = new List<Actor>();
        for (int i = 0; i < 200; i++)
        {
            var actor = new Actor();
            actor.Plan = actor.Patrol(1 + i % 3).GetEnumerator();
            actor.Arrived += (who, lap) => checksum = checksum * 3 + who.Place + lap;
            actors.Add(actor);
        }
        for (int tick = 0; tick < 1500 * scale; tick++)
            foreach (Actor actor in actors)
                if ((actor.Current == null || actor.Current.IsDone(actor)) && actor.Plan.MoveNext()) actor.Current = actor.Plan.Current;
        Console.WriteLine("checksum " + checksum);
    }
}
