//! Two-pass exceptions.
//!
//! The first pass walks the stack without changing it, tests catch types, runs filters, and picks a
//! *target*: one handler of one frame. The second pass asks each frame for its [next handler] until it
//! meets the target. Rust and the interpreter take part by returning [`Error::Unwinding`]; compiled frames
//! are jumped over, up to a landing pad or the stub that Rust entered them by.
//!
//! A `finally` keeps the exception and the target in its own frame while it runs, so exceptions nest with
//! no stack of their own. Termination is a target that no frame has and that runs no handler.
//!
//! [next handler]: Thread::next_handler

use super::stack_walk::{Activation, ActivationKind, Step};
use crate::arch::Landing;
use crate::arena::lazily;
use crate::error::Inner;
use crate::{Cause, Error, Fault, Frame, Handler, HandlerKind, Method, Object, Raise, Report, Result, Stop, Thread};
use ilrun_metadata::{Table, Token};
use std::ops::ControlFlow::{Break, Continue};

pub(super) const UNHANDLED: u64 = 1;
const TERMINATE: u64 = 2;
/// How often making an exception may itself fail before the runtime gives up.
const MAX_RAISE_DEPTH: u32 = 8;
const COMPILER_SERVICES: &str = "System.Runtime.CompilerServices";
const WRAPPER: &str = "RuntimeWrappedException";
const OUT_OF_MEMORY: &str = "System.OutOfMemoryException";

/// One line of an exception's stack trace. `Exception._stackTrace` is a `long[]` of these.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct TraceEntry {
    pub method: Method,
    pub il_offset: u32,
    /// Not zero on the last frame before the exception was thrown again from somewhere else.
    pub ends_earlier_trace: u32,
}

impl TraceEntry {
    /// The entries in the value of `Exception._stackTrace`.
    ///
    /// # Safety
    /// The array is such a value.
    pub unsafe fn all_in(trace: Object) -> Vec<TraceEntry> {
        assert!(trace.ty().element_type() == Some(trace.runtime().core().i64), "not a stack trace");
        // SAFETY: `Thread::set_trace` makes these arrays, with two words for each entry.
        unsafe { std::slice::from_raw_parts(trace.elements::<u64>().as_ptr().cast(), trace.length() / 2) }.to_vec()
    }
}

fn target_of(id: usize, handler: u32) -> u64 {
    (id as u64) << 16 | u64::from(handler)
}

pub(super) fn parts_of_target(target: u64) -> (usize, u32) {
    ((target >> 16) as usize, target as u32 & 0xFFFF)
}

/// The handlers that protect a frame's current instruction, inner ones first, with their indexes.
fn handlers_of(frame: &Frame) -> impl Iterator<Item = (usize, &Handler)> {
    let body = frame.method.known_il().filter(|_| !frame.is_filter);
    let offset = frame.il_offset;
    body.into_iter()
        .flat_map(|body| body.handlers.iter().enumerate())
        .filter(move |(_, h)| h.protected.contains(&offset))
}

/// What a frame's handlers take an exception for: a wrapped object is itself again, unless their assembly has asked
/// for wrapping, as C#'s do.
fn as_seen_by(frame: &Frame, exception: Object) -> Result<Object> {
    let wants_wrapping = || {
        let (image, manifest) = (frame.method.owner.assembly.image(), Token::new(Table::Assembly, 1));
        image
            .find_attribute(manifest, COMPILER_SERVICES, "RuntimeCompatibilityAttribute")
            .is_some_and(|value| value.ends_with(&[1]))
    };
    if !exception.ty().is_core(COMPILER_SERVICES, WRAPPER) || wants_wrapping() {
        return Ok(exception);
    }
    Ok(exception.get("_wrappedException")?.unwrap_or(exception))
}

