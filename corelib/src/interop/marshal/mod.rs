//! Converts between managed values and what C sees of them, and serves the `Marshal` class.
//!
//! Descriptions are made once, and conversions walk them.
//!
//! | | describes | converts |
//! |---|---|---|
//! | a value | `form`, which `table` chooses from its `declaration` | `values`, with `text`, `handles` and `custom` |
//! | its contents | `layout` | `blocks` |
//! | a call | `prototype`, and a `parameter` for each value | `outbound` into C, and `inbound` from it |

mod blocks;
mod custom;
mod declaration;
mod form;
mod handles;
mod inbound;
mod layout;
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
use ilrun_vm::{Field, Method, Native, Result, Ty, TypeKind};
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

natives! {
    qcall {
        fn MarshalNative_SizeOfHelper(ty: QCall<Ty>, _throws: bool) -> Result<u32> {
            match ty.0.kind {
                TypeKind::Pointer(_) | TypeKind::FunctionPointer(_) => Ok(ty.0.size()),
                _ => Layout::sized(ty.0).map(|layout| layout.c_type.size),
            }
        }

        fn MarshalNative_OffsetOf(field: Field) -> Result<usize> {
            let layout = Layout::sized(field.owner)?;
            let member = layout.members.iter().find(|member| member.field == field);
            Ok(member.expect("a layout has every instance field").native_offset)
        }

        /// With no stub, CoreLib copies the bytes.
        fn MarshalNative_TryGetStructMarshalStub(ty: Ty, stub: Out<usize>, size: Out<usize>) -> Result<bool> {
            if !Layout::exists_for(ty) {
                return Ok(false);
            }
            let layout = Layout::of(ty)?;
            size.set(layout.c_type.size as usize);
            stub.set(if layout.is_managed_layout { 0 } else { struct_stub(layout)?.address() });
            Ok(true)
        }
    }
}
