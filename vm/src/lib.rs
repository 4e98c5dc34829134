//! The virtual machine that both tiers run on: what a type is, where its objects and statics live,
//! which method a call reaches, and where an exception goes.
//!
//! Start at [`Runtime`], one instance with its own heap and types, and [`Thread`], through which all
//! managed code runs. This crate executes no IL and implements no native: it reaches the tiers through
//! [`Executor`] and the class library's native half through [`CoreLibrary`].
//!
//! Loading needs no [`Thread`] and holds no lock across a step. Only on one of the program's own threads
//! may it call the program's assembly resolvers, so a background thread may load without being noticed.
//!
//! # What is trusted
//!
//! Managed code is, as a C library would be: IL can hold any pointer, and so can the IL, IR and natives that other
//! crates make and hand over. Rust code is not. A safe function checks what it is given, or takes a type that proves
//! it: a [`Ptr`] for what is loaded, an [`Object`] or a [`Rooted`] for what is in the heap, a [`Passed`] for a call.

mod arch;
mod arena;
mod assumption;
mod brief;
mod collectible;
mod editions;
mod error;
pub mod events;
mod exec;
pub mod fences;
mod field;
mod loader;
mod memo;
pub mod memory;
mod method;
mod object;
mod once_any;
mod os;
pub mod processor;
mod runtime;
mod signature;
pub mod stubs;
mod symbol;
mod templates;
mod types;
mod unloading;

pub use arch::{
    IS_WEAKLY_ORDERED, Registers, after_interlocked, before_publishing, exit_stub, flush_code, forwarder,
    preserving_stub, rare_call_stub, synchronize_cores, unwinding_stub,
};
pub use arena::{OncePtr, Ptr, lazily};
pub use assumption::{Assumption, Unmet};
pub use brief::BriefMutex;
pub use collectible::Hold;
pub use editions::Counterparts;
pub use error::{Error, Fault, Raise, Result};
pub use exec::abi::{Abi, Location, Passing, Piece};
pub use exec::c_side::{CCall, CValue, Conversion, errno_of_c};
pub use exec::call::Passed;
pub use exec::census::{Census, RootKind};
pub use exec::code_map::{AreaSet, CallSite, CompiledCode, FrameLayout, FrameLocals, InlineScope, Registration, Spot};
pub use exec::exceptions::TraceEntry;
pub use exec::foreign::prepare_to_visit;
pub use exec::helpers::{Exit, Helper, HelperFunction, NULL_PAGE_SIZE};
pub use exec::inspection::{Course, Debugger, End, Watch};
pub use exec::invoke::{Arguments, FRAME_HEADER_SIZE, Leaf, Native};
pub use exec::roots::wipe_stack;
pub use exec::safepoint::{StoppedWorld, assume_unmanaged};
pub use exec::sampling::{Probe, Sample, Seen};
pub use exec::stack_walk::{Activation, Caller, Frame};
pub use exec::stop::{Cause, ExceptionText, Report, Stop};
pub use exec::thread::{Attached, Thread};
pub use field::{Field, FieldData};
pub use loader::assembly::{Assembly, AssemblyData};
pub use loader::binder::LoadContext;
pub use loader::core_types::CoreTypes;
pub use loader::history::{Binding, Progress};
pub use loader::image::{IlBytes, MappedImage, SharedImages};
pub use loader::name::AssemblyName;
pub use loader::tokens::{Member, Scope, Tokens};
pub use method::{Handler, HandlerKind, IlBody, Implementation, Local, Method, MethodData, Origin, Resolver};
pub use object::{Object, Reference, Rooted, offsets};
pub use once_any::Parcel;
pub use runtime::{Config, CoreLibrary, Embedder, Executor, Runtime};
pub use signature::{ArgumentSlot, Repr, Scalar, Signature};
pub use symbol::{HeapWord, Symbol, index_in};
pub use templates::{Filling, Sharing};
pub use types::cast::QuickCast;
pub use types::cast_table::CastTable;
pub use types::dispatch::{Dispatch, InterfaceEntry};
pub use types::statics::StaticPlace;
pub use types::{FunctionPointer, Ty, TypeData, TypeKind};
pub use unloading::{Entering, Lifetime, Pin};
