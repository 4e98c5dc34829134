//! Searches, counts and fills spans of integers. CoreLib has one generic method for each, so the body depends on the
//! size of the type argument, and on whether a second one negates the test.

use super::scan::{Lane, WIDE_BLOCK, last_position, or_minus_one, position, widely};
use ilrun_vm::{Implementation, Leaf, Method, Native, Repr, Result};

/// An element, taken from the low bits of an argument.
trait Integer: Copy + PartialOrd + 'static {
    fn from_word(word: usize) -> Self;
    fn is_within(self, low: Self, high: Self) -> bool;
    fn count_in(self, items: &[Lane<Self>]) -> i32;
}

macro_rules! integers {
    ($($ty:ty),*) => {$(
        impl Integer for $ty {
            #[inline(always)]
            fn from_word(word: usize) -> $ty {
                word as $ty
            }

            #[inline(always)]
            fn is_within(self, low: $ty, high: $ty) -> bool {
                self.wrapping_sub(low) <= high.wrapping_sub(low)
            }

            /// The sums are as narrow as the elements, so that as many fit in a vector.
            #[inline(always)]
            fn count_in(self, items: &[Lane<$ty>]) -> i32 {
                let mut total = 0;
                for run in items.chunks(if <$ty>::BITS == 8 { 128 } else { 1 << 14 }) {
                    let mut count: $ty = 0;
                    for item in run {
                        count = count.wrapping_add((item.get() == self).into());
                    }
                    total += count as i32;
                }
                total
            }
        }
    )*};
}

integers!(u8, u16, u32, u64);

/// Defines, for each kernel, a function that gives the body of an instantiation with so many parameters, if the type
/// argument is an integer. All arguments travel as words.
macro_rules! kernels {
    ($(fn $name:ident($items:ident, $($value:ident),*; $negated:pat) -> i32 $body:block)*) => {$(
        fn $name(method: Method) -> Result<Option<Implementation>> {
            unsafe extern "C" fn kernel<T: Integer, const NEGATED: bool>(start: usize, $($value: usize,)* length: usize) -> i32 {
                let ($negated, $($value,)*) = (NEGATED, $(T::from_word($value),)*);
                let $items: &[Lane<T>] = match length as u32 {
                    0 => &[],
                    // SAFETY: CoreLib passes a span of `T`s.
                    length => unsafe { std::slice::from_raw_parts(start as *const _, length as usize) },
                };
                $body
            }

            fn native<T: Integer, const NEGATED: bool>() -> Native {
                // SAFETY: the method has these parameters, each in a word, and returns a 32-bit value.
                let adapter = Native::new(|_, arguments| unsafe {
                    let [start, $($value,)* length] = arguments.read::<[usize; _]>(0);
                    arguments.write(0, kernel::<T, NEGATED>(start, $($value,)* length));
                    Ok(())
                });
                // SAFETY: the adapter calls the same kernel with the same arguments.
unsafe { adapter.with_leaf(Some(Leaf::at(kernel::<T, NEGATED> as *const () as usize))) }
            }

            let native = match lanes_of(method, [$(stringify!($value)),*].len())? {
                Some((1, false)) => native::<u8, false>(),
                Some((1, true)) => native::<u8, true>(),
                Some((2, false)) => native::<u16, false>(),
                Some((2, true)) => native::<u16, true>(),
                Some((4, false)) => native::<u32, false>(),
                Some((4, true)) => native::<u32, true>(),
                Some((8, false)) => native::<u64, false>(),
                Some((8, true)) => native::<u64, true>(),
                _ => return Ok(None),
            };
            Ok(Some(Implementation::Native(native)))
        }
    )*};
}

