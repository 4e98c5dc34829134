//! What scripts get from the host: its functions, values and console.

use crate::*;
use std::io::{self, Write};
use std::sync::Mutex;

#[test]
fn scripts_call_closures_which_call_back_in() {
    in_each_mode(|instance| {
        assert_eq!(instance.function::<fn() -> String>("Callers.Everything")?.call(instance)?, "4 2 True 7 11 10");
        Ok(())
    });
}

#[test]
fn a_closures_error_is_an_exception() {
    in_each_mode(|instance| {
        let caught = instance.function::<fn(String) -> String>("Callers.Caught")?;
        for (how, expected) in [
            ("parse", "InvalidOperationException: invalid digit found in string"),
            ("nested", "the same"),
            ("null", "ArgumentException: the string is null, which only an Option can take"),
            ("missing", "MissingMethodException: The host has no function void Callers.Missing()."),
            ("System.ArgumentNullException", "ArgumentNullException: refused"),
            ("Game.GameException", "GameException: refused"),
            ("Game.Player", "InvalidOperationException: Game.Player: refused"),
        ] {
            assert_eq!(caught.call(instance, how)?, expected);
        }
        Ok(())
    });
}

#[test]
fn a_host_value_is_dropped_when_it_is_collected_or_with_the_instance() -> ilrun::Result<()> {
    let (instance, seen) = start_with(Options::new());
    let callers = instance.class("Callers")?;
    assert!(callers.function::<fn() -> bool>("Load")?.call(&instance)?);
    callers.function::<fn(i32)>("LoadMany")?.call(&instance, 1000)?;
    instance.collect()?;
    // Stacks are scanned conservatively, so a stale word may keep one or two.
    assert!((995..=1000).contains(&seen.drops.load(SeqCst)), "{:?}", seen.drops);
    assert_eq!(callers.get::<Arc<Texture>>(&instance, "Kept")?.width, 64);
    fails(
        callers.function::<fn() -> i32>("Forged")?.call(&instance),
        ErrorKind::Exception,
        "not one that the host made",
    );
    drop(instance);
    assert_eq!(seen.drops.load(SeqCst), 1001);
    Ok(())
}

#[test]
fn declarations_are_plain_csharp() -> ilrun::Result<()> {
    let mut api = Api::new();
    api.function("Log.Write(string)", |_: Option<String>| ())?
        .method("Game.Texture.Size", |_: Arc<Texture>| Vec2 { x: 0.0, y: 0.0 })?;
    assert_eq!(api.declarations(), include_str!("declarations.cs"));

    for (path, cause) in [
        ("Write", "Class.Name"),
        ("Log.Write", "already"),
        ("Log.Say(a, b)", "has 1 parameters"),
        ("Log.Say(a", "does not end"),
        ("Log.Say(); class X {", "does not end"),
        ("Log */.Say", "not a C# name"),
    ] {
        fails(api.function(path, |_: Option<String>| ()), ErrorKind::Mismatch, cause);
    }
    fails(api.method("Log.Say", |_: i32| ()), ErrorKind::Mismatch, "first parameter");
    assert_eq!(api.declarations(), include_str!("declarations.cs"));
    Ok(())
}

#[test]
fn compile_errors_and_warnings_are_values() -> ilrun::Result<()> {
    let source = "\u{feff}class A {\r\n  int F() => \"é\";\r\n}";
    let error =
        fails(engine().compile("broken", source, &Api::new()), ErrorKind::Compile, "broken.cs(2,14): error CS0029");
    let [found] = error.diagnostics() else { panic!("{error}") };
    assert_eq!(
        (&*found.file, found.line, found.column, found.is_error, &*found.code),
        ("broken.cs", 2, 14, true, "CS0029")
    );
    fails(engine().compile("../up", "", &Api::new()), ErrorKind::Mismatch, "cannot name a script");

    for _ in ["compiled", "cached"] {
        let script = engine().compile("warned", "class A { void F() { int unused; } }", &Api::new())?;
        assert_eq!(script.warnings().iter().map(|found| &*found.code).collect::<Vec<_>>(), ["CS0168"]);
    }
    Ok(())
}

#[derive(Clone, Default)]
struct Capture(Arc<Mutex<Vec<u8>>>);

impl Write for Capture {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[test]
fn the_console_is_redirected() -> ilrun::Result<()> {
    let [out, error] = <[Capture; 2]>::default();
    let (instance, _) = start_with(Options::new().stdin(&b"Ada\nBo\n"[..]).stdout(out.clone()).stderr(error.clone()));
    let talk = instance.function::<fn()>("Outside.Talk")?;
    talk.call(&instance).and_then(|()| talk.call(&instance))?;
    assert_eq!(*out.0.lock().unwrap(), b"Hi, Ada\nHi, Bo\n");
    assert_eq!(*error.0.lock().unwrap(), "grüßgrüß".as_bytes());
    Ok(())
}

#[test]
fn printing_and_starting_a_process_install_no_signal_handler() -> ilrun::Result<()> {
    let handled = || {
        let status = std::fs::read_to_string("/proc/self/status").unwrap();
        let mask =
            |name| u64::from_str_radix(status.split_once(name).unwrap().1.split_whitespace().next().unwrap(), 16);
        // Those above 31 are the C library's own.
        ["SigCgt:", "SigIgn:"].map(|name| mask(name).unwrap() & 0x7FFF_FFFF)
    };
    let before = handled();
    let instance = start();
    instance.class("System.Console, System.Console")?.function::<fn(String)>("Write")?.call(&instance, " ")?;
    let run = instance.function::<fn(String) -> i32>("Outside.Run")?;
    let mut own_child = std::process::Command::new("true").spawn().unwrap();
    let statuses = [run.call(&instance, "exit 3"), run.call(&instance, "sleep 0.1; exit 4")];
    assert!(own_child.wait().unwrap().success(), "the host's child is the host's to reap");
    assert_eq!(statuses.map(Result::unwrap), [3, 4]);
    assert_eq!(handled(), before);
    Ok(())
}

#[test]
fn the_host_watches_the_compiler_and_the_heap() -> ilrun::Result<()> {
    use ilrun::Event;
    let (instance, _) = start_with(Options::new().tier_threshold(10));
    let (events, twice) = (instance.events(), instance.function::<fn(i32) -> i32>("Values.Twice")?);
    (0..20).try_for_each(|n| twice.call(&instance, n).map(drop))?;
    instance.wait_for_compiler();
    let stages = events.try_iter().filter_map(|event| match event {
        Event::Interpreted { method, .. } => Some(("interpreted", method)),
        Event::Queued { method, .. } => Some(("queued", method)),
        Event::Compiled { method, .. } => Some(("compiled", method)),
        _ => None,
    });
    let stages: Vec<_> =
        stages.filter(|(_, method)| method == "Values.Twice(System.Int32)").map(|found| found.0).collect();
    assert_eq!(stages, ["interpreted", "queued", "compiled"]);

    instance.function::<fn(i32)>("Values.Litter")?.call(&instance, 1000)?;
    let littered = instance.heap_bytes();
    instance.collect()?;
    assert!(instance.heap_bytes() + 900_000 < littered);
    assert!(events.try_iter().any(|event| matches!(event, Event::Collected { is_full: true, .. })));
    Ok(())
}
