// The script of host.rs, with two bugs. `Vec2` and `Game` come from the host.

public static class Ball
{
    static float speed = 3;

    public static Vec2 Update(int frame, Vec2 position)
    {
        if (frame == 3) throw new InvalidOperationException("the ball is flat"); // bug
        while (frame == 7) { } // bug

        if (Math.Abs(position.X + speed) > Game.WallDistance())
        {
            speed = -speed;
            Game.Bounce($"off the wall at {position.X}");
        }
        return position with { X = position.X + speed };
    }
}
