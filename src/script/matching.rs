//! Finds which types and methods of a new build go on from which of the last, or what keeps it from taking over.
//!
//! The author's types are paired by name, and each must have kept its *shape*: all that its objects and dispatch tables
//! are made from. What the C# compiler makes is numbered afresh in each build, so it goes by its name without the number.
//! Where several then have one name, those with the same code are paired first, and the rest in order if they are equally
//! many. A class that holds captured variables and has another shape is simply new, and so is every state machine, since
//! the numbers of its states may have shifted. What is left without a partner keeps its code.

use ilrun_metadata::flags::signatures::FIELD;
use ilrun_metadata::flags::{fields, methods, types};
use ilrun_metadata::{BadImage, Image, Operand, Result, Table, Token, decode, translate_signature};
use ilrun_vm::Counterparts;
use rustc_hash::{FxHashMap, FxHashSet, FxHasher};
use std::cell::{Cell, RefCell};
use std::hash::{Hash, Hasher};

/// How deep types may nest, in names and in signatures.
const MAX_DEPTH: usize = 64;

pub struct Edit {
    pub pairs: Counterparts,
    /// The methods whose code the last build does not have.
    pub changed: Vec<u32>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Authored,
    /// It holds captured variables, or is anonymous.
    Closure,
    /// Any other that the compiler makes. Each build has its own.
    Fresh,
}

/// A row that may have a partner: what that must agree in, and a hash of its code.
type Candidate = (u32, String, u64);
/// Each part has a name for the author, and what must stay the same.
type Shape = Vec<(String, String)>;

/// One build, described in terms that can be compared with the other.
struct Side<'a> {
    image: &'a Image<'a>,
    /// What stands for each TypeDef row.
    ids: Vec<String>,
    /// Gives each such text a number, for signatures.
    numbers: &'a RefCell<FxHashMap<String, u32>>,
    depth: Cell<usize>,
}

/// The inner error says what is in the way.
pub fn compare(old: &Image, new: &Image) -> Result<std::result::Result<Edit, String>> {
    let numbers = RefCell::default();
    let mut sides = [Side::new(old, &numbers)?, Side::new(new, &numbers)?];
    let digests = [sides[0].digests()?, sides[1].digests()?];
    let changed = {
        let known: FxHashSet<_> = digests[0].iter().collect();
        let is_written = |&row: &u32| {
            let is_authored = new.method_owner(row).is_some_and(|owner| sides[1].kind(owner) == Kind::Authored);
            is_authored || new.method_def(row).is_ok_and(|it| it.name == "MoveNext" || it.name.starts_with('<'))
        };
        sides[1]
            .rows(Table::MethodDef)
            .filter(|&row| !known.contains(&digests[1][row as usize]))
            .filter(is_written)
            .collect()
    };
    let mut types = pair_up(sides[0].types(&digests[0])?, sides[1].types(&digests[1])?);

    // Parting one pair changes the shape of each closure that holds such an object.
    let names = sides[1].ids.clone();
    loop {
        sides[0].ids = (0..sides[0].ids.len()).map(|row| format!("old {row}")).collect();
        let id = |row| types.get(&row).map_or(format!("new {row}"), |old| format!("old {old}"));
        sides[1].ids = (0..names.len() as u32).map(id).collect();
        let mut parted = Vec::new();
        for (row, &old) in sides[1].rows(Table::TypeDef).filter_map(|row| Some((row, types.get(&row)?))) {
            parted
                .extend(difference(&sides[0].shape(old)?, &sides[1].shape(row)?).map(|(verb, part)| (row, verb, part)));
        }
        if let Some((row, verb, part)) = parted.iter().find(|(row, ..)| sides[1].kind(*row) == Kind::Authored) {
            return Ok(Err(format!("the edit {verb} {part} of {}", names[*row as usize])));
        }
        if parted.is_empty() {
            let methods = pair_up(sides[0].methods(&digests[0])?, sides[1].methods(&digests[1])?);
            return Ok(Ok(Edit { pairs: Counterparts { types, methods }, changed }));
        }
        parted.iter().for_each(|(row, ..)| _ = types.remove(row));
    }
}

