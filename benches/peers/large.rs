//! Large programs that others wrote: five from the SDK, and Cake if `CAKE` names its `Cake.dll`.

use crate::process::{Outcome, median};
use crate::{Bench, Start, files, program};
use std::ffi::OsString;
use std::fs;
use std::path::Path;
use std::process::Command;
use tempfile::TempDir;

const PAIRS: usize = 3;
const PROJECT: &str = r#"<Project Sdk="Microsoft.NET.Sdk"><PropertyGroup><TargetFramework>net10.0</TargetFramework></PropertyGroup></Project>"#;

struct Large {
    name: &'static str,
    arguments: Vec<OsString>,
    /// Fills the new folder that each run starts in.
    set_up: fn(&Path),
    /// What both runtimes must agree on, given that folder and the output.
    result: fn(&Path, String) -> Vec<u8>,
}

fn all(bench: &Bench) -> Vec<Large> {
    let with = |mut arguments: Vec<OsString>, words: &str| {
        arguments.extend(words.split(' ').map(OsString::from));
        arguments
    };
    let mut all = vec![
        Large {
            name: "C# compiler, one file",
            arguments: with(bench.csc_compiling(&[program("apps/linq_pipeline.cs")]), "-deterministic"),
            set_up: |_| {},
            result: |folder, _| fs::read(folder.join("out.dll")).unwrap(),
        },
        Large {
            name: "C# compiler, large project",
            arguments: with(bench.csc_compiling(&[]), "-deterministic -unsafe -t:library -recurse:*.cs"),
            set_up: |folder| copy_sources(folder, 20),
            // The names of file-local types depend on the folder.
            result: |folder, _| fs::metadata(folder.join("out.dll")).unwrap().len().to_string().into(),
        },
        Large {
            name: "F# Interactive",
            arguments: vec![bench.sdk_file("FSharp/fsi.dll"), program("large/tour.fsx").into()],
            set_up: |_| {},
            result: |_, output| output.into(),
        },
        Large {
            name: "MSBuild",
            arguments: with(
                vec![bench.sdk_file("MSBuild.dll")],
                "-nologo -v:q -nr:false -restore -p:RestoreSources=. -p:NuGetAudit=false -t:ResolveReferences",
            ),
            set_up: |folder| fs::write(folder.join("a.csproj"), PROJECT).unwrap(),
            result: |folder, _| fs::read_dir(folder.join("obj")).unwrap().count().to_string().into(),
        },
        Large {
            name: "dotnet format",
            arguments: with(
                vec![bench.sdk_file("DotnetTools/dotnet-format/dotnet-format.dll")],
                "whitespace --folder .",
            ),
            set_up: |folder| copy_sources(folder, 2),
            result: |folder, _| files(folder, "cs").iter().flat_map(|file| fs::read(file).unwrap()).collect(),
        },
    ];
    match std::env::var_os("CAKE") {
        Some(cake) => all.push(Large {
            name: "Cake",
            arguments: vec![cake, "build.cake".into()],
            set_up: |folder| _ = fs::copy(program("large/build.cake"), folder.join("build.cake")).unwrap(),
            // The rest is a table of times.
            result: |_, output| {
                output
                    .lines()
                    .filter(|line| line.contains("script") || line.contains("done"))
                    .collect::<String>()
                    .into()
            },
        }),
        None => println!("Cake is left out, since CAKE does not name its Cake.dll.\n"),
    }
    all
}

/// Makes a project of so many copies of our own C# programs, each in its own namespace.
fn copy_sources(folder: &Path, copies: usize) {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let folders = ["benches/programs/kernels", "tests/programs/language", "tests/programs/library"];
    for source in folders.iter().flat_map(|from| files(&root.join(from), "cs")) {
        let text = fs::read_to_string(&source).unwrap();
        // Top-level statements cannot be put in a namespace.
        let copies = if text.contains(" Main(") { copies } else { 0 };
        for name in (0..copies).map(|copy| format!("{}_{copy}", source.file_stem().unwrap().display())) {
            fs::write(folder.join(format!("{name}.cs")), format!("namespace {name} {{\n{text}}}\n")).unwrap();
        }
    }
}

impl Large {
    fn run(&self, mut runtime: Command) -> (Outcome, Vec<u8>) {
        let folder = TempDir::new().unwrap();
        (self.set_up)(folder.path());
        let mut outcome = Outcome::of(runtime.current_dir(&folder).args(&self.arguments));
        let result = (self.result)(folder.path(), std::mem::take(&mut outcome.stdout));
        (outcome, result)
    }
}

pub fn programs(bench: &Bench, start: Start) {
    table(bench, start, "dotnet", || bench.dotnet());
}

/// What filling the cache costs.
pub fn first_runs(bench: &Bench) {
    table(bench, Start::First, "`--no-cache`", || {
        let mut ilrun = bench.ilrun();
        ilrun.arg("--no-cache");
        ilrun
    });
}

fn table(bench: &Bench, start: Start, peer: &str, peer_command: impl Fn() -> Command) {
    let figures: [fn(&Outcome) -> f64; 3] = [|it| it.seconds, |it| it.processor_seconds, |it| it.peak_mib];
    let (all, mut products) = (all(bench), [1.0; 3]);
    println!("| program | time | processor time | peak memory | {peer} takes |\n|---|--:|--:|--:|--:|");
    for large in &all {
        let runs = bench.pairs(PAIRS, start, || large.run(bench.ilrun()), || large.run(peer_command()));
        assert!(runs.iter().all(|(ours, theirs)| ours.1 == theirs.1), "{} gives something else", large.name);
        let ratios =
            figures.map(|figure| median(runs.iter().map(|(ours, theirs)| figure(&ours.0) / figure(&theirs.0))));
        let [seconds, _, peak] = figures.map(|figure| median(runs.iter().map(|(_, theirs)| figure(&theirs.0))));
        let [time, processor, memory] = ratios;
        println!(
            "| {} | {time:.2}× | {processor:.2}× | {memory:.2}× | {:.0} ms, {peak:.0} MiB |",
            large.name,
            seconds * 1000.0
        );
        products.iter_mut().zip(ratios).for_each(|(product, ratio)| *product *= ratio);
    }
    let [time, processor, memory] = products.map(|product: f64| product.powf(1.0 / all.len() as f64));
    println!("| **geometric mean** | **{time:.2}×** | **{processor:.2}×** | **{memory:.2}×** | |");
}
