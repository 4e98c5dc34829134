//! What a reader of the results needs to know of the machine.

use std::fs;

/// Each fact with its name. One that the system does not tell is left out.
pub fn describe_machine() -> Vec<(&'static str, String)> {
    let read = |path| Some(fs::read_to_string(path).ok()?.trim().to_owned());
    let entry = |path, key| {
        let text = read(path)?;
        Some(text.lines().find(|line| line.starts_with(key))?.split_once(':')?.1.trim().to_owned())
    };
    let facts = [
        ("processor", entry("/proc/cpuinfo", "model name")),
        ("architecture", Some(std::env::consts::ARCH.to_owned())),
        ("cores", std::thread::available_parallelism().ok().map(|cores| cores.to_string())),
        ("governor", read("/sys/devices/system/cpu/cpu0/cpufreq/scaling_governor")),
        ("memory", entry("/proc/meminfo", "MemTotal")),
        ("kernel", read("/proc/sys/kernel/osrelease")),
        ("load", read("/proc/loadavg").and_then(|loads| Some(loads.split(' ').next()?.to_owned()))),
    ];
    facts.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
}
