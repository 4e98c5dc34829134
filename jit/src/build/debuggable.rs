//! What the builder does differently for code that a debugger is to follow.

use super::Builder;
use super::flow::{Flow, Home};
use super::memory::Address;
use crate::graph::{Op, Region, Value};
use ilrun_ir::{BlockId, Body, Num, Operand, Reg};
use ilrun_vm::{Helper, Method, Scalar};

impl Flow {
    /// Puts each argument and local in memory, from the method's entry on.
    pub(super) fn keep_variables(&mut self, body: &Body) {
        let variables = ..body.locals.end as usize;
        self.homes
            .values_mut()
            .take(variables.end)
            .filter(|home| **home != Home::Frame)
            .for_each(|home| *home = Home::Slot);
        self.live_in[BlockId(0)].insert_range(variables);
    }
}

impl Builder<'_> {
    /// Ends the prologue, and notes where it put the variables.
    pub(super) fn note_variables(&mut self) {
        for index in 0..self.scope().body.locals.end {
            let home = self.home(Reg(index));
            let Op::Slot(slot) = self.graph[home.base].op else { unreachable!("a method's variables are in slots") };
            self.graph.variables.push((slot, home.offset));
        }
        // The first position stays that of the prologue and the polls, which are no part of IL offset 0.
        self.positions.clear();
        self.il_offset_cell = Some(self.graph.add_slot(8, true));
    }

    /// Moves on to an IL offset. In debuggable code that is a store, so that a breakpoint has somewhere to go.
    pub(super) fn reach(&mut self, il_offset: u32) {
        self.scope().il_offset = il_offset;
        if let Some(base) = self.il_offset_cell {
            let value = self.graph.int(Num::I32, il_offset.into());
            self.store(Address { base, offset: 0, region: Region::Volatile }, Scalar::I32, value);
        }
    }

    /// Has a callee compiled before the call, so that a step can follow it in, with no frame of the runtime between.
    /// The debugger hears of the call too, unless it is to where there is no source to stop in.
    pub(super) fn compile_ahead(&mut self, callee: Value) {
        let is_settled = |method: Method| method.compiled_entry().is_some() && method.owner.assembly.is_corelib();
        if self.settings.is_debuggable
            && !matches!(self.graph[callee].op, Op::Const(Operand::Method(it)) if is_settled(it))
        {
            self.effect(Op::Helper(Helper::CompileAhead), &[callee]);
        }
    }
}
