// The script of host.rs, with two bugs. `Vec2`, `Wall` and `Game` come from the host.

public static class Ball
{
    static float speed = 3;
    static readonly Wall wall = BuildWall();

    static Wall BuildWall()
    {
        var built = Wall.Build(7);
        built.OnHit(() =>
        {
            speed = -speed;
            Game.Bounce($"off the wall at {built.Distance()}");
        });
        return built;
    }

    public static Vec2 Update(int frame, Vec2 position)
    {
        if (frame == 3) throw new InvalidOperationException("the ball is flat"); // bug
        while (frame == 7) { } // bug

        if (Math.Abs(position.X + speed) > wall.Distance()) wall.Hit();
        return position with { X = position.X + speed };
    }
}
