//! How compiled code tells where time goes, at little cost and with no signal or clock.
//!
//! Each thread has some *fuel*. A *probe* in compiled code takes from it about as much as the work that the probe stands
//! for, and the probe that empties it reports a *sample*. So samples fall where the work is. Unlike a counter for each
//! method, the fuel shares no cache line with another thread. Refills vary, so that a loop cannot fall into step with them,
//! but by a fixed sequence, so that a run can be repeated.

use super::stack_walk::CompiledFrame;
use crate::{Method, Thread, Ty};

/// What a probe stands for. A site is an index into the receivers in the profile of the method that it is in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Probe {
    /// A call of the function, or a turn of one of its loops. In a template it is given the instance.
    Work,
    /// A virtual call. It is given the receiver's type.
    Virtual { site: u32 },
    /// A delegate call. It is given the delegate's method.
    Delegate { site: u32 },
    /// A path that the compiler took to be rare.
    Miss,
}

impl Probe {
    /// How compiled code passes it to [`Helper::Sample`](crate::Helper::Sample).
    pub fn to_word(self) -> usize {
        match self {
            Probe::Work => 0,
            Probe::Miss => 1,
            Probe::Virtual { site } => (site as usize) << 2 | 2,
            Probe::Delegate { site } => (site as usize) << 2 | 3,
        }
    }
}

/// What a probe saw.
#[derive(Clone, Copy)]
pub enum Seen {
    Work,
    /// Work in a template, on behalf of this.
    Instance(Method),
    Receiver {
        site: u32,
        ty: Ty,
    },
    Target {
        site: u32,
        method: Method,
    },
    Miss,
}

pub struct Sample<'a> {
    pub seen: Seen,
    frame: &'a CompiledFrame,
}

impl Sample<'_> {
    /// The address at which the function starts.
    pub fn entry(&self) -> usize {
        self.frame.code.addresses.start
    }

    /// The method that was compiled.
    pub fn method(&self) -> Method {
        self.frame.code.scopes[0].method
    }

    /// Where the probe is.
    pub fn place(&self) -> crate::events::Miss {
        let frame = self.frame.frames().next().expect("a compiled frame runs a method");
        crate::events::Miss { method: frame.method, il_offset: frame.il_offset }
    }

    /// The method that the probe is in, and then those that it was inlined into.
    pub fn inlining(&self) -> impl Iterator<Item = Method> {
        self.frame.frames().map(|frame| frame.method)
    }
}

impl Thread {
    /// # Safety
    /// Compiled code has just called the runtime, with the word of a [`Probe`] and what that kind is given.
    pub(super) unsafe fn take_sample(&self, probe: usize, given: usize) {
        let site = (probe >> 2) as u32;
        // SAFETY: the caller's promise.
        let seen = unsafe {
            match probe & 3 {
                0 => Method::from_address(given).map(Seen::Instance),
                1 => Some(Seen::Miss),
                2 => Ty::from_address(given).map(|ty| Seen::Receiver { site, ty }),
                _ => Method::from_address(given).map(|method| Seen::Target { site, method }),
            }
        };
        let frame = self.native_frames(self.exit_frame.get()).flatten().next().expect("a probe is in compiled code");
        let period = self.runtime().executor.sample(self, Sample { seen: seen.unwrap_or(Seen::Work), frame: &frame });
        // A linear congruential sequence, whose upper half is the good one.
        let random = self.refills.get().wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
        self.refills.set(random);
        self.fuel.set((period / 2 + (random >> 16) % period.max(1)) as i32);
    }

    /// Takes a sample if the fuel has run out, and tells whether that has asked for the running loop to be left.
    ///
    /// # Safety
    /// As for [`Thread::take_sample`].
    pub(super) unsafe fn sample_if_due(&self, probe: Probe, given: usize) -> bool {
        let outer = self.should_leave_loop.replace(0);
        if self.fuel.get() < 0 {
            // SAFETY: the caller's promise.
            unsafe { self.take_sample(probe.to_word(), given) };
        }
        self.should_leave_loop.replace(outer) != 0
    }

    /// Asks the compiled loop that the thread is running to go back to the interpreter at its header, if it can.
    pub fn ask_to_leave_loop(&self) {
        self.should_leave_loop.set(1);
    }

    /// Tells that a compiled loop has been left.
    #[inline]
    pub fn note_loop_left(&self) {
        self.should_leave_loop.set(0);
    }
}
