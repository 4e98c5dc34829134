//! Typed calls from the host.

use crate::*;
use ilrun::Span;

#[test]
fn numbers_cross_with_their_signs_and_widths() {
    in_each_mode(|instance| {
        let values = instance.class("Values")?;
        assert_eq!(values.function::<fn(i32, i32) -> i32>("Add")?.call(instance, 40, 2)?, 42);
        assert_eq!(values.function::<fn(f64, f64) -> f64>("Add")?.call(instance, 0.5, 2.0)?, 2.5);
        let mix = values.function::<fn(i8, i16, u8, bool, i64, f32, u32, f64, u16, u8) -> f64>("Mix")?;
        let sum = mix.call(instance, -1, -300, 200, true, -5_000_000_000, 0.5, 4_000_000_000, 0.25, 65_000, 1)?;
        assert_eq!(sum, -999_935_098.25);
        let halve = values.function::<fn(Option<i32>) -> Option<i32>>("Halve")?;
        assert_eq!([halve.call(instance, Some(8))?, halve.call(instance, None)?], [Some(4), None]);
        Ok(())
    });
}

#[test]
fn strings_cross_and_only_an_option_takes_null() {
    in_each_mode(|instance| {
        let greet = instance.function::<fn(String) -> String>("Values.Greet")?;
        assert_eq!(greet.call(instance, "Zoë 🦀\0")?, "Hello, Zoë 🦀\0");
        let same = instance.function::<fn(Option<String>) -> Option<String>>("Values.Same")?;
        assert_eq!([same.call(instance, "")?, same.call(instance, None)?], [Some(String::new()), None]);
        let strict = instance.function::<fn(Option<String>) -> String>("Values.Same")?;
        fails(strict.call(instance, None), ErrorKind::Mismatch, "the string is null");
        Ok(())
    });
}

#[test]
fn slices_become_arrays_and_spans() {
    in_each_mode(|instance| {
        let values = instance.class("Values")?;
        let reverse = values.function::<fn(Vec<i32>) -> Vec<i32>>("Reverse")?;
        assert_eq!(reverse.call(instance, &[1, 2, 3])?, [3, 2, 1]);
        assert!(reverse.call(instance, Vec::new())?.is_empty());
        let sum = values.function::<fn(Vec<f32>) -> f32>("Sum")?;
        assert_eq!([sum.call(instance, &[1.0, 2.5][..])?, sum.call(instance, vec![4.0])?], [3.5, 4.0]);

        let mut points = [Vec2 { x: 1.0, y: 2.0 }, Vec2 { x: 3.0, y: 4.0 }];
        values.function::<fn(Span<Vec2>, Vec2)>("Move")?.call(instance, &mut points, Vec2 { x: 10.0, y: 20.0 })?;
        assert_eq!(points, [Vec2 { x: 11.0, y: 22.0 }, Vec2 { x: 13.0, y: 24.0 }]);

        // Enough to be collected many times on the way in.
        let words: Vec<_> = (0..20_000).map(|n| format!("word {n}")).collect();
        let pairs = values.function::<fn(Vec<String>) -> Vec<Vec<String>>>("Pairs")?.call(instance, &words)?;
        assert!(pairs.into_iter().eq(words.iter().map(|word| [word.clone(), word.repeat(2)])));
        Ok(())
    });
}

#[test]
fn plain_structs_match_by_their_fields() {
    in_each_mode(|instance| {
        let body = Body { position: Vec2 { x: 1.0, y: 2.0 }, is_awake: true, layer: -3, mass: 4.5, id: u64::MAX };
        let fallen = instance.function::<fn(Body) -> Body>("Values.Fall")?.call(instance, body)?;
        assert_eq!(fallen, Body { position: Vec2 { x: 1.0, y: 1.0 }, ..body });
        assert_eq!(instance.function::<fn() -> Vec2>("Values.Up")?.call(instance)?, Vec2 { x: 0.0, y: 1.0 });
        fails(instance.function::<fn() -> Vec2>("Values.Swap"), ErrorKind::Mismatch, "static Swapped Swap()");
        Ok(())
    });
}

#[test]
fn objects_have_constructors_methods_fields_and_properties() {
    in_each_mode(|instance| {
        let (class, player) = (instance.class("Game.Player")?, new_player(instance, "Ada")?);
        assert_eq!(player.class()?, class);
        for declarer in ["Game.Player", "Game.Actor", "Game.IActor"] {
            assert_eq!(instance.class(declarer)?.method::<fn() -> String>("Act")?.call(instance, &player)?, "Ada runs");
        }
        player.set(instance, "Health", player.get::<i32>(instance, "Health")? - 1)?;
        player.set(instance, "Name", "Bo".to_owned())?;
        player.set(instance, "Friend", new_player(instance, "Cy")?)?;
        instance.collect_young()?;
        assert_eq!((player.get(instance, "Health")?, player.to_string(instance)?), (9, "Bo".to_owned()));
        assert_eq!(player.get::<Object>(instance, "Friend")?.to_string(instance)?, "Cy");

        assert_eq!(class.get::<i32>(instance, "Count")?, 7);
        class.set(instance, "Count", 8)?;
        assert_eq!((class.get(instance, "Count")?, class.get(instance, "Kind")?), (8, "player".to_owned()));
        fails(class.set(instance, "Kind", String::new()), ErrorKind::NotFound, "Kind that can be written");

        let list = instance.class("System.Collections.Generic.List`1[System.Int32]")?;
        let numbers = list.constructor::<fn() -> Object>()?.call(instance)?;
        list.method::<fn(i32)>("Add")?.call(instance, &numbers, 5)?;
        assert_eq!(numbers.get::<i32>(instance, "Count")?, 1);
        Ok(())
    });
}

