//! What the symbols of each assembly say: where its statements are, and so which instructions are watched.
//!
//! A [`Module`] holds its file but nothing that is loaded, so it does not mind if its assembly is unloaded.

use crate::{Outcome, fail};
use ilrun_metadata::{Opcode, SequencePoint, Symbols, Table, Token, decode};
use ilrun_vm::{Assembly, MappedImage, Method, Watch};
use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::Path;
use std::sync::Arc;

/// An embedded PDB that would inflate to more than this is refused.
const MAX_EMBEDDED_SIZE: usize = 1 << 30;

/// Why an instruction is watched. One that is so for several reasons is met once for each, in this order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Moment {
    Statement,
    /// A call has returned in the middle of a statement.
    AfterCall,
    /// An async method is about to complete its task.
    Completion,
    Return,
}

impl Moment {
    pub fn of(watch: Watch) -> Moment {
        [Moment::Statement, Moment::AfterCall, Moment::Completion, Moment::Return][watch.tag as usize]
    }
}

/// An assembly that has symbols.
pub struct Module {
    pub file: Arc<MappedImage>,
    symbols: Vec<u8>,
    /// For each MethodDef row that has any.
    pub points: BTreeMap<u32, Vec<SequencePoint>>,
    pub documents: BTreeMap<u32, String>,
    /// Whether it is the user's own, and not a library that came with symbols.
    is_own: bool,
}

/// The PDB within the assembly, or else the one beside it.
pub fn read_symbols(assembly: Assembly) -> Outcome<Option<Vec<u8>>> {
    if let Some(deflated) = assembly.image().embedded_symbols() {
        let inflated = miniz_oxide::inflate::decompress_to_vec_with_limit(deflated, MAX_EMBEDDED_SIZE);
        return Ok(Some(inflated.map_err(|cause| format!("its embedded PDB is damaged: {cause}"))?));
    }
    let named = assembly.image().symbols_name().map(|name| assembly.file.path.with_file_name(name));
    let path = named.filter(|path| path.is_file()).unwrap_or_else(|| assembly.file.path.with_extension("pdb"));
    let refuse = |cause: &dyn std::fmt::Display| format!("{}: {cause}", path.display());
    let file = match std::fs::read(&path) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(None),
        other => other.map_err(|cause| refuse(&cause))?,
    };
    if Some(Symbols::parse(&file).map_err(|cause| refuse(&cause))?.id()) != assembly.image().symbols_id() {
        fail!("{}", refuse(&"it is from another build"));
    }
    Ok(Some(file))
}

impl Module {
    pub fn read(assembly: Assembly) -> Outcome<Option<Module>> {
        let Some(bytes) = read_symbols(assembly)? else { return Ok(None) };
        let (symbols, mut points, mut documents) = (Symbols::parse(&bytes)?, BTreeMap::new(), BTreeMap::new());
        for row in 1..=assembly.image().row_count(Table::MethodDef) {
            let own = symbols.sequence_points(row)?;
            for point in own.iter().filter(|point| point.line.is_some()) {
                if let std::collections::btree_map::Entry::Vacant(place) = documents.entry(point.document) {
                    place.insert(symbols.document(point.document)?);
                }
            }
            points.extend(own.iter().any(|point| point.line.is_some()).then_some((row, own)));
        }
        let is_here = |path: &String| Path::new(path).is_relative() || Path::new(path).exists();
        let is_own = !ilrun_ir::is_optimized(assembly) || documents.values().any(is_here);
        Ok(Some(Module { file: assembly.file.clone(), symbols: bytes, points, documents, is_own }))
    }

