//! Which of an assembly's definitions have been found valid, so that a later run with the same assemblies need not look.

use crate::{Assembly, BriefMutex, Ty};
use std::sync::OnceLock;

/// Each has a bit for every TypeDef row.
#[derive(Default)]
pub(crate) struct Verdicts {
    earlier: OnceLock<Box<[u8]>>,
    own: BriefMutex<Vec<u8>>,
}

impl Assembly {
    /// Takes some definitions to be valid: those that [`Assembly::valid_definitions`] gave for this content, where all
    /// references were bound to the same.
    pub fn trust_definitions(self, bits: &[u8]) {
        self.verdicts.earlier.get_or_init(|| bits.into());
    }

    /// Those that it trusts, and those that have been validated without loading an assembly, which a program could notice.
    pub fn valid_definitions(self) -> Vec<u8> {
        let (mut bits, earlier) =
            (self.verdicts.own.lock().clone(), self.verdicts.earlier.get().map_or(&[][..], |it| it));
        bits.resize(bits.len().max(earlier.len()), 0);
        bits.iter_mut().zip(earlier).for_each(|(own, earlier)| *own |= earlier);
        bits
    }
}

impl Ty {
    pub(in crate::types) fn is_trusted(self) -> bool {
        let byte = self.assembly.verdicts.earlier.get().and_then(|bits| bits.get(self.row as usize / 8));
        byte.is_some_and(|byte| byte >> (self.row % 8) & 1 != 0)
    }

    pub(in crate::types) fn note_valid(self) {
        let (bits, index) = (&mut *self.assembly.verdicts.own.lock(), self.row as usize / 8);
        bits.resize(bits.len().max(index + 1), 0);
        bits[index] |= 1 << (self.row % 8);
    }
}
