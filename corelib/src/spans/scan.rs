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

/// Elements that are tested together, with no branch between them, and as many for the wider vectors.
const BLOCK: usize = 16;
pub const WIDE_BLOCK: usize = 64;

/// Runs a loop, which must be inlined here, with the widest vectors that are worth having.
#[inline(always)]
pub fn widely<T>(action: impl FnOnce() -> T) -> T {
    #[cfg(target_arch = "x86_64")]
    if ilrun_vm::processor::InstructionSet::Avx2.is_present() {
        #[target_feature(enable = "avx2")]
        fn with_avx2<T>(action: impl FnOnce() -> T) -> T {
            action()
        }
        // SAFETY: the processor has it.
        return unsafe { with_avx2(action) };
    }
    action()
}

/// Whether any pair passes, of the `N` from `start` on.
#[inline(always)]
fn any<T: Copy, const N: usize>(spans: [&[Lane<T>]; 2], start: usize, test: impl Fn(T, T) -> bool) -> bool {
    let (left, right) = (&spans[0][start..][..N], &spans[1][start..][..N]);
    let mut is_found = false;
    for index in 0..N {
        is_found |= test(left[index].get(), right[index].get());
    }
    is_found
}

/// The start of the first block from `start` on in which a pair passes, or of what is too short to be a block.
#[inline(always)]
fn skip<T: Copy, const N: usize>(
    spans: [&[Lane<T>]; 2],
    mut start: usize,
    test: impl Fn(T, T) -> bool + Copy,
) -> usize {
    while start + N <= spans[0].len() && !any::<T, N>(spans, start, test) {
        start += N;
    }
    start
}

/// The first index, within the shorter span, at which the two elements pass. The test must be cheap and have no effects.
#[inline(always)]
pub fn pair_position<T: Copy>(
    left: &[Lane<T>],
    right: &[Lane<T>],
    test: impl Fn(T, T) -> bool + Copy,
) -> Option<usize> {
    let length = left.len().min(right.len());
    // Most searches end soon, and the wide loop takes a call.
    let near = if length >= 3 * WIDE_BLOCK { WIDE_BLOCK } else { length };
    let (spans, mut start) =
        ([&left[..length], &right[..length]], skip::<T, BLOCK>([&left[..near], &right[..near]], 0, test));
    if start == near && near < length {
        start = widely(
            #[inline(always)]
            move || skip::<T, WIDE_BLOCK>(spans, start, test),
        );
        start = skip::<T, BLOCK>(spans, start, test);
    }
    (start..length).find(|&index| test(left[index].get(), right[index].get()))
}

#[inline(always)]
pub fn position<T: Copy>(items: &[Lane<T>], test: impl Fn(T) -> bool + Copy) -> Option<usize> {
    pair_position(
        items,
        items,
        #[inline(always)]
        move |item, _| test(item),
    )
}

#[inline(always)]
pub fn last_position<T: Copy>(items: &[Lane<T>], test: impl Fn(T) -> bool + Copy) -> Option<usize> {
    let mut end = items.len();
    while end >= BLOCK
        && !any::<T, BLOCK>(
            [items; 2],
            end - BLOCK,
            #[inline(always)]
            move |item, _| test(item),
        )
    {
        end -= BLOCK;
    }
    items[..end].iter().rposition(|lane| test(lane.get()))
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
        for length in (0..3 * BLOCK + 2).chain([3 * WIDE_BLOCK - 1, 3 * WIDE_BLOCK, 4 * WIDE_BLOCK + BLOCK + 1]) {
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
