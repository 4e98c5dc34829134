//! Decides whether a `tail.` call may leave the interpreter.
//!
//! Within either tier a tail call takes no stack, but one that crosses between them does. A chain that alternates between
//! an interpreted method and a compiled one would so overflow the stack. If it stayed in the interpreter for good, it would
//! never use code that has arrived since. So once the stack is deep, a chain tries the crossing only now and then, and
//! waits twice as long after each try that led back here. The stack then grows with the logarithm of the chain's length.

use ilrun_vm::Thread;
use std::cell::Cell;

/// Up to this much native stack, any tail call may cross.
const SHALLOW_STACK: usize = 256 << 10;
const FIRST_WAIT: u64 = 1 << 10;

thread_local! {
    /// The tries that have not returned, and the calls that have stayed since the last.
    static TRIES: Cell<u32> = const { Cell::new(0) };
    static STAYS: Cell<u64> = const { Cell::new(0) };
}

/// Leave to cross, which is held until the callee has returned.
pub struct Permit {
    is_try: bool,
}

pub fn may_cross(thread: &Thread) -> Option<Permit> {
    if thread.native_stack_used() <= SHALLOW_STACK {
        return Some(Permit { is_try: false });
    }
    if STAYS.replace(STAYS.get() + 1) >> TRIES.get().min(u64::BITS - 1) < FIRST_WAIT {
        return None;
    }
    STAYS.set(0);
    TRIES.set(TRIES.get() + 1);
    Some(Permit { is_try: true })
}

impl Drop for Permit {
    fn drop(&mut self) {
        if self.is_try {
            TRIES.set(TRIES.get() - 1);
        }
    }
}
