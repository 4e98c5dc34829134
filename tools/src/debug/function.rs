//! One compiled method as DWARF: its lines, arguments and locals.

use super::symbols::{self, Source};
use super::types::{Catalog, Types, identifier, text};
use super::unit::{self, Row};
use super::{Result, elf};
use crate::names::source_name;
use gimli::constants::*;
use gimli::write::{AttributeValue, Expression, Range, RangeList, UnitEntryId};
use ilrun_metadata::{Opcode, decode};
use ilrun_vm::events::{Compilation, DebugLayout};
use ilrun_vm::{Method, Ty};

const FRAME_POINTER: gimli::Register =
    if cfg!(target_arch = "aarch64") { gimli::AArch64::X29 } else { gimli::X86_64::RBP };

struct Function<'a> {
    types: Types<'a>,
    method: Method,
    code: &'a Compilation,
    layout: &'a DebugLayout,
}

pub fn describe(
    code: &Compilation,
    layout: &DebugLayout,
    source: &Source,
    catalog: &mut Catalog,
    symbols: &mut symbols::Cache,
) -> Result<Vec<elf::Section>> {
    let mut dwarf = unit::new(&code.addresses, &rows(layout, source));
    let types = Types::new(&mut dwarf.unit, catalog, symbols);
    let mut function = Function { types, method: code.unit.method, code, layout };
    function.write(source)?;
    function.types.finish();
    unit::sections(dwarf)
}

fn rows<'a>(layout: &DebugLayout, source: &'a Source) -> Vec<Row<'a>> {
    // Code that the compiler added has no row, and so counts as the end of the line before it.
    let statement = |&(offset, il_offset): &(u32, u32)| {
        let point = source.points[..source.points.partition_point(|point| point.il_offset <= il_offset)].last()?;
        Some((offset, (point.il_offset, point.document, point.line?)))
    };
    let mut rows: Vec<_> = layout.il_offsets.iter().filter_map(statement).collect();
    rows.dedup_by_key(|(_, statement)| *statement);
    // gdb takes the second row as the end of the prologue.
    let prologue = source.points.iter().find_map(|point| Some((0, (0, point.document, point.line?))));
    let row = |(offset, (_, document, line))| Row { offset, path: &source.documents[&document], line };
    prologue.into_iter().chain(rows).map(row).collect()
}

