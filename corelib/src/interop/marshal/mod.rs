//! Converts between managed values and what C sees of them, and serves the `Marshal` class.
//!
//! Descriptions are made once, and conversions walk them.
//!
//! | | describes | converts |
//! |---|---|---|
//! | a value | `form`, which `table` chooses from its `declaration` | `values`, with `text`, `handles` and `custom` |
//! | its contents | `layout` | `blocks` |
//! | a call | `prototype`, and a `parameter` for each value | `outbound` or `light` into C, and `inbound` from it |

mod blocks;
mod custom;
mod declaration;
mod form;
mod handles;
mod inbound;
mod layout;
mod light;
mod outbound;
mod parameter;
mod prototype;
mod table;
mod text;
mod values;

pub use declaration::unmanaged;
pub use parameter::Direction;
pub use prototype::{Prototype, first_argument};

use crate::arguments::{Out, QCall};
use crate::gc::handles::Root;
use crate::local::Local;
use ilrun_vm::{Field, Method, Native, Result, Thread, Ty, TypeKind};
use layout::Layout;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use std::hash::Hash;
use std::sync::Arc;
use values::Converter;

type Map<K, T> = Mutex<FxHashMap<K, Arc<T>>>;

#[derive(Default)]
pub struct Cache {
    layouts: Map<Ty, Layout>,
    delegates: Map<(Ty, Direction), Prototype>,
    /// The instances of custom marshalers, by class and cookie.
    marshalers: Map<(Ty, String), Root>,
}

impl Cache {
    pub fn forget(&self, is_freed: &dyn Fn(ilrun_vm::Lifetime) -> bool) {
        self.layouts.lock().retain(|ty, _| !is_freed(ty.lifetime));
        self.delegates.lock().retain(|(ty, _), _| !is_freed(ty.lifetime));
        self.marshalers.lock().retain(|(ty, _), _| !is_freed(ty.lifetime));
    }
}

/// What a map has for a key, or else what `make` gives, with no lock held.
fn cached<K: Eq + Hash, T>(map: &Map<K, T>, key: K, make: impl FnOnce() -> Result<Arc<T>>) -> Result<Arc<T>> {
    if let Some(known) = map.lock().get(&key) {
        return Ok(known.clone());
    }
    let made = make()?;
    Ok(map.lock().entry(key).or_insert(made).clone())
}

fn cache(ty: &Ty) -> &Cache {
    &super::state(ty.runtime()).marshal
}

/// The method that `StructureToPtr` and its kin call with the managed data, the C data, and what to do.
fn struct_stub(layout: Arc<Layout>) -> Result<Method> {
    const TO_C: i32 = 0;
    const TO_MANAGED: i32 = 1;
    let ty = layout.ty;
    let core = ty.runtime().core();
    ty.stub("marshal", || {
        // SAFETY: CoreLib passes the data of an instance of the type, and the program room for its C form.
        let native = Native::new(move |thread, arguments| unsafe {
            let (managed, native): (*mut u8, *mut u8) = (arguments.read(0), arguments.read(8));
            let mut converter = Converter::outside_call(thread);
            match arguments.read(16) {
                TO_C => converter.write_fields(&layout, managed, native),
                TO_MANAGED => converter.read_fields(&layout, native, managed),
                _ => {
                    converter.free_fields(&layout, native).map(|()| native.write_bytes(0, layout.c_type.size as usize))
                }
            }
        });
        Ok(native.into_method(ty, "<marshal>", &[core.u8.byref()?, core.isize, core.i32, core.u8.byref()?], core.void))
    })
}

/// What a thread has last been told of a struct, which spares it the shared tables and their locks.
#[derive(Clone, Copy)]
pub struct Recent {
    ty: Ty,
    size: u32,
    stub: Option<Method>,
}

impl Recent {
    #[inline]
    fn of(thread: &Thread, ty: Ty, describe: fn(Ty) -> Result<Arc<Layout>>) -> Result<Recent> {
        let all = &Local::of(thread).recent_structs;
        let cell = &all[ty.key() as usize % all.len()];
        if let Some(known) = cell.get().filter(|known| known.ty == ty) {
            return Ok(known);
        }
        let layout = describe(ty)?;
        let (size, stub) = (layout.c_type.size, (!layout.is_managed_layout).then(|| struct_stub(layout)).transpose()?);
        let known = Recent { ty, size, stub };
        // Nothing could take a type out of another thread's cells before it is freed.
        if !ty.lifetime.is_collectible() {
            cell.set(Some(known));
        }
        Ok(known)
    }
}

natives! {
    qcall {
        fn MarshalNative_SizeOfHelper(thread, ty: QCall<Ty>, _throws: bool) -> Result<u32> {
            match ty.0.kind {
                TypeKind::Pointer(_) | TypeKind::FunctionPointer(_) => Ok(ty.0.size()),
                _ => Recent::of(thread, ty.0, Layout::sized).map(|known| known.size),
            }
        }

        fn MarshalNative_OffsetOf(field: Field) -> Result<usize> {
            let layout = Layout::sized(field.owner)?;
            let member = layout.members.iter().find(|member| member.field == field);
            Ok(member.expect("a layout has every instance field").native_offset)
        }

        /// With no stub, CoreLib copies the bytes.
        fn MarshalNative_TryGetStructMarshalStub(thread, ty: Ty, stub: Out<usize>, size: Out<usize>) -> Result<bool> {
            if !Layout::exists_for(ty) {
                return Ok(false);
            }
            let known = Recent::of(thread, ty, Layout::of)?;
            size.set(known.size as usize);
            stub.set(known.stub.map_or(0, Method::address));
            Ok(true)
        }
    }
}
