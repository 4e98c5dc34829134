//! Finds what a name stands for, and which overload a call means.

use super::{Expression, Operand, Scope};
use crate::memory::{Inspector, Value};
use crate::names::{KEYWORDS, type_name};
use crate::{Outcome, fail};
use ilrun_metadata::flags::{fields, methods, params, types};
use ilrun_metadata::{Element, Table, Token};
use ilrun_vm::{Assembly, Method, Ty, TypeKind};

/// A method that can take some arguments.
#[derive(Clone, Copy)]
pub struct Choice {
    method: Method,
    /// Whether the last ones go into an array.
    is_spread: bool,
}

/// Those of a class and its ancestors, the nearest first.
pub fn methods_named(ty: Ty, name: &str) -> Vec<Method> {
    let own = |class: Ty| class.method_rows_named(name).filter_map(|row| class.method(row).ok()).collect::<Vec<_>>();
    ty.ancestry().filter(|class| class.is_named()).flat_map(own).collect()
}

/// A class and those around it, with their type arguments.
fn enclosing_classes(class: Option<Ty>) -> impl Iterator<Item = Ty> {
    std::iter::successors(class, |inner| {
        let outer = inner.enclosing().ok()??;
        let count = outer.arguments().len();
        if count == 0 { Some(outer) } else { outer.instantiate(inner.arguments().get(..count)?).ok() }
    })
}

/// Learns a method's type arguments from one of its parameters, and the type that is passed for that.
fn infer(pattern: Ty, given: Ty, parameters: &[Ty], found: &mut [Option<Ty>]) {
    if let Some(index) = parameters.iter().position(|&parameter| parameter == pattern) {
        found[index].get_or_insert(given);
    } else if let (Some(pattern), Some(given)) = (pattern.element_type(), given.element_type()) {
        infer(pattern, given, parameters, found);
    } else if let (&[pattern], TypeKind::Vector(given)) = (pattern.arguments(), &given.kind) {
        infer(pattern, *given, parameters, found);
    } else if let (true, Ok(interfaces)) = (pattern.is_open(), given.interfaces())
        && let Some(like) =
            given.ancestry().chain(interfaces.iter().copied()).find(|ty| ty.definition() == pattern.definition())
    {
        pattern
            .arguments()
            .iter()
            .zip(like.arguments())
            .for_each(|(&pattern, &given)| infer(pattern, given, parameters, found));
    }
}

/// The Param row of a parameter.
fn declaration(method: Method, index: usize) -> Option<(Token, u16)> {
    let image = method.owner.assembly.image();
    let is_it = |row| {
        Some((
            Token::new(Table::Param, row),
            image.param(row).ok().filter(|it| usize::from(it.sequence) == index + 1)?.flags,
        ))
    };
    image.params_of(method.row).find_map(is_it)
}

