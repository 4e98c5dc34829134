//! Tells what a marker has marked, and why.

use std::collections::BTreeMap;
use std::path::PathBuf;

use rustc_hash::FxHashMap;

use crate::marker::Item;
use crate::world::Missing;
use crate::{AssemblyId, Marker, Result, Warning};

/// Each list is sorted by name.
#[derive(Debug)]
pub struct Report {
    pub assemblies: Vec<AssemblyUse>,
    pub imports: Vec<Import>,
    pub missing: Vec<Absence>,
    pub warnings: Vec<Warning>,
}

#[derive(Debug)]
pub struct AssemblyUse {
    pub id: AssemblyId,
    pub name: String,
    pub path: PathBuf,
    /// Whether it is the program's, rather than a framework's.
    pub is_own: bool,
    pub types: Share,
    pub methods: Share,
    pub il_bytes: Share,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Share {
    pub reached: u64,
    pub total: u64,
}

/// A native library, as `DllImport` names it.
#[derive(Debug)]
pub struct Import {
    pub name: String,
    /// The first assembly that reaches it.
    pub importer: AssemblyId,
    /// How many of the methods that import from it are reached.
    pub functions: u64,
}

/// Something that reachable code names, and that no file has.
#[derive(Debug)]
pub struct Absence {
    pub missing: Link,
    pub needed_by: String,
}

/// One step of a chain.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Link {
    /// How the step before leads here, such as `calls`.
    pub reason: &'static str,
    /// `assembly`, `type`, `method`, `field`, `member` or `library`.
    pub kind: &'static str,
    pub name: String,
}

impl Marker<'_> {
    pub fn report(&mut self) -> Result<Report> {
        let (mut assemblies, mut imports, mut missing) = (Vec::new(), BTreeMap::new(), Vec::new());
        let mut functions = FxHashMap::<_, u64>::default();
        for item in self.marks.items().collect::<Vec<_>>() {
            match item {
                Item::Assembly(assembly) => assemblies.push(self.blaming(assembly, |marker| marker.measure(assembly))?),
                Item::Library(importer, name) => _ = imports.entry(name).or_insert(importer),
                Item::Method(method) => {
                    let image = self.world.image(method.assembly);
                    if let Some(import) = image.impl_map_of(method.row) {
                        *functions.entry(image.module_ref(import.scope)?.name).or_default() += 1;
                    }
                }
                Item::Missing(_) => {
                    let mut chain = self.chain(item)?;
                    if let Some(last) = chain.pop() {
                        missing.push(Absence {
                            missing: last,
                            needed_by: chain.pop().map(|link| link.name).unwrap_or_default(),
                        });
                    }
                }
                _ => {}
            }
        }
        assemblies.sort_by(|a, b| a.name.cmp(&b.name));
        missing.sort_by(|a, b| a.missing.name.cmp(&b.missing.name));
        let import =
            |(name, importer): (&str, _)| Import { name: name.to_owned(), importer, functions: functions[name] };
        let (imports, warnings) = (imports.into_iter().map(import).collect(), self.warnings.iter().cloned().collect());
        Ok(Report { assemblies, imports, missing, warnings })
    }

    fn measure(&self, id: AssemblyId) -> Result<AssemblyUse> {
        let (image, opened) = (self.world.image(id), self.world.assembly(id));
        let [mut types, mut methods, mut il_bytes] = [Share::default(); 3];
        let count = |share: &mut Share, item, amount| {
            share.total += amount;
            share.reached += if self.marks.contains(item) { amount } else { 0 };
        };
        for ty in self.world.types_in(id) {
            // The first is `<Module>`.
            count(&mut types, Item::Type(ty), (ty.row != 1).into());
            for method in self.world.methods_of(ty) {
                let size = image.method_body(image.method_def(method.row)?.rva).map_or(0, |body| body.code.len());
                count(&mut methods, Item::Method(method), 1);
                count(&mut il_bytes, Item::Method(method), size as u64);
            }
        }
        let (name, path, is_own) = (opened.name.to_owned(), opened.path.clone(), opened.is_own);
        Ok(AssemblyUse { id, name, path, is_own, types, methods, il_bytes })
    }

    /// A shortest chain from a root to the assembly, type, method, field or library of this name, if one is marked.
    ///
    /// A namespace, a generic arity or a list of parameters may be left out.
    pub fn why(&mut self, name: &str) -> Result<Option<Vec<Link>>> {
        let name = name.strip_suffix(".dll").unwrap_or(name);
        let (wanted, parameters) = name.split_at(name.find('(').unwrap_or(name.len()));
        let (wanted, parameters) = (plain(wanted), parameters.replace(' ', ""));
        let (suffix, mut partial) = (format!(".{wanted}"), None);
        for item in self.marks.items().collect::<Vec<_>>() {
            use Item::*;
            if matches!(item, Slot(_) | Unchecked(_) | Instances(_) | Members(..) | Exposed(..) | WholeType(_)) {
                continue;
            }
            let (kind, name) = self.name_of(item);
            let is_exact = plain(&name) == wanted;
            if (is_exact || kind != "assembly" && plain(&name).ends_with(&suffix))
                && (parameters.is_empty() || self.parameters_of(item)? == parameters)
            {
                if is_exact {
                    return self.chain(item).map(Some);
                }
                partial.get_or_insert(item);
            }
        }
        partial.map(|item| self.chain(item)).transpose()
    }

    fn chain(&mut self, item: Item) -> Result<Vec<Link>> {
        let (mut links, mut causes) = (Vec::new(), self.marks.causes(item).collect::<Vec<_>>());
        while let Some((item, edge)) = causes.pop() {
            let (kind, name) = self.name_of(item);
            links.push(Link { reason: edge.0, kind, name: name + &self.parameters_of(item)? });
        }
        links.dedup_by(|next, link| (next.kind, &next.name) == (link.kind, &link.name));
        Ok(links)
    }

    fn parameters_of(&mut self, item: Item) -> Result<String> {
        let (Item::Method(method) | Item::Slot(method)) = item else { return Ok(String::new()) };
        Ok(self.world.spell_signature(method)?.1)
    }

    fn name_of(&self, item: Item) -> (&'static str, String) {
        let world = &self.world;
        match item {
            Item::Assembly(assembly) => ("assembly", world.assembly(assembly).name.to_owned()),
            Item::Type(ty)
            | Item::Instances(ty)
            | Item::Members(ty, _)
            | Item::Exposed(ty, _)
            | Item::WholeType(ty) => ("type", world.type_name(ty)),
            Item::Method(method) | Item::Slot(method) | Item::Unchecked(method) => {
                ("method", world.method_name(method))
            }
            Item::Field(field) => ("field", world.field_name(field)),
            Item::Operators => ("member", "every operator".to_owned()),
            Item::Library(_, name) => ("library", name.to_owned()),
            Item::Missing(Missing::Assembly(name)) => ("assembly", name.to_owned()),
            Item::Missing(Missing::Type { namespace: "", name, .. }) => ("type", name.to_owned()),
            Item::Missing(Missing::Type { namespace, name, .. }) => ("type", format!("{namespace}.{name}")),
            Item::Missing(Missing::Member(ty, name)) => ("member", format!("{}.{name}", world.type_name(ty))),
        }
    }
}

/// A name with dots between all its parts, and no generic arity.
fn plain(name: &str) -> String {
    let dotted = name.replace("::", ".").replace(['/', '+'], ".");
    let mut pieces = dotted.split('`');
    let first = pieces.next().into_iter();
    first.chain(pieces.map(|piece| piece.trim_start_matches(|c: char| c.is_ascii_digit()))).collect()
}
