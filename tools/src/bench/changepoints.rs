//! Splits a series where its mean or its variance changes.
//!
//! This is PELT (Killick, Fearnhead and Eckley, 2012) with a normal likelihood: it finds the cheapest split exactly,
//! and forgets each start of a segment once that can no longer win.

use std::ops::Range;

/// What a changepoint must gain, times the logarithm of the length. It is the figure of Barrett et al.
const PENALTY: f64 = 15.0;
/// Without a floor, equal values would be infinitely likely. In logarithms of times, this is a spread of 1%.
const LEAST_VARIANCE: f64 = 1e-4;

#[derive(Clone, Debug)]
pub struct Segment {
    pub range: Range<usize>,
    pub mean: f64,
    pub variance: f64,
}

/// The segments in order. There are none only if the series is empty.
pub fn segments(series: &[f64]) -> Vec<Segment> {
    let mut sums = vec![(0.0, 0.0)];
    for (index, value) in series.iter().enumerate() {
        sums.push((sums[index].0 + value, sums[index].1 + value * value));
    }
    let segment = |range: Range<usize>| {
        let (from, to, length) = (sums[range.start], sums[range.end], range.len() as f64);
        let mean = (to.0 - from.0) / length;
        Segment { range, mean, variance: ((to.1 - from.1) / length - mean * mean).max(0.0) }
    };
    let cost = |range: Range<usize>| range.len() as f64 * (segment(range).variance + LEAST_VARIANCE).ln();
    let penalty = PENALTY * (series.len() as f64).ln();

    // For each prefix: the least cost, and where its last segment then starts.
    let mut best = vec![(0.0, 0)];
    let mut candidates: Vec<(usize, f64)> = Vec::new();
    for end in 1..=series.len() {
        candidates.push((end - 1, 0.0));
        candidates.iter_mut().for_each(|(start, total)| *total = best[*start].0 + cost(*start..end));
        let (start, least) = *candidates.iter().min_by(|a, b| a.1.total_cmp(&b.1)).expect("one was just added");
        best.push((least + penalty, start));
        candidates.retain(|&(_, total)| total <= least + penalty);
    }

    let ends = std::iter::successors(Some(series.len()), |&end| Some(best[end].1)).take_while(|&end| end > 0);
    let mut segments: Vec<_> = ends.map(|end| segment(best[end].1..end)).collect();
    segments.reverse();
    segments
}