impl Inspector<'_> {
    pub(super) fn look_up(
        &self,
        owner: Option<Operand>,
        name: &str,
        arguments: &[Ty],
        scope: &Scope,
    ) -> Outcome<Operand> {
        let lacks = |ty: Ty| format!("{} has no member named {name}", type_name(ty)).into();
        let value = match owner {
            None => return self.simple_name(name, arguments, scope),
            Some(Operand::Namespace(namespace)) => return self.type_or_namespace(&namespace, name, arguments, scope),
            Some(Operand::Type(ty)) => {
                let nested = || nested_type(ty, name, arguments).map(Operand::Type);
                return self.member_of(ty, None, name)?.or_else(nested).ok_or_else(|| lacks(ty));
            }
            Some(operand) => self.read(&operand)?,
        };
        let ty = self.type_of(&value);
        match (ty.map(|ty| self.member_of(ty, Some(&value), name)).transpose()?.flatten(), name, ty) {
            (Some(member), ..) => Ok(member),
            // A `Nullable<T>` has become its value or null.
            (_, "HasValue", _) if ty.is_none_or(Ty::is_value_type) => Ok(Operand::Value(self.boolean(ty.is_some()))),
            (_, "Value", Some(ty)) if ty.is_value_type() => Ok(Operand::Value(value)),
            (.., Some(ty)) => Err(lacks(ty)),
            _ => fail!("System.NullReferenceException: {name} is asked of null"),
        }
    }

    fn simple_name(&self, name: &str, arguments: &[Ty], scope: &Scope) -> Outcome<Operand> {
        let special =
            [("this", &scope.this), ("$exception", &scope.exception)].into_iter().find(|(known, _)| *known == name);
        if let Some(value) = special.and_then(|(_, value)| value.clone()) {
            return Ok(Operand::Value(value));
        } else if let Some(place) = scope.variable(name) {
            return Ok(Operand::Place(place.clone()));
        }
        let own = scope.this.as_ref().and_then(|this| Some((self.type_of(this)?, Some(this))));
        for (class, this) in own.into_iter().chain(enclosing_classes(scope.class).map(|class| (class, None))) {
            if let Some(member) = self.member_of(class, this, name)? {
                return Ok(member);
            }
        }
        self.type_or_namespace("", name, arguments, scope)
    }

    /// A field or a property. Without `this`, only a static one.
    pub fn member_of(&self, ty: Ty, this: Option<&Value>, name: &str) -> Outcome<Option<Operand>> {
        let [captured, backing, getter, setter] =
            [format!("<{name}>P"), format!("<{name}>k__BackingField"), format!("get_{name}"), format!("set_{name}")];
        let interfaces = if this.is_some() { ty.interfaces()? } else { &[] };
        for class in ty.ancestry().filter(|class| class.is_named()).chain(interfaces.iter().copied()) {
            let getter = class.find_method(&getter, 0).ok().filter(|it| it.is_static() || this.is_some());
            let setter = class.find_method(&setter, 1).ok();
            // An automatic property is its field, which can be read when no method can be called.
            let is_automatic = getter.is_some_and(|it| {
                !it.is_virtual() && it.has_attribute("System.Runtime.CompilerServices", "CompilerGeneratedAttribute")
            });
            let is_it = |field: &ilrun_vm::Field| {
                field.is_named(name) || field.is_named(&captured) || (is_automatic && field.is_named(&backing))
            };
            return Ok(Some(match (class.fields().find(is_it), this, getter) {
                (Some(field), ..) if field.flags & fields::LITERAL != 0 => {
                    Operand::Value(self.constant(class.assembly, field.token(), field.ty()?)?)
                }
                (Some(field), ..) if field.is_static() => Operand::Place(self.static_field(field)?),
                (Some(field), Some(this), _) => Operand::Place(self.field(this, field)?),
                (.., Some(getter)) => Operand::Property {
                    getter,
                    setter,
                    this: this.filter(|_| !getter.is_static()).cloned(),
                    indices: Vec::new(),
                },
                _ => continue,
            }));
        }
        Ok(None)
    }

    /// That of a `const`, or of an optional parameter.
    fn constant(&self, assembly: Assembly, owner: Token, ty: Ty) -> Outcome<Value> {
        let Some(constant) = assembly.image().constant_of(owner) else { return self.zero(ty) };
        match Element::from_byte(constant.element).and_then(|element| self.core().of_element(element)) {
            Some(stored) if stored == self.core().string => {
                let units: Vec<_> = constant.value.as_chunks().0.iter().copied().map(u16::from_le_bytes).collect();
                self.value_of(Some(self.thread.new_string_utf16(&units)?))
            }
            Some(stored) => self.cast(&Value::from_bytes(constant.value, stored).ok_or("the constant is damaged")?, ty),
            None => self.zero(ty),
        }
    }

    /// The symbols' `using` directives are not read. A name is looked for in the nearest namespace first, and then in all.
    pub(super) fn type_or_namespace(
        &self,
        namespace: &str,
        name: &str,
        arguments: &[Ty],
        scope: &Scope,
    ) -> Outcome<Operand> {
        let runtime = self.thread.runtime();
        if namespace.is_empty() {
            if let Some((_, name)) = KEYWORDS.iter().find(|(keyword, _)| *keyword == name) {
                return Ok(Operand::Type(runtime.corelib_type("System", name)?));
            }
            let of_method =
                scope.method.map(|it| (it.generic_definition().arguments().to_vec(), it.arguments().to_vec()));
            let of_class = scope.class.map(|it| (it.definition().arguments().to_vec(), it.arguments().to_vec()));
            let mut parameters =
                of_method.into_iter().chain(of_class).flat_map(|(names, types)| names.into_iter().zip(types));
            let parameter = parameters.find(|(parameter, _)| parameter.name() == name).map(|(_, ty)| ty);
            if let Some(ty) = parameter
                .or_else(|| enclosing_classes(scope.class).find_map(|class| nested_type(class, name, arguments)))
            {
                return Ok(Operand::Type(ty));
            }
        }
        let (own, stored) = (enclosing_classes(scope.class).last(), with_arity(name, arguments));
        let references = own.iter().flat_map(|class| {
            (1..=class.assembly.image().row_count(Table::AssemblyRef))
                .filter_map(|row| class.assembly.reference(row).ok())
        });
        let mut assemblies: Vec<_> = references.collect();
        assemblies.extend(runtime.assemblies());
        let mut found = Vec::new();
        for assembly in assemblies {
            let image = assembly.image();
            for row in
                (1..=image.row_count(Table::TypeDef)).filter(|&row| image.type_def_name(row).1 == stored.as_bytes())
            {
                let (its, visibility) =
                    (image.type_def(row)?.namespace, image.type_flags(row) & types::VISIBILITY_MASK);
                let is_own = own.is_some_and(|class| class.assembly == assembly);
                let is_visible = visibility == types::PUBLIC
                    || (visibility == types::NOT_PUBLIC && (is_own || !assembly.is_framework));
                if is_visible && (namespace.is_empty() || its == namespace || its.ends_with(&format!(".{namespace}"))) {
                    let nearness =
                        own.filter(|class| is_own && class.namespace().starts_with(its)).map_or(0, |_| its.len() + 1);
                    found.push(((usize::MAX - nearness, !is_own, assembly.is_framework, its.len()), assembly, row));
                }
            }
        }
        Ok(match found.into_iter().min_by_key(|(rank, ..)| *rank) {
            Some((_, assembly, row)) if arguments.is_empty() => Operand::Type(assembly.type_def(row)?),
            Some((_, assembly, row)) => Operand::Type(assembly.type_def(row)?.instantiate(arguments)?),
            None => {
                Operand::Namespace(if namespace.is_empty() { name.to_owned() } else { format!("{namespace}.{name}") })
            }
        })
    }

    pub(super) fn index(&self, subject: &Value, indices: &[Expression], scope: &Scope) -> Outcome<Operand> {
        let ty = self.type_of(subject).ok_or("System.NullReferenceException: null has no items")?;
        let indices = match indices {
            [Expression::Unary(symbol, back)] if symbol == "^" => {
                let count = ["Length", "Count"].iter().find_map(|name| self.member_of(ty, Some(subject), name).ok()?);
                vec![self.binary(
                    "-",
                    &self.read(&count.ok_or("this has no length")?)?,
                    &self.evaluate(back, scope)?,
                )?]
            }
            _ => self.evaluate_all(indices, scope)?,
        };
        if self.length(subject).is_none() {
            return self.indexer(ty, subject, indices);
        }
        let (dimensions, mut flat) = (self.dimensions(subject)?, 0);
        if dimensions.len() != indices.len() {
            fail!("the array has {} dimensions", dimensions.len());
        }
        for ((first, length), index) in dimensions.into_iter().zip(indices) {
            let index = Some(index.as_integer()? - first).filter(|index| (0..length).contains(index));
            flat = flat * length + index.ok_or("System.IndexOutOfRangeException: the index is out of range")?;
        }
        self.item(subject, flat).map(Operand::Place)
    }

    pub fn indexer(&self, ty: Ty, this: &Value, indices: Vec<Value>) -> Outcome<Operand> {
        let name =
            if ty.is_core("System", "String") || ty.is_core("System.Text", "StringBuilder") { "Chars" } else { "Item" };
        let chosen = self.choose(self.callable_on(ty, &format!("get_{name}")), &[], &indices);
        let chosen = chosen.ok_or_else(|| format!("{} has no such indexer", type_name(ty)))?;
        let (getter, signature) = (chosen.method, chosen.method.signature()?);
        let setter = getter
            .owner
            .find_overload(&format!("set_{name}"), &[&signature.parameters[..], &[signature.returns]].concat());
        Ok(Operand::Property {
            getter,
            setter: setter.ok(),
            this: Some(this.clone()),
            indices: self.arguments_for(chosen, &indices)?,
        })
    }

    /// With those of its interfaces, which it may implement explicitly.
    fn callable_on(&self, ty: Ty, name: &str) -> Vec<Method> {
        let interfaces =
            ty.interfaces().unwrap_or_default().iter().flat_map(|&interface| methods_named(interface, name));
        methods_named(ty, name).into_iter().chain(interfaces.filter(|method| !method.is_static())).collect()
    }

    pub(super) fn invoke(&self, callee: &Expression, arguments: &[Value], scope: &Scope) -> Outcome<Value> {
        let as_delegate = || self.call_named(&self.evaluate(callee, scope)?, "Invoke", arguments);
        let Expression::Name(owner, name, types) = callee else { return as_delegate() };
        let (types, owner) =
            (self.named_types(types, scope)?, owner.as_ref().map(|it| self.operand(it, scope)).transpose()?);
        let statics = |class| methods_named(class, name).into_iter().filter(|method| method.is_static());
        let (this, mut candidates): (_, Vec<_>) = match &owner {
            None if scope.variable(name).is_some() => return as_delegate(),
            None => (
                scope.this.clone(),
                enclosing_classes(scope.class)
                    .flat_map(|class| statics(class).chain(local_functions(class, name)))
                    .collect(),
            ),
            Some(Operand::Type(ty)) => (None, statics(*ty).collect()),
            Some(operand) => (Some(self.read(operand)?), Vec::new()),
        };
        candidates
            .splice(..0, this.iter().filter_map(|this| self.type_of(this)).flat_map(|ty| self.callable_on(ty, name)));
        let has_namesakes = !candidates.is_empty();
        if let Some(chosen) = self.choose(candidates, &types, arguments) {
            return self.call_chosen(chosen, this.as_ref(), arguments);
        }
        if let (Some(this), Some(_)) = (&this, &owner) {
            let all = [std::slice::from_ref(this), arguments].concat();
            if let Some(chosen) = self.choose(self.extensions(name, scope), &types, &all) {
                return self.call_chosen(chosen, None, &all);
            }
        }
        if has_namesakes {
            fail!(
                "no {name} takes ({})",
                arguments.iter().map(|value| self.kind_of(value)).collect::<Vec<_>>().join(", ")
            );
        }
        let owner = owner.map(|owner| this.map_or(owner, Operand::Value));
        self.call_named(&self.read(&self.look_up(owner, name, &types, scope)?)?, "Invoke", arguments)
    }

    /// Those of LINQ, and of the assembly that is being debugged.
    fn extensions(&self, name: &str, scope: &Scope) -> Vec<Method> {
        let linq = self.thread.runtime().find_assembly("System.Linq").ok().flatten();
        let in_assembly = |assembly: Assembly| {
            let rows = (1..=assembly.image().row_count(Table::MethodDef))
                .filter(move |&row| assembly.image().method_name_is(row, name));
            rows.filter_map(move |row| assembly.method_def(row).ok())
        };
        let all = scope.class.map(|class| class.assembly).into_iter().chain(linq).flat_map(in_assembly);
        all.filter(|method| method.has_attribute("System.Runtime.CompilerServices", "ExtensionAttribute")).collect()
    }

    pub fn call_named(&self, this: &Value, name: &str, arguments: &[Value]) -> Outcome<Value> {
        let ty = self.type_of(this).ok_or("System.NullReferenceException: the value is null")?;
        let chosen = self.choose(self.callable_on(ty, name), &[], arguments);
        self.call_chosen(
            chosen.ok_or_else(|| format!("{} has no such method as {name}", type_name(ty)))?,
            Some(this),
            arguments,
        )
    }

    pub(super) fn call_static(&self, ty: Ty, name: &str, arguments: &[Value]) -> Outcome<Value> {
        let chosen = self.choose(methods_named(ty, name), &[], arguments);
        self.call_chosen(
            chosen.ok_or_else(|| format!("{} has no such method as {name}", type_name(ty)))?,
            None,
            arguments,
        )
    }

    pub(super) fn construct(&self, ty: Ty, arguments: &[Value]) -> Outcome<Value> {
        let own = methods_named(ty, ".ctor")
            .into_iter()
            .filter(|method| method.owner == ty && !ty.is_abstract() && !ty.is_delegate());
        let Some(chosen) = self.choose(own.collect(), &[], arguments) else {
            return if ty.is_value_type() && arguments.is_empty() {
                self.zero(ty)
            } else {
                fail!("{} has no such constructor", type_name(ty))
            };
        };
        if ty == self.core().string {
            return self.call_static(ty, "Ctor", arguments);
        }
        let this = if ty.is_value_type() {
            Value::Struct(self.blank(ty)?)
        } else {
            self.value_of(Some(self.thread.new_object(ty)?))?
        };
        self.call_chosen(chosen, Some(&this), arguments)?;
        if let Value::Struct(place) = &this { self.load(place) } else { Ok(this) }
    }

    /// The method that is nearest to the arguments. Of two as near, the first.
    pub(super) fn choose(&self, candidates: Vec<Method>, types: &[Ty], arguments: &[Value]) -> Option<Choice> {
        let exact = candidates.into_iter().filter_map(|method| self.instantiated(method, types, arguments));
        let choices = exact.flat_map(|method| [false, true].map(|is_spread| Choice { method, is_spread }));
        let ranked = choices.filter_map(|choice| Some((self.rank(choice, arguments)?, choice)));
        ranked.min_by_key(|(rank, _)| *rank).map(|(_, choice)| choice)
    }

    fn instantiated(&self, method: Method, types: &[Ty], arguments: &[Value]) -> Option<Method> {
        let parameters = method.arguments();
        if parameters.is_empty() || !types.is_empty() {
            return (parameters.len() == types.len()).then(|| method.instantiate(types).ok())?;
        }
        let mut found = vec![None; parameters.len()];
        for (&pattern, value) in method.signature().ok()?.parameters.iter().zip(arguments) {
            self.type_of(value).inspect(|&given| infer(pattern, given, parameters, &mut found));
        }
        method.instantiate(&found.into_iter().collect::<Option<Vec<_>>>()?).ok()
    }

    fn rank(&self, Choice { method, is_spread }: Choice, arguments: &[Value]) -> Option<impl Ord + Copy + use<>> {
        let mut wanted = method.signature().ok()?.parameters.to_vec();
        if is_spread {
            let (last, image) = (wanted.pop()?, method.owner.assembly.image());
            image.find_attribute(declaration(method, wanted.len())?.0, "System", "ParamArrayAttribute")?;
            wanted.resize(wanted.len().max(arguments.len()), last.element_type()?);
        }
        let is_optional = |index| declaration(method, index).is_some_and(|(_, flags)| flags & params::OPTIONAL != 0);
        let omitted =
            wanted.len().checked_sub(arguments.len()).filter(|_| (arguments.len()..wanted.len()).all(is_optional))?;
        wanted.iter().all(|ty| !matches!(ty.kind, TypeKind::ByRef(_))).then_some(())?;
        let distance: u32 =
            arguments.iter().zip(wanted).map(|(value, ty)| self.distance(value, ty)).sum::<Option<_>>()?;
        let is_internal = method.owner.assembly.is_framework && method.flags & methods::ACCESS_MASK != methods::PUBLIC;
        Some((is_internal, distance, is_spread, omitted, !method.arguments().is_empty()))
    }

    fn arguments_for(&self, Choice { method, is_spread }: Choice, given: &[Value]) -> Outcome<Vec<Value>> {
        let parameters = &method.signature()?.parameters;
        let argument = |(index, &ty): (usize, &Ty)| match (given.get(index), declaration(method, index)) {
            _ if let Some(item) = ty.element_type().filter(|_| is_spread && index + 1 == parameters.len()) => {
                let rest = given.get(index..).unwrap_or_default();
                let array = self.value_of(Some(self.thread.new_vector(ty, rest.len() as isize)?))?;
                (0..)
                    .zip(rest)
                    .try_for_each(|(at, value)| self.store(&self.item(&array, at)?, &self.convert(value, item)?))?;
                Ok(array)
            }
            (Some(value), _) => self.convert(value, ty),
            (None, declared) => {
                declared.map_or_else(|| self.zero(ty), |(token, _)| self.constant(method.owner.assembly, token, ty))
            }
        };
        parameters.iter().enumerate().map(argument).collect()
    }

    pub(super) fn call_chosen(&self, choice: Choice, this: Option<&Value>, arguments: &[Value]) -> Outcome<Value> {
        self.call(choice.method, this.filter(|_| !choice.method.is_static()), &self.arguments_for(choice, arguments)?)
    }
}

fn with_arity(name: &str, arguments: &[Ty]) -> String {
    if arguments.is_empty() { name.to_owned() } else { format!("{name}`{}", arguments.len()) }
}

fn nested_type(outer: Ty, name: &str, arguments: &[Ty]) -> Option<Ty> {
    let in_class = |class: Ty| {
        let (nested, all) =
            (class.find_nested(&with_arity(name, arguments)).ok()??, [class.arguments(), arguments].concat());
        if all.is_empty() { Some(nested) } else { nested.instantiate(&all).ok() }
    };
    outer.ancestry().filter(|class| class.is_named()).find_map(in_class)
}

/// Those that have captured nothing.
fn local_functions(class: Ty, name: &str) -> impl Iterator<Item = Method> {
    let all = class.method_rows().filter_map(move |row| class.method(row).ok());
    all.filter(move |method| {
        method.is_static() && method.name() != name && crate::names::source_name(method.name()) == name
    })
}