fn difference(old: &Shape, new: &Shape) -> Option<(&'static str, String)> {
    let lone = |of: &Shape, other: &Shape, whole: bool| {
        let has = |part: &(String, String)| other.iter().any(|it| it.0 == part.0 && (!whole || it.1 == part.1));
        of.iter().find(|part| !has(part)).map(|part| part.0.clone())
    };
    let cases = [
        ("adds", new, old, false),
        ("removes", old, new, false),
        ("changes", new, old, true),
        ("changes", old, new, true),
    ];
    cases.into_iter().find_map(|(verb, of, other, whole)| Some((verb, lone(of, other, whole)?)))
}

/// Gives the old row for each new one that has a partner.
fn pair_up(old: Vec<Candidate>, new: Vec<Candidate>) -> FxHashMap<u32, u32> {
    let (mut groups, mut pairs) = (FxHashMap::<String, [Vec<(u32, u64)>; 2]>::default(), FxHashMap::default());
    for (side, candidates) in [old, new].into_iter().enumerate() {
        candidates.into_iter().for_each(|(row, key, digest)| groups.entry(key).or_default()[side].push((row, digest)));
    }
    for [mut old, mut new] in groups.into_values() {
        new.retain(|&(row, digest)| {
            let same = old.iter().position(|other| other.1 == digest);
            same.map(|index| pairs.insert(row, old.remove(index).0)).is_none()
        });
        if old.len() == new.len() {
            pairs.extend(new.iter().zip(&old).map(|(new, old)| (new.0, old.0)));
        }
    }
    pairs
}

/// A name without the numbers that the compiler has ended it with.
fn unnumbered(name: &str) -> String {
    let (stem, arity) = name.split_at(name.rfind('`').unwrap_or(name.len()));
    let is_numbered = name.starts_with('<') && !is_file_local(name);
    let stem =
        if is_numbered { stem.trim_end_matches(|it: char| it.is_ascii_digit() || "_|".contains(it)) } else { stem };
    format!("{stem}{arity}")
}

/// Whether it is that of a `file` class, and no source generator's.
fn is_file_local(name: &str) -> bool {
    !name.starts_with("<>") && name.split_once(">F").is_some_and(|(file, _)| !file.ends_with("_g"))
}

fn hash_of(value: impl Hash) -> u64 {
    let mut hasher = FxHasher::default();
    value.hash(&mut hasher);
    hasher.finish()
}

impl<'a> Side<'a> {
    /// At first each type goes by its name.
    fn new(image: &'a Image<'a>, numbers: &'a RefCell<FxHashMap<String, u32>>) -> Result<Side<'a>> {
        let mut side = Side { image, ids: vec![String::new()], numbers, depth: Cell::new(0) };
        for row in side.rows(Table::TypeDef) {
            let name = |row| image.type_def(row).map(|it| format!("{}.{}", it.namespace, unnumbered(it.name)));
            let path = side.nesting(row).map(name).collect::<Result<Vec<_>>>()?;
            side.ids.push(path.iter().rev().map(|name| name.trim_start_matches('.')).collect::<Vec<_>>().join("+"));
        }
        Ok(side)
    }

    fn rows(&self, table: Table) -> std::ops::RangeInclusive<u32> {
        1..=self.image.row_count(table)
    }

    fn nesting(&self, row: u32) -> impl Iterator<Item = u32> + use<'a> {
        let image = self.image;
        std::iter::successors(Some(row), move |&row| image.enclosing_type(row)).take(MAX_DEPTH)
    }

    fn kind(&self, row: u32) -> Kind {
        let own = |row| match self.image.type_def(row).map_or("<", |it| it.name) {
            name if name.starts_with("<>c__DisplayClass") || name.starts_with("<>f__AnonymousType") => Kind::Closure,
            name if !name.starts_with('<') || row == 1 || is_file_local(name) || name.contains(">e__FixedBuffer") => {
                Kind::Authored
            }
            _ => Kind::Fresh,
        };
        if self.nesting(row).any(|row| own(row) == Kind::Fresh) { Kind::Fresh } else { own(row) }
    }

    fn id(&self, row: Option<u32>) -> &str {
        row.and_then(|row| self.ids.get(row as usize)).map_or("", String::as_str)
    }

