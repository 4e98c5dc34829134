//! Carries out the plans of `roots` and `spilling`: copies values to the frame, and ties each call to its map.

use super::roots::lasting_slots;
use super::{Area, Lowering, type_of};
use crate::cfg::Cfg;
use crate::graph::{ENTRY, StackSlot, Value};
use cranelift_codegen::ir::{self as clif, InstBuilder, types};
use ilrun_ir::Num;
use ilrun_vm::AreaSet;

/// A slot larger than this is not zeroed for the collector's sake.
const MAX_WIPED_SIZE: u32 = 256;

impl Lowering<'_> {
    fn copy_to_word(&mut self, value: Value, word: u32) {
        let (value, words) = (self.value(value), self.cursor.ins().stack_addr(types::I64, self.root_slot, 0));
        self.write(words, 8 * word, value);
    }

    /// Follows a value's definition.
    pub(super) fn copy_if_rooted(&mut self, value: Value) {
        self.roots.words.get(&value).inspect(|&&word| self.copy_to_word(value, word));
    }

    /// Follows a value's definition.
    pub(super) fn spill_if_chosen(&mut self, value: Value) {
        if let Some(&word) = self.spilled.words.get(&value)
            && let Some(mut defined) = self.values[value].take()
        {
            // Polishing follows whole words.
            if self.graph[value].num == Num::I32 {
                defined = self.cursor.ins().uextend(types::I64, defined);
            }
            let words = self.cursor.ins().stack_addr(types::I64, self.spill_slot, 0);
            self.write(words, 8 * word, defined);
        }
    }

    pub(super) fn reload(&mut self, value: Value) -> clif::Value {
        let word = *self.spilled.words.get(&value).expect("a definition comes before its uses");
        let words = self.cursor.ins().stack_addr(types::I64, self.spill_slot, 0);
        let loaded = self.read(type_of(self.graph[value].num), words, 8 * word);
        // Cranelift would join the load to its use by way of an address in a register, which polishing cannot follow.
        self.opaque(loaded)
    }

    /// Comes just before a call. Gives the areas that are live during it.
    pub(super) fn apply_map(&mut self) -> AreaSet {
        let Some(map) = self.map else { return AreaSet::default() };
        (self.roots.first_shared_word..).zip(&map.copied).for_each(|(word, &value)| self.copy_to_word(value, word));
        map.live
    }

    /// Begins a function that may run for long. A slot that it has not got to yet would hold what earlier calls left.
    pub(super) fn wipe_slots(&mut self, cfg: &Cfg) {
        self.switch_to(self.blocks[ENTRY].expect("the entry is reached"));
        for (address, slot) in lasting_slots(self.graph, cfg) {
            let size = self.graph.slots[slot].size;
            if size <= MAX_WIPED_SIZE {
                self.fill(address, None, size);
            }
        }
    }

    /// The areas that maps speak of, and those that are always live.
    pub(super) fn areas(&self) -> (Vec<Area>, Vec<Area>) {
        let whole = |slot: StackSlot| Some((self.slots[slot]?, 0..self.graph.slots[slot].size));
        let words = (0..self.roots.word_count).map(|word| (self.root_slot, 8 * word..8 * word + 8));
        let transient = self.roots.transient_slots.iter().map(|&slot| whole(slot).expect("a call was given it"));
        let lasting = self.graph.slots.keys().filter(|&slot| !self.graph.slots[slot].is_transient).filter_map(whole);
        (words.chain(transient).collect(), lasting.collect())
    }
}
