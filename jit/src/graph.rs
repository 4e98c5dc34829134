//! The SSA form that the optimiser works on.
//!
//! Each node defines at most one value, and is named by it. Blocks take parameters in place of phis, and each edge carries
//! the arguments. Constants, the addresses of stack slots and the thread *float*: they belong to no block, and may be used
//! anywhere. Memory is not in SSA form. A block's nodes run in order, and [`Op`] says what each may read, write or throw.
//!
//! Every check is a node of its own, so a load or a division that has been built cannot fail. A node that may throw inside
//! a protected region comes first in its block, which an [`Exit::Try`] leads to. The edge to the handler thus leaves from
//! before the node, and nothing that the node computes or proves reaches the handler.
//!
//! Nodes keep no lists of their uses. A pass replaces a node by turning it into an [`Op::Alias`], and `cleanup` then
//! rewrites the uses. `verify` lists the rules that every pass must keep.

use crate::assumptions::Assumptions;
use cranelift_entity::{EntitySet, PrimaryMap, entity_impl};
use ilrun_ir::{AtomicOp, BinaryOp, Cond, Lane, Num, Operand, UnaryOp, Vector, VectorOp};
use ilrun_vm::events::Inlining;
use ilrun_vm::{Fault, Helper, Method, Probe, Ptr, Scalar, Signature, Ty};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::fmt;
use std::ops::{Index, IndexMut};

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Value(u32);
entity_impl!(Value, "v");

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct BlockRef(u32);
entity_impl!(BlockRef, "b");

/// Its parameters are the function's argument registers, and no edge leads to it.
pub const ENTRY: BlockRef = BlockRef(0);

/// Memory in the function's frame. In this crate a *slot* is always one of these.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct StackSlot(u32);
entity_impl!(StackSlot, "s");

pub type Values = SmallVec<[Value; 4]>;

#[derive(Default)]
pub struct Graph {
    pub nodes: PrimaryMap<Value, Node>,
    pub blocks: PrimaryMap<BlockRef, Block>,
    pub slots: PrimaryMap<StackSlot, StackSlotData>,
    pub positions: Vec<Position>,
    /// The types of the function's result registers.
    pub results: Vec<Num>,
    /// Whether it is the code of one loop.
    pub is_loop: bool,
    /// The slot that holds the address of locals in the interpreter's layout, if there are any.
    pub locals_slot: Option<StackSlot>,
    /// In debuggable code, the slot of each argument and local, and its offset there.
    pub variables: Vec<(StackSlot, i32)>,
    pub inlining: Vec<Inlining>,
    pub assumptions: Assumptions,
    /// Whether it is quick code that has left out what optimised code would inline.
    pub is_provisional: bool,
    /// The blocks that poll, once the optimiser has done.
    pub polls: EntitySet<BlockRef>,
    /// The headers of the loops that end too soon to need a poll.
    pub bounded_loops: EntitySet<BlockRef>,
    /// The loads that were moved to where their object may be of another type. Nothing may be read through those.
    pub speculated: EntitySet<Value>,
    /// The calls that are to preserve every register where that is cheap, and those that are to even where it is dear.
    pub seldom_calls: EntitySet<Value>,
    pub rare_calls: EntitySet<Value>,
    /// Whether lowering is to choose by weight which values keep their registers across calls.
    pub spares_registers: bool,
    /// In a function with loops, the values that outlast their blocks. Calls and their results deal in copies of these.
    pub lasting: EntitySet<Value>,
    constants: FxHashMap<(Op, Num), Value>,
}

/// A place in a method that may have been inlined.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub struct Position {
    pub method: Method,
    pub il_offset: u32,
    /// The number, within the function, of this method's first handler.
    pub first_handler: u32,
    /// Where it was inlined.
    pub caller: Option<u32>,
}

pub struct StackSlotData {
    pub size: u32,
    /// Whether something reads it that the graph does not show.
    pub is_observed: bool,
    /// Whether what it holds matters only to the call that is given its address.
    pub is_transient: bool,
    /// Whether it is aligned for `localloc`, and not just to a word.
    pub is_aligned: bool,
}

