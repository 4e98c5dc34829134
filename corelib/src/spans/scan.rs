//! Finds the first or last element that passes a test, a block at a time.

/// An element of a span, which `MemoryMarshal.Cast` may have left unaligned.
#[derive(Clone, Copy)]
#[repr(C, packed)]
pub struct Lane<T>(pub T);

impl<T: Copy> Lane<T> {
    #[inline(always)]
    pub fn get(self) -> T {
        self.0
    }
}

/// Elements that are tested together, with no branch between them.
const BLOCK: usize = 16;

/// The first index below `length` that passes. The test must be cheap and have no effects.
#[inline(always)]
fn first_index(length: usize, block_passes: impl Fn(usize) -> bool, passes: impl Fn(usize) -> bool) -> Option<usize> {
    let mut start = 0;
    while start + BLOCK <= length && !block_passes(start) {
        start += BLOCK;
    }
    (start..length).find(|&index| passes(index))
}

#[inline(always)]
fn block<T>(items: &[T], start: usize) -> &[T; BLOCK] {
    items[start..].first_chunk().expect("only whole blocks are asked for")
}

#[inline(always)]
fn any<T: Copy>(block: &[Lane<T>; BLOCK], test: impl Fn(T) -> bool) -> bool {
    block.iter().fold(false, |found, lane| found | test(lane.get()))
}

#[inline(always)]
pub fn position<T: Copy>(items: &[Lane<T>], test: impl Fn(T) -> bool) -> Option<usize> {
    first_index(items.len(), |start| any(block(items, start), &test), |index| test(items[index].get()))
}

#[inline(always)]
pub fn last_position<T: Copy>(items: &[Lane<T>], test: impl Fn(T) -> bool) -> Option<usize> {
    let clean = items.as_rchunks().1.iter().rev().take_while(|block| !any(block, &test)).count();
    items[..items.len() - clean * BLOCK].iter().rposition(|lane| test(lane.get()))
}

/// The first index, within the shorter span, at which the two elements pass.
#[inline(always)]
pub fn pair_position<T: Copy>(left: &[Lane<T>], right: &[Lane<T>], test: impl Fn(T, T) -> bool) -> Option<usize> {
    let block_passes = |start| {
        let pairs = block(left, start).iter().zip(block(right, start));
        pairs.fold(false, |found, (left, right)| found | test(left.get(), right.get()))
    };
    first_index(left.len().min(right.len()), block_passes, |index| test(left[index].get(), right[index].get()))
}

/// An index as .NET gives it.
#[inline(always)]
pub fn or_minus_one(index: Option<usize>) -> i32 {
    index.map_or(-1, |index| index as i32)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_agree_with_plain_loops_at_every_length_and_place() {
        for length in 0..3 * BLOCK + 2 {
            for (first, second) in (0..=length).flat_map(|first| (first..=length).map(move |second| (first, second))) {
                let items: Vec<_> = (0..length).map(|index| Lane(index == first || index == second)).collect();
                let expected = items.iter().position(|lane| lane.get());
                assert_eq!(position(&items, |is_hit| is_hit), expected);
                assert_eq!(pair_position(&items, &vec![Lane(false); length + 3], |a, b| a != b), expected);
                assert_eq!(last_position(&items, |is_hit| is_hit), items.iter().rposition(|lane| lane.get()));
            }
        }
    }
}
