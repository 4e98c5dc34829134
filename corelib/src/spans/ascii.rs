//! The runs of ASCII, with which every conversion between UTF-8 and UTF-16 starts.

use super::scan::{Lane, position};
use crate::arguments::Out;

#[inline(always)]
fn ascii_prefix<T: Copy + PartialOrd + From<u8>>(text: &[Lane<T>]) -> &[Lane<T>] {
    &text[..position(text, |unit| unit > T::from(0x7F)).unwrap_or(text.len())]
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

        fn NarrowUtf16ToAscii(from: Out<Lane<u16>>, to: Out<u8>, length: usize) -> usize {
            // SAFETY: CoreLib passed the address of that many.
            let text = ascii_prefix(unsafe { from.slice(length) });
            // SAFETY: CoreLib passed the address of that many.
            unsafe { to.slice_mut(length) }.iter_mut().zip(text).for_each(|(byte, unit)| *byte = unit.get() as u8);
            text.len()
        }

        fn WidenAsciiToUtf16(from: Out<Lane<u8>>, to: Out<Lane<u16>>, length: usize) -> usize {
            // SAFETY: CoreLib passed the address of that many.
            let text = ascii_prefix(unsafe { from.slice(length) });
            // SAFETY: CoreLib passed the address of that many.
            unsafe { to.slice_mut(length) }.iter_mut().zip(text).for_each(|(unit, byte)| *unit = Lane(byte.get().into()));
            text.len()
        }
    }
}
