//! The results as JSON. Fields may be added, but none of a format version may change its name or meaning.

use super::run::{Compiled, Iteration};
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
            "method": self.method,
            "setup": self.setup,
            "tolerance": self.tolerance,
            "environment": environment,
            "configurations": self.configurations.iter().map(configuration).collect::<Value>(),
        });
        format!("{results}\n")
    }
}

fn configuration(configuration: &Configuration) -> Value {
    let summary = configuration.summary();
    let interval =
        summary.steady.as_ref().and_then(|steady| steady.margin.map(|by| [steady.mean - by, steady.mean + by]));
    json!({
        "name": configuration.name,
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
    })
}

fn compilation(compiled: &Compiled) -> Value {
    let own = json!({ "method": compiled.method, "end_seconds": compiled.end, "seconds": compiled.seconds });
    let parts = [&own, &compiled.trigger, &compiled.details];
    Value::Object(parts.into_iter().filter_map(Value::as_object).flat_map(Map::clone).collect())
}
