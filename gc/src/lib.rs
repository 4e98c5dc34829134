//! The managed heap: a generational, non-moving Immix collector with sticky marks.
//!
//! Start at [`Heap`]. The crate knows objects only through their [`Layout`], and heaps share nothing with each other.
//! Three types say what a word is known to be: an [`Address`] may be anything, an [`ObjectRef`] is the start of an
//! object, and a [`Slot`] holds a reference.
//!
//! # Objects stay where they are
//!
//! Nothing moves, so everything is pinned, an address serves as an identity, and an object needs no header: word 0
//! points to its type's descriptor, and all that the collector records lives in side tables. Stacks can then be scanned
//! conservatively, which covers interior pointers and references held by Rust code alike. The heap is traced exactly.
//!
//! # Space
//!
//! One address reservation is cut into *blocks* of 16 KiB, and blocks into *lines* of 128 bytes. A line is free when
//! no live object overlaps it, and a run of free lines is a *hole*. An [`Allocator`] borrows a block for each size
//! class and bumps through its holes, zeroing each just before use so that it is in the cache when the program writes
//! to it. If an object fits none of them, the allocator trades the block for one with a hole big enough, and what it
//! left is offered to smaller objects. An object over 4 KiB takes a cell of a *slab*, a run of blocks from the same
//! pool. The lowest free addresses are used first, so the top of a shrinking heap falls idle and goes back to the
//! system.
//!
//! # Generations
//!
//! Most objects die young, so most collections look only at those allocated since the last. Other collectors tell the
//! generations apart by address, and copy survivors from one to the other. Here an object is *old* if its mark bit is
//! set. A young collection leaves the marks as they are, which is what makes them *sticky*: tracing stops at old
//! objects, and whatever it marks has become old. A blocking full collection clears the marks first, and a
//! middle one those of the objects that have lately become old. There is no other difference, and no
//! nursery but the lines lent out since the last collection. An *immortal* object is marked from
//! birth and never cleared.
//!
//! # The invariant
//!
//! In the usual colours, an unmarked object is white, a marked one that waits to be scanned is grey, and a scanned one
//! is black. Marking ends when nothing is grey, and what is still white is freed. That is right only if no black object
//! refers to a white one. A collection leaves every survivor black, and then the program runs, makes white objects and
//! stores them into black ones. The next young collection would not scan those again, and would free what they hold.
//!
//! The [`Barrier`] prevents this by turning part of a black object grey again. A *card* is a line, and one byte per
//! line serves as both line mark and card. Marking an object *arms* its lines. New objects go only into unarmed lines,
//! so young and old never share a card, and a store into a young object writes nothing to the table. A store into an
//! armed card makes it *dirty*, and flags the 128 KiB *chunk* around it. Between collections, then:
//!
//! **Every reference from an old object to a young one lies in a dirty card of a flagged chunk.**
//!
//! Three parties keep that true. The program runs the barrier after each store of a reference, a bulk copy included,
//! with no collection in between. The marker arms every line in which an old object has a slot, or the barrier would
//! let the store pass. And a collection leaves no young object behind, so it may re-arm each dirty card as it scans it.
//! Handles and finalizable objects keep lists of their recent entries to the same end.
//!
//! A young collection therefore visits the roots, those cards and lists, the survivors and the blocks lent out. All it
//! reads of the rest of the heap is the chunk flags, one word per MiB. [`Work`] counts each of these.
//!
//! # The phases of a collection
//!
//! The world is stopped throughout these, and each relies on the one before. A full collection that nobody waits for
//! runs beside the program instead, as a *cycle* with [phases](Phase) of its own: see `cycle.rs`.
//!
//! 1. **Resolve the roots.** Words from the stacks are matched to objects. Old objects are located by their marks, so
//!    this comes before any mark changes.
//! 2. **Mark** from the roots and strong handles. A young collection adds the dirty cards. A full one clears the marks,
//!    and adds the immortal objects and the finalization queue. Marking that turns out to be long is shared with up to
//!    seven more threads, which end with it.
//! 3. **Mark the dependents** of marked targets, to a fixed point. Now all that the program can reach is marked.
//! 4. **Clear short weak handles** to unmarked objects, before the next phase can bring those back.
//! 5. **Resurrect** the unmarked finalizable objects: queue them all, and only then trace from them as in 2 and 3, so
//!    that one does not hide another. One that only owns a handle loses it here, and is not queued.
//! 6. **Clear the remaining weak and dependent handles** to unmarked objects, which nothing can bring back any more.
//! 7. **Sweep**, which reads line marks and never the dead objects. Unarmed lines become holes, and empty blocks free.
//!
//! # Pacing
//!
//! A young collection is due after 2 MiB of allocation, and after up to 16 MiB while much survives or several threads
//! allocate. A full one is due once the old generation has grown by 16 MiB and half of what was live, or has doubled
//! if that comes first, but by no less than 8 to 16 MiB. Handles, finalizer registrations and the memory that objects
//! own [outside the heap](Heap::add_external_bytes) count towards both. Blocks that stay free from one full collection
//! to the next go back to the system, and after a peak so do the pages between survivors. The price of not moving is that a lone survivor holds its whole line.
//!
//! # What the caller does
//!
//! It stops the world, retires every allocator and names the roots, and it may lend threads to
//! [`Heap::help`]. When to collect is the heap's decision, which
//! [`Heap::allocate`] hands back as [`Exhausted::Collect`]. [`Config::stress`] exposes a missed root or barrier early,
//! and has [`Heap::verify`] check the invariant before each full collection.

mod address;
mod agenda;
mod allocator;
mod barrier;
mod bitmap;
mod cards;
mod collection;
mod confinement;
mod cycle;
mod finalizers;
mod handles;
mod heap;
mod layout;
mod lines;
mod marker;
mod object;
mod os;
mod pacer;
mod pool;
mod reservation;
mod roots;
mod slab;
mod slot;
mod space;
mod statistics;
mod survey;
mod truce;
mod verifier;
#[cfg(all(test, loom))]
mod weak_memory;
mod workers;

pub use address::Address;
pub use allocator::{Allocator, MAX_SMALL_SIZE, SMALLEST_CLASS, size_class};
pub use barrier::{Barrier, CARD_ARMED, CARD_DIRTY, CARD_SHIFT, CHUNK_SHIFT};
pub use confinement::{has_room_for, is_confined};
pub use cycle::{Phase, Step};
pub use finalizers::Finalizer;
pub use handles::{Handle, HandleKind};
pub use heap::{Age, Config, Exhausted, Generation, Heap};
pub use layout::{LAYOUT_OFFSET, Layout, ObjectSize};
pub use object::ObjectRef;
pub use pacer::Latency;
pub use roots::Tracer;
pub use slot::Slot;
pub use statistics::{Collection, Counters, Milestone, Statistics, Work};
pub use survey::Survey;
pub use truce::Truce;
