//! Warm-up curves as SVG. Both axes are logarithmic, since a warm-up of a millisecond matters in a run of seconds.

use super::report::escaped;
use super::run::Iteration;
use super::{Results, Run, median, scaled};
use std::fmt::{self, Display, Formatter, from_fn};
use std::ops::Range;

const WIDTH: f64 = 880.0;
const ACROSS: Range<f64> = 96.0..WIDTH - 20.0;
/// Pixels count downwards.
const UP: Range<f64> = 320.0..36.0;
const LEGEND_ROW_HEIGHT: f64 = 20.0;
/// An image cannot measure its text, so this is on the generous side.
const LEGEND_ROW_LETTERS: usize = 100;
const LANE_HEIGHT: f64 = 9.0;
/// After Okabe and Ito, so that they differ to the colour-blind too.
const COLOURS: [&str; 7] = ["#d55e00", "#009e73", "#0072b2", "#cc79a7", "#e69f00", "#56b4e9", "#555555"];

pub(super) struct Curve<'a> {
    /// Which configuration it is of.
    pub configuration: usize,
    pub run: &'a Run,
    /// A faint curve is only drawn: it has no marks and no name.
    pub is_faint: bool,
}

struct Axis {
    /// Powers of ten, in seconds.
    exponents: Range<f64>,
    pixels: Range<f64>,
}

impl Axis {
    fn covering(values: impl Iterator<Item = f64> + Clone, pixels: Range<f64>) -> Axis {
        const ROOM: f64 = 0.15;
        let exponents = values.map(f64::log10);
        let (low, high) = (exponents.clone().fold(f64::MAX, f64::min), exponents.fold(f64::MIN, f64::max));
        // More than a decade always has a power of ten to label.
        Axis { exponents: low - ROOM..high.max(low + 1.0) + ROOM, pixels }
    }

    fn at(&self, seconds: f64) -> f64 {
        let share = (seconds.log10() - self.exponents.start) / (self.exponents.end - self.exponents.start);
        self.pixels.start + share.clamp(0.0, 1.0) * (self.pixels.end - self.pixels.start)
    }

    fn ticks(&self) -> impl Iterator<Item = (f64, String)> {
        (self.exponents.start.ceil() as i32..=self.exponents.end.floor() as i32).map(|exponent| {
            let (number, unit) = scaled(10f64.powi(exponent));
            (self.at(10f64.powi(exponent)), format!("{} {unit}", (number * 10.0).round() / 10.0))
        })
    }
}

struct Plot<'a> {
    results: &'a Results,
    across: Axis,
    up: Axis,
}

/// A whole SVG image, which needs nothing from the page around it. All the plots of a report have the same axes.
pub(super) fn plot(results: &Results, curves: &[Curve]) -> impl Display {
    let runs = results.configurations.iter().flat_map(|configuration| &configuration.runs);
    let iterations = runs.flat_map(|run| &run.iterations);
    let across = Axis::covering(iterations.clone().map(Iteration::end), ACROSS);
    let plot = Plot { results, across, up: Axis::covering(iterations.map(Iteration::per_call), UP) };
    from_fn(move |f| plot.write(curves, f))
}

