//! The dispatch loop.
//!
//! The instruction and frame pointers live in machine registers. Before anything that may collect, throw or
//! call out, a handler must `publish!` them, or stack walks and the collector see a stale frame.

use crate::bytecode::{CallSite, Constant, FrameOffset, Op, Wide, size, with_quick_ops};
use crate::code::Prologue;
use crate::frame::{Header, Locals};
use crate::instances::Instance;
use crate::{Interpreter, Role, tail_calls};
use ilrun_gc::{Address, Slot};
use ilrun_ir::{AtomicOp, BinaryOp, Cond, Lane, Num, UnaryOp, Vector, VectorOp};
use ilrun_vm::{
    Activation, Arguments, Caller, Error, FRAME_HEADER_SIZE, Fault, Implementation, Method, NULL_PAGE_SIZE, Object,
    Ptr, Result, Scalar, Thread, after_interlocked, before_publishing, memory, offsets,
};
use std::sync::atomic::Ordering::{Acquire, Relaxed, SeqCst};
use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64, fence};

/// Runs a new activation until its first frame returns or is unwound.
///
/// # Safety
/// `frame` is a new frame with no calling frame, at the top of the thread's stack, and the caller is as said.
#[inline(always)]
pub unsafe fn run(interpreter: &Interpreter, thread: &Thread, caller: Caller, frame: *mut Header) -> Result<()> {
    let outer_top = thread.frames_top();
    // SAFETY: the caller's promise, and after an error the activation names its top frame.
    let result = unsafe {
        thread.activate_interpreter(caller, |activation| {
            let mut frame = frame;
            while let Err(error) = dispatch(interpreter, thread, activation, frame) {
                thread.start_unwinding(error);
                frame = find_handler(thread, activation.top_frame() as *mut Header).ok_or(Error::Unwinding)?;
            }
            Ok(())
        })
    };
    // SAFETY: the activation's frames are gone.
    unsafe { thread.set_frames_top(outer_top) };
    result
}

/// The second pass of an exception: the innermost frame with a handler to run, now at that handler.
#[cold]
unsafe fn find_handler(thread: &Thread, mut frame: *mut Header) -> Option<*mut Header> {
    // SAFETY: these are the frames of the current activation.
    while let Some(header) = unsafe { frame.as_mut() } {
        // Compiled code that replaced a frame has seen to its handlers.
        if let Some(index) = thread.next_handler(&header.describe()).filter(|_| !header.is_replaced) {
            let code = header.code;
            header.ip = code.start_of(code.handlers()[index].0.expect("the handler protects code that ran"));
            return Some(frame);
        }
        frame = header.caller;
    }
    None
}

