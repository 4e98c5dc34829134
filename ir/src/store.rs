//! What the front end asks of the cache, which lies above this crate.

use crate::{PackedIr, Profile};
use ilrun_vm::{Method, Runtime};
use std::sync::Arc;

/// Has IR from earlier runs.
pub trait IrStore: Send + Sync {
    /// Given what has just been translated, it gives only the same again.
    fn recall(&self, method: Method, translated: Option<&PackedIr>) -> Option<Recalled<'_>>;

    /// What it has given under this number. That loads nothing more, so the world may be stopped.
    fn recall_again(&self, number: u32) -> PackedIr;

    /// Whether it would keep the bytecode of IR that it has given without any.
    fn wants_bytecode(&self) -> bool;

    fn keep_bytecode(&self, number: u32, bytecode: Vec<u8>);
}

pub struct Recalled<'a> {
    pub ir: PackedIr,
    pub profile: Profile,
    pub number: u32,
    /// What the interpreter has made of this IR.
    pub bytecode: Option<&'a [u8]>,
}

pub(crate) fn store_of(method: &Method) -> Option<&dyn IrStore> {
    method.runtime().ir_store.get()?.downcast_ref::<Arc<dyn IrStore>>().map(Arc::as_ref)
}

/// Has a runtime ask a store before it translates any method, and afterwards.
pub fn use_store(runtime: &Runtime, store: Arc<dyn IrStore>) {
    runtime.ir_store.get_or_init(|| Box::new(store));
}
