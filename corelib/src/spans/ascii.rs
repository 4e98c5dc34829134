//! The runs of ASCII, with which every conversion between UTF-8 and UTF-16 starts.

use super::scan::{Lane, WIDE_BLOCK, position, widely};
use crate::arguments::Out;

#[inline(always)]
fn ascii_prefix<T: Copy + PartialOrd + From<u8>>(text: &[Lane<T>]) -> &[Lane<T>] {
    &text[..position(text, |unit| unit > T::from(0x7F)).unwrap_or(text.len())]
}

/// Converts the run of ASCII that a text starts with, and gives its length.
#[inline(always)]
fn convert<T, U>(from: &[Lane<T>], to: &mut [Lane<U>], change: impl Fn(T) -> U + Copy) -> usize
where
    T: Copy + PartialOrd + From<u8> + std::ops::BitOr<Output = T>,
{
    let mut done = 0;
    if from.len() >= WIDE_BLOCK {
        let to = &mut *to;
        done = widely(
            #[inline(always)]
            move || {
                let mut done = 0;
                while done + WIDE_BLOCK <= from.len() {
                    let block: [Lane<T>; WIDE_BLOCK] = *from[done..].first_chunk().expect("that many are left");
                    let (target, mut all) = (&mut to[done..][..WIDE_BLOCK], T::from(0));
                    for unit in &block {
                        all = all | unit.get();
                    }
                    if all > T::from(0x7F) {
                        break;
                    }
                    for index in 0..WIDE_BLOCK {
                        target[index] = Lane(change(block[index].get()));
                    }
                    done += WIDE_BLOCK;
                }
                done
            },
        );
    }
    let rest = ascii_prefix(&from[done..]);
    to[done..].iter_mut().zip(rest).for_each(|(target, unit)| *target = Lane(change(unit.get())));
    done + rest.len()
}

natives! {
    replace "System.Text.Ascii" {
        fn GetIndexOfFirstNonAsciiByte(text: Out<Lane<u8>>, length: usize) -> usize {
            // SAFETY: CoreLib passed the address of that many.
            ascii_prefix(unsafe { text.slice(length) }).len()
        }
        fn GetIndexOfFirstNonAsciiChar(text: Out<Lane<u16>>, length: usize) -> usize {
            // SAFETY: CoreLib passed the address of that many.
            ascii_prefix(unsafe { text.slice(length) }).len()
        }

        fn NarrowUtf16ToAscii(from: Out<Lane<u16>>, to: Out<Lane<u8>>, length: usize) -> usize {
            // SAFETY: CoreLib passed the addresses of that many.
            unsafe { convert(from.slice(length), to.slice_mut(length), |unit| unit as u8) }
        }

        fn WidenAsciiToUtf16(from: Out<Lane<u8>>, to: Out<Lane<u16>>, length: usize) -> usize {
            // SAFETY: CoreLib passed the addresses of that many.
            unsafe { convert(from.slice(length), to.slice_mut(length), u16::from) }
        }
    }
}
