//! A tiny runtime: type descriptors, one thread, and a vector that stands for its stack.
//!
//! Like compiled code it works in plain words, so that tests can forge interior and stale pointers. Where it needs an
//! object or a handle, the tests pass only one that they know to be alive.

use ilrun_gc::{
    Address, Allocator, Collection, Config, Exhausted, Finalizer, Generation, Handle, HandleKind, Heap, LAYOUT_OFFSET,
    Layout, ObjectRef, ObjectSize, Phase, Slot, Step,
};

pub const KIB: usize = 1 << 10;
pub const MIB: usize = 1 << 20;
/// The fields of a node: two references and a number.
pub const LEFT: usize = 8;
pub const RIGHT: usize = 16;
pub const VALUE: usize = 24;
/// Where an array's elements start.
pub const DATA: usize = 16;

#[repr(C)]
struct Descriptor {
    prefix: [u8; LAYOUT_OFFSET],
    layout: Layout,
}

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Type {
    Leaf,
    Node,
    /// The largest object whose references fit a bitmap.
    Record,
    Wide,
    /// A fixed object larger than a block.
    Vast,
    Bytes,
    References,
    /// An array of 24-byte structs with references at both ends.
    Entries,
}

impl Type {
    pub const ALL: [Self; 8] =
        [Self::Leaf, Self::Node, Self::Record, Self::Wide, Self::Vast, Self::Bytes, Self::References, Self::Entries];

    /// The size of the object or its element, and the references in that.
    fn shape(self) -> (usize, &'static [u32]) {
        match self {
            Self::Leaf => (16, &[]),
            Self::Node => (32, &[8, 16]),
            Self::Record => (512, &[8, 200, 504]),
            Self::Wide => (3000, &[2992, 16, 512, 2048]),
            Self::Vast => (40_000, &[8, 504]),
            Self::Bytes => (1, &[]),
            Self::References => (8, &[0]),
            Self::Entries => (24, &[0, 16]),
        }
    }

    pub fn is_array(self) -> bool {
        matches!(self, Self::Bytes | Self::References | Self::Entries)
    }

    pub fn layout(self) -> Layout {
        let (size, references) = self.shape();
        if self.is_array() { Layout::array(DATA, size, references) } else { Layout::fixed(size, references) }
    }

    /// The offset of one of an instance's references, chosen by `choice`.
    pub fn slot(self, length: usize, choice: usize) -> Option<usize> {
        let (size, references) = self.shape();
        let offset = references[choice.checked_rem(references.len())?] as usize;
        if self.is_array() { Some(DATA + (choice / 2).checked_rem(length)? * size + offset) } else { Some(offset) }
    }
}

pub struct Types(Vec<Descriptor>);

impl Types {
    pub fn new() -> Self {
        Self(Type::ALL.map(|kind| Descriptor { prefix: [0; LAYOUT_OFFSET], layout: kind.layout() }).into())
    }

    pub fn descriptor(&self, kind: Type) -> usize {
        Address::from_ptr(&self.0[kind as usize]).as_usize()
    }

    pub fn set_keeper(&mut self, kind: Type, handle: usize) {
        // SAFETY: the tests keep the handle, and make instances only while it has its target.
        self.0[kind as usize].layout = unsafe { kind.layout().with_keeper(handle_at(handle)) };
    }

    pub fn size(&self, kind: Type, length: usize) -> ObjectSize {
        self.0[kind as usize].layout.size(length)
    }

    pub fn immortal(&self, heap: &Heap, kind: Type, length: usize) -> Option<usize> {
        let descriptor = Address::new(self.descriptor(kind));
        // SAFETY: the tests keep their types for as long as they use the heap.
        let object = unsafe { heap.allocate_immortal(descriptor, kind.is_array().then_some(length as u32)) };
        object.map(|object| object.address().as_usize())
    }
}

pub fn read(address: usize) -> usize {
    // SAFETY: see the module's header.
    unsafe { Address::new(address).read() }
}

pub fn write(address: usize, word: usize) {
    // SAFETY: see the module's header.
    unsafe { Address::new(address).write(word) }
}

pub fn reference(address: usize) -> Option<ObjectRef> {
    // SAFETY: see the module's header.
    unsafe { ObjectRef::from_address(Address::new(address)) }
}

pub fn object_at(address: usize) -> ObjectRef {
    reference(address).unwrap()
}

pub fn word_of(reference: Option<ObjectRef>) -> usize {
    Address::of(reference).as_usize()
}

pub fn handle_at(address: usize) -> Handle {
    Handle::from_address(Address::new(address)).unwrap()
}

pub fn store(heap: &Heap, slot: usize, target: usize) {
    // SAFETY: see the module's header.
    heap.barrier().store(unsafe { Slot::at(Address::new(slot)) }, reference(target));
}

pub struct Runtime {
    pub heap: Heap,
    pub allocator: Allocator,
    pub types: Types,
    pub stack: Vec<usize>,
}

