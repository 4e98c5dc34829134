//! The frames of an exception or of the running thread, and the texts of the runtime's own exceptions.
//!
//! Files and lines come from the framework's reader of portable PDBs, which is told where each image is.

use super::contexts::symbols_of;
use super::objects::assembly_object;
use crate::arguments::{ObjectSlot, Out};
use crate::fields;
use ilrun_metadata::flags::methods::REQUIRE_SEC_OBJECT;
use ilrun_vm::{Assembly, Method, Object, Reference, Result, Thread, TraceEntry, Ty};

natives! {
    "System.Exception" {
        /// No exception object is allocated ahead of time and shared.
        fn IsImmutableAgileException(_exception: Option<Object>) -> bool { false }

        fn PrepareForForeignExceptionRaise(thread) { thread.continues_trace.set(true) }
    }

    qcall {
        /// A trace never changes: a further throw makes a new one.
        fn ExceptionNative_GetFrozenStackTrace(exception: ObjectSlot, result: ObjectSlot) -> Result<()> {
            exception.object()?.get("_stackTrace").map(|trace| result.set(trace))
        }

        fn ExceptionNative_GetMethodFromStackTrace(thread, trace: ObjectSlot, result: ObjectSlot) -> Result<()> {
            // SAFETY: CoreLib passes the value of an exception's `_stackTrace`.
            let innermost = unsafe { TraceEntry::all_in(trace.object()?) }.first().copied();
            result.set(innermost.map(|entry| thread.method_handle(entry.method)).transpose()?);
            Ok(())
        }

        fn StackTrace_GetStackFramesInternal(
            thread, helper: ObjectSlot, wants_lines: bool, exception: ObjectSlot,
        ) -> Result<()> {
            let entries = match exception.get() {
                // SAFETY: that field holds a trace.
                Some(exception) => exception.get("_stackTrace")?.map(|trace| unsafe { TraceEntry::all_in(trace) }).unwrap_or_default(),
                None => live_entries(thread),
            };
            let helper = Helper { thread, object: helper.object()?, entries: &entries };
            helper.fill_frames()?;
            if wants_lines { helper.fill_sources() } else { Ok(()) }
        }

        fn MethodBase_GetCurrentMethod(thread, mark: Out<u32>) -> Result<Option<Method>> {
            marked_method(thread, mark).map(|method| method.owner.assembly.method_def(method.row)).transpose()
        }

        fn ExceptionNative_GetMessageFromNativeResources(thread, kind: u32, result: ObjectSlot) -> Result<()> {
            result.set_text(thread, match kind {
                1 => "Thread was being aborted.",
                2 => "Thread was interrupted from a waiting state.",
                _ => "Insufficient memory to continue the execution of the program.",
            })
        }

        fn GetTypeLoadExceptionMessage(thread, _resource: u32, format: ObjectSlot) -> Result<()> {
            format.set_text(thread, "Could not load type '{0}' from assembly '{1}'.")
        }

        fn GetFileLoadExceptionMessage(thread, _status: u32, format: ObjectSlot) -> Result<()> {
            format.set_text(thread, "Could not load file or assembly '{0}'. {1}")
        }

        fn FileLoadException_GetMessageForHR(thread, status: u32, result: ObjectSlot) -> Result<()> {
            result.set_text(thread, &match status {
                0x8007_0002 => "The system cannot find the file specified.\n".into(),
                0x8007_000B => "An attempt was made to load a program with an incorrect format.\n (0x8007000B)".into(),
                0x8013_1621 => "Could not find or load a specific file. (0x80131621)".into(),
                _ => format!("(0x{status:08X})"),
            })
        }
    }
}

fn live_entries(thread: &Thread) -> Vec<TraceEntry> {
    let frames = thread.frames().into_iter();
    frames
        .map(|frame| TraceEntry { method: frame.shown_method(), il_offset: frame.il_offset, ends_earlier_trace: 0 })
        .collect()
}

/// The method that a `StackCrawlMark` asks for: the one that owns the mark, or a caller of that.
pub fn marked_method(thread: &Thread, mark: Out<u32>) -> Option<Method> {
    let is_reflection = |method: &Method| {
        let owner = method.owner;
        let names = [
            "RuntimeMethodHandle",
            "RuntimeMethodInfo",
            "RuntimeConstructorInfo",
            "MethodBase",
            "MethodBaseInvoker",
            "MethodInvoker",
        ];
        owner.assembly.is_corelib() && names.contains(&owner.name())
    };
    let mut methods = live_entries(thread).into_iter().map(|entry| entry.method);
    let owner = methods.find(|method| method.flags & REQUIRE_SEC_OBJECT != 0 && method.owner.assembly.is_corelib())?;
    let callers = methods.filter(|method| !is_reflection(method));
    std::iter::once(owner).chain(callers).take(mark.get() as usize + 1).last()
}

