//! Work stealing: shares one task among threads that live only as long as it lasts.
//!
//! The unit that changes hands is a *packet* of work, and not a single object, since taking from a deque that others
//! steal from costs a fence. A worker keeps its work to itself until it sees another idle, and then offers a packet on
//! its own deque. When it runs out, it takes back what it offered, or else steals.
//!
//! A worker that finds nothing sleeps, for a long list gives no work to share, and spinning beside it would waste a
//! core. Two rules make that safe:
//! - A packet is pushed before the lock is taken to announce it, and a worker looks at the deques under that lock
//!   before it sleeps. So no packet is overlooked.
//! - Only a busy worker offers, and one becomes idle only with its deque empty. So when none is busy, the task is done.
#![forbid(unsafe_code)]

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::{iter, thread};

use crossbeam_deque::{Steal, Stealer};
use parking_lot::{Condvar, Mutex};

const STACK_SIZE: usize = 128 << 10;

type Deque<Packet> = crossbeam_deque::Worker<Packet>;

struct Shared<Packet> {
    stealers: Vec<Stealer<Packet>>,
    busy: Mutex<usize>,
    changed: Condvar,
    /// A hint, which busy workers read without the lock.
    idle: AtomicUsize,
}

pub(crate) struct Worker<'a, Packet> {
    deque: Deque<Packet>,
    shared: &'a Shared<Packet>,
}

/// Does `first`, and all that is offered meanwhile, on this thread and on as many of `helpers` more as will start.
pub(crate) fn share<Packet: Send>(first: Packet, helpers: usize, work: impl Fn(&Worker<Packet>, Packet) + Sync) {
    let (own, others) = (Deque::new_lifo(), iter::repeat_with(Deque::new_lifo).take(helpers).collect::<Vec<_>>());
    let stealers = others.iter().chain([&own]).map(Deque::stealer).collect();
    let shared = &Shared { stealers, busy: Mutex::new(1), changed: Condvar::new(), idle: AtomicUsize::new(0) };
    let serve = &|deque, first: Option<Packet>| {
        let worker = Worker { deque, shared };
        first.into_iter().chain(iter::from_fn(|| worker.next())).for_each(|packet| work(&worker, packet));
    };
    thread::scope(|scope| {
        for deque in others {
            let helper = thread::Builder::new().name("ilrun marker".to_owned()).stack_size(STACK_SIZE);
            // A helper counts itself in, so nobody waits for one that the system refused.
            _ = helper.spawn_scoped(scope, move || {
                *shared.busy.lock() += 1;
                serve(deque, None);
            });
        }
        serve(own, Some(first));
    });
}

impl<Packet> Worker<'_, Packet> {
    /// Whether another worker is idle, and this one has nothing on offer.
    pub fn should_offer(&self) -> bool {
        self.shared.idle.load(Relaxed) > 0 && self.deque.is_empty()
    }

    pub fn offer(&self, packet: Packet) {
        self.deque.push(packet);
        let _busy = self.shared.busy.lock();
        self.shared.changed.notify_one();
    }

    fn next(&self) -> Option<Packet> {
        loop {
            match self
                .deque
                .pop()
                .map_or_else(|| self.shared.stealers.iter().map(Stealer::steal).collect(), Steal::Success)
            {
                Steal::Success(packet) => return Some(packet),
                Steal::Empty if !self.shared.wait_for_offer() => return None,
                Steal::Empty | Steal::Retry => {}
            }
        }
    }
}

impl<Packet> Shared<Packet> {
    /// Idles until a packet is on offer. Returns false once nobody is left to offer one.
    fn wait_for_offer(&self) -> bool {
        let mut busy = self.busy.lock();
        *busy -= 1;
        self.idle.fetch_add(1, Relaxed);
        self.changed.wait_while(&mut busy, |busy| *busy > 0 && self.stealers.iter().all(Stealer::is_empty));
        self.idle.fetch_sub(1, Relaxed);
        if *busy == 0 {
            self.changed.notify_all();
            return false;
        }
        *busy += 1;
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::sync::mpsc;
    use std::time::Duration;

    #[test]
    fn every_packet_that_is_offered_is_done_once() {
        for helpers in 0..4 {
            let leaves = AtomicUsize::new(0);
            share(10, helpers, |worker, depth: u32| match depth {
                0 => _ = leaves.fetch_add(1, Relaxed),
                _ => (0..2).for_each(|_| worker.offer(depth - 1)),
            });
            assert_eq!(leaves.into_inner(), 1 << 10);
        }
    }

    #[test]
    fn an_idle_worker_wakes_and_steals_from_a_busy_one() {
        share(None, 1, |worker, reply: Option<mpsc::Sender<_>>| match reply {
            Some(reply) => reply.send(thread::current().id()).unwrap(),
            None => {
                while !worker.should_offer() {
                    thread::yield_now();
                }
                let (reply, thief) = mpsc::channel();
                worker.offer(Some(reply));
                let thief = thief.recv_timeout(Duration::from_secs(30));
                assert!(thief.is_ok_and(|thief| thief != thread::current().id()));
            }
        });
    }
}
