//! The loads and stores of `Avx` and `Avx2`. Those that take a mask or indexes are made lane by lane.

use super::bits::Integers;
use super::parts::{Argument, Member, Parts, Shape};
use crate::VectorOp::*;
use crate::translate::vectors::Vectors;
use crate::{BinaryOp, Cond, Inst, Lane, Num, Operand, Place, UnaryOp};
use ilrun_vm::{Fault, Repr, Scalar};
use smallvec::smallvec;

impl Vectors<'_, '_> {
    pub fn avx_memory(&mut self, member: &Member) -> Option<Parts> {
        let ([address], result) = (member.operands(0), &member.result);
        Some(match (member.name, &member.arguments[..]) {
            (name, _) if name.starts_with("Load") => self.load_parts(address, 2, 16),
            (name, [_, source]) if name.starts_with("Store") => self.store_parts(address, &source.parts, 16),
            ("BroadcastVector128ToVector256", _) => smallvec![self.load_parts(address, 1, 16)[0]; 2],
            (name, [from]) if name.starts_with("ConvertTo") && from.shape.is_pointer => {
                let size = from.shape.lane.size() * result.lane_count();
                let halves = self.load_parts(address, 2, size);
                halves.into_iter().map(|half| self.widen(half, from.shape.lane, result.lane.size())).collect()
            }
            ("MaskLoad", [_, mask]) => {
                let (addresses, zero) = (self.lane_addresses(address, mask), self.splat(Lane::I64, 0));
                self.load_masked(&addresses, mask, &[zero; 2])
            }
            ("MaskStore", [_, mask, source]) => {
                let addresses = self.lane_addresses(address, mask);
                for (number, address) in (0..).zip(self.masked(&addresses, mask)) {
                    let value = self.lane_at(source, number);
                    self.translator.store(
                        Place::Pointer { address, offset: 0 },
                        Repr::Scalar(self.lane.scalar()),
                        value,
                    );
                }
                Parts::new()
            }
            ("GatherVector128" | "GatherVector256", [_, indexes, scale]) => {
                let addresses = self.indexed(member, address, indexes, scale.parts[0]);
                self.load_lanes(&addresses)
            }
            ("GatherMaskVector128" | "GatherMaskVector256", [source, base, indexes, mask, scale]) => {
                let addresses = self.indexed(member, base.parts[0], indexes, scale.parts[0]);
                self.load_masked(&addresses, mask, &source.parts)
            }
            _ => return None,
        })
    }

    fn lane_at(&mut self, Argument { shape, parts }: &Argument, number: u32) -> Operand {
        let (part, within) = (parts[(number / shape.lane.count()) as usize], number % shape.lane.count());
        self.op_on(shape.lane, Extract, &[part, Operand::Const(within.into())])
    }

    fn lane_addresses(&mut self, address: Operand, mask: &Argument) -> Vec<Operand> {
        let offsets = (0..16 * mask.parts.len() as i64).step_by(self.lane.size() as usize);
        offsets.map(|offset| self.translator.binary(BinaryOp::Add, Num::I64, address, Operand::Const(offset))).collect()
    }

    /// The addresses of a gather, as many as both its indexes and its result have lanes.
    fn indexed(&mut self, member: &Member, base: Operand, indexes: &Argument, scale: Operand) -> Vec<Operand> {
        self.require_within(scale, 1, 8);
        let less = self.integer_op(BinaryOp::Sub, scale, 1);
        let lower_bits = self.translator.binary(BinaryOp::And, Num::I32, scale, less);
        if lower_bits != Operand::ZERO {
            self.translator.check(Cond::Ne, Num::I32, lower_bits, Operand::ZERO, Fault::ArgumentOutOfRange);
        }
        self.lane = member.result.lane;
        let counts = [&indexes.shape, &member.result].map(|shape| shape.lane_count() * shape.offsets.len() as u32);
        let scale = self.translator.unary(UnaryOp::ToI64, Num::I32, scale);
        let address = |number| {
            let index = self.lane_at(indexes, number);
            let index = self.translator.unary(UnaryOp::ToI64, Num::of(indexes.shape.lane.scalar()), index);
            let distance = self.translator.binary(BinaryOp::Mul, Num::I64, index, scale);
            self.translator.binary(BinaryOp::Add, Num::I64, base, distance)
        };
        (0..counts[0].min(counts[1])).map(address).collect()
    }

    /// The same addresses, but that of a spare word for each lane that a mask leaves out.
    fn masked(&mut self, addresses: &[Operand], mask: &Argument) -> Vec<Operand> {
        let word = self.translator.new_reg(Repr::Scalar(Scalar::I64));
        self.translator.regs[word].is_exposed = true;
        let place = self.translator.local_place(word, 0);
        let spare = self.translator.compute(Scalar::ByRef, |dst| Inst::AddressOf { dst, place });
        let lane = self.lane.integer(true);
        let mask = Argument { shape: Shape { lane, ..mask.shape.clone() }, parts: mask.parts.clone() };
        let choose = |(number, &address)| {
            let bits = self.lane_at(&mask, number);
            let mut words = Integers { translator: self.translator, num: Num::I64 };
            let is_taken = words.mask_if(Cond::Lt, Num::of(lane.scalar()), bits, Operand::ZERO);
            let distance = words.op(BinaryOp::Sub, address, spare);
            let distance = words.op(BinaryOp::And, distance, is_taken);
            words.op(BinaryOp::Add, spare, distance)
        };
        (0..).zip(addresses).map(choose).collect()
    }

    /// With zeros after them.
    fn load_lanes(&mut self, addresses: &[Operand]) -> Parts {
        let repr = Repr::Scalar(self.lane.scalar());
        let load = |&address: &Operand| self.load_value(Place::Pointer { address, offset: 0 }, repr);
        let values: Vec<Operand> = addresses.iter().map(load).collect();
        values.chunks(self.lane.count() as usize).map(|half| self.gather(half)).collect()
    }

    fn load_masked(&mut self, addresses: &[Operand], mask: &Argument, others: &[Operand]) -> Parts {
        let used = addresses.len() as u32 * self.lane.size();
        let addresses = self.masked(addresses, mask);
        let halves = self.load_lanes(&addresses).into_iter().zip(&mask.parts).zip(others);
        let merge = |((loaded, &mask), &other)| {
            let mask = self.is_negative(self.lane.integer(true), mask);
            let merged = self.op(Select, &[mask, loaded, other]);
            if used < 16 { self.permute(merged, loaded, |byte| byte + byte / used * 16) } else { merged }
        };
        halves.map(merge).collect()
    }
}
