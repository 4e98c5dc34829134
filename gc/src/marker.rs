//! Marks everything reachable from what it is given, and arms the lines of what it marks.
//!
//! It never recurses, and takes big objects a slice at a time, so the work list does not grow with their length.

use std::ops::Range;
use std::sync::OnceLock;

use parking_lot::Mutex;

use crate::allocator::MAX_SMALL_SIZE;
use crate::arena::{Arena, Bitmap, Cards};
use crate::crew::Crew;
use crate::layout::Shape;
use crate::lines::{BLOCK, WORD};
use crate::object::Object;
use crate::os::prefetch;
use crate::space::Role;

/// How many bytes of an object are scanned before the objects found in them.
const SLICE: usize = 2048;
/// How many objects can be on their way into the cache at once.
const LOOKAHEAD: usize = 16;
/// An object this close to the last one scanned is likely to be in the cache, or on its way.
const NEARBY: usize = 128;
const CACHE_LINE: isize = 64;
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
    objects: Vec<Object>,
    /// Big objects, with the addresses still to be scanned.
    remainders: Vec<(Object, Range<usize>)>,
}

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
    pub fn new(arena: &'a Arena, lists: &'a mut WorkLists) -> Self {
        Self { marks: arena.marks(), cards: arena.cards(), lists, marked_objects: 0, marked_bytes: 0 }
    }

    /// Whether `reference` is to an object of the heap that marking has not reached.
    pub fn is_unmarked(&self, reference: usize) -> bool {
        self.marks.lacks(reference)
    }

    /// # Safety
    /// `reference` is the start of an object that has not been freed, or lies outside the heap, as null does.
    pub unsafe fn mark(&mut self, reference: usize) {
        // SAFETY: as the caller promises.
        unsafe { shade::<false>(self.marks, &mut self.lists.objects, reference) }
    }

    /// Marks what the part of `object` within `window` refers to.
    #[inline]
    fn scan(&mut self, object: Object, window: Range<usize>) {
        scan::<false>(self.marks, &mut self.lists.objects, object, window);
    }

    /// Has an object that is already marked scanned again.
    pub fn rescan(&mut self, object: Object) {
        if object.layout().has_references() {
            self.lists.remainders.push((object, object.extent()));
        }
    }

    /// Marks what the old objects in `cards`, a range within one block of the given role, refer to from there.
    pub fn scan_cards(&mut self, arena: &Arena, role: Role, cards: Range<usize>) {
        let marks = self.marks;
        // SAFETY: every address below is that of a marked object; a large object has cards only once it is marked.
        let mut scan = |address| self.scan(unsafe { Object::at(address) }, cards.clone());
        if let Role::Large(slab) = role {
            let [first, last] = [cards.start, cards.end - 1].map(|address| slab.cell_at(arena, address));
            let cells = first.zip(last).into_iter().flat_map(|(first, last)| first..=last);
            return cells.for_each(|cell| scan(slab.cell_address(arena, cell)));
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
        Crew::run(std::mem::take(self.lists), threads.min(MAX_THREADS) - 1, |crew, mut lists| {
            let mut marker = Marker::<true> { marks, cards, lists: &mut lists, marked_objects: 0, marked_bytes: 0 };
            while !marker.trace(STINT, nothing_implied) {
                if let Some(share) = crew.is_hungry().then(|| marker.lists.split()).filter(|share| !share.is_empty()) {
                    crew.offer(share);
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
    pub fn drain_with<I: IntoIterator<Item = usize>>(&mut self, implied: impl FnMut(usize) -> Option<I>) {
        self.trace(u64::MAX, implied);
    }
}

impl<const SHARED: bool> Marker<'_, SHARED> {
    /// Scans at most `limit` objects, and tells whether that was all.
    #[inline(never)]
    fn trace<I: IntoIterator<Item = usize>>(
        &mut self,
        limit: u64,
        mut implied: impl FnMut(usize) -> Option<I>,
    ) -> bool {
        // Locals stay in registers, where fields would be reloaded after every store to a table.
        let (marks, cards) = (self.marks, self.cards);
        let mut stack = std::mem::take(&mut self.lists.objects);
        let mut lookahead = Lookahead { queue: &mut [None; LOOKAHEAD], entered: 0, left: 0, last_address: 0 };
        let (mut objects, mut bytes) = (0, 0);
        while objects < limit {
            while objects < limit
                && let Some(object) = lookahead.next(&mut stack)
            {
                let (start, size) = (object.address(), object.size());
                objects += 1;
                bytes += size;
                if object.layout().shape == Shape::Compact && size <= BLOCK {
                    // SAFETY: a reference field holds null or an object.
                    object.compact_references(|reference| unsafe { shade::<SHARED>(marks, &mut stack, reference) });
                    cards.arm(start..start + size);
                } else if object.layout().has_references() {
                    self.scan_slice(&mut stack, object, start..start + size);
                    cards.arm(start..start + size);
                } else if size <= MAX_SMALL_SIZE {
                    // A large object is swept by its mark alone, so without references it needs no cards.
                    cards.arm(start..start + size);
                }
                for reference in implied(start).into_iter().flatten() {
                    // SAFETY: what is implied comes from handles, which hold null or an object.
                    unsafe { shade::<SHARED>(marks, &mut stack, reference) };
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
    fn scan_slice(&mut self, stack: &mut Vec<Object>, object: Object, window: Range<usize>) {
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
    queue: &'a mut [Option<Object>; LOOKAHEAD],
    entered: usize,
    left: usize,
    last_address: usize,
}

impl Lookahead<'_> {
    #[inline(always)]
    fn next(&mut self, stack: &mut Vec<Object>) -> Option<Object> {
        while let Some(object) = stack.pop() {
            if object.address().wrapping_sub(self.last_address).wrapping_add(NEARBY) < 2 * NEARBY {
                self.last_address = object.address();
                return Some(object);
            }
            // Its neighbours are likely to be what it refers to, and those will not wait their turn.
            [0, -CACHE_LINE, CACHE_LINE].into_iter().for_each(|by| prefetch(object.address().wrapping_add_signed(by)));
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

fn nothing_implied(_: usize) -> Option<[usize; 0]> {
    None
}

#[inline(always)]
fn scan<const SHARED: bool>(marks: Bitmap, stack: &mut Vec<Object>, object: Object, window: Range<usize>) {
    // SAFETY: a reference field holds null or an object.
    object.references_in(window, |reference| unsafe { shade::<SHARED>(marks, stack, reference) });
}

/// Marks an object and queues it for scanning, without waiting for its memory.
///
/// # Safety
/// As for [`Marker::mark`].
#[inline(always)]
unsafe fn shade<const SHARED: bool>(marks: Bitmap, stack: &mut Vec<Object>, reference: usize) {
    if marks.insert::<SHARED>(reference) {
        // SAFETY: the reference is in the heap, so it is an object.
        stack.push(unsafe { Object::at(reference) });
    }
}
