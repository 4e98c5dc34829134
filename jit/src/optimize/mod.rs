//! The optimiser, and the order of its passes. Cranelift is left only instruction selection and register allocation.
//!
//! Inlining, guarded devirtualisation and constant folding have happened in `build`. What they leave is C#'s own
//! overhead: structs that are copied through memory, boxes, and the same null and bounds checks over and over. The
//! passes that remove it run in this order, each under the name by which `--no-opt` switches it off.
//!
//! 1. **Scalar replacement** (`promote`) comes first, since no other pass can reason about a value that lies in memory.
//! 2. **Value numbering** (`number`) folds what that has uncovered, and removes repeated loads and checks. This can
//!    remove the last use by which an object escaped, so the two take turns for a few rounds.
//! 3. **Unrolling** (`unroll`) comes before any other pass has spent code on a loop that can be done without.
//! 4. **Nesting** (`nest`) parts loops that share a header, for the sake of the next four.
//! 5. **Loop-invariant code motion** (`hoist`) needs value numbering's result to see what is invariant. That pass then
//!    merges the copies that have come together in front of a loop, and runs again after each of the next three, and after rotation.
//! 6. **Loop peeling** (`peel`) grows the code, so it is kept for the invariant checks that hoisting had to leave.
//! 7. **Loop versioning** (`version`) takes out the checks that depend on the counter, once their lengths are invariant.
//! 8. **Vectorising** (`vectorize`) takes only loops that have no checks left.
//! 9. **If-conversion** (`select`) removes branches, and so must wait until value numbering has learned from them.
//! 10. **Loop rotation** (`rotate`) waits too: range analysis knows most of a counter whose test is at the top of its loop.
//! 11. **Write-barrier elimination** (`barriers`) holds only while no call or allocation moves, so it follows all passes
//!     that move any.
//! 12. **Placing polls** is no optimisation, and always runs. It needs the final loops.
//! 13. **Sparing spills** (`spills`) only leaves marks for lowering, and so comes last.
//!
//! Quick code gets only scalar replacement, value numbering and barrier elimination, which save Cranelift more than they cost.
//!
//! A pass need not tidy up after itself: `cleanup` runs after each that has changed anything. A pass must keep the rules
//! in `verify`, which is run after each if the settings ask, and must leave the [`Cfg`] that it was lent up to date.
//!
//! No pass reassociates address arithmetic. So a pointer that is live across a safepoint always points into its object,
//! which is how the collector finds the object.

mod alias;
mod barriers;
mod batches;
mod cleanup;
mod code_motion;
mod copies;
mod counters;
mod definitions;
mod facts;
mod if_conversion;
mod lanes;
mod nesting;
mod peeling;
mod polls;
mod scalar_replacement;
pub mod simplify;
mod spills;
mod unrolling;
mod value_numbering;
mod vectorizing;
mod versioning;

use crate::cfg::Cfg;
use crate::graph::Graph;
use crate::verify::{Stage, verify};
use crate::{Error, Optimization, Settings};
use ilrun_vm::events::Level;
use peeling::Storey;

/// Each round of scalar replacement can uncover more: a struct that held the only reference to an object, say.
const MAX_ROUNDS: usize = 3;
/// Unrolling a loop may make the one around it innermost.
const MAX_UNROLLED_DEPTH: usize = 3;

/// Tells whether it may have changed anything.
type Pass = fn(&mut Graph, &mut Cfg) -> bool;

struct Optimizer<'a> {
    graph: &'a mut Graph,
    cfg: Cfg,
    level: Level,
    settings: &'a Settings,
}

/// Makes a graph that has just been built ready for lowering, and gives its final control flow.
pub fn optimize(graph: &mut Graph, level: Level, settings: &Settings) -> Result<Cfg, Error> {
    let mut optimizer = Optimizer { cfg: Cfg::new(graph), graph, level, settings };
    optimizer.run_passes()?;
    Ok(optimizer.cfg)
}

