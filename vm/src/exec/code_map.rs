//! What stack walks need to know about compiled code, found by return address.
//!
//! A function is in the map for as long as its [`Registration`] lives. Whoever owns that may drop it once nothing can enter
//! the function any more, and [no stack holds it](crate::StoppedWorld::running_code).

use crate::arena::{Aliased, Ptr};
use crate::{Method, Runtime};
use parking_lot::RwLock;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

/// One compiled function.
pub struct CompiledCode {
    pub addresses: Range<usize>,
    /// In order of address.
    pub call_sites: Box<[CallSite]>,
    pub positions: Box<[Position]>,
    /// Where, relative to the frame pointer, it keeps the address of locals that are laid out as an
    /// interpreter frame. A function has those if it has filters or was entered by on-stack replacement.
    pub locals_slot: Option<i32>,
    /// Whether it stands in for an interpreter frame, and so shares that frame's identity.
    pub is_osr: bool,
    /// The parts of its frame, relative to the frame pointer, that hold pointers during some calls.
    pub areas: Box<[Range<i32>]>,
    /// Those that may during any.
    pub lasting_areas: Box<[Range<i32>]>,
}

/// Some of [`CompiledCode::areas`], by index. The last bit stands for all that have no bit of their own.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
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

pub struct CallSite {
    pub return_offset: u32,
    /// An index into [`CompiledCode::positions`].
    pub position: u32,
    pub landing_pad: Option<LandingPad>,
    /// Where the frame has the pointers that it needs after the call.
    pub live: AreaSet,
}

#[derive(Clone, Copy)]
pub struct LandingPad {
    pub offset: u32,
    /// How far the stack pointer is below the frame pointer.
    pub frame_size: u32,
}

/// A place in a method that may have been inlined.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub struct Position {
    pub method: Method,
    pub il_offset: u32,
    /// The number, within the compiled function, of this method's first handler.
    pub first_handler: u32,
    /// Where it was inlined.
    pub caller: Option<u32>,
}

impl CompiledCode {
    pub(super) fn live_areas(&self, site: &CallSite) -> impl Iterator<Item = &Range<i32>> {
        let live = self.areas.iter().enumerate().filter(|&(index, _)| site.live.contains(index));
        live.map(|(_, area)| area).chain(&self.lasting_areas)
    }

    pub(super) fn call_site(&self, return_address: usize) -> &CallSite {
        let offset = (return_address - self.addresses.start) as u32;
        let index = self.call_sites.binary_search_by_key(&offset, |site| site.return_offset);
        &self.call_sites[index.expect("every call in compiled code is recorded")]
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
        let CompiledCode { call_sites, positions, areas, lasting_areas, .. } = &*self.code;
        let lists = size_of_val(&**call_sites) + size_of_val(&**positions);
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
