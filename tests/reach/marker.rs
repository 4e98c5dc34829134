//! The marker, as a library.

use std::fs;

use ilrun_metadata::{Image, Table};
use ilrun_reach::{Files, Marker, Search, Trust};
use ilrun_sdk::Locator;

use crate::program;
use crate::support::Sandbox;

pub fn search() -> Search {
    Search { framework: Locator::from_env().framework().unwrap().dir().to_owned(), ..Search::default() }
}

#[test]
fn it_knows_where_it_is_blind() {
    let (sandbox, cases) = (Sandbox::new(), program("blind_spots"));
    let bytes = fs::read(&cases).unwrap();
    let (image, mut verdicts) = (Image::parse(&bytes).unwrap(), Vec::new());
    let types = (1..=image.row_count(Table::TypeDef)).map(|row| image.type_def(row).unwrap());
    for case in types.filter(|ty| matches!(ty.namespace, "Blind" | "Followed")) {
        let root = format!(r#"<type fullname="{}.{}"><method name="Run" /></type>"#, case.namespace, case.name);
        fs::write(
            sandbox.path("root.xml"),
            format!(r#"<linker><assembly fullname="blind_spots">{root}</assembly></linker>"#),
        )
        .unwrap();
        let (files, search) = (Files::default(), Search { listed: vec![cases.clone()], ..search() });
        let mut marker = Marker::new(&files, search, Trust::Proof).unwrap();
        marker.preserve(&sandbox.path("root.xml")).unwrap();
        while !marker.advance(100).unwrap() && marker.blind_spot().is_none() {}
        verdicts.push((case.name, case.namespace == "Blind", marker.blind_spot().cloned()));
    }
    assert!(verdicts.len() > 20, "{verdicts:?}");
    verdicts.retain(|(_, is_blind, spot)| *is_blind != spot.is_some());
    assert!(verdicts.is_empty(), "{verdicts:#?}");
}

#[test]
fn marking_in_small_steps_ends_where_marking_at_once_does() {
    let (hello, files) = (program("hello"), Files::default());
    let [(one, whole), (many, stepped)] = [usize::MAX, 100].map(|budget| {
        let mut marker = Marker::new(&files, search(), Trust::Proof).unwrap();
        marker.start_at_entry_point(&hello).unwrap();
        let steps = (1..).find(|_| marker.advance(budget).unwrap()).unwrap();
        let reached = marker.report().unwrap().assemblies.into_iter().map(|assembly| (assembly.name, assembly.methods));
        (steps, reached.collect::<Vec<_>>())
    });
    assert!(one == 1 && many > 100, "{one} and {many} steps");
    assert_eq!(stepped, whole);
}
