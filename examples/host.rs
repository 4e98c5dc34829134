//! A game loop that calls a C# script each frame. The script calls back, throws, hangs, and is then mended and
//! reloaded.
#![forbid(unsafe_code)]

use ilrun::{Api, Engine, Function, HostClass, Instance, Options, Result};
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

const SOURCE: &str = include_str!("host.cs");

ilrun::plain_struct! {
    struct Vec2 { x: f32, y: f32 }
}

/// The host's own type, which the script holds as an object.
struct Wall {
    distance: f32,
}

impl HostClass for Wall {
    const NAME: &str = "Wall";
}

/// One loading of the script. Dropping it takes its heap, threads and code away.
struct Ball {
    instance: Instance,
    update: Function<fn(i32, Vec2) -> Vec2>,
}

impl Ball {
    fn load(engine: &Engine, api: &Api, source: &str) -> Result<Ball> {
        let instance = Instance::new(engine, Options::new().api(api).max_heap(64 << 20))?;
        instance.load_bytes(engine.compile("ball", source, api)?.bytes())?;
        let update = instance.function("Ball.Update")?;
        instance.set_timeout(Some(Duration::from_secs(2)));
        Ok(Ball { instance, update })
    }
}

fn main() -> Result<()> {
    let bounces = Arc::new(AtomicU32::new(0));
    let counter = bounces.clone();
    let mut api = Api::new();
    api.declare::<Vec2>()?;
    api.function("Wall.Build(distance)", |distance: f32| Arc::new(Wall { distance }))?;
    // The handler captures its wall. As a user value it is collected with the wall, which it would not be in a field.
    api.method("Wall.OnHit(handler)", |instance: &Instance, wall: Arc<Wall>, handler: Function<fn()>| {
        instance.set_user_value(&wall, "on hit", &handler)
    })?;
    api.method("Wall.Distance", |wall: Arc<Wall>| wall.distance)?;
    api.method("Wall.Hit", |instance: &Instance, wall: Arc<Wall>| {
        instance.user_value::<Function<fn()>>(&wall, "on hit")?.map_or(Ok(()), |handler| handler.call(instance))
    })?;
    api.function("Game.Bounce(how)", move |how: String| {
        counter.fetch_add(1, Relaxed);
        println!("          the ball bounces {how}");
    })?;

    let engine = Engine::new()?;
    let mut ball = Ball::load(&engine, &api, SOURCE)?;
    let mut position = Vec2 { x: 0.0, y: 0.0 };
    for frame in 0..16 {
        match ball.update.call(&ball.instance, frame, position) {
            Ok(next) => {
                position = next;
                println!("frame {frame:2}: the ball is at {}", position.x);
            }
            Err(error) if error.kind().is_fatal() => {
                println!("frame {frame:2}: {error}, so the script is mended and reloaded");
                let mended: Vec<_> = SOURCE.lines().filter(|line| !line.ends_with("// bug")).collect();
                ball = Ball::load(&engine, &api, &mended.join("\n"))?;
            }
            Err(error) => println!("frame {frame:2}: skipped after {error}"),
        }
        ball.instance.collect_young()?;
    }
    println!("{} bounces", bounces.load(Relaxed));
    Ok(())
}
