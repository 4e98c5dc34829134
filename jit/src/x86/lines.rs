//! Machine code in a form that can be changed: instructions with what they read and write, in blocks.

use super::places::{self, FIRST_VECTOR, FLAGS, Place, PlaceSet, Places, only};
use cranelift_codegen::ir::SourceLoc;
use iced_x86::{
    Code, Encoder, Instruction, InstructionInfoFactory, InstructionInfoOptions, Mnemonic, OpAccess, OpKind, Register,
};

/// The index of a block.
pub type Label = u32;

const MAX_LENGTH: usize = 15;

pub struct Function {
    /// In the order of the code. A block is entered only at its top, may branch anywhere, and does not run off its end.
    /// One that nothing leads to may be empty.
    pub blocks: Vec<Vec<Line>>,
    /// The last case of each is the default.
    pub tables: Vec<Vec<Label>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Flow {
    Next,
    /// With its landing pad.
    Call(Option<Label>),
    Branch(Label),
    Jump(Label),
    /// Jumps through the table of this number.
    Dispatch(u32),
    /// Returns, makes a tail call, or is never reached.
    Leave,
}

/// What an address that is patched in, or is relative to the instruction, stands for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reference {
    /// Its index, and its offset in the instruction.
    Relocation(u32, u8),
    Table(u32),
    /// Its offset in Cranelift's code.
    Constant(u32),
}

/// A move between places, whole or of 32 bits.
#[derive(Clone, Copy)]
pub struct Move {
    pub to: Place,
    pub from: Place,
    pub is_narrow: bool,
}

#[derive(Clone, Copy, Default)]
pub struct Effects {
    pub reads: PlaceSet,
    /// What is written only in part, or only sometimes, is read too.
    pub writes: PlaceSet,
    /// A bit for each operand that is a register and is only read.
    pub sources: u8,
    /// The register whose upper half it clears.
    pub narrows: Option<Place>,
    pub moves: Option<Move>,
    /// Whether it does nothing but write those places.
    pub is_pure: bool,
}

#[derive(Clone)]
pub struct Line {
    pub instruction: Instruction,
    pub flow: Flow,
    pub effects: Effects,
    pub reference: Option<Reference>,
    pub location: SourceLoc,
    encoding: [u8; MAX_LENGTH],
    length: u8,
}

impl Function {
    /// The blocks that a line may lead to.
    pub fn targets<'a>(&'a self, line: &'a Line) -> &'a [Label] {
        match &line.flow {
            Flow::Call(pad) => pad.as_slice(),
            Flow::Branch(target) | Flow::Jump(target) => std::slice::from_ref(target),
            &Flow::Dispatch(table) => &self.tables[table as usize],
            Flow::Next | Flow::Leave => &[],
        }
    }
}

impl Line {
    pub fn new(instruction: Instruction, bytes: &[u8], effects: Effects, location: SourceLoc) -> Line {
        let (mut encoding, length) = ([0; MAX_LENGTH], bytes.len() as u8);
        encoding[..bytes.len()].copy_from_slice(bytes);
        Line { instruction, flow: Flow::Next, effects, reference: None, location, encoding, length }
    }

    pub fn jump(target: Label, location: SourceLoc) -> Line {
        Line { flow: Flow::Jump(target), ..Line::new(Instruction::default(), &[], Effects::default(), location) }
    }

    pub fn at(self, location: SourceLoc) -> Line {
        Line { location, ..self }
    }

    /// Those of a jump or a branch mean nothing until the code is assembled.
    pub fn bytes(&self) -> &[u8] {
        &self.encoding[..self.length.into()]
    }
}

/// Makes lines of instructions.
pub struct Editor {
    pub places: Places,
    encoder: Encoder,
    information: InstructionInfoFactory,
}

impl Editor {
    pub fn new(places: Places) -> Editor {
        Editor { places, encoder: Encoder::new(64), information: InstructionInfoFactory::new() }
    }

    /// An instruction as it is at this offset, unless no instruction has such operands.
    pub fn encode(&mut self, instruction: &Instruction, offset: u32, location: SourceLoc) -> Option<Line> {
        let outcome = self.encoder.encode(instruction, offset.into());
        let mut bytes = self.encoder.take_buffer();
        let line = outcome.ok().map(|_| Line::new(*instruction, &bytes, self.effects(instruction), location));
        bytes.clear();
        self.encoder.set_buffer(bytes);
        line
    }

