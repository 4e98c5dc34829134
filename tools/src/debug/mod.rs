//! Describes compiled code to gdb: small ELF files, handed over through gdb's JIT interface.
//!
//! Every method gets a name. One whose assembly has a portable PDB also gets DWARF for its lines, variables and types.
//! gdb knows no C#, so the DWARF claims to be C++, whose classes, `this` and scopes are near enough. No frame
//! description is needed, since gdb understands the frame pointers that compiled code keeps.
//!
//! gdb takes milliseconds over each file, so methods without source wait to share one. They are handed over before any
//! method with source is entered, which is where gdb may stop, and otherwise after a moment.

mod elf;
mod function;
mod gdb;
mod stand_in;
mod symbols;
mod types;
mod unit;

use crate::Result;
use ilrun_vm::events::{Compilation, Event, Observer};
use ilrun_vm::{Assembly, Method};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use stand_in::StandIn;
use std::collections::hash_map::Entry;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

/// The longest that a method goes without a name, should the program be interrupted in it.
const PATIENCE: Duration = Duration::from_millis(200);

#[derive(Default)]
pub struct Debugger {
    state: Mutex<State>,
    /// Whether any method waits, for the many calls that find none to look at.
    is_behind: AtomicBool,
}

#[derive(Default)]
struct State {
    symbols: symbols::Cache,
    types: types::Catalog,
    waiting: Vec<(String, Range<usize>)>,
    registrations: Vec<gdb::Registration>,
    /// The source files that gdb has not heard of yet, and the lines of those that it has.
    unseen: FxHashMap<Assembly, symbols::Lines>,
    stand_ins: Vec<StandIn>,
}

impl Debugger {
    pub fn start() -> std::io::Result<Arc<Debugger>> {
        let debugger = Arc::<Debugger>::default();
        let weak = Arc::downgrade(&debugger);
        let catch_up = move || {
            while weak.upgrade().map(|debugger| debugger.hand_over(&mut debugger.state.lock(), &[])).is_some() {
                std::thread::sleep(PATIENCE);
            }
        };
        std::thread::Builder::new().name("ilrun debugger".to_owned()).spawn(catch_up).map(|_| debugger)
    }

    fn hand_over(&self, state: &mut State, sections: &[elf::Section]) {
        if !state.waiting.is_empty() {
            state.registrations.push(gdb::Registration::new(elf::file(&state.waiting, sections)));
            state.waiting.clear();
            self.is_behind.store(false, Relaxed);
        }
    }
}

impl Observer for Debugger {
    fn observe(&self, event: Event) {
        let Event::Compiled(code, _) = event else { return };
        let state = &mut *self.state.lock();
        state.waiting.push((code.unit.to_string(), code.addresses.clone()));
        self.is_behind.store(true, Relaxed);
        match state.dwarf(code) {
            Ok(Some(sections)) => self.hand_over(state, &sections),
            Ok(None) => {}
            Err(cause) => eprintln!("ilrun: warning: the debugger gets no source for {}: {cause}", code.unit),
        }
    }

    fn before_call(&self, callee: Method) {
        if self.is_behind.load(Relaxed) {
            let state = &mut *self.state.lock();
            if state.symbols.has(callee.owner.assembly) {
                self.hand_over(state, &[]);
            }
        }
    }
}

impl State {
    fn dwarf(&mut self, code: &Compilation) -> Result<Option<Vec<elf::Section>>> {
        let (Some(source), Some(layout)) = (self.symbols.source_of(code.unit.method)?, &code.layout) else {
            return Ok(None);
        };
        let assembly = code.unit.method.owner.assembly;
        let unseen = match self.unseen.entry(assembly) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(place) => place.insert(self.symbols.lines_of(assembly)?),
        };
        for (document, path) in &source.documents {
            self.stand_ins.extend(unseen.remove(document).map(|lines| StandIn::new(path, &lines)).transpose()?);
        }
        function::describe(code, layout, &source, &mut self.types, &mut self.symbols).map(Some)
    }
}
