//! What happens when a program calls a method whose body `ilrun bundle` has removed.
//!
//! It stops the runtime. An exception would not do, since libraries that reflect catch those and carry on.

use crate::{Cause, Method, Native, Report};

impl Native {
    pub(crate) fn removed_body(method: Method) -> Native {
        Native::new(move |thread, _| {
            let text = format!("Process terminated.\n{}\n{}", advice(method), thread.describe_stack());
            Err(thread.abort(Report::new(Cause::FailFast, text)))
        })
    }
}

/// Names the method, and gives the descriptor that would have kept it.
fn advice(method: Method) -> String {
    let escape = |name: &str| name.replace('&', "&amp;").replace('<', "&lt;").replace('"', "&quot;");
    let qualify = |(namespace, name): (&str, &str)| match namespace {
        "" => name.to_owned(),
        _ => format!("{namespace}.{name}"),
    };
    let mut nesting: Vec<_> = method.owner.nesting().map(qualify).collect();
    nesting.reverse();
    let [assembly, class, name] = [method.owner.assembly.name(), &nesting.join("/"), method.name()].map(escape);
    format!(
        "The body of '{method}' was removed from this bundle. To keep it, give `ilrun bundle` the option --preserve \
        and a file that holds <linker><assembly fullname=\"{assembly}\"><type fullname=\"{class}\">\
        <method name=\"{name}\" /></type></assembly></linker>"
    )
}
