//! How Rust values cross into a script and back.
//!
//! A signature is checked once, with [`Type::fit`]. After that a conversion trusts the managed type that it is given,
//! and checks only what varies from call to call: nulls, casts, and which instance a handle belongs to.

mod collections;
mod dynamic;
mod enums;
mod names;
mod plain;
mod references;
mod sequences;
mod tuples;

pub use dynamic::{Dynamic, Spread, Variadic};
pub use enums::Variants;
pub use names::{Names, escaped, qualified, readable, spell, spell_list};
pub use plain::{Layout, Plain};
pub use references::HostClass;
pub(crate) use sequences::elements_at;
pub use sequences::{ReadOnlySpan, Span};

use crate::{Error, ErrorKind, Instance};
use ilrun_vm::{Thread, Ty};
use std::marker::PhantomData;

/// A Rust type that stands for a managed one in a signature.
///
/// | Rust | C# |
/// |---|---|
/// | `()` | `void` |
/// | `bool`, `i8` to `u64`, `isize`, `usize`, `f32`, `f64` | the same primitive, or an enum of it. `u16` is also `char` |
/// | a [`plain_struct!`](crate::plain_struct) | a struct with the same fields |
/// | a [`plain_enum!`](crate::plain_enum) | an enum with members of the same names |
/// | `String` | `string`, or an enum by name |
/// | `Vec<T>` | `T[]`, `ReadOnlySpan<T>`, or a `List<T>` or any other `IEnumerable<T>` |
/// | `HashMap<K, V>`, `BTreeMap<K, V>` | a `Dictionary<K, V>`, or any other sequence of pairs |
/// | a tuple of up to seven | a `ValueTuple`, or a `KeyValuePair` |
/// | [`Async<T>`](crate::Async) | `Task` or `Task<T>`, as a host function's result |
/// | [`Span<T>`] | `Span<T>`, as a parameter of a script's method |
/// | [`Object`](crate::Object) | any class, interface or array, or a struct in a box |
/// | `Arc<T>`, where `T` is a [`HostClass`] | the class of that name |
/// | [`Function<S>`](crate::Function), [`Closure<S>`](crate::Closure) | a delegate |
/// | [`Task<T>`](crate::Task) | `Task`, `Task<T>`, or the `ValueTask` of either |
/// | `Option<T>` | what `T` is, or null, which without it is an error. Also `Nullable<T>` |
///
/// Only ilrun implements this trait.
pub trait Type: Sized + 'static {
    #[doc(hidden)]
    fn fit(ty: Ty) -> Fit;

    /// Its name in C#.
    #[doc(hidden)]
    fn spell(names: &mut Names) -> String;

    /// Makes a value that has been stored fill an argument's slot as the runtime expects.
    ///
    /// # Safety
    /// `slot` is a slot that holds such a value.
    #[doc(hidden)]
    #[inline]
    unsafe fn widen(_ty: Ty, _slot: *mut u8) {}
}

/// A [`Type`] that crosses in both directions.
pub trait Value: Type {
    /// Whether its bytes are those of the managed value.
    #[doc(hidden)]
    const IS_BITWISE: bool = false;

    /// Whether it is bitwise, and any bytes are a value of it.
    #[doc(hidden)]
    const IS_ANY_BYTES: bool = false;

    /// # Safety
    /// `ty` fits, and `from` holds a value of it that is kept alive.
    #[doc(hidden)]
    unsafe fn load(cx: Crossing, ty: Ty, from: *const u8) -> Attempt<Self>;

    /// Runs no barrier, and allocates nothing after it has written a reference.
    ///
    /// # Safety
    /// `ty` fits, and `to` has room for a value of it.
    #[doc(hidden)]
    unsafe fn store(&self, cx: Crossing, ty: Ty, to: *mut u8) -> Attempt<()>;
}

/// What may be passed for a parameter of type `T`: a `T`, a `&T`, a `&str` for a `String`, a slice for a `Vec`, and a
/// mutable slice for a [`Span`].
pub trait Pass<T: Type> {
    #[doc(hidden)]
    const IS_BITWISE: bool = false;

    /// # Safety
    /// As for [`Value::store`].
    #[doc(hidden)]
    unsafe fn give(&self, cx: Crossing, ty: Ty, to: *mut u8) -> Attempt<()>;

    /// # Safety
    /// As for [`Value::store`], and `self` outlives the script's use of it.
    #[doc(hidden)]
    #[inline]
    unsafe fn lend(&mut self, cx: Crossing, ty: Ty, to: *mut u8) -> Attempt<()> {
        // SAFETY: the caller's promise.
        unsafe { self.give(cx, ty, to) }
    }

    /// Takes back what a script may have written to, however the call has ended.
    #[doc(hidden)]
    #[inline(always)]
    fn recover(&mut self, _: &Instance) {}
}

