//! Constant folding and algebraic simplification: rewrites that look at one node and the definitions of its arguments.
//!
//! The builder runs each node through [`simplify`] as it makes it, and value numbering does so again once the arguments
//! are better known. A node that stays is left in a canonical form, so that equal computations look equal: a constant is on
//! the right, a subtraction of one is an addition, and constant offsets are folded into the access that uses them.
//! Nothing here knows where in the graph a node is. What depends on that is in `facts`.

use super::lanes::simplify_vector;
use crate::graph::{Access, Barrier, Graph, Node, Op, Region, Value};
use ilrun_ir::{BinaryOp, Cond, LOCALLOC_ALIGNMENT, Num, Operand, UnaryOp};
use ilrun_vm::{NULL_PAGE_SIZE, Scalar, Ty, offsets};

/// Gives a value that can stand for the node, or else leaves the node in its canonical form.
/// For a node that turns out to do nothing, any value stands.
pub fn simplify(graph: &mut Graph, node: &mut Node) -> Option<Value> {
    let first = node.args.first().copied();
    match node.op {
        Op::Unary(op, num) => unary(graph, node, op, num),
        Op::Binary(op, num) => binary(graph, node, op, num),
        Op::Vector(op, lane) => simplify_vector(graph, node, op, lane),
        Op::Compare(cond, num) => {
            let mut test = (cond, num);
            let known = decide(graph, &mut test, &mut node.args);
            node.op = Op::Compare(test.0, test.1);
            known.map(|holds| graph.int(Num::I32, holds.into()))
        }
        Op::Check(cond, num, fault) => {
            let mut test = (cond, num);
            let known = decide(graph, &mut test, &mut node.args);
            node.op = Op::Check(test.0, test.1, fault);
            first.filter(|_| known == Some(false))
        }
        Op::Interior(offset, region) => {
            let (base, offset, region) = fold_address(graph, node.args[0], offset, region);
            (node.op, node.args[0]) = (Op::Interior(offset, region), base);
            (offset == 0 && matches!(graph[base].op, Op::Slot(_) | Op::Const(Operand::Data(..)))).then_some(base)
        }
        Op::Load(access) if access.region == Region::Immutable => immutable(graph, node.args[0], access),
        Op::Load(access) => {
            node.op = Op::Load(fold_access(graph, &mut node.args[0], access));
            None
        }
        Op::Store(access, barrier) => {
            let access = fold_access(graph, &mut node.args[0], access);
            // A constant is null, or is an object that something else keeps alive for as long as the method.
            let is_lasting = |bits| bits == 0 || !graph.positions.first().is_some_and(|it| it.method.is_collectible());
            let barrier = match access.region {
                _ if barrier == Barrier::None || graph.bits(node.args[1]).is_some_and(is_lasting) => Barrier::None,
                Region::Slot | Region::Frame | Region::Thread => Barrier::None,
                Region::Field | Region::Inside | Region::Element | Region::Static => Barrier::Heap,
                Region::Immutable | Region::Volatile | Region::Unknown => barrier,
            };
            node.op = Op::Store(access, barrier);
            None
        }
        Op::Cast { ty, throws } => {
            let actual = exact_type(graph, node.args[0]);
            match (actual.map(|actual| actual.casts_to(ty)), graph[node.args[0]].op) {
                (Some(Ok(true)), _) | (_, Op::Const(Operand::Const(0))) => first,
                (Some(Ok(false)), _) if actual?.has_blanks() || ty.has_blanks() => None,
                (Some(Ok(false)), _) if !throws && !actual?.leaves_cast_to_object(ty) => Some(graph.int(Num::I64, 0)),
                (_, Op::Cast { ty: earlier, .. }) if earlier == ty => first,
                _ => first.filter(|_| ty == ty.runtime().core().object),
            }
        }
        Op::CheckBox(ty) => {
            first.filter(|_| known_type(graph, node.args[1]).is_some_and(|actual| actual.unboxes_to(ty)))
        }
        Op::CheckElement => {
            let element = exact_type(graph, node.args[0]).and_then(Ty::element_type);
            let fits = |element: Ty| {
                element == element.runtime().core().object
                    || exact_type(graph, node.args[1]).is_some_and(|value| value.casts_to(element).unwrap_or(false))
            };
            first.filter(|_| {
                element.is_some_and(fits)
                    || graph.bits(node.args[1]) == Some(0)
                    || is_element_of(graph, node.args[1], node.args[0])
            })
        }
        Op::TypeObject => known_type(graph, node.args[1])?
            .object()
            .ok()
            .map(|object| graph.constant(Num::I64, Operand::Object(object))),
        Op::Target(method) => {
            let receiver = known_type(graph, node.args[1]).filter(|ty| !ty.has_blanks() && !method.has_blanks())?;
            let target = receiver.call_target(method).ok()?;
            Some(graph.constant(Num::I64, Operand::Method(target)))
        }
        _ => None,
    }
}

