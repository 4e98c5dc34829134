//! What it costs to cross between a host and its script, to compile an edit and to make an instance. It ends with each as a
//! ratio to a peer. With the feature `lua-peer`, Lua does the same calls and the same frame through `mlua`.

use criterion::Criterion;
use ilrun::{Api, Cache, Engine, Instance, Options, Result, Script};
use ilrun_sdk::{Dialect, Locator};
use std::hint::black_box;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

const SOURCE: &str = "
    public static class Script
    {
        public static int Add(int a, int b) => a + b;
        public static float Scale(float x, float by) => x * by;
        public static int Length(string text) => text.Length;
        public static int CallHost(long count) { var sum = 0; while (count-- > 0) sum = Host.Add(sum, 1); return sum; }

        class Ball { public double X, Y, SpeedX, SpeedY; }
        static readonly List<Ball> balls = [.. Enumerable.Range(1, 1000).Select(n => new Ball { SpeedX = n % 7, SpeedY = n % 11 })];

        public static int Frame(double seconds)
        {
            var bounces = 0;
            foreach (var ball in balls)
            {
                ball.X += ball.SpeedX * seconds;
                ball.Y += ball.SpeedY * seconds;
                if (Math.Sqrt(ball.X * ball.X + ball.Y * ball.Y) <= 10) continue;
                (ball.SpeedX, ball.SpeedY) = (-ball.SpeedX, -ball.SpeedY);
                bounces = Host.Add(bounces, 1);
            }
            return bounces;
        }
    }";

#[cfg(feature = "lua-peer")]
const LUA_SOURCE: &str = "
    local host_add, sqrt, balls = host_add, math.sqrt, {}
    function add(a, b) return a + b end
    function call_host(count) local sum = 0 for _ = 1, count do sum = host_add(sum, 1) end return sum end

    for n = 1, 1000 do balls[n] = { x = 0.0, y = 0.0, speed_x = n % 7 + 0.0, speed_y = n % 11 + 0.0 } end
    function frame(seconds)
        local bounces = 0
        for index = 1, #balls do
            local ball = balls[index]
            ball.x = ball.x + ball.speed_x * seconds
            ball.y = ball.y + ball.speed_y * seconds
            if sqrt(ball.x * ball.x + ball.y * ball.y) > 10 then
                ball.speed_x, ball.speed_y = -ball.speed_x, -ball.speed_y
                bounces = host_add(bounces, 1)
            end
        end
        return bounces
    end";

