// The script of host.rs, with two bugs. `Vec2`, `Wall` and `Game` come from the host.

public class Ball
{
    readonly Wall wall = Wall.Build(7);
    Vec2 position;
    float speed = 3;
    int frames;

    public Ball() => wall.OnHit(() =>
    {
        speed = -speed;
        Game.Bounce($"off the wall at {wall.Distance}");
    });

    public Vec2 Update(int frame)
    {
        frames++;
        if (frame >= 3) throw new InvalidOperationException("the ball is flat"); // throws
        while (frame >= 7) { } // spins

        if (Math.Abs(position.X + speed) > wall.Distance) wall.Hit();
        position.X += speed;
        return position;
    }
}
