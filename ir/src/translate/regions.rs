//! The tree of a method's protected blocks and handlers, and the ways in which control may cross their borders
//! (ECMA-335 I.12.4.2.7 and I.12.4.2.8).

use super::Translator;
use super::handlers::catches;
use ilrun_metadata::{Instruction, Opcode};
use ilrun_vm::{Handler, HandlerKind, Result};
use std::cmp::Reverse;
use std::ops::Range;

/// How many regions may lie around one instruction. Each `catch` of a `try` counts.
const MAX_NESTING: u32 = 1024;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Part {
    Try,
    Filter,
    Catch,
    /// Or a `fault`.
    Finally,
}

pub(super) struct Region {
    pub part: Part,
    /// Its index among the method's handlers.
    pub handler: usize,
    range: Range<u32>,
    parent: Option<usize>,
    depth: u32,
}

/// In order of their starts, each before those inside it.
#[derive(Default)]
pub(super) struct Regions(Vec<Region>);

impl Regions {
    /// Refuses handlers that do not form a tree, with the offset at fault.
    pub fn new(handlers: &[Handler]) -> Result<Regions, (u32, &'static str)> {
        let mut regions = Vec::with_capacity(2 * handlers.len());
        for (index, handler) in handlers.iter().enumerate() {
            let mut add = |part, range| regions.push(Region { part, handler: index, range, parent: None, depth: 1 });
            add(Part::Try, handler.protected.clone());
            add(if catches(handler) { Part::Catch } else { Part::Finally }, handler.body.clone());
            if let HandlerKind::Filter(start) = handler.kind {
                add(Part::Filter, start..handler.body.start);
            }
        }
        regions.sort_by_key(|region| (region.range.start, Reverse((region.range.end, region.handler))));

        let mut regions = Regions(regions);
        // For each handler, what lies around all its parts.
        let mut homes = vec![None; handlers.len()];
        for index in 0..regions.0.len() {
            let home = regions.adopt(index).map_err(|cause| (regions.0[index].range.start, cause))?;
            let region = &regions.0[index];
            if *homes[region.handler].get_or_insert(home) != home {
                return Err((region.range.start, "a handler and its try block lie in different regions"));
            }
        }
        Ok(regions)
    }

    /// Finds the parent of a region. Gives the first around it that is not the same block for another handler.
    fn adopt(&mut self, index: usize) -> Result<Option<usize>, &'static str> {
        let Region { part, handler, ref range, .. } = self.0[index];
        let parent = self.outwards(index.checked_sub(1)).find(|&outer| self.0[outer].range.end > range.start);
        match parent.map(|parent| &self.0[parent]) {
            _ if range.is_empty() => return Err("a try block, filter or handler is empty"),
            None => return Ok(None),
            Some(outer) if outer.part == Part::Filter => return Err("a filter holds a try block or a handler"),
            Some(outer) if outer.depth >= MAX_NESTING => return Err("handlers nest more than 1024 deep"),
            Some(outer) if range.end > outer.range.end => return Err("two try blocks or handlers overlap"),
            Some(outer) if *range == outer.range && (part, outer.part) != (Part::Try, Part::Try) => {
                return Err("a handler shares its code with another region");
            }
            Some(outer) if outer.part == Part::Try && outer.handler <= handler => {
                return Err("a handler is listed after that of a try block around it");
            }
            Some(outer) => (self.0[index].parent, self.0[index].depth) = (parent, outer.depth + 1),
        }
        Ok(self.outwards(parent).find(|&outer| self.0[outer].range != self.0[index].range))
    }

    fn outwards(&self, first: Option<usize>) -> impl Iterator<Item = usize> {
        std::iter::successors(first, |&index| self.0[index].parent)
    }

    /// Those that hold an offset, the innermost first.
    pub fn around(&self, offset: u32) -> impl Iterator<Item = &Region> {
        let last_begun = self.0.partition_point(|region| region.range.start <= offset).checked_sub(1);
        self.outwards(last_begun).map(|index| &self.0[index]).skip_while(move |region| region.range.end <= offset)
    }

    /// Those that hold one offset and not another.
    pub fn left(&self, from: u32, to: u32) -> impl Iterator<Item = &Region> {
        self.around(from).take_while(move |region| !region.range.contains(&to))
    }
}

impl Translator<'_> {
    /// Refuses an instruction that takes control into or out of a region in a way that is not allowed.
    pub(super) fn check_borders(&self, instruction: Instruction) -> Result<()> {
        let (opcode, innermost) = (instruction.opcode, self.regions.around(self.offset).next());
        let is_entry = innermost.is_some_and(|region| region.part == Part::Try && region.range.start == self.offset);
        let is_handling = || self.regions.around(self.offset).any(|region| region.part != Part::Try);
        match (opcode, innermost.map(|region| region.part)) {
            _ if is_entry && !self.stack.is_empty() => Err("the stack is not empty at the start of a try block"),
            (Opcode::Ret | Opcode::Jmp, Some(_)) => Err("a try block or handler cannot return"),
            (Opcode::Endfinally, Some(Part::Try | Part::Filter | Part::Catch)) => Err("endfinally ends no finally"),
            (Opcode::Endfilter, _) if self.stack.len() > 1 => Err("values are left on the stack at endfilter"),
            (Opcode::Localloc, _) if is_handling() => Err("a handler cannot use localloc"),
            _ => {
                let jump = opcode.is_branch().then_some(instruction.operand as u32);
                let fall = opcode.falls_through().then_some(instruction.next);
                let mut targets = instruction.switch_targets(&self.il.code).chain(jump).chain(fall);
                targets.try_for_each(|target| self.check_crossing(target, opcode == Opcode::Leave))
            }
        }
        .map_err(|cause| self.invalid(cause))
    }

    fn check_crossing(&self, target: u32, is_leave: bool) -> Result<(), &'static str> {
        let mut left = self.regions.left(self.offset, target);
        if !is_leave && left.next().is_some() {
            return Err("control goes out of a try block or handler without leave");
        }
        if left.any(|region| matches!(region.part, Part::Finally | Part::Filter)) {
            return Err("leave cannot end a finally, fault or filter");
        }
        // Visual Basic's `On Error` goes from a catch back into the block that it protects.
        let resumes = |entered: &Region| {
            let protected = |caught: &Region| &self.il.handlers[caught.handler].protected;
            self.regions.left(self.offset, target).any(|at| at.part == Part::Catch && *protected(at) == entered.range)
        };
        let may_enter =
            |entered: &Region| entered.part == Part::Try && (entered.range.start == target || resumes(entered));
        if !self.regions.left(target, self.offset).all(may_enter) {
            return Err("control goes into a handler, or into the middle of a try block");
        }
        Ok(())
    }
}
