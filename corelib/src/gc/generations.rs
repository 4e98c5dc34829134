//! `GC.GetGeneration`: an object's age, in dotnet's terms.

use super::OLDEST;
use ilrun_gc::Age;
use ilrun_vm::Object;

/// .NET counts an object of this many bytes, or more, as old from the start.
const LARGE_OBJECT: usize = 85_000;

fn is_large(object: Object) -> bool {
    let ty = object.ty();
    let has_length = ty.is_array() || ty == ty.runtime().core().string;
    ty.allocation_size(if has_length { object.length() } else { 0 }).bytes() >= LARGE_OBJECT
}

natives! {
    "System.GC" {
        fn GetGenerationInternal(thread, object: Object) -> i32 {
            match thread.runtime().heap.age(object.in_heap()) {
                _ if is_large(object) => OLDEST,
                Age::Young => 0,
                Age::Promoted => 1,
                Age::Tenured => OLDEST,
            }
        }
    }
}
