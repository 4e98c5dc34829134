//! `ilrun dis`: shows a method at one stage of its way to machine code.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;

use ilrun_tools::{Listings, MethodPattern, Stage, instantiate};

use super::observe::one_of;
use super::{Result, print, run};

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
    let program = args.settings.load(&args.program)?;
    let (app, about_program) = (program.inner, |cause: String| format!("{}: {cause}", args.program.display()));
    let named = args.method.find(app).map_err(about_program)?;
    let listings = Arc::new(Listings::new(args.method.clone(), args.stage));
    app.runtime().observe(listings.clone());

    let (status, texts) = if args.run {
        let status = args.settings.run(&program, &args.program, &args.args)?;
        let texts: Vec<String> = listings.methods().into_iter().map(|method| listings.text(method)).collect();
        if texts.is_empty() {
            return Err(
                about_program(format!("{} never ran. Without --run it can still be shown.", args.method)).into()
            );
        }
        (status, texts)
    } else {
        let show = |definition| {
            instantiate(definition, &args.type_args, app).map(|method| listings.text_without_running(method))
        };
        (0, named.into_iter().map(show).collect::<std::result::Result<_, _>>().map_err(about_program)?)
    };
    print(texts.join("\n")).map(|()| status)
}
