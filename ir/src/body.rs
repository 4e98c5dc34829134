//! The IR: basic blocks of instructions over registers, each of which has a fixed place in the frame.
//!
//! It is not SSA. A register may be assigned many times, so that the interpreter can run the IR as it stands. An
//! instruction reads all its operands before it writes its result, and writes nothing if it throws. Null and bounds
//! checks are implied by the [`Place`] that an instruction names, and exceptions are edges: each block names the block
//! that an exception in it goes to. `verify` lists the rules that every body keeps.

use crate::{BinaryOp, Cond, Lane, Num, Profile, UnaryOp, VectorOp};
use cranelift_entity::{PrimaryMap, entity_impl};
use ilrun_vm::{Fault, Field, Helper, Method, NULL_PAGE_SIZE, Ptr, Repr, Rooted, Scalar, Signature, Symbol, Ty};
use smallvec::SmallVec;
use std::ops::{Range, RangeInclusive};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Reg(pub u32);
entity_impl!(Reg, "r");

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct BlockId(pub u32);
entity_impl!(BlockId, "b");

/// The IR of one method. Only the front end can make one, since both tiers trust what it says.
#[non_exhaustive]
pub struct Body {
    pub method: Method,
    pub signature: Ptr<Signature>,
    /// The arguments, then the IL's locals, then temporaries.
    pub regs: PrimaryMap<Reg, RegInfo>,
    /// The registers of the IL's locals, which start as zero.
    pub locals: Range<u32>,
    /// If not, a local without references need not start as zero.
    pub init_locals: bool,
    /// The registers, and after them [`Body::SCRATCH_SIZE`] bytes.
    pub frame_size: u32,
    /// The entry comes first.
    pub blocks: PrimaryMap<BlockId, Block>,
    /// For each of the IL's handlers, if it can be reached: where it, and its filter, begin.
    pub handlers: Vec<(Option<BlockId>, Option<BlockId>)>,
    pub profile: Ptr<Profile>,
    /// The calls that the front end replaced with their callees' bodies. They are noted only while somebody watches.
    pub spliced: Vec<Located<Method>>,
}

/// A [`Body`] without what belongs to its method.
#[derive(PartialEq)]
pub(crate) struct Draft {
    pub regs: PrimaryMap<Reg, RegInfo>,
    pub locals: Range<u32>,
    pub init_locals: bool,
    pub frame_size: u32,
    pub blocks: PrimaryMap<BlockId, Block>,
    pub handlers: Vec<(Option<BlockId>, Option<BlockId>)>,
    pub spliced: Vec<Located<Method>>,
}

#[derive(Clone, Copy, PartialEq)]
pub struct RegInfo {
    pub repr: Repr,
    pub offset: u32,
    /// More than `repr` takes, if the register is the memory of a `localloc`.
    pub size: u32,
    /// Whether it only holds entries of the evaluation stack.
    pub is_temporary: bool,
    /// Whether, moreover, no value in it outlasts the IL instruction that made it.
    pub is_scratch: bool,
    /// Whether its address is taken.
    pub is_exposed: bool,
    /// Whether that address is only ever lent to a constructor.
    pub is_transient: bool,
    /// Whether it is used as a [`Place::Local`].
    pub is_place: bool,
    /// Whether it must keep its object alive even when the method makes no more use of it.
    pub is_pinned: bool,
}

#[derive(PartialEq)]
pub struct Block {
    pub il_offset: u32,
    pub insts: Vec<Located<Inst>>,
    pub terminator: Terminator,
    /// The IL offset of the terminator.
    pub end_offset: u32,
    /// The [`Terminator::Dispatch`] that an exception here comes to first.
    pub unwind: Option<BlockId>,
    /// If IL branches back to this block, the offset of the last branch that does.
    pub loop_end: Option<u32>,
    pub is_filter: bool,
    /// Whether the evaluation stack holds anything at its end.
    pub keeps_temporaries: bool,
}

