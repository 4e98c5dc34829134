//! Finds each assembly's portable PDB, and reads from it what the source says of a method.

use super::Result;
use ilrun_debugger::{Failure, read_symbols};
use ilrun_metadata::{SequencePoint, Symbols, Table};
use ilrun_vm::{Assembly, Method};
use rustc_hash::FxHashMap;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

pub type Lines = BTreeMap<u32, BTreeSet<u32>>;

pub struct Source {
    pub points: Vec<SequencePoint>,
    /// The path of each document that they name.
    pub documents: BTreeMap<u32, String>,
    /// Outer ones first.
    pub scopes: Vec<Scope>,
}

pub struct Scope {
    pub il_range: Range<u32>,
    pub locals: Vec<(u16, String)>,
}

#[derive(Default)]
pub struct Cache(FxHashMap<Assembly, Option<Vec<u8>>>);

impl Cache {
    fn file_of(&mut self, assembly: Assembly) -> Option<&[u8]> {
        let warn =
            |Failure(cause)| eprintln!("ilrun: warning: the debugger gets no source for {}: {cause}", assembly.name());
        self.0.entry(assembly).or_insert_with(|| read_symbols(assembly).map_err(warn).ok().flatten()).as_deref()
    }

    pub fn has(&mut self, assembly: Assembly) -> bool {
        self.file_of(assembly).is_some()
    }

    /// For each of an assembly's documents, the lines on which a statement starts.
    pub fn lines_of(&mut self, assembly: Assembly) -> Result<Lines> {
        let (Some(file), mut lines) = (self.file_of(assembly), Lines::new()) else { return Ok(Lines::new()) };
        let symbols = Symbols::parse(file)?;
        for method in 1..=assembly.image().row_count(Table::MethodDef) {
            for point in symbols.sequence_points(method)? {
                lines.entry(point.document).or_default().extend(point.line);
            }
        }
        Ok(lines)
    }

    pub fn source_of(&mut self, method: Method) -> Result<Option<Source>> {
        let is_from_metadata = method.known_il().is_some_and(|il| il.tokens.is_none());
        let Some(file) = self.file_of(method.owner.assembly).filter(|_| is_from_metadata) else { return Ok(None) };
        let symbols = Symbols::parse(file)?;
        let points = symbols.sequence_points(method.row)?;
        let mut documents = BTreeMap::new();
        for point in points.iter().filter(|point| point.line.is_some()) {
            documents.insert(point.document, symbols.document(point.document)?);
        }
        let scopes = symbols.local_scopes(method.row)?.into_iter().map(|scope| Scope {
            locals: scope.locals.into_iter().map(|(index, name)| (index, name.to_owned())).collect(),
            il_range: scope.il_range,
        });
        Ok((!documents.is_empty()).then(|| Source { points, documents, scopes: scopes.collect() }))
    }
}