#[derive(Clone)]
pub struct Node {
    pub op: Op,
    pub args: Values,
    /// The type of its value, if it has one.
    pub num: Num,
    /// An index into [`Graph::positions`], for a node that calls or throws.
    pub position: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    Const(Operand),
    VectorConst(Vector),
    /// The address of a slot, and of the thread.
    Slot(StackSlot),
    Thread,
    Param(BlockRef),
    /// Has been replaced by another value.
    Alias(Value),
    /// Its argument, where that is known to be exactly of this type.
    Exactly(Ty),

    Unary(UnaryOp, Num),
    /// A division's operands have been checked.
    Binary(BinaryOp, Num),
    Compare(Cond, Num),
    Vector(VectorOp, Lane),
    /// The third argument if the first two meet the condition, else the fourth.
    Select(Cond, Num),
    Check(Cond, Num, Fault),
    /// A valid address at an offset from another, and the region that it is in.
    Interior(i32, Region),
    /// A valid address: a base plus this size times an unsigned 32-bit index.
    Scaled(u32),

    Load(Access),
    Store(Access, Barrier),
    /// Copies, or zeroes, this many bytes between valid addresses, with no barrier.
    Copy(u32),
    Zero(u32),
    Atomic(AtomicOp, Scalar),
    Fence(bool),
    /// Uses an object, and does nothing.
    KeepAlive,
    /// Takes this much of the thread's fuel, and reports its argument if that runs out. The program cannot notice.
    Probe(Probe, u16),

    New(Ty),
    NewVector(Ty),
    Cast {
        ty: Ty,
        throws: bool,
    },
    /// Checks that a box holds this type.
    CheckBox(Ty),
    /// Checks that an array may hold a value.
    CheckElement,
    Initialize(Ty),
    /// The `RuntimeType` of an object, given it and its type.
    TypeObject,
    /// What a virtual call enters, given the receiver and its type.
    Target(Method),

    /// Calls the method that is its first argument, with argument registers. Results follow.
    Call(SignatureRef),
    Result(u32),
    /// Calls a C function that has no effects.
    Leaf(usize),
    /// Calls one that may read and write memory, but neither throws nor collects.
    Foreign(usize),
    Helper(Helper),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct SignatureRef(pub Ptr<Signature>);

impl fmt::Debug for SignatureRef {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:?}", self.0.parameters)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Access {
    pub scalar: Scalar,
    pub offset: i32,
    pub region: Region,
}

/// What sort of memory an access is to, which tells what it cannot alias.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Region {
    /// An object's type, or an array's length or bounds.
    Immutable,
    /// A field of the object that is the base.
    Field,
    /// Within the object that is the base, which may be an array.
    Inside,
    Element,
    Static,
    Slot,
    /// The interpreter frame that the function took over.
    Frame,
    /// The thread's own fields. These accesses stay as they are, and alias nothing else.
    Thread,
    /// Is neither merged nor moved, and nothing is moved across it.
    Volatile,
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Barrier {
    None,
    /// The address is known to be in the heap.
    Heap,
    Anywhere,
}

pub struct Block {
    pub params: Vec<Value>,
    pub nodes: Vec<Value>,
    pub end: Terminator,
    /// How often it is expected to run, for each entry to the function. Zero is cold.
    pub weight: f32,
}

#[derive(Clone, Default)]
pub struct Terminator {
    pub exit: Exit,
    pub args: Values,
    pub edges: SmallVec<[Edge; 2]>,
    /// How often a branch takes its first edge, if that is known.
    pub share: Option<f32>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Exit {
    Jump,
    /// Takes the first edge if the condition holds.
    Branch(Cond, Num),
    /// The last edge is the default.
    Switch,
    /// Takes the first edge, to a block that begins with this node. If the node throws, control goes along the second.
    Try(Value),
    Return,
    TailCall(SignatureRef),
    #[default]
    Unreachable,
}

#[derive(Clone, PartialEq, Eq)]
pub struct Edge {
    pub to: BlockRef,
    pub args: Values,
}

impl Edge {
    pub fn to(block: BlockRef) -> Edge {
        Edge { to: block, args: Values::new() }
    }
}

impl Terminator {
    pub fn new(exit: Exit, args: &[Value], edges: impl IntoIterator<Item = Edge>) -> Terminator {
        Terminator { exit, args: args.into(), edges: edges.into_iter().collect(), share: None }
    }

    pub fn with_share(self, share: Option<f32>) -> Terminator {
        Terminator { share, ..self }
    }

    pub fn jump(edge: Edge) -> Terminator {
        Terminator::new(Exit::Jump, &[], [edge])
    }

