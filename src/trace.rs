//! Writes exceptions and stacks for a script's author: with files and lines, and methods named as they were written.

use ilrun_metadata::Symbols;
use ilrun_vm::{ExceptionText, MappedImage, Method, Object, Result, Thread, TraceEntry};
use parking_lot::Mutex;
use std::sync::{Arc, Weak};

const MOST_FRAMES: usize = 100;
const LONGEST_RUN: usize = 3;
const MOST_INNER_EXCEPTIONS: usize = 16;

/// The symbols of each assembly that a trace has named, if it has any.
#[derive(Default)]
pub(crate) struct Sources(Mutex<Vec<Known>>);

type Known = (Weak<MappedImage>, Option<Arc<[u8]>>);

impl Sources {
    /// The exception, and the text that tells of it and of those inside it.
    pub fn describe(&self, thread: &Thread, exception: Object) -> Result<(ExceptionText, String)> {
        let inner = |outer: &Object| outer.get("_innerException").ok().flatten();
        let text_of = |exception: Object| {
            let stored = exception.get("_stackTrace").ok().flatten();
            // SAFETY: that field holds a trace.
            let entries = stored.map(|trace| unsafe { TraceEntry::all_in(trace) }).unwrap_or_default();
            let trace = self.lines(entries.iter().map(|entry| (entry.method, entry.il_offset)));
            thread.exception_text(exception).map(|text| ExceptionText { trace, ..text })
        };
        let chain = std::iter::successors(Some(exception), inner).take(MOST_INNER_EXCEPTIONS);
        let mut texts = chain.map(text_of).collect::<Result<Vec<_>>>()?;
        let parts: Vec<_> =
            texts.iter().map(|text| format!("{}: {}\n{}", text.class, text.message, text.trace)).collect();
        Ok((texts.swap_remove(0), parts.join("caused by ")))
    }

    /// Where the thread is now.
    pub fn stack_of(&self, thread: &Thread) -> String {
        self.lines(thread.frames().iter().map(|frame| (frame.shown_method(), frame.il_offset)))
    }

    fn lines(&self, frames: impl Iterator<Item = (Method, u32)>) -> String {
        // A short run of one method may be an exception that it has thrown again, whose lines all matter.
        let frames: Vec<_> = frames.collect();
        let runs = frames.chunk_by(|inner, outer| inner.0 == outer.0).filter(|run| !run[0].0.is_hidden_from_traces());
        let runs = runs.flat_map(|run| run.chunks(if run.len() > LONGEST_RUN { run.len() } else { 1 }));
        let mut shown = runs.map(|run| (run[0], run.len()));
        let line = |((method, il_offset), count): ((Method, u32), usize)| {
            let is_generated = method.name().starts_with('<') || method.is_state_machine();
            let name = if is_generated { ilrun_debugger::names::method_name(method) } else { method.to_string() };
            let recursion = if count > 1 { format!(", {count} calls deep") } else { String::new() };
            format!("   at {name}{}{recursion}\n", self.place(method, il_offset).unwrap_or_default())
        };
        let text: String = shown.by_ref().take(MOST_FRAMES).map(line).collect();
        match shown.map(|(_, count)| count).sum::<usize>() {
            0 => text,
            more => format!("{text}   and {more} more frames\n"),
        }
    }

    fn place(&self, method: Method, il_offset: u32) -> Option<String> {
        let file = self.symbols_of(method.owner.assembly).filter(|_| method.row != 0)?;
        let symbols = Symbols::parse(&file).ok()?;
        let mut points = symbols.sequence_points(method.row).ok()?;
        points.retain(|point| point.line.is_some());
        let point = points.iter().rfind(|point| point.il_offset <= il_offset).or(points.first())?;
        let document = symbols.document(point.document).ok()?;
        Some(format!(" in {}:line {}", document.strip_prefix("./").unwrap_or(&document), point.line?))
    }

    fn symbols_of(&self, assembly: ilrun_vm::Assembly) -> Option<Arc<[u8]>> {
        let mut known = self.0.lock();
        known.retain(|(file, _)| file.strong_count() > 0);
        if let Some((_, symbols)) = known.iter().find(|(file, _)| file.as_ptr() == Arc::as_ptr(&assembly.file)) {
            return symbols.clone();
        }
        let symbols = ilrun_debugger::read_symbols(assembly).ok().flatten().map(Arc::from);
        known.push((Arc::downgrade(&assembly.file), symbols.clone()));
        symbols
    }
}
