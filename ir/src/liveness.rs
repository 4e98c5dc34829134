//! Which registers a method has no more use for while it waits for a call.

use crate::{Block, Body, Inst, Reg};
use rustc_hash::FxHashSet;

type Registers = FxHashSet<Reg>;

impl Body {
    /// The registers that matter during a call at this IL offset, or none if there is no call. As in dotnet's
    /// unoptimised code, the IL's own arguments and locals always do.
    pub fn needed_during_call(&self, il_offset: u32) -> Option<impl Iterator<Item = Reg>> {
        let has_call = |block: &&Block| {
            block.insts.iter().any(|inst| inst.il_offset == il_offset && matches!(inst.item, Inst::Call(_)))
        };
        let sites: Vec<&Block> = self.blocks.iter().filter(has_call).collect();
        // A filter runs on the registers of a frame that is in the middle of something else.
        if sites.is_empty() || self.has_filters() {
            return None;
        }
        let (on_entry, mut needed) = (self.live_on_entry(), Registers::default());
        for block in sites {
            self.trace_back(block, &on_entry, |offset, live| {
                if offset == il_offset {
                    needed.extend(live);
                }
            });
        }
        let is_needed = move |reg: &Reg| {
            let info = self.reg(*reg);
            reg.0 < self.locals.end || info.is_exposed || info.is_place || needed.contains(reg)
        };
        Some((0..self.regs.len() as u32).map(Reg).filter(is_needed))
    }

    /// For each block, the temporaries that may be read before they are next assigned.
    fn live_on_entry(&self) -> Vec<Registers> {
        let mut on_entry = vec![Registers::default(); self.blocks.len()];
        let mut has_grown = true;
        while std::mem::take(&mut has_grown) {
            for (index, block) in self.blocks.iter().enumerate().rev() {
                let live = self.trace_back(block, &on_entry, |_, _| {});
                has_grown |= live.len() > on_entry[index].len();
                on_entry[index] = live;
            }
        }
        on_entry
    }

    /// Visits what is live before each instruction, from the last to the first, and gives what is on entry.
    fn trace_back(&self, block: &Block, on_entry: &[Registers], mut visit: impl FnMut(u32, &Registers)) -> Registers {
        let is_tracked = |reg: Reg| reg.0 >= self.locals.end && !self.reg(reg).is_place;
        let in_handlers = || block.unwind.iter().flat_map(|handler| &on_entry[handler.0 as usize]);
        let mut live: Registers = in_handlers().copied().collect();
        block.terminator.successors().iter().for_each(|next| live.extend(&on_entry[next.0 as usize]));
        block.terminator.for_each_use(|reg| live.extend(is_tracked(reg).then_some(reg)));
        for inst in block.insts.iter().rev() {
            inst.item.for_each_def(|reg| _ = live.remove(&reg));
            inst.item.for_each_use(|reg| live.extend(is_tracked(reg).then_some(reg)));
            live.extend(in_handlers());
            visit(inst.il_offset, &live);
        }
        live
    }
}
