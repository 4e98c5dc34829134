//! The methods that every array type has with no metadata: `.ctor`, `Get`, `Set` and `Address`.

use crate::{Implementation, Method, Native, Object, Origin, Result, Scalar, Signature, Thread, Ty, TypeKind};

/// The member of this name and number of parameters. A constructor is static, and returns the array.
pub fn array_member(array: Ty, name: &str, count: u32) -> Result<Option<Method>> {
    let (runtime, rank) = (array.runtime(), array.rank().max(1));
    let core = runtime.core();
    let element = array.element_type().expect("an array has an element type");
    let integers = |count| std::iter::repeat_n(core.i32, count as usize);
    let accessor = |name, value: Option<Ty>, returns| {
        array.stub(name, || {
            let signature = Signature::new(Some(Scalar::Ref), integers(rank).chain(value).collect(), returns);
            Ok(Method::generate(array, name, Origin::ArrayAccessor, signature, None))
        })
    };
    match name {
        "Get" if count == rank => accessor("Get", None, element),
        "Set" if count == rank + 1 => accessor("Set", Some(element), core.void),
        "Address" if count == rank => accessor("Address", None, element.byref()?),
        ".ctor" if count == rank || count == 2 * rank || (array.rank() == 0 && count > 0) => {
            // The count goes above the address, to tell an array's constructors apart.
            runtime.stub(array.address() + ((count as usize) << 48), ".ctor", || {
                let native = Native::new(move |thread, arguments| {
                    // SAFETY: the constructor takes this many integers, and returns a reference.
                    unsafe {
                        let numbers: Vec<i32> = (0..count).map(|index| arguments.read(8 * index)).collect();
                        construct(thread, array, &numbers).map(|result| arguments.write(0, result))
                    }
                });
                let signature = Signature::new(None, integers(count).collect(), array);
                Ok(Method::generate(array, ".ctor", Origin::Generated, signature, Some(Implementation::Native(native))))
            })
        }
        _ => return Ok(None),
    }
    .map(Some)
}

fn construct(thread: &Thread, array: Ty, numbers: &[i32]) -> Result<Object> {
    match (&array.kind, numbers) {
        // Further lengths are those of the arrays inside.
        (TypeKind::Vector(element), [length, inner @ ..]) => {
            let outer = thread.new_vector(array, *length as isize)?;
            for index in
                (0..outer.length()).filter(|_| !inner.is_empty() && matches!(element.kind, TypeKind::Vector(_)))
            {
                outer.set_element(index, Some(construct(thread, *element, inner)?))?;
            }
            Ok(outer)
        }
        _ if numbers.len() == array.rank() as usize => {
            thread.new_array(array, &numbers.iter().map(|&length| (0, length)).collect::<Vec<_>>())
        }
        _ => thread.new_array(array, &numbers.chunks_exact(2).map(|pair| (pair[0], pair[1])).collect::<Vec<_>>()),
    }
}