#[derive(Clone, PartialEq)]
pub struct Located<T> {
    pub il_offset: u32,
    pub item: T,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operand {
    Reg(Reg),
    /// A 32-bit integer is sign-extended, and a float is its bits.
    Const(i64),
    /// The type's handle.
    Type(Ty),
    Method(Method),
    Field(Field),
    /// An immortal object.
    Object(Rooted),
    /// An address at this distance from a static field, which may be bytes of an image.
    Data(Field, i32),
}

/// Somewhere to load from or store to. Naming it makes the checks that it needs.
#[derive(Clone, Copy, PartialEq)]
pub enum Place {
    Local {
        reg: Reg,
        offset: u32,
    },
    /// In an object, which must not be null.
    Field {
        object: Operand,
        offset: u32,
    },
    /// At any address, which must not be in the null page.
    Pointer {
        address: Operand,
        offset: u32,
    },
    Static {
        field: Field,
    },
    /// In a `T[]`, which must not be null, at a 32-bit index that must be in range.
    Element {
        array: Operand,
        index: Operand,
        size: u32,
    },
}

#[derive(Clone, PartialEq)]
pub enum Inst {
    Move {
        dst: Reg,
        src: Operand,
    },
    /// `num` is the type of the operands.
    Unary {
        op: UnaryOp,
        num: Num,
        dst: Reg,
        a: Operand,
    },
    Binary {
        op: BinaryOp,
        num: Num,
        dst: Reg,
        a: Operand,
        b: Operand,
    },
    Compare {
        cond: Cond,
        num: Num,
        dst: Reg,
        a: Operand,
        b: Operand,
    },
    /// A vector is in a register of any 16-byte struct.
    Vector {
        op: VectorOp,
        lane: Lane,
        dst: Reg,
        args: [Operand; 3],
    },
    /// Raises the fault if the condition holds. A null reference is only ever checked for in `a`.
    Check {
        cond: Cond,
        num: Num,
        a: Operand,
        b: Operand,
        fault: Fault,
    },

    Load {
        dst: Reg,
        place: Place,
        repr: Repr,
        volatile: bool,
    },
    /// Includes the write barrier, if the value holds references.
    Store {
        place: Place,
        repr: Repr,
        src: Operand,
        volatile: bool,
    },
    Clear {
        place: Place,
        repr: Repr,
    },
    AddressOf {
        dst: Reg,
        place: Place,
    },
    /// The address of item `index`, which must be below `length`, of the valid memory at `base`.
    Index {
        dst: Reg,
        base: Operand,
        index: Operand,
        length: Operand,
        size: u32,
    },
    /// Gives the old value. `expected` counts only for a compare-and-exchange.
    Atomic {
        op: AtomicOp,
        scalar: Scalar,
        dst: Reg,
        address: Operand,
        value: Operand,
        expected: Operand,
    },
    /// Orders all accesses, or all but a store before a load.
    Fence {
        full: bool,
    },

    /// A 32-bit word that never changes in an array or string, which must not be null: a length or a bound.
    Length {
        dst: Reg,
        object: Operand,
        offset: u32,
    },
    /// The type handle of an object, which must not be null.
    TypeOf {
        dst: Reg,
        object: Operand,
    },
    New {
        dst: Reg,
        ty: Ty,
    },
    /// `length` is a native integer.
    NewVector {
        dst: Reg,
        ty: Ty,
        length: Operand,
    },
    /// Gives the object if it is null or a `ty`. Otherwise throws, or gives null.
    Cast {
        dst: Reg,
        ty: Ty,
        object: Operand,
        throws: bool,
    },
    /// Gives the address of the value in a box.
    Unbox {
        dst: Reg,
        ty: Ty,
        object: Operand,
    },
    /// Stores a reference in a `T[]`, checking the array, the index and then the value's type.
    StoreChecked {
        array: Operand,
        index: Operand,
        value: Operand,
    },
    /// Runs the static constructor if that is still to do.
    Initialize {
        ty: Ty,
    },
    KeepAlive {
        object: Operand,
    },

