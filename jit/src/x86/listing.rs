//! Machine code as text.

use iced_x86::{Decoder, DecoderOptions, Formatter, GasFormatter};
use std::ops::Range;

/// Each with its offsets.
pub fn instructions(bytes: &[u8]) -> impl Iterator<Item = (Range<u32>, String)> {
    let mut formatter = GasFormatter::new();
    let options = formatter.options_mut();
    options.set_space_after_operand_separator(true);
    options.set_uppercase_hex(false);
    options.set_branch_leading_zeros(false);
    Decoder::new(64, bytes, DecoderOptions::NONE).into_iter().map(move |instruction| {
        let mut text = String::new();
        formatter.format(&instruction, &mut text);
        (instruction.ip() as u32..instruction.next_ip() as u32, text)
    })
}
