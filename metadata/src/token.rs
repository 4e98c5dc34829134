//! Tokens (ECMA-335 III.1.9), and the coded indexes that pack them into table columns (II.24.2.6).
//!
//! A *token* is how IL names a type, a method or a field: `0x06000002` is row 2 of table 6, MethodDef. It means
//! something only within its own module.
//!
//! A column can point into only a few tables, so it holds a *coded index*: the row, above as few bits as will tell
//! those tables apart. The order of the tables in each kind is fixed by the standard.

use std::fmt;

use crate::error::bad;
use crate::{Result, Table};

/// A table number in the top byte and a 1-based row below it.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Token(pub u32);

impl Token {
    pub const NIL: Self = Self(0);
    pub const MAX_ROW: u32 = 0x00FF_FFFF;

    /// Makes the token for a row. A row too large for a token gives a nil one, never some other row's.
    #[inline]
    pub const fn new(table: Table, row: u32) -> Self {
        Self((table as u32) << 24 | if row <= Self::MAX_ROW { row } else { 0 })
    }

    /// The table, unless the top byte names none, as in the operand of `ldstr`.
    #[inline]
    pub fn table(self) -> Option<Table> {
        Table::from_byte((self.0 >> 24) as u8)
    }

    #[inline]
    pub const fn row(self) -> u32 {
        self.0 & Self::MAX_ROW
    }

    #[inline]
    pub const fn is_nil(self) -> bool {
        self.row() == 0
    }

    /// Whether [`row`](Self::row) is an offset for [`Image::user_string`](crate::Image::user_string).
    #[inline]
    pub const fn is_user_string(self) -> bool {
        self.0 >> 24 == 0x70
    }
}

impl fmt::Display for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#010x}", self.0)
    }
}

impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.table() {
            Some(table) => write!(f, "{table:?}({})", self.row()),
            None => write!(f, "Token({self})"),
        }
    }
}

macro_rules! coded_indexes {
    (@table _) => { None };
    (@table $table:ident) => { Some(Table::$table) };
    ($($name:ident [$($table:tt)*])*) => {
        /// A kind of index whose low bits say which of several tables it points into.
        #[derive(Clone, Copy, Debug)]
        pub(crate) enum Coded { $($name),* }

        impl Coded {
            pub const ALL: [Self; [$(Self::$name),*].len()] = [$(Self::$name),*];

            /// The table for each tag.
            #[inline]
            pub const fn tables(self) -> &'static [Option<Table>] {
                match self { $(Self::$name => &[$(coded_indexes!(@table $table)),*]),* }
            }
        }
    };
}

coded_indexes! {
    TypeDefOrRef [TypeDef TypeRef TypeSpec]
    HasConstant [Field Param Property]
    HasCustomAttribute [MethodDef Field TypeRef TypeDef Param InterfaceImpl MemberRef Module DeclSecurity Property Event
        StandAloneSig ModuleRef TypeSpec Assembly AssemblyRef File ExportedType ManifestResource GenericParam
        GenericParamConstraint MethodSpec]
    HasFieldMarshal [Field Param]
    HasDeclSecurity [TypeDef MethodDef Assembly]
    MemberRefParent [TypeDef TypeRef ModuleRef MethodDef TypeSpec]
    HasSemantics [Event Property]
    MethodDefOrRef [MethodDef MemberRef]
    MemberForwarded [Field MethodDef]
    Implementation [File AssemblyRef ExportedType]
    CustomAttributeType [_ _ MethodDef MemberRef _]
    ResolutionScope [Module ModuleRef AssemblyRef TypeRef]
    TypeOrMethodDef [TypeDef MethodDef]
}

impl Coded {
    #[inline]
    pub const fn tag_bits(self) -> u32 {
        self.tables().len().next_power_of_two().trailing_zeros()
    }

    #[inline]
    pub fn decode(self, index: u32) -> Result<Token> {
        let (row, tag) = (index >> self.tag_bits(), index & ((1 << self.tag_bits()) - 1));
        match self.tables().get(tag as usize) {
            Some(&Some(table)) if row <= Token::MAX_ROW => Ok(Token::new(table, row)),
            _ => Err(bad!("{index:#x} is not a valid {self:?} index")),
        }
    }

    /// The index for a token, if this kind can point into its table.
    #[inline]
    pub fn encode(self, token: Token) -> Option<u32> {
        let table = Some(token.table()?);
        let tag = self.tables().iter().position(|&candidate| candidate == table)?;
        Some(token.row() << self.tag_bits() | tag as u32)
    }
}
