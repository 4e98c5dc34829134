//! The assemblies and native libraries that a program reaches, and what of them is missing.

use ilrun_reach::Report;

use crate::{Library, Marked, Place, Result};

pub struct Listing {
    pub report: Report,
    pub libraries: Vec<Library>,
    /// The name of each, and an explanation.
    pub system_needs: Vec<(&'static str, &'static str)>,
}

impl Listing {
    pub fn of(marked: &mut Marked) -> Result<Self> {
        let mut report = marked.marker.report()?;
        report.warnings.extend(marked.blind_spot().filter(|spot| !report.warnings.contains(spot)));
        let libraries = marked.libraries(&report);
        Ok(Self { system_needs: marked.system_needs(&libraries), report, libraries })
    }

    /// The kind and the name of each, and what needs it.
    pub fn missing(&self) -> impl Iterator<Item = (&str, &str, &str)> {
        let managed = self
            .report
            .missing
            .iter()
            .map(|absence| (absence.missing.kind, &*absence.missing.name, &*absence.needed_by));
        let native = self.libraries.iter().filter(|library| library.place == Place::Missing);
        managed.chain(native.map(|library| ("library", &*library.name, &*library.importer)))
    }
}
