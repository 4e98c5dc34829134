//! Finding and installing .NET, on made-up installations and with a mock installer.

use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, thread};

use ilrun_sdk::{Error, Framework, Locator};
use tempfile::TempDir;

/// A machine with an empty PATH and cache.
struct Machine {
    dir: TempDir,
    locator: Locator,
}

impl Machine {
    fn new() -> Self {
        let dir = TempDir::new_in(Path::new(env!("CARGO_TARGET_TMPDIR")).canonicalize().unwrap()).unwrap();
        fs::create_dir(dir.path().join("bin")).unwrap();
        Self { locator: Self::locator_in(dir.path()), dir }
    }

    fn locator_in(dir: &Path) -> Locator {
        Locator { path: vec![dir.join("bin")], cache: Some(dir.join("cache")), ..Locator::default() }
    }

    fn with_tools(names: &[&str]) -> Self {
        let machine = Self::new();
        for &name in names {
            let tool =
                if name == "bash" { "/bin/sh" } else { concat!(env!("CARGO_MANIFEST_DIR"), "/tests/mocks/installer") };
            symlink(tool, machine.path("bin").join(name)).unwrap();
        }
        machine
    }

    fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    fn write(&self, name: &str, contents: &str) -> PathBuf {
        let file = self.path(name);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(&file, contents).unwrap();
        file
    }

    fn add_framework(&self, root: &str, version: &str) -> PathBuf {
        let dir = format!("{root}/shared/Microsoft.NETCore.App/{version}");
        self.write(&format!("{dir}/System.Private.CoreLib.dll"), "");
        self.path(&dir)
    }

    fn calls(&self) -> Vec<String> {
        fs::read_to_string(self.path("bin/calls")).unwrap_or_default().lines().map(String::from).collect()
    }

    fn installed(&self) -> Vec<String> {
        let entries = fs::read_dir(self.path("cache/dotnet")).unwrap();
        entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).filter(|name| name != "lock").collect()
    }
}

#[test]
fn the_newest_complete_patch_wins() {
    let mut machine = Machine::new();
    machine.locator.dotnet_root = Some(machine.path("net"));
    for version in ["9.0.30", "10.0.9", "10.0.12-rc.1", "10.1.0", "11.0.0", "backup"] {
        machine.add_framework("net", version);
    }
    let newest = machine.add_framework("net", "10.0.12");
    machine.write("net/shared/Microsoft.NETCore.App/10.0.13/.version", "");
    assert_eq!(machine.locator.framework().unwrap().dir(), newest);
}

#[test]
fn installations_are_tried_in_order() {
    let mut machine = Machine::new();
    machine.locator.dotnet_root = Some(machine.path("chosen"));
    let registration = machine.write("install_location", &format!("{}\n", machine.path("registered").display()));
    machine.locator.places = vec![registration, machine.path("usual")];
    let host = machine.write("on-path/dotnet", "");
    fs::set_permissions(&host, fs::Permissions::from_mode(0o755)).unwrap();
    symlink(host, machine.path("bin/dotnet")).unwrap();

    let roots = ["chosen", "on-path", "registered", "usual", "cache/dotnet/10.0/lib/dotnet"];
    for framework in roots.map(|root| machine.add_framework(root, "10.0.0")) {
        assert_eq!(machine.locator.framework().unwrap().dir(), framework);
        fs::remove_dir_all(framework).unwrap();
    }
    assert!(matches!(machine.locator.framework(), Err(Error::NoFramework { .. })));
}

#[test]
fn a_failed_search_lists_other_versions_and_the_cure() {
    let mut machine = Machine::new();
    machine.locator.places = vec![machine.path("old"), machine.path("new")];
    let others = [machine.add_framework("old", "8.0.11"), machine.add_framework("new", "11.0.0")];
    let message = machine.locator.framework().unwrap_err().to_string();
    for part in [others[0].to_str().unwrap(), others[1].to_str().unwrap(), "--setup"] {
        assert!(message.contains(part), "{message}");
    }

    machine.write("old/sdk/8.0.404/Roslyn/bincore/csc.dll", "");
    let message = machine.locator.sdk().unwrap_err().to_string();
    assert!(message.contains("found 8.0.404") && message.contains("--setup"), "{message}");
}

#[test]
fn a_named_framework_needs_only_corelib_of_the_right_version() {
    let machine = Machine::new();
    let dir = machine.path("any name");
    assert!(matches!(Framework::at(&dir), Err(Error::NotAFramework(_))));
    machine.write("any name/System.Private.CoreLib.dll", "");
    assert_eq!(Framework::at(&dir).unwrap().dir(), dir);
    machine.write("any name/.version", "0123abcd\r\n10.0.12\r\n");
    assert_eq!(Framework::at(&dir).unwrap().dir(), dir);
    machine.write("any name/.version", "0123abcd\r\n9.0.4\r\n");
    assert!(Framework::at(&dir).unwrap_err().to_string().contains("this is .NET 9.0.4"));
}

