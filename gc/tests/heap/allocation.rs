//! Sizes, pacing, limits, threads, and the heap's dealings with the system.

use std::sync::RwLock;
use std::thread;

use ilrun_gc::Generation::{Full, Young};
use ilrun_gc::{Address, Age, Allocator, Barrier, Config, Exhausted, Heap, Layout};

use crate::mock::*;

fn limited(max_bytes: usize) -> Runtime {
    Runtime::with(Config { max_bytes: Some(max_bytes), ..Config::default() })
}

#[test]
fn sizes_are_rounded_and_arrays_get_a_spare_byte() {
    assert_eq!([8, 16, 17].map(|size| Layout::fixed(size, &[]).size(99).bytes()), [16, 16, 24]);
    assert_eq!([0, 7, 8].map(|length| Layout::array(16, 1, &[]).size(length).bytes()), [24, 24, 32]);
    assert_eq!([0, 1, 2].map(|length| Layout::array(12, 2, &[]).size(length).bytes()), [16, 16, 24]);
    assert_eq!(Layout::default().size(0).bytes(), 16);
}

#[test]
#[should_panic(expected = "a reference at offset 12")]
fn a_misaligned_reference_is_refused() {
    Layout::fixed(32, &[12]);
}

#[test]
fn what_threads_share_can_be_shared() {
    fn shareable<T: Send + Sync>(_: &T) {}
    let heap = Heap::new(Config::default()).unwrap();
    shareable::<Barrier>(heap.barrier());
    shareable(&(heap, Layout::default()));
}

#[test]
fn reused_memory_is_zero_and_every_byte_is_counted() {
    let mut runtime = Runtime::new();
    let mut expected = 0;
    for round in 0..3000_usize {
        let length = round * round % (1 << (round % 18));
        let (array, size) = (runtime.array(Type::Bytes, length), runtime.types.size(Type::Bytes, length).bytes());
        for word in (array + DATA..array + size).step_by(8) {
            assert_eq!(read(word), 0);
            write(word, usize::MAX);
        }
        if round % 7 == 0 {
            runtime.stack.push(array);
        }
        expected += size as u64;
        assert_eq!(runtime.allocator.allocated_bytes(), expected);
    }
    runtime.heap.retire(&mut runtime.allocator);
    let statistics = runtime.heap.statistics();
    assert!(statistics.collections > 0);
    assert_eq!(statistics.allocated_bytes, expected);
    assert_eq!(runtime.collect(Full).live_bytes, runtime.heap.statistics().used_bytes);
}

#[test]
fn garbage_does_not_grow_the_heap() {
    for (length, count) in [(8, 2_000_000), (9 * KIB, 20_000), (MIB, 300), (20 * MIB, 12)] {
        let mut runtime = Runtime::new();
        runtime.stack.push(0);
        for _ in 0..count {
            runtime.stack[0] = runtime.array(Type::Bytes, length);
        }
        let committed = runtime.heap.statistics().committed_bytes as usize;
        assert!(committed <= 40 * MIB + 3 * length, "{committed} bytes for arrays of {length}");
    }
}

#[test]
fn the_nursery_grows_while_objects_survive_and_shrinks_afterwards() {
    let mut runtime = Runtime::with(Config { always_blocks: true, ..Config::default() });
    let mut collections_during = |survive: bool| {
        let before = runtime.heap.statistics().collections;
        for _ in 0..128 * MIB / KIB {
            let array = runtime.array(Type::Bytes, 1000);
            runtime.stack.extend(survive.then_some(array));
        }
        runtime.stack.clear();
        runtime.heap.statistics().collections - before
    };
    assert!(collections_during(true) <= 12);
    assert!(collections_during(false) >= 40);
}

#[test]
fn an_old_generation_that_does_not_grow_is_collected_in_the_end() {
    let mut runtime = Runtime::new();
    let node = runtime.rooted(Type::Node, 0);
    let weak = runtime.weak(node);
    runtime.collect(Young);
    runtime.stack.clear();
    (0..1200).for_each(|_| _ = runtime.array(Type::Bytes, MIB));
    assert_eq!(read(weak), 0);
}

#[test]
fn holes_between_survivors_are_reused() {
    let mut runtime = limited(4 * MIB);
    // One node in every block would exhaust the heap many times over if its neighbours were lost.
    for index in 0..4_000_000 {
        let node = runtime.node();
        if index % 500 == 0 {
            runtime.stack.push(node);
        }
    }
    assert_eq!(runtime.collect(Full).live_bytes, 8000 * 32);
}

