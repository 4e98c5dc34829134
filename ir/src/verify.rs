//! The IR verifier. Both tiers take these rules for granted, and the interpreter checks none of them as it runs.
//!
//! **Registers**
//! - Each lies within the frame, before its scratch room, and apart from the others.
//! - Every register that is named exists. One that is used as a [`Place::Local`] is marked so, is accessed only within
//!   its size, and is marked as exposed if its address is taken.
//! - A scalar temporary that is no place is assigned on every path before it is read.
//!
//! **Types**
//! - Each operand and result is held as its instruction needs: as one of the [`Num`]s, or as a struct of the right size.
//!   References and pointers count as 64-bit integers, and a constant has no type of its own, but is never a struct.
//! - A call agrees with its signature, and a return with the method's.
//!
//! **Control flow**
//! - Every block that is named exists, and no edge leads to the entry, which is under no handler.
//! - An exception goes only to a [`Terminator::Dispatch`], and nothing else does. That leads to its handler's entry.
//! - No edge leads into or out of a filter, and only a filter ends with [`Terminator::EndFilter`].
//! - Each block has a counter in the profile, and each virtual or delegate call has its receivers there.
//!
//! Malformed IL is refused before it has any IR, so a broken rule is always a fault in ilrun. Under debug assertions
//! every body is verified as it is made. The time that takes is that of the body and of its registers' live ranges.

use crate::{Block, BlockId, Body, Call, Callee, Inst, Num, Operand, Place, Profile, Reg, RegInfo, Terminator};
use cranelift_entity::{PrimaryMap, SecondaryMap};
use ilrun_vm::{Repr, Scalar};
use smallvec::SmallVec;
use std::fmt;

/// The first rule that a body breaks, and where.
#[derive(Debug)]
pub struct InvalidIr(String);

impl fmt::Display for InvalidIr {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for InvalidIr {}

type Verdict = Result<(), String>;

const ENTRY: BlockId = BlockId(0);
const WORD: Repr = Repr::Scalar(Scalar::I64);
const INT: Repr = Repr::Scalar(Scalar::I32);

fn require(holds: bool, fault: impl fmt::Display) -> Verdict {
    if holds { Ok(()) } else { Err(fault.to_string()) }
}

/// The parts of a body that the rules speak of.
struct Verifier<'a> {
    regs: &'a PrimaryMap<Reg, RegInfo>,
    /// Where the frame's scratch room starts.
    scratch: u32,
    blocks: &'a PrimaryMap<BlockId, Block>,
    handlers: &'a [(Option<BlockId>, Option<BlockId>)],
    profile: &'a Profile,
    result: Option<Repr>,
}

pub fn verify(body: &Body) -> Result<(), InvalidIr> {
    let Body { regs, blocks, handlers, profile, .. } = body;
    let (scratch, result) = (body.scratch(), body.signature.result);
    Verifier { regs, scratch, blocks, handlers, profile, result }.verify().map_err(InvalidIr)
}

fn held_as(num: Num) -> Repr {
    Repr::Scalar(num.scalar())
}

