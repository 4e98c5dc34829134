//! Gives names to a runtime's symbols, and records to its assemblies, for the next archive.
//!
//! Not all have one: what belongs to a dynamic assembly, a stub that a host has made, a function in another library. A part
//! that mentions such a thing is not stored.

use crate::archive::Table;
use crate::assemblies::{self, hash_of, mvid_of};
use crate::entry::Part;
use crate::names::*;
use crate::resolver::Resolver;
use crate::{build, encode};
use ilrun_vm::{
    Assembly, Binding, Field, HeapWord, LoadContext, Method, Origin, Ptr, Repr, Rooted, Runtime, Scalar, Sharing,
    Signature, Symbol, Ty, TypeKind, stubs,
};
use rustc_hash::FxHashMap;
use std::time::Duration;

/// The methods of an assembly's copies all have the same keys, so many would make finding one slow.
const MAX_COPIES: usize = 4;
/// About what is hashed in a second.
const HASHING_SPEED: f64 = 2e9;

pub struct Namer<'a> {
    runtime: &'a Runtime,
    pub records: Vec<Record>,
    pub tables: [Table; KINDS],
    /// By address.
    numbers: FxHashMap<usize, Option<u32>>,
    /// What has been learned of the old records, and the new number of each that is kept.
    past: assemblies::State,
    kept: Vec<Option<u32>>,
    assemblies: FxHashMap<Assembly, Option<u32>>,
    loaded: Vec<Assembly>,
    /// For each assembly, the bindings of its references in which the program has no say.
    settled: FxHashMap<Assembly, Vec<Assembly>>,
    answers: Answers,
}

/// The bindings in which the program has had its say. A part may rest on any that was made before it, in an assembly that
/// its symbols lead to. Those assemblies are kept as the bits of a word, and some may share a bit.
#[derive(Default)]
struct Answers {
    /// Each with its place among all bindings, and its assembly's bit.
    all: Vec<(Binding, u32, u64)>,
    of_assembly: FxHashMap<Assembly, u64>,
    of_type: FxHashMap<Ty, u64>,
    lists: FxHashMap<(u64, usize), Option<Option<u32>>>,
}

impl Answers {
    fn new(bindings: &[Binding], is_settled: &[bool]) -> Answers {
        let mut answers = Answers::default();
        for ((place, &binding), _) in (0..).zip(bindings).zip(is_settled).filter(|(_, is_settled)| !**is_settled) {
            let next = 1 << (answers.of_assembly.len() % 64);
            answers.all.push((binding, place, *answers.of_assembly.entry(binding.from).or_insert(next)));
        }
        let mut has_grown = !answers.all.is_empty();
        while std::mem::take(&mut has_grown) {
            for binding in bindings {
                let theirs = binding.to.and_then(|to| answers.of_assembly.get(&to).copied()).unwrap_or(0);
                let own = answers.of_assembly.entry(binding.from).or_default();
                has_grown |= theirs & !*own != 0;
                *own |= theirs;
            }
        }
        answers
    }

    fn of_types(&mut self, types: &[Ty]) -> u64 {
        let of_type = |bits, &ty: &Ty| {
            bits | self.of_type.get(&ty).copied().unwrap_or_else(|| {
                let bits = self.of_assembly.get(&ty.assembly).copied().unwrap_or(0) | self.of_types(ty.kind.parts());
                self.of_type.insert(ty, bits);
                bits
            })
        };
        types.iter().fold(0, of_type)
    }

    fn of_symbol(&mut self, symbol: Symbol) -> u64 {
        match symbol {
            Symbol::Type(ty) | Symbol::ThreadStatics(ty) => self.of_types(&[ty]),
            Symbol::Method(method) => {
                let method = stubs::opened_by(method).unwrap_or(method).unwrapped();
                self.of_types(&[method.owner]) | self.of_types(method.arguments())
            }
            Symbol::Field(field) | Symbol::Static(field) | Symbol::Held(field) => self.of_types(&[field.owner]),
            Symbol::Signature(signature) => self.of_types(&signature.parameters) | self.of_types(&[signature.returns]),
            Symbol::Object(object) => self.of_types(object.as_type().as_slice()),
            Symbol::Function(_) | Symbol::Heap(_) => 0,
        }
    }
}

