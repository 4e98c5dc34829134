//! Threads, their stacks, and the variables that the source gives each frame.

use crate::Outcome;
use crate::evaluate::Scope;
use crate::memory::{Inspector, Place, Value};
use crate::names::{holds_variables, parameter_names};
use crate::sources::Module;
use ilrun_vm::{Frame, Hold, Method, Thread};
use std::ops::Range;
use std::sync::Arc;

/// Closures that hold each other go no deeper than this, unless an assembly is made to.
const MOST_NESTED: u32 = 64;

/// A frame as it was when it was seen.
#[derive(Clone)]
pub struct FrameId {
    pub thread: u32,
    pub address: usize,
    pub method: Method,
    pub il_offset: u32,
    _hold: Arc<Hold>,
}

impl FrameId {
    pub fn new(thread: &Thread, frame: Frame) -> FrameId {
        let Frame { method, il_offset, id: address, .. } = frame;
        FrameId { thread: thread.kernel_id, address, method, il_offset, _hold: Arc::new(method.hold()) }
    }
}

pub struct Stack {
    pub thread: u32,
    pub name: String,
    /// Innermost first.
    pub frames: Vec<FrameId>,
}

/// Those of the program's threads, oldest first.
pub fn stacks(on: &Thread) -> Vec<Stack> {
    let stack = |thread: &&Thread| {
        let frames: Vec<_> = thread.frames().into_iter().map(|frame| FrameId::new(thread, frame)).collect();
        let name = ilrun_corelib::thread_name(thread).unwrap_or_else(|| "Host thread".to_owned());
        (thread.id() != on.id() || !frames.is_empty()).then_some(Stack { thread: thread.kernel_id, name, frames })
    };
    on.inspect_threads(|all| all.iter().filter_map(stack).collect())
}

struct Gatherer<'a> {
    inspector: &'a Inspector<'a>,
    scope: Scope,
    il_offset: u32,
    /// Where each local that has become a field of a state machine is in scope.
    hoisted: Vec<Range<u32>>,
}

impl Inspector<'_> {
    /// The variables of a frame as its source has them, wherever the compiler has moved them to.
    pub fn scope_of(&self, frame: &FrameId, module: Option<&Module>) -> Outcome<Scope> {
        let (method, il_offset) = (frame.method, frame.il_offset);
        let scope = Scope { class: Some(method.owner), method: Some(method), ..Scope::default() };
        let Some(symbols) = module.map(Module::symbols) else { return Ok(scope) };
        let mut found = Gatherer { inspector: self, scope, il_offset, hoisted: symbols.hoisted_scopes(method.row)? };
        let signature = method.signature()?;
        let arguments = signature.has_this.then_some("this").into_iter().chain(parameter_names(&method));
        let names = arguments.chain(std::iter::repeat("")).take(signature.slots.len());
        for (index, name) in names.enumerate() {
            found.add(name, Place::variable(frame, index)?, 0);
        }
        for block in symbols.local_scopes(method.row)?.iter().filter(|block| block.il_range.contains(&il_offset)) {
            for &(index, name) in &block.locals {
                found.add(name, Place::variable(frame, signature.slots.len() + usize::from(index))?, 0);
            }
        }
        let mut scope = found.scope;
        scope.variables.sort_by_key(|(name, _)| name != "this");
        scope.this = scope.variable("this").and_then(|place| self.load(place).ok());
        Ok(scope)
    }
}

impl Gatherer<'_> {
    /// Of two variables with one name the later counts, since a captured parameter lives on in its closure.
    fn add(&mut self, name: &str, place: Place, depth: u32) {
        if holds_variables(place.ty) {
            if let (Ok(holder), true) = (self.inspector.load(&place), depth < MOST_NESTED) {
                self.add_fields(&holder, depth + 1);
            }
        } else if let Some(known) = self.scope.variables.iter_mut().find(|(known, _)| known == name) {
            known.1 = place;
        } else if !name.is_empty() && !name.contains(['<', '$']) {
            self.scope.variables.push((name.to_owned(), place));
        }
    }

    fn add_fields(&mut self, holder: &Value, depth: u32) {
        for field in self.inspector.type_of(holder).into_iter().flat_map(|ty| ty.fields()) {
            let Ok(place) = self.inspector.field(holder, field) else { continue };
            let parts = field.name().strip_prefix('<').and_then(|name| name.split_once('>'));
            let slot = parts
                .and_then(|(_, rest)| rest.strip_prefix("5__").or(rest.strip_prefix("8__"))?.parse::<usize>().ok());
            let range = slot.and_then(|slot| self.hoisted.get(slot.checked_sub(1)?));
            match parts {
                _ if range.is_some_and(|range| !range.contains(&self.il_offset)) => {}
                Some(("", "4__this")) => self.add("this", place, depth),
                Some((name, _)) if slot.is_some() => self.add(name, place, depth),
                Some(_) => {}
                None => self.add(field.name(), place, depth),
            }
        }
    }
}