#[inline(never)]
unsafe fn dispatch(
    interpreter: &Interpreter,
    thread: &Thread,
    activation: &Activation,
    mut frame: *mut Header,
) -> Result<()> {
    let barrier = thread.runtime().heap.barrier();
    // SAFETY: bytecode names only slots of its own frame, each of the type that the instruction takes, and
    // ends every path with a jump or a return. Managed memory is as valid as the IL that accesses it.
    unsafe {
        let (mut ip, mut locals) = ((*frame).ip, (*frame).locals);

        macro_rules! publish {
            () => {{
                (*frame).ip = ip;
                activation.set_top_frame(frame as usize);
                thread.set_frames_top((*frame).end);
            }};
        }
        macro_rules! fail {
            ($fault:expr) => {{
                std::hint::cold_path();
                publish!();
                return Err($fault.into());
            }};
        }
        macro_rules! attempt {
            ($result:expr) => {
                match $result {
                    Ok(value) => value,
                    Err(fault) => fail!(fault),
                }
            };
        }
        macro_rules! poll {
            ($($top:expr)?) => {
                if thread.should_poll() {
                    std::hint::cold_path();
                    publish!();
                    $(thread.set_frames_top($top);)?
                    thread.holding_no_references(|| thread.poll())?;
                }
            };
        }
        macro_rules! jump {
            ($distance:expr) => {{
                // Every loop has a jump, and this costs less than an instruction of its own at the loop's head.
                poll!();
                ip = ip.byte_offset($distance as isize);
                continue;
            }};
        }
        macro_rules! finish {
            () => {{
                frame = (*frame).caller;
                if frame.is_null() {
                    return Ok(());
                }
                (ip, locals) = ((*frame).ip.byte_add(4), (*frame).locals);
                continue;
            }};
        }
        // Copies the arguments to where the callee's frame will be, asks `$target` for the callee, and enters it.
        macro_rules! call {
            ($name:ident, $site:expr, |$arguments:ident| $target:expr) => {{
                let site: &CallSite = $site;
                let $arguments = Locals(((*frame).end + FRAME_HEADER_SIZE) as *mut u8);
                let end = $arguments.0 as usize + site.buffer_size as usize;
                if end > thread.frames_limit() {
                    publish!();
                    return Err(thread.overflow_stack());
                }
                // From here on the frame's map leaves the arguments out.
                let next = pass_arguments(site, ip.byte_add(size::$name), locals, $arguments);
                poll!(end);
                let method: Method = $target;
                let mut code = Prologue::enterable(method);
                if code.is_none() {
                    publish!();
                    thread.set_frames_top(end);
                    code = call_out(interpreter, thread, method, site, locals, $arguments)?;
                }
                if let Some(code) = code {
                    (*frame).ip = next.byte_sub(4);
                    let callee = if site.is_tail() {
                        locals.0.copy_from($arguments.0, site.buffer_size.min(code.frame_size) as usize);
                        Header::push(thread, code, locals.0, (*frame).caller, (*frame).result)
                    } else {
                        Header::push(thread, code, $arguments.0, frame, locals.at(site.dst))
                    };
                    let Some(callee) = callee else {
                        publish!();
                        return Err(thread.overflow_stack());
                    };
                    (frame, ip, locals) = (callee, Prologue::first(code), (*callee).locals);
                    continue;
                }
                ip = next;
                continue;
            }};
        }
        macro_rules! target {
            ($arguments:expr, $receivers:expr, $method:expr) => {{
                let Some(receiver) = $arguments.get::<Option<Object>>(0) else { fail!(Fault::NullReference) };
                $receivers.inspect(|seen| seen.record_type(receiver.ty()));
                attempt!(receiver.ty().call_target($method))
            }};
        }
        // Each action goes on to the next instruction, unless it says otherwise.
        macro_rules! steps {
            ($($name:ident $({ $($fields:tt)* })? => $action:expr,)*) => {
                #[allow(unreachable_code, reason = "some always go elsewhere")]
                match *ip {
                    $(Op::$name $({ $($fields)* })? => {
                        $action;
                        ip = ip.byte_add(size::$name);
                    })*
                }
            };
        }
        macro_rules! execute {
            (
                binary { $($binary:ident $binary_k:ident = $binary_op:ident $binary_num:ident;)* }
                unary { $($unary:ident = $unary_op:ident $unary_num:ident;)* }
                branch { $($branch:ident $branch_k:ident = $cond:ident $branch_num:ident;)* }
                test { $($if:ident $if_k:ident $compare:ident $compare_k:ident $check:ident = $test_num:ident;)* }
                load { $($load:ident $load_local:ident $load_element:ident = $load_ty:ident for $($loaded:ident)+;)* }
                store { $($store:ident $store_local:ident $store_element:ident = $store_ty:ident for $($stored:ident)+;)* }
                $($name:ident $({ $($fields:tt)* })? => $action:expr,)*
            ) => {
                steps! {
                    $(
                        $binary { dst, a, b } => {
                            locals.set(dst, attempt!(BinaryOp::$binary_op.apply(Num::$binary_num, locals.get(a), locals.get(b))))
                        },
                        $binary_k { dst, a, b } => {
                            locals.set(dst, attempt!(BinaryOp::$binary_op.apply(Num::$binary_num, locals.get(a), b.bits())))
                        },
                    )*
                    $($unary { dst, a } => locals.set(dst, UnaryOp::$unary_op.apply(Num::$unary_num, locals.get(a))),)*
                    $(
                        $branch { to, a, b } => if Cond::$cond.holds(Num::$branch_num, locals.get(a), locals.get(b)) { jump!(to) },
                        $branch_k { to, a, b } => if Cond::$cond.holds(Num::$branch_num, locals.get(a), b.bits()) { jump!(to) },
                    )*
                    $(
                        $if { when, to, a, b } => if when.hold(Num::$test_num, locals.get(a), locals.get(b)) { jump!(to) },
                        $if_k { when, to, a, b } => if when.hold(Num::$test_num, locals.get(a), b.bits()) { jump!(to) },
                        $compare { when, dst, a, b } => locals.set(dst, when.hold(Num::$test_num, locals.get(a), locals.get(b)).into()),
                        $compare_k { when, dst, a, b } => locals.set(dst, when.hold(Num::$test_num, locals.get(a), b.bits()).into()),
                        $check { when, fault, a, b } => if when.hold(Num::$test_num, locals.get(a), locals.get(b)) { fail!(fault) },
                    )*
                    $(
                        $load { dst, base, offset } => {
                            locals.set(dst, attempt!(pointee(locals.get(base), offset)).cast::<$load_ty>().read_unaligned().into())
                        },
                        $load_local { dst, from } => locals.set(dst, locals.get::<$load_ty>(from).into()),
                        $load_element { dst, array, index } => {
                            let at = attempt!(element(locals.get(array), locals.get(index), size_of::<$load_ty>()));
                            locals.set(dst, at.cast::<$load_ty>().read().into());
                        },
                    )*
                    $(
                        $store { src, base, offset } => {
                            attempt!(pointee(locals.get(base), offset)).cast::<$store_ty>().write_unaligned(locals.get(src))
                        },
                        $store_local { src, to } => locals.at(to).cast::<$store_ty>().write_unaligned(locals.get(src)),
                        $store_element { src, array, index } => {
                            let at = attempt!(element(locals.get(array), locals.get(index), size_of::<$store_ty>()));
                            at.cast::<$store_ty>().write(locals.get(src));
                        },
                    )*
                    $($name $({ $($fields)* })? => $action,)*
                }
            };
        }

        loop {
            with_quick_ops! { execute
                Unary { op, num, dst, a } => locals.set(dst, unary(op, num, locals.get(a))),
                Binary { op, num, dst, a, b } => locals.set(dst, attempt!(binary(op, num, locals.get(a), locals.get(b)))),
                Vector { op, lane, dst, ref operands } => vector(op, lane, locals, dst, operands),
                IfNull { to, a } => if locals.get::<usize>(a) == 0 { jump!(to) },
                IfNotNull { to, a } => if locals.get::<usize>(a) != 0 { jump!(to) },
                IfBelowLength { to, index, array } => if locals.get::<i32>(index) < attempt!(length(locals.get(array))) { jump!(to) },
                IfNotBelowLength { to, index, array } => if locals.get::<i32>(index) >= attempt!(length(locals.get(array))) { jump!(to) },
                StepIfBelowLength { to, index, array, step } => {
                    if advance(locals, index, step) < attempt!(length(locals.get(array))) { jump!(to) }
                },
                StepIfBelow { to, index, bound, step } => if advance(locals, index, step) < locals.get(bound) { jump!(to) },
                StepIfBelowK { to, index, bound, step } => if advance(locals, index, step) < bound { jump!(to) },
                CheckNull { object } => _ = attempt!(pointee(locals.get(object), 0)),

                Const { dst, bits: Wide(bits) } => locals.set(dst, bits),
                Fill { dst, index } => locals.set(dst, attempt!(Instance::of(frame).word(index)) as i64),
                EnterShared => {
                    let instance = Instance::enter(frame, ip);
                    let Prologue { code, heat, .. } = &instance.head().prologue;
                    ip = Prologue::first(code.prologue());
                    // An instance that cannot be moved is tried ever more seldom.
                    if code.was_requested.load(Relaxed) && code.body.method.compiled_entry().is_some() && heat.add(1).is_power_of_two() {
                        interpreter.offer_shared_code(instance.head());
                    }
                    continue;
                },
                Move { dst, src } => locals.set(dst, locals.get(src)),
                MoveBytes { dst, src, size } => copy(locals.at(dst), locals.at(src), size),
                ClearLocal { dst, size } => clear_local(locals.at(dst), size),
                LoadStatic32 { dst, address: Wide(address) } => locals.set(dst, (address as *const u32).read_unaligned().into()),
                LoadStatic64 { dst, address: Wide(address) } => locals.set(dst, (address as *const i64).read_unaligned()),
                LoadStruct { dst, base, offset, size } => copy(locals.at(dst), attempt!(pointee(locals.get(base), offset)), size),
                StoreStruct { has_references, src, base, offset, size } => {
                    let to = attempt!(pointee(locals.get(base), offset));
                    if has_references {
                        before_publishing();
                    }
                    copy(to, locals.at(src), size);
                    if has_references {
                        barrier.record_range(Address::from_ptr(to), size as usize);
                    }
                },
                StoreReference { src, base, offset } => {
                    let to = attempt!(pointee(locals.get(base), offset));
                    before_publishing();
                    barrier.store(Slot::at(Address::from_ptr(to)), locals.get(src));
                },
                StoreChecked { src, array, index } => {
                    let to = attempt!(element(locals.get(array), locals.get(index), 8));
                    if let Some(value) = locals.get::<Option<Object>>(src)
                        && let Some(element) = locals.get::<Object>(array).ty().element_type()
                        && !attempt!(value.ty().casts_to(element))
                    {
                        std::hint::cold_path();
                        publish!();
                        if !thread.is_instance(value, element, false)? {
                            fail!(Fault::ArrayTypeMismatch);
                        }
                    }
                    before_publishing();
                    barrier.store(Slot::at(Address::from_ptr(to)), locals.get(src));
                },
                Clear { base, offset, size } => clear(attempt!(pointee(locals.get(base), offset)), size),
                LocalAddress { dst, of } => locals.set(dst, locals.at(of) as i64),
                FieldAddress { dst, object, offset } => locals.set(dst, attempt!(pointee(locals.get(object), offset)) as i64),
                ElementAddress { dst, array, index, size } => {
                    locals.set(dst, attempt!(element(locals.get(array), locals.get(index), size as usize)) as i64);
                },
                Index { dst, base, index, length, size } => {
                    let index: u32 = locals.get(index);
                    if index >= locals.get(length) {
                        fail!(Fault::IndexOutOfRange);
                    }
                    locals.set(dst, locals.get::<i64>(base).wrapping_add(i64::from(index) * i64::from(size)));
                },
                LoadChar { dst, string, index } => {
                    let at = attempt!(element(locals.get(string), locals.get(index), 2));
                    locals.set(dst, at.wrapping_sub((offsets::ELEMENTS - offsets::CHARS) as usize).cast::<u16>().read().into());
                },
                CellAddress { dst, array, row, column, size } => {
                    locals.set(dst, attempt!(cell(locals.get(array), [locals.get(row), locals.get(column)], size)) as i64);
                },
                Atomic { op, scalar, dst, address, value, expected } => {
                    let at = attempt!(pointee(locals.get(address), 0));
                    locals.set(dst, atomic(op, scalar, at, locals.get(value), locals.get(expected)));
                    after_interlocked();
                    if scalar == Scalar::Ref {
                        barrier.record(Address::from_ptr(at));
                    }
                },
                Fence => fence(SeqCst),

                New { dst, ty: Wide(ty) } => {
                    publish!();
                    locals.set(dst, thread.holding_no_references(|| thread.new_object(ty))?.address() as i64);
                },
                Cast { throws, dst, object, ty: Wide(ty) } => match locals.get::<Option<Object>>(object) {
                    Some(object) if !attempt!(object.ty().casts_to(ty)) => {
                        let mut passed = None;
                        if throws || object.ty().leaves_cast_to_object(ty) {
                            std::hint::cold_path();
                            publish!();
                            passed = thread.is_instance(object, ty, throws)?.then_some(object);
                        }
                        locals.set(dst, Object::address_of(passed) as i64);
                    }
                    passed => locals.set(dst, Object::address_of(passed) as i64),
                },
                Initialize { ty: Wide(ty) } => if ty.needs_initialization() {
                    publish!();
                    thread.initialize(ty)?;
                },
                Helper { dst, words, function: Wide(function) } => {
                    publish!();
                    let exit = function(thread, locals.get(words), locals.get(words + 8), locals.get(words + 16));
                    if exit.failed != 0 {
                        return Err(Error::Unwinding);
                    }
                    locals.set(dst, exit.value as i64);
                },
                TakeException { exception, target } => {
                    let taken = thread.take_exception();
                    locals.set(exception, Object::address_of(taken.0) as i64);
                    locals.set(target, taken.1 as i64);
                },
                MarkScratch { dst } => locals.set(dst, thread.scratch_top() as i64),
                ReleaseScratch { mark } => thread.release_scratch(locals.get(mark)),

                Call { method: Wide(method), ref site } => call!(Call, site, |arguments| method),
                CallOn { object, method: Wide(method), ref site } => {
                    attempt!(pointee(locals.get(object), 0));
                    call!(CallOn, site, |arguments| method);
                },
                CallVirtual { method: Wide(method), receivers: Wide(receivers), ref site } => {
                    call!(CallVirtual, site, |arguments| target!(arguments, receivers, method))
                },
                CallFilled { method, receivers: Wide(receivers), ref site } => {
                    call!(CallFilled, site, |arguments| target!(arguments, receivers, locals.get(method)))
                },
                CallDelegate { target_offset, method_offset, receivers: Wide(receivers), ref site } => call!(CallDelegate, site, |arguments| {
                    let Some(delegate) = arguments.get::<Option<Object>>(0) else { fail!(Fault::NullReference) };
                    let method: Method = delegate.read(method_offset.into());
                    receivers.inspect(|seen| seen.record_method(method));
                    arguments.set(0, delegate.read(target_offset.into()));
                    method
                }),
                CallIndirect { pointer, ref site } => call!(CallIndirect, site, |arguments| locals.get(pointer)),
                Return => finish!(),
                ReturnWord { src } => {
                    Locals((*frame).result).set(0, locals.get(src));
                    finish!();
                },
                ReturnStruct { src, size } => {
                    copy((*frame).result, locals.at(src), size);
                    finish!();
                },
                Jump { to } => jump!(to),
                Switch { value, cases } => {
                    let skipped = size::Switch + size::Jump * locals.get::<u32>(value).min(cases) as usize;
                    let Op::Jump { to } = *ip.byte_add(skipped) else { std::hint::unreachable_unchecked() };
                    jump!(skipped as isize + to as isize);
                },
                Unreachable => unreachable!("{} ran past an instruction that throws", (*frame).describe().method),

                CountCall { counter: Wide(counter) } => {
                    let Prologue { code, heat, .. } = &*ip.cast::<Prologue>().sub(1);
                    counter.add(1);
                    if heat.add(1) >= interpreter.call_threshold() && !code.was_requested.load(Relaxed) {
                        publish!();
                        interpreter.request_method(thread, code);
                    }
                },
                Count { counter: Wide(counter) } => _ = counter.add(1),
                CountLoop { state: Wide(state) } => {
                    if state.iterations.add(1) >= state.next_look.load(Acquire) {
                        publish!();
                        if let Some(next) = interpreter.look_at_loop(thread, frame, &state)? {
                            ip = next;
                            continue;
                        }
                    }
                },
            }
        }
    }
}

