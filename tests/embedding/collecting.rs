//! The host's say in when the collector works.

use crate::*;

fn count(instance: &Instance, name: &str) -> u64 {
    instance.stats().counts().into_iter().find(|(known, _)| *known == name).unwrap().1
}

const CACHE: &str = "
    public static class Cache {
        static readonly object[] entries = new object[400_000];
        static int next;
        public static void Replace(int count) { while (count-- > 0) entries[next++ % entries.Length] = new int[12]; }
    }";

/// Runs frames that each replace some of a large cache.
fn play(options: Options, between_frames: impl Fn(&Instance) -> ilrun::Result<()>) -> ilrun::Result<Instance> {
    static SCRIPT: LazyLock<Script> = LazyLock::new(|| engine().compile("cache", CACHE, &Api::new()).unwrap());
    let instance = Instance::new(engine(), options)?;
    instance.load_bytes(SCRIPT.bytes())?;
    let frame = instance.function::<fn(i32)>("Cache.Replace")?;
    (0..1000).try_for_each(|_| frame.call(&instance, 2000).and_then(|()| between_frames(&instance)))?;
    Ok(instance)
}

#[test]
fn with_enough_time_between_frames_none_is_held_up_by_a_full_collection() -> ilrun::Result<()> {
    let instance = play(Options::new().deterministic(true), |instance| {
        assert!(!instance.collect_for(Duration::from_secs(600))?);
        Ok(())
    })?;
    assert!(count(&instance, "gc_concurrent_collections") >= 2);
    assert_eq!(count(&instance, "gc_assist_microseconds"), 0);

    let collections = count(&instance, "gc_collections");
    instance.function::<fn(i32)>("Cache.Replace")?.call(&instance, 1)?;
    instance.collect_for(Duration::ZERO)?;
    assert_eq!(count(&instance, "gc_collections"), collections);
    Ok(())
}

#[test]
fn concurrent_collection_can_be_switched_off() -> ilrun::Result<()> {
    for (setting, is_concurrent) in [("true", true), ("false", false)] {
        let instance = play(Options::new().property("System.GC.Concurrent", setting), |_| Ok(()))?;
        assert!(count(&instance, "gc_collections") > count(&instance, "gc_young_collections"));
        assert_eq!(count(&instance, "gc_concurrent_collections") > 0, is_concurrent);
    }
    Ok(())
}
