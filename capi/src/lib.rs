//! The C API: a thin layer over the Rust one, from which cbindgen writes `include/ilrun.h`.
//!
//! Pointers to single things are references and boxes here, so only [`foreign`] and [`value`] read raw memory. A
//! script's signatures are not known when C is compiled, so values are tagged, and checked as they cross.
#![expect(non_camel_case_types, reason = "these are the names in C")]

mod api;
mod build;
mod call;
mod engine;
mod error;
mod event;
mod foreign;
mod host_object;
mod inspection;
mod instance;
mod options;
mod promise;
mod unloading;
mod value;
