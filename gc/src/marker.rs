//! Marks everything reachable from what it is given, and arms the lines of what it marks.
//!
//! An object is *shaded* when a reference to it is found: its mark bit is set, and it joins the work list. That touches
//! only the bitmap. The object itself is first read when it leaves the list to be scanned, so there is time to prefetch
//! it, and marking is bound by cache misses more than by anything else. Whoever sets the bit owns the object, so each
//! is scanned once, even when several threads mark.
//!
//! The marker never recurses, and takes big objects a slice at a time, so the work list does not grow with their
//! length. It starts alone, with plain stores to the bitmap, since most collections are over before a thread could
//! start. One that goes on is [shared](crate::workers), and only then pays for atomic updates.
//!
//! The same loop serves the [cycle](crate::cycle), with another [`Mode`] of shading. There a bit is cleared where here it
//! is set, and the lines go into a table of their own.

use std::ops::Range;

use parking_lot::Mutex;

use crate::address::Address;
use crate::allocator::MAX_SMALL_SIZE;
use crate::bitmap::Bitmap;
use crate::cards::Cards;
use crate::handles::Waiting;
use crate::layout::Shape;
use crate::lines::WORD;
use crate::object::ObjectRef;
use crate::os::{CACHE_LINE, cores, prefetch};
use crate::reservation::Reservation;
use crate::space::Role;
use crate::workers;

/// How many bytes of an object are scanned before the objects found in them.
const SLICE: usize = 2048;
/// How many objects take as long as one slice.
const SLICE_COST: u64 = 16;
/// How many objects can be on their way into the cache at once.
const LOOKAHEAD: usize = 16;
/// An object this close to the last one scanned is likely to be in the cache, or on its way.
const NEARBY: usize = 128;
/// How many objects one thread scans before it starts others, which takes as long as a tenth of that.
const ALONE: u64 = 1 << 16;
/// How many it then scans between looks at whether they have work.
const STINT: u64 = 1 << 11;
/// Past this many, memory is the limit.
const MAX_THREADS: usize = 8;

/// The work lists, kept between collections for their capacity.
#[derive(Default)]
pub(crate) struct WorkLists {
    /// Marked, but not yet scanned.
    objects: Vec<ObjectRef>,
    /// Big objects, with the addresses still to be scanned.
    remainders: Vec<(ObjectRef, Range<Address>)>,
    /// Condemned objects that a young collection has come across. They are work for the cycle, and not yet shaded.
    pub noted: Vec<ObjectRef>,
    /// What cards refer to. Most of that is old and lies anywhere, so it waits here while its bits are prefetched.
    found: Vec<ObjectRef>,
}

// SAFETY: the lists hold objects only while they are being marked, and none of those is freed until that is over.
unsafe impl Send for WorkLists {}

impl WorkLists {
    pub fn is_empty(&self) -> bool {
        self.objects.is_empty() && self.remainders.is_empty() && self.noted.is_empty()
    }

    /// Gives up the older half of the work, which lies nearer the roots and so leads to more.
    pub fn split(&mut self) -> WorkLists {
        let (objects, remainders) = (self.objects.len() / 2, self.remainders.len().div_ceil(2));
        WorkLists {
            objects: self.objects.drain(..objects).collect(),
            remainders: self.remainders.drain(..remainders).collect(),
            ..WorkLists::default()
        }
    }

    pub fn of_noted(noted: Vec<ObjectRef>) -> Self {
        Self { noted, ..Self::default() }
    }
}

/// What a marker does with a reference.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mode {
    /// Sets the mark, and is alone in doing so.
    Alone,
    /// Sets the mark, beside other threads.
    Shared,
    /// As `Alone`, but if the object is old and condemned, it is noted.
    Noting,
    /// Clears the condemned bit, beside other threads.
    Reprieving,
}

/// Evaluates an expression with a mode as the constant `MODE`, so that no loop has to ask.
macro_rules! with_constant {
    ($mode:expr, $body:expr) => {
        with_constant!($mode, $body, Alone Shared Noting Reprieving)
    };
    ($mode:expr, $body:expr, $($name:ident)*) => {
        match $mode {
            $(Mode::$name => {
                const MODE: u8 = Mode::$name as u8;
                $body
            })*
        }
    };
}

#[derive(Clone, Copy)]
struct Bits<'a> {
    marks: Bitmap<'a>,
    condemned: Bitmap<'a>,
}

impl Bits<'_> {
    /// Claims an object and queues it for scanning, without waiting for its memory.
    #[inline(always)]
    fn shade<const MODE: u8>(
        self,
        stack: &mut Vec<ObjectRef>,
        noted: &mut Vec<ObjectRef>,
        reference: Option<ObjectRef>,
    ) {
        let address = Address::of(reference);
        let is_claimed = if MODE == Mode::Reprieving as u8 {
            self.condemned.take(address)
        } else if MODE == Mode::Shared as u8 {
            self.marks.insert::<true>(address)
        } else {
            self.marks.insert::<false>(address)
        };
        if is_claimed {
            // SAFETY: the reference is in the heap, so it is not null.
            stack.push(unsafe { ObjectRef::at(address) });
        } else if MODE == Mode::Noting as u8 && self.condemned.has(address) {
            noted.extend(reference);
        }
    }
}

