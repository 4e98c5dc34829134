//! Times ilrun beside dotnet and Mono, and prints the tables of `docs/performance.md`.
//!
//! `cargo bench --bench peers` runs every section, and `cargo bench --bench peers -- kernels pauses` only those. `ILRUN`
//! may name another build to time.

mod large;
mod process;
mod services;

use ilrun_sdk::{Dialect, Locator, Sdk};
use process::{Outcome, median};
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Command;
use tempfile::TempDir;

type Section = fn(&Bench);

const SECTIONS: &[(&str, Section)] = &[
    ("startup", |bench| bench.against_dotnet(&["startup"], "100", 21)),
    ("kernels", |bench| bench.against_dotnet(&["kernels"], "100", 3)),
    ("apps", |bench| bench.against_dotnet(&["apps"], "100", 3)),
    ("heap", |bench| bench.against_dotnet(&["heap"], "300", 3)),
    ("unloading", |bench| bench.against_dotnet(&["unloading"], "300", 3)),
    ("large", |bench| large::programs(bench, Start::First)),
    ("tiering", |bench| bench.against_dotnet(&["tiering"], "100", 3)),
    ("cliffs", |bench| bench.against_dotnet(&["cliffs"], "100", 3)),
    ("scripts", |bench| bench.against_dotnet(&["game_scripts"], "1000", 3)),
    ("mono", |bench| bench.against_mono("kernels", "tiered", &[], "100")),
    ("interpreters", |bench| {
        ["kernels", "game_scripts"].iter().for_each(|it| bench.against_mono(it, "interp", &["--interpreter"], "10"))
    }),
    ("tenfold", |bench| bench.against_dotnet(&["kernels", "apps"], "1000", 1)),
    ("preloading", |bench| bench.against_no_preloading("0,1")),
    ("one-core", |bench| bench.against_no_preloading("0")),
    ("pauses", services::pauses),
    ("web", services::web_api),
    ("warm", warm_starts),
    ("first-run", large::first_runs),
];

fn main() {
    let wanted: Vec<_> = std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    let names: Vec<_> = SECTIONS.iter().map(|&(name, _)| name).collect();
    if let Some(unknown) = wanted.iter().find(|name| !names.contains(&name.as_str())) {
        eprintln!("there is no section {unknown}, only {}", names.join(", "));
        std::process::exit(2);
    }
    let sdk = Locator::from_env().set_up().unwrap_or_else(|error| panic!("{error}"));
    let bench = Bench { sdk, scratch: TempDir::new().unwrap() };
    for (name, section) in SECTIONS {
        if wanted.is_empty() || wanted.iter().any(|wanted| wanted == name) {
            println!("\n## {name}\n");
            section(&bench);
        }
    }
}

fn warm_starts(bench: &Bench) {
    bench.table_of(&["startup"], "100", Table::new(bench, "dotnet", 21, Start::Warm));
    println!();
    large::programs(bench, Start::Warm);
}

/// What ilrun's cache holds when a run is timed.
#[derive(Clone, Copy, PartialEq)]
enum Start {
    /// Nothing.
    First,
    /// What two runs of the program, or more, have left.
    Warm,
}

struct Bench {
    sdk: Sdk,
    scratch: TempDir,
}

