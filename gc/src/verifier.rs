//! Checks what must hold of the old objects between collections, by another route than the marker takes:
//!
//! - Each lies within its block or cell, and overlaps no other.
//! - Its lines are armed, unless it is large and has no slots.
//! - Each of its slots that points into the heap holds an old object, or else a young one and lies in a dirty card.
//! - If a cycle has found it alive, it refers to nothing that the cycle has found dead.
//!
//! The third is the barrier's invariant. A missed barrier is found here at the object that has it, and not as a crash
//! some collections later. Young objects and handles are not checked.

use crate::address::{Address, Extent};
use crate::allocator::MAX_SMALL_SIZE;
use crate::heap::Heap;
use crate::lines::{BLOCK, LINE, WORD};
use crate::object::ObjectRef;
use crate::reservation::Reservation;
use crate::space::{POISON, Role, Space};

impl Heap {
    /// Describes the first fault among the old objects: one that overlaps another or lies in free space, a reference to
    /// what has been freed, or a reference to a young object that the barrier has not recorded.
    ///
    /// # Safety
    /// Every other thread that uses the heap is stopped, and every old object has a valid descriptor.
    pub unsafe fn verify(&self) -> Result<(), String> {
        // SAFETY: as the caller promises.
        unsafe { verify(&self.reservation, &self.state.lock().space) }
    }
}

/// # Safety
/// As for [`Heap::verify`].
pub(crate) unsafe fn verify(reservation: &Reservation, space: &Space) -> Result<(), String> {
    let (mut end, mut outcome) = (Address::NULL, Ok(()));
    reservation.marks().for_each_in(reservation.extent_of(0..space.blocks().len()), |address| {
        if outcome.is_ok() && !is_dead(reservation, space, address) {
            // SAFETY: only the start of an object is ever marked, unless it overlaps another, which is checked first.
            let object = unsafe { ObjectRef::at(address) };
            let fault = if address < end {
                Err("overlaps the one before".to_owned())
            } else {
                check(reservation, space, object)
            };
            outcome =
                fault.map(|()| end = object.extent().end).map_err(|fault| format!("the object at {address:?} {fault}"));
        }
    });
    outcome
}

fn check(reservation: &Reservation, space: &Space, object: ObjectRef) -> Result<(), String> {
    let (extent, cards) = (object.extent(), reservation.cards());
    let room = match space.blocks()[reservation.block_of(extent.start)].role {
        Role::Free => 0,
        Role::Small => BLOCK - extent.start.offset_in(BLOCK),
        Role::Large(slab) if space.used_cell(reservation, slab, extent.start) == Some(extent.start) => {
            slab.cut.cell_size()
        }
        Role::Large(_) => 0,
    };
    if extent.bytes() > room {
        return Err("reaches outside its blocks".to_owned());
    }
    if is_dead(reservation, space, Address::of(object.keeper())) {
        return Err("has outlived the keeper of its type".to_owned());
    }
    if extent.bytes() > MAX_SMALL_SIZE && !object.layout().has_references() {
        return Ok(());
    }
    for line in (extent.start.align_down(LINE)..extent.end).every(LINE) {
        if !cards.is_armed(line) {
            return Err("lies in a free line".to_owned());
        }
        let mut fault = None;
        object.references_in(line..line + LINE, |reference| match Address::of(reference) {
            reference if is_dead(reservation, space, reference) => {
                fault = Some(format!("refers to {reference:?}, which marking has missed"))
            }
            reference if !reservation.marks().lacks(reference) => {}
            reference if !is_young(reservation, space, reference) => {
                fault = Some(format!("refers to {reference:?}, which is no object"))
            }
            reference if !cards.is_dirty(line) => {
                fault = Some(format!("refers to {reference:?}, which the barrier has not seen"))
            }
            _ => {}
        });
        fault.map_or(Ok(()), Err)?;
    }
    Ok(())
}

/// Whether an object only waits to be swept.
fn is_dead(reservation: &Reservation, space: &Space, object: Address) -> bool {
    reservation.condemned().has(object) && space.is_unswept(reservation.block_of(object))
}

/// Whether an unmarked address of the heap could be an object made since the last collection.
fn is_young(reservation: &Reservation, space: &Space, address: Address) -> bool {
    let is_in_use = space.blocks().get(reservation.block_of(address)).is_some_and(|block| match block.role {
        Role::Free => false,
        Role::Small => block.young_lines.contains(address.offset_in(BLOCK) / LINE),
        Role::Large(slab) => space.used_cell(reservation, slab, address) == Some(address),
    });
    // SAFETY: it is read only if it is an aligned word of the heap.
    let first_word = || unsafe { address.read::<[u8; WORD]>() };
    is_in_use && address.offset_in(WORD) == 0 && ![[0; WORD], [POISON; WORD]].contains(&first_word())
}
