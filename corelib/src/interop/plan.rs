//! Moves C arguments between a buffer and the places where the C convention wants them, in either direction.
//!
//! In the buffer each argument takes a whole number of words, as in a managed frame, and the result replaces them.
//! The plan is made once for a signature, so that a call only copies words.

use super::arch::{self, Place, Registers};
use ilrun_vm::Scalar;
use smallvec::{SmallVec, smallvec};

/// All that the convention asks about a type.
#[derive(Clone)]
pub struct CType {
    pub size: u32,
    pub alignment: u32,
    /// The scalars in it, by offset. They need to be listed only as far as registers reach.
    pub parts: SmallVec<[(u32, Scalar); 2]>,
    /// A small integer, which C leaves unextended and managed code wants widened.
    pub narrow: Option<Scalar>,
}

impl CType {
    pub fn void() -> CType {
        CType { size: 0, alignment: 1, parts: SmallVec::new(), narrow: None }
    }

    pub fn scalar(scalar: Scalar) -> CType {
        let size = scalar.size();
        CType { size, alignment: size, parts: smallvec![(0, scalar)], narrow: (size < 4).then_some(scalar) }
    }

    /// A struct, given its members by offset.
    pub fn aggregate(size: u32, alignment: u32, members: impl Iterator<Item = (u32, CType)>) -> CType {
        let members = members.filter(|_| size <= arch::MAX_IN_REGISTERS);
        let parts =
            members.flat_map(|(base, member)| member.parts.into_iter().map(move |(at, scalar)| (base + at, scalar)));
        CType { size, alignment, parts: parts.collect(), narrow: None }
    }

    pub fn repeated(&self, count: u32) -> CType {
        let elements = (0..count.min(arch::MAX_IN_REGISTERS)).map(|index| (index * self.size, self.clone()));
        CType::aggregate(self.size * count, self.alignment, elements)
    }

    pub fn words(&self) -> u32 {
        self.size.div_ceil(8)
    }
}

pub struct Move {
    pub place: Place,
    pub narrow: Option<Scalar>,
}

pub struct Plan {
    /// One for each word of the arguments.
    pub moves: Box<[Move]>,
    pub stack_words: u32,
    pub result: CType,
    /// None if the caller provides memory for the result.
    pub result_registers: Option<SmallVec<[Place; 2]>>,
}

#[inline(always)]
pub fn widen(word: u64, narrow: Option<Scalar>) -> u64 {
    // In line, it would make every call jump through a table.
    #[cold]
    #[inline(never)]
    fn extend(word: u64, from: Scalar) -> u64 {
        match from {
            Scalar::I8 => word as i8 as u64,
            Scalar::U8 => word as u8 as u64,
            Scalar::I16 => word as i16 as u64,
            _ => word as u16 as u64,
        }
    }
    narrow.map_or(word, |from| extend(word, from))
}

impl Plan {
    /// The words that a buffer needs.
    pub fn buffer_words(&self) -> usize {
        self.moves.len().max(self.result.words() as usize)
    }

    /// Calls a C function, inside `around`.
    ///
    /// # Safety
    /// The function has this plan's signature, and `buffer` has [`Plan::buffer_words`] and holds the arguments.
    #[inline(always)]
    pub unsafe fn call(&self, function: usize, buffer: *mut u64, around: impl FnOnce(&mut dyn FnMut())) {
        let mut registers = Registers::default();
        let mut stack: SmallVec<[u64; 8]> = SmallVec::new();
        stack.resize(self.stack_words as usize, 0);
        for (index, step) in self.moves.iter().enumerate() {
            // SAFETY: the caller's promise.
            step.place.put(unsafe { buffer.add(index).read() }, &mut registers, &mut stack);
        }
        if self.result_registers.is_none() {
            registers[arch::RESULT_ADDRESS] = buffer as u64;
        }
        // SAFETY: the caller's promise.
        around(&mut || unsafe { arch::call(function, &mut registers, stack.as_ptr(), stack.len()) });
        for (index, place) in self.result_registers.iter().flatten().enumerate() {
            // SAFETY: the caller's promise.
            unsafe { buffer.add(index).write(widen(place.get(&registers, std::ptr::null()), self.result.narrow)) };
        }
    }

