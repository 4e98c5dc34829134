//! Holds `reach/src/marker/runtime.xml` against ilrun's source, so that what the runtime calls by name is in every bundle.

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::path::{Path, PathBuf};

use ilrun_metadata::{Image, MethodBody, Table};

use crate::support::Sandbox;
use crate::{bundle, framework_of, in_repository, program};

const RUNTIME: [&str; 7] = ["corelib/src", "interp/src", "ir/src", "jit/src", "src", "tiering/src", "vm/src"];
const LOOKUPS: [&str; 4] = ["find_method(", "find_method_where(", "find_overload(", "call_static("];

fn sources(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| sources(&entry.unwrap().path())).collect(),
        Err(_) => vec![path.to_owned()],
    }
}

/// The string literals that are arguments or elements, rather than patterns or the heads of groups of natives.
fn names_in(source: &str) -> BTreeSet<&str> {
    let pieces: Vec<_> = source.split("#[cfg(test)]").next().unwrap().split('"').collect();
    pieces.windows(2).filter(|pair| pair[1].starts_with([',', ')', ']', ';'])).map(|pair| pair[0]).collect()
}

/// Where a file looks methods up, each method that it names of each type that it names must have kept a body.
#[test]
fn what_the_runtime_looks_up_is_kept() {
    let sandbox = Sandbox::new();
    bundle(&sandbox, &program("hello"), &[]).exits(0);
    let bytes = fs::read(framework_of(&sandbox).join("System.Private.CoreLib.dll")).unwrap();
    let (corelib, mut is_kept) = (Image::parse(&bytes).unwrap(), HashMap::<_, bool>::new());
    for row in 1..=corelib.row_count(Table::MethodDef) {
        let (method, owner) = (corelib.method_def(row).unwrap(), corelib.method_owner(row).unwrap());
        let is_removed = method.rva != 0 && corelib.method_body(method.rva).unwrap() == MethodBody::REMOVED;
        *is_kept.entry((corelib.type_def(owner).unwrap().name, method.name)).or_default() |= !is_removed;
    }

    let (mut checked, mut lacking) = (0, BTreeSet::new());
    for file in RUNTIME.iter().flat_map(|folder| sources(&in_repository(folder))) {
        let source = fs::read_to_string(&file).unwrap();
        let names = if LOOKUPS.iter().any(|lookup| source.contains(lookup)) { names_in(&source) } else { continue };
        // Whatever the type, which may have come from elsewhere.
        for (_, rest) in LOOKUPS
            .iter()
            .flat_map(|lookup| source.match_indices(lookup))
            .map(|(at, text)| source.split_at(at + text.len()))
        {
            let Some(name) = rest.strip_prefix('"').and_then(|rest| rest.split('"').next()) else { continue };
            let verdicts: Vec<_> =
                is_kept.iter().filter(|((_, method), _)| *method == name).map(|(_, &is)| is).collect();
            lacking.extend(
                (!verdicts.is_empty() && !verdicts.contains(&true)).then(|| format!("{name} for {}", file.display())),
            );
        }
        for (class, method) in names.iter().flat_map(|&class| names.iter().map(move |&method| (class, method))) {
            let class = class.rsplit('.').next().unwrap();
            // A type that is only named needs no constructor.
            let verdict = is_kept.get(&(class, method)).filter(|_| method != ".ctor" || class.ends_with("Exception"));
            checked += usize::from(verdict.is_some());
            lacking.extend((verdict == Some(&false)).then(|| format!("{class}.{method} for {}", file.display())));
        }
    }
    assert!(checked > 30, "only {checked} look-ups were found");
    assert!(lacking.is_empty(), "add these to reach/src/marker/runtime.xml: {lacking:#?}");
}
