//! The host's say in when the collector works, and in when plug-ins unload.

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

const LOADER: &str = "
    public class Plugin { static int calls; public static int Count() => ++calls; }
    public static class Loader {
        public static object Load(byte[] image) {
            var context = new System.Runtime.Loader.AssemblyLoadContext(\"mod\", isCollectible: true);
            var plugin = context.LoadFromStream(new System.IO.MemoryStream(image)).CreateInstance(\"Plugin\");
            context.Unload();
            return plugin;
        }
    }";

#[test]
fn a_hosts_handles_keep_a_plug_in_and_are_named_for_it() -> ilrun::Result<()> {
    let script = engine().compile("loader", LOADER, &Api::new())?;
    let instance = Instance::new(engine(), Options::new().gc_stress(true))?;
    instance.load_bytes(script.bytes())?;
    let plugin = instance.function::<fn(Vec<u8>) -> Object>("Loader.Load")?.call(&instance, script.bytes().to_vec())?;
    // Each of these has a stack of its own, on which nothing stale lies.
    let root = || {
        let held = std::thread::scope(|scope| scope.spawn(|| instance.explain_unloading()).join().unwrap()).unwrap();
        assert!(held.iter().all(|it| it.context == "mod"));
        held.first().map(|it| it.chain[0].clone())
    };
    assert_eq!(root().unwrap(), "an Object that the host holds");

    let next = plugin.class()?.function::<fn() -> i32>("Count")?;
    assert_eq!(next.call(&instance)?, 1);
    drop(plugin);
    assert!(root().unwrap().ends_with("a class or function that the host holds"));
    assert_eq!(next.call(&instance)?, 2);

    drop(next);
    assert_eq!((root(), count(&instance, "collectibles_freed")), (None, 1));
    Ok(())
}

#[test]
fn an_instance_whose_methods_hold_handles_can_be_dropped() -> ilrun::Result<()> {
    const SOURCE: &str = "
        using System.Runtime.InteropServices;
        public class Text : ICustomMarshaler {
            public static ICustomMarshaler GetInstance(string cookie) => new Text();
            public nint MarshalManagedToNative(object text) => Marshal.StringToCoTaskMemUTF8((string)text);
            public object MarshalNativeToManaged(nint text) => null;
            public void CleanUpManagedData(object text) { }
            public void CleanUpNativeData(nint text) => Marshal.FreeCoTaskMem(text);
            public int GetNativeDataSize() => -1;
            [DllImport(\"libc\")]
            static extern int strlen([MarshalAs(UnmanagedType.CustomMarshaler, MarshalTypeRef = typeof(Text))] string text);
            public static int Length() => strlen(\"four\");
        }";
    let script = engine().compile("text", SOURCE, &Api::new())?;
    for _ in 0..3 {
        let instance = Instance::new(engine(), Options::new())?;
        instance.load_bytes(script.bytes())?;
        assert_eq!(instance.function::<fn() -> i32>("Text.Length")?.call(&instance)?, 4);
    }
    Ok(())
}
