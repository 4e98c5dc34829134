//! The tools, from the outside: what `docs/tools.md` promises.

mod bench;
mod compile_queue;
mod dap;
mod debugger;
mod dis;
mod footprint;
mod port;
mod profiler;
#[allow(dead_code)]
#[path = "../support/mod.rs"]
mod support;
mod trace;
mod unloading;
mod versions;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use ilrun_sdk::Dialect;
use serde_json::Value;
use support::{Run, Sandbox, compile};

/// Names that C# does not allow, and that would end a string or a script if they were not escaped.
const ODD_TYPE: &str = r#"<img src="x">&\'"#;
const ODD_METHOD: &str = r#"</script><b title="odd">"#;

fn beside(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/tools").join(name)
}

impl Sandbox {
    /// Has `shapes.dll`, in which one type and its method have been given the odd names.
    fn with_shapes() -> Sandbox {
        static SHAPES: LazyLock<PathBuf> = LazyLock::new(|| compile(&beside("shapes.cs"), Dialect::Plain));
        let (sandbox, mut image) = (Sandbox::new(), fs::read(&*SHAPES).unwrap());
        for (old, new) in [("OddType_________", ODD_TYPE), ("OddMethod_______________", ODD_METHOD)] {
            let start = image.windows(old.len()).position(|bytes| bytes == old.as_bytes()).unwrap();
            image[start..start + old.len()].copy_from_slice(new.as_bytes());
        }
        fs::write(sandbox.path("shapes.dll"), image).unwrap();
        sandbox
    }

    /// Runs `ilrun` with these words. The cache outlasts the sandbox, so that the harness is compiled once.
    #[track_caller]
    fn run(&self, words: &str) -> Run {
        Run::of(self.ilrun().env("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR")).args(words.split_whitespace()))
    }

    /// `ilrun` as the last argument of another program.
    fn ilrun_under(&self, program: &str, words: &str) -> Command {
        let (ilrun, mut command) = (self.ilrun(), Command::new(program));
        command.envs(ilrun.get_envs().filter_map(|(name, value)| Some((name, value?)))).env_remove("LC_ALL");
        command.current_dir(self.path("")).stdin(Stdio::null()).args(words.split_whitespace()).arg(ilrun.get_program());
        command
    }

    fn json(&self, name: &str) -> Value {
        serde_json::from_slice(&fs::read(self.path(name)).unwrap()).unwrap()
    }
}

#[track_caller]
fn items(array: &Value) -> &[Value] {
    array.as_array().unwrap_or_else(|| panic!("{array} is no array"))
}

/// Requires each of `parts`, in this order.
#[track_caller]
fn has(text: &str, parts: &[&str]) {
    parts.iter().fold(text, |rest, part| {
        rest.split_once(part).unwrap_or_else(|| panic!("no {part:?} in its place in:\n{text}")).1
    });
}