    /// The edge that an exception takes, if this is a `Try`.
    pub fn handler(&self) -> Option<&Edge> {
        matches!(self.exit, Exit::Try(_)).then(|| &self.edges[1])
    }

    pub fn uses(&self) -> impl Iterator<Item = Value> {
        self.args.iter().chain(self.edges.iter().flat_map(|edge| &edge.args)).copied()
    }

    pub fn uses_mut(&mut self) -> impl Iterator<Item = &mut Value> {
        self.args.iter_mut().chain(self.edges.iter_mut().flat_map(|edge| &mut edge.args))
    }
}

impl Node {
    pub fn new(op: Op, num: Num, args: &[Value]) -> Node {
        Node { op, args: args.into(), num, position: 0 }
    }
}

impl Op {
    /// Whether it belongs to no block.
    pub fn floats(self) -> bool {
        matches!(self, Op::Const(_) | Op::VectorConst(_) | Op::Slot(_) | Op::Thread)
    }

    /// Whether other nodes may use it. Only a [`Op::Result`] uses a call.
    pub fn has_value(self) -> bool {
        use Op::*;
        let is_check = matches!(self, Check(..) | CheckBox(_) | CheckElement | Initialize(_));
        !is_check && !matches!(self, Store(..) | Copy(_) | Zero(_) | Fence(_) | KeepAlive | Probe(..) | Call(_))
    }

    pub fn may_throw(self) -> bool {
        match self {
            Op::Binary(op, _) => op.checks_overflow(),
            Op::Check(..) | Op::New(_) | Op::NewVector(_) | Op::Cast { .. } | Op::CheckBox(_) | Op::CheckElement => {
                true
            }
            Op::Initialize(_) | Op::TypeObject | Op::Target(_) | Op::Call(_) | Op::Helper(_) => true,
            _ => false,
        }
    }

    /// Whether it may be dropped if its value is not used.
    pub fn is_removable(self) -> bool {
        match self {
            Op::Load(access) => access.region != Region::Volatile,
            Op::New(ty) => !ty.has_finalizer(),
            Op::Cast { throws, .. } => !throws,
            Op::TypeObject | Op::Helper(Helper::ThreadStatics) => true,
            Op::Store(..) | Op::Copy(_) | Op::Zero(_) | Op::Atomic(..) | Op::Fence(_) | Op::Foreign(_) => false,
            Op::KeepAlive | Op::Probe(..) => false,
            _ => !self.may_throw(),
        }
    }

    /// Whether running it again with the same arguments gives the same value, and changes nothing.
    pub fn is_repeatable(self) -> bool {
        match self {
            Op::Load(access) => access.region == Region::Immutable,
            Op::Unary(..) | Op::Binary(..) | Op::Compare(..) | Op::Vector(..) | Op::Select(..) | Op::Check(..) => true,
            Op::Interior(..) | Op::Scaled(_) | Op::Leaf(_) | Op::Helper(Helper::ThreadStatics) => true,
            Op::Cast { .. }
            | Op::CheckBox(_)
            | Op::CheckElement
            | Op::Initialize(_)
            | Op::TypeObject
            | Op::Target(_) => true,
            _ => false,
        }
    }

    /// Whether it may change any memory that the program can read.
    pub fn clobbers_memory(self) -> bool {
        match self {
            Op::Load(access) | Op::Store(access, _) => access.region == Region::Volatile,
            Op::Helper(helper) => !matches!(helper, Helper::ThreadStatics | Helper::NewString | Helper::BoxNullable),
            Op::Copy(_) | Op::Zero(_) | Op::Atomic(..) | Op::Fence(_) | Op::Initialize(_) | Op::Call(_) => true,
            Op::Foreign(_) => true,
            _ => false,
        }
    }
}

impl Graph {
    /// Adds a node that is in no block yet.
    pub fn add(&mut self, node: Node) -> Value {
        self.nodes.push(node)
    }

    fn intern(&mut self, op: Op, num: Num) -> Value {
        let next = self.nodes.next_key();
        let value = *self.constants.entry((op, num)).or_insert(next);
        if value == next {
            self.add(Node::new(op, num, &[]));
        }
        value
    }

    pub fn constant(&mut self, num: Num, operand: Operand) -> Value {
        self.intern(Op::Const(operand), num)
    }

