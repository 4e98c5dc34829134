//! Finds methods by the names that people type.

pub(crate) use ilrun_debugger::names::{KEYWORDS, source_name, without_arity};
use ilrun_metadata::Table;
use ilrun_vm::{Assembly, Method, Ty};
use std::convert::Infallible;
use std::fmt;
use std::str::FromStr;

const SUGGESTIONS: usize = 5;

/// `Type.Method`, with as much of the namespace before it as the user likes. `*` stands for any text.
///
/// It matches every overload and instantiation. So type arguments in square brackets and a parameter list are passed
/// over, which lets a name be copied from a trace. Top-level statements, local functions and the bodies of async
/// methods and iterators also go by the names that they have in C#.
#[derive(Clone, Debug)]
pub struct MethodPattern(String);

impl FromStr for MethodPattern {
    type Err = Infallible;

    fn from_str(text: &str) -> Result<Self, Infallible> {
        let mut depth = 0usize;
        let is_outside = |&letter: &char| {
            depth += usize::from("[(".contains(letter));
            let is_outside = depth == 0;
            depth = depth.saturating_sub("])".contains(letter).into());
            is_outside
        };
        let dotted = text.chars().filter(is_outside).collect::<String>().replace("::", ".").replace('+', ".");
        Ok(MethodPattern(dotted.split('.').map(without_arity).collect::<Vec<_>>().join(".")))
    }
}

impl fmt::Display for MethodPattern {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl MethodPattern {
    pub fn matches(&self, method: Method) -> bool {
        let owner = method.owner.definition();
        owner.is_named() && self.matches_name(&type_name(owner.assembly, owner.row), method.name())
    }

    fn matches_name(&self, ty: &str, method: &str) -> bool {
        let fits = |method| tails(&format!("{ty}.{method}")).any(|tail| glob(&self.0, tail));
        let is_its_body = |(ty, method)| self.matches_name(ty, method);
        fits(method)
            || fits(source_name(method))
            || (method == "MoveNext" && state_machine_of(ty).is_some_and(is_its_body))
    }

    /// The matches in the program's assembly, or else in the first that it refers to and that has any.
    /// Generic ones come as their definitions. The error suggests the nearest names.
    pub fn find(&self, app: Assembly) -> Result<Vec<Method>, String> {
        let references = (1..=app.image().row_count(Table::AssemblyRef)).filter_map(|row| app.reference(row).ok());
        self.find_in([app].into_iter().chain(references).chain([app.runtime().core().corelib]), app)
    }

    /// The matches in the first of these assemblies that has any.
    pub fn find_in(
        &self,
        assemblies: impl IntoIterator<Item = Assembly>,
        app: Assembly,
    ) -> Result<Vec<Method>, String> {
        let mut others = Vec::new();
        for assembly in assemblies {
            let (image, mut found) = (assembly.image(), Vec::new());
            for type_row in 1..=image.row_count(Table::TypeDef) {
                let ty = type_name(assembly, type_row);
                for row in image.methods_of(type_row) {
                    let Ok(name) = image.method_def(row).map(|method| method.name) else { continue };
                    if self.matches_name(&ty, name) {
                        found.push(assembly.method_def(row).map_err(|cause| cause.to_string())?);
                    }
                    others.push((format!("{ty}.{}", source_name(name)), assembly));
                }
            }
            if !found.is_empty() {
                return Ok(found);
            }
        }
        let nearest: String = self.nearest(&others, app).iter().map(|name| format!("\n  {name}")).collect();
        Err(format!("no method is named {self}. The nearest names are:{nearest}"))
    }

    fn nearest<'a>(&self, names: &'a [(String, Assembly)], app: Assembly) -> Vec<&'a str> {
        /// The program's own methods are likelier to be meant than the thousands in the framework.
        const OWN_BONUS: f64 = 0.25;
        let (wanted, parts) = (self.0.to_lowercase(), self.0.split('.').count());
        let likeness = |(name, assembly): &'a (String, Assembly)| {
            let tail = tails(name).nth(name.split('.').count().saturating_sub(parts)).unwrap_or(name);
            let bonus = if *assembly == app { OWN_BONUS } else { 0.0 };
            (strsim::sorensen_dice(&wanted, &tail.to_lowercase()) + bonus, name.as_str())
        };
        let mut ranked: Vec<_> = names.iter().map(likeness).collect();
        ranked.sort_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(b.1)));
        ranked.dedup_by_key(|(_, name)| *name);
        ranked.into_iter().take(SUGGESTIONS).map(|(_, name)| name).collect()
    }
}

