//! Carries calls between the tiers.
//!
//! There are two conventions. Compiled code passes arguments in registers, as the method's [`Abi`](crate::Abi) says.
//! Everywhere else they lie on the frame stack, as [`Signature::slots`] says, and the result takes their place. An interpreted
//! callee builds its frame around them there, and a native reads them there, so neither needs a copy.
//!
//! A call into compiled code loads the registers from that buffer. A call out of it reaches [`enter_runtime`], where the entry
//! word of every method without machine code leads, and which does the reverse. So no stub is made for any signature.

use super::abi::MAX_PIECES;
use super::stack_walk::{Activation, ActivationKind, Caller};
use crate::arch::{self, Registers};
use crate::{
    CCall, Exit, Implementation, Location, Method, Origin, Passing, Piece, Result, Scalar, Signature, Thread, Ty,
};
use std::num::NonZeroUsize;
use std::sync::OnceLock;

/// Room that the interpreter needs below a method's arguments.
pub const FRAME_HEADER_SIZE: usize = 56;

/// What the arguments of most calls fit in.
const USUAL_SIZE: usize = 8 * arch::INTEGER_ARGUMENTS;

/// The arguments of a call, whose place the result then takes.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct Arguments(pub *mut u8);

impl Arguments {
    /// # Safety
    /// An argument or the result is a `T` at this offset.
    #[inline]
    pub unsafe fn read<T>(self, offset: u32) -> T {
        // SAFETY: the caller's promise.
        unsafe { self.at(offset).cast::<T>().read_unaligned() }
    }

    /// # Safety
    /// An argument or the result is a `T` at this offset. Integers are at least 32 bits wide.
    #[inline]
    pub unsafe fn write<T>(self, offset: u32, value: T) {
        // SAFETY: the caller's promise.
        unsafe { self.at(offset).cast::<T>().write_unaligned(value) }
    }

    #[inline]
    pub fn at(self, offset: u32) -> *mut u8 {
        self.0.wrapping_add(offset as usize)
    }
}

type NativeFunction = dyn Fn(&Thread, Arguments) -> Result<()> + Send + Sync;

/// A method that is written in Rust.
pub struct Native {
    function: Box<NativeFunction>,
    leaf: Option<Leaf>,
    /// If all that it does is call C, how. That is known from its first call on.
    c_call: Option<Box<OnceLock<Option<CCall>>>>,
}

/// A native as a C function of scalars, which cannot fail and never lets a collection run. Compiled code calls this.
#[derive(Clone, Copy)]
pub struct Leaf {
    pub address: usize,
    /// Whether the thread comes before the arguments.
    pub takes_thread: bool,
}

impl Leaf {
    /// One that takes only the arguments.
    pub fn at(address: usize) -> Leaf {
        Leaf { address, takes_thread: false }
    }
}

impl Native {
    pub fn new(function: impl Fn(&Thread, Arguments) -> Result<()> + Send + Sync + 'static) -> Native {
        Native { function: Box::new(function), leaf: None, c_call: None }
    }

    /// Marks one that may [offer](Method::offer_c_call) its call to compiled code. What wraps it does not inherit that.
    pub fn calling_c(self) -> Native {
        Native { c_call: Some(Box::default()), ..self }
    }

    pub(crate) fn describe_c_call(&self, describe: impl FnOnce() -> Option<CCall>) -> bool {
        self.c_call.as_ref().is_some_and(|cell| cell.get_or_init(describe).is_some())
    }

    pub fn c_call(&self) -> Option<&CCall> {
        self.c_call.as_ref()?.get()?.as_ref()
    }

    /// # Safety
    /// `leaf` is a C function that does the same, with the scalars of the method's signature.
    pub unsafe fn with_leaf(self, leaf: Option<Leaf>) -> Native {
        Native { leaf, ..self }
    }

    #[inline]
    pub fn leaf(&self) -> Option<Leaf> {
        self.leaf
    }

    /// Zero if it has none.
    pub fn leaf_address(&self) -> usize {
        self.leaf.map_or(0, |leaf| leaf.address)
    }