    /// Gathers the arguments of a call from C.
    ///
    /// # Safety
    /// The registers and the stack are those of a call with this plan's signature.
    #[inline]
    pub unsafe fn receive(&self, registers: &Registers, stack: *const u64, buffer: &mut [u64]) {
        for (word, step) in buffer.iter_mut().zip(&self.moves) {
            // SAFETY: the caller's promise.
            *word = widen(unsafe { step.place.get(registers, stack) }, step.narrow);
        }
    }

    /// Hands the result back to C.
    ///
    /// # Safety
    /// The registers are still those of the call.
    #[inline]
    pub unsafe fn reply(&self, registers: &mut Registers, result: &[u64]) {
        match &self.result_registers {
            Some(places) => places.iter().zip(result).for_each(|(place, &word)| place.put(word, registers, &mut [])),
            // SAFETY: the C caller passed the address of room for the result.
            None => unsafe {
                (registers[arch::RESULT_ADDRESS] as *mut u8)
                    .copy_from(result.as_ptr().cast(), self.result.size as usize)
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[repr(C)]
    struct Mixed(f32, f32, i64);
    #[repr(C)]
    struct Large([i64; 3]);

    fn call(function: *const (), parameters: &[CType], result: &CType, words: &[u64]) -> Vec<u64> {
        let plan = arch::plan(parameters, result);
        let mut buffer = words.to_vec();
        buffer.resize(plan.buffer_words(), 0);
        // SAFETY: each test describes its function truly.
        unsafe { plan.call(function as usize, buffer.as_mut_ptr(), |call| call()) };
        buffer[..result.words() as usize].to_vec()
    }

    fn mixed() -> CType {
        let members = [(0, Scalar::F32), (4, Scalar::F32), (8, Scalar::I64)];
        CType::aggregate(16, 8, members.into_iter().map(|(offset, scalar)| (offset, CType::scalar(scalar))))
    }

    fn floats(low: f32, high: f32) -> u64 {
        u64::from(high.to_bits()) << 32 | u64::from(low.to_bits())
    }

    #[test]
    fn a_small_struct_is_split_between_the_register_files() {
        extern "C" fn swap(scale: f64, value: Mixed) -> Mixed {
            Mixed(value.1, value.0, value.2 * scale as i64)
        }
        let words = [3_f64.to_bits(), floats(1.0, 2.0), 7];
        let result = call(swap as _, &[CType::scalar(Scalar::F64), mixed()], &mixed(), &words);
        assert_eq!(result, [floats(2.0, 1.0), 21]);
    }

    #[test]
    fn a_struct_that_misses_the_registers_goes_whole_to_the_stack() {
        extern "C" fn pick(_: i64, _: i64, _: i64, _: i64, e: i64, value: Mixed, large: Large, last: f64) -> Large {
            Large([e + value.2, value.1 as i64 + last as i64, large.0[2]])
        }
        let (integer, large) = (CType::scalar(Scalar::I64), CType::scalar(Scalar::I64).repeated(3));
        let parameters = [vec![integer; 5], vec![mixed(), large.clone(), CType::scalar(Scalar::F64)]].concat();
        let words = [1, 2, 3, 4, 5, floats(0.0, 9.0), 60, 7, 8, 99, 100_f64.to_bits()];
        assert_eq!(call(pick as _, &parameters, &large, &words), [65, 109, 99]);
    }

    #[test]
    fn a_small_result_is_widened() {
        extern "C" fn identity(word: u64) -> u64 {
            word
        }
        let result =
            |scalar| call(identity as _, &[CType::scalar(Scalar::I64)], &CType::scalar(scalar), &[0x1234_80FF])[0];
        assert_eq!([Scalar::I8, Scalar::U8, Scalar::I16].map(result), [-1_i64 as u64, 0xFF, -0x7F01_i64 as u64]);
    }
}