pub(crate) struct Marker<'a> {
    mode: Mode,
    bits: Bits<'a>,
    lines: Cards<'a>,
    lists: &'a mut WorkLists,
    pub marked_objects: u64,
    pub marked_bytes: u64,
}

impl<'a> Marker<'a> {
    pub fn new(reservation: &'a Reservation, mode: Mode, lists: &'a mut WorkLists) -> Self {
        let bits = Bits { marks: reservation.marks(), condemned: reservation.condemned() };
        let lines = if mode == Mode::Reprieving { reservation.reprieved_lines() } else { reservation.cards() };
        Self { mode, bits, lines, lists, marked_objects: 0, marked_bytes: 0 }
    }

    /// Whether `reference` is to an object that this marking concerns, and has not reached.
    #[inline(always)]
    pub fn is_unmarked(&self, reference: Option<ObjectRef>) -> bool {
        let address = Address::of(reference);
        if self.mode == Mode::Reprieving { self.bits.condemned.has(address) } else { self.bits.marks.lacks(address) }
    }

    #[inline]
    pub fn mark(&mut self, reference: Option<ObjectRef>) {
        let WorkLists { objects, noted, .. } = self.lists;
        with_constant!(self.mode, self.bits.shade::<MODE>(objects, noted, reference));
    }

    /// Has an object that is already marked scanned again.
    pub fn rescan(&mut self, object: ObjectRef) {
        if object.layout().has_references() {
            self.lists.remainders.push((object, object.extent()));
        }
    }

    /// Finds what the old objects in `cards` refer to from there, for [`Marker::mark_found`]. If the block `is_unswept`,
    /// its condemned objects are dead, and what they referred to may be gone.
    ///
    /// # Safety
    /// The cards are armed, and lie within one block, which has this role.
    pub unsafe fn scan_cards(
        &mut self,
        reservation: &Reservation,
        role: Role,
        is_unswept: bool,
        cards: Range<Address>,
    ) {
        let (bits, is_noting, found) = (self.bits, self.mode == Mode::Noting, &mut self.lists.found);
        let mut scan = |address| {
            if is_unswept && bits.condemned.has(address) {
                return;
            }
            // SAFETY: every address below is that of a marked object; a large object has cards only once it is marked.
            unsafe { ObjectRef::at(address) }.references_in(cards.clone(), |reference| {
                let Some(object) = reference else { return };
                bits.marks.prefetch(object.address());
                if is_noting {
                    bits.condemned.prefetch(object.address());
                }
                found.push(object);
            });
        };
        if let Role::Large(slab) = role {
            let [first, last] = [cards.start, cards.end - 1].map(|address| slab.cell_at(reservation, address));
            let cells = first.zip(last).into_iter().flat_map(|(first, last)| first..=last);
            return cells.for_each(|cell| scan(slab.cell_address(reservation, cell)));
        }
        if let Some(straddling) = bits.marks.last_in_block(cards.start).filter(|&address| address < cards.start) {
            scan(straddling);
        }
        bits.marks.for_each_in(cards.clone(), scan);
    }

    /// Marks all that is reachable from the objects marked so far.
    pub fn drain(&mut self) {
        if self.advance(ALONE) {
        } else if self.mode == Mode::Alone && cores() > 1 {
            self.drain_with_helpers();
        } else {
            self.advance(u64::MAX);
        }
    }

    fn drain_with_helpers(&mut self) {
        let (bits, lines, totals) = (self.bits, self.lines, Mutex::new((self.marked_objects, self.marked_bytes)));
        workers::share(std::mem::take(self.lists), cores().min(MAX_THREADS) - 1, |worker, mut lists| {
            let mut marker =
                Marker { mode: Mode::Shared, bits, lines, lists: &mut lists, marked_objects: 0, marked_bytes: 0 };
            while !marker.advance(STINT) {
                if let Some(share) =
                    worker.should_offer().then(|| marker.lists.split()).filter(|share| !share.is_empty())
                {
                    worker.offer(share);
                }
            }
            let mut totals = totals.lock();
            *totals = (totals.0 + marker.marked_objects, totals.1 + marker.marked_bytes);
        });
        (self.marked_objects, self.marked_bytes) = totals.into_inner();
    }

    /// Marks what has been found in cards, once that is at least so many objects, and keeps the work list short.
    #[inline]
    pub fn mark_found(&mut self, least: usize) {
        let WorkLists { objects, noted, found, .. } = self.lists;
        if found.len() >= least {
            with_constant!(self.mode, found.drain(..).for_each(|it| self.bits.shade::<MODE>(objects, noted, Some(it))));
            if objects.len() >= SLICE / WORD {
                self.drain();
            }
        }
    }

    /// Shades at most `limit` of the objects that were noted.
    pub fn mark_noted(&mut self, limit: usize) {
        for _ in 0..limit.min(self.lists.noted.len()) {
            let object = self.lists.noted.pop();
            self.mark(object);
        }
    }

