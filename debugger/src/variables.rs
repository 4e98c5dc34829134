//! Shows values: each as a line of text, and as the tree of what it holds.

use crate::control::Debugger;
use crate::evaluate::{Operand, Scope, Template};
use crate::frames::FrameId;
use crate::memory::{Inspector, Value};
use crate::names::{quoted, type_name};
use crate::{Failure, Outcome};
use ilrun_metadata::flags::{fields, methods};
use ilrun_metadata::{Blob, Element, Table, Token};
use ilrun_vm::Ty;
use serde_json::json;

const DIAGNOSTICS: &str = "System.Diagnostics";
/// What an editor that asks for no pages gets at a time.
const MOST_ITEMS: usize = 1000;
const MOST_LETTERS: usize = 10_000;
/// A `DebuggerDisplay` may name a value that has one too.
const MOST_NESTED: u32 = 4;

/// What the editor can ask the children of.
#[derive(Clone)]
pub enum Node {
    Frame(FrameId),
    Value { frame: FrameId, value: Value, view: View, expression: Option<String> },
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum View {
    /// The items of a collection from this one on, or else the members.
    Usual(usize),
    /// Every field and property.
    Raw,
}

#[derive(Clone, Copy)]
pub struct Page {
    pub has_items: bool,
    pub has_members: bool,
    pub start: usize,
    pub count: Option<usize>,
}

pub struct Child {
    name: String,
    pub operand: Outcome<Operand>,
    expression: Option<String>,
    /// If it is another view of its parent.
    view: Option<View>,
}

impl Child {
    fn new(name: impl Into<String>, operand: Outcome<Operand>, expression: Option<String>) -> Child {
        Child { name: name.into(), operand, expression, view: None }
    }
}

impl Node {
    pub fn frame(&self) -> &FrameId {
        let (Node::Frame(frame) | Node::Value { frame, .. }) = self;
        frame
    }
}

impl Debugger {
    pub(crate) fn scope(&self, inspector: &Inspector, frame: &FrameId) -> Outcome<Scope> {
        let scope = inspector.scope_of(frame, self.source_of(frame.method).as_deref())?;
        let thrown = self
            .lock()
            .stop
            .as_ref()
            .filter(|stop| stop.thread == frame.thread)
            .and_then(|stop| stop.exception.clone());
        Ok(Scope { exception: thrown.map(|(exception, _)| Value::Object(exception)), ..scope })
    }

    pub(crate) fn children(&self, inspector: &Inspector, node: &Node, page: Page) -> Outcome<Vec<Child>> {
        let Node::Value { value, view, expression, .. } = node else {
            let Scope { variables, exception, .. } = self.scope(inspector, node.frame())?;
            let exception = exception.map(|value| ("$exception".to_owned(), Operand::Value(value)));
            let all =
                exception.into_iter().chain(variables.into_iter().map(|(name, place)| (name, Operand::Place(place))));
            return Ok(all
                .filter(|_| page.has_members)
                .map(|(name, it)| Child::new(&name, Ok(it), Some(name.clone())))
                .collect());
        };
        let view_of = |name: &str, view| Child {
            view: Some(view),
            ..Child::new(name, Ok(Operand::Value(value.clone())), expression.clone())
        };
        let (mut children, mut hides_some) = (Vec::new(), true);
        if let (&View::Usual(first), Some(length)) = (view, inspector.item_count(value)) {
            let start = first.saturating_add(page.start).min(length);
            let end = start.saturating_add(page.count.unwrap_or(MOST_ITEMS)).min(length);
            if page.has_items {
                children = inspector.items(value, start..end, expression.as_deref())?;
                children.extend((page.count.is_none() && end < length).then(|| view_of("More", View::Usual(end))));
            }
            hides_some = first == 0 && inspector.length(value).is_none();
        } else if page.has_members {
            (children, hides_some) = inspector.members(value, *view == View::Raw, expression.as_deref());
        }
        children.extend((hides_some && page.has_members).then(|| view_of("Raw view", View::Raw)));
        Ok(children)
    }

    pub(crate) fn child_named(&self, inspector: &Inspector, node: &Node, name: &str) -> Outcome<Child> {
        let find =
            |page| Ok::<_, Failure>(self.children(inspector, node, page)?.into_iter().find(|child| child.name == name));
        let first = if let Node::Value { view: View::Usual(first), .. } = node { *first } else { 0 };
        let index = name.trim_matches(['[', ']']).parse::<usize>().ok().and_then(|index| index.checked_sub(first));
        let all = Page { has_items: true, has_members: true, start: 0, count: None };
        let found = match index.map(|start| find(Page { start, count: Some(1), ..all })).transpose()?.flatten() {
            None => find(all)?,
            found => found,
        };
        found.ok_or_else(|| format!("there is no variable named {name}").into())
    }

