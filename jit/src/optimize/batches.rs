//! Gives what a value is in each of several turns of a loop, as vectors. `vectorizing` makes the loop around them.
//!
//! C# does its arithmetic in at least 32 bits, but the low bytes of a sum or a product depend only on those of its
//! operands. So a value is asked for with the size of lane that its user needs, and bytes stay bytes, sixteen to a vector.
//! What needs a whole value, as a comparison does, takes the smallest lane that its range fits. The same number of turns
//! then fills more vectors or fewer.

use super::counters::Guards;
use super::facts::Facts;
use crate::graph::{Access, Barrier, BlockRef, Edge, Exit, Node, Op, Terminator, Value, Values};
use ilrun_ir::VectorOp::{self, *};
use ilrun_ir::{BinaryOp, Cond, Lane, Num, UnaryOp};
use ilrun_vm::Scalar;
use rustc_hash::FxHashMap;
use std::array::from_fn;

/// Where an access is in each turn: at `base + offset + size * (induction + shift + constant)`.
#[derive(Clone, Copy)]
pub struct Stream {
    pub base: Value,
    /// Which of the header's parameters, unless the access stays in one place.
    pub induction: Option<usize>,
    pub shift: Option<Value>,
    constant: i64,
    pub size: u32,
    offset: i32,
}

impl Stream {
    pub fn constant_offset(self) -> i64 {
        i64::from(self.offset) + self.constant * i64::from(self.size)
    }

    /// Without the offset, in the turn in which the header's parameters are these.
    fn address(self, guards: &mut Guards, block: BlockRef, params: &[Value]) -> Value {
        let Some(induction) = self.induction else { return self.base };
        let terms = self.shift.into_iter().chain([guards.graph.int(Num::I32, self.constant)]);
        let add = |sum, term| guards.append_to(block, Op::Binary(BinaryOp::Add, Num::I32), Num::I32, &[sum, term]);
        let index = terms.fold(params[induction], add);
        guards.append_to(block, Op::Scaled(self.size), Num::I64, &[self.base, index])
    }

    pub fn first_address(self, guards: &mut Guards) -> Value {
        let address = self.address(guards, guards.last, &guards.starts.clone());
        guards.with(BinaryOp::Add, address, self.offset.into())
    }
}

fn lane_of(size: u32, is_signed: bool) -> Lane {
    [Lane::I8, Lane::I16, Lane::I32, Lane::I64][size.ilog2() as usize].integer(is_signed)
}

fn bounds_of(lane: Lane) -> (i64, i64) {
    let count = 1 << (8 * lane.size());
    if lane.is_unsigned() { (0, count - 1) } else { (-count / 2, count / 2 - 1) }
}

/// What the parameters of the blocks within a turn are.
#[derive(Default)]
pub struct Joins {
    pub values: FxHashMap<Value, Value>,
    /// The nodes, in no block, that stand for those which depend on a branch.
    pub choices: Vec<Value>,
}

pub struct Batch<'a> {
    pub guards: Guards<'a>,
    facts: Facts<'a>,
    joins: &'a Joins,
    /// How many turns it has, and the smallest lane that those fill a vector with.
    pub length: u32,
    least_size: u32,
    /// The header of the loop on vectors, and the block being filled.
    start: BlockRef,
    pub current: BlockRef,
    streams: FxHashMap<Value, Stream>,
    known: FxHashMap<(Value, u32), Values>,
}

