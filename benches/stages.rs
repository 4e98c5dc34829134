//! Each stage of the runtime alone. `stages.cs` is the managed half.

use criterion::{BatchSize, Criterion, Throughput, criterion_group, criterion_main};
use ilrun::{Api, Cache, Engine, Instance, Options, Script, Tier};
use ilrun_corelib::{Library, LibraryOptions};
use ilrun_jit::{Compiler, Job, Linker, Settings};
use ilrun_vm::{Arguments, Config, Executor, Frame, Implementation, Method, Runtime, Thread};
use std::sync::{Arc, LazyLock};

const STEPS: i32 = 10_000;

static ENGINE: LazyLock<Engine> = LazyLock::new(|| {
    ilrun_sdk::Locator::from_env().set_up().unwrap();
    Engine::new().unwrap()
});
static SCRIPT: LazyLock<Script> =
    LazyLock::new(|| ENGINE.compile("stages", include_str!("stages.cs"), &Api::new()).unwrap());

fn instance(options: Options) -> Instance {
    let instance = Instance::new(&ENGINE, options.cache(Cache::Off)).unwrap();
    instance.load_bytes(SCRIPT.bytes()).unwrap();
    instance
}

/// Loading, translating and compiling run no managed code.
struct NoTiers;

impl Executor for NoTiers {
    unsafe fn execute(&self, _: &Thread, _: ilrun_vm::Caller, method: Method, _: Arguments) -> ilrun_vm::Result<()> {
        unreachable!("{method} was run")
    }

    unsafe fn interpret(&self, _: &Thread, _: std::num::NonZeroUsize, _: Arguments) -> ilrun_vm::Result<()> {
        unreachable!("there is no bytecode")
    }

    unsafe fn take_over(&self, _: &Thread, method: Method, _: Arguments, _: u32, _: u32) -> ilrun_vm::Result<bool> {
        unreachable!("{method} was run")
    }

    unsafe fn run_filter(&self, _: &Thread, _: &Frame, _: usize) -> ilrun_vm::Result<bool> {
        unreachable!("a filter was run")
    }

    unsafe fn interpreted_frame(&self, _: usize) -> (Option<Frame>, usize) {
        unreachable!("there are no frames")
    }

    unsafe fn trace_frame(
        &self,
        _: usize,
        _: &mut dyn FnMut(std::ops::Range<usize>),
    ) -> (std::ops::Range<usize>, usize) {
        unreachable!("there are no frames")
    }
}

/// A runtime that is freed when this is dropped.
struct Temporary(Arc<Runtime>);

impl Drop for Temporary {
    fn drop(&mut self) {
        // SAFETY: each benchmark has done with a runtime's methods when it drops this.
        unsafe { self.0.release() };
    }
}

fn runtime() -> Temporary {
    let folder = ENGINE.framework().to_owned();
    let config = Config {
        framework: folder.clone(),
        app_folder: folder,
        framework_images: Default::default(),
        heap: Default::default(),
    };
    Temporary(Runtime::new(config, Box::new(NoTiers), Box::new(Library::new(LibraryOptions::default()))).unwrap())
}

/// A few hundred ordinary methods.
fn methods_of_string(runtime: &Runtime) -> Vec<Method> {
    let ty = runtime.corelib_type("System", "String").unwrap();
    let is_plain = |method: &Method| {
        method.require_instantiated().is_ok() && matches!(method.implementation(), Ok(Implementation::Il(_)))
    };
    ty.method_rows().map(|row| ty.method(row).unwrap()).filter(is_plain).collect()
}

fn translate(runtime: &Runtime) -> Vec<Method> {
    let methods = methods_of_string(runtime);
    methods.iter().for_each(|&method| _ = ilrun_ir::prepare(method).unwrap());
    methods
}

fn preparation(criterion: &mut Criterion) {
    criterion.bench_function("load/core types and a script", |bencher| {
        bencher.iter_batched(Options::new, instance, BatchSize::PerIteration);
    });

    let mut group = criterion.benchmark_group("System.String");
    group.throughput(Throughput::Elements(methods_of_string(&runtime().0).len() as u64)).sample_size(10);
    group.bench_function("front end", |bencher| {
        bencher.iter_batched_ref(runtime, |runtime| translate(&runtime.0), BatchSize::PerIteration);
    });
    group.bench_function("compile", |bencher| {
        let translated = || {
            let runtime = runtime();
            (
                Compiler::new(Settings::default(), Linker::new(&Settings::default()).unwrap().into()).unwrap(),
                translate(&runtime.0),
                runtime,
            )
        };
        let compile = |(compiler, methods, _): &mut (Compiler, Vec<Method>, _)| {
            methods.iter().for_each(|&method| _ = compiler.compile(Job::final_code(method)).unwrap());
        };
        bencher.iter_batched_ref(translated, compile, BatchSize::PerIteration);
    });
}

fn execution(criterion: &mut Criterion) {
    let tier = |tier| Options::new().tier(tier);
    // With one threshold out of reach, only the callee or only the caller's loop is compiled.
    let only_callee = Options::new().tier_threshold(STEPS as u32 * 1000).osr_threshold(u32::MAX);
    let only_loop = Options::new().tier_threshold(u32::MAX);
    for (stage, name, function, options) in [
        ("interpreter", "loop", "Loop", tier(Tier::Interp)),
        ("interpreter", "calls", "Calls", tier(Tier::Interp)),
        ("compiled", "loop", "Loop", tier(Tier::Jit)),
        ("compiled", "calls", "Calls", tier(Tier::Jit)),
        ("crossing", "into compiled code", "Calls", only_callee),
        ("crossing", "into the interpreter", "Calls", only_loop),
        ("allocation", "objects", "Objects", tier(Tier::Jit)),
        ("allocation", "arrays", "Arrays", tier(Tier::Jit)),
    ] {
        let instance = instance(options);
        let function = instance.function::<fn(i32) -> i32>(&format!("Stages.{function}")).unwrap();
        criterion.benchmark_group(stage).throughput(Throughput::Elements(STEPS as u64)).bench_function(
            name,
            |bencher| {
                bencher.iter(|| function.call(&instance, STEPS).unwrap());
            },
        );
    }
}

fn collection(criterion: &mut Criterion) {
    let instance = instance(Options::new().tier(Tier::Jit));
    let [keep, grow] = ["Stages.Keep", "Stages.Grow"].map(|name| instance.function::<fn(i32)>(name).unwrap());
    keep.call(&instance, 19).unwrap();
    criterion
        .bench_function("collection/full, a million objects", |bencher| bencher.iter(|| instance.collect().unwrap()));
    criterion.bench_function("collection/young, a thousand survivors", |bencher| {
        let (grow, collect) = (|| grow.call(&instance, 9).unwrap(), |()| instance.collect_young().unwrap());
        bencher.iter_batched(grow, collect, BatchSize::PerIteration);
    });
}

criterion_group!(stages, preparation, execution, collection);
criterion_main!(stages);
