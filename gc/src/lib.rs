//! The managed heap: a generational, non-moving Immix collector with sticky marks.
//!
//! Start at [`Heap`]. The crate knows objects only through their [`Layout`], and has no global state.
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
//! no live object overlaps it, and a run of free lines is a *hole*. An [`Allocator`] borrows a block for each size class
//! and bumps through its holes, zeroing each just before use so that it is in the cache when the program writes to it.
//! If an object fits none of them, the allocator trades the block for one with a hole big enough, and what it left is
//! offered to smaller objects. An object over 4 KiB takes a cell of a *slab*, a run of blocks from the same pool. The
//! lowest free addresses are used first, so the top of a shrinking heap falls idle and goes back to the system.
//!
//! # Generations
//!
//! An object is *old* if its mark bit is set. A young collection leaves the marks as they are, so tracing stops at
//! old objects, and whatever it marks has become old. A full collection clears the marks first. There is no other
//! difference, and no nursery but the lines lent out since the last collection.
//!
//! A card is a line, and one byte per line serves as both line mark and card. Marking an object *arms* its lines. New
//! objects go only into unarmed lines, so young and old never share a card, and a store into a young object writes
//! nothing to the table. The [`Barrier`] turns an armed card *dirty*, and flags the 128 KiB *chunk* around it.
//!
//! Between collections, then: **every reference from an old object to a young one lies in a dirty card of a flagged
//! chunk.** Handles and finalizable objects keep lists of their recent entries to the same end. A young collection
//! visits the roots, those cards and lists, the survivors and the blocks lent out. All it reads of the rest of the
//! heap is the chunk flags, one word per MiB. [`Work`] counts each of these.
//!
//! # Pacing
//!
//! A young collection is due after 2 MiB of allocation, and after up to 16 MiB while much survives or several threads
//! allocate. A full one is due once the old generation has grown by 16 MiB and half of what was live, or has doubled
//! if that comes first, but by no less than 8 to 16 MiB. Handles, finalizer registrations and the memory that objects own
//! [outside the heap](Heap::add_external_bytes) count towards both. Blocks that stay free from one full collection to
//! the next go back to the system. The price of not moving is that a lone survivor holds its whole line.
//!
//! # Ambiguous roots
//!
//! Roots are gathered, sorted and resolved before any mark changes. An address in a young line is resolved by walking
//! the objects from the start of that run of lines, where unused space is zero. Any other address belongs to the
//! nearest marked object before it, or to nothing. A stale pointer can therefore revive only an object that no
//! collection has yet found dead, and all the references in such an object are still good.
//!
//! # The order of a collection
//!
//! 1. Mark from the roots, strong handles, and either the dirty cards or the immortal objects and finalization queue.
//! 2. Mark the dependents of marked targets, to a fixed point.
//! 3. Clear short weak handles to unmarked objects.
//! 4. Queue unmarked finalizable objects, and mark from them as in 1 and 2. One that only owns a handle loses it here.
//! 5. Clear the remaining weak and dependent handles to unmarked objects.
//! 6. Sweep, which reads line marks and never the dead objects.
//!
//! Marking that turns out to be long is shared with up to seven more threads, which end with it.
//!
//! # What the caller does
//!
//! It stops the world, retires every allocator and names the roots. When to collect is the heap's decision, which
//! [`Heap::allocate`] hands back as [`Exhausted::Collect`]. [`Config::stress`] exposes a missed root or barrier early,
//! and has [`Heap::verify`] run before each full collection.

mod allocator;
mod arena;
mod barrier;
mod collection;
mod crew;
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
mod roots;
mod slab;
mod space;
mod statistics;
mod verifier;

pub use allocator::{Allocator, MAX_SMALL_SIZE, SMALLEST_CLASS, size_class};
pub use barrier::{Barrier, CARD_ARMED, CARD_DIRTY, CARD_SHIFT, CHUNK_SHIFT};
pub use finalizers::Finalizer;
pub use handles::HandleKind;
pub use heap::{Age, Config, Exhausted, Generation, Heap};
pub use layout::{LAYOUT_OFFSET, Layout};
pub use roots::Tracer;
pub use statistics::{Collection, Statistics, Work};
