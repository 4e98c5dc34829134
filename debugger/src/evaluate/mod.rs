//! Evaluates C# expressions on the program's values.
//!
//! Nothing is compiled: the tree is walked, and each name is looked up on the type that its value really has. So an
//! expression needs no cast to reach a member of a derived class, and access is not checked.

mod conversions;
mod lexer;
mod members;
mod operators;
mod parser;

pub use lexer::Template;
pub use parser::{Expression, parse};

use crate::memory::{Inspector, Place, Value};
use crate::{Outcome, fail};
use ilrun_vm::{CoreTypes, Method, Ty};
use lexer::Token;

/// What names mean.
#[derive(Clone, Default)]
pub struct Scope {
    pub variables: Vec<(String, Place)>,
    pub this: Option<Value>,
    pub exception: Option<Value>,
    pub class: Option<Ty>,
    pub method: Option<Method>,
    /// What the nearest `?.` has tested.
    pub subject: Option<Value>,
}

impl Scope {
    pub fn variable(&self, name: &str) -> Option<&Place> {
        self.variables.iter().find(|(known, _)| known == name).map(|(_, place)| place)
    }
}

/// What an expression stands for, before it is read.
#[derive(Clone)]
pub enum Operand {
    Value(Value),
    Place(Place),
    /// Also an indexer.
    Property {
        getter: Method,
        setter: Option<Method>,
        this: Option<Value>,
        indices: Vec<Value>,
    },
    Type(Ty),
    /// A name that stands for nothing, unless more follows it.
    Namespace(String),
}

impl Value {
    pub fn as_integer(&self) -> Outcome<i128> {
        if let Value::Integer(number, _) = self { Ok(*number) } else { fail!("an integer is needed") }
    }
}

