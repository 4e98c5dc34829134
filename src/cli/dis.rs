//! `ilrun dis`: shows a method at one stage of its way to machine code.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;

use ilrun::Instance;
use ilrun_tools::{Listings, MethodPattern, Stage, find_type};
use ilrun_vm::events::Trigger;
use ilrun_vm::{Assembly, Implementation, Method, Ty};

use super::observe::one_of;
use super::{Result, print, run};
use crate::tiering::Tiers;

#[derive(Debug, clap::Args)]
#[group(skip)]
pub struct Args {
    /// An assembly or a C# file
    program: PathBuf,

    /// The method, as Type.Method. A namespace may come first, and * stands for any text
    method: MethodPattern,

    /// What to show: the IL with the stack after each instruction, the IR that both tiers run, the optimised graph,
    /// Cranelift's input, or machine instructions
    #[arg(long, default_value = "il", value_parser = one_of(&Stage::ALL, |stage| stage.name().into()))]
    stage: Stage,

    /// Run the program, then show the code that ran, with the counts and receiver types behind it
    #[arg(long)]
    run: bool,

    /// The arguments of a generic method's type and then its own, such as int,string
    #[arg(long, value_name = "TYPES", value_delimiter = ',', conflicts_with = "run")]
    type_args: Vec<String>,

    /// The program's arguments, for --run
    #[arg(last = true, requires = "run")]
    args: Vec<OsString>,

    #[command(flatten, next_help_heading = "Running")]
    settings: run::Settings,
}

pub fn execute(args: Args) -> Result<i32> {
    let (instance, program) = args.settings.load(&args.program)?;
    let about_program = |cause: String| format!("{}: {cause}", args.program.display());
    let named = args.method.find(program.inner).map_err(about_program)?;
    let listings = Arc::new(Listings::new(args.method.clone(), args.stage));
    instance.runtime.observe(listings.clone());

    let (status, texts) = if args.run {
        let status = args.settings.run(&instance, &program, &args.program, &args.args)?;
        let texts: Vec<String> = listings.methods().into_iter().map(|method| listings.text(method)).collect();
        if texts.is_empty() {
            return Err(
                about_program(format!("{} never ran. Without --run it can still be shown.", args.method)).into()
            );
        }
        (status, texts)
    } else {
        let show = |definition| {
            let method = args.instantiate(definition, program.inner)?;
            Ok(match bring_to(args.stage, method, &instance) {
                Ok(true) => listings.text(method),
                Ok(false) => format!("{method}\n  ; it has no IL, being abstract or native in ilrun\n"),
                Err(cause) => format!("{method}\n  ; it cannot be loaded: {}\n", cause.to_string().trim_end()),
            })
        };
        (0, named.into_iter().map(show).collect::<std::result::Result<_, _>>().map_err(about_program)?)
    };
    print(texts.join("\n"))?;
    // As after any run, the system takes the heap and the threads back faster.
    std::mem::forget(instance);
    Ok(status)
}

/// Does the work up to a stage, unless the method has no IL.
fn bring_to(stage: Stage, method: Method, instance: &Instance) -> ilrun_vm::Result<bool> {
    if method.is_abstract() || matches!(method.implementation()?, Implementation::Native(_)) {
        return Ok(false);
    }
    if stage != Stage::Il {
        ilrun_ir::prepare(method)?;
    }
    if stage.is_compiled() {
        Tiers::of(&instance.runtime).queue.compile_now(method, None, Trigger::Demand);
    }
    Ok(true)
}

impl Args {
    /// Each instantiation has code of its own. With no `--type-args`, that for `object` is shown.
    fn instantiate(&self, method: Method, app: Assembly) -> std::result::Result<Method, String> {
        let (of_type, of_method) = (method.owner.arguments().len(), method.arguments().len());
        let wanted = of_type + of_method;
        let mut arguments =
            self.type_args.iter().map(|name| find_type(app, name)).collect::<std::result::Result<Vec<Ty>, _>>()?;
        if wanted == 0 {
            return Ok(method);
        } else if arguments.is_empty() {
            arguments.resize(wanted, app.runtime().core().object);
        } else if arguments.len() != wanted {
            return Err(format!("--type-args must give {wanted} for {method}."));
        }
        let owner = if of_type == 0 { Ok(method.owner) } else { method.owner.instantiate(&arguments[..of_type]) };
        let exact = owner.and_then(|owner| owner.method(method.row)?.instantiate(&arguments[of_type..]));
        exact.map_err(|cause| format!("{cause} Give other --type-args for {method}."))
    }
}
