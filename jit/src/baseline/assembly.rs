//! Collects machine code in sections, and joins them with the shortest jumps that reach.
//!
//! A jump takes no bytes until then. It is a *mark* among them, as is all else whose final offset somebody needs.

use super::x86::Flag;
use crate::relocatable::{Relocation, RelocationKind};
use ilrun_vm::{AreaSet, CallSite, Spot};
use std::num::NonZeroU32;

/// In the order in which they are joined. Control never runs off the end of one, except for the first.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Section {
    /// Makes the frame, whose size is known only at the end.
    Start,
    #[default]
    Hot,
    /// The blocks that have never run.
    Cold,
    /// What the other two do only to throw, to poll or to take a sample.
    Slow,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Label(u32);

#[derive(Clone, Copy)]
enum Mark {
    Label(Label),
    Jump {
        when: Option<Flag>,
        to: Label,
        size: u8,
        is_in_table: bool,
    },
    /// Follows a call.
    Site {
        spot: Spot,
        pad: Option<Label>,
        live: AreaSet,
    },
    Relocation {
        kind: RelocationKind,
        symbol: u32,
        addend: i32,
    },
}

pub const LONG_JUMP: u8 = 5;
const LONG_BRANCH: u8 = 6;
const SHORT: u8 = 2;

#[derive(Default)]
struct Part {
    bytes: Vec<u8>,
    marks: Vec<(u32, Mark)>,
}

#[derive(Default)]
pub struct Assembly {
    parts: [Part; 4],
    pub section: Section,
    label_count: u32,
}

#[derive(Default)]
pub struct Assembled {
    pub bytes: Vec<u8>,
    pub relocations: Vec<Relocation>,
    pub call_sites: Vec<CallSite>,
}

impl Assembly {
    /// With room for about so many instructions of the IR.
    pub fn for_size(size: usize) -> Assembly {
        let part =
            |share| Part { bytes: Vec::with_capacity(16 + share * size), marks: Vec::with_capacity(share * size / 6) };
        Assembly { parts: [0, 24, 12, 6].map(part), ..Assembly::default() }
    }

    #[inline]
    pub fn bytes(&mut self) -> &mut Vec<u8> {
        &mut self.parts[self.section as usize].bytes
    }

    fn mark(&mut self, mark: Mark) {
        let part = &mut self.parts[self.section as usize];
        part.marks.push((part.bytes.len() as u32, mark));
    }

    pub fn label(&mut self) -> Label {
        self.label_count += 1;
        Label(self.label_count - 1)
    }

    pub fn bind(&mut self, label: Label) {
        self.mark(Mark::Label(label));
    }

    /// A new label for what comes next.
    pub fn here(&mut self) -> Label {
        let label = self.label();
        self.bind(label);
        label
    }

    /// It takes no room if its target comes next.
    pub fn jump(&mut self, to: Label) {
        self.mark(Mark::Jump { when: None, to, size: LONG_JUMP, is_in_table: false });
    }

    pub fn jump_if(&mut self, flag: Flag, to: Label) {
        self.mark(Mark::Jump { when: Some(flag), to, size: LONG_BRANCH, is_in_table: false });
    }

    /// It always takes [`LONG_JUMP`] bytes.
    pub fn jump_in_table(&mut self, to: Label) {
        self.mark(Mark::Jump { when: None, to, size: LONG_JUMP, is_in_table: true });
    }

    /// Describes the call that has just been written.
    pub fn site(&mut self, spot: Spot, pad: Option<Label>, live: AreaSet) {
        self.mark(Mark::Site { spot, pad, live });
    }

    /// Leaves so many bytes for the linker.
    pub fn relocation(&mut self, size: usize, kind: RelocationKind, symbol: u32, addend: i32) {
        self.mark(Mark::Relocation { kind, symbol, addend });
        self.bytes().extend(std::iter::repeat_n(0, size));
    }

    pub fn finish(mut self) -> Assembled {
        self.parts.iter_mut().for_each(Part::drop_needless_jumps);
        // Jumps only ever shrink, so what is in reach while all are long stays so.
        let (mut labels, mut end) = (vec![0; self.label_count as usize], 0);
        self.place(&mut labels);
        for part in &mut self.parts {
            for (at, mark) in &mut part.marks {
                if let Mark::Jump { to, size, is_in_table, .. } = mark {
                    let distance = i64::from(labels[to.0 as usize]) - i64::from(end + *at + u32::from(SHORT));
                    end += u32::from(*size);
                    *size = if i8::try_from(distance).is_ok() && !*is_in_table { SHORT.min(*size) } else { *size };
                }
            }
            end += part.bytes.len() as u32;
        }
        let mut whole = Assembled { bytes: Vec::with_capacity(self.place(&mut labels)), ..Assembled::default() };
        self.parts.iter().for_each(|part| part.append_to(&mut whole, &labels));
        whole
    }

