//! What it costs to cross between a host and its script, and to make an instance. It ends with each as a ratio to a peer.

use criterion::Criterion;
use ilrun::{Api, Engine, Instance, Options, Result, Script};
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
    }";

const SAMPLES: usize = 20;
const DIRECT: &str = "call/rust function pointer";
const DOTNET: &str = "start/dotnet on an empty program";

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

fn start(engine: &Engine, api: &Api, script: &Script) -> Result<Instance> {
    let instance = Instance::new(engine, Options::new().api(api))?;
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
    instance.set_timeout(Some(Duration::from_secs(60)));
    bench.time_calls("call/host to script with a time limit", |sum| script_add.call(instance, sum, 1).unwrap());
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
    calls(&mut bench, &start(&engine, &api, &script)?)?;

    // The drop is timed too.
    bench.time_calls("start/another instance to its first result", |sum: i32| {
        let instance = start(&engine, &api, &script).unwrap();
        instance.function::<fn(i32, i32) -> i32>("Script.Add").unwrap().call(&instance, sum, 1).unwrap()
    });
    bench.time_calls(DOTNET, |()| {
        assert!(Command::new(sdk.root().join("dotnet")).arg(&empty).status().unwrap().success())
    });

    bench.criterion.final_summary();
    [DIRECT, DOTNET].into_iter().for_each(|peer| bench.compare_with(peer));
    Ok(())
}
