//! The results as JSON. Fields may be added, but none of a format version may change its name or meaning.

use super::run::{Compiled, FailedGuess, Iteration};
use super::{Configuration, Results, Run};
use serde_json::{Map, Value, json};

const FORMAT_VERSION: u32 = 1;

impl Results {
    pub fn json(&self) -> String {
        let environment: Map<_, _> =
            self.environment.iter().map(|(name, value)| (name.to_string(), json!(value))).collect();
        let results = json!({
            "format_version": FORMAT_VERSION,
            "program": self.program,
            "method": self.configurations[0].method,
            "methods": self.methods(),
            "warnings": self.warnings(),
            "setup": self.setup,
            "tolerance": self.tolerance,
            "environment": environment,
            "configurations": self.configurations.iter().map(|it| configuration(self, it)).collect::<Value>(),
        });
        format!("{results}\n")
    }
}

fn configuration(results: &Results, configuration: &Configuration) -> Value {
    let summary = configuration.summary();
    let (interval, ratio) =
        (summary.steady.as_ref().and_then(|steady| steady.interval()), results.ratio(configuration));
    let parameters: Map<_, _> =
        configuration.parameters.iter().map(|(name, value)| (name.clone(), json!(value))).collect();
    json!({
        "name": configuration.name,
        "method": configuration.method,
        "parameters": parameters,
        "baseline": configuration.baseline,
        "ratio": ratio.as_ref().map(|ratio| ratio.mean),
        "ratio_interval_95": ratio.and_then(|ratio| ratio.interval()),
        "startup_seconds": summary.startup,
        "first_result_seconds": summary.first_result,
        "steady_after_seconds": summary.steady_after,
        "steady_seconds_per_call": summary.steady.map(|steady| steady.mean),
        "steady_interval_95": interval,
        "bytes_per_call": summary.bytes_per_call,
        "runs": configuration.runs.iter().map(run).collect::<Value>(),
    })
}

fn run(run: &Run) -> Value {
    let column = |cell: fn(&Iteration) -> Value| run.iterations.iter().map(cell).collect::<Value>();
    json!({
        "class": run.verdict.class.name(),
        "startup_seconds": run.startup,
        "changepoints": run.verdict.changepoints,
        "first_steady_iteration": run.steady_after().map(|_| run.verdict.tail),
        "iterations": {
            "start_seconds": column(|it| it.start.into()),
            "seconds": column(|it| it.seconds.into()),
            "calls": column(|it| it.calls.into()),
            "bytes": column(|it| it.bytes.into()),
            "collections": column(|it| it.collections.into()),
            "compilations": column(|it| it.compilations.into()),
        },
        "compilations": run.compilations.iter().map(compilation).collect::<Value>(),
        "failed_guesses": run.failed_guesses.iter().map(failed_guess).collect::<Value>(),
    })
}

fn failed_guess(guess: &FailedGuess) -> Value {
    merged([&json!({ "method": guess.method, "seconds": guess.at }), &guess.details])
}

fn merged<const N: usize>(parts: [&Value; N]) -> Value {
    Value::Object(parts.into_iter().filter_map(Value::as_object).flat_map(Map::clone).collect())
}

fn compilation(compiled: &Compiled) -> Value {
    let own = json!({ "method": compiled.method, "end_seconds": compiled.end, "seconds": compiled.seconds });
    merged([&own, &compiled.trigger, &compiled.details])
}
