//! `host.rs` and `host.c` were written against the first release, and are never edited. `capi/check` runs the one in C.

#[rustfmt::skip]
mod host;

use std::process::Command;

const NAME: &str = "a_host_of_the_first_release_prints_the_same";
const AS_HOST: &str = "ILRUN_TEST_AS_HOST";

/// The host prints to the process's own output, so the test runs itself again to read that.
#[test]
fn a_host_of_the_first_release_prints_the_same() {
    if std::env::var_os(AS_HOST).is_some() {
        return host::main().unwrap();
    }
    ilrun_sdk::Locator::from_env().set_up().unwrap();
    let mut itself = Command::new(std::env::current_exe().unwrap());
    let run = itself.args([NAME, "--exact", "--nocapture", "--test-threads=1"]).env(AS_HOST, "1").output().unwrap();
    let [stdout, stderr] = [&run.stdout, &run.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(run.status.success() && stdout.contains(include_str!("host.rs.expected")), "{stdout}\n{stderr}");
}
