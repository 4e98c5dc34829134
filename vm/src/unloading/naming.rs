//! Puts a [chain](super::chains) of references into the program's own words: its fields, statics, methods and threads.

use super::chains::Holder;
use crate::{Assembly, Field, Lifetime, Object, Repr, Runtime, Ty, TypeData, TypeKind, offsets};
use ilrun_gc::{Handle, HandleKind, ObjectRef, Survey};

pub(super) struct Names<'a> {
    survey: &'a Survey<'a>,
    threads: Vec<String>,
    reached: Vec<ObjectRef>,
    /// Those whose lifetimes have not ended.
    types: Vec<Ty>,
    assemblies: Vec<Assembly>,
}

impl<'a> Names<'a> {
    pub fn new(runtime: &Runtime, survey: &'a Survey, threads: Vec<String>, reached: Vec<ObjectRef>) -> Names<'a> {
        let (mut types, mut assemblies) = (runtime.arena.all::<TypeData>(), Vec::new());
        for unit in runtime.units.all.lock().values().filter(|unit| unit.is_alive()) {
            types.extend(unit.arena.all::<TypeData>());
            assemblies.extend(unit.arena.all::<crate::AssemblyData>());
        }
        Names { survey, threads, reached, types, assemblies }
    }

    pub fn describe(&self, chain: &[(ObjectRef, Holder)]) -> Vec<String> {
        let lines = chain.iter().filter_map(|&(object, holder)| self.line(object, holder));
        lines.chain(chain.last().map(|&(object, _)| self.noun(object))).collect()
    }

    /// How an object is held. A block of statics is left out, since the next line names its field.
    fn line(&self, object: ObjectRef, holder: Holder) -> Option<String> {
        let is_statics = Object::from(object).ty().kind == TypeKind::Statics;
        Some(match holder {
            Holder::Immortal => return None,
            Holder::Object(from) => match self.survey.find_word(from, |word| word == object.address()) {
                Some(offset) => self.place(from, offset),
                None => format!("{}, whose type belongs to", self.noun(from)),
            },
            Holder::Dependency(from) if self.lifetime_kept_by(from).is_some() => self.noun(from),
            Holder::Dependency(from) => format!("{}, through a dependent handle", self.noun(from)),
            Holder::Handle(_, HandleKind::Host) => "an Object that the host holds".to_owned(),
            Holder::Handle(_, HandleKind::Runtime) if self.lifetime_kept_by(object).is_some() => {
                "a context that has not been unloaded, or a class or function that the host holds".to_owned()
            }
            Holder::Handle(_, HandleKind::Runtime) => "a handle of the runtime's".to_owned(),
            Holder::Handle(handle, kind) => self.program_handle(handle, kind),
            Holder::Stack(thread, Some(method)) => format!("a local variable of {method}, on {}", self.threads[thread]),
            Holder::Stack(thread, None) => format!("the stack of {}", self.threads[thread]),
            Holder::ThreadState(thread) if is_statics => self.threads[thread].clone(),
            Holder::ThreadState(thread) => format!("the exception that is being thrown on {}", self.threads[thread]),
            Holder::Running(thread, method) => format!("{method}, which is running on {}", self.threads[thread]),
            Holder::Lock => "a lock that is held or waited for".to_owned(),
            Holder::Host => "a user value of an object that the host holds".to_owned(),
            Holder::FinalizationQueue => "the queue of objects that wait for their finalizers".to_owned(),
        })
    }

    fn lifetime_kept_by(&self, object: ObjectRef) -> Option<Lifetime> {
        let is_kept =
            |lifetime: &Lifetime| lifetime.keeper().is_some_and(|it| it.address() == object.address().as_usize());
        self.assemblies.iter().map(|assembly| assembly.lifetime).find(is_kept)
    }

    fn noun(&self, object: ObjectRef) -> String {
        let Some(lifetime) = self.lifetime_kept_by(object) else { return Object::from(object).ty().to_string() };
        let names: Vec<_> = self.assemblies.iter().filter(|it| it.lifetime == lifetime).map(Assembly::name).collect();
        format!("the loaded code of {}", names.join(", "))
    }

    /// The field or element at an offset of an object.
    fn place(&self, object: ObjectRef, offset: usize) -> String {
        let ty = Object::from(object).ty();
        if let Some(element) = ty.element_type() {
            let (offset, size) = (offset.saturating_sub(ty.elements_offset() as usize), element.size() as usize);
            return format!("{ty}, element [{}]{}", offset / size, path_within(element.repr(), (offset % size) as u32));
        }
        let (offset, address) = (offset as u32, object.address().as_usize());
        if ty.kind == TypeKind::Statics {
            let fields = self.types.iter().flat_map(|owner| owner.statics_in(ty, address));
            let found = field_at(fields, offset).map(|(field, path)| format!("the static field {field}{path}"));
            return found.unwrap_or_else(|| "a static field".to_owned());
        }
        let found = field_at(instance_fields(ty), if ty.is_value_type() { offset - offsets::DATA } else { offset });
        found.map_or_else(|| ty.to_string(), |(field, path)| format!("{ty}, field {}{path}", field.name()))
    }

    /// A `GCHandle` has no name but that of the field which it is kept in.
    fn program_handle(&self, handle: Handle, kind: HandleKind) -> String {
        const TAGS: usize = 3;
        let is_handle = |word: ilrun_gc::Address| word.as_usize() & !TAGS == handle.address().as_usize();
        let mut objects = self.reached.iter().copied().chain(self.types.iter().filter_map(|ty| ty.statics_object()));
        let kept = objects.find_map(|object| Some(self.place(object, self.survey.find_word(object, is_handle)?)));
        let kind = if kind == HandleKind::Pinned { "pinned" } else { "strong" };
        format!(
            "a {kind} GCHandle {:?}{}",
            handle.address(),
            kept.map(|place| format!(", kept in {place}")).unwrap_or_default()
        )
    }
}

fn instance_fields(ty: Ty) -> impl Iterator<Item = (Field, u32)> {
    ty.ancestry().flat_map(Ty::fields).filter(|field| !field.is_static()).map(|field| (field, field.offset))
}

/// Of some fields with their offsets, the one around an offset, and the way on from there.
fn field_at(fields: impl Iterator<Item = (Field, u32)>, offset: u32) -> Option<(Field, String)> {
    let (field, start) = fields.filter(|&(_, start)| start <= offset).max_by_key(|&(_, start)| start)?;
    Some((field, field.repr().map(|repr| path_within(repr, offset - start)).unwrap_or_default()))
}

/// The fields that lead to an offset within a value, each after a dot.
fn path_within(value: Repr, offset: u32) -> String {
    let Repr::Struct(ty) = value else { return String::new() };
    field_at(instance_fields(ty), offset).map(|(field, path)| format!(".{}{path}", field.name())).unwrap_or_default()
}
