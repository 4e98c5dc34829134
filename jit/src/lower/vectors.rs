//! Operations on vectors. Between operations each is 16 bytes, whatever its lanes.

use super::rounding::Rounding;
use super::{Lowering, type_of};
use crate::graph::{Op, Value};
use crate::stand_ins::StandIn;
use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::{self as clif, Endianness, InstBuilder, MemFlagsData, types};
use ilrun_ir::{Lane, Num, Vector, VectorOp};
use ilrun_vm::processor::MachineOp;

fn vector_type(lane: Lane) -> clif::Type {
    let element = if lane.is_float() { type_of(Num::of(lane.scalar())) } else { integer_type(lane) };
    element.by(lane.count()).expect("lanes fill a vector")
}

fn integer_type(lane: Lane) -> clif::Type {
    clif::Type::int_with_byte_size(lane.size() as u16).expect("a lane has an integer's size")
}

impl Lowering<'_> {
    pub(super) fn vector_constant(&mut self, bytes: Vector) -> clif::Value {
        let constant = self.cursor.func.dfg.constants.insert(bytes[..].into());
        self.cursor.ins().vconst(types::I8X16, constant)
    }

    pub(super) fn view(&mut self, vector: clif::Value, ty: clif::Type) -> clif::Value {
        if self.cursor.func.dfg.value_type(vector) == ty {
            return vector;
        }
        // Cranelift's patterns do not see through a cast there and back.
        let dfg = &self.cursor.func.dfg;
        if let Some(inst) = dfg.value_def(vector).inst()
            && dfg.insts[inst].opcode() == clif::Opcode::Bitcast
            && dfg.value_type(dfg.inst_args(inst)[0]) == ty
        {
            return dfg.inst_args(inst)[0];
        }
        self.cursor.ins().bitcast(ty, MemFlagsData::new().with_endianness(Endianness::Little), vector)
    }

    pub(super) fn vector(&mut self, op: VectorOp, lane: Lane, args: &[Value]) -> clif::Value {
        use VectorOp::*;
        let (ty, scalar) = (vector_type(lane), lane.scalar());
        let index = self.graph.number(args[args.len() - 1]).map(|index| index as u8);
        let result = match op {
            Splat => {
                let element = self.narrow(scalar, args[0]);
                self.cursor.ins().splat(ty, element)
            }
            Pair => {
                let halves = self.values(args);
                let lower = self.cursor.ins().scalar_to_vector(types::I64X2, halves[0]);
                self.cursor.ins().insertlane(lower, halves[1], 1)
            }
            Extract => {
                let vector = self.operand(args[0], ty);
                let element = self.cursor.ins().extractlane(vector, index.expect("a lane's number is a constant"));
                return self.widen(scalar, element);
            }
            Insert => {
                let (vector, element) = (self.operand(args[0], ty), self.narrow(scalar, args[1]));
                self.cursor.ins().insertlane(vector, element, index.expect("a lane's number is a constant"))
            }
            SignBits => {
                let vector = self.operand(args[0], ty.as_int());
                return self.cursor.ins().vhigh_bits(types::I32, vector);
            }
            Swizzle | Permute => self.pick_bytes(args),
            Machine => self.machine_instruction(args),
            LookUp => self.look_up(args),
            Select => self.select_bits(args),
            MultiplyAddPairs => self.multiply_add_pairs(lane, args),
            ToI32OrLeast => self.truncate_or_least(args[0]),
            And | Or | Xor | Not => self.lanewise(op, Lane::U8, args),
            Mul if lane.size() == 1 && self.target.is_x86 => self.multiply_bytes(args),
            _ => self.lanewise(op, lane, args),
        };
        self.view(result, types::I8X16)
    }

    fn operand(&mut self, value: Value, ty: clif::Type) -> clif::Value {
        let lowered = self.value(value);
        if self.graph[value].num == Num::V128 { self.view(lowered, ty) } else { lowered }
    }

    fn machine_instruction(&mut self, args: &[Value]) -> clif::Value {
        let real =
            MachineOp::numbered(self.graph.number(args[2]).expect("an instruction's number is a constant") as u16);
        let operands = [args[0], args[1]].map(|operand| self.value(operand));
        self.stand_in(StandIn::Vector(real), operands, |cursor, [a, b]| match real {
            MachineOp::Neon(form) if form.updates() => cursor.ins().bitselect(a, b, b),
            _ => cursor.ins().uadd_sat(a, b),
        })
    }

    fn pick_bytes(&mut self, args: &[Value]) -> clif::Value {
        let (&indexes, sources) = args.split_last().expect("the indexes come last");
        let sources = self.values(sources);
        let (first, last) = (sources[0], sources[sources.len() - 1]);
        match self.graph.vector(indexes) {
            Some(known) if known.iter().all(|&index| usize::from(index) < 16 * sources.len()) => {
                let mask = self.cursor.func.dfg.immediates.push(known[..].into());
                self.cursor.ins().shuffle(first, last, mask)
            }
            _ => {
                let indexes = self.value(indexes);
                let from_first = self.cursor.ins().swizzle(first, indexes);
                if sources.len() == 1 {
                    return from_first;
                }
                let sixteen = self.vector_constant([16; 16]);
                let indexes = self.cursor.ins().isub(indexes, sixteen);
                let from_last = self.cursor.ins().swizzle(last, indexes);
                self.cursor.ins().bor(from_first, from_last)
            }
        }
    }

    fn look_up(&mut self, args: &[Value]) -> clif::Value {
        let (table, indexes) = (self.value(args[0]), self.value(args[1]));
        if self.target.has_ssse3 {
            return self.cursor.ins().x86_pshufb(table, indexes);
        }
        let meaningful = self.vector_constant([0x8F; 16]);
        let indexes = self.cursor.ins().band(indexes, meaningful);
        self.cursor.ins().swizzle(table, indexes)
    }

    /// In the lanes of the comparison that made the mask, if one did, since then it is one instruction.
    fn select_bits(&mut self, args: &[Value]) -> clif::Value {
        let lane = if let Op::Vector(_, lane) = self.graph[args[0]].op { lane.integer(false) } else { Lane::U8 };
        let [mask, a, b] = [0, 1, 2].map(|index| self.operand(args[index], vector_type(lane)));
        self.cursor.ins().bitselect(mask, a, b)
    }

    fn multiply_add_pairs(&mut self, lane: Lane, args: &[Value]) -> clif::Value {
        let [a, b] = [0, 1].map(|index| self.operand(args[index], vector_type(lane)));
        if lane == Lane::U8 && self.target.has_ssse3 {
            // Cranelift's operation takes the signed factor first.
            return self.cursor.ins().x86_pmaddubsw(b, a);
        }
        let widen = |this: &mut Self, vector, is_upper, is_signed| match (is_upper, is_signed, this.cursor.ins()) {
            (false, false, ins) => ins.uwiden_low(vector),
            (false, true, ins) => ins.swiden_low(vector),
            (true, false, ins) => ins.uwiden_high(vector),
            (true, true, ins) => ins.swiden_high(vector),
        };
        let products = [false, true].map(|is_upper| {
            let (a, b) = (widen(self, a, is_upper, lane != Lane::U8), widen(self, b, is_upper, true));
            self.cursor.ins().imul(a, b)
        });
        if lane != Lane::U8 {
            return self.cursor.ins().iadd_pairwise(products[0], products[1]);
        }
        let [lower, upper] = products.map(|half| {
            let [lower, upper] = [false, true].map(|is_upper| widen(self, half, is_upper, true));
            self.cursor.ins().iadd_pairwise(lower, upper)
        });
        self.cursor.ins().snarrow(lower, upper)
    }

    fn truncate_or_least(&mut self, floats: Value) -> clif::Value {
        let floats = self.operand(floats, types::F32X4);
        if self.target.has_ssse3 {
            return self.cursor.ins().x86_cvtt2dq(types::I32X4, floats);
        }
        let (limit, least) = (self.cursor.ins().f32const(2_147_483_648.0), self.int(types::I32, i32::MIN.into()));
        let (limit, least) =
            (self.cursor.ins().splat(types::F32X4, limit), self.cursor.ins().splat(types::I32X4, least));
        let fits = self.cursor.ins().fcmp(FloatCC::LessThan, floats, limit);
        let saturated = self.cursor.ins().fcvt_to_sint_sat(types::I32X4, floats);
        self.cursor.ins().bitselect(fits, saturated, least)
    }

    /// x86-64 has no such instruction. The low byte of a product of pairs is that of the even bytes, and the odd ones follow.
    fn multiply_bytes(&mut self, args: &[Value]) -> clif::Value {
        let [a, b] = [0, 1].map(|index| self.operand(args[index], types::I16X8));
        let evens = self.vector_constant(std::array::from_fn(|index| if index % 2 == 0 { 0xFF } else { 0 }));
        let (evens, eight) = (self.view(evens, types::I16X8), self.int(types::I32, 8));
        let product = self.cursor.ins().imul(a, b);
        let even = self.cursor.ins().band(product, evens);
        let (a, b) = (self.cursor.ins().ushr(a, eight), self.cursor.ins().ushr(b, eight));
        let product = self.cursor.ins().imul(a, b);
        let odd = self.cursor.ins().ishl(product, eight);
        self.cursor.ins().bor(even, odd)
    }

    fn lanewise(&mut self, op: VectorOp, lane: Lane, args: &[Value]) -> clif::Value {
        use VectorOp::*;
        let mut operands = args.iter().map(|&arg| self.operand(arg, vector_type(lane)));
        let a = operands.next().expect("every operation has an operand");
        let (b, c) = (operands.next().unwrap_or(a), operands.next().unwrap_or(a));
        let (ins, is_unsigned) = (self.cursor.ins(), lane.is_unsigned());
        if lane.is_float() {
            return match op {
                Add => ins.fadd(a, b),
                Sub => ins.fsub(a, b),
                Mul => ins.fmul(a, b),
                Div => ins.fdiv(a, b),
                Neg => ins.fneg(a),
                Abs => ins.fabs(a),
                Eq => ins.fcmp(FloatCC::Equal, a, b),
                Lt => ins.fcmp(FloatCC::LessThan, a, b),
                Le => ins.fcmp(FloatCC::LessThanOrEqual, a, b),
                Min | Max => {
                    let is_first =
                        if op == Min { ins.fcmp(FloatCC::LessThan, a, b) } else { ins.fcmp(FloatCC::LessThan, b, a) };
                    let is_first = self.view(is_first, vector_type(lane));
                    self.cursor.ins().bitselect(is_first, a, b)
                }
                Sqrt => ins.sqrt(a),
                Floor => self.round(Rounding::Down, a),
                Ceiling => self.round(Rounding::Up, a),
                Truncate => self.round(Rounding::TowardZero, a),
                RoundToEven => self.round(Rounding::ToEven, a),
                FusedMultiplyAdd => ins.fma(a, b, c),
                ToI32 => ins.fcvt_to_sint_sat(types::I32X4, a),
                ToU32 => ins.fcvt_to_uint_sat(types::I32X4, a),
                WidenLower => ins.fvpromote_low(a),
                Demote => ins.fvdemote(a),
                _ => unreachable!("the front end allows no {op:?} on floats"),
            };
        }
        match (op, is_unsigned) {
            (And, _) => ins.band(a, b),
            (Or, _) => ins.bor(a, b),
            (Xor, _) => ins.bxor(a, b),
            (Not, _) => ins.bnot(a),
            (Add, _) => ins.iadd(a, b),
            (Sub, _) => ins.isub(a, b),
            (Mul, _) => ins.imul(a, b),
            (Neg, _) => ins.ineg(a),
            (Shl, _) => ins.ishl(a, b),
            (Eq, _) => ins.icmp(IntCC::Equal, a, b),
            (NarrowSaturating, _) => ins.snarrow(a, b),
            (NarrowSaturatingToUnsigned, _) => ins.unarrow(a, b),
            (Average, _) => ins.avg_round(a, b),
            (Abs, false) => ins.iabs(a),
            (Abs, true) => a,
            (Lt, false) => ins.icmp(IntCC::SignedLessThan, a, b),
            (Lt, true) => ins.icmp(IntCC::UnsignedLessThan, a, b),
            (Le, false) => ins.icmp(IntCC::SignedLessThanOrEqual, a, b),
            (Le, true) => ins.icmp(IntCC::UnsignedLessThanOrEqual, a, b),
            (Min, false) => ins.smin(a, b),
            (Min, true) => ins.umin(a, b),
            (Max, false) => ins.smax(a, b),
            (Max, true) => ins.umax(a, b),
            (Shr, false) => ins.sshr(a, b),
            (Shr, true) => ins.ushr(a, b),
            (AddSaturating, false) => ins.sadd_sat(a, b),
            (AddSaturating, true) => ins.uadd_sat(a, b),
            (SubSaturating, false) => ins.ssub_sat(a, b),
            (SubSaturating, true) => ins.usub_sat(a, b),
            (ToFloat, false) => ins.fcvt_from_sint(types::F32X4, a),
            (ToFloat, true) => ins.fcvt_from_uint(types::F32X4, a),
            (WidenLower, false) => ins.swiden_low(a),
            (WidenLower, true) => ins.uwiden_low(a),
            (WidenUpper, false) => ins.swiden_high(a),
            (WidenUpper, true) => ins.uwiden_high(a),
            _ => unreachable!("the front end allows no {op:?} on integers"),
        }
    }
}
