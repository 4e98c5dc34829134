//! Parses a C# expression. A type is parsed as an expression too, since only evaluation can tell `A.B` from `a.b`.

use super::lexer::{Token, tokens};
use crate::names::KEYWORDS;
use crate::{Outcome, fail};

/// From the one that binds least.
const LEVELS: [&[&str]; 11] = [
    &["??"],
    &["||"],
    &["&&"],
    &["|"],
    &["^"],
    &["&"],
    &["==", "!="],
    &["<", ">", "<=", ">=", "is", "as"],
    &["<<", ">>"],
    &["+", "-"],
    &["*", "/", "%"],
];
const ASSIGNMENTS: [&str; 10] = ["=", "+=", "-=", "*=", "/=", "%=", "&=", "|=", "<<=", "??="];
const MOST_NESTED: u32 = 48;

type Child = Box<Expression>;

#[derive(Clone, Debug)]
pub enum Expression {
    Literal(Token),
    /// With what comes before its dot, and its type arguments.
    Name(Option<Child>, String, Vec<Expression>),
    /// What comes before `?.` or `?[`, and the rest of the chain, in which that is [`Expression::Subject`].
    IfNotNull(Child, Child),
    Subject,
    Call(Child, Vec<Expression>),
    Index(Child, Vec<Expression>),
    Unary(String, Child),
    Binary(&'static str, Child, Child),
    Conditional(Child, Child, Child),
    /// With the operator of a compound assignment.
    Assign(Option<&'static str>, Child, Child),
    Cast(Child, Child),
    New(Child, Vec<Expression>),
    ArrayType(Child, u32),
    NullableType(Child),
    /// `typeof`, `default` or `nameof`.
    About(&'static str, Child),
}

impl Expression {
    pub fn has_effects(&self) -> bool {
        use Expression::*;
        match self {
            Call(..) | Assign(..) | New(..) | Literal(Token::Interpolated(_)) => true,
            Literal(_) | Subject | Name(None, ..) | ArrayType(..) | NullableType(_) | About(..) => false,
            Name(Some(a), ..) | Unary(_, a) => a.has_effects(),
            IfNotNull(a, b) | Binary(_, a, b) | Cast(a, b) => a.has_effects() || b.has_effects(),
            Index(a, indices) => a.has_effects() || indices.iter().any(Expression::has_effects),
            Conditional(a, b, c) => [a, b, c].iter().any(|it| it.has_effects()),
        }
    }

    /// Its source, in a form that a dot may follow.
    pub fn as_operand(&self, source: &str) -> String {
        let is_tight = matches!(self, Expression::Name(..) | Expression::Call(..) | Expression::Index(..));
        if is_tight { source.to_owned() } else { format!("({source})") }
    }
}

pub fn parse(source: &str) -> Outcome<Expression> {
    let mut parser = Parser { tokens: tokens(source.trim_end().trim_end_matches(';'))?, at: 0, depth: 0 };
    let expression = parser.expression()?;
    if parser.at < parser.tokens.len() { parser.unexpected() } else { Ok(expression) }
}

struct Parser {
    tokens: Vec<Token>,
    at: usize,
    depth: u32,
}

impl Parser {
    /// The word or symbol that is so far ahead, or else nothing.
    fn peek(&self, ahead: usize) -> &str {
        if let Some(Token::Word(text) | Token::Symbol(text)) = self.tokens.get(self.at + ahead) { text } else { "" }
    }

    fn take(&mut self, text: &str) -> bool {
        let is_next = self.peek(0) == text;
        self.at += usize::from(is_next);
        is_next
    }

    fn expect(&mut self, text: &str) -> Outcome<()> {
        if self.take(text) { Ok(()) } else { self.unexpected() }
    }

    fn unexpected<T>(&self) -> Outcome<T> {
        match self.peek(0) {
            _ if self.at >= self.tokens.len() => fail!("the expression ends too soon"),
            "=>" => fail!("ilrun's debugger does not evaluate lambdas"),
            "" => fail!("a literal is out of place"),
            text => fail!("'{text}' is out of place"),
        }
    }

    /// Goes back if it fails.
    fn attempt<T>(&mut self, parse: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let start = self.at;
        let parsed = parse(self);
        self.at = if parsed.is_some() { self.at } else { start };
        parsed
    }

    fn nested(&mut self, parse: impl FnOnce(&mut Self) -> Outcome<Expression>) -> Outcome<Expression> {
        self.depth += 1;
        let parsed =
            if self.depth > MOST_NESTED { Err("the expression is nested too deeply".into()) } else { parse(self) };
        self.depth -= 1;
        parsed
    }

    fn expression(&mut self) -> Outcome<Expression> {
        self.nested(|this| {
            let first = Box::new(this.binary(0)?);
            if this.take("?") {
                let then = this.expression()?.into();
                this.expect(":")?;
                return Ok(Expression::Conditional(first, then, this.expression()?.into()));
            }
            let Some(symbol) = ASSIGNMENTS.into_iter().find(|symbol| this.take(symbol)) else { return Ok(*first) };
            Ok(Expression::Assign(
                symbol.strip_suffix('=').filter(|it| !it.is_empty()),
                first,
                this.expression()?.into(),
            ))
        })
    }

    fn binary(&mut self, least: usize) -> Outcome<Expression> {
        let mut left = self.unary()?;
        loop {
            let is_shift = self.peek(0) == ">" && self.peek(1) == ">";
            let next = if is_shift { ">>" } else { self.peek(0) };
            let find =
                |(level, symbols): (usize, &&[&'static str])| Some((level, *symbols.iter().find(|it| **it == next)?));
            let Some((level, symbol)) = LEVELS.iter().enumerate().skip(least).find_map(find) else { return Ok(left) };
            self.at += 1 + usize::from(is_shift);
            let is_negated = symbol == "is" && self.take("not");
            let right = match symbol {
                "as" => self.type_name(true)?,
                "is" if self.peek(0) != "null" && matches!(self.tokens.get(self.at), Some(Token::Word(_))) => {
                    self.type_name(false)?
                }
                _ => self.binary(level + 1)?,
            };
            left = Expression::Binary(symbol, left.into(), right.into());
            if is_negated {
                left = Expression::Unary("!".to_owned(), left.into());
            }
        }
    }

    fn unary(&mut self) -> Outcome<Expression> {
        if let Some(symbol) = ["-", "+", "!", "~", "^"].into_iter().find(|symbol| self.take(symbol)) {
            return Ok(Expression::Unary(symbol.to_owned(), self.nested(Parser::unary)?.into()));
        } else if let Some(ty) = self.attempt(Parser::cast) {
            return Ok(Expression::Cast(ty.into(), self.nested(Parser::unary)?.into()));
        }
        let primary = self.primary()?;
        self.postfix(primary)
    }

    /// As in C#, `(a) - b` is a subtraction, unless `a` is a keyword.
    fn cast(&mut self) -> Option<Expression> {
        let is_keyword = KEYWORDS.iter().any(|(keyword, _)| *keyword == self.peek(1)) && self.peek(2) != ".";
        self.expect("(").ok()?;
        let ty = self.type_name(true).ok().filter(|_| self.take(")"))?;
        let starts_operand = match self.tokens.get(self.at)? {
            Token::Symbol(symbol) => ["(", "!", "~"].contains(&&**symbol),
            _ => !["is", "as"].contains(&self.peek(0)),
        };
        (is_keyword || starts_operand).then_some(ty)
    }

    fn primary(&mut self) -> Outcome<Expression> {
        if self.take("(") {
            let inner = self.expression()?;
            return self.expect(")").map(|()| inner);
        } else if self.take("new") {
            let ty = self.type_name(false)?.into();
            self.expect("(")?;
            return Ok(Expression::New(ty, self.list(")")?));
        } else if let Some(word) = ["typeof", "default", "nameof"].into_iter().find(|word| self.take(word)) {
            self.expect("(")?;
            let subject = self.type_name(true)?.into();
            return self.expect(")").map(|()| Expression::About(word, subject));
        }
        match self.tokens.get(self.at).cloned() {
            None | Some(Token::Symbol(_)) => self.unexpected(),
            Some(Token::Word(word)) if !["true", "false", "null"].contains(&&*word) => self.name(None, false),
            Some(literal) => {
                self.at += 1;
                Ok(Expression::Literal(literal))
            }
        }
    }

    fn postfix(&mut self, mut subject: Expression) -> Outcome<Expression> {
        loop {
            subject = if self.take(".") {
                self.name(Some(subject), false)?
            } else if self.take("(") {
                Expression::Call(subject.into(), self.list(")")?)
            } else if self.take("[") {
                Expression::Index(subject.into(), self.list("]")?)
            } else if self.take("!") {
                subject
            } else if self.take("?.") {
                let member = self.name(Some(Expression::Subject), false)?;
                return Ok(Expression::IfNotNull(subject.into(), self.nested(|this| this.postfix(member))?.into()));
            } else if self.peek(1) == "[" && self.take("?") {
                return Ok(Expression::IfNotNull(
                    subject.into(),
                    self.nested(|this| this.postfix(Expression::Subject))?.into(),
                ));
            } else {
                return Ok(subject);
            };
        }
    }

    fn list(&mut self, end: &str) -> Outcome<Vec<Expression>> {
        let mut items = Vec::new();
        while !self.take(end) {
            if !items.is_empty() {
                self.expect(",")?;
            }
            items.push(self.expression()?);
        }
        Ok(items)
    }

    fn name(&mut self, owner: Option<Expression>, is_type: bool) -> Outcome<Expression> {
        let Some(Token::Word(name)) = self.tokens.get(self.at).cloned() else { return self.unexpected() };
        self.at += 1;
        let arguments = self.attempt(|this| {
            let mut arguments = Vec::new();
            while this.take(if arguments.is_empty() { "<" } else { "," }) {
                arguments.push(this.nested(|this| this.type_name(true)).ok()?);
            }
            (!arguments.is_empty() && this.take(">") && (is_type || ["(", "."].contains(&this.peek(0))))
                .then_some(arguments)
        });
        Ok(Expression::Name(owner.map(Box::new), name, arguments.unwrap_or_default()))
    }

    fn type_name(&mut self, may_be_nullable: bool) -> Outcome<Expression> {
        let mut ty = self.name(None, true)?;
        loop {
            let commas = (1..).take_while(|&ahead| self.peek(ahead) == ",").count();
            ty = if self.take(".") {
                self.name(Some(ty), true)?
            } else if may_be_nullable && self.take("?") {
                Expression::NullableType(ty.into())
            } else if self.peek(0) == "[" && self.peek(commas + 1) == "]" {
                self.at += commas + 2;
                Expression::ArrayType(ty.into(), commas as u32 + 1)
            } else {
                return Ok(ty);
            };
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::with_cases(2000) })]

        #[test]
        fn any_text_is_parsed_or_refused(text in r#"([a-cé0-2x()\[\]<>{}.,:?!=+\\"'$@ -]|int|new|is){0,24}"#) {
            _ = super::parse(&text);
            super::super::Template::split(&text);
        }
    }

    #[test]
    fn depth_is_refused() {
        for opening in ["(", "-", "a<", "(int)", "a?."] {
            assert!(super::parse(&(opening.repeat(100) + "?")).is_err());
        }
    }
}
