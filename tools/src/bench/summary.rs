//! Sums up each configuration's runs, and makes the table of them.

use super::classify::Class;
use super::{Configuration, Results, Run, mean, median, time};

/// An interval that reaches further than this share of its mean to each side says next to nothing.
const WIDEST_MARGIN: f64 = 0.25;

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

    /// The margins are independent, so their shares add as squares.
    fn divided_by(&self, other: &Estimate) -> Estimate {
        let mean = self.mean / other.mean;
        Estimate { mean, margin: self.share().zip(other.share()).map(|(own, others)| mean * own.hypot(others)) }
    }

    fn share(&self) -> Option<f64> {
        Some(self.margin? / self.mean)
    }

    pub fn interval(&self) -> Option<[f64; 2]> {
        self.margin.map(|by| [self.mean - by, self.mean + by])
    }

    fn text(&self, number: impl Fn(f64) -> String) -> String {
        let doubt = |share| if share > WIDEST_MARGIN { " ?" } else { "" };
        let margin = self.share().map(|share| format!(" ± {:.1}%{}", 100.0 * share, doubt(share)));
        number(self.mean) + &margin.unwrap_or_default()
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

    fn final_speed(&self) -> f64 {
        self.median(|run| run.per_call_in_tail(|it| it.seconds))
    }
}

impl Results {
    /// Its steady time as a multiple of its baseline's, if both have one.
    pub(super) fn ratio(&self, it: &Configuration) -> Option<Estimate> {
        let baseline = &self.configurations[it.baseline?];
        let ratio = it.summary().steady?.divided_by(&baseline.summary().steady?);
        Some(if std::ptr::eq(it, baseline) { Estimate { margin: None, ..ratio } } else { ratio })
    }

    /// The headings, and then the cells of each configuration.
    pub(super) fn rows(&self) -> Vec<Vec<String>> {
        let ratio = self.configurations.iter().any(|it| it.baseline.is_some()).then_some("ratio");
        let first = ["configuration", "start-up", "first result", "steady after", "steady time/call"];
        let headings = first.into_iter().chain(ratio).chain(["bytes/call", "runs"]).map(str::to_owned).collect();
        [headings].into_iter().chain(self.configurations.iter().map(|it| self.row(it))).collect()
    }

    fn row(&self, it: &Configuration) -> Vec<String> {
        let summary = it.summary();
        let unsettled = || format!("({} at the end)", time(it.final_speed()));
        let ratio = it.baseline.map(|baseline| match self.ratio(it) {
            Some(ratio) => ratio.text(multiple),
            None => format!("({})", multiple(it.final_speed() / self.configurations[baseline].final_speed())),
        });
        let tally = Class::ALL.into_iter().filter_map(|class| {
            let count = it.runs.iter().filter(|run| run.verdict.class == class).count();
            (count > 0).then(|| format!("{count} {}", class.name()))
        });
        let first = [
            self.label(it),
            time(summary.startup),
            time(summary.first_result),
            summary.steady_after.map_or("never".to_owned(), time),
            summary.steady.map_or_else(unsettled, |steady| steady.text(time)),
        ];
        let last = [format!("{:.0}", summary.bytes_per_call), tally.collect::<Vec<_>>().join(", ")];
        first.into_iter().chain(ratio).chain(last).collect()
    }

    /// Every reason not to trust the figures.
    pub(super) fn warnings(&self) -> Vec<String> {
        let naming = |problem: &str, has: &dyn Fn(&Configuration) -> bool| {
            let labels: Vec<_> = self.configurations.iter().filter(|it| has(it)).map(|it| self.label(it)).collect();
            (!labels.is_empty()).then(|| format!("{problem}: {}.", labels.join("; ")))
        };
        let share = |it: &Configuration| it.summary().steady.map(|steady| steady.share());
        let spans_one = |[low, high]: [f64; 2]| (low..=high).contains(&1.0);
        let found = [
            naming("the interval is too wide to mean anything, so use more --processes or a quieter machine", &|it| {
                share(it).flatten().is_some_and(|share| share > WIDEST_MARGIN)
            }),
            naming("one steady run gives no interval", &|it| share(it) == Some(None)),
            naming("the difference from the baseline may be chance", &|it| {
                self.ratio(it).and_then(|ratio| ratio.interval()).is_some_and(spans_one)
            }),
        ];
        self.cautions.iter().cloned().chain(found.into_iter().flatten()).collect()
    }

    /// For a terminal.
    pub fn table(&self) -> String {
        let rows = self.rows();
        let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
        let line = |row: &Vec<String>| {
            let [name, figures @ .., runs] = &row[..] else { unreachable!("a row has more cells") };
            let figures: String =
                (1..).zip(figures).map(|(column, cell)| format!("  {cell:>0$}", width(column))).collect();
            format!("{name:0$}{figures}  {runs}\n", width(0))
        };
        let warnings: String = self.warnings().iter().map(|warning| format!("warning: {warning}\n")).collect();
        format!("{}\n{}{warnings}", self.title(), rows.iter().map(line).collect::<String>())
    }
}

/// A ratio with at least two figures.
fn multiple(ratio: f64) -> String {
    let decimals = (1.0 - ratio.log10().floor()).clamp(2.0, 9.0) as usize;
    format!("{ratio:.decimals$}×")
}

#[cfg(test)]
mod tests {
    use super::{Estimate, student_t};

    #[test]
    fn a_ratio_has_the_doubt_of_both_its_terms_and_a_wide_interval_is_marked() {
        let [slow, fast] = [(8.0, 2.4), (2.0, 0.8)].map(|(mean, margin)| Estimate { mean, margin: Some(margin) });
        assert_eq!(slow.divided_by(&fast).text(super::multiple), "4.00× ± 50.0% ?");
        assert_eq!(Estimate { mean: 0.004, margin: Some(0.0004) }.text(super::multiple), "0.0040× ± 10.0%");
    }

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
