//! `ilrun bench`.

use std::fs;

use serde_json::Value;

use crate::{ODD_METHOD, Sandbox, beside, has, items};

#[track_caller]
fn bench(sandbox: &Sandbox, words: &str) -> Value {
    let run = sandbox.run(&format!("bench shapes.dll --json out.json --report out.html {words}")).exits(0);
    has(&run.stderr, &["process 1 of "]);
    has(&run.stdout, &["configuration", "first result", "steady after", "steady time/call"]);
    sandbox.json("out.json")
}

fn names(results: &Value) -> Vec<&str> {
    items(&results["configurations"]).iter().map(|configuration| configuration["name"].as_str().unwrap()).collect()
}

fn column(run: &Value, name: &str) -> Vec<f64> {
    items(&run["iterations"][name]).iter().map(|cell| cell.as_f64().unwrap()).collect()
}

/// Requires every field of the sample, with a value of the same kind.
fn has_the_shape_of(sample: &Value, value: &Value, path: &str) {
    match (sample, value) {
        (Value::Object(fields), _) => {
            fields.iter().for_each(|(name, field)| has_the_shape_of(field, &value[name], &format!("{path}.{name}")));
        }
        (Value::Array(sample), Value::Array(values)) => {
            sample.iter().zip(values).for_each(|(sample, value)| has_the_shape_of(sample, value, path));
        }
        // Whether a run settles, and whether the processor has a name, is up to the machine.
        (_, Value::Null) if path.contains("steady") || path.ends_with("processor") => {}
        _ => assert_eq!(std::mem::discriminant(sample), std::mem::discriminant(value), "{path}"),
    }
}

#[test]
fn it_shows_the_step_from_the_interpreter_to_compiled_code() {
    let options = "--tier tiered --deterministic --tier-threshold 100 --osr-threshold 1000000000";
    let words = format!("--method Shapes.Collatz {options} --processes 1 --batch 1 --iterations 300");
    let results = bench(&Sandbox::with_shapes(), &words);
    let run = &results["configurations"][0]["runs"][0];
    let compiled = items(&run["compilations"]).iter().find(|it| it["method"] == "Shapes.Collatz()").unwrap();
    let ready = compiled["end_seconds"].as_f64().unwrap();
    assert_eq!(column(run, "start_seconds").partition_point(|&start| start < ready), 100);
    assert!(column(run, "compilations")[99] > 0.0);
    // Load only slows iterations down, and cannot slow all of a hundred that take microseconds.
    let seconds = column(run, "seconds");
    let least = |seconds: &[f64]| seconds.iter().copied().fold(f64::MAX, f64::min);
    assert!(least(&seconds[100..]) < least(&seconds[..99]));
}

#[test]
fn results_keep_the_fields_of_the_stored_sample() {
    let options = "--tier tiered --deterministic --processes 2 --batch 100 --iterations 20";
    let results =
        bench(&Sandbox::with_shapes(), &format!("--method Shapes.Total --setup-method Shapes.Prepare {options}"));
    let sample: Value = serde_json::from_slice(&fs::read(beside("golden/results-1.json")).unwrap()).unwrap();
    assert_eq!(results["format_version"], sample["format_version"]);
    has_the_shape_of(&sample, &results, "results");
    assert_eq!(items(&results["configurations"][0]["runs"]).len(), 2);
}

#[test]
fn each_runtime_counts_allocations_and_batches_short_calls() {
    let sandbox = Sandbox::with_shapes();
    let results = bench(&sandbox, "--method Shapes.Allocate --against dotnet --processes 1 --time 0.05");
    assert_eq!(names(&results), ["interp", "jit", "tiered", "dotnet", "dotnet ReadyToRun=0"]);
    for configuration in items(&results["configurations"]) {
        let bytes = configuration["bytes_per_call"].as_f64().unwrap();
        assert!((1000.0..1100.0).contains(&bytes), "{bytes} under {}", configuration["name"]);
        let calls = column(&configuration["runs"][0], "calls");
        assert!(calls[0] == 1.0 && calls[calls.len() - 1] > 1.0, "{calls:?}");
    }
}

#[test]
fn a_warm_start_stands_beside_a_cold_one() {
    let options = "--tier tiered --warm --deterministic --processes 1 --batch 100 --iterations 50";
    let results = bench(&Sandbox::with_shapes(), &format!("--method Shapes.Collatz {options}"));
    assert_eq!(names(&results), ["tiered", "tiered warm"]);
    let compiles_it = |configuration: &Value| {
        items(&configuration["runs"][0]["compilations"]).iter().any(|it| it["method"] == "Shapes.Collatz()")
    };
    assert_eq!(items(&results["configurations"]).iter().map(compiles_it).collect::<Vec<_>>(), [true, false]);
}

#[test]
fn thresholds_and_switches_multiply_the_configurations() {
    let options = "--tier interp,tiered --tier-threshold 5,50 --no-opt inline --processes 1 --iterations 2";
    let results = bench(&Sandbox::with_shapes(), &format!("--method Shapes.Collatz {options}"));
    let tiered =
        ["5", "50", "5 --no-opt=inline", "50 --no-opt=inline"].map(|it| format!("tiered --tier-threshold={it}"));
    assert_eq!(names(&results)[0], "interp");
    assert_eq!(names(&results)[1..], tiered);
}

