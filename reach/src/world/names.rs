//! Spells definitions as linker descriptors do, and reads the names of types as reflection writes them.

use ilrun_metadata::{Element, Token};

use super::{AssemblyId, FieldId, Found, MAX_CHAIN, MethodId, Shape, TypeId, World};
use crate::Result;

impl<'a> World<'a> {
    /// Such as `System.Environment/SpecialFolder`.
    pub fn type_name(&self, ty: TypeId) -> String {
        let image = self.image(ty.assembly);
        let nesting: Vec<_> = std::iter::successors(Some(ty), |&ty| self.enclosing(ty)).take(MAX_CHAIN).collect();
        let parts = nesting.iter().rev().map(|ty| match image.type_def(ty.row).map(|ty| (ty.namespace, ty.name)) {
            Ok(("", name)) => name.to_owned(),
            Ok((namespace, name)) => format!("{namespace}.{name}"),
            Err(_) => "?".to_owned(),
        });
        parts.collect::<Vec<_>>().join("/")
    }

    /// The method's own name, without its type's.
    pub fn simple_name(&self, method: MethodId) -> &'a str {
        self.image(method.assembly).method_def(method.row).map_or("?", |method| method.name)
    }

    /// Such as `System.Console.WriteLine`.
    pub fn method_name(&self, method: MethodId) -> String {
        format!("{}.{}", self.type_name(self.owner_of(method)), self.simple_name(method))
    }

    pub fn field_name(&self, field: FieldId) -> String {
        let name = self.image(field.assembly).field(field.row).map_or("?", |field| field.name);
        format!("{}.{name}", self.type_name(self.owner_of_field(field)))
    }

    /// The return type, and the parameters in their brackets.
    pub fn spell_signature(&mut self, method: MethodId) -> Result<(String, String)> {
        let types = self.signature_of(method)?.types;
        Ok((self.spell(&types[0], method), format!("({})", self.spell_all(&types[1..], method))))
    }

    /// Whether a descriptor's signature, such as `System.Void Add(T,System.Int32)`, is that of the method.
    pub fn has_signature(&mut self, method: MethodId, signature: &str) -> Result<bool> {
        let name = self.simple_name(method);
        if !signature.contains(name) {
            return Ok(false);
        }
        let ((returns, parameters), signature) = (self.spell_signature(method)?, signature.replace(' ', ""));
        let rest = signature.strip_prefix(&returns).and_then(|rest| rest.strip_prefix(name)?.strip_suffix(&parameters));
        Ok(rest.is_some_and(|generics| generics.is_empty() || generics.starts_with('<')))
    }

    fn spell_all(&self, shapes: &[Shape], within: MethodId) -> String {
        shapes.iter().map(|shape| self.spell(shape, within)).collect::<Vec<_>>().join(",")
    }

    fn spell(&self, shape: &Shape, within: MethodId) -> String {
        let parameter = |owner: Token, number: u32| {
            let image = self.image(within.assembly);
            let row = image.generic_params_of(owner).nth(number as usize);
            row.and_then(|row| image.generic_param(row).ok()).map_or("?", |parameter| parameter.name).to_owned()
        };
        match shape.unmodified() {
            Shape::Named { found, arguments, .. } => {
                let name = found.ty.map_or_else(|_| "?".to_owned(), |ty| self.type_name(ty));
                if arguments.is_empty() { name } else { format!("{name}<{}>", self.spell_all(arguments, within)) }
            }
            Shape::TypeParameter(number) => parameter(self.owner_of(within).token(), *number),
            Shape::MethodParameter(number) => parameter(within.token(), *number),
            Shape::Compound(element, rank, parts) => {
                let inner = self.spell_all(parts, within);
                match element {
                    Element::Ptr => format!("{inner}*"),
                    Element::ByRef => format!("{inner}&"),
                    Element::FnPtr => format!("delegate*<{inner}>"),
                    _ => format!("{inner}[{}]", ",".repeat(rank.saturating_sub(1).min(32) as usize)),
                }
            }
        }
    }

    /// A type by its full name, in which `/` or `+` leads to a nested one.
    pub fn type_named(&mut self, assembly: AssemblyId, name: &str) -> Result<Option<Found<'a>>> {
        let mut parts = name.split(['/', '+']);
        let outermost = parts.next().unwrap_or(name);
        let (namespace, outermost) = outermost.rsplit_once('.').unwrap_or(("", outermost));
        let Some(Found { ty, forwarders }) = self.exported(assembly, namespace, outermost)? else { return Ok(None) };
        let ty = ty.ok().and_then(|ty| parts.try_fold(ty, |outer, name| self.nested_named(outer, name)));
        Ok(ty.map(|ty| Found { ty: Ok(ty), forwarders }))
    }

    /// The types in a name that `Type.GetType` would take in `from`: the outermost first, then its arguments.
    pub fn types_in_name(&mut self, from: AssemblyId, name: &str) -> Result<Vec<Option<Found<'a>>>> {
        let (mut found, mut names) = (Vec::new(), vec![name]);
        while let Some(name) = names.pop().filter(|_| found.len() < MAX_CHAIN) {
            let parts = split_outside_brackets(name);
            let (plain, brackets) = parts[0].split_once('[').unwrap_or((parts[0], ""));
            let homes = match parts.get(1) {
                Some(assembly) => [self.find(assembly)?, None],
                None => [Some(from), Some(Self::CORELIB)],
            };
            let plain = plain.trim().trim_end_matches(['*', '&']).replace('\\', "");
            found.push(
                homes.into_iter().flatten().find_map(|home| self.type_named(home, &plain).transpose()).transpose()?,
            );
            let arguments = split_outside_brackets(brackets).into_iter().map(str::trim);
            let arguments = arguments.map(|text| text.strip_prefix('[').unwrap_or(text));
            names.extend(arguments.filter(|text| !matches!(*text, "" | "*")));
        }
        Ok(found)
    }
}

/// Splits at commas. It stops at a bracket that closes and was not opened.
fn split_outside_brackets(text: &str) -> Vec<&str> {
    let (mut parts, mut start, mut end, mut depth) = (Vec::new(), 0, text.len(), 0);
    for (index, character) in text.char_indices() {
        match character {
            '[' => depth += 1,
            ']' if depth == 0 => {
                end = index;
                break;
            }
            ']' => depth -= 1,
            ',' if depth == 0 => parts.push(&text[std::mem::replace(&mut start, index + 1)..index]),
            _ => {}
        }
    }
    parts.push(&text[start..end]);
    parts
}
