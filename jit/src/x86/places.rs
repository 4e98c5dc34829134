//! Numbers what can hold a value: the registers, the flags, and the words of the frame that have no address.

use crate::emitted::Emitted;
use crate::lower::Lowered;
use iced_x86::{Instruction, Register};
use smallvec::SmallVec;
use std::ops::Range;

pub type Place = u8;
/// A bit for each place.
pub type PlaceSet = u128;

pub const MAX_PLACES: usize = PlaceSet::BITS as usize;
/// The integer registers come first, by their numbers.
pub const FIRST_VECTOR: Place = 16;
pub const FLAGS: Place = 32;
pub const FIRST_WORD: Place = 33;

pub const REGISTERS: PlaceSet = (1 << FLAGS) - 1;
/// The stack, the frame and the thread.
pub const ALWAYS_LIVE: PlaceSet = integers(&[Register::RSP, Register::RBP, Register::R15]);
pub const CALLEE_SAVED: PlaceSet = integers(&[Register::RBX, Register::R12, Register::R13, Register::R14]);
pub const CALLER_SAVED: PlaceSet = REGISTERS & !(CALLEE_SAVED | ALWAYS_LIVE);
pub const ARGUMENTS: &[Register] =
    &[Register::RDI, Register::RSI, Register::RDX, Register::RCX, Register::R8, Register::R9];
pub const RESULTS: &[Register] = &[Register::RAX, Register::RCX, Register::RDX, Register::RSI];

pub const fn only(place: Place) -> PlaceSet {
    1 << place
}

const fn integers(registers: &[Register]) -> PlaceSet {
    match registers {
        [] => 0,
        [first, rest @ ..] => only(*first as Place - Register::RAX as Place) | integers(rest),
    }
}

/// The registers that carry so many integers, in this order, and so many floats.
pub fn carrying(order: &[Register], (integer_count, float_count): (u8, u8)) -> PlaceSet {
    integers(&order[..integer_count.into()]) | ((1 << float_count) - 1) << FIRST_VECTOR
}

pub fn of_register(register: Register) -> Option<Place> {
    match register {
        _ if register.is_gpr() => Some(register.full_register().number() as Place),
        _ if register.is_vector_register() => Some(FIRST_VECTOR + register.number() as Place),
        _ => None,
    }
}

/// The low bytes of a place that is a register.
pub fn register(place: Place, size: usize) -> Register {
    let number = u32::from(place);
    match size {
        _ if place >= FIRST_VECTOR => Register::XMM0 + (number - u32::from(FIRST_VECTOR)),
        // `ah` and its kin come between.
        1 => Register::AL + if number < 4 { number } else { number + 4 },
        2 => Register::AX + number,
        4 => Register::EAX + number,
        _ => Register::RAX + number,
    }
}

/// The frame's places are the spill slots, the allocator's and ours, and the words that hold pointers for the collector. Once the
/// numbers have run out, the rest count as memory like any other.
pub struct Places {
    roots: Range<u32>,
    spills: Range<u32>,
    first_spill: u32,
    /// From the stack pointer.
    offsets: SmallVec<[u32; 32]>,
    /// Those that the collector reads.
    pub observed: PlaceSet,
}

impl Places {
    pub fn new(emitted: &Emitted, lowered: &Lowered) -> Places {
        let extent = |slot| emitted.slot_offsets[slot]..emitted.slot_offsets[slot] + lowered.slot_sizes[slot];
        let first_spill = lowered.slot_sizes.keys().map(|slot| extent(slot).end).max().unwrap_or(0);
        Places {
            roots: extent(lowered.root_slot),
            spills: extent(lowered.spill_slot),
            first_spill,
            offsets: SmallVec::new(),
            observed: 0,
        }
    }

    pub fn count(&self) -> usize {
        usize::from(FIRST_WORD) + self.offsets.len()
    }

    pub fn offset(&self, place: Place) -> u32 {
        self.offsets[usize::from(place - FIRST_WORD)]
    }

    /// The place that an instruction's operand in memory is, if any.
    pub fn in_frame(&mut self, instruction: &Instruction) -> Option<Place> {
        let offset = instruction.memory_displacement32();
        let is_fixed = instruction.memory_base() == Register::RSP && instruction.memory_index() == Register::None;
        if !is_fixed || !(offset >= self.first_spill || self.spills.contains(&offset) || self.roots.contains(&offset)) {
            return None;
        }
        if let Some(index) = self.offsets.iter().position(|&known| known == offset) {
            return Some(FIRST_WORD + index as Place);
        }
        let place = (self.count() < MAX_PLACES).then_some(self.count() as Place)?;
        self.offsets.push(offset);
        self.observed |= PlaceSet::from(self.roots.contains(&offset)) << place;
        Some(place)
    }
}
