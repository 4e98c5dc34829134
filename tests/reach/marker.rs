//! The marker, as a library.

use ilrun_reach::{Files, Marker, Search};
use ilrun_sdk::Locator;

use crate::program;

#[test]
fn marking_in_small_steps_ends_where_marking_at_once_does() {
    let (hello, files) = (program("hello"), Files::default());
    let search = Search { framework: Locator::from_env().framework().unwrap().dir().to_owned(), ..Search::default() };
    let [(one, whole), (many, stepped)] = [usize::MAX, 100].map(|budget| {
        let mut marker = Marker::new(&files, search.clone(), &[]).unwrap();
        marker.start_at_entry_point(&hello).unwrap();
        let steps = (1..).find(|_| marker.advance(budget).unwrap()).unwrap();
        let reached = marker.report().unwrap().assemblies.into_iter().map(|assembly| (assembly.name, assembly.methods));
        (steps, reached.collect::<Vec<_>>())
    });
    assert!(one == 1 && many > 100, "{one} and {many} steps");
    assert_eq!(stepped, whole);
}