    fn types(&self, digests: &[u64]) -> Result<Vec<Candidate>> {
        let candidate = |row: u32| {
            let mut key = self.ids[row as usize].clone();
            if self.kind(row) == Kind::Closure {
                let names =
                    self.image.methods_of(row).map(|row| self.image.method_def(row).map(|it| unnumbered(it.name)));
                let users = names.filter(|name| !name.as_ref().is_ok_and(|name| name.contains(">g__")));
                key += &format!("{:?}", (self.shape(row)?, users.collect::<Result<std::collections::BTreeSet<_>>>()?));
            }
            Ok((row, key, hash_of(self.image.methods_of(row).map(|row| digests[row as usize]).collect::<Vec<_>>())))
        };
        self.rows(Table::TypeDef).filter(|&row| self.kind(row) != Kind::Fresh).map(candidate).collect()
    }

    fn methods(&self, digests: &[u64]) -> Result<Vec<Candidate>> {
        let mut candidates = Vec::new();
        for owner in self.rows(Table::TypeDef) {
            // A lambda that captures nothing never looks at its object, so its class need not have a partner.
            let name = self.image.type_def(owner)?.name;
            let holds_lambdas = name.starts_with("<>c") && self.kind(owner) == Kind::Fresh;
            let home = format!("{} {}", self.id(self.image.enclosing_type(owner)), unnumbered(name));
            for row in self.image.methods_of(owner) {
                let is_lambda = holds_lambdas && self.image.method_def(row)?.name.starts_with('<');
                let key = format!("{} {}", if is_lambda { &home } else { self.id(Some(owner)) }, self.method(row)?);
                candidates.push((row, key, digests[row as usize]));
            }
        }
        Ok(candidates)
    }

    /// All that callers and the runtime count on, but its owner.
    fn method(&self, row: u32) -> Result<String> {
        let method = self.image.method_def(row)?;
        let import =
            self.image.impl_map_of(row).map(|map| (map.name, map.flags, self.image.module_ref(map.scope).ok()));
        let (signature, generics) =
            (self.signature(method.signature)?, self.generics(Token::new(Table::MethodDef, row))?);
        let slot = method.flags & (methods::VIRTUAL | methods::NEW_SLOT | methods::FINAL);
        Ok(format!("{} {:?}", unnumbered(method.name), (signature, generics, slot, method.rva == 0, import)))
    }

    fn generics(&self, owner: Token) -> Result<Vec<(u16, Vec<String>)>> {
        let constraint = |row| self.ty(self.image.generic_param_constraint(row)?.constraint);
        let parameter = |row| {
            Ok((
                self.image.generic_param(row)?.flags,
                self.image.constraints_of(row).map(constraint).collect::<Result<_>>()?,
            ))
        };
        self.image.generic_params_of(owner).map(parameter).collect()
    }

    fn shape(&self, row: u32) -> Result<Shape> {
        let (image, token) = (self.image, Token::new(Table::TypeDef, row));
        let ty = image.type_def(row)?;
        let base = if ty.extends.is_nil() { String::new() } else { self.ty(ty.extends)? };
        let (is_enum, is_ordered) = (base.ends_with(" System.Enum"), ty.flags & types::LAYOUT_MASK != 0);
        let layout = image.class_layout_of(row).map(|it| (it.packing, it.size));
        let repeats = image.find_attribute(token, "System.Runtime.CompilerServices", "InlineArrayAttribute");
        let kind = ty.flags & (types::INTERFACE | types::ABSTRACT | types::SEALED | types::LAYOUT_MASK);
        let interfaces = image.interface_impls_of(row).map(|row| self.ty(image.interface_impl(row)?.interface));
        let mut shape = vec![
            ("the base class".to_owned(), base),
            ("the modifiers or the layout".to_owned(), format!("{:?}", (kind, layout, repeats))),
            ("the type parameters".to_owned(), format!("{:?}", self.generics(token)?)),
            (
                "the interfaces".to_owned(),
                format!("{:?}", interfaces.collect::<Result<std::collections::BTreeSet<_>>>()?),
            ),
        ];
        let mut position = 0;
        // A constant is compiled into the code that uses it, but an enum knows its own.
        for row in image.fields_of(row).filter(|&row| is_enum || image.field_flags(row) & fields::LITERAL == 0) {
            let (field, token) = (image.field(row)?, Token::new(Table::Field, row));
            let (flags, is_instance) =
                (field.flags & (fields::STATIC | fields::INIT_ONLY), field.flags & fields::STATIC == 0);
            position += u32::from(is_instance);
            let place = (image.field_offset_of(row), (is_ordered && is_instance).then_some(position));
            let is_per_thread = image.find_attribute(token, "System", "ThreadStaticAttribute").is_some();
            let detail = (
                self.signature(field.signature)?,
                flags,
                place,
                is_per_thread,
                image.constant_of(token).map(|it| it.value),
            );
            let property = field.name.strip_prefix('<').and_then(|name| name.strip_suffix(">k__BackingField"));
            let part =
                property.map_or_else(|| format!("the field {}", field.name), |name| format!("the property {name}"));
            shape.push((part, format!("{detail:?}")));
        }
        for row in image.methods_of(row).filter(|&row| image.method_flags(row) & methods::VIRTUAL != 0) {
            shape.push((format!("the virtual method {}", image.method_def(row)?.name), self.method(row)?));
        }
        shape.push(("the explicit overrides".to_owned(), image.method_impls_of(row).len().to_string()));
        Ok(shape)
    }

