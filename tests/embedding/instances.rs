//! Instances are separate, serve any thread, and leave nothing behind.

use crate::*;
use std::io::Write;
use std::os::fd::AsRawFd;

#[test]
fn instances_share_no_statics_and_no_handles() -> ilrun::Result<()> {
    let (first, second) = (start(), start());
    let [next, other] = [&first, &second].map(|instance| instance.function::<fn() -> i32>("Values.Next").unwrap());
    assert_eq!([next.call(&first)?, next.call(&first)?, other.call(&second)?], [1, 2, 1]);

    let player = new_player(&first, "Ada")?;
    fails(next.call(&second), ErrorKind::WrongInstance, "another instance");
    let watch = second.function::<fn(Object) -> Object>("Values.Watch")?;
    fails(watch.call(&second, &player), ErrorKind::WrongInstance, "another instance");
    drop(first);
    fails(next.call(&start()), ErrorKind::WrongInstance, "another instance");
    fails(player.class(), ErrorKind::Dropped, "dropped");
    assert_eq!(format!("{player:?}"), r#"Object("dropped")"#);
    Ok(())
}

#[test]
fn a_handle_keeps_its_object_alive() -> ilrun::Result<()> {
    let instance = &start();
    let watch = instance.function::<fn(Object) -> Object>("Values.Watch")?;
    let players: Vec<_> = (0..100).map(|_| new_player(instance, "Ada")).collect::<Result<_, _>>()?;
    let watchers: Vec<_> = players.iter().map(|player| watch.call(instance, player)).collect::<Result<_, _>>()?;
    let alive =
        || instance.collect().map(|()| watchers.iter().filter(|it| it.get(instance, "IsAlive").unwrap()).count());
    assert_eq!(alive()?, 100);
    drop(players);
    assert!(alive()? < 5);
    Ok(())
}

#[test]
fn threads_with_small_stacks_share_an_instance() {
    let (instance, _) = &start_with(Options::new().gc_stress(true));
    let work = || {
        assert_eq!(instance.function::<fn(i32) -> i32>("Values.Depth")?.call(instance, 20_000)?, 20_000);
        let (next, greet) = (
            instance.function::<fn() -> i32>("Values.Next")?,
            instance.function::<fn(String) -> String>("Values.Greet")?,
        );
        for n in 0..5000 {
            next.call(instance)?;
            assert_eq!(greet.call(instance, n.to_string())?, format!("Hello, {n}"));
        }
        ilrun::Result::<()>::Ok(())
    };
    std::thread::scope(|scope| {
        let small = |_| std::thread::Builder::new().stack_size(32 << 10).spawn_scoped(scope, work).unwrap();
        [(); 4].map(small).into_iter().for_each(|thread| thread.join().unwrap().unwrap());
    });
    assert_eq!(instance.class("Values").unwrap().get::<i32>(instance, "Counter").unwrap(), 20_000);
}

#[test]
fn instances_on_several_threads_start_using_cultures_at_once() {
    let together = std::sync::Barrier::new(4);
    let upper = |instance: Instance| {
        together.wait();
        instance.function::<fn(String, String) -> String>("Values.Upper")?.call(&instance, "izmir", "tr-TR")
    };
    std::thread::scope(|scope| {
        for thread in [(); 4].map(|()| start()).map(|instance| scope.spawn(|| upper(instance))) {
            assert_eq!(thread.join().unwrap().unwrap(), "İZMİR");
        }
    });
}

#[test]
fn a_thread_with_a_small_stack_makes_and_drops_an_instance() {
    script();
    let whole_life = || {
        let (instance, _) = start_with(Options::new().tier(Tier::Jit));
        fails(
            instance.function::<fn(String)>("Faults.Fail")?.call(&instance, "overflow"),
            ErrorKind::StackOverflow,
            "",
        );
        ilrun::Result::<()>::Ok(())
    };
    std::thread::Builder::new().stack_size(64 << 10).spawn(whole_life).unwrap().join().unwrap().unwrap();
}

#[test]
fn calls_nest_across_instances() -> ilrun::Result<()> {
    type Steps = fn(Function<fn(i32) -> i32>, i32) -> i32;
    let [outer, inner] = [(); 2].map(|()| Arc::new(start_with(Options::new().gc_stress(true)).0));
    let back = outer.clone();
    let into_outer =
        Closure::new(move |x: i32| back.function::<fn(i32)>("Values.Litter")?.call(&back, 200).map(|()| x + 1));
    let into_inner = Closure::new(move |x: i32| inner.function::<Steps>("Values.Steps")?.call(&inner, &into_outer, x));
    assert_eq!(outer.function::<Steps>("Values.Steps")?.call(&outer, into_inner, 0)?, 4);
    // The closures hold the instances in a cycle until their delegates are collected.
    outer.collect()
}

#[test]
fn a_drop_does_not_wait_for_a_thread_in_native_code() -> ilrun::Result<()> {
    let (reader, mut writer) = std::io::pipe().unwrap();
    let (instance, seen) = start_with(Options::new());
    instance.function::<fn(i32)>("Outside.Block")?.call(&instance, reader.as_raw_fd())?;
    let reading = format!("0 {:#x} ", reader.as_raw_fd());
    let call_of = |thread: std::fs::DirEntry| std::fs::read_to_string(thread.path().join("syscall")).ok();
    wait_for(|| {
        std::fs::read_dir("/proc/self/task")
            .unwrap()
            .flatten()
            .filter_map(call_of)
            .any(|call| call.starts_with(&reading))
    });

    let port = instance.function::<fn() -> u16>("Outside.Listen")?.call(&instance)?;

    drop(instance);
    std::net::TcpListener::bind(("127.0.0.1", port)).expect("the port is free all the same");
    assert_eq!(Arc::strong_count(&seen), 2, "the heap that the read writes to is kept");
    writer.write_all(b"late").unwrap();
    wait_for(|| Arc::strong_count(&seen) == 1);
    assert_eq!(seen.signals.load(SeqCst), 1, "the thread ran on");
    Ok(())
}

#[test]
fn a_drop_closes_the_scripts_files() -> ilrun::Result<()> {
    let path = tempfile::NamedTempFile::new().unwrap().into_temp_path();
    let is_open = || {
        std::fs::read_dir("/proc/self/fd")
            .unwrap()
            .flatten()
            .any(|fd| fd.path().read_link().is_ok_and(|to| to == *path))
    };
    let instance = start();
    instance.function::<fn(String)>("Outside.Open")?.call(&instance, path.to_str().unwrap())?;
    assert!(is_open());
    drop(instance);
    wait_for(|| !is_open());
    Ok(())
}

#[test]
fn a_file_may_be_rebuilt_while_it_is_loaded() -> ilrun::Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let (path, instance) = (folder.path().join("script.dll"), Instance::new(engine(), Options::new())?);
    std::fs::write(&path, script().bytes()).unwrap();
    let assembly = instance.load(&path)?;
    std::fs::write(&path, &script().bytes()[..1000]).unwrap();
    assert_eq!(instance.function::<fn(i32) -> i32>("Values.Twice")?.call(&instance, 4)?, 8);

    fails(instance.load(&path), ErrorKind::Load, "script.dll");
    fails(instance.load(folder.path()), ErrorKind::Load, "not a regular file");
    fails(instance.load_bytes(*b"MZ"), ErrorKind::Load, "");
    fails(instance.load_bytes(engine().compile("script", "", &Api::new())?.bytes()), ErrorKind::Load, "loaded already");
    fails(assembly.run_main(&[]), ErrorKind::Load, "no entry point");
    fails(
        Instance::new(&Engine::with_framework(folder.path()), Options::new()),
        ErrorKind::Load,
        "cannot use the framework",
    );
    Ok(())
}
