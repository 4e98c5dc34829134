//! What is timed: each method, with each combination of the values of its parameters.

use crate::MethodPattern;
use ilrun_debugger::names::parameter_names;
use ilrun_vm::{Assembly, Method, Ty};
use std::str::FromStr;

/// The harness has callers for no more.
const MOST_PARAMETERS: usize = 4;
const MOST_CASES: usize = 1000;
const COMPILER_SERVICES: &str = "System.Runtime.CompilerServices";

/// `NAME=VALUE,…`: the values of a parameter, or of a static field or property.
#[derive(Clone, Debug)]
pub struct Parameter {
    name: String,
    values: Vec<String>,
}

impl FromStr for Parameter {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Parameter, Self::Err> {
        let (name, values) = text.split_once('=').ok_or("give a name and its values, as in size=10,1000")?;
        Ok(Parameter { name: name.to_owned(), values: values.split(',').map(str::to_owned).collect() })
    }
}

/// A method, and a value for each [`Parameter`].
#[derive(Clone)]
pub struct Case {
    pub method: Method,
    pub values: Vec<(String, String)>,
}

/// The one method of this name that the harness can call, given these parameters.
pub fn callable(name: &MethodPattern, app: Assembly, given: &[Parameter]) -> Result<Method, String> {
    let fits = |method: &&Method| {
        let is_plain = method.is_static() && !method.name().starts_with('.') && method.require_instantiated().is_ok();
        let is_given = |name: &&str| given.iter().any(|parameter| parameter.name == *name);
        let count = parameter_names(method).filter(is_given).count();
        let has_values = method.signature().is_ok_and(|it| it.parameters.len() == count && count <= MOST_PARAMETERS);
        is_plain && method.owner.assembly == app && has_values
    };
    let list = |methods: &[Method]| methods.iter().take(20).map(|method| format!("\n  {method}")).collect::<String>();
    let named = name.find(app)?;
    let method = match named.iter().filter(fits).copied().collect::<Vec<_>>()[..] {
        [only] => only,
        [] => {
            return Err(format!(
                "{name} must be a static method of the program and not generic, with no parameters but up to \
                 {MOST_PARAMETERS} that --param names. Write one that calls what you mean to time:{}",
                list(&named)
            ));
        }
        ref several => return Err(format!("{name} could be any of these. Give more of its name:{}", list(several))),
    };
    let signature = method.signature().map_err(|cause| cause.to_string())?;
    let (result, is_value) = (signature.returns, |ty: Ty| !ty.is_byref_like() && (ty.is_named() || ty.is_array()));
    let is_task = |ty: Ty| ty.assembly.is_corelib() && ["Task", "ValueTask", "ValueTask`1"].contains(&ty.name());
    let is_async = method.has_attribute(COMPILER_SERVICES, "AsyncStateMachineAttribute");
    if result.is_void() && is_async {
        Err(format!("{method} is async void, so nothing tells when it has ended. Return a Task."))
    } else if !is_value(result)
        || (!result.ancestry().any(is_task) && (is_async || result.find_method("GetAwaiter", 0).is_ok()))
    {
        Err(format!("{method} returns {result}, which cannot be kept or waited for. Return a value or a Task."))
    } else if let Some(ty) = signature.parameters.iter().find(|&&ty| !is_value(ty)) {
        Err(format!("{method} takes a {ty}, which --param cannot give."))
    } else {
        Ok(method)
    }
}

/// Every combination of the parameters, the first changing slowest, and within each the methods.
pub fn cases(methods: &[Method], setup: Option<Method>, parameters: &[Parameter]) -> Result<Vec<Case>, String> {
    let mut combinations = vec![Vec::new()];
    for (index, Parameter { name, values }) in parameters.iter().enumerate() {
        let takes = |method: &Method| {
            parameter_names(method).any(|own| own == name)
                || method.owner.find_field(name).is_ok_and(|field| field.is_static())
                || method.owner.find_method(&format!("set_{name}"), 1).is_ok_and(Method::is_static)
        };
        if !methods.iter().chain(&setup).any(takes) {
            return Err(format!(
                "no method has a parameter named {name}, nor its class such a static field or property."
            ));
        } else if parameters[..index].iter().any(|earlier| earlier.name == *name) {
            return Err(format!("--param names {name} twice. Give its values with commas between."));
        } else if combinations.len() * values.len() * methods.len() > MOST_CASES {
            return Err(format!("the parameters make more than {MOST_CASES} cases."));
        }
        let extended = |earlier: &Vec<_>| {
            values.iter().map(|value| [&earlier[..], &[(name.clone(), value.clone())]].concat()).collect::<Vec<_>>()
        };
        combinations = combinations.iter().flat_map(extended).collect();
    }
    let each_method = |values: Vec<_>| methods.iter().map(move |&method| Case { method, values: values.clone() });
    Ok(combinations.into_iter().flat_map(each_method).collect())
}

/// Why the figures for this program would mislead, as far as that can be told before it runs.
pub fn cautions(app: Assembly) -> Vec<String> {
    let references =
        (1..=app.image().row_count(ilrun_metadata::Table::AssemblyRef)).filter_map(|row| app.reference(row).ok());
    let unoptimized = [app].into_iter().chain(references).filter(|&assembly| !ilrun_ir::is_optimized(assembly));
    let of_assembly = |assembly: Assembly| {
        format!(
            "{} is a Debug build, which dotnet does not optimise and ilrun does. Build it with -c Release.",
            assembly.name()
        )
    };
    let of_ilrun = cfg!(debug_assertions).then(|| "this ilrun was built with its checks on, and is slow.".to_owned());
    unoptimized.map(of_assembly).chain(of_ilrun).collect()
}