/// Gives the instruction after the call.
///
/// # Safety
/// The site is of the frame with these locals, its instruction ends at `end`, and `arguments` has room for its words.
#[inline(always)]
unsafe fn pass_arguments(site: &CallSite, end: *const Op, locals: Locals, arguments: Locals) -> *const Op {
    // SAFETY: the caller's promise. Volatile writes keep these short loops from being vectorised.
    unsafe {
        let words = arguments.0.cast::<i64>();
        for (index, &slot) in site.first_words.iter().enumerate() {
            words.add(index).write_volatile(locals.get(slot));
        }
        let [count, extras @ ..] = std::slice::from_raw_parts(end.cast::<u32>(), site.extra_size() / 4) else {
            return end;
        };
        let (more, constants) = extras.split_at_unchecked(*count as usize);
        for (index, &slot) in more.iter().enumerate() {
            words.add(CallSite::FIRST_WORDS + index).write_volatile(locals.get(slot));
        }
        let mut constants = constants;
        while let [offset, low, high, rest @ ..] = constants {
            arguments.at(*offset).cast::<u64>().write_volatile(u64::from(*high) << 32 | u64::from(*low));
            constants = rest;
        }
        end.byte_add(site.extra_size())
    }
}

/// Makes a call to a method that cannot be entered directly, or else gives the code to enter.
///
/// # Safety
/// The frame is published, and the arguments are at the top of the thread's stack.
#[inline(never)]
unsafe fn call_out(
    interpreter: &Interpreter,
    thread: &Thread,
    method: Method,
    site: &CallSite,
    locals: Locals,
    arguments: Locals,
) -> Result<Option<Ptr<Prologue>>> {
    thread.prepare_first_call(method)?;
    if let Some(prologue) = Prologue::enterable(method) {
        return Ok(Some(prologue));
    }
    let _entering = thread.entering(method);
    let is_compiled = method.compiled_entry().is_some();
    let permit = (site.is_tail() && is_compiled).then(|| tail_calls::may_cross(thread));
    if (!is_compiled || matches!(permit, Some(None)))
        && !matches!(interpreter.role, Role::Fallback)
        && !method.is_replaced()
        && (method.bytecode.is_set() || matches!(method.implementation()?, Implementation::Il(_)))
    {
        return interpreter.enterable(method).map(Some);
    }
    // SAFETY: the interpreter has its references in its frames. The result replaces the arguments, and the site names
    // a slot for it.
    unsafe {
        thread.execute_for(Caller::Managed, method, Arguments(arguments.0))?;
        copy(locals.at(site.dst), arguments.0, site.result_size);
    }
    Ok(None)
}

