//! Makes C entry points, each of which calls the one callback stub with its own context.
//!
//! A page of identical thunks is written once and then made executable for good. Each reads its context from the same
//! place in the writable page that follows.

use super::arch::{THUNK_AREA_SIZE, THUNK_SIZE, thunk_code, thunk_data};
use memmap2::MmapMut;
use std::io;

const HALF: usize = THUNK_AREA_SIZE;

#[derive(Default)]
pub struct Thunks {
    maps: Vec<MmapMut>,
    free: Vec<usize>,
}

impl Thunks {
    pub fn is_exhausted(&self) -> bool {
        self.free.is_empty()
    }

    pub fn allocate(&mut self, context: usize) -> io::Result<usize> {
        if self.is_exhausted() {
            self.grow()?;
        }
        let entry = self.free.pop().expect("just refilled");
        // SAFETY: this is the thunk's data, in the writable half of a map.
        unsafe { ((entry + HALF) as *mut [usize; 2]).write(thunk_data(context)) };
        Ok(entry)
    }

    /// A thunk that is called after this has a null context, until it is reused.
    pub fn release(&mut self, entry: usize) {
        assert!(self.maps.iter().any(|map| entry.wrapping_sub(map.as_ptr() as usize) < HALF), "not a thunk");
        // SAFETY: as in `allocate`.
        unsafe { ((entry + HALF) as *mut [usize; 2]).write(thunk_data(0)) };
        self.free.push(entry);
    }

    fn grow(&mut self) -> io::Result<()> {
        let mut map = MmapMut::map_anon(2 * HALF)?;
        map[..HALF].as_chunks_mut().0.fill(thunk_code(HALF as u32));
        ilrun_vm::flush_code(map.as_ptr() as usize..map.as_ptr() as usize + HALF);
        // SAFETY: the range is the first half of the map, which is never written again.
        unsafe { region::protect(map.as_mut_ptr(), HALF, region::Protection::READ_EXECUTE) }
            .map_err(io::Error::other)?;
        self.free.extend((0..HALF).step_by(THUNK_SIZE).rev().map(|offset| map.as_ptr() as usize + offset));
        self.maps.push(map);
        Ok(())
    }
}
