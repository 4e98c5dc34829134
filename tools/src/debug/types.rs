//! Managed types as DWARF.
//!
//! A type is defined in the first file that needs it, and only declared in later ones: gdb joins the two by name.
//! Types wait in a list for their members, so no cycle or long chain of them recurses.

use super::symbols;
use crate::names::{KEYWORDS, without_arity};
use gimli::constants::*;
use gimli::write::{Address, AttributeValue, Expression, Unit, UnitEntryId};
use ilrun_metadata::Element;
use ilrun_vm::{Field, StaticPlace, Thread, Ty, TypeKind, offsets};
use rustc_hash::{FxHashMap, FxHashSet};

/// `Grow<T>` may have a field of `Grow<List<T>>`. What has grown by more than this from a method's own types is
/// left as a declaration, until some method comes nearer to it.
const MAX_GROWTH: u32 = 3;
const THREAD_REGISTER: gimli::Register =
    if cfg!(target_arch = "aarch64") { gimli::AArch64::X21 } else { gimli::X86_64::R15 };

/// What has been written in any file.
#[derive(Default)]
pub struct Catalog {
    defined: FxHashSet<Ty>,
    /// The types that have each qualified name, since assemblies may repeat one.
    namesakes: FxHashMap<String, Vec<Ty>>,
}

/// Writes the entries of one file.
pub struct Types<'a> {
    pub unit: &'a mut Unit,
    catalog: &'a mut Catalog,
    symbols: &'a mut symbols::Cache,
    entries: FxHashMap<Ty, UnitEntryId>,
    pointers: FxHashMap<Ty, UnitEntryId>,
    namespaces: FxHashMap<(UnitEntryId, String), UnitEntryId>,
    pending: Vec<(Ty, UnitEntryId)>,
}

pub fn number(value: impl Into<u64>) -> AttributeValue {
    AttributeValue::Udata(value.into())
}

pub fn text(value: &str) -> AttributeValue {
    AttributeValue::String(value.replace('\0', "").into_bytes())
}

/// What can be typed in an expression. A field that C# made for a property or a variable gets that one's name.
pub fn identifier(name: &str) -> String {
    let original = name.strip_prefix('<').and_then(|rest| rest.split_once('>')).map(|(original, _)| original);
    plain(original.filter(|original| !original.is_empty()).unwrap_or(name))
}

fn plain(name: &str) -> String {
    name.replace(|c: char| !c.is_alphanumeric(), "_")
}

/// How deeply generic arguments and elements nest in a type.
fn depth(ty: Ty) -> u32 {
    ty.arguments().iter().copied().chain(ty.element_type()).map(|inner| 1 + depth(inner)).max().unwrap_or(0)
}

/// The name and encoding of a primitive.
fn primitive(ty: Ty) -> Option<(&'static str, DwAte)> {
    use Element::*;
    let encoding = match ty.element? {
        // gdb prints UTF-16 only under this name.
        Char => return Some(("char16_t", DW_ATE_UTF)),
        Boolean => DW_ATE_boolean,
        I1 | I2 | I4 | I8 | I => DW_ATE_signed,
        U1 | U2 | U4 | U8 | U => DW_ATE_unsigned,
        R4 | R8 => DW_ATE_float,
        _ => return None,
    };
    KEYWORDS.iter().find(|(_, name)| *name == ty.name()).map(|&(keyword, _)| (keyword, encoding))
}

