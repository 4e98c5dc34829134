//! Follows which places hold the same value. A move to a place that has its value goes, a reload of what is in a
//! register becomes a move, and a copy is read from the original, so that nothing may need the copy any more.

use super::lines::{Editor, Flow, Function, Line, Move};
use super::places::{self, FLAGS, MAX_PLACES, Place, PlaceSet, Places, only};
use iced_x86::{Instruction, Mnemonic, OpKind, Register};
use std::array::from_fn;

/// Places with the same leader have the same low 32 bits. Those of them that are not narrow are the same in all bits.
#[derive(Clone)]
struct Contents {
    /// The register that has had the value longest, if a register has it.
    leaders: [Place; MAX_PLACES],
    /// The places whose upper half is zero.
    narrow: PlaceSet,
    /// How many places there are.
    count: Place,
}

impl Contents {
    fn unknown(places: &Places) -> Contents {
        Contents { leaders: from_fn(|place| place as Place), narrow: 0, count: places.count() as Place }
    }

    fn leader(&self, place: Place) -> Place {
        self.leaders[usize::from(place)]
    }

    fn is_narrow(&self, place: Place) -> bool {
        self.narrow & only(place) != 0
    }

    /// Whether reading one place is as good as reading another, whole or in its low half.
    fn can_replace(&self, one: Place, other: Place, is_low_half: bool) -> bool {
        self.leader(one) == self.leader(other) && (is_low_half || self.is_narrow(one) == self.is_narrow(other))
    }

    fn change_leader(&mut self, old: Place, new: Place) {
        self.leaders[..self.count.into()]
            .iter_mut()
            .for_each(|leader| *leader = if *leader == old { new } else { *leader });
    }

    fn forget(&mut self, place: Place) {
        self.narrow &= !only(place);
        if std::mem::replace(&mut self.leaders[usize::from(place)], Place::MAX) == place
            && self.leaders[..self.count.into()].contains(&place)
            && let Some(heir) = (0..self.count).find(|&other| self.leader(other) == place)
        {
            self.change_leader(place, heir);
        }
        self.leaders[usize::from(place)] = place;
    }

    fn is_idle(&self, Move { to, from, is_narrow }: Move) -> bool {
        self.can_replace(to, from, is_narrow) && (self.is_narrow(to) || !is_narrow)
    }

    fn pass(&mut self, line: &Line) {
        let Some(moved @ Move { to, from, is_narrow }) = line.effects.moves else {
            let mut written = line.effects.writes & !only(FLAGS);
            while written != 0 {
                self.forget(written.trailing_zeros() as Place);
                written &= written - 1;
            }
            self.narrow |= line.effects.narrows.map_or(0, only);
            return;
        };
        if to != from && !self.is_idle(moved) {
            self.forget(to);
            let leader = self.leader(from);
            self.leaders[usize::from(to)] = leader;
            if leader > FLAGS && to < FLAGS {
                self.change_leader(leader, to);
            }
        }
        self.narrow |= PlaceSet::from(is_narrow || self.is_narrow(from)) << to;
    }

    /// Keeps only what holds on another path too. Tells whether that is less.
    fn meet(&mut self, other: &Contents) -> bool {
        let (leaders, narrow) = (self.leaders, self.narrow);
        let kind = |place: Place| {
            let widths = (narrow & only(place) != 0, other.is_narrow(place));
            (leaders[usize::from(place)], other.leader(place), Some(widths).filter(|(one, other)| one != other))
        };
        self.narrow &= other.narrow;
        let mut is_less = self.narrow != narrow;
        for (place, leader) in (0..self.count).zip(leaders).filter(|&(place, leader)| leader != place) {
            if kind(place) != kind(leader) {
                self.leaders[usize::from(place)] = (0..place).find(|&it| kind(it) == kind(place)).unwrap_or(place);
                is_less = true;
            }
        }
        is_less
    }
}

pub fn propagate(function: &mut Function, editor: &mut Editor) {
    function.blocks.iter_mut().for_each(|block| spell_out_moves(block, editor));
    let on_entry = contents_on_entry(function, &editor.places);
    for (block, contents) in function.blocks.iter_mut().zip(on_entry) {
        let Some(mut contents) = contents else { continue };
        block.retain_mut(|line| {
            let is_needed = !line.effects.moves.is_some_and(|moved| contents.is_idle(moved));
            let better = is_needed.then(|| with_originals(line, &contents, &editor.places)).flatten();
            contents.pass(line);
            better.inspect(|instruction| _ = editor.change(line, instruction));
            is_needed
        });
    }
}

