//! Mods are edited, evaluated against and unloaded while their instance runs.

use crate::*;
use ilrun::{Assembly, Build, Profile};

const SOURCE: &str = include_str!("editing.cs");

fn with_api(name: &str) -> Build {
    Build::new(name).api(&api(&Arc::default()).unwrap())
}

fn edited(changes: &[(&str, &str)]) -> Vec<u8> {
    let source = changes.iter().fold(SOURCE.to_owned(), |source, (old, new)| {
        assert!(source.contains(old), "{old}");
        source.replace(old, new)
    });
    engine().build(&with_api("world").file("mods/world.cs", &source)).unwrap().bytes().to_vec()
}

fn start_world(options: Options) -> ilrun::Result<(Instance, Assembly)> {
    let instance = Instance::new(engine(), options.api(&api(&Arc::default())?))?;
    let world = instance.load_mod(edited(&[]))?;
    instance.class("World")?.get::<Object>(&instance, "Hero")?.set(&instance, "gold", 7)?;
    Ok((instance, world))
}

fn live_editions(instance: &Instance) -> u64 {
    let count = |name| instance.stats().counts().into_iter().find(|count| count.0 == name).unwrap().1;
    count("collectibles_made") - count("collectibles_freed")
}

#[test]
fn an_edit_reaches_all_code_and_keeps_all_state() -> ilrun::Result<()> {
    let second = [
        ("Rate() => 2", "Rate() => Bonus.Of(new Hero(true).Thrice(1))"),
        ("//HERO", "Hero(bool _) { } int Thrice(int n) => new[] { n }.Sum(x => 3 * x + gold);"),
        ("//WORLD", "public static int Added() => table[0] + new Box<int>(8).Twice().Length;"),
        ("//BOX", "public T[] Twice() => [Item, Item];"),
        ("A * 10", "A * 20"),
        ("throw new NotImplementedException()", "41"),
        ("box {", "crate {"),
        ("1000", "2000"),
        ("hello", "welcome"),
        ("return 5", "return 6"),
        (
            "public interface IThing",
            "class Bonus : IThing { int IThing.Worth() => 0; public static int Of(int n) => n + ((IThing)new Bonus()).Worth(); }\npublic interface IThing",
        ),
    ];
    let (third, second) = (edited(&[&second[..], &[("3 * x", "4 * x")]].concat()), edited(&second));
    for tier in [Tier::Interp, Tier::Jit, Tier::Tiered] {
        let mut options =
            Options::new().tier(tier).tier_threshold(5).osr_threshold(50).deterministic(true).gc_stress(true);
        ilrun::internal::tiering_settings(&mut options).optimize_threshold = Some(0);
        let (instance, world) = &start_world(options)?;
        let class = world.class("World")?;
        let (tick, compare) = (class.function::<fn() -> i32>("Tick")?, class.function::<fn() -> i32>("Compare")?);
        let (risky, boxes) = (class.function::<fn(bool) -> i32>("Risky")?, class.function::<fn() -> String>("Boxes")?);
        let adder = class.function::<fn(i32) -> Function<fn(i32) -> i32>>("Adder")?.call(instance, 30)?;
        let greeter = class.function::<fn() -> Function<fn() -> String>>("Greeter")?.call(instance)?;
        let walk = class.function::<fn() -> Object>("Walk")?.call(instance)?;
        let take = instance.class("System.Collections.IEnumerable")?.method::<fn() -> Object>("GetEnumerator")?;
        let (walker, enumerator) = (take.call(instance, &walk)?, instance.class("System.Collections.IEnumerator")?);
        let (next, current) =
            (enumerator.method::<fn() -> bool>("MoveNext")?, enumerator.method::<fn() -> Object>("get_Current")?);
        // Each is called until it is hot.
        let check = |expected: &str| {
            (0..20).try_for_each(|_| {
                next.call(instance, &walker).and_then(|_| risky.call(instance, false))?;
                let numbers = [
                    tick.call(instance)?,
                    compare.call(instance)?,
                    adder.call(instance, 4)?,
                    current.call(instance, &walker)?.cast(instance)?,
                ];
                assert_eq!(
                    format!("{numbers:?} {} {}", boxes.call(instance)?, greeter.call(instance)?),
                    expected,
                    "{tier:?}"
                );
                ilrun::Result::Ok(())
            })
        };
        fails(risky.call(instance, true), ErrorKind::Exception, "in mods/world.cs:line 30");
        check("[24, 2, 1034, 19] box  4 hello")?;
        assert!(world.reload(&*second)?.contains(&"Hero.Rate()".to_owned()));
        // The iterator that was under way goes on with its own body.
        check("[41, 3, 2034, 26] crate  4 welcome")?;
        assert_eq!((risky.call(instance, true)?, class.function::<fn() -> i32>("Added")?.call(instance)?), (42, 3));
        assert_eq!(world.reload(&*third)?, ["lambda in Hero.Thrice"]);
        check("[48, 4, 2034, 33] crate  4 welcome")?;
        assert_eq!(world.class("Hero")?.get::<i32>(instance, "Births")?, 161);
        assert_eq!(world.subclasses_of("IThing")?.len(), 2);
        world.reload(edited(&[]))?;
        check("[24, 2, 1034, 19] box  4 hello")?;
    }
    Ok(())
}

