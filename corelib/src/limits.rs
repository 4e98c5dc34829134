//! How many processors and how much memory the process may use, given the machine, its control group and its settings.

use std::fs;
use std::path::{Path, PathBuf};

const CGROUP_ROOT: &str = "/sys/fs/cgroup";

/// Reads the process's control groups.
struct Groups<'a> {
    root: &'a Path,
    /// The text of `/proc/self/cgroup`.
    membership: String,
}

impl Groups<'_> {
    fn current() -> Groups<'static> {
        Groups { root: Path::new(CGROUP_ROOT), membership: fs::read_to_string("/proc/self/cgroup").unwrap_or_default() }
    }

    /// The folders whose limits apply, and whether they are of version 2.
    fn folders(&self, controller: &str) -> (Vec<PathBuf>, bool) {
        let path_for = |wanted: &str| {
            self.membership.lines().find_map(|line| {
                let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
                controllers.split(',').any(|name| name == wanted).then(|| Path::new(path.trim_start_matches('/')))
            })
        };
        let version_1 = path_for(controller);
        let mount = self.root.join(if version_1.is_some() { controller } else { "" });
        let ancestors = version_1.or_else(|| path_for("")).into_iter().flat_map(Path::ancestors);
        (ancestors.map(|path| mount.join(path)).collect(), version_1.is_none())
    }

    fn processors(&self) -> Option<u64> {
        let (folders, is_version_2) = self.folders("cpu");
        let share = |folder: &PathBuf| {
            let (quota, period) = if is_version_2 {
                let text = fs::read_to_string(folder.join("cpu.max")).ok()?;
                let (quota, period) = text.trim().split_once(' ')?;
                (quota.parse().ok()?, period.parse().ok()?)
            } else {
                (number_in(&folder.join("cpu.cfs_quota_us"))?, number_in(&folder.join("cpu.cfs_period_us"))?)
            };
            (period > 0).then(|| u64::div_ceil(quota, period))
        };
        folders.iter().filter_map(share).min()
    }

    fn memory(&self) -> Option<u64> {
        let (folders, is_version_2) = self.folders("memory");
        let file = if is_version_2 { "memory.max" } else { "memory.limit_in_bytes" };
        folders.iter().filter_map(|folder| number_in(&folder.join(file))).min()
    }
}

/// None if the file is missing or says that there is no limit.
fn number_in(file: &Path) -> Option<u64> {
    fs::read_to_string(file).ok()?.trim().parse().ok()
}

pub(crate) fn variable(name: &str) -> Option<String> {
    ["DOTNET", "COMPlus"]
        .iter()
        .find_map(|prefix| std::env::var(format!("{prefix}_{name}")).ok().filter(|text| !text.is_empty()))
}

pub fn processor_count() -> u32 {
    if let Some(count @ 1..=0xFFFF) = variable("PROCESSOR_COUNT").and_then(|text| text.parse().ok()) {
        return count;
    }
    // SAFETY: an empty set is all zeros, and the call writes no more than its size.
    let allowed = unsafe {
        let mut set = std::mem::zeroed();
        match libc::sched_getaffinity(0, size_of_val(&set), &mut set) {
            0 => libc::CPU_COUNT(&set) as u64,
            _ => libc::sysconf(libc::_SC_NPROCESSORS_ONLN) as u64,
        }
    };
    Groups::current().processors().map_or(allowed, |share| share.min(allowed)).max(1) as u32
}

fn pages(kind: libc::c_int) -> u64 {
    // SAFETY: `sysconf` has no preconditions.
    unsafe { libc::sysconf(kind) as u64 * libc::sysconf(libc::_SC_PAGESIZE) as u64 }
}

/// The control group's limit, if that is less than the machine has.
fn container_memory() -> Option<u64> {
    Groups::current().memory().filter(|&limit| limit < pages(libc::_SC_PHYS_PAGES))
}

/// What the process is to take for all the memory there is, if that is not the machine's.
fn restricted_memory() -> Option<u64> {
    let stated = variable("GCTotalPhysicalMemory").map(|text| leading_number(&text, 16));
    stated.filter(|&bytes| bytes != 0).or_else(container_memory)
}

pub fn total_memory() -> u64 {
    restricted_memory().unwrap_or_else(|| pages(libc::_SC_PHYS_PAGES))
}

/// In a container, what this process holds; else what the whole machine cannot spare.
pub fn used_memory() -> u64 {
    let kilobytes = |file, label: &str| {
        let text = fs::read_to_string(file).ok()?;
        text.lines().find_map(|line| line.strip_prefix(label)?.split_whitespace().next()?.parse::<u64>().ok())
    };
    let resident = container_memory().and_then(|_| kilobytes("/proc/self/status", "VmRSS:"));
    resident.map(|size| size << 10).unwrap_or_else(|| {
        let available = kilobytes("/proc/meminfo", "MemAvailable:").map(|size| size << 10);
        pages(libc::_SC_PHYS_PAGES).saturating_sub(available.unwrap_or_else(|| pages(libc::_SC_AVPHYS_PAGES)))
    })
}

