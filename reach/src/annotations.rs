//! What an assembly's `DynamicallyAccessedMembers` attributes and `new()` constraints ask of the types that reach them.
//!
//! Reflection hides its targets from whoever reads the IL. So a library annotates the parameter, field or generic
//! parameter through which a `Type` arrives, with the sorts of member that it will look for. The marker keeps those
//! members of each type that it sees flowing there.

use ilrun_metadata::flags::{generic_params, semantics};
use ilrun_metadata::{Blob, Image, Table, Token};
use rustc_hash::FxHashMap;

use crate::{Result, attributes};

/// A set of `DynamicallyAccessedMemberTypes`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Kinds(pub u32);

/// The bits for one sort of member.
#[derive(Clone, Copy)]
pub(crate) struct Sort {
    public: u32,
    non_public: u32,
    /// What makes each of those apply to base types too.
    inherits_public: u32,
    inherits_non_public: u32,
}

impl Sort {
    pub const CONSTRUCTORS: Self = Self::new(0x2, 0x4, 0x10_0000, 0x4000);
    pub const METHODS: Self = Self::new(0x8, 0x10, 0x8, 0x8000);
    pub const FIELDS: Self = Self::new(0x20, 0x40, 0x20, 0x1_0000);
    pub const NESTED_TYPES: Self = Self::new(0x80, 0x100, 0x20_0000, 0x2_0000);
    pub const PROPERTIES: Self = Self::new(0x200, 0x400, 0x200, 0x4_0000);
    pub const EVENTS: Self = Self::new(0x800, 0x1000, 0x800, 0x8_0000);

    const fn new(public: u32, non_public: u32, inherits_public: u32, inherits_non_public: u32) -> Self {
        Self { public, non_public, inherits_public, inherits_non_public }
    }
}

impl Kinds {
    pub const NONE: Self = Self(0);
    pub const DEFAULT_CONSTRUCTOR: Self = Self(0x1);
    pub const NON_PUBLIC_CONSTRUCTORS: Self = Self(0x4);
    pub const ALL: Self = Self(u32::MAX);

    pub fn contains(self, other: Self) -> bool {
        self.0 & other.0 == other.0
    }

    pub fn admits(self, sort: Sort, is_public: bool) -> bool {
        self.0 & if is_public { sort.public } else { sort.non_public } != 0
    }

    /// What these ask of a base type.
    pub fn inherited(self) -> Self {
        let sorts =
            [Sort::CONSTRUCTORS, Sort::METHODS, Sort::FIELDS, Sort::NESTED_TYPES, Sort::PROPERTIES, Sort::EVENTS];
        let pairs =
            sorts.map(|sort| [(sort.inherits_public, sort.public), (sort.inherits_non_public, sort.non_public)]);
        let kept = pairs.as_flattened().iter().filter(|(reason, _)| self.0 & reason != 0);
        if self == Self::ALL { self } else { Self(kept.fold(0, |all, (reason, members)| all | reason | members)) }
    }
}

/// A place that holds a type or its name, within a type, a method or a field.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Place {
    /// A field, a method's `this`, or the instances of a type.
    Itself,
    /// Counting from 1. The return value is 0.
    Parameter(u32),
    Generic(u32),
}

impl Place {
    pub const RESULT: Self = Self::Parameter(0);

    pub fn is_argument(self) -> bool {
        matches!(self, Self::Itself | Self::Parameter(1..))
    }
}

#[derive(Default)]
pub(crate) struct Annotations(FxHashMap<Token, FxHashMap<Place, Kinds>>);

impl Annotations {
    pub fn of(image: &Image) -> Result<Self> {
        let mut all = Self::default();
        for row in 1..=image.row_count(Table::GenericParam) {
            let parameter = image.generic_param(row)?;
            if parameter.flags & generic_params::DEFAULT_CONSTRUCTOR_CONSTRAINT != 0 {
                all.add(parameter.owner, Place::Generic(parameter.number.into()), Kinds::DEFAULT_CONSTRUCTOR);
            }
        }
        for row in 1..=image.row_count(Table::CustomAttribute) {
            if attributes::name_of(image, row) == "DynamicallyAccessedMembersAttribute" {
                let attribute = image.custom_attribute(row)?;
                let mut value = Blob::new(attribute.value);
                value.u16()?;
                all.annotate(image, attribute.parent, Kinds(value.u32()?))?;
            }
        }
        Ok(all)
    }

    pub fn at(&self, owner: Token, place: Place) -> Kinds {
        self.0.get(&owner).and_then(|places| places.get(&place)).copied().unwrap_or_default()
    }

    pub fn on(&self, owner: Token) -> impl Iterator<Item = (Place, Kinds)> {
        self.0.get(&owner).into_iter().flatten().map(|(&place, &kinds)| (place, kinds))
    }

    /// Whether a method or a field has annotated values.
    pub fn has_values(&self, owner: Token) -> bool {
        self.on(owner).any(|(place, _)| !matches!(place, Place::Generic(_)))
    }

    fn annotate(&mut self, image: &Image, target: Token, kinds: Kinds) -> Result<()> {
        let (row, method) = (target.row(), |row| Token::new(Table::MethodDef, row));
        match target.table() {
            Some(Table::Param) => {
                let owner = method(image.param_owner(row).unwrap_or(0));
                self.add(owner, Place::Parameter(image.param(row)?.sequence.into()), kinds);
            }
            Some(Table::GenericParam) => {
                let parameter = image.generic_param(row)?;
                self.add(parameter.owner, Place::Generic(parameter.number.into()), kinds);
            }
            Some(Table::Property) => {
                let property = image.property(row)?;
                let value = Blob::new(property.signature).method_header()?.param_count + 1;
                for accessor in image.semantics_of(target) {
                    let accessor = image.method_semantics(accessor)?;
                    let place = Place::Parameter(if accessor.semantics == semantics::SETTER { value } else { 0 });
                    self.add(method(accessor.method), place, kinds);
                }
                let backing = format!("<{}>k__BackingField", property.name);
                let mut fields = image.fields_of(image.property_owner(row).unwrap_or(0));
                if let Some(field) = fields.find(|&field| image.field_name_is(field, &backing)) {
                    self.add(Token::new(Table::Field, field), Place::Itself, kinds);
                }
            }
            _ => self.add(target, Place::Itself, kinds),
        }
        Ok(())
    }

    fn add(&mut self, owner: Token, place: Place, kinds: Kinds) {
        self.0.entry(owner).or_default().entry(place).or_default().0 |= kinds.0;
    }
}
