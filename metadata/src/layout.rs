//! Finds each table in the table stream (ECMA-335 II.24.2.6), and reads and searches its cells as plain integers.
//!
//! The stream gives the number of rows in each table, and then the tables, with nothing between them. A column that
//! points into a heap or a table takes two bytes if that is small enough, and else four. So no table can be found
//! without the width of every column before it, and the widths are worked out once for each image. After that a cell is
//! one multiplication away.
//!
//! Tables whose rows name their owner are sorted by it, and a binary search takes the place of an index. A table that
//! falsely claims to be sorted gives wrong answers, but no read leaves the stream.

use std::ops::Range;

use crate::error::bad;
use crate::token::Coded;
use crate::{Blob, Draft, Result, Table, Token};

const TABLE_COUNT: usize = Table::ALL.len();
const MAX_COLUMNS: usize = 9;

pub(crate) const WIDE_STRINGS: u8 = 0x01;
pub(crate) const WIDE_GUIDS: u8 = 0x02;
pub(crate) const WIDE_BLOBS: u8 = 0x04;
const EXTRA_WORD: u8 = 0x40;

#[cfg(debug_assertions)]
thread_local! {
    static CELLS_READ: std::cell::Cell<u64> = const { std::cell::Cell::new(0) };
}

/// How many cells of tables this thread has read: a measure of a loader's work that no other load on the machine
/// disturbs. Only builds with debug assertions count.
#[cfg(debug_assertions)]
pub fn cells_read() -> u64 {
    CELLS_READ.get()
}

/// What a column holds, as far as its width is concerned.
#[derive(Clone, Copy)]
pub(crate) enum Kind {
    Fixed(u8),
    String,
    Guid,
    Blob,
    Index(Table),
    Coded(Coded),
}

#[derive(Clone, Copy)]
pub(crate) struct Column {
    pub table: Table,
    pub index: usize,
}

/// Names a column, as in `column!(TypeDef.name)`. A misspelling fails to compile.
macro_rules! column_of {
    ($table:ident . $field:ident) => {
        const { $crate::layout::Column::named($crate::Table::$table, stringify!($field)) }
    };
}
pub(crate) use column_of as column;

impl Column {
    pub const fn named(table: Table, name: &str) -> Self {
        let mut index = 0;
        while !table.column_names()[index].eq_ignore_ascii_case(name) {
            index += 1;
        }
        Self { table, index }
    }

    #[inline]
    pub fn kind(self) -> Kind {
        self.table.column_kinds()[self.index]
    }

    /// The cell that stands for `token`, if this column can refer to it.
    #[inline]
    pub fn key(self, token: Token) -> Option<u32> {
        match self.kind() {
            Kind::Coded(coded) => coded.encode(token),
            _ => None,
        }
    }
}

/// The columns that II.22 requires tables to be sorted by.
pub(crate) const SORT_KEYS: [Column; 14] = [
    column!(InterfaceImpl.class),
    column!(Constant.parent),
    column!(CustomAttribute.parent),
    column!(FieldMarshal.parent),
    column!(DeclSecurity.parent),
    column!(ClassLayout.parent),
    column!(FieldLayout.field),
    column!(MethodSemantics.association),
    column!(MethodImpl.class),
    column!(ImplMap.member),
    column!(FieldRva.field),
    column!(NestedClass.nested),
    column!(GenericParam.owner),
    column!(GenericParamConstraint.owner),
];

/// Only edit-and-continue writes these. They reorder members, so that a type's are no longer a range of rows.
const POINTER_TABLES: [Table; 5] =
    [Table::FieldPtr, Table::MethodPtr, Table::ParamPtr, Table::EventPtr, Table::PropertyPtr];

/// How many bytes each kind of column takes in one image.
pub(crate) struct Widths {
    heap_flags: u8,
    rows: [u32; TABLE_COUNT],
    wide_coded: [bool; Coded::ALL.len()],
}

impl Widths {
    pub fn new(heap_flags: u8, row_count: impl Fn(Table) -> u32) -> Self {
        let rows = Table::ALL.map(row_count);
        let wide_coded = Coded::ALL.map(|coded| {
            coded.tables().iter().flatten().any(|&table| rows[table as usize] >= 1 << (16 - coded.tag_bits()))
        });
        Self { heap_flags, rows, wide_coded }
    }

    #[inline]
    pub fn of(&self, kind: Kind) -> u8 {
        let is_wide = match kind {
            Kind::Fixed(width) => return width,
            Kind::String => self.heap_flags & WIDE_STRINGS != 0,
            Kind::Guid => self.heap_flags & WIDE_GUIDS != 0,
            Kind::Blob => self.heap_flags & WIDE_BLOBS != 0,
            Kind::Index(target) => self.rows[target as usize] >= 1 << 16,
            Kind::Coded(coded) => self.wide_coded[coded as usize],
        };
        if is_wide { 4 } else { 2 }
    }
}

#[derive(Clone, Copy, Default)]
struct Layout<'a> {
    data: &'a [u8],
    rows: u32,
    row_size: u8,
    /// Where each column starts in a row, followed by where the last one ends.
    offsets: [u8; MAX_COLUMNS + 1],
}

