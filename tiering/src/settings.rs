//! What can be chosen about tiering.

use ilrun_cache::Key;
use ilrun_interp::Thresholds;
use std::hash::Hash;

// The `ilrun` package exports this, so it is stable.
/// What runs an instance's methods.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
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
    /// Whether a program that turns out to be large gets baseline code before those.
    pub lowers_thresholds: bool,
    /// The samples that make first code worth optimising. With zero there is no first code. By default it is few at first,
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
            lowers_thresholds: true,
            optimize_threshold: None,
            is_stressed: false,
            is_deterministic: false,
            allows_preloading: true,
            compiler: Default::default(),
        }
    }
}

impl Settings {
    /// What an archive must have been made with to serve these settings. There is none where each compilation must be seen.
    pub fn cache_key(&self, more: impl Hash) -> Option<Key> {
        let Settings { tier, thresholds, lowers_thresholds, optimize_threshold, is_stressed, compiler, .. } = self;
        let ilrun_jit::Settings { disabled, is_debuggable, is_profiled, kept_interpreted, verify: _ } = compiler;
        let is_watched = *is_debuggable || *is_profiled || kept_interpreted.is_some();
        let tiering =
            (tier, thresholds.calls, thresholds.iterations, lowers_thresholds, optimize_threshold, is_stressed);
        // A deterministic run has other natives for its hashes.
        (!is_watched).then(|| Key::new((tiering, self.is_deterministic, disabled, more)))?
    }

    /// The compiler looks into callees whose IR exists, so preloading makes the code depend on timing.
    pub fn preloads(&self) -> bool {
        self.allows_preloading && !self.is_deterministic && !self.compiler.is_debuggable
    }
}
