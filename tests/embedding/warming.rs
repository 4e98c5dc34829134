//! Warming a method ahead of its first call.

use crate::{engine, fails, start};
use ilrun::{Api, ErrorKind, Event, Function, Instance, Object, Options, Result, Tier, Warmth};

const SCRIPT: &str = r#"
    public abstract class Shape { public abstract int Sides(); }
    class Square : Shape { public override int Sides() => Table.Numbers.Where(n => n % 2 == 0).Count(); }
    static class Table
    {
        public static readonly int[] Numbers;
        static Table() { Level.HasTable = true; Numbers = new[] { 2, 3, 4, 6, 8 }; }
    }
    public static class Level
    {
        public static bool HasTable;
        static Shape? shape;
        public static Shape Load() => shape = new Square();
        public static int Update() => shape!.Sides();
        public static Func<int> Callback() => () => Update() + 1;
        static int Grow<T>(int n) => n == 0 ? 0 : 1 + Grow<List<T>>(n - 1);
        public static int Endless() => Grow<int>(3);
    }"#;

fn level(options: Options) -> Result<(Instance, Object)> {
    let instance = Instance::new(engine(), options)?;
    instance.load_bytes(engine().compile("level", SCRIPT, &Api::new())?.bytes())?;
    let shape = instance.function::<fn() -> Object>("Level.Load")?.call(&instance)?;
    Ok((instance, shape))
}

fn count(instance: &Instance, name: &str) -> u64 {
    instance.stats().counts().into_iter().find(|(known, _)| *known == name).unwrap().1
}

#[test]
fn a_warmed_call_prepares_and_loads_nothing_and_warming_runs_nothing() -> Result<()> {
    // Code that other tests have left in the cache would count as compiled when it is linked.
    let (instance, _shape) = level(Options::new().cache(ilrun::Cache::Off))?;
    let update = instance.function::<fn() -> i32>("Level.Update")?;
    update.warm(&instance, Warmth::Prepared)?;
    assert!(!instance.class("Level")?.get::<bool>(&instance, "HasTable")?);
    instance.wait_for_compiler();

    let counts = || ["preloads_missed", "assemblies_loaded", "methods_compiled"].map(|name| count(&instance, name));
    let (before, used) = (counts(), count(&instance, "preloads_used"));
    assert_eq!(update.call(&instance)?, 4);
    assert_eq!(counts(), before);
    assert!(count(&instance, "preloads_used") > used + 5);
    Ok(())
}

#[test]
fn compiled_warmth_reaches_through_delegates_and_overrides() -> Result<()> {
    for is_delegate in [true, false] {
        let (instance, shape) = level(Options::new().preload(false))?;
        let callback = instance.function::<fn() -> Function<fn() -> i32>>("Level.Callback")?.call(&instance)?;
        let sides = instance.class("Shape")?.method::<fn() -> i32>("Sides")?;
        if is_delegate { callback.warm(&instance, Warmth::Compiled) } else { sides.warm(&instance, Warmth::Compiled) }?;

        let events = instance.events();
        assert_eq!(if is_delegate { callback.call(&instance)? - 1 } else { sides.call(&instance, &shape)? }, 4);
        // A static constructor runs once, so it is only prepared.
        let is_own = |name: &str| (name.starts_with("Level") || name.starts_with("Square")) && !name.contains(".cctor");
        let slow = |event: &Event| matches!(event, Event::Interpreted { method, .. } if is_own(method));
        let interpreted: Vec<_> = events.try_iter().filter(slow).collect();
        assert!(interpreted.is_empty(), "{interpreted:?}");
    }
    Ok(())
}

#[test]
fn warming_ends_on_endless_generics_and_respects_the_tier_and_the_instance() -> Result<()> {
    let (instance, _shape) = level(Options::new().tier(Tier::Interp))?;
    let endless = instance.function::<fn() -> i32>("Level.Endless")?;
    endless.warm(&instance, Warmth::Compiled)?;
    assert_eq!((endless.call(&instance)?, count(&instance, "methods_compiled")), (3, 0));
    fails(endless.warm(&start(), Warmth::Prepared), ErrorKind::WrongInstance, "another instance");
    Ok(())
}
