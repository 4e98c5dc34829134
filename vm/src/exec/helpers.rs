//! The operations that both tiers leave to the runtime, each declared once.
//!
//! A helper takes up to three words and gives one. The IR vouches for what the words are.

use super::exceptions::non_null;
use crate::{
    Arguments, Error, Fault, Field, Implementation, Method, Object, Probe, Result, Rooted, Thread, Ty, memory, offsets,
    stubs,
};

/// What the runtime hands back to compiled code, in two registers.
#[repr(C)]
pub struct Exit {
    pub value: usize,
    /// Not zero if the thread is now unwinding.
    pub failed: usize,
}

impl Exit {
    #[inline]
    pub(crate) fn from_result(thread: &Thread, result: Result<usize>) -> Exit {
        match result {
            Ok(value) => Exit { value, failed: 0 },
            Err(error) => {
                thread.start_unwinding(error);
                Exit { value: 0, failed: 1 }
            }
        }
    }
}

pub type HelperFunction = unsafe extern "C" fn(&Thread, usize, usize, usize) -> Exit;

macro_rules! helpers {
    ($($(#[$doc:meta])* $name:ident($thread:pat $(, $argument:ident: $ty:ty)*) $body:block)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
        pub enum Helper { $($(#[$doc])* $name,)* }

        impl Helper {
            pub const ALL: &[Helper] = &[$(Helper::$name),*];

            /// How many words it takes.
            pub fn arity(self) -> usize {
                match self { $(Helper::$name => <[&str]>::len(&[$(stringify!($argument)),*]),)* }
            }

            /// To call it, pass the words that it is declared with.
            #[inline]
            pub fn function(self) -> HelperFunction {
                match self {
                    $(Helper::$name => {
                        #[allow(unused_mut, unused_variables, unused_unsafe, reason = "helpers differ in what they need")]
                        unsafe extern "C" fn helper(thread: &Thread, a: usize, b: usize, c: usize) -> Exit {
                            fn body($thread: &Thread $(, $argument: $ty)*) -> Result<usize> $body
                            let mut words = [a, b, c].into_iter();
                            // SAFETY: the caller passes each argument as a word of its declared type.
                            let result = unsafe { body(thread $(, from_word::<$ty>(words.next().unwrap_unchecked()))*) };
                            Exit::from_result(thread, result)
                        }
                        helper
                    })*
                }
            }
        }
    };
}

#[cold]
fn bind_native(method: &Method) -> Result<&crate::Native> {
    match method.implementation()? {
        Implementation::Native(native) => Ok(native),
        Implementation::Il(_) => unreachable!("{method} is not native"),
    }
}

helpers! {
    New(thread, ty: Ty) { allocate(thread, || thread.new_object(ty)) }
    NewVector(thread, ty: Ty, length: isize) { allocate(thread, || thread.new_vector(ty, length)) }
    NewString(thread, length: usize) { allocate(thread, || thread.new_blank_string(length)) }

    /// Boxes the `Nullable<T>` at an address.
    BoxNullable(thread, ty: Ty, value: *const u8) {
        // SAFETY: the address is that of a local of this type.
        unsafe { thread.box_value(ty, value) }.map(Object::address_of)
    }

    /// Unboxes into the `Nullable<T>` at an address.
    UnboxNullable(thread, ty: Ty, boxed: Option<Object>, to: *mut u8) {
        // SAFETY: the address is that of a local of this type.
        unsafe { thread.unbox_value(ty, boxed, to) }.map(|()| 0)
    }

    /// The address of a box's value.
    Unbox(_, ty: Ty, boxed: Option<Object>) {
        let boxed = non_null(boxed)?;
        if boxed.ty().unboxes_to(ty) { Ok(boxed.at(offsets::DATA) as usize) } else { Err(Error::invalid_cast(boxed.ty(), ty)) }
    }

    IsInstance(thread, ty: Ty, object: Option<Object>) {
        Ok(match object {
            Some(object) if thread.is_instance(object, ty, false)? => object.address(),
            _ => 0,
        })
    }

    Cast(thread, ty: Ty, object: Option<Object>) {
        object.map_or(Ok(0), |object| thread.is_instance(object, ty, true).map(|_| object.address()))
    }

    /// Checks that an array of references may hold a value.
    CheckElement(thread, array: Object, value: Option<Object>) {
        match (value, array.ty().element_type()) {
            (Some(value), Some(element)) if !thread.is_instance(value, element, false)? => Err(Fault::ArrayTypeMismatch.into()),
            _ => Ok(0),
        }
    }

    Initialize(thread, ty: Ty) { thread.initialize(ty).map(|()| 0) }
    ThreadStatics(thread, ty: Ty) { thread.statics_of(ty).map(Object::address) }
    /// The `RuntimeType` of an object.
    TypeOf(_, object: Option<Object>) { non_null(object)?.ty().object().map(Rooted::address) }
    /// What a virtual call enters.
    CallTarget(thread, method: Method, receiver: Option<Object>) { thread.target_for(non_null(receiver)?, method).map(Method::address) }
    /// The C entry point of an `[UnmanagedCallersOnly]` method.
    NativeEntry(thread, method: Method) { thread.runtime().library.native_entry(thread, method) }
    /// What a delegate's constructor does.
    BindDelegate(_, delegate: Object, target: Option<Object>, method: Option<Method>) {
        stubs::construct_delegate(delegate, target, method).map(|()| 0)
    }

    /// The object in a `RuntimeMethodHandle`.
    MethodHandle(thread, method: Method) { thread.method_handle(method).map(Object::address) }
    /// The object in a `RuntimeFieldHandle`.
    FieldHandle(thread, field: Field) { thread.field_handle(field).map(Object::address) }

    /// Calls a native method with the arguments at an address, and leaves its result there.
    CallNative(thread, method: Method, arguments: Arguments) {
        let native = method.known_native().map_or_else(|| bind_native(&method), Ok)?;
        // SAFETY: compiled code has laid out the method's arguments.
        unsafe { native.call(thread, arguments) }.map(|()| 0)
    }

    /// See [`crate::Executor::compile_ahead`].
    CompileAhead(thread, method: Method) {
        let _entering = thread.entering(method);
        thread.uncharged(|| thread.runtime().executor.compile_ahead(thread, method));
        thread.runtime().events.before_call(method);
        Ok(0)
    }

    /// Comes before an instruction that the debugger watches.
    Watch(thread, method: Method, il_offset: usize, tag: usize) {
        let watch = crate::Watch { il_offset: il_offset as u32, tag: tag as u32 };
        thread.runtime().debugger.get().map_or(Ok(()), |debugger| debugger.reach(thread, method, watch)).map(|()| 0)
    }

    Throw(thread, exception: Option<Object>) { Err(thread.throw(non_null(exception)?)) }
    Rethrow(thread, exception: Object) { Err(thread.rethrow(exception)) }
    /// Goes on unwinding after a `finally`.
    Resume(thread, exception: Option<Object>, target: u64) { Err(thread.resume(exception, target)) }
    /// Throws the exception of a [`Fault`].
    Raise(_, fault: usize) { Err(Fault::ALL[fault].into()) }
    /// Answers a request for a poll, or a full stack.
    Poll(thread) {
        // SAFETY: it has no reference.
        unsafe { thread.holding_no_references(|| thread.answer_poll()) }.map(|()| 0)
    }

    /// Looks at the call's budget.
    HearAlarm(thread) { thread.hear_alarm().map(|()| 0) }

    PollIfAsked(thread) {
        // SAFETY: it has no reference.
        unsafe { thread.holding_no_references(|| thread.poll()) }.map(|()| 0)
    }

    /// Is called by a [probe](crate::Probe) that has used up the fuel.
    Sample(thread, probe: usize, given: usize) {
        // SAFETY: only a probe calls this.
        unsafe { thread.take_sample(probe, given) };
        Ok(0)
    }

    /// Sees to whatever a function or one of its loops has stopped for: a sample or a poll. A template gives its instance.
    /// Tells whether a loop is to go on in the interpreter.
    Attend(thread, instance: usize) {
        // SAFETY: that is what a probe of work is given, and it is no reference.
        unsafe {
            let should_leave = thread.sample_if_due(Probe::Work, instance);
            thread.holding_no_references(|| thread.poll()).map(|()| should_leave.into())
        }
    }

    /// As `CallTarget`, for a call that is also a probe.
    SampleTarget(thread, method: Method, receiver: Object, site: usize) {
        // SAFETY: that is what such a probe is given.
        unsafe { thread.sample_if_due(Probe::Virtual { site: site as u32 }, receiver.ty().address()) };
        thread.target_for(receiver, method).map(Method::address)
    }

    /// See [`crate::Executor::take_over`]. The last word has the fingerprint above the block.
    HandOver(thread, method: Method, locals: Arguments, place: u64) {
        // SAFETY: compiled code gives its own frame.
        unsafe { thread.runtime().executor.take_over(thread, method, locals, place as u32, (place >> 32) as u32) }.map(usize::from)
    }

    /// The quotient of a number of two words, which is known to fit.
    DivideWide(_, lower: u64, upper: u64, divisor: u64) { Ok(crate::processor::divide_wide(lower, upper, divisor) as usize) }
    DivideWideSigned(_, lower: u64, upper: i64, divisor: i64) {
        let quotient = (i128::from(upper) << 64 | i128::from(lower)).checked_div(divisor.into());
        quotient.and_then(|it| i64::try_from(it).ok()).map(|it| it as usize).ok_or_else(|| Fault::Overflow.into())
    }

    AllocateScratch(thread, size: usize) { if size == 0 { Ok(0) } else { thread.allocate_scratch(size) } }

    /// Copies bytes that may overlap. No barrier runs.
    CopyBytes(_, to: *mut u8, from: *const u8, size: usize) {
        if accessible(to, size)? && accessible(from, size)? {
            // SAFETY: as valid as the IL that asks for it.
            unsafe { memory::copy(to, from, size) };
        }
        Ok(0)
    }

    /// Copies memory that holds references.
    CopyReferences(thread, to: *mut u8, from: *const u8, size: usize) {
        if accessible(to, size)? && accessible(from, size)? {
            // SAFETY: as valid as the IL that asks for it.
            unsafe { thread.runtime().copy_references(to, from, size) };
        }
        Ok(0)
    }

    FillBytes(_, to: *mut u8, value: usize, size: usize) {
        if accessible(to, size)? {
            // SAFETY: as valid as the IL that asks for it.
            unsafe { memory::fill(to, value as u8, size) };
        }
        Ok(0)
    }
}

/// For a helper that is given no reference, and makes one object.
#[inline]
fn allocate(thread: &Thread, make: impl FnOnce() -> Result<Object>) -> Result<usize> {
    // SAFETY: any collection comes before the object exists.
    unsafe { thread.holding_no_references(make) }.map(Object::address)
}

/// An access through an address below this is a `NullReferenceException`.
pub const NULL_PAGE_SIZE: usize = 64 << 10;

/// Whether there is anything to access.
#[inline]
fn accessible(address: *const u8, size: usize) -> Result<bool> {
    if size != 0 && (address as usize) < NULL_PAGE_SIZE { Err(Fault::NullReference.into()) } else { Ok(size != 0) }
}

impl Thread {
    /// A new `IRuntimeMethodInfo` for a method.
    pub fn method_handle(&self, method: Method) -> Result<Object> {
        self.handle_stub("RuntimeMethodInfoStub", "m_value", method.address(), method.lifetime)
    }

    /// A new `IRuntimeFieldInfo` for a field.
    pub fn field_handle(&self, field: Field) -> Result<Object> {
        self.handle_stub("RuntimeFieldInfoStub", "m_fieldHandle", field.address(), field.owner.lifetime)
    }

    fn handle_stub(&self, class: &str, field: &str, handle: usize, lifetime: crate::Lifetime) -> Result<Object> {
        // The caller may have nothing but the pointer.
        let _pin = lifetime.pin();
        let class = self.runtime().corelib_type("System", class)?;
        let (offset, stub) = (class.find_field(field)?.offset, self.new_object(class)?);
        // SAFETY: the field is a struct around one native integer.
        unsafe { stub.write(offset, handle) };
        lifetime.keeper().map_or(Ok(()), |keeper| stub.set("m_keepalive", keeper)).map(|()| stub)
    }
}

/// # Safety
/// The word is a `T`.
#[inline]
unsafe fn from_word<T>(word: usize) -> T {
    const { assert!(size_of::<T>() == size_of::<usize>()) };
    // SAFETY: the caller's promise.
    unsafe { std::mem::transmute_copy(&word) }
}