    /// # Safety
    /// The arguments are those of the method that this implements.
    #[inline]
    pub unsafe fn call(&self, thread: &Thread, arguments: Arguments) -> Result<()> {
        (self.function)(thread, arguments)
    }

    /// Makes a static method of `owner` with this body.
    pub fn into_method(self, owner: Ty, name: &'static str, parameters: &[Ty], returns: Ty) -> Method {
        let signature = Signature::new(None, parameters.into(), returns);
        Method::generate(owner, name, Origin::Generated, signature, Some(Implementation::Native(self)))
    }
}

impl Thread {
    /// Lends zeroed room, which the collector scans, for a call's arguments and result.
    #[inline]
    pub fn with_arguments<T>(&self, signature: &Signature, action: impl FnOnce(Arguments) -> Result<T>) -> Result<T> {
        let outer = self.frames_top.get();
        let (start, size) = (outer + FRAME_HEADER_SIZE, signature.buffer_size() as usize);
        if start + size > self.frames_limit() {
            return Err(self.overflow_stack());
        }
        self.frames_top.set(start + size);
        // SAFETY: the range lies in the interpreter's stack, above all that is in use, and its limit leaves that spare.
        unsafe {
            // A fixed size needs no call.
            (start as *mut u8).write_bytes(0, USUAL_SIZE);
            if size > USUAL_SIZE {
                (start as *mut u8).write_bytes(0, size);
            }
        }
        let result = action(Arguments(start as *mut u8));
        self.frames_top.set(outer);
        result
    }

    /// Calls a method, not virtually, with the arguments that [`Thread::with_arguments`] lent last.
    ///
    /// # Safety
    /// They were lent for this method's signature, and each holds a value of its type.
    #[inline]
    pub unsafe fn execute(&self, method: Method, arguments: Arguments) -> Result<()> {
        // SAFETY: the caller's promise, and Rust code may hold references.
        unsafe { self.execute_for(Caller::Runtime, method, arguments) }
    }

    /// As [`Thread::execute`], with the arguments at the top of the interpreter's stack.
    ///
    /// # Safety
    /// As for [`Thread::execute`], and the caller is what it is said to be.
    #[inline]
    pub unsafe fn execute_for(&self, caller: Caller, method: Method, arguments: Arguments) -> Result<()> {
        match method.compiled_entry() {
            Some(entry) => {
                let signature = method.signature()?;
                // A template's code asks which instance it is to run.
                self.callee.set(method.address());
                // SAFETY: the caller's promise, and that is the method's code.
                unsafe { self.call_compiled(caller, entry, signature, arguments) }
            }
            // SAFETY: the caller's promise.
            None => unsafe { self.execute_uncompiled(caller, method, arguments) },
        }
    }

    /// # Safety
    /// As for [`Thread::execute_for`].
    unsafe fn execute_uncompiled(&self, caller: Caller, method: Method, arguments: Arguments) -> Result<()> {
        let _entering = self.entering(method);
        if method.is_replaced() {
            // SAFETY: as `execute_for` was promised.
            return unsafe { self.execute_latest(caller, method, arguments) };
        }
        if !method.was_called() {
            self.prepare_first_call(method)?;
            // SAFETY: as `execute_for` was promised.
            return unsafe { self.execute_for(caller, method, arguments) };
        }
        match (method.interpreted_entry() == 0 && !method.bytecode.is_set())
            .then(|| method.implementation())
            .transpose()?
        {
            Some(Implementation::Native(native)) if caller == Caller::Managed => (native.function)(self, arguments),
            Some(Implementation::Native(native)) => {
                self.activate(&Activation::new(ActivationKind::Native), || (native.function)(self, arguments))
            }
            Some(Implementation::Il(_)) | None => {
                self.poll()?;
                // SAFETY: as `execute_for` was promised.
                unsafe { self.runtime().executor.execute(self, caller, method, arguments) }
            }
        }
    }

    /// Comes before a call that has found no code to go to. What that takes is not charged to a budget.
    #[inline]
    pub fn prepare_first_call(&self, method: Method) -> Result<()> {
        if !self.is_charged() || method.was_called() {
            return method.note_call();
        }
        self.uncharged(|| method.note_call().map(|()| self.runtime().executor.prepare_ahead(self, method)))
    }

