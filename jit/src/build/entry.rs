//! The ways into and out of a compiled function: arguments and results, or an interpreter's frame.
//!
//! The code of a loop (on-stack replacement) is given the address of the interpreter's locals. It loads the registers that
//! are live at the loop's header, and works on its own copies. At each way out of the loop it stores back those that are
//! live there, and returns the block at which the interpreter goes on. A register that a filter or an older byref can
//! reach is never copied, and stays in the interpreter's frame.

use super::flow::Home;
use super::memory::Address;
use super::{Builder, num_of};
use crate::graph::{ENTRY, Exit, Op, Region, Terminator, Value, Values};
use cranelift_entity::EntityRef;
use ilrun_ir::{BlockId, Num, Operand, Reg};
use ilrun_vm::{Location, Passing, Repr, Scalar, Thread};

/// A method that asks not to have its locals zeroed is taken at its word for those larger than this.
const ALWAYS_ZEROED: u32 = 64;

pub(super) fn spill_offset(word: u16) -> u32 {
    Thread::SPILL_OFFSET + 8 * u32::from(word)
}

impl Builder<'_> {
    fn incoming(&mut self, location: Location, scalar: Scalar) -> Value {
        match location {
            Location::Spill(word) => self.load_thread(spill_offset(word), scalar.widened()),
            _ => self.graph.add_param(ENTRY, Num::of(scalar)),
        }
    }

    /// Records where the locals in the interpreter's layout are, for stack walks to find.
    fn set_frame(&mut self, frame: Value) {
        self.frame = Some(frame);
        self.graph.locals_slot = Some(self.graph.slots.next_key());
        let cell = self.graph.add_slot(8, true);
        self.store(Address::of(cell), Scalar::I64, frame);
    }

    pub(super) fn enter_method(&mut self) {
        let body = self.scope().body;
        let (signature, abi) = (&body.signature, body.signature.abi());
        if body.has_filters() {
            let frame = self.graph.add_slot(body.frame_size, true);
            self.set_frame(frame);
        }
        let mut arguments = Values::new();
        for (slot, passing) in signature.slots.iter().zip(&abi.arguments) {
            arguments.push(match passing {
                Passing::Indirect(location) => self.incoming(*location, Scalar::ByRef),
                Passing::Pieces(pieces) => {
                    let values: Values =
                        pieces.iter().map(|piece| self.incoming(piece.location, piece.scalar)).collect();
                    self.assemble(slot.repr, pieces, &values)
                }
            });
        }
        match &abi.result {
            Passing::Indirect(location) => self.result_address = Some(self.incoming(*location, Scalar::ByRef)),
            Passing::Pieces(pieces) => self.graph.results = pieces.iter().map(|piece| Num::of(piece.scalar)).collect(),
        }
        self.begin_body(&arguments);
    }

    /// Gives the current scope its arguments, and zeroes what it may read before writing.
    pub(super) fn begin_body(&mut self, arguments: &[Value]) {
        let (body, flow) = (self.scope().body, self.scope().flow.clone());
        for (reg, info) in &body.regs {
            let home = flow.home(reg);
            if home == Home::Unused || !(flow.is_live(BlockId(0), reg) || home == Home::Frame) {
                continue;
            }
            let is_optional =
                matches!(info.repr, Repr::Struct(ty) if ty.size() > ALWAYS_ZEROED && ty.reference_offsets().is_empty());
            match (arguments.get(reg.index()), home) {
                (Some(&argument), _) => self.write(reg, argument),
                (None, Home::Stable | Home::Varying) => {
                    let zero = self.graph.int(num_of(info.repr), 0);
                    self.write(reg, zero);
                }
                (None, _) if body.locals.contains(&reg.0) && (body.init_locals || !is_optional) => {
                    let (address, repr) = (self.home(reg), self.held_as(reg));
                    self.clear(address, repr);
                }
                (None, _) => {}
            }
        }
    }

    pub(super) fn r#return(&mut self, value: Option<Operand>) {
        let signature = self.scope().body.signature;
        let result = value.zip(signature.result).map(|(value, repr)| (self.read_as(value, repr), repr));
        if let Some(mut continuation) = self.scope().continuation.take() {
            self.continue_with(&mut continuation, result);
            self.scope().continuation = Some(continuation);
            return;
        }
        let registers = match (result, &signature.abi().result) {
            (Some((value, repr)), Passing::Pieces(pieces)) => self.take_apart(repr, pieces, value),
            (Some((value, repr)), Passing::Indirect(_)) => {
                // The caller's own frame takes the result, so there is no barrier.
                let address =
                    Address { region: Region::Frame, ..Address::of(self.result_address.expect("read on entry")) };
                self.store_as(address, repr, value);
                Values::new()
            }
            (None, _) => Values::new(),
        };
        self.end(Terminator::new(Exit::Return, &registers, []));
    }

    /// The live registers that the loop's code keeps for itself, with their places in the interpreter's frame.
    fn borrowed(&mut self, block: BlockId) -> Vec<(Reg, Repr, Address)> {
        let (body, flow) = (self.scope().body, self.scope().flow.clone());
        let regs = flow.live(block).filter(|&reg| !matches!(flow.home(reg), Home::Unused | Home::Frame));
        regs.map(|reg| (reg, body.reg(reg).repr, self.in_frame(body.reg(reg).offset))).collect()
    }

    pub(super) fn enter_loop(&mut self, header: BlockId) {
        let frame = self.graph.add_param(ENTRY, Num::I64);
        (self.graph.results, self.graph.is_loop) = (vec![Num::I32], true);
        self.set_frame(frame);
        let body = self.scope().body;
        let constants = self.scope().flow.constants(&body);
        for (reg, repr, address) in self.borrowed(header) {
            let value = match repr {
                Repr::Scalar(_) if let Some(constant) = constants[reg] => self.read_as(constant, repr),
                Repr::Scalar(scalar) => self.load(address, scalar),
                Repr::Struct(_) => self.pointer(address),
            };
            self.write(reg, value);
        }
        self.clear_outdated(header);
    }

    /// Zeroes the frame's copies of what the loop changes, which would keep their objects alive for as long as it runs.
    fn clear_outdated(&mut self, header: BlockId) {
        let (body, flow) = (self.scope().body, self.scope().flow.clone());
        for (reg, info) in body.regs.iter().filter(|(_, info)| info.may_hold_pointers()) {
            let is_live = flow.is_live(header, reg);
            let changes = match flow.home(reg) {
                Home::Unused | Home::Frame => false,
                Home::Stable => !is_live,
                Home::Varying | Home::Slot => true,
            };
            // The frame's map has no other registers than these.
            if changes && (is_live || reg.0 < body.locals.end || info.is_exposed) {
                self.clear(self.in_frame(info.offset), info.repr);
            }
        }
    }

    /// Puts the registers back, and tells the interpreter where to go on.
    pub(super) fn leave_loop(&mut self, block: BlockId) {
        for (reg, repr, address) in self.borrowed(block) {
            let value = self.read_as(reg.into(), repr);
            self.store_as(address, repr.widened(), value);
        }
        let next = self.graph.int(Num::I32, block.0.into());
        self.end(Terminator::new(Exit::Return, &[next], []));
    }

    pub(super) fn in_frame(&self, offset: u32) -> Address {
        let base = self.frame.expect("a register is in the frame only if there is one");
        let region = if matches!(self.graph[base].op, Op::Slot(_)) { Region::Slot } else { Region::Frame };
        Address { base, offset: offset as i32, region }
    }
}