/// Reads as much of a number as there is, as dotnet does with `strtoull`. `0x` makes it hexadecimal, and a leading zero
/// makes a decimal one octal.
pub(crate) fn leading_number(text: &str, radix: u32) -> u64 {
    let text = text.trim_start().trim_start_matches('+');
    let (digits, radix) = match text.as_bytes() {
        [b'0', b'x' | b'X', ..] => (&text[2..], 16),
        [b'0', ..] if radix == 10 => (text, 8),
        _ => (text, radix),
    };
    let digits = digits.chars().map_while(|digit| digit.to_digit(radix));
    digits.fold(0, |number: u64, digit| number.saturating_mul(radix.into()).saturating_add(digit.into()))
}

/// The most that the managed heap may take: `GCHeapHardLimit` and its kin, from the environment or the app's
/// properties, or else three quarters of a container's memory. There is one heap, so the limits for dotnet's three add up.
pub fn heap_limit(properties: &[(String, String)]) -> Option<usize> {
    const SMALLEST_IN_CONTAINER: u64 = 20 << 20;
    const ADDRESS_SPACE: u64 = 1 << 47;
    let setting = |suffix: &str| {
        let key = format!("System.GC.HeapHardLimit{suffix}");
        let property = || properties.iter().rfind(|(known, _)| *known == key).map(|(_, text)| leading_number(text, 10));
        let inherited = variable(&format!("GCHeapHardLimit{suffix}")).map(|text| leading_number(&text, 16));
        inherited.or_else(property).filter(|&value| value != 0)
    };
    let share = |suffix: &str| {
        let percent = setting(&format!("{suffix}Percent")).filter(|&percent| percent < 100)?;
        Some(total_memory().saturating_mul(percent) / 100)
    };
    let of_each_heap =
        |limit: &dyn Fn(&str) -> _| ["SOH", "LOH", "POH"].into_iter().filter_map(limit).reduce(u64::saturating_add);
    let limit = of_each_heap(&setting)
        .or_else(|| of_each_heap(&share))
        .or_else(|| setting(""))
        .or_else(|| share(""))
        .or_else(|| restricted_memory().map(|limit| (limit / 4 * 3).max(SMALLEST_IN_CONTAINER)));
    limit.filter(|&bytes| bytes < ADDRESS_SPACE).map(|bytes| bytes as usize)
}

/// Whether full collections may run beside the program: `gcConcurrent` in the environment, or else the app's property.
pub fn allows_concurrent_collection(properties: &[(String, String)]) -> bool {
    let property = properties.iter().rfind(|(name, _)| name == "System.GC.Concurrent");
    let inherited = variable("gcConcurrent").map(|text| leading_number(&text, 16) != 0);
    inherited.unwrap_or_else(|| property.is_none_or(|(_, text)| text == "true" || leading_number(text, 10) != 0))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn limits(membership: &str, files: &[(&str, &str)]) -> (Option<u64>, Option<u64>) {
        let root = tempfile::tempdir().unwrap();
        for (name, text) in files {
            let path = root.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        let groups = Groups { root: root.path(), membership: membership.into() };
        (groups.processors(), groups.memory())
    }

    #[test]
    fn the_tightest_ancestor_decides_and_a_share_rounds_up() {
        let files = [
            ("a/b/cpu.max", "max 100000\n"),
            ("a/cpu.max", "150000 100000\n"),
            ("a/b/memory.max", "4096\n"),
            ("a/memory.max", "8192\n"),
            ("memory.max", "max\n"),
        ];
        assert_eq!(limits("0::/a/b\n", &files), (Some(2), Some(4096)));
    }

    #[test]
    fn version_1_is_read_at_the_mount_when_the_path_is_the_hosts() {
        let files = [
            ("cpu/cpu.cfs_quota_us", "300000\n"),
            ("cpu/cpu.cfs_period_us", "100000\n"),
            ("memory/memory.limit_in_bytes", "512\n"),
        ];
        assert_eq!(limits("4:memory:/docker/x\n3:cpu,cpuacct:/docker/x\n0::/\n", &files), (Some(3), Some(512)));
    }

    #[test]
    fn numbers_are_read_as_far_as_they_go() {
        for text in ["200", " +200", "200.0", "200 bytes", "0xc8", "0XC8", "0310"] {
            assert_eq!(leading_number(text, 10), 200, "{text}");
        }
        assert_eq!(["C8", "0XC8h", "0c8", "none"].map(|text| leading_number(text, 16)), [200, 200, 200, 0]);
        assert_eq!(leading_number(&"9".repeat(30), 10), u64::MAX);
    }

    #[test]
    fn no_quota_is_no_limit() {
        let files = [("cpu/cpu.cfs_quota_us", "-1\n"), ("cpu/cpu.cfs_period_us", "100000\n")];
        assert_eq!(limits("3:cpu:/\n", &files), (None, None));
        assert_eq!(limits("", &[]), (None, None));
    }
}
