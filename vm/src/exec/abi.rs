//! How compiled code passes arguments and results.
//!
//! A small struct travels as its fields, and a vector whole. What misses the registers goes through a buffer in the thread
//! and never on the stack, so one stub can serve every signature, and a caller's frame may be gone.

use crate::arch::{FLOAT_ARGUMENTS, INTEGER_ARGUMENTS};
use crate::{Repr, Scalar, Signature, Ty};
use smallvec::SmallVec;

/// The most registers that one struct may take.
pub(super) const MAX_PIECES: usize = 4;
/// Words in a thread's buffer, which bounds a method's arguments.
pub(crate) const SPILL_WORDS: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Location {
    Integer(u8),
    Float(u8),
    /// A word of the thread's buffer, which the callee empties before anything else.
    Spill(u16),
}

/// One scalar within a value. In a register, a small integer is widened to 32 bits.
#[derive(Clone, Copy, Debug)]
pub struct Piece {
    pub offset: u32,
    pub scalar: Scalar,
    pub location: Location,
}

#[derive(Clone, Debug)]
pub enum Passing {
    Pieces(SmallVec<[Piece; 2]>),
    /// The address of memory that the caller sets aside for this call alone.
    Indirect(Location),
}

pub struct Abi {
    pub arguments: Box<[Passing]>,
    /// For `void`, no pieces. An indirect result's address is passed after the arguments.
    pub result: Passing,
    /// Whether the arguments and the result are whole words that go in the integer registers, in order.
    pub(crate) is_words: bool,
    /// Whether nothing is passed by its address.
    pub(crate) is_direct: bool,
}

/// Whether piece n is in word n and in integer register n, and needs no widening.
fn are_words<'a>(values: impl Iterator<Item = (u32, &'a Passing)>) -> bool {
    let mut count = 0;
    for (start, passing) in values {
        let Passing::Pieces(pieces) = passing else { return false };
        for piece in pieces {
            if piece.location != Location::Integer(count)
                || start + piece.offset != 8 * u32::from(count)
                || piece.scalar.size() < 4
            {
                return false;
            }
            count += 1;
        }
    }
    true
}

#[derive(Default)]
struct Assigner {
    integers: u8,
    floats: u8,
    spills: u16,
}

impl Assigner {
    fn takes_float_register(scalar: Scalar) -> bool {
        scalar.is_float() || scalar == Scalar::V128
    }

    /// A vector fits in no word of the buffer, so it goes whole only if a register is left for it.
    fn has_room_for(&self, scalars: &[(u32, Scalar)]) -> bool {
        let floats = scalars.iter().filter(|(_, scalar)| Assigner::takes_float_register(*scalar));
        usize::from(self.floats) + floats.count() <= FLOAT_ARGUMENTS
    }

    fn next(&mut self, scalar: Scalar) -> Location {
        let is_float = Assigner::takes_float_register(scalar);
        if is_float && usize::from(self.floats) < FLOAT_ARGUMENTS {
            self.floats += 1;
            Location::Float(self.floats - 1)
        } else if !is_float && usize::from(self.integers) < INTEGER_ARGUMENTS {
            self.integers += 1;
            Location::Integer(self.integers - 1)
        } else {
            self.spills += 1;
            Location::Spill(self.spills - 1)
        }
    }

    fn pieces(&mut self, repr: Repr) -> Option<Passing> {
        let scalars = match repr {
            Repr::Scalar(scalar) => vec![(0, scalar.widened())],
            Repr::Struct(ty) => ty
                .scalars_and_vectors(MAX_PIECES)
                .filter(|it| self.has_room_for(it))
                .or_else(|| ty.scalars(MAX_PIECES))?,
        };
        let place = |(offset, scalar)| Piece { offset, scalar, location: self.next(scalar) };
        Some(Passing::Pieces(scalars.into_iter().map(place).collect()))
    }
}

impl Abi {
    /// The most arguments that a method may have.
    pub const MAX_ARGUMENTS: usize = SPILL_WORDS / MAX_PIECES;

    pub(crate) fn new(signature: &Signature) -> Abi {
        let mut assigner = Assigner::default();
        let mut pass = |repr| assigner.pieces(repr).unwrap_or_else(|| Passing::Indirect(assigner.next(Scalar::ByRef)));
        let arguments: Box<[Passing]> = signature.slots.iter().map(|slot| pass(slot.repr)).collect();
        let result = match signature.result {
            None => Passing::Pieces(SmallVec::new()),
            Some(repr) => {
                Assigner::default().pieces(repr).unwrap_or_else(|| Passing::Indirect(assigner.next(Scalar::ByRef)))
            }
        };
        let offsets = signature.slots.iter().map(|slot| slot.offset);
        let is_words = are_words(offsets.zip(&arguments)) && are_words([(0, &result)].into_iter());
        let is_direct = arguments.iter().chain([&result]).all(|passing| matches!(passing, Passing::Pieces(_)));
        Abi { arguments, result, is_words, is_direct }
    }

    /// What comes back in registers.
    pub fn result_pieces(&self) -> &[Piece] {
        if let Passing::Pieces(pieces) = &self.result { pieces } else { &[] }
    }
}

impl Ty {
    /// Scalars, with their offsets, that together carry all of this struct's value, unless it takes more
    /// than `most`. They are its fields where those say everything.
    pub fn scalars(self, most: usize) -> Option<Vec<(u32, Scalar)>> {
        let mut found = Vec::new();
        self.collect_scalars(0, most, false, &mut found).map(|()| found)
    }

    /// As [`Ty::scalars`], but with machine vectors whole.
    pub fn scalars_and_vectors(self, most: usize) -> Option<Vec<(u32, Scalar)>> {
        let mut found = Vec::new();
        self.collect_scalars(0, most, true, &mut found).map(|()| found)
    }

    /// Whether it is one of the structs that CoreLib works on 16 bytes at a time.
    pub fn is_machine_vector(self) -> bool {
        self.assembly.is_corelib()
            && matches!(self.repr(), Repr::Struct(_))
            && matches!(
                (self.namespace(), self.name()),
                ("System.Runtime.Intrinsics", "Vector128`1")
                    | ("System.Numerics", "Vector`1" | "Vector4" | "Quaternion" | "Plane" | "Matrix4x4")
            )
    }

    fn collect_scalars(self, base: u32, most: usize, vectors: bool, found: &mut Vec<(u32, Scalar)>) -> Option<()> {
        match self.repr() {
            Repr::Scalar(scalar) => found.push((base, scalar)),
            Repr::Struct(_) if vectors && self.is_machine_vector() => {
                found.extend((base..base + self.size()).step_by(16).map(|offset| (offset, Scalar::V128)));
            }
            Repr::Struct(_) if self.is_opaque() => {
                let mut offset = 0;
                for scalar in [Scalar::I64, Scalar::I32, Scalar::U16, Scalar::U8] {
                    while offset + scalar.size() <= self.size() && found.len() <= most {
                        let is_reference = self.reference_offsets().contains(&offset);
                        found.push((base + offset, if is_reference { Scalar::Ref } else { scalar }));
                        offset += scalar.size();
                    }
                }
            }
            Repr::Struct(_) => {
                for field in self.fields().filter(|field| !field.is_static()) {
                    match field.held_as() {
                        Repr::Scalar(scalar) => found.push((base + field.offset, scalar)),
                        Repr::Struct(inner) => inner.collect_scalars(base + field.offset, most, vectors, found)?,
                    }
                }
            }
        }
        (found.len() <= most).then_some(())
    }
}
