//! Tests the collector alone, through its public interface and a mock object model.

mod allocation;
mod finalization;
mod handles;
mod mock;
mod shadow;
mod tracing;
