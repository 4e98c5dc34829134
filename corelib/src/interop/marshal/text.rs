//! Text as C has it. On Linux, "ANSI" is UTF-8.

use super::values::allocate;
use ilrun_vm::{Error, Result, Scalar};

/// What precedes the text of a `BSTR` in its block. The last four bytes hold its size.
pub const BSTR_PREFIX: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Encoding {
    Utf8,
    Utf16,
}

impl Encoding {
    pub fn unit(self) -> Scalar {
        match self {
            Encoding::Utf8 => Scalar::U8,
            Encoding::Utf16 => Scalar::U16,
        }
    }

    /// The most bytes that so many characters and a NUL may take.
    pub fn room_for(self, length: usize) -> usize {
        (length + 1) * if self == Encoding::Utf8 { 3 } else { 2 }
    }

    /// Writes the text and a NUL, and gives the bytes before that.
    ///
    /// # Safety
    /// There is room for them at `start`.
    pub unsafe fn encode(self, text: &[u16], start: *mut u8) -> usize {
        let mut size = 0;
        let mut append = |bytes: &[u8]| {
            // SAFETY: the caller's promise.
            unsafe { start.add(size).copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
            size += bytes.len();
        };
        match self {
            Encoding::Utf8 if text.iter().all(|&unit| unit < 0x80) => {
                text.iter().for_each(|&unit| append(&[unit as u8]))
            }
            Encoding::Utf8 => to_utf8(text, |byte| append(&[byte])),
            Encoding::Utf16 => text.iter().for_each(|unit| append(&unit.to_ne_bytes())),
        }
        // SAFETY: the caller's promise.
        unsafe { start.add(size).write_bytes(0, self.unit().size() as usize) };
        size
    }

    /// Fills a `ByValTStr` that has been zeroed. Characters beyond its length are left out, and it always ends in a NUL.
    pub fn encode_inline(self, text: &[u16], room: &mut [u8]) -> Result<()> {
        let length = room.len() / self.unit().size() as usize - 1;
        let text = &text[..text.len().min(length)];
        let (mut size, last) = (0, room.len() - 1);
        let mut append = |byte| {
            if size < last {
                room[size] = byte;
            }
            size += 1;
        };
        match self {
            Encoding::Utf8 => to_utf8(text, append),
            Encoding::Utf16 => text.iter().flat_map(|unit| unit.to_ne_bytes()).for_each(&mut append),
        }
        if size > room.len() {
            return Err(Error::raise(
                "System.ArgumentException",
                "The text does not fit its ByValTStr field as UTF-8.",
            ));
        }
        Ok(())
    }

    /// A copy on the C heap, which starts `prefix` bytes into its block, and its size.
    fn copy_after(self, prefix: usize, text: &[u16]) -> Result<(*mut u8, usize)> {
        let start = allocate(prefix + self.room_for(text.len()))?.wrapping_add(prefix);
        // SAFETY: the block has room for any text of that length.
        Ok((start, unsafe { self.encode(text, start) }))
    }

    pub fn new_text(self, text: &[u16]) -> Result<*mut u8> {
        self.copy_after(0, text).map(|(start, _)| start)
    }

    pub fn new_bstr(self, text: &[u16]) -> Result<*mut u8> {
        let (start, size) = self.copy_after(BSTR_PREFIX, text)?;
        // SAFETY: this is within the prefix.
        unsafe { start.cast::<u32>().sub(1).write(size as u32) };
        Ok(start)
    }

    /// Reads text up to its NUL, or `limit` units of it.
    ///
    /// # Safety
    /// That much can be read at `start`.
    pub unsafe fn decode(self, start: *const u8, limit: usize) -> Vec<u16> {
        // SAFETY: the caller's promise.
        unsafe {
            match self {
                Encoding::Utf8 => from_utf8(std::slice::from_raw_parts(start, libc::strnlen(start.cast(), limit))),
                Encoding::Utf16 => wide_units(start, limit).take_while(|&unit| unit != 0).collect(),
            }
        }
    }

    /// # Safety
    /// `start` points at text that ends with a NUL.
    pub unsafe fn decode_all(self, start: *const u8) -> Vec<u16> {
        // SAFETY: the caller's promise.
        unsafe { self.decode(start, isize::MAX as usize) }
    }

    /// Only a wide one can hold a NUL.
    ///
    /// # Safety
    /// `start` points at the text of a `BSTR`.
    pub unsafe fn decode_bstr(self, start: *const u8) -> Vec<u16> {
        // SAFETY: the caller's promise.
        unsafe {
            match self {
                Encoding::Utf8 => self.decode_all(start),
                Encoding::Utf16 => {
                    wide_units(start, start.cast::<u32>().sub(1).read_unaligned() as usize / 2).collect()
                }
            }
        }
    }
}

#[inline]
fn to_utf8(text: &[u16], mut append: impl FnMut(u8)) {
    for letter in char::decode_utf16(text.iter().copied()) {
        letter.unwrap_or(char::REPLACEMENT_CHARACTER).encode_utf8(&mut [0; 4]).bytes().for_each(&mut append);
    }
}

pub fn from_utf8(bytes: &[u8]) -> Vec<u16> {
    if bytes.is_ascii() {
        return bytes.iter().map(|&byte| byte.into()).collect();
    }
    String::from_utf8_lossy(bytes).encode_utf16().collect()
}

/// # Safety
/// As many units as are taken can be read at `start`.
unsafe fn wide_units(start: *const u8, count: usize) -> impl Iterator<Item = u16> {
    // SAFETY: the caller's promise.
    (0..count).map(move |index| unsafe { start.cast::<u16>().add(index).read_unaligned() })
}

#[cfg(test)]
mod tests {
    use super::Encoding;

    #[test]
    fn inline_text_is_cut_and_always_ends() {
        let fill = |encoding: Encoding, text: &str| {
            let mut room = [0; 4];
            encoding.encode_inline(&text.encode_utf16().collect::<Vec<_>>(), &mut room).ok().map(|()| room)
        };
        assert_eq!(fill(Encoding::Utf8, "abcdef"), Some(*b"abc\0"));
        assert_eq!(fill(Encoding::Utf8, "aé"), Some([b'a', 0xC3, 0xA9, 0]));
        assert_eq!(fill(Encoding::Utf8, "ééé"), None);
        assert_eq!(fill(Encoding::Utf16, "éa"), Some([0xE9, 0, 0, 0]));
    }
}
