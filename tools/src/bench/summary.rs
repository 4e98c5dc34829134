//! Sums up each configuration's runs, and makes the table of them.

use super::classify::Class;
use super::{Configuration, Results, Run, mean, median, time};

pub(super) const HEADINGS: [&str; 7] =
    ["configuration", "start-up", "first result", "steady after", "steady time/call", "bytes/call", "runs"];

/// The times to an event are medians.
pub(super) struct Summary {
    pub startup: f64,
    pub first_result: f64,
    /// These come from the runs that reached a steady state.
    pub steady_after: Option<f64>,
    pub steady: Option<Estimate>,
    pub bytes_per_call: f64,
}

pub(super) struct Estimate {
    pub mean: f64,
    /// Half the width of the 95% confidence interval. One run gives none.
    pub margin: Option<f64>,
}

impl Estimate {
    /// Iterations of one process are not independent, so each process is one sample (Kalibera and Jones, 2013).
    fn of(samples: &[f64]) -> Option<Estimate> {
        let (freedom, mean) = (samples.len().checked_sub(1)?, mean(samples));
        let variance = samples.iter().map(|sample| (sample - mean).powi(2)).sum::<f64>() / freedom as f64;
        let margin = (freedom > 0).then(|| student_t(freedom) * (variance / samples.len() as f64).sqrt());
        Some(Estimate { mean, margin })
    }
}

/// The 97.5th percentile of Student's t: from a table, and beyond that from its expansion about the normal's.
fn student_t(freedom: usize) -> f64 {
    let n = freedom as f64;
    let expansion = 1.96 + 2.372 / n + 2.823 / n.powi(2) + 2.556 / n.powi(3);
    [12.706, 4.303, 3.182, 2.776, 2.571].get(freedom - 1).copied().unwrap_or(expansion)
}

impl Configuration {
    pub(super) fn summary(&self) -> Summary {
        let steady = self.runs.iter().filter(|run| run.steady_after().is_some());
        Summary {
            startup: self.median(|run| run.startup),
            first_result: self.median(|run| run.iterations[0].seconds),
            steady_after: median(self.runs.iter().filter_map(Run::steady_after)),
            steady: Estimate::of(&steady.map(|run| run.per_call_in_tail(|it| it.seconds)).collect::<Vec<_>>()),
            bytes_per_call: self.median(|run| run.per_call_in_tail(|it| it.bytes as f64)),
        }
    }

    fn median(&self, figure: impl Fn(&Run) -> f64) -> f64 {
        median(self.runs.iter().map(figure)).expect("a configuration has a run")
    }

    /// The run of median speed at its end.
    pub(super) fn typical_run(&self) -> &Run {
        let mut runs: Vec<_> = self.runs.iter().map(|run| (run.per_call_in_tail(|it| it.seconds), run)).collect();
        runs.sort_by(|a, b| a.0.total_cmp(&b.0));
        runs[runs.len() / 2].1
    }

    /// The cells under [`HEADINGS`].
    pub(super) fn row(&self) -> [String; 7] {
        let summary = self.summary();
        let speed = match summary.steady {
            Some(Estimate { mean, margin: Some(margin) }) => format!("{} ± {:.1}%", time(mean), 100.0 * margin / mean),
            Some(Estimate { mean, margin: None }) => time(mean),
            None => format!("({} at the end)", time(self.median(|run| run.per_call_in_tail(|it| it.seconds)))),
        };
        let tally = Class::ALL.into_iter().filter_map(|class| {
            let count = self.runs.iter().filter(|run| run.verdict.class == class).count();
            (count > 0).then(|| format!("{count} {}", class.name()))
        });
        [
            self.name.clone(),
            time(summary.startup),
            time(summary.first_result),
            summary.steady_after.map_or("never".to_owned(), time),
            speed,
            format!("{:.0}", summary.bytes_per_call),
            tally.collect::<Vec<_>>().join(", "),
        ]
    }
}

impl Results {
    /// For a terminal.
    pub fn table(&self) -> String {
        let rows: Vec<_> = [HEADINGS.map(str::to_owned)]
            .into_iter()
            .chain(self.configurations.iter().map(Configuration::row))
            .collect();
        let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
        let line = |[name, figures @ .., runs]: &[String; 7]| {
            let figures: String =
                (1..).zip(figures).map(|(column, cell)| format!("  {cell:>0$}", width(column))).collect();
            format!("{name:0$}{figures}  {runs}\n", width(0))
        };
        format!("{}\n{}", self.method, rows.iter().map(line).collect::<String>())
    }
}

#[cfg(test)]
mod tests {
    use super::{Estimate, student_t};

    #[test]
    fn the_interval_is_students() {
        let estimate = Estimate::of(&[9.0, 10.0, 11.0]).unwrap();
        assert!(estimate.mean == 10.0 && (estimate.margin.unwrap() - 2.484).abs() < 0.001);
        for (freedom, published) in [(6, 2.447), (10, 2.228), (30, 2.042), (1000, 1.962)] {
            assert!((student_t(freedom) - published).abs() < 0.002, "{freedom}");
        }
        assert!(Estimate::of(&[1.0]).unwrap().margin.is_none() && Estimate::of(&[]).is_none());
    }
}
