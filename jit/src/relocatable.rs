//! Machine code that has no address yet, and holds none: the compiler's product, and the linker's input.
//!
//! It is the same whether it was compiled a moment ago or in an earlier run. All that it refers to is in
//! [`Relocatable::symbols`], and the rest is plain data, which can be stored.

use crate::Error;
use crate::baseline::Routine;
use crate::emitted::Call;
use crate::error::internal;
use crate::generate::MachineCode;
use crate::graph::Position;
use crate::lower::{Area, Site};
use cranelift_codegen::binemit::Reloc;
use ilrun_vm::events::Level;
use ilrun_vm::{Assumption, CallSite, FrameLayout, FrameLocals, IlBody, InlineScope, Spot, Symbol};
use serde::{Deserialize, Serialize};
use std::borrow::Cow;

pub struct Relocatable<'a> {
    pub blueprint: Blueprint<'a>,
    pub symbols: Vec<Symbol>,
    pub assumptions: Vec<Assumption>,
    /// Whether another process may use it, once it has checked those.
    pub is_portable: bool,
}

/// The part that means the same in every process. It refers to symbols by their index.
#[derive(Serialize, Deserialize)]
pub struct Blueprint<'a> {
    #[serde(borrow, with = "serde_bytes")]
    pub(crate) bytes: Cow<'a, [u8]>,
    pub(crate) level: Level,
    /// For optimised code, how far into a cache line it should begin.
    pub(crate) shift: Option<u8>,
    /// Whether it leaves a frame's variables where one particular IR of its method has them, for the interpreter to use.
    pub(crate) shares_frame: bool,
    pub(crate) relocations: Vec<Relocation>,
    /// In a template, the symbol for each word of an instance's table, and whether the code makes objects of it.
    pub(crate) blanks: Vec<(u32, bool)>,
    pub(crate) layout: FrameLayout,
    pub(crate) scopes: Vec<Scope>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Relocation {
    pub offset: u32,
    pub kind: RelocationKind,
    pub symbol: u32,
    pub addend: i32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum RelocationKind {
    Word,
    /// The word of a type that the code makes instances of.
    Instantiated,
    X86Call,
    Arm64Call,
    /// As `X86Call`, of this and not of a symbol.
    Routine(Routine),
}

/// As an [`InlineScope`].
#[derive(Serialize, Deserialize)]
pub(crate) struct Scope {
    method: u32,
    first_handler: u32,
    caller: Option<Spot>,
    needs_il: bool,
}

impl Scope {
    pub fn new(InlineScope { method, first_handler, caller }: InlineScope, symbols: &mut Vec<Symbol>) -> Scope {
        let needs_il = method.known_il().is_some_and(IlBody::is_needed_by_frames);
        Scope { method: Symbol::Method(method).listed_in(symbols), first_handler, caller, needs_il }
    }
}

impl Blueprint<'_> {
    pub fn level(&self) -> Level {
        self.level
    }

    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    pub fn shares_frame(&self) -> bool {
        self.shares_frame
    }

    pub(crate) fn is_loop(&self) -> bool {
        matches!(self.layout.locals, FrameLocals::Borrowed(_))
    }
}

impl<'a> Relocatable<'a> {
    pub(crate) fn new(mut code: MachineCode<'a>) -> Result<Relocatable<'a>, Error> {
        let bytes = std::mem::take(&mut code.emitted.bytes).into();
        let emitted = &code.emitted;
        let mut symbols = code.lowered.symbols.clone();
        let is_instantiated = |symbol| matches!(symbol, Symbol::Type(ty) if code.lowered.instantiated.contains(&ty));
        let blanks = (symbols.len() as u32..).zip(code.lowered.blanks.iter().copied().map(is_instantiated)).collect();
        symbols.extend(&code.lowered.blanks);
        let mut relocations = Vec::with_capacity(emitted.relocations.len());
        for relocation in &emitted.relocations {
            let symbol = code.symbol_of(relocation).ok_or_else(|| internal(relocation))?;
            let kind = match relocation.kind {
                Reloc::Abs8 if is_instantiated(symbols[symbol as usize]) => RelocationKind::Instantiated,
                Reloc::Abs8 => RelocationKind::Word,
                Reloc::X86CallPCRel4 => RelocationKind::X86Call,
                Reloc::Arm64Call => RelocationKind::Arm64Call,
                other => return Err(internal(other)),
            };
            let addend = relocation.addend.try_into().map_err(internal)?;
            relocations.push(Relocation { offset: relocation.offset, kind, symbol, addend });
        }
        let mut scopes = Vec::new();
        spot_of(0, &code.graph.positions, &mut scopes);
        let call_sites = calls_in(&code, &mut scopes)?;
        let locate = |(slot, within): &Area| {
            let start = emitted.frame_offset(*slot);
            start + within.start as i32..start + within.end as i32
        };
        let locals = if code.graph.is_loop { FrameLocals::Borrowed } else { FrameLocals::ForFilters };
        let blueprint = Blueprint {
            bytes,
            level: code.level,
            shift: (code.level == Level::Optimized).then(|| code.lowered.hot_loops.best_shift(emitted) as u8),
            shares_frame: code.lowered.locals_slot.is_some(),
            relocations,
            blanks,
            layout: FrameLayout {
                call_sites,
                size: emitted.frame_size,
                locals: code
                    .lowered
                    .locals_slot
                    .map_or(FrameLocals::Nowhere, |slot| locals(emitted.frame_offset(slot))),
                areas: code.lowered.areas.iter().map(locate).collect(),
                lasting_areas: code.lowered.lasting_areas.iter().map(locate).collect(),
            },
            scopes: scopes.into_iter().map(|scope| Scope::new(scope, &mut symbols)).collect(),
        };
        let assumptions = code.graph.assumptions;
        Ok(Relocatable {
            blueprint,
            symbols,
            is_portable: !assumptions.is_bound_to_process,
            assumptions: assumptions.made,
        })
    }

    /// The methods that stack walks find in it.
    pub(crate) fn scopes(&self) -> Result<Box<[InlineScope]>, Error> {
        let mut scopes = Vec::with_capacity(self.blueprint.scopes.len());
        for &Scope { method, first_handler, caller, needs_il } in &self.blueprint.scopes {
            let Symbol::Method(method) = self.symbols[method as usize] else { return Err(internal(method)) };
            needs_il.then(|| method.implementation()).transpose()?;
            scopes.push(InlineScope { method, first_handler, caller });
        }
        Ok(scopes.into())
    }
}

/// Lowering has put the number of each call's [`Site`] in its source location.
fn calls_in(code: &MachineCode, scopes: &mut Vec<InlineScope>) -> Result<Box<[CallSite]>, Error> {
    let describe = |&Call { return_offset, landing_pad }: &Call| {
        let &(_, location) =
            code.emitted.location_at(return_offset - 1).ok_or_else(|| internal("a call has no site"))?;
        let Site { position, live, .. } = code.lowered.site(location);
        Ok(CallSite { return_offset, spot: spot_of(position, &code.graph.positions, scopes), landing_pad, live })
    };
    code.emitted.calls.iter().map(describe).collect()
}

/// Adds the scopes that a position lies in. Most positions are of checks that have been optimised away, and are never asked for.
fn spot_of(position: u32, positions: &[Position], scopes: &mut Vec<InlineScope>) -> Spot {
    let Position { method, il_offset, first_handler, caller } = positions[position as usize];
    let scope = InlineScope { method, first_handler, caller: caller.map(|it| spot_of(it, positions, scopes)) };
    Spot { scope: ilrun_vm::index_in(scopes, scope) as u32, il_offset }
}