#[test]
fn small_survivors_do_not_pin_the_space_of_buffers() {
    for length in [100, 300, 1500, 4000, 9000] {
        let mut runtime = Runtime::new();
        for _ in 0..200_000 {
            runtime.array(Type::Bytes, length);
            runtime.rooted(Type::Node, 0);
        }
        let committed = runtime.heap.statistics().committed_bytes as usize;
        assert!(committed <= 200_000 * 32 + 17 * MIB, "{committed} bytes with buffers of {length}");
    }
}

#[test]
fn buffers_that_are_kept_take_little_more_than_their_size() {
    for length in [1024, 2048, 3300, 4096, 5500, 8192, 16_384, 20_000, 32_768, 65_536, 131_072] {
        let mut runtime = Runtime::new();
        (0..16 * MIB / length).for_each(|_| _ = runtime.rooted(Type::Bytes, length));
        let committed = runtime.heap.statistics().committed_bytes as usize;
        assert!(committed <= 20 * MIB + MIB / 2, "{committed} bytes for buffers of {length}");
    }
}

#[test]
fn an_object_ages_with_the_collections_that_it_survives() {
    for length in [8, 5000, MIB] {
        let mut runtime = Runtime::new();
        let early = runtime.rooted(Type::Bytes, length);
        assert_eq!(runtime.heap.age(object_at(early)), Age::Young);
        (0..2).for_each(|_| _ = runtime.collect(Young));
        assert_eq!(runtime.heap.age(object_at(early)), Age::Promoted);
        let late = runtime.rooted(Type::Bytes, length);
        runtime.collect(Full);
        assert_eq!([early, late].map(|object| runtime.heap.age(object_at(object))), [Age::Tenured, Age::Promoted]);
    }
}

#[test]
fn memory_outside_the_heap_makes_collections_due() {
    let mut runtime = Runtime::new();
    let mut generations = Vec::new();
    for _ in 0..64 {
        if let Some(generation) = runtime.heap.add_external_bytes(MIB) {
            generations.push(runtime.collect(generation).generation);
        }
    }
    assert!(generations.starts_with(&[Young, Young]) && generations.contains(&Full), "{generations:?}");
    runtime.heap.remove_external_bytes(64 * MIB);
    assert_eq!(runtime.heap.generation_due(), Young);
}

#[test]
fn an_allocator_that_may_overdraw_finds_room_in_a_full_heap() {
    let mut runtime = limited(MIB);
    while let Some(node) = runtime.try_allocate(Type::Node, 0) {
        runtime.stack.push(node);
    }
    runtime.allocator.may_overdraw = true;
    assert!(runtime.try_allocate(Type::Node, 0).is_some());
    assert!(runtime.try_allocate(Type::Bytes, MIB / 2).is_none());
}

#[test]
fn a_full_heap_says_so_and_recovers() {
    for length in [100, 100 * KIB] {
        let mut runtime = limited(2 * MIB);
        while let Some(array) = runtime.try_allocate(Type::Bytes, length) {
            runtime.stack.push(array);
        }
        assert!((3 * MIB / 2..=2 * MIB).contains(&(runtime.stack.len() * length)));
        assert_eq!(runtime.types.descriptor(Type::Node), read(runtime.immortal(Type::Node, 0)));
        runtime.stack.clear();
        assert!(runtime.try_allocate(Type::Bytes, MIB).is_some());
    }
}

#[test]
fn an_impossible_size_is_refused_at_once() {
    assert_eq!(Runtime::new().attempt(Type::Entries, usize::MAX), Err(Exhausted::OutOfMemory));
    let mut runtime = limited(MIB);
    assert_eq!(runtime.attempt(Type::Bytes, MIB), Err(Exhausted::OutOfMemory));
    assert_eq!(runtime.types.immortal(&runtime.heap, Type::Bytes, 2 * MIB), None);
}

#[test]
fn stress_collects_often_and_poisons_the_dead() {
    let mut runtime = Runtime::with(Config { stress: true, ..Config::default() });
    let (live, dead) = (runtime.rooted(Type::Node, 0), runtime.node());
    runtime.collect(Young);
    assert_eq!(read(live + VALUE), 0);
    assert_eq!(read(dead + VALUE), 0xDBDB_DBDB_DBDB_DBDB);
    for _ in 0..74 * 64 * KIB / 32 {
        runtime.node();
    }
    let statistics = runtime.heap.statistics();
    assert!(statistics.collections >= 64);
    assert_eq!((statistics.full_collections, statistics.concurrent_collections), (statistics.collections / 35, 1));
}

#[test]
#[should_panic(expected = "must be retired")]
fn collecting_under_a_live_buffer_is_refused() {
    let mut runtime = Runtime::new();
    runtime.node();
    // SAFETY: nothing is used afterwards.
    unsafe { runtime.heap.collect(Young, |_, _| ()) };
}