impl Function<'_> {
    fn write(&mut self, source: &Source) -> Result<()> {
        let method = self.method;
        let (signature, il) = (method.signature()?, method.known_il().ok_or("it has no IL")?);
        let entry = self.declare()?;

        let image = method.owner.assembly.image();
        let params: Vec<_> = image.params_of(method.row).filter_map(|row| image.param(row).ok()).collect();
        let first = usize::from(signature.has_this);
        for (index, &ty) in signature.parameters.iter().enumerate() {
            let name =
                params.iter().find(|param| usize::from(param.sequence) == index + 1).map_or("", |param| param.name);
            self.variable(entry, DW_TAG_formal_parameter, name, ty, first + index);
        }

        let mut open: Vec<(UnitEntryId, u32)> = Vec::new();
        for scope in &source.scopes {
            open.retain(|&(_, end)| scope.il_range.start < end);
            let parent = open.last().map_or(entry, |&(block, _)| block);
            let is_whole = scope.il_range == (0..il.code.len() as u32);
            let Some(block) = (if is_whole { Some(entry) } else { self.block(parent, &scope.il_range) }) else {
                continue;
            };
            open.push((block, scope.il_range.end));
            for (index, name) in &scope.locals {
                let local = il.locals.get(usize::from(*index)).ok_or("its PDB names a local that it lacks")?;
                self.variable(block, DW_TAG_variable, name, local.ty, signature.slots.len() + usize::from(*index));
            }
        }

        // The classes whose statics it uses, so that those can be printed too.
        let instructions = std::iter::successors(decode(&il.code, 0).ok(), |last| decode(&il.code, last.next).ok());
        for instruction in
            instructions.filter(|it| matches!(it.opcode, Opcode::Ldsfld | Opcode::Ldsflda | Opcode::Stsfld))
        {
            if let Ok(field) = method.scope().field(instruction.token()) {
                self.types.entry(field.owner);
            }
        }
        Ok(())
    }

    /// The function's own entry, with `this`.
    fn declare(&mut self) -> Result<UnitEntryId> {
        let (method, signature) = (self.method, self.method.signature()?);
        let name = source_name(method.name());
        let name =
            self.types.catalog().template(&name.replace(|c: char| !c.is_alphanumeric(), "_"), method.arguments());
        let mut frame = Expression::new();
        frame.op_breg(FRAME_POINTER, 0);
        let [start, size] = unit::extent(&self.code.addresses);
        let (name, frame) = ((DW_AT_name, text(&name)), (DW_AT_frame_base, AttributeValue::Exprloc(frame)));
        let owner = self.types.entry(method.owner);
        let entry = self.types.add(
            owner,
            DW_TAG_subprogram,
            [name, frame, start, size, (DW_AT_external, AttributeValue::FlagPresent)],
        );
        if !signature.returns.is_void() {
            let returns = self.types.of_value(signature.returns);
            self.types.unit.get_mut(entry).set(DW_AT_type, returns);
        }
        if signature.has_this {
            let ty = self.types.pointer(method.owner);
            let this = self.declare_variable(entry, DW_TAG_formal_parameter, "this", ty, self.location(0));
            self.types.unit.get_mut(this).set(DW_AT_artificial, AttributeValue::FlagPresent);
            self.types.unit.get_mut(entry).set(DW_AT_object_pointer, AttributeValue::UnitRef(this));
        }
        Ok(entry)
    }

    /// A block for the code of a range of IL, if it has any.
    fn block(&mut self, parent: UnitEntryId, il_range: &std::ops::Range<u32>) -> Option<UnitEntryId> {
        let starts = &self.layout.il_offsets;
        let ends = starts.iter().skip(1).map(|&(offset, _)| offset).chain([self.code.addresses.len() as u32]);
        let mut ranges = Vec::new();
        for (&(start, _), next) in starts.iter().zip(ends).filter(|((_, il_offset), _)| il_range.contains(il_offset)) {
            match ranges.last_mut() {
                Some(Range::OffsetPair { end, .. }) if *end == u64::from(start) => *end = next.into(),
                _ => ranges.push(Range::OffsetPair { begin: start.into(), end: next.into() }),
            }
        }
        (!ranges.is_empty()).then(|| {
            let ranges = AttributeValue::RangeListRef(self.types.unit.ranges.add(RangeList(ranges)));
            self.types.add(parent, DW_TAG_lexical_block, [(DW_AT_ranges, ranges)])
        })
    }

    /// Of an argument or local. An empty expression says that it is nowhere.
    fn location(&self, index: usize) -> Expression {
        let mut location = Expression::new();
        self.layout.variables[index].inspect(|&offset| location.op_fbreg(offset.into()));
        location
    }

    fn variable(&mut self, parent: UnitEntryId, tag: DwTag, name: &str, ty: Ty, index: usize) {
        let contents = ty.element_type().filter(|_| !ty.is_array()).unwrap_or(ty);
        if !contents.name().starts_with("<>c__DisplayClass") {
            let (name, ty) =
                (if name.is_empty() { format!("arg{index}") } else { identifier(name) }, self.types.of_value(ty));
            self.declare_variable(parent, tag, &name, ty, self.location(index));
            return;
        }
        // C# moves the variables that a lambda or local function captures into such an object.
        for (field, field_type) in contents.fields().filter_map(|field| Some((field, field.ty().ok()?))) {
            let mut location = self.location(index);
            if field.is_static() || field.name().contains('<') || self.layout.variables[index].is_none() {
                continue;
            }
            if !ty.is_value_type() {
                location.op_deref();
            }
            location.op_plus_uconst(field.offset.into());
            let field_type = self.types.of_value(field_type);
            self.declare_variable(parent, DW_TAG_variable, field.name(), field_type, location);
        }
    }

    fn declare_variable(
        &mut self,
        parent: UnitEntryId,
        tag: DwTag,
        name: &str,
        ty: AttributeValue,
        location: Expression,
    ) -> UnitEntryId {
        let details = [(DW_AT_name, text(name)), (DW_AT_type, ty), (DW_AT_location, AttributeValue::Exprloc(location))];
        self.types.add(parent, tag, details)
    }
}