/// An argument for the length of a call.
pub(crate) struct Loan<'a, T: Type, P: Pass<T>> {
    pub argument: P,
    instance: &'a Instance,
    parameter: PhantomData<fn(T)>,
}

impl<'a, T: Type, P: Pass<T>> Loan<'a, T, P> {
    #[inline(always)]
    pub fn new(instance: &'a Instance, argument: P) -> Self {
        Loan { argument, instance, parameter: PhantomData }
    }
}

impl<T: Type, P: Pass<T>> Drop for Loan<'_, T, P> {
    #[inline(always)]
    fn drop(&mut self) {
        self.argument.recover(self.instance);
    }
}

impl<T: Value> Pass<T> for T {
    const IS_BITWISE: bool = <T as Value>::IS_BITWISE;

    #[inline]
    unsafe fn give(&self, cx: Crossing, ty: Ty, to: *mut u8) -> Attempt<()> {
        // SAFETY: the caller's promise.
        unsafe { self.store(cx, ty, to) }
    }
}

impl<T: Value> Pass<T> for &T {
    #[inline]
    unsafe fn give(&self, cx: Crossing, ty: Ty, to: *mut u8) -> Attempt<()> {
        // SAFETY: the caller's promise.
        unsafe { T::store(self, cx, ty, to) }
    }
}

/// A method's parameters and result, written as a Rust function type: `fn(i32, String) -> bool`. It may have up to
/// ten parameters.
pub trait Signature: 'static {
    #[doc(hidden)]
    fn fit(parameters: &[Ty], returns: Ty) -> Fit;

    /// The parameters' types and the result's, in C#.
    #[doc(hidden)]
    fn spell(names: &mut Names) -> (Vec<String>, String);
}

/// Calls a macro once for each number of parameters.
macro_rules! for_each_arity {
    ($each:ident) => {
        $each!();
        $each!(A a);
        $each!(A a, B b);
        $each!(A a, B b, C c);
        $each!(A a, B b, C c, D d);
        $each!(A a, B b, C c, D d, E e);
        $each!(A a, B b, C c, D d, E e, F f);
        $each!(A a, B b, C c, D d, E e, F f, G g);
        $each!(A a, B b, C c, D d, E e, F f, G g, H h);
        $each!(A a, B b, C c, D d, E e, F f, G g, H h, I i);
        $each!(A a, B b, C c, D d, E e, F f, G g, H h, I i, J j);
    };
}
pub(crate) use for_each_arity;

macro_rules! signature {
    ($($ty:ident $name:ident),*) => {
        impl<$($ty: Type,)* R: Type> Signature for fn($($ty),*) -> R {
            fn fit(parameters: &[Ty], returns: Ty) -> Fit {
                let &[$($name),*] = parameters else { return Fit::NONE };
                R::fit(returns)$(.and($ty::fit($name)))*
            }

            fn spell(names: &mut Names) -> (Vec<String>, String) {
                (vec![$($ty::spell(names)),*], R::spell(names))
            }
        }
    };
}
for_each_arity!(signature);

/// How well Rust types stand for managed ones: the number of them that do only loosely, if all do.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Fit(pub Option<u32>);

impl Fit {
    pub const NONE: Fit = Fit(None);
    pub const EXACT: Fit = Fit(Some(0));
    pub const LOOSE: Fit = Fit(Some(1));
    /// It takes a conversion, so any other overload is better.
    pub const CONVERTED: Fit = Fit(Some(1 << 8));

    pub fn when(self, condition: bool) -> Fit {
        if condition { self } else { Fit::NONE }
    }

    pub fn and(self, other: Fit) -> Fit {
        Fit(self.0.zip(other.0).map(|(a, b)| a + b))
    }

    pub fn or(self, other: Fit) -> Fit {
        Fit(self.0.or(other.0))
    }

    pub fn holds(self) -> bool {
        self.0.is_some()
    }
}

/// An instance, and a thread that is running on it.
#[derive(Clone, Copy)]
pub struct Crossing<'a> {
    pub(crate) instance: &'a Instance,
    pub(crate) thread: &'a Thread,
}

pub type Attempt<T> = Result<T, Failure>;

/// The host hears of the first kind as an exception, and a script of the second.
pub enum Failure {
    Managed(ilrun_vm::Error),
    Host(Error),
}

impl Failure {
    #[cold]
    pub(crate) fn mismatch(message: impl std::fmt::Display) -> Failure {
        Failure::Host(Error::new(ErrorKind::Mismatch, message))
    }
}

impl From<ilrun_vm::Error> for Failure {
    fn from(error: ilrun_vm::Error) -> Failure {
        Failure::Managed(error)
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Failure {
        Failure::Host(error)
    }
}