impl Verifier<'_> {
    fn verify(&self) -> Verdict {
        let mut end = 0;
        for (reg, info) in self.regs {
            require(info.offset >= end && info.size >= info.repr.size(), format_args!("{reg} overlaps its neighbour"))?;
            end = info.offset + info.size;
        }
        require(end <= self.scratch, "the registers do not fit in the frame")?;
        require(
            self.blocks.get(ENTRY).is_some_and(|entry| entry.unwind.is_none()),
            "the entry is missing or protected",
        )?;
        require(self.profile.blocks.len() == self.blocks.len(), "the profile is of other blocks")?;
        for (id, block) in self.blocks {
            for inst in block.insts.iter().map(|inst| &inst.item) {
                self.inst(inst).map_err(|fault| format!("{id}, `{inst}`: {fault}"))?;
            }
            self.terminator(block).map_err(|fault| format!("{id}, `{}`: {fault}", block.terminator))?;
        }
        self.assignments()
    }

    fn reg(&self, reg: Reg) -> Result<&RegInfo, String> {
        self.regs.get(reg).ok_or_else(|| format!("there is no {reg}"))
    }

    fn holds(&self, operand: impl Into<Operand>, needed: Repr) -> Verdict {
        let Operand::Reg(reg) = operand.into() else {
            return require(matches!(needed, Repr::Scalar(_)), "a constant stands for a struct");
        };
        let fits = match (self.reg(reg)?.repr, needed) {
            (Repr::Struct(found), Repr::Struct(_) | Repr::Scalar(Scalar::V128)) => found.size() == needed.size(),
            (Repr::Scalar(found), Repr::Scalar(needed)) => Num::of(found) == Num::of(needed),
            _ => false,
        };
        require(fits, format_args!("{reg} is of the wrong type"))
    }

    fn all_hold(&self, operands: &[(Operand, Repr)]) -> Verdict {
        operands.iter().try_for_each(|&(operand, needed)| self.holds(operand, needed))
    }

    fn place(&self, place: Place, size: u32) -> Verdict {
        match place {
            Place::Local { reg, offset } => {
                require(self.reg(reg)?.is_place, format_args!("{reg} is not marked as a place"))?;
                require(offset + size <= self.reg(reg)?.size, format_args!("it reaches past the end of {reg}"))
            }
            Place::Field { object: base, .. } | Place::Pointer { address: base, .. } => self.holds(base, WORD),
            Place::Static { .. } => Ok(()),
            Place::Element { array, index, .. } => self.all_hold(&[(array, WORD), (index, INT)]),
        }
    }

    fn inst(&self, inst: &Inst) -> Verdict {
        match *inst {
            Inst::Move { dst, src } => self.holds(src, self.reg(dst)?.repr),
            Inst::Unary { op, num, dst, a } => {
                self.all_hold(&[(dst.into(), held_as(op.result(num))), (a, held_as(num))])
            }
            Inst::Binary { op, num, dst, a, b } => {
                require(!num.is_float() || op.takes_floats(), "floats have no such operation")?;
                let right = if op.is_shift() { INT } else { held_as(num) };
                self.all_hold(&[(dst.into(), held_as(num)), (a, held_as(num)), (b, right)])
            }
            Inst::Compare { num, dst, a, b, .. } => {
                self.all_hold(&[(dst.into(), INT), (a, held_as(num)), (b, held_as(num))])
            }
            Inst::Vector { op, lane, dst, args } => {
                args.into_iter().zip(op.operands(lane)).try_for_each(|(arg, num)| self.holds(arg, held_as(num)))?;
                self.holds(dst, held_as(op.result(lane)))
            }
            Inst::Check { num, a, b, .. } => self.all_hold(&[(a, held_as(num)), (b, held_as(num))]),
            Inst::Load { dst, place, repr, .. } => self.place(place, repr.size()).and(self.holds(dst, repr)),
            Inst::Store { place, repr, src, .. } => self.place(place, repr.size()).and(self.holds(src, repr)),
            Inst::Clear { place, repr } => self.place(place, repr.size()),
            Inst::AddressOf { dst, place } => {
                if let Place::Local { reg, .. } = place {
                    require(self.reg(reg)?.is_exposed, format_args!("{reg} is not marked as exposed"))?;
                }
                self.place(place, 0).and(self.holds(dst, WORD))
            }
            Inst::Index { dst, base, index, length, .. } => {
                self.all_hold(&[(dst.into(), WORD), (base, WORD), (index, INT), (length, INT)])
            }
            Inst::Atomic { scalar, dst, address, value, expected, .. } => {
                let repr = Repr::Scalar(scalar);
                self.all_hold(&[(dst.into(), repr), (address, WORD), (value, repr), (expected, repr)])
            }
            Inst::Fence { .. } | Inst::Initialize { .. } => Ok(()),
            Inst::Length { dst, object, .. } => self.all_hold(&[(dst.into(), INT), (object, WORD)]),
            Inst::TypeOf { dst, object: word }
            | Inst::NewVector { dst, length: word, .. }
            | Inst::Cast { dst, object: word, .. }
            | Inst::Unbox { dst, object: word, .. } => self.all_hold(&[(dst.into(), WORD), (word, WORD)]),
            Inst::New { dst: reg, .. } | Inst::MarkScratch { dst: reg } | Inst::ReleaseScratch { mark: reg } => {
                self.holds(reg, WORD)
            }
            Inst::StoreChecked { array, index, value } => self.all_hold(&[(array, WORD), (index, INT), (value, WORD)]),
            Inst::KeepAlive { object } => self.holds(object, WORD),
            Inst::Call(ref call) => self.call(call),
            Inst::Helper { dst, args, .. } => {
                args.into_iter().chain(dst.map(Operand::Reg)).try_for_each(|word| self.holds(word, WORD))
            }
            Inst::TakeException { exception, target } => {
                [exception].into_iter().chain(target).try_for_each(|word| self.holds(word, WORD))
            }
        }
    }

    fn call(&self, call: &Call) -> Verdict {
        match call.callee {
            Callee::Direct(_) => {}
            Callee::Indirect(pointer) => self.holds(pointer, WORD)?,
            Callee::Virtual { site, .. } | Callee::Delegate { site } => {
                require((site as usize) < self.profile.receivers.len(), "the profile has no such call site")?;
            }
        }
        require(call.args.len() == call.signature.slots.len(), "it has the wrong number of arguments")?;
        call.args.iter().zip(&call.signature.slots).try_for_each(|(&arg, slot)| self.holds(arg, slot.repr))?;
        self.result(call.dst.map(Operand::Reg), call.signature.result)
    }

    fn result(&self, operand: Option<Operand>, repr: Option<Repr>) -> Verdict {
        require(operand.is_some() == repr.is_some(), "its result is not as the signature has it")?;
        operand.zip(repr).map_or(Ok(()), |(operand, repr)| self.holds(operand, repr))
    }

    fn terminator(&self, block: &Block) -> Verdict {
        let mut outer_dispatch = None;
        match block.terminator {
            Terminator::Jump(_) | Terminator::Unreachable => {}
            Terminator::Branch { num, a, b, .. } => self.all_hold(&[(a, held_as(num)), (b, held_as(num))])?,
            Terminator::Switch { value, .. } => self.holds(value, INT)?,
            Terminator::Return(value) => self.result(value, self.result)?,
            Terminator::EndFilter(verdict) => {
                require(block.is_filter, "it is in no filter").and(self.holds(verdict, INT))?
            }
            Terminator::Dispatch { handler, then, outer } => {
                let entry = self.handlers.get(handler as usize).and_then(|&(entry, _)| entry);
                require(entry == Some(then), "that is not its handler's entry")?;
                outer_dispatch = outer;
            }
        }
        let onward = block.terminator.successors().into_iter().map(|to| (to, Some(to) == outer_dispatch));
        for (to, unwinds) in onward.chain(block.unwind.map(|to| (to, true))) {
            let next =
                self.blocks.get(to).filter(|_| to != ENTRY).ok_or_else(|| format!("no edge may lead to {to}"))?;
            let dispatches = matches!(next.terminator, Terminator::Dispatch { .. });
            require(dispatches == unwinds, format_args!("{to} must dispatch just if an exception leads to it"))?;
            require(next.is_filter == block.is_filter, format_args!("the edge to {to} crosses a filter's border"))?;
        }
        Ok(())
    }

    /// Follows each register back from the blocks that read it before they assign it.
    fn assignments(&self) -> Verdict {
        let is_followed = |reg: Reg| {
            self.regs[reg].is_temporary && !self.regs[reg].is_place && matches!(self.regs[reg].repr, Repr::Scalar(_))
        };
        let [mut readers, mut writers] = [(); 2].map(|()| SecondaryMap::<Reg, SmallVec<[BlockId; 4]>>::new());
        // An exception may come before any assignment, so an edge to a handler is taken from the block's start.
        let mut predecessors = SecondaryMap::<BlockId, SmallVec<[(BlockId, bool); 2]>>::new();
        for (id, block) in self.blocks {
            let mut read = |writers: &SecondaryMap<Reg, SmallVec<_>>, reg| {
                if is_followed(reg) && writers[reg].last() != Some(&id) {
                    readers[reg].push(id);
                }
            };
            for inst in &block.insts {
                inst.item.for_each_use(|reg| read(&writers, reg));
                inst.item.for_each_def(|reg| writers[reg].push(id));
            }
            block.terminator.for_each_use(|reg| read(&writers, reg));
            block.terminator.successors().into_iter().for_each(|next| predecessors[next].push((id, false)));
            block.unwind.inspect(|&handler| predecessors[handler].push((id, true)));
        }
        let [mut needs, mut assigns] = [(); 2].map(|()| SecondaryMap::<BlockId, Option<Reg>>::new());
        for (reg, pending) in readers.iter_mut().filter(|(_, readers)| !readers.is_empty()) {
            writers[reg].iter().for_each(|&block| assigns[block] = Some(reg));
            while let Some(block) = pending.pop() {
                let is_start = block == ENTRY || self.blocks[block].is_filter && predecessors[block].is_empty();
                require(!is_start, format_args!("{reg} may be read before it is assigned"))?;
                if needs[block].replace(reg) != Some(reg) {
                    let open =
                        predecessors[block].iter().filter(|&&(from, unwinds)| unwinds || assigns[from] != Some(reg));
                    pending.extend(open.map(|&(from, _)| from));
                }
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{BinaryOp, Located};

    const ARGUMENT: Reg = Reg(0);
    const SUM: Reg = Reg(1);
    const EXCEPTION: Reg = Reg(2);
    const PROTECTED: BlockId = BlockId(1);
    const DISPATCH: BlockId = BlockId(2);
    const HANDLER: BlockId = BlockId(3);

    /// `try { return checked(argument + 1); } catch { return 0; }`
    struct Sample {
        regs: PrimaryMap<Reg, RegInfo>,
        blocks: PrimaryMap<BlockId, Block>,
    }

    fn sample() -> Sample {
        let reg =
            |(offset, scalar)| RegInfo { offset, is_temporary: offset == 8, ..RegInfo::new(Repr::Scalar(scalar), 8) };
        let block = |inst: Option<Inst>, terminator, unwind| Block {
            insts: inst.into_iter().map(|item| Located { il_offset: 0, item }).collect(),
            terminator,
            ..Block::new(0, unwind, false)
        };
        let add = Inst::Binary {
            op: BinaryOp::AddChecked,
            num: Num::I32,
            dst: SUM,
            a: ARGUMENT.into(),
            b: Operand::Const(1),
        };
        let take = Inst::TakeException { exception: EXCEPTION, target: None };
        let blocks = [
            block(None, Terminator::Jump(PROTECTED), None),
            block(Some(add), Terminator::Return(Some(SUM.into())), Some(DISPATCH)),
            block(None, Terminator::Dispatch { handler: 0, then: HANDLER, outer: None }, None),
            block(Some(take), Terminator::Return(Some(Operand::ZERO)), None),
        ];
        let regs = [(0, Scalar::I32), (8, Scalar::I32), (16, Scalar::Ref)].into_iter().map(reg).collect();
        Sample { regs, blocks: blocks.into_iter().collect() }
    }

    impl Sample {
        fn verify(&self) -> Verdict {
            let (Sample { regs, blocks }, profile) = (self, &Profile::new(4, 0));
            let handlers = &[(Some(HANDLER), None)];
            Verifier { regs, scratch: 24, blocks, handlers, profile, result: Some(INT) }.verify()
        }

        fn append(&mut self, item: Inst) {
            self.blocks[HANDLER].insts.push(Located { il_offset: 0, item });
        }
    }

    #[track_caller]
    fn refuses(fault: &str, damage: impl FnOnce(&mut Sample)) {
        let mut sample = sample();
        assert_eq!(sample.verify(), Ok(()));
        damage(&mut sample);
        let found = sample.verify().unwrap_err();
        assert!(found.contains(fault), "{found}");
    }

    #[test]
    fn registers_must_lie_apart_in_the_frame() {
        refuses("r1 overlaps", |it| it.regs[SUM].offset = 4);
        refuses("do not fit", |it| it.regs[EXCEPTION].size = 16);
        refuses("there is no r9", |it| it.append(Inst::KeepAlive { object: Reg(9).into() }));
    }

    #[test]
    fn a_local_place_must_be_marked_and_large_enough() {
        let place = Place::Local { reg: ARGUMENT, offset: 4 };
        refuses("not marked as a place", |it| it.append(Inst::Clear { place, repr: INT }));
        refuses("not marked as exposed", |it| it.append(Inst::AddressOf { dst: EXCEPTION, place }));
        refuses("past the end of r0", |it| {
            it.regs[ARGUMENT].is_place = true;
            it.append(Inst::Clear { place, repr: WORD });
        });
    }

    #[test]
    fn types_must_agree() {
        refuses("b3, `r1 = r2`: r2 is of the wrong type", |it| {
            it.append(Inst::Move { dst: SUM, src: EXCEPTION.into() })
        });
        refuses("r0 is of the wrong type", |it| it.regs[ARGUMENT].repr = Repr::Scalar(Scalar::F32));
        refuses("not as the signature has it", |it| it.blocks[HANDLER].terminator = Terminator::Return(None));
    }

    #[test]
    fn a_temporary_must_be_assigned_on_every_path() {
        refuses("r1 may be read before", |it| it.blocks[PROTECTED].insts.clear());
        // The addition that assigns it is what throws.
        refuses("r1 may be read before", |it| it.blocks[HANDLER].terminator = Terminator::Return(Some(SUM.into())));
    }

    #[test]
    fn edges_must_lead_where_they_may() {
        refuses("no edge may lead to b9", |it| it.blocks[HANDLER].terminator = Terminator::Jump(BlockId(9)));
        refuses("no edge may lead to b0", |it| it.blocks[HANDLER].terminator = Terminator::Jump(ENTRY));
        refuses("b2 must dispatch", |it| it.blocks[HANDLER].terminator = Terminator::Jump(DISPATCH));
        refuses("b3 must dispatch", |it| it.blocks[PROTECTED].unwind = Some(HANDLER));
        refuses("missing or protected", |it| it.blocks[ENTRY].unwind = Some(DISPATCH));
        refuses("crosses a filter's border", |it| it.blocks[HANDLER].is_filter = true);
        refuses("in no filter", |it| it.blocks[HANDLER].terminator = Terminator::EndFilter(Operand::ZERO));
        refuses("not its handler's entry", |it| {
            it.blocks[DISPATCH].terminator = Terminator::Dispatch { handler: 0, then: PROTECTED, outer: None }
        });
        refuses("of other blocks", |it| _ = it.blocks.push(Block::new(0, None, false)));
    }
}
