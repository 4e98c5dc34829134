//! Hashes that are the same in every run, for a host that asks. Collisions decide how often code runs, and so what
//! gets hot when.

use crate::Library;
use ilrun_vm::{Method, Object, Thread};

/// Any odd number with well-mixed bits would do.
const SEED: u64 = 0x2545_F491_4F6C_DD1D;

fn is_wanted(method: Method) -> bool {
    Library::of_runtime(method.runtime()).options.repeatable_hashes
}

pub fn is_unwanted(method: Method) -> bool {
    !is_wanted(method)
}

/// From the object's place in the heap, since the place of the heap itself is up to the system.
fn identity_hash(thread: &Thread, object: Option<Object>) -> i32 {
    let offset =
        |object: Object| object.in_heap().address().offset_from(thread.runtime().heap.barrier().heap_start()) as u64;
    object.map_or(0, |object| ((offset(object).wrapping_mul(SEED) >> 33) as i32).max(1))
}

natives! {
    replace "System.Marvin" {
        fn GenerateSeed() -> u64 where is_wanted { SEED }
    }
    replace "System.HashCode" {
        fn GenerateGlobalSeed() -> u32 where is_wanted { SEED as u32 }
    }
    replace "System.Runtime.CompilerServices.RuntimeHelpers" {
        fn TryGetHashCode(thread, object: Option<Object>) -> i32 where is_wanted { identity_hash(thread, object) }
    }
}
