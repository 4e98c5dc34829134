//! Finishes the x86-64 code that Cranelift has written.
//!
//! Cranelift selects instructions before it allocates registers, and never looks at the result. That is left with values
//! that are spilled to where they lie already, copies that nothing needs, loads that the next instruction could make, and
//! jumps to jumps. So the code is read back into [`Line`]s, its [stand-ins](crate::stand_ins) are exchanged, and it is
//! *polished* (`--no-opt polish`) before it is written out again with its jumps as short as they can be.
//!
//! Polishing leaves memory accesses in their order, and knows nothing of memory but the frame's [`Places`].

mod assemble;
mod copies;
mod decode;
mod jumps;
mod lines;
mod listing;
mod liveness;
mod places;
mod saving;
mod sinking;

use crate::Error;
use crate::emitted::Emitted;
use crate::lower::Lowered;
use lines::Editor;
pub use listing::instructions;
use places::Places;

/// Whether or not it polishes, it exchanges stand-ins and saves registers around calls.
pub fn finish(emitted: &mut Emitted, lowered: &Lowered, polishes: bool) -> Result<(), Error> {
    let mut editor = Editor::new(Places::new(emitted, lowered));
    let mut function = decode::decode(emitted, lowered, &mut editor)?;
    if polishes {
        jumps::test_ranges(&mut function, &mut editor);
        copies::propagate(&mut function, &mut editor);
        liveness::remove_waste(&mut function, &mut editor);
        sinking::sink_moves(&mut function);
        jumps::shorten_paths(&mut function);
    }
    saving::save_around_calls(&mut function, lowered, &mut editor)?;
    assemble::assemble(&function, emitted, &mut editor)
}
