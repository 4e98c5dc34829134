//! What stack walks need to know about compiled code, found by return address.
//!
//! A function is in the map for as long as its [`Registration`] lives. Whoever owns that may drop it once nothing can enter
//! the function any more, and [no stack holds it](crate::StoppedWorld::running_code).

use crate::arena::{Aliased, Ptr};
use crate::{Method, Runtime};
use parking_lot::RwLock;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::ops::Range;
use std::sync::Arc;

/// One compiled function.
pub struct CompiledCode {
    pub addresses: Range<usize>,
    pub layout: FrameLayout,
    /// The method that was compiled, and then each copy of one that was inlined.
    pub scopes: Box<[InlineScope]>,
}

/// What a function keeps in its frame, and when. Offsets are from the frame pointer.
#[derive(Clone, Serialize, Deserialize)]
pub struct FrameLayout {
    /// In order of address.
    pub call_sites: Box<[CallSite]>,
    /// How far the stack pointer is below the frame pointer at a landing pad.
    pub size: u32,
    pub locals: FrameLocals,
    /// The parts that hold pointers during some calls.
    pub areas: Box<[Range<i32>]>,
    /// Those that may during any.
    pub lasting_areas: Box<[Range<i32>]>,
}

/// Where a function has its method's registers as the interpreter lays them out.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum FrameLocals {
    Nowhere,
    /// At this offset.
    Within(i32),
    /// Those that its filters use, at the address which this offset holds.
    ForFilters(i32),
    /// In the interpreter frame that it stands in for, whose address this offset holds.
    Borrowed(i32),
}

/// Some of [`FrameLayout::areas`], by index. The last bit stands for all that have no bit of their own.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct AreaSet(pub u64);

impl AreaSet {
    const REST: usize = u64::BITS as usize - 1;

    pub fn insert(&mut self, index: usize) {
        self.0 |= 1 << index.min(AreaSet::REST);
    }

    fn contains(self, index: usize) -> bool {
        self.0 >> index.min(AreaSet::REST) & 1 != 0
    }
}

impl FromIterator<usize> for AreaSet {
    fn from_iter<I: IntoIterator<Item = usize>>(indexes: I) -> AreaSet {
        let mut set = AreaSet::default();
        indexes.into_iter().for_each(|index| set.insert(index));
        set
    }
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct CallSite {
    pub return_offset: u32,
    pub spot: Spot,
    /// The offset of the code that an exception goes to.
    pub landing_pad: Option<NonZeroU32>,
    /// Where the frame has the pointers that it needs after the call.
    pub live: AreaSet,
}

/// A place in the IL of one of a function's [scopes](CompiledCode::scopes).
#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Spot {
    pub scope: u32,
    pub il_offset: u32,
}

impl Spot {
    /// That of a call by which the function has handed its frame over to the interpreter. It runs no method any more.
    pub const HANDED_OVER: Spot = Spot { scope: u32::MAX, il_offset: 0 };
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct InlineScope {
    pub method: Method,
    /// The number, within the compiled function, of this method's first handler.
    pub first_handler: u32,
    /// Where it was inlined.
    pub caller: Option<Spot>,
}

impl CompiledCode {
    pub(super) fn live_areas(&self, site: &CallSite) -> impl Iterator<Item = &Range<i32>> {
        let live = self.layout.areas.iter().enumerate().filter(|&(index, _)| site.live.contains(index));
        live.map(|(_, area)| area).chain(&self.layout.lasting_areas)
    }

    pub(super) fn call_site(&self, return_address: usize) -> &CallSite {
        let (offset, sites) = ((return_address - self.addresses.start) as u32, &self.layout.call_sites);
        &sites[sites.binary_search_by_key(&offset, |site| site.return_offset).expect("every call is recorded")]
    }

    /// The scope of a spot and then those that it was inlined into, each with the IL offset that it is at.
    pub(super) fn outward_from(&self, spot: Spot) -> impl Iterator<Item = (&InlineScope, u32)> {
        let find = |spot: Spot| Some((self.scopes.get(spot.scope as usize)?, spot.il_offset));
        std::iter::successors(find(spot), move |(inner, _)| find(inner.caller?))
    }
}

/// By the address at which each function starts.
#[derive(Default)]
pub(crate) struct CodeMap(RwLock<BTreeMap<usize, Ptr<CompiledCode>>>);

impl CodeMap {
    pub fn find(&self, return_address: usize) -> Option<Ptr<CompiledCode>> {
        let all = self.0.read();
        all.range(..return_address)
            .next_back()
            .map(|(_, &code)| code)
            .filter(|code| return_address <= code.addresses.end)
    }
}

/// Owns the description of a function, and keeps it known to stack walks.
pub struct Registration {
    code: Aliased<CompiledCode>,
    map: Arc<CodeMap>,
}

impl Registration {
    pub fn addresses(&self) -> Range<usize> {
        self.code.addresses.clone()
    }

    /// The bytes that the description takes.
    pub fn size(&self) -> usize {
        let FrameLayout { call_sites, areas, lasting_areas, .. } = &self.code.layout;
        let lists = size_of_val(&**call_sites) + size_of_val(&*self.code.scopes);
        size_of::<CompiledCode>() + lists + size_of_val(&**areas) + size_of_val(&**lasting_areas)
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        self.map.0.write().remove(&self.code.addresses.start);
    }
}

impl Runtime {
    /// Makes code known to stack walks. This comes before it first runs.
    ///
    /// # Safety
    /// The description is true of the code at these addresses, and the result is not dropped while that has a frame.
    pub unsafe fn register_code(&self, code: CompiledCode) -> Registration {
        let code = Aliased::from(Box::new(code));
        // SAFETY: a walk uses the pointer only for a frame of the code, and the map forgets it first.
        self.code.0.write().insert(code.addresses.start, unsafe { Ptr::to(&*code) });
        Registration { code, map: self.code.clone() }
    }
}
