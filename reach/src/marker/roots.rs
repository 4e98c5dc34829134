//! Where marking starts.

use std::fs;
use std::path::Path;

use ilrun_metadata::Table;

use super::{Edge, Item, Marker};
use crate::world::AssemblyId;
use crate::{Error, Result};

impl Marker<'_> {
    /// Opens a program, and makes a root of its entry point.
    pub fn start_at_entry_point(&mut self, program: &Path) -> Result<AssemblyId> {
        let assembly = self.world.open(program)?;
        let missing = || Error::new("it has no entry point. For a library, add --library").in_file(program);
        let entry = self.world.entry_point(assembly).ok_or_else(missing)?;
        self.marks.resume(None);
        self.marks.mark(Item::Method(entry), Edge::ENTRY_POINT);
        Ok(assembly)
    }

    /// Makes roots of all that an assembly defines or forwards, given its file or its name.
    pub fn keep(&mut self, assembly: &Path) -> Result<()> {
        let found = match assembly.to_str() {
            Some(name) if !assembly.is_file() => self.world.find(name.strip_suffix(".dll").unwrap_or(name))?,
            _ => Some(self.world.open(assembly)?),
        };
        let found = found.ok_or_else(|| Error::new("no such file, and no assembly has that name").in_file(assembly))?;
        self.marks.resume(None);
        self.blaming(found, |marker| marker.keep_whole(found))
    }

    /// Keeps the framework's facades for what is marked, since code that comes later may refer to any of them.
    pub fn keep_facades(&mut self) -> Result<()> {
        let folder = self.world.search.framework.clone();
        let files = fs::read_dir(&folder).map_err(|cause| Error::new(cause).in_file(&folder))?;
        let mut files: Vec<_> = files.flatten().map(|file| file.path()).collect();
        files.sort();
        self.marks.resume(None);
        for file in files.iter().filter(|file| file.extension() == Some("dll".as_ref())) {
            let facade = self.world.open(file)?;
            let image = self.world.image(facade);
            for row in (1..=image.row_count(Table::ExportedType)).filter(|_| image.row_count(Table::TypeDef) <= 1) {
                let exported = image.exported_type(row)?;
                if let Some(found) = self.world.exported(facade, exported.namespace, exported.name)?
                    && found.ty.is_ok_and(|ty| self.marks.contains(Item::Type(ty)))
                {
                    self.mark_found(&found, Edge::KEPT);
                }
            }
        }
        Ok(())
    }

    /// Marks each assembly that the program's own refer to, even in code that is not marked.
    pub fn keep_references(&mut self) -> Result<()> {
        let mut pending = Vec::from_iter(self.marks.items().filter_map(|item| match item {
            Item::Assembly(assembly) => Some(assembly),
            _ => None,
        }));
        self.marks.resume(None);
        while let Some(assembly) = pending.pop() {
            let image = self.world.image(assembly);
            for reference in (1..=image.row_count(Table::AssemblyRef)).flat_map(|row| image.assembly_ref(row)) {
                if let Some(found) = self.world.find(reference.name)?
                    && self.world.assembly(found).is_own
                    && !self.marks.contains(Item::Assembly(found))
                {
                    self.marks.mark(Item::Assembly(found), Edge::KEPT);
                    pending.push(found);
                }
            }
        }
        Ok(())
    }

    /// Makes roots of what the runtime itself uses in CoreLib.
    pub fn start_at_runtime(&mut self) -> Result<()> {
        self.marks.resume(None);
        self.apply_descriptor(include_bytes!("runtime.xml"), None, Edge::RUNTIME).map(drop)
    }
}