impl Thread {
    /// Throws an exception object: finds its handler now. Pass the result on.
    pub fn throw(&self, exception: Object) -> Error {
        if !self.is_exception(exception) {
            return self.wrap(exception).map_or_else(|error| error, |wrapper| self.throw(wrapper));
        }
        let trace = self.continued_trace(exception).unwrap_or_else(|| {
            // SAFETY: an exception has this field.
            unsafe {
                exception.write_reference(self.runtime().core().fields().stack_trace_text, crate::Reference::NULL)
            };
            Vec::new()
        });
        self.search(exception, trace, false)
    }

    /// Throws again from a handler, whose frame is in the trace already.
    pub(super) fn rethrow(&self, exception: Object) -> Error {
        if !self.is_exception(exception) {
            return self.throw(exception);
        }
        self.search(exception, self.continued_trace(exception).unwrap_or_else(|| self.trace_of(exception)), true)
    }

    /// The exception's trace so far, if CoreLib has asked that this throw add to it.
    fn continued_trace(&self, exception: Object) -> Option<Vec<TraceEntry>> {
        let mut trace = self.continues_trace.take().then(|| self.trace_of(exception))?;
        trace.last_mut().into_iter().for_each(|last| last.ends_earlier_trace = 1);
        Some(trace)
    }

    /// IL may throw any object, which travels in a `RuntimeWrappedException`.
    fn wrap(&self, thrown: Object) -> Result<Object> {
        let class = self.runtime().corelib_type(COMPILER_SERVICES, WRAPPER)?;
        let wrapper = self.new_object(class)?;
        self.call(class.find_method(".ctor", 1)?, &[wrapper.into(), thrown.into()]).map(|_| wrapper)
    }

    /// Goes on unwinding after a `finally`.
    pub(super) fn resume(&self, exception: Option<Object>, target: u64) -> Error {
        self.exception.set(exception);
        self.target.set(target);
        Error::Unwinding
    }

    pub(super) fn terminate(&self) -> Error {
        self.resume(None, TERMINATE)
    }

    /// The exception that a handler was just entered for, and its target.
    #[inline]
    pub fn take_exception(&self) -> (Option<Object>, u64) {
        (self.exception.take(), self.target.get())
    }

    /// Makes sure that an error has become an exception that is under way, as managed frames need.
    #[cold]
    pub fn start_unwinding(&self, error: Error) {
        if let Ok(exception) = self.exception_for(error) {
            self.throw(exception);
        }
    }

    /// Makes the object that a [`Error::Raise`] describes. If this fails, the thread is unwinding.
    pub fn exception_for(&self, error: Error) -> Result<Object> {
        let Error::Raise(raise) = error else { return Err(error) };
        let depth = self.raise_depth.replace(self.raise_depth.get() + 1);
        let result = if depth < MAX_RAISE_DEPTH {
            self.construct(&raise).or_else(|error| match &error {
                Error::Raise(cause) if cause.class == OUT_OF_MEMORY => self.spare_out_of_memory(),
                _ => self.exception_for(error),
            })
        } else {
            let message = raise.message.as_deref().unwrap_or_default();
            let text =
                format!("ilrun: cannot create an exception: {}: {message}\n{}", raise.class, self.describe_stack());
            Err(self.abort(Report::new(Cause::Panic, text)))
        };
        self.raise_depth.set(depth);
        result
    }

    /// The one exception that stands for any that the heap has no room for.
    fn spare_out_of_memory(&self) -> Result<Object> {
        const HRESULT: u32 = 0x8007_000E;
        let runtime = self.runtime();
        let make = || {
            let exception = runtime.new_immortal(runtime.corelib_type("System", "OutOfMemoryException")?)?;
            let (rooted, exception) = (exception, exception.on(self));
            let message: Vec<u16> =
                "Insufficient memory to continue the execution of the program.".encode_utf16().collect();
            exception.set("_message", Some(runtime.intern(&message)?))?;
            // SAFETY: the field is a 32-bit integer.
            unsafe { exception.write(exception.ty().find_field("_HResult")?.offset, HRESULT) };
            Ok(rooted)
        };
        lazily(&runtime.out_of_memory, make).map(|spare| spare.on(self)).or_else(|error| self.exception_for(error))
    }