#[test]
fn an_edit_that_cannot_be_applied_names_the_member_and_changes_nothing() -> ilrun::Result<()> {
    let (instance, world) = &start_world(Options::new())?;
    for (old, new, cause) in [
        ("//FIELD", "public int Silver;", "adds the field Silver of Hero"),
        ("int gold;", "short gold; //", "changes the field gold of Hero"),
        ("//HERO", "public override string ToString() => \"\";", "adds the virtual method ToString of Hero"),
        (", IComparable<Hero>", ", IComparable<Hero>, IMarked", "changes the interfaces of Hero"),
    ] {
        let changes = [(old, new), ("Rate() => 2", "Rate() => 9"), ("gold += more", "gold++")];
        fails(world.reload(edited(&changes)), ErrorKind::Edit, cause);
    }
    fails(world.reload(script().bytes()), ErrorKind::Edit, "named script");
    fails(world.reload([1, 2]), ErrorKind::Load, "");
    fails(instance.load_bytes(script().bytes())?.reload(script().bytes()), ErrorKind::Mismatch, "not loaded as a mod");
    assert_eq!(instance.function::<fn() -> i32>("World.Tick")?.call(instance)?, 24);
    Ok(())
}

#[test]
fn a_thousand_edits_leave_few_editions() -> ilrun::Result<()> {
    let (instance, world) = &start_world(Options::new().tier_threshold(5))?;
    let versions = [edited(&[("Rate() => 2", "Rate() => new[] { 3 }.Sum(n => n)")]), edited(&[])];
    let tick = instance.function::<fn() -> i32>("World.Tick")?;
    for (version, expected) in versions.iter().zip([31, 24]).cycle().take(1000) {
        world.reload(&**version)?;
        assert_eq!(tick.call(instance)?, expected);
    }
    wait_for(|| live_editions(instance) <= 100);
    Ok(())
}

#[test]
fn mods_share_the_apis_types_and_unload_alone() -> ilrun::Result<()> {
    let (instance, world) = &start_world(Options::new())?;
    let main = "public static class Extra { public static unsafe float Run() { var v = World.Origin(); return (&v)->Y + Helper.Value + World.Tick(); } }";
    let helper = "#if LARGE && RELEASE\nclass Helper { public const int Value = 100; }\n#endif";
    let build =
        with_api("extra").file("a.cs", main).file("lib/b.cs", helper).reference(edited(&[])).profile(Profile::Release);
    fails(engine().build(&build.clone().define("LARGE")), ErrorKind::Compile, "a.cs(1,56): error CS0227");
    fails(engine().build(&build.clone().file("../a.cs", "")), ErrorKind::Mismatch, "relative path");
    let bytes = engine().build(&build.define("LARGE").allow_unsafe(true))?.bytes().to_vec();
    for expected in [126.0, 161.0] {
        let extra = instance.load_mod(&*bytes)?;
        fails(instance.load_mod(&*bytes), ErrorKind::Load, "loaded already");
        assert_eq!(instance.function::<fn() -> f32>("Extra.Run")?.call(instance)?, expected);
        world.reload(edited(&[("Rate() => 2", "Rate() => 7")]))?;
        assert_eq!(instance.function::<fn() -> f32>("Extra.Run")?.call(instance)?, 161.0);
        extra.unload()?;
        fails(instance.class("Extra"), ErrorKind::NotFound, "Extra");
    }
    wait_for(|| instance.collect().is_ok() && live_editions(instance) == 2);
    Ok(())
}

#[test]
fn a_console_evaluates_expressions_and_statements() -> ilrun::Result<()> {
    let (instance, world) = &start_world(Options::new().budget(Duration::from_secs(60)))?;
    world.reload(edited(&[("//WORLD", "static int Secret() => 30;")]))?;
    let text = |code| instance.eval(code)?.map(|value| value.to_string(instance)).transpose();
    assert_eq!(text("World.Hero.gold + World.Secret() + Host.Negate(2.0)")?.unwrap(), "35");
    assert_eq!(text("foreach (var n in new[] { 1, 2 }) World.Hero.Earn(n);")?, None);
    assert_eq!(text("var hero = World.Hero; await Task.Yield(); hero.Worth()")?.unwrap(), "20");
    fails(text("World.Missing"), ErrorKind::Compile, "console.cs(1,7): error CS0117");
    instance.set_budget(Some(Duration::from_millis(200)))?;
    fails(text("while (true) { }"), ErrorKind::Budget, "console.cs:line 1");
    Ok(())
}

#[test]
fn the_warm_compiler_runs_source_generators() -> ilrun::Result<()> {
    let source = "partial class A { [System.Text.RegularExpressions.GeneratedRegex(\"a+\")] \
        static partial System.Text.RegularExpressions.Regex R(); static int F() => R().Count(\"aa a\"); }";
    engine().start_compiler()?;
    let instance = Instance::new(engine(), Options::new())?;
    instance.load_mod(
        engine()
            .build(&Build::new("generated").file("a.cs", &source.replace("static partial", "private static partial")))?
            .bytes(),
    )?;
    assert_eq!(instance.function::<fn() -> i32>("A.F")?.call(&instance)?, 2);
    Ok(())
}
