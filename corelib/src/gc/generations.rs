//! `GC.GetGeneration`, in dotnet's terms.
//!
//! The heap only tells young from old, which is generation 0 from 2. Programs follow an object through all three, so
//! the last few that they have asked about while young are watched, and are in generation 1 until a second
//! collection has examined them.

use super::handles::Root;
use super::{OLDEST, state};
use ilrun_gc::{Generation, HandleKind};
use ilrun_vm::Object;
use std::collections::VecDeque;

const MOST_WATCHED: usize = 64;
/// dotnet counts an object of this many bytes, or more, as old from the start.
const LARGE_OBJECT: usize = 85_000;

/// Objects, each with its generation.
#[derive(Default)]
pub struct Watched(VecDeque<(Root, i32)>);

impl Watched {
    pub fn promote(&mut self, collected: Generation) {
        let highest = if collected == Generation::Full { OLDEST } else { 1 };
        self.0.iter_mut().for_each(|(_, generation)| *generation = highest.min(*generation + 1));
        self.0.retain(|(object, generation)| *generation < OLDEST && object.target().is_some());
    }
}

fn is_large(object: Object) -> bool {
    let ty = object.ty();
    let has_length = ty.is_array() || ty == ty.runtime().core().string;
    ty.allocation_size(if has_length { object.length() } else { 0 }) >= LARGE_OBJECT
}

natives! {
    "System.GC" {
        fn GetGenerationInternal(thread, object: Object) -> i32 {
            let Watched(watched) = &mut *state(thread).watched.lock();
            if let Some(&(_, generation)) = watched.iter().find(|(known, _)| known.target() == Some(object)) {
                return generation;
            }
            if is_large(object) || thread.runtime().heap.is_old(object.address()) {
                return OLDEST;
            }
            watched.truncate(MOST_WATCHED - 1);
            watched.push_front((Root::new(HandleKind::WeakTrackResurrection, object), 0));
            0
        }
    }
}