/// How many of the `size` bytes at `start` are in memory.
fn resident_bytes(start: usize, size: usize) -> usize {
    // SAFETY: `sysconf` has no preconditions.
    let page = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
    let mut pages = vec![0_u8; size / page];
    // SAFETY: the vector has a byte for each page.
    assert_eq!(unsafe { libc::mincore(start as *mut _, size, pages.as_mut_ptr()) }, 0);
    pages.iter().filter(|&&flags| flags & 1 != 0).count() * page
}

#[test]
fn memory_is_touched_late_and_given_back() {
    let mut runtime = Runtime::new();
    let start = runtime.heap.barrier().heap_start().as_usize();
    assert_eq!(resident_bytes(start, 128 * MIB), 0);
    runtime.list(2 * MIB);
    assert!(resident_bytes(start, 128 * MIB) >= 64 * MIB);
    runtime.stack.clear();
    runtime.collect(Full);
    runtime.collect(Full);
    assert!(resident_bytes(start, 128 * MIB) <= 20 * MIB);
    assert!(runtime.heap.statistics().committed_bytes <= 20 * MIB as u64);
    runtime.list(2 * MIB);
    assert_eq!(runtime.collect(Full).live_bytes, 64 * MIB as u64);
}

#[test]
fn memory_between_scattered_survivors_is_given_back() {
    for (length, every) in [(40, 4000), (5000, 40)] {
        for is_asked_for in [true, false] {
            let mut runtime = Runtime::new();
            let start = runtime.heap.barrier().heap_start().as_usize();
            let count = 96 * MIB / (length + DATA + 8);
            let table = runtime.rooted(Type::References, count);
            for index in 0..count {
                let array = runtime.array(Type::Bytes, length);
                write(array + DATA, index);
                runtime.store(table + DATA + 8 * index, array);
            }
            runtime.stack = (0..count).step_by(every).map(|index| read(table + DATA + 8 * index)).collect();
            if is_asked_for {
                runtime.collect(Full);
            } else {
                (0..2).for_each(|_| _ = runtime.run_cycle());
            }
            let (resident, committed) = (resident_bytes(start, 256 * MIB), runtime.heap.statistics().committed_bytes);
            assert!(resident <= 10 * MIB && committed <= 10 * MIB as u64, "{resident} and {committed} for {length}");
            assert!(runtime.stack.iter().zip((0..).step_by(every)).all(|(&array, index)| read(array + DATA) == index));
            runtime.list(MIB);
            assert_eq!(runtime.verify(), Ok(()));
        }
    }
}

#[test]
fn dropped_heaps_give_their_address_space_back() {
    // Together these are several times what a process can map.
    let sizes = (0..2000)
        .map(|_| Heap::new(Config { is_alone: true, ..Config::default() }).unwrap().barrier().heap_size())
        .collect::<Vec<_>>();
    assert!(sizes[1999] >= sizes[0] / 16);
}

#[test]
fn threads_allocate_side_by_side_while_immortals_appear() {
    let (heap, types) = (Heap::new(Config { stress: true, ..Config::default() }).unwrap(), Types::new());
    let node = types.descriptor(Type::Node);
    // A thread runs while it holds this for reading, and retires its allocator before it lets go.
    let world = RwLock::new(());
    let mutator = |tag: usize| {
        let (statics, mut allocator) = (types.immortal(&heap, Type::Node, 0).unwrap(), Allocator::default());
        let mut count = 0;
        while count < 50_000 {
            let running = world.read().unwrap();
            let generation = loop {
                match heap.allocate(&mut allocator, types.size(Type::Node, 0)).map(Address::as_usize) {
                    Ok(object) => {
                        [node, read(statics + LEFT), 0, tag + count].iter().zip(0..).for_each(|(&word, index)| {
                            write(object + index * 8, word);
                        });
                        store(&heap, statics + LEFT, object);
                        count += 1;
                    }
                    Err(Exhausted::Collect(generation)) => break generation,
                    Err(Exhausted::OutOfMemory) => panic!("out of memory"),
                }
            };
            heap.retire(&mut allocator);
            drop(running);
            let _stopped = world.write().unwrap();
            // SAFETY: the other mutators are stopped, and all they use hangs from immortal objects.
            unsafe { heap.collect(generation, |_, _| ()) };
        }
        let mut object = read(statics + LEFT);
        for expected in (tag..tag + count).rev() {
            assert_eq!(read(object + VALUE), expected);
            object = read(object + LEFT);
        }
    };
    thread::scope(|scope| {
        for tag in 1..=3 {
            scope.spawn(move || mutator(tag << 32));
        }
        let immortals = (0..20_000).map(|_| types.immortal(&heap, Type::Node, 0).unwrap()).collect::<Vec<_>>();
        assert!(immortals.iter().all(|&object| heap.is_old(object_at(object)) && read(object) == node));
    });
}