/// `Namespace.Outer.Inner`, read from metadata alone.
fn type_name(assembly: Assembly, row: u32) -> String {
    const MAX_NESTING: usize = 64;
    let image = assembly.image();
    let rows = std::iter::successors(Some(row), |&row| image.enclosing_type(row)).take(MAX_NESTING);
    let parts =
        rows.filter_map(|row| image.type_def(row).ok()).flat_map(|row| [without_arity(row.name), row.namespace]);
    let mut parts: Vec<_> = parts.filter(|part| !part.is_empty()).collect();
    parts.reverse();
    parts.join(".")
}

/// `Type` and `Work`, of the class `Type.<Work>d__3` that holds the body of an async method or an iterator.
fn state_machine_of(ty: &str) -> Option<(&str, &str)> {
    let (outer, own) = ty.rsplit_once(".<")?;
    Some((outer, own.rsplit_once(">d")?.0))
}

/// A dotted name, then what follows each of its dots.
fn tails(name: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(name), |rest| Some(rest.split_once('.')?.1))
}

fn glob(pattern: &str, text: &str) -> bool {
    let mut parts = pattern.split('*');
    let Some(rest) = text.strip_prefix(parts.next().unwrap_or_default()) else { return false };
    let Some(last) = parts.next_back() else { return rest.is_empty() };
    parts.try_fold(rest, |rest, part| Some(rest.split_once(part)?.1)).is_some_and(|rest| rest.ends_with(last))
}

/// Gives a generic method the arguments with these names, its type's first. With no names, each is `object`.
pub fn instantiate(method: Method, type_names: &[String], app: Assembly) -> Result<Method, String> {
    let (of_type, of_method) = (method.owner.arguments().len(), method.arguments().len());
    let wanted = of_type + of_method;
    let mut arguments = type_names.iter().map(|name| find_type(app, name)).collect::<Result<Vec<Ty>, _>>()?;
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

/// The type with this keyword or full name, in the program or the core library.
fn find_type(app: Assembly, name: &str) -> Result<Ty, String> {
    let keyword = KEYWORDS.iter().find(|(keyword, _)| *keyword == name).map(|&(_, name)| ("System", name));
    let (namespace, simple) = keyword.or_else(|| name.rsplit_once('.')).unwrap_or(("", name));
    let found =
        [app, app.runtime().core().corelib].into_iter().find_map(|home| home.find_type(namespace, simple).transpose());
    let found =
        found.ok_or_else(|| format!("no type is named {name}. Give a C# keyword, or a name with its namespace."))?;
    found.map_err(|cause| cause.to_string())
}

#[cfg(test)]
mod tests {
    use super::MethodPattern;

    fn matches(pattern: &str, ty: &str, method: &str) -> bool {
        pattern.parse::<MethodPattern>().unwrap().matches_name(ty, method)
    }

    #[test]
    fn a_name_may_leave_out_leading_parts_but_not_cut_one() {
        for pattern in ["Add", "List.Add", "List`1.Add", "Generic.List::Add", "System.Generic.List.Add"] {
            assert!(matches(pattern, "System.Generic.List", "Add"), "{pattern}");
        }
        for pattern in ["", "dd", "ist.Add", "List.Ad", "List", "list.add"] {
            assert!(!matches(pattern, "System.Generic.List", "Add"), "{pattern}");
        }
    }

    #[test]
    fn a_name_may_be_copied_from_a_trace() {
        assert!(matches("A.List`1[B.Pair`2[X,Y[]]].Add[System.Int32](B.Pair`2[X,Y[]])", "A.List", "Add"));
    }

    #[test]
    fn a_star_stands_for_any_text() {
        assert!(matches("List.*", "A.List", "Add") && matches("*", "A", "B") && matches("A.*t.A*", "A.List", "Add"));
        assert!(!matches("List.*x", "A.List", "Add") && !matches("Ad*dd", "A.List", "Add"));
    }

    #[test]
    fn constructors_nested_types_and_local_functions_have_their_usual_names() {
        assert!(matches("Point..ctor", "Point", ".ctor") && matches("Outer+Inner.Run", "Outer.Inner", "Run"));
        assert!(matches("Program.Step", "Program", "<<Main>$>g__Step|0_1"));
        assert!(matches("Program.<Main>$", "Program", "<Main>$") && matches("Program.Main", "Program", "<Main>$"));
    }

    #[test]
    fn an_async_method_or_an_iterator_includes_its_body() {
        assert!(matches("Jobs.Work", "App.Jobs.<Work>d__3", "MoveNext"));
        assert!(matches("Program.Step", "Program.<<<Main>$>g__Step|0_1>d", "MoveNext"));
        assert!(
            !matches("Jobs.Work", "Jobs.<Work>d__3", "Dispose") && !matches("Work", "Jobs.<Works>d__3", "MoveNext")
        );
    }
}
