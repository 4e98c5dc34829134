//! The IR that a compiler has lately unpacked, with its analyses. Popular callees are inlined again and again, but to keep
//! all that was ever compiled would take more memory than the code does.

use super::flow::Flow;
use ilrun_ir::{Body, OpenBody};
use ilrun_vm::{Method, Ptr, Result};
use rustc_hash::FxHashMap;
use std::sync::Arc;

/// In instructions of the IR.
const MAX_SIZE: usize = 8000;

#[derive(Default)]
pub struct Bodies {
    open: FxHashMap<Method, (Box<OpenBody>, Option<Arc<Flow>>)>,
    size: usize,
    has_collectible: bool,
}

impl Bodies {
    /// The pointer is for the graph that is being built, and must not outlast that.
    pub(super) fn open(&mut self, method: Method) -> Result<Ptr<Body>> {
        if !self.open.contains_key(&method) {
            let body = Box::new(OpenBody::prepare(method)?);
            self.size += body.size();
            self.has_collectible |= method.is_collectible();
            self.open.insert(method, (body, None));
        }
        // SAFETY: the body stays in its box until `trim`, which is not called while a builder has borrowed this.
        Ok(unsafe { Ptr::to(&**self.open[&method].0) })
    }

    /// That of the whole of a body which it has opened.
    pub(super) fn flow_of(&mut self, body: &Body) -> Arc<Flow> {
        let (_, flow) = self.open.get_mut(&body.method).expect("every body of a builder's comes from here");
        flow.get_or_insert_with(|| Arc::new(Flow::new(body, None))).clone()
    }

    /// Comes after each compilation, since a method may then be freed.
    pub fn trim(&mut self) {
        if self.size > MAX_SIZE {
            *self = Bodies::default();
        } else if std::mem::take(&mut self.has_collectible) {
            self.open.retain(|method, _| !method.is_collectible());
        }
    }
}