#[inline(always)]
fn pointee(base: usize, offset: u32) -> Result<*mut u8, Fault> {
    if base < NULL_PAGE_SIZE { Err(Fault::NullReference) } else { Ok(base.wrapping_add(offset as usize) as *mut u8) }
}

/// # Safety
/// The slot holds a 32-bit integer.
#[inline(always)]
unsafe fn advance(locals: Locals, index: FrameOffset, step: i32) -> i32 {
    // SAFETY: the caller's promise.
    unsafe {
        let next = locals.get::<i32>(index).wrapping_add(step);
        locals.set(index, next.into());
        next
    }
}

/// # Safety
/// `array` is null, an array or a string.
#[inline(always)]
unsafe fn length(array: Option<Object>) -> Result<i32, Fault> {
    // SAFETY: the caller's promise.
    array.map(|array| unsafe { array.read(offsets::LENGTH) }).ok_or(Fault::NullReference)
}

/// # Safety
/// `array` is null or a `T[]`.
#[inline(always)]
unsafe fn element(array: Option<Object>, index: u32, size: usize) -> Result<*mut u8, Fault> {
    let array = array.ok_or(Fault::NullReference)?;
    // SAFETY: the caller's promise.
    if index >= unsafe { array.read(offsets::LENGTH) } {
        return Err(Fault::IndexOutOfRange);
    }
    Ok(array.at(offsets::ELEMENTS).wrapping_add(index as usize * size))
}