impl Bench {
    fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.scratch).env("DOTNET_ROOT", self.sdk.root()).env("LANG", "C.UTF-8").env("TZ", "UTC");
        command.env("ILRUN_CACHE_DIR", self.cache()).env_remove("ILRUN_NO_CACHE");
        command
    }

    fn cache(&self) -> PathBuf {
        self.scratch.path().join("cache")
    }

    fn empty_cache(&self) {
        if self.cache().exists() {
            std::fs::remove_dir_all(self.cache()).unwrap();
        }
    }

    /// Runs ilrun and its peer by turns.
    fn pairs<T>(
        &self,
        count: usize,
        start: Start,
        mut ours: impl FnMut() -> T,
        mut theirs: impl FnMut() -> T,
    ) -> Vec<(T, T)> {
        if start == Start::Warm {
            self.empty_cache();
            (0..2).for_each(|_| _ = ours());
        }
        let timed = |run: &mut dyn FnMut() -> T| {
            if start == Start::First {
                self.empty_cache();
            }
            run()
        };
        (0..count).map(|_| (timed(&mut ours), timed(&mut theirs))).collect()
    }

    fn ilrun(&self) -> Command {
        self.command(ilrun_path())
    }

    fn dotnet(&self) -> Command {
        self.command(self.sdk.dotnet().get_program())
    }

    fn compile(&self, source: &Path, dialect: Dialect) -> PathBuf {
        let compiled = Locator::from_env().cache().and_then(|cache| self.sdk.compile(source, dialect, cache));
        compiled.unwrap_or_else(|error| panic!("{error}")).assembly
    }

    fn against_dotnet(&self, folders: &[&str], scale: &str, pairs: usize) {
        self.table_of(folders, scale, Table::new(self, "dotnet", pairs, Start::First));
    }

    fn table_of(&self, folders: &[&str], scale: &str, mut table: Table) {
        for source in folders.iter().flat_map(|folder| files(&program(folder), "cs")) {
            let dll = self.compile(&source, Dialect::Plain);
            table.row(&source, self.ilrun().arg(&dll).arg(scale), self.dotnet().arg(&dll).arg(scale));
        }
        table.finish();
    }

    fn against_mono(&self, folder: &str, tier: &str, options: &[&str], scale: &str) {
        let mut table = Table::new(self, "Mono", 3, Start::First);
        for source in files(&program(folder), "cs") {
            Outcome::of(self.command("mcs").args(["-optimize+", "-unsafe", "-warn:0", "-out:mono.exe"]).arg(&source));
            table.row(
                &source,
                self.ilrun().args(["--tier", tier]).arg(self.compile(&source, Dialect::Plain)).arg(scale),
                self.command("mono").args(options).args(["mono.exe", scale]),
            );
        }
        table.finish();
    }

    fn against_no_preloading(&self, cores: &str) {
        let mut table = Table::new(self, "`--no-preload`", 21, Start::First);
        let mut row = |name: &Path, arguments: Vec<OsString>| {
            let [mut with, mut without] = [&[][..], &["--no-preload"]].map(|options| {
                let mut command = self.command("taskset");
                command.args(["-c", cores]).arg(ilrun_path()).args(options).args(&arguments);
                command
            });
            table.row(name, &mut with, &mut without);
        };
        for source in files(&program("startup"), "cs") {
            row(&source, vec![self.compile(&source, Dialect::Plain).into()]);
        }
        row(Path::new("csc"), self.csc_compiling(&[program("startup/hello.cs")]));
        table.finish();
    }

    fn sdk_file(&self, name: &str) -> OsString {
        self.sdk.root().join("sdk").join(self.sdk.version().to_string()).join(name).into()
    }

    /// `csc.dll` and its arguments.
    fn csc_compiling(&self, sources: &[PathBuf]) -> Vec<OsString> {
        let packs = std::fs::read_dir(self.sdk.root().join("packs/Microsoft.NETCore.App.Ref")).unwrap();
        let pack = packs.map(|entry| entry.unwrap().path().join("ref/net10.0")).filter(|pack| pack.is_dir()).max();
        let references = files(&pack.expect("the SDK has a reference pack"), "dll");
        let mut arguments = vec![self.sdk_file("Roslyn/bincore/csc.dll")];
        arguments.extend(sources.iter().map(OsString::from));
        arguments
            .extend(["-nologo", "-noconfig", "-nostdlib", "-optimize+", "-warn:0", "-out:out.dll"].map(Into::into));
        arguments.extend(references.iter().map(|dll| format!("-r:{}", dll.display()).into()));
        arguments
    }
}

fn ilrun_path() -> OsString {
    std::env::var_os("ILRUN").unwrap_or(env!("CARGO_BIN_EXE_ilrun").into())
}

fn program(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("benches/programs").join(name)
}

fn files(folder: &Path, extension: &str) -> Vec<PathBuf> {
    let paths = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let mut files: Vec<_> = paths.filter(|path| path.extension().is_some_and(|found| found == extension)).collect();
    files.sort();
    files
}

/// Ratios of ilrun to a peer, each the median of alternating pairs of runs.
struct Table<'a> {
    bench: &'a Bench,
    start: Start,
    pairs: usize,
    ratios: Vec<[f64; 2]>,
}

impl<'a> Table<'a> {
    fn new(bench: &'a Bench, peer: &str, pairs: usize, start: Start) -> Self {
        println!("| program | time | peak memory | {peer} takes |\n|---|--:|--:|--:|");
        Table { bench, start, pairs, ratios: Vec::new() }
    }

    fn row(&mut self, file: &Path, ours: &mut Command, theirs: &mut Command) {
        let name = file.file_stem().unwrap().display();
        let runs = self.bench.pairs(self.pairs, self.start, || Outcome::of(ours), || Outcome::of(theirs));
        assert!(runs.iter().all(|(ours, theirs)| ours.stdout == theirs.stdout), "{name} prints something else");
        let time = median(runs.iter().map(|(ours, theirs)| ours.seconds / theirs.seconds));
        let memory = median(runs.iter().map(|(ours, theirs)| ours.peak_mib / theirs.peak_mib));
        let seconds = median(runs.iter().map(|(_, theirs)| theirs.seconds));
        let peak = median(runs.iter().map(|(_, theirs)| theirs.peak_mib));
        println!("| {name} | {time:.2}× | {memory:.2}× | {:.0} ms, {peak:.0} MiB |", seconds * 1000.0);
        self.ratios.push([time, memory]);
    }

    fn finish(self) {
        let mean = |column: usize| {
            (self.ratios.iter().map(|ratios| ratios[column].ln()).sum::<f64>() / self.ratios.len() as f64).exp()
        };
        println!("| **geometric mean** | **{:.2}×** | **{:.2}×** | |", mean(0), mean(1));
    }
}
