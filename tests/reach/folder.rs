//! The files of a bundle: what comes along from beside the program, and what survives bundling again.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::PathBuf;

use crate::support::{Run, Sandbox};
use crate::{bundle, launcher, program};

/// Puts the program `reads` in the folder `app`.
pub fn application(sandbox: &Sandbox, database: &str) -> PathBuf {
    let config = serde_json::json!({"runtimeOptions": {"configProperties": {"Database": database}}});
    put(sandbox, &[("app/reads.runtimeconfig.json", &config.to_string())]);
    fs::copy(program("reads"), sandbox.path("app/reads.dll")).unwrap();
    sandbox.path("app/reads.dll")
}

fn put(sandbox: &Sandbox, files: &[(&str, &str)]) {
    for (name, text) in files {
        fs::create_dir_all(sandbox.path(name).parent().unwrap()).unwrap();
        fs::write(sandbox.path(name), text).unwrap();
    }
}

fn chmod(sandbox: &Sandbox, modes: &[(&str, u32)]) {
    modes
        .iter()
        .for_each(|&(name, mode)| fs::set_permissions(sandbox.path(name), Permissions::from_mode(mode)).unwrap());
}

#[track_caller]
fn assert_modes(sandbox: &Sandbox, modes: &[(&str, u32)]) {
    for &(name, mode) in modes {
        let found = fs::metadata(sandbox.path(name)).unwrap().mode() & 0o777;
        assert!(found == mode, "{name} has mode {found:o}");
    }
}

#[test]
fn all_that_lies_beside_the_program_comes_along() {
    let sandbox = Sandbox::new();
    let app = application(&sandbox, "scratch");
    let files = [("app/.env", "1"), ("app/runtimes/any/native/liba.so.1", "2"), ("app/de/reads.resources.dll", "3")];
    put(&sandbox, &files);
    put(&sandbox, &[("elsewhere/page", "4"), ("app/.git/HEAD", ""), ("app/keys/secret", ""), ("app/tool", "")]);
    put(&sandbox, &[("app/older/ilrun-bundle.json", ""), ("app/reads", "an apphost")]);
    fs::create_dir(sandbox.path("app/logs")).unwrap();
    symlink(sandbox.path(files[1].0), sandbox.path("app/de/liba.so")).unwrap();
    symlink("../elsewhere", sandbox.path("app/www")).unwrap();
    chmod(
        &sandbox,
        &[("app", 0o700), ("app/.env", 0o600), ("app/tool", 0o755), ("app/reads", 0o755), ("app/logs", 0o770)],
    );

    assert!(bundle(&sandbox, &app, &["--exclude", "kyes"]).exits(125).stderr.contains("kyes names nothing"));
    bundle(&sandbox, &app, &["--exclude", "./keys/"]).exits(0);
    ["app", "elsewhere"].iter().for_each(|folder| fs::remove_dir_all(sandbox.path(folder)).unwrap());
    let names = [".env", "de/liba.so", "de/reads.resources.dll", "www/page"];
    Run::of(launcher(&sandbox, "reads").args(names)).exits(0).prints("1\n2\n3\n4\nscratch\n");
    assert!(sandbox.path("out/de/liba.so").is_symlink());
    assert!(["out/.git", "out/keys", "out/older"].iter().all(|name| !sandbox.path(name).exists()));
    assert_modes(&sandbox, &[("out", 0o700), ("out/.env", 0o600), ("out/tool", 0o755), ("out/logs", 0o770)]);
    assert_modes(&sandbox, &[("out/ilrun-bundle.digests.json", 0o600)]);
}

#[test]
fn a_shared_folder_is_not_taken_for_content() {
    let sandbox = Sandbox::new();
    let app = application(&sandbox, "scratch");
    put(&sandbox, &[("app/another-users", "")]);
    chmod(&sandbox, &[("app", 0o1777)]);
    assert!(bundle(&sandbox, &app, &[]).exits(125).stderr.contains("--no-content"));
    bundle(&sandbox, &app, &["--no-content"]).exits(0);
    assert!(!sandbox.path("out/another-users").exists());
    Run::of(&mut launcher(&sandbox, "reads")).exits(0).prints("scratch\n");
}

#[test]
fn bundling_again_keeps_edits_additions_and_modes() {
    let sandbox = Sandbox::new();
    let app = application(&sandbox, "scratch");
    put(&sandbox, &[("app/edited", "1"), ("app/updated", "1"), ("app/gone/plain", "1"), ("app/gone/edited", "1")]);
    bundle(&sandbox, &app, &[]).exits(0);

    put(
        &sandbox,
        &[("out/edited", "mine"), ("out/gone/edited", "also"), ("out/data/added", "new"), ("app/updated", "2")],
    );
    fs::remove_dir_all(sandbox.path("app/gone")).unwrap();
    let modes = [("out", 0o750), ("out/updated", 0o640), ("out/data", 0o700)];
    chmod(&sandbox, &modes);
    let check = |expected| {
        let names = ["edited", "gone/edited", "data/added", "updated"];
        Run::of(launcher(&sandbox, "reads").args(names)).exits(0).prints(expected);
        assert_modes(&sandbox, &modes);
    };
    for _ in 0..2 {
        assert!(bundle(&sandbox, &app, &[]).exits(0).stderr.contains("keeps your edit of edited"));
        check("mine\nalso\nnew\n2\nscratch\n");
    }
    assert!(!sandbox.path("out/gone/plain").exists());

    put(&sandbox, &[("app/edited", "theirs"), ("app/data", "a file now"), ("app/updated", "3")]);
    assert!(bundle(&sandbox, &app, &[]).exits(125).stderr.contains(":\n  data\n  data/added\n  edited\nNothing"));
    check("mine\nalso\nnew\n2\nscratch\n");
}

#[test]
fn a_folder_that_is_no_bundle_is_spared_and_a_failure_leaves_nothing() {
    let (sandbox, hello) = (Sandbox::new(), program("hello"));
    put(&sandbox, &[("out/notes", "mine")]);
    assert!(bundle(&sandbox, &hello, &[]).exits(125).stderr.contains("is not a bundle"));
    assert_eq!(fs::read_to_string(sandbox.path("out/notes")).unwrap(), "mine");

    fs::remove_dir_all(sandbox.path("out")).unwrap();
    bundle(&sandbox, &hello, &["--keep", "Absent"]).exits(125);
    bundle(&sandbox, &hello, &["--exclude", "absent"]).exits(125);
    assert_eq!(fs::read_dir(sandbox.path("")).unwrap().count(), 0);
}