/// # Safety
/// `array` is null or a `T[,]`.
#[inline(always)]
unsafe fn cell(array: Option<Object>, indexes: [u32; 2], size: u32) -> Result<*mut u8, Fault> {
    let array = array.ok_or(Fault::NullReference)?;
    // SAFETY: the caller's promise.
    let [rows, columns, first_row, first_column] = unsafe { array.read::<[u32; 4]>(offsets::ELEMENTS) };
    let (row, column) = (indexes[0].wrapping_sub(first_row), indexes[1].wrapping_sub(first_column));
    if row >= rows || column >= columns {
        return Err(Fault::IndexOutOfRange);
    }
    Ok(array
        .at(offsets::ELEMENTS + 16)
        .wrapping_add((row as usize * columns as usize + column as usize) * size as usize))
}

#[repr(C, packed)]
#[derive(Clone, Copy)]
struct Word(u64);

/// Copies a value, which may overlap its copy. The commonest sizes need no call.
///
/// # Safety
/// Both addresses have this many bytes.
#[inline(always)]
unsafe fn copy(to: *mut u8, from: *const u8, size: u32) {
    // SAFETY: the caller's promise.
    unsafe {
        // Whole words go one at a time, as they were written, or the processor cannot forward the stores.
        macro_rules! words {
            ($($index:literal)*) => {{
                let words = [$(from.cast::<Word>().add($index).read_volatile()),*];
                $(to.cast::<Word>().add($index).write_volatile(words[$index]);)*
            }};
        }
        match size {
            8 => words!(0),
            16 => words!(0 1),
            24 => words!(0 1 2),
            32 => words!(0 1 2 3),
            0 => {}
            _ => copy_any(to, from, size),
        }
    }
}

