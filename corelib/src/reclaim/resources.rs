//! What the class library's native half has made for a program, and the function of that half which releases each.

use super::Call;
use super::safe_handles::{Claim, SafeHandle};
use crate::fields;
use ilrun_vm::{Result, Runtime};
use libloading::os::unix::{Library, RTLD_LAZY};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

const SYSTEM: &str = "libSystem.Native.so";
const COMPRESSION: &str = "libSystem.IO.Compression.Native.so";
const GLOBALIZATION: &str = "libSystem.Globalization.Native.so";
const CRYPTOGRAPHY: &str = "libSystem.Security.Cryptography.Native.OpenSsl.so";

/// A kind of resource, as the library and the name of the function that releases it. That takes one or two words.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Kind(&'static str, &'static str);

/// These are listed as they are made.
pub const DIRECTORY: Kind = Kind(SYSTEM, "SystemNative_CloseDir");
pub const VIEW: Kind = Kind(SYSTEM, "SystemNative_MUnmap");
pub const EVENT_PORT: Kind = Kind(SYSTEM, "SystemNative_CloseSocketEventPort");
pub const EVENT_BUFFER: Kind = Kind(SYSTEM, "SystemNative_FreeSocketEventBuffer");
pub const COLLATOR: Kind = Kind(GLOBALIZATION, "GlobalizationNative_CloseSortHandle");
pub const DEFLATER: Kind = Kind(COMPRESSION, "CompressionNative_DeflateEnd");
pub const INFLATER: Kind = Kind(COMPRESSION, "CompressionNative_InflateEnd");

/// These are made in too many ways for that, and are found by the class of their safe handle.
fn kind_of_handle(class: &str) -> Option<Kind> {
    let openssl = |name| Kind(CRYPTOGRAPHY, name);
    Some(match class {
        "SafeBrotliDecoderHandle" => Kind(COMPRESSION, "BrotliDecoderDestroyInstance"),
        "SafeBrotliEncoderHandle" => Kind(COMPRESSION, "BrotliEncoderDestroyInstance"),
        "SafeDsaHandle" => openssl("CryptoNative_DsaDestroy"),
        "SafeEcKeyHandle" => openssl("CryptoNative_EcKeyDestroy"),
        "SafeEvpCipherCtxHandle" => openssl("CryptoNative_EvpCipherDestroy"),
        "SafeEvpKdfHandle" => openssl("CryptoNative_EvpKdfFree"),
        "SafeEvpMacCtxHandle" => openssl("CryptoNative_EvpMacCtxFree"),
        "SafeEvpMacHandle" => openssl("CryptoNative_EvpMacFree"),
        "SafeEvpMdCtxHandle" => openssl("CryptoNative_EvpMdCtxDestroy"),
        "SafeEvpPKeyHandle" => openssl("CryptoNative_EvpPkeyDestroy"),
        "SafeHmacCtxHandle" => openssl("CryptoNative_HmacDestroy"),
        "SafeSslContextHandle" => openssl("CryptoNative_SslCtxDestroy"),
        "SafeSslHandle" => openssl("CryptoNative_SslDestroy"),
        "SafeX509CrlHandle" => openssl("CryptoNative_X509CrlDestroy"),
        "SafeX509Handle" => openssl("CryptoNative_X509Destroy"),
        "SafeX509StackHandle" => openssl("CryptoNative_RecursiveFreeX509Stack"),
        "SafeX509StoreCtxHandle" => openssl("CryptoNative_X509StoreCtxDestroy"),
        "SafeX509StoreHandle" => openssl("CryptoNative_X509StoreDestroy"),
        _ => return None,
    })
}

/// Where an import leaves what it has made. With the last two, its result is zero if it has succeeded.
pub enum Place {
    Returned,
    Out(usize),
    Argument(usize),
}

#[derive(Default)]
pub struct Resources {
    /// Each with the second word that its release takes, which is the length of a view.
    made: Mutex<FxHashMap<(Kind, usize), usize>>,
    /// For each thread, what it last gave OpenSSL to own. It may have stopped before it could tell the handle.
    passed_on: Mutex<FxHashMap<usize, usize>>,
}

impl Kind {
    pub fn take(self, call: &Call, place: Place) -> Result<()> {
        call.run_noting(|result| {
            let value = match place {
                Place::Returned if result != 0 => result,
                // SAFETY: the import has just stored a word there.
                Place::Out(index) if result as i32 == 0 => unsafe { call.pointee(index) },
                Place::Argument(index) if result as i32 == 0 => call.word(index),
                _ => return,
            };
            call.state().resources.made.lock().insert((self, value), if self == VIEW { call.word(1) } else { 0 });
        })
    }

    pub fn give_back(self, call: &Call) -> Result<()> {
        call.state().resources.made.lock().remove(&(self, call.word(0)));
        call.run()
    }
}

/// For an import that makes its first argument the owner of its second.
pub fn pass_ownership(call: &Call) -> Result<()> {
    call.state().resources.passed_on.lock().insert(call.thread.id(), call.word(1));
    call.run()
}

impl Resources {
    pub fn release_all(&self, runtime: &Runtime, handles: &[SafeHandle]) {
        let passed_on = self.passed_on.lock();
        let is_held = |it: &&SafeHandle| {
            it.claim == Claim::Owned && it.value != 0 && !passed_on.values().any(|&value| value == it.value)
        };
        let held = handles.iter().filter(is_held).filter_map(|handle| {
            let kind = kind_of_handle(handle.object.ty().name())?;
            Some(((kind, handle.value), fields::get(handle.object, "<ExtraHandle>k__BackingField").unwrap_or(0)))
        });
        let mut libraries = FxHashMap::default();
        for ((Kind(library, name), value), second) in self.made.lock().drain().chain(held) {
            // SAFETY: the library is loaded, having made the resource, which nothing will use again. A function that
            // takes one word ignores another.
            unsafe {
                let open =
                    || Library::open(Some(runtime.config.framework.join(library)), RTLD_LAZY | libc::RTLD_NOLOAD);
                if let Ok(library) = libraries.entry(library).or_insert_with(open)
                    && let Ok(release) = library.get::<unsafe extern "C" fn(usize, usize)>(name.as_bytes())
                {
                    release(value, second);
                }
            }
        }
    }
}