    /// Scans about `limit` objects, or as much of large ones, and tells whether that was all.
    pub fn advance(&mut self, limit: u64) -> bool {
        with_constant!(self.mode, self.trace::<MODE, _>(limit, |_| None::<[ObjectRef; 0]>))
    }

    /// As [`Marker::advance`], but each object also keeps alive the dependents that wait for it.
    pub fn advance_waking(&mut self, limit: u64, waiting: &mut Waiting) -> bool {
        if waiting.is_empty() {
            return self.advance(limit);
        }
        with_constant!(self.mode, self.trace::<MODE, _>(limit, |object| waiting.remove(&object)))
    }

    #[inline(never)]
    fn trace<const MODE: u8, I: IntoIterator<Item = ObjectRef>>(
        &mut self,
        mut limit: u64,
        mut implied: impl FnMut(ObjectRef) -> Option<I>,
    ) -> bool {
        // Locals stay in registers, where fields would be reloaded after every store to a table.
        let (bits, lines) = (self.bits, self.lines);
        let mut stack = std::mem::take(&mut self.lists.objects);
        let mut lookahead =
            Lookahead { queue: &mut [None; LOOKAHEAD], entered: 0, left: 0, last_address: Address::NULL };
        let (mut objects, mut bytes) = (0, 0);
        while objects < limit {
            while objects < limit
                && let Some(object) = lookahead.next(&mut stack)
            {
                let (start, size) = (object.address(), object.size());
                objects += 1;
                bytes += size;
                if object.layout().shape == Shape::Compact && size <= MAX_SMALL_SIZE {
                    object.compact_references(|it| bits.shade::<MODE>(&mut stack, &mut self.lists.noted, it));
                    lines.arm(start..start + size);
                } else {
                    let has_references = object.layout().has_references();
                    if has_references {
                        self.scan_slice::<MODE>(&mut stack, object, start..start + size);
                        limit = limit.saturating_sub(SLICE_COST * size.min(SLICE) as u64 / SLICE as u64);
                    }
                    // A large object is swept by its mark alone, so it needs only the cards that the barrier tests.
                    if size <= MAX_SMALL_SIZE || has_references && MODE != Mode::Reprieving as u8 {
                        lines.arm(start..start + size);
                    }
                }
                if object.layout().keeper.is_some() {
                    bits.shade::<MODE>(&mut stack, &mut self.lists.noted, object.keeper());
                }
                for reference in implied(object).into_iter().flatten() {
                    bits.shade::<MODE>(&mut stack, &mut self.lists.noted, Some(reference));
                }
            }
            let Some((object, remainder)) = self.lists.remainders.pop() else { break };
            self.scan_slice::<MODE>(&mut stack, object, remainder);
            limit = limit.saturating_sub(SLICE_COST);
        }
        stack.extend(lookahead.queue.iter().flatten());
        self.lists.objects = stack;
        self.marked_objects += objects;
        self.marked_bytes += bytes as u64;
        self.lists.objects.is_empty() && self.lists.remainders.is_empty()
    }

    #[inline(never)]
    fn scan_slice<const MODE: u8>(&mut self, stack: &mut Vec<ObjectRef>, object: ObjectRef, window: Range<Address>) {
        let end = window.end.min(window.start + SLICE);
        if end < window.end {
            self.lists.remainders.push((object, end..window.end));
        }
        let (bits, noted) = (self.bits, &mut self.lists.noted);
        if MODE == Mode::Reprieving as u8 {
            // An atomic update would wait for each miss in turn.
            object.references_in(window.start..end, |reference| bits.condemned.prefetch(Address::of(reference)));
        }
        object.references_in(window.start..end, |reference| bits.shade::<MODE>(stack, noted, reference));
    }
}

/// Takes objects from the stack, and delays the distant ones in a queue while they are prefetched. Delaying all of
/// them would scramble the depth-first order, which walks a structure built in one go almost sequentially.
struct Lookahead<'a> {
    /// Borrowed, so that the other fields can live in registers.
    queue: &'a mut [Option<ObjectRef>; LOOKAHEAD],
    entered: usize,
    left: usize,
    last_address: Address,
}

impl Lookahead<'_> {
    #[inline(always)]
    fn next(&mut self, stack: &mut Vec<ObjectRef>) -> Option<ObjectRef> {
        while let Some(object) = stack.pop() {
            if object.address().offset_from(self.last_address).wrapping_add(NEARBY) < 2 * NEARBY {
                self.last_address = object.address();
                return Some(object);
            }
            // Its neighbours are likely to be what it refers to, and those will not wait their turn.
            let address = object.address();
            [address, address - CACHE_LINE, address + CACHE_LINE].into_iter().for_each(prefetch);
            self.queue[self.entered % LOOKAHEAD] = Some(object);
            self.entered += 1;
            if self.entered - self.left == LOOKAHEAD {
                break;
            }
        }
        let object = self.queue[self.left % LOOKAHEAD].take()?;
        self.left += 1;
        self.last_address = object.address();
        Some(object)
    }
}
