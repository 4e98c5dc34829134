//! Stops a build for an unsupported system with one message. This runs before any crate that would fail there.

use std::env;

fn main() {
    let setting = |name| env::var(name).unwrap_or_default();
    if (&*setting("CARGO_CFG_TARGET_OS"), &*setting("CARGO_CFG_TARGET_ARCH")) != ("linux", "x86_64") {
        println!("cargo::error=ilrun runs on x86-64 Linux only, so it cannot be built for {}", setting("TARGET"));
    }
    println!("cargo::rerun-if-changed=build.rs");
}
