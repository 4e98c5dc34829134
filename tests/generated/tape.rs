//! The numbers that decide a case. Any tape gives valid IL, and zero always makes the simplest choice.

use std::ops::Range;

use crate::types::Ty;

/// What a run of choices makes. Two runs of one kind can take each other's place.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Piece {
    Statement,
    Value(Ty),
    /// The same two, within a sweep.
    Turn,
    Term(Ty),
}

#[derive(Clone, Default)]
pub struct Tape {
    numbers: Vec<u32>,
    position: usize,
    pieces: Vec<(Piece, Range<usize>)>,
}

impl Tape {
    pub fn new(numbers: Vec<u32>) -> Tape {
        Tape { numbers, ..Tape::default() }
    }

    pub fn rewind(&mut self) {
        self.position = 0;
        self.pieces.clear();
    }

    /// How many numbers have been read.
    pub fn position(&self) -> usize {
        self.position
    }

    pub fn below(&mut self, limit: usize) -> usize {
        self.position += 1;
        self.numbers.resize(self.numbers.len().max(self.position), 0);
        let number = &mut self.numbers[self.position - 1];
        *number = (*number as usize % limit) as u32;
        *number as usize
    }

    pub fn one_in(&mut self, count: usize) -> bool {
        self.below(count) == count - 1
    }

    pub fn among<T: Copy>(&mut self, items: &[T]) -> T {
        items[self.below(items.len())]
    }

    pub fn weighted<T: Copy>(&mut self, items: impl Iterator<Item = (usize, T)> + Clone) -> T {
        let mut left = self.below(items.clone().map(|(weight, _)| weight).sum());
        let mut passed = items.skip_while(|(weight, _)| left.checked_sub(*weight).map(|rest| left = rest).is_some());
        passed.next().expect("the number is below the sum").1
    }

    pub fn end_piece(&mut self, piece: Piece, start: usize) {
        self.pieces.push((piece, start..self.position));
    }

    /// Of a tape that has been read: those with one piece cut down to nothing, or to a piece within it. Short ones first.
    pub fn simplifications(&self) -> Vec<Tape> {
        let numbers = &self.numbers[..self.position];
        let mut simpler = Vec::new();
        for (piece, outer) in self.pieces.iter().filter(|(_, range)| numbers[range.start] != 0) {
            let is_within = |inner: &Range<usize>| outer.start < inner.start && inner.end <= outer.end;
            let within = self.pieces.iter().filter(|(other, inner)| other == piece && is_within(inner));
            for substitute in within.map(|(_, inner)| &numbers[inner.clone()]).chain([&[0][..]]) {
                simpler.push([&numbers[..outer.start], substitute, &numbers[outer.end..]].concat());
            }
        }
        simpler.sort_by(|a, b| (a.len(), a).cmp(&(b.len(), b)));
        simpler.dedup();
        simpler.into_iter().map(Tape::new).collect()
    }

    /// Of a tape that has been read: what shrinking makes smaller.
    pub fn complexity(&self) -> usize {
        self.position + self.numbers[..self.position].iter().filter(|&&number| number != 0).count()
    }
}