    fn ty(&self, token: Token) -> Result<String> {
        let depth = self.depth.replace(self.depth.get() + 1);
        let text = match token.table() {
            _ if depth > MAX_DEPTH => return Err(BadImage::new("types nest too deeply")),
            Some(Table::TypeDef) => self.id(Some(token.row())).to_owned(),
            Some(Table::TypeRef) => {
                let row = self.image.type_ref(token.row())?;
                format!("{} {}.{}", self.ty(row.scope)?, row.namespace, row.name)
            }
            Some(Table::TypeSpec) => {
                format!("{:?}", self.signature(&[&[FIELD], self.image.type_spec(token.row())?.signature].concat())?)
            }
            Some(Table::AssemblyRef) => self.image.assembly_ref(token.row())?.name.to_owned(),
            _ => String::new(),
        };
        self.depth.set(depth);
        Ok(text)
    }

    fn signature(&self, blob: &[u8]) -> Result<Vec<u8>> {
        translate_signature(blob, &mut |token| {
            let (text, numbers) = (self.ty(token)?, &mut *self.numbers.borrow_mut());
            let next = numbers.len() as u32 + 1;
            Ok(Token::new(Table::TypeDef, *numbers.entry(text).or_insert(next)))
        })
    }

    /// For each MethodDef row, a hash of its name and its code. They are only for telling what has changed.
    fn digests(&self) -> Result<Vec<u64>> {
        let mut known = FxHashMap::default();
        let mut digest = |row: u32| {
            let rva = self.image.method_def(row)?.rva;
            let code = if rva == 0 { &[] } else { self.image.method_body(rva)?.code };
            let (mut hash, mut offset) = (self.member(Token::new(Table::MethodDef, row))?, 0);
            while (offset as usize) < code.len() {
                let instruction = decode(code, offset)?;
                let operand = match (instruction.opcode.operand(), instruction.token()) {
                    (Operand::Token, token) if let Some(&hash) = known.get(&token) => hash,
                    (Operand::Token, token) => *known.entry(token).or_insert(self.member(token)?),
                    _ => instruction.operand as u64,
                };
                (hash, offset) = (hash_of((hash, instruction.opcode, operand)), instruction.next);
            }
            Ok(hash)
        };
        [Ok(0)].into_iter().chain(self.rows(Table::MethodDef).map(&mut digest)).collect()
    }

    fn member(&self, token: Token) -> Result<u64> {
        let (image, row) = (self.image, token.row());
        Ok(match token.table() {
            Some(Table::MethodDef) => hash_of((self.id(image.method_owner(row)), self.method(row)?)),
            Some(Table::Field) => hash_of((self.id(image.field_owner(row)), unnumbered(image.field(row)?.name))),
            Some(Table::MemberRef) => {
                let member = image.member_ref(row)?;
                hash_of((self.ty(member.parent)?, unnumbered(member.name), self.signature(member.signature)?))
            }
            Some(Table::MethodSpec) => {
                // With one type for a result, a list of types reads as a method's signature.
                let spec = image.method_spec(row)?;
                let as_method = spec
                    .instantiation
                    .get(1)
                    .map(|count| [&[0, count.wrapping_sub(1)], &spec.instantiation[2..]].concat());
                hash_of((self.member(spec.method)?, as_method.and_then(|blob| self.signature(&blob).ok())))
            }
            None => hash_of(image.user_string(row)?),
            _ => hash_of(self.ty(token)?),
        })
    }
}
