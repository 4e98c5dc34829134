//! The members of `AdvSimd` that only move lanes: within vectors, between them, and to and from memory.

use super::parts::{Argument, Member, Parts, Shape};
use crate::VectorOp::*;
use crate::translate::vectors::Vectors;
use crate::{BinaryOp, Lane, Operand};
use smallvec::smallvec;
use std::array::from_fn;

impl Vectors<'_, '_> {
    pub fn neon_move(&mut self, member: &Member) -> Option<Parts> {
        if member.name.starts_with("Load") {
            return self.neon_load(member);
        } else if member.name.starts_with("Store") {
            return self.neon_store(member);
        }
        let ([a, b, c, d], shape) = (member.operands(0), &member.arguments[0].shape);
        let (size, count) = (self.lane.size(), shape.lane_count());
        let second = u32::from(member.name.ends_with("Odd") || member.name.ends_with("High"));
        let mut from_both = |source: &dyn Fn(u32) -> u32| {
            self.rearranged(&[a, b], shape.size, |byte| source(byte / size) * size + byte % size)
        };
        Some(smallvec![match (member.name, &member.arguments[..]) {
            ("ZipLow" | "ZipHigh", _) => from_both(&|lane| lane % 2 * count + second * count / 2 + lane / 2),
            ("UnzipEven" | "UnzipOdd", _) => from_both(&|lane| 2 * lane + second),
            ("TransposeEven" | "TransposeOdd", _) => from_both(&|lane| lane % 2 * count + (lane & !1) + second),
            ("ReverseElement8", _) => self.permute(a, a, |byte| byte ^ (size - 1)),
            ("ReverseElement16", _) => self.permute(a, a, |byte| byte ^ (size - 2)),
            ("ReverseElement32", _) => self.permute(a, a, |byte| byte ^ (size - 4)),
            ("DuplicateToVector64" | "DuplicateToVector128", _) => self.op(Splat, &[a]),
            ("DuplicateSelectedScalarToVector64" | "DuplicateSelectedScalarToVector128", _) =>
                self.duplicate(a, shape, b),
            ("Extract", _) => {
                let everywhere = self.duplicate(a, shape, b);
                self.op(Extract, &[everywhere, Operand::ZERO])
            }
            ("ExtractVector64" | "ExtractVector128", _) => {
                self.require_within(c, 0, count);
                let joined = if shape.size == 8 { self.permute(a, b, |byte| byte + byte / 8 * 8) } else { a };
                let start = self.integer_op(BinaryOp::Mul, c, size.into());
                self.window([joined, b], 0, Add, start)
            }
            ("Insert", _) => {
                let everywhere = self.op(Splat, &[c]);
                self.insert(a, shape, b, everywhere)
            }
            ("InsertScalar" | "InsertSelectedScalar", [_, _, from, ..]) => {
                let everywhere = self.duplicate(c, &from.shape, d);
                self.insert(a, shape, b, everywhere)
            }
            ("VectorTableLookup", [table, _]) => self.look_up(&table.parts, b),
            ("VectorTableLookupExtension", [_, table, _]) => {
                let (found, end) = (self.look_up(&table.parts, c), self.splat(Lane::U8, 16 * table.parts.len() as i64));
                let is_inside = self.op_on(Lane::U8, Lt, &[c, end]);
                self.op(Select, &[is_inside, found, a])
            }
            _ => return None,
        }])
    }

    /// The lane that an immediate numbers, in every lane.
    pub fn duplicate(&mut self, vector: Operand, shape: &Shape, number: Operand) -> Operand {
        let (size, count) = (shape.lane.size(), shape.lane_count());
        self.require_within(number, 0, count);
        self.pick([vector; 2], number, |bits, byte| bits % count * size + byte % size)
    }

    fn insert(&mut self, vector: Operand, shape: &Shape, number: Operand, everywhere: Operand) -> Operand {
        self.require_within(number, 0, shape.lane_count());
        match number.number().filter(|&known| known < shape.lane_count().into()) {
            Some(_) => {
                let scalar = self.op(Extract, &[everywhere, Operand::ZERO]);
                self.op(Insert, &[vector, scalar, number])
            }
            None => self.replace_lane(vector, everywhere, number),
        }
    }

    /// An index past the end gives zero.
    fn look_up(&mut self, table: &[Operand], indexes: Operand) -> Operand {
        (1..).zip(&table[1..]).fold(self.op(Swizzle, &[table[0], indexes]), |found, (number, &part)| {
            let start = self.splat(Lane::U8, 16 * number);
            let within = self.op_on(Lane::U8, Sub, &[indexes, start]);
            let here = self.op(Swizzle, &[part, within]);
            self.op(Or, &[found, here])
        })
    }

    /// Picks each byte from vectors of this size, taken as one run of bytes.
    fn rearranged(&mut self, vectors: &[Operand], size: u32, source: impl Fn(u32) -> u32) -> Operand {
        let index = |byte: u32| source(byte % size) / size * 16 + source(byte % size) % size;
        if let &[a, b] = vectors {
            return self.permute(a, b, index);
        }
        let indexes = self.constant(from_fn(|byte| index(byte as u32) as u8));
        self.look_up(vectors, indexes)
    }

    fn neon_load(&mut self, Member { name, arguments, result }: &Member) -> Option<Parts> {
        let (address, size, count) = (arguments.last()?.parts[0], self.lane.size(), result.offsets.len());
        Some(match (*name, &arguments[..]) {
            ("LoadAndInsertScalar", [Argument { shape, parts }, number, _]) => {
                self.require_within(number.parts[0], 0, shape.lane_count());
                let pairs = parts.iter().zip(self.load_parts(address, count, size));
                pairs.map(|(&vector, everywhere)| self.insert(vector, shape, number.parts[0], everywhere)).collect()
            }
            _ if name.starts_with("LoadAndReplicate") => self.load_parts(address, count, size),
            _ if name.starts_with("LoadPairScalar") => {
                let (pair, zero) = (self.load_parts(address, count, size), self.splat(Lane::I64, 0));
                pair.into_iter().map(|everywhere| self.with_first(zero, everywhere)).collect()
            }
            _ if name.ends_with("AndUnzip") => {
                let (vectors, count) = (self.load_parts(address, count, result.size), count as u32);
                let source = |item: u32, byte: u32| (byte / size * count + item) * size + byte % size;
                (0..count).map(|item| self.rearranged(&vectors, result.size, |byte| source(item, byte))).collect()
            }
            _ => self.load_parts(address, count, result.size),
        })
    }

    fn neon_store(&mut self, member: &Member) -> Option<Parts> {
        let ([address, _, number], shape, size) =
            (member.operands(0), &member.arguments.get(1)?.shape, self.lane.size());
        let stored = member.arguments.iter().filter(|argument| argument.shape.is_vector());
        let vectors: Parts = stored.flat_map(|argument| &argument.parts).copied().collect();
        let count = vectors.len() as u32;
        let (pieces, size): (Parts, u32) = match member.name {
            "StoreSelectedScalar" => {
                (vectors.iter().map(|&vector| self.duplicate(vector, shape, number)).collect(), size)
            }
            "StoreVectorAndZip" => {
                let source = |at: u32| at / size % count * shape.size + at / size / count * size + at % size;
                let piece = |piece| self.rearranged(&vectors, shape.size, |byte| source(piece * shape.size + byte));
                ((0..count).map(piece).collect(), shape.size)
            }
            name => (vectors, if name.starts_with("StorePairScalar") { size } else { shape.size }),
        };
        Some(self.store_parts(address, &pieces, size))
    }
}
