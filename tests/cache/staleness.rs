//! Each thing that stored code depends on is changed between two runs.

use std::fs::{self, File};
use std::io::Write;
use std::thread::sleep;
use std::time::Duration;

use crate::support::{Run, Sandbox};
use crate::{EAGER, SECRET, expected, traced};

#[test]
fn code_is_not_used_once_the_state_that_it_assumed_has_changed() {
    let sandbox = Sandbox::new();
    sandbox.run_state(&EAGER);
    let archives: Vec<_> = sandbox.cache_files().into_iter().map(|file| (fs::read(&file).unwrap(), file)).collect();
    let changes = [
        ("truth", "Settings.Truth has another value"),
        ("literal", "Settings.Literal has another value"),
        ("type", "Settings.Typed has another value"),
        ("length", "Settings.Table has another value"),
        ("null", "Settings.Absent has another value"),
        ("present", "Settings.Present has another value"),
        ("same", "Settings.Right has another value"),
        ("kind", "Settings.Kind has another value"),
        ("empty", "Settings.Empty has another value"),
        ("order", "Late has not been initialised"),
        // This code assumes nothing of the kind, and is right as it stands.
        ("apart", "recall Program.Same("),
        ("secret", "recall Program.SecretText("),
    ];
    for (mode, event) in changes {
        archives.iter().for_each(|(bytes, file)| fs::write(file, bytes).unwrap());
        Run::of(&mut sandbox.state(&traced(), mode)).exits(0).prints(&expected(mode));
        assert!(sandbox.cache_events().contains(event), "{mode}:\n{}", sandbox.cache_events());
        // What that run has stored must suit the first mode no less.
        sandbox.run_state(&[&EAGER[..], &["--gc-stress"]].concat());
    }
}

#[test]
fn code_with_one_kind_of_hash_does_not_meet_the_other() {
    let sandbox = Sandbox::new();
    let app = "using System.Runtime.CompilerServices;
        class App {
            [MethodImpl(MethodImplOptions.NoInlining)]
            static int Hash(object it) => RuntimeHelpers.GetHashCode(it);
            static void Main(string[] args) {
                var it = new object();
                if (args.Length > 0) System.Console.WriteLine(Hash(it) == Other(it));
                else Hash(it);
            }
            [MethodImpl(MethodImplOptions.NoInlining)]
            static int Other(object it) => RuntimeHelpers.GetHashCode(it);
        }";
    sandbox.build("app.dll", app, &["-optimize+"]);
    Run::of(sandbox.ilrun().args(["--tier=jit", "app.dll"])).exits(0);
    let options = ["--tier=jit", "--deterministic", "--cache", "--stats-json=stats.json", "app.dll", "compare"];
    Run::of(sandbox.ilrun().args(options)).exits(0).prints("True\n");
    assert_eq!(sandbox.stat("cache_bytes"), 0);
}

#[test]
fn no_value_from_the_environment_is_stored() {
    let sandbox = Sandbox::new();
    for options in [&EAGER[..], &["--tier=jit"], &["--tier-threshold=40", "--deterministic", "--cache"]] {
        (0..2).for_each(|_| _ = sandbox.run_state(options));
    }
    let seven_bits = |number: u64| (0..8).map(|at| (number >> (7 * at)) as u8 | 0x80).collect::<Vec<_>>();
    let text = SECRET.to_string();
    let forms = [
        SECRET.to_le_bytes().into(),
        seven_bits(SECRET as u64),
        seven_bits((SECRET as u64) << 1),
        text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        text.into_bytes(),
    ];
    let stored: Vec<u8> = sandbox.cache_files().iter().flat_map(|file| fs::read(file).unwrap()).collect();
    let has = |form: &[u8]| stored.windows(form.len()).any(|bytes| bytes == form);
    assert!(has(b"t\0r\0u\0t\0h\0"), "the program's own literals are there to be found");
    assert!(!forms.iter().any(|form| has(form)));
}

#[test]
fn other_settings_have_an_archive_of_their_own() {
    let sandbox = Sandbox::new();
    for option in ["--tier=tiered", "--tier=interp", "--no-opt=splice", "--tier-stress", "--osr-threshold=7"] {
        sandbox.run_state(&["--stats-json=stats.json", option]);
        assert_eq!(sandbox.stat("cache_bytes"), 0, "{option}");
    }
}

/// The app's code gets the answer through `middle`, by splicing, and never names `deep`.
fn build_chain(sandbox: &Sandbox, folder: &str, main: &str) {
    let deep = format!("{folder}deep.dll");
    sandbox.build(&deep, "public class Deep { public static int Answer() => 0x11223344; }", &["-optimize+"]);
    let refers = format!("-r:{deep}");
    sandbox.build(
        "middle.dll",
        "public class Middle { public static int Answer() => Deep.Answer(); }",
        &["-optimize+", &refers],
    );
    let step = "[System.Runtime.CompilerServices.MethodImpl(8)] static int Step() => Middle.Answer();";
    let work = r#"int last = 0; for (int i = 0; i < 200; i++) last = Step(); Console.WriteLine($"{last:x}");"#;
    let app = format!(
        "using System; class App {{ {step} static void Work() {{ {work} }} static void Main(string[] args) {{ {main} }} }}"
    );
    sandbox.build(
        "app.dll",
        &app,
        &[
            "-optimize+",
            "-r:middle.dll",
            &refers,
            &format!("-r:{}/System.Runtime.Loader.dll", crate::support::building::framework().display()),
        ],
    );
}