#[derive(Clone)]
pub(crate) struct Tables<'a> {
    pub version: (u8, u8),
    layouts: [Layout<'a>; TABLE_COUNT],
    /// If there is one, it holds all the rows, and the layouts none.
    pub draft: Option<&'a Draft>,
}

impl<'a> Tables<'a> {
    pub fn of_draft(draft: &'a Draft) -> Self {
        Self { version: (2, 0), layouts: [Layout::default(); TABLE_COUNT], draft: Some(draft) }
    }

    pub fn parse(stream: &'a [u8]) -> Result<Self> {
        let mut stream = Blob::new(stream);
        let [_, _, _, _, major, minor, heap_flags, _] = stream.array()?;
        let (present, sorted) = (stream.u64()?, stream.u64()?);
        if present >> TABLE_COUNT != 0 {
            return Err(bad!("unknown metadata table {:#x}", present.ilog2()));
        }
        let mut tables = Self { version: (major, minor), layouts: [Layout::default(); TABLE_COUNT], draft: None };
        let present = Table::ALL.into_iter().filter(|&table| present & table.bit() != 0);
        for table in present.clone() {
            let rows = stream.u32()?;
            if rows > Token::MAX_ROW {
                return Err(bad!("the {table:?} table has too many rows"));
            }
            tables.layouts[table as usize].rows = rows;
        }
        if heap_flags & EXTRA_WORD != 0 {
            stream.u32()?;
        }

        let widths = Widths::new(heap_flags, |table| tables.row_count(table));
        for table in present {
            let mut layout = tables.layouts[table as usize];
            for (end, kind) in layout.offsets[1..].iter_mut().zip(table.column_kinds()) {
                layout.row_size += widths.of(*kind);
                *end = layout.row_size;
            }
            let size = layout.rows as usize * usize::from(layout.row_size);
            layout.data = stream.take(size).map_err(|_| bad!("truncated: the {table:?} table is cut short"))?;
            tables.layouts[table as usize] = layout;
        }
        tables.check_searchable(sorted)?;
        Ok(tables)
    }

    /// Refuses tables on which searches would miss rows. The header's claim that a table is sorted is believed.
    fn check_searchable(&self, sorted: u64) -> Result<()> {
        if let Some(table) = POINTER_TABLES.into_iter().find(|&table| self.row_count(table) != 0) {
            return Err(bad!("edit-and-continue metadata (a {table:?} table) is not supported"));
        }
        let mut doubtful = SORT_KEYS.into_iter().filter(|key| sorted & key.table.bit() == 0);
        match doubtful.find(|&key| !self.cells(key).map(|(_, cell)| cell).is_sorted()) {
            Some(key) => Err(bad!("the {:?} table is not sorted", key.table)),
            None => Ok(()),
        }
    }

    #[inline]
    pub fn row_count(&self, table: Table) -> u32 {
        self.draft.map_or(self.layouts[table as usize].rows, |draft| draft.row_count(table))
    }

    /// The cell, or `None` if there is no such row.
    #[inline]
    pub fn cell(&self, column: Column, row: u32) -> Option<u32> {
        #[cfg(debug_assertions)]
        CELLS_READ.set(CELLS_READ.get() + 1);
        if let Some(draft) = self.draft {
            return draft.cell(column, row);
        }
        let layout = &self.layouts[column.table as usize];
        let start = (row.checked_sub(1)? as usize).checked_mul(layout.row_size.into())?;
        let (from, to) = (layout.offsets[column.index], layout.offsets[column.index + 1]);
        let bytes = layout.data.get(start..)?.get(from.into()..)?;
        if to - from == 2 {
            bytes.first_chunk().map(|&cell| u16::from_le_bytes(cell).into())
        } else {
            bytes.first_chunk().map(|&cell| u32::from_le_bytes(cell))
        }
    }

    /// Every row, with its cell.
    pub fn cells(&self, column: Column) -> impl Iterator<Item = (u32, u32)> {
        (1..).map_while(move |row| Some((row, self.cell(column, row)?)))
    }

    /// In a sorted column, the first row whose cell is at least `key`, or else the row after the last.
    pub fn lower_bound(&self, column: Column, key: u32) -> u32 {
        let (mut low, mut high) = (1, self.row_count(column.table) + 1);
        while low < high {
            let middle = low.midpoint(high);
            if self.cell(column, middle) < Some(key) {
                low = middle + 1;
            } else {
                high = middle;
            }
        }
        low
    }

    /// In a sorted column, the first row whose cell is `key`. In a draft, the last one written.
    pub fn find(&self, column: Column, key: u32) -> Option<u32> {
        if let Some(draft) = self.draft {
            return draft.rows_with(column, key).last();
        }
        Some(self.lower_bound(column, key)).filter(|&row| self.cell(column, row) == Some(key))
    }

    /// In a sorted column, all the rows whose cell is `key`.
    pub fn find_all(&self, column: Column, key: u32) -> Range<u32> {
        if let Some(draft) = self.draft {
            return draft.rows_with(column, key);
        }
        let start = self.lower_bound(column, key);
        // Most runs are short. Walking a long one at each search would make a type with many rows quadratic.
        const WALKED: u32 = 8;
        let end = (start..start + WALKED).find(|&row| self.cell(column, row) != Some(key));
        start..end.unwrap_or_else(|| self.lower_bound(column, key.saturating_add(1)).max(start + WALKED))
    }
}