fn known_type(graph: &Graph, handle: Value) -> Option<Ty> {
    if let Op::Const(Operand::Type(ty)) = graph[handle].op { Some(ty) } else { None }
}

/// The type of an object that is certainly not null.
pub fn exact_type(graph: &Graph, object: Value) -> Option<Ty> {
    match graph[object].op {
        Op::New(ty) | Op::NewVector(ty) | Op::Exactly(ty) => Some(ty),
        Op::Const(Operand::Object(object)) => Some(object.ty()),
        _ => None,
    }
}

/// Whether a value was loaded from this very array.
fn is_element_of(graph: &Graph, value: Value, array: Value) -> bool {
    matches!(graph[value].op, Op::Load(Access { region: Region::Element, .. })) && {
        let address = &graph[graph.resolve(graph[value].args[0])];
        matches!(address.op, Op::Scaled(_)) && graph.resolve(address.args[0]) == array
    }
}

/// The argument of a node, which may have been replaced since the node was last visited.
pub fn argument(graph: &Graph, value: Value, index: usize) -> Value {
    graph.resolve(graph[value].args[index])
}

/// Whether a value is, by how it was made, an object or an address above the null page.
pub fn is_valid_address(graph: &Graph, value: Value) -> bool {
    match graph[value].op {
        Op::Slot(_)
        | Op::Thread
        | Op::Interior(..)
        | Op::Scaled(_)
        | Op::New(_)
        | Op::NewVector(_)
        | Op::Exactly(_)
        | Op::TypeObject => true,
        Op::Helper(ilrun_vm::Helper::NewString | ilrun_vm::Helper::ThreadStatics) => true,
        Op::Const(operand) => !matches!(operand, Operand::Const(_)),
        _ => false,
    }
}

fn fold_address(graph: &mut Graph, mut base: Value, mut offset: i32, mut region: Region) -> (Value, i32, Region) {
    loop {
        let (step, known) = match graph[base].op {
            Op::Interior(step, known) => (Some(step), known),
            Op::Binary(BinaryOp::Add, Num::I64) => {
                // A negative step would leave only a pointer past the object to keep it alive.
                (
                    graph
                        .number(argument(graph, base, 1))
                        .and_then(|step| i32::try_from(step).ok())
                        .filter(|&step| step >= 0),
                    Region::Unknown,
                )
            }
            Op::Slot(_) if region != Region::Volatile => return (base, offset, Region::Slot),
            Op::Const(Operand::Data(field, start)) if let Some(sum) = start.checked_add(offset) => {
                let base = graph.constant(Num::I64, Operand::Data(field, sum));
                return (base, 0, if region == Region::Volatile { region } else { Region::Static });
            }
            _ => (None, Region::Unknown),
        };
        let Some(sum) = step.and_then(|step| offset.checked_add(step)) else { return (base, offset, region) };
        (base, offset) = (argument(graph, base, 0), sum);
        if region == Region::Unknown {
            region = known;
        }
    }
}

fn fold_access(graph: &mut Graph, base: &mut Value, access: Access) -> Access {
    let (folded, offset, region) = fold_address(graph, *base, access.offset, access.region);
    *base = folded;
    Access { offset, region, ..access }
}

fn immutable(graph: &mut Graph, object: Value, access: Access) -> Option<Value> {
    if access.offset == 0 {
        return exact_type(graph, object).map(|ty| graph.constant(Num::I64, Operand::Type(ty)));
    }
    match graph[object].op {
        _ if access.offset != offsets::LENGTH as i32 => None,
        Op::Const(Operand::Object(known)) if known.ty().is_array() || known.ty() == known.runtime().core().string => {
            Some(graph.int(Num::I32, known.length() as i64))
        }
        Op::NewVector(_) => {
            let length = argument(graph, object, 0);
            match graph[length].op {
                Op::Const(Operand::Const(length)) => Some(graph.int(Num::I32, length)),
                Op::Unary(UnaryOp::ToI64 | UnaryOp::ToU64, Num::I32) => Some(argument(graph, length, 0)),
                _ => None,
            }
        }
        _ => None,
    }
}

pub const ANY: (i64, i64) = (i32::MIN as i64, i32::MAX as i64);