/// A `StackFrameHelper`, which has an array for each fact about frames.
struct Helper<'a> {
    thread: &'a Thread,
    object: Object,
    entries: &'a [TraceEntry],
}

impl Helper<'_> {
    fn column<T: Copy>(&self, field: &str, element: Ty, fact: impl Fn(&TraceEntry) -> T) -> Result<()> {
        let values: Vec<T> = self.entries.iter().map(fact).collect();
        self.object.set(field, Some(self.thread.new_vector_of(element, &values)?))
    }

    /// A column of references, which is null for frames that have no symbols.
    fn source_column<R: Into<Reference>>(&self, field: &str, fact: impl Fn(Assembly) -> Result<R>) -> Result<()> {
        let array = self.thread.new_vector(self.object.ty().find_field(field)?.ty()?, self.entries.len() as isize)?;
        for (index, entry) in self.entries.iter().enumerate().filter(|(_, entry)| may_have_symbols(entry.method)) {
            array.set_element(index, fact(entry.method.owner.assembly)?)?;
        }
        self.object.set(field, Some(array))
    }

    fn fill_frames(&self) -> Result<()> {
        let core = self.thread.runtime().core();
        let keepers: Vec<_> = self.entries.iter().filter_map(|entry| entry.method.lifetime.keeper()).collect();
        if !keepers.is_empty() {
            self.object.set("dynamicMethods", super::objects::array_of(self.thread, core.object, keepers, Ok)?)?;
        }
        self.column("rgMethodHandle", core.isize, |entry| entry.method)?;
        self.column("rgiILOffset", core.i32, |entry| entry.il_offset)?;
        // An offset into machine code would differ between the tiers.
        self.column("rgiOffset", core.i32, |entry| entry.il_offset)?;
        self.column("rgiLastFrameFromForeignExceptionStackTrace", core.bool, |entry| entry.ends_earlier_trace != 0)?;
        fields::set(self.object, "iFrameCount", self.entries.len() as u32)
    }

    fn fill_sources(&self) -> Result<()> {
        let core = self.thread.runtime().core();
        let image = |entry: &TraceEntry| std::ptr::from_ref(entry.method.owner.assembly.image().bytes());
        let symbols = |entry: &TraceEntry| symbols_of(entry.method.owner.assembly);
        let token = |method: Method| if may_have_symbols(method) { method.token().0 } else { 0 };
        self.column("rgiMethodToken", core.i32, |entry| token(entry.method))?;
        self.column("rgLoadedPeAddress", core.isize, |entry| image(entry).cast::<u8>())?;
        self.column("rgiLoadedPeSize", core.i32, |entry| image(entry).len() as u32)?;
        self.column("rgiIsFileLayout", core.bool, |_| true)?;
        self.column("rgInMemoryPdbAddress", core.isize, |entry| {
            symbols(entry).map_or(std::ptr::null(), |bytes| bytes.as_ptr())
        })?;
        self.column("rgiInMemoryPdbSize", core.i32, |entry| symbols(entry).map_or(0, |bytes| bytes.len()) as u32)?;
        self.column("rgiLineNumber", core.i32, |_| 0)?;
        self.column("rgiColumnNumber", core.i32, |_| 0)?;
        self.source_column("rgFilename", |_| Ok(Reference::NULL))?;
        self.source_column("rgAssembly", assembly_object)?;
        self.source_column("rgAssemblyPath", |assembly| {
            let path = assembly.file.path.to_str().filter(|path| !path.is_empty());
            path.map(|path| self.thread.new_string(path)).transpose()
        })
    }
}

/// Spares the reader of symbols, which is slow to start, where it would find nothing.
fn may_have_symbols(method: Method) -> bool {
    let assembly = method.owner.assembly;
    let beside =
        || assembly.image().symbols_name().is_some_and(|name| assembly.file.path.with_file_name(name).is_file());
    method.row != 0 && (symbols_of(assembly).is_some() || assembly.image().has_embedded_symbols() || beside())
}