impl Catalog {
    /// The scopes that a type is in, then its own name.
    fn path(&mut self, ty: Ty) -> Vec<String> {
        let mut path = match (primitive(ty), &ty.kind) {
            (Some((name, _)), _) => return vec![name.to_owned()],
            (_, &TypeKind::Vector(element)) => return vec![self.template("Array", &[element])],
            (_, &TypeKind::Array(element, rank)) => return vec![self.template(&format!("Array{rank}"), &[element])],
            (_, &TypeKind::Pointer(target)) => return vec![self.path(target).join("::") + "*"],
            _ if !ty.is_named() => return vec!["void*".to_owned()],
            _ => ty.nesting().map(|(namespace, name)| (namespace, without_arity(name))).collect::<Vec<_>>(),
        };
        path.reverse();
        let parts = path.into_iter().flat_map(|(namespace, name)| namespace.split_terminator('.').chain([name]));
        let mut path: Vec<String> = parts.map(plain).collect();
        let (namesakes, definition) = (self.namesakes.entry(path.join("::")).or_default(), ty.definition());
        if !namesakes.contains(&definition) {
            namesakes.push(definition);
        }
        let rivals = namesakes.iter().take_while(|&&other| other != definition);
        let name = match rivals.filter(|other| other.arguments().len() == ty.arguments().len()).count() {
            0 => path.pop().unwrap_or_default(),
            earlier => format!("{}_{}", path.pop().unwrap_or_default(), earlier + 1),
        };
        path.push(self.template(&name, ty.arguments()));
        path
    }

    /// `Name<A, B>`, or just the name.
    pub fn template(&mut self, name: &str, arguments: &[Ty]) -> String {
        let list = arguments.iter().map(|&ty| self.path(ty).join("::")).collect::<Vec<_>>().join(", ");
        match list.chars().next_back() {
            None => name.to_owned(),
            Some('>') => format!("{name}<{list} >"),
            Some(_) => format!("{name}<{list}>"),
        }
    }
}

