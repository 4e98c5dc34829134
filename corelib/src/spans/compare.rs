//! Compares spans of bytes or characters, and finds one within another.

use super::scan::{Lane, or_minus_one, pair_position};
use crate::arguments::{Out, Utf8, Utf16};
use ilrun_metadata::Element;
use ilrun_vm::Method;

/// Whether the method's first parameter is a byref to this type.
fn starts_with(method: Method, element: Element) -> bool {
    let first = method.signature().ok().and_then(|signature| signature.parameters.first()?.element_type());
    method.arguments().is_empty() && first.is_some_and(|ty| ty.element == Some(element))
}

fn is_of_bytes(method: Method) -> bool {
    starts_with(method, Element::U1)
}

fn is_of_chars(method: Method) -> bool {
    starts_with(method, Element::Char)
}

#[inline(always)]
fn mismatch<T: Copy + PartialEq>(left: &[Lane<T>], right: &[Lane<T>]) -> Option<usize> {
    pair_position(left, right, |left, right| left != right)
}

/// The difference of the first elements that differ, or else of the lengths.
#[inline(always)]
fn order<T: Copy + PartialEq + Into<i32>>(left: &[Lane<T>], right: &[Lane<T>]) -> i32 {
    let by_length = left.len() as i32 - right.len() as i32;
    mismatch(left, right).map_or(by_length, |index| left[index].get().into() - right[index].get().into())
}

/// Looks for places where both ends of the needle fit, which are rare, and only there compares the rest.
#[inline(always)]
fn find<T: Copy + PartialEq>(haystack: &[Lane<T>], needle: &[Lane<T>]) -> Option<usize> {
    let (Some(&first), Some(&last)) = (needle.first(), needle.last()) else { return Some(0) };
    let (mut start, ends) = (0, haystack.get(needle.len() - 1..)?);
    loop {
        start += pair_position(&haystack[start..], &ends[start..], move |a, b| (a == first.get()) & (b == last.get()))?;
        if mismatch(&haystack[start..], needle).is_none() {
            return Some(start);
        }
        start += 1;
    }
}

/// Most strings that are compared are short, and two overlapping words cover those.
#[inline(always)]
fn are_equal(left: &[u8], right: &[u8]) -> bool {
    #[inline(always)]
    fn ends_match<const N: usize>(left: &[u8], right: &[u8]) -> bool {
        (left.first_chunk::<N>() == right.first_chunk()) & (left.last_chunk::<N>() == right.last_chunk())
    }
    match left.len() {
        4..8 => ends_match::<4>(left, right),
        8..16 => ends_match::<8>(left, right),
        16..=32 => ends_match::<16>(left, right),
        _ => left == right,
    }
}

natives! {
    replace "System.SpanHelpers" {
        fn SequenceEqual(left: Out<u8>, right: Out<u8>, length: usize) -> bool where is_of_bytes {
            // SAFETY: CoreLib passed the address of that many.
            are_equal(unsafe { left.slice(length) }, unsafe { right.slice(length) })
        }

        fn CommonPrefixLength(left: Out<Lane<u8>>, right: Out<Lane<u8>>, length: usize) -> usize {
            // SAFETY: CoreLib passed the address of that many.
            mismatch(unsafe { left.slice(length) }, unsafe { right.slice(length) }).unwrap_or(length)
        }

        fn SequenceCompareTo(left: Out<Lane<u8>>, left_length: u32, right: Out<Lane<u8>>, right_length: u32) -> i32 where is_of_bytes {
            // SAFETY: CoreLib passed the address of that many.
            order(unsafe { left.slice(left_length as usize) }, unsafe { right.slice(right_length as usize) })
        }

        fn SequenceCompareTo(left: Out<Lane<u16>>, left_length: u32, right: Out<Lane<u16>>, right_length: u32) -> i32 where is_of_chars {
            // SAFETY: CoreLib passed the address of that many.
            order(unsafe { left.slice(left_length as usize) }, unsafe { right.slice(right_length as usize) })
        }

        fn IndexOf(haystack: Out<Lane<u8>>, length: u32, needle: Out<Lane<u8>>, needle_length: u32) -> i32 where is_of_bytes {
            // SAFETY: CoreLib passed the address of that many.
            or_minus_one(find(unsafe { haystack.slice(length as usize) }, unsafe { needle.slice(needle_length as usize) }))
        }

        fn IndexOf(haystack: Out<Lane<u16>>, length: u32, needle: Out<Lane<u16>>, needle_length: u32) -> i32 where is_of_chars {
            // SAFETY: CoreLib passed the address of that many.
            or_minus_one(find(unsafe { haystack.slice(length as usize) }, unsafe { needle.slice(needle_length as usize) }))
        }

        fn IndexOfNullByte(text: Utf8) -> u32 { text.bytes().map_or(0, <[u8]>::len) as u32 }
        fn IndexOfNullCharacter(text: Utf16) -> u32 { text.length() as u32 }
    }
}
