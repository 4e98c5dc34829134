//! Linker descriptors: XML that lists what to preserve, embedded in an assembly or given as a file.
//!
//! They name what only reflection or native code reaches. The format is that of .NET's own trimmer, since libraries
//! already carry it. An element that lists no members keeps them all. One that matches nothing is a warning in the user's
//! file, and is passed over in a library's, which may be written for other platforms too.

use std::fs;
use std::path::Path;

use ilrun_metadata::Table;

use super::{Edge, Item, Marker, Warning};
use crate::linker_xml::Node;
use crate::world::{AssemblyId, TypeId};
use crate::{Error, Result};

impl<'a> Marker<'a> {
    /// Makes roots of what a descriptor lists. Whatever in it names nothing gets a warning.
    pub fn preserve(&mut self, descriptor: &Path) -> Result<()> {
        let blame = |error: Error| error.in_file(descriptor);
        let xml = fs::read(descriptor).map_err(|cause| blame(Error::new(cause)))?;
        self.marks.resume(None);
        for unmatched in self.apply_descriptor(&xml, None, Edge::PRESERVED).map_err(blame)? {
            let message = format!("nothing matches {unmatched}");
            self.warnings.insert(Warning { place: descriptor.display().to_string(), message });
        }
        Ok(())
    }

    pub(super) fn apply_embedded_descriptors(&mut self, assembly: AssemblyId) -> Result<()> {
        let own_name = format!("{}.xml", self.world.assembly(assembly).name);
        for xml in self.world.resources_named(assembly, |name| name.ends_with("ILLink.Descriptors.xml"))? {
            self.apply_descriptor(xml, Some(assembly), Edge::PRESERVED)?;
        }
        // The older name is also what documentation is called, so one that is no descriptor is passed over.
        for xml in self.world.resources_named(assembly, |name| name == own_name)? {
            if Node::parse(xml, &self.features).is_ok() {
                self.apply_descriptor(xml, Some(assembly), Edge::PRESERVED)?;
            }
        }
        Ok(())
    }

    /// Gives the elements that matched nothing.
    pub(super) fn apply_descriptor(&mut self, xml: &[u8], home: Option<AssemblyId>, edge: Edge) -> Result<Vec<String>> {
        let mut unmatched = Vec::new();
        for element in &Node::parse(xml, &self.features)?.children {
            let named = if element.label() == "*" { home } else { self.world.find(element.label())? };
            let Some(assembly) = named.filter(|_| element.tag == "assembly") else {
                unmatched.push(describe(element));
                continue;
            };
            self.marks.mark(Item::Assembly(assembly), edge);
            if element.get("preserve").map_or(!element.lists_members, |what| what == "all") {
                self.keep_whole(assembly)?;
            }
            for node in &element.children {
                let types = node.types(&mut self.world, assembly)?;
                unmatched.extend(types.is_empty().then(|| describe(node)));
                for found in types {
                    found.forwarders.iter().for_each(|&from| self.marks.mark(Item::Assembly(from), Edge::FORWARDED));
                    found.ty.map_or(Ok(()), |ty| self.preserve_type(ty, node, edge, &mut unmatched))?;
                }
            }
        }
        Ok(unmatched)
    }

    fn preserve_type(&mut self, ty: TypeId, element: &Node, edge: Edge, unmatched: &mut Vec<String>) -> Result<()> {
        let (mut methods, mut items) = (Vec::new(), vec![Item::Type(ty)]);
        match element.get("preserve").unwrap_or(if element.lists_members { "nothing" } else { "all" }) {
            "all" => items.push(Item::WholeType(ty)),
            "methods" => methods.extend(self.world.methods_of(ty)),
            "fields" => items.extend(self.world.fields_of(ty).map(Item::Field)),
            "nothing" => {}
            other => {
                return Err(Error::new(format_args!("preserve=\"{other}\" is not all, methods, fields or nothing")));
            }
        }
        for node in &element.children {
            let before = methods.len() + items.len();
            match node.tag.as_str() {
                "method" => methods.extend(node.methods(&mut self.world, ty)?),
                "field" => items.extend(node.field(&self.world, ty).map(Item::Field)),
                "property" | "event" => methods.extend(self.accessors_named(ty, node.member_name())?),
                "type" if let Some(inner) = self.world.nested_named(ty, node.label()) => {
                    self.preserve_type(inner, node, edge, unmatched)?;
                    continue;
                }
                _ => {}
            }
            unmatched.extend((methods.len() + items.len() == before).then(|| describe(node)));
        }
        for item in
            items.into_iter().chain(methods.into_iter().flat_map(|method| [Item::Method(method), Item::Slot(method)]))
        {
            match element.flag("required") {
                Some(false) => self.marks.mark_when(Item::Type(ty), item, edge),
                _ => self.marks.mark(item, edge),
            }
        }
        Ok(())
    }

    /// Marks all that an assembly defines or forwards.
    pub(super) fn keep_whole(&mut self, assembly: AssemblyId) -> Result<()> {
        self.marks.mark(Item::Assembly(assembly), Edge::KEPT);
        self.world.types_in(assembly).for_each(|ty| self.marks.mark(Item::WholeType(ty), Edge::KEPT));
        let image = self.world.image(assembly);
        for row in 1..=image.row_count(Table::ExportedType) {
            let exported = image.exported_type(row)?;
            if let Some(found) = self.world.exported(assembly, exported.namespace, exported.name)?
                && let Ok(ty) = found.ty
            {
                self.mark_found(&found, Edge::KEPT);
                self.marks.mark(Item::WholeType(ty), Edge::KEPT);
            }
        }
        Ok(())
    }
}

fn describe(node: &Node) -> String {
    format!("<{}> {}", node.tag, node.label())
}