    fn construct(&self, raise: &Raise) -> Result<Object> {
        let (namespace, name) = raise.class.rsplit_once('.').unwrap_or_default();
        let class = self.runtime().corelib_type(namespace, name)?;
        let exception = self.new_object(class)?;
        self.call(class.find_method(".ctor", 0)?, &[exception.into()])?;
        let message = raise.message.iter().map(|message| ("_message", message));
        for (field, text) in message.chain(raise.fields.iter().map(|(field, text)| (*field, text))) {
            exception.set(field, Some(self.new_string(text)?))?;
        }
        match &raise.inner {
            Some(Inner::Described(Error::Raise(cause))) => {
                exception.set("_innerException", Some(self.construct(cause)?))?
            }
            Some(Inner::Thrown(cause)) => exception.set("_innerException", cause.object(self))?,
            _ => {}
        }
        Ok(exception)
    }

    /// Runs `action` under a handler for every exception. The outer error is termination.
    #[inline]
    pub fn catching<T>(&self, action: impl FnOnce() -> Result<T>) -> Result<Result<T, Object>> {
        let scratch_top = self.scratch_top.get();
        let result = self.activate(&Activation::new(ActivationKind::Catching), || {
            action().map_err(|error| self.start_unwinding(error))
        });
        self.scratch_top.set(scratch_top);
        match result {
            Ok(value) => Ok(Ok(value)),
            Err(()) if matches!(self.target.get(), TERMINATE | UNHANDLED) => Err(Error::Unwinding),
            Err(()) => Ok(Err(self.exception.take().expect("an exception is under way"))),
        }
    }

    /// Runs `action` as the outermost managed code of a thread or a callback. An exception that gets this
    /// far is reported as unhandled, and stops the runtime.
    pub fn outermost<T>(&self, action: impl FnOnce() -> Result<T>) -> Result<T, Stop> {
        let result = self.activate(&Activation::new(ActivationKind::Barrier), || {
            action().map_err(|error| self.start_unwinding(error))
        });
        result.map_err(|()| {
            self.stop(Stop::Abort);
            self.runtime().stopped().unwrap_or(Stop::Abort)
        })
    }

    /// The first pass.
    fn search(&self, exception: Object, mut trace: Vec<TraceEntry>, mut skip_frame: bool) -> Error {
        if let Err(error) = self.runtime().library.before_throw(self, exception) {
            self.start_unwinding(error);
            return Error::Unwinding;
        }
        let mut caught = exception;
        let found = self.walk(|step| match step {
            Step::Boundary(activation) if activation.kind == ActivationKind::Catching => {
                Break(Ok(target_of(std::ptr::from_ref(activation) as usize, 0)))
            }
            Step::Boundary(_) => Break(Ok(UNHANDLED)),
            Step::Frame(frame) => {
                if !std::mem::take(&mut skip_frame) && !frame.is_stub() {
                    trace.push(TraceEntry {
                        method: frame.shown_method(),
                        il_offset: frame.il_offset,
                        ends_earlier_trace: 0,
                    });
                }
                self.search_frame(&frame, exception, &trace, &mut caught).transpose().map_or(Continue(()), Break)
            }
        });
        let target = found.break_value().unwrap_or(Ok(UNHANDLED)).and_then(|target| {
            self.set_trace(exception, &trace)?;
            if let Some(debugger) = self.runtime().debugger.get() {
                debugger.before_unwinding(self, exception, &|| self.course_to(target))?;
            }
            if target == UNHANDLED {
                // An exception from the report itself has nowhere to go.
                let _ = self.catching(|| self.runtime().library.report_unhandled(self, exception))?;
            }
            Ok(target)
        });
        match target {
            Ok(target) => self.resume(Some(caught), target),
            Err(error) => {
                self.start_unwinding(error);
                Error::Unwinding
            }
        }
    }