    pub(crate) fn describe(&self, inspector: &Inspector, frame: &FrameId, child: Child) -> serde_json::Value {
        let Child { name, operand, expression, view } = child;
        let declared = if let Ok(Operand::Place(place)) = &operand { Some(type_name(place.ty)) } else { None };
        let mut described = match (operand.and_then(|operand| inspector.read(&operand)), view) {
            (Ok(value), None) => self.describe_value(inspector, Some(frame), &value, expression),
            (Ok(value), Some(view)) => {
                let number = self.lock().number(Node::Value { frame: frame.clone(), value, view, expression });
                json!({ "value": "", "variablesReference": number, "presentationHint": { "kind": "virtual" } })
            }
            (Err(cause), _) => json!({ "value": format!("<{}>", cause.0), "variablesReference": 0 }),
        };
        if let Some(declared) = declared {
            let actual = described["type"].as_str().filter(|&actual| actual != declared.trim_end_matches('?'));
            described["type"] = actual.map_or(declared.clone(), |actual| format!("{declared} {{{actual}}}")).into();
        }
        described["name"] = name.into();
        described
    }

    pub(crate) fn describe_value(
        &self,
        inspector: &Inspector,
        frame: Option<&FrameId>,
        value: &Value,
        expression: Option<String>,
    ) -> serde_json::Value {
        let mut described = json!({ "value": inspector.display(value, true), "variablesReference": 0 });
        if let Some(expression) = &expression {
            described["evaluateName"] = expression.clone().into();
        }
        let Some(ty) = inspector.type_of(value) else { return described };
        described["type"] = type_name(ty).into();
        let has_parts = matches!(value, Value::Object(_) | Value::Struct(_))
            && ty.element != Some(Element::String)
            && !ty.is_core("System", "Decimal");
        if let Some(frame) = frame.filter(|_| has_parts) {
            if let Some(count) = inspector.item_count(value) {
                described["indexedVariables"] = count.into();
                described["namedVariables"] = usize::from(inspector.length(value).is_none()).into();
            }
            let node = Node::Value { frame: frame.clone(), value: value.clone(), view: View::Usual(0), expression };
            described["variablesReference"] = self.lock().number(node).into();
        }
        described
    }
}

/// The interface of CoreLib with one of these names that a type has.
fn interface(ty: Ty, names: &[&str]) -> Option<Ty> {
    let is_named = |it: &&Ty| it.assembly.is_corelib() && names.contains(&it.name());
    ty.interfaces().ok()?.iter().find(is_named).copied()
}

impl Inspector<'_> {
    /// All of a string, as it is.
    pub fn whole_text(&self, value: &Value) -> Option<String> {
        let Value::Object(object) = value else { return None };
        Some(object.on(self.thread)).filter(|object| object.ty().element == Some(Element::String)).map(|it| it.text())
    }

    /// What its `ToString` gives, or for null nothing.
    pub fn to_text(&self, value: &Value) -> Outcome<String> {
        if matches!(value, Value::Null) {
            return Ok(String::new());
        }
        let own = self.type_of(value).filter(|ty| ty.is_byref_like()).unwrap_or(self.thread.runtime().core().object);
        Ok(self.whole_text(&self.call(own.find_method("ToString", 0)?, Some(value), &[])?).unwrap_or_default())
    }

    pub fn display(&self, value: &Value, quotes: bool) -> String {
        self.depth.set(self.depth.get() + 1);
        let text = self.try_display(value, quotes);
        self.depth.set(self.depth.get() - 1);
        let mut text = text.unwrap_or_else(|cause| {
            format!("{{{}}} <{}>", self.type_of(value).map(type_name).unwrap_or_default(), cause.0)
        });
        if let Some((end, _)) = text.char_indices().nth(MOST_LETTERS) {
            text.replace_range(end.., "…");
        }
        text
    }

