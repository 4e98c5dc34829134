//! Stops a build for an unsupported system with one message. This runs before any crate that would fail there.

use std::env;

fn main() {
    let setting = |name| env::var(name).unwrap_or_default();
    let system = ["OS", "ARCH", "ENDIAN", "POINTER_WIDTH"].map(|part| setting(format!("CARGO_CFG_TARGET_{part}")));
    if !matches!(system.each_ref().map(String::as_str), ["linux", "x86_64" | "aarch64", "little", "64"]) {
        let target = setting("TARGET".into());
        println!("cargo::error=ilrun runs on x86-64 and AArch64 Linux only, so it cannot be built for {target}");
    }
    println!("cargo::rustc-check-cfg=cfg(loom)");
    println!("cargo::rerun-if-changed=build.rs");
}