    /// Finds each label's offset, and gives the size of all.
    fn place(&self, labels: &mut [u32]) -> usize {
        let mut start = 0;
        for part in &self.parts {
            for &(at, mark) in &part.marks {
                match mark {
                    Mark::Label(label) => labels[label.0 as usize] = start + at,
                    Mark::Jump { size, .. } => start += u32::from(size),
                    _ => {}
                }
            }
            start += part.bytes.len() as u32;
        }
        start as usize
    }
}

impl Part {
    /// Whether nothing lies between a mark and a later label.
    fn falls_to(&self, index: usize, label: Label) -> bool {
        let adjacent = self.marks[index + 1..].iter().take_while(|(at, _)| *at == self.marks[index].0);
        let mut empty = adjacent.take_while(|(_, mark)| matches!(mark, Mark::Label(_) | Mark::Jump { size: 0, .. }));
        empty.any(|(_, mark)| matches!(mark, Mark::Label(it) if *it == label))
    }

    /// Drops each jump to what comes next, and turns round a branch that only skips a jump.
    fn drop_needless_jumps(&mut self) {
        for index in (0..self.marks.len()).rev() {
            let (at, Mark::Jump { when: None, to, is_in_table: false, .. }) = self.marks[index] else { continue };
            match index.checked_sub(1).map(|before| self.marks[before]) {
                _ if self.falls_to(index, to) => {}
                Some((before, Mark::Jump { when: Some(flag), to: past, size, is_in_table }))
                    if before == at && self.falls_to(index, past) =>
                {
                    self.marks[index - 1].1 = Mark::Jump { when: Some(flag.negated()), to, size, is_in_table };
                }
                _ => continue,
            }
            self.marks[index].1 = Mark::Jump { when: None, to, size: 0, is_in_table: false };
        }
    }

    fn append_to(&self, whole: &mut Assembled, labels: &[u32]) {
        let mut copied = 0;
        for &(at, mark) in &self.marks {
            let offset = (whole.bytes.len() + at as usize - copied) as u32;
            match mark {
                Mark::Label(_) | Mark::Jump { size: 0, .. } => {}
                Mark::Jump { when, to, size, .. } => {
                    whole
                        .bytes
                        .extend_from_slice(&self.bytes[std::mem::replace(&mut copied, at as usize)..at as usize]);
                    let [a, b, c, d] = labels[to.0 as usize].wrapping_sub(offset + u32::from(size)).to_le_bytes();
                    match (when, size) {
                        (None, SHORT) => whole.bytes.extend([0xEB, a]),
                        (None, _) => whole.bytes.extend([0xE9, a, b, c, d]),
                        (Some(flag), SHORT) => whole.bytes.extend([0x70 | flag.0, a]),
                        (Some(flag), _) => whole.bytes.extend([0x0F, 0x80 | flag.0, a, b, c, d]),
                    }
                }
                Mark::Site { spot, pad, live } => {
                    let landing_pad = pad.and_then(|pad| NonZeroU32::new(labels[pad.0 as usize]));
                    whole.call_sites.push(CallSite { return_offset: offset, spot, landing_pad, live });
                }
                Mark::Relocation { kind, symbol, addend } => {
                    whole.relocations.push(Relocation { offset, kind, symbol, addend })
                }
            }
        }
        whole.bytes.extend_from_slice(&self.bytes[copied..]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_jump_takes_the_least_room_that_reaches() {
        let mut asm = Assembly::default();
        let (top, next, far) = (asm.here(), asm.label(), asm.label());
        asm.jump_if(Flag::EQUAL, next);
        asm.jump(top);
        asm.bind(next);
        asm.jump_if(Flag::BELOW, far);
        asm.bytes().extend([0x90; 128]);
        asm.jump(far);
        asm.bind(far);
        asm.jump(top);
        let bytes = asm.finish().bytes;
        assert_eq!(bytes[..8], [0x75, 0xFE, 0x0F, 0x82, 128, 0, 0, 0]);
        assert_eq!(bytes[136..], [0xE9, 0x73, 0xFF, 0xFF, 0xFF]);
    }
}