impl Plot<'_> {
    fn write(&self, curves: &[Curve], f: &mut Formatter) -> fmt::Result {
        let marked: Vec<&Curve> = curves.iter().filter(|curve| !curve.is_faint).collect();
        let lanes = UP.start + 48.0;
        let lanes_height = LANE_HEIGHT * (marked.len() + 1) as f64;
        let legend = self.legend(&marked);
        let legend_height = LEGEND_ROW_HEIGHT * legend.len() as f64;
        let height = legend_height + lanes + 2.0 * lanes_height + 4.0;
        writeln!(
            f,
            r##"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" role="img" font-family="system-ui, sans-serif" font-size="12" fill="#333">
<title>The time per call of {}, as it is called again and again</title><rect width="100%" height="100%" fill="#fff"/>"##,
            escaped(&self.results.title())
        )?;
        for (row, names) in (1..).zip(legend) {
            let (x, y) = (ACROSS.start, LEGEND_ROW_HEIGHT * f64::from(row) + 2.0);
            writeln!(f, r#"<text x="{x}" y="{y}" font-weight="bold">{names}</text>"#)?;
        }
        writeln!(
            f,
            r#"<g transform="translate(0 {legend_height})">
<text x="{}" y="22">● first result<tspan dx="18">○ steady from here</tspan></text>"#,
            ACROSS.start
        )?;
        self.grid(f)?;
        curves.iter().try_for_each(|curve| self.line(curve, f))?;
        let compiled = |iteration: &Iteration| iteration.compilations;
        self.marks("compilations", lanes, &marked, compiled, f)?;
        self.marks("collections", lanes + lanes_height, &marked, |iteration| iteration.collections, f)?;
        f.write_str("</g></svg>\n")
    }

    fn grid(&self, f: &mut Formatter) -> fmt::Result {
        let (left, right, bottom, top) = (ACROSS.start, ACROSS.end, UP.start, UP.end);
        for (x, label) in self.across.ticks() {
            write!(f, r##"<path d="M{x:.1} {top}V{bottom}" stroke="#e4e4e4"/>"##)?;
            writeln!(f, r#"<text x="{x:.1}" y="{}" text-anchor="middle">{label}</text>"#, bottom + 17.0)?;
        }
        for (y, label) in self.up.ticks() {
            write!(f, r##"<path d="M{left} {y:.1}H{right}" stroke="#e4e4e4"/>"##)?;
            writeln!(f, r#"<text x="{}" y="{:.1}" text-anchor="end">{label}</text>"#, left - 8.0, y + 4.0)?;
        }
        writeln!(
            f,
            r##"<path d="M{left} {top}V{bottom}H{right}" fill="none" stroke="#888"/>
<text x="{}" y="{}" text-anchor="middle">time since the first call began</text>
<text transform="translate(24 {}) rotate(-90)" text-anchor="middle">time per call</text>"##,
            left.midpoint(right),
            bottom + 36.0,
            top.midpoint(bottom)
        )
    }

    /// The first result, then a point for each pixel across: the median of the iterations that ended there.
    fn line(&self, curve: &Curve, f: &mut Formatter) -> fmt::Result {
        let (colour, run, column) = (colour(curve), curve.run, |it: &Iteration| self.across.at(it.end()).round());
        let (width, opacity) = if curve.is_faint { (1.0, 0.35) } else { (1.8, 1.0) };
        write!(
            f,
            r#"<polyline fill="none" stroke="{colour}" stroke-width="{width}" opacity="{opacity}" stroke-linejoin="round" points=""#
        )?;
        let (first, rest) = run.iterations.split_at(1);
        for group in [first].into_iter().chain(rest.chunk_by(|a, b| column(a) == column(b))) {
            let y = self.up.at(median(group.iter().map(Iteration::per_call)).expect("no group is empty"));
            write!(f, "{},{y:.1} ", column(&group[0]))?;
        }
        writeln!(f, r#""/>"#)?;
        let mut dot = |from: &[Iteration], radius, fill| {
            let y = self.up.at(median(from.iter().map(Iteration::per_call)).expect("there is an iteration"));
            writeln!(
                f,
                r#"<circle cx="{}" cy="{y:.1}" r="{radius}" fill="{fill}" stroke="{colour}" stroke-width="1.5" opacity="{opacity}"/>"#,
                column(&from[0])
            )
        };
        run.steady_after().map_or(Ok(()), |_| dot(&run.iterations[run.verdict.tail..], 4.5, "#fff"))?;
        dot(first, 3.0, colour)
    }

    /// The curves' names, in rows that fit.
    fn legend(&self, curves: &[&Curve]) -> Vec<String> {
        let (mut rows, mut room) = (Vec::<String>::new(), 0);
        for curve in curves {
            let name = &self.results.label(&self.results.configurations[curve.configuration]);
            let (letters, colour) = (name.len() + 4, colour(curve));
            let entry = |gap| format!(r#"<tspan dx="{gap}" fill="{colour}">— {}</tspan>"#, escaped(name));
            match rows.last_mut() {
                Some(row) if letters <= room => *row += &entry(18),
                _ => {
                    rows.push(entry(0));
                    room = LEGEND_ROW_LETTERS;
                }
            }
            room = room.saturating_sub(letters);
        }
        rows
    }

    /// A lane for each curve, with a tick at each iteration in which the count rose.
    fn marks(
        &self,
        label: &str,
        top: f64,
        curves: &[&Curve],
        count: impl Fn(&Iteration) -> u64,
        f: &mut Formatter,
    ) -> fmt::Result {
        let (middle, left) = (top + LANE_HEIGHT * curves.len() as f64 / 2.0, ACROSS.start);
        writeln!(f, r#"<text x="{}" y="{}" text-anchor="end">{label}</text>"#, left - 8.0, middle + 4.0)?;
        for (lane, curve) in curves.iter().enumerate() {
            let y = top + LANE_HEIGHT * lane as f64;
            let counted = curve.run.iterations.iter().filter(|iteration| count(iteration) > 0);
            let mut columns: Vec<f64> = counted.map(|iteration| self.across.at(iteration.end()).round()).collect();
            columns.dedup();
            let ticks: String = columns.iter().map(|x| format!("M{x} {y}v{}", LANE_HEIGHT - 1.0)).collect();
            write!(f, r##"<path d="M{left} {y}H{}v{}H{left}" fill="#f4f4f4"/>"##, ACROSS.end, LANE_HEIGHT - 1.0)?;
            writeln!(f, r#"<path d="{ticks}" stroke="{}" stroke-width="1.5"/>"#, colour(curve))?;
        }
        Ok(())
    }
}

fn colour(curve: &Curve) -> &'static str {
    COLOURS[curve.configuration % COLOURS.len()]
}