impl<'a> Batch<'a> {
    pub fn new(
        guards: Guards<'a>,
        facts: Facts<'a>,
        joins: &'a Joins,
        start: BlockRef,
        [length, least_size]: [u32; 2],
    ) -> Batch<'a> {
        let (streams, known) = Default::default();
        Batch { guards, facts, joins, length, least_size, start, current: start, streams, known }
    }

    fn resolve(&self, mut value: Value) -> Value {
        while let Some(&other) = self.joins.values.get(&value) {
            value = other;
        }
        value
    }

    fn node(&self, value: Value) -> Node {
        let mut node = self.guards.graph[self.resolve(value)].clone();
        node.args.iter_mut().for_each(|arg| *arg = self.resolve(*arg));
        node
    }

    fn is_fixed(&self, value: Value) -> bool {
        self.guards.is_fixed(value) && !self.joins.choices.contains(&value)
    }

    pub fn stream_of(&mut self, access: Value) -> Option<Stream> {
        let Node {
            op: Op::Load(Access { scalar, offset, .. }) | Op::Store(Access { scalar, offset, .. }, _),
            args,
            ..
        } = self.node(access)
        else {
            return None;
        };
        let mut stream =
            Stream { base: args[0], induction: None, shift: None, constant: 0, size: scalar.size(), offset };
        if !self.is_fixed(args[0]) {
            let address = Some(self.node(args[0])).filter(|address| address.op == Op::Scaled(stream.size))?;
            let mut index = address.args[1];
            while let Node { op: Op::Binary(op @ (BinaryOp::Add | BinaryOp::Sub), _), args, .. } = self.node(index) {
                let fixed =
                    [1, 0].into_iter().find(|&at| self.is_fixed(args[at]) && (at == 1 || op == BinaryOp::Add))?;
                let mut term = self.guards.fixed(args[fixed])?;
                if op == BinaryOp::Sub {
                    term = self.guards.append(Op::Unary(UnaryOp::Neg, Num::I32), Num::I32, &[term]);
                }
                match self.guards.graph.number(term) {
                    Some(constant @ -0xFFFF..=0xFFFF) => stream.constant += constant,
                    _ => {
                        stream.shift =
                            Some(stream.shift.map_or(term, |shift| self.guards.op(BinaryOp::Add, shift, term)))
                    }
                }
                index = args[1 - fixed];
            }
            let (induction, _) =
                self.guards.counted.induction(self.guards.graph, index).filter(|&(_, step)| step == 1)?;
            (stream.base, stream.induction) = (address.args[0], Some(induction));
        } else if args.len() > 1 {
            return None;
        }
        stream.base = self.is_fixed(stream.base).then(|| self.guards.fixed(stream.base))??;
        self.streams.insert(access, stream);
        Some(stream)
    }

    pub fn add_induction(&mut self, param: Value) {
        self.guards.graph.add_param(self.start, self.guards.graph[param].num);
    }

    /// An induction, a batch later.
    pub fn advance(&mut self, value: Value, step: i64) -> Value {
        let num = self.guards.graph[value].num;
        let distance = self.guards.graph.int(num, step.wrapping_mul(self.length.into()));
        self.guards.append_to(self.current, Op::Binary(BinaryOp::Add, num), num, &[value, distance])
    }

    fn op(&mut self, op: VectorOp, lane: Lane, args: &[Value]) -> Value {
        self.guards.append_to(self.current, Op::Vector(op, lane), op.result(lane), args)
    }

    /// Applies an operation to the first vector of each operand, then to the second, and so on.
    fn each(&mut self, op: VectorOp, lane: Lane, operands: &[&Values]) -> Values {
        (0..operands[0].len())
            .map(|at| self.op(op, lane, &operands.iter().map(|all| all[at]).collect::<Values>()))
            .collect()
    }

    fn repeated(&self, value: Value, size: u32) -> Values {
        std::iter::repeat_n(value, (self.length * size / 16) as usize).collect()
    }

    fn splat(&mut self, block: BlockRef, mut value: Value, size: u32) -> Values {
        let num = self.guards.graph[value].num;
        if num == Num::I64 && size < 8 {
            value = self.guards.append_to(block, Op::Unary(UnaryOp::ToI32, num), Num::I32, &[value]);
        }
        let lane = if num.is_float() { Lane::of(num.scalar()) } else { lane_of(size, true) };
        let vector = self.guards.append_to(block, Op::Vector(Splat, lane), Num::V128, &[value]);
        self.repeated(vector, size)
    }

    fn constant(&mut self, bits: i64, size: u32) -> Values {
        let value = self.guards.graph.int(Num::I64, bits);
        self.splat(self.current, value, size)
    }

    /// Extends lanes, or cuts them down.
    fn resize(&mut self, mut vectors: Values, mut lane: Lane, size: u32) -> Values {
        while lane.size() < size {
            vectors = vectors
                .iter()
                .flat_map(|&vector| [WidenLower, WidenUpper].map(|half| self.op(half, lane, &[vector])))
                .collect();
            lane = lane.wider();
        }
        while lane.size() > size {
            lane = lane_of(lane.size() / 2, true);
            let half = lane.size() as u8;
            let indexes = self.guards.graph.vector_constant(from_fn(|byte| byte as u8 + byte as u8 / half * half));
            vectors = vectors.chunks(2).map(|pair| self.op(Permute, lane, &[pair[0], pair[1], indexes])).collect();
        }
        vectors
    }

    /// The low `size` bytes of a value in each turn. That is no more than it has.
    fn lanes(&mut self, value: Value, size: u32) -> Option<Values> {
        let value = self.resolve(value);
        if let Some(known) = self.known.get(&(value, size)) {
            return Some(known.clone());
        }
        let vectors = match self.is_fixed(value) {
            true => self.guards.fixed(value).map(|fixed| self.splat(self.guards.last, fixed, size))?,
            false => self.compute(value, size)?,
        };
        self.known.insert((value, size), vectors.clone());
        Some(vectors)
    }

    fn compute(&mut self, value: Value, size: u32) -> Option<Values> {
        use UnaryOp as Unary;
        let Node { op, num, args, .. } = self.node(value);
        let (whole, lane) =
            (num.scalar().size(), if num.is_float() { Lane::of(num.scalar()) } else { lane_of(size, true) });
        Some(match op {
            Op::Param(_) => self.count(value, size)?,
            Op::Load(access) => self.load(value, access, size)?,
            Op::Binary(op @ (BinaryOp::Shl | BinaryOp::Shr | BinaryOp::ShrU), _) => self.shift(op, &args, size)?,
            Op::Binary(op, _) => {
                let is_widened =
                    |&arg: &Value| matches!(self.node(arg).op, Op::Unary(Unary::ToI64 | Unary::ToU64, Num::I32));
                let op = match op {
                    BinaryOp::Add => Add,
                    BinaryOp::Sub => Sub,
                    // Few processors multiply whole 64-bit lanes.
                    BinaryOp::Mul if lane != Lane::I64 || args.iter().all(is_widened) => Mul,
                    BinaryOp::Div if num.is_float() => Div,
                    BinaryOp::And => And,
                    BinaryOp::Or => Or,
                    BinaryOp::Xor => Xor,
                    _ => return None,
                };
                let (a, b) = (self.lanes(args[0], size)?, self.lanes(args[1], size)?);
                self.each(op, lane, &[&a, &b])
            }
            Op::Unary(op @ (Unary::ToI8 | Unary::ToU8 | Unary::ToI16 | Unary::ToU16), _) => {
                let (kept, all) =
                    (if matches!(op, Unary::ToI8 | Unary::ToU8) { 1 } else { 2 }, self.lanes(args[0], size)?);
                if size <= kept {
                    return Some(all);
                }
                let distance = self.guards.graph.int(Num::I32, (8 * (size - kept)).into());
                let distances = self.repeated(distance, size);
                let on_top = self.each(Shl, lane, &[&all, &distances]);
                self.each(Shr, lane.integer(matches!(op, Unary::ToI8 | Unary::ToI16)), &[&on_top, &distances])
            }
            Op::Unary(
                op @ (Unary::ToI32 | Unary::ToU32 | Unary::ToI64 | Unary::ToU64),
                from @ (Num::I32 | Num::I64),
            ) => {
                let lane = lane_of(size.min(from.scalar().size()), op == Unary::ToI64);
                self.lanes(args[0], lane.size()).map(|vectors| self.resize(vectors, lane, size))?
            }
            Op::Unary(op, from) => {
                let (op, lane) = match (op, from) {
                    (Unary::Neg, _) => (Neg, lane),
                    (Unary::Not, _) => (Not, lane),
                    (Unary::Abs, _) => (Abs, lane),
                    (Unary::Sqrt, _) => (Sqrt, lane),
                    (Unary::ToF32, Num::I32) => (ToFloat, Lane::I32),
                    (Unary::ToI32, Num::F32) => (ToI32, Lane::F32),
                    _ => return None,
                };
                let results = self.lanes(args[0], lane.size()).map(|operands| self.each(op, lane, &[&operands]))?;
                self.resize(results, lane, size.min(whole))
            }
            Op::Compare(cond, num) => {
                self.mask(cond, num, [args[0], args[1]], size).map(|mask| self.each(Neg, lane, &[&mask]))?
            }
            Op::Select(cond, tested) => {
                let (a, b) = (self.lanes(args[2], size)?, self.lanes(args[3], size)?);
                self.mask(cond, tested, [args[0], args[1]], size)
                    .map(|mask| self.each(Select, lane, &[&mask, &a, &b]))?
            }
            _ => return None,
        })
    }

    /// The values of an induction.
    fn count(&mut self, param: Value, size: u32) -> Option<Values> {
        let (index, step) = self.guards.counted.induction(self.guards.graph, param)?;
        let firsts = self.splat(self.current, self.guards.graph[self.start].params[index], size);
        let (size, graph) = (size as usize, &mut *self.guards.graph);
        let byte = |at: usize| step.wrapping_mul((at / size) as i64).to_le_bytes()[at % size];
        let steps =
            (0..firsts.len()).map(|vector| graph.vector_constant(from_fn(|at| byte(16 * vector + at)))).collect();
        Some(self.each(Add, lane_of(size as u32, true), &[&firsts, &steps]))
    }

    fn address(&mut self, access: Value) -> Value {
        let params = self.guards.graph[self.start].params.clone();
        self.streams[&access].address(&mut self.guards, self.current, &params)
    }

    fn load(&mut self, value: Value, access: Access, size: u32) -> Option<Values> {
        let (stream, lane) = (*self.streams.get(&value)?, Lane::of(access.scalar));
        if stream.induction.is_none() {
            let loaded = self.guards.append_to(self.current, Op::Load(access), Num::of(access.scalar), &[stream.base]);
            return Some(self.splat(self.current, loaded, size));
        } else if size != stream.size {
            return self.lanes(value, stream.size).map(|vectors| self.resize(vectors, lane, size));
        }
        let address = self.address(value);
        let parts = parts_of(access, self.length);
        Some(parts.map(|part| self.guards.append_to(self.current, Op::Load(part), Num::V128, &[address])).collect())
    }

    /// Makes the stores among these accesses, after all the loads that they need.
    pub fn store_all(&mut self, accesses: &[Value]) -> Option<()> {
        let mut stores = Vec::new();
        for &node in accesses {
            if let Node { op: Op::Store(access, _), args, .. } = self.node(node) {
                stores.push((access, self.address(node), self.lanes(args[1], access.scalar.size())?));
            }
        }
        for (access, address, vectors) in stores {
            for (part, vector) in parts_of(access, self.length).zip(vectors) {
                self.guards.append_to(self.current, Op::Store(part, Barrier::None), Num::I64, &[address, vector]);
            }
        }
        Some(())
    }

    /// The smallest lane that holds all of these integers, if that is smaller than they are.
    fn narrow_lane(&self, values: &[Value]) -> Option<Lane> {
        let (graph, header) = (&*self.guards.graph, self.guards.counted.cycle.header);
        let fits = |lane: &Lane| {
            let (least, most) = bounds_of(*lane);
            values.iter().all(|&value| {
                let range = (graph[value].num == Num::I32).then(|| self.facts.range(graph, header, value, 0));
                range.is_some_and(|range| least <= range.0 && range.1 <= most)
            })
        };
        [Lane::U8, Lane::I8, Lane::U16, Lane::I16].into_iter().filter(|lane| lane.size() >= self.least_size).find(fits)
    }

    fn shift(&mut self, op: BinaryOp, args: &[Value], size: u32) -> Option<Values> {
        let count = self.is_fixed(args[1]).then(|| self.guards.fixed(args[1]))??;
        let whole = lane_of(self.guards.graph[args[0]].num.scalar().size(), op == BinaryOp::Shr);
        let narrow = match op {
            BinaryOp::Shl => Some(lane_of(size, false)),
            _ => self.narrow_lane(&args[..1]).filter(|lane| lane.is_unsigned() || op == BinaryOp::Shr),
        };
        let is_within = |lane: &Lane| {
            self.guards.graph.number(count).is_some_and(|it| (0..8 * i64::from(lane.size())).contains(&it))
        };
        let lane = narrow.filter(is_within).unwrap_or(whole);
        let (operands, counts) = (self.lanes(args[0], lane.size())?, self.repeated(count, lane.size()));
        let shifted = self.each(if op == BinaryOp::Shl { Shl } else { Shr }, lane, &[&operands, &counts]);
        Some(self.resize(shifted, lane, size))
    }

    /// All ones in the turns in which a condition holds, with the size of those lanes.
    fn compare(&mut self, cond: Cond, num: Num, [a, b]: [Value; 2]) -> Option<(Values, u32)> {
        let (a, b) = (self.resolve(a), self.resolve(b));
        let is_unordered = matches!(cond, Cond::LtU | Cond::LeU | Cond::GtU | Cond::GeU);
        if cond == Cond::Ne || (is_unordered && num.is_float()) {
            let (opposite, size) = self.compare(cond.negated(num), num, [a, b])?;
            return Some((self.each(Not, lane_of(size, true), &[&opposite]), size));
        }
        let mut lane = self.narrow_lane(&[a, b]);
        // What bytes are compared with is nearly always a byte too, though nothing here says so.
        if let (None, Some(fixed)) =
            (lane, [a, b].into_iter().find(|&it| self.is_fixed(it) && self.guards.graph.number(it).is_none()))
        {
            lane = self.narrow_lane(&[if fixed == a { b } else { a }]);
            if let Some((least, most)) = lane.map(bounds_of) {
                let above_least =
                    self.guards.fixed(fixed).map(|fixed| self.guards.with(BinaryOp::Sub, fixed, least))?;
                self.guards.require_with(Cond::LeU, above_least, most - least)?;
            }
        }
        let lane = lane.unwrap_or(Lane::of(num.scalar()));
        let lane = if is_unordered { lane.integer(false) } else { lane };
        let (a, b) = (self.lanes(a, lane.size())?, self.lanes(b, lane.size())?);
        let mask = match cond {
            Cond::Lt | Cond::LtU => self.each(Lt, lane, &[&a, &b]),
            Cond::Le | Cond::LeU => self.each(Le, lane, &[&a, &b]),
            Cond::Gt | Cond::GtU => self.each(Lt, lane, &[&b, &a]),
            Cond::Ge | Cond::GeU => self.each(Le, lane, &[&b, &a]),
            Cond::Eq | Cond::Ne => self.each(Eq, lane, &[&a, &b]),
        };
        Some((mask, lane.size()))
    }

    fn mask(&mut self, cond: Cond, num: Num, args: [Value; 2], size: u32) -> Option<Values> {
        self.compare(cond, num, args).map(|(mask, from)| self.resize(mask, lane_of(from, true), size))
    }

    fn combine(&mut self, op: VectorOp, lane: Lane, mut vectors: Values) -> Value {
        while vectors.len() > 1 {
            vectors = vectors.chunks(2).map(|pair| self.op(op, lane, pair)).collect();
        }
        vectors[0]
    }

    pub fn leave_if_any(&mut self, cond: Cond, num: Num, args: [Value; 2], edge: Edge) -> Option<()> {
        // The processor can tell only that lanes are equal.
        let (cond, op, none) = if cond == Cond::Ne { (Cond::Eq, And, 0xFFFF) } else { (cond, Or, 0) };
        let all = self.compare(cond, num, args).map(|(mask, _)| self.combine(op, Lane::U8, mask))?;
        let (bits, graph) = (self.op(SignBits, Lane::U8, &[all]), &mut *self.guards.graph);
        let (next, none) = (graph.add_block(graph[self.current].weight), graph.int(Num::I32, none));
        let end = Terminator::new(Exit::Branch(Cond::Ne, Num::I32), &[bits, none], [edge, Edge::to(next)]);
        graph[std::mem::replace(&mut self.current, next)].end = end;
        Some(())
    }

    /// Whether a value is made from one of the header's parameters, by the operations that a reduction may have.
    fn comes_from(&self, value: Value, param: Value, depth: u32) -> bool {
        let node = self.node(value);
        let parts = match node.op {
            Op::Binary(..) => &node.args[..],
            Op::Select(..) => &node.args[2..],
            _ => &[],
        };
        self.resolve(value) == param || (depth < 6 && parts.iter().any(|&part| self.comes_from(part, param, depth + 1)))
    }

    /// The operation by which an integer gathers, if it looks as though it does. Whether it does so alone is found out
    /// later, when any other use of it asks for its lanes in vain.
    pub fn kind_of_reduction(&self, param: Value, next: Value) -> Option<(VectorOp, Lane)> {
        let (node, num) = (self.node(next), self.guards.graph[param].num);
        let lane = matches!(num, Num::I32 | Num::I64).then(|| Lane::of(num.scalar()))?;
        match (node.op, &node.args[..]) {
            (Op::Binary(BinaryOp::Add | BinaryOp::Sub, _), _) => Some((Add, lane)),
            (Op::Binary(BinaryOp::And, _), _) => Some((And, lane)),
            (Op::Binary(BinaryOp::Or, _), _) => Some((Or, lane)),
            (Op::Binary(BinaryOp::Xor, _), _) => Some((Xor, lane)),
            (Op::Select(cond, _), &[a, b, x, y])
                if [a, b].contains(&param) && ([a, b] == [x, y] || [a, b] == [y, x]) =>
            {
                let is_less = matches!(cond, Cond::Lt | Cond::Le | Cond::LtU | Cond::LeU);
                let lane = lane.integer(matches!(cond, Cond::Lt | Cond::Le | Cond::Gt | Cond::Ge));
                (!matches!(cond, Cond::Eq | Cond::Ne)).then_some((if is_less == (a == x) { Min } else { Max }, lane))
            }
            (Op::Select(..), &[_, _, x, y]) => self
                .kind_of_reduction(param, if x == param { y } else { x })
                .filter(|&(op, _)| !matches!(op, Min | Max)),
            _ => None,
        }
    }

    /// What a reduction's vector starts as, given what the integer does.
    pub fn neutral(&mut self, op: VectorOp, lane: Lane, start: Value) -> Value {
        match op {
            Min | Max => self.splat(self.guards.last, start, lane.size())[0],
            _ => self.constant(if op == And { -1 } else { 0 }, lane.size())[0],
        }
    }

    /// Takes what the turns bring to a reduction into its vector.
    pub fn gather(
        &mut self,
        param: Value,
        next: Value,
        (op, lane): (VectorOp, Lane),
        gathered: Value,
    ) -> Option<Value> {
        let brought = match op {
            Min | Max => {
                self.lanes(self.node(next).args[..2].iter().copied().find(|&arg| arg != param)?, lane.size())?
            }
            _ => self.brought(param, next, op, lane)?,
        };
        let all = self.combine(op, lane, brought);
        Some(self.op(op, lane, &[gathered, all]))
    }

    /// What a value would be if the reduction's parameter were neutral.
    fn brought(&mut self, param: Value, value: Value, op: VectorOp, lane: Lane) -> Option<Values> {
        let (node, size) = (self.node(value), lane.size());
        match (node.op, op) {
            _ if self.resolve(value) == param => Some(self.constant(if op == And { -1 } else { 0 }, size)),
            _ if !self.comes_from(value, param, 0) => None,
            (Op::Select(cond, num), _) => {
                let (a, b) =
                    (self.brought(param, node.args[2], op, lane)?, self.brought(param, node.args[3], op, lane)?);
                self.mask(cond, num, [node.args[0], node.args[1]], size)
                    .map(|mask| self.each(Select, lane, &[&mask, &a, &b]))
            }
            (Op::Binary(BinaryOp::Sub, _), Add) => {
                let (earlier, other) = (self.brought(param, node.args[0], op, lane)?, self.lanes(node.args[1], size)?);
                Some(self.each(Sub, lane, &[&earlier, &other]))
            }
            (Op::Binary(BinaryOp::Add, _), Add)
            | (Op::Binary(BinaryOp::And, _), And)
            | (Op::Binary(BinaryOp::Or, _), Or)
            | (Op::Binary(BinaryOp::Xor, _), Xor) => {
                let chain = usize::from(!self.comes_from(node.args[0], param, 0));
                let other = self.lanes(node.args[1 - chain], size)?;
                if node.args[chain] == param {
                    return Some(other);
                }
                self.brought(param, node.args[chain], op, lane).map(|earlier| self.each(op, lane, &[&earlier, &other]))
            }
            _ => None,
        }
    }
}

/// The accesses of whole vectors that stand for one in each of so many turns.
fn parts_of(access: Access, turns: u32) -> impl Iterator<Item = Access> {
    let offsets = (0..turns * access.scalar.size()).step_by(16);
    offsets.map(move |offset| Access { scalar: Scalar::V128, offset: access.offset + offset as i32, ..access })
}
