//! A host's objects are collected with the callbacks that they hold, and soon enough for their size.

use crate::*;

const SOURCE: &str = "
    static class S {
        static Button? kept;
        static Button Make(int n) { var button = Button.Make(); button.OnClick(() => button.Id() + n); return button; }
        static void MakeMany(int count) { for (var i = 0; i < count; i++) Make(i); }
        static void GrowMany(int count) { for (var i = 0; i < count; i++) Button.Make().Grow(); }
        static void Keep() => kept = Make(5);
        static int ClickKept() => kept!.Click();
    }";

type Handler = Function<fn() -> i32>;

#[derive(Default)]
struct Census {
    alive: AtomicUsize,
    most: AtomicUsize,
}

struct Button {
    size: AtomicUsize,
    census: Arc<Census>,
}

impl Button {
    fn new(census: &Arc<Census>, size: usize) -> Arc<Button> {
        census.most.fetch_max(census.alive.fetch_add(1, SeqCst) + 1, SeqCst);
        Arc::new(Button { size: size.into(), census: census.clone() })
    }
}

impl HostClass for Button {
    const NAME: &str = "Button";

    fn external_bytes(&self) -> usize {
        self.size.load(SeqCst)
    }
}

impl Drop for Button {
    fn drop(&mut self) {
        self.census.alive.fetch_sub(1, SeqCst);
    }
}

fn click(instance: &Instance, button: Arc<Button>) -> ilrun::Result<i32> {
    instance.user_value::<Handler>(&button, "click")?.map_or(Ok(-1), |handler| handler.call(instance))
}

fn start_script(options: Options, size: usize) -> ilrun::Result<(Instance, Arc<Census>)> {
    let (mut api, census) = (Api::new(), Arc::<Census>::default());
    let counted = census.clone();
    api.function("Button.Make", move || Button::new(&counted, size))?
        .method("Button.Id", |_: Arc<Button>| 100)?
        .method("Button.Click", click)?
        .method("Button.OnClick", |instance: &Instance, button: Arc<Button>, handler: Handler| {
            instance.set_user_value(&button, "click", &handler)
        })?
        .method("Button.Grow", |instance: &Instance, button: Arc<Button>| {
            button.size.store(1 << 20, SeqCst);
            instance.remeasure(&button)
        })?;
    let instance = Instance::new(engine(), options.api(&api))?;
    instance.load_bytes(engine().compile("buttons", SOURCE, &api)?.bytes())?;
    Ok((instance, census))
}

#[test]
fn a_callback_lives_as_long_as_either_side_holds_its_owner() -> ilrun::Result<()> {
    for tier in BOTH_TIERS {
        let (instance, census) = &start_script(Options::new().tier(tier).gc_stress(true), 0)?;
        let make = instance.function::<fn(i32) -> Arc<Button>>("S.Make")?;
        let hosts: Vec<_> = (0..100).map(|n| make.call(instance, n)).collect::<Result<_, _>>()?;
        instance.function::<fn()>("S.Keep")?.call(instance)?;
        instance.function::<fn(i32)>("S.MakeMany")?.call(instance, 2000)?;
        instance.collect_young()?;
        instance.collect()?;
        // Stacks are scanned conservatively, so a stale word may keep one or two.
        assert!((101..106).contains(&census.alive.load(SeqCst)));
        for (n, button) in (0..).zip(hosts) {
            assert_eq!(click(instance, button)?, 100 + n);
        }
        instance.collect()?;
        assert!(census.alive.load(SeqCst) < 6);
        assert_eq!(instance.function::<fn() -> i32>("S.ClickKept")?.call(instance)?, 105);
    }
    Ok(())
}

#[test]
fn user_values_are_replaced_removed_and_checked() -> ilrun::Result<()> {
    let (instance, census) = &start_script(Options::new(), 0)?;
    let [first, second] = [(); 2].map(|()| Button::new(census, 0));
    instance.set_user_value(&first, "label", &"old".to_owned())?;
    instance.set_user_value(&first, "label", &"new".to_owned())?;
    instance.set_user_value(&first, "next", &second)?;
    instance.collect()?;
    assert_eq!(instance.user_value::<String>(&first, "label")?.as_deref(), Some("new"));
    assert!(instance.user_value::<Arc<Button>>(&first, "next")?.is_some_and(|next| Arc::ptr_eq(&next, &second)));
    assert_eq!(instance.user_value::<String>(&second, "label")?, None);
    assert_eq!(start().user_value::<String>(&first, "label")?, None);

    fails(instance.user_value::<Handler>(&first, "label"), ErrorKind::Mismatch, "is a System.String");
    fails(instance.user_value::<Arc<Texture>>(&first, "next"), ErrorKind::Mismatch, "not a Game.Texture");
    let method: Handler = instance.function("S.ClickKept")?;
    fails(instance.set_user_value(&first, "click", &method), ErrorKind::Mismatch, "not a delegate");
    let (other, _) = start_with(Options::new());
    fails(instance.set_user_value(&first, "x", &new_player(&other, "Ada")?), ErrorKind::WrongInstance, "another");
    instance.remove_user_value(&first, "label")?;
    assert_eq!(instance.user_value::<String>(&first, "label")?, None);

    for _ in 0..100 {
        let [a, b] = [(); 2].map(|()| Button::new(census, 0));
        instance.set_user_value(&a, "next", &b).and_then(|()| instance.set_user_value(&b, "next", &a))?;
    }
    instance.collect()?;
    assert!(census.alive.load(SeqCst) < 10);
    Ok(())
}

#[test]
fn large_dead_objects_cause_collections() -> ilrun::Result<()> {
    for (function, size) in [("S.MakeMany", 1 << 20), ("S.GrowMany", 0)] {
        let (instance, census) = &start_script(Options::new(), size)?;
        instance.function::<fn(i32)>(function)?.call(instance, 5000)?;
        assert!(census.most.load(SeqCst) < 100, "{function} kept {:?}", census.most);
    }
    Ok(())
}