/// Changes the answer within the very same file, and keeps its MVID, its size and its time.
fn patch(sandbox: &Sandbox, name: &str, from: u32, to: u32) {
    let (path, mut bytes) = (sandbox.path(name), fs::read(sandbox.path(name)).unwrap());
    let at = bytes.windows(4).position(|word| word == from.to_le_bytes()).unwrap();
    bytes[at..at + 4].copy_from_slice(&to.to_le_bytes());
    let (time, mut file) =
        (path.metadata().unwrap().modified().unwrap(), File::options().write(true).open(path).unwrap());
    file.write_all(&bytes).and_then(|()| file.set_modified(time)).unwrap();
}

fn answers(sandbox: &Sandbox, arguments: &[&str], answer: u32) -> String {
    Run::of(sandbox.ilrun().args(traced()).arg("app.dll").args(arguments)).exits(0).prints(&format!("{answer:x}\n"));
    sandbox.cache_events()
}

#[test]
fn a_library_that_is_patched_in_place_is_noticed_whether_it_is_young_or_old() {
    let (sandbox, mut answer) = (Sandbox::new(), 0x1122_3344);
    build_chain(&sandbox, "", "Work();");
    // A file has a stamp only once it is two seconds old.
    for age in [0, 2200].map(Duration::from_millis) {
        patch(&sandbox, "deep.dll", answer, answer);
        sleep(age);
        answers(&sandbox, &[], answer);
        assert!(answers(&sandbox, &[], answer).contains("recall App.Step("));
        patch(&sandbox, "deep.dll", answer, answer + 1);
        sleep(age);
        answer += 1;
        assert!(answers(&sandbox, &[], answer).contains("the assembly deep has changed"));
        assert!(sandbox.stat("cache_assemblies_outdated") >= 2 && sandbox.stat("cache_methods_used") > 100);
    }
}

#[test]
fn code_follows_what_the_programs_own_resolver_answers() {
    let sandbox = Sandbox::new();
    let resolve = "System.Runtime.Loader.AssemblyLoadContext.Default.Resolving += (context, _) => \
        context.LoadFromAssemblyPath(System.IO.Path.GetFullPath(args[0])); Work();";
    build_chain(&sandbox, "one/", resolve);
    sandbox.write("two/deep.dll", fs::read(sandbox.path("one/deep.dll")).unwrap());
    patch(&sandbox, "two/deep.dll", 0x1122_3344, 0x5566_7788);
    for (file, answer) in [("one/deep.dll", 0x1122_3344), ("two/deep.dll", 0x5566_7788), ("one/deep.dll", 0x1122_3344)]
    {
        answers(&sandbox, &[file], answer);
        assert!(answers(&sandbox, &[file], answer).contains("recall App.Step("));
    }
}

#[test]
fn copies_of_a_library_in_two_contexts_each_keep_their_own_references() {
    let sandbox = Sandbox::new();
    build_chain(&sandbox, "one/", "Work();");
    sandbox.write("two/deep.dll", fs::read(sandbox.path("one/deep.dll")).unwrap());
    patch(&sandbox, "two/deep.dll", 0x1122_3344, 0x5566_7788);
    fs::rename(sandbox.path("app.dll"), sandbox.path("plugin.dll")).unwrap();
    let host = r#"using System.IO;
        foreach (var folder in args) {
            var context = new System.Runtime.Loader.AssemblyLoadContext(folder);
            var plugin = context.LoadFromAssemblyPath(Path.GetFullPath("plugin.dll"));
            foreach (var name in new[] { "middle.dll", folder + "/deep.dll" }) context.LoadFromAssemblyPath(Path.GetFullPath(name));
            plugin.EntryPoint.Invoke(null, [args]);
        }"#;
    sandbox.build("app.dll", host, &[]);
    for (round, folders) in [["one", "two"], ["one", "two"], ["two", "one"], ["one", "one"]].iter().enumerate() {
        let expected = folders.map(|folder| if folder == "one" { "11223344\n" } else { "55667788\n" }).concat();
        Run::of(sandbox.ilrun().args(traced()).arg("app.dll").args(folders)).exits(0).prints(&expected);
        assert!(round != 1 || sandbox.cache_events().matches("recall App.Step(").count() == 2);
    }
}

#[test]
fn a_type_that_was_valid_is_validated_again_once_its_library_has_changed() {
    let sandbox = Sandbox::new();
    sandbox.build("base.dll", "public interface IBase { void One(); }", &[]);
    let app = r#"class Own : IBase { public void One() { } }
        class App { static object Make() => new Own();
        static void Main() { _ = typeof(IBase).Name; try { Make(); System.Console.Write("valid"); } catch (System.TypeLoadException) { System.Console.Write("refused"); } } }"#;
    sandbox.build("app.dll", app, &["-r:base.dll"]);
    (0..2).for_each(|_| _ = Run::of(sandbox.ilrun().arg("app.dll")).exits(0).prints("valid"));
    sandbox.build("base.dll", "public interface IBase { void One(); void Two(); }", &[]);
    (0..2).for_each(|_| _ = Run::of(sandbox.ilrun().arg("app.dll")).exits(0).prints("refused"));
}

#[test]
fn nothing_is_stored_of_a_library_that_was_overwritten_while_it_ran() {
    let sandbox = Sandbox::new();
    let overwrite = r#"Work(); if (args.Length > 0) { using var file = System.IO.File.Open("deep.dll", System.IO.FileMode.Open);
        file.Write(System.IO.File.ReadAllBytes(args[0])); }"#;
    build_chain(&sandbox, "", overwrite);
    sandbox.write("next", fs::read(sandbox.path("deep.dll")).unwrap());
    patch(&sandbox, "next", 0x1122_3344, 0x5566_7788);
    answers(&sandbox, &["next"], 0x1122_3344);
    answers(&sandbox, &[], 0x5566_7788);
}
