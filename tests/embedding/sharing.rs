//! The instances of one engine reuse what earlier ones have prepared and compiled.

use ilrun::{Cache, Engine, Event, Instance, Options};

use crate::{api, engine};

const SOURCE: &str = r#"
public static class Work
{
    static readonly bool IsDoubled = AppContext.GetData("Doubled") != null;
    static long Step(long sum, int i) => sum + Host.Negate((double)i).ToString().Length * (IsDoubled ? 2 : 1);
    public static long Run() { long sum = 0; for (int i = 1; i <= 9000; i++) sum = Step(sum, i); return sum; }
}"#;
/// The characters in "-1" to "-9000".
const SUM: i64 = 9 * 2 + 90 * 3 + 900 * 4 + 8001 * 5;

fn start(shared: &Engine, options: Options) -> Instance {
    let api = api(&Default::default()).unwrap();
    let instance = Instance::new(shared, options.api(&api)).unwrap();
    instance.load_bytes(engine().compile("work", SOURCE, &api).unwrap().bytes()).unwrap();
    instance
}

fn run(instance: &Instance) -> i64 {
    let sum = instance.function::<fn() -> i64>("Work.Run").unwrap().call(instance).unwrap();
    instance.wait_for_compiler();
    sum
}

fn count(instance: &Instance, name: &str) -> u64 {
    instance.stats().counts().into_iter().find(|count| count.0 == name).unwrap().1
}

#[test]
fn a_later_instance_starts_warm_whether_or_not_the_earlier_lives() {
    let (shared, options) = (Engine::with_framework(engine().framework()), Options::new().cache(Cache::Memory));
    let first = start(&shared, options.clone());
    assert_eq!((run(&first), count(&first, "cache_methods_used")), (SUM, 0));
    let second = start(&shared, options.clone());
    assert_eq!(run(&second), SUM);
    drop(first);
    let third = start(&shared, options.clone().property("Doubled", "yes"));
    assert_eq!(run(&third), 2 * SUM);
    for instance in [second, third] {
        assert!(count(&instance, "cache_methods_used") > 50 && count(&instance, "cache_code_used") > 3);
    }

    let others = [
        start(&shared, Options::new().cache(Cache::Off)),
        start(&Engine::with_framework(engine().framework()), options),
    ];
    for instance in others {
        assert_eq!((run(&instance), count(&instance, "cache_bytes")), (SUM, 0));
    }
}

#[test]
fn a_host_that_listens_hears_of_each_compilation_however_warm_the_engine_is() {
    let shared = Engine::with_framework(engine().framework());
    for _ in 0..2 {
        let instance = start(&shared, Options::new().cache(Cache::Memory));
        let events = instance.events();
        assert_eq!(run(&instance), SUM);
        assert!(
            events
                .try_iter()
                .any(|event| matches!(event, Event::Compiled { method, .. } if method.starts_with("Work.")))
        );
    }
}
