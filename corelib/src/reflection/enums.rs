//! The names and values of an enum.

use super::objects::array_of;
use crate::arguments::{ObjectSlot, QCall};
use ilrun_metadata::Element;
use ilrun_vm::{Error, Field, Result, Ty};

natives! {
    qcall {
        /// Both come in metadata order, and the values as unsigned integers.
        fn Enum_GetValuesAndNames(
            thread, ty: QCall<Ty>, values: ObjectSlot, names: ObjectSlot, wants_names: bool,
        ) -> Result<()> {
            let (ty, core) = (ty.0, thread.runtime().core());
            let storage = match ty.underlying().element {
                Some(Element::I1 | Element::Boolean) => core.u8,
                Some(Element::I2) => core.u16,
                Some(Element::I4) => core.u32,
                Some(Element::I8) => core.u64,
                Some(Element::I) => core.usize,
                _ => ty.underlying(),
            };
            let members: Vec<Field> = ty.fields().filter(|field| field.is_static()).collect();
            let array = thread.new_vector(storage.vector()?, members.len() as isize)?;
            for (index, member) in (0..).zip(&members) {
                let constant = ty.assembly.image().constant_of(member.token());
                let constant = constant.ok_or_else(|| Error::bad_image(format!("'{member}' has no value.")))?;
                let size = constant.value.len().min(storage.size() as usize);
                let element = array.at(array.ty().elements_offset() + index * storage.size());
                // SAFETY: the array is new, and has this element, which is plain data of at least this size.
                unsafe { element.copy_from_nonoverlapping(constant.value.as_ptr(), size) };
            }
            values.set(array);
            if wants_names {
                names.set(array_of(thread, core.string, members, |member| thread.new_string(member.name()))?);
            }
            Ok(())
        }
    }
}
