//! Seeded damage to a real assembly and its PDB. Whatever reads them must give an answer or an error.
//!
//! For a longer run, set `DAMAGE_SEED` and `DAMAGE_FILES`.

use std::{env, fs};

use ilrun_metadata::{Image, Symbols, Table};
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::strategy::ValueTree;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use crate::support::Sandbox;
use crate::{run, sample};

fn setting(name: &str, default: usize) -> usize {
    env::var(name).map_or(default, |text| text.parse().unwrap())
}

/// Copies with a few bytes changed, and now and then the end cut off. Padding is seldom picked.
fn damaged(intact: Vec<u8>) -> impl Iterator<Item = Vec<u8>> {
    let rng_seed = RngSeed::Fixed(setting("DAMAGE_SEED", 8) as u64);
    let mut runner = TestRunner::new(Config { rng_seed, ..Config::default() });
    let edits = proptest::collection::vec((any::<Index>(), 0..64_u8, any::<u8>()), 1..6);
    let places: Vec<usize> = (4..intact.len()).filter(|&at| intact[at - 4..=at] != [0; 5]).collect();
    std::iter::repeat_with(move || {
        let (mut bytes, mut length) = (intact.clone(), intact.len());
        for (place, kind, value) in edits.new_tree(&mut runner).unwrap().current() {
            let byte = &mut bytes[*place.get(&places)];
            match kind {
                0 => length = *place.get(&places),
                1..16 => *byte = value,
                16..32 => *byte ^= 1 << (value % 8),
                32..48 => *byte = byte.wrapping_add(value % 9).wrapping_sub(4),
                48..58 => *byte = value % 0x22,
                _ => *byte = [0, 0x7F, 0x80, 0xFF][usize::from(value % 4)],
            }
        }
        bytes.truncate(length);
        bytes
    })
}

/// Gives each batch of damaged assemblies to `check`, as files in a folder that is kept if it fails.
fn in_batches(count: usize, check: impl Fn(&Sandbox, &[&str])) {
    let mut files = damaged(fs::read(sample()).unwrap()).take(setting("DAMAGE_FILES", count)).enumerate().peekable();
    while files.peek().is_some() {
        let (sandbox, mut names) = (Sandbox::new(), Vec::new());
        for (number, bytes) in files.by_ref().take(200) {
            names.push(format!("{number}.dll"));
            fs::write(sandbox.path(&names[names.len() - 1]), bytes).unwrap();
        }
        let sandbox = std::mem::ManuallyDrop::new(sandbox);
        println!("in {}", sandbox.path("").display());
        check(&sandbox, &names.iter().map(String::as_str).collect::<Vec<_>>());
        drop(std::mem::ManuallyDrop::into_inner(sandbox));
    }
}

#[test]
fn verify_reports_damage() {
    in_batches(600, |sandbox, names| {
        let report = run(sandbox, &[&["verify"], names].concat()).exits(1);
        assert_eq!(report.stderr, "", "{:?}", report.stdout.lines().find(|line| line.contains("ilrun itself")));
    });
}

#[test]
fn whatever_verify_passes_compiles() {
    in_batches(60, |sandbox, names| {
        let report = run(sandbox, &[&["verify", "--compile"], names].concat()).exits(1);
        assert_eq!(report.stderr, "", "{:?}", report.stdout.lines().find(|line| line.contains("ilrun itself")));
    });
}

#[test]
fn the_loader_and_reflection_throw() {
    in_batches(200, |sandbox, names| {
        let program = sample();
        let looked = run(sandbox, &[&[program.to_str().unwrap()], names].concat()).exits(0);
        assert_eq!((looked.stdout.lines().count(), looked.stderr.as_str()), (names.len(), ""));
    });
}

#[test]
fn the_other_tools_answer_or_refuse() {
    in_batches(40, |sandbox, names| {
        for name in names {
            for args in [&["dis", name, "*.*"][..], &["dis", name, "*.*", "--stage", "ir"], &["deps", name]] {
                let ended = run(sandbox, args);
                let is_answer = matches!(ended.status.code(), Some(0 | 1));
                let is_refusal = ended.status.code() == Some(125) && ended.stderr.contains(name);
                assert!((is_answer || is_refusal) && !ended.stderr.contains("panicked"), "{args:?}: {}", ended.stderr);
            }
        }
    });
}

#[test]
fn a_damaged_pdb_gives_lines_or_an_error() {
    let methods = Image::parse(&fs::read(sample()).unwrap()).unwrap().row_count(Table::MethodDef);
    let (mut points, mut errors) = (0, 0);
    for bytes in damaged(fs::read(sample().with_extension("pdb")).unwrap()).take(setting("DAMAGE_FILES", 3000)) {
        let read = |symbols: Symbols| {
            (0..=methods).try_for_each(|row| {
                symbols.local_scopes(row)?;
                let found = symbols.sequence_points(row)?;
                points += found.len();
                found.iter().try_for_each(|point| symbols.document(point.document).map(drop))
            })
        };
        errors += usize::from(Symbols::parse(&bytes).and_then(read).is_err());
    }
    assert!(points > 0 && errors > 0, "{points} points, {errors} errors");
}
