//! Builds signatures (II.23.2).

use super::Append;
use crate::flags::signatures;
use crate::token::Coded;
use crate::{Element, Token};

/// A type in a signature.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Type {
    /// One that a single byte stands for, such as `I4`, `String` or `Void`.
    Plain(Element),
    Class(Token),
    ValueType(Token),
    /// `SzArray`, `ByRef`, `Ptr` or `Pinned`, and what it applies to.
    Of(Element, Box<Type>),
    /// An array of this rank, with no fixed bounds.
    Array(Box<Type>, u32),
    /// A generic `Class` or `ValueType`, and its arguments.
    Instance(Box<Type>, Vec<Type>),
    TypeParameter(u32),
    MethodParameter(u32),
}

impl Type {
    /// Its bytes, as a TypeSpec holds them.
    pub fn signature(&self) -> Vec<u8> {
        let mut out = Vec::new();
        self.append_to(&mut out);
        out
    }

    fn append_to(&self, out: &mut Vec<u8>) {
        let mut numbered = |element: Element, number| {
            out.push(element as u8);
            out.compressed(number);
        };
        let index = |token| Coded::TypeDefOrRef.encode(token).unwrap_or(0);
        match self {
            Type::Plain(element) => out.push(*element as u8),
            Type::Class(token) => numbered(Element::Class, index(*token)),
            Type::ValueType(token) => numbered(Element::ValueType, index(*token)),
            Type::TypeParameter(number) => numbered(Element::Var, *number),
            Type::MethodParameter(number) => numbered(Element::MVar, *number),
            Type::Of(element, inner) => {
                out.push(*element as u8);
                inner.append_to(out);
            }
            Type::Array(element, rank) => {
                out.push(Element::Array as u8);
                element.append_to(out);
                [*rank, 0, 0].into_iter().for_each(|number| out.compressed(number));
            }
            Type::Instance(generic, arguments) => {
                out.push(Element::GenericInst as u8);
                generic.append_to(out);
                out.compressed(arguments.len() as u32);
                arguments.iter().for_each(|argument| argument.append_to(out));
            }
        }
    }
}

fn counted<'a>(first: u8, count: usize, types: impl IntoIterator<Item = &'a Type>) -> Vec<u8> {
    let mut out = vec![first];
    out.compressed(count as u32);
    types.into_iter().for_each(|ty| ty.append_to(&mut out));
    out
}

/// For a method that is not generic itself.
pub fn method_signature(has_this: bool, returns: &Type, parameters: &[Type]) -> Vec<u8> {
    let first = if has_this { signatures::HAS_THIS } else { signatures::DEFAULT };
    counted(first, parameters.len(), [returns].into_iter().chain(parameters))
}

pub fn field_signature(ty: &Type) -> Vec<u8> {
    [vec![signatures::FIELD], ty.signature()].concat()
}

pub fn locals_signature(locals: &[Type]) -> Vec<u8> {
    counted(signatures::LOCALS, locals.len(), locals)
}

pub fn instantiation_signature(arguments: &[Type]) -> Vec<u8> {
    counted(signatures::INSTANTIATION, arguments.len(), arguments)
}