/// `VERSION` is replaced, so that no cache has it.
const SAVING: &str = "
    public record Save(string Name, int Level, List<int> Items);
    public static class Saving
    {
        public static string Write() => System.Text.Json.JsonSerializer.Serialize(new Save(\"VERSION\", 3, [1, 2]));
    }";

const SAMPLES: usize = 20;
const DIRECT: &str = "call/rust function pointer";
const DOTNET: &str = "start/dotnet on an empty program";
const CSC: &str = "compile/csc under dotnet";
const COLD: &str = "json/an instance without the cache";
const LUA: [&str; 3] = ["call/mlua, host to script", "call/mlua, script to host", "frame/mlua"];

/// Runs criterion, and keeps the median seconds of each benchmark that was not filtered out.
struct Bench {
    criterion: Criterion,
    medians: Vec<(&'static str, f64)>,
}

impl Bench {
    /// `run` repeats the work so many times.
    fn time(&mut self, name: &'static str, mut run: impl FnMut(u64)) {
        let mut samples = Vec::new();
        self.criterion.bench_function(name, |bencher| {
            bencher.iter_custom(|count| {
                let start = Instant::now();
                run(count);
                let time = start.elapsed();
                samples.push(time.as_secs_f64() / count as f64);
                time
            })
        });
        // The earlier ones were to warm up.
        samples.drain(..samples.len().saturating_sub(SAMPLES));
        samples.sort_by(f64::total_cmp);
        self.medians.extend(samples.get(samples.len() / 2).map(|&median| (name, median)));
    }

    /// Each result feeds the next call, as it does in the script's loop.
    fn time_calls<T: Default>(&mut self, name: &'static str, call: impl Fn(T) -> T) {
        self.time(name, |count| _ = black_box((0..count).fold(T::default(), |last, _| call(last))));
    }

    fn compare_with(&self, peer: &str) {
        let Some(&(_, base)) = self.medians.iter().find(|(name, _)| *name == peer) else { return };
        let is_alike = |name: &str| name != peer && name.split('/').next() == peer.split('/').next();
        for (name, median) in self.medians.iter().filter(|(name, _)| is_alike(name)) {
            println!("{name:45} {:7.3} times {peer}", median / base);
        }
    }
}

fn add(a: i32, b: i32) -> i32 {
    a.wrapping_add(b)
}

fn start(engine: &Engine, api: &Api, script: &Script, options: Options) -> Result<Instance> {
    let instance = Instance::new(engine, options.api(api))?;
    instance.load_bytes(script.bytes()).map(|_| instance)
}

fn calls(bench: &mut Bench, instance: &Instance) -> Result<()> {
    let class = instance.class("Script")?;
    let script_add = class.function::<fn(i32, i32) -> i32>("Add")?;
    let scale = class.function::<fn(f32, f32) -> f32>("Scale")?;
    let length = class.function::<fn(String) -> i32>("Length")?;
    let call_host = class.function::<fn(i64) -> i32>("CallHost")?;
    for _ in 0..2000 {
        script_add.call(instance, 1, 2)?;
        scale.call(instance, 1.0, 2.0)?;
        length.call(instance, "player")?;
        call_host.call(instance, 10)?;
    }
    instance.wait_for_compiler();

    let direct = black_box(add as fn(i32, i32) -> i32);
    bench.time_calls(DIRECT, |sum| direct(sum, 1));
    bench.time_calls("call/host to script", |sum| script_add.call(instance, sum, 1).unwrap());
    bench.time("call/script to host", |count| _ = call_host.call(instance, count as i64).unwrap());
    bench.time_calls("call/host to script with floats", |x| scale.call(instance, x, 2.0).unwrap());
    bench.time_calls("call/host to script with a string", |_| length.call(instance, "player").unwrap());
    let frame = class.function::<fn(f64) -> i32>("Frame")?;
    bench.time("frame/1,000 balls", |count| {
        (0..count).for_each(|_| _ = black_box(frame.call(instance, 0.016).unwrap()))
    });
    instance.set_timeout(Some(Duration::from_secs(60)));
    bench.time_calls("call/host to script with a time limit", |sum| script_add.call(instance, sum, 1).unwrap());
    Ok(())
}

/// A mod under a budget, as a game would have it.
fn game(bench: &mut Bench, engine: &Engine, api: &Api, script: &Script) -> Result<()> {
    let instance = &Instance::new(engine, Options::new().api(api).budget(Duration::from_secs(60)))?;
    let class = instance.load_mod(script.bytes())?.class("Script")?;
    let (add, frame) = (class.function::<fn(i32, i32) -> i32>("Add")?, class.function::<fn(f64) -> i32>("Frame")?);
    bench.time_calls("call/host to a mod with a budget", |sum| add.call(instance, sum, 1).unwrap());
    bench.time_calls("frame/1,000 balls in a mod with a budget", |_| frame.call(instance, 0.016).unwrap());
    Ok(())
}

#[cfg(feature = "lua-peer")]
fn lua(bench: &mut Bench) -> mlua::Result<()> {
    let lua = mlua::Lua::new();
    lua.globals().set("host_add", lua.create_function(|_, (a, b)| Ok(add(a, b)))?)?;
    lua.load(LUA_SOURCE).exec()?;
    let [add, call_host, frame] =
        ["add", "call_host", "frame"].map(|name| lua.globals().get::<mlua::Function>(name).unwrap());
    bench.time_calls(LUA[0], |sum: i32| add.call((sum, 1)).unwrap());
    bench.time(LUA[1], |count| _ = call_host.call::<i32>(count).unwrap());
    bench.time_calls(LUA[2], |_: i32| frame.call(0.016).unwrap());
    Ok(())
}

fn saving(bench: &mut Bench, engine: &Engine) -> Result<()> {
    let api = &Api::new();
    let version = || SAVING.replace("VERSION", &format!("{:?}", std::time::SystemTime::now()));
    // An engine gives a script's first build to csc.
    bench.time_calls(CSC, |()| {
        _ = Engine::with_framework(engine.framework()).compile("saving", &version(), api).unwrap()
    });
    let script = engine.compile("saving", SAVING, api)?;
    bench.time_calls("compile/an edit", |()| _ = engine.compile("saving", &version(), api).unwrap());

    let instance = Instance::new(engine, Options::new())?;
    let (loaded, write) = (instance.load_mod(script.bytes())?, instance.function::<fn() -> String>("Saving.Write")?);
    bench.time_calls("compile/an edit, its reload and a call", |_| {
        loaded.reload(engine.compile("saving", &version(), api).unwrap().bytes()).unwrap();
        write.call(&instance).unwrap()
    });
    drop(instance);

    for (name, cache) in [(COLD, Cache::Off), ("json/an instance, a call and a drop", Cache::Disk)] {
        bench.time_calls(name, |_| {
            let instance = start(engine, api, &script, Options::new().cache(cache)).unwrap();
            instance.function::<fn() -> String>("Saving.Write").unwrap().call(&instance).unwrap()
        });
    }
    Ok(())
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let locator = Locator::from_env();
    let (sdk, engine, mut api) = (locator.set_up()?, Engine::new()?, Api::new());
    api.function("Host.Add", add)?;
    let script = engine.compile("script", SOURCE, &api)?;
    let source = Path::new(env!("CARGO_TARGET_TMPDIR")).join("empty.cs");
    std::fs::write(&source, "return;")?;
    let empty = sdk.compile(&source, Dialect::Script, locator.cache()?)?.assembly;

    let criterion = Criterion::default().sample_size(SAMPLES).configure_from_args();
    let mut bench = Bench { criterion, medians: Vec::new() };
    calls(&mut bench, &start(&engine, &api, &script, Options::new())?)?;
    game(&mut bench, &engine, &api, &script)?;
    #[cfg(feature = "lua-peer")]
    lua(&mut bench)?;

    // The drop is timed too.
    bench.time_calls("start/another instance to its first result", |sum: i32| {
        let instance = start(&engine, &api, &script, Options::new()).unwrap();
        instance.function::<fn(i32, i32) -> i32>("Script.Add").unwrap().call(&instance, sum, 1).unwrap()
    });
    bench.time_calls(DOTNET, |()| {
        assert!(Command::new(sdk.root().join("dotnet")).arg(&empty).status().unwrap().success())
    });

    saving(&mut bench, &engine)?;

    bench.criterion.final_summary();
    [DIRECT, DOTNET, CSC, COLD].into_iter().chain(LUA).for_each(|peer| bench.compare_with(peer));
    Ok(())
}