    /// The target in this frame, if it has one, and then in `caught` what its handler is to get.
    fn search_frame(
        &self,
        frame: &Frame,
        exception: Object,
        trace: &[TraceEntry],
        caught: &mut Object,
    ) -> Result<Option<u64>> {
        for (index, handler) in handlers_of(frame).filter(|&(index, _)| !self.skips_handler(frame, index)) {
            let seen = as_seen_by(frame, exception)?;
            let catches = match handler.kind {
                // No interface catches, nor an array or a delegate by its variance.
                HandlerKind::Catch(class) => seen.ty().ancestry().any(|ancestor| ancestor == class),
                HandlerKind::Filter(_) => {
                    self.set_trace(exception, trace)?;
                    self.exception.set(Some(seen));
                    // A filter that throws has declined.
                    // SAFETY: the frame comes from the walk that is under way.
                    self.catching(|| unsafe { self.runtime().executor.run_filter(self, frame, index) })?
                        .unwrap_or(false)
                }
                HandlerKind::Finally | HandlerKind::Fault => false,
            };
            if catches {
                *caught = seen;
                return Ok(Some(target_of(frame.id, frame.first_handler + index as u32)));
            }
        }
        Ok(None)
    }

    pub(super) fn is_exception(&self, object: Object) -> bool {
        object.ty().casts_to(self.runtime().core().exception).unwrap_or(false)
    }

    pub(super) fn trace_of(&self, exception: Object) -> Vec<TraceEntry> {
        let offset = self.runtime().core().fields().stack_trace;
        // SAFETY: an exception has this field, which is null or its trace.
        let trace = self
            .is_exception(exception)
            .then(|| unsafe { exception.read_reference(offset).map(|trace| TraceEntry::all_in(trace)) });
        trace.flatten().unwrap_or_default()
    }

    fn set_trace(&self, exception: Object, trace: &[TraceEntry]) -> Result<()> {
        let core = self.runtime().core();
        // With no memory for a trace, the exception goes on without one.
        let Ok(array) = self.new_vector(core.i64.vector()?, 2 * trace.len() as isize) else { return Ok(()) };
        trace.iter().for_each(|entry| entry.method.outlive(self, array));
        // SAFETY: the new array has two words for each entry, and an exception has this field.
        unsafe {
            array
                .elements::<u64>()
                .as_mut_ptr()
                .cast::<TraceEntry>()
                .copy_from_nonoverlapping(trace.as_ptr(), trace.len());
            exception.write_reference(core.fields().stack_trace, Some(array));
        }
        Ok(())
    }

    /// The second pass: the index of the handler that this frame must enter next, if any.
    pub fn next_handler(&self, frame: &Frame) -> Option<usize> {
        let target = self.target.get();
        let runs = |(index, handler): &(usize, &Handler)| match handler.kind {
            HandlerKind::Finally | HandlerKind::Fault => true,
            _ => target == target_of(frame.id, frame.first_handler + *index as u32),
        };
        handlers_of(frame).find(runs).map(|(index, _)| index).filter(|_| target != TERMINATE)
    }
}

/// The second pass through compiled frames: tells the exit stub where to jump.
pub(crate) extern "C" fn find_landing(thread: &Thread) {
    for frame in thread.native_frames(thread.exit_frame.get()) {
        let compiled = match frame {
            Ok(compiled) => compiled,
            Err(entry_stub) => return thread.landing.set(Landing::at_entry_stub(entry_stub)),
        };
        // A call has no pad if it cannot throw, or if no handler around it has anything to do.
        let Some(pad) = compiled.site().landing_pad else { continue };
        let handler =
            compiled.frames().find_map(|frame| Some(frame.first_handler + thread.next_handler(&frame)? as u32));
        if let Some(handler) = handler {
            thread.handler.set(handler);
            let frame_pointer = compiled.native.frame_pointer;
            return thread.landing.set(Landing {
                address: compiled.code.addresses.start + pad.get() as usize,
                stack_pointer: frame_pointer - compiled.code.layout.size as usize,
                frame_pointer,
            });
        }
    }
}

/// The error for a reference that must not be null.
#[inline]
pub(super) fn non_null(object: Option<Object>) -> Result<Object> {
    object.ok_or_else(|| Fault::NullReference.into())
}
