//! Says whether a run reached a steady state, and how, after Barrett et al., "Virtual Machine Warmup Blows Hot and
//! Cold" (2017): set outliers aside, find changepoints, and compare each segment with the last.
//!
//! Their iterations take a tenth of a second or more, and ours may take any time. So this works on logarithms, where a
//! tolerance is a ratio, and it measures the last quarter of a run by the clock.

use super::changepoints::{Segment, segments};

/// A run that still changes after this share of its time has no steady state.
const SETTLES_BY: f64 = 0.75;
/// An outlier is further from the median of its neighbours than this many times the spread of their middle 80%.
const OUTLIER_SPREADS: f64 = 3.0;
const NEIGHBOURS: usize = 200;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Flat,
    WarmUp,
    Slowdown,
    NoSteadyState,
}

impl Class {
    pub const ALL: [Class; 4] = [Class::Flat, Class::WarmUp, Class::Slowdown, Class::NoSteadyState];

    pub fn name(self) -> &'static str {
        match self {
            Class::Flat => "flat",
            Class::WarmUp => "warm-up",
            Class::Slowdown => "slowdown",
            Class::NoSteadyState => "no steady state",
        }
    }
}

#[derive(Debug)]
pub struct Verdict {
    pub class: Class,
    /// The first iteration of each segment but the first.
    pub changepoints: Vec<usize>,
    /// The first iteration of the steady state, or else of the run's last quarter.
    pub tail: usize,
}

/// Judges at least one iteration, given when each started and its time per call.
pub fn classify(starts: &[f64], times: &[f64], tolerance: f64) -> Verdict {
    let logarithms: Vec<f64> = times.iter().map(|time| time.ln()).collect();
    let kept = without_outliers(&logarithms);
    let segments = segments(&kept.iter().map(|&index| logarithms[index]).collect::<Vec<_>>());
    let last = segments.last().expect("the first iteration is always kept");
    let margin = tolerance.ln_1p().max(last.variance.sqrt());
    let differs = |segment: &&Segment| (segment.mean - last.mean).abs() > margin;

    let steady = segments.iter().rfind(differs).map_or(0, |segment| kept[segment.range.end]);
    let deadline = SETTLES_BY * starts[starts.len() - 1];
    let (class, tail) = match () {
        () if steady == 0 => (Class::Flat, 0),
        () if starts[steady] > deadline => (Class::NoSteadyState, starts.partition_point(|&start| start < deadline)),
        () if segments.iter().filter(differs).any(|segment| segment.mean < last.mean) => (Class::Slowdown, steady),
        () => (Class::WarmUp, steady),
    };
    Verdict { class, changepoints: segments[1..].iter().map(|segment| kept[segment.range.start]).collect(), tail }
}

/// The indices to keep. Those at the very start are kept however they stand out, since they are the warm-up.
fn without_outliers(series: &[f64]) -> Vec<usize> {
    let is_outlier = |&index: &usize| {
        let start = index.saturating_sub(NEIGHBOURS / 2).min(series.len().saturating_sub(NEIGHBOURS));
        let mut window = series[start..series.len().min(start + NEIGHBOURS)].to_vec();
        window.sort_by(f64::total_cmp);
        let decile = |tenths: usize| window[(window.len() - 1) * tenths / 10];
        (series[index] - decile(5)).abs() > OUTLIER_SPREADS * (decile(9) - decile(1))
    };
    let leading = (0..series.len()).take_while(is_outlier).count();
    (0..leading).chain((leading..series.len()).filter(|index| !is_outlier(index))).collect()
}

#[cfg(test)]
mod tests {
    use super::{Class, Verdict, classify};

    /// Judges stretches of iterations, each with its length and its time, under 3% of noise from each of some seeds.
    fn judge(stretches: &[(usize, f64)]) -> impl Iterator<Item = Verdict> {
        (1..=5u64).map(|mut state| {
            let mut noise = || {
                state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
                0.97 + 0.06 * (state >> 40) as f64 / (1 << 24) as f64
            };
            let exact = stretches.iter().flat_map(|&(length, time)| std::iter::repeat_n(time, length));
            let times: Vec<f64> = exact.map(|time| time * noise()).collect();
            classify(&(0..times.len()).map(|index| index as f64).collect::<Vec<_>>(), &times, 0.1)
        })
    }

    #[track_caller]
    fn is(class: Class, tail: usize, stretches: &[(usize, f64)]) {
        for verdict in judge(stretches) {
            assert_eq!((verdict.class, verdict.tail), (class, tail), "{verdict:?}");
        }
    }

    #[test]
    fn noise_and_changes_within_the_tolerance_are_flat() {
        is(Class::Flat, 0, &[(1000, 1e-6)]);
        is(Class::Flat, 0, &[(500, 1.06), (500, 1.0)]);
        is(Class::Flat, 0, &[(1, 1.0)]);
    }

    #[test]
    fn getting_faster_is_warm_up() {
        is(Class::WarmUp, 300, &[(100, 20.0), (200, 3.0), (700, 1.0)]);
        is(Class::WarmUp, 4, &[(1, 900.0), (3, 20.0), (996, 1.0)]);
        is(Class::WarmUp, 1, &[(1, 5.0), (9, 1.0)]);
    }

    #[test]
    fn having_once_been_faster_is_a_slowdown() {
        is(Class::Slowdown, 400, &[(400, 1.0), (600, 1.5)]);
        is(Class::Slowdown, 400, &[(100, 20.0), (300, 1.0), (600, 1.5)]);
    }

    #[test]
    fn changing_late_is_no_steady_state() {
        is(Class::NoSteadyState, 750, &[(850, 2.0), (150, 1.0)]);
        is(Class::NoSteadyState, 750, &[(100, 1.0), (100, 2.0)].repeat(5));
        is(Class::NoSteadyState, 750, &(0..100).map(|step| (10, 1.02f64.powi(step))).collect::<Vec<_>>());
    }

    #[test]
    fn lone_pauses_change_nothing() {
        is(Class::Flat, 0, &[(49, 1.0), (1, 30.0)].repeat(20));
        is(Class::WarmUp, 50, &[(50, 10.0), (100, 1.0), (2, 50.0), (800, 1.0), (1, 50.0), (47, 1.0)]);
    }

    #[test]
    fn changepoints_are_where_the_steps_are() {
        assert!(judge(&[(100, 20.0), (200, 3.0), (700, 1.0)]).all(|verdict| verdict.changepoints == [100, 300]));
    }
}
