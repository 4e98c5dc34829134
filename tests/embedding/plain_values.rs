//! Nothing that a script writes, and no choice of names, gives Rust an invalid value or a wrong layout.

use crate::*;
use ilrun::Span;

const SOURCE: &str = r#"
    using System.Runtime.InteropServices;
    [StructLayout(LayoutKind.Explicit)] struct Pun { [FieldOffset(0)] public byte Byte; [FieldOffset(0)] public bool Bool; }
    struct Swapped { public float Y, X; }
    struct Wider { public float X; public double Y; }
    [StructLayout(LayoutKind.Sequential, Size = 12)] struct Padded { public float X, Y; }
    [StructLayout(LayoutKind.Explicit)] struct Crossed { [FieldOffset(4)] public float X; [FieldOffset(0)] public float Y; }
    static class S {
        static bool Two => new Pun { Byte = 2 }.Bool;
        static bool Field = Two;
        static void Fill(Span<bool> flags, int end) {
            flags.Fill(Two);
            if (end == 1) throw new Exception();
            if (end == 2) Environment.Exit(0);
        }
        static void Wake(Span<Body> bodies) { foreach (ref var body in bodies) body.IsAwake = Two; }
        static void Scribble(ReadOnlySpan<bool> flags) => MemoryMarshal.GetReference(flags) = Two;
        static bool?[] Maybes() => [Two];
        static Body[] Bodies() => [new() { IsAwake = Two }];
        static byte Pass() => Host.Byte(Two);
        static void Take(Swapped value) { }
        static void Take(Wider value) { }
        static void Take(Padded value) { }
        static void Take(Crossed value) { }
    }"#;

fn start_script(tier: Tier) -> ilrun::Result<Instance> {
    let mut api = Api::new();
    api.declare::<Body>()?.function("Host.Byte", |flag: bool| byte(&flag))?;
    let instance = Instance::new(engine(), Options::new().api(&api).tier(tier))?;
    instance.load_bytes(engine().compile("plain", SOURCE, &api)?.bytes())?;
    Ok(instance)
}

/// Unlike a comparison, this shows what the byte really holds.
fn byte(flag: &bool) -> u8 {
    u8::from(*std::hint::black_box(flag))
}

#[test]
fn a_bool_from_a_script_is_zero_or_one() -> ilrun::Result<()> {
    for tier in BOTH_TIERS {
        let instance = &start_script(tier)?;
        let class = instance.class("S")?;
        assert_eq!(byte(&class.get(instance, "Two")?), 1);
        assert_eq!(byte(&class.get(instance, "Field")?), 1);
        assert_eq!(class.function::<fn() -> u8>("Pass")?.call(instance)?, 1);
        assert_eq!(byte(&class.function::<fn() -> Vec<Option<bool>>>("Maybes")?.call(instance)?[0].unwrap()), 1);

        let mut bodies = class.function::<fn() -> Vec<Body>>("Bodies")?.call(instance)?;
        assert_eq!(byte(&bodies[0].is_awake), 1);
        bodies.push(Body { is_awake: false, ..bodies[0] });
        class.function::<fn(Span<Body>)>("Wake")?.call(instance, &mut bodies[..])?;
        assert_eq!(byte(&bodies[1].is_awake), 1);

        let shared = std::hint::black_box([false]);
        class.function::<fn(Vec<bool>)>("Scribble")?.call(instance, &shared[..])?;
        assert_eq!(byte(&shared[0]), 0);

        let fill = class.function::<fn(Span<bool>, i32)>("Fill")?;
        for (end, fault) in [(0, None), (1, Some(ErrorKind::Exception)), (2, Some(ErrorKind::Exit(0)))] {
            let mut flags = [false; 3];
            assert_eq!(fill.call(instance, &mut flags, end).err().map(|error| error.kind()), fault);
            assert_eq!(flags.each_ref().map(byte), [1; 3]);
        }
    }
    Ok(())
}

#[test]
fn a_struct_of_another_layout_is_refused() -> ilrun::Result<()> {
    let instance = start_script(Tier::Interp)?;
    fails(instance.function::<fn(Vec2)>("S.Take"), ErrorKind::Mismatch, "has no static void Take(Vec2)");
    Ok(())
}

mod same {
    ilrun::plain_struct! { pub struct Vec2 { x: f32, y: f32 } }
}

mod other {
    ilrun::plain_struct! {
        pub struct Vec2 { x: f64, y: f64 }
        pub struct Ray { origin: Vec2 }
    }

    pub struct Texture;

    impl ilrun::HostClass for Texture {
        const NAME: &str = "Game.Texture";
    }

    pub struct Vector;

    impl ilrun::HostClass for Vector {
        const NAME: &str = "Vec2";
    }
}

#[test]
fn two_types_cannot_have_one_name() -> ilrun::Result<()> {
    let mut api = Api::new();
    fails(api.function("A.Both", |_: Vec2, _: other::Vec2| ()), ErrorKind::Mismatch, "both be Vec2");
    let before = api.declare::<Vec2>()?.declare::<same::Vec2>()?.declare::<Arc<Texture>>()?.declarations();
    fails(api.declare::<other::Vec2>(), ErrorKind::Mismatch, "both be Vec2");
    fails(api.function("A.Nested", |_: Vec<other::Ray>| ()), ErrorKind::Mismatch, "both be Vec2");
    fails(api.declare::<Arc<other::Vector>>(), ErrorKind::Mismatch, "both be Vec2");
    fails(api.method("Game.Texture.Other", |_: Arc<other::Texture>| ()), ErrorKind::Mismatch, "both be Game.Texture");
    assert_eq!(api.declarations(), before);
    Ok(())
}
