//! A function's machine code with what is known about its offsets, taken out of Cranelift so that it can be changed.

use crate::Error;
use crate::error::internal;
use cranelift_codegen::ir::{SourceLoc, StackSlot};
use cranelift_codegen::{CompiledCode, FinalizedMachExceptionHandler, FinalizedMachReloc};
use cranelift_entity::SecondaryMap;
use std::num::NonZeroU32;
use std::ops::Range;

#[derive(Default)]
pub struct Emitted {
    pub bytes: Vec<u8>,
    /// Where the instructions end and the constants begin, if that is known.
    pub data_start: Option<u32>,
    pub alignment: u32,
    /// These three are in order of their offsets.
    pub relocations: Vec<FinalizedMachReloc>,
    pub calls: Vec<Call>,
    pub locations: Vec<(Range<u32>, SourceLoc)>,
    /// From the stack pointer to the frame pointer.
    pub frame_size: u32,
    /// From the stack pointer.
    pub slot_offsets: SecondaryMap<StackSlot, u32>,
    /// Cranelift's own listing, if one was asked for.
    pub text: Option<String>,
}

#[derive(Clone, Copy)]
pub struct Call {
    pub return_offset: u32,
    pub landing_pad: Option<NonZeroU32>,
}

impl Emitted {
    pub fn new(code: CompiledCode) -> Result<Emitted, Error> {
        let buffer = &code.buffer;
        let frame = buffer.frame_layout().expect("every function has a frame");
        let mut calls = Vec::new();
        for site in buffer.call_sites() {
            let landing_pad = site.exception_handlers.iter().find_map(|handler| match *handler {
                FinalizedMachExceptionHandler::Default(offset) => NonZeroU32::new(offset),
                _ => None,
            });
            if landing_pad.is_some() && site.frame_offset != Some(frame.frame_to_fp_offset) {
                return Err(internal("the frame has several sizes"));
            }
            calls.push(Call { return_offset: site.ret_addr, landing_pad });
        }
        let located = buffer.get_srclocs_sorted().iter().filter(|range| !range.loc.is_default());
        Ok(Emitted {
            bytes: buffer.data().into(),
            data_start: None,
            alignment: buffer.alignment,
            relocations: buffer.relocs().into(),
            calls,
            locations: located.map(|range| (range.start..range.end, range.loc)).collect(),
            frame_size: frame.frame_to_fp_offset,
            slot_offsets: frame.stackslots.iter().map(|(slot, place)| (slot, place.offset)).collect(),
            text: code.vcode,
        })
    }

    /// The run of instructions with one source location that an offset is in.
    pub fn location_at(&self, offset: u32) -> Option<&(Range<u32>, SourceLoc)> {
        let index = self.locations.partition_point(|(range, _)| range.end <= offset);
        self.locations.get(index).filter(|(range, _)| range.contains(&offset))
    }

    /// Where a slot is, from the frame pointer.
    pub fn frame_offset(&self, slot: StackSlot) -> i32 {
        self.slot_offsets[slot] as i32 - self.frame_size as i32
    }
}
