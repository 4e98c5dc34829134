//! Wakes those of the host's futures and threads that wait for something in an instance.

use parking_lot::Mutex;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, Wake, Waker};

#[derive(Default)]
pub struct Waiters(Mutex<Vec<Weak<Waiter>>>);

#[derive(Default)]
pub struct Waiter(Mutex<Option<Waker>>);

impl Waiters {
    pub fn add(&self) -> Arc<Waiter> {
        let (waiter, mut all) = (Arc::default(), self.0.lock());
        if all.len() == all.capacity() {
            all.retain(|other| other.strong_count() > 0);
        }
        all.push(Arc::downgrade(&waiter));
        waiter
    }

    /// Runs the host's wakers, so the calling thread must be outside the runtime.
    pub fn wake_all(&self) {
        let all: Vec<_> = self.0.lock().iter().filter_map(Weak::upgrade).collect();
        all.iter().for_each(|waiter| waiter.wake());
    }
}

impl Waiter {
    /// Call this before looking at what is waited for.
    pub fn set_waker(&self, waker: &Waker) {
        *self.0.lock() = Some(waker.clone());
    }

    pub fn wake(&self) {
        let waker = self.0.lock().take();
        waker.into_iter().for_each(Waker::wake);
    }
}

pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    /// The flag keeps a wake-up that some other wait on this thread would use up.
    struct Signal(Mutex<bool>, parking_lot::Condvar);

    impl Wake for Signal {
        fn wake(self: Arc<Self>) {
            *self.0.lock() = true;
            self.1.notify_one();
        }
    }

    let signal = Arc::new(Signal(Mutex::default(), Default::default()));
    let (waker, mut future) = (Waker::from(signal.clone()), std::pin::pin!(future));
    loop {
        if let Poll::Ready(value) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
            return value;
        }
        let mut is_woken = signal.0.lock();
        signal.1.wait_while(&mut is_woken, |is_woken| !*is_woken);
        *is_woken = false;
    }
}
