//! Strong, weak and dependent handles.

use ilrun_gc::Generation::{Full, Young};
use ilrun_gc::HandleKind;

use crate::mock::*;

#[test]
fn strong_handles_keep_their_targets_until_freed() {
    for kind in [HandleKind::Strong, HandleKind::Pinned] {
        let mut runtime = Runtime::new();
        let node = runtime.node();
        let handle = runtime.new_handle(kind, node);
        assert_eq!([Young, Full].map(|generation| runtime.collect(generation).live_bytes), [32, 32]);
        assert_eq!(read(handle), node);
        runtime.free_handle(handle);
        assert_eq!(runtime.collect(Full).live_bytes, 0);
    }
}

#[test]
fn an_old_handle_can_be_given_a_young_target() {
    let mut runtime = Runtime::new();
    let handle = runtime.new_handle(HandleKind::Strong, 0);
    runtime.collect(Young);
    let first = runtime.node();
    runtime.set_handle(handle, first);
    assert_eq!(runtime.collect(Young).marked_bytes, 32);
    let second = runtime.node();
    // SAFETY: the handle has not been freed.
    let exchange = |expected| unsafe {
        word_of(runtime.heap.compare_exchange_handle(handle_at(handle), reference(second), reference(expected)))
    };
    assert_eq!((exchange(0), read(handle)), (first, first));
    assert_eq!((exchange(first), read(handle)), (first, second));
    assert_eq!(runtime.collect(Young).marked_bytes, 32);
}

#[test]
fn a_dependent_does_not_keep_its_own_target_alive() {
    for generation in [Young, Full] {
        let mut runtime = Runtime::new();
        let (target, dependent) = (runtime.node(), runtime.node());
        runtime.store(dependent + RIGHT, target);
        let handle = runtime.ephemeron(target, dependent);
        assert_eq!(runtime.collect(generation).live_bytes, 0);
        assert_eq!((read(handle), runtime.dependent(handle)), (0, 0));
    }
}

#[test]
fn a_long_chain_of_dependents_is_followed_against_the_order_of_its_handles() {
    for generation in [Young, Full] {
        let mut runtime = Runtime::new();
        let nodes = (0..50_000).map(|_| runtime.rooted(Type::Node, 0)).collect::<Vec<_>>();
        let handles = nodes.windows(2).map(|pair| runtime.ephemeron(pair[1], pair[0])).collect::<Vec<_>>();
        runtime.stack = vec![nodes[40_000]];
        assert_eq!(runtime.collect(generation).work.marked_objects, 40_001);
        assert_eq!([0, 39_999, 40_000].map(|index| runtime.dependent(handles[index])), [nodes[0], nodes[39_999], 0]);
    }
}
