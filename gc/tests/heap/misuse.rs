//! What safe code may try, and the heap must refuse.

use ilrun_gc::{Finalizer, HandleKind, Layout};

use crate::mock::*;

/// A new heap, with an allocator that still has a loan from one that was dropped, perhaps at the same address.
fn with_stale_allocator() -> Runtime {
    let mut first = Runtime::new();
    first.node();
    let allocator = std::mem::take(&mut first.allocator);
    drop(first);
    Runtime { allocator, ..Runtime::new() }
}

#[test]
#[should_panic(expected = "serves only one heap")]
fn an_allocator_cannot_allocate_in_a_second_heap() {
    with_stale_allocator().array(Type::Bytes, KIB);
}

#[test]
#[should_panic(expected = "serves only one heap")]
fn an_allocator_cannot_be_retired_to_a_second_heap() {
    let mut runtime = with_stale_allocator();
    runtime.heap.retire(&mut runtime.allocator);
}

#[test]
#[should_panic(expected = "is not in this heap")]
fn a_finalizer_cannot_be_registered_with_another_heap() {
    let mut owner = Runtime::new();
    Runtime::new().register_finalizer(owner.node(), Finalizer::Ordinary);
}

#[test]
#[should_panic(expected = "only a dependent handle")]
fn a_strong_handle_takes_no_dependent() {
    let mut runtime = Runtime::new();
    let node = reference(runtime.node());
    // SAFETY: the handle is new.
    unsafe { runtime.heap.set_dependent(runtime.heap.new_handle(HandleKind::Strong, node), node) };
}

#[test]
fn an_absurd_size_does_not_wrap_around() {
    assert_eq!(Layout::fixed(usize::MAX, &[]).size(0).bytes(), usize::MAX - 7);
    assert_eq!(Layout::array(DATA, 8, &[]).size(usize::MAX / 8).bytes(), usize::MAX - 7);
}
