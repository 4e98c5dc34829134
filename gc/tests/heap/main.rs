//! Tests the collector alone, through its public interface and a mock object model.

mod allocation;
mod barrier;
mod cycles;
mod finalization;
mod handles;
mod misuse;
mod mock;
mod shadow;
mod tracing;
