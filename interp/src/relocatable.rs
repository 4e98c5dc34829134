//! Bytecode in the form that the cache stores, which is put to use without a look at the IR.
//!
//! It is the stream itself, with a list of the words in it that differ from one process to the next. Each of those is
//! stored as a distance from its [`Base`]. Symbols are indexes into the list that the method's packed IR has.

use crate::bytecode::{CallSite, Op, Outcomes, Wide};
use crate::code::{Code, Outline};
use crate::emit::Emitted;
use crate::hot::Loop;
use ilrun_ir::{AtomicOp, BinaryOp, BlockId, Counter, Lane, Num, PackedBody, Receivers, UnaryOp, VectorOp};
use ilrun_vm::{Fault, Helper, HelperFunction, Method, Parcel, Ptr, Scalar, Symbol, Ty};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

#[derive(Serialize, Deserialize)]
struct Relocatable<'a> {
    frame_size: u32,
    #[serde(with = "serde_bytes")]
    stream: &'a [u8],
    /// Each with its word's offset in the stream.
    relocations: Relocations,
    block_starts: Box<[u32]>,
    handlers: Vec<(Option<u32>, Option<u32>)>,
    loop_headers: Vec<u32>,
    blanks: Vec<Listed>,
}

type Relocations = SmallVec<[(u32, Base); 32]>;

#[derive(Clone, Copy, Serialize, Deserialize)]
enum Base {
    Counters,
    Receivers,
    Loops,
    Helper(Helper),
    Symbol(Listed),
}

/// One of the IR's symbols, or the address of the static field that is one.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Listed {
    index: u32,
    is_static: bool,
}

impl Listed {
    fn among(self, symbols: &[Symbol]) -> Symbol {
        match symbols[self.index as usize] {
            Symbol::Field(field) if self.is_static => Symbol::Static(field),
            symbol => symbol,
        }
    }
}

/// What one process has for each [`Base`].
struct Bases<'a> {
    body: &'a PackedBody,
    loops: &'a [Loop],
    symbols: &'a [Symbol],
}

impl Bases<'_> {
    fn address(&self, base: Base) -> usize {
        match base {
            Base::Counters => self.body.profile.blocks.as_ptr().expose_provenance(),
            Base::Receivers => self.body.profile.receivers.as_ptr().expose_provenance(),
            Base::Loops => self.loops.as_ptr().expose_provenance(),
            Base::Helper(helper) => helper.function() as usize,
            Base::Symbol(listed) => {
                listed.among(self.symbols).word(self.body.method.runtime()).expect("the IR has the same symbol")
            }
        }
    }
}

/// Writes a stream field by field, so that no padding brings along what was in memory.
pub struct Writer<'a> {
    bases: Bases<'a>,
    indexes: FxHashMap<Symbol, u32>,
    /// By their bits. An instruction does not say whether its constant is an address.
    addresses: FxHashMap<i64, Symbol>,
    stream: Vec<u8>,
    relocations: Relocations,
}

