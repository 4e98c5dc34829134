//! All that is stored of one method.

use crate::names::Reference;
use ilrun_ir::BlockId;
use ilrun_vm::events::Level;
use ilrun_vm::{Assumption, Symbol};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

/// Its parts are decoded only when they are needed, so each is the bytes of a [`Part`].
#[derive(Default, Serialize, Deserialize)]
pub struct Entry<'a> {
    pub method: u32,
    /// Whether translating it has loaded an assembly.
    pub is_loader: bool,
    /// Whether it ran its template's code, and so has nothing of its own.
    pub is_shared: bool,
    /// How often the interpreter entered it, and any of its blocks, in one run.
    pub calls: u32,
    pub blocks_run: u32,
    /// Its payload is packed IR.
    #[serde(borrow, with = "serde_bytes")]
    pub ir: Option<&'a [u8]>,
    /// A [`StoredProfile`] of that very IR.
    #[serde(borrow, with = "serde_bytes")]
    pub profile: Option<&'a [u8]>,
    #[serde(borrow)]
    pub bytecode: Option<Bytecode<'a>>,
    /// For the method and for each loop, the best comes first.
    #[serde(borrow)]
    pub versions: SmallVec<[Version<'a>; 2]>,
}

/// What the interpreter has made of an entry's IR, with what spares its method a look at the metadata.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Bytecode<'a> {
    #[serde(with = "serde_bytes")]
    pub bytes: &'a [u8],
    pub signature: Option<u32>,
    pub needs_il: bool,
}

/// The machine code of a method, or of one of its loops.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Version<'a> {
    pub(crate) header: Option<u32>,
    pub level: Level,
    /// Whether it fits only the entry's own IR.
    pub shares_frame: bool,
    /// Its payload is a [`StoredCode`].
    #[serde(with = "serde_bytes")]
    pub(crate) part: &'a [u8],
}

impl Version<'_> {
    pub fn header(&self) -> Option<BlockId> {
        self.header.map(BlockId)
    }
}

/// Bytes that mean the same in every process, with what their indexes stand for.
#[derive(Serialize, Deserialize)]
pub struct Part<'a> {
    /// The answers of the program's resolvers that it may rest on.
    pub bindings: Option<u32>,
    pub references: SmallVec<[Reference; 16]>,
    #[serde(with = "serde_bytes")]
    pub payload: &'a [u8],
}

#[derive(Serialize, Deserialize)]
pub struct StoredProfile {
    pub blocks: Vec<u32>,
    pub receivers: Vec<StoredReceiver>,
}

#[derive(Serialize, Deserialize)]
pub struct StoredReceiver {
    pub site: u32,
    /// An index into the part's references. Without one, this counts the calls on all others.
    pub receiver: Option<u32>,
    pub calls: u32,
}

#[derive(Serialize, Deserialize)]
pub struct StoredCode<B> {
    pub assumptions: Vec<StoredAssumption>,
    pub blueprint: B,
}

/// As an [`Assumption`], with indexes into the part's references.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum StoredAssumption {
    Initialized(u32),
    Bits(u32, i64),
    Is(u32, u32),
    Holds(u32, u32, u32),
    Native(u32, Option<u32>),
}

impl StoredAssumption {
    pub fn new(assumption: Assumption, symbols: &mut Vec<Symbol>) -> StoredAssumption {
        let mut index = |symbol| {
            symbols.push(symbol);
            symbols.len() as u32 - 1
        };
        match assumption {
            Assumption::Initialized(ty) => Self::Initialized(index(Symbol::Type(ty))),
            Assumption::Bits(field, bits) => Self::Bits(index(Symbol::Field(field)), bits),
            Assumption::Is(field, object) => Self::Is(index(Symbol::Field(field)), index(Symbol::Object(object))),
            Assumption::Holds(field, ty, length) => {
                Self::Holds(index(Symbol::Field(field)), index(Symbol::Type(ty)), length)
            }
            Assumption::Native(method, leaf) => {
                Self::Native(index(Symbol::Method(method)), (leaf != 0).then(|| index(Symbol::Function(leaf))))
            }
        }
    }

    pub fn resolve(self, symbols: &[Symbol]) -> Option<Assumption> {
        use Symbol::*;
        let at = |index: u32| symbols.get(index as usize).copied();
        Some(match self {
            Self::Initialized(ty) if let Type(ty) = at(ty)? => Assumption::Initialized(ty),
            Self::Bits(field, bits) if let Field(field) = at(field)? => Assumption::Bits(field, bits),
            Self::Is(field, object) if let (Field(field), Object(object)) = (at(field)?, at(object)?) => {
                Assumption::Is(field, object)
            }
            Self::Holds(field, ty, length) if let (Field(field), Type(ty)) = (at(field)?, at(ty)?) => {
                Assumption::Holds(field, ty, length)
            }
            Self::Native(method, leaf)
                if let (Method(method), Function(leaf)) = (at(method)?, leaf.map_or(Some(Function(0)), at)?) =>
            {
                Assumption::Native(method, leaf)
            }
            _ => return None,
        })
    }
}