    pub fn symbols(&self) -> Symbols<'_> {
        Symbols::parse(&self.symbols).expect("they were parsed before")
    }

    /// The statement that an instruction is part of. Code that the compiler added is part of none.
    pub fn statement_at(&self, row: u32, il_offset: u32) -> Option<&SequencePoint> {
        self.points.get(&row)?.iter().rfind(|point| point.il_offset <= il_offset).filter(|point| point.line.is_some())
    }

    /// The statement to show for an instruction: its own, or else the one before, or the first.
    pub fn statement_near(&self, row: u32, il_offset: u32) -> Option<&SequencePoint> {
        let mut statements = self.points.get(&row)?.iter().filter(|point| point.line.is_some());
        statements.clone().rfind(|point| point.il_offset <= il_offset).or_else(|| statements.next())
    }

    /// Whether stepping goes into a method when it keeps to the user's code.
    pub fn is_users(&self, method: Method) -> bool {
        const MARKS: [&str; 3] =
            ["DebuggerStepThroughAttribute", "DebuggerNonUserCodeAttribute", "DebuggerHiddenAttribute"];
        let image = self.file.image();
        let is_marked =
            |token| MARKS.iter().any(|mark| image.find_attribute(token, "System.Diagnostics", mark).is_some());
        let classes = std::iter::successors(Some(method.owner.row), |&row| image.enclosing_type(row)).take(64);
        self.is_own && !is_marked(method.token()) && !classes.map(|row| Token::new(Table::TypeDef, row)).any(is_marked)
    }

    pub fn watches(&self, method: Method) -> Vec<Watch> {
        let (Some(points), Some(il)) = (self.points.get(&method.row), method.known_il()) else { return Vec::new() };
        let starts = points.iter().filter(|point| point.line.is_some());
        let mut moments: Vec<_> = starts.map(|point| (point.il_offset, Moment::Statement)).collect();
        let (mut offset, is_async) = (0, crate::stepping::is_async(method));
        while let Ok(instruction) = decode(&il.code, offset) {
            match instruction.opcode {
                Opcode::Ret => moments.push((offset, Moment::Return)),
                Opcode::Call | Opcode::Callvirt | Opcode::Calli | Opcode::Newobj => {
                    if is_async && self.completes_task(instruction.token()) {
                        moments.push((offset, Moment::Completion));
                    }
                    if points.binary_search_by_key(&instruction.next, |point| point.il_offset).is_err() {
                        moments.push((instruction.next, Moment::AfterCall));
                    }
                }
                _ => {}
            }
            offset = instruction.next;
        }
        moments.retain(|&(offset, moment)| {
            moment != Moment::Completion || self.statement_at(method.row, offset).is_none()
        });
        moments.sort_unstable();
        moments.into_iter().map(|(il_offset, moment)| Watch { il_offset, tag: moment as u32 }).collect()
    }

    fn completes_task(&self, callee: Token) -> bool {
        let image = self.file.image();
        let name = match callee.table() {
            Some(Table::MemberRef) => image.member_ref(callee.row()).map(|row| row.name),
            Some(Table::MethodDef) => image.method_def(callee.row()).map(|row| row.name),
            _ => return false,
        };
        matches!(name, Ok("SetResult" | "SetException"))
    }
}

/// Relates the paths in symbols to the editor's.
#[derive(Default)]
pub struct Paths {
    /// Folders as the compiler saw them, each with what it is here.
    pub moved: Vec<(String, String)>,
    /// The files that the editor has named.
    pub known: Vec<String>,
}

impl Paths {
    /// A script that was compiled from its text has a relative path, which is that of any file that ends so.
    pub fn for_editor(&self, document: &str) -> String {
        let document = document.replace('\\', "/");
        let moved = |(from, to): &(String, String)| {
            Some(Path::new(to).join(Path::new(&document).strip_prefix(from.replace('\\', "/")).ok()?))
        };
        let path = self.moved.iter().find_map(moved).unwrap_or_else(|| document.trim_start_matches("./").into());
        let real = path.canonicalize().ok();
        let is_it = |known: &&String| {
            Path::new(known).ends_with(&path)
                || (path.is_absolute() && real.is_some() && Path::new(known).canonicalize().ok() == real)
        };
        let unknown = || std::path::absolute(&path).unwrap_or(path.clone()).to_string_lossy().into_owned();
        self.known.iter().find(is_it).cloned().unwrap_or_else(unknown)
    }
}
