//! Checks what must hold of the old objects between collections, by another route than the marker takes.

use crate::allocator::MAX_SMALL_SIZE;
use crate::arena::Arena;
use crate::heap::Heap;
use crate::lines::{BLOCK, LINE, WORD};
use crate::object::Object;
use crate::space::{POISON, Role, Space};

impl Heap {
    /// Describes the first fault among the old objects: one that overlaps another or lies in free space, a reference to
    /// what has been freed, or a reference to a young object that the barrier has not recorded.
    ///
    /// # Safety
    /// Every other thread that uses the heap is stopped, and every old object has a valid descriptor.
    pub unsafe fn verify(&self) -> Result<(), String> {
        // SAFETY: as the caller promises.
        unsafe { verify(&self.arena, &self.state.lock().space) }
    }
}

/// # Safety
/// As for [`Heap::verify`].
pub(crate) unsafe fn verify(arena: &Arena, space: &Space) -> Result<(), String> {
    let (mut end, mut outcome) = (0, Ok(()));
    arena.marks().for_each_in(arena.extent_of(0..space.blocks().len()), |address| {
        if outcome.is_ok() {
            // SAFETY: only the start of an object is ever marked, unless it overlaps another, which is checked first.
            let object = unsafe { Object::at(address) };
            let fault =
                if address < end { Err("overlaps the one before".to_owned()) } else { check(arena, space, object) };
            outcome = fault
                .map(|()| end = object.extent().end)
                .map_err(|fault| format!("the object at {address:#x} {fault}"));
        }
    });
    outcome
}

fn check(arena: &Arena, space: &Space, object: Object) -> Result<(), String> {
    let (extent, cards) = (object.extent(), arena.cards());
    let room = match space.blocks()[arena.block_of(extent.start)].role {
        Role::Free => 0,
        Role::Small => BLOCK - extent.start % BLOCK,
        Role::Large(slab) if space.used_cell(arena, slab, extent.start) == Some(extent.start) => slab.cut.cell_size(),
        Role::Large(_) => 0,
    };
    if extent.len() > room {
        return Err("reaches outside its blocks".to_owned());
    }
    if extent.len() > MAX_SMALL_SIZE && !object.layout().has_references() {
        return Ok(());
    }
    for line in (extent.start / LINE * LINE..extent.end).step_by(LINE) {
        if !cards.is_armed(line) {
            return Err("lies in a free line".to_owned());
        }
        let mut fault = None;
        object.references_in(line..line + LINE, |reference| match () {
            () if !arena.marks().lacks(reference) => {}
            () if !is_young(arena, space, reference) => {
                fault = Some(format!("refers to {reference:#x}, which is no object"))
            }
            () if !cards.is_dirty(line) => {
                fault = Some(format!("refers to {reference:#x}, which the barrier has not seen"))
            }
            () => {}
        });
        fault.map_or(Ok(()), Err)?;
    }
    Ok(())
}

/// Whether an unmarked address of the heap could be an object made since the last collection.
fn is_young(arena: &Arena, space: &Space, address: usize) -> bool {
    let is_in_use = space.blocks().get(arena.block_of(address)).is_some_and(|block| match block.role {
        Role::Free => false,
        Role::Small => block.young_lines.contains(address % BLOCK / LINE),
        Role::Large(slab) => space.used_cell(arena, slab, address) == Some(address),
    });
    // SAFETY: the address is an aligned word of the heap, and only that word is read.
    let descriptor = || unsafe { Object::try_at(address) }.map(Object::descriptor);
    is_in_use && address.is_multiple_of(WORD) && descriptor().is_some_and(|word| word.to_ne_bytes() != [POISON; WORD])
}