impl Inspector<'_> {
    fn core(&self) -> &CoreTypes {
        self.thread.runtime().core()
    }

    fn boolean(&self, is_true: bool) -> Value {
        Value::Integer(is_true.into(), self.core().bool)
    }

    fn string(&self, text: &str) -> Outcome<Value> {
        self.value_of(Some(self.thread.new_string(text)?))
    }

    pub fn truth(&self, value: &Value) -> Outcome<bool> {
        match value {
            Value::Integer(number, ty) if *ty == self.core().bool => Ok(*number != 0),
            _ => fail!("a bool is needed, and this is {}", self.kind_of(value)),
        }
    }

    fn kind_of(&self, value: &Value) -> String {
        self.type_of(value).map_or_else(|| "null".to_owned(), crate::names::type_name)
    }

    /// As `string.Format`, in the thread's culture or the invariant one.
    pub fn format(&self, format: &str, value: &Value, is_invariant: bool) -> Outcome<String> {
        let given = [self.culture(is_invariant)?, self.string(format)?, value.clone()];
        Ok(self.whole_text(&self.call_static(self.core().string, "Format", &given)?).unwrap_or_default())
    }

    fn culture(&self, is_invariant: bool) -> Outcome<Value> {
        let class = self.thread.runtime().corelib_type("System.Globalization", "CultureInfo")?;
        self.call_static(class, if is_invariant { "get_InvariantCulture" } else { "get_CurrentCulture" }, &[])
    }

    pub fn read(&self, operand: &Operand) -> Outcome<Value> {
        match operand {
            Operand::Value(value) => Ok(value.clone()),
            Operand::Place(place) => self.load(place),
            Operand::Property { getter, this, indices, .. } => self.call(*getter, this.as_ref(), indices),
            Operand::Type(ty) => fail!("{} is a type", crate::names::type_name(*ty)),
            Operand::Namespace(name) => fail!("the name {name} does not exist here"),
        }
    }

    /// Gives the value as it was stored.
    pub fn assign(&self, target: &Operand, value: &Value) -> Outcome<Value> {
        match target {
            Operand::Place(place) => {
                self.convert(value, place.ty).and_then(|value| self.store(place, &value).map(|()| value))
            }
            Operand::Property { getter, setter: Some(setter), this, indices } => {
                let value = self.convert(value, getter.signature()?.returns)?;
                self.call(*setter, this.as_ref(), &[&indices[..], std::slice::from_ref(&value)].concat()).map(|_| value)
            }
            Operand::Namespace(_) => self.read(target),
            _ => fail!("this cannot be assigned to"),
        }
    }

    pub fn evaluate(&self, expression: &Expression, scope: &Scope) -> Outcome<Value> {
        self.read(&self.operand(expression, scope)?)
    }

    fn evaluate_all(&self, expressions: &[Expression], scope: &Scope) -> Outcome<Vec<Value>> {
        // A struct is copied, since a later argument may change it.
        let evaluate = |expression| match self.evaluate(expression, scope)? {
            Value::Struct(place) if !place.ty.is_byref_like() => self.value_of(self.boxed(&Value::Struct(place))?),
            other => Ok(other),
        };
        expressions.iter().map(evaluate).collect()
    }

    fn named_type(&self, expression: &Expression, scope: &Scope) -> Outcome<Ty> {
        // Where only a type can stand, no variable hides one.
        let operand = match expression {
            Expression::Name(None, name, arguments) => {
                self.type_or_namespace("", name, &self.named_types(arguments, scope)?, scope)?
            }
            _ => self.operand(expression, scope)?,
        };
        match operand {
            Operand::Type(ty) => Ok(ty),
            Operand::Namespace(name) => fail!("no type is named {name}"),
            _ => fail!("a type is needed"),
        }
    }

    fn named_types(&self, expressions: &[Expression], scope: &Scope) -> Outcome<Vec<Ty>> {
        expressions.iter().map(|expression| self.named_type(expression, scope)).collect()
    }

    fn operand(&self, expression: &Expression, scope: &Scope) -> Outcome<Operand> {
        match expression {
            Expression::Name(owner, name, arguments) => {
                let owner = owner.as_ref().map(|owner| self.operand(owner, scope)).transpose()?;
                self.look_up(owner, name, &self.named_types(arguments, scope)?, scope)
            }
            Expression::Index(subject, indices) => self.index(&self.evaluate(subject, scope)?, indices, scope),
            Expression::ArrayType(item, 1) => Ok(Operand::Type(self.named_type(item, scope)?.vector()?)),
            Expression::ArrayType(item, rank) => Ok(Operand::Type(self.named_type(item, scope)?.array(*rank)?)),
            Expression::NullableType(inner) => Ok(Operand::Type(match self.named_type(inner, scope)? {
                ty if ty.is_value_type() => self.core().nullable.instantiate(&[ty])?,
                ty => ty,
            })),
            _ => self.compute(expression, scope).map(Operand::Value),
        }
    }

    fn compute(&self, expression: &Expression, scope: &Scope) -> Outcome<Value> {
        let evaluate = |expression| self.evaluate(expression, scope);
        match expression {
            Expression::Literal(token) => self.literal(token, scope),
            Expression::IfNotNull(subject, rest) => match evaluate(subject)? {
                Value::Null => Ok(Value::Null),
                subject => self.evaluate(rest, &Scope { subject: Some(subject), ..scope.clone() }),
            },
            Expression::Subject => Ok(scope.subject.clone().unwrap_or(Value::Null)),
            Expression::Call(callee, arguments) => self.invoke(callee, &self.evaluate_all(arguments, scope)?, scope),
            Expression::Unary(symbol, operand) => self.unary(symbol, &evaluate(operand)?),
            Expression::Binary(symbol @ ("is" | "as"), left, right) => {
                let (value, test) = (evaluate(left)?, self.named_type(right, scope));
                let matches = match test {
                    Ok(ty) => {
                        self.type_of(&value).map_or(Ok(false), |own| own.casts_to(ty.nullable_of().unwrap_or(ty)))?
                    }
                    Err(cause) if *symbol == "as" => return Err(cause),
                    Err(_) => self.truth(&self.binary("==", &value, &evaluate(right)?)?)?,
                };
                Ok(if *symbol == "is" {
                    self.boolean(matches)
                } else {
                    Some(value).filter(|_| matches).unwrap_or(Value::Null)
                })
            }
            Expression::Binary(symbol, left, right) => self.lazy_binary(symbol, evaluate(left)?, || evaluate(right)),
            Expression::Conditional(test, then, otherwise) => {
                evaluate(if self.truth(&evaluate(test)?)? { then } else { otherwise })
            }
            Expression::Assign(symbol, target, source) => {
                let target = self.operand(target, scope)?;
                let compound = |symbol| self.lazy_binary(symbol, self.read(&target)?, || evaluate(source));
                self.assign(&target, &symbol.map_or_else(|| evaluate(source), compound)?)
            }
            Expression::Cast(ty, operand) => self.cast(&evaluate(operand)?, self.named_type(ty, scope)?),
            Expression::New(ty, arguments) => {
                self.construct(self.named_type(ty, scope)?, &self.evaluate_all(arguments, scope)?)
            }
            Expression::About("typeof", ty) => {
                self.value_of(Some(self.named_type(ty, scope)?.object()?.on(self.thread)))
            }
            Expression::About("default", ty) => self.zero(self.named_type(ty, scope)?),
            Expression::About(_, subject) if let Expression::Name(_, name, _) = &**subject => self.string(name),
            _ => fail!("a value is needed"),
        }
    }

    fn lazy_binary(&self, symbol: &str, left: Value, right: impl FnOnce() -> Outcome<Value>) -> Outcome<Value> {
        match symbol {
            "??" if matches!(left, Value::Null) => right(),
            "??" => Ok(left),
            "&&" | "||" if self.truth(&left)? == (symbol == "||") => Ok(left),
            "&&" | "||" => Ok(self.boolean(self.truth(&right()?)?)),
            _ => self.binary(symbol, &left, &right()?),
        }
    }

    fn zero(&self, ty: Ty) -> Outcome<Value> {
        if ty.is_reference() || ty.nullable_of().is_some() { Ok(Value::Null) } else { self.load(&self.blank(ty)?) }
    }

    fn literal(&self, token: &Token, scope: &Scope) -> Outcome<Value> {
        match token {
            Token::Word(word) if word == "null" => Ok(Value::Null),
            Token::Word(word) | Token::Symbol(word) => Ok(self.boolean(word == "true")),
            Token::Char(unit) => Ok(Value::Integer((*unit).into(), self.core().char)),
            Token::Text(units) => self.value_of(Some(self.thread.new_string_utf16(units)?)),
            Token::Number(text) => self.number(text).map_err(|_| format!("{text} is not a number").into()),
            Token::Interpolated(_) if self.depth.get() > 8 => fail!("the expression is nested too deeply"),
            Token::Interpolated(template) => {
                let fill = |part| match part {
                    Template::Text(text) => Ok(String::from_utf16_lossy(&lexer::unescaped(&text)?)),
                    Template::Hole { source, suffix } => {
                        self.format(&format!("{{0{suffix}}}"), &self.evaluate(&parse(&source)?, scope)?, false)
                    }
                };
                self.depth.set(self.depth.get() + 1);
                let text: Outcome<String> = Template::split(template).into_iter().map(fill).collect();
                self.depth.set(self.depth.get() - 1);
                self.string(&text?)
            }
        }
    }

    fn number(&self, text: &str) -> Outcome<Value> {
        let (core, digits) = (self.core(), text.trim_end_matches(['u', 'l']));
        let number = match (digits.strip_prefix("0x"), digits.strip_prefix("0b")) {
            (Some(digits), _) => u64::from_str_radix(digits, 16)?,
            (_, Some(digits)) => u64::from_str_radix(digits, 2)?,
            _ if let Some(digits) = text.strip_suffix('m') => {
                let decimal = self.thread.runtime().corelib_type("System", "Decimal")?;
                return self.call_static(decimal, "Parse", &[self.string(digits)?, self.culture(true)?]);
            }
            _ if let Some(digits) = text.strip_suffix('f') => {
                return Ok(Value::Real(digits.parse::<f32>()?.into(), core.f32));
            }
            _ if text.contains(['.', 'e', 'd']) => {
                return Ok(Value::Real(text.trim_end_matches('d').parse()?, core.f64));
            }
            _ => digits.parse()?,
        };
        let suffix = &text[digits.len()..];
        let allowed = [(core.i32, "ul"), (core.u32, "l"), (core.i64, "u")].into_iter();
        let mut allowed =
            allowed.filter(|(_, ruled_out)| !suffix.contains(|letter| ruled_out.contains(letter))).map(|(ty, _)| ty);
        Ok(Value::Integer(number.into(), allowed.find(|&ty| conversions::fits(number.into(), ty)).unwrap_or(core.u64)))
    }
}
