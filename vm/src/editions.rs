//! Lets a new build of an assembly take over from the one before, while objects, statics and delegates live on.
//!
//! Each build is an *edition*: a whole assembly, in a [unit](crate::unloading) of its own. What an edition has in common
//! with earlier ones has an *original*, in the edition that first had it. **Tokens resolve to originals**, so those alone
//! are in objects, dispatch tables, delegates and handles. The edition's own type for such a row is only a *shadow*. It
//! has no instances and no statics, and is there to own the edition's methods.
//!
//! An edit *replaces* every method that the new edition has too. A call of a replaced method goes to its *latest* version.
//! The first finds that in the runtime, and the original then *follows* it: both of its entry words copy the other's.
//!
//! A method is inlined only into its own edition, and only while that is the newest. So an edit need not ask what was
//! inlined where, and drops the code of all earlier editions. A frame that is running goes on in the code that it has.
//!
//! An edition needs those of its originals, and each of those keeps the editions of its methods' latest versions. Any
//! other edition dies with its last frame and its last object.

use crate::{Arguments, Assembly, Caller, Error, Field, Member, Method, Origin, Pin, Result, Thread, Ty};
use ilrun_gc::Handle;
use parking_lot::Mutex;
use rustc_hash::{FxHashMap, FxHashSet};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};

const FOLLOWER: &str = "<original>";

/// A row of the TypeDef or the MethodDef table.
type Place = (Assembly, u32);

/// For each row of a new edition that goes on from one of the last edition's, that row.
#[derive(Default)]
pub struct Counterparts {
    pub types: FxHashMap<u32, u32>,
    pub methods: FxHashMap<u32, u32>,
}

pub(crate) struct Edition {
    first: Assembly,
    /// The originals, by its own rows.
    types: FxHashMap<u32, Place>,
    methods: FxHashMap<u32, Place>,
    /// The reverse of `types`.
    shadows: FxHashMap<Place, u32>,
    /// Itself, and the editions of other assemblies that it refers to.
    visible: Vec<Assembly>,
    sees_private_members: bool,
    is_outdated: AtomicBool,
    later: Mutex<Later>,
    /// That of the first edition is held to change the entry words of any.
    entries: Mutex<()>,
}

/// What has come after an edition.
#[derive(Default)]
struct Later {
    /// The latest versions of its original methods.
    methods: FxHashMap<u32, Place>,
    /// Only the first edition knows it.
    newest: Option<Assembly>,
    /// These keep all those editions alive.
    handles: Vec<Handle>,
}

impl Assembly {
    /// Makes a new collectible assembly the first edition, before anything has used it. It is bound to these editions of
    /// others.
    pub fn make_editable(self, others: &[Assembly], sees_private_members: bool) {
        self.set_edition(self, Default::default(), others, sees_private_members);
    }

    fn set_edition(self, first: Assembly, originals: [FxHashMap<u32, Place>; 2], others: &[Assembly], sees_all: bool) {
        assert!(self.is_collectible(), "only the code of a collectible assembly is neither stored nor called directly");
        let [types, methods] = originals;
        let needed = types.values().chain(methods.values()).map(|place| &place.0).chain(others).chain([&first]);
        needed.collect::<FxHashSet<_>>().into_iter().for_each(|other| self.lifetime.need(other.lifetime));
        self.edition.get_or_init(|| {
            Box::new(Edition {
                first,
                shadows: types.iter().map(|(&row, &original)| (original, row)).collect(),
                types,
                methods,
                visible: [&[self], others].concat(),
                sees_private_members: sees_all,
                is_outdated: false.into(),
                later: Mutex::default(),
                entries: Mutex::default(),
            })
        });
    }

    fn as_edition(&self) -> &Edition {
        self.edition.get().expect("the assembly is editable")
    }

    #[inline]
    pub fn is_editable(self) -> bool {
        self.edition.get().is_some()
    }

    /// Its newest edition, with what keeps that loaded. One that is not editable is its own.
    pub fn newest_edition(self) -> (Assembly, Pin) {
        let later = self.edition.get().map(|edition| edition.first.as_edition().later.lock());
        let newest = later.as_ref().and_then(|later| later.newest).unwrap_or(self);
        (newest, newest.lifetime.pin().unwrap_or_default())
    }

    /// What a simple name stands for in an edition, if that is editable too. No load context knows of those.
    pub fn editable_named(self, name: &str) -> Option<Assembly> {
        self.edition.get()?.visible.iter().copied().find(|other| other.name().eq_ignore_ascii_case(name))
    }

    pub(crate) fn sees_private_members_of(self, other: Assembly) -> bool {
        self.edition.get().is_some_and(|edition| edition.sees_private_members) && !other.is_framework
    }