#[test]
fn a_task_is_waited_for() {
    let results = bench(&Sandbox::with_shapes(), "--method Shapes.Sleep --tier interp --processes 1 --iterations 3");
    assert!(column(&results["configurations"][0]["runs"][0], "seconds").iter().all(|&seconds| seconds >= 0.004));
}

#[test]
fn methods_and_parameters_multiply_and_are_compared_with_a_baseline() {
    let (sandbox, options) = (Sandbox::with_shapes(), "--tier interp --processes 1 --iterations 4 --tolerance 1000");
    let cases = "--method Work.FillTwice --baseline Work.Fill --param size=20000,40000 --param Extra=5000";
    let results = bench(&sandbox, &format!("{cases} {options}"));
    assert_eq!(results["methods"], serde_json::json!(["Work.Fill(System.Int32)", "Work.FillTwice(System.Int32)"]));
    let describe = |it: &Value| {
        let thousands = it["bytes_per_call"].as_f64().unwrap() as u32 / 1000;
        (it["parameters"]["size"].as_str().unwrap().to_owned(), thousands, it["baseline"].as_u64().unwrap())
    };
    let expected = [("20000", 25, 0), ("20000", 50, 0), ("40000", 45, 2), ("40000", 90, 2)];
    let found: Vec<_> = items(&results["configurations"]).iter().map(describe).collect();
    assert_eq!(found, expected.map(|(size, thousands, baseline)| (size.to_owned(), thousands, baseline)));
    has(
        &fs::read_to_string(sandbox.path("out.html")).unwrap(),
        &["<th>ratio", "size=20000 Extra=5000 interp", "1.00×"],
    );
}

#[test]
fn what_a_result_has_still_to_do_is_done_and_counted() {
    let methods = ["Later", "Items", "Stream"].map(|name| format!("--method Work.{name}")).join(" ");
    let results = bench(&Sandbox::with_shapes(), &format!("{methods} --tier interp --processes 1 --iterations 3"));
    for configuration in items(&results["configurations"]) {
        assert!(configuration["bytes_per_call"].as_f64().unwrap() >= 50000.0, "{}", configuration["method"]);
    }
}

#[test]
fn the_report_shows_a_guess_that_failed() {
    let (sandbox, options) = (Sandbox::with_shapes(), "--deterministic --processes 1 --batch 1 --iterations 40");
    let results = bench(&sandbox, &format!("--method Work.Drift --tier tiered {options}"));
    let reason = "was expected to reach only Square";
    let guess = &results["configurations"][0]["runs"][0]["failed_guesses"][0];
    has(guess["reason"].as_str().unwrap(), &["the call of Shape.Area() at IL_", "in Work.Measure(Shape)", reason]);
    has(&fs::read_to_string(sandbox.path("out.html")).unwrap(), &["Guesses that failed", reason]);
}

#[test]
fn odd_names_stay_text_in_a_page_that_needs_nothing_else() {
    let sandbox = Sandbox::with_shapes();
    let results = bench(&sandbox, "--method *script*odd* --tier jit --processes 1 --iterations 3");
    has(results["method"].as_str().unwrap(), &[ODD_METHOD]);
    let page = fs::read_to_string(sandbox.path("out.html")).unwrap();
    let name = r"&lt;img src=&quot;x&quot;&gt;&amp;\'.&lt;/script&gt;&lt;b title=&quot;odd&quot;&gt;()";
    has(
        &page,
        &["<title>", name, "<h1>", name, "<svg", name, "<polyline", "compilations", "collections", "<td>", name],
    );
    for markup in ["</script", "<script", "<img", "<b ", "<link", "url("] {
        assert!(!page.contains(markup), "{markup}");
    }
}

#[test]
fn mistakes_are_explained_and_write_nothing() {
    let sandbox = Sandbox::with_shapes();
    for (words, said) in [
        ("Shapes.Totl", "The nearest names are:\n  Shapes.Total\n"),
        ("Shapes.Parse", "with no parameters"),
        ("Shapes.*", "could be any of these"),
        ("Shapes.Stack", "cannot be kept"),
        ("Work.Forget", "async void"),
        ("Work.Yielding", "cannot be kept or waited for"),
        ("Work.Fill --param size=1 --param absent=1", "no method has a parameter named absent"),
        ("Work.Fill --param size=many --tier interp", "size is a System.Int32, which cannot be many"),
        ("Shapes.Total --baseline dotnet", "--baseline is no configuration's name"),
        ("Shapes.Fail --tier interp", "InvalidOperationException: as asked"),
        ("Shapes.Total --tier jit --tier-threshold 1", "only to the tier `tiered`"),
        ("Shapes.Total --report absent/out.html", "absent/out.html: cannot write the report"),
    ] {
        has(&sandbox.run(&format!("bench shapes.dll --json out.json --method {words}")).exits(125).stderr, &[said]);
        assert!(!sandbox.path("out.json").exists());
    }
}