#[test]
fn other_structs_live_in_boxes() -> ilrun::Result<()> {
    let instance = &start();
    let span = instance.class("System.TimeSpan")?;
    let hour = span.constructor::<fn(i32, i32, i32) -> Object>()?.call(instance, 1, 0, 0)?;
    let two = span.method::<fn(Object) -> Object>("Add")?.call(instance, &hour, &hour)?;
    assert_eq!(two.get::<f64>(instance, "TotalMinutes")?, 120.0);
    assert_eq!(two.get::<i64>(instance, "_ticks")?, 72_000_000_000);

    let boxed = instance.function::<fn(i32) -> Object>("Values.Box")?.call(instance, 5)?;
    assert_eq!(boxed.cast::<i32>(instance)?, 5);
    fails(boxed.cast::<String>(instance), ErrorKind::Mismatch, "is a System.Int32, and not a string");
    Ok(())
}

#[test]
fn delegates_cross_both_ways() {
    in_each_mode(|instance| {
        type Step = fn(i32) -> i32;
        let triple = instance.function::<fn(i32) -> Function<Step>>("Values.Times")?.call(instance, 3)?;
        assert_eq!(triple.call(instance, 5)?, 15);
        let steps = instance.function::<fn(Function<Step>, i32) -> i32>("Values.Steps")?;
        assert_eq!(steps.call(instance, &triple, 1)?, 9);
        assert_eq!(steps.call(instance, instance.function::<Step>("Values.Twice")?, 1)?, 4);
        assert_eq!(steps.call(instance, Closure::new(|x: i32| x - 10), 1)?, -19);
        Ok(())
    });
}

#[test]
fn a_lookup_says_what_is_there() -> ilrun::Result<()> {
    let instance = &start();
    let wrong = instance.function::<fn(String) -> i32>("Values.Add");
    fails(
        wrong,
        ErrorKind::Mismatch,
        "no static int Add(string). It has:\n  static int Add(int, int)\n  static double",
    );
    fails(instance.function::<fn()>("Values.Nothing"), ErrorKind::NotFound, "Values has no method Nothing");
    fails(instance.function::<fn()>("Nowhere.Main"), ErrorKind::NotFound, "type named Nowhere");
    fails(instance.function::<fn()>("Main"), ErrorKind::NotFound, "Class.Method");
    fails(instance.class("Game.Actor")?.constructor::<fn() -> Object>(), ErrorKind::NotFound, "abstract");

    let (class, player) = (instance.class("Game.Player")?, new_player(instance, "Ada")?);
    fails(class.method::<fn(Object) -> String>("Meet"), ErrorKind::Mismatch, "ambiguous");
    assert_eq!(class.method::<fn(Object) -> String>("Meet(Player)")?.call(instance, &player, &player)?, "player");
    let meet = class.method::<fn(Object) -> String>("Meet(Enemy)")?;
    fails(meet.call(instance, &player, &player), ErrorKind::Mismatch, "is a Game.Player, and not a Game.Enemy");
    let stranger = instance.class("Game.Enemy")?.constructor::<fn() -> Object>()?.call(instance)?;
    fails(meet.call(instance, &stranger, &stranger), ErrorKind::Mismatch, "is a Game.Enemy, and not a Game.Player");
    Ok(())
}

#[test]
fn types_are_listed_by_base_and_by_attribute() -> ilrun::Result<()> {
    let instance = start();
    let assembly = instance.load_bytes(script().bytes())?;
    let names = |classes: Vec<ilrun::Class>| classes.iter().map(|class| class.name().to_owned()).collect::<Vec<_>>();
    for base in ["Game.Actor", "Game.IActor"] {
        assert_eq!(names(assembly.subclasses_of(base)?), ["Game.Enemy", "Game.Player"]);
    }
    assert_eq!(names(assembly.subclasses_of("Game.State`1")?), ["Game.Menu"]);
    assert_eq!(names(assembly.classes_with("Game.Plugin")?), ["Game.Enemy", "Game.Player+Tally"]);
    let all = names(assembly.classes()?);
    assert!(all.contains(&assembly.class("Game.Player+Tally")?.name().to_owned()) && !all.concat().contains('<'));
    Ok(())
}
