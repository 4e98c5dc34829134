//! Trace sessions: who wants which events, and the queue in which those wait for each.
//!
//! A session belongs to a tool on the port, or to the class library's dispatcher for `EventListener`s. Writing an event
//! never waits for either: a queue that is full drops it. While there is no session, an event costs one load.

use super::record::{Kind, Record, now};
use super::stacks::Addresses;
use crate::threading::Condition;
use ilrun_vm::Thread;
use parking_lot::{Mutex, RwLock};
use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};

/// The most megabytes that a queue may take, whatever is asked for.
const LARGEST_QUEUE: u32 = 64;

/// What a session wants of one provider.
#[derive(Clone)]
pub struct Subscription {
    pub provider: String,
    pub keywords: u64,
    /// Zero is all.
    pub level: u32,
    /// `name=value;…`, for the provider.
    pub arguments: String,
}

pub struct Session {
    pub id: u64,
    pub started: u64,
    pub is_listeners: bool,
    pub subscriptions: Vec<Subscription>,
    /// What its stacks mean, if it wants any.
    pub addresses: Option<Mutex<Addresses>>,
    pub queue: Mutex<Queue>,
    /// Whether its owner is to end it, or a listener to stop waiting.
    pub is_signalled: AtomicBool,
    pub changed: Condition,
    room: usize,
}

#[derive(Default)]
pub struct Queue {
    records: VecDeque<Record>,
    bytes: usize,
    pub dropped: u32,
    /// The one that a listener is reading.
    pub lent: Option<Record>,
}

impl Queue {
    pub fn is_empty(&self) -> bool {
        self.records.is_empty()
    }

    pub fn pop(&mut self) -> Option<Record> {
        self.records.pop_front().inspect(|record| self.bytes -= record.size())
    }

    pub fn take_all(&mut self) -> Vec<Record> {
        self.bytes = 0;
        std::mem::take(&mut self.records).into()
    }
}

impl Session {
    pub fn subscription(&self, provider: &str) -> Option<&Subscription> {
        self.subscriptions.iter().find(|it| it.provider.eq_ignore_ascii_case(provider))
    }

    pub fn wants(&self, kind: &Kind) -> bool {
        // The class library keeps some bits for itself.
        let keywords = kind.keywords & !(0xF << 44);
        self.subscription(&kind.provider).is_some_and(|it| {
            (keywords == 0 || keywords & it.keywords != 0) && (it.level == 0 || kind.level <= it.level)
        })
    }

    pub fn push(&self, record: Record) {
        let mut queue = self.queue.lock();
        let was_empty = queue.is_empty();
        if queue.bytes + record.size() > self.room {
            queue.dropped = queue.dropped.wrapping_add(1);
            return;
        }
        queue.bytes += record.size();
        queue.records.push_back(record);
        drop(queue);
        if was_empty {
            self.changed.notify();
        }
    }

    pub fn signal(&self) {
        self.is_signalled.store(true, SeqCst);
        self.changed.notify();
    }
}

#[derive(Default)]
pub struct Sessions {
    is_any: AtomicBool,
    all: RwLock<Vec<Arc<Session>>>,
    last_id: AtomicU64,
}

impl Sessions {
    #[inline]
    pub fn is_any(&self) -> bool {
        self.is_any.load(Relaxed)
    }

    /// A tool says whether it wants stacks. The listeners' session has none.
    pub fn start(&self, subscriptions: Vec<Subscription>, megabytes: u32, has_stacks: Option<bool>) -> Arc<Session> {
        let session = Arc::new(Session {
            id: self.last_id.fetch_add(1, Relaxed) + 1,
            started: now(),
            subscriptions,
            is_listeners: has_stacks.is_none(),
            addresses: (has_stacks == Some(true)).then(Mutex::default),
            queue: Mutex::default(),
            is_signalled: false.into(),
            changed: Condition::default(),
            room: (megabytes.clamp(1, LARGEST_QUEUE) as usize) << 20,
        });
        let mut all = self.all.write();
        all.push(session.clone());
        self.is_any.store(true, SeqCst);
        session
    }

    /// It gets no more events.
    pub fn end(&self, id: u64) {
        let mut all = self.all.write();
        all.retain(|session| session.id != id);
        self.is_any.store(!all.is_empty(), SeqCst);
    }

    pub fn find(&self, id: u64) -> Option<Arc<Session>> {
        self.all.read().iter().find(|session| session.id == id).cloned()
    }

    pub fn matching(&self, accept: impl Fn(&Session) -> bool) -> Vec<Arc<Session>> {
        self.all.read().iter().filter(|session| accept(session)).cloned().collect()
    }

    /// Makes the record only if a session wants it. It gets the stack of the calling thread, if that is given.
    pub fn write(&self, kind: &Kind, thread: Option<&Thread>, make: impl FnOnce() -> Record) {
        let sessions = self.matching(|session| session.wants(kind));
        let record = (!sessions.is_empty()).then(make);
        for (session, record) in sessions.iter().zip(record.iter().cycle()) {
            let stack =
                session.addresses.as_ref().zip(thread).map(|(addresses, thread)| addresses.lock().stack_of(thread));
            session.push(Record { stack: stack.unwrap_or_default(), ..record.clone() });
        }
    }
}
