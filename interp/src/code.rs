//! A method's bytecode, in one dense stream.
//!
//! ```text
//! | prologue | instruction | call | its extra words | instruction | ...
//! ```
//!
//! Most methods run a few times, and then cost mostly cache misses. So an instruction takes only the bytes that it needs, a
//! call has its arguments with it, and a caller finds all that entering needs right before the first instruction. What only
//! stack walks need is worked out when one first meets the method.

use crate::bytecode::Op;
use crate::emit::{Origin, origins};
use crate::hot::Loop;
use crate::roots::Maps;
use ilrun_ir::{BlockId, Counter, PackedBody};
use ilrun_vm::{Method, Parcel, Ptr, Symbol};
use once_cell::race::OnceBox;
use std::cell::UnsafeCell;
use std::mem::MaybeUninit;
use std::sync::atomic::AtomicBool;

/// A method's interpreted entry is the address of this.
#[repr(C)]
pub struct Prologue {
    pub code: Ptr<Code>,
    pub frame_size: u32,
    /// Calls, and a share for each time that one of its loops ran compiled.
    pub heat: Counter,
}

impl Prologue {
    /// That of a method whose calls should be interpreted, if it has been entered before.
    #[inline(always)]
    pub fn enterable(method: Method) -> Option<Ptr<Prologue>> {
        // SAFETY: the word is zero, or what `Code::make_enterable` put there.
        unsafe { Ptr::from_address(method.interpreted_entry()) }
    }

    #[inline(always)]
    pub fn first(prologue: Ptr<Prologue>) -> *const Op {
        std::ptr::with_exposed_provenance(prologue.address() + size_of::<Prologue>())
    }
}

/// It is written once, before it is shared, but for the prologue's counter.
struct Stream(Box<[UnsafeCell<MaybeUninit<u64>>]>);

// SAFETY: as it says, and the counter is atomic.
unsafe impl Sync for Stream {}

/// All that running a method takes.
pub struct Code {
    pub body: Ptr<PackedBody>,
    stream: Stream,
    rare: Option<Box<Rare>>,
    /// Whether it has instructions that count.
    counts: bool,
    pub was_entered: AtomicBool,
    pub was_offered: AtomicBool,
    pub was_requested: AtomicBool,
    origins: OnceBox<Box<[Origin]>>,
    pub maps: OnceBox<Maps>,
}

/// What only a method with loops or handlers has, or a template.
struct Rare {
    /// For the places that something other than a jump leads to.
    block_starts: Box<[u32]>,
    handlers: Box<[Handler]>,
    loops: Box<[Loop]>,
    blanks: Box<[Symbol]>,
}

/// As in [`Body::handlers`](ilrun_ir::Body::handlers).
type Handler = (Option<BlockId>, Option<BlockId>);

/// All of a method's code but its instructions.
pub struct Outline {
    pub frame_size: u32,
    /// Of the instructions, in bytes.
    pub size: usize,
    pub block_starts: Box<[u32]>,
    pub handlers: Box<[Handler]>,
    pub loops: Box<[Loop]>,
    pub blanks: Box<[Symbol]>,
}

impl Code {
    /// Has `write` fill in the instructions, given their room and the loops.
    pub fn new(
        body: Ptr<PackedBody>,
        outline: Outline,
        counts: bool,
        write: impl FnOnce(&mut [MaybeUninit<u8>], &[Loop]),
    ) -> Box<Parcel<Code>> {
        let Outline { frame_size, size, block_starts, handlers, loops, blanks } = outline;
        let words = (size_of::<Prologue>() + size).div_ceil(8);
        let is_rare = !block_starts.is_empty() || !blanks.is_empty();
        let parcel = Parcel::new(Code {
            body,
            stream: Stream((0..words).map(|_| UnsafeCell::new(MaybeUninit::uninit())).collect()),
            rare: is_rare.then(|| Box::new(Rare { block_starts, handlers, loops, blanks })),
            counts,
            was_entered: false.into(),
            was_offered: false.into(),
            was_requested: false.into(),
            origins: OnceBox::new(),
            maps: OnceBox::new(),
        });
        let code = &parcel.value;
        let start = UnsafeCell::raw_get(code.stream.0.as_ptr()).cast::<Prologue>();
        // SAFETY: the stream has room for both, and nothing else has it yet. The code stays in its box, which outlasts it.
        unsafe {
            start.write(Prologue { code: Ptr::to(code), frame_size, heat: Counter::default() });
            write(std::slice::from_raw_parts_mut(start.add(1).cast(), size), code.loops());
        }
        parcel
    }

    pub fn of(method: Method) -> Option<Ptr<Code>> {
        method.filter_map(|method| method.bytecode.get())
    }

    #[inline]
    pub fn prologue(&self) -> Ptr<Prologue> {
        // SAFETY: `new` has written it there, and code exists only within its method.
        unsafe { Ptr::from_address(self.stream.0.as_ptr().expose_provenance()).unwrap_unchecked() }
    }

    /// Lets interpreted callers enter it directly.
    pub fn make_enterable(&self) {
        // SAFETY: it is this method's code.
        unsafe { self.body.method.set_interpreted_entry(self.prologue().address()) };
    }

    pub fn handlers(&self) -> &[Handler] {
        self.rare.as_ref().map_or(&[], |rare| &rare.handlers)
    }

    pub fn loops(&self) -> &[Loop] {
        self.rare.as_ref().map_or(&[], |rare| &rare.loops)
    }

    /// The symbols that each instance of a template fills in.
    pub fn blanks(&self) -> &[Symbol] {
        self.rare.as_ref().map_or(&[], |rare| &rare.blanks)
    }

    pub fn start_of(&self, block: BlockId) -> *const Op {
        let rare = self.rare.as_ref().expect("only a loop or a handler is entered from outside");
        Prologue::first(self.prologue()).wrapping_byte_add(rare.block_starts[block.0 as usize] as usize)
    }

    /// What the instruction that has this address within it was made from.
    pub fn origin_of(&self, within: *const Op) -> &Origin {
        let all = self.origins.get_or_init(|| Box::new(origins(&PackedBody::open(self.body), self.counts).into()));
        let offset = within as usize - Prologue::first(self.prologue()) as usize;
        &all[all.partition_point(|origin| origin.offset as usize <= offset) - 1]
    }

    /// The memory that it takes, without what stack walks have added.
    pub fn bytes(&self) -> usize {
        let lists = self.rare.as_deref().map_or(0, |it| {
            let places = size_of_val(&*it.block_starts) + size_of_val(&*it.handlers) + size_of_val(&*it.loops);
            size_of_val(it) + places + size_of_val(&*it.blanks)
        });
        size_of::<Code>() + size_of_val(&*self.stream.0) + lists
    }
}
