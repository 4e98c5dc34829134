//! `ilrun verify`: checks every method of some assemblies, and runs none.

use std::fs::File;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::{fs, thread};

use ilrun::{Engine, Instance, Options};
use ilrun_jit::{Error as CompileError, Rehearsal};
use ilrun_metadata::flags::method_impls::{CODE_TYPE_MASK, IL};
use ilrun_metadata::{MethodBody, Table, Token};
use ilrun_sdk::{Assets, Framework, Locator, RuntimeConfig};
use ilrun_vm::{Assembly, Implementation, Method};

use super::{Result, print};

const CORELIB: &str = "System.Private.CoreLib.dll";
/// The optimiser recurses over the graphs of large methods.
const STACK_SIZE: usize = 256 << 20;

#[derive(Debug, clap::Args)]
#[command(after_help = "The exit status is 0 if there is no fault, and 1 if there is any.")]
pub struct Args {
    /// The assemblies. What they refer to must be in the framework or beside them
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,

    /// Also compile each method that needs no type arguments
    #[arg(long)]
    compile: bool,

    /// The machine to compile for [default: this one]
    #[arg(long, value_name = "TRIPLE", requires = "compile", value_parser = Rehearsal::TARGETS)]
    target: Option<String>,

    /// The folder that holds System.Private.CoreLib.dll [default: as for running]
    #[arg(long, value_name = "DIR")]
    framework: Option<PathBuf>,
}

#[derive(Default)]
struct Tally {
    checked: usize,
    compiled: usize,
    too_large: usize,
    /// Each with the token that it is about, by which they are listed.
    faults: Vec<(Token, String)>,
}

pub fn execute(args: Args) -> Result<i32> {
    for path in &args.files {
        let unreadable = |cause: &dyn std::fmt::Display| format!("{}: {cause}", path.display());
        if !fs::metadata(path).map_err(|cause| unreadable(&cause))?.is_file() {
            return Err(unreadable(&"not a regular file. Name each assembly, as in bin/*.dll.").into());
        }
        File::open(path).map_err(|cause| unreadable(&cause))?;
    }
    let framework = args.framework.as_deref().map_or_else(|| Locator::from_env().framework(), Framework::at)?;
    let (mut total, mut faults) = (Tally::default(), 0);
    for path in &args.files {
        let mut found = match load(path, &framework) {
            Ok((_instance, assembly)) => args.check(assembly)?,
            Err(cause) => Tally { faults: vec![(Token::NIL, cause.to_string())], ..Tally::default() },
        };
        found.faults.sort();
        faults += found.faults.len();
        let line = |(_, fault): (Token, String)| format!("{}: {}\n", path.display(), printable(&fault));
        print(found.faults.drain(..).map(line).collect::<String>())?;
        total.add(found);
    }

    let Tally { checked, compiled, too_large, .. } = total;
    let summary = format!("{} checked, {}", counted(checked, "method"), counted(faults, "fault"));
    if args.compile {
        let target = args.target.as_deref().unwrap_or("this machine");
        print(format_args!(
            "{} compiled for {target}, {too_large} too large; {summary}\n",
            counted(compiled, "method")
        ))?;
    } else {
        print(format_args!("{summary}\n"))?;
    }
    Ok((faults > 0).into())
}

fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Names come from the file, and must neither break the line nor steer a terminal.
fn printable(fault: &str) -> String {
    fault.trim_end().replace(char::is_control, "\u{fffd}")
}

/// Each file gets an instance of its own, in which its name stands for it whatever the framework has.
fn load(path: &Path, framework: &Framework) -> Result<(Instance, Assembly)> {
    let file = fs::canonicalize(path)?;
    let folder = file.parent().unwrap_or(&file);
    let engine = Engine::with_framework(if file.ends_with(CORELIB) { folder } else { framework.dir() });
    let properties = Assets::of(&file, &RuntimeConfig::of(&file)?, framework)?.host_properties(framework);
    let options = properties.iter().fold(Options::new(), |options, (name, value)| options.property(name, value));
    let instance = Instance::new(&engine, options.base_directory(folder))?;
    let assembly = instance.runtime.load_file(&file)?;
    if assembly.file.path != file {
        return Err(format!("it is a core library, which can be checked only under the name {CORELIB}.").into());
    }
    Ok((instance, assembly))
}

impl Args {
    /// Shares the methods out among the processors.
    fn check(&self, assembly: Assembly) -> Result<Tally> {
        let mut tally = Tally::default();
        tally.check_tables(assembly);
        tally.check_types(assembly);
        let (next, last) = (AtomicU32::new(1), assembly.image().row_count(Table::MethodDef));
        let work = || {
            let mut compiler = self.compile.then(|| Rehearsal::new(self.target.as_deref())).transpose()?;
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
            Ok(tally)
        })
    }
}

impl Tally {
    fn add(&mut self, other: Tally) {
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
            ilrun_ir::verify(method, &il).map_err(|(offset, cause)| format!("IL_{offset:04x}: {cause}"))?;
            let compiler = compiler.filter(|_| il.code != MethodBody::REMOVED.code);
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
