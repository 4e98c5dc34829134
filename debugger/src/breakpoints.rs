//! Breakpoints: which statements a line stands for, and whether a thread that reaches one stops.

use crate::evaluate::{self, Expression, Scope};
use crate::memory::Inspector;
use crate::names::{body_of, source_name};
use crate::protocol::{optional, required};
use crate::sources::{Module, Paths};
use crate::stepping::is_async;
use crate::{Outcome, fail};
use ilrun_metadata::SequencePoint;
use ilrun_vm::{Course, End, Method, Object};
use parking_lot::Mutex;
use serde_json::Value;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

pub struct Breakpoint {
    pub id: u64,
    pub path: String,
    /// Both count from 1.
    line: u32,
    column: Option<u32>,
    condition: Option<Expression>,
    hit_test: Option<(String, u64)>,
    message: Option<String>,
    hits: AtomicU64,
    pub sites: Mutex<Vec<Site>>,
}

/// A statement that a breakpoint is on, in every instantiation of its method.
pub struct Site {
    pub module: Arc<Module>,
    pub row: u32,
    pub point: SequencePoint,
}

pub enum Hit {
    Pass,
    Stop,
    Log(String),
}

impl Breakpoint {
    /// `origin` is what to add to the editor's lines and columns.
    pub fn parse(id: u64, path: &str, given: &Value, origin: [u32; 2]) -> Outcome<Breakpoint> {
        let number = |origin: u32| move |value: &Value| u32::try_from(value.as_u64()?).ok()?.checked_add(origin);
        let text = |name| optional(given, name, Value::as_str).map(|text| text.filter(|text| !text.trim().is_empty()));
        Ok(Breakpoint {
            id,
            path: path.to_owned(),
            line: required(given, "line", number(origin[0]))?,
            column: optional(given, "column", number(origin[1]))?,
            condition: text("condition")?.map(evaluate::parse).transpose()?,
            hit_test: text("hitCondition")?.map(parse_hit_test).transpose()?,
            message: text("logMessage")?.map(str::to_owned),
            hits: 0.into(),
            sites: Mutex::default(),
        })
    }

    /// Puts it on its statements in a module, and tells whether there are any.
    pub fn bind(&self, module: &Arc<Module>, paths: &Paths) -> bool {
        let file_name = |path: &str| path.rsplit(['/', '\\']).next().map(str::to_owned);
        let is_its = |path: &String| file_name(path) == file_name(&self.path) && paths.for_editor(path) == self.path;
        let documents: Vec<_> = module.documents.iter().filter(|(_, path)| is_its(path)).map(|(&row, _)| row).collect();
        let all = module.points.iter().flat_map(|(&row, points)| points.iter().map(move |point| (row, point)));
        let statements: Vec<_> = all.filter(|(_, it)| it.line.is_some() && documents.contains(&it.document)).collect();
        let Some(chosen) = self.choose(statements.iter().map(|(_, point)| span(point))) else { return false };
        // The compiler copies some statements, such as a field's initialiser into each constructor.
        let copies = statements.into_iter().filter(|(_, point)| span(point) == chosen);
        self.sites.lock().extend(copies.map(|(row, &point)| Site { module: module.clone(), row, point }));
        true
    }

    /// The statement that starts here, or else the one that goes on here, or else the next.
    fn choose(&self, spans: impl Iterator<Item = Span> + Clone) -> Option<Span> {
        let here = (self.line, self.column.unwrap_or(0));
        let next = spans.clone().filter(|&(start, _)| start >= here).min();
        let around = spans.filter(|&(start, end)| start <= here && here < end).max();
        match (around, next) {
            (_, Some((start, _))) if start.0 == self.line && self.column.is_none() => next,
            // The line is in the body of a lambda.
            (Some((_, end)), Some((start, _))) if start < end && self.column.is_none() => next,
            _ => around.or(next),
        }
    }

    pub fn is_at(&self, method: Method, il_offset: u32) -> bool {
        let is_in = |site: &Site| site.row == method.row && Arc::ptr_eq(&site.module.file, &method.owner.assembly.file);
        self.sites.lock().iter().any(|site| site.point.il_offset == il_offset && is_in(site))
    }