/// # Safety
/// As for [`copy`].
#[inline(never)]
unsafe fn copy_any(to: *mut u8, from: *const u8, size: u32) {
    // SAFETY: the caller's promise.
    unsafe { memory::copy(to, from, size as usize) }
}

/// # Safety
/// The address has this many bytes.
#[inline(never)]
unsafe fn clear(to: *mut u8, size: u32) {
    // SAFETY: the caller's promise.
    unsafe { memory::fill(to, 0, size as usize) }
}

/// As [`clear`], for part of a frame, which no other thread is looking at.
#[inline(always)]
unsafe fn clear_local(to: *mut u8, size: u32) {
    let size = size as usize;
    // SAFETY: the caller's promise. Two stores that may overlap cover each range of sizes.
    unsafe {
        match size {
            4..=7 => [0, size - 4].into_iter().for_each(|at| to.add(at).write_bytes(0, 4)),
            8..=16 => [0, size - 8].into_iter().for_each(|at| to.add(at).write_bytes(0, 8)),
            17..=32 => [0, size - 16].into_iter().for_each(|at| to.add(at).write_bytes(0, 16)),
            _ => to.write_bytes(0, size),
        }
    }
}

/// # Safety
/// The address holds such a scalar, aligned.
#[inline(never)]
unsafe fn atomic(op: AtomicOp, scalar: Scalar, at: *mut u8, value: i64, expected: i64) -> i64 {
    macro_rules! on {
        ($atomic:ty, $result:ty) => {{
            // SAFETY: the caller's promise.
            let cell = unsafe { <$atomic>::from_ptr(at.cast()) };
            (match op {
                AtomicOp::Exchange => cell.swap(value as _, SeqCst),
                AtomicOp::Add => cell.fetch_add(value as _, SeqCst),
                AtomicOp::CompareExchange => {
                    cell.compare_exchange(expected as _, value as _, SeqCst, SeqCst).unwrap_or_else(|old| old)
                }
            }) as $result as i64
        }};
    }
    match scalar {
        Scalar::I8 => on!(AtomicU8, i8),
        Scalar::U8 => on!(AtomicU8, u8),
        Scalar::I16 => on!(AtomicU16, i16),
        Scalar::U16 => on!(AtomicU16, u16),
        Scalar::I32 | Scalar::F32 => on!(AtomicU32, i32),
        _ => on!(AtomicU64, i64),
    }
}

// The operations without opcodes of their own stay out of the loop, which they would bloat.

#[inline(never)]
fn unary(op: UnaryOp, num: Num, a: i64) -> i64 {
    op.apply(num, a)
}

#[inline(never)]
fn binary(op: BinaryOp, num: Num, a: i64, b: i64) -> Result<i64, Fault> {
    op.apply(num, a, b)
}

/// # Safety
/// The slots are of this frame. A scalar is read with the word after it, which is at most the first past the frame.
#[inline(never)]
unsafe fn vector(op: VectorOp, lane: Lane, locals: Locals, dst: FrameOffset, operands: &[FrameOffset; 3]) {
    // SAFETY: the caller's promise.
    unsafe {
        let [a, b, c] = operands.map(|slot| &*locals.at(slot).cast::<Vector>());
        let result = op.apply(lane, a, b, c);
        match op.result(lane) {
            Num::V128 => locals.at(dst).cast::<Vector>().write(result),
            _ => locals.set(dst, VectorOp::to_scalar(result)),
        }
    }
}
