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

use std::ops::Range;
use std::sync::OnceLock;

use parking_lot::Mutex;

use crate::address::Address;
use crate::allocator::MAX_SMALL_SIZE;
use crate::bitmap::Bitmap;
use crate::cards::Cards;
use crate::layout::Shape;
use crate::lines::{BLOCK, WORD};
use crate::object::ObjectRef;
use crate::os::{CACHE_LINE, prefetch};
use crate::reservation::Reservation;
use crate::space::Role;
use crate::workers;

/// How many bytes of an object are scanned before the objects found in them.
const SLICE: usize = 2048;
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
}

// SAFETY: the lists hold objects only during a collection, which frees none until marking is over.
unsafe impl Send for WorkLists {}

impl WorkLists {
    fn is_empty(&self) -> bool {
        self.objects.is_empty() && self.remainders.is_empty()
    }

    /// Gives up the older half of the work, which lies nearer the roots and so leads to more.
    fn split(&mut self) -> WorkLists {
        let (objects, remainders) = (self.objects.len() / 2, self.remainders.len().div_ceil(2));
        WorkLists {
            objects: self.objects.drain(..objects).collect(),
            remainders: self.remainders.drain(..remainders).collect(),
        }
    }
}

/// `SHARED` tells whether other threads are marking too.
pub(crate) struct Marker<'a, const SHARED: bool = false> {
    marks: Bitmap<'a>,
    cards: Cards<'a>,
    lists: &'a mut WorkLists,
    pub marked_objects: u64,
    pub marked_bytes: u64,
}

impl<'a> Marker<'a> {
    pub fn new(reservation: &'a Reservation, lists: &'a mut WorkLists) -> Self {
        Self { marks: reservation.marks(), cards: reservation.cards(), lists, marked_objects: 0, marked_bytes: 0 }
    }

    /// Whether `reference` is to an object of the heap that marking has not reached.
    pub fn is_unmarked(&self, reference: Option<ObjectRef>) -> bool {
        self.marks.lacks(Address::of(reference))
    }

    pub fn mark(&mut self, reference: Option<ObjectRef>) {
        shade::<false>(self.marks, &mut self.lists.objects, reference);
    }

    /// Marks what the part of `object` within `window` refers to.
    #[inline]
    fn scan(&mut self, object: ObjectRef, window: Range<Address>) {
        scan::<false>(self.marks, &mut self.lists.objects, object, window);
    }

    /// Has an object that is already marked scanned again.
    pub fn rescan(&mut self, object: ObjectRef) {
        if object.layout().has_references() {
            self.lists.remainders.push((object, object.extent()));
        }
    }

    /// Marks what the old objects in `cards` refer to from there.
    ///
    /// # Safety
    /// The cards were dirty, and lie within one block, which has this role.
    pub unsafe fn scan_cards(&mut self, reservation: &Reservation, role: Role, cards: Range<Address>) {
        let marks = self.marks;
        // SAFETY: every address below is that of a marked object; a large object has cards only once it is marked.
        let mut scan = |address| self.scan(unsafe { ObjectRef::at(address) }, cards.clone());
        if let Role::Large(slab) = role {
            let [first, last] = [cards.start, cards.end - 1].map(|address| slab.cell_at(reservation, address));
            let cells = first.zip(last).into_iter().flat_map(|(first, last)| first..=last);
            return cells.for_each(|cell| scan(slab.cell_address(reservation, cell)));
        }
        if let Some(straddling) = marks.last_in_block(cards.start).filter(|&address| address < cards.start) {
            scan(straddling);
        }
        marks.for_each_in(cards.clone(), scan);
    }

    /// Marks all that is reachable from the objects marked so far.
    pub fn drain(&mut self) {
        if !self.trace(ALONE, nothing_implied) {
            self.drain_with_helpers();
        }
    }

    fn drain_with_helpers(&mut self) {
        static THREADS: OnceLock<usize> = OnceLock::new();
        let threads = *THREADS.get_or_init(|| std::thread::available_parallelism().map_or(1, usize::from));
        if threads == 1 {
            return self.drain_with(nothing_implied);
        }
        let (marks, cards, totals) = (self.marks, self.cards, Mutex::new((self.marked_objects, self.marked_bytes)));
        workers::share(std::mem::take(self.lists), threads.min(MAX_THREADS) - 1, |worker, mut lists| {
            let mut marker = Marker::<true> { marks, cards, lists: &mut lists, marked_objects: 0, marked_bytes: 0 };
            while !marker.trace(STINT, nothing_implied) {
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

    /// Keeps the work list short while many roots are fed in.
    pub fn drain_if_long(&mut self) {
        if self.lists.objects.len() >= SLICE / WORD {
            self.drain();
        }
    }

    /// Like [`Marker::drain`], but each object also keeps alive the objects that `implied` gives for it.
    pub fn drain_with<I: IntoIterator<Item = ObjectRef>>(&mut self, implied: impl FnMut(ObjectRef) -> Option<I>) {
        self.trace(u64::MAX, implied);
    }
}

impl<const SHARED: bool> Marker<'_, SHARED> {
    /// Scans at most `limit` objects, and tells whether that was all.
    #[inline(never)]
    fn trace<I: IntoIterator<Item = ObjectRef>>(
        &mut self,
        limit: u64,
        mut implied: impl FnMut(ObjectRef) -> Option<I>,
    ) -> bool {
        // Locals stay in registers, where fields would be reloaded after every store to a table.
        let (marks, cards) = (self.marks, self.cards);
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
                if object.layout().shape == Shape::Compact && size <= BLOCK {
                    object.compact_references(|reference| shade::<SHARED>(marks, &mut stack, reference));
                    cards.arm(start..start + size);
                } else if object.layout().has_references() {
                    self.scan_slice(&mut stack, object, start..start + size);
                    cards.arm(start..start + size);
                } else if size <= MAX_SMALL_SIZE {
                    // A large object is swept by its mark alone, so without references it needs no cards.
                    cards.arm(start..start + size);
                }
                for reference in implied(object).into_iter().flatten() {
                    shade::<SHARED>(marks, &mut stack, Some(reference));
                }
            }
            let Some((object, remainder)) = self.lists.remainders.pop() else { break };
            self.scan_slice(&mut stack, object, remainder);
        }
        stack.extend(lookahead.queue.iter().flatten());
        self.lists.objects = stack;
        self.marked_objects += objects;
        self.marked_bytes += bytes as u64;
        self.lists.is_empty()
    }

    #[inline(never)]
    fn scan_slice(&mut self, stack: &mut Vec<ObjectRef>, object: ObjectRef, window: Range<Address>) {
        let end = window.end.min(window.start + SLICE);
        if end < window.end {
            self.lists.remainders.push((object, end..window.end));
        }
        scan::<SHARED>(self.marks, stack, object, window.start..end);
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

fn nothing_implied(_: ObjectRef) -> Option<[ObjectRef; 0]> {
    None
}

#[inline(always)]
fn scan<const SHARED: bool>(marks: Bitmap, stack: &mut Vec<ObjectRef>, object: ObjectRef, window: Range<Address>) {
    object.references_in(window, |reference| shade::<SHARED>(marks, stack, reference));
}

/// Marks an object and queues it for scanning, without waiting for its memory.
#[inline(always)]
fn shade<const SHARED: bool>(marks: Bitmap, stack: &mut Vec<ObjectRef>, reference: Option<ObjectRef>) {
    let address = Address::of(reference);
    if marks.insert::<SHARED>(address) {
        // SAFETY: the reference is in the heap, so it is not null.
        stack.push(unsafe { ObjectRef::at(address) });
    }
}
