//! Text as C has it. On Linux, "ANSI" is UTF-8.

use ilrun_vm::Scalar;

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

    /// Writes as much of the text as fits, and then a NUL.
    pub fn encode(self, text: &[u16], to: &mut [u8]) {
        let mut used = 0;
        match self {
            Encoding::Utf8 => {
                for decoded in char::decode_utf16(text.iter().copied()) {
                    let character = decoded.unwrap_or(char::REPLACEMENT_CHARACTER);
                    if used + character.len_utf8() >= to.len() {
                        break;
                    }
                    used += character.encode_utf8(&mut to[used..]).len();
                }
            }
            Encoding::Utf16 => {
                used = 2 * text.len().min(to.len() / 2 - 1);
                to[..used].as_chunks_mut().0.iter_mut().zip(text).for_each(|(pair, unit)| *pair = unit.to_ne_bytes());
            }
        }
        to[used..][..self.unit().size() as usize].fill(0);
    }

    /// Reads text up to its NUL, or `limit` units of it.
    ///
    /// # Safety
    /// That much can be read at `start`.
    pub unsafe fn decode(self, start: *const u8, limit: usize) -> Vec<u16> {
        // SAFETY: the caller's promise.
        unsafe {
            match self {
                Encoding::Utf8 => {
                    let bytes = std::slice::from_raw_parts(start, libc::strnlen(start.cast(), limit));
                    String::from_utf8_lossy(bytes).encode_utf16().collect()
                }
                Encoding::Utf16 => (0..limit)
                    .map(|index| start.cast::<u16>().add(index).read_unaligned())
                    .take_while(|&unit| unit != 0)
                    .collect(),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Encoding;

    #[test]
    fn text_is_cut_between_characters_and_always_ends() {
        let text: Vec<u16> = "aé日".encode_utf16().collect();
        let mut bytes = [0xFF; 6];
        Encoding::Utf8.encode(&text, &mut bytes);
        assert_eq!(bytes, [b'a', 0xC3, 0xA9, 0, 0xFF, 0xFF]);
        Encoding::Utf16.encode(&text, &mut bytes);
        assert_eq!(bytes, [b'a', 0, 0xE9, 0, 0, 0]);
    }
}
