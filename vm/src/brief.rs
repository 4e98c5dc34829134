//! Locks and cells that the program shares with background threads. Each is held so briefly that sleeping on it, and
//! waiting for a core afterwards, would cost far more than what it guards.

use parking_lot::{Mutex, MutexGuard};
use std::sync::OnceLock;

/// Enough for the holder to take a few page faults, or to grow a table.
const SPINS: u32 = 4000;

/// A mutex whose waiters spin for some tens of microseconds before they sleep.
#[derive(Default)]
pub struct BriefMutex<T>(Mutex<T>);

impl<T> BriefMutex<T> {
    #[inline]
    pub fn lock(&self) -> MutexGuard<'_, T> {
        self.0.try_lock().unwrap_or_else(|| self.contend())
    }

    #[cold]
    fn contend(&self) -> MutexGuard<'_, T> {
        (0..SPINS).take_while(|_| self.0.is_locked()).for_each(|_| std::hint::spin_loop());
        self.0.lock()
    }
}

/// Fills a cell without keeping other threads waiting: each may compute, and the first result wins.
#[inline]
pub(crate) fn race<T>(cell: &OnceLock<T>, compute: impl FnOnce() -> T) -> &T {
    #[inline(never)]
    fn fill<T>(cell: &OnceLock<T>, compute: impl FnOnce() -> T) -> &T {
        let value = compute();
        cell.get_or_init(|| value)
    }
    cell.get().unwrap_or_else(|| fill(cell, compute))
}
