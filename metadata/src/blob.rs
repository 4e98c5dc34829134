//! A cursor over bytes, with the integer and string encodings of ECMA-335 II.23.2 and II.23.3.
//!
//! Most numbers in a signature are small, so they are *compressed*. The top bits of the first byte give the length: `0`
//! for one byte, `10` for two and `110` for four. Unlike all other integers in an assembly, these are big-endian.
//!
//! Reading past the end is an error, never a panic.

use crate::error::bad;
use crate::{BadImage, Result};

/// The unread part of a signature, an attribute value or any other run of bytes. Copy it to look ahead.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Blob<'a>(&'a [u8]);

impl<'a> Blob<'a> {
    #[inline]
    pub const fn new(bytes: &'a [u8]) -> Self {
        Self(bytes)
    }

    #[inline]
    pub const fn rest(&self) -> &'a [u8] {
        self.0
    }

    #[inline]
    pub const fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    pub fn take(&mut self, count: usize) -> Result<&'a [u8]> {
        self.0.split_off(..count).ok_or_else(truncated)
    }

    #[inline]
    pub fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        let (taken, rest) = self.0.split_first_chunk().ok_or_else(truncated)?;
        self.0 = rest;
        Ok(*taken)
    }

    #[inline]
    pub fn byte(&mut self) -> Result<u8> {
        self.array().map(u8::from_le_bytes)
    }

    #[inline]
    pub fn u16(&mut self) -> Result<u16> {
        self.array().map(u16::from_le_bytes)
    }

    #[inline]
    pub fn u32(&mut self) -> Result<u32> {
        self.array().map(u32::from_le_bytes)
    }

    #[inline]
    pub fn u64(&mut self) -> Result<u64> {
        self.array().map(u64::from_le_bytes)
    }

    /// Reads an unsigned integer of one, two or four bytes.
    #[inline]
    pub fn compressed(&mut self) -> Result<u32> {
        match self.byte()? {
            first @ 0x00..=0x7F => Ok(first.into()),
            first @ 0x80..=0xBF => Ok(u16::from_be_bytes([first & 0x3F, self.byte()?]).into()),
            first @ 0xC0..=0xDF => self.array().map(|[b, c, d]| u32::from_be_bytes([first & 0x1F, b, c, d])),
            _ => Err(BadImage::new("invalid compressed integer")),
        }
    }

    /// Reads a signed integer, whose sign is rotated into the lowest bit.
    pub fn compressed_signed(&mut self) -> Result<i32> {
        let before = self.0.len();
        let rotated = self.compressed()? as i32;
        let sign_bit = match before - self.0.len() {
            1 => 6,
            2 => 13,
            _ => 28,
        };
        Ok((rotated >> 1) - ((rotated & 1) << sign_bit))
    }

    /// Reads a compressed length and then that many bytes.
    #[inline]
    pub fn counted(&mut self) -> Result<&'a [u8]> {
        let length = self.compressed()?;
        self.take(length as usize)
    }

    /// Reads a string from an attribute value, where it may be null.
    pub fn ser_string(&mut self) -> Result<Option<&'a str>> {
        if let [0xFF, rest @ ..] = self.0 {
            self.0 = rest;
            return Ok(None);
        }
        utf8(self.counted()?).map(Some)
    }
}

#[cold]
fn truncated() -> BadImage {
    BadImage::new("truncated: the data ends in the middle of a value")
}

#[inline]
pub(crate) fn utf8(bytes: &[u8]) -> Result<&str> {
    str::from_utf8(bytes).map_err(|_| BadImage::new("a string is not valid UTF-8"))
}

/// The bytes before the first NUL, if there is one.
#[inline]
pub(crate) fn until_nul(bytes: &[u8]) -> Option<&[u8]> {
    bytes.iter().position(|&byte| byte == 0).map(|end| &bytes[..end])
}

/// The `length` bytes at `offset`, or an error that says `what` was cut short.
pub(crate) fn region<'a>(bytes: &'a [u8], offset: usize, length: usize, what: &str) -> Result<&'a [u8]> {
    bytes.get(offset..).and_then(|rest| rest.get(..length)).ok_or_else(|| bad!("truncated: {what} is cut short"))
}