/// The least and greatest that a 32-bit integer can be, by how it was made.
pub fn range(graph: &Graph, value: Value) -> (i64, i64) {
    let of_scalar = |scalar| match scalar {
        Scalar::I8 => (-128, 127),
        Scalar::U8 => (0, 255),
        Scalar::I16 => (-32768, 32767),
        Scalar::U16 => (0, 65535),
        _ => ANY,
    };
    let constant = |index| graph.number(argument(graph, value, index));
    match graph[value].op {
        Op::Const(Operand::Const(bits)) => (bits, bits),
        Op::Compare(..) => (0, 1),
        Op::Load(Access { region: Region::Immutable, offset, .. }) if offset == offsets::LENGTH as i32 => (0, ANY.1),
        Op::Load(access) => of_scalar(access.scalar),
        Op::Unary(UnaryOp::ToI8, _) => of_scalar(Scalar::I8),
        Op::Unary(UnaryOp::ToU8, _) => of_scalar(Scalar::U8),
        Op::Unary(UnaryOp::ToI16, _) => of_scalar(Scalar::I16),
        Op::Unary(UnaryOp::ToU16, _) => of_scalar(Scalar::U16),
        Op::Unary(UnaryOp::PopCount | UnaryOp::LeadingZeros | UnaryOp::TrailingZeros, Num::I32) => (0, 32),
        Op::Unary(UnaryOp::ToI32 | UnaryOp::ToU32, Num::I64)
            if let Op::Unary(UnaryOp::PopCount | UnaryOp::LeadingZeros | UnaryOp::TrailingZeros, _) =
                graph[argument(graph, value, 0)].op =>
        {
            (0, 64)
        }
        Op::Binary(BinaryOp::And, _) if let Some(mask @ 0..) = constant(1) => (0, mask),
        Op::Binary(BinaryOp::ShrU, _) if let Some(count @ 1..32) = constant(1) => (0, i64::from(u32::MAX >> count)),
        Op::Binary(BinaryOp::RemU, _) if let Some(divisor @ 1..) = constant(1) => (0, divisor - 1),
        Op::Binary(BinaryOp::DivU, _) if let Some(divisor @ 2..) = constant(1) => (0, i64::from(u32::MAX) / divisor),
        _ => ANY,
    }
}

/// Whether a condition holds, or fails, for all integers in two ranges.
pub fn decide_ranges(cond: Cond, a: (i64, i64), b: (i64, i64)) -> Option<bool> {
    let always = |holds: bool, fails: bool| (holds || fails).then_some(holds);
    match cond {
        Cond::LtU | Cond::LeU | Cond::GtU | Cond::GeU if a.0 < 0 || b.0 < 0 => None,
        Cond::Eq => always(a.0 == a.1 && a == b, a.1 < b.0 || b.1 < a.0),
        Cond::Lt | Cond::LtU => always(a.1 < b.0, a.0 >= b.1),
        Cond::Le | Cond::LeU => always(a.1 <= b.0, a.0 > b.1),
        _ => decide_ranges(cond.negated(Num::I32), a, b).map(|holds| !holds),
    }
}

/// Whether a condition is known to hold. If not, it is left in its canonical form.
pub fn decide(graph: &Graph, test: &mut (Cond, Num), args: &mut [Value]) -> Option<bool> {
    if graph.bits(args[0]).is_some() && graph.bits(args[1]).is_none() {
        args.swap(0, 1);
        test.0 = test.0.swapped();
    }
    let ((cond, num), a, b) = (*test, args[0], args[1]);
    if let (Op::Const(a), Op::Const(b)) = (graph[a].op, graph[b].op) {
        return a.compare(cond, num, b);
    }
    match (graph.bits(a), graph.bits(b), graph[a].op) {
        _ if num.is_float() => None,
        _ if a == b => Some(cond.holds(num, 0, 0)),
        (_, Some(0), _) if matches!(cond, Cond::LtU | Cond::GeU) => Some(cond == Cond::GeU),
        (_, Some(0), Op::Compare(inner, inner_num)) if matches!(cond, Cond::Eq | Cond::Ne) => {
            *test = (if cond == Cond::Ne { inner } else { inner.negated(inner_num) }, inner_num);
            (args[0], args[1]) = (argument(graph, a, 0), argument(graph, a, 1));
            None
        }
        (_, Some(small), _)
            if num == Num::I64 && is_valid_address(graph, a) && (0..=NULL_PAGE_SIZE as i64).contains(&small) =>
        {
            matches!(cond, Cond::Eq | Cond::Ne | Cond::LtU | Cond::GeU | Cond::GtU)
                .then(|| cond.holds(num, i64::MAX, small))
        }
        _ if num == Num::I32 => decide_ranges(cond, range(graph, a), range(graph, b)),
        _ => None,
    }
}

