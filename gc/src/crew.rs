//! Shares one piece of work among threads that live only as long as it lasts.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use parking_lot::{Condvar, Mutex};

const STACK_SIZE: usize = 128 << 10;

pub(crate) struct Crew<Job> {
    board: Mutex<Board<Job>>,
    changed: Condvar,
    /// Whether more threads wait than there are jobs on offer.
    is_hungry: AtomicBool,
}

struct Board<Job> {
    jobs: Vec<Job>,
    working: usize,
    waiting: usize,
}

impl<Job: Send> Crew<Job> {
    /// Does `first`, and all that is offered meanwhile, on this thread and on as many of `helpers` more as will start.
    pub fn run(first: Job, helpers: usize, work: impl Fn(&Self, Job) + Sync) {
        let board = Mutex::new(Board { jobs: Vec::new(), working: 1, waiting: 0 });
        let crew = Crew { board, changed: Condvar::new(), is_hungry: AtomicBool::new(false) };
        let serve = |mut job: Option<Job>| {
            while let Some(taken) = job {
                work(&crew, taken);
                job = crew.next(true);
            }
        };
        thread::scope(|scope| {
            for _ in 0..helpers {
                let helper = thread::Builder::new().name("ilrun marker".to_owned()).stack_size(STACK_SIZE);
                let _ = helper.spawn_scoped(scope, || serve(crew.next(false)));
            }
            serve(Some(first));
        });
    }

    pub fn is_hungry(&self) -> bool {
        self.is_hungry.load(Relaxed)
    }

    pub fn offer(&self, job: Job) {
        let mut board = self.board.lock();
        board.jobs.push(job);
        self.is_hungry.store(board.waiting > board.jobs.len(), Relaxed);
        self.changed.notify_one();
    }

    /// Waits for a job. There is none once nobody is left to offer one.
    fn next(&self, has_worked: bool) -> Option<Job> {
        let mut board = self.board.lock();
        board.working -= usize::from(has_worked);
        board.waiting += 1;
        self.is_hungry.store(board.waiting > board.jobs.len(), Relaxed);
        self.changed.wait_while(&mut board, |board| board.jobs.is_empty() && board.working > 0);
        board.waiting -= 1;
        let job = board.jobs.pop();
        match job {
            Some(_) => board.working += 1,
            None => _ = self.changed.notify_all(),
        }
        job
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::sync::atomic::AtomicU32;

    #[test]
    fn every_job_that_is_offered_is_done_once() {
        for helpers in 0..4 {
            let leaves = AtomicU32::new(0);
            Crew::run(10, helpers, |crew, depth: u32| match depth {
                0 => _ = leaves.fetch_add(1, Relaxed),
                _ => (0..2).for_each(|_| crew.offer(depth - 1)),
            });
            assert_eq!(leaves.into_inner(), 1 << 10);
        }
    }
}
