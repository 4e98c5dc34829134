//! Instructions with labels for their targets, and the assembler that turns them into bytes.
//!
//! Each instruction gets its shortest encoding. A branch's size depends on the distance to its target, and so on the
//! sizes of other branches. So all start short, and those that do not reach are lengthened until every one does.
//!
//! The depth of the stack is followed, but nothing else is checked, so invalid code can be written too.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::error::bad;
use crate::opcode::FORMS;
use crate::{Clause, ClauseKind, MethodBody, Opcode, Operand, Result, Token, decode, encode, encode_switch};

/// A place in one [`Code`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Label(usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Handler {
    Catch(Token),
    /// With the start of the filter, which runs up to the handler.
    Filter(Label),
    Finally,
    Fault,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Step {
    Plain(Opcode, i64),
    Branch(Opcode, Label),
    Switch(Vec<Label>),
    Place(Label),
}

/// The body of a method, before it has offsets.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Code {
    /// A StandAloneSig row, or nil.
    pub locals: Token,
    pub init_locals: bool,
    steps: Vec<Step>,
    label_count: usize,
    clauses: Vec<(Handler, Range<Label>, Range<Label>)>,
}

/// What [`Code::assemble`] makes.
#[derive(Debug)]
pub struct Assembled {
    code: Vec<u8>,
    rest: MethodBody<'static>,
}

impl Assembled {
    pub fn body(&self) -> MethodBody<'_> {
        MethodBody { code: &self.code, ..self.rest.clone() }
    }
}

impl Code {
    pub fn new() -> Self {
        Self::default()
    }

    /// Starts a body whose locals are zeroed.
    pub fn with_locals(locals: Token) -> Self {
        Self { locals, init_locals: true, ..Self::default() }
    }

    /// Adds an instruction that has no operand.
    pub fn op(&mut self, opcode: Opcode) -> &mut Self {
        self.with(opcode, 0)
    }

    /// Adds an instruction with an integer, an index or the bits of a float.
    pub fn with(&mut self, opcode: Opcode, operand: i64) -> &mut Self {
        self.step(Step::Plain(opcode, operand))
    }

    pub fn token(&mut self, opcode: Opcode, token: Token) -> &mut Self {
        self.with(opcode, token.0.into())
    }

    pub fn branch(&mut self, opcode: Opcode, target: Label) -> &mut Self {
        self.step(Step::Branch(opcode, target))
    }

    pub fn switch(&mut self, targets: &[Label]) -> &mut Self {
        self.step(Step::Switch(targets.to_vec()))
    }

    /// Makes a label that is still to be [placed](Self::place).
    pub fn label(&mut self) -> Label {
        self.label_count += 1;
        Label(self.label_count - 1)
    }

    /// Puts a label before the next instruction.
    pub fn place(&mut self, label: Label) -> &mut Self {
        self.step(Step::Place(label))
    }

    /// Makes a label for the next instruction.
    pub fn here(&mut self) -> Label {
        let label = self.label();
        self.place(label);
        label
    }

    /// Adds an exception clause. Inner ones must come first.
    pub fn protect(&mut self, protected: Range<Label>, handler: Handler, body: Range<Label>) -> &mut Self {
        self.clauses.push((handler, protected, body));
        self
    }

    fn step(&mut self, step: Step) -> &mut Self {
        self.steps.push(step);
        self
    }

