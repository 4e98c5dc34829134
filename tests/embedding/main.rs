//! The embedding API, as a host uses it. `script.cs` is the script of every test.
#![forbid(unsafe_code)]

mod budgets;
mod calls;
mod collecting;
mod crossings;
mod editing;
mod faults;
mod hosting;
mod instances;
mod plain_values;
mod sharing;
mod tasks;
mod user_values;
mod warming;

use ilrun::{Api, Closure, Engine, Error, ErrorKind, Function, HostClass, Instance, Object, Options, Script, Tier};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

const BOTH_TIERS: [Tier; 2] = [Tier::Interp, Tier::Jit];

ilrun::plain_struct! {
    #[derive(Debug, PartialEq)]
    struct Vec2 { x: f32, y: f32 }

    #[derive(Debug, PartialEq)]
    struct Body { position: Vec2, is_awake: bool, layer: i16, mass: f64, id: u64 }
}

/// Counts its drops.
#[derive(Debug)]
struct Texture {
    width: i32,
    drops: Arc<AtomicUsize>,
}

impl HostClass for Texture {
    const NAME: &str = "Game.Texture";
}

impl Drop for Texture {
    fn drop(&mut self) {
        self.drops.fetch_add(1, SeqCst);
    }
}

/// What the host's functions have seen.
#[derive(Default)]
struct Seen {
    signals: AtomicUsize,
    drops: Arc<AtomicUsize>,
}

fn api(seen: &Arc<Seen>) -> ilrun::Result<Api> {
    let (mut api, signalled, drops) = (Api::new(), seen.clone(), seen.drops.clone());
    api.function("Host.Signal", move || _ = signalled.signals.fetch_add(1, SeqCst))?
        .function("Host.Negate(value)", |value: i8| -value)?
        .function("Host.Negate(value)", |value: f64| -value)?
        .function("Host.Join(params, separator)", |parts: Vec<String>, separator: Option<String>| {
            parts.join(&separator.unwrap_or_default())
        })?
        .function("Host.Wake", |body: Body| Body { is_awake: true, layer: -body.layer, ..body })?
        .function("Host.Parse", |text: String| text.parse::<i32>())?
        .function("Host.Refuse", |class: String| Err::<(), _>(Error::throw(&class, "refused")))?
        .function("Host.Panic", || -> () { panic!("on purpose") })?
        .function("Host.Apply", |instance: &Instance, f: Function<fn(i32) -> i32>, x: i32| f.call(instance, x))?
        .function("Host.Adder", |n: i32| Closure::new(move |x: i32| x + n))?
        .function("Game.Texture.Load(width)", move |width: i32| Arc::new(Texture { width, drops: drops.clone() }))?
        .method("Game.Texture.Width", |texture: Arc<Texture>| texture.width)?
        .method("Game.Texture.Itself", |texture: Arc<Texture>| texture)?;
    Ok(api)
}

fn engine() -> &'static Engine {
    static ENGINE: LazyLock<Engine> = LazyLock::new(|| {
        ilrun_sdk::Locator::from_env().set_up().unwrap();
        Engine::new().unwrap()
    });
    &ENGINE
}

fn script() -> &'static Script {
    static SCRIPT: LazyLock<Script> = LazyLock::new(|| {
        engine().compile("script", include_str!("script.cs"), &api(&Arc::default()).unwrap()).unwrap()
    });
    &SCRIPT
}

fn start_with(options: Options) -> (Instance, Arc<Seen>) {
    let seen = Arc::default();
    let instance = Instance::new(engine(), options.api(&api(&seen).unwrap())).unwrap();
    instance.load_bytes(script().bytes()).unwrap();
    (instance, seen)
}

fn start() -> Instance {
    start_with(Options::new()).0
}

/// Runs a test in each tier, and with a collector that finds missing roots.
fn in_each_mode(test: impl Fn(&Instance) -> ilrun::Result<()>) {
    for tier in BOTH_TIERS {
        test(&start_with(Options::new().tier(tier).gc_stress(true)).0)
            .unwrap_or_else(|error| panic!("{tier:?}: {error}"));
    }
}

fn new_player(instance: &Instance, name: &str) -> ilrun::Result<Object> {
    instance.class("Game.Player")?.constructor::<fn(String) -> Object>()?.call(instance, name)
}

#[track_caller]
fn fails<T: std::fmt::Debug>(result: ilrun::Result<T>, kind: ErrorKind, text: &str) -> Error {
    let error = result.unwrap_err();
    assert!(error.kind() == kind && error.to_string().contains(text), "expected {kind:?} with {text:?}, got {error:?}");
    error
}

/// The limit ends a test that hangs, and measures nothing.
#[track_caller]
fn wait_for(mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < Duration::from_secs(180), "it never happened");
        std::thread::sleep(Duration::from_millis(1));
    }
}
