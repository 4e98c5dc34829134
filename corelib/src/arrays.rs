//! What `Array` cannot do in IL.

use crate::arguments::{ObjectSlot, Out, QCall};
use ilrun_metadata::Element;
use ilrun_vm::{Error, Method, Object, Result, Ty, TypeKind};

const MAX_RANK: u32 = 32;

fn element_of(array: Ty) -> Ty {
    array.element_type().expect("an array has an element type")
}

fn check_element(element: Ty) -> Result<()> {
    let objection = match () {
        () if element.is_void() => "Arrays of System.Void are not supported.",
        () if matches!(element.kind, TypeKind::ByRef(_)) => "Type is not supported.",
        () if element.is_byref_like() => "Cannot create arrays of ByRef-like values.",
        () if element.is_open() => "Cannot create arrays of open type.",
        () => return Ok(()),
    };
    Err(Error::raise("System.NotSupportedException", objection))
}

natives! {
    "System.Array" {
        fn GetCorElementTypeOfElementType(array: Object) -> u8 {
            let element = element_of(array.ty()).underlying();
            (match element.kind {
                TypeKind::Vector(_) => Element::SzArray,
                TypeKind::Array(..) => Element::Array,
                TypeKind::Pointer(_) => Element::Ptr,
                TypeKind::FunctionPointer(_) => Element::FnPtr,
                _ if element.is_reference() => Element::Class,
                _ => element.element.unwrap_or(Element::ValueType),
            }) as u8
        }
    }

    qcall {
        fn Array_CreateInstance(
            thread, ty: QCall<Ty>, rank: u32, lengths: Out<i32>, lower_bounds: Out<i32>, is_array_type: bool, result: ObjectSlot,
        ) -> Result<()> {
            let QCall(ty) = ty;
            let element = if is_array_type { element_of(ty) } else { ty };
            check_element(element)?;
            if rank > MAX_RANK {
                return Err(Error::type_load(format!("'{element}' has too many dimensions.")));
            }
            // SAFETY: CoreLib passed the address of that many.
            let lower_bounds = unsafe { lower_bounds.slice(rank as usize) }.iter().copied().chain(std::iter::repeat(0));
            // SAFETY: CoreLib passed the address of that many.
            let dimensions: Vec<(i32, i32)> = lower_bounds.zip(unsafe { lengths.slice(rank as usize) }.iter().copied()).collect();
            let ty = if let [(0, _)] = *dimensions { element.vector()? } else { element.array(rank)? };
            thread.new_array(ty, &dimensions).map(|array| result.set(array))
        }

        fn Array_GetElementConstructorEntrypoint(array: QCall<Ty>) -> Result<Option<Method>> {
            element_of(array.0).default_constructor()
        }
    }
}