    pub fn hit(&self, inspector: &Inspector, scope: &dyn Fn() -> Outcome<Scope>) -> Outcome<Hit> {
        if let Some(condition) = &self.condition
            && !inspector.truth(&inspector.evaluate(condition, &scope()?)?)?
        {
            return Ok(Hit::Pass);
        }
        let hits = self.hits.fetch_add(1, Relaxed) + 1;
        let is_due = self.hit_test.as_ref().is_none_or(|&(ref test, count)| match &**test {
            ">" => hits > count,
            ">=" => hits >= count,
            "<" => hits < count,
            "<=" => hits <= count,
            "%" => hits.is_multiple_of(count),
            _ => hits == count,
        });
        Ok(match &self.message {
            _ if !is_due => Hit::Pass,
            Some(message) => Hit::Log(inspector.fill_in(message, &scope()?, false) + "\n"),
            None => Hit::Stop,
        })
    }
}

/// The line and column of a statement's start and end.
type Span = ((u32, u32), (u32, u32));

fn span(point: &SequencePoint) -> Span {
    ((point.line.unwrap_or(0), point.column), (point.end_line, point.end_column))
}

fn parse_hit_test(text: &str) -> Outcome<(String, u64)> {
    let (test, count) = text.split_at(text.find(|letter: char| letter.is_ascii_digit()).unwrap_or(0));
    match (test.trim(), count.trim().parse()) {
        (test @ ("" | "=" | "==" | ">" | ">=" | "<" | "<=" | "%"), Ok(count)) => Ok((test.to_owned(), count)),
        _ => fail!("a hit count is a number, which may follow ==, >, >=, <, <= or %"),
    }
}

/// Each kind of exception breakpoint: its name in the protocol, its label, and its mode in `exceptionInfo`.
pub const EXCEPTION_FILTERS: [(&str, &str, &str); 3] = [
    ("unhandled", "Unhandled exceptions", "unhandled"),
    ("user-unhandled", "Exceptions that leave the user's code", "userUnhandled"),
    ("all", "All exceptions", "always"),
];

/// An async `Main` catches everything, only for it to be thrown again once the frames that would tell why are gone.
pub fn ends_program(course: &Course) -> bool {
    let (End::Handler(index), Some(last)) = (course.end, course.frames.last()) else {
        return course.end == End::Unhandled;
    };
    let (method, image) = (last.method, last.method.owner.assembly.image());
    let awaits_main = image.entry_point().is_some_and(|entry| {
        image.method_def(entry.row()).is_ok_and(|it| it.name == "<Main>")
            && image.method_owner(entry.row()) == image.enclosing_type(method.owner.row)
    });
    awaits_main
        && is_async(method)
        && body_of(&method.owner).map(source_name) == Some("Main")
        && method.known_il().is_some_and(|il| il.handlers.len() == index as usize + 1)
}

#[derive(Clone)]
pub struct ExceptionFilter {
    pub mode: &'static str,
    /// The types that it is for, or with `is_inverted` those that it is not.
    classes: Vec<String>,
    is_inverted: bool,
}

impl ExceptionFilter {
    pub fn parse(name: &str, condition: &str) -> Outcome<ExceptionFilter> {
        let Some(&(_, _, mode)) = EXCEPTION_FILTERS.iter().find(|filter| filter.0 == name) else {
            fail!("there is no exception filter named {name}");
        };
        let names = condition.split([',', ' ', '!']).filter(|name| !name.is_empty());
        Ok(ExceptionFilter {
            mode,
            classes: names.map(str::to_owned).collect(),
            is_inverted: condition.trim().starts_with('!'),
        })
    }

    pub fn stops(&self, exception: Object, course: &Course, is_users: impl Fn(Method) -> bool) -> bool {
        let is_named = exception
            .ty()
            .ancestry()
            .any(|ty| self.classes.iter().any(|name| name == ty.name() || *name == ty.short_name()));
        let meets_user = || course.frames.iter().any(|frame| is_users(frame.method));
        let is_caught_by_user =
            matches!(course.end, End::Handler(_)) && course.frames.last().is_some_and(|last| is_users(last.method));
        (self.classes.is_empty() || is_named != self.is_inverted)
            && match self.mode {
                _ if ends_program(course) => true,
                "always" => meets_user(),
                "userUnhandled" => meets_user() && !is_caught_by_user,
                _ => false,
            }
    }
}
