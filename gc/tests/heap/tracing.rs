//! Roots, marking, and how much work a collection does.

use ilrun_gc::Finalizer::Ordinary;
use ilrun_gc::Generation::{Full, Middle, Young};
use ilrun_gc::{CARD_SHIFT, HandleKind, Work};

use crate::mock::*;

#[test]
fn a_pointer_to_any_byte_of_an_object_and_no_other_keeps_it() {
    for length in [0, 100, 5000, 100_000] {
        for (is_old, generation) in [(false, Young), (false, Full), (true, Full)] {
            let size = Type::Bytes.layout().size(length).bytes() as isize;
            for offset in [-1, 0, 1, size / 2, (DATA + length) as isize, size - 1, size] {
                let mut runtime = Runtime::new();
                let [_, array, _] = [(); 3].map(|()| runtime.rooted(Type::Bytes, length));
                let weak = runtime.weak(array);
                if is_old {
                    runtime.collect(Young);
                }
                runtime.stack = vec![array.wrapping_add_signed(offset)];
                runtime.collect(generation);
                assert_eq!(read(weak) != 0, (0..size).contains(&offset), "{offset} in {size}, {generation:?}");
            }
        }
    }
}

#[test]
fn the_verifier_finds_a_missed_barrier_and_what_comes_of_it() {
    let mut runtime = Runtime::new();
    let old = runtime.rooted(Type::Node, 0);
    runtime.collect(Young);
    let young = runtime.node();
    runtime.store(old + LEFT, young);
    assert_eq!(runtime.verify(), Ok(()));
    runtime.collect(Young);

    let unseen = runtime.node();
    write(old + LEFT, unseen);
    let fault = |what| Err(format!("the object at {old:#x} refers to {unseen:#x}, which {what}"));
    assert_eq!(runtime.verify(), fault("the barrier has not seen"));
    runtime.collect(Young);
    assert_eq!(runtime.verify(), fault("is no object"));
}

#[test]
fn stale_pointers_revive_nothing() {
    for generation in [Young, Full] {
        let mut runtime = Runtime::new();
        let (live, same_line, large) = (runtime.rooted(Type::Node, 0), runtime.node(), runtime.array(Type::Vast, 0));
        runtime.store(same_line + LEFT, large);
        runtime.collect(Young);
        let barrier = runtime.heap.barrier();
        runtime.stack.extend((live..large + 64 * KIB).step_by(4));
        runtime.stack.extend([1, usize::MAX, barrier.heap_start().as_usize() + barrier.heap_size() - 1]);
        assert_eq!(runtime.collect(generation).live_bytes, 32);
    }
}

#[test]
fn memory_that_never_became_an_object_is_passed_over() {
    let mut runtime = Runtime::new();
    for length in [24, MIB] {
        let size = runtime.types.size(Type::Bytes, length);
        let abandoned = runtime.heap.allocate(&mut runtime.allocator, size).unwrap();
        runtime.stack.push(abandoned.as_usize());
    }
    runtime.rooted(Type::Node, 0);
    assert_eq!(runtime.collect(Young).live_bytes, 32);
}

#[test]
fn immortal_objects_are_roots_of_both_generations() {
    for length in [3, 10_000] {
        let mut runtime = Runtime::new();
        let slot = runtime.immortal(Type::References, length) + DATA + 8 * (length - 1);
        let node = runtime.node();
        let weak = runtime.weak(node);
        runtime.store(slot, node);
        // A neighbour must not hide the dirty card.
        runtime.immortal(Type::Leaf, 0);
        for generation in [Young, Full, Full] {
            runtime.collect(generation);
            assert_eq!(read(weak), node);
        }
        runtime.store(slot, 0);
        runtime.collect(Full);
        assert_eq!(read(weak), 0);
    }
}

#[test]
fn long_lists_and_huge_arrays_are_marked() {
    let mut runtime = Runtime::new();
    runtime.list(1_000_000);
    let array = runtime.rooted(Type::References, 1_000_000);
    for index in 0..1_000_000 {
        let leaf = runtime.array(Type::Leaf, 0);
        runtime.store(array + DATA + 8 * index, leaf);
    }
    assert_eq!(runtime.collect(Full).work.marked_objects, 2_000_001);
}

/// The work of the same young collection beside an old generation of `scale` times the size.
fn young_work(scale: usize) -> Work {
    let mut runtime = Runtime::new();
    let array = runtime.rooted(Type::Entries, 1000 * scale);
    runtime.list(1024 * scale);
    let mut old = runtime.stack[1];
    while old != 0 {
        runtime.new_handle(HandleKind::Strong, old);
        runtime.ephemeron(old, array);
        runtime.register_finalizer(old, Ordinary);
        old = read(old + LEFT);
    }
    (0..512 * scale).for_each(|_| _ = runtime.immortal(Type::Node, 0));
    runtime.collect(Full);

    runtime.list(100);
    let young = runtime.node();
    runtime.store(array + DATA + 24 * 900, young);
    runtime.weak(young);
    runtime.register_finalizer(young, Ordinary);
    runtime.collect(Young).work
}

#[test]
fn a_young_collection_does_no_more_beside_a_big_old_generation() {
    let expected = Work {
        root_words: 3,
        marked_objects: 101,
        chunks: 1,
        card_bytes: 1 << CARD_SHIFT,
        handles: 1,
        finalizable_objects: 1,
        swept_blocks: 1,
    };
    assert_eq!(young_work(1), expected);
    assert_eq!(young_work(300), expected);
}

#[test]
fn a_middle_collection_does_no_more_beside_many_tenured_objects() {
    let work = |tenured: usize| {
        let mut runtime = Runtime::new();
        let holder = runtime.rooted(Type::Node, 0);
        runtime.list(tenured);
        (0..3).for_each(|_| _ = runtime.collect(Full));
        let [kept, dropped] = [(); 2].map(|()| runtime.rooted(Type::Node, 0));
        let weak = [kept, dropped].map(|object| runtime.weak(object));
        runtime.store(holder + LEFT, kept);
        runtime.collect(Young);
        runtime.stack.truncate(2);
        let work = runtime.collect(Middle).work;
        assert_eq!(weak.map(read), [kept, 0]);
        work
    };
    assert_eq!(work(1024), work(1024 * 1024));
}

#[test]
fn an_instance_keeps_the_keeper_of_its_type() {
    for kind in [Type::Leaf, Type::Bytes, Type::Vast] {
        let mut runtime = Runtime::new();
        let keeper = runtime.rooted(Type::Node, 0);
        let handle = runtime.new_handle(HandleKind::WeakTrackResurrection, keeper);
        runtime.types.set_keeper(kind, handle);
        runtime.stack = vec![runtime.array(kind, 5000)];
        for generation in [Young, Middle, Full] {
            runtime.collect(generation);
            assert_eq!(read(handle), keeper);
        }
        runtime.run_cycle();
        assert_eq!(read(handle), keeper);
        runtime.stack.clear();
        runtime.run_cycle();
        assert_eq!(read(handle), 0);
    }
}
