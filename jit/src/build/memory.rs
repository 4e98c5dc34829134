//! Places, and the loads and stores of scalars and structs.
//!
//! A small struct is copied field by field, so that the optimiser can later keep each field in a register.

use super::Builder;
use super::flow::Home;
use crate::graph::{Access, Barrier, Op, Region, Value, Values};
use ilrun_ir::{Cond, Num, Operand, Place, Reg};
use ilrun_vm::{Fault, Helper, NULL_PAGE_SIZE, Piece, Repr, Scalar, Ty, offsets};

/// A struct with more fields than this is copied as bytes.
const MAX_FIELDS: usize = 16;

/// A place that has passed its checks.
#[derive(Clone, Copy)]
pub(super) struct Address {
    pub base: Value,
    pub offset: i32,
    pub region: Region,
}

impl Address {
    /// Simplification works the region out, where the pointer tells.
    pub fn of(pointer: Value) -> Address {
        Address { base: pointer, offset: 0, region: Region::Unknown }
    }

    pub fn plus(self, offset: u32) -> Address {
        Address { offset: self.offset + offset as i32, ..self }
    }

    fn access(self, scalar: Scalar) -> Access {
        Access { scalar, offset: self.offset, region: self.region }
    }
}

impl Builder<'_> {
    /// Where a register that is in memory lives.
    pub(super) fn home(&mut self, reg: Reg) -> Address {
        let info = *self.scope().body.reg(reg);
        if self.scope().flow.home(reg) == Home::Frame {
            return self.in_frame(info.offset);
        }
        let base = self.scope().values[reg].unwrap_or_else(|| self.graph.add_slot(info.size, info.is_pinned));
        self.scope().values[reg] = Some(base);
        Address { base, offset: 0, region: Region::Slot }
    }

    pub(super) fn home_pointer(&mut self, reg: Reg) -> Value {
        let address = self.home(reg);
        self.pointer(address)
    }

    pub(super) fn pointer(&mut self, address: Address) -> Value {
        let region = if address.region == Region::Field { Region::Inside } else { address.region };
        self.node(Op::Interior(address.offset, region), Num::I64, &[address.base])
    }

    pub(super) fn check(&mut self, cond: Cond, a: Value, b: Value, fault: Fault) {
        self.effect(Op::Check(cond, self.graph[a].num, fault), &[a, b]);
    }

    /// An object that has been checked not to be null.
    pub(super) fn object(&mut self, operand: Operand) -> Value {
        let object = self.read(operand, Num::I64);
        self.check_not_null(object);
        object
    }

    pub(super) fn check_not_null(&mut self, object: Value) {
        let null = self.graph.int(Num::I64, 0);
        self.check(Cond::Eq, object, null, Fault::NullReference);
    }

    /// A pointer that has been checked not to be in the null page.
    pub(super) fn valid(&mut self, pointer: Value) -> Address {
        let limit = self.graph.int(Num::I64, NULL_PAGE_SIZE as i64);
        self.check(Cond::LtU, pointer, limit, Fault::NullReference);
        Address::of(pointer)
    }

    pub(super) fn immutable(&mut self, object: Value, offset: u32, scalar: Scalar) -> Value {
        self.load(Address { base: object, offset: offset as i32, region: Region::Immutable }, scalar)
    }

    pub(super) fn place(&mut self, place: Place) -> Address {
        match place {
            Place::Local { reg, offset } => self.home(reg).plus(offset),
            Place::Field { object, offset } => {
                Address { base: self.object(object), offset: offset as i32, region: Region::Field }
            }
            Place::Pointer { address, offset } => {
                let pointer = self.read(address, Num::I64);
                self.valid(pointer).plus(offset)
            }
            Place::Static { field } => Address {
                base: self.graph.constant(Num::I64, Operand::Data(field, 0)),
                offset: 0,
                region: Region::Static,
            },
            Place::Element { array, index, size } => {
                let (array, index) = (self.object(array), self.read(index, Num::I32));
                let length = self.immutable(array, offsets::LENGTH, Scalar::I32);
                self.check(Cond::GeU, index, length, Fault::IndexOutOfRange);
                let base = self.node(Op::Scaled(size), Num::I64, &[array, index]);
                Address { base, offset: offsets::ELEMENTS as i32, region: Region::Element }
            }
        }
    }

    pub(super) fn load(&mut self, address: Address, scalar: Scalar) -> Value {
        self.node(Op::Load(address.access(scalar)), Num::of(scalar), &[address.base])
    }

    pub(super) fn store(&mut self, address: Address, scalar: Scalar, value: Value) {
        let barrier = if scalar == Scalar::Ref { Barrier::Anywhere } else { Barrier::None };
        self.effect(Op::Store(address.access(scalar), barrier), &[address.base, value]);
    }

    pub(super) fn load_thread(&mut self, offset: u32, scalar: Scalar) -> Value {
        self.load(Address { base: self.thread, offset: offset as i32, region: Region::Thread }, scalar)
    }

    pub(super) fn store_thread(&mut self, offset: u32, value: Value) {
        self.store(
            Address { base: self.thread, offset: offset as i32, region: Region::Thread },
            self.graph[value].num.scalar(),
            value,
        );
    }

    /// The value of a `static readonly` scalar whose type has been initialised.
    pub(super) fn settled_static(&mut self, place: Place, repr: Repr) -> Option<Value> {
        let (Place::Static { field }, Repr::Scalar(scalar)) = (place, repr) else { return None };
        let is_settled = field.is_readonly()
            && !field.owner.has_blanks()
            && (!field.owner.has_static_constructor() || self.is_initialized(field.owner));
        let value = is_settled.then(|| self.graph.assumptions.value_of(field, self.job.level))??;
        Some(self.graph.constant(Num::of(scalar), value))
    }

    pub(super) fn is_initialized(&mut self, class: Ty) -> bool {
        let is_cold = self.weight() == 0.0 && self.scopes[0].body.method.owner != class;
        self.graph.assumptions.is_initialized(class, is_cold)
    }

    /// Stores a scalar's value, or the struct at an address.
    pub(super) fn store_as(&mut self, to: Address, repr: Repr, value: Value) {
        match repr {
            Repr::Scalar(scalar) => self.store(to, scalar, value),
            Repr::Struct(ty) => self.copy(to, Address::of(value), ty),
        }
    }

    pub(super) fn copy(&mut self, to: Address, from: Address, ty: Ty) {
        if let Some(fields) = ty.scalars_and_vectors(MAX_FIELDS) {
            let values: Vec<Value> =
                fields.iter().map(|&(offset, scalar)| self.load(from.plus(offset), scalar)).collect();
            return fields
                .iter()
                .zip(values)
                .for_each(|(&(offset, scalar), value)| self.store(to.plus(offset), scalar, value));
        }
        let pointers = [self.pointer(to), self.pointer(from)];
        if ty.reference_offsets().is_empty() || matches!(to.region, Region::Slot | Region::Frame) {
            return self.effect(Op::Copy(ty.size()), &pointers);
        }
        let size = self.graph.int(Num::I64, ty.size().into());
        self.effect(Op::Helper(Helper::CopyReferences), &[pointers[0], pointers[1], size]);
    }

    pub(super) fn clear(&mut self, address: Address, repr: Repr) {
        let fields = match repr {
            Repr::Scalar(scalar) => Some(vec![(0, scalar)]),
            // Its padding is zeroed too, since a pointer may look at it.
            Repr::Struct(ty) => ty.scalars_and_vectors(MAX_FIELDS),
        };
        let Some(mut fields) = fields else {
            let pointer = self.pointer(address);
            return self.effect(Op::Zero(repr.size()), &[pointer]);
        };
        fields.sort_unstable_by_key(|&(offset, _)| offset);
        let mut end = 0;
        for (offset, scalar) in
            fields.into_iter().map(|(offset, scalar)| (offset, Some(scalar))).chain([(repr.size(), None)])
        {
            let padding = scalars_covering(offset - end).map(|(at, scalar)| (end + at, scalar));
            for (at, scalar) in padding.chain(scalar.map(|scalar| (offset, scalar))) {
                let zero = self.graph.int(Num::of(scalar), 0);
                self.store(address.plus(at), scalar, zero);
            }
            end = offset + scalar.map_or(0, Scalar::size);
        }
    }

    /// Splits a scalar's value, or the struct at an address, into what its registers carry.
    pub(super) fn take_apart(&mut self, repr: Repr, pieces: &[Piece], value: Value) -> Values {
        match repr {
            Repr::Scalar(_) => [value][..].into(),
            Repr::Struct(_) => {
                pieces.iter().map(|piece| self.load(Address::of(value).plus(piece.offset), piece.scalar)).collect()
            }
        }
    }

    /// The reverse of [`Builder::take_apart`].
    pub(super) fn assemble(&mut self, repr: Repr, pieces: &[Piece], values: &[Value]) -> Value {
        if let Repr::Scalar(_) = repr {
            return values[0];
        }
        let slot = self.graph.add_slot(repr.frame_size(), false);
        pieces
            .iter()
            .zip(values)
            .for_each(|(piece, &value)| self.store(Address::of(slot).plus(piece.offset), piece.scalar, value));
        slot
    }
}

/// Integers, with their offsets, that together make up this many bytes.
pub(super) fn scalars_covering(size: u32) -> impl Iterator<Item = (u32, Scalar)> {
    let mut offset = 0;
    std::iter::from_fn(move || {
        let scalar =
            [Scalar::I64, Scalar::I32, Scalar::U16, Scalar::U8].into_iter().find(|s| offset + s.size() <= size)?;
        offset += scalar.size();
        Some((offset - scalar.size(), scalar))
    })
}