    /// Runs compiled code with the given argument registers, and leaves its results in them.
    ///
    /// # Safety
    /// `entry` is registered code of this runtime, the registers hold what it expects, and the caller is as said.
    #[inline]
    pub unsafe fn enter_compiled(&self, caller: Caller, entry: usize, registers: &mut Registers) -> Result<()> {
        // SAFETY: the caller's promise.
        let returned = self.activate(&Activation::compiled(caller), || unsafe { arch::enter(self, entry, registers) });
        if returned { Ok(()) } else { Err(crate::Error::Unwinding) }
    }

    /// # Safety
    /// As for [`Thread::execute_for`], and `entry` is code of this signature.
    #[inline(always)]
    unsafe fn call_compiled(
        &self,
        caller: Caller,
        entry: usize,
        signature: &Signature,
        arguments: Arguments,
    ) -> Result<()> {
        let abi = signature.abi();
        if caller == Caller::Managed && abi.is_direct {
            // The callee takes the arguments with it, and their copies here must not outlive its use for them.
            self.frames_top.set(arguments.0 as usize - FRAME_HEADER_SIZE);
        }
        if abi.is_words {
            // SAFETY: the buffer is the registers' image, and above it is only unused stack.
            let returned = self.activate(&Activation::compiled(caller), || unsafe {
                arch::enter_with_words(self, entry, arguments.0)
            });
            return if returned { Ok(()) } else { Err(crate::Error::Unwinding) };
        }
        // SAFETY: the caller's promise.
        unsafe { self.call_compiled_by_pieces(caller, entry, signature, arguments) }
    }

    /// # Safety
    /// As for [`Thread::call_compiled`].
    #[inline(never)]
    unsafe fn call_compiled_by_pieces(
        &self,
        caller: Caller,
        entry: usize,
        signature: &Signature,
        arguments: Arguments,
    ) -> Result<()> {
        let abi = signature.abi();
        let mut registers = Registers::default();
        // SAFETY: the buffer holds the signature's arguments, and the code was compiled for its ABI.
        // A callee writes an indirect result only when it has done with its arguments.
        unsafe {
            for (slot, passing) in signature.slots.iter().zip(&abi.arguments) {
                let value = arguments.at(slot.offset);
                match passing {
                    Passing::Pieces(pieces) => {
                        pieces.iter().for_each(|p| load(value, p, self.place(&mut registers, p.location)))
                    }
                    Passing::Indirect(location) => *self.place(&mut registers, *location) = value as u64,
                }
            }
            if let Passing::Indirect(location) = abi.result {
                *self.place(&mut registers, location) = arguments.0 as u64;
            }
            self.enter_compiled(caller, entry, &mut registers)?;
            abi.result_pieces().iter().for_each(|p| store(arguments.0, p, self.place(&mut registers, p.location)));
        }
        Ok(())
    }

    #[inline]
    fn place(&self, registers: &mut Registers, location: Location) -> *mut u64 {
        match location {
            Location::Integer(index) => &raw mut registers.integers[usize::from(index)],
            Location::Float(index) => registers.floats[usize::from(index)].as_mut_ptr(),
            Location::Spill(index) => self.spill.get().cast::<u64>().wrapping_add(index.into()),
        }
    }

