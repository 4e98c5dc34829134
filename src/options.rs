//! How a program is to be run.

use std::path::PathBuf;

/// What runs the program's methods.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Tier {
    /// The interpreter at first, and compiled code for what gets hot.
    #[default]
    Tiered,
    /// The interpreter alone.
    Interp,
    /// Compiled code, made before each method's first call.
    Jit,
}

/// The settings of a [`Program`](crate::Program).
#[derive(Clone, Debug)]
pub struct Options {
    pub(crate) framework: PathBuf,
    pub(crate) tier: Tier,
    pub(crate) tier_threshold: u32,
    pub(crate) osr_threshold: u32,
    pub(crate) gc_stress: bool,
    pub(crate) properties: Vec<(String, String)>,
}

impl Options {
    /// The defaults, with the folder that holds .NET 10's `System.Private.CoreLib.dll`.
    pub fn new(framework: impl Into<PathBuf>) -> Options {
        Options {
            framework: framework.into(),
            tier: Tier::default(),
            tier_threshold: 1000,
            osr_threshold: 5000,
            gc_stress: false,
            properties: Vec::new(),
        }
    }

    pub fn tier(self, tier: Tier) -> Options {
        Options { tier, ..self }
    }

    /// How many calls make a method hot.
    pub fn tier_threshold(self, calls: u32) -> Options {
        Options { tier_threshold: calls, ..self }
    }

    /// How many iterations make a loop hot.
    pub fn osr_threshold(self, iterations: u32) -> Options {
        Options { osr_threshold: iterations, ..self }
    }

    /// Collects at least every 64 KiB allocated, and fully every 32nd time, to find faults in ilrun.
    pub fn gc_stress(self, gc_stress: bool) -> Options {
        Options { gc_stress, ..self }
    }

    /// Sets a property of `AppContext`, as `configProperties` in a `runtimeconfig.json` does.
    pub fn property(mut self, name: &str, value: &str) -> Options {
        self.properties.push((name.to_owned(), value.to_owned()));
        self
    }
}
