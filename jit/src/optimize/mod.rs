//! The optimiser. Cranelift is left only instruction selection and register allocation.
//!
//! No pass reassociates address arithmetic. So a pointer that is live across a safepoint always points into
//! its object, as the conservative collector needs.

mod alias;
mod barriers;
mod cleanup;
mod definitions;
pub mod facts;
mod hoist;
mod lanes;
mod number;
mod peel;
mod promote;
mod select;
pub mod simplify;

use crate::graph::Graph;
use crate::{Optimization, Settings};

/// Each round of promotion can uncover more: a struct that held the only reference to an object, say.
const MAX_ROUNDS: usize = 3;

pub fn optimize(graph: &mut Graph, settings: &Settings) {
    let numbers = settings.allows(Optimization::Number);
    cleanup::run(graph);
    for round in 0..MAX_ROUNDS {
        if settings.allows(Optimization::Promote) && promote::run(graph) {
            cleanup::run(graph);
        } else if round > 0 {
            break;
        }
        if numbers {
            number::run(graph);
            cleanup::run(graph);
        }
    }
    if settings.allows(Optimization::Hoist) && hoist::run(graph) {
        if numbers {
            number::run(graph);
        }
        cleanup::run(graph);
        if numbers && settings.allows(Optimization::Peel) && peel::iterations(graph) {
            cleanup::run(graph);
            number::run(graph);
            cleanup::run(graph);
        }
    }
    if settings.allows(Optimization::Select) && select::run(graph) {
        cleanup::run(graph);
    }
    if settings.allows(Optimization::Rotate) && peel::tests(graph) {
        cleanup::run(graph);
    }
    if settings.allows(Optimization::Barriers) {
        barriers::run(graph);
    }
}
