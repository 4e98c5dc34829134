//! Which cards the barrier dirties, and what a collection finds through them.

use ilrun_gc::Generation::{Full, Young};
use ilrun_gc::{Address, CARD_ARMED, CARD_DIRTY, CARD_SHIFT, CHUNK_SHIFT, Slot};

use crate::mock::*;

const CARD: usize = 1 << CARD_SHIFT;

/// The card and the chunk flag of an address in the heap, found as compiled code finds them.
fn state(runtime: &Runtime, address: usize) -> (u8, u8) {
    // SAFETY: the tables cover the heap.
    let byte = |bias: usize, shift: u32| unsafe { Address::new(bias.wrapping_add(address >> shift)).read() };
    let barrier = runtime.heap.barrier();
    (byte(barrier.card_bias(), CARD_SHIFT), byte(barrier.chunk_bias(), CHUNK_SHIFT))
}

#[test]
fn the_barrier_is_what_compiled_code_expects() {
    let mut runtime = Runtime::new();
    let old = runtime.rooted(Type::Node, 0);
    runtime.collect(Young);
    let young = runtime.node();
    runtime.store(young + LEFT, old);
    assert_eq!((state(&runtime, old), state(&runtime, young)), ((CARD_ARMED, 0), (0, 0)));
    runtime.store(old + LEFT, young);
    assert_eq!(state(&runtime, old), (CARD_DIRTY, 1));
    runtime.heap.barrier().record(Address::NULL);
    runtime.heap.barrier().record_range(Address::from_ptr(&old), 8);
    assert!(!runtime.heap.is_old(object_at(young)));
    runtime.collect(Young);
    assert!(runtime.heap.is_old(object_at(young)));
    assert_eq!(state(&runtime, old), (CARD_ARMED, 0));
}

#[test]
fn a_range_dirties_the_cards_that_it_overlaps_and_no_others() {
    let mut runtime = Runtime::new();
    let array = runtime.rooted(Type::References, 100);
    let cards = [0, 1, 2, 3, 4].map(|index| (array + DATA).next_multiple_of(CARD) + index * CARD);
    for start in (cards[1]..cards[2]).step_by(8) {
        for end in (start..=cards[4]).step_by(8) {
            runtime.collect(Young);
            runtime.heap.barrier().record_range(Address::new(start), end - start);
            let dirty = cards.map(|card| state(&runtime, card).0 == CARD_DIRTY);
            let overlapped = cards.map(|card| start.max(card) < end.min(card + CARD));
            assert_eq!(dirty, overlapped, "{} bytes from byte {} of a card", end - start, start % CARD);
        }
    }
}

#[test]
fn a_run_of_dirty_cards_is_scanned_in_every_large_object_that_it_crosses() {
    // Such an array ends in the last line of its cell, so its last card touches the next one's first.
    const LENGTH: usize = 33 * CARD / 8 - 3;
    let mut runtime = Runtime::new();
    let [first, second] = [(); 2].map(|()| runtime.rooted(Type::References, LENGTH));
    runtime.collect(Young);
    let slots = [first + DATA + 8 * (LENGTH - 1), second + DATA];
    assert_eq!(slots[0] / CARD + 1, slots[1] / CARD);
    for slot in slots {
        let young = runtime.node();
        runtime.store(slot, young);
    }
    assert_eq!(runtime.collect(Young).work.marked_objects, 2);
}

#[test]
fn no_collection_leaves_a_dirty_card_behind() {
    for generation in [Young, Full] {
        let mut runtime = Runtime::new();
        let holders = [runtime.immortal(Type::Node, 0), runtime.rooted(Type::Node, 0), runtime.rooted(Type::Vast, 0)];
        runtime.collect(Young);
        let young = runtime.node();
        holders.iter().for_each(|holder| runtime.store(holder + LEFT, young));
        runtime.collect(generation);
        assert_eq!(holders.map(|holder| state(&runtime, holder)), [(CARD_ARMED, 0); 3], "{generation:?}");
    }
}

#[test]
fn a_recorded_range_keeps_all_that_was_copied_into_it() {
    let mut runtime = Runtime::new();
    let array = runtime.rooted(Type::References, 50_000);
    runtime.collect(Young);
    let slots = array + DATA + 8 * 13..array + DATA + 8 * 40_013;
    slots.clone().step_by(8).for_each(|slot| write(slot, runtime.node()));
    runtime.heap.barrier().record_range(Address::new(slots.start), slots.len());
    assert_eq!(runtime.collect(Young).work.marked_objects, 40_000);
}

#[test]
fn threads_that_race_on_a_slot_read_whole_references_and_lose_no_card() {
    let mut runtime = Runtime::new();
    let slot = runtime.immortal(Type::Node, 0) + LEFT;
    let (nodes, heap) = ([(); 2].map(|()| runtime.node()), &runtime.heap);
    let race = |node| {
        for _ in 0..1000 {
            store(heap, slot, node);
            // SAFETY: the slot is an immortal object's, and nothing is collected meanwhile.
            assert!(nodes.contains(&word_of(unsafe { Slot::at(Address::new(slot)) }.load())));
        }
    };
    std::thread::scope(|scope| _ = nodes.map(|node| scope.spawn(move || race(node))));
    assert_eq!(runtime.collect(Young).work.marked_objects, 1);
}
