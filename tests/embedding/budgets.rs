//! A call that runs past its budget ends and the instance lives on, and errors say where they happened.

use crate::*;
use ilrun::Task;

fn start_spinners(options: Options) -> ilrun::Result<Instance> {
    let instance = Instance::new(engine(), options)?;
    instance.load_bytes(engine().compile("budgets", include_str!("budgets.cs"), &api(&Arc::default())?)?.bytes())?;
    Ok(instance)
}

fn with_api() -> Options {
    Options::new().api(&api(&Arc::default()).unwrap())
}

#[test]
fn a_budget_ends_every_kind_of_spinning_and_spares_the_instance() -> ilrun::Result<()> {
    let ways = "loop,recursion,stride,catch,filter,finally,lock,library,sort,sequence,async,async void,sleep,wait,callback,constructor";
    for tier in [Tier::Interp, Tier::Jit, Tier::Tiered] {
        let instance = &start_spinners(with_api().tier(tier).budget(Duration::from_millis(100)))?;
        let spinners = instance.class("Spinners")?;
        let run = spinners.function::<fn(String)>("Run")?;
        // This runs the static constructor, which a `finally` might have no time for.
        spinners.set(instance, "Cleaned", 0)?;
        for (how, count) in ways.split(',').zip(1..) {
            let error =
                fails(run.call(instance, how), ErrorKind::Budget, "at Spinners.Run(System.String) in budgets.cs:line ");
            assert!(how != "loop" || error.to_string().ends_with("line 26"), "{error}");
            instance.set_budget(None)?;
            assert_eq!(
                (spinners.get(instance, "Cleaned")?, spinners.get(instance, "Caught")?),
                (count, 0),
                "{how} in {tier:?}"
            );
            instance.set_budget(Some(Duration::from_millis(100)))?;
        }
        instance.set_budget(None)?;
        assert!(spinners.function::<fn() -> bool>("IsWhole")?.call(instance)? && instance.fault().is_none());
    }
    fails(start().set_budget(None), ErrorKind::Mismatch, "Options::budget");
    Ok(())
}

#[test]
fn loading_and_compiling_are_not_charged_to_a_budget() -> ilrun::Result<()> {
    // With every method compiled before it runs, all but a hundredth of this call's time goes into that.
    let source = "public static class Save {
        public static string Text() => System.Text.Json.JsonSerializer.Serialize(new { Level = 3, Items = new[] { 1 } });
    }";
    let budget = Duration::from_millis(400);
    let instance = &Instance::new(engine(), Options::new().tier(Tier::Jit).cache(ilrun::Cache::Off).budget(budget))?;
    instance.load_bytes(engine().compile("save", source, &Api::new())?.bytes())?;
    let (text, start) = (instance.function::<fn() -> String>("Save.Text")?, std::time::Instant::now());
    assert_eq!(text.call(instance)?, r#"{"Level":3,"Items":[1]}"#);
    assert!(start.elapsed() > budget, "the call was too short to show anything");
    Ok(())
}

#[test]
fn an_error_has_lines_inner_exceptions_and_names_as_they_were_written() -> ilrun::Result<()> {
    let instance = &start_spinners(with_api())?;
    let nested = instance.function::<fn() -> Task>("Mistakes.Nested")?.call(instance)?.wait(instance);
    let expected = "System.InvalidOperationException: outer\n   at Mistakes.Nested in budgets.cs:line 67\n\
        caused by System.FormatException: inner\n   at lambda in Mistakes.Nested in budgets.cs:line 66\n";
    fails(nested, ErrorKind::Exception, expected);
    fails(instance.function::<fn()>("Mistakes.Assert")?.call(instance), ErrorKind::Exception, "out of range");
    let refused = fails(instance.function::<fn()>("Mistakes.Refuse")?.call(instance), ErrorKind::Exception, "refused");
    assert_eq!(refused.exception().unwrap().type_name(), "System.Text.Json.JsonException");

    let bare = &start_spinners(Options::new())?;
    fails(bare.function::<fn()>("Mistakes.Refuse")?.call(bare), ErrorKind::Exception, "without Options::api");
    Ok(())
}