    fn try_display(&self, value: &Value, quotes: bool) -> Outcome<String> {
        let Some(ty) = self.type_of(value) else {
            return Ok(if let Value::Null = value { "null" } else { "" }.to_owned());
        };
        Ok(match (value, ty.element) {
            (&Value::Integer(number, _), Some(Element::Boolean)) => (number != 0).to_string(),
            (&Value::Integer(unit, _), Some(Element::Char)) if quotes => {
                format!("{unit} {}", quoted(&[unit as u16], '\''))
            }
            (&Value::Integer(unit, _), Some(Element::Char)) => String::from_utf16_lossy(&[unit as u16]),
            (Value::Integer(..), _) if ty.is_enum() => self.to_text(value)?.replace(", ", " | "),
            (Value::Integer(address, _), None) => format!("{address:#018x}"),
            (Value::Integer(number, _), _) => number.to_string(),
            (&Value::Real(number, _), _) => {
                let text = if ty.size() == 4 { format!("{:?}", number as f32) } else { format!("{number:?}") };
                text.strip_suffix(".0").unwrap_or(&text).replace("inf", "Infinity")
            }
            (Value::Object(text), Some(Element::String)) => {
                let text = text.on(self.thread);
                let shown = &text.chars()[..text.length().min(2 * MOST_LETTERS + 1)];
                if quotes { quoted(shown, '"') } else { String::from_utf16_lossy(shown) }
            }
            _ if let Some(item) = ty.element_type() => {
                let lengths: Vec<_> = self.dimensions(value)?.iter().map(|(_, length)| length.to_string()).collect();
                format!("{{{}[{}]}}", type_name(item), lengths.join(", "))
            }
            _ if let Some(length) = self.length(value) => format!("{{{}[{length}]}}", type_name(ty)),
            _ if ty.is_core("System", "Decimal") => self.format("{0}", value, true)?,
            _ if self.depth.get() > MOST_NESTED => format!("{{{}}}", type_name(ty)),
            _ => self.own_display(value, ty)?,
        })
    }

    /// By the nearest class that has a `DebuggerDisplay` or a `ToString`.
    fn own_display(&self, value: &Value, ty: Ty) -> Outcome<String> {
        let core = self.thread.runtime().core();
        for class in ty.ancestry().take_while(|&class| class != core.object && class != core.value_type) {
            let attribute =
                class.assembly.image().find_attribute(class.token(), DIAGNOSTICS, "DebuggerDisplayAttribute");
            if let Some(template) = attribute.and_then(|value| Blob::new(value.get(2..)?).ser_string().ok()?) {
                return Ok(self.fill_in(
                    template,
                    &Scope { this: Some(value.clone()), class: Some(ty), ..Scope::default() },
                    true,
                ));
            } else if class == core.exception {
                return Ok(format!(
                    "{{{}: {}}}",
                    type_name(ty),
                    self.display(&self.call_named(value, "get_Message", &[])?, false)
                ));
            } else if class.find_method("ToString", 0).is_ok_and(|method| method.is_virtual()) {
                let text = self.to_text(value)?;
                return Ok(if text.starts_with(['{', '(', '[']) { text } else { format!("{{{text}}}") });
            }
        }
        Ok(self.item_count(value).map_or_else(|| format!("{{{}}}", type_name(ty)), |count| format!("Count = {count}")))
    }

    /// Puts the value of each `{expression}` in its place. A string has quotes if those are asked for, unless `,nq` follows.
    pub fn fill_in(&self, template: &str, scope: &Scope, quotes: bool) -> String {
        let fill = |part| match part {
            Template::Text(text) => text,
            Template::Hole { source, suffix } => {
                match crate::evaluate::parse(&source).and_then(|it| self.evaluate(&it, scope)) {
                    Ok(Value::Integer(number, _)) if suffix == ",h" => format!("{number:#x}"),
                    Ok(value) if suffix.starts_with(':') => {
                        self.format(&format!("{{0{suffix}}}"), &value, false).unwrap_or_else(|it| it.0)
                    }
                    Ok(value) => self.display(&value, quotes && !suffix.contains("nq")),
                    Err(cause) => format!("<{}>", cause.0),
                }
            }
        };
        Template::split(template).into_iter().map(fill).collect()
    }

    /// The lower bound and the length of each dimension of an array.
    pub fn dimensions(&self, array: &Value) -> Outcome<Vec<(i128, i128)>> {
        let core = self.thread.runtime().core();
        if let Some(ilrun_vm::TypeKind::Array(_, rank)) = self.type_of(array).map(|ty| ty.kind.clone()) {
            let ask = |name, at: u32| {
                self.call_named(array, name, &[Value::Integer(at.into(), core.i32)]).and_then(|it| it.as_integer())
            };
            return (0..rank).map(|at| Ok((ask("GetLowerBound", at)?, ask("GetLength", at)?))).collect();
        }
        Ok(vec![(0, self.length(array).unwrap_or(0) as i128)])
    }

    /// Only what knows its count is a collection. Any other sequence might do anything if it were run.
    fn item_count(&self, value: &Value) -> Option<usize> {
        self.length(value).or_else(|| {
            let counted = interface(self.type_of(value)?, &["ICollection", "ICollection`1", "IReadOnlyCollection`1"])?;
            self.call(counted.find_method("get_Count", 0).ok()?, Some(value), &[])
                .ok()?
                .as_integer()
                .ok()?
                .try_into()
                .ok()
        })
    }

