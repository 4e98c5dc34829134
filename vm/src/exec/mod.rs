//! Running managed code: threads, calls between the tiers, allocation, and exceptions.

pub(crate) mod abi;
mod allocation;
pub(crate) mod budget;
pub(crate) mod c_side;
pub(crate) mod call;
pub(crate) mod census;
pub(crate) mod code_map;
pub(crate) mod collection;
pub(crate) mod exceptions;
pub(crate) mod foreign;
pub(crate) mod helpers;
pub(crate) mod inspection;
pub(crate) mod invoke;
pub(crate) mod roots;
pub(crate) mod safepoint;
pub(crate) mod sampling;
mod stack_text;
pub(crate) mod stack_walk;
pub(crate) mod stop;
pub(crate) mod thread;
pub(crate) mod type_init;
