//! What can be chosen about tiering.

use ilrun_interp::Thresholds;

// The `ilrun` package exports this, so it is stable.
/// What runs an instance's methods.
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

#[derive(Clone, Debug)]
pub struct Settings {
    pub tier: Tier,
    pub thresholds: Thresholds,
    /// The samples that make quick code worth optimising. With zero there is no quick code. By default it is few at first,
    /// and grows as more is optimised.
    pub optimize_threshold: Option<u32>,
    /// Whether to replace and free code as often as possible.
    pub is_stressed: bool,
    /// Whether the thread that trips a counter waits until the code is installed, for a loop as for a method.
    pub is_deterministic: bool,
    pub allows_preloading: bool,
    pub compiler: ilrun_jit::Settings,
}

impl Default for Settings {
    fn default() -> Settings {
        Settings {
            tier: Tier::default(),
            thresholds: Thresholds { calls: 1000, iterations: 5000 },
            optimize_threshold: None,
            is_stressed: false,
            is_deterministic: false,
            allows_preloading: true,
            compiler: Default::default(),
        }
    }
}

impl Settings {
    /// The compiler looks into callees whose IR exists, so preloading makes the code depend on timing.
    pub fn preloads(&self) -> bool {
        self.allows_preloading && !self.is_deterministic && !self.compiler.is_debuggable
    }
}
