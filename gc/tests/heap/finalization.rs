//! Finalization, and its order relative to weak handles.

use ilrun_gc::Finalizer::{Critical, Ordinary};
use ilrun_gc::Generation::{Full, Young};
use ilrun_gc::{Finalizer, HandleKind};

use crate::mock::*;

fn finalizable(runtime: &mut Runtime, finalizer: Finalizer) -> usize {
    let node = runtime.node();
    runtime.register_finalizer(node, finalizer);
    node
}

#[test]
fn the_queue_keeps_objects_and_all_they_hold() {
    for generation in [Young, Full] {
        let mut runtime = Runtime::new();
        let (owner, child, dependent) = (finalizable(&mut runtime, Ordinary), runtime.node(), runtime.node());
        runtime.store(owner + LEFT, child);
        let (short, ephemeron) = (runtime.weak(child), runtime.ephemeron(child, dependent));
        let long = runtime.new_handle(HandleKind::WeakTrackResurrection, child);
        assert_eq!(runtime.collect(generation).finalizers_pending, 1);
        assert_eq!(runtime.collect(Full).live_bytes, 96);
        assert_eq!((read(short), read(long), runtime.dependent(ephemeron)), (0, child, dependent));
        assert_eq!(runtime.finalize_all(), [owner]);
        assert_eq!(runtime.collect(Full).live_bytes, 0);
        assert_eq!((read(long), runtime.heap.finalizers_pending()), (0, 0));
    }
}

#[test]
fn critical_objects_come_last_and_suppressed_ones_never() {
    let mut runtime = Runtime::new();
    let [critical, early, late, plain] =
        [Critical, Ordinary, Ordinary, Ordinary].map(|kind| finalizable(&mut runtime, kind));
    runtime.suppress_finalizer(early);
    assert_eq!(runtime.collect(Young).live_bytes, 96);
    runtime.suppress_finalizer(late);
    assert_eq!(runtime.finalize_all(), [plain, critical]);
}

#[test]
fn registering_again_undoes_a_suppression_or_adds_a_run() {
    let mut runtime = Runtime::new();
    let [once, twice] = [(); 2].map(|()| finalizable(&mut runtime, Ordinary));
    runtime.suppress_finalizer(once);
    runtime.register_finalizer(once, Ordinary);
    runtime.register_finalizer(twice, Ordinary);
    runtime.collect(Young);
    assert_eq!(runtime.finalize_all(), [once, twice, twice]);
    runtime.register_finalizer(once, Ordinary);
    runtime.collect(Full);
    assert_eq!(runtime.finalize_all(), [once]);
}

#[test]
fn a_suppression_does_not_outlive_its_object() {
    let mut runtime = Runtime::new();
    let first = finalizable(&mut runtime, Ordinary);
    runtime.suppress_finalizer(first);
    runtime.collect(Young);
    assert_eq!(finalizable(&mut runtime, Ordinary), first, "the address is reused");
    runtime.collect(Young);
    assert_eq!(runtime.finalize_all(), [first]);
}

#[test]
fn an_object_that_only_owns_a_handle_loses_it_and_is_not_queued() {
    let mut runtime = Runtime::new();
    let (target, holder) = (runtime.rooted(Type::Node, 0), finalizable(&mut runtime, Ordinary));
    let [dead, revived] = [(); 2].map(|()| runtime.node());
    for owner in [dead, revived] {
        // SAFETY: the word is zero, and is given a handle of its own below.
        unsafe { runtime.heap.register_handle_owner(object_at(owner), VALUE as u32) };
    }
    let mut handles = [(); 2].map(|()| runtime.weak(target));
    write(dead + VALUE, handles[0]);
    write(revived + VALUE, handles[1] | 1);
    runtime.store(holder + LEFT, revived);
    assert_eq!(runtime.collect(Young).live_bytes, 96);
    assert_eq!((runtime.finalize_all(), read(revived + VALUE)), (vec![holder], 1));
    handles.reverse();
    assert_eq!([(); 2].map(|()| runtime.weak(target)), handles, "the handles are free again");
}
