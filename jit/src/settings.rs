//! What can be changed about the compiler, for experiments and for debuggers.

use ilrun_vm::Method;
use std::fmt;
use std::sync::Arc;

macro_rules! optimizations {
    ($($variant:ident $name:literal $purpose:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Optimization { $(#[doc = $purpose] $variant),* }

        impl Optimization {
            pub const ALL: &[Optimization] = &[$(Optimization::$variant),*];

            pub fn name(self) -> &'static str {
                match self { $(Optimization::$variant => $name),* }
            }
        }
    };
}

// Users type these names.
optimizations! {
    Splice "splice" "Replaces calls of accessors and short leaf methods with their bodies, for the interpreter too",
    Share "share" "Lets the instantiations of a method over reference types share their code until one is hot",
    Baseline "baseline" "Gives a warm method code that is written in one pass, without Cranelift",
    Inline "inline" "Inlines calls",
    Guess "guess" "Inlines the likely targets of virtual and delegate calls, behind a test",
    Native "native" "Converts the arguments of a call into C in line, and passes them in registers",
    Switch "switch" "Tests for the likely cases of a `switch` before its jump table",
    Promote "promote" "Keeps structs, and objects that do not escape, in registers",
    Number "number" "Removes repeated computations, loads and checks",
    Unroll "unroll" "Writes out the turns of a loop that has a few, known in advance",
    Nest "nest" "Gives the likely ways round a loop an inner loop of their own",
    Hoist "hoist" "Moves what does not change out of loops",
    Peel "peel" "Copies out the first iteration of a loop, so that `number` can remove its checks from the rest",
    Version "version" "Makes the checks of a counted loop once, before a version of it that has none",
    Vectorize "vectorize" "Runs many turns of a simple loop at once, on vectors",
    Select "select" "Turns short branches into conditional moves",
    Rotate "rotate" "Moves the test of a loop to its bottom",
    Barriers "barriers" "Drops the write barriers of stores into new objects",
    Spills "spills" "Keeps calls, and rare ones most of all, from costing a loop its registers",
    Polish "polish" "Removes the moves, reloads and jumps that register allocation leaves in x86-64 code",
}

/// Picks some methods out.
#[derive(Clone)]
pub struct MethodFilter(pub Arc<dyn Fn(Method) -> bool + Send + Sync>);

impl fmt::Debug for MethodFilter {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("MethodFilter")
    }
}

#[derive(Clone, Debug)]
pub struct Settings {
    pub disabled: Vec<Optimization>,
    /// No optimisation, every variable in memory, and code for each IL offset.
    pub is_debuggable: bool,
    /// Whether code goes where Linux `perf` will look for its names.
    pub is_profiled: bool,
    /// Methods that are not to be compiled, and so neither inlined nor spliced.
    pub kept_interpreted: Option<MethodFilter>,
    /// Whether to check the IR, the graph after each pass, and Cranelift's input. It is on under debug assertions.
    pub verify: bool,
}

impl Default for Settings {
    fn default() -> Settings {
        let verify = cfg!(debug_assertions);
        Settings { disabled: Vec::new(), is_debuggable: false, is_profiled: false, kept_interpreted: None, verify }
    }
}

impl Settings {
    pub(crate) fn needs_paged_code(&self) -> bool {
        self.is_profiled || self.is_debuggable
    }

    pub fn allows(&self, optimization: Optimization) -> bool {
        !self.is_debuggable && !self.disabled.contains(&optimization)
    }

    /// Whether there is such code on this processor.
    pub fn has_baseline(&self) -> bool {
        cfg!(target_arch = "x86_64") && self.allows(Optimization::Baseline)
    }

    pub fn keeps_interpreted(&self, method: Method) -> bool {
        self.kept_interpreted.as_ref().is_some_and(|filter| filter.0(method))
    }
}
