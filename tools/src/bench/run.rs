//! One process's measurements, read from what the harness and the trace wrote.

use super::classify::{Class, Verdict, classify};
use serde_json::Value;

const NANOSECOND: f64 = 1e-9;
const MICROSECOND: f64 = 1e-6;
/// The namespace of the harness, whose own compilations are left out.
const HARNESS_PREFIX: &str = "Ilrun.Harness.";

pub struct Run {
    /// From the start of the process to the first call, set-up included.
    pub(super) startup: f64,
    /// At least one.
    pub(super) iterations: Vec<Iteration>,
    pub(super) compilations: Vec<Compiled>,
    pub(super) failed_guesses: Vec<FailedGuess>,
    pub(super) verdict: Verdict,
}

/// A batch of calls. Times count from the start of the first.
pub(super) struct Iteration {
    pub start: f64,
    pub seconds: f64,
    pub calls: u64,
    pub bytes: u64,
    pub collections: u64,
    /// How many ended since the iteration before.
    pub compilations: u64,
}

pub(super) struct Compiled {
    pub method: String,
    pub end: f64,
    pub seconds: f64,
    /// As the trace has them: the counter that tripped, and what came of the compilation.
    pub trigger: Value,
    pub details: Value,
}

/// Optimised code that was given up, with what the trace says of the reason.
pub(super) struct FailedGuess {
    pub method: String,
    pub at: f64,
    pub details: Value,
}

impl Iteration {
    pub fn end(&self) -> f64 {
        self.start + self.seconds
    }

    pub fn per_call(&self) -> f64 {
        self.seconds / self.calls as f64
    }
}

impl Run {
    /// Reads the harness's samples, if there are any. `launched` is on the clock of
    /// `monotonic_nanoseconds`, and `trace` is null for a run on dotnet.
    pub fn read(samples: &[u8], trace: &Value, launched: u64, tolerance: f64) -> Option<Run> {
        let words: Vec<u64> = samples.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect();
        let samples: &[[u64; 6]] = words.as_chunks().0;
        let origin = samples.get(1)?[0];
        let seconds = |from: u64, to: u64| to.saturating_sub(from) as f64 * NANOSECOND;
        let iteration =
            |(before, &[start, end, calls, bytes, collections, compilations]): (&[u64; 6], &[u64; 6])| Iteration {
                start: seconds(origin, start),
                seconds: seconds(start, end).max(NANOSECOND),
                calls,
                bytes: bytes.saturating_sub(before[3]),
                collections: collections.saturating_sub(before[4]),
                compilations: compilations.saturating_sub(before[5]),
            };
        let mut iterations: Vec<Iteration> = samples.iter().zip(&samples[1..]).map(iteration).collect();

        let first_call = seconds(trace["otherData"]["origin_ns"].as_u64().unwrap_or(0), origin);
        let failed = |(method, at, event): (&str, f64, &Value)| FailedGuess {
            method: method.to_owned(),
            at: at - first_call,
            details: event["args"].clone(),
        };
        let failed_guesses = events(trace, "reprofile ").map(failed).filter(|guess| guess.at >= 0.0).collect();
        let mut compilations = read_compilations(trace, first_call);
        compilations.retain(|compiled| (0.0..=iterations[iterations.len() - 1].end()).contains(&compiled.end));
        for compiled in &compilations {
            let index = iterations.partition_point(|iteration| iteration.end() < compiled.end);
            iterations[index].compilations += 1;
        }
        let (starts, times): (Vec<_>, Vec<_>) = iterations.iter().map(|it| (it.start, it.per_call())).unzip();
        Some(Run {
            startup: seconds(launched, origin),
            verdict: classify(&starts, &times, tolerance),
            iterations,
            compilations,
            failed_guesses,
        })
    }

    pub(super) fn steady_after(&self) -> Option<f64> {
        (self.verdict.class != Class::NoSteadyState).then(|| self.iterations[self.verdict.tail].start)
    }

    /// The mean for a call in the steady state, or else in the last quarter. Outliers count: they are often collections.
    pub(super) fn per_call_in_tail(&self, amount: impl Fn(&Iteration) -> f64) -> f64 {
        let tail = &self.iterations[self.verdict.tail..];
        tail.iter().map(amount).sum::<f64>() / tail.iter().map(|iteration| iteration.calls as f64).sum::<f64>()
    }
}

/// The subject and the time of each event of one kind.
fn events<'a>(trace: &'a Value, kind: &'a str) -> impl Iterator<Item = (&'a str, f64, &'a Value)> {
    let read = move |event: &'a Value| {
        Some((event["name"].as_str()?.strip_prefix(kind)?, event["ts"].as_f64()? * MICROSECOND, event))
    };
    let all = trace["traceEvents"].as_array().into_iter().flatten();
    all.filter_map(read).filter(|(subject, ..)| !subject.starts_with(HARNESS_PREFIX))
}

/// `first_call` is in seconds on the trace's clock.
fn read_compilations(trace: &Value, first_call: f64) -> Vec<Compiled> {
    let mut requests = std::collections::HashMap::<_, Vec<_>>::new();
    events(trace, "queue ").for_each(|(method, at, event)| requests.entry(method).or_default().push((at, event)));
    let compiled = |(method, start, event): (&str, f64, &Value)| {
        let seconds = event["dur"].as_f64()? * MICROSECOND;
        let (_, request) = requests.get(method)?.iter().rfind(|(at, _)| *at <= start + seconds)?;
        Some(Compiled {
            method: method.to_owned(),
            end: start + seconds - first_call,
            seconds,
            trigger: request["args"].clone(),
            details: event["args"].clone(),
        })
    };
    events(trace, "compile ").filter_map(compiled).collect()
}