/// The size of the elements and whether the test is negated, if the method takes a span and so many integers.
fn lanes_of(method: Method, values: usize) -> Result<Option<(u32, bool)>> {
    let (&[element, ref negator @ ..], signature) = (method.arguments(), method.signature()?) else { return Ok(None) };
    let is_integer = matches!(element.repr(), Repr::Scalar(scalar) if !scalar.is_float()) && !element.is_reference();
    let fits = matches!(&*signature.parameters, [_, middle @ .., length]
        if middle.len() == values && middle.iter().all(|&ty| ty == element) && length.size() == 4);
    Ok((is_integer && fits).then(|| (element.size(), negator.iter().any(|ty| ty.name() == "Negate`1"))))
}

kernels! {
    fn first_of_one(items, a; negated) -> i32 { or_minus_one(position(items, move |x| (x == a) != negated)) }
    fn first_of_two(items, a, b; negated) -> i32 { or_minus_one(position(items, move |x| ((x == a) | (x == b)) != negated)) }
    fn first_of_three(items, a, b, c; negated) -> i32 {
        or_minus_one(position(items, move |x| ((x == a) | (x == b) | (x == c)) != negated))
    }
    fn first_within(items, low, high; negated) -> i32 { or_minus_one(position(items, move |x| x.is_within(low, high) != negated)) }
    fn last_of_one(items, a; negated) -> i32 { or_minus_one(last_position(items, move |x| (x == a) != negated)) }
    fn contains(items, a; _) -> i32 { position(items, move |x| x == a).is_some().into() }
    fn count(items, a; _) -> i32 {
        if items.len() < WIDE_BLOCK { a.count_in(items) } else { widely(#[inline(always)] move || a.count_in(items)) }
    }
}

fn first_of_any(method: Method) -> Result<Option<Implementation>> {
    first_of_two(method)?.map_or_else(|| first_of_three(method), |body| Ok(Some(body)))
}

/// `Fill<T>(ref T start, nuint count, T value)`.
fn fill(method: Method) -> Option<Native> {
    unsafe extern "C" fn kernel<T: Integer>(start: *mut T, count: usize, value: usize) {
        // SAFETY: CoreLib passes a span of `T`s.
        (0..count).for_each(|index| unsafe { start.add(index).write_unaligned(T::from_word(value)) });
    }

    fn native<T: Integer>() -> Native {
        // SAFETY: the method has these three parameters, each in a word.
        let adapter = Native::new(|_, arguments| unsafe {
            kernel::<T>(arguments.read(0), arguments.read(8), arguments.read(16));
            Ok(())
        });
        // SAFETY: the adapter calls the same kernel with the same arguments.
        unsafe { adapter.with_leaf(Some(Leaf::at(kernel::<T> as *const () as usize))) }
    }

    use ilrun_vm::Scalar::{I8, I16, I32, I64, U8, U16};
    match method.arguments().first()?.repr() {
        Repr::Scalar(I8 | U8) => Some(native::<u8>()),
        Repr::Scalar(I16 | U16) => Some(native::<u16>()),
        Repr::Scalar(I32) => Some(native::<u32>()),
        Repr::Scalar(I64) => Some(native::<u64>()),
        _ => None,
    }
}

natives! {
    generate "System.SpanHelpers" {
        fn IndexOfValueType(method) -> Result<Option<Implementation>> { first_of_one(method) }
        fn NonPackedIndexOfValueType(method) -> Result<Option<Implementation>> { first_of_one(method) }
        fn IndexOfAnyValueType(method) -> Result<Option<Implementation>> { first_of_any(method) }
        fn NonPackedIndexOfAnyValueType(method) -> Result<Option<Implementation>> { first_of_any(method) }
        fn NonPackedIndexOfAnyInRangeUnsignedNumber(method) -> Result<Option<Implementation>> { first_within(method) }
        fn LastIndexOfValueType(method) -> Result<Option<Implementation>> { last_of_one(method) }
        fn ContainsValueType(method) -> Result<Option<Implementation>> { contains(method) }
        fn CountValueType(method) -> Result<Option<Implementation>> { count(method) }
        fn Fill(method) -> Result<Option<Implementation>> { Ok(fill(method).map(Implementation::Native)) }
    }
}
