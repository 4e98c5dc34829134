//! Splits a C# expression into tokens, and a template into its text and its holes.

use crate::{Outcome, fail};

/// This bounds the depth of a tree, and so the stack that evaluating it takes.
const MOST_TOKENS: usize = 400;
/// `>>` is two tokens, since it may end two lists of type arguments.
const SYMBOLS: [&str; 21] = [
    "<<=", "??=", "?.", "??", "==", "!=", "<=", ">=", "&&", "||", "<<", "=>", "++", "--", "+=", "-=", "*=", "/=", "%=",
    "&=", "|=",
];

#[derive(Clone, Debug, PartialEq)]
pub enum Token {
    Word(String),
    /// Its digits, with any prefix and suffix.
    Number(String),
    Char(u16),
    Text(Vec<u16>),
    /// What is between the quotes of `$"…"`.
    Interpolated(String),
    Symbol(String),
}

pub fn tokens(mut rest: &str) -> Outcome<Vec<Token>> {
    let mut tokens = Vec::new();
    while let Some(first) = rest.trim_start().chars().next() {
        rest = rest.trim_start();
        let digit_at = |at: usize| rest.as_bytes().get(at).is_some_and(u8::is_ascii_digit);
        let (token, length) = if let Some(body) = rest.strip_prefix("$\"") {
            let length = quoted_length(body, '"', true)?;
            (Token::Interpolated(body[..length].to_owned()), length + 3)
        } else if let Some(body) = rest.strip_prefix("@\"") {
            let length = body.replace("\"\"", "  ").find('"').ok_or("a quote is not closed")?;
            (Token::Text(body[..length].replace("\"\"", "\"").encode_utf16().collect()), length + 3)
        } else if let Some(body) = rest.strip_prefix(['"', '\'']) {
            let length = quoted_length(body, first, false)?;
            match (first, unescaped(&body[..length])?) {
                ('"', units) => (Token::Text(units), length + 2),
                (_, units) if units.len() == 1 => (Token::Char(units[0]), length + 2),
                _ => fail!("a char has one letter"),
            }
        } else if digit_at(0) || (first == '.' && digit_at(1)) {
            let goes_on = |&(at, letter): &(usize, char)| {
                let is_sign = "+-".contains(letter) && rest[..at].ends_with(['e', 'E']) && !rest.starts_with("0x");
                letter.is_ascii_alphanumeric() || letter == '_' || ((letter == '.' || is_sign) && digit_at(at + 1))
            };
            let length = rest.char_indices().take_while(goes_on).count();
            (Token::Number(rest[..length].replace('_', "").to_ascii_lowercase()), length)
        } else if first.is_alphabetic() || "_@$".contains(first) {
            let ends = |&(_, letter): &(usize, char)| !letter.is_alphanumeric() && letter != '_';
            let length = rest.char_indices().skip(1).find(ends).map_or(rest.len(), |(at, _)| at);
            (Token::Word(rest[..length].trim_start_matches('@').to_owned()), length)
        } else {
            let is_it = |symbol: &&&str| rest.starts_with(**symbol) && !(**symbol == "?." && digit_at(2));
            let length = SYMBOLS.iter().find(is_it).map_or(first.len_utf8(), |symbol| symbol.len());
            (Token::Symbol(rest[..length].to_owned()), length)
        };
        tokens.push(token);
        rest = &rest[length..];
        if tokens.len() > MOST_TOKENS {
            fail!("the expression is too long");
        }
    }
    Ok(tokens)
}

/// Where the closing quote is.
fn quoted_length(body: &str, quote: char, has_holes: bool) -> Outcome<usize> {
    let (mut letters, mut depth) = (body.char_indices(), 0);
    while let Some((at, letter)) = letters.next() {
        match letter {
            '\\' => _ = letters.next(),
            '{' if has_holes => depth += 1,
            '}' if depth > 0 => depth -= 1,
            _ if letter == quote && depth == 0 => return Ok(at),
            _ => {}
        }
    }
    fail!("a quote is not closed")
}

pub fn unescaped(text: &str) -> Outcome<Vec<u16>> {
    let (mut letters, mut units) = (text.chars(), Vec::new());
    while let Some(letter) = letters.next() {
        let escape = (letter == '\\').then(|| letters.next()).flatten();
        match escape.map(|escape| (escape, "0abefnrtv\\\"'".find(escape))) {
            None => units.extend_from_slice(letter.encode_utf16(&mut [0; 2])),
            Some((_, Some(index))) => units.push(b"\0\x07\x08\x1b\x0c\n\r\t\x0b\\\"'"[index].into()),
            Some(('u', _)) => units.push(u16::from_str_radix(&letters.by_ref().take(4).collect::<String>(), 16)?),
            Some((other, _)) => fail!("\\{other} is not an escape"),
        }
    }
    Ok(units)
}

#[derive(Debug, PartialEq)]
pub enum Template {
    Text(String),
    /// The suffix is from the comma or colon on that follows the expression.
    Hole {
        source: String,
        suffix: String,
    },
}

impl Template {
    /// A brace is text if it is doubled, follows a backslash, or is not closed.
    pub fn split(mut rest: &str) -> Vec<Template> {
        let (mut parts, mut text) = (Vec::new(), String::new());
        while let Some(first) = rest.chars().next() {
            let mut length = first.len_utf8();
            if ["{{", "}}", "\\{", "\\}"].iter().any(|escape| rest.starts_with(escape)) {
                text += &rest[1..2];
                length = 2;
            } else if let Some((source, suffix)) = rest.strip_prefix('{').and_then(Template::hole) {
                length = source.len() + suffix.len() + 2;
                parts.push(Template::Text(std::mem::take(&mut text)));
                parts.push(Template::Hole { source: source.to_owned(), suffix: suffix.to_owned() });
            } else {
                text.push(first);
            }
            rest = &rest[length..];
        }
        parts.push(Template::Text(text));
        parts
    }

    fn hole(body: &str) -> Option<(&str, &str)> {
        let (mut depth, mut quote, mut is_conditional) = (0, None, false);
        for (at, letter) in body.char_indices() {
            match letter {
                _ if quote.is_some() => quote = quote.filter(|&quote| quote != letter),
                '"' | '\'' => quote = Some(letter),
                '(' | '[' => depth += 1,
                ')' | ']' => depth -= 1,
                '?' if depth == 0 => is_conditional |= body[at..].starts_with("? ") && !body[..at].ends_with('?'),
                ':' if is_conditional => {}
                ',' | ':' | '}' if depth == 0 => return Some((&body[..at], &body[at..][..body[at..].find('}')?])),
                _ => {}
            }
        }
        None
    }
}
