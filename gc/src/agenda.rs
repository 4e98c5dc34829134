//! The marking that a [cycle](crate::cycle) has left to do, and who may do which part of it.
//!
//! Any thread may take a *job*, do some of it with no lock held, and give back what is left. Most jobs are packets of
//! objects. Once those run out, one thread gets the *tables*: the immortal objects, handles and finalizer registrations.
//! It works alone, because a dependent that waits for its target must be woken by whoever scans that target. For the same
//! reason, while any are waiting, packets are handed out only along with the tables.
//!
//! Marking is *done* when no job is out, no packet is left, and the tables have been gone through since the last post.
//! The lock around the agenda is all the ordering that a cycle needs: what a thread did for a job comes before its
//! giving that back, and so before any stop that finds marking done.
#![forbid(unsafe_code)]

pub(crate) struct Job<Packet, Tables> {
    pub packet: Option<Packet>,
    pub tables: Option<Tables>,
    /// How many posts there had been when it was taken.
    posts: u64,
}

pub(crate) struct Agenda<Packet, Tables> {
    packets: Vec<Packet>,
    /// `None` while they are out, or there is no marking.
    tables: Option<Tables>,
    are_tables_needed: bool,
    jobs_out: usize,
    posts: u64,
    /// The number of posts at which the tables were last found to hold no more work.
    screened_posts: Option<u64>,
    is_open: bool,
}

impl<Packet, Tables> Default for Agenda<Packet, Tables> {
    fn default() -> Self {
        let (packets, screened_posts) = (Vec::new(), None);
        Self { packets, tables: None, are_tables_needed: false, jobs_out: 0, posts: 0, screened_posts, is_open: false }
    }
}

impl<Packet, Tables> Agenda<Packet, Tables> {
    pub fn open(&mut self, tables: Tables) {
        *self = Self { tables: Some(tables), is_open: true, ..Self::default() };
    }

    /// Hands out no more jobs, and tells whether all have come back.
    pub fn close(&mut self) -> bool {
        self.is_open = false;
        if self.jobs_out == 0 {
            *self = Self::default();
        }
        self.jobs_out == 0
    }

    /// Adds what a stop has found. That may have changed the tables too.
    pub fn post(&mut self, packet: Option<Packet>) {
        self.packets.extend(packet);
        self.posts += 1;
    }

    pub fn is_done(&self) -> bool {
        !self.is_open || self.jobs_out == 0 && self.packets.is_empty() && self.screened_posts == Some(self.posts)
    }

    /// Gives nothing if marking is done, or all that is left is in other hands.
    pub fn take(&mut self) -> Option<Job<Packet, Tables>> {
        let needs_tables = self.are_tables_needed || self.packets.is_empty();
        if self.is_done() || self.tables.is_none() || needs_tables && self.jobs_out > 0 {
            return None;
        }
        self.jobs_out += 1;
        Some(Job { packet: self.packets.pop(), tables: self.tables.take_if(|_| needs_tables), posts: self.posts })
    }

    /// Whether a job should come back in two parts, so that two threads can go on.
    pub fn is_short_of_packets(&self) -> bool {
        self.packets.is_empty() && !self.are_tables_needed
    }

    /// Takes back a job with what is left of its packet, and a part that was split off.
    pub fn give_back(&mut self, job: Job<Packet, Tables>, part: Option<Packet>, tables: Screened) {
        self.packets.extend(part.into_iter().chain(job.packet));
        if job.tables.is_some() {
            (self.tables, self.are_tables_needed) = (job.tables, tables.has_waiting);
            self.screened_posts = tables.is_complete.then_some(job.posts).or(self.screened_posts);
        }
        self.jobs_out -= 1;
    }
}

/// How a job has left the tables.
#[derive(Clone, Copy, Default)]
pub(crate) struct Screened {
    pub is_complete: bool,
    pub has_waiting: bool,
}
