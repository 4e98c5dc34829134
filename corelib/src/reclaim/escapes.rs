//! Finds the blocks whose addresses *foreign* code may learn: native code that is not the class library's own.
//!
//! Freeing a block that C has kept or freed would corrupt the host, so doubt counts as an escape. An address that is
//! passed as it is shares its block. An argument that might lead to addresses in some other way shares every block
//! there is.

use super::blocks::{Blocks, LOWEST_ADDRESS};
use ilrun_vm::{Arguments, Method, Native, Repr, Runtime, Scalar, Signature, Ty, TypeKind};

/// The functions of the C library that take memory, and are known to have done with it when they return.
const BORROWERS: &str = "memchr memcmp memcpy memmove memset pread pwrite read recv send strcmp strcpy strlen write";

/// How an argument can give an address away.
enum Leak {
    /// The word at this offset may be one. The flag says whether what it points at may hold more.
    Word(u32, bool),
    Untraceable,
}

pub fn only_borrows(library: &str, name: &str) -> bool {
    matches!(library, "c" | "libc" | "libc.so.6") && BORROWERS.split(' ').any(|borrower| borrower == name)
}

/// Wraps a call into foreign code, which is passed the signature's parameters.
pub fn watch_foreign(runtime: &Runtime, signature: &Signature, real: Native) -> Native {
    if !super::is_embedded(runtime) {
        return real;
    }
    let slots = &signature.slots[usize::from(signature.has_this)..];
    let leaks: Vec<_> = signature.parameters.iter().zip(slots).flat_map(|(&ty, slot)| leaks(ty, slot.offset)).collect();
    if leaks.is_empty() {
        return real;
    }
    Native::new(move |thread, arguments| {
        let blocks = &super::state(thread.runtime()).blocks;
        if !blocks.is_empty() {
            // SAFETY: the offsets are of words in these arguments.
            unsafe { share(blocks, &leaks, arguments) };
        }
        // SAFETY: this stands in for the same method.
        unsafe { real.call(thread, arguments) }
    })
}

/// Tells that C has called a method, or the `Invoke` of a delegate, which has returned.
#[inline]
pub fn after_callback(method: Method) {
    let blocks = &super::state(method.runtime()).blocks;
    let can_answer = |signature: &Signature| {
        !signature.returns.is_void() && may_hold_address(signature.returns)
            || signature.parameters.iter().any(|&ty| may_hold_address(ty))
    };
    if !blocks.is_empty() && !method.owner.assembly.is_in_framework_folder() && method.signature().is_ok_and(can_answer)
    {
        blocks.share_all();
    }
}

/// # Safety
/// Each offset is that of a word in the arguments.
unsafe fn share(blocks: &Blocks, leaks: &[Leak], arguments: Arguments) {
    for leak in leaks {
        let is_traced = match *leak {
            Leak::Word(offset, may_hold_more) => {
                // SAFETY: the caller's promise.
                let word = unsafe { arguments.read(offset) };
                blocks.share(word, may_hold_more) || !may_hold_more || !is_mapped(word)
            }
            Leak::Untraceable => false,
        };
        if !is_traced {
            return blocks.share_all();
        }
    }
}

fn leaks(ty: Ty, offset: u32) -> Vec<Leak> {
    match (&ty.kind, ty.repr()) {
        (&(TypeKind::Pointer(target) | TypeKind::ByRef(target)), _) => {
            vec![Leak::Word(offset, target.is_void() || may_hold_address(target))]
        }
        _ if !may_hold_address(ty) => Vec::new(),
        _ if ty.is_reference() || ty.is_byref_like() || !ty.reference_offsets().is_empty() => vec![Leak::Untraceable],
        (_, Repr::Struct(_)) if ty.alignment() < 8 => vec![Leak::Untraceable],
        _ => (0..ty.size() / 8).map(|index| Leak::Word(offset + 8 * index, true)).collect(),
    }
}

fn may_hold_address(ty: Ty) -> bool {
    match ty.repr() {
        Repr::Scalar(Scalar::I64 | Scalar::ByRef) => true,
        Repr::Scalar(Scalar::Ref) => match ty.element_type() {
            Some(element) => may_hold_address(element),
            None => {
                ty != ty.runtime().core().string && !ty.is_delegate() && !ty.is_core("System.Text", "StringBuilder")
            }
        },
        Repr::Scalar(_) => false,
        Repr::Struct(_) => {
            let is_risky = |ty: Ty| ty.is_array() || may_hold_address(ty);
            ty.fields().any(|field| !field.is_static() && field.ty().map_or(true, is_risky))
        }
    }
}

/// Tells an address from a count or a time.
fn is_mapped(word: usize) -> bool {
    // SAFETY: the first call only answers, and the second does nothing but check its range.
    word >= LOWEST_ADDRESS
        && unsafe {
            let page = word & !(libc::sysconf(libc::_SC_PAGESIZE) as usize - 1);
            libc::msync(page as *mut _, 1, libc::MS_ASYNC) == 0
        }
}
