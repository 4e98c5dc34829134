//! Exceptions as Windows knows them: the one that each `HRESULT` stands for, and the code of one that is being handled.

use crate::arguments::ObjectSlot;
use ilrun_vm::{Error, HandlerKind, Object, Result, Thread};

pub fn exception_for(thread: &Thread, code: u32) -> Result<Object> {
    const E_FAIL: u32 = 0x8000_4005;
    let error = match class_for(code) {
        Some(class) => Error::plain(class),
        None if code == E_FAIL => Error::plain(OTHERWISE),
        None => Error::raise(OTHERWISE, format!("Error {code} (0x{code:08X})")),
    };
    let exception = thread.exception_for(error)?;
    crate::fields::set(exception, "_HResult", code).map(|()| exception)
}

const OTHERWISE: &str = "System.Runtime.InteropServices.COMException";

fn class_for(code: u32) -> Option<&'static str> {
    Some(match code {
        0x8013_1600 => "System.ApplicationException",
        0x8007_0057 | 0x800A_01C1 | 0x800A_01C2 => "System.ArgumentException",
        0x8007_0459 | 0x8013_1502 => "System.ArgumentOutOfRangeException",
        0x8007_0216 => "System.ArithmeticException",
        0x8013_1503 => "System.ArrayTypeMismatchException",
        0x8007_000B | 0x8007_00B6 | 0x8007_00C0 | 0x8007_00C1 | 0x8007_03E6 | 0x8007_0482 | 0x8007_0570
        | 0x8013_1018 | 0x8013_101B | 0x8013_1058 | 0x8013_1107 | 0x8013_110E | 0x8013_1124 | 0x8013_1192
        | 0x8013_141D => "System.BadImageFormatException",
        0x8013_1541 => "System.DataMisalignedException",
        0x8013_1542 => "System.Diagnostics.Contracts.ContractException",
        0x8002_0012 | 0x800A_000B => "System.DivideByZeroException",
        0x8013_1524 => "System.DllNotFoundException",
        0x8013_1529 => "System.DuplicateWaitObjectException",
        0x8013_1523 => "System.EntryPointNotFoundException",
        0x8013_1500 => "System.Exception",
        0x8013_1506 => "System.ExecutionEngineException",
        0x8013_1507 => "System.FieldAccessException",
        0x8013_1537 => "System.FormatException",
        0x800A_0009 | 0x8013_1508 => "System.IndexOutOfRangeException",
        0x8013_1578 => "System.InsufficientExecutionStackException",
        0x8000_4002 => "System.InvalidCastException",
        0x8013_1509 => "System.InvalidOperationException",
        0x8013_153A => "System.InvalidProgramException",
        0x8003_0003 | 0x8007_0003 | 0x800A_004C => "System.IO.DirectoryNotFoundException",
        0x8007_0026 | 0x800A_003E => "System.IO.EndOfStreamException",
        0x8007_0004 | 0x8007_0020 | 0x8007_0021 | 0x8007_006E | 0x8007_03ED | 0x8007_03EE | 0x8007_045A
        | 0x8007_0571 | 0x8013_1016 | 0x8013_1040 | 0x8013_1047 | 0x8013_1621 => "System.IO.FileLoadException",
        0x8007_0002 | 0x8007_0015 | 0x8007_0035 | 0x8007_0043 | 0x8007_007B | 0x8007_007E | 0x8007_0485
        | 0x8007_0574 | 0x800A_0035 | 0x800C_0004 | 0x800C_0005 | 0x800C_0006 | 0x800C_0007 | 0x800C_0008
        | 0x800C_000B | 0x800C_000D => "System.IO.FileNotFoundException",
        0x800A_0039 | 0x800A_793C | 0x800A_793D | 0x8013_1620 => "System.IO.IOException",
        0x8007_00CE => "System.IO.PathTooLongException",
        0x8013_151A => "System.MemberAccessException",
        0x8013_11E6 | 0x8013_1510 => "System.MethodAccessException",
        0x8013_1511 => "System.MissingFieldException",
        0x800A_01CD | 0x8013_1512 => "System.MissingMemberException",
        0x8013_1513 => "System.MissingMethodException",
        0x8013_1514 => "System.MulticastNotSupportedException",
        0x8013_1528 => "System.NotFiniteNumberException",
        0x8000_4001 => "System.NotImplementedException",
        0x800A_01B6 | 0x800A_01BD | 0x800A_01CA | 0x800A_01CB | 0x8013_1515 => "System.NotSupportedException",
        0x8000_4003 => "System.NullReferenceException",
        0x8013_1622 => "System.ObjectDisposedException",
        0x8013_153B => "System.OperationCanceledException",
        0x8007_000E | 0x800A_0007 | 0x800A_7919 => "System.OutOfMemoryException",
        0x800A_0006 | 0x8013_1516 => "System.OverflowException",
        0x8013_1539 => "System.PlatformNotSupportedException",
        0x8013_1517 => "System.RankException",
        0x8000_211D => "System.Reflection.AmbiguousMatchException",
        0x8013_1605 => "System.Reflection.CustomAttributeFormatException",
        0x8013_1601 => "System.Reflection.InvalidFilterCriteriaException",
        0x8013_1603 => "System.Reflection.TargetException",
        0x8002_000E => "System.Reflection.TargetParameterCountException",
        0x8013_1532 => "System.Resources.MissingManifestResourceException",
        0x8013_106A => "System.Runtime.AmbiguousImplementationException",
        0x8013_1531 => "System.Runtime.InteropServices.InvalidOleVariantTypeException",
        0x8013_1535 => "System.Runtime.InteropServices.MarshalDirectiveException",
        0x8013_150C => "System.Runtime.Serialization.SerializationException",
        0x8013_1430 => "System.Security.Cryptography.CryptographicException",
        0x800A_0046 | 0x800A_01A3 | 0x8013_141A | 0x8013_141E | 0x8013_1420 | 0x8013_150A => {
            "System.Security.SecurityException"
        }
        0x8013_150D => "System.Security.VerificationException",
        0x8007_03E9 | 0x800A_001C => "System.StackOverflowException",
        0x8013_1501 => "System.SystemException",
        0x8013_1518 => "System.Threading.SynchronizationLockException",
        0x8013_1530 => "System.Threading.ThreadAbortException",
        0x8013_1519 => "System.Threading.ThreadInterruptedException",
        0x8013_1525 => "System.Threading.ThreadStartException",
        0x8013_1520 => "System.Threading.ThreadStateException",
        0x8013_1543 => "System.TypeAccessException",
        0x8013_1534 => "System.TypeInitializationException",
        0x8013_1522 => "System.TypeLoadException",
        0x8013_1013 => "System.TypeUnloadedException",
        0x8007_0005 | 0x800A_004B | 0x800A_014F => "System.UnauthorizedAccessException",
        _ => return None,
    })
}

/// Whether the thread is in a `catch` block or a filter.
fn is_handling_exception(thread: &Thread) -> bool {
    thread.frames().iter().any(|frame| {
        let mut handlers = frame.method.known_il().into_iter().flat_map(|il| &il.handlers);
        frame.is_filter
            || handlers.any(|handler| handler.kind != HandlerKind::Finally && handler.body.contains(&frame.il_offset))
    })
}

natives! {
    "System.Runtime.InteropServices.Marshal" {
        /// All managed exceptions have the same.
        fn GetExceptionCode(thread) -> u32 { if is_handling_exception(thread) { 0xE043_4352 } else { 0 } }

        fn GetExceptionPointers(thread) -> Result<usize> {
            let lacking = "Marshal.GetExceptionPointers while an exception is handled";
            if is_handling_exception(thread) { Err(Error::unimplemented(lacking)) } else { Ok(0) }
        }
    }

    qcall {
        fn MarshalNative_GetExceptionForHR(thread, code: u32, _error_info: usize, result: ObjectSlot) -> Result<()> {
            exception_for(thread, code).map(|exception| result.set(exception))
        }
    }
}