    /// Gives a line another instruction, and tells whether there is such a one.
    pub fn change(&mut self, line: &mut Line, instruction: &Instruction) -> bool {
        let is_patched = matches!(line.reference, Some(Reference::Relocation(..)));
        let changed = self.encode(instruction, 0, line.location).filter(|_| !is_patched);
        changed.map(|changed| *line = Line { flow: line.flow, reference: line.reference, ..changed }).is_some()
    }

    pub fn effects(&mut self, instruction: &Instruction) -> Effects {
        use Mnemonic::*;
        use OpAccess::{CondRead, NoMemAccess, Read, ReadWrite, Write};
        let information = self.information.info_options(instruction, InstructionInfoOptions::NO_MEMORY_USAGE);
        let mut effects = Effects::default();
        let mut note = |place: Place, access: OpAccess, is_whole: bool| {
            effects.reads |= PlaceSet::from(access != Write || !is_whole) << place;
            effects.writes |= PlaceSet::from(!matches!(access, Read | CondRead)) << place;
        };
        for used in information.used_registers() {
            places::of_register(used.register()).inspect(|&it| note(it, used.access(), used.register().size() >= 4));
        }
        let (mut operands, mut sources, mut writes_memory) = ([Option::None; 2], 0, false);
        for operand in 0..instruction.op_count() {
            let access = information.op_access(operand);
            let place = match instruction.op_kind(operand) {
                OpKind::Register => {
                    sources |= u8::from(access == Read) << operand;
                    places::of_register(instruction.op_register(operand))
                }
                OpKind::Memory if access != NoMemAccess => {
                    let word = self.places.in_frame(instruction);
                    writes_memory |= access != Read && word.is_none_or(|it| self.places.observed & only(it) != 0);
                    word.inspect(|&word| note(word, access, is_whole_move(instruction)))
                }
                _ => Option::None,
            };
            operands.get_mut(operand as usize).into_iter().for_each(|it| *it = place);
        }
        // Cranelift keeps no flag across an instruction that changes another.
        effects.reads |= PlaceSet::from(instruction.rflags_read() != 0) << FLAGS;
        effects.writes |= PlaceSet::from(instruction.rflags_modified() != 0) << FLAGS;

        let (mnemonic, result) = (instruction.mnemonic(), instruction.op0_register());
        let is_narrow = instruction.op0_kind() == OpKind::Register && result.is_gpr32();
        let is_certain = matches!(information.op0_access(), Write | ReadWrite) && !matches!(mnemonic, Bsf | Bsr);
        let from = match mnemonic {
            Lea if instruction.memory_index() == Register::None && instruction.memory_displacement64() == 0 => {
                places::of_register(instruction.memory_base())
            }
            _ => operands[1].filter(|_| is_whole_move(instruction) || (mnemonic == Mov && is_narrow)),
        };
        let computes = matches!(mnemonic, Mov | Movzx | Movsx | Movsxd | Lea | Add | Xor) || is_whole_move(instruction);
        Effects {
            sources,
            narrows: operands[0].filter(|_| (is_narrow && is_certain) || (mnemonic == Movzx && result.is_gpr64())),
            moves: operands[0].zip(from).map(|(to, from)| Move { to, from, is_narrow }),
            is_pure: computes && !writes_memory,
            ..effects
        }
    }
}

fn is_whole_move(instruction: &Instruction) -> bool {
    use Mnemonic::*;
    matches!(instruction.code(), Code::Mov_r64_rm64 | Code::Mov_rm64_r64)
        || matches!(
            instruction.mnemonic(),
            Movaps | Movapd | Movdqa | Movdqu | Movups | Vmovaps | Vmovapd | Vmovdqa | Vmovdqu | Vmovups
        )
}

impl Move {
    /// As an instruction, given the one that it replaces. Both places are registers.
    pub fn between_registers(self, replaced: &Instruction) -> Instruction {
        let (code, size) = match replaced.encoding() {
            _ if self.is_narrow => (Code::Mov_r32_rm32, 4),
            _ if self.to < FIRST_VECTOR => (Code::Mov_r64_rm64, 8),
            iced_x86::EncodingKind::VEX => (Code::VEX_Vmovaps_xmm_xmmm128, 16),
            _ => (Code::Movaps_xmm_xmmm128, 16),
        };
        let mut instruction = Instruction::with(code);
        instruction.set_op0_register(places::register(self.to, size));
        instruction.set_op1_register(places::register(self.from, size));
        instruction
    }
}
