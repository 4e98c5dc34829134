//! The types that generated code uses, as `driver.cs` declares them.

use ilrun_metadata::write::{Type, Writer, field_signature, method_signature};
use ilrun_metadata::{Element, Opcode, Token};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[rustfmt::skip]
pub enum Ty {
    I32, I64, F64, F32, Native, I8, U8, I16, U16,
    Pair, Mixed, Floats, Holder, Big, Union,
    Node, Object, Bytes, Shorts, Ints, Longs, Doubles, Pairs, Nodes, Singles,
}
use Ty::*;

pub const NUMBERS: [Ty; 5] = [I32, I64, F64, F32, Native];
pub const SMALL: [Ty; 4] = [I8, U8, I16, U16];
pub const STRUCTS: [Ty; 6] = [Pair, Mixed, Floats, Holder, Big, Union];
pub const BOXED: [Ty; 5] = [I32, I64, F64, Pair, Holder];
/// Each with its element.
pub const ARRAYS: [(Ty, Ty); 7] =
    [(Ints, I32), (Bytes, U8), (Shorts, I16), (Longs, I64), (Doubles, F64), (Pairs, Pair), (Nodes, Node)];
/// The fields of each are named A, B and so on.
pub const FIELDS: [(Ty, &[Ty]); 7] = [
    (Pair, &[I32, I32]),
    (Mixed, &[I8, U16, F32, I64]),
    (Floats, &[F32, F32, F64]),
    (Holder, &[Node, I16]),
    (Big, &[Pair, Mixed, Native, Holder, U8]),
    (Union, &[I64, I32, I16, U8, Pair]),
    (Node, &[I32, U8, I64, F64, Pair, Node]),
];

impl Ty {
    /// What it is on the stack.
    pub fn widened(self) -> Ty {
        if SMALL.contains(&self) { I32 } else { self }
    }

    pub fn is_float(self) -> bool {
        matches!(self, F32 | F64)
    }

    pub fn is_reference(self) -> bool {
        self as u8 >= Node as u8
    }

    pub fn element(self) -> Option<Ty> {
        ARRAYS.iter().chain(&[(Singles, F32)]).find(|(array, _)| *array == self).map(|&(_, element)| element)
    }

    pub fn integer_size(self) -> Option<usize> {
        [(I8, 1), (U8, 1), (I16, 2), (U16, 2), (I32, 4), (I64, 8)].iter().find(|row| row.0 == self).map(|row| row.1)
    }

    /// `ldind`, `stind`, `ldelem` and `stelem`. A struct has none of its own.
    pub fn accessors(self) -> Option<[Opcode; 4]> {
        use Opcode::*;
        Some(match self {
            I8 => [LdindI1, StindI1, LdelemI1, StelemI1],
            U8 => [LdindU1, StindI1, LdelemU1, StelemI1],
            I16 => [LdindI2, StindI2, LdelemI2, StelemI2],
            U16 => [LdindU2, StindI2, LdelemU2, StelemI2],
            I32 => [LdindI4, StindI4, LdelemI4, StelemI4],
            I64 => [LdindI8, StindI8, LdelemI8, StelemI8],
            Native => [LdindI, StindI, LdelemI, StelemI],
            F32 => [LdindR4, StindR4, LdelemR4, StelemR4],
            F64 => [LdindR8, StindR8, LdelemR8, StelemR8],
            _ if self.is_reference() => [LdindRef, StindRef, LdelemRef, StelemRef],
            _ => return None,
        })
    }

    /// Its element type and its name in the class library.
    fn primitive(self) -> Option<(Element, &'static str)> {
        Some(match self {
            I8 => (Element::I1, "SByte"),
            U8 => (Element::U1, "Byte"),
            I16 => (Element::I2, "Int16"),
            U16 => (Element::U2, "UInt16"),
            I32 => (Element::I4, "Int32"),
            I64 => (Element::I8, "Int64"),
            Native => (Element::I, "IntPtr"),
            F32 => (Element::R4, "Single"),
            F64 => (Element::R8, "Double"),
            Object => (Element::Object, "Object"),
            _ => return None,
        })
    }
}

/// An assembly in the making, which refers to the driver.
pub struct Module(pub Writer);

impl Module {
    /// A type of the driver's, or of the class library if the name has a namespace.
    pub fn class(&mut self, name: &str) -> Token {
        match name.rsplit_once('.') {
            Some((namespace, name)) => self.0.type_ref("System.Runtime", namespace, name),
            None => self.0.type_ref("driver", "", name),
        }
    }

    pub fn token(&mut self, ty: Ty) -> Token {
        match ty.primitive() {
            Some((_, name)) => self.class(&format!("System.{name}")),
            None if ty.element().is_some() => {
                let array = self.signature(ty);
                self.0.type_spec(&array)
            }
            None => self.class(&format!("{ty:?}")),
        }
    }

    pub fn signature(&mut self, ty: Ty) -> Type {
        match (ty.primitive(), ty.element()) {
            (Some((element, _)), _) => Type::Plain(element),
            (_, Some(element)) => Type::Of(Element::SzArray, self.signature(element).into()),
            _ if ty.is_reference() => Type::Class(self.token(ty)),
            _ => Type::ValueType(self.token(ty)),
        }
    }

    pub fn field(&mut self, class: &str, name: &str, ty: Ty) -> Token {
        let (class, ty) = (self.class(class), self.signature(ty));
        self.0.member_ref(class, name, &field_signature(&ty))
    }

    /// A method named `Class::name`, or `Class.:name` if it has a `this`.
    pub fn method(&mut self, name: &str, parameters: &[Ty], returns: Option<Ty>) -> Token {
        let (class, name) = name.rsplit_once(':').expect("it has a class");
        let (has_this, class) = (class.ends_with('.'), self.class(&class[..class.len() - 1]));
        let parameters: Vec<_> = parameters.iter().map(|&ty| self.signature(ty)).collect();
        let returns = returns.map_or(Type::Plain(Element::Void), |ty| self.signature(ty));
        self.0.member_ref(class, name, &method_signature(has_this, &returns, &parameters))
    }
}