    pub fn vector_constant(&mut self, bytes: Vector) -> Value {
        self.intern(Op::VectorConst(bytes), Num::V128)
    }

    pub fn int(&mut self, num: Num, bits: i64) -> Value {
        match num {
            Num::V128 => self.vector_constant(VectorOp::from_scalar(bits)),
            Num::I32 => self.constant(num, Operand::Const((bits as i32).into())),
            _ => self.constant(num, Operand::Const(bits)),
        }
    }

    pub fn vector(&self, value: Value) -> Option<Vector> {
        if let Op::VectorConst(bytes) = self[value].op { Some(bytes) } else { None }
    }

    /// The value of a constant that is no address. Only such a value may become part of the code.
    pub fn number(&self, value: Value) -> Option<i64> {
        if let Op::Const(operand) = self[value].op { operand.number() } else { None }
    }

    pub fn bits(&self, value: Value) -> Option<i64> {
        if let Op::Const(operand) = self[value].op { operand.bits() } else { None }
    }

    /// Adds a slot, and gives its address.
    pub fn add_slot(&mut self, size: u32, is_observed: bool) -> Value {
        let slot = self.slots.push(StackSlotData { size, is_observed, is_transient: false, is_aligned: false });
        self.add(Node::new(Op::Slot(slot), Num::I64, &[]))
    }

    /// Adds a slot that only one call needs, and gives its address.
    pub fn add_transient_slot(&mut self, size: u32) -> Value {
        let address = self.add_slot(size, false);
        self.slots.last_mut().expect("added just above").1.is_transient = true;
        address
    }

    pub fn add_block(&mut self, weight: f32) -> BlockRef {
        self.blocks.push(Block { params: Vec::new(), nodes: Vec::new(), end: Terminator::default(), weight })
    }

    /// Adds a block that passes its parameters on to another. No edge leads to it yet.
    pub fn add_block_before(&mut self, next: BlockRef, weight: f32) -> BlockRef {
        let block = self.add_block(weight);
        let args = self[next].params.clone().into_iter().map(|param| self.add_param(block, self[param].num)).collect();
        self[block].end = Terminator::jump(Edge { to: next, args });
        block
    }

    pub fn add_param(&mut self, block: BlockRef, num: Num) -> Value {
        let param = self.add(Node::new(Op::Param(block), num, &[]));
        self[block].params.push(param);
        param
    }

    /// A block's parameters, and then its nodes.
    pub fn values_of(&self, block: BlockRef) -> impl Iterator<Item = Value> {
        self[block].params.iter().chain(&self[block].nodes).copied()
    }

    /// Turns a block's `Try` into a jump if its node has gone or can no longer throw, and tells whether it did.
    pub fn drop_idle_try(&mut self, block: BlockRef) -> bool {
        let end = &self[block].end;
        let Exit::Try(node) = end.exit else { return false };
        let is_idle = self[end.edges[0].to].nodes.first() != Some(&node) || !self[node].op.may_throw();
        if is_idle {
            self[block].end = Terminator::jump(end.edges[0].clone());
        }
        is_idle
    }

    pub fn replace(&mut self, old: Value, new: Value) {
        self[old].op = Op::Alias(new);
        self[old].args.clear();
    }

    /// The value that stands for this one now.
    pub fn resolve(&self, value: Value) -> Value {
        resolve(&self.nodes, value)
    }

    pub fn resolve_args(&mut self, value: Value) {
        for index in 0..self[value].args.len() {
            self[value].args[index] = self.resolve(self[value].args[index]);
        }
    }

    pub fn resolve_end(&mut self, block: BlockRef) {
        self.blocks[block].end.uses_mut().for_each(|value| *value = resolve(&self.nodes, *value));
    }
}

fn resolve(nodes: &PrimaryMap<Value, Node>, mut value: Value) -> Value {
    while let Op::Alias(other) = nodes[value].op {
        value = other;
    }
    value
}

macro_rules! index_by {
    ($($id:ty => $field:ident: $item:ty),*) => {$(
        impl Index<$id> for Graph {
            type Output = $item;
            fn index(&self, id: $id) -> &$item {
                &self.$field[id]
            }
        }

        impl IndexMut<$id> for Graph {
            fn index_mut(&mut self, id: $id) -> &mut $item {
                &mut self.$field[id]
            }
        }
    )*};
}
index_by!(Value => nodes: Node, BlockRef => blocks: Block);
