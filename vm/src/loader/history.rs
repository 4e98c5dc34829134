//! What has been loaded and bound so far, and what will be. The cache checks by this that stored code still fits.

use crate::brief::BriefMutex;
use crate::{Assembly, LoadContext, MappedImage, Method, Runtime, SharedImages, Symbol, Ty};
use rustc_hash::FxHashMap;
use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Release};

thread_local! {
    static OWN_LOADS: Cell<u32> = const { Cell::new(0) };
}

#[derive(Default)]
pub(crate) struct History {
    bindings: BriefMutex<Vec<Binding>>,
    binding_count: AtomicU32,
    loads: AtomicU32,
    pub initializations: AtomicU32,
    /// The application's files that have been mapped ahead of their loading.
    pub foreseen: SharedImages,
}

/// That an AssemblyRef row of a [lasting](Assembly::is_lasting) assembly stands for another, if that lasts too.
#[derive(Clone, Copy)]
pub struct Binding {
    pub from: Assembly,
    pub row: u32,
    pub to: Option<Assembly>,
}

/// How many assemblies have been loaded, references bound, and static constructors run.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Progress {
    pub loads: u32,
    pub bindings: u32,
    pub initializations: u32,
}

impl History {
    pub fn note_load(&self) {
        OWN_LOADS.set(OWN_LOADS.get().wrapping_add(1));
        self.loads.fetch_add(1, Release);
    }

    /// This comes before anything can depend on the binding.
    pub fn note_binding(&self, from: Assembly, row: u32, to: Assembly) {
        if from.is_lasting() {
            let mut bindings = self.bindings.lock();
            bindings.push(Binding { from, row, to: to.is_lasting().then_some(to) });
            self.binding_count.store(bindings.len() as u32, Release);
        }
    }
}

impl Runtime {
    pub fn progress(&self) -> Progress {
        let History { loads, binding_count, initializations, .. } = &self.history;
        let [loads, bindings, initializations] =
            [loads, binding_count, initializations].map(|count| count.load(Acquire));
        Progress { loads, bindings, initializations }
    }

    /// Runs `action`, and tells whether it loaded an assembly.
    pub fn watching_loads<T>(&self, action: impl FnOnce() -> T) -> (T, bool) {
        let before = OWN_LOADS.get();
        (action(), OWN_LOADS.get() != before)
    }

    /// In the order in which they were made.
    pub fn bindings(&self) -> Vec<Binding> {
        self.history.bindings.lock().clone()
    }

    /// For each binding, whether it follows from the files alone, so that [`Runtime::foresee`] could have told it.
    pub fn which_are_settled(&self, bindings: &[Binding]) -> Vec<bool> {
        let mut has_own_file = FxHashMap::default();
        let is_settled = |&Binding { from, row, to }: &Binding| {
            let Some((to, name)) = to.zip(from.referenced_name(row).ok()) else { return false };
            let is_own =
                || self.file_of(to.name()).is_some_and(|it| it == to.file.path && self.library.owns_file(self, &it));
            name.name.eq_ignore_ascii_case(to.name())
                && (to.is_corelib()
                    || [from, to].iter().all(|it| it.context == LoadContext::DEFAULT)
                        && name.culture.as_deref().unwrap_or_default().is_empty()
                        && to.is_new_enough(&name)
                        && *has_own_file.entry(to).or_insert_with(is_own))
        };
        bindings.iter().map(is_settled).collect()
    }

    /// The image that a simple name stands for in the default context, or will whatever the program does. Nothing is loaded.
    pub fn foresee(&self, name: &str) -> Option<Arc<MappedImage>> {
        if let Some(loaded) = self.loaded_assembly(name) {
            return Some(loaded.file.clone());
        }
        let path = self.file_of(name).filter(|path| self.library.owns_file(self, path))?;
        let images =
            if self.is_in_framework_folder(&path) { &self.config.framework_images } else { &self.history.foreseen };
        images.open(&path).ok()
    }
}

impl Assembly {
    /// Whether it is a whole image, and stays loaded for as long as the runtime lives.
    pub fn is_lasting(self) -> bool {
        self.image().draft().is_none() && !self.is_collectible()
    }
}

impl Method {
    /// Whether it lives as long as the runtime does.
    pub fn is_lasting(self) -> bool {
        !self.is_collectible() && self.owner.is_lasting()
    }
}

impl Ty {
    pub(crate) fn is_lasting(self) -> bool {
        self.assembly.is_lasting() && !self.is_collectible()
    }
}

impl Symbol {
    /// Whether what it stands for lives as long as the runtime does.
    pub fn is_lasting(self) -> bool {
        match self {
            Symbol::Type(ty) | Symbol::ThreadStatics(ty) => ty.is_lasting(),
            Symbol::Method(method) => method.is_lasting(),
            Symbol::Field(field) | Symbol::Static(field) | Symbol::Held(field) => field.owner.is_lasting(),
            Symbol::Signature(it) => it.parameters.iter().chain([&it.returns]).all(|ty| ty.is_lasting()),
            Symbol::Object(object) => object.as_type().is_none_or(Ty::is_lasting),
            Symbol::Function(_) | Symbol::Heap(_) => true,
        }
    }
}