/// Lowering asks for a copy by adding zero, and Cranelift may then do that in place.
fn spell_out_moves(block: &mut [Line], editor: &mut Editor) {
    let mut needs_flags = true;
    for line in block.iter_mut().rev() {
        let instruction = line.instruction;
        if instruction.mnemonic() == Mnemonic::Add
            && (instruction.op0_register().is_gpr32() || instruction.op0_register().is_gpr64())
            && instruction.try_immediate(1).is_ok_and(|addend| addend == 0)
            && let Some(place) = places::of_register(instruction.op0_register()).filter(|_| !needs_flags)
        {
            let moved = Move { to: place, from: place, is_narrow: instruction.op0_register().is_gpr32() };
            editor.change(line, &moved.between_registers(&instruction));
        }
        let (reads, writes) = (line.effects.reads & only(FLAGS) != 0, line.effects.writes & only(FLAGS) != 0);
        needs_flags = reads || (needs_flags && !writes);
    }
}

fn contents_on_entry(function: &Function, places: &Places) -> Vec<Option<Contents>> {
    let (mut on_entry, mut is_stale) = (vec![None; function.blocks.len()], vec![false; function.blocks.len()]);
    let unknown = Contents::unknown(places);
    (on_entry[0], is_stale[0]) = (Some(unknown.clone()), true);
    while is_stale.contains(&true) {
        for (index, block) in function.blocks.iter().enumerate() {
            let is_due = std::mem::take(&mut is_stale[index]);
            let Some(mut contents) = on_entry[index].as_ref().filter(|_| is_due).cloned() else { continue };
            for line in block {
                contents.pass(line);
                let brought = if let Flow::Call(_) = line.flow { &unknown } else { &contents };
                for target in function.targets(line).iter().map(|&target| target as usize) {
                    is_stale[target] |= match &mut on_entry[target] {
                        Some(known) => known.meet(brought),
                        first => first.replace(brought.clone()).is_none(),
                    };
                }
            }
        }
    }
    on_entry
}

/// The instruction with originals in place of the copies that it reads, if it reads any.
fn with_originals(line: &Line, contents: &Contents, places: &Places) -> Option<Instruction> {
    let mut instruction = line.instruction;
    if let Some(moved @ Move { to: ..FLAGS, from, is_narrow }) = line.effects.moves {
        let holds_it = |&place: &Place| contents.can_replace(place, from, is_narrow);
        if let Some(from) = [contents.leader(from), from].into_iter().find(|it| *it < FLAGS && holds_it(it)) {
            return (from != moved.from || instruction.mnemonic() == Mnemonic::Lea)
                .then(|| Move { from, ..moved }.between_registers(&instruction));
        }
        // A pointer that is stored for the collector need not be spilled as well.
        let root = (FLAGS..contents.count).filter(|&word| places.observed & only(word) != 0).find(holds_it)?;
        instruction.set_memory_displacement64(places.offset(root).into());
        instruction.set_memory_displ_size(1);
        return Some(instruction);
    }
    if line.flow != Flow::Next || instruction.is_stack_instruction() {
        return None;
    }
    let original = |register: Register, is_low_half: bool| {
        let is_high_byte = (Register::AH..=Register::BH).contains(&register);
        let place = places::of_register(register).filter(|_| !is_high_byte)?;
        let leader = contents.leader(place);
        let is_better = leader != place && leader < FLAGS && contents.can_replace(leader, place, is_low_half);
        is_better.then(|| places::register(leader, register.size()))
    };
    let mut is_changed = false;
    for operand in 0..instruction.op_count() {
        let mut replace = |register, is_low_half, set: &dyn Fn(&mut Instruction, Register)| {
            is_changed |= original(register, is_low_half).inspect(|&it| set(&mut instruction, it)).is_some();
        };
        let was = &line.instruction;
        if line.effects.sources >> operand & 1 != 0 {
            let register = was.op_register(operand);
            replace(register, register.size() <= 4, &|it, register| it.set_op_register(operand, register));
        } else if was.op_kind(operand) == OpKind::Memory {
            let is_low_half = was.code() == iced_x86::Code::Lea_r32_m;
            replace(was.memory_base(), is_low_half, &Instruction::set_memory_base);
            replace(was.memory_index(), is_low_half, &Instruction::set_memory_index);
        }
    }
    is_changed.then_some(instruction)
}