    fn items(&self, value: &Value, range: std::ops::Range<usize>, expression: Option<&str>) -> Outcome<Vec<Child>> {
        let (ty, core) = (self.type_of(value).ok_or("the value is null")?, self.thread.runtime().core());
        let indexed =
            |name: String, operand| Child::new(&name, operand, expression.map(|parent| format!("{parent}{name}")));
        if self.length(value).is_some() {
            let dimensions = self.dimensions(value)?;
            let name = |index: usize| {
                let split = |rest: &mut i128, &(first, length): &(i128, i128)| {
                    Some(first + std::mem::replace(rest, *rest / length) % length)
                };
                let indices: Vec<_> =
                    dimensions.iter().rev().scan(index as i128, split).map(|at| at.to_string()).collect();
                format!("[{}]", indices.into_iter().rev().collect::<Vec<_>>().join(", "))
            };
            return Ok(range.map(|at| indexed(name(at), self.item(value, at as i128).map(Operand::Place))).collect());
        }
        let is_map = interface(ty, &["IDictionary", "IDictionary`2", "IReadOnlyDictionary`2"]).is_some();
        if let Some(list) = interface(ty, &["IList`1"]).or(interface(ty, &["IReadOnlyList`1"])).filter(|_| !is_map) {
            let item = |at: usize| self.indexer(list, value, vec![Value::Integer(at as i128, core.i32)]);
            return Ok(range.map(|at| indexed(format!("[{at}]"), item(at))).collect());
        }
        let class = |name| self.thread.runtime().corelib_type("System.Collections", name);
        let cursor = self.call(class("IEnumerable")?.find_method("GetEnumerator", 0)?, Some(value), &[])?;
        let ask = |name| self.call(class("IEnumerator")?.find_method(name, 0)?, Some(&cursor), &[]);
        let mut children = Vec::new();
        for at in 0..range.end {
            if !self.truth(&ask("MoveNext")?)? {
                break;
            } else if at < range.start {
                continue;
            }
            let item = ask("get_Current")?;
            let pair = is_map.then(|| ["get_Key", "get_Value"].map(|getter| self.call_named(&item, getter, &[])));
            children.push(match pair {
                Some([Ok(key), Ok(item)]) => {
                    let (name, is_literal) = (format!("[{}]", self.display(&key, true)), self.is_literal(&key));
                    let mut child = indexed(name, self.indexer(ty, value, vec![key]).or(Ok(Operand::Value(item))));
                    child.expression.take_if(|_| !is_literal);
                    child
                }
                _ => Child::new(format!("[{at}]"), Ok(Operand::Value(item)), None),
            });
        }
        _ = self.call_named(&cursor, "Dispose", &[]);
        Ok(children)
    }

    fn is_literal(&self, value: &Value) -> bool {
        self.type_of(value).is_some_and(|ty| ty.element.is_some_and(|it| it != Element::Char && it != Element::Object))
    }

    /// The fields and properties, and whether any are left out: what the class library keeps to itself, and what is marked.
    fn members(&self, value: &Value, is_raw: bool, expression: Option<&str>) -> (Vec<Child>, bool) {
        let (mut children, mut hides_some) = (Vec::<Child>::new(), false);
        for class in self.type_of(value).into_iter().flat_map(Ty::ancestry).filter(|class| class.is_named()) {
            let image = class.assembly.image();
            let mut add = |name: &str, token: Token, is_public: bool, operand: Outcome<Operand>| {
                let is_never = matches!(
                    image.find_attribute(token, DIAGNOSTICS, "DebuggerBrowsableAttribute"),
                    Some([1, 0, 0, ..])
                );
                if !is_raw && (is_never || (!is_public && class.assembly.is_framework)) {
                    hides_some = true;
                } else if children.iter().all(|child| child.name != name) {
                    children.push(Child::new(name, operand, expression.map(|parent| format!("{parent}.{name}"))));
                }
            };
            for field in class.fields().filter(|field| !field.is_static()) {
                // A parameter of a primary constructor is kept as `<name>P`.
                let name =
                    field.name().strip_prefix('<').and_then(|name| name.strip_suffix(">P")).unwrap_or(field.name());
                let token = if name == field.name() { field.token() } else { class.token() };
                if !name.starts_with('<') {
                    add(
                        name,
                        token,
                        field.flags & fields::ACCESS_MASK == fields::PUBLIC,
                        self.field(value, field).map(Operand::Place),
                    );
                }
            }
            for row in image.properties_of(class.row) {
                let Ok(name) = image.property(row).map(|property| property.name) else { continue };
                let getter = class.find_method(&format!("get_{name}"), 0).ok().filter(|getter| !getter.is_static());
                if let Some(getter) = getter.filter(|_| name != "EqualityContract") {
                    let operand =
                        self.member_of(class, Some(value), name).and_then(|it| it.ok_or("it has no getter".into()));
                    add(
                        name,
                        Token::new(Table::Property, row),
                        getter.flags & methods::ACCESS_MASK == methods::PUBLIC,
                        operand,
                    );
                }
            }
        }
        (children, hides_some)
    }
}
