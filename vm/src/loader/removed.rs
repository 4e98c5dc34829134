//! What a program hears when it calls a method whose body `ilrun bundle` has removed.

use crate::{Error, Method};

impl Error {
    /// Names the method, and gives the descriptor that would have kept it.
    pub(crate) fn removed_body(method: Method) -> Error {
        let escape = |name: &str| name.replace('&', "&amp;").replace('<', "&lt;").replace('"', "&quot;");
        let qualify = |(namespace, name): (&str, &str)| match namespace {
            "" => name.to_owned(),
            _ => format!("{namespace}.{name}"),
        };
        let mut nesting: Vec<_> = method.owner.nesting().map(qualify).collect();
        nesting.reverse();
        let [assembly, class, name] = [method.owner.assembly.name(), &nesting.join("/"), method.name()].map(escape);
        let message = format!(
            "The body of '{method}' was removed from this bundle, since only reflection reaches it. To keep it, give \
            `ilrun bundle` the option --preserve and a file that holds <linker><assembly fullname=\"{assembly}\">\
            <type fullname=\"{class}\"><method name=\"{name}\" /></type></assembly></linker>"
        );
        Error::raise("System.NotSupportedException", message)
    }
}
