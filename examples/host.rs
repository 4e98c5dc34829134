//! A game loop that calls a C# script each frame. The script calls back, throws and spins. Each time it is mended while the
//! game runs, and its world lives on.
#![forbid(unsafe_code)]

use ilrun::{Api, Build, Engine, ErrorKind, Function, HostClass, Instance, Object, Options, Result};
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

/// Stands in for an editor, in which someone takes out a bug.
fn mend(source: &str, bug: &str) -> String {
    source.lines().map(|line| if line.ends_with(bug) { "" } else { line }).collect::<Vec<_>>().join("\n")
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
    api.method("Wall.Distance { get }", |wall: Arc<Wall>| wall.distance)?;
    api.method("Wall.Hit", |instance: &Instance, wall: Arc<Wall>| {
        instance.user_value::<Function<fn()>>(&wall, "on hit")?.map_or(Ok(()), |handler| handler.call(instance))
    })?;
    api.function("Game.Bounce(how)", move |how: String| {
        counter.fetch_add(1, Relaxed);
        println!("          the ball bounces {how}");
    })?;

    let engine = Engine::new()?;
    let build = |source: &str| engine.build(&Build::new("ball").file("ball.cs", source).api(&api));
    let instance =
        &Instance::new(&engine, Options::new().api(&api).max_heap(64 << 20).budget(Duration::from_millis(500)))?;
    let mut source = SOURCE.to_owned();
    let script = instance.load_mod(build(&source)?.bytes())?;

    // Both outlast every edit, as do the ball's position, its wall and the wall's handler.
    let ball = script.class("Ball")?.constructor::<fn() -> Object>()?.call(instance)?;
    let update = script.class("Ball")?.method::<fn(i32) -> Vec2>("Update")?;
    for frame in 0..16 {
        match update.call(instance, &ball, frame) {
            Ok(position) => println!("frame {frame:2}: the ball is at {}", position.x),
            Err(error) if error.kind().is_fatal() => return Err(error),
            Err(error) => {
                println!("frame {frame:2}: {error}");
                source = mend(&source, if error.kind() == ErrorKind::Budget { "// spins" } else { "// throws" });
                println!("          mended {}", script.reload(build(&source)?.bytes())?.join(", "));
            }
        }
        instance.collect_young()?;
    }
    println!("{} bounces in {} frames", bounces.load(Relaxed), ball.get::<i32>(instance, "frames")?);
    Ok(())
}
