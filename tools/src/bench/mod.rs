//! What `ilrun bench` measures, and what it makes of that.
//!
//! Each process runs the [`Harness`], and becomes a [`Run`]. `classify` says whether and when a run settled, and
//! [`Results`] are shown as a table, as JSON and as a page. All times are in seconds.

mod case;
mod changepoints;
mod classify;
mod comparison;
mod harness;
mod json;
mod machine;
mod plot;
mod report;
mod run;
mod summary;

pub use case::{Case, Parameter, callable, cases, cautions};
pub use comparison::{Baseline, Comparison, Runner};
pub use harness::{Harness, Schedule};
pub use run::Run;

/// The most iterations that the harness has room for.
pub const MOST_ITERATIONS: u32 = 10_000;

pub struct Results {
    pub program: String,
    pub setup: Option<String>,
    /// The fraction by which two speeds may differ and still count as the same.
    pub tolerance: f64,
    /// The machine and the versions, each with its name.
    pub environment: Vec<(&'static str, String)>,
    /// What was known to be amiss before the runs.
    pub cautions: Vec<String>,
    /// At least one.
    pub configurations: Vec<Configuration>,
}

/// One way to run one [`Case`], with at least one run.
pub struct Configuration {
    pub name: String,
    pub method: String,
    pub parameters: Vec<(String, String)>,
    /// The index of the one that it is compared with.
    pub baseline: Option<usize>,
    pub runs: Vec<Run>,
}

impl Results {
    fn methods(&self) -> Vec<&str> {
        let all = || self.configurations.iter().map(|it| &*it.method);
        let is_first = |&(index, method): &(usize, &str)| !all().take(index).any(|earlier| earlier == method);
        all().enumerate().filter(is_first).map(|(_, method)| method).collect()
    }

    fn title(&self) -> String {
        self.methods().join(", ")
    }

    /// What tells a configuration from the others.
    fn label(&self, it: &Configuration) -> String {
        let method = self.configurations.iter().any(|other| other.method != it.method).then(|| it.method.clone());
        let values = it.parameters.iter().map(|(name, value)| format!("{name}={value}"));
        method.into_iter().chain(values).chain([it.name.clone()]).collect::<Vec<_>>().join(" ")
    }
}

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

fn median(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    Some(values.get(values.len() / 2)?.midpoint(values[(values.len() - 1) / 2]))
}

/// A time in the unit that suits it: the number, and the unit.
fn scaled(seconds: f64) -> (f64, &'static str) {
    let units = [(1.0, "s"), (1e-3, "ms"), (1e-6, "µs")];
    let (size, unit) = units.into_iter().find(|(size, _)| seconds >= size * 0.9995).unwrap_or((1e-9, "ns"));
    (seconds / size, unit)
}

/// A time to three figures.
fn time(seconds: f64) -> String {
    let (number, unit) = scaled(seconds);
    let decimals = usize::from(number < 99.95) + usize::from(number < 9.995);
    if seconds == 0.0 { "0".to_owned() } else { format!("{number:.decimals$} {unit}") }
}
