//! Tells the collector which words of an interpreter frame to look at.
//!
//! A method's maps are made when a collection first finds it on a stack, so most methods never pay for any.
//!
//! Many programs lean, unknowingly, on dotnet's unoptimised code, in which a variable keeps its object until the method
//! returns: a `Timer` in `Main`, say. So variables are kept here for as long as they would be there: while the method
//! is cold, and always in an assembly that was built for debugging. A debugger may read any variable of a
//! method that it follows, so those are kept too.

use crate::code::Code;
use crate::emit::Origin;
use crate::frame::Header;
use crate::{Interpreter, Role};
use ilrun_ir::{BlockId, Body, Liveness, PackedBody, is_optimized};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

pub struct Maps {
    liveness: Liveness,
    is_optimized: bool,
    known: Mutex<FxHashMap<State, Box<[Range<u32>]>>>,
}

/// All about a frame that its map depends on.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct State {
    instruction: u32,
    is_replaced: bool,
    keeps_variables: bool,
}

impl Interpreter {
    /// Visits the addresses in a frame that may hold pointers which are still needed.
    pub(crate) fn trace(&self, header: &Header, visit: &mut dyn FnMut(Range<usize>)) {
        // A filter works on its method's frame, whose map covers that.
        if header.is_filter {
            return;
        }
        let (code, locals) = (header.code, header.locals.0 as usize);
        let body = PackedBody::kept(code.body);
        let maps = code.maps.get_or_init(|| Box::new(Maps::new(&body)));
        let keeps_variables = !maps.is_optimized || (!header.is_replaced && self.is_cold(&code, &body));
        let state = State { instruction: header.origin().offset, is_replaced: header.is_replaced, keeps_variables };
        let mut known = maps.known.lock();
        for offsets in known.entry(state).or_insert_with(|| maps.make(&body, header.origin(), state)) {
            visit(locals + offsets.start as usize..locals + offsets.end as usize);
        }
    }

    /// Whether dotnet would be running the method unoptimised. The framework comes precompiled there.
    fn is_cold(&self, code: &Code, body: &Body) -> bool {
        !body.method.owner.assembly.is_framework
            && match &self.role {
                Role::FirstTier(thresholds, _) => {
                    !code.was_requested.load(Relaxed)
                        && code
                            .loops()
                            .iter()
                            .all(|state| body.profile.count_in_this_run(state.header) < thresholds.iterations)
                }
                // Nothing is counted, so any loop may be a long one.
                Role::Only | Role::Fallback => body.blocks.values().all(|block| block.loop_end.is_none()),
            }
    }
}

impl Maps {
    fn new(body: &Body) -> Maps {
        let is_debugged = body.method.runtime().debugger.get().is_some_and(|debugger| debugger.follows(body.method));
        let is_optimized = is_optimized(body.method.owner.assembly) && !is_debugged;
        Maps { liveness: Liveness::new(body), is_optimized, known: Mutex::default() }
    }

    fn make(&self, body: &Body, origin: &Origin, state: State) -> Box<[Range<u32>]> {
        let mut live: Vec<_> =
            self.liveness.at(body, origin.point).map(|offsets| origin.locate(body, offsets)).collect();
        if state.keeps_variables {
            live.extend(self.liveness.within(0..body.locals.end));
        }
        if state.is_replaced {
            self.add_worked_in_place(body, origin.point.block, &mut live);
        }
        live.sort_unstable_by_key(|offsets| offsets.start);
        live.dedup_by(|next, last| (next.start <= last.end).then(|| last.end = last.end.max(next.end)).is_some());
        live.into()
    }

    /// The code of a loop may leave a register in the frame if its address is taken, and can be anywhere in the loop.
    fn add_worked_in_place(&self, body: &Body, header: BlockId, live: &mut Vec<Range<u32>>) {
        let span = body.block(header).loop_span();
        for block in body.blocks.values().filter(|block| span.contains(&block.il_offset)) {
            block.for_each_mention(|reg| {
                if body.reg(reg).is_exposed {
                    live.extend(self.liveness.within(reg.0..reg.0 + 1));
                }
            });
        }
    }
}