    /// Takes a body apart.
    pub fn read(body: &MethodBody<'_>) -> Result<Self> {
        let mut labels = BTreeMap::new();
        let mut label = |offset: u32| {
            let new = Label(labels.len());
            *labels.entry(offset).or_insert(new)
        };
        let mut code = Self { locals: body.locals, init_locals: body.init_locals, ..Self::default() };
        for Clause { kind, try_range, handler_range } in &body.clauses {
            let handler = match *kind {
                ClauseKind::Catch(class) => Handler::Catch(class),
                ClauseKind::Filter(start) => Handler::Filter(label(start)),
                ClauseKind::Finally => Handler::Finally,
                ClauseKind::Fault => Handler::Fault,
            };
            let [protected, handling] = [try_range, handler_range].map(|range| label(range.start)..label(range.end));
            code.protect(protected, handler, handling);
        }
        let (mut steps, mut offset) = (Vec::new(), 0);
        while (offset as usize) < body.code.len() {
            let instruction = decode(body.code, offset)?;
            let step = match instruction.opcode {
                Opcode::Switch => Step::Switch(instruction.switch_targets(body.code).map(&mut label).collect()),
                opcode if opcode.is_branch() => Step::Branch(opcode, label(instruction.operand as u32)),
                opcode => Step::Plain(opcode, instruction.operand),
            };
            steps.push((offset, Some(step)));
            offset = instruction.next;
        }
        code.label_count = labels.len();
        for (offset, step) in steps.into_iter().chain([(offset, None)]) {
            code.steps.extend(labels.remove(&offset).map(Step::Place).into_iter().chain(step));
        }
        labels.keys().next().map_or(Ok(code), |offset| Err(bad!("IL_{offset:04x} is inside an instruction")))
    }

    /// Encodes the code and measures its stack. `signature_of` gives the signature of each call's token.
    pub fn assemble<'a>(&self, signature_of: impl Fn(Token) -> Result<&'a [u8]>) -> Result<Assembled> {
        let mut places = vec![None; self.label_count];
        let mut is_long = vec![false; self.steps.len()];
        // Branches start short and only ever grow, so the offsets settle.
        let mut code = loop {
            let before = places.clone();
            let code = self.encode(&mut places, &is_long)?;
            let mut has_grown = false;
            for &(index, end, target) in &code.short_branches {
                if i8::try_from(i64::from(offset_of(&places, target)?) - end as i64).is_err() {
                    (is_long[index], has_grown) = (true, true);
                }
            }
            if !has_grown && places == before {
                break code;
            }
        };
        for &(_, end, target) in &code.short_branches {
            code.bytes[end - 1] = offset_of(&places, target)?.wrapping_sub(end as u32) as u8;
        }

        let range = |labels: &Range<Label>| Ok(offset_of(&places, labels.start)?..offset_of(&places, labels.end)?);
        let clauses = self.clauses.iter().map(|(handler, protected, body)| {
            let kind = match *handler {
                Handler::Catch(class) => ClauseKind::Catch(class),
                Handler::Filter(start) => ClauseKind::Filter(offset_of(&places, start)?),
                Handler::Finally => ClauseKind::Finally,
                Handler::Fault => ClauseKind::Fault,
            };
            Ok(Clause { kind, try_range: range(protected)?, handler_range: range(body)? })
        });
        let clauses = clauses.collect::<Result<_>>()?;
        self.steps.iter().flat_map(Step::targets).try_for_each(|&target| offset_of(&places, target).map(drop))?;
        let (max_stack, init_locals, locals) = (self.max_stack(signature_of)?, self.init_locals, self.locals);
        Ok(Assembled { code: code.bytes, rest: MethodBody { code: &[], max_stack, init_locals, locals, clauses } })
    }

    /// One pass, in which a label that lies ahead has the place that the last pass gave it.
    fn encode(&self, places: &mut [Option<u32>], is_long: &[bool]) -> Result<Encoded> {
        let (mut bytes, mut short_branches) = (Vec::new(), Vec::new());
        for (index, step) in self.steps.iter().enumerate() {
            let guess = |label: &Label| places.get(label.0).copied().flatten().unwrap_or(0);
            match *step {
                Step::Plain(opcode, _) if opcode.is_branch() || opcode == Opcode::Switch => {
                    return Err(bad!("{} needs a label", opcode.name()));
                }
                Step::Plain(opcode, operand) => encode_shortest(&mut bytes, opcode, operand),
                Step::Branch(opcode, _) if !opcode.is_branch() => return Err(bad!("{} is no branch", opcode.name())),
                Step::Branch(opcode, target) => match SHORT_FORMS[opcode as usize].with_byte {
                    Some((short, _)) if !is_long[index] => {
                        bytes.extend([short, 0]);
                        short_branches.push((index, bytes.len(), target));
                    }
                    _ => encode(&mut bytes, opcode, guess(&target).into()),
                },
                Step::Switch(ref targets) => encode_switch(&mut bytes, &targets.iter().map(guess).collect::<Vec<_>>()),
                Step::Place(label) => *places.get_mut(label.0).ok_or_else(unplaced)? = Some(bytes.len() as u32),
            }
        }
        Ok(Encoded { bytes, short_branches })
    }

    /// One pass is enough: where no earlier instruction leads, the stack is empty (III.1.7.5).
    fn max_stack<'a>(&self, signature_of: impl Fn(Token) -> Result<&'a [u8]>) -> Result<u16> {
        let mut depths = vec![0; self.label_count];
        for (handler, _, body) in &self.clauses {
            match *handler {
                Handler::Catch(_) => depths[body.start.0] = 1,
                Handler::Filter(start) => (depths[start.0], depths[body.start.0]) = (1, 1),
                Handler::Finally | Handler::Fault => {}
            }
        }
        let (mut depth, mut deepest) = (0u32, 0);
        for step in &self.steps {
            let (opcode, operand) = match *step {
                Step::Plain(opcode, operand) => (opcode, operand),
                Step::Branch(opcode, _) => (opcode, 0),
                Step::Switch(_) => (Opcode::Switch, 0),
                Step::Place(label) => {
                    depth = depth.max(depths[label.0]);
                    deepest = deepest.max(depth);
                    continue;
                }
            };
            let effect = opcode.stack_effect(|| signature_of(Token(operand as u32)))?;
            depth = if opcode == Opcode::Leave { 0 } else { depth.saturating_sub(effect.pops) + effect.pushes };
            deepest = deepest.max(depth);
            step.targets().iter().for_each(|target| depths[target.0] = depths[target.0].max(depth));
            depth = if opcode.falls_through() { depth } else { 0 };
        }
        deepest.try_into().map_err(|_| bad!("the stack grows to {deepest} values"))
    }
}