    /// Where the type is that a TypeDef row stands for.
    #[inline]
    pub(crate) fn original_of_type(self, row: u32) -> Place {
        self.edition.get().and_then(|edition| edition.types.get(&row)).copied().unwrap_or((self, row))
    }

    fn original_of_method(self, row: u32) -> Place {
        self.as_edition().methods.get(&row).copied().unwrap_or((self, row))
    }

    /// The type in which this assembly finds the members of another: the shadow in the edition that it knows.
    #[inline]
    pub fn view_of_members(self, ty: Ty) -> Result<Ty> {
        let Some((own, theirs)) = self.edition.get().zip(ty.assembly.edition.get()) else { return Ok(ty) };
        let known = own.visible.iter().copied().find(|other| other.as_edition().first == theirs.first);
        let row =
            known.filter(|_| ty.is_named()).and_then(|it| it.as_edition().shadows.get(&(ty.assembly, ty.row)).copied());
        known.zip(row).map_or(Ok(ty), |place| ty.counterpart(place)?.load())
    }
}

impl Ty {
    /// The type that this is a shadow of, or else itself.
    #[inline]
    pub fn original(self) -> Result<Ty> {
        let place = self.assembly.original_of_type(self.row);
        if place.0 == self.assembly || !self.is_named() { Ok(self) } else { self.counterpart(place)?.load() }
    }

    /// An edition's own type for a row, with this type's arguments. It is only declared.
    fn counterpart(self, (assembly, row): Place) -> Result<Ty> {
        let definition = assembly.declare_own_type(row)?;
        if self == self.definition() { Ok(definition) } else { definition.declare_instance(self.arguments().into()) }
    }
}

impl Member {
    /// What a token for a shadow's member stands for.
    #[inline]
    pub(crate) fn original(self) -> Result<Member> {
        Ok(match self {
            Member::Method(method) if method.is_editable() => Member::Method(method.original()?),
            Member::Field(field) if field.owner.assembly.is_editable() => Member::Field(field.original()?),
            other => other,
        })
    }
}

impl Field {
    fn original(self) -> Result<Field> {
        let owner = self.owner.original()?;
        let namesake = if owner == self.owner { Some(self) } else { owner.fields_named(self.name()).next() };
        namesake.ok_or_else(|| Error::missing_field(&owner.short_name(), self.name()))
    }
}

impl Method {
    /// Whether an edit may replace it.
    #[inline]
    pub fn is_editable(self) -> bool {
        self.lifetime.is_collectible()
            && matches!(self.origin, Origin::Definition | Origin::Instance(_))
            && self.owner.assembly.is_editable()
    }

    /// Whether its calls go to a later version.
    #[inline]
    pub fn is_replaced(self) -> bool {
        self.is_editable() && self.place_of_successor().is_some()
    }

    /// The method that this is a later version of, or else itself.
    pub fn original(self) -> Result<Method> {
        self.declare_original().and_then(Method::loaded)
    }

    /// As [`Method::original`], whose owner may not be loaded.
    pub(crate) fn declare_original(self) -> Result<Method> {
        if self.is_editable() { self.counterpart(self.owner.assembly.original_of_method(self.row)) } else { Ok(self) }
    }

    fn loaded(self) -> Result<Method> {
        self.owner.load().map(|_| self)
    }

    fn counterpart(self, (assembly, row): Place) -> Result<Method> {
        if assembly == self.owner.assembly {
            return Ok(self);
        }
        let owner = assembly.image().method_owner(row).ok_or_else(|| Error::missing_method(self.name()))?;
        let method = self.owner.counterpart((assembly, owner))?.laid_out()?.method(row)?;
        if self.origin == Origin::Definition { Ok(method) } else { method.instantiate(self.arguments()) }
    }

    fn place_of_successor(self) -> Option<Place> {
        let assembly = self.owner.assembly;
        let (home, row) =
            assembly.as_edition().is_outdated.load(Acquire).then(|| assembly.original_of_method(self.row))?;
        home.as_edition().later.lock().methods.get(&row).copied().filter(|latest| latest.0 != assembly)
    }

    /// The version that its calls go to. No edit may come meanwhile, so the caller is running or is compiling.
    pub fn latest(self) -> Result<Method> {
        let place = self.is_editable().then(|| self.place_of_successor()).flatten();
        place.map_or(Ok(self), |place| self.counterpart(place)?.loaded())
    }

