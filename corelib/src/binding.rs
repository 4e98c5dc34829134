//! Declares natives, and finds the one that implements a method of CoreLib.
//!
//! A native is declared once, with [`natives!`]. Its Rust signature gives the adapter that both tiers call,
//! and the shape that the managed signature must have. The shape tells overloads apart, and keeps a patch
//! of CoreLib that changes a signature from corrupting memory.

use crate::arguments::{Argument, Carrier, Returned};
use ilrun_metadata::flags::{method_impls, methods};
use ilrun_vm::{Arguments, Implementation, Method, Native, Repr, Result, Signature};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// Defines a module's `NATIVES` table.
///
/// ```text
/// natives! {
///     "System.Math" { fn Cbrt(x: f64) -> f64 { .. } }                   InternalCalls; `this` is an argument
///     "System.GC" { fn Suppress(thread, object: Object) -> Result<()> { .. } }
///     qcall { fn String_Intern(thread, text: ObjectSlot) { .. } }       P/Invokes, by entry point
///     replace "System.Outer+Inner" { fn IndexOf(..) where test { .. } } methods that have IL
///     generate "System.List`1" { fn Add(method) -> Result<Option<Implementation>> { .. } }
/// }
/// ```
///
/// Parameters are [`Argument`]s and results are [`Returned`]. Compiled code calls a native directly if nothing about
/// it can fail, and it takes no thread or takes it as `&thread`, which promises that it will neither allocate, wait nor
/// look at the stack. `where` names a `fn(Method) -> bool` that picks among overloads of one shape.
/// `generate` makes a body for each method or instantiation, or declines to.
macro_rules! natives {
    ($($($kind:ident)? $($class:literal)? { $($functions:tt)* })*) => {
        #[allow(non_snake_case, clippy::too_many_arguments, reason = "CoreLib dictates names and signatures")]
        pub const NATIVES: &[$crate::binding::Group] = &[$($crate::binding::Group {
            key: natives!(@key $($kind)? $($class)?),
            entries: natives!(@entries [$($kind)?] $($functions)*),
        }),*];
    };

    (@key qcall) => { $crate::binding::Key::EntryPoint };
    (@key $class:literal) => { $crate::binding::Key::InternalCall($class) };
    (@key replace $class:literal) => { $crate::binding::Key::Member($class) };
    (@key generate $class:literal) => { $crate::binding::Key::Member($class) };

    (@entries [generate] $($(#[$meta:meta])* fn $name:ident($method:tt) -> $result:ty $body:block)*) => {
        &[$({
            $(#[$meta])* fn body($method: ilrun_vm::Method) -> $result $body
            $crate::binding::Entry { name: stringify!($name), source: $crate::binding::Source::Generated(body) }
        }),*]
    };
    (@entries [$($kind:ident)?]
        $($(#[$meta:meta])* fn $name:ident($($parameters:tt)*) $(-> $result:ty)? $(where $test:path)? $body:block)*
    ) => {
        &[$($crate::binding::Entry {
            name: stringify!($name),
            source: natives!(@source [$(#[$meta])*] [$($test)?] ($($parameters)*) natives!(@result $($result)?), $body),
        }),*]
    };

    (@result) => { () };
    (@result $result:ty) => { $result };

    (@source [$($meta:tt)*] [$($test:path)?] ($($name:ident: $ty:ty),* $(,)?) $result:ty, $body:block) => {{
        $($meta)* fn body($($name: $ty),*) -> $result $body
        natives!(@rust [$($test)?] (_thread) ($($name: $ty),*) $result, body($($name),*),
            natives!(@leaf () ($($name: $ty),*) $result))
    }};
    (@source [$($meta:tt)*] [$($test:path)?] (&$thread:ident $(, $name:ident: $ty:ty)*) $result:ty, $body:block) => {{
        $($meta)* fn body($thread: &ilrun_vm::Thread $(, $name: $ty)*) -> $result $body
        natives!(@rust [$($test)?] ($thread) ($($name: $ty),*) $result, body($thread $(, $name)*),
            natives!(@leaf ($thread) ($($name: $ty),*) $result))
    }};
    (@source [$($meta:tt)*] [$($test:path)?] ($thread:ident $(, $name:ident: $ty:ty)* $(,)?) $result:ty, $body:block) => {{
        $($meta)* fn body($thread: &ilrun_vm::Thread $(, $name: $ty)*) -> $result $body
        natives!(@rust [$($test)?] ($thread) ($($name: $ty),*) $result, body($thread $(, $name)*), None)
    }};

    (@leaf ($($thread:ident)?) ($($name:ident: $ty:ty),*) $result:ty) => {{
        #[allow(unused_imports, reason = "there may be no arguments")]
        use $crate::arguments::{Argument, Returned};
        #[allow(improper_ctypes_definitions, reason = "it is used only if all its types are scalars")]
        unsafe extern "C" fn leaf(
            $($thread: &ilrun_vm::Thread,)? $($name: <$ty as Argument>::Raw),*
        ) -> <$result as Returned>::Raw {
            // SAFETY: the caller passes the managed arguments, and this is used only if nothing can fail.
            unsafe { body($($thread,)? $(<$ty>::from_raw($name).unwrap_unchecked()),*).into_raw().unwrap_unchecked() }
        }
        const IS_LEAF: bool = <$result as Returned>::IS_PLAIN $(&& <$ty as Argument>::IS_PLAIN)*;
        let takes_thread = !stringify!($($thread)?).is_empty();
        IS_LEAF.then_some(ilrun_vm::Leaf { address: leaf as *const () as usize, takes_thread })
    }};

    (@rust [$($test:path)?] ($thread:ident) ($($name:ident: $ty:ty),*) $result:ty, $call:expr, $leaf:expr) => {{
        fn adapter($thread: &ilrun_vm::Thread, arguments: ilrun_vm::Arguments) -> ilrun_vm::Result<()> {
            #[allow(unused_mut, reason = "there may be no arguments")]
            let mut reader = $crate::binding::Reader::new(arguments);
            // SAFETY: binding has checked that the managed signature has this shape.
            $(let $name = unsafe { reader.next::<$ty>() }?;)*
            let result = $call;
            // SAFETY: as above.
            unsafe { reader.finish(result) }
        }
        $crate::binding::Source::Rust {
            parameters: &[$(<<$ty as $crate::arguments::Argument>::Raw as $crate::arguments::Raw>::CARRIER),*],
            result: <<$result as $crate::arguments::Returned>::Raw as $crate::arguments::Raw>::CARRIER,
            accepts: |_method| true $(&& $test(_method))?,
            // SAFETY: the leaf is made from the same body and the same types.
            make: || unsafe { ilrun_vm::Native::new(adapter).with_leaf($leaf) },
        }
    }};
}

/// Natives that are found in the same way.
pub struct Group {
    pub key: Key,
    pub entries: &'static [Entry],
}

/// A class is written `Namespace.Outer+Inner`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Key {
    InternalCall(&'static str),
    /// A method of this class, whatever body it has.
    Member(&'static str),
    EntryPoint,
}

pub struct Entry {
    pub name: &'static str,
    pub source: Source,
}

pub enum Source {
    Rust { parameters: &'static [Carrier], result: Carrier, accepts: fn(Method) -> bool, make: fn() -> Native },
    Generated(fn(Method) -> Result<Option<Implementation>>),
}

impl Key {
    pub fn admits(self, method: Method) -> bool {
        let is_owner = |class: &str| {
            let owner = method.owner;
            match class.strip_suffix(owner.name()).and_then(|outer| outer.strip_suffix(['.', '+'])) {
                Some(outer) if owner.namespace().is_empty() => {
                    owner.to_string().strip_prefix(outer).is_some_and(|rest| rest.starts_with('+'))
                }
                namespace => namespace == Some(owner.namespace()),
            }
        };
        match self {
            Key::InternalCall(class) => method.impl_flags & method_impls::INTERNAL_CALL != 0 && is_owner(class),
            Key::Member(class) => is_owner(class),
            Key::EntryPoint => method.flags & methods::PINVOKE_IMPL != 0,
        }
    }
}

impl Entry {
    /// Its implementation of a method that its name and key lead to, unless the signature rules that out.
    pub fn implement(&self, method: Method) -> Result<Option<Implementation>> {
        match self.source {
            Source::Rust { parameters, result, accepts, make } => {
                let fits = has_shape(method.signature()?, parameters, result) && accepts(method);
                Ok(fits.then(|| Implementation::Native(make())))
            }
            Source::Generated(generate) => generate(method),
        }
    }
}

fn has_shape(signature: &Signature, parameters: &[Carrier], result: Carrier) -> bool {
    let carrier = |repr: Repr| match repr.widened() {
        Repr::Scalar(scalar) if scalar.is_float() => Carrier::Float(scalar.size()),
        other => Carrier::Bits(other.size()),
    };
    signature.slots.iter().map(|slot| carrier(slot.repr)).eq(parameters.iter().copied())
        && signature.result.map_or(Carrier::Bits(0), carrier) == result
}

/// The name that a method's native goes by: its entry point if it is a P/Invoke.
pub fn native_name(method: &Method) -> &str {
    let is_import = method.flags & methods::PINVOKE_IMPL != 0;
    let import = is_import.then(|| method.owner.assembly.image().impl_map_of(method.row)).flatten();
    import.map_or(method.name(), |import| import.name)
}

type Namesakes = SmallVec<[(&'static Key, &'static Entry); 1]>;

/// Every native, by name.
pub struct Index(FxHashMap<&'static str, Namesakes>);

impl Default for Index {
    fn default() -> Index {
        let groups = crate::all_natives();
        let count = groups.clone().map(|group| group.entries.len()).sum();
        let mut index = FxHashMap::<_, Namesakes>::with_capacity_and_hasher(count, Default::default());
        for group in groups {
            for entry in group.entries {
                index.entry(entry.name).or_default().push((&group.key, entry));
            }
        }
        Index(index)
    }
}

impl Index {
    pub fn find(&self, method: Method) -> Result<Option<Implementation>> {
        let namesakes = self.0.get(native_name(&method)).into_iter().flatten();
        let mut candidates = namesakes.filter(|(key, _)| key.admits(method));
        if method.has_blanks() {
            return candidates.next().map_or(Ok(None), |_| Err(ilrun_vm::Error::unshareable()));
        }
        candidates.find_map(|(_, entry)| entry.implement(method).transpose()).transpose()
    }
}

/// Reads a native's arguments in order, and then puts its result in their place.
pub struct Reader {
    arguments: Arguments,
    offset: u32,
}

impl Reader {
    #[inline(always)]
    pub fn new(arguments: Arguments) -> Reader {
        Reader { arguments, offset: 0 }
    }

    /// # Safety
    /// The next argument is a `T`.
    #[inline(always)]
    pub unsafe fn next<T: Argument>(&mut self) -> Result<T> {
        let offset = self.offset;
        self.offset += size_of::<T::Raw>().next_multiple_of(8) as u32;
        // SAFETY: the caller's promise.
        unsafe { T::from_raw(self.arguments.read(offset)) }
    }

    /// # Safety
    /// The method returns a `T`.
    #[inline(always)]
    pub unsafe fn finish<T: Returned>(self, result: T) -> Result<()> {
        // SAFETY: the caller's promise.
        result.into_raw().map(|raw| unsafe { self.arguments.write(0, raw) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Library, LibraryOptions};
    use ilrun_metadata::Table;
    use ilrun_vm::{Config, Executor, Frame, Runtime, Thread};

    struct NoTiers;

    impl Executor for NoTiers {
        unsafe fn execute(&self, _: &Thread, _: ilrun_vm::Caller, method: Method, _: Arguments) -> Result<()> {
            panic!("binding ran {method}")
        }

        unsafe fn interpret(&self, _: &Thread, _: std::num::NonZeroUsize, _: Arguments) -> Result<()> {
            panic!("binding ran a method")
        }

        unsafe fn take_over(&self, _: &Thread, method: Method, _: Arguments, _: u32, _: u32) -> Result<bool> {
            panic!("binding ran {method}")
        }

        unsafe fn run_filter(&self, _: &Thread, _: &Frame, _: usize) -> Result<bool> {
            panic!("binding ran a filter")
        }

        unsafe fn interpreted_frame(&self, _: usize) -> (Option<Frame>, usize) {
            panic!("binding walked the stack")
        }

        unsafe fn trace_frame(
            &self,
            _: usize,
            _: &mut dyn FnMut(std::ops::Range<usize>),
        ) -> (std::ops::Range<usize>, usize) {
            panic!("binding walked the stack")
        }
    }

    /// The natives that fit some method of CoreLib, under these options.
    fn natives_in_use(options: LibraryOptions) -> Vec<*const Entry> {
        let locator = ilrun_sdk::Locator::from_env();
        locator.set_up().unwrap();
        let framework = locator.framework().unwrap().dir().to_owned();
        let config = Config {
            app_folder: framework.clone(),
            framework,
            framework_images: Default::default(),
            heap: Default::default(),
        };
        let runtime = Runtime::new(config, Box::new(NoTiers), Box::new(Library::new(options))).unwrap();
        let (corelib, index) = (runtime.core().corelib, Index::default());

        let mut used = Vec::new();
        for row in 1..=corelib.image().row_count(Table::MethodDef) {
            let import = corelib.image().impl_map_of(row).map(|import| import.name);
            let Some(namesakes) = index.0.get(import.unwrap_or(corelib.image().method_def(row).unwrap().name)) else {
                continue;
            };
            let method = corelib.method_def(row).unwrap();
            // What a generator makes depends on the instantiation.
            let fits = |entry: &Entry| {
                matches!(entry.source, Source::Generated(_)) || entry.implement(method).unwrap().is_some()
            };
            let matches: Vec<_> = namesakes.iter().filter(|(key, entry)| key.admits(method) && fits(entry)).collect();
            assert!(matches.len() <= 1, "{method} has several natives");
            used.extend(matches.iter().map(|&&(_, entry)| std::ptr::from_ref(entry)));
        }
        // SAFETY: only addresses of static entries are kept.
        unsafe { runtime.release() };
        used
    }

    #[test]
    fn every_native_implements_a_method_of_corelib_and_no_method_has_two() {
        let options = [false, true].map(|repeatable_hashes| LibraryOptions { repeatable_hashes, ..Default::default() });
        let (used, index) = (options.map(natives_in_use).concat(), Index::default());
        let unused = index.0.values().flatten().filter(|&&(_, entry)| !used.contains(&std::ptr::from_ref(entry)));
        let faults: Vec<_> = unused.map(|(key, entry)| format!("{} of {key:?} fits no method", entry.name)).collect();
        assert!(faults.is_empty(), "{}", faults.join("\n"));
    }
}
