//! Every fault is a value, no script outlasts a limit, and a new instance then works.

use crate::*;

const RESISTANCE: [&str; 17] = [
    "spin",
    "count",
    "leaves",
    "task",
    "join",
    "handle",
    "catch",
    "finally",
    "filter",
    "sleep",
    "wait",
    "lock",
    "threads",
    "constructor",
    "finalizer",
    "callback",
    "message",
];

fn add(instance: &Instance) -> ilrun::Result<i32> {
    instance.function::<fn(i32, i32) -> i32>("Values.Add")?.call(instance, 1, 2)
}

/// The instance keeps giving its fault, ends all its threads when it is dropped, and another works.
#[track_caller]
fn start_over(instance: Instance, seen: Arc<Seen>, kind: ErrorKind, tier: Tier) {
    assert!(kind.is_fatal());
    assert_eq!(instance.fault().map(|fault| fault.kind()), Some(kind));
    fails(add(&instance), kind, "");
    drop(instance);
    // The closures go with the runtime, which each of its threads keeps alive.
    wait_for(|| Arc::strong_count(&seen) == 1);
    assert_eq!(add(&start_with(Options::new().tier(tier)).0).unwrap(), 3);
}

#[test]
fn a_deadline_stops_every_resisting_script() {
    for (tier, how) in BOTH_TIERS.into_iter().flat_map(|tier| RESISTANCE.map(|how| (tier, how))) {
        // On a busy machine the time may pass before the script has begun to resist.
        let has_resisted = (0..12).any(|attempt| {
            let (instance, seen) = start_with(Options::new().tier(tier));
            let resist = instance.function::<fn(String)>("Faults.Resist").unwrap();
            instance.set_timeout(Some(Duration::from_millis(100 << attempt)));
            let error = fails(resist.call(&instance, how), ErrorKind::Timeout, "time limit").to_string();
            let has_resisted = seen.signals.load(SeqCst) > 0;
            assert!(!has_resisted || error.contains(" in script.cs:line "), "{how} in {tier:?}: {error}");
            start_over(instance, seen, ErrorKind::Timeout, tier);
            has_resisted
        });
        assert!(has_resisted, "{how} in {tier:?}");
    }
}

#[test]
fn an_interrupt_stops_every_resisting_script() {
    for (tier, how) in BOTH_TIERS.into_iter().flat_map(|tier| RESISTANCE.map(|how| (tier, how))) {
        let (instance, seen) = start_with(Options::new().tier(tier));
        let (resist, interrupter) = (instance.function::<fn(String)>("Faults.Resist").unwrap(), instance.interrupter());
        std::thread::scope(|scope| {
            scope.spawn(|| {
                wait_for(|| seen.signals.load(SeqCst) > 0);
                std::thread::sleep(Duration::from_millis(10));
                interrupter.interrupt();
            });
            fails(resist.call(&instance, how), ErrorKind::Interrupted, "interrupted");
        });
        start_over(instance, seen, ErrorKind::Interrupted, tier);
        interrupter.interrupt();
    }
}

#[test]
fn a_deadline_is_for_one_call_and_ends_with_it() -> ilrun::Result<()> {
    let instance = start();
    let twice = instance.function::<fn(i32) -> i32>("Values.Twice")?;
    twice.call(&instance, 1)?;
    instance.set_timeout(Some(Duration::from_secs(1)));
    for _ in 0..3 {
        twice.call(&instance, 1)?;
        std::thread::sleep(Duration::from_millis(600));
    }
    instance.set_timeout(Some(Duration::MAX));
    twice.call(&instance, 1).map(drop)
}

#[test]
fn fatal_faults_are_values() {
    let faults = [
        ("overflow", ErrorKind::StackOverflow, "Faults.Recurse"),
        ("bounce", ErrorKind::StackOverflow, "Faults.Bounce"),
        ("exit", ErrorKind::Exit(3), "status 3"),
        ("failfast", ErrorKind::FailFast, "giving up"),
        ("background", ErrorKind::Unhandled, "Game.GameException: sold out"),
        ("panic", ErrorKind::Panic, "on purpose"),
    ];
    for (tier, (how, kind, text)) in BOTH_TIERS.into_iter().flat_map(|tier| faults.map(|fault| (tier, fault))) {
        let (instance, seen) = start_with(Options::new().tier(tier));
        let error = fails(instance.function::<fn(String)>("Faults.Fail").unwrap().call(&instance, how), kind, text);
        assert_eq!(error.exception().map(|thrown| thrown.message()), (how == "background").then_some("sold out"));
        assert_eq!(seen.signals.load(SeqCst), 0, "a finally ran after {how}");
        start_over(instance, seen, kind, tier);
    }
}

#[test]
fn a_fault_between_calls_is_found() {
    let instance = start();
    // The thread may throw before the call has returned.
    let _ = instance.function::<fn(String)>("Faults.Fail").unwrap().call(&instance, "later");
    wait_for(|| instance.fault().is_some());
    fails(add(&instance), ErrorKind::Unhandled, "sold out");
}

#[test]
fn an_exception_leaves_the_instance_usable() {
    for tier in BOTH_TIERS {
        let (instance, _) = start_with(Options::new().tier(tier));
        let fail = instance.function::<fn(String)>("Faults.Fail").unwrap();
        let error = fails(fail.call(&instance, "throw"), ErrorKind::Exception, "Game.GameException: sold out");
        let exception = error.exception().unwrap();
        assert_eq!((exception.type_name(), exception.message()), ("Game.GameException", "sold out"));
        let methods: Vec<_> = exception.trace().lines().filter_map(|line| line.split_whitespace().nth(1)).collect();
        assert_eq!(methods, ["Faults.Throw()", "Faults.Fail(System.String)"]);
        assert!(instance.fault().is_none() && add(&instance).unwrap() == 3);
        if tier == Tier::Interp {
            let text = exception.object().unwrap().to_string(&instance).unwrap();
            assert!(text.contains("script.cs:line "), "{text}");
        }
    }
}

#[test]
fn the_heap_stays_under_its_cap() {
    const CAP: usize = 8 << 20;
    for tier in BOTH_TIERS {
        let (instance, _) = start_with(Options::new().tier(tier).max_heap(CAP));
        let hoard = instance.function::<fn(bool) -> i32>("Faults.Hoard").unwrap();
        fails(hoard.call(&instance, false), ErrorKind::Exception, "System.OutOfMemoryException");
        let held = (hoard.call(&instance, true).unwrap() as usize) << 16;
        assert!((CAP / 2..CAP).contains(&held), "{held}");
    }
}