impl<'a> Namer<'a> {
    /// If it `extends` the old archive, all names and records there keep their numbers.
    pub fn new(runtime: &'a Runtime, resolver: Option<&Resolver>, extends: bool) -> Namer<'a> {
        let (loaded, bindings) = (runtime.assemblies(), runtime.bindings());
        let past = resolver.map(|it| it.assemblies.catch_up(runtime).clone()).unwrap_or_default();
        let is_settled = runtime.which_are_settled(&bindings);
        let mut settled = FxHashMap::<_, Vec<_>>::default();
        for (binding, _) in bindings.iter().zip(&is_settled).filter(|(_, is_settled)| **is_settled) {
            settled.entry(binding.from).or_default().extend(binding.to);
        }
        let extended = resolver.filter(|_| extends);
        let mut namer = Namer {
            runtime,
            records: if extends { past.records.clone() } else { Vec::new() },
            tables: extended.map(|it| it.archive.tables()).unwrap_or_default(),
            numbers: FxHashMap::default(),
            kept: (0..past.records.len() as u32).map(|number| extends.then_some(number)).collect(),
            past,
            assemblies: FxHashMap::default(),
            loaded: loaded.into_iter().filter(|assembly| assembly.is_lasting()).collect(),
            settled,
            answers: Answers::new(&bindings, &is_settled),
        };
        if let Some(resolver) = extended {
            namer.numbers.reserve(namer.tables.iter().map(|table| table.count() as usize).sum());
            namer.numbers.extend(resolver.known().map(|(address, number)| (address, Some(number))));
        }
        // A name that is known already leads to no record, so each is brought up to date now. CoreLib's is the first.
        for assembly in namer.loaded.clone() {
            namer.assembly(assembly);
        }
        namer
    }

    /// Makes room for what these methods will mention. One that shares a template has only its own name and types.
    pub fn expect(&mut self, methods: impl Iterator<Item = Method>) {
        self.numbers.reserve(methods.map(|method| if method.sharing() == Sharing::Shared { 2 } else { 3 }).sum());
    }

    /// Hashes the files that have no stamp, and as many others as fit in this time, since a copy keeps only its hash.
    pub fn identify_assemblies(&mut self, time: Duration) {
        let mut allowance = time.as_secs_f64() * HASHING_SPEED;
        self.loaded.sort_by_key(|assembly| assembly.file.size());
        for assembly in &self.loaded {
            let Some(record) = self.assemblies[assembly].map(|number| &mut self.records[number as usize]) else {
                continue;
            };
            if record.hash.is_none() {
                allowance -= assembly.file.size() as f64;
                record.hash = (record.stamp.is_none() || allowance >= 0.0).then(|| hash_of(&assembly.file));
            }
        }
    }

    fn assembly(&mut self, assembly: Assembly) -> Option<u32> {
        if let Some(&known) = self.assemblies.get(&assembly) {
            return known;
        }
        let (is_default, mvid) = (assembly.context == LoadContext::DEFAULT, mvid_of(&assembly.file));
        // Where several contexts have a copy, a later run gives the records to its copies in the order of their loading.
        let is_copy = |other: &&Assembly| {
            (other.context == LoadContext::DEFAULT) == is_default
                && other.name() == assembly.name()
                && mvid_of(&other.file) == mvid
        };
        let number = match self.past.seen.get(&assembly).copied().flatten() {
            Some(old) => Some(self.keep(old)),
            None if self.loaded.iter().filter(is_copy).take(MAX_COPIES).any(|&copy| copy == assembly) => {
                self.records.push(Record {
                    name: assembly.name().to_owned(),
                    is_in_default_context: is_default,
                    is_framework: assembly.is_framework,
                    mvid,
                    stamp: assembly.file.stamp,
                    hash: None,
                    refers_to: Vec::new(),
                    valid_definitions: Vec::new(),
                    is_outdated: false,
                });
                Some(self.records.len() as u32 - 1)
            }
            None => None,
        };
        self.assemblies.insert(assembly, number);
        let number = number?;
        // Nothing would tell that one of the program's resolvers had changed its answer.
        if self.answers.of_assembly.get(&assembly).is_none_or(|&bits| bits == 0) {
            self.records[number as usize].valid_definitions = assembly.valid_definitions();
        }
        for target in self.settled.remove(&assembly).unwrap_or_default() {
            let target = self.assembly(target).expect("the default context has one assembly of each name");
            let known = &mut self.records[number as usize].refers_to;
            known.extend((!known.contains(&target)).then_some(target));
        }
        Some(number)
    }

    fn keep(&mut self, old: u32) -> u32 {
        self.kept[old as usize].unwrap_or_else(|| {
            let (record, number) = (self.past.records[old as usize].clone(), self.records.len());
            self.kept[old as usize] = Some(number as u32);
            self.records.push(record.clone());
            self.records[number].refers_to = record.refers_to.iter().map(|&other| self.keep(other)).collect();
            number as u32
        })
    }

    fn named<N: serde::Serialize>(
        &mut self,
        kind: Kind,
        address: usize,
        name: impl FnOnce(&mut Self) -> Option<N>,
    ) -> Option<u32> {
        self.numbers.get(&address).copied().unwrap_or_else(|| {
            let number = name(self).map(|name| self.tables[kind as usize].add(&name));
            self.numbers.insert(address, number);
            number
        })
    }

    fn ty(&mut self, ty: Ty) -> Option<u32> {
        self.named(Kind::Type, ty.address(), |this| {
            Some(match ty.kind {
                TypeKind::Definition { .. } | TypeKind::Instance { .. } => {
                    let arguments = this.types(if ty.definition() == ty { &[] } else { ty.arguments() })?;
                    TypeName::Named { assembly: this.assembly(ty.definition().assembly)?, row: ty.row, arguments }
                }
                TypeKind::Vector(element) => TypeName::Vector(this.ty(element)?),
                TypeKind::Array(element, rank) => TypeName::Array(this.ty(element)?, rank),
                TypeKind::Pointer(target) => TypeName::Pointer(this.ty(target)?),
                TypeKind::ByRef(target) => TypeName::ByRef(this.ty(target)?),
                TypeKind::Blank(index) => TypeName::Blank(index),
                TypeKind::FunctionPointer(ref it) => {
                    TypeName::FunctionPointer { unmanaged: it.unmanaged, types: this.types(&it.types)? }
                }
                TypeKind::Parameter { .. } | TypeKind::Placeholder { .. } | TypeKind::Statics => return None,
            })
        })
    }

    fn types(&mut self, types: &[Ty]) -> Option<Numbers> {
        types.iter().map(|&ty| self.ty(ty)).collect()
    }

    pub fn method(&mut self, method: Method) -> Option<u32> {
        self.named(Kind::Method, method.address(), |this| {
            let (owner, row, name) = (method.owner, method.row, method.name());
            let is_itself = |made: ilrun_vm::Result<Method>| made.is_ok_and(|made| made == method);
            Some(match method.origin {
                Origin::Definition => MethodName::Declared { owner: this.ty(owner)?, row, arguments: Numbers::new() },
                Origin::Instance(_) => {
                    MethodName::Declared { owner: this.ty(owner)?, row, arguments: this.types(method.arguments())? }
                }
                Origin::Unboxing(target) => MethodName::Unboxing(this.method(target)?),
                Origin::ArrayAccessor | Origin::Generated if owner.is_array() => {
                    let parameters = method.signature().ok()?.parameters.len() as u32;
                    stubs::array_member(owner, name, parameters)
                        .transpose()
                        .filter(|made| made.as_ref().ok() == Some(&method))?
                        .ok()?;
                    MethodName::OfArray { array: this.ty(owner)?, name, parameters }
                }
                _ if let Some(target) = stubs::opened_by(method) => MethodName::Opening(this.method(target)?),
                Origin::Generated if owner.is_delegate() && is_itself(stubs::multicast_invoke(owner)) => {
                    MethodName::Multicast(this.ty(owner)?)
                }
                _ => return None,
            })
        })
    }

    fn field(&mut self, field: Field) -> Option<u32> {
        self.named(Kind::Field, field.address(), |this| {
            Some(FieldName { owner: this.ty(field.owner)?, row: field.row })
        })
    }

    pub fn signature(&mut self, signature: Ptr<Signature>) -> Option<u32> {
        self.named(Kind::Signature, signature.address(), |this| {
            let this_is_struct = match signature.slots.len() - signature.parameters.len() {
                0 if !signature.has_this => None,
                1 if let Repr::Scalar(it @ (Scalar::Ref | Scalar::ByRef)) = signature.slots[0].repr => {
                    Some(it == Scalar::ByRef)
                }
                _ => return None,
            };
            let (parameters, returns) = (this.types(&signature.parameters)?, this.ty(signature.returns)?);
            Some(SignatureName { convention: signature.convention, this_is_struct, parameters, returns })
        })
    }

    fn object(&mut self, object: Rooted) -> Option<u32> {
        let mut bytes = Vec::new();
        self.named(Kind::Object, object.address(), |this| {
            if let Some(ty) = object.as_type() {
                return this.ty(ty).map(ObjectName::RuntimeType);
            }
            bytes.extend(object.as_literal()?.iter().flat_map(|unit| unit.to_le_bytes()));
            Some(ObjectName::Literal(&bytes))
        })
    }

    pub fn reference(&mut self, symbol: Symbol) -> Option<Reference> {
        Some(match symbol {
            Symbol::Type(ty) => Reference::Type(self.ty(ty)?),
            Symbol::Method(method) => Reference::Method(self.method(method)?),
            Symbol::Field(field) => Reference::Field(self.field(field)?),
            Symbol::Signature(signature) => Reference::Signature(self.signature(signature)?),
            Symbol::Object(object) => Reference::Object(self.object(object)?),
            Symbol::Static(field) => Reference::Static(self.field(field)?),
            Symbol::Held(field) => Reference::Held(self.field(field)?),
            Symbol::ThreadStatics(ty) => Reference::ThreadStatics(self.ty(ty)?),
            Symbol::Function(address) => Reference::Function(build::offset_of(address)?),
            Symbol::Heap(word) => Reference::Heap(HeapWord::ALL.iter().position(|&it| it == word)? as u8),
        })
    }

    /// A part of a method's entry, which was made when there had been so many bindings.
    pub fn part(&mut self, method: Method, symbols: &[Symbol], payload: &[u8], bindings: u32) -> Option<Vec<u8>> {
        let references = symbols.iter().map(|&symbol| self.reference(symbol)).collect::<Option<_>>()?;
        let made = self.answers.all.partition_point(|&(_, place, _)| place < bindings);
        let all = symbols.iter().copied().chain([Symbol::Method(method)]).filter(|_| made > 0);
        let bits = all.fold(0, |bits, symbol| bits | self.answers.of_symbol(symbol));
        Some(encode(&Part { bindings: self.answers_among(bits, made)?, references, payload }))
    }

    /// The list, if it is not empty, of those of the first answers that were given to these assemblies.
    fn answers_among(&mut self, bits: u64, made: usize) -> Option<Option<u32>> {
        let is_among = |&(_, _, bit): &(Binding, u32, u64)| bit & bits != 0;
        let last = (bits != 0).then(|| self.answers.all[..made].iter().rposition(is_among));
        let Some(last) = last.flatten() else { return Some(None) };
        if let Some(&known) = self.answers.lists.get(&(bits, last)) {
            return known;
        }
        let bindings: Vec<_> = self.answers.all[..=last].iter().copied().filter(is_among).map(|it| it.0).collect();
        let name =
            |Binding { from, row, to }| Some(BindingName { from: self.assembly(from)?, row, to: self.assembly(to?)? });
        let names: Option<Vec<_>> = bindings.into_iter().map(name).collect();
        let list = names.map(|names| Some(self.tables[Kind::Bindings as usize].add(&names)));
        *self.answers.lists.entry((bits, last)).or_insert(list)
    }

    /// How many bindings there have been so far.
    pub fn bindings_now(&self) -> u32 {
        self.runtime.progress().bindings
    }
}