#[test]
fn set_up_uses_the_first_installer_that_is_there() {
    let conda = "create --yes --override-channels --channel conda-forge";
    let script = "dotnet-install.sh --channel 10.0";
    let cases: [(&[&str], &[&str]); 4] = [
        (&["micromamba", "conda", "curl", "bash"], &[&format!("micromamba {conda}")]),
        (&["conda", "curl", "bash"], &[&format!("conda {conda}")]),
        (&["curl", "wget", "bash"], &["curl", script]),
        (&["wget", "bash"], &["wget", script]),
    ];
    for (tools, expected) in cases {
        let machine = Machine::with_tools(tools);
        assert_eq!(machine.locator.set_up().unwrap().version().to_string(), "10.0.100");
        assert!(machine.locator.framework().unwrap().dir().starts_with(machine.path("cache")));
        let calls = machine.calls();
        assert_eq!(calls.len(), expected.len(), "{calls:?}");
        assert!(calls.iter().zip(expected).all(|(call, start)| call.starts_with(start)), "{calls:?}");
    }
    assert!(matches!(Machine::with_tools(&["bash"]).locator.set_up(), Err(Error::NoInstaller)));
}

/// What reaches the streams shows only from outside, so this test runs itself in another process for each machine.
#[test]
fn set_up_shows_its_own_progress_and_not_the_installers() {
    const NAME: &str = "set_up_shows_its_own_progress_and_not_the_installers";
    if let Some(dir) = env::var_os("MACHINE_TO_SET_UP") {
        Machine::locator_in(dir.as_ref()).set_up().unwrap();
        return;
    }
    for (tools, start) in [
        (&["micromamba"][..], "with BIN/micromamba\n"),
        (&["curl", "bash"], "with https://dot.net/v1/dotnet-install.sh\nilrun: fetching that script with BIN/curl\n"),
    ] {
        let machine = Machine::with_tools(tools);
        let mut again = Command::new(env::current_exe().unwrap());
        let ended = again.args(["--exact", NAME]).env("MACHINE_TO_SET_UP", machine.dir.path()).output().unwrap();
        let [stdout, stderr] = [ended.stdout, ended.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert!(ended.status.success() && !stdout.contains("activate"), "{stdout}");
        let expected = format!(
            "ilrun: installing the .NET 10 SDK into {} {}\
             ilrun: downloading and unpacking the SDK, which may take a few minutes\n\
             ilrun: the .NET 10 SDK is installed\n",
            machine.locator.sdk().unwrap().root().display(),
            start.replace("BIN", machine.path("bin").to_str().unwrap())
        );
        assert_eq!(stderr, expected);
    }
}

#[test]
fn set_up_installs_nothing_when_an_sdk_is_there() {
    let mut machine = Machine::with_tools(&["micromamba"]);
    machine.locator.dotnet_root = Some(machine.path("net"));
    machine.add_framework("net", "10.0.0");
    machine.write("net/dotnet", "");
    machine.write("net/sdk/10.0.200/Roslyn/bincore/csc.dll", "");
    assert_eq!(machine.locator.set_up().unwrap().root(), machine.path("net"));
    assert_eq!(machine.calls(), [""; 0]);
}

#[test]
fn a_failed_set_up_leaves_nothing_and_can_be_repeated() {
    for (fault, words) in [("bin/fail", "failed (exit status: 1)"), ("bin/stop-short", "finished without")] {
        let machine = Machine::with_tools(&["micromamba"]);
        let switch = machine.write(fault, "");
        let message = machine.locator.set_up().unwrap_err().to_string();
        assert!(message.contains("micromamba") && message.contains(words), "{message}");
        assert_eq!(machine.installed(), [""; 0]);
        let lines: Vec<_> = message.lines().collect();
        assert_eq!(lines[1..3], ["  (63 earlier lines are left out)", "  Linking package 64"], "{message}");
        assert_eq!([lines[39], lines[41]], ["  Unpacking 100%", "  A warning from micromamba"], "{message}");

        fs::remove_file(switch).unwrap();
        machine.locator.set_up().unwrap();
    }
}

#[test]
fn set_up_clears_what_was_interrupted_or_damaged() {
    let machine = Machine::with_tools(&["micromamba"]);
    machine.add_framework("cache/dotnet/partial-killed/prefix/lib/dotnet", "10.0.0");
    machine.write("cache/dotnet/10.0/lib/dotnet/dotnet", "");
    assert!(machine.locator.framework().is_err());
    machine.locator.set_up().unwrap();
    assert_eq!(machine.installed(), ["10.0"]);
}

#[test]
fn concurrent_set_ups_install_once() {
    let machine = Machine::with_tools(&["micromamba"]);
    thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| machine.locator.set_up().unwrap());
        }
    });
    assert_eq!(machine.calls().len(), 1);
    assert_eq!(machine.installed(), ["10.0"]);
}