impl Optimizer<'_> {
    fn run_passes(&mut self) -> Result<(), Error> {
        use Optimization::*;
        let numbers = self.settings.allows(Number);
        self.verify("building SSA", Stage::Optimizing)?;
        self.clean_up()?;
        for round in 0..MAX_ROUNDS {
            if self.run_if(Promote, "scalar replacement", scalar_replacement::run)? {
                self.clean_up()?;
            } else if round > 0 {
                break;
            }
            if self.number_values()? {
                self.clean_up()?;
            }
        }
        for _ in 0..MAX_UNROLLED_DEPTH {
            if !(numbers && self.run_if(Unroll, "loop unrolling", unrolling::run)?) {
                break;
            }
            self.tidy()?;
        }
        self.run_if(Nest, "nesting loops", nesting::run)?;
        if self.run_if(Hoist, "loop-invariant code motion", code_motion::run)? {
            self.number_values()?;
            self.clean_up()?;
            // What an outer loop has checked, those within it need not.
            let passes: [(_, _, Pass); 5] = [
                (Peel, "peeling outer loops", |graph, cfg| peeling::peel_iterations(graph, cfg, Storey::Second)),
                (Version, "versioning outer loops", |graph, cfg| versioning::run(graph, cfg, Storey::Second)),
                (Peel, "loop peeling", |graph, cfg| peeling::peel_iterations(graph, cfg, Storey::Innermost)),
                (Version, "loop versioning", |graph, cfg| versioning::run(graph, cfg, Storey::Innermost)),
                (Vectorize, "vectorising", vectorizing::run),
            ];
            for (optimization, name, pass) in passes {
                if numbers && self.run_if(optimization, name, pass)? {
                    self.tidy()?;
                }
            }
        }
        if self.run_if(Select, "if-conversion", if_conversion::run)? {
            self.clean_up()?;
        }
        if self.run_if(Rotate, "loop rotation", peeling::rotate)? {
            self.tidy()?;
        }
        self.run_if(Barriers, "write-barrier elimination", barriers::run)?;
        polls::place(self.graph, &mut self.cfg);
        self.run_if(Spills, "sparing spills", spills::run)?;
        self.verify("placing polls", Stage::Final)
    }

    /// Follows a pass that has copied code.
    fn tidy(&mut self) -> Result<(), Error> {
        self.clean_up()?;
        self.number_values()?;
        self.clean_up()
    }

    fn number_values(&mut self) -> Result<bool, Error> {
        self.run_if(Optimization::Number, "value numbering", value_numbering::run)
    }

    fn clean_up(&mut self) -> Result<(), Error> {
        cleanup::run(self.graph, &mut self.cfg);
        self.verify("cleanup", Stage::Clean)
    }

    fn run_if(&mut self, optimization: Optimization, name: &str, pass: Pass) -> Result<bool, Error> {
        use Optimization::*;
        let is_wanted = self.level == Level::Optimized || matches!(optimization, Promote | Number | Barriers);
        let changed = is_wanted && self.settings.allows(optimization) && pass(self.graph, &mut self.cfg);
        if changed {
            self.verify(name, Stage::Optimizing)?;
        }
        Ok(changed)
    }

    fn verify(&self, pass: &str, stage: Stage) -> Result<(), Error> {
        if !self.settings.verify {
            return Ok(());
        }
        verify(self.graph, &self.cfg, stage)
            .map_err(|fault| Error::Internal(format!("invalid SSA after {pass}: {fault}")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ErrorKind;
    use crate::graph::{ENTRY, Exit, Terminator};

    #[test]
    fn a_pass_that_breaks_the_graph_is_named_and_counts_as_our_bug() {
        let mut graph = Graph::default();
        graph.add_block(1.0);
        let settings = Settings { verify: true, ..Settings::default() };
        let mut optimizer =
            Optimizer { cfg: Cfg::new(&graph), graph: &mut graph, level: Level::Optimized, settings: &settings };
        let breaks: Pass = |graph, _| {
            graph[ENTRY].end = Terminator::new(Exit::Jump, &[], []);
            true
        };
        let error = optimizer.run_if(Optimization::Hoist, "sabotage", breaks).unwrap_err();
        assert!(error.to_string().starts_with("invalid SSA after sabotage: b0"), "{error}");
        assert_eq!(error.kind(), ErrorKind::Bug);
    }
}
