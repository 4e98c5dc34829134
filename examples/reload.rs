//! Makes an instance, runs it until it is compiled and drops it, many times over, and tells what the process has gained.
//!
//! `cargo run --release --example reload -- 1000`
#![forbid(unsafe_code)]

use ilrun::{Api, Engine, Instance, Options, Script};
use std::time::{Duration, Instant};
use std::{env, fs, io, thread};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// By now the allocator and the C library have the caches that they keep.
const SETTLED: u32 = 100;
const ALLOWED_MIB: f64 = 10.0;

struct Usage {
    resident_mib: f64,
    threads: i64,
    descriptors: i64,
}

impl Usage {
    fn now() -> Result<Usage> {
        // The system lists a thread for a moment after it has ended.
        thread::sleep(Duration::from_millis(200));
        let status = fs::read_to_string("/proc/self/status")?;
        let field = |name| status.split_once(name)?.1.split_whitespace().next()?.parse::<i64>().ok();
        let (kib, threads) = field("VmRSS:").zip(field("Threads:")).ok_or("cannot read /proc/self/status")?;
        let descriptors = fs::read_dir("/proc/self/fd")?.count() as i64;
        Ok(Usage { resident_mib: kib as f64 / 1024.0, threads, descriptors })
    }
}

fn run_hot(engine: &Engine, api: &Api, script: &Script) -> Result<()> {
    let instance = Instance::new(engine, Options::new().api(api).stdout(io::sink()))?;
    instance.set_timeout(Some(Duration::from_secs(60)));
    instance.load_bytes(script.bytes())?;
    instance.function::<fn()>("Level.Start")?.call(&instance)?;
    let update = instance.function::<fn(i32) -> i32>("Level.Update")?;
    for frame in 0..2000 {
        assert_eq!(update.call(&instance, frame)?, 2 * 255 + frame);
        if frame == 1500 {
            instance.wait_for_compiler();
        }
    }
    assert!(instance.stats().counts().iter().any(|&(name, count)| name == "methods_compiled" && count > 0));
    Ok(())
}

fn main() -> Result<()> {
    let cycles = env::args().nth(1).map_or(Some(1000), |text| text.parse().ok()).filter(|&cycles| cycles > SETTLED);
    let cycles = cycles.ok_or(format!("give a number of cycles above {SETTLED}"))?;
    let (engine, mut api) = (Engine::new()?, Api::new());
    api.function("Host.Scale", |x: i32| 2 * x)?;
    let script = engine.compile("level", include_str!("reload.cs"), &api)?;
    let run = |count| (0..count).try_for_each(|_| run_hot(&engine, &api, &script)).and_then(|()| Usage::now());

    let (start, before) = (Instant::now(), run(SETTLED)?);
    println!("after cycle {SETTLED}: {:.1} MiB resident", before.resident_mib);
    let after = run(cycles - SETTLED)?;
    println!("after cycle {cycles}: {:.1} MiB resident, {:.1?} a cycle", after.resident_mib, start.elapsed() / cycles);

    let memory = after.resident_mib - before.resident_mib;
    let (threads, descriptors) = (after.threads - before.threads, after.descriptors - before.descriptors);
    println!(
        "growth since cycle {SETTLED}: {memory:.1} MiB resident, {threads} threads, {descriptors} file descriptors"
    );
    if memory < ALLOWED_MIB && threads <= 0 && descriptors <= 0 { Ok(()) } else { Err("reloading leaks".into()) }
}
