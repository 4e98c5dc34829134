//! Prints what embedding costs, a line of seconds for each thing. It keeps to the API of the first release, so that
//! `benches/revision.sh` can build it at any revision.

use ilrun::{Api, Engine, Instance, Options, Result};
use std::time::{Instant, SystemTime};

/// `VERSION` is replaced, so that no cache has it.
const SOURCE: &str = "
    public record Save(string Name, int Level, List<int> Items);
    public static class Script
    {
        public static string Write() => System.Text.Json.JsonSerializer.Serialize(new Save(\"VERSION\", 3, [1, 2]));
        public static int Add(int a, int b) => a + b;
        public static int CallHost(int count) { int sum = 0; while (count-- > 0) sum = Host.Add(sum, 1); return sum; }
    }";

const CALLS: i32 = 1_000_000;

/// Prints the median of some runs, after as many that warm up.
fn time<T>(name: &str, runs: usize, mut run: impl FnMut() -> Result<T>) -> Result<()> {
    let once = |_| {
        let start = Instant::now();
        run().map(|_| start.elapsed())
    };
    let mut times = (0..2 * runs).map(once).collect::<Result<Vec<_>>>()?.split_off(runs);
    times.sort();
    println!("{name}\t{}", times[runs / 2].as_secs_f64());
    Ok(())
}

fn main() -> Result<()> {
    let (engine, mut api) = (Engine::new()?, Api::new());
    api.function("Host.Add", |a: i32, b: i32| a + b)?;
    let script = engine.compile("script", SOURCE, &api)?;
    let start = || {
        let instance = Instance::new(&engine, Options::new().api(&api))?;
        instance.load_bytes(script.bytes()).map(|_| instance)
    };

    time("an instance, a call and a drop", 15, || {
        let instance = start()?;
        instance.function::<fn() -> String>("Script.Write")?.call(&instance)
    })?;

    let instance = start()?;
    let add = instance.function::<fn(i32, i32) -> i32>("Script.Add")?;
    let call_host = instance.function::<fn(i32) -> i32>("Script.CallHost")?;
    time("calls from the host", 5, || (0..CALLS).try_fold(0, |sum, _| add.call(&instance, sum, 1)))?;
    time("calls to the host", 5, || call_host.call(&instance, CALLS))?;

    let edit = || SOURCE.replace("VERSION", &format!("{:?}", SystemTime::now()));
    time("compiling an edit", 5, || engine.compile("script", &edit(), &api))
}