    /// The version that may be inlined into the code of `root`, if any may.
    pub fn version_within(self, root: Method) -> Option<Method> {
        if !self.is_editable() {
            return Some(self);
        }
        let edition = root.is_editable().then(|| root.owner.assembly.as_edition())?;
        let is_newest_of_same =
            !edition.is_outdated.load(Acquire) && edition.first == self.owner.assembly.as_edition().first;
        let latest = is_newest_of_same.then(|| self.latest().ok())??;
        (latest.owner.assembly == root.owner.assembly && latest.lifetime.outlives(root.lifetime)).then_some(latest)
    }

    /// Changes its entry words and those of its follower. A replaced method's are not its own to change.
    #[inline]
    pub(crate) fn change_entries(self, change: impl FnOnce()) {
        if !self.is_editable() {
            return change();
        }
        let _lock = self.owner.assembly.as_edition().first.as_edition().entries.lock();
        if !self.is_replaced() {
            change();
            self.stubs().find(|(name, _)| *name == FOLLOWER).inspect(|(_, follower)| follower.copy_entries(Some(self)));
        }
    }
}

impl Thread {
    /// Calls the latest version of a replaced method.
    ///
    /// # Safety
    /// As for [`Thread::execute_for`].
    #[cold]
    pub(crate) unsafe fn execute_latest(&self, caller: Caller, method: Method, arguments: Arguments) -> Result<()> {
        // Loading may run the program's resolvers, and so let an edit pass.
        let _pin = method.place_of_successor().map(|(edition, _)| edition.lifetime.pin());
        let (latest, original) = (method.latest()?, method.original()?);
        if original.lifetime.outlives(latest.lifetime) {
            latest.recall_stub(FOLLOWER, || Ok(original))?;
            latest.change_entries(|| ());
        }
        // SAFETY: the caller's promise, and all versions have one signature.
        unsafe { self.execute_for(caller, latest, arguments) }
    }

    /// Makes a new collectible assembly, which nothing has used, the edition after `last`. It is bound to these editions of
    /// others.
    ///
    /// # Safety
    /// `last` is the newest edition, and no other edit of it is under way. Counterparts have the same signatures, and
    /// types the same bases, fields and virtual methods. A method's owner has a counterpart, unless the method is a
    /// lambda that does not use `this`.
    pub unsafe fn apply_edit(&self, last: Assembly, new: Assembly, pairs: &Counterparts, others: &[Assembly]) {
        let first = last.as_edition().first;
        let types = pairs.types.iter().map(|(&row, &old)| (row, last.original_of_type(old))).collect();
        let methods = pairs.methods.iter().map(|(&row, &old)| (row, last.original_of_method(old))).collect();
        new.set_edition(first, [types, methods], others, true);
        let mut shadows = vec![0; pairs.types.keys().max().map_or(0, |&row| row as usize / 8 + 1)];
        pairs.types.keys().for_each(|&row| shadows[row as usize / 8] |= 1 << (row % 8));
        new.trust_definitions(&shadows);

        // A method without IL is bound once, and has no later version.
        let has_il = |row| new.image().method_def(row).is_ok_and(|method| method.rva != 0);
        let replacing: Vec<_> = new.as_edition().methods.iter().filter(|(row, _)| has_il(**row)).collect();
        let _no_compiling = self.hold_off_background_work();
        self.stop_world(|_| {
            for &(&row, &(home, original)) in &replacing {
                home.as_edition().later.lock().methods.insert(original, (new, row));
            }
            first.as_edition().later.lock().newest = Some(new);
            last.as_edition().is_outdated.store(true, Release);
            let mut earlier = first.runtime().collectible_methods();
            earlier.retain(|method| method.is_editable() && method.owner.assembly.as_edition().first == first);
            earlier.iter().filter(|method| method.is_replaced()).for_each(|method| method.copy_entries(None));
            first.runtime().executor.discard_code(&earlier);
        });
        let homes: FxHashSet<_> = replacing.iter().map(|(_, place)| place.0).chain([first]).collect();
        homes.into_iter().for_each(|home| self.keep_later_editions(home));
    }

    fn keep_later_editions(&self, home: Assembly) {
        let later = &mut *home.as_edition().later.lock();
        let editions: FxHashSet<_> = later.methods.values().map(|place| place.0).chain(later.newest).collect();
        let keepers = editions.into_iter().filter_map(|edition| edition.lifetime.keeper());
        let handles = keepers.filter_map(|keeper| home.lifetime.retain_for_now(keeper.on(self))).collect();
        let old = std::mem::replace(&mut later.handles, handles);
        // SAFETY: each handle is the unit's to free until it is taken back here.
        unsafe {
            later.handles.iter().for_each(|&handle| home.lifetime.adopt(handle));
            for handle in old {
                home.lifetime.disown(handle);
                self.runtime().heap.free_handle(handle);
            }
        }
    }
}
