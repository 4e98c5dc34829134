//! Tasks and continuations.

use crate::*;
use ilrun::Task;
use std::task::{Context, Poll, Wake, Waker};

#[derive(Default)]
struct Wakes(AtomicUsize);

impl Wake for Wakes {
    fn wake(self: Arc<Self>) {
        self.0.fetch_add(1, SeqCst);
    }
}

#[test]
fn a_task_is_polled_and_awaited() -> ilrun::Result<()> {
    let (instance, wakes) = (&start(), Arc::<Wakes>::default());
    let task = instance.function::<fn() -> Task<String>>("Tasks.Echo")?.call(instance)?;
    let (waker, mut future) = (Waker::from(wakes.clone()), std::pin::pin!(task.finish(instance)));
    assert_eq!(task.poll(instance)?, None);
    assert!(future.as_mut().poll(&mut Context::from_waker(&waker)).is_pending());

    instance.function::<fn(String)>("Tasks.Finish")?.call(instance, "done")?;
    wait_for(|| wakes.0.load(SeqCst) == 1);
    assert!(matches!(future.poll(&mut Context::from_waker(&waker)), Poll::Ready(Ok(text)) if text == "done!"));
    assert_eq!(task.poll(instance)?.as_deref(), Some("done!"));
    Ok(())
}

#[test]
fn a_wait_gives_the_result_the_exception_or_the_timeout() -> ilrun::Result<()> {
    let instance = &start();
    assert_eq!(instance.function::<fn() -> Task<i32>>("Tasks.Later")?.call(instance)?.wait(instance)?, 42);
    let failing = instance.function::<fn() -> Task>("Tasks.Fail")?.call(instance)?;
    fails(failing.wait(instance), ErrorKind::Exception, "Game.GameException: late");

    let endless = instance.function::<fn() -> Task<String>>("Tasks.Echo")?.call(instance)?;
    instance.set_timeout(Some(Duration::from_millis(200)));
    fails(endless.wait(instance), ErrorKind::Timeout, "time limit");
    Ok(())
}

#[test]
fn continuations_run_on_the_hosts_thread_frame_by_frame() -> ilrun::Result<()> {
    let instance = &start();
    let tasks = instance.class("Tasks")?;
    instance.capture_continuations()?;
    let animation = tasks.function::<fn() -> Task<bool>>("Animate")?.call(instance)?;
    for frame in 0..3 {
        assert_eq!(tasks.get::<i32>(instance, "Frame")?, frame);
        assert_eq!(instance.run_continuations()?, 1);
    }
    assert!(animation.wait(instance)?, "it stayed on this thread");

    tasks.function::<fn()>("FailVoid")?.call(instance)?;
    instance.run_continuations()?;
    fails(instance.run_continuations(), ErrorKind::Exception, "Game.GameException: void");
    assert_eq!(instance.run_continuations()?, 0);
    Ok(())
}
