//! Collections, tuples, references, enums and defaults cross, and an API has more than functions.

use crate::*;
use ilrun::{Async, Task};
use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::AtomicI32;
use std::task::Poll;

ilrun::plain_enum! {
    #[derive(Debug, PartialEq)]
    enum Team { Red, Blue }
}

/// It is pending once, and then woken from another thread.
async fn pause() {
    let mut is_woken = false;
    let wait = |context: &mut std::task::Context| {
        let waker = context.waker().clone();
        if std::mem::replace(&mut is_woken, true) {
            Poll::Ready(())
        } else {
            std::thread::spawn(|| waker.wake());
            Poll::Pending
        }
    };
    std::future::poll_fn(wait).await
}

fn wide_api() -> ilrun::Result<Api> {
    let (mut api, speed) = (Api::new(), Arc::new(AtomicI32::new(4)));
    let shared = speed.clone();
    api.function("Game.System.Speed { get }", move || shared.load(SeqCst))?
        .function("Game.System.Speed { set }", move |new: i32| speed.store(new, SeqCst))?
        .function("Game.System.Sum", |numbers: &[i32]| numbers.iter().sum::<i32>())?
        .function("Game.System.Add", |more: i32, numbers: &mut [i32]| numbers.iter_mut().for_each(|n| *n += more))?
        .function("Game.System.Pause", || Async::new(pause()))?
        .function("Game.System.Load", |text: String| {
            Async::new(async move { text.parse::<i32>().map_err(|_| Error::throw("System.FormatException", text)) })
        })?
        .function("Game.System.Count", |words: Vec<String>, _: Function<fn(String) -> bool>| {
            let count = |word: &String| (word.clone(), words.iter().filter(|other| *other == word).count() as i32);
            words.iter().map(count).collect::<HashMap<_, _>>()
        })?
        .function("Game.System.Rival", |team: Team| if team == Team::Red { Team::Blue } else { Team::Red })?
        .function("Game.MethodImplOptions.Vec2", || Vec2 { x: 0.0, y: 0.0 })?
        .function("Vec2.operator +(a, b)", |a: Vec2, b: Vec2| Vec2 { x: a.x + b.x, y: a.y + b.y })?
        .function("Vec2.operator -", |a: Vec2| Vec2 { x: -a.x, y: -a.y })?;
    Ok(api)
}

fn in_both_tiers(test: impl Fn(&Instance, ilrun::Class) -> ilrun::Result<()>) -> ilrun::Result<()> {
    static SCRIPT: LazyLock<Script> =
        LazyLock::new(|| engine().compile("crossings", include_str!("crossings.cs"), &wide_api().unwrap()).unwrap());
    BOTH_TIERS.into_iter().try_for_each(|tier| {
        let instance = Instance::new(engine(), Options::new().tier(tier).gc_stress(true).api(&wide_api()?))?;
        test(&instance, instance.load_bytes(SCRIPT.bytes())?.class("Crossings")?)
    })
}

#[test]
fn collections_and_tuples_cross_as_copies() -> ilrun::Result<()> {
    in_both_tiers(|instance, class| {
        assert_eq!(class.function::<fn(Vec<i32>) -> Vec<i32>>("Doubled")?.call(instance, &[1, 2])?, [2, 4]);
        assert_eq!(
            class.function::<fn(Vec<String>) -> Vec<String>>("Words")?.call(instance, &["b", "a", "b"])?,
            ["a!", "b!"]
        );
        let map: HashMap<_, _> = (0..3000).map(|n| (format!("key {n}"), n)).collect();
        let inverted =
            class.function::<fn(HashMap<String, i32>) -> BTreeMap<i32, String>>("Invert")?.call(instance, &map)?;
        assert!(inverted.into_iter().eq((0..3000).map(|n| (n, format!("key {n}")))));
        let turn = class.function::<fn((String, String, u8)) -> (String, u8, String)>("Turn")?;
        assert_eq!(turn.call(instance, ("a".into(), "b".into(), 200))?, ("b".into(), 200, "a".into()));
        Ok(())
    })
}

#[test]
fn references_defaults_constants_enums_and_boxes_cross() -> ilrun::Result<()> {
    in_both_tiers(|instance, class| {
        assert_eq!(class.function::<fn(Vec2) -> f32>("Length")?.call(instance, Vec2 { x: 3.0, y: 4.0 })?, 5.0);
        assert_eq!(
            instance.function::<fn(String) -> (bool, i32)>("System.Int32.TryParse")?.call(instance, "42")?,
            (true, 42)
        );
        let unit_class = instance.class("Unit")?;
        let unit = unit_class.constructor::<fn() -> Object>()?.call(instance)?;
        let heal = unit_class.method::<fn(i32) -> (bool, i32, String)>("TryHeal")?;
        assert_eq!(heal.call(instance, &unit, 3)?, (true, 2, "6".into()));
        assert_eq!(class.function::<fn(i32) -> String>("Defaults")?.call(instance, 1)?, "1 b -3 Blue 0.5 0");
        assert_eq!(
            (unit_class.get(instance, "Gravity")?, unit_class.get(instance, "Motto")?),
            (-9.5, "onward".to_owned())
        );

        let other = class.function::<fn(Team) -> Team>("Other")?;
        assert_eq!([other.call(instance, Team::Red)?, other.call(instance, Team::Blue)?], [Team::Blue, Team::Red]);
        fails(
            class.function::<fn(String) -> Team>("Other")?.call(instance, "Green"),
            ErrorKind::Mismatch,
            "none of Red, Blue",
        );
        let same = class.function::<fn(String) -> String>("Same")?;
        assert_eq!(same.call(instance, "Smell,Sight")?, "Sight, Smell");
        fails(same.call(instance, "Taste"), ErrorKind::Mismatch, "It has Sight, Smell");
        assert_eq!(class.function::<fn(Object) -> String>("Show")?.call(instance, 2.5_f32)?, "Single 2.5");

        let fields = unit_class.fields()?;
        let listed: Vec<_> =
            fields.iter().map(|it| (&*it.name, &*it.type_name, it.is_static, it.is_writable)).collect();
        assert_eq!(
            listed[1..],
            [("Motto", "string", true, false), ("Health", "int", false, true), ("Tags", "List<string>", false, false)]
        );
        let maxima =
            [&fields[2].attributes[0], &unit_class.attributes()?[0]].map(|it| it.get::<f32>(instance, "Max").unwrap());
        assert_eq!(maxima, [100.0, 1.0]);
        Ok(())
    })
}

#[test]
fn an_api_has_properties_operators_enums_spans_and_futures_under_any_names() -> ilrun::Result<()> {
    let mut api = wide_api()?;
    fails(api.function("Game.System.Speed { set }", |_: f32| ()), ErrorKind::Mismatch, "already");
    fails(api.function("Game.System.Mass { get }", |_: f32| 1), ErrorKind::Mismatch, "a getter takes nothing");
    fails(api.function("Vec2.operator *", |a: Vec2| a), ErrorKind::Mismatch, "no operator * with 1 operands");
    in_both_tiers(|instance, class| {
        let used = class.function::<fn() -> Task<String>>("UseHost")?.call(instance)?.wait(instance)?;
        assert_eq!(used, "5 36 7 missing 2 -6 Blue");
        Ok(())
    })
}
