//! The work list of a marker: a breadth-first search that remembers how it came to each item.
//!
//! Some items need two causes. An override can run only if its type has instances *and* its slot is called, and either
//! may be learned first. So an item can wait for another, and is marked when both are known.
//!
//! Marks are only ever added and each item is visited once, so the search ends.

use std::hash::Hash;

use rustc_hash::FxHashMap;

/// Items that have been marked, each with the item and the edge that first led to it.
///
/// They are visited in the order of their marking, so the chain that leads to each is a shortest one.
pub struct Marks<I, E> {
    marks: Vec<Mark<I, E>>,
    positions: FxHashMap<I, usize>,
    /// What is to be marked once the key is.
    waiting: FxHashMap<I, Vec<(I, E)>>,
    visited: usize,
    /// The item being visited, which is the cause of whatever is marked meanwhile.
    current: Option<usize>,
}

struct Mark<I, E> {
    item: I,
    edge: E,
    cause: Option<usize>,
}

impl<I, E> Default for Marks<I, E> {
    fn default() -> Self {
        let (marks, positions, waiting) = Default::default();
        Self { marks, positions, waiting, visited: 0, current: None }
    }
}

impl<I: Copy + Eq + Hash, E: Copy> Marks<I, E> {
    /// Outside a visit, this makes a root.
    pub fn mark(&mut self, item: I, edge: E) {
        self.positions.entry(item).or_insert_with(|| {
            self.marks.push(Mark { item, edge, cause: self.current });
            self.marks.len() - 1
        });
    }

    /// Marks an item as soon as `condition` is marked, which may be now.
    pub fn mark_when(&mut self, condition: I, item: I, edge: E) {
        if self.contains(condition) {
            self.mark(item, edge);
        } else {
            self.waiting.entry(condition).or_default().push((item, edge));
        }
    }

    /// Starts the visit of the next item, if there is one.
    pub fn visit_next(&mut self) -> Option<I> {
        self.current = Some(self.visited).filter(|&next| next < self.marks.len());
        let item = self.marks[self.current?].item;
        self.visited += 1;
        for (released, edge) in self.waiting.remove(&item).unwrap_or_default() {
            self.mark(released, edge);
        }
        Some(item)
    }

    /// Makes an item the cause of what is marked next. With none, that is a root.
    pub fn resume(&mut self, item: Option<I>) {
        self.current = item.and_then(|item| self.positions.get(&item).copied());
    }

    /// The item being visited.
    pub fn current(&self) -> Option<I> {
        self.current.map(|position| self.marks[position].item)
    }

    pub fn contains(&self, item: I) -> bool {
        self.positions.contains_key(&item)
    }

    /// In the order of their marking.
    pub fn items(&self) -> impl ExactSizeIterator<Item = I> {
        self.marks.iter().map(|mark| mark.item)
    }

    /// The item, then its cause, and so on back to a root, each with the edge that led to it.
    pub fn causes(&self, item: I) -> impl Iterator<Item = (I, E)> {
        let first = self.positions.get(&item).map(|&position| &self.marks[position]);
        std::iter::successors(first, |mark| Some(&self.marks[mark.cause?])).map(|mark| (mark.item, mark.edge))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_conditional_mark_comes_with_whichever_is_learned_last() {
        for [first, last] in [["type", "slot"], ["slot", "type"]] {
            let mut marks = Marks::default();
            marks.mark(first, ());
            while let Some(item) = marks.visit_next() {
                if item == "type" {
                    marks.mark_when("slot", "override", ());
                }
                marks.mark(if item == first { "between" } else { last }, ());
            }
            let chain: Vec<_> = marks.causes("override").map(|(item, ())| item).collect();
            assert_eq!(chain, ["override", last, "between", first]);
        }
    }
}
