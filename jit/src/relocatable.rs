//! Machine code that has no address yet, and holds none: the compiler's product, and the linker's input.
//!
//! It is the same whether it was compiled a moment ago or in an earlier run. All that it refers to is in
//! [`Relocatable::symbols`], and the rest is plain data, which can be stored.

use crate::Error;
use crate::error::internal;
use crate::generate::MachineCode;
use crate::lower::{Area, Site};
use crate::placement::site_of;
use cranelift_codegen::binemit::Reloc;
use cranelift_codegen::ir::ExternalName;
use cranelift_codegen::{FinalizedMachExceptionHandler, FinalizedRelocTarget};
use ilrun_vm::events::Level;
use ilrun_vm::{AreaSet, Assumption, CallSite, CompiledCode, LandingPad, Position, Symbol};
use serde::{Deserialize, Serialize};
use std::ops::Range;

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
    #[serde(with = "serde_bytes")]
    pub(crate) bytes: &'a [u8],
    /// For optimised code, how far into a cache line it should begin.
    pub(crate) shift: Option<u8>,
    pub(crate) is_loop: bool,
    pub(crate) relocations: Vec<Relocation>,
    /// In a template, the symbol for each word of an instance's table, and whether the code makes objects of it.
    pub(crate) blanks: Vec<(u32, bool)>,
    calls: Vec<Call>,
    places: Vec<Place>,
    locals_slot: Option<i32>,
    areas: Box<[Range<i32>]>,
    lasting_areas: Box<[Range<i32>]>,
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
}

/// As a [`CallSite`].
#[derive(Serialize, Deserialize)]
struct Call {
    return_offset: u32,
    position: u32,
    landing_pad: Option<(u32, u32)>,
    live: u64,
}

/// As a [`Position`].
#[derive(Serialize, Deserialize)]
struct Place {
    method: u32,
    il_offset: u32,
    first_handler: u32,
    caller: Option<u32>,
    /// Whether a stack walk needs the method's IL: for its handlers, or to know that it is a stub.
    needs_il: bool,
}

impl Blueprint<'_> {
    pub fn level(&self) -> Level {
        if self.shift.is_some() { Level::Optimized } else { Level::Quick }
    }

    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    /// Whether it leaves a frame's variables where one particular IR of its method has them.
    pub fn shares_frame(&self) -> bool {
        self.locals_slot.is_some()
    }
}

impl<'a> Relocatable<'a> {
    pub(crate) fn new(code: MachineCode<'a>) -> Result<Relocatable<'a>, Error> {
        let buffer = &code.emitted.buffer;
        let mut symbols = code.lowered.symbols.clone();
        let is_instantiated = |symbol| matches!(symbol, Symbol::Type(ty) if code.lowered.instantiated.contains(&ty));
        let blanks = (symbols.len() as u32..).zip(code.lowered.blanks.iter().copied().map(is_instantiated)).collect();
        symbols.extend(&code.lowered.blanks);
        let mut relocations = Vec::with_capacity(buffer.relocs().len());
        for relocation in buffer.relocs() {
            let FinalizedRelocTarget::ExternalName(ExternalName::User(name)) = &relocation.target else {
                return Err(internal(relocation));
            };
            let symbol = code.function.params.user_named_funcs()[*name].index;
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
        let mut calls = calls_in(&code);
        let places = places_of(&mut calls, &code.graph.positions, &mut symbols);
        let locate = |(slot, within): &Area| {
            let start = code.frame_offset(*slot);
            start + within.start as i32..start + within.end as i32
        };
        let blueprint = Blueprint {
            bytes: buffer.data(),
            shift: (code.level == Level::Optimized).then(|| code.lowered.hot_loops.best_shift(buffer) as u8),
            is_loop: code.graph.is_loop,
            relocations,
            blanks,
            calls,
            places,
            locals_slot: code.lowered.locals_slot.map(|slot| code.frame_offset(slot)),
            areas: code.lowered.areas.iter().map(locate).collect(),
            lasting_areas: code.lowered.lasting_areas.iter().map(locate).collect(),
        };
        let assumptions = code.graph.assumptions;
        Ok(Relocatable {
            blueprint,
            symbols,
            is_portable: !assumptions.is_bound_to_process,
            assumptions: assumptions.made,
        })
    }

    /// What stack walks need to know of it. Its addresses are still to be filled in.
    pub(crate) fn describe(&self) -> Result<CompiledCode, Error> {
        let blueprint = &self.blueprint;
        let position = |&Place { method, il_offset, first_handler, caller, needs_il }: &Place| {
            let Symbol::Method(method) = self.symbols[method as usize] else { return Err(internal(method)) };
            if needs_il {
                method.implementation()?;
            }
            Ok(Position { method, il_offset, first_handler, caller })
        };
        let call_site = |&Call { return_offset, position, landing_pad, live }: &Call| {
            let landing_pad = landing_pad.map(|(offset, frame_size)| LandingPad { offset, frame_size });
            CallSite { return_offset, position, landing_pad, live: AreaSet(live) }
        };
        let mut positions = Vec::with_capacity(blueprint.places.len());
        for place in &blueprint.places {
            positions.push(position(place)?);
        }
        Ok(CompiledCode {
            addresses: 0..0,
            call_sites: blueprint.calls.iter().map(call_site).collect(),
            positions: positions.into(),
            locals_slot: blueprint.locals_slot,
            is_osr: blueprint.is_loop,
            areas: blueprint.areas.clone(),
            lasting_areas: blueprint.lasting_areas.clone(),
        })
    }
}

/// Lowering has put the number of each call's [`Site`] in its source location.
fn calls_in(code: &MachineCode) -> Vec<Call> {
    let (buffer, locations) = (&code.emitted.buffer, code.emitted.buffer.get_srclocs_sorted());
    let calls = buffer.call_sites().map(|site| {
        let location = &locations[locations.partition_point(|location| location.end < site.ret_addr)];
        let landing_pad = site.exception_handlers.iter().find_map(|handler| match *handler {
            FinalizedMachExceptionHandler::Default(offset) => Some((offset, site.frame_offset?)),
            _ => None,
        });
        let Site { position, live } = code.lowered.sites[site_of(location.loc) as usize];
        Call { return_offset: site.ret_addr, position, landing_pad, live: live.0 }
    });
    calls.collect()
}

/// Keeps the first position, and those that the calls lead to. Most are of checks that have been optimised away.
fn places_of(calls: &mut [Call], positions: &[Position], symbols: &mut Vec<Symbol>) -> Vec<Place> {
    let mut is_used = vec![false; positions.len()];
    for start in calls.iter().map(|call| call.position).chain([0]) {
        std::iter::successors(Some(start), |&at| positions[at as usize].caller)
            .for_each(|at| is_used[at as usize] = true);
    }
    let (mut places, mut numbers) = (Vec::new(), Vec::with_capacity(positions.len()));
    for (&Position { method, il_offset, first_handler, caller }, is_used) in positions.iter().zip(is_used) {
        numbers.push(places.len() as u32);
        if is_used {
            let needs_il = method.known_il().is_some_and(|il| il.is_stub || !il.handlers.is_empty());
            let method = symbols.iter().rposition(|&known| known == Symbol::Method(method)).unwrap_or_else(|| {
                symbols.push(Symbol::Method(method));
                symbols.len() - 1
            });
            // A caller's position was made before those of what was inlined there.
            let caller = caller.map(|caller| numbers[caller as usize]);
            places.push(Place { method: method as u32, il_offset, first_handler, caller, needs_il });
        }
    }
    calls.iter_mut().for_each(|call| call.position = numbers[call.position as usize]);
    places
}
