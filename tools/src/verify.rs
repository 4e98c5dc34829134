//! Checks every method of an assembly, and runs none.
//!
//! The checks go from the bottom up: the rows of the tables, then the types, then each method's signature and IL, and at
//! last its compilation. A fault is reported at the lowest level that has it, and what rests on that is passed over. A
//! panic counts as a fault of its method, so that one method cannot hide the others.

use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use ilrun_jit::{Error as CompileError, Rehearsal};
use ilrun_metadata::flags::method_impls::{CODE_TYPE_MASK, IL};
use ilrun_metadata::{MethodBody, Table, Token};
use ilrun_vm::{Assembly, Implementation, Method, Runtime};

use crate::Result;

pub const CORELIB: &str = "System.Private.CoreLib.dll";
/// The machines that can be compiled for.
pub const TARGETS: [&str; 2] = Rehearsal::TARGETS;
/// The optimiser recurses over the graphs of large methods.
const STACK_SIZE: usize = 256 << 20;

/// How far each method is taken.
#[derive(Clone, Copy)]
pub enum Depth<'a> {
    Il,
    /// For one of [`TARGETS`], or else for this machine. The code is dropped.
    Compile {
        target: Option<&'a str>,
    },
}

#[derive(Default)]
pub struct Tally {
    pub checked: usize,
    pub compiled: usize,
    pub too_large: usize,
    /// Each with the token that it is about, by which they are sorted.
    pub faults: Vec<(Token, String)>,
}

/// Loads a file, whose path has no link in it, into a runtime that has no assembly of its name yet, and checks it.
pub fn check(runtime: &Runtime, file: &Path, depth: Depth) -> Result<Tally> {
    match runtime.load_file(file) {
        Ok(assembly) if assembly.file.path == file => check_assembly(assembly, depth),
        Ok(_) => Ok(Tally::of_unloadable(format_args!(
            "it is a core library, which can be checked only under the name {CORELIB}."
        ))),
        Err(cause) => Ok(Tally::of_unloadable(cause)),
    }
}

/// Shares the methods out among the processors.
fn check_assembly(assembly: Assembly, depth: Depth) -> Result<Tally> {
    let mut tally = Tally::default();
    tally.check_tables(assembly);
    tally.check_types(assembly);
    let (next, last) = (AtomicU32::new(1), assembly.image().row_count(Table::MethodDef));
    let work = || {
        let mut compiler = match depth {
            Depth::Il => None,
            Depth::Compile { target } => Some(Rehearsal::new(target)?),
        };
        let mut share = Tally::default();
        for row in std::iter::repeat_with(|| next.fetch_add(1, Relaxed)).take_while(|&row| row <= last) {
            share.check_method(assembly, row, compiler.as_mut());
        }
        Ok::<_, CompileError>(share)
    };
    thread::scope(|scope| {
        let spawn = |_| thread::Builder::new().stack_size(STACK_SIZE).spawn_scoped(scope, work);
        let workers: Vec<_> = (0..thread::available_parallelism().map_or(1, usize::from)).map(spawn).collect();
        for worker in workers {
            tally.add(worker?.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?);
        }
        tally.faults.sort();
        Ok(tally)
    })
}

impl Tally {
    /// That of a file which cannot even be loaded.
    pub fn of_unloadable(cause: impl Display) -> Tally {
        Tally { faults: vec![(Token::NIL, cause.to_string())], ..Tally::default() }
    }

    pub fn add(&mut self, other: Tally) {
        self.checked += other.checked;
        self.compiled += other.compiled;
        self.too_large += other.too_large;
        self.faults.extend(other.faults);
    }

    /// Reports the first damaged row of each table.
    fn check_tables(&mut self, assembly: Assembly) {
        let image = assembly.image();
        for table in Table::ALL {
            let mut tokens = (1..=image.row_count(table)).map(|row| Token::new(table, row));
            let damage = |token| image.check_row(token).err().map(|cause| (token, format!("{token:?}: {cause}.")));
            self.faults.extend(tokens.find_map(damage));
        }
    }

    fn check_types(&mut self, assembly: Assembly) {
        for row in 1..=assembly.image().row_count(Table::TypeDef) {
            let load = || {
                let ty = assembly.type_def(row)?;
                ty.interfaces()?;
                ty.fields().try_for_each(|field| field.ty().map(drop))
            };
            if let Err(cause) = load() {
                let name = String::from_utf8_lossy(assembly.image().type_def_name(row).1);
                self.faults.push((Token::new(Table::TypeDef, row), format!("{name}: {cause}")));
            }
        }
    }

    fn check_method(&mut self, assembly: Assembly, row: u32, compiler: Option<&mut Rehearsal>) {
        let (image, token) = (assembly.image(), Token::new(Table::MethodDef, row));
        // A row or a type that cannot be read has been reported already.
        let Ok(definition) = image.method_def(row) else { return };
        if image.method_owner(row).is_some_and(|owner| assembly.type_def(owner).is_err()) {
            return;
        }
        let method = match assembly.method_def(row) {
            Ok(method) => method,
            Err(cause) => return self.faults.push((token, format!("{}: {cause}", definition.name))),
        };
        let check = || {
            method.signature().map_err(|cause| cause.to_string())?;
            if definition.rva == 0 || method.impl_flags & CODE_TYPE_MASK != IL {
                return Ok(());
            }
            self.checked += 1;
            let il = method.stored_il().map_err(|cause| cause.to_string())?;
            ilrun_ir::verify_il(method, &il).map_err(|(offset, cause)| format!("IL_{offset:04x}: {cause}"))?;
            let compiler = compiler.filter(|_| *il.code != *MethodBody::REMOVED.code);
            let compiled = compiler.map_or(Ok(()), |compiler| self.compile(method, compiler));
            compiled.map_err(|cause| format!("it cannot be compiled: {cause}"))
        };
        let outcome = catch_unwind(AssertUnwindSafe(check));
        let fault = outcome.unwrap_or_else(|_| Err("ilrun itself failed on this method.".to_owned())).err();
        self.faults.extend(fault.map(|cause| (token, format!("{method}: {cause}"))));
    }

    /// Passes over a generic method, and one that the runtime replaces with its own code.
    fn compile(&mut self, method: Method, compiler: &mut Rehearsal) -> std::result::Result<(), CompileError> {
        if method.require_instantiated().is_ok() && matches!(method.implementation()?, Implementation::Il(_)) {
            match compiler.compile(method) {
                Ok(()) => self.compiled += 1,
                Err(CompileError::TooLarge) => self.too_large += 1,
                Err(cause) => return Err(cause),
            }
        }
        Ok(())
    }
}