impl<'a> Writer<'a> {
    /// There is none if a constant's bits could stand for two things.
    fn new(bases: Bases<'a>, emitted: &Emitted) -> Option<Writer<'a>> {
        let meanings = || emitted.constants.iter().map(|it| (it.bits(), it.symbol().map(|(symbol, _)| symbol)));
        let mut addresses = FxHashMap::with_capacity_and_hasher(meanings().len(), Default::default());
        addresses.extend(meanings().filter_map(|(bits, symbol)| bits.zip(symbol)));
        let is_clear = meanings().all(|(bits, symbol)| bits.and_then(|bits| addresses.get(&bits)) == symbol.as_ref());
        let (indexes, stream) =
            (bases.symbols.iter().copied().zip(0..).collect(), Vec::with_capacity(emitted.outline.size));
        is_clear.then_some(Writer { bases, indexes, addresses, stream, relocations: Relocations::new() })
    }

    fn listed(&self, symbol: Symbol) -> Option<Listed> {
        let (listed, is_static) =
            if let Symbol::Static(field) = symbol { (Symbol::Field(field), true) } else { (symbol, false) };
        Some(Listed { index: *self.indexes.get(&listed)?, is_static })
    }

    fn bytes(&mut self, bytes: &[u8]) -> Option<()> {
        self.align(bytes.len().min(align_of::<Op>()));
        self.stream.extend_from_slice(bytes);
        Some(())
    }

    fn align(&mut self, to: usize) {
        self.stream.resize(self.stream.len().next_multiple_of(to), 0);
    }

    fn address(&mut self, address: usize, base: Base) -> Option<()> {
        self.bytes(&address.wrapping_sub(self.bases.address(base)).to_ne_bytes());
        self.relocations.push((self.stream.len() as u32 - 8, base));
        Some(())
    }

    fn symbol(&mut self, address: usize, symbol: Symbol) -> Option<()> {
        self.address(address, Base::Symbol(self.listed(symbol)?))
    }

    fn constant(&mut self, bits: i64) -> Option<()> {
        match self.addresses.get(&bits) {
            Some(&symbol) => self.symbol(bits as usize, symbol),
            None => self.bytes(&bits.to_ne_bytes()),
        }
    }

    fn extras(&mut self, words: &[u32]) -> Option<()> {
        let (plain, constants) = words.split_at(words.first().map_or(0, |&more| 1 + more as usize));
        plain.iter().try_for_each(|word| word.write(self))?;
        constants.as_chunks().0.iter().try_for_each(|&[offset, low, high]| {
            offset.write(self)?;
            self.constant(i64::from(high) << 32 | i64::from(low))
        })
    }
}

/// A field of an instruction. Writing fails if another process could not make sense of it.
pub trait Field: Copy {
    fn write(self, to: &mut Writer) -> Option<()>;
}

macro_rules! fields {
    ($($($ty:ty),+: |$value:pat_param, $to:ident| $write:expr;)*) => {$($(
        impl Field for $ty {
            #[inline(never)]
            fn write(self, $to: &mut Writer) -> Option<()> {
                let $value = self;
                $write
            }
        }
    )+)*};
}

fields! {
    u8, u16, u32, i32: |number, to| to.bytes(&number.to_ne_bytes());
    bool, AtomicOp, BinaryOp, Fault, Lane, Num, Scalar, UnaryOp, VectorOp: |value, to| (value as u8).write(to);
    Outcomes: |Outcomes(bits), to| bits.write(to);
    [u32; 3]: |words, to| words.iter().try_for_each(|word| word.write(to));
    CallSite: |CallSite { first_words, dst, result_size, buffer_size, extra }, to| {
        first_words.iter().chain(&[dst, result_size, buffer_size, extra]).try_for_each(|word| word.write(to))
    };
    Wide<i64>: |Wide(bits), to| to.constant(bits);
    Wide<usize>: |Wide(address), to| to.constant(address as i64);
    Wide<Ty>: |Wide(ty), to| to.symbol(ty.address(), Symbol::Type(ty));
    Wide<Method>: |Wide(method), to| to.symbol(method.address(), Symbol::Method(method));
    Wide<Ptr<Counter>>: |Wide(counter), to| to.address(counter.address(), Base::Counters);
    Wide<Ptr<Loop>>: |Wide(state), to| to.address(state.address(), Base::Loops);
    Wide<Option<Ptr<Receivers>>>: |Wide(site), to| match site {
        Some(site) => to.address(site.address(), Base::Receivers),
        None => to.bytes(&[0; 8]),
    };
    Wide<HelperFunction>: |Wide(function), to| {
        let helper = Helper::ALL.iter().find(|helper| helper.function() as usize == function as usize)?;
        to.address(function as usize, Base::Helper(*helper))
    };
}

/// Gives what [`link`] takes. The symbols are those of the body's IR.
pub fn store(emitted: &Emitted, body: &PackedBody, symbols: &[Symbol]) -> Option<Vec<u8>> {
    let Outline { frame_size, size, block_starts, handlers, loops, blanks } = &emitted.outline;
    let mut writer = Writer::new(Bases { body, loops, symbols }, emitted)?;
    for (op, extras) in emitted.instructions() {
        op.write(&mut writer)?;
        writer.align(align_of::<Op>());
        writer.extras(extras)?;
    }
    assert_eq!(writer.stream.len(), *size, "fields are written as they are laid out");
    let number = |block: Option<BlockId>| block.map(|block| block.0);
    let relocatable = Relocatable {
        frame_size: *frame_size,
        stream: &writer.stream,
        block_starts: block_starts.clone(),
        handlers: handlers.iter().map(|&(handler, filter)| (number(handler), number(filter))).collect(),
        loop_headers: loops.iter().map(|state| state.header.0).collect(),
        blanks: blanks.iter().map(|&blank| writer.listed(blank)).collect::<Option<_>>()?,
        relocations: writer.relocations,
    };
    postcard::to_extend(&relocatable, Vec::with_capacity(size + 5 * relocatable.relocations.len() + 16)).ok()
}

/// # Safety
/// This build of ilrun stored the bytes, for the IR that the body has, and these are that IR's symbols.
pub unsafe fn link(stored: &[u8], body: Ptr<PackedBody>, symbols: &[Symbol], counts: bool) -> Box<Parcel<Code>> {
    let Relocatable { frame_size, stream, relocations, block_starts, handlers, loop_headers, blanks } =
        postcard::from_bytes(stored).expect("it is read as it was written");
    let outline = Outline {
        frame_size,
        size: stream.len(),
        block_starts,
        handlers: handlers.into_iter().map(|(handler, filter)| (handler.map(BlockId), filter.map(BlockId))).collect(),
        loops: loop_headers.into_iter().map(|header| Loop::new(body, BlockId(header))).collect(),
        blanks: blanks.into_iter().map(|blank| blank.among(symbols)).collect(),
    };
    Code::new(body, outline, counts, |room, loops| {
        let (bases, room) = (Bases { body: &body, loops, symbols }, room.write_copy_of_slice(stream));
        for &(offset, base) in &relocations {
            let word = room[offset as usize..].first_chunk_mut().expect("it lies within the stream");
            *word = usize::from_ne_bytes(*word).wrapping_add(bases.address(base)).to_ne_bytes();
        }
    })
}
