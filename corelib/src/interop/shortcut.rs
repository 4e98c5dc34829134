//! Calls the commonest C functions as Rust would: those whose every argument, and whose result, is one scalar in a
//! register. Both conventions fill the integer and the float registers apart, so one function type serves them all.

use super::plan::{CType, widen};
use ilrun_vm::Scalar;

/// As many registers as both processors have.
pub const INTEGERS: usize = 6;
pub const FLOATS: usize = 8;

/// It is variadic so that a function which really is one learns how many floats there may be.
type Function<T> = unsafe extern "C" fn(u64, u64, u64, u64, u64, u64, ...) -> T;

#[derive(Clone, Copy)]
pub struct Shortcut {
    /// The word of the buffer that each register takes. A register that is not used takes the first.
    integers: [u8; INTEGERS],
    floats: [u8; FLOATS],
    has_floats: bool,
    returns_float: bool,
    narrow: Option<Scalar>,
}

fn only_scalar(ty: &CType) -> Option<Scalar> {
    if let [(0, scalar)] = ty.parts[..] { (scalar.size() == ty.size).then_some(scalar) } else { None }
}

impl Shortcut {
    pub fn new(parameters: &[CType], result: &CType) -> Option<Shortcut> {
        // A call with no argument and no result may have no buffer at all.
        if parameters.is_empty() && result.size == 0 {
            return None;
        }
        let returns_float = result.size > 0 && only_scalar(result)?.is_float();
        let (mut integers, mut floats) = ([0; INTEGERS], [0; FLOATS]);
        let (mut free, mut has_floats) = ([integers.iter_mut(), floats.iter_mut()], returns_float);
        for (word, ty) in (0..).zip(parameters) {
            let is_float = only_scalar(ty)?.is_float();
            *free[usize::from(is_float)].next()? = word;
            has_floats |= is_float;
        }
        Some(Shortcut { integers, floats, has_floats, returns_float, narrow: result.narrow })
    }

    /// Gives the result's bits.
    ///
    /// # Safety
    /// The function has this signature, and the buffer has a word for each argument and at least one.
    #[inline(always)]
    pub unsafe fn call(&self, function: usize, buffer: *const u64) -> u64 {
        // SAFETY: the caller's promise. A function ignores the registers that it has no argument in.
        unsafe {
            let word = |index: u8| buffer.add(index.into()).read_volatile();
            let [a, b, c, d, e, f] = self.integers;
            let [a, b, c, d, e, f] = [word(a), word(b), word(c), word(d), word(e), word(f)];
            let for_integer = std::mem::transmute::<usize, Function<u64>>(function);
            if !self.has_floats {
                return widen(for_integer(a, b, c, d, e, f), self.narrow);
            }
            let float = |register: usize| f64::from_bits(word(self.floats[register]));
            let [s, t, u, v, w, x, y, z] =
                [float(0), float(1), float(2), float(3), float(4), float(5), float(6), float(7)];
            if self.returns_float {
                std::mem::transmute::<usize, Function<f64>>(function)(a, b, c, d, e, f, s, t, u, v, w, x, y, z)
                    .to_bits()
            } else {
                widen(for_integer(a, b, c, d, e, f, s, t, u, v, w, x, y, z), self.narrow)
            }
        }
    }
}