impl Runtime {
    pub fn new() -> Self {
        Self::with(Config::default())
    }

    pub fn with(config: Config) -> Self {
        Self { heap: Heap::new(config).unwrap(), allocator: Allocator::default(), types: Types::new(), stack: vec![] }
    }

    /// One attempt, which leaves collecting to the caller.
    pub fn attempt(&mut self, kind: Type, length: usize) -> Result<usize, Exhausted> {
        let size = self.types.size(kind, length);
        let memory = self.allocator.bump(size).map_or_else(|| self.heap.allocate(&mut self.allocator, size), Ok)?;
        let (descriptor, length) =
            (Address::new(self.types.descriptor(kind)), kind.is_array().then_some(length as u32));
        // SAFETY: the memory is new, and of this type's size.
        Ok(unsafe { ObjectRef::initialize(memory, descriptor, length) }.address().as_usize())
    }

    pub fn try_allocate(&mut self, kind: Type, length: usize) -> Option<usize> {
        for _ in 0..3 {
            match self.attempt(kind, length) {
                Ok(object) => return Some(object),
                Err(Exhausted::Collect(generation)) => self.collect(generation),
                Err(Exhausted::OutOfMemory) => return None,
            };
        }
        panic!("a lone thread was asked for more than two collections");
    }

    pub fn array(&mut self, kind: Type, length: usize) -> usize {
        self.try_allocate(kind, length).expect("out of memory")
    }

    pub fn node(&mut self) -> usize {
        self.array(Type::Node, 0)
    }

    pub fn rooted(&mut self, kind: Type, length: usize) -> usize {
        let object = self.array(kind, length);
        self.stack.push(object);
        object
    }

    pub fn immortal(&self, kind: Type, length: usize) -> usize {
        self.types.immortal(&self.heap, kind, length).unwrap()
    }

    /// Roots a new list of `length` nodes.
    pub fn list(&mut self, length: usize) {
        self.stack.push(0);
        for _ in 0..length {
            let node = self.node();
            write(node + LEFT, std::mem::replace(self.stack.last_mut().unwrap(), node));
        }
    }

    pub fn store(&self, slot: usize, target: usize) {
        store(&self.heap, slot, target);
    }

    pub fn collect(&mut self, generation: Generation) -> Collection {
        self.heap.retire(&mut self.allocator);
        let stack = self.stack.as_ptr_range();
        // SAFETY: this is the only thread, and the vector is readable.
        unsafe {
            self.heap.collect(generation, |tracer, _| {
                tracer.scan(Address::from_ptr(stack.start)..Address::from_ptr(stack.end))
            })
        }
    }

    /// Runs a whole cycle, after any that is under way, with no allocation. Gives its stops.
    pub fn run_cycle(&mut self) -> Vec<Collection> {
        self.finish_cycle();
        self.heap.request_cycle();
        [self.collect(Generation::Young)].into_iter().chain(self.finish_cycle()).collect()
    }

    pub fn finish_cycle(&mut self) -> Vec<Collection> {
        let mut stops = Vec::new();
        while self.heap.phase() != Phase::Idle {
            if self.heap.step() == Step::AwaitsCollection {
                stops.push(self.collect(Generation::Young));
            }
        }
        stops
    }

    pub fn verify(&self) -> Result<(), String> {
        // SAFETY: this is the only thread.
        unsafe { self.heap.verify() }
    }

    pub fn new_handle(&self, kind: HandleKind, target: usize) -> usize {
        self.heap.new_handle(kind, reference(target)).address().as_usize()
    }

    pub fn weak(&self, target: usize) -> usize {
        self.new_handle(HandleKind::Weak, target)
    }

    pub fn ephemeron(&self, target: usize, dependent: usize) -> usize {
        let handle = self.new_handle(HandleKind::Dependent, target);
        // SAFETY: the handle is new.
        unsafe { self.heap.set_dependent(handle_at(handle), reference(dependent)) };
        handle
    }

    pub fn dependent(&self, handle: usize) -> usize {
        // SAFETY: the tests pass only handles that they have not freed.
        word_of(unsafe { handle_at(handle).dependent() })
    }

    pub fn set_handle(&self, handle: usize, target: usize) {
        // SAFETY: as above.
        unsafe { self.heap.set_handle(handle_at(handle), reference(target)) }
    }

    pub fn free_handle(&self, handle: usize) {
        // SAFETY: as above.
        unsafe { self.heap.free_handle(handle_at(handle)) }
    }

    pub fn register_finalizer(&self, object: usize, finalizer: Finalizer) {
        self.heap.register_finalizer(object_at(object), finalizer);
    }

    pub fn suppress_finalizer(&self, object: usize) {
        self.heap.suppress_finalizer(object_at(object));
    }

    pub fn finalize_all(&self) -> Vec<usize> {
        std::iter::from_fn(|| self.heap.next_finalizable()).map(|object| object.address().as_usize()).collect()
    }
}
