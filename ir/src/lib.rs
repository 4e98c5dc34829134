//! The front end: one simulation of the evaluation stack turns a method's IL into a typed register IR.
//!
//! Call [`prepare`]. Both tiers run what it returns and neither reads IL, so they agree on where each
//! value lives. That agreement is what lets a running loop move between them.
//!
//! The IR is for one exact instantiation, or for a template. It depends on the assemblies and the processor, and never on what the
//! program has done so far, so a later run can use it. Tests of `typeof`, `box` and `IsSupported` are folded, and the
//! tokens in blocks that cannot be reached are never resolved. Malformed IL is an
//! `InvalidProgramException`; type safety is not verified.
//!
//! Start reading at `body`, which defines the IR, and `verify`, which says what makes it valid. `translate` makes it,
//! and `prepared` keeps it.

mod body;
mod escape;
mod liveness;
mod ops;
mod packing;
mod prepared;
mod print;
mod profile;
mod store;
mod translate;
mod vector;
mod verify;

pub use body::{AtomicOp, Block, BlockId, Body, Call, Callee, Inst, Located, Operand, Place, Reg, RegInfo, Terminator};
pub use escape::result_escapes;
pub use liveness::{Liveness, Point};
pub use ops::{BinaryOp, Cond, Num, UnaryOp};
pub use packing::PackedIr;
pub use prepared::{OpenBody, Origin, PackedBody, Prepared, prepare, prepared};
pub use profile::{Counter, Profile, Receiver, Receivers};
pub use store::{IrStore, Recalled, use_store};
pub use translate::{StackStates, stack_type, verify_il};
pub use vector::{Lane, Vector, VectorOp, has_fused_multiply_add};
pub use verify::{InvalidIr, verify};

use ilrun_metadata::{Table, Token};
use ilrun_vm::{Assembly, Error, IlBody, Method};

/// What the memory of a `localloc` is aligned to.
pub const LOCALLOC_ALIGNMENT: u32 = 16;

/// Simulates a method's IL afresh, for a listing. Malformed IL gives the states up to its fault.
pub fn stack_states(method: Method, il: &IlBody) -> (StackStates, Option<Error>) {
    let mut states = StackStates::new();
    let fault = translate::translate(method, il, Some(&mut states)).err();
    (states, fault)
}

/// Whether an assembly was built without `DebuggingModes.DisableOptimizations`.
pub fn is_optimized(assembly: Assembly) -> bool {
    let attribute =
        || assembly.image().find_attribute(Token::new(Table::Assembly, 1), "System.Diagnostics", "DebuggableAttribute");
    let find = || assembly.is_corelib() || !matches!(attribute(), Some([1, 0, _, 1, ..]));
    // A dynamic assembly may yet gain the attribute.
    if assembly.image().draft().is_some() { find() } else { *assembly.is_optimized.get_or_init(find) }
}