impl Step {
    fn targets(&self) -> &[Label] {
        match self {
            Step::Branch(_, target) => std::slice::from_ref(target),
            Step::Switch(targets) => targets,
            Step::Plain(..) | Step::Place(_) => &[],
        }
    }
}

struct Encoded {
    bytes: Vec<u8>,
    /// The step of each, the offset after it, and its target. Their distances are not filled in.
    short_branches: Vec<(usize, usize, Label)>,
}

fn offset_of(places: &[Option<u32>], label: Label) -> Result<u32> {
    places.get(label.0).copied().flatten().ok_or_else(unplaced)
}

fn unplaced() -> crate::BadImage {
    bad!("a label has no place in the code")
}

/// The encodings of one opcode beside its long form.
#[derive(Clone, Copy)]
struct ShortForms {
    with_byte: Option<(u8, Operand)>,
    /// The first of those that imply their operand, that operand, and how many there are.
    implied: (u8, i8, u8),
}

static SHORT_FORMS: [ShortForms; Opcode::ALL.len()] = {
    let mut all = [ShortForms { with_byte: None, implied: (0, 0, 0) }; Opcode::ALL.len()];
    let mut byte = 0;
    while byte < 0x100 {
        if let Some(form) = FORMS[byte]
            && form.opcode.encoding() != byte as u16
        {
            let forms = &mut all[form.opcode as usize];
            match form.operand {
                Operand::None if forms.implied.2 == 0 => forms.implied = (byte as u8, form.implied, 1),
                Operand::None => forms.implied.2 += 1,
                operand => forms.with_byte = Some((byte as u8, operand)),
            }
        }
        byte += 1;
    }
    all
};

fn encode_shortest(out: &mut Vec<u8>, opcode: Opcode, operand: i64) {
    let ShortForms { with_byte, implied: (first, lowest, count) } = SHORT_FORMS[opcode as usize];
    let step = operand.wrapping_sub(lowest.into());
    match with_byte {
        _ if (0..count.into()).contains(&step) => out.push(first + step as u8),
        Some((short, Operand::I8)) if i8::try_from(operand).is_ok() => out.extend([short, operand as u8]),
        Some((short, Operand::U8)) if u8::try_from(operand).is_ok() => out.extend([short, operand as u8]),
        _ => encode(out, opcode, operand),
    }
}