    /// As [`Thread::execute_for`], for compiled code. Most of what that calls here has been interpreted before.
    ///
    /// # Safety
    /// As there.
    #[inline(always)]
    unsafe fn execute_for_compiled(&self, method: Method, arguments: Arguments) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe {
            match NonZeroUsize::new(method.interpreted_entry()).filter(|_| !self.should_poll()) {
                Some(entry) => self.runtime().executor.interpret(self, entry, arguments),
                None => self.execute_for(Caller::Managed, method, arguments),
            }
        }
    }

    /// Serves a call from compiled code to a method that has no machine code.
    #[inline(always)]
    fn call_from_compiled(&self, method: Method, registers: &mut Registers) -> Result<()> {
        let signature = method.signature()?;
        let (outer, start) = (self.frames_top.get(), self.frames_top.get() + FRAME_HEADER_SIZE);
        if !signature.abi().is_words || start + USUAL_SIZE > self.frames_limit() {
            return self.call_from_compiled_by_pieces(method, signature, registers);
        }
        let words = start as *mut u64;
        self.frames_top.set(start + signature.buffer_size() as usize);
        // SAFETY: the buffer is the registers' image, and has room for all of them, which is quicker than counting. They go
        // one at a time, as they were written, or the processor cannot forward the stores.
        unsafe {
            (0..arch::INTEGER_ARGUMENTS).for_each(|at| words.add(at).write_volatile(registers.integers[at]));
            let result = self.execute_for_compiled(method, Arguments(words.cast()));
            (0..MAX_PIECES).for_each(|at| registers.integers[at] = words.add(at).read_volatile());
            self.frames_top.set(outer);
            result
        }
    }

    #[inline(never)]
    fn call_from_compiled_by_pieces(
        &self,
        method: Method,
        signature: &Signature,
        registers: &mut Registers,
    ) -> Result<()> {
        let abi = signature.abi();
        // SAFETY: compiled code put the arguments where the ABI says, and the buffer has room for them.
        self.with_arguments(signature, |arguments| unsafe {
            for (slot, passing) in signature.slots.iter().zip(&abi.arguments) {
                let value = arguments.at(slot.offset);
                match passing {
                    Passing::Pieces(pieces) => {
                        pieces.iter().for_each(|p| store(value, p, self.place(registers, p.location)))
                    }
                    Passing::Indirect(at) => {
                        value.copy_from(*self.place(registers, *at) as *const u8, slot.repr.size() as usize)
                    }
                }
            }
            let result_address = if let Passing::Indirect(at) = abi.result { *self.place(registers, at) } else { 0 };
            self.execute_for_compiled(method, arguments)?;
            match &abi.result {
                Passing::Pieces(pieces) => {
                    pieces.iter().for_each(|p| load(arguments.0, p, self.place(registers, p.location)))
                }
                Passing::Indirect(_) => {
                    (result_address as *mut u8).copy_from(arguments.0, signature.returns.size() as usize)
                }
            }
            Ok(())
        })
    }
}

/// Where the entry cell of a method without machine code leads.
pub(crate) extern "C" fn enter_runtime(thread: &Thread, registers: &mut Registers) -> Exit {
    // SAFETY: compiled code names the callee before every call through an entry cell.
    let method = unsafe { Method::from_address(thread.callee.get()).unwrap_unchecked() };
    Exit::from_result(thread, thread.call_from_compiled(method, registers).map(|()| 0))
}

/// # Safety
/// `value` points at a value that has this piece, and `register` at the piece's place.
#[inline]
unsafe fn load(value: *const u8, piece: &Piece, register: *mut u64) {
    // SAFETY: the caller's promise.
    unsafe {
        let at = value.add(piece.offset as usize);
        *register = match piece.scalar {
            Scalar::V128 => return register.cast::<u8>().copy_from_nonoverlapping(at, 16),
            Scalar::I8 => at.cast::<i8>().read() as u64,
            Scalar::U8 => at.read().into(),
            Scalar::I16 => at.cast::<i16>().read_unaligned() as u64,
            Scalar::U16 => at.cast::<u16>().read_unaligned().into(),
            Scalar::I32 | Scalar::F32 => at.cast::<u32>().read_unaligned().into(),
            _ => at.cast::<u64>().read_unaligned(),
        };
    }
}

/// # Safety
/// As for [`load`].
#[inline]
unsafe fn store(value: *mut u8, piece: &Piece, register: *const u64) {
    // SAFETY: the caller's promise.
    unsafe {
        let (at, bits) = (value.add(piece.offset as usize), *register);
        match piece.scalar.size() {
            16 => at.copy_from_nonoverlapping(register.cast(), 16),
            1 => at.write(bits as u8),
            2 => at.cast::<u16>().write_unaligned(bits as u16),
            4 => at.cast::<u32>().write_unaligned(bits as u32),
            _ => at.cast::<u64>().write_unaligned(bits),
        }
    }
}
