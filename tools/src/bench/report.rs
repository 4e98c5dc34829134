//! The results as one page, with no script and nothing to fetch.

use super::plot::{Curve, plot};
use super::run::{Compiled, FailedGuess};
use super::{Configuration, Results, time};
use serde_json::Value;
use std::fmt::{self, Formatter, from_fn};

/// Text as it must be written in HTML or SVG to stay text.
pub(super) fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

impl Results {
    pub fn html(&self) -> String {
        from_fn(|f| self.write_page(f)).to_string()
    }

    fn write_page(&self, f: &mut Formatter) -> fmt::Result {
        let (method, program) = (escaped(&self.title()), escaped(&self.program));
        let setup = self.setup.as_ref().map(|setup| format!(", after {}", escaped(setup))).unwrap_or_default();
        writeln!(
            f,
            r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{method}: ilrun bench</title>
<style>
{}</style>
<h1>{method}</h1>
<p>In {program}{setup}. Each run is a fresh process. Times to an event are medians, and ± is a 95% confidence interval
across the runs that reached a steady state. Speeds within {:.0}% of each other count as the same.</p>"#,
            include_str!("report.css"),
            100.0 * self.tolerance
        )?;
        let mut rows = self.rows().into_iter().map(|row| row.iter().map(|cell| escaped(cell)).collect::<Vec<_>>());
        table(&rows.next().unwrap_or_default(), rows, f)?;
        self.warnings()
            .iter()
            .try_for_each(|text| writeln!(f, "<p><strong>Warning:</strong> {}</p>", escaped(text)))?;

        let typical = |(configuration, it): (usize, _)| Curve {
            configuration,
            run: Configuration::typical_run(it),
            is_faint: false,
        };
        let curves: Vec<Curve> = self.configurations.iter().enumerate().map(typical).collect();
        write!(f, "<h2>Warm-up</h2>\n<p>The run of median speed in each configuration.</p>\n{}", plot(self, &curves))?;
        curves.into_iter().try_for_each(|curve| self.write_configuration(curve, f))?;

        writeln!(f, "<h2>Machine and versions</h2>")?;
        table(&["", ""], self.environment.iter().map(|(name, value)| [name.to_string(), escaped(value)]), f)?;
        writeln!(f, "</html>")
    }

    fn write_configuration(&self, typical: Curve, f: &mut Formatter) -> fmt::Result {
        let (configuration, run) = (&self.configurations[typical.configuration], typical.run);
        let others = configuration.runs.iter().filter(|other| !std::ptr::eq(*other, run));
        let mut curves: Vec<_> = others.map(|run| Curve { run, is_faint: true, ..typical }).collect();
        curves.push(typical);
        write!(f, "<h2>{}</h2>\n{}", escaped(&self.label(configuration)), plot(self, &curves))?;
        if !run.failed_guesses.is_empty() {
            writeln!(f, "<p>Guesses that failed in the run that is drawn bold, whose code was then made again.</p>")?;
            table(&["method", "given up at", "why"], run.failed_guesses.iter().map(guess_row), f)?;
        }
        if run.compilations.is_empty() {
            return Ok(());
        }
        let (count, total) = (run.compilations.len(), run.compilations.iter().map(|compiled| compiled.seconds).sum());
        writeln!(f, "<p>Compilations in the run that is drawn bold: {count}, taking {}.</p>", time(total))?;
        table(
            &["method", "ready at", "queued after", "compiled in", "code bytes", "its calls"],
            run.compilations.iter().map(method_row),
            f,
        )
    }
}

fn guess_row(guess: &FailedGuess) -> [String; 3] {
    [escaped(&guess.method), time(guess.at), escaped(guess.details["reason"].as_str().unwrap_or_default())]
}

fn method_row(compiled: &Compiled) -> [String; 6] {
    let text = |value: &Value| escaped(value.as_str().unwrap_or_default());
    let list = |key: &str, label: &str, item: &dyn Fn(&Value) -> String| {
        let Some(calls) = compiled.details[key].as_array().filter(|calls| !calls.is_empty()) else {
            return String::new();
        };
        let items: String = calls.iter().map(|call| format!("<li>{}", item(call))).collect();
        format!("<details><summary>{} {label}</summary><ul>{items}</ul></details>", calls.len())
    };
    let refusal = |call: &Value| format!("{}: <em>{}</em>", text(&call["callee"]), text(&call["reason"]));
    let trigger =
        compiled.trigger["count"].as_u64().map(|count| format!("{count} {}", text(&compiled.trigger["counter"])));
    [
        escaped(&compiled.method),
        time(compiled.end),
        trigger.unwrap_or("no calls".to_owned()),
        time(compiled.seconds),
        compiled.details["code_bytes"].as_u64().unwrap_or(0).to_string(),
        list("inlined", "inlined", &text) + &list("not_inlined", "not inlined", &refusal),
    ]
}

/// The cells are HTML already. Empty headings are left out.
fn table(
    headings: &[impl std::borrow::Borrow<str>],
    rows: impl Iterator<Item = impl AsRef<[String]>>,
    f: &mut Formatter,
) -> fmt::Result {
    writeln!(f, r#"<div class="table"><table>"#)?;
    if !headings.concat().is_empty() {
        writeln!(f, "<tr><th>{}", headings.join("<th>"))?;
    }
    rows.into_iter().try_for_each(|row| writeln!(f, "<tr><td>{}", row.as_ref().join("<td>")))?;
    writeln!(f, "</table></div>")
}
