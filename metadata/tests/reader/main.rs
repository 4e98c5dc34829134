//! Tests the reader through its public interface, on bytes that the tests make.

mod code;
mod drafts;
mod images;
mod sample;
mod signatures;

use proptest::test_runner::{Config, RngSeed};

fn seeded() -> Config {
    Config { cases: 1000, rng_seed: RngSeed::Fixed(335), failure_persistence: None, ..Config::default() }
}

fn cause<T: std::fmt::Debug>(result: ilrun_metadata::Result<T>) -> String {
    result.unwrap_err().to_string()
}