impl<'a> Types<'a> {
    pub fn new(unit: &'a mut Unit, catalog: &'a mut Catalog, symbols: &'a mut symbols::Cache) -> Types<'a> {
        let (entries, pointers, namespaces, pending) = Default::default();
        Types { unit, catalog, symbols, entries, pointers, namespaces, pending }
    }

    pub fn catalog(&mut self) -> &mut Catalog {
        self.catalog
    }

    pub fn add<const N: usize>(
        &mut self,
        parent: UnitEntryId,
        tag: DwTag,
        attributes: [(DwAt, AttributeValue); N],
    ) -> UnitEntryId {
        let id = self.unit.add(parent, tag);
        attributes.into_iter().for_each(|(name, value)| self.unit.get_mut(id).set(name, value));
        id
    }

    /// The type of a variable or field that is declared as `ty`: for a class, a pointer.
    pub fn of_value(&mut self, ty: Ty) -> AttributeValue {
        if ty.is_value_type() {
            return AttributeValue::UnitRef(self.entry(ty));
        }
        self.pointer(ty)
    }

    /// For a struct, the type of `this`.
    pub fn pointer(&mut self, ty: Ty) -> AttributeValue {
        if let Some(&known) = self.pointers.get(&ty) {
            return AttributeValue::UnitRef(known);
        }
        let (tag, target) = match ty.kind {
            TypeKind::ByRef(target) => (DW_TAG_reference_type, Some(self.of_value(target))),
            TypeKind::Pointer(target) => (DW_TAG_pointer_type, (!target.is_void()).then(|| self.of_value(target))),
            _ if ty.is_named() || ty.is_array() => (DW_TAG_pointer_type, Some(AttributeValue::UnitRef(self.entry(ty)))),
            _ => (DW_TAG_pointer_type, None),
        };
        let id = self.add(self.unit.root(), tag, [(DW_AT_byte_size, number(8u8))]);
        target.into_iter().for_each(|target| self.unit.get_mut(id).set(DW_AT_type, target));
        self.pointers.insert(ty, id);
        AttributeValue::UnitRef(id)
    }

    /// The entry for a type's contents.
    pub fn entry(&mut self, ty: Ty) -> UnitEntryId {
        if let Some(&known) = self.entries.get(&ty) {
            return known;
        }
        let mut path = self.catalog.path(ty);
        let name = (DW_AT_name, text(&path.pop().unwrap_or_default()));
        let id = if let Some((_, encoding)) = primitive(ty) {
            let details =
                [name, (DW_AT_encoding, AttributeValue::Encoding(encoding)), (DW_AT_byte_size, number(ty.size()))];
            self.add(self.unit.root(), DW_TAG_base_type, details)
        } else {
            let parent = match ty.enclosing() {
                // One nested in a generic class has all the arguments itself, so that class is only a scope.
                Ok(Some(outer)) if outer.arguments().is_empty() && primitive(outer).is_none() => self.entry(outer),
                _ => path.into_iter().fold(self.unit.root(), |parent, name| self.namespace(parent, name)),
            };
            let id =
                self.add(parent, if ty.is_enum() { DW_TAG_enumeration_type } else { DW_TAG_structure_type }, [name]);
            self.pending.push((ty, id));
            id
        };
        self.entries.insert(ty, id);
        id
    }

    fn namespace(&mut self, parent: UnitEntryId, name: String) -> UnitEntryId {
        *self.namespaces.entry((parent, name)).or_insert_with_key(|(_, name)| {
            let id = self.unit.add(parent, DW_TAG_namespace);
            self.unit.get_mut(id).set(DW_AT_name, text(name));
            id
        })
    }

    /// Defines the types that have been named, and those that they lead to.
    pub fn finish(mut self) {
        let limit = self.entries.keys().map(|&ty| depth(ty)).max().unwrap_or(0) + MAX_GROWTH;
        while let Some((ty, id)) = self.pending.pop() {
            if depth(ty) <= limit && self.catalog.defined.insert(ty) {
                self.define(ty, id);
            } else {
                self.unit.get_mut(id).set(DW_AT_declaration, AttributeValue::FlagPresent);
            }
        }
    }

    fn define(&mut self, ty: Ty, id: UnitEntryId) {
        let core = ty.runtime().core();
        let size = if ty.is_value_type() { ty.size() } else { offsets::DATA + ty.data_size() };
        self.unit.get_mut(id).set(DW_AT_byte_size, number(size));
        if ty.is_enum() {
            return self.enumerators(ty, id);
        }
        if ty == core.string || ty.is_array() {
            return self.sequence(ty, id);
        }
        // `object` has no fields, and would only lengthen every line that gdb prints.
        if let Some(base) = ty.parent().filter(|&base| base != core.object && !ty.is_value_type()) {
            let base = AttributeValue::UnitRef(self.entry(base));
            self.add(id, DW_TAG_inheritance, [(DW_AT_type, base), (DW_AT_data_member_location, number(0u8))]);
        }
        // The same goes for the framework's statics.
        let has_statics = !ty.is_open() && self.symbols.has(ty.assembly);
        for field in ty.fields().filter(|field| has_statics || !field.is_static()) {
            // A field whose assembly is missing is left out.
            let Ok(field_type) = field.ty() else { continue };
            if field.is_static() {
                self.static_field(id, field, field_type);
            } else {
                let field_type = self.of_value(field_type);
                self.member(id, &identifier(field.name()), field_type, field.offset);
            }
        }
    }

    fn member(&mut self, owner: UnitEntryId, name: &str, ty: AttributeValue, offset: u32) {
        let details = [(DW_AT_name, text(name)), (DW_AT_type, ty), (DW_AT_data_member_location, number(offset))];
        self.add(owner, DW_TAG_member, details);
    }

    fn enumerators(&mut self, ty: Ty, id: UnitEntryId) {
        let Some((_, encoding)) = primitive(ty.underlying()) else { return };
        let underlying = self.of_value(ty.underlying());
        self.unit.get_mut(id).set(DW_AT_type, underlying);
        self.unit.get_mut(id).set(DW_AT_enum_class, AttributeValue::FlagPresent);
        for field in ty.fields() {
            let Some(bytes) = ty.assembly.image().constant_of(field.token()).map(|row| row.value) else { continue };
            let sign = if encoding == DW_ATE_signed && bytes.last().is_some_and(|&top| top >= 0x80) { -1 } else { 0 };
            let value =
                AttributeValue::Sdata(bytes.iter().rev().fold(sign, |value, &byte| value << 8 | i64::from(byte)));
            self.add(
                id,
                DW_TAG_enumerator,
                [(DW_AT_name, text(&identifier(field.name()))), (DW_AT_const_value, value)],
            );
        }
    }

    /// A string or an array: its length, and as many items as the object itself says.
    fn sequence(&mut self, ty: Ty, id: UnitEntryId) {
        let [Ok(int), Ok(character)] = ["Int32", "Char"].map(|name| ty.runtime().corelib_type("System", name)) else {
            return;
        };
        let int = self.of_value(int);
        self.member(id, "Length", int, offsets::LENGTH);
        let (name, start, lengths) = match ty.kind {
            TypeKind::Vector(_) => ("Items", offsets::ELEMENTS, vec![offsets::LENGTH]),
            TypeKind::Array(_, rank) => {
                ("Items", offsets::ELEMENTS + 8 * rank, (0..rank).map(|axis| offsets::ELEMENTS + 4 * axis).collect())
            }
            _ => ("Chars", offsets::CHARS, vec![offsets::LENGTH]),
        };
        let item = self.of_value(ty.element_type().unwrap_or(character));
        let items = self.add(self.unit.root(), DW_TAG_array_type, [(DW_AT_type, item)]);
        for length in lengths {
            let mut count = Expression::new();
            count.op(DW_OP_push_object_address);
            count.op_constu((start - length).into());
            count.op(DW_OP_minus);
            count.op_deref_size(4);
            self.add(items, DW_TAG_subrange_type, [(DW_AT_count, AttributeValue::Exprloc(count))]);
        }
        self.member(id, name, AttributeValue::UnitRef(items), start);
    }

    fn static_field(&mut self, owner: UnitEntryId, field: Field, ty: Ty) {
        let mut location = Expression::new();
        match (field.static_place(), field.owner.thread_statics_index()) {
            (Ok(StaticPlace::Address(address)), _) => location.op_addr(Address::Constant(address as u64)),
            (Ok(StaticPlace::PerThread(offset)), Some(index)) => location = per_thread(index, offset, ty.size()),
            _ => return,
        }
        let (name, ty, flag) = (text(&identifier(field.name())), self.of_value(ty), AttributeValue::FlagPresent);
        let details = [(DW_AT_name, name), (DW_AT_type, ty), (DW_AT_external, flag.clone()), (DW_AT_declaration, flag)];
        let declaration = AttributeValue::UnitRef(self.add(owner, DW_TAG_member, details));
        let details = [(DW_AT_specification, declaration), (DW_AT_location, AttributeValue::Exprloc(location))];
        self.add(self.unit.root(), DW_TAG_variable, details);
    }
}

/// Finds a field in the current thread's statics. Until the thread has used them, it is zero.
fn per_thread(index: usize, offset: u32, size: u32) -> Expression {
    let mut place = Expression::new();
    let read_thread = |place: &mut Expression, offset: u32| {
        place.op_breg(THREAD_REGISTER, offset.into());
        place.op_deref();
    };
    read_thread(&mut place, Thread::STATICS_OFFSET + 8);
    place.op_constu(index as u64);
    place.op(DW_OP_le);
    let is_beyond = place.op_bra();
    read_thread(&mut place, Thread::STATICS_OFFSET);
    place.op_plus_uconst(8 * index as u64);
    place.op_deref();
    place.op(DW_OP_dup);
    let exists = place.op_bra();
    place.set_target(is_beyond, place.next_index());
    place.op_implicit_value(vec![0; size as usize].into());
    place.op_piece(size.into());
    let done = place.op_skip();
    place.set_target(exists, place.next_index());
    place.op_plus_uconst(offset.into());
    place.set_target(done, place.next_index());
    place
}