    Call(Box<Call>),
    Helper {
        helper: Helper,
        dst: Option<Reg>,
        args: [Operand; 3],
    },
    /// Begins a handler or a filter. A `finally` also keeps where the exception is going.
    TakeException {
        exception: Reg,
        target: Option<Reg>,
    },
    /// Reads, and puts back, how much of the thread's `localloc` stack is in use.
    MarkScratch {
        dst: Reg,
    },
    ReleaseScratch {
        mark: Reg,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum AtomicOp {
    Exchange,
    CompareExchange,
    Add,
}

#[derive(Clone, PartialEq)]
pub struct Call {
    pub callee: Callee,
    pub signature: Ptr<Signature>,
    pub args: SmallVec<[Operand; 3]>,
    pub dst: Option<Reg>,
    /// Whether the caller's frame must be gone when the callee runs. A return of `dst` follows.
    pub is_tail: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Callee {
    Direct(Method),
    /// Of the first argument, which must not be null. `site` indexes [`Profile::receivers`].
    Virtual {
        method: Method,
        site: u32,
    },
    /// Invokes the first argument, which must not be null.
    Delegate {
        site: u32,
    },
    Indirect(Operand),
}

#[derive(Clone, PartialEq)]
pub enum Terminator {
    Jump(BlockId),
    Branch {
        cond: Cond,
        num: Num,
        a: Operand,
        b: Operand,
        then: BlockId,
        otherwise: BlockId,
    },
    Switch {
        value: Operand,
        cases: Vec<BlockId>,
        default: BlockId,
    },
    Return(Option<Operand>),
    EndFilter(Operand),
    /// Enters this handler if the runtime chose it; otherwise asks the next, or the caller's.
    Dispatch {
        handler: u32,
        then: BlockId,
        outer: Option<BlockId>,
    },
    /// Follows an instruction that always throws.
    Unreachable,
}

impl Operand {
    pub const ZERO: Operand = Operand::Const(0);

    /// The value of anything but a register.
    #[inline]
    pub fn bits(self) -> Option<i64> {
        Some(match self {
            Operand::Reg(_) => return None,
            Operand::Const(bits) => bits,
            Operand::Type(ty) => ty.handle() as i64,
            Operand::Method(method) => method.address() as i64,
            Operand::Field(field) => field.address() as i64,
            Operand::Object(object) => object.address() as i64,
            Operand::Data(field, offset) => field.static_address() as i64 + i64::from(offset),
        })
    }

    /// The value of a constant that is no address, and so is the same in every process.
    #[inline]
    pub fn number(self) -> Option<i64> {
        if let Operand::Const(bits) = self { Some(bits) } else { None }
    }

    /// An address as a symbol, and a distance from that.
    pub fn symbol(self) -> Option<(Symbol, i32)> {
        Some(match self {
            Operand::Reg(_) | Operand::Const(_) => return None,
            Operand::Type(ty) => (Symbol::Type(ty), (ty.handle() - ty.address()) as i32),
            Operand::Method(method) => (Symbol::Method(method), 0),
            Operand::Field(field) => (Symbol::Field(field), 0),
            Operand::Object(object) => (Symbol::Object(object), 0),
            Operand::Data(field, offset) => (Symbol::Static(field), offset),
        })
    }

    /// Whether it differs between the instantiations of a template.
    #[inline]
    pub fn has_blanks(self) -> bool {
        self.symbol().is_some_and(|(symbol, _)| symbol.has_blanks())
    }

    /// Whether a condition holds between two constants, if it would in every process and every instantiation.
    pub fn compare(self, cond: Cond, num: Num, other: Operand) -> Option<bool> {
        let is_small =
            |operand: Operand| operand.number().is_some_and(|bits| (0..=NULL_PAGE_SIZE as i64).contains(&bits));
        let is_lasting = match (self, other) {
            (Operand::Const(_), Operand::Const(_)) => true,
            (Operand::Data(a, _), Operand::Data(b, _)) if a == b => true,
            (Operand::Const(_), _) | (_, Operand::Const(_)) => is_small(self) || is_small(other),
            _ => matches!(cond, Cond::Eq | Cond::Ne) && (self == other || !(self.has_blanks() || other.has_blanks())),
        };
        self.bits().zip(other.bits()).filter(|_| is_lasting).map(|(a, b)| cond.holds(num, a, b))
    }

    fn visit(self, visit: &mut impl FnMut(Reg)) {
        if let Operand::Reg(reg) = self {
            visit(reg);
        }
    }
}

impl From<Reg> for Operand {
    fn from(reg: Reg) -> Operand {
        Operand::Reg(reg)
    }
}

impl Place {
    fn operands(self) -> [Operand; 2] {
        match self {
            Place::Local { reg, .. } => [reg.into(), Operand::ZERO],
            Place::Field { object: base, .. } | Place::Pointer { address: base, .. } => [base, Operand::ZERO],
            Place::Static { .. } => [Operand::ZERO; 2],
            Place::Element { array, index, .. } => [array, index],
        }
    }
}

/// Matches the instructions that always have one result.
macro_rules! with_result {
    ($dst:ident) => {
        Inst::Move { dst: $dst, .. }
            | Inst::Unary { dst: $dst, .. }
            | Inst::Binary { dst: $dst, .. }
            | Inst::Compare { dst: $dst, .. }
            | Inst::Vector { dst: $dst, .. }
            | Inst::Load { dst: $dst, .. }
            | Inst::AddressOf { dst: $dst, .. }
            | Inst::Index { dst: $dst, .. }
            | Inst::Atomic { dst: $dst, .. }
            | Inst::Length { dst: $dst, .. }
            | Inst::TypeOf { dst: $dst, .. }
            | Inst::New { dst: $dst, .. }
            | Inst::NewVector { dst: $dst, .. }
            | Inst::Cast { dst: $dst, .. }
            | Inst::Unbox { dst: $dst, .. }
            | Inst::MarkScratch { dst: $dst }
    };
}

impl Inst {
    /// The register that takes the result, which may be redirected.
    pub fn dst_mut(&mut self) -> Option<&mut Reg> {
        match self {
            with_result!(dst) => Some(dst),
            Inst::Call(call) => call.dst.as_mut(),
            Inst::Helper { dst, .. } => dst.as_mut(),
            _ => None,
        }
    }

    /// Visits the registers that it assigns as a whole.
    pub fn for_each_def(&self, mut visit: impl FnMut(Reg)) {
        match *self {
            Inst::Call(ref call) => call.dst.into_iter().for_each(visit),
            Inst::Helper { dst, .. } => dst.into_iter().for_each(visit),
            Inst::TakeException { exception, target } => {
                [Some(exception), target].into_iter().flatten().for_each(visit)
            }
            with_result!(dst) => visit(dst),
            _ => {}
        }
    }

    /// Visits the registers that it reads, or uses as a place.
    pub fn for_each_use(&self, mut visit: impl FnMut(Reg)) {
        let mut all = |operands: &[Operand]| operands.iter().for_each(|operand| operand.visit(&mut visit));
        match *self {
            Inst::Move { src: a, .. }
            | Inst::Unary { a, .. }
            | Inst::Length { object: a, .. }
            | Inst::TypeOf { object: a, .. }
            | Inst::NewVector { length: a, .. }
            | Inst::Cast { object: a, .. }
            | Inst::Unbox { object: a, .. }
            | Inst::KeepAlive { object: a } => all(&[a]),
            Inst::Binary { a, b, .. } | Inst::Compare { a, b, .. } | Inst::Check { a, b, .. } => all(&[a, b]),
            Inst::Load { place, .. } | Inst::Clear { place, .. } | Inst::AddressOf { place, .. } => {
                all(&place.operands())
            }
            Inst::Store { place, src, .. } => {
                all(&place.operands());
                all(&[src]);
            }
            Inst::Index { base: a, index: b, length: c, .. }
            | Inst::Atomic { address: a, value: b, expected: c, .. }
            | Inst::StoreChecked { array: a, index: b, value: c }
            | Inst::Vector { args: [a, b, c], .. }
            | Inst::Helper { args: [a, b, c], .. } => all(&[a, b, c]),
            Inst::Call(ref call) => {
                all(&call.args);
                if let Callee::Indirect(pointer) = call.callee {
                    all(&[pointer]);
                }
            }
            Inst::ReleaseScratch { mark } => all(&[mark.into()]),
            Inst::Fence { .. }
            | Inst::New { .. }
            | Inst::Initialize { .. }
            | Inst::TakeException { .. }
            | Inst::MarkScratch { .. } => {}
        }
    }
}

impl RegInfo {
    /// A plain register at the start of the frame.
    pub(crate) fn new(repr: Repr, size: u32) -> RegInfo {
        RegInfo {
            repr,
            offset: 0,
            size,
            is_temporary: false,
            is_scratch: false,
            is_exposed: false,
            is_transient: false,
            is_place: false,
            is_pinned: false,
        }
    }
}

impl Block {
    /// An empty block, which is still to be given its terminator.
    pub(crate) fn new(il_offset: u32, unwind: Option<BlockId>, is_filter: bool) -> Block {
        let (insts, terminator, end_offset) = (Vec::new(), Terminator::Unreachable, il_offset);
        Block { il_offset, insts, terminator, end_offset, unwind, loop_end: None, is_filter, keeps_temporaries: false }
    }

    /// Visits the registers that it reads or assigns.
    pub fn for_each_mention(&self, mut visit: impl FnMut(Reg)) {
        for inst in &self.insts {
            inst.item.for_each_def(&mut visit);
            inst.item.for_each_use(&mut visit);
        }
        self.terminator.for_each_use(visit);
    }

    /// The IL offsets of the loop that it is the header of.
    pub fn loop_span(&self) -> RangeInclusive<u32> {
        self.il_offset..=self.loop_end.unwrap_or(self.il_offset)
    }

    pub fn has_tail_call(&self) -> bool {
        self.insts.iter().any(|inst| matches!(&inst.item, Inst::Call(call) if call.is_tail))
    }

    pub fn ends_method(&self) -> bool {
        matches!(self.terminator, Terminator::Return(_)) || self.has_tail_call()
    }
}

impl Terminator {
    pub fn for_each_use(&self, mut visit: impl FnMut(Reg)) {
        match *self {
            Terminator::Branch { a, b, .. } => [a, b].into_iter().for_each(|operand| operand.visit(&mut visit)),
            Terminator::Switch { value, .. } | Terminator::Return(Some(value)) | Terminator::EndFilter(value) => {
                value.visit(&mut visit);
            }
            _ => {}
        }
    }

    pub fn successors(&self) -> SmallVec<[BlockId; 2]> {
        match *self {
            Terminator::Jump(target) => smallvec::smallvec![target],
            Terminator::Branch { then, otherwise, .. } => smallvec::smallvec![then, otherwise],
            Terminator::Switch { ref cases, default, .. } => cases.iter().copied().chain([default]).collect(),
            Terminator::Dispatch { then, outer, .. } => [then].into_iter().chain(outer).collect(),
            Terminator::Return(_) | Terminator::EndFilter(_) | Terminator::Unreachable => SmallVec::new(),
        }
    }
}

impl Body {
    /// Room at the end of every frame for the interpreter's own use, which a filter needs in compiled frames too.
    pub const SCRATCH_SIZE: u32 = 24;

    /// Where that room starts.
    #[inline]
    pub fn scratch(&self) -> u32 {
        self.frame_size - Body::SCRATCH_SIZE
    }

    #[inline]
    pub fn reg(&self, reg: Reg) -> &RegInfo {
        &self.regs[reg]
    }

    #[inline]
    pub fn block(&self, block: BlockId) -> &Block {
        &self.blocks[block]
    }

    pub fn block_ids(&self) -> impl DoubleEndedIterator<Item = BlockId> + use<> {
        self.blocks.keys()
    }

    pub fn has_filters(&self) -> bool {
        self.handlers.iter().any(|(_, filter)| filter.is_some())
    }

    /// A measure of how much work it is to compile.
    pub fn size(&self) -> usize {
        self.blocks.values().map(|block| block.insts.len() + 1).sum()
    }
}
