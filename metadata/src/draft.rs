//! Metadata that is read while it is still being written, as that of a dynamic assembly is.
//!
//! [`Image::of_draft`](crate::Image::of_draft) reads it like a file. Readers count on the rows that belong to one
//! owner being adjacent, but a writer adds them in any order. So rows that lie apart are *gathered*, when they are
//! first asked for together, as aliases at the end of their table. Every token of a row stays valid, and a cell
//! that points at the row gives its latest one.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::error::bad;
use crate::layout::{Column, Kind};
use crate::token::Coded;
use crate::{BadImage, Blob, Clause, ClauseKind, Element, MAX_SIGNATURE_DEPTH, MethodBody, Result, Table, Token};

/// Heap entries are numbered in steps of this, so that each can pass for the aligned address of a body.
const ENTRY_STEP: u32 = 4;

/// What to put in a column.
#[derive(Clone, Copy, Debug)]
pub enum Value<'a> {
    Number(u32),
    /// For a column that points at a row.
    Token(Token),
    Text(&'a str),
    /// A blob, a GUID, or what an address leads to.
    Bytes(&'a [u8]),
}

#[derive(Default)]
pub struct Draft {
    /// Stands for all the heaps, and for the sections of a file.
    heap: boxcar::Vec<Box<[u8]>>,
    rows: Mutex<Rows>,
}

#[derive(Default)]
struct Rows {
    counts: HashMap<Table, u32>,
    /// By the token that each was added under.
    rows: HashMap<Token, Row>,
    aliases: HashMap<Token, Token>,
    /// The rows of one table that belong to one owner.
    groups: HashMap<(Table, Token), Group>,
    finished: HashSet<Token>,
    /// The rows that were added once, by their table and their values.
    unique: HashMap<(Table, Vec<Vec<u8>>), Token>,
}

struct Row {
    cells: Vec<u32>,
    owner: Token,
    /// Its place in its group.
    index: u32,
}

#[derive(Default)]
struct Group {
    members: Vec<Token>,
    /// Where the first so many members are adjacent.
    run: Range<u32>,
}

impl Rows {
    fn next(&mut self, table: Table) -> Token {
        let count = self.counts.entry(table).or_default();
        *count += 1;
        Token::new(table, *count)
    }

    fn original(&self, token: Token) -> Token {
        self.aliases.get(&token).copied().unwrap_or(token)
    }

    fn gather(&mut self, table: Table, owner: Token) -> Range<u32> {
        let key = (table, self.original(owner));
        let Some(group) = self.groups.get(&key) else { return 1..1 };
        if group.run.len() == group.members.len() {
            return group.run.clone();
        }
        let (members, start) = (group.members.clone(), self.counts[&table] + 1);
        for &member in &members {
            let alias = self.next(table);
            self.aliases.insert(alias, member);
        }
        let run = start..start + members.len() as u32;
        self.groups.insert(key, Group { members, run: run.clone() });
        run
    }

    fn latest(&mut self, token: Token) -> Token {
        match (token.table(), self.rows.get(&self.original(token))) {
            (Some(table), Some(&Row { owner, index, .. })) if owner != Token::NIL => {
                Token::new(table, self.gather(table, owner).start + index)
            }
            _ => token,
        }
    }
}

impl Draft {
    fn lock(&self) -> MutexGuard<'_, Rows> {
        self.rows.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Gives the number under which a value is stored. That of some bytes serves as their address.
    pub fn store(&self, value: Value<'_>) -> u32 {
        let entry = match value {
            Value::Number(number) | Value::Token(Token(number)) => return number,
            Value::Text(text) => [text.as_bytes(), &[0]].concat().into(),
            Value::Bytes(bytes) => bytes.into(),
        };
        (self.heap.push(entry) as u32 + 1) * ENTRY_STEP
    }

    /// Adds a row. Columns that are left out at the end are zero.
    ///
    /// `owner` is the row that lists this one or that its table is sorted by, or else [`Token::NIL`].
    pub fn add(&self, table: Table, owner: Token, values: &[Value<'_>]) -> Token {
        let mut cells: Vec<u32> = values.iter().map(|&value| self.store(value)).collect();
        cells.resize(table.column_kinds().len(), 0);
        let mut rows = self.lock();
        let (token, owner) = (rows.next(table), rows.original(owner));
        let group = rows.groups.entry((table, owner)).or_default();
        let index = group.members.len();
        if index == 0 {
            group.run = token.row()..token.row();
        }
        if group.run.len() == index && group.run.end == token.row() {
            group.run.end += 1;
        }
        group.members.push(token);
        rows.rows.insert(token, Row { cells, owner, index: index as u32 });
        token
    }

    /// As [`Draft::add`] for a row with no owner, unless this has added one with the same values before.
    pub fn add_once(&self, table: Table, values: &[Value<'_>]) -> Token {
        let bytes = |value: &Value| match *value {
            Value::Number(number) | Value::Token(Token(number)) => number.to_le_bytes().to_vec(),
            Value::Text(text) => text.into(),
            Value::Bytes(bytes) => bytes.into(),
        };
        let key = (table, values.iter().map(bytes).collect());
        let known = self.lock().unique.get(&key).copied();
        known.unwrap_or_else(|| {
            let added = self.add(table, Token::NIL, values);
            *self.lock().unique.entry(key).or_insert(added)
        })
    }

    /// As [`Draft::add`], for a table in which an owner has one row at most. An earlier one is overwritten.
    pub fn replace(&self, table: Table, owner: Token, values: &[Value<'_>]) {
        let mut rows = self.lock();
        let earlier = rows.groups.get(&(table, rows.original(owner))).map(|group| group.members[0]);
        if let Some(row) = earlier.and_then(|token| rows.rows.get_mut(&token)) {
            return row.cells.iter_mut().zip(values).for_each(|(cell, &value)| *cell = self.store(value));
        }
        drop(rows);
        self.add(table, owner, values);
    }

    /// Changes the number in one column of a row, which is named as in the row's struct.
    pub fn update(&self, token: Token, column: &str, change: impl FnOnce(u32) -> u32) -> Result<()> {
        let mut rows = self.lock();
        let index = token.table().and_then(|table| table.column_names().iter().position(|&name| name == column));
        let original = rows.original(token);
        let cell = rows.rows.get_mut(&original).zip(index).map(|(row, index)| &mut row.cells[index]);
        cell.map(|cell| *cell = change(*cell)).ok_or_else(|| bad!("{token:?} is no row with a column {column}"))
    }

    /// Declares that a type will change no more.
    pub fn finish(&self, ty: Token) {
        self.lock().finished.insert(ty);
    }

    pub fn is_finished(&self, ty: Token) -> bool {
        self.lock().finished.contains(&ty)
    }

    /// The token under which a row lies among the others of its owner.
    pub fn latest(&self, token: Token) -> Token {
        self.lock().latest(token)
    }

    /// The token that a row was added under.
    pub fn original(&self, token: Token) -> Token {
        self.lock().original(token)
    }

    /// Stores a method body, and gives its address.
    pub fn store_body(&self, body: &MethodBody<'_>) -> u32 {
        const FAT_HEADER: u32 = 0x3003;
        const FAT_CLAUSE_SECTION: u32 = 0x41;
        let flags = FAT_HEADER | u32::from(!body.clauses.is_empty()) << 3 | u32::from(body.init_locals) << 4;
        let header = [flags | u32::from(body.max_stack) << 16, body.code.len() as u32, body.locals.0];
        let mut bytes = [header.map(u32::to_le_bytes).as_flattened(), body.code].concat();
        bytes.resize(bytes.len().next_multiple_of(4), 0);
        let section = FAT_CLAUSE_SECTION | (4 + 24 * body.clauses.len() as u32) << 8;
        bytes.extend(
            [section].into_iter().chain(body.clauses.iter().flat_map(Clause::words)).flat_map(u32::to_le_bytes),
        );
        self.store(Value::Bytes(&bytes))
    }

    pub(crate) fn entry(&self, number: u32) -> Option<&[u8]> {
        self.heap.get((number / ENTRY_STEP).checked_sub(1)? as usize).map(|entry| &**entry)
    }

    pub(crate) fn row_count(&self, table: Table) -> u32 {
        self.lock().counts.get(&table).copied().unwrap_or(0)
    }

    #[cold]
    pub(crate) fn cell(&self, column: Column, row: u32) -> Option<u32> {
        let mut rows = self.lock();
        let cell = rows.rows.get(&rows.original(Token::new(column.table, row)))?.cells[column.index];
        Some(match column.kind() {
            Kind::Index(_) => rows.latest(Token(cell)).row(),
            Kind::Coded(coded) => coded.encode(rows.latest(Token(cell))).unwrap_or(0),
            _ => cell,
        })
    }

    /// The rows of a table that belong to an owner.
    pub(crate) fn rows_of(&self, table: Table, owner: Token) -> Range<u32> {
        self.lock().gather(table, owner)
    }

    /// The rows whose cell in the column that names their owner is `key`.
    pub(crate) fn rows_with(&self, column: Column, key: u32) -> Range<u32> {
        let owner = match column.kind() {
            Kind::Index(table) => Some(Token::new(table, key)),
            Kind::Coded(coded) => coded.decode(key).ok(),
            _ => None,
        };
        owner.map_or(1..1, |owner| self.rows_of(column.table, owner))
    }

    pub(crate) fn owner_of(&self, member: Token) -> Option<Token> {
        let mut rows = self.lock();
        let owner = rows.rows.get(&rows.original(member))?.owner;
        Some(rows.latest(owner))
    }
}

impl Clause {
    /// As a row of a fat exception table: the flags, the offset and length of both ranges, and the class or filter.
    pub fn words(&self) -> [u32; 6] {
        let (flags, last) = match self.kind {
            ClauseKind::Catch(class) => (0, class.0),
            ClauseKind::Filter(offset) => (1, offset),
            ClauseKind::Finally => (2, 0),
            ClauseKind::Fault => (4, 0),
        };
        let (protected, handler) = (&self.try_range, &self.handler_range);
        [flags, protected.start, protected.len() as u32, handler.start, handler.len() as u32, last]
    }
}

/// Copies the signature of a method or a field, with each token in it replaced.
pub fn translate_signature<E: From<BadImage>>(
    signature: &[u8],
    translate: &mut dyn FnMut(Token) -> std::result::Result<Token, E>,
) -> std::result::Result<Vec<u8>, E> {
    let mut blob = Blob::new(signature);
    let is_field = signature.first() == Some(&crate::flags::signatures::FIELD);
    let types = if is_field { blob.byte().map(|_| 1)? } else { blob.method_header()?.param_count + 1 };
    let mut tokens = Vec::new();
    (0..types).try_for_each(|_| find_tokens(&mut blob, &mut tokens, MAX_SIGNATURE_DEPTH))?;

    let (mut copy, mut rest) = (Vec::new(), signature);
    for mut at_token in tokens {
        copy.extend(&rest[..rest.len() - at_token.rest().len()]);
        let token = translate(at_token.type_token()?)?;
        let index = Coded::TypeDefOrRef.encode(token).ok_or_else(|| bad!("{token:?} is not a type"))?;
        // The longest of the compressed forms holds any index.
        copy.extend((index | 0xC000_0000).to_be_bytes());
        rest = at_token.rest();
    }
    Ok([&copy, rest].concat())
}

/// Skips one type, and notes where each token in it starts.
fn find_tokens<'a>(blob: &mut Blob<'a>, tokens: &mut Vec<Blob<'a>>, allowance: u32) -> Result<()> {
    use Element::*;
    let allowance = allowance.checked_sub(1).ok_or_else(|| bad!("a signature nests types too deeply"))?;
    let element = Element::from_byte(blob.byte()?).ok_or_else(|| bad!("unknown element type in a signature"))?;
    if matches!(element, Class | ValueType | CModOpt | CModReqd) {
        tokens.push(*blob);
    }
    let mut inner = |blob: &mut Blob<'a>, count: u32| (0..count).try_for_each(|_| find_tokens(blob, tokens, allowance));
    match element {
        Class | ValueType | Var | MVar => blob.compressed().map(drop),
        CModOpt | CModReqd => blob.compressed().and_then(|_| inner(blob, 1)),
        Ptr | ByRef | SzArray | Sentinel | Pinned => inner(blob, 1),
        Array => inner(blob, 1).and_then(|()| blob.array_shape().map(drop)),
        GenericInst => inner(blob, 1).and_then(|()| blob.compressed()).and_then(|count| inner(blob, count)),
        FnPtr => blob.method_header().and_then(|header| inner(blob, header.param_count + 1)),
        _ => Ok(()),
    }
}