/// Whether a narrowing changes no integer in a range.
pub fn keeps(op: UnaryOp, (least, most): (i64, i64)) -> bool {
    op.apply(Num::I32, least) == least && op.apply(Num::I32, most) == most
}

fn unary(graph: &mut Graph, node: &Node, op: UnaryOp, num: Num) -> Option<Value> {
    use UnaryOp::*;
    let a = node.args[0];
    match (op, graph[a].op) {
        (_, Op::Const(Operand::Const(bits))) => Some(graph.int(node.num, op.apply(num, bits))),
        (ToI8 | ToU8 | ToI16 | ToU16, _) => keeps(op, range(graph, a)).then_some(a),
        (ToI32 | ToU32, Op::Unary(ToI64 | ToU64, Num::I32)) | (Reinterpret, Op::Unary(Reinterpret, _)) => {
            Some(argument(graph, a, 0))
        }
        _ => None,
    }
}

fn binary(graph: &mut Graph, node: &mut Node, op: BinaryOp, num: Num) -> Option<Value> {
    use BinaryOp::*;
    if op.is_commutative() && !num.is_float() && matches!(graph[node.args[0]].op, Op::Const(Operand::Const(_))) {
        node.args.swap(0, 1);
    }
    let a = node.args[0];
    let Op::Const(Operand::Const(b)) = graph[node.args[1]].op else { return None };
    if let Op::Const(Operand::Const(a)) = graph[a].op {
        return op.apply(num, a, b).ok().map(|result| graph.int(num, result));
    }
    let mut rewrite = |graph: &mut Graph, op: BinaryOp, a: Value, b: i64| {
        (node.op, node.args[0], node.args[1]) =
            (Op::Binary(op, num), a, graph.int(if op.is_shift() { Num::I32 } else { num }, b));
        simplify(graph, node)
    };
    if num.is_float() {
        // The reciprocal of a power of two is exact.
        let divisor = f64::from_bits(UnaryOp::ToF64.apply(num, b) as u64);
        let is_exact = divisor.to_bits() << 12 == 0 && (1e-30..1e30).contains(&divisor.abs());
        return if op == Div && is_exact { rewrite(graph, Mul, a, num.float(1.0 / divisor)) } else { None };
    }
    let power = (b > 0 && b.count_ones() == 1).then(|| i64::from(b.trailing_zeros()));
    match (op, b, graph[a].op) {
        (Add | Sub | Or | Xor | Shl | Shr | ShrU | AddChecked | SubChecked, 0, _)
        | (Mul | Div | DivU, 1, _)
        | (And, -1, _) => Some(a),
        (Mul | And, 0, _) | (Rem | RemU, 1, _) => Some(graph.int(num, 0)),
        (Sub, ..) => rewrite(graph, Add, a, b.wrapping_neg()),
        (Mul, ..) if let Some(shift) = power => rewrite(graph, Shl, a, shift),
        (DivU, ..) if let Some(shift) = power => rewrite(graph, ShrU, a, shift),
        (RemU, ..) if power.is_some() => rewrite(graph, And, a, b - 1),
        (Div | Rem, 1.., _) if num == Num::I32 && range(graph, a).0 >= 0 => {
            rewrite(graph, if op == Div { DivU } else { RemU }, a, b)
        }
        (Add, _, Op::Binary(Add, _))
            if num == Num::I32
                && let Some(first) = graph.number(argument(graph, a, 1)) =>
        {
            rewrite(graph, Add, argument(graph, a, 0), first.wrapping_add(b))
        }
        (Add, _, Op::Slot(_) | Op::Interior(..) | Op::Const(Operand::Data(..)))
            if let Ok(offset) = i32::try_from(b) =>
        {
            *node = Node::new(Op::Interior(offset, Region::Unknown), num, &[a]);
            simplify(graph, node)
        }
        (And, _, Op::Interior(offset, _))
            if b == -i64::from(LOCALLOC_ALIGNMENT)
                && let Op::Slot(slot) = graph[argument(graph, a, 0)].op =>
        {
            graph.slots[slot].is_aligned = true;
            *node = Node::new(Op::Interior(offset & b as i32, Region::Slot), num, &[argument(graph, a, 0)]);
            simplify(graph, node)
        }
        (Add, _, Op::New(_) | Op::Exactly(_)) if b == offsets::DATA.into() => {
            *node = Node::new(Op::Interior(b as i32, Region::Inside), num, &[a]);
            None
        }
        _ => None,
    }
}
